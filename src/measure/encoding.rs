//! The bytes of each function, as LLVM's assembler encodes it.
//!
//! Assembling takes much less time than compiling a second time to an object. Labels are put around
//! each function's code and around its tables, and their distances read from the object.

use std::ops::Range;

use object::{Object, ObjectSymbol};
use rustc_hash::FxHashMap;

use super::syntax::{begun_function, ends_code, is_instruction};
use crate::llvm::{Llvm, assemble};

/// How the labels of constant pools and jump tables start. Windows names a constant by its value.
const TABLES: [&str; 7] = ["LCPI", "lCPI", "LJTI", "__real@", "__xmm@", "__ymm@", "__zmm@"];
/// On RISC-V a function's constants may be a global, whose name is this and the function's.
const PROMOTED: &str = ".promoted_doubles.";
const DATA: [&str; 14] = [
    "byte", "short", "hword", "half", "long", "word", "quad", "xword", "dword", "zero", "space",
    "ascii", "asciz", "uleb128",
];
/// Directives that add no bytes to the code, and would take time to assemble or refer to what is left out.
const IDLE: [&str; 9] =
    [".loc\t", ".file", ".size", ".loh", ".sleb128", ".cfi_", ".seh_", ".cv_", ".subsections_"];
const LABEL: &str = "eggopt.span.";

/// Lines whose bytes count toward a function.
struct Span {
    function: usize,
    lines: Range<usize>,
}

/// For each function in the order of the assembly. Empty for other targets, or if the assembler
/// cannot read what the back end has printed.
pub fn sizes(llvm: &'static Llvm, triple: &str, assembly: &[u8]) -> Vec<u64> {
    let is_one_of = |starts: &[&str]| starts.iter().any(|start| triple.starts_with(start));
    let is_aarch64 = is_one_of(&["aarch64", "arm64"]);
    if !is_aarch64 && !is_one_of(&["riscv", "x86_64", "amd64", "i386", "i486", "i586", "i686"]) {
        return Vec::new();
    }
    let text = String::from_utf8_lossy(assembly);
    // AArch64's instructions all have one size. Its assembler would want to know each function's
    // features, and takes a symbol named `s1` for a register.
    let plain = |line| if is_aarch64 && is_instruction(line) { "\tnop" } else { line };
    let lines: Vec<&str> = text.split('\n').map(plain).collect();
    let spans = spans(&lines);
    let object = assemble(llvm, triple, marked(&lines, &spans).as_bytes());
    object.ok().and_then(|object| distances(&object, &spans)).unwrap_or_default()
}

fn directive(line: &str) -> &str {
    let rest = line.strip_prefix("\t.").unwrap_or_default();
    rest.split(['\t', ' ']).next().unwrap_or_default()
}

fn is_idle(line: &str) -> bool {
    // On Windows the assembler sets this symbol itself.
    let sets_features = line.contains("@feat.00") && !line.starts_with("\t.def");
    sets_features
        || IDLE.iter().any(|start| line.trim_start().starts_with(start)) && !line.ends_with(':')
}

fn spans(lines: &[&str]) -> Vec<Span> {
    let (mut spans, mut names) = (Vec::<Span>::new(), Vec::new());
    // While in a function's code: whether its first instruction has been seen.
    let mut has_code = None;
    for (at, &line) in lines.iter().enumerate() {
        if let Some(name) = begun_function(line.as_bytes()) {
            names.push(name);
            has_code = Some(false);
        }
        let Some(function) = names.len().checked_sub(1) else { continue };
        if has_code.is_some() && is_instruction(line) {
            match spans.last_mut().filter(|_| has_code == Some(true)) {
                Some(code) => code.lines.end = at + 1,
                None => spans.push(Span { function, lines: at..at + 1 }),
            }
            has_code = Some(true);
        } else if ends_code(line) {
            has_code = None;
        } else if let Some(label) = line.strip_suffix(':') {
            let is_table =
                TABLES.iter().any(|start| label.trim_start_matches(['.', '"']).starts_with(start));
            let named = |name: &str| names.iter().position(|&it| it == name.as_bytes());
            let owner = if is_table {
                Some(function)
            } else {
                label.strip_prefix(PROMOTED).and_then(named)
            };
            let data = lines[at + 1..].iter().take_while(|line| DATA.contains(&directive(line)));
            if let Some(function) = owner {
                spans.push(Span { function, lines: at..at + 1 + data.count() });
                has_code = has_code.filter(|&has_code| !has_code);
            }
        }
    }
    spans
}

/// The assembly with a label at each end of each span, and without the data outside of them.
fn marked(lines: &[&str], spans: &[Span]) -> String {
    let (mut text, mut next) = (String::new(), 0);
    let mut copy = |range: Range<usize>, keeps_data: bool, label: usize| {
        for &line in &lines[range] {
            if !is_idle(line) && (keeps_data || !DATA.contains(&directive(line))) {
                text.extend([line, "\n"]);
            }
        }
        text += &format!("{LABEL}{label}:\n");
    };
    for (index, span) in spans.iter().enumerate() {
        copy(next..span.lines.start, false, 2 * index);
        copy(span.lines.clone(), true, 2 * index + 1);
        next = span.lines.end;
    }
    copy(next..lines.len(), false, 2 * spans.len());
    text
}

fn distances(object: &[u8], spans: &[Span]) -> Option<Vec<u64>> {
    let object = object::File::parse(object).ok()?;
    let place = |symbol: object::Symbol| {
        let label: usize = symbol.name().ok()?.strip_prefix(LABEL)?.parse().ok()?;
        Some((label, (symbol.section_index(), symbol.address())))
    };
    let places: FxHashMap<_, _> = object.symbols().filter_map(place).collect();
    let mut sizes = vec![0; spans.iter().map(|span| span.function + 1).max()?];
    for (index, span) in spans.iter().enumerate() {
        let (start, end) = (places.get(&(2 * index))?, places.get(&(2 * index + 1))?);
        sizes[span.function] += end.1.checked_sub(start.1).filter(|_| start.0 == end.0)?;
    }
    Some(sizes)
}
