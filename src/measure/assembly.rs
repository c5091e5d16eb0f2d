//! Counts what is in a module's assembly.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::counts::{Counts, rounded};
use super::dialect::Dialect;

use super::syntax::{
    begun_function, block_frequency, block_label, continued_comment, ends_code, is_instruction,
    loop_depth,
};
use crate::cost::{Machine, Metric, Model};
use crate::ir::Block;
use crate::llvm::BLOCK_NAME;
use crate::symbol::unmarked;
use crate::target::Target;
use crate::text::escaped;

/// An instruction in a loop counts this many times as much, for at most `MAX_DEPTH` loops.
const LOOP_WEIGHT: u64 = 4;
const MAX_DEPTH: u32 = 3;
/// How the names of the functions that the machine outliner makes begin. They come last.
const OUTLINED: &str = "OUTLINED_FUNCTION_";

/// What the process that compiles a module knows of it, beside its assembly.
#[derive(Default, serde::Serialize, serde::Deserialize)]
pub struct Annotations {
    pub triple: String,
    /// The bytes of each function, in the order of the assembly, as far as they are known.
    pub sizes: Vec<u64>,
    /// By the functions' symbols.
    pub entry_counts: BTreeMap<String, u64>,
}

#[derive(Clone, Debug, Default)]
pub struct Compiled {
    counts: Counts,
    /// Some count is an expression that cannot be worked out.
    is_unknown: bool,
    /// Its labels and instructions, without comments.
    pub lines: Vec<String>,
    /// Where a numbered block of the IR starts among the lines.
    block_starts: Vec<(usize, Block)>,
    /// From the block map: the instructions up to the end of each block, and its frequency.
    block_ends: Vec<u64>,
    frequencies: Vec<f64>,
}

/// The functions of a module's assembly, by their names in the IR.
#[derive(Debug, Default)]
pub struct Listing(pub BTreeMap<String, Compiled>);

/// What a line of [`Listing::text`] is told by, since registers and labels are numbered afresh.
pub fn mnemonic(line: &str) -> String {
    line.strip_prefix("  ").and_then(|code| code.split(' ').next()).unwrap_or(":").into()
}

impl Listing {
    pub(super) fn parse(assembly: &[u8], notes: &Annotations, machine: &Machine) -> Self {
        let triple = &notes.triple;
        let mut functions: Vec<(String, Compiled)> = Vec::new();
        let (mut inside, mut depth, dialect) = (false, 0, Dialect::new(triple, machine));
        let mut comments: Vec<Vec<String>> = Vec::new();
        let mut lines = assembly.split(|&byte| byte == b'\n').peekable();
        while let Some(bytes) = lines.next() {
            if let Some(start) = begun_function(bytes) {
                let mut name = vec![start];
                while let Some(more) = lines.peek().and_then(|line| continued_comment(line)) {
                    name.push(more);
                    lines.next();
                }
                // Without a directive before it, the label has this comment and then its own.
                if name.len() > 1 && !bytes[0].is_ascii_whitespace() {
                    name.pop_if(|last| last.starts_with(b"@"));
                }
                functions.push((escaped(&name.join(&b'\n')), Compiled::default()));
                comments.push(Vec::new());
                (inside, depth) = (true, 0);
            }
            let (line, Some((_, function)), Some(comments)) =
                (String::from_utf8_lossy(bytes), functions.last_mut(), comments.last_mut())
            else {
                continue;
            };
            inside &= !ends_code(&line);
            if !inside {
                function.frequencies.extend(block_frequency(&line));
                comments.extend(line.starts_with([';', '#', '/']).then(|| line.into_owned()));
            } else if is_instruction(&line) {
                function.add_instruction(&line, depth, &dialect);
            } else {
                let starts_block = function.note_label(&line) || line.contains(" %bb.");
                if let Some(block) = starts_block.then(|| numbered_block(&line)).flatten() {
                    function.block_starts.push((function.lines.len(), block));
                }
                depth = loop_depth(&line).unwrap_or(if starts_block { 0 } else { depth });
            }
        }
        let resources = crate::target::of(Model::for_triple(triple)).resources(assembly, &comments);
        for (index, ((name, function), resources)) in
            functions.iter_mut().zip(resources).enumerate()
        {
            let calls = notes.entry_counts.get(name).map_or(1.0, |&count| count as f64);
            function.counts.speed = rounded(calls * function.instructions_per_call());
            function.counts.bytes = notes.sizes.get(index).copied().unwrap_or(0);
            function.is_unknown = resources.is_none();
            resources
                .into_iter()
                .flatten()
                .for_each(|(metric, it)| function.counts.set(metric, it as f64));
        }
        share_out_outlined(&mut functions);
        Self(functions.into_iter().collect())
    }

    /// `None` if there is no code for it, or if one of its counts is unknown.
    pub fn counts(&self, name: &str) -> Option<Counts> {
        self.0.get(unmarked(name))?.counts()
    }

