//! The size of a switch. LLVM makes bit tests or a jump table of each dense run of cases, and
//! compares with the others.

use smallvec::SmallVec;

use super::selector::Selector;
use crate::cost::Model;
use crate::ir::eval::signed;
use crate::ir::{Block, BlockData};

/// The least share of a jump table's entries that must be cases, as LLVM has it for speed and for size.
const DENSITIES: [f32; 2] = [0.1, 0.4];
/// A switch with more cases is taken to be one full table, which spares sorting them.
const MANY_CASES: usize = 512;

/// Bit tests serve at most this many targets, with one mask each.
const MAX_MASKS: usize = 3;
/// The bounds of ranges that one, two or three masks must stand for.
const BOUNDS_FOR_MASKS: [usize; MAX_MASKS] = [3, 5, 6];
/// More ranges than this are halved before they are compared one by one.
const MAX_IN_A_ROW: usize = 3;

type Case = (i128, Block);

/// The cases are sorted, and there is at least one.
fn span(run: &[Case]) -> f32 {
    run[run.len() - 1].0.abs_diff(run[0].0) as f32 + 1.0
}

/// Neighbouring cases with one target are tested together.
fn ranges(run: &[Case]) -> impl Iterator<Item = &[Case]> {
    run.chunk_by(|a, b| a.1 == b.1 && a.0.abs_diff(b.0) == 1)
}

fn sorted_cases(block: &BlockData, width: u32) -> SmallVec<[Case; 16]> {
    let numbers = block.cases.iter().map(|&case| signed(case, width));
    let mut cases: SmallVec<_> = numbers.zip(block.succs[1..].iter().copied()).collect();
    cases.sort_unstable();
    cases
}

/// How many masks it takes to test the cases as bits, if they can be.
fn masks(model: &Model, run: &[Case]) -> Option<usize> {
    (span(run) <= model.limits.register_bits as f32).then_some(())?;
    let mut targets: SmallVec<[Block; 16]> = run.iter().map(|case| case.1).collect();
    targets.sort_unstable();
    targets.dedup();
    Some(targets.len()).filter(|&count| count <= MAX_MASKS)
}

/// How often a value above all cases is compared. `None` for a table or bit tests, which ask that first.
pub(super) fn comparisons(model: &Model, block: &BlockData, width: u32) -> Option<usize> {
    let cases = sorted_cases(block, width);
    let count = ranges(&cases).count();
    let bounds: usize = ranges(&cases).map(|range| range.len().min(2)).sum();
    let is_table = count >= model.bytes.limits.table_cases as usize
        && cases.len() as f32 >= DENSITIES[0] * span(&cases);
    let has_masks = masks(model, &cases).is_some_and(|masks| bounds >= BOUNDS_FOR_MASKS[masks - 1]);
    let halvings = count.div_ceil(MAX_IN_A_ROW).next_power_of_two().ilog2();
    (!is_table && !has_masks).then(|| halvings as usize + (count >> halvings))
}

impl Selector<'_> {
    pub(super) fn switch_bytes(self, block: &BlockData, width: u32) -> f32 {
        if block.cases.len() > MANY_CASES {
            return self.table_bytes(block.cases.len() as f32);
        }
        let cases = sorted_cases(block, width);
        let density = DENSITIES[usize::from(self.editor.traits.wants_small_code)];
        let is_dense = |run: &[Case]| run.len() as f32 >= density * span(run);
        let (mut bytes, mut rest) = (0.0, &cases[..]);
        while !rest.is_empty() {
            let length = match is_dense(rest) || masks(self.model, rest).is_some() {
                true => rest.len(),
                false => 1 + (2..rest.len()).take_while(|&count| is_dense(&rest[..count])).count(),
            };
            bytes += self.run_bytes(&rest[..length]);
            rest = &rest[length..];
        }
        bytes
    }

    fn table_bytes(self, entries: f32) -> f32 {
        let encoding = &self.model.bytes.encoding;
        encoding.jump_table + encoding.table_entry * entries
    }

    fn run_bytes(self, run: &[Case]) -> f32 {
        let (ops, control, limits) =
            (&self.model.ops, &self.model.control, &self.model.bytes.limits);
        let range_test = |range: &[Case]| {
            let offset = if range.len() > 1 && range[0].0 != 0 { ops.arithmetic } else { 0.0 };
            offset + ops.compare + self.immediate_bytes(range[0].0) + control.branch
        };
        let compared: f32 = ranges(run).map(range_test).sum();
        let least = if self.editor.traits.minsize {
            limits.minsize_table_cases
        } else {
            limits.table_cases
        };
        match masks(self.model, run) {
            Some(masks) => {
                let each = control.constant + ops.logic + control.branch;
                compared.min(range_test(run) + control.constant + ops.shift + each * masks as f32)
            }
            None if ranges(run).count() >= least as usize => self.table_bytes(span(run)),
            None => compared,
        }
    }
}
