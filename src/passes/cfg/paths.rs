//! What is known of values on one way through the CFG, from the branches that it has taken.

use smallvec::SmallVec;

use crate::analysis::facts::{Facts, Range, transfer};
use crate::ir::{Block, Editor, Op, Pred, Value};

/// So many blocks with one predecessor are looked back through.
const EARLIER_EDGES: usize = 4;
/// How many ops deep conditions and values are looked into.
const DEPTH: u32 = 4;

/// What holds at one place, of each value as it was last computed.
pub struct Knowledge<'a> {
    editor: &'a Editor,
    facts: SmallVec<[(Value, Facts); 4]>,
    orders: SmallVec<[(Pred, Value, Value); 2]>,
}

/// Whether one relation between two values decides another.
fn implied(known: Pred, asked: Pred) -> Option<bool> {
    // Each stands for one way in which the signed and the unsigned order can turn out.
    let samples = [(0, 0), (0, 1), (1, 0), (0, 0xff), (0xff, 0)];
    let holds = |pred, (a, b)| crate::ir::eval::compare(pred, a, b, 8);
    let mut outcomes =
        samples.into_iter().filter(|&it| holds(known, it)).map(|it| holds(asked, it));
    outcomes.next().filter(|&first| outcomes.all(|other| other == first))
}

impl<'a> Knowledge<'a> {
    pub fn in_block(editor: &'a Editor, block: Block) -> Self {
        let mut knowledge = Self { editor, facts: SmallVec::new(), orders: SmallVec::new() };
        let mut below = block;
        for _ in 0..EARLIER_EDGES {
            let &[above] = &editor[below].preds[..] else { break };
            knowledge.take_edge(above, below);
            below = above;
        }
        knowledge
    }

    pub fn on_edge(editor: &'a Editor, from: Block, to: Block) -> Self {
        let mut knowledge = Self::in_block(editor, from);
        knowledge.take_edge(from, to);
        knowledge
    }

    fn take_edge(&mut self, from: Block, to: Block) {
        let (data, last) = (&self.editor[from], &self.editor[self.editor.terminator(from)]);
        // A long switch would be searched for each of its targets.
        let sides = data.succs.iter().enumerate().filter(|entry| *entry.1 == to);
        let mut sides = sides.map(|entry| entry.0).take(if data.succs.len() <= 64 { 2 } else { 0 });
        match (last.op, sides.next(), sides.next()) {
            (Op::Branch, Some(side), None) => self.assume(last.args[0], side == 0, DEPTH),
            (Op::Switch, Some(side @ 1..), None) => {
                let width = self.editor[last.args[0]].ty.lane_bits();
                self.note(last.args[0], data.cases[side - 1], data.cases[side - 1], width);
            }
            _ => {}
        }
    }

    fn note(&mut self, value: Value, low: u128, high: u128, width: u32) {
        self.facts.push((value, Facts::in_range(low, high, width)));
    }

    fn assume(&mut self, condition: Value, holds: bool, depth: u32) {
        let (editor, inst) = (self.editor, &self.editor[condition]);
        self.note(condition, holds.into(), holds.into(), 1);
        let Some(depth) = depth.checked_sub(1) else { return };
        let parts = match (inst.op, &inst.args[..]) {
            (Op::And, &[a, b]) if holds => [a, b],
            (Op::Or, &[a, b]) if !holds => [a, b],
            (Op::Select, &[a, b, no]) if holds && editor.int(no) == Some(0) => [a, b],
            (Op::Select, &[a, yes, b]) if !holds && editor.int(yes) == Some(1) => [a, b],
            (Op::ICmp(pred), &[a, b]) => {
                let (pred, other) = (if holds { pred } else { pred.inverse() }, self.of_leaf(b));
                self.orders.push((pred, a, b));
                let range = Range::satisfying(pred, other.range, other.width);
                return range.into_iter().for_each(|it| self.note(a, it.low, it.high, other.width));
            }
            _ => return,
        };
        parts.into_iter().for_each(|part| self.assume(part, holds, depth));
    }

    fn of_leaf(&self, value: Value) -> Facts {
        let inst = &self.editor[value];
        match inst.op.is_constant() {
            true => Facts::of_constant(inst.op, inst.ty, &self.editor.tables),
            false => Facts::unknown(Facts::width_of(inst.ty)).with_attributes(inst.attributes()),
        }
    }

    pub fn facts(&self, value: Value) -> Facts {
        self.after(value, &[], DEPTH)
    }

    /// The facts of a value once control has gone on along `path`, whose first block is the place of
    /// this knowledge.
    pub fn facts_after(&self, value: Value, path: &[Block]) -> Facts {
        self.after(value, path, DEPTH)
    }

    /// What a value is at the end of `path`, and the part of the path at whose end that is computed.
    fn resolve<'p>(&self, mut value: Value, mut path: &'p [Block]) -> (Value, &'p [Block]) {
        while let [.., pred, last] = *path {
            if self.editor[value].block == Some(last) {
                let is_phi = self.editor[value].op == Op::Phi;
                let Some(input) = is_phi.then(|| self.editor.incoming(value, pred)).flatten()
                else {
                    break;
                };
                value = input;
            }
            path = &path[..path.len() - 1];
        }
        (value, path)
    }

    fn after(&self, value: Value, path: &[Block], depth: u32) -> Facts {
        let (value, path) = self.resolve(value, path);
        let inst = &self.editor[value];
        let is_computed = inst.op.is_lanewise() && !inst.ty.is_vector() && depth > 0;
        let mut facts = match is_computed {
            true => {
                let args: SmallVec<[Facts; 3]> =
                    inst.args.iter().map(|&arg| self.after(arg, path, depth - 1)).collect();
                transfer(inst.op, inst.flags, inst.ty, &args)
            }
            false => self.of_leaf(value),
        };
        if let (Op::ICmp(asked), &[a, b]) = (inst.op, &inst.args[..])
            && let [(a, [] | [_]), (b, [] | [_])] = [a, b].map(|it| self.resolve(it, path))
        {
            let same = |x, y| self.editor.same(x, y);
            let decides = |&(known, x, y): &(Pred, Value, Value)| match (
                same(x, a) && same(y, b),
                same(x, b) && same(y, a),
            ) {
                (true, _) => implied(known, asked),
                (_, true) => implied(known.swapped(), asked),
                _ => None,
            };
            facts = facts.narrowed(Facts::of_test(self.orders.iter().find_map(decides)));
        }
        // What is known of a value that the path computes again is of its last result.
        let known = self.facts.iter().filter(|entry| entry.0 == value && path.len() <= 1);
        known.fold(facts, |facts, entry| facts.narrowed(entry.1))
    }
}
