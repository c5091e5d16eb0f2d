//! The values that later uses show to be well defined: were one undef or poison, the program would
//! be sure to reach undefined behaviour, as it does when it branches on such a value.

use index_vec::{IndexVec, index_vec};

use crate::ir::{Block, Cfg, Flags, Function, Limit, Op, Value};

/// How many blocks after a definition a use may lie, not counting those between a branch and its join.
/// Each use walks that far.
const BLOCKS: Limit = Limit::new("blocks-sure-to-run", 12);

/// Whether each value is neither undef nor poison in any run without undefined behaviour.
pub fn implied_well_defined(function: &Function, cfg: &Cfg) -> IndexVec<Value, bool> {
    let must_execute = MustExecute::new(function, cfg);
    let mut is_implied = index_vec![false; function.values.len()];
    for &block in cfg.order.iter().rev() {
        for &user in function[block].insts.iter().rev() {
            for (slot, &arg) in function[user].args.iter().enumerate() {
                let is_demanded = function.requires_defined(user, slot)
                    || (is_implied[user] && is_injective(function, user, slot));
                if is_demanded && must_execute.surely_reaches(function, arg, user) {
                    is_implied[arg] = true;
                }
            }
        }
    }
    is_implied
}

/// Whether two values of this operand give two results, or poison. Only then does an undef bit of
/// the operand show in the result: a compare of a partly undef value may well be defined.
fn is_injective(function: &Function, user: Value, slot: usize) -> bool {
    let inst = &function[user];
    let no_wrap = inst.flags.intersects(Flags::NUW | Flags::NSW);
    match inst.op {
        _ if inst.ty.is_vector() => false,
        Op::Add | Op::Sub | Op::Xor | Op::ZExt | Op::SExt | Op::Bswap | Op::BitReverse => true,
        Op::Or => inst.flags.contains(Flags::DISJOINT),
        Op::Shl | Op::Trunc => slot == 0 && no_wrap,
        Op::Mul => no_wrap && function.int(inst.args[1 - slot]).is_some_and(|factor| factor != 0),
        Op::Gep(_) if slot == 0 => true,
        Op::Gep(id) => {
            let is_whole = function[inst.args[slot]].ty.lane_bits() <= inst.ty.lane_bits();
            let stride = function.tables.geps[id].strides().nth(slot - 1).unwrap_or(0);
            is_whole && (stride % 2 == 1 || (stride != 0 && no_wrap))
        }
        _ => false,
    }
}

/// Tells whether one instruction is sure to run once another has. An *exit* is a call that may not return.
struct MustExecute {
    /// How many exits its block has up to and including each value.
    exits_through: IndexVec<Value, u32>,
    /// For each block, a later one that is sure to be entered once it has run to its end.
    next: IndexVec<Block, Option<Block>>,
}

impl MustExecute {
    fn new(function: &Function, cfg: &Cfg) -> Self {
        let exits_through = index_vec![0; function.values.len()];
        let mut this = Self { exits_through, next: index_vec![None; function.blocks.len()] };
        for &block in cfg.order.iter().rev() {
            let mut exits = 0;
            for &value in &function[block].insts {
                exits += u32::from(!function.transfers_execution(value));
                this.exits_through[value] = exits;
            }
            let succs = &function[block].succs;
            // Back edges are not followed: beyond one, a use reads the value of the next iteration.
            if let Some((&first, others)) = succs.split_first()
                && succs.iter().all(|&succ| cfg.rank(succ) > cfg.rank(block))
            {
                let next = this.from(function, first).find(|&join| {
                    others.iter().all(|&other| this.from(function, other).any(|it| it == join))
                });
                this.next[block] = next;
            }
        }
        this
    }

    fn exits_in(&self, function: &Function, block: Block) -> u32 {
        self.exits_through[function.terminator(block)]
    }

    /// The blocks that are sure to be entered once `start` is.
    fn from(&self, function: &Function, start: Block) -> impl Iterator<Item = Block> {
        let next =
            move |&block: &Block| self.next[block].filter(|_| self.exits_in(function, block) == 0);
        BLOCKS.take(std::iter::successors(Some(start), next))
    }

    fn surely_reaches(&self, function: &Function, value: Value, user: Value) -> bool {
        let (Some(to), false) = (function[user].block, function[value].op.is_constant()) else {
            return false;
        };
        let own_exit = !function.transfers_execution(user);
        let before_user = self.exits_through[user] - u32::from(own_exit);
        let (from, passed) =
            (function[value].block.unwrap_or(Block::ENTRY), self.exits_through[value]);
        if from == to {
            return passed == before_user;
        }
        before_user == 0
            && passed == self.exits_in(function, from)
            && self.next[from].is_some_and(|it| self.from(function, it).any(|it| it == to))
    }
}
