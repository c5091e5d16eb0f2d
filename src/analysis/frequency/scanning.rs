//! Knows a loop that looks for a few bytes among many.

use super::probability::Probabilities;
use crate::ir::{Block, Editor, Op, Type};

/// The least share of the bytes that such a loop skips.
pub(super) const SKIPPED: f64 = 0.8;
/// A default that gets back to the header in so many instructions does nothing with the byte.
const SKIP_SIZE: usize = 12;

/// Whether the block switches on a byte without weights, and its default leads soon, and without a
/// call, into the next trip of its loop.
pub(super) fn skips_a_byte(editor: &Editor, probabilities: &Probabilities, switch: Block) -> bool {
    let (last, cfg) = (&editor[editor.terminator(switch)], editor.cfg());
    let is_on_byte = last.op == Op::Switch
        && editor[last.args[0]].ty == Type::int(8)
        && editor[switch].weights.is_empty()
        && !editor[switch].cases.is_empty();
    let Some(header) = cfg.loop_of(switch).filter(|_| is_on_byte) else { return false };
    let (mut block, mut size) = (editor[switch].succs[0], 0);
    while block != header {
        if cfg.loop_of(block) != Some(header) || editor.size(block) > 4 * SKIP_SIZE {
            return false;
        }
        let members = editor.members(block);
        size += members.iter().filter(|&&it| editor[it].op != Op::Phi).count();
        if size > SKIP_SIZE || members.iter().any(|&it| editor.is_call(it)) {
            return false;
        }
        let edges = editor[block].succs.iter().zip(probabilities.of(block));
        let Some((&likeliest, _)) = edges.max_by(|a, b| a.1.total_cmp(b.1)) else { return false };
        block = likeliest;
    }
    true
}