    /// The numbered blocks in which a function's highest register is named. The allocator takes the
    /// lowest that is free, so all others were in use there.
    pub fn peak_blocks(&self, name: &str, target: &dyn Target) -> Vec<Block> {
        let Some(Compiled { lines, block_starts, .. }) = self.0.get(unmarked(name)) else {
            return Vec::new();
        };
        let registers = lines.iter().map(|line| target.highest_register(line)).enumerate();
        let highest = registers.filter(|it| it.1.is_some()).max_set_by_key(|it| it.1);
        let block = |(line, _)| block_starts.iter().rfind(|it| it.0 <= line).map(|it| it.1);
        highest.into_iter().filter_map(block).unique().collect()
    }

    pub fn text(&self, name: &str) -> String {
        self.0.get(unmarked(name)).map_or(String::new(), |function| function.lines.join("\n"))
    }
}

/// Blocks that the back end makes of one have its name and a suffix.
fn numbered_block(label: &str) -> Option<Block> {
    let number = label.rsplit_once('%')?.1.strip_prefix(BLOCK_NAME)?.split_once('.')?.0;
    number.parse().ok().map(Block)
}

/// The machine outliner moves what several places repeat into a function of its own. Each place is
/// charged an equal share of that, so that the counts add up to the module's.
fn share_out_outlined(functions: &mut Vec<(String, Compiled)>) {
    let mut callers = BTreeMap::<String, Vec<usize>>::new();
    for (index, (_, function)) in functions.iter().enumerate() {
        let calls = function.lines.iter().filter_map(|line| Some(&line[line.find(OUTLINED)?..]));
        calls.for_each(|callee| callers.entry(callee.into()).or_default().push(index));
    }
    while let Some((name, outlined)) = functions.pop_if(|it| it.0.starts_with(OUTLINED)) {
        let callers = callers.get(&name).map_or(&[][..], |callers| callers);
        for metric in [Metric::Bytes, Metric::Instructions, Metric::Selects, Metric::Branches] {
            let upto = |calls: usize| {
                (outlined.counts.get(metric) * calls as f64 / callers.len() as f64).round()
            };
            for (call, &caller) in callers.iter().enumerate() {
                if let Some((_, Compiled { counts, .. })) = functions.get_mut(caller) {
                    counts.set(metric, counts.get(metric) + upto(call + 1) - upto(call));
                }
            }
        }
    }
}

impl Compiled {
    pub fn counts(&self) -> Option<Counts> {
        (!self.is_unknown).then_some(self.counts)
    }

    /// Without a block map, the depth of its loops is all that tells how often a block runs.
    fn instructions_per_call(&self) -> f64 {
        let is_mapped =
            |entry: &&f64| **entry > 0.0 && self.frequencies.len() == self.block_ends.len();
        let Some(entry) = self.frequencies.first().filter(is_mapped) else {
            return self.counts.weighted as f64;
        };
        let starts = [&0].into_iter().chain(&self.block_ends);
        let sizes = self.block_ends.iter().zip(starts).map(|(end, start)| (end - start) as f64);
        sizes.zip(&self.frequencies).map(|(size, frequency)| size * frequency / entry).sum()
    }

    /// Whether a block starts here. The block map also labels the ends of blocks and of calls.
    fn note_label(&mut self, line: &str) -> bool {
        let Some(label) = block_label(line).filter(|label| !label.contains("_CS")) else {
            return false;
        };
        let is_end = label.starts_with("_END");
        match is_end {
            true => self.block_ends.push(self.counts.instructions),
            false => self.lines.extend(line.split_inclusive(':').next().map(String::from)),
        }
        !is_end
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

#[cfg(test)]
mod tests {
    use super::{Annotations, Listing};
    use crate::cost::Model;

    #[test]
    fn the_peak_is_where_the_highest_register_is_named() {
        let assembly = "\t.globl f ; -- Begin function f
; %bb.0: ; %block.0.
\tv_mov_b32_e32 v2, 0
.LBB0_1: ; %block.7..preheader
\tglobal_load_dwordx2 v[8:9], v[0:1], off
.LBB0_2: ; %block.3.
\tv_add_u32_e32 v0, v8, v2
 ; -- End function\n";
        let model = Model::for_triple("amdgcn");
        let notes = Annotations { triple: "amdgcn".into(), ..Annotations::default() };
        let listing = Listing::parse(assembly.as_bytes(), &notes, &model.machine);
        assert_eq!(listing.peak_blocks("f", crate::target::of(model)), [crate::ir::Block(7)]);
    }

    #[test]
    fn a_function_with_a_count_that_is_unknown_has_no_counts() {
        let counts = |resources: &str| {
            let code = "\t.globl f ; -- Begin function f\n\ts_endpgm\n ; -- End function\n";
            let (assembly, model) = (format!("{code}{resources}"), Model::for_triple("amdgcn"));
            let notes = Annotations { triple: "amdgcn".into(), ..Annotations::default() };
            Listing::parse(assembly.as_bytes(), &notes, &model.machine).counts("f")
        };
        assert_eq!(counts("; NumVgprs: n\n\t.set n, 7").map(|it| it.vgprs), Some(7));
        for unknown in ["", "; NumVgprs: n", "; NumVgprs: 7\n; ScratchSize: 16+n"] {
            assert_eq!(counts(unknown), None, "{unknown}");
        }
    }
}
