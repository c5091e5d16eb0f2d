//! Compiles generated functions before and after, with each of LLVM's back ends and both selectors.
//! What compiled must still compile, with no new library call, and arithmetic with no new branch.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use eggopt::{Format, Optimizer};

use super::generate;
use super::rng::{self, Rng};
use super::trial::Setting;
use crate::support::text;

/// The functions in one module. A batch's number is its seed, and decides its target and setting.
const BATCH: usize = 50;
/// Some selectors never finish on some inputs. The signal makes `llc` name the function.
const TIME_LIMIT: [&str; 3] = ["--signal=ABRT", "--kill-after=10", "60"];
const MATH_LIBRARY: &str =
    "pow powf ldexp ldexpf fmod fmodf sqrt sqrtf .umul .udiv .urem .div .rem";

/// A triple, its functions' features, and whether it has GlobalISel beside another selector.
type Target = (&'static str, &'static str, bool);

/// The number of them is odd, so that each meets chaos mode in every second turn.
const TARGETS: [Target; 37] = [
    ("aarch64-linux-gnu", "", true),
    ("amdgcn-amd-amdhsa", "", true),
    ("x86_64-linux-gnu", "", true),
    ("riscv64-linux-gnu", "+m,+f,+d", true),
    ("spirv64", "", false),
    ("thumbv6m-none-eabi", "", false),
    ("avr", "+avr5", false),
    ("wasm32", "+simd128", false),
    ("i386-linux-gnu", "", true),
    ("armv7a-none-eabihf", "+vfp2", true),
    ("riscv32", "", true),
    ("bpfel", "", true),
    ("msp430", "", false),
    ("riscv64-linux-gnu", "+m,+zbb,+zicond", true),
    ("x86_64-linux-gnu", "+avx2,+bmi,+lzcnt,+popcnt", true),
    ("i686-linux-gnu", "+cmov,+sse2", true),
    ("thumbv7m-none-eabi", "", true),
    ("aarch64-linux-gnu", "-fp-armv8,-neon", true),
    ("mipsel-linux-gnu", "", true),
    ("mips64el-linux-gnuabi64", "", false),
    ("powerpc64le-linux-gnu", "", true),
    ("powerpc-linux-gnu", "", false),
    ("s390x-linux-gnu", "", false),
    ("loongarch64", "+f,+d", false),
    ("loongarch32", "", false),
    ("nvptx64", "", false),
    ("hexagon", "", false),
    ("sparc", "", false),
    ("sparcv9", "", false),
    ("m68k", "", true),
    ("lanai", "", false),
    ("ve", "", false),
    ("xcore", "", false),
    ("xtensa", "", false),
    ("r600", "", false),
    ("spirv-vulkan1.3-compute", "", false),
    ("wasm64", "", false),
];

#[derive(Default)]
struct Totals {
    changed: usize,
    /// Pairs of a changed function and a selector that compiles its input.
    compiled: usize,
    /// Those in which the input has no choice, and its code no branch.
    branchless: usize,
    failures: Vec<String>,
}

impl Totals {
    fn summary(&self) -> String {
        let Self { changed, compiled, branchless, failures } = self;
        let failed = failures.len();
        format!("{changed} changed, {compiled} compiled ({branchless} branchless), {failed} failed")
    }
}

/// The assembly of a function, or why there is none.
type Code = Result<String, String>;

/// A module, as its definitions by their numbers and all the rest.
struct Parts {
    functions: BTreeMap<usize, String>,
    rest: String,
}

impl Parts {
    fn of(module: &str) -> Self {
        let functions = super::functions(module);
        let mut is_inside = false;
        let is_outside = |line: &&str| {
            is_inside |= line.starts_with("define ");
            let was_inside = is_inside;
            is_inside &= !line.starts_with('}');
            !was_inside
        };
        let rest = module.split_inclusive('\n').filter(is_outside).collect();
        Self { functions: functions.into_iter().enumerate().collect(), rest }
    }

