//! Correlated value propagation: specializes each instruction under the branches, switches and
//! assumes that dominate it. Below `br (x == 0)`, `y + x` is offered `y`.

use egg::Id;
use index_vec::{IndexVec, index_vec};

use super::accessed::tested_though_accessed;
use super::context::Context;
use super::joins::{Joins, tested_value};
use super::specialize::Specializer;
use super::{Graph, Offer, Reason};
use crate::analysis::facts::Facts;
use crate::ir::{Block, EffectKind, Limit, Op, Value};
use crate::rules::Builtin;

const REASON: Reason = Reason::Builtin(Builtin::Context);
/// The default successor of a switch learns that each case is false, unless there are more than this.
const EXCLUDED_CASES: Limit = Limit::new("excluded-switch-cases", 16);
/// A switch with more cases tells no successor anything, since each would search them all.
const CASES: Limit = Limit::new("switch-cases", 1024);

/// With a focus, it looks only at the blocks of those values, and below conditions among them.
pub fn offers(graph: &mut Graph, cx: Context, max_size: usize) -> Vec<Offer> {
    let focus = cx.part.focus.as_deref();
    if !cx.index.allows(Builtin::Context) || focus.is_some_and(<[_]>::is_empty) {
        return Vec::new();
    }
    graph.rebuild();
    graph.detours = 0;
    let mark = graph.mark();
    let offers = graph.on_behalf_of(REASON, |graph| {
        let specializer = Specializer::new(graph, cx.index);
        Walk { cx, specializer, joins: Joins::default(), offers: Vec::new() }.run(focus, max_size)
    });
    graph.log_work(mark, REASON, offers.len());
    offers
}

/// A walk down the dominator tree, with the conditions above the current block assumed.
struct Walk<'a> {
    cx: Context<'a>,
    specializer: Specializer<'a>,
    joins: Joins,
    offers: Vec<Offer>,
}

