//! Finds the least that a switch must test: without the cases that cannot be, on the value from which
//! its operand is chosen, and as a jump or a branch where that will do.

use itertools::Itertools;

use crate::analysis::facts::Range;
use crate::ir::eval::{compute, mask};
use crate::ir::{Block, Branchless, Decision, Editor, Flags, Op, Pred, Type, Value};
use crate::passes::cfg::formula::separating_range;
use crate::passes::cfg::paths::Knowledge;

/// The values of an operand are listed if it has no more than this.
const LISTED_VALUES: u128 = 64;

/// A switch as a function of one value.
pub struct Cases {
    block: Block,
    pub operand: Value,
    /// In order, each with the switch's edge. Those that lead where the default does are left out.
    cases: Vec<(u128, usize)>,
    /// `None` if no other value can come.
    default: Option<usize>,
}

/// An operand that is one constant while `source` lies in a range, and else `source` plus another.
struct Clamp {
    source: Value,
    range: Range,
    constant: u128,
    offset: u128,
}

fn less_offset(editor: &Editor, value: Value) -> (Value, u128) {
    match (editor[value].op, &editor[value].args[..]) {
        (Op::Add, &[source, offset]) if let Some(offset) = editor.int(offset) => (source, offset),
        _ => (value, 0),
    }
}

impl Clamp {
    fn of(editor: &Editor, operand: Value) -> Option<Self> {
        let (inst, width) = (&editor[operand], editor[operand].ty.lane_bits());
        let (pred, tested, bound, constant, other) = match (inst.op, &inst.args[..]) {
            (Op::UMin, &[x, bound]) => (Pred::Ugt, x, bound, bound, x),
            (Op::UMax, &[x, bound]) => (Pred::Ult, x, bound, bound, x),
            (Op::SMin, &[x, bound]) => (Pred::Sgt, x, bound, bound, x),
            (Op::SMax, &[x, bound]) => (Pred::Slt, x, bound, bound, x),
            (Op::Select, &[condition, yes, no]) if inst.branchless == Branchless::No => {
                let (Op::ICmp(pred), &[x, bound]) =
                    (editor[condition].op, &editor[condition].args[..])
                else {
                    return None;
                };
                if editor.int(yes).is_some() {
                    (pred, x, bound, yes, no)
                } else {
                    (pred.inverse(), x, bound, no, yes)
                }
            }
            _ => return None,
        };
        let ((source, shift), (same, offset)) =
            (less_offset(editor, tested), less_offset(editor, other));
        let bound = editor.int(bound).filter(|_| source == same)?;
        let range = Range::satisfying(pred, Range { low: bound, high: bound }, width)?;
        Some(Self {
            source,
            range: range.shifted(shift.wrapping_neg(), width),
            constant: editor.int(constant)?,
            offset,
        })
    }
}

fn values(range: Range, width: u32) -> Option<impl Iterator<Item = u128>> {
    let span = Some(range.span(width)).filter(|&span| span < LISTED_VALUES)?;
    Some((0..=span).map(move |step| (range.low + step) & mask(width)))
}

impl Cases {
    /// `None` if the switch is as simple as it can be.
    pub fn simpler(editor: &Editor, block: Block) -> Option<Self> {
        Self::of(editor, block).filter(|it| it.is_simpler(editor))
    }

    fn of(editor: &Editor, block: Block) -> Option<Self> {
        let (data, operand) = (&editor[block], editor[editor.terminator(block)].args[0]);
        let own = Self {
            block,
            operand,
            cases: data.cases.iter().copied().zip(1..).collect(),
            default: Some(0),
        };
        let mut all = own.unclamped(editor).or_else(|| own.unwrapped(editor)).unwrap_or(own);
        let facts = Knowledge::in_block(editor, block).facts(all.operand);
        let width = editor[all.operand].ty.lane_bits();
        if let Some(possible) = values(facts.range, width).filter(|_| all.default.is_some()) {
            let edge =
                |value| all.cases.iter().find(|it| it.0 == value).map(|it| it.1).or(all.default);
            all.cases = possible.filter_map(|value| Some((value, edge(value)?))).collect();
            all.default = None;
        }
        let is_possible = |&side: &usize| !is_dead_end(editor, data.succs[side]);
        all.default = all.default.filter(is_possible);
        let is_default =
            |side: usize| all.default.is_some_and(|it| data.succs[it] == data.succs[side]);
        all.cases
            .retain(|&(case, side)| facts.admits(case) && is_possible(&side) && !is_default(side));
        all.cases.sort_unstable();
        (all.default.is_some() || !all.cases.is_empty()).then_some(all)
    }

    /// The same on the source of an extension, or of an op with a constant that can be undone.
    fn unwrapped(&self, editor: &Editor) -> Option<Self> {
        let (inst, width) = (&editor[self.operand], editor[self.operand].ty.lane_bits());
        let source = *inst.args.first().filter(|_| editor.users(self.operand).len() == 1)?;
        let (bits, constant) =
            (editor[source].ty.int_width()?, inst.args.get(1).and_then(|&it| editor.int(it)));
        let (inverse, by) = match inst.op {
            Op::ZExt | Op::SExt if bits >= 8 => (Op::Trunc, 0),
            Op::Xor => (Op::Xor, constant?),
            _ => return None,
        };
        let undone = |&(case, side): &(u128, usize)| {
            let own = compute(inverse, Flags::NONE, &[case, by], width, bits)?;
            (compute(inst.op, Flags::NONE, &[own, by], bits, width)? == case).then_some((own, side))
        };
        Some(Self {
            operand: source,
            cases: self.cases.iter().filter_map(undone).collect(),
            ..*self
        })
    }