    /// One function may end the whole run, which is then repeated without it.
    fn compile(&self, wanted: &[usize], flags: &[&str], results: &mut BTreeMap<usize, Code>) {
        if wanted.is_empty() {
            return;
        }
        let file = tempfile::NamedTempFile::new().unwrap();
        let bodies: String = wanted.iter().map(|at| self.functions[at].as_str()).collect();
        std::fs::write(&file, format!("{}{bodies}", self.rest)).unwrap();
        let mut command = Command::new("timeout");
        command.args(TIME_LIMIT).args(["llc-22", "-O2", "-o", "-"]).args(flags).arg(file.path());
        let output = command.env("LLVM_DISABLE_SYMBOLIZATION", "1").output().unwrap();
        let [assembly, said] =
            [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
        if !output.status.success() {
            let blamed = numbers_after(&said, "on function '@f").next().map(|it| it.0);
            let at = wanted.iter().position(|&it| Some(it) == blamed);
            let Some(at) = at.or((wanted.len() == 1).then_some(0)) else {
                let halves = wanted.chunks(wanted.len().div_ceil(2));
                return halves.for_each(|half| self.compile(half, flags, results));
            };
            results.insert(wanted[at], Err(said.lines().take(2).collect()));
            self.compile(&wanted[..at], flags, results);
            return self.compile(&wanted[at + 1..], flags, results);
        }
        for (number, text) in numbers_after(&assembly, "Begin function f") {
            results.insert(number, Ok(text.split("End function").next().unwrap_or("").into()));
        }
        for (number, _) in numbers_after(&said, "fallback path for f") {
            results.insert(number, Err("GlobalISel cannot select it".into()));
        }
    }
}

/// Each number that follows a marker, with the text from there to the next marker.
fn numbers_after<'a>(text: &'a str, marker: &'a str) -> impl Iterator<Item = (usize, &'a str)> {
    text.split(marker).skip(1).filter_map(|rest| {
        let end = rest.find(|it: char| !it.is_ascii_digit())?;
        Some((rest[..end].parse().ok()?, &rest[end..]))
    })
}

/// The words of the instructions, without labels and directives.
fn words(assembly: &str) -> impl Iterator<Item = &str> {
    let lines = assembly.lines().filter(|line| line.starts_with('\t') && !line.starts_with("\t."));
    lines.flat_map(|line| line.split(|it: char| !it.is_alphanumeric() && !"_.".contains(it)))
}

fn library_calls(assembly: &str) -> BTreeSet<&str> {
    let is_helper = |word: &str| {
        word.starts_with("__") && !["__stack_pointer", "__gnu_local_gp"].contains(&word)
    };
    words(assembly)
        .filter(|&it| is_helper(it) || MATH_LIBRARY.split(' ').any(|f| f == it))
        .collect()
}

fn branches(assembly: &str) -> bool {
    words(assembly).any(|it| it.contains("BB") || ["br_if", "OpBranchConditional"].contains(&it))
}

fn has_choice(function: &str) -> bool {
    let choices =
        ["select ", "br ", "switch ", "@llvm.umin", "@llvm.umax", "@llvm.smin", "@llvm.smax"];
    choices.iter().any(|word| function.contains(word))
}

fn sources(number: u64, features: &str) -> Vec<String> {
    let mut rng = rng::seeded(number);
    let attributes = format!(") nounwind \"target-features\"=\"{features}\" {{\n");
    let source = |_| match rng.below(10) {
        0..2 => generate::function(&mut rng),
        2..4 => generate::straight_function(&mut rng, false),
        4..6 => generate::straight_function(&mut rng, true),
        6..9 => generate::idiom(&mut rng),
        _ => generate::costly_choice(&mut rng),
    };
    (0..BATCH).map(source).map(|text| text.replacen(") {\n", &attributes, 1)).collect()
}

/// Otherwise an input may compile only because the back end folds what it cannot select.
fn simplified(module: &str) -> String {
    text(Command::new("opt-22").args(["-passes=instsimplify", "-S"]), module.as_bytes())
}

