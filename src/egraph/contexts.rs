//! Specializes each instruction under the branches, switches and assumes that dominate it.

use egg::Id;

use super::joins::Joins;
use super::specialize::Specializer;
use super::{Graph, Offer, Reason, RuleIndex};
use crate::analysis::facts::Facts;
use crate::ir::{Block, Editor, EffectKind, Op, Value};
use crate::rules::Builtin;

const REASON: Reason = Reason::Builtin(Builtin::Context);
/// A switch with more cases tells its default successor nothing.
const MAX_EXCLUDED_CASES: usize = 16;
/// One with more than this tells no successor anything, since each would search all its cases.
const MAX_CASES: usize = 1024;

/// With a `focus`, only where those values are, or are what is assumed.
pub fn offers(
    editor: &Editor,
    classes: &[Option<Id>],
    graph: &mut Graph,
    index: &RuleIndex,
    focus: Option<&[Value]>,
    depth: u32,
    max_size: usize,
) -> Vec<Offer> {
    let specializer = Specializer::new(graph, index, Builtin::Context);
    let joins = Joins::new(editor, classes);
    let mut walk = Walk { editor, classes, specializer, joins, depth, offers: Vec::new() };
    let mut has_focus = vec![focus.is_none(); editor.blocks.len()];
    let mut informs = has_focus.clone();
    let mut holds_focus = vec![false; editor.blocks.len()];
    for &value in focus.unwrap_or_default() {
        let block = editor.position(value).block;
        has_focus[block.index()] = true;
        informs[block.index()] |= editor[value].ty.is_bool() || !editor.is_speculatable(value);
        // A phi's operands are specialized at the ends of the predecessors.
        if !std::mem::replace(&mut holds_focus[block.index()], true) {
            editor[block].preds.iter().for_each(|pred| has_focus[pred.index()] = true);
        }
    }
    // Each block, with how many assumptions hold at the end of its immediate dominator, and whether any is new.
    let mut stack = vec![(Block::ENTRY, 0, false)];
    while let Some((block, inherited, is_informed)) =
        stack.pop().filter(|_| walk.specializer.graph.size() < max_size)
    {
        walk.specializer.assumed.retract_to(inherited);
        walk.enter(block);
        walk.instructions(block, is_informed || has_focus[block.index()]);
        if is_informed || has_focus[block.index()] {
            walk.edges(block);
        }
        let (assumed, is_informed) =
            (walk.specializer.assumed.depth(), is_informed || informs[block.index()]);
        let children = editor.cfg().children(block).iter().rev();
        stack.extend(children.map(|&child| (child, assumed, is_informed)));
    }
    walk.offers.extend(walk.joins.offers(walk.specializer.graph, REASON));
    walk.offers
}

struct Walk<'a> {
    editor: &'a Editor,
    classes: &'a [Option<Id>],
    specializer: Specializer<'a>,
    joins: Joins<'a>,
    depth: u32,
    offers: Vec<Offer>,
}

impl Walk<'_> {
    fn enter(&mut self, block: Block) {
        let editor = self.editor;
        // What holds on the way into a loop still holds inside: it speaks of values from outside.
        let mut entries =
            editor[block].preds.iter().filter(|&&pred| !editor.cfg().dominates(block, pred));
        if let (Some(&pred), None) = (entries.next(), entries.next()) {
            self.assume_edge(pred, block);
        }
        self.specializer.forget_results();
    }

    fn instructions(&mut self, block: Block, specializes: bool) {
        let editor = self.editor;
        for &value in editor[block].insts.iter().filter(|&&value| editor[value].op != Op::Phi) {
            if editor.effect_kind(value) == Some(EffectKind::Assume) {
                if let Some(condition) = self.classes[editor[value].args[0].index()] {
                    self.specializer.assumed.assume_bool(self.specializer.graph, condition, true);
                    self.specializer.forget_results();
                }
            } else if !specializes {
                continue;
            } else if !editor.is_speculatable(value) {
                (0..editor[value].args.len())
                    .for_each(|slot| self.offer_operand(value, slot, false));
            } else if let Some(class) = self.specialized(value) {
                self.offers.push(Offer { value, operand: None, class, reason: REASON });
            }
        }
    }

    fn edges(&mut self, block: Block) {
        let editor = self.editor;
        let mut succs = editor[block].succs.clone();
        succs.sort_unstable();
        succs.dedup();
        for succ in succs.into_iter().filter(|&succ| editor.phis(succ).next().is_some()) {
            let before = self.specializer.assumed.depth();
            let conditional = self.assume_edge(block, succ);
            self.specializer.forget_results();
            if let Some(slot) = editor.pred_index(succ, block) {
                editor.phis(succ).for_each(|phi| self.offer_operand(phi, slot, conditional));
                self.joins.visit_edge(&mut self.specializer, succ, slot, self.depth);
            }
            self.specializer.assumed.retract_to(before);
        }
    }

    fn specialized(&mut self, value: Value) -> Option<Id> {
        let class = self.classes[value.index()].filter(|_| {
            self.specializer.assumed.depth() > 0 && !self.editor[value].op.is_constant()
        })?;
        let result = self.specializer.specialize(class, self.depth);
        (result != self.specializer.graph.find(class)).then_some(result)
    }

    /// An operand from the same block has had its own offer, unless more is known now.
    fn offer_operand(&mut self, user: Value, slot: usize, knows_more: bool) {
        let operand = self.editor[user].args[slot];
        let local = self.editor[operand].block == Some(self.editor.use_position(user, slot).block);
        if let Some(class) = (knows_more || !local).then(|| self.specialized(operand)).flatten() {
            self.offers.push(Offer { value: user, operand: Some(slot), class, reason: REASON });
        }
    }

    /// Returns whether the edge has a condition.
    fn assume_edge(&mut self, from: Block, to: Block) -> bool {
        let (data, terminator) = (&self.editor[from], &self.editor[self.editor.terminator(from)]);
        let tested =
            terminator.args.first().filter(|_| matches!(terminator.op, Op::Branch | Op::Switch));
        let Some(tested) = tested.and_then(|tested| self.classes[tested.index()]) else {
            return false;
        };
        let Specializer { graph, assumed, .. } = &mut self.specializer;
        let width = graph.ty(tested).lane_bits();
        let cases = data.cases.iter().zip(&data.succs[1..]);
        match terminator.op {
            Op::Branch if data.succs[0] != data.succs[1] => {
                assumed.assume_bool(graph, tested, to == data.succs[0])
            }
            Op::Switch if data.cases.len() > MAX_CASES => return false,
            Op::Switch if to != data.succs[0] => {
                let here =
                    cases.filter(|case| *case.1 == to).map(|case| Facts::exactly(*case.0, width));
                assumed.assume(
                    graph,
                    tested,
                    here.reduce(Facts::join).unwrap_or(Facts::unknown(width)),
                );
            }
            Op::Switch if data.cases.len() <= MAX_EXCLUDED_CASES => {
                for (&case, _) in cases.filter(|case| *case.1 != to) {
                    assumed.assume(
                        graph,
                        tested,
                        Facts::in_range(case.wrapping_add(1), case.wrapping_sub(1), width),
                    );
                }
            }
            _ => return false,
        }
        true
    }
}
