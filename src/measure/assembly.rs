//! Counts what is in a module's assembly.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use super::Counts;
use super::dialect::Dialect;
use super::resources::Symbols;
use crate::cost::Machine;
use crate::text::escaped;

/// An instruction in a loop counts this many times as much, for at most `MAX_DEPTH` loops.
const LOOP_WEIGHT: u64 = 4;
const MAX_DEPTH: u32 = 3;

#[derive(Clone, Debug, Default)]
pub struct Compiled {
    counts: Counts,
    /// Some count is an expression that cannot be worked out.
    is_unknown: bool,
    /// Its labels and instructions, without comments.
    pub lines: Vec<String>,
}

/// The functions of a module's assembly, by their names in the IR.
#[derive(Debug, Default)]
pub struct Listing(pub BTreeMap<String, Compiled>);

impl Listing {
    pub(super) fn parse(assembly: &[u8], triple: &str, machine: &Machine) -> Self {
        const BEGIN: &[u8] = b"-- Begin function ";
        let mut functions: Vec<(String, Compiled)> = Vec::new();
        let (mut inside, mut depth, dialect) = (false, 0, Dialect::new(triple, machine));
        let (text, symbols) = (OnceCell::new(), OnceCell::new());
        let evaluate = |expression: &str| {
            let text = || text.get_or_init(|| String::from_utf8_lossy(assembly));
            let symbols = || symbols.get_or_init(|| Symbols::of(text()));
            expression.parse().ok().or_else(|| symbols().evaluate(expression))
        };
        let mut lines = assembly.split(|&byte| byte == b'\n').peekable();
        while let Some(bytes) = lines.next() {
            if let Some(start) = bytes.windows(BEGIN.len()).position(|window| window == BEGIN) {
                let mut name = vec![&bytes[start + BEGIN.len()..]];
                while let Some(more) = lines.peek().and_then(|line| continued_comment(line)) {
                    name.push(more);
                    lines.next();
                }
                // Without a directive before it, the label has this comment and then its own.
                if name.len() > 1 && !bytes[0].is_ascii_whitespace() {
                    name.pop_if(|last| last.starts_with(b"@"));
                }
                // Until its registers are told.
                let function =
                    Compiled { is_unknown: triple.starts_with("amdgcn"), ..Compiled::default() };
                functions.push((escaped(&name.join(&b'\n')), function));
                (inside, depth) = (true, 0);
            }
            let (line, Some((_, function))) =
                (String::from_utf8_lossy(bytes), functions.last_mut())
            else {
                continue;
            };
            let number = line.trim_start_matches('.').strip_prefix("Lfunc_end");
            let is_end = number.and_then(|it| it.strip_suffix(':')?.parse::<u32>().ok()).is_some();
            inside &= !is_end && !line.contains("-- End function");
            if !inside {
                function.note_resource(&line, evaluate);
            } else if line.strip_prefix('\t').is_some_and(is_instruction) {
                function.add_instruction(&line, depth, &dialect);
            } else {
                let is_label =
                    ["LBB", ".LBB", "$BB", "$L__BB", "L..BB"].iter().any(|it| line.starts_with(it));
                function.lines.extend(
                    line.split(':').next().filter(|_| is_label).map(|label| format!("{label}:")),
                );
                depth = loop_depth(&line).unwrap_or(if is_label || line.contains(" %bb.") {
                    0
                } else {
                    depth
                });
            }
        }
        Self(functions.into_iter().collect())
    }

    /// The assembly does not show the byte that marks a name as not to be mangled.
    pub fn symbol(name: &str) -> &str {
        name.strip_prefix("\\01").unwrap_or(name)
    }

    /// `None` if there is no code for it, or if one of its counts is unknown.
    pub fn counts(&self, name: &str) -> Option<Counts> {
        self.0.get(Self::symbol(name))?.counts()
    }

    pub fn text(&self, name: &str) -> String {
        self.0.get(Self::symbol(name)).map_or(String::new(), |function| function.lines.join("\n"))
    }
}

impl Compiled {
    pub fn counts(&self) -> Option<Counts> {
        (!self.is_unknown).then_some(self.counts)
    }

    fn note_resource(&mut self, line: &str, evaluate: impl Fn(&str) -> Option<u64>) {
        let (count, expression) = match line.split_once(": ") {
            // This one comes first.
            Some(("; NumVgprs", expression)) => {
                self.is_unknown = false;
                (&mut self.counts.vgprs, expression)
            }
            Some(("; Occupancy", expression)) => (&mut self.counts.occupancy, expression),
            Some(("; ScratchSize", expression)) => (&mut self.counts.scratch, expression),
            _ => return,
        };
        match evaluate(expression) {
            Some(number) => *count = number,
            None => self.is_unknown = true,
        }
    }

    fn add_instruction(&mut self, line: &str, depth: u32, dialect: &Dialect) {
        let code = ["//", " ; ", " # "]
            .iter()
            .fold(line, |code, comment| code.split(comment).next().unwrap_or(code));
        let words: Vec<&str> = code.split_whitespace().collect();
        self.counts.instructions += 1;
        self.counts.weighted += LOOP_WEIGHT.pow(depth.min(MAX_DEPTH));
        self.counts.selects += u64::from(dialect.is_select(&words));
        self.counts.branches += u64::from(dialect.is_branch(&words));
        self.lines.push(format!("  {}", words.join(" ")));
    }
}

/// Of a line after its tab. BPF's stores begin with `*`, and PTX's predicated instructions with `@%`.
fn is_instruction(code: &str) -> bool {
    code.starts_with(|c: char| c.is_ascii_lowercase())
        || ["*(", "@%", "@!%"].iter().any(|start| code.starts_with(start))
}

/// The text of a line that only carries on the comment above it, as a name with a line end makes.
fn continued_comment(line: &[u8]) -> Option<&[u8]> {
    let comment = line.strip_prefix(b" ")?.trim_ascii_start();
    Some(comment.splitn(2, |&byte| byte == b' ').nth(1).unwrap_or_default())
}

/// The depth that a block's comment gives for the block itself, not for a loop around or within it.
fn loop_depth(comment: &str) -> Option<u32> {
    let is_own = comment.contains("in Loop: ") || comment.contains("Loop Header: ");
    comment.rsplit_once("Depth=").filter(|_| is_own)?.1.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::Listing;
    use crate::cost::Model;

    #[test]
    fn a_function_with_a_count_that_is_unknown_has_no_counts() {
        let counts = |resources: &str| {
            let code = "\t.globl f ; -- Begin function f\n\ts_endpgm\n ; -- End function\n";
            let (assembly, model) = (format!("{code}{resources}"), Model::for_triple("amdgcn"));
            Listing::parse(assembly.as_bytes(), "amdgcn", &model.machine).counts("f")
        };
        assert_eq!(counts("; NumVgprs: n\n\t.set n, 7").map(|it| it.vgprs), Some(7));
        for unknown in ["", "; NumVgprs: n", "; NumVgprs: 7\n; ScratchSize: 16+n"] {
            assert_eq!(counts(unknown), None, "{unknown}");
        }
    }
}
