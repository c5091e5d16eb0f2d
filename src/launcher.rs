//! Splits a clang command, so that eggopt can run between its optimizer and its back end.
//!
//! The driver is asked with `-###` which programs it would run. It has then dealt with response
//! files, defaults, targets and the names of outputs, so none of that is guessed here.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::process::{Command, Stdio};

/// Other releases cannot read eggopt's bitcode, or may write what it cannot read.
const BANNER: &str = "clang version 22.";
const ACTIONS: [&str; 4] = ["-emit-obj", "-S", "-emit-llvm-bc", "-emit-llvm"];
const NO_PASSES: &str = "-disable-llvm-passes";
/// Each takes a value. Given to the second half, it would redo or overwrite the first's work.
const FIRST_HALF_ONLY: [&str; 6] = [
    "-dependency-file",
    "-MT",
    "-serialize-diagnostic-file",
    "-opt-record-file",
    "-mlink-builtin-bitcode",
    "-mlink-bitcode-file",
];

pub enum Launch {
    /// There is nothing to optimize, or there is a reason why it cannot be done.
    AsItIs(Option<&'static str>),
    /// `remarks` are the driver's own warnings.
    InSteps { remarks: Vec<u8>, steps: Vec<Step> },
}

/// A program and its arguments.
pub struct Step(Vec<OsString>);

/// Files that pass between the steps get names in `scratch`.
pub fn plan(command: &[OsString], scratch: &Path) -> io::Result<Launch> {
    if command.iter().any(|word| word == "-###") {
        return Ok(Launch::AsItIs(None));
    }
    // Behind any wrappers of the compiler, and ahead of whatever could take it for a value.
    let is_option = |word: &OsString| matches!(word.as_bytes(), [b'-' | b'@', ..]);
    let (program, options) = command
        .split_at(command.iter().skip(1).position(is_option).map_or(command.len(), |at| at + 1));
    let ask_driver = |flag| {
        let mut driver = Step(program.into()).command();
        driver.arg(flag).args(options).env("TMPDIR", scratch).stdin(Stdio::null()).output()
    };
    let listing = ask_driver("-###")?;
    if !listing.status.success() {
        return Ok(Launch::AsItIs(None));
    }
    let (steps, talk) = parse(&listing.stderr);
    let says = |text: &str| talk.iter().any(|line| String::from_utf8_lossy(line).contains(text));
    if !says(BANNER) {
        let compiles = says("/cc1") || steps.iter().any(Step::optimizes);
        return Ok(Launch::AsItIs(compiles.then_some("the compiler is not clang 22")));
    }
    if !steps.iter().any(Step::has_room) {
        let is_left_to_linker = steps.iter().any(|step| step.optimizes() && step.is_for_lto());
        return Ok(Launch::AsItIs(
            is_left_to_linker.then_some("with -flto the linker optimizes last"),
        ));
    }
    // The driver writes a compilation database itself, but not while it only lists.
    if options.iter().any(|word| word.as_bytes().starts_with(b"-MJ")) {
        ask_driver("-fdriver-only")?;
    }
    let is_verbose = steps.iter().any(|step| step.has("-v"));
    let is_remark =
        |line: &&[u8]| is_verbose || String::from_utf8_lossy(line).contains("warning: ");
    Ok(Launch::InSteps {
        remarks: talk.into_iter().filter(is_remark).collect::<Vec<_>>().concat(),
        steps,
    })
}

/// The commands of a listing, and its other lines. In a command each word follows a space and is
/// in quotes, between which a backslash takes the next byte as it is.
fn parse(mut listing: &[u8]) -> (Vec<Step>, Vec<&[u8]>) {
    let (mut steps, mut talk) = (Vec::new(), Vec::new());
    while !listing.is_empty() {
        let mut words = Vec::new();
        while let Some(rest) = listing.strip_prefix(b" \"") {
            let (mut bytes, mut word) = (rest.iter(), Vec::new());
            while let Some(byte) = bytes.next().filter(|&&byte| byte != b'"') {
                word.extend(if *byte == b'\\' { bytes.next() } else { Some(byte) });
            }
            words.push(OsString::from_vec(word));
            listing = bytes.as_slice();
        }
        let end = listing.iter().position(|&byte| byte == b'\n').map_or(listing.len(), |at| at + 1);
        match listing.split_off(..end) {
            _ if !words.is_empty() => steps.push(Step(words)),
            line => talk.extend(line),
        }
    }
    (steps, talk)
}

impl Step {
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.0[0]);
        command.args(&self.0[1..]);
        command
    }

    fn has(&self, word: &str) -> bool {
        self.0.iter().any(|it| it == word)
    }

    fn is_for_lto(&self) -> bool {
        self.0.iter().any(|word| word.as_bytes().starts_with(b"-flto="))
    }

    /// The compiler proper ends its arguments with its output, its language and its input.
    pub fn input_and_output(&self) -> Option<(&OsStr, &OsStr)> {
        match &self.0[..] {
            [_, cc1, .., o, output, x, _, input] if cc1 == "-cc1" && o == "-o" && x == "-x" => {
                Some((input, output))
            }
            _ => None,
        }
    }

    fn optimizes(&self) -> bool {
        let is_level = |word: &&OsString| match word.as_bytes() {
            [b'-', b'O', rest @ ..] => rest == b"fast" || rest.len() <= 1,
            _ => false,
        };
        self.input_and_output().is_some()
            && ACTIONS.iter().any(|action| self.has(action))
            && self.0.iter().rfind(is_level).is_some_and(|level| level != "-O0")
            && !self.has(NO_PASSES)
    }

    /// Whether eggopt's result would reach the back end as it is.
    fn has_room(&self) -> bool {
        self.optimizes() && !self.is_for_lto()
    }

    /// One step that ends with optimized IR in `before`, and one that goes on from `after`.
    pub fn split(&self, before: &Path, after: &Path) -> Option<[Self; 2]> {
        let (shared, [o, output, x, language, input]) =
            self.0.split_last_chunk().filter(|_| self.has_room())?;
        let mut first: Vec<OsString> = shared.into();
        first.retain(|word| !ACTIONS.iter().any(|action| word == action));
        // The back end's choices depend on the order of a value's uses.
        first.extend(["-emit-llvm-bc".into(), "-emit-llvm-uselists".into()]);
        first.extend([o.clone(), before.into(), x.clone(), language.clone(), input.clone()]);
        let (mut second, mut words) = (Vec::new(), shared.iter());
        while let Some(word) = words.next() {
            match FIRST_HALF_ONLY.iter().any(|option| word == option) {
                true => drop(words.next()),
                false => second.push(word.clone()),
            }
        }
        second.extend([
            NO_PASSES.into(),
            o.clone(),
            output.clone(),
            x.clone(),
            "ir".into(),
            after.into(),
        ]);
        Some([Self(first), Self(second)])
    }
}
