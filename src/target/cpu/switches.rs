//! The size of a switch. LLVM makes bit tests or a jump table of each dense run of cases, and
//! compares with the others.

use smallvec::SmallVec;

use super::selector::Selector;
use crate::ir::eval::signed;
use crate::ir::{Block, BlockData};

/// The least share of a jump table's entries that must be cases, as LLVM has it for speed and for size.
const DENSITIES: [f32; 2] = [0.1, 0.4];
/// A switch with more cases is taken to be one full table, which spares sorting them.
const MANY_CASES: usize = 512;

/// Bit tests serve at most this many targets, with one mask each.
const MAX_MASKS: usize = 3;

type Case = (i128, Block);

/// The cases are sorted, and there is at least one.
fn span(run: &[Case]) -> f32 {
    run[run.len() - 1].0.abs_diff(run[0].0) as f32 + 1.0
}

/// Neighbouring cases with one target are tested together.
fn ranges(run: &[Case]) -> impl Iterator<Item = &[Case]> {
    run.chunk_by(|a, b| a.1 == b.1 && a.0.abs_diff(b.0) == 1)
}

impl Selector<'_> {
    pub(super) fn switch_bytes(self, block: &BlockData, width: u32) -> f32 {
        if block.cases.len() > MANY_CASES {
            return self.table_bytes(block.cases.len() as f32);
        }
        let numbers = block.cases.iter().map(|&case| signed(case, width));
        let mut cases: SmallVec<[Case; 16]> =
            numbers.zip(block.succs[1..].iter().copied()).collect();
        cases.sort_unstable();
        let density = DENSITIES[usize::from(self.editor.traits.wants_small_code)];
        let is_dense = |run: &[Case]| run.len() as f32 >= density * span(run);
        let (mut bytes, mut rest) = (0.0, &cases[..]);
        while !rest.is_empty() {
            let length = match is_dense(rest) || self.masks(rest).is_some() {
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

    /// How many masks it takes to test the cases as bits, if they can be.
    fn masks(self, run: &[Case]) -> Option<usize> {
        (span(run) <= self.model.limits.register_bits as f32).then_some(())?;
        let mut targets: SmallVec<[Block; 16]> = run.iter().map(|case| case.1).collect();
        targets.sort_unstable();
        targets.dedup();
        Some(targets.len()).filter(|&count| count <= MAX_MASKS)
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
        match self.masks(run) {
            Some(masks) => {
                let each = control.constant + ops.logic + control.branch;
                compared.min(range_test(run) + control.constant + ops.shift + each * masks as f32)
            }
            None if ranges(run).count() >= least as usize => self.table_bytes(span(run)),
            None => compared,
        }
    }
}
