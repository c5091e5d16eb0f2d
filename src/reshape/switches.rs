//! A switch on a value that a few tests decide becomes branches on those tests.

use crate::ir::eval::{self, Outcome};
use crate::ir::{Block, Branchless, Flags, Function, Inst, Op, Pred, Type, Value};

/// How many ops deep the switch's operand is looked into.
const MAX_DEPTH: u32 = 4;

#[derive(Clone, Copy)]
enum Test {
    Flag(Value),
    Compare(Pred, Value, Value),
}

/// A value as tests, with constants at the ends.
enum Tree {
    Constant(u128),
    Fork(Test, Box<[Tree; 2]>),
}

impl Tree {
    fn of(function: &Function, value: Value, depth: u32) -> Option<Self> {
        let inst = &function[value];
        if let Some(constant) = inst.op.as_int() {
            return Some(Self::Constant(constant));
        }
        let (depth, width) = (depth.checked_sub(1)?, inst.ty.int_width()?);
        let fork = |test, yes, no| Self::Fork(test, Box::new([yes, no]));
        Some(match (inst.op, &inst.args[..]) {
            _ if width == 1 => fork(Test::Flag(value), Self::Constant(1), Self::Constant(0)),
            (Op::Select, _) if inst.branchless != Branchless::No => return None,
            (Op::Select, &[condition, yes, no]) => fork(
                Test::Flag(condition),
                Self::of(function, yes, depth)?,
                Self::of(function, no, depth)?,
            ),
            (Op::UCmp | Op::SCmp, &[a, b]) => {
                let less =
                    Test::Compare(if inst.op == Op::UCmp { Pred::Ult } else { Pred::Slt }, a, b);
                let unequal = fork(less, Self::Constant(eval::mask(width)), Self::Constant(1));
                fork(Test::Compare(Pred::Eq, a, b), Self::Constant(0), unequal)
            }
            (op, [first, rest @ ..]) if op.is_lanewise() => {
                let constants: Vec<u128> =
                    rest.iter().map(|&arg| function.int(arg)).collect::<Option<_>>()?;
                let apply = |operand| match eval::evaluate(
                    op,
                    Flags::NONE,
                    &[&[operand], &constants[..]].concat(),
                    function[*first].ty.lane_bits(),
                    width,
                )? {
                    Outcome::Value(result) => Some(result),
                    Outcome::Poison => None,
                };
                Self::of(function, *first, depth)?.map(&apply)?
            }
            _ => return None,
        })
    }

    /// Only then does an undef test make the switch undefined, as it does a branch.
    fn has_distinct_ends(&self) -> bool {
        let (mut ends, mut work) = (Vec::new(), vec![self]);
        while let Some(tree) = work.pop() {
            match tree {
                Self::Constant(end) if ends.contains(end) => return false,
                Self::Constant(end) => ends.push(*end),
                Self::Fork(_, arms) => work.extend(&**arms),
            }
        }
        true
    }

    fn map(self, apply: &dyn Fn(u128) -> Option<u128>) -> Option<Self> {
        Some(match self {
            Self::Constant(constant) => Self::Constant(apply(constant)?),
            Self::Fork(test, arms) => {
                let [yes, no] = arms.map(|arm| arm.map(apply));
                Self::Fork(test, Box::new([yes?, no?]))
            }
        })
    }
}

/// For each such switch, the function with branches in its place. The caller prices it.
pub fn switches_to_branches(function: &Function) -> impl Iterator<Item = Function> + '_ {
    function
        .live_blocks()
        .filter(|&block| !function.traits.fixed_cfg && !function[block].has_loop_hints)
        .filter_map(|block| {
            let switch = Some(function.terminator(block))
                .filter(|&switch| function[switch].op == Op::Switch)
                .filter(|&switch| function[switch].branchless == Branchless::No)?;
            let data = &function[block];
            let destination = |value| {
                Some(
                    data.succs[data
                        .cases
                        .iter()
                        .position(|&case| case == value)
                        .map_or(0, |case| case + 1)]
                    .0
                    .into(),
                )
            };
            let Tree::Fork(test, arms) = Tree::of(function, function[switch].args[0], MAX_DEPTH)
                .filter(Tree::has_distinct_ends)?
                .map(&destination)?
            else {
                return None;
            };
            let mut lowering = Lowering {
                function: function.clone(),
                origin: function.origin_of(switch),
                edges: Vec::new(),
            };
            lowering.branch(block, test, &arms);
            let Lowering { mut function, edges, .. } = lowering;
            for &(from, to) in edges.iter().filter(|edge| edge.0 != block) {
                let slot = function.pred_index(to, block)?;
                if function.pred_index(to, from).is_none() {
                    function.add_pred(to, from, |function, phi| function[phi].args[slot]);
                }
            }
            data.succs
                .iter()
                .filter(|&&succ| !edges.contains(&(block, succ)))
                .for_each(|&succ| function.remove_pred(succ, block));
            function.delete_unreachable_blocks();
            function.delete_dead_code();
            Some(function)
        })
}

struct Lowering {
    function: Function,
    origin: Value,
    /// The edges to the switch's own successors.
    edges: Vec<(Block, Block)>,
}

impl Lowering {
    /// The constants of the arms are blocks here.
    fn branch(&mut self, block: Block, test: Test, arms: &[Tree; 2]) {
        let condition = match test {
            Test::Flag(flag) => flag,
            Test::Compare(pred, a, b) => {
                let compare = Inst {
                    origin: Some(self.origin),
                    ..Inst::new(Op::ICmp(pred), Type::BOOL, Flags::NONE, &[a, b])
                };
                self.function.insert(block, self.function[block].insts.len() - 1, compare)
            }
        };
        let succs = arms.each_ref().map(|arm| match arm {
            Tree::Constant(target) => {
                self.edges.push((block, Block(*target as u32)));
                Block(*target as u32)
            }
            Tree::Fork(test, arms) => {
                let next = self.function.add_block();
                self.function[next].preds.push(block);
                self.function.insert(
                    next,
                    0,
                    Inst {
                        origin: Some(self.origin),
                        ..Inst::new(Op::Unreachable, Type::VOID, Flags::NONE, &[])
                    },
                );
                self.branch(next, *test, arms);
                next
            }
        });
        self.function.set_terminator(block, Op::Branch, &[condition], &succs);
    }
}
