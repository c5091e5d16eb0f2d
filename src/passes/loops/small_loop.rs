//! The innermost loops that unrolling, peeling and unswitching may copy, and what a copy costs.

use crate::analysis::Frequencies;
use crate::cost::price_of;
use crate::edit::{Bar, Transaction};
use crate::ir::{Block, BlockCopy, Decision, Editor, Limit, Op, Type, Value};
use crate::rules::RuleId;

/// A loop with more instructions is not copied.
const MAX_SIZE: Limit = Limit::new("copied-loop-size", 200);
/// Each trial prices the whole function, so a pass makes few, on the hottest loops.
const MAX_TRIALS: Limit = Limit::new("loop-copy-trials", 8);

/// It has one way in, and one way back.
pub struct SmallLoop {
    pub header: Block,
    pub latch: Block,
    pub above: Block,
    pub blocks: Vec<Block>,
    pub size: usize,
    /// How often it is entered for one call of the function, and how many trips it then makes.
    pub entries: f64,
    pub trips: f64,
    /// The chance that a trip reaches the latch.
    pub completion: f64,
}

impl SmallLoop {
    fn of(
        editor: &Editor,
        frequencies: &Frequencies,
        header: Block,
        is_guessed: bool,
    ) -> Option<Self> {
        let cfg = editor.cfg();
        let is_allowed = !cfg.irreducible && !editor.traits.attributes.is_sanitized;
        (cfg.loop_of(header) == Some(header) && is_allowed).then_some(())?;
        let (&[first, second], blocks) = (&editor[header].preds[..], cfg.loop_blocks(header))
        else {
            return None;
        };
        let (above, latch) =
            if cfg.loop_contains(header, first) { (second, first) } else { (first, second) };
        (MAX_SIZE.allows(blocks.len())
            && MAX_SIZE.allows(blocks.iter().map(|&it| editor.size(it)).sum()))
        .then_some(())?;
        let is_plain =
            |&block: &Block| cfg.loop_of(block) == Some(header) && editor.may_copy_block(block);
        blocks.iter().all(is_plain).then_some(())?;
        let members = || blocks.iter().flat_map(|&block| editor.members(block));
        let size = members().filter(|&it| !matches!(editor[it].op, Op::Phi | Op::Jump)).count();
        // A guess is no reason to make more of what the rewrites have taken pains to be rid of.
        (!is_guessed
            || members().all(|it| {
                editor.selects(it) == 0 || editor[it].ty.is_bool() || editor[it].ty.is_vector()
            }))
        .then_some(())?;
        let side = editor[above].succs.iter().position(|&succ| succ == header)?;
        let entries = frequencies.of(above) * frequencies.probabilities(above)[side];
        let runs = Some(frequencies.of(header)).filter(|&runs| runs > 0.0 && entries > 0.0)?;
        let (trips, completion) =
            ((runs / entries).max(1.0), (frequencies.of(latch) / runs).min(1.0));
        Some(Self { header, latch, above, blocks: blocks.into(), size, entries, trips, completion })
    }

    /// Offers each loop to `trial`, which says whether it has priced something.
    pub fn for_each(
        transaction: &mut Transaction,
        mut trial: impl FnMut(&mut Transaction, &Self) -> bool,
    ) {
        transaction.mark();
        let is_guessed =
            transaction.pricer().guessed_frequencies().is_some() && !transaction.judge.is_chaotic();
        // A small function may yet be inlined, which its growth would prevent.
        if transaction.pricer().frequencies().is_none() || is_guessed && transaction.is_small_now()
        {
            return;
        }
        let cfg = transaction.editor.cfg();
        let mut headers: Vec<Block> =
            cfg.order.iter().copied().filter(|&it| cfg.loop_of(it) == Some(it)).collect();
        headers.sort_by(|&a, &b| {
            transaction.pricer().weight(b).total_cmp(&transaction.pricer().weight(a))
        });
        let mut trials = 0;
        for header in headers {
            transaction.mark();
            let (editor, frequencies) = (&transaction.editor, transaction.pricer().frequencies());
            let Some(found) = frequencies.and_then(|it| Self::of(editor, it, header, is_guessed))
            else {
                continue;
            };
            trials += usize::from(trial(transaction, &found));
            if !MAX_TRIALS.allows(trials + 1) {
                return;
            }
        }
    }

    /// Whether an exit other than the latch's is expected to be taken.
    pub fn has_side_exit(&self) -> bool {
        self.completion < 0.999
    }

    pub fn is_to_stay_rolled(&self, editor: &Editor) -> bool {
        editor
            .traits
            .rolled_loops
            .binary_search(&editor.origin_of(editor.terminator(self.latch)))
            .is_ok()
    }

    /// What an instruction that runs this often for each entry counts for, its size aside.
    pub fn weight_of_runs(&self, transaction: &Transaction, runs: f64) -> f32 {
        let pricer = transaction.pricer();
        pricer.unit_at(runs * self.entries) - pricer.unit_at(0.0)
    }

    /// What it costs to add instructions, beyond their price.
    pub fn cost_of_growth(&self, transaction: &Transaction, instructions: usize) -> f32 {
        transaction.pricer().cost_of_copy(self.entries) * instructions as f32
    }

    /// Tries an edit that costs so much more than its price shows.
    pub fn attempt(
        transaction: &mut Transaction,
        rule: RuleId,
        cost: f32,
        edit: impl FnOnce(&mut Editor) -> Option<()>,
    ) {
        let bar = Bar::Doubted(price_of(cost));
        transaction.attempt_together(rule, bar, |it| _ = it.attempt_with(rule, Bar::Forced, edit));
    }

    /// A block that does nothing but enter the loop.
    pub fn preheader(&self, editor: &mut Editor) -> Option<Block> {
        let mut sides = (0..editor[self.above].succs.len())
            .filter(|&it| editor[self.above].succs[it] == self.header);
        let side = sides.next().filter(|_| sides.next().is_none())?;
        editor
            .jump_target(self.above)
            .map(|_| self.above)
            .or_else(|| editor.split_edge(self.above, side))
    }

    /// Ends the preheader with a branch. Both its edges enter the loop, until [`Self::enter`] leads one away.
    pub fn fork(editor: &mut Editor, preheader: Block, condition: Value) -> Option<()> {
        editor
            .branch_by(preheader, &Decision::Test(condition, Box::new([0, 0].map(Decision::Edge))))
    }

    /// Leads one edge of the preheader into a copy.
    pub fn enter(
        &self,
        editor: &mut Editor,
        preheader: Block,
        side: usize,
        copy: &BlockCopy,
    ) -> Option<()> {
        let inputs = editor.phi_inputs(self.header, preheader)?;
        editor.redirect_edge(preheader, side, copy.block(self.header), &inputs)
    }

    /// Leads the back edge of one copy to the header of another.
    pub fn chain(&self, editor: &mut Editor, from: &BlockCopy, to: &BlockCopy) -> Option<()> {
        editor.redirect_to_copy(
            from.block(self.latch),
            from.block(self.header),
            to.block(self.header),
        )
    }
}

/// Makes a branch a jump along one of its edges, which is known to be the one taken.
pub fn decide(editor: &mut Editor, block: Block, side: usize) -> Option<()> {
    let (branch, outcome) =
        (editor.terminator(block), editor.constant(Op::int((side == 0).into()), Type::BOOL));
    editor.set_operand(branch, 0, outcome);
    editor.fold_branch(block, side)
}