impl Walk<'_> {
    fn run(mut self, focus: Option<&[Value]>, max_size: usize) -> Vec<Offer> {
        let editor = self.cx.editor;
        let by_block = |initial| -> IndexVec<Block, _> { index_vec![initial; editor.blocks.len()] };
        let [mut has_focus, mut informs, mut is_seen] =
            [focus.is_none(), focus.is_none(), false].map(by_block);
        for &value in focus.unwrap_or_default() {
            let block = editor.position(value).block;
            has_focus[block] = true;
            informs[block] |= editor[value].ty.is_bool() || !editor.is_speculatable(value);
            // A phi's operands are specialized at the ends of the predecessors.
            if !std::mem::replace(&mut is_seen[block], true) {
                editor[block].preds.iter().for_each(|&pred| has_focus[pred] = true);
            }
        }
        // Each block comes with the depth of the assumptions at the end of its immediate dominator,
        // and with whether one of them may stem from the focus.
        let mut stack = vec![(Block::ENTRY, 0, false)];
        while let Some((block, inherited, is_informed)) = stack.pop()
            && self.specializer.graph.size() < max_size
        {
            self.specializer.assumed.retract_to(inherited);
            self.enter(block);
            self.instructions(block, is_informed || has_focus[block]);
            if is_informed || has_focus[block] {
                self.edges(block);
            }
            let assumed = self.specializer.assumed.depth();
            let children = editor.cfg().children(block).iter().rev();
            stack.extend(children.map(|&child| (child, assumed, is_informed || informs[block])));
        }
        self.offers.extend(self.joins.offers(self.specializer.graph, REASON));
        self.offers
    }

    fn enter(&mut self, block: Block) {
        let editor = self.cx.editor;
        // Back edges do not count: the condition on a loop's only entry is about values from outside it.
        let mut entries =
            editor[block].preds.iter().filter(|&&pred| !editor.cfg().dominates(block, pred));
        if let (Some(&pred), None) = (entries.next(), entries.next()) {
            self.assume_edge(pred, block);
        }
        self.specializer.forget_results();
    }

    fn instructions(&mut self, block: Block, specializes: bool) {
        let editor = self.cx.editor;
        for &value in editor[block].insts.iter().filter(|&&value| editor[value].op != Op::Phi) {
            if let Some(pointer) = tested_though_accessed(editor, value)
                && let Some(class) = self.cx.classes[pointer]
            {
                let not_null = Facts::in_range(1, u128::MAX, editor[pointer].ty.lane_bits());
                self.specializer.assumed.assume(self.specializer.graph, class, not_null);
                self.specializer.forget_results();
            }
            if editor.effect_kind(value) == Some(EffectKind::Assume) {
                if let Some(condition) = self.cx.classes[editor[value].args[0]] {
                    self.specializer.assumed.assume_bool(self.specializer.graph, condition, true);
                    self.specializer.forget_results();
                }
            } else if specializes && self.cx.part.owns(value) {
                self.instruction(value);
            }
        }
    }

    fn instruction(&mut self, value: Value) {
        let editor = self.cx.editor;
        if !editor.is_speculatable(value) {
            (0..editor[value].args.len()).for_each(|slot| self.offer_operand(value, slot, false));
        }
        if editor.is_computation(value)
            && let Some(class) = self.specialized(value)
        {
            self.offers.push(Offer { value, operand: None, class, reason: REASON });
        }
    }

    fn edges(&mut self, block: Block) {
        let Context { editor, part, .. } = self.cx;
        let mut succs = editor[block].succs.clone();
        succs.sort_unstable();
        succs.dedup();
        for succ in succs.into_iter().filter(|&succ| editor.phis(succ).next().is_some()) {
            let before = self.specializer.assumed.depth();
            let conditional = self.assume_edge(block, succ);
            self.specializer.forget_results();
            if let Some(slot) = editor.pred_index(succ, block) {
                let phis = editor.phis(succ).filter(|&phi| part.owns(phi));
                phis.for_each(|phi| self.offer_operand(phi, slot, conditional));
                self.joins.visit_edge(&mut self.specializer, self.cx, succ, slot);
            }
            self.specializer.assumed.retract_to(before);
        }
    }

    fn specialized(&mut self, value: Value) -> Option<Id> {
        let class = self.cx.classes[value].filter(|_| {
            self.specializer.assumed.depth() > 0 && !self.cx.editor[value].op.is_constant()
        })?;
        let result = self.specializer.specialize(class, self.cx.fuel.depth);
        (result != self.specializer.graph.find(class)).then_some(result)
    }

    /// An operand that is defined in the block of its use has had an offer under the same conditions,
    /// so it is skipped unless an edge's condition has been added since.
    fn offer_operand(&mut self, user: Value, slot: usize, knows_more: bool) {
        let operand = self.cx.editor[user].args[slot];
        let local =
            self.cx.editor[operand].block == Some(self.cx.editor.use_position(user, slot).block);
        if let Some(class) = (knows_more || !local).then(|| self.specialized(operand)).flatten() {
            self.offers.push(Offer { value: user, operand: Some(slot), class, reason: REASON });
        }
    }

    /// Assumes the condition under which control goes from one block to the other, if there is one.
    fn assume_edge(&mut self, from: Block, to: Block) -> bool {
        let Context { editor, classes, .. } = self.cx;
        let data = &editor[from];
        let Some(tested) = tested_value(editor, from).and_then(|it| classes[it]) else {
            return false;
        };
        let Specializer { graph, assumed, .. } = &mut self.specializer;
        let width = graph.ty(tested).lane_bits();
        let cases = data.cases.iter().zip(&data.succs[1..]);
        match editor[editor.terminator(from)].op {
            Op::Branch if data.succs[0] != data.succs[1] => {
                assumed.assume_bool(graph, tested, to == data.succs[0])
            }
            Op::Switch if !CASES.allows(data.cases.len()) => return false,
            Op::Switch if to != data.succs[0] => {
                let here =
                    cases.filter(|case| *case.1 == to).map(|case| Facts::exactly(*case.0, width));
                let facts = here.reduce(Facts::join).unwrap_or(Facts::unknown(width));
                assumed.assume(graph, tested, facts);
            }
            Op::Switch if EXCLUDED_CASES.allows(data.cases.len()) => {
                for (&case, _) in cases.filter(|case| *case.1 != to) {
                    let others = Facts::in_range(case.wrapping_add(1), case.wrapping_sub(1), width);
                    assumed.assume(graph, tested, others);
                }
            }
            _ => return false,
        }
        true
    }
}