    /// The same on the source of a clamp.
    fn unclamped(&self, editor: &Editor) -> Option<Self> {
        let (data, width) = (&editor[self.block], editor[self.operand].ty.lane_bits());
        let Clamp { source, range, constant, offset } = Clamp::of(editor, self.operand)?;
        (editor.users(self.operand).len() == 1).then_some(())?;
        let (clamped, edge) =
            (data.edge_for(constant), |x: u128| data.edge_for((x + offset) & mask(width)));
        let moved =
            self.cases.iter().map(|&(case, side)| (case.wrapping_sub(offset) & mask(width), side));
        let outside = moved.filter(|case| !range.contains(case.0, width));
        let (cases, default) =
            if data.succs[clamped] == data.succs[0] || is_dead_end(editor, data.succs[0]) {
                (outside.collect(), clamped)
            } else if let Some(inside) = values(range, width) {
                (outside.chain(inside.map(|value| (value, clamped))).collect(), 0)
            } else {
                (
                    values(range.complement(width)?, width)?
                        .map(|value| (value, edge(value)))
                        .collect(),
                    clamped,
                )
            };
        Some(Self { block: self.block, operand: source, cases, default: Some(default) })
    }

    /// The edges that it can take, one for each target.
    fn ways(&self, editor: &Editor) -> Vec<usize> {
        let sides = self.cases.iter().map(|case| case.1).chain(self.default);
        sides.unique_by(|&side| editor[self.block].succs[side]).collect()
    }

    /// The range of the values that take the first of two edges, and those edges.
    fn as_range(&self, editor: &Editor) -> Option<(Range, [usize; 2])> {
        let (width, succs) = (editor[self.operand].ty.lane_bits(), &editor[self.block].succs);
        let ways: [usize; 2] = self.ways(editor).try_into().ok()?;
        let mut table = self
            .cases
            .iter()
            .map(|it| (it.0, u128::from(succs[it.1] == succs[ways[0]])))
            .collect_vec();
        if self.default.is_some() {
            let next = self.cases.iter().map(|case| (case.0 + 1) & mask(width));
            table.extend(
                next.filter(|next| self.cases.binary_search_by_key(next, |it| it.0).is_err())
                    .map(|it| (it, 0)),
            );
            table.sort_unstable();
        }
        let first = (separating_range(&table, 1, width)?, ways);
        let second = separating_range(&table, 0, width).filter(|_| self.default.is_none());
        let is_plain = |range: &Range| range.low == range.high || range.low == 0;
        Some(
            second
                .filter(|it| is_plain(it) && !is_plain(&first.0))
                .map_or(first, |it| (it, [ways[1], ways[0]])),
        )
    }

    fn is_simpler(&self, editor: &Editor) -> bool {
        let (data, switch) = (&editor[self.block], &editor[editor.terminator(self.block)]);
        self.operand != switch.args[0]
            || self.ways(editor).len() == 1
            || self.cases.len() < data.cases.len()
            || switch.branchless == Branchless::No && self.as_range(editor).is_some()
    }

    pub fn apply(mut self, editor: &mut Editor, freezes: bool) -> Option<()> {
        let block = self.block;
        let (switch, end, ty) =
            (editor.terminator(block), editor.end_of(block), editor[self.operand].ty);
        let (width, ways) = (ty.lane_bits(), self.ways(editor));
        if let [side] = ways[..] {
            editor.fold_branch(block, side)?;
            editor.remove_unreachable_blocks();
            return Some(());
        }
        if freezes {
            self.operand = editor.freeze(self.operand, end)?;
        }
        let range = self.as_range(editor).filter(|_| editor[switch].branchless == Branchless::No);
        let Some((range, sides)) = range else {
            // Without a default, the most cases are spared by making theirs the default.
            let succs = &editor[block].succs;
            let count =
                |&side: &usize| self.cases.iter().filter(|it| succs[it.1] == succs[side]).count();
            let spared = || {
                if is_dead_end(editor, succs[0]) {
                    Some(0)
                } else {
                    ways.iter().copied().max_by_key(count)
                }
            };
            let default = self.default.or_else(spared)?;
            let cases =
                self.cases.iter().copied().filter(|it| succs[it.1] != succs[default]).collect_vec();
            return editor.switch_by(block, self.operand, default, &cases);
        };
        let mut int = |number: u128| editor.constant(Op::int(number & mask(width)), ty);
        let [low, shift, count] =
            [range.low, range.low.wrapping_neg(), range.span(width) + 1].map(&mut int);
        let (pred, args) = match range.low {
            _ if range.low == range.high => (Pred::Eq, [self.operand, low]),
            0 => (Pred::Ult, [self.operand, count]),
            _ => {
                (Pred::Ult, [editor.add(Op::Add, ty, &[self.operand, shift], switch, end)?, count])
            }
        };
        let test = editor.add(Op::ICmp(pred), Type::BOOL, &args, switch, end)?;
        editor.branch_by(block, &Decision::Test(test, Box::new(sides.map(Decision::Edge))))
    }
}

/// Whether the block does nothing before it is undefined.
pub fn is_dead_end(editor: &Editor, block: Block) -> bool {
    editor.size(block) == 1 && editor[editor.terminator(block)].op == Op::Unreachable
}
