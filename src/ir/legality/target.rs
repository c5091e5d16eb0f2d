//! What a triple and a function's attributes say about the machine.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::selection::{Selector, Shape};

/// What becomes of a select of integers or pointers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Selects {
    /// Never a branch.
    Stay,
    /// Perhaps a branch, unless it is `!unpredictable`.
    StayIfMarked,
    /// Perhaps a branch. x86 is among these: it turns a `cmov` into a branch in loops and after
    /// loads, and the mark that forbids it does not outlive every combine.
    MayBranch,
}

/// The attributes of a function that bear on its code.
#[derive(Clone, Copy, Debug, Default)]
pub struct Attributes<'a> {
    /// `target-features`. What only `target-cpu` implies counts as absent.
    pub features: &'a str,
    /// `use-soft-float`.
    pub soft_float: bool,
    /// Some denormal mode is not IEEE's.
    pub may_flush_denormals: bool,
}

/// A function's machine. Each width is that of the widest integer for which the op is known to take
/// neither a branch nor a call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Legality {
    pub(super) selector: Selector,
    pub(super) selects: Selects,
    pub(super) add_bits: u32,
    /// Of a compare whose result is kept as a value.
    pub(super) compare_bits: u32,
    /// Of a shift by a variable.
    pub(super) shift_bits: u32,
    pub(super) multiply_bits: u32,
    /// Of a division by a constant.
    pub(super) divide_bits: u32,
    pub(super) min_max_bits: u32,
    /// Of counting and reversing bits.
    pub(super) count_bits: u32,
    /// Of a load that a rule makes. Zero where the back end, or a verifier after it, must choose the widths.
    load_bits: u32,
    /// Such a load is as fast if it is not aligned.
    loads_unaligned: bool,
    /// The widest float that the hardware computes with.
    pub(super) float_bits: u32,
    /// Saturating ops, vectors, halves, rounding and conversions all take straight-line code.
    pub(super) is_rich: bool,
    /// Whether the back end can call a library at all.
    pub(super) has_library: bool,
    pub may_flush_denormals: bool,
    /// Whether jumps may go anywhere. A GPU, WebAssembly and BPF need or prefer structured ones.
    pub takes_any_cfg: bool,
    /// What the input has beyond the selector's list. If it compiled, these can be selected.
    pub(super) witnessed: Arc<FxHashSet<Shape>>,
}

/// A module without a triple is for no back end yet, so nothing is withheld from it.
impl Default for Legality {
    fn default() -> Self {
        Self {
            selects: Selects::Stay,
            is_rich: true,
            has_library: false,
            loads_unaligned: true,
            ..Self::complete(Selector::Any, 128)
        }
    }
}

impl Legality {
    /// A machine of which nothing is known.
    fn bare(selector: Selector) -> Self {
        Self {
            selector,
            selects: Selects::MayBranch,
            add_bits: 32,
            compare_bits: 0,
            shift_bits: 0,
            multiply_bits: 0,
            divide_bits: 0,
            min_max_bits: 0,
            count_bits: 0,
            load_bits: 0,
            loads_unaligned: false,
            float_bits: 0,
            is_rich: false,
            has_library: true,
            may_flush_denormals: false,
            takes_any_cfg: true,
            witnessed: Arc::default(),
        }
    }

    /// One that adds, compares, shifts and multiplies words.
    fn basic(selector: Selector, word: u32) -> Self {
        Self {
            add_bits: 2 * word,
            compare_bits: word,
            shift_bits: word,
            multiply_bits: word,
            load_bits: word,
            ..Self::bare(selector)
        }
    }

    /// One that has every integer op on words, and floats.
    fn complete(selector: Selector, word: u32) -> Self {
        Self {
            divide_bits: word,
            min_max_bits: word,
            count_bits: word,
            float_bits: 64,
            ..Self::basic(selector, word)
        }
    }

    pub fn new(triple: &str, attributes: Attributes) -> Self {
        let features = Features(attributes.features);
        let mut target = Self::of_architecture(triple.split('-').next().unwrap_or(""), features);
        if attributes.soft_float || features.has("soft-float") {
            target.float_bits = 0;
        }
        if ["amdgcn", "nvptx", "spirv", "bpf"].iter().any(|name| triple.starts_with(name)) {
            target.load_bits = 0;
        }
        let is_structured =
            ["amdgcn", "bpf", "nvptx", "spirv", "wasm"].iter().any(|it| triple.starts_with(it));
        let takes_any_cfg = !is_structured && target.selector != Selector::Unknown;
        Self { may_flush_denormals: attributes.may_flush_denormals, takes_any_cfg, ..target }
    }