/// Unless `names_target`, only `llc` is told the triple.
fn check(number: u64, names_target: bool, totals: &mut Totals) {
    let (triple, features, has_global_isel) = TARGETS[number as usize % TARGETS.len()];
    let setting = Setting::numbered(number);
    let named = if names_target { triple } else { "" };
    let functions = super::module(&sources(number, features));
    let input = simplified(&format!("target triple = \"{named}\"\n{functions}"));
    let optimizer = Optimizer::new(setting.options()).unwrap();
    let optimized = optimizer.optimize("generated.ll", input.as_bytes(), Format::Text).unwrap();
    let changed: Vec<usize> = (0..BATCH).filter(|&at| optimized.functions[at].changed).collect();
    let (before, after) =
        (Parts::of(&input), Parts::of(&String::from_utf8_lossy(&optimized.bytes)));
    totals.changed += changed.len();
    let cpu = if triple.starts_with("amdgcn") { "-mcpu=gfx906" } else { "-mcpu=" };
    let target = &format!("-mtriple={triple}");
    let selectors: [&[&str]; 2] =
        [&[target, cpu], &[target, cpu, "-global-isel", "-global-isel-abort=2"]];
    for flags in selectors.into_iter().take(1 + usize::from(has_global_isel)) {
        let (mut old, mut new) = (BTreeMap::new(), BTreeMap::new());
        before.compile(&changed, flags, &mut old);
        assert_eq!(old.len(), changed.len(), "the assembly for {triple} is not understood");
        old.retain(|_, code| code.is_ok());
        after.compile(&Vec::from_iter(old.keys().copied()), flags, &mut new);
        for (at, old) in old.iter().filter_map(|(at, code)| Some((at, code.as_ref().ok()?))) {
            let is_branchless = !has_choice(&before.functions[at]) && !branches(old);
            totals.compiled += 1;
            totals.branchless += usize::from(is_branchless);
            let Some(fault) = fault(old, &new[at], is_branchless) else { continue };
            totals.failures.push(format!(
                "; seed {number}: {fault}\n; eggopt {} | llc-22 -O2 {}\n{}{}",
                setting.arguments(),
                flags.join(" "),
                before.functions[at],
                after.functions[at]
            ));
        }
    }
}

pub fn campaign(seed: u64, count: usize) {
    let mut totals = Totals::default();
    for batch in (seed..).take(count.div_ceil(BATCH)) {
        let known = totals.failures.len();
        check(batch, true, &mut totals);
        totals.failures[known..].iter().for_each(|failure| println!("{failure}"));
        println!("to seed {batch}: {}", totals.summary());
    }
    assert!(totals.failures.is_empty(), "{}", totals.summary());
}

fn fault(old: &str, new: &Code, is_branchless: bool) -> Option<String> {
    match new {
        Err(why) => Some(format!("it no longer compiles: {why}")),
        Ok(new) if is_branchless && branches(new) => Some("it now branches".into()),
        Ok(new) => {
            // One call may give way to another, as when a division turns out to be unsigned.
            let (old, new) = (library_calls(old), library_calls(new));
            (new.len() > old.len()).then(|| format!("it now calls {new:?}, and not only {old:?}"))
        }
    }
}

#[test]
fn what_compiled_still_compiles_without_new_calls_or_branches() {
    let mut totals = Totals::default();
    (0..12).for_each(|number| check(number, true, &mut totals));
    assert!(totals.failures.is_empty(), "{}", totals.failures.join("\n"));
    assert!(totals.compiled > 200 && totals.branchless > 40, "{}", totals.summary());
}

/// Shows that the functions tempt eggopt to each kind of fault, and that a run notices.
#[test]
fn without_a_triple_each_kind_of_fault_is_caught() {
    let mut totals = Totals::default();
    let mut numbers = 2..TARGETS.len() as u64;
    for fault in ["no longer compiles", "now calls", "now branches"] {
        while !totals.failures.iter().any(|it| it.contains(fault))
            && let Some(number) = numbers.next()
        {
            check(number, false, &mut totals);
        }
        assert!(
            totals.failures.iter().any(|it| it.contains(fault)),
            "{fault}: {}",
            totals.summary()
        );
    }
}
