//! Counts what is in a module's assembly.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use serde::Serialize;

use crate::cost::{Machine, Metric};
use crate::text::escaped;

/// An instruction in a loop counts this many times as much, for at most `MAX_DEPTH` loops.
const LOOP_WEIGHT: u64 = 4;
const MAX_DEPTH: u32 = 3;

/// What the machine code of a function holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Counts {
    /// Machine instructions.
    pub instructions: u64,
    /// The same, each counted four times for each loop around it, up to three loops.
    pub weighted: u64,
    /// Conditional selects.
    pub selects: u64,
    /// Conditional branches.
    pub branches: u64,
    /// Vector registers, on a GPU.
    pub vgprs: u64,
    /// Waves that can run at once, on a GPU.
    pub occupancy: u64,
    /// Bytes of stack and spills, on a GPU.
    pub scratch: u64,
}

impl Counts {
    pub(crate) fn get(&self, metric: Metric) -> u64 {
        match metric {
            Metric::Instructions => self.instructions,
            Metric::Weighted => self.weighted,
            Metric::Selects => self.selects,
            Metric::Branches => self.branches,
            Metric::Vgprs => self.vgprs,
            Metric::Occupancy => self.occupancy,
            Metric::Scratch => self.scratch,
        }
    }

    /// Less is better, and the first element decides.
    pub(crate) fn rank(&self, machine: &Machine) -> Vec<i64> {
        let sum = |terms: &BTreeMap<Metric, i32>| {
            terms.iter().map(|(&metric, &factor)| self.get(metric) as i64 * i64::from(factor)).sum()
        };
        machine.rank.iter().map(sum).collect()
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.instructions += other.instructions;
        self.weighted += other.weighted;
        self.selects += other.selects;
        self.branches += other.branches;
        self.vgprs += other.vgprs;
        self.occupancy += other.occupancy;
        self.scratch += other.scratch;
    }
}

#[derive(Clone, Debug, Default)]
pub struct Compiled {
    pub counts: Counts,
    /// Its labels and instructions, without comments.
    pub lines: Vec<String>,
}

/// The functions of a module's assembly, by their names in the IR.
#[derive(Debug, Default)]
pub struct Listing(pub BTreeMap<String, Compiled>);

impl Listing {
    pub fn parse(assembly: &[u8], machine: &Machine) -> Self {
        const BEGIN: &[u8] = b"-- Begin function ";
        let mut functions: Vec<(String, Compiled)> = Vec::new();
        let (mut inside, mut depth) = (false, 0);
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
                functions.push((escaped(&name.join(&b'\n')), Compiled::default()));
                (inside, depth) = (true, 0);
            }
            let (line, Some((_, function))) =
                (String::from_utf8_lossy(bytes), functions.last_mut())
            else {
                continue;
            };
            inside &= !line.trim_start_matches('.').starts_with("Lfunc_end")
                && !line.contains("-- End function");
            if !inside {
                note_resources(&line, &mut function.counts);
            } else if line
                .strip_prefix('\t')
                .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_lowercase()))
            {
                function.add_instruction(&line, depth, machine);
            } else {
                let is_label = line.trim_start_matches('.').starts_with("LBB");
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

    pub fn counts(&self, name: &str) -> Option<Counts> {
        self.0.get(Self::symbol(name)).map(|function| function.counts)
    }

    pub fn text(&self, name: &str) -> String {
        self.0.get(Self::symbol(name)).map_or(String::new(), |function| function.lines.join("\n"))
    }
}

impl Compiled {
    fn add_instruction(&mut self, line: &str, depth: u32, machine: &Machine) {
        let code = ["//", " ; ", " # "]
            .iter()
            .fold(line, |code, comment| code.split(comment).next().unwrap_or(code));
        let words: Vec<&str> = code.split_whitespace().collect();
        let matches = |pattern: &String| {
            pattern
                .strip_suffix('*')
                .map_or(words[0] == pattern, |prefix| words[0].starts_with(prefix))
        };
        self.counts.instructions += 1;
        self.counts.weighted += LOOP_WEIGHT.pow(depth.min(MAX_DEPTH));
        self.counts.selects += u64::from(machine.selects.iter().any(matches));
        self.counts.branches += u64::from(machine.branches.iter().any(matches));
        self.lines.push(format!("  {}", words.join(" ")));
    }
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

fn note_resources(line: &str, counts: &mut Counts) {
    let Some((name, Ok(number))) =
        line.split_once(": ").map(|(name, number)| (name, number.parse()))
    else {
        return;
    };
    match name {
        "; NumVgprs" => counts.vgprs = number,
        "; Occupancy" => counts.occupancy = number,
        "; ScratchSize" => counts.scratch = number,
        _ => {}
    }
}