    fn of_architecture(name: &str, features: Features) -> Self {
        let word = if name.contains("64") { 64 } else { 32 };
        let bits_if = |holds: bool, bits: u32| if holds { bits } else { 0 };
        let floats = |single: &str, double: &str| {
            bits_if(features.has(single), 32).max(bits_if(features.has(double), 64))
        };
        let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        match name {
            "" => Self::default(),
            _ if starts(&["aarch64", "arm64"]) => Self {
                selects: Selects::StayIfMarked,
                compare_bits: 128,
                multiply_bits: 128,
                min_max_bits: 128,
                count_bits: 128,
                float_bits: bits_if(!features.lacks("fp-armv8"), 64),
                is_rich: true,
                loads_unaligned: !features.has("strict-align"),
                ..Self::complete(Selector::Aarch64, 64)
            },
            "amdgcn" => Self { selector: Selector::Amdgcn, divide_bits: 64, ..Self::default() },
            "nvptx" | "nvptx64" => {
                Self { selects: Selects::Stay, count_bits: 0, ..Self::complete(Selector::Dag, 64) }
            }
            _ if starts(&["spirv"]) => {
                Self { selects: Selects::Stay, ..Self::complete(Selector::Spirv, 64) }
            }
            "x86_64" | "x86_64h" | "amd64" | "i386" | "i486" | "i586" | "i686" => {
                let has_sse = match word {
                    64 => !features.lacks("sse") && !features.lacks("sse2"),
                    _ => features.has("sse2"),
                };
                Self {
                    compare_bits: bits_if(word == 64, 128).max(32),
                    multiply_bits: 2 * word,
                    divide_bits: word,
                    float_bits: bits_if(has_sse, 64),
                    loads_unaligned: true,
                    ..Self::basic(Selector::X86 { word }, word)
                }
            }
            _ if starts(&["riscv32", "riscv64"]) => Self {
                multiply_bits: bits_if(features.has("m") || features.has("zmmul"), 2 * word),
                divide_bits: bits_if(features.has("m"), word),
                min_max_bits: bits_if(features.has("zbb"), word),
                count_bits: bits_if(features.has("zbb"), word),
                float_bits: floats("f", "d"),
                ..Self::basic(Selector::Riscv { word }, word)
            },
            _ if starts(&["arm", "thumb"]) => {
                let version = name.split_once('v').map_or("", |parts| parts.1);
                let is_thumb = starts(&["thumb"]) || features.has("thumb-mode");
                let is_baseline = version.starts_with("6m") || version.contains("m.base");
                let has_thumb2 = version.starts_with(['7', '8', '9']) || version == "6t2";
                let basic = Self::basic(Selector::Narrow, 32);
                if is_baseline || (is_thumb && !has_thumb2) {
                    return Self { compare_bits: 0, ..basic };
                }
                Self {
                    selects: Selects::StayIfMarked,
                    multiply_bits: 64,
                    float_bits: floats("vfp2sp", "vfp2"),
                    ..basic
                }
            }
            "mips" | "mipsel" => Self::basic(Selector::Narrow, 32),
            "mips64" | "mips64el" | "hexagon" | "ve" => Self::basic(Selector::Dag, word),
            "loongarch64" => {
                Self { float_bits: floats("f", "d"), ..Self::complete(Selector::Dag, 64) }
            }
            "wasm32" | "wasm64" => Self { min_max_bits: 0, ..Self::complete(Selector::Dag, 64) },
            // The oldest of these makes a mask with a branch.
            "s390x" | "systemz" => Self { compare_bits: 0, ..Self::basic(Selector::Dag, 64) },
            "sparcv9" | "sparc64" => Self::basic(Selector::Dag, 64),
            _ if starts(&["powerpc", "ppc"]) => Self {
                compare_bits: bits_if(name.ends_with("64le"), 64),
                // Its GlobalISel refuses big-endian code.
                ..Self::basic(
                    if name.ends_with("le") { Selector::Nascent } else { Selector::Dag },
                    word,
                )
            },
            "bpf" | "bpfel" | "bpfeb" => {
                Self { compare_bits: 0, add_bits: 64, ..Self::basic(Selector::Nascent, 64) }
            }
            "m68k" => Self { multiply_bits: 0, ..Self::basic(Selector::Nascent, 32) },
            "avr" | "msp430" | "lanai" | "xcore" | "xtensa" | "sparc" | "sparcel"
            | "loongarch32" => Self::bare(Selector::Dag),
            _ => Self::bare(Selector::Unknown),
        }
    }

    /// Whether a load of so many bytes at this alignment is one instruction.
    pub fn can_load(&self, size: u32, align: u32) -> bool {
        size.is_power_of_two()
            && 8 * size <= self.load_bits
            && (self.loads_unaligned || align >= size)
    }

    /// Whether a select that must not become a branch needs `!unpredictable` for that.
    pub fn needs_marks(&self) -> bool {
        self.selects == Selects::StayIfMarked
    }
}

#[derive(Clone, Copy)]
struct Features<'a>(&'a str);

impl<'a> Features<'a> {
    /// The last mention counts.
    fn sign(self, name: &str) -> Option<&'a str> {
        self.0.rsplit(',').find_map(|item| item.strip_suffix(name).filter(|sign| sign.len() == 1))
    }

    fn has(self, name: &str) -> bool {
        self.sign(name) == Some("+")
    }

    fn lacks(self, name: &str) -> bool {
        self.sign(name) == Some("-")
    }
}
