//! What the branches, switches and assumes of a function say, block by block.

use index_vec::{IndexVec, index_vec};
use smallvec::SmallVec;

use crate::ir::{Block, Editor, EffectKind, Limit, Op, Type, Value};

/// A join with more predecessors is not taken apart.
const JOINED: Limit = Limit::new("proved-predecessors", 6);
/// A switch with more cases says nothing.
const CASES: Limit = Limit::new("proved-switch-cases", 16);
/// How many dominators of a block are asked for their conditions.
const DOMINATORS: Limit = Limit::new("proved-dominators", 48);

/// A Bloom filter of the values that something is computed from. A condition can only help a proof
/// with which it shares one.
pub type Leaves = u128;

#[derive(Clone, Copy, Debug)]
pub enum Condition {
    Test(Value, bool),
    /// As an unsigned number, the value lies between these two.
    Within(Value, [u64; 2]),
    Differs(Value, u64),
    /// The block has been entered from one of its predecessors.
    Joined(Block),
    /// The invariant of this number holds.
    Invariant(usize),
}

pub struct Conditions {
    pub leaves: IndexVec<Value, Leaves>,
    on_entry: IndexVec<Block, SmallVec<[Condition; 1]>>,
    assumes: IndexVec<Block, SmallVec<[Value; 2]>>,
}

/// Whether values of the type are numbers to the prover.
pub fn is_number(ty: Type) -> bool {
    (ty.is_int() || ty.is_ptr()) && !ty.is_vector() && ty.lane_bits() <= 64
}

/// Whether a proof may split into one case for each predecessor.
pub fn is_join(editor: &Editor, block: Block) -> bool {
    !editor.cfg().is_cycle_entry(block) && JOINED.allows(editor[block].preds.len())
}

/// What holds when control goes from one block to the other.
pub fn on_edge(editor: &Editor, from: Block, to: Block) -> SmallVec<[Condition; 1]> {
    let (data, last) = (&editor[from], &editor[editor.terminator(from)]);
    let cases = |here: bool| {
        let all = data.cases.iter().zip(&data.succs[1..]);
        all.filter(move |case| (*case.1 == to) == here).map(|case| *case.0 as u64)
    };
    match last.op {
        Op::Branch if data.succs[0] != data.succs[1] => {
            smallvec::smallvec![Condition::Test(last.args[0], to == data.succs[0])]
        }
        Op::Switch if is_number(editor[last.args[0]].ty) && CASES.allows(data.cases.len()) => {
            if to == data.succs[0] {
                return cases(false).map(|case| Condition::Differs(last.args[0], case)).collect();
            }
            let hull = cases(true).min().zip(cases(true).max());
            hull.map(|hull| Condition::Within(last.args[0], hull.into())).into_iter().collect()
        }
        _ => SmallVec::new(),
    }
}

impl Conditions {
    pub fn new(editor: &Editor) -> Self {
        let (cfg, blocks) = (editor.cfg(), editor.blocks.len());
        let mut this = Self {
            leaves: index_vec![0; editor.values.len()],
            on_entry: index_vec![SmallVec::new(); blocks],
            assumes: index_vec![SmallVec::new(); blocks],
        };
        // Leaves that are near each other get different bits.
        let mut bits = (0..Leaves::BITS).cycle().map(|bit| 1 << bit);
        let insts = cfg.order.iter().flat_map(|&block| &editor[block].insts);
        for &value in editor.params.iter().chain(insts).filter(|&&it| editor[it].ty != Type::VOID) {
            this.leaves[value] = match editor[value].op {
                Op::Param(_) | Op::Phi | Op::Effect(_) | Op::Freeze => bits.next().unwrap_or(0),
                _ => editor[value].args.iter().fold(0, |all, &arg| all | this.leaves[arg]),
            };
        }
        for &block in &cfg.order {
            let is_assume =
                |&&value: &&Value| editor.effect_kind(value) == Some(EffectKind::Assume);
            this.assumes[block] = editor[block].insts.iter().filter(is_assume).copied().collect();
            // Back edges do not count: the condition on a loop's only entry is about values from outside it.
            let mut entries =
                editor[block].preds.iter().filter(|&&pred| !cfg.dominates(block, pred));
            this.on_entry[block] = match (entries.next(), entries.next()) {
                (Some(&pred), None) => on_edge(editor, pred, block),
                (Some(_), _) if is_join(editor, block) => {
                    smallvec::smallvec![Condition::Joined(block)]
                }
                _ => SmallVec::new(),
            };
        }
        this
    }

    /// Those that hold just before an instruction, less those that hold at the end of `known`.
    pub fn before<'a>(
        &'a self,
        editor: &'a Editor,
        user: Value,
        known: Option<Block>,
    ) -> impl Iterator<Item = Condition> + 'a {
        let at = editor.position(user);
        let dominators = std::iter::successors(Some(at.block), |&block| editor.cfg().idom(block));
        DOMINATORS.take(dominators.take_while(move |&block| Some(block) != known)).flat_map(
            move |block| {
                let assumes = DOMINATORS.take(&self.assumes[block]);
                let earlier = assumes.filter(move |&&it| editor.dominates(editor.position(it), at));
                let assumed = earlier.map(|&assume| Condition::Test(editor[assume].args[0], true));
                assumed.chain(self.on_entry[block].iter().copied())
            },
        )
    }

    /// What an edge into a join adds to what holds at the join's immediate dominator.
    pub fn on_way_in<'a>(
        &'a self,
        editor: &'a Editor,
        pred: Block,
        join: Block,
    ) -> impl Iterator<Item = Condition> + 'a {
        let above = self.before(editor, editor.terminator(pred), editor.cfg().idom(join));
        on_edge(editor, pred, join).into_iter().chain(above)
    }

    pub fn leaves_of(&self, condition: Condition) -> Leaves {
        match condition {
            Condition::Test(value, _)
            | Condition::Within(value, _)
            | Condition::Differs(value, _) => self.leaves[value],
            Condition::Joined(_) | Condition::Invariant(_) => 0,
        }
    }
}
