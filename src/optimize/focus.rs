//! The part of a large function that is worth a search: all but the blocks that seldom run.

use index_vec::IndexVec;

use crate::cost::Price;
use crate::edit::Transaction;
use crate::egraph::RuleIndex;
use crate::ir::{Block, Limit, Op, Value};

const COLD_BLOCKS: Limit = Limit::new("cold-blocks", 0);
/// Few edits save more instructions than this.
const USUAL_SAVING: f32 = 4.0;

/// How much of a function a search may leave out.
#[derive(Clone, Copy)]
pub struct Neglect {
    /// The coldest blocks, as long as they take no more than this share of its time together.
    pub share: f64,
    /// Whether that includes places where an edit would be kept.
    pub forgoes_gains: bool,
}

#[derive(Default)]
pub struct Focus {
    /// Empty if no block is.
    pub is_cold: IndexVec<Block, bool>,
    /// The instructions near which rules are tried. `None` for all.
    pub values: Option<Vec<Value>>,
}

impl Focus {
    pub fn new(transaction: &mut Transaction, rules: &RuleIndex, neglect: Neglect) -> Self {
        let Some(least) = least_unit(transaction, neglect) else { return Self::default() };
        COLD_BLOCKS.reach();
        let (editor, pricer) = (&transaction.editor, transaction.pricer());
        let is_cold: IndexVec<Block, bool> =
            editor.blocks.indices().map(|block| pricer.unit(block) < least).collect();
        let is_worth_a_look = |&value: &Value| {
            let (block, op) = (editor.position(value).block, editor[value].op);
            // A phi costs on its edges, and an edit that saves a select is spared the risk.
            !is_cold[block]
                || op == Op::Phi && editor[block].preds.iter().any(|&pred| !is_cold[pred])
                || editor.selects(value) > 0 && !neglect.forgoes_gains
                || rules.has_added_rule_for(op)
        };
        let values = Some(editor.insts().filter(is_worth_a_look).collect());
        Self { is_cold, values }
    }
}

/// What an instruction must count for if its block is not to be cold. `None` if none is.
fn least_unit(transaction: &mut Transaction, neglect: Neglect) -> Option<f32> {
    let mut left = (neglect.share * transaction.refresh().price as f64) as Price;
    let (editor, pricer) = (&transaction.editor, transaction.pricer());
    pricer.frequencies().filter(|_| transaction.judge.is_exact())?;
    let mut blocks: Vec<Block> = editor.live_blocks().collect();
    blocks.sort_unstable_by_key(|&block| pricer.unit(block).to_bits());
    let is_too_much = |&&block: &&Block| {
        left -= editor[block].insts.iter().map(|&it| transaction.price(it)).sum::<Price>();
        left < 0
    };
    let least = pricer.unit(*blocks.iter().find(is_too_much)?);
    let paying = transaction.usual_risk() / USUAL_SAVING;
    let least = if neglect.forgoes_gains { least } else { least.min(paying) };
    (pricer.unit(blocks[0]) < least).then_some(least)
}
