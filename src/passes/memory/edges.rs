//! Places for an access that must run on one edge alone.

use crate::edit::Transaction;
use crate::ir::{Block, Editor, Position};

/// What an instruction on the edge counts for.
pub fn weight_of_edge(transaction: &Transaction, from: Block, to: Block) -> f32 {
    let (pricer, succs) = (transaction.pricer(), &transaction.editor[from].succs);
    let Some(frequencies) = pricer.frequencies() else {
        return pricer.unit(from).min(pricer.unit(to));
    };
    let chances = succs.iter().zip(frequencies.probabilities(from)).filter(|edge| *edge.0 == to);
    let chance: f64 = chances.map(|edge| edge.1).sum();
    pricer.unit_at(frequencies.of(from) * chance)
}

pub fn is_critical(editor: &Editor, from: Block, to: Block) -> bool {
    editor[from].succs.len() > 1 && editor[to].preds.len() > 1
}

/// It may be in a new block.
pub fn place_on_edge(editor: &mut Editor, from: Block, to: Block) -> Option<Position> {
    let mut sides = (0..editor[from].succs.len()).filter(|&side| editor[from].succs[side] == to);
    let side = sides.next().filter(|_| sides.next().is_none())?;
    editor[editor.terminator(from)].op.is_terminator().then_some(())?;
    let block = match is_critical(editor, from, to) {
        true => editor.split_edge(from, side)?,
        false if editor[from].succs.len() == 1 => from,
        false => {
            let first = editor.members(to).into_iter().find(|&it| editor.position(it).order > 0)?;
            return Some(editor.position(first));
        }
    };
    Some(editor.end_of(block))
}
