//! Tells which LLVM wrote a module, before any LLVM is loaded to read it.

use std::sync::OnceLock;

use super::Format;
use super::library::{DEFAULT_VERSION, VERSIONS, ask_rustc};

/// The supported version whose output the module's writer can read, or else the nearest guess.
pub fn version_for(module: &[u8]) -> u32 {
    let [oldest, .., newest] = VERSIONS;
    producer(module).filter(|&major| major >= oldest).map_or(DEFAULT_VERSION, |it| it.min(newest))
}

/// Text keeps its compiler's name through the tools of a later LLVM, which may rewrite it in forms
/// that the compiler's own cannot read.
pub fn may_be_newer(module: &[u8], version: u32) -> bool {
    version < DEFAULT_VERSION && Format::of(module) == Format::Text
}

/// The major version that the bitcode's identification block names, or the text's `llvm.ident`.
fn producer(module: &[u8]) -> Option<u32> {
    match Format::of(module) {
        Format::Bitcode => leading_number(identification(module)?.strip_prefix("LLVM")?),
        Format::Text => {
            let text = String::from_utf8_lossy(module);
            let metadata = text.lines().filter(|line| line.starts_with('!'));
            let strings = metadata.filter_map(|line| Some(line.split_once(" = !{!\"")?.1));
            strings.filter_map(of_compiler).max()
        }
    }
}

fn leading_number(version: &str) -> Option<u32> {
    version.split('.').next()?.parse().ok()
}

/// Rust's own version says nothing of its LLVM, so only the installed rustc is known.
fn of_compiler(ident: &str) -> Option<u32> {
    static RUSTC: OnceLock<Option<String>> = OnceLock::new();
    let Some(release) = ident.strip_prefix("rustc version ") else {
        return leading_number(ident.split_once("ang version ")?.1);
    };
    let about = RUSTC.get_or_init(|| ask_rustc(&["-vV"])).as_deref()?;
    let is_installed = about.strip_prefix("rustc ")?.split(' ').next() == release.split(' ').next();
    leading_number(about.split_once("LLVM version: ").filter(|_| is_installed)?.1)
}

/// Bitcode begins with a block that defines one abbreviation, for a string, and then uses it.
fn identification(bitcode: &[u8]) -> Option<String> {
    const WRAPPER_MAGIC: &[u8] = b"\xDE\xC0\x17\x0B";
    const CHAR6: &[u8] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";
    /// Enters block 13, whose abbreviations have numbers of 5 bits.
    const ENTER_BLOCK: u32 = 1 | 13 << 2 | 5 << 10;
    let mut bits = Bits { bytes: bitcode, at: 0 };
    if bitcode.starts_with(WRAPPER_MAGIC) {
        bits.at = 64;
        bits.at = 8 * bits.fixed(32)? as usize;
    }
    bits.at += 32;
    (bits.fixed(32)? == ENTER_BLOCK).then_some(())?;
    // Past the block's length, and the abbreviation up to the encoding of its characters.
    bits.at += 32 + 5 + 5 + 9 + 4 + 1;
    let is_char6 = bits.fixed(3)? == 4;
    let width = if is_char6 { 6 } else { bits.variable(5)?.min(8) };
    bits.at += 5;
    let length = bits.variable(6)?.min(16);
    let character =
        |code: u32| char::from(if is_char6 { CHAR6[code as usize] } else { code as u8 });
    (0..length).map(|_| bits.fixed(width).map(character)).collect()
}

struct Bits<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl Bits<'_> {
    fn fixed(&mut self, width: u32) -> Option<u32> {
        (0..width).try_fold(0, |value, place| {
            let bit = self.bytes.get(self.at / 8)? >> (self.at % 8) & 1;
            self.at += 1;
            Some(value | u32::from(bit) << place)
        })
    }

    /// The top bit of each chunk says whether another follows.
    fn variable(&mut self, width: u32) -> Option<u32> {
        let mut value = 0;
        for shift in (0..32).step_by(width as usize - 1) {
            value |= self.fixed(width - 1)? << shift;
            if self.fixed(1)? == 0 {
                return Some(value);
            }
        }
        None
    }
}
