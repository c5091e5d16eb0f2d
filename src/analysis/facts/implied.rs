//! The values that later uses show to be well defined: were one undef or poison, the program would
//! be sure to reach undefined behaviour, as it does when it branches on such a value.

use crate::ir::{Block, Cfg, Flags, Function, Op, Value};

/// A use counts only if it is at most this many blocks or joins after the definition.
const MAX_STEPS: usize = 12;

/// For each value, by its index, whether it is neither undef nor poison in any run without
/// undefined behaviour.
pub fn implied_well_defined(function: &Function, cfg: &Cfg) -> Vec<bool> {
    let stretches = Stretches::new(function, cfg);
    let mut is_implied = vec![false; function.values.len()];
    for &block in cfg.order.iter().rev() {
        for &user in function[block].insts.iter().rev() {
            for (slot, &arg) in function[user].args.iter().enumerate() {
                let is_demanded = function.requires_defined(user, slot)
                    || (is_implied[user.index()] && is_injective(function, user, slot));
                if is_demanded && stretches.surely_reaches(function, arg, user) {
                    is_implied[arg.index()] = true;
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
            let stride = function.tables.geps[id.index()].strides().nth(slot - 1).unwrap_or(0);
            is_whole && (stride % 2 == 1 || (stride != 0 && no_wrap))
        }
        _ => false,
    }
}

/// Stretches of code that run to their end once begun: no call that may not return lies within one.
struct Stretches {
    /// For each value, how many instructions of its block, up to and with it, may not go on.
    exits_through: Vec<u32>,
    /// For each block, a later one that is sure to be entered once it has run to its end.
    next: Vec<Option<Block>>,
}

impl Stretches {
    fn new(function: &Function, cfg: &Cfg) -> Self {
        let exits_through = vec![0; function.values.len()];
        let mut this = Self { exits_through, next: vec![None; function.blocks.len()] };
        for &block in cfg.order.iter().rev() {
            let mut exits = 0;
            for &value in &function[block].insts {
                exits += u32::from(function.effect(value).is_some_and(|effect| !effect.returns));
                this.exits_through[value.index()] = exits;
            }
            let succs = &function[block].succs;
            // Over a back edge a use would read the value of another trip.
            if let Some((&first, others)) = succs.split_first()
                && succs.iter().all(|&succ| cfg.rank(succ) > cfg.rank(block))
            {
                let next = this.from(function, first).find(|&join| {
                    others.iter().all(|&other| this.from(function, other).any(|it| it == join))
                });
                this.next[block.index()] = next;
            }
        }
        this
    }

    fn exits_in(&self, function: &Function, block: Block) -> u32 {
        self.exits_through[function.terminator(block).index()]
    }

    /// The blocks that are sure to be entered once `start` is.
    fn from(&self, function: &Function, start: Block) -> impl Iterator<Item = Block> {
        let next = move |&block: &Block| {
            self.next[block.index()].filter(|_| self.exits_in(function, block) == 0)
        };
        std::iter::successors(Some(start), next).take(MAX_STEPS)
    }

    fn surely_reaches(&self, function: &Function, value: Value, user: Value) -> bool {
        let (Some(to), false) = (function[user].block, function[value].op.is_constant()) else {
            return false;
        };
        let own_exit = function.effect(user).is_some_and(|effect| !effect.returns);
        let before_user = self.exits_through[user.index()] - u32::from(own_exit);
        let (from, passed) =
            (function[value].block.unwrap_or(Block::ENTRY), self.exits_through[value.index()]);
        if from == to {
            return passed == before_user;
        }
        before_user == 0
            && passed == self.exits_in(function, from)
            && self.next[from.index()].is_some_and(|it| self.from(function, it).any(|it| it == to))
    }
}
