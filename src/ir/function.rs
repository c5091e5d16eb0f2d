//! Functions, blocks and instructions.

use std::ops::{Index, IndexMut};
use std::sync::{Arc, LazyLock};

use index_vec::IndexVec;
use smallvec::SmallVec;

use super::{
    Effect, EffectKind, EffectOp, Flags, FunctionAttributes, InstAttributes, Legality, Op, Tables,
    Type, ValueAttributes, eval, index_type,
};

index_type!(
    /// A constant, parameter or instruction. It keeps its index, op and type through every rewrite.
    Value
);
index_type!(
    /// A basic block. It keeps its index through every rewrite; a deleted block is empty.
    Block
);

impl Block {
    pub const ENTRY: Self = Self(0);
}

pub type Args = SmallVec<[Value; 4]>;

/// Whether a choice is to be made without a branch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Branchless {
    #[default]
    No,
    /// A select that a rewrite made of arithmetic.
    Implied,
    /// A select, a branch or a switch with `!unpredictable`.
    Marked,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Inst {
    pub op: Op,
    pub ty: Type,
    pub flags: Flags,
    pub args: Args,
    /// `None` for constants, parameters and deleted instructions.
    pub block: Option<Block>,
    pub attributes: Option<Arc<InstAttributes>>,
    /// For a new instruction, the input's value that lends it a source location and metadata.
    pub origin: Option<Value>,
    /// An instruction of the input that has left its place.
    pub moved: bool,
    /// Whether the source location of the origin is true of it where it is now.
    pub located: bool,
    /// For a select, how often its condition holds and fails.
    pub weights: Option<[u32; 2]>,
    pub branchless: Branchless,
}

/// A `SmallVec` clones one element at a time.
impl Clone for Inst {
    fn clone(&self) -> Self {
        Self { args: Args::from_slice(&self.args), attributes: self.attributes.clone(), ..*self }
    }
}

impl Inst {
    pub fn new(op: Op, ty: Type, flags: Flags, args: &[Value]) -> Self {
        let args = Args::from_slice(args);
        let (block, attributes, origin, weights, branchless) = Default::default();
        Self {
            op,
            ty,
            flags,
            args,
            block,
            attributes,
            origin,
            moved: false,
            located: true,
            weights,
            branchless,
        }
    }

    pub fn has_attributes(&self, test: impl FnOnce(&InstAttributes) -> bool) -> bool {
        self.attributes.as_deref().is_some_and(test)
    }

    /// The attributes of its result, or of a parameter.
    pub fn result(&self) -> &ValueAttributes {
        &self.attributes().result
    }

    /// Empty ones, if it has none.
    pub fn attributes(&self) -> &InstAttributes {
        static NONE: LazyLock<InstAttributes> = LazyLock::new(InstAttributes::default);
        self.attributes.as_deref().unwrap_or(&NONE)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BlockData {
    /// Phis first, the terminator last.
    pub insts: Vec<Value>,
    /// Each reachable predecessor once, even if it has several edges to this block.
    pub preds: Vec<Block>,
    /// In the terminator's order, with repeats.
    pub succs: Vec<Block>,
    /// For a switch, the value that leads to each successor after the first.
    pub cases: Vec<u128>,
    /// One for each successor, or none.
    pub weights: Vec<u32>,
    /// The weights come from `llvm.expect`, and not from a profile.
    pub has_expected_weights: bool,
    /// A `catchswitch` leaves no place for any instruction but a phi.
    pub phis_only: bool,
    /// Debug records cannot leave their block, so this one is not merged away.
    pub has_records: bool,
    pub is_address_taken: bool,
    /// The terminator carries `!llvm.loop`.
    pub has_loop_hints: bool,
}

impl BlockData {
    /// Which successor a switch goes to on this value.
    pub fn edge_for(&self, value: u128) -> usize {
        self.cases.iter().position(|&case| case == value).map_or(0, |case| case + 1)
    }
}

/// Which counts a module's profile calls hot and cold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CountThresholds {
    /// The least count that is hot.
    pub hot: u64,
    /// The greatest count that is cold.
    pub cold: u64,
}

/// What is known of a function as a whole.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Traits {
    /// A GPU entry point, whose parameters are the same in every lane.
    pub kernel: bool,
    /// `optnone` or `naked`.
    pub untouchable: bool,
    /// Unreachable or address-taken blocks, funclets or tokens rely on the CFG as it is.
    pub fixed_cfg: bool,
    /// Something other than computed gotos does, so that not even the blocks between them may change.
    pub fixed_blocks: bool,
    /// Some slot may be `swifterror`, which only a load or a store of the slot itself may use.
    pub has_swifterror: bool,
    /// The terminators whose loop metadata has its own say on unrolling, in order.
    pub rolled_loops: Vec<Value>,
    /// Those whose loop metadata says that the loop must make progress.
    pub progressing_loops: Vec<Value>,
    /// `strictfp`, which every call in it must have too.
    pub strict_floats: bool,
    /// The lanes that only help a pixel's quad may run. An `Op::Copy` would keep them on for the
    /// loads and stores before it.
    pub has_helper_lanes: bool,
    pub attributes: FunctionAttributes,
    pub result: ValueAttributes,
    pub big_endian: bool,
    /// The `target-cpu` attribute.
    pub cpu: Option<String>,
    pub launch: super::Launch,
    /// The block in which the back end was seen to need the most registers.
    pub measured_peak: Option<Block>,
    pub target: Legality,
    /// How often a profile saw the function called.
    pub entry_count: Option<u64>,
    pub count_thresholds: Option<CountThresholds>,
    /// `optsize`, `minsize` or `cold`, or a profile finds every block cold.
    pub wants_small_code: bool,
    /// The back end selects the shortest code, however slow it is.
    pub minsize: bool,
}

impl Traits {
    /// Whether no object can lie at the null pointer of this type.
    pub fn is_null_invalid(&self, pointer: Type) -> bool {
        !self.attributes.null_pointer_is_valid
            && matches!(pointer.scalar, super::Scalar::Ptr { space: 0, .. })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Function {
    /// Bytes outside printable ASCII are escaped as LLVM escapes them.
    pub name: String,
    pub params: Vec<Value>,
    pub values: IndexVec<Value, Inst>,
    pub blocks: IndexVec<Block, BlockData>,
    pub tables: Arc<Tables>,
    pub traits: Traits,
    /// Each value that another has replaced for all its users, in order. Debug records follow.
    pub replacements: Vec<(Value, Value)>,
    /// Pairs of the input's effects. What comes of the first may run in place of the second, and so
    /// is written with only the metadata and attributes that both have.
    pub twins: Vec<(Value, Value)>,
}

macro_rules! index_function_by {
    ($index:ty, $field:ident: $output:ty) => {
        impl Index<$index> for Function {
            type Output = $output;

            fn index(&self, index: $index) -> &$output {
                &self.$field[index]
            }
        }

        impl IndexMut<$index> for Function {
            fn index_mut(&mut self, index: $index) -> &mut $output {
                &mut self.$field[index]
            }
        }
    };
}
index_function_by!(Value, values: Inst);
index_function_by!(Block, blocks: BlockData);

impl Function {
    /// The blocks that have not been deleted.
    pub fn live_blocks(&self) -> impl Iterator<Item = Block> + '_ {
        self.blocks.indices().filter(|&block| !self[block].insts.is_empty())
    }

    /// Every instruction, block by block.
    pub fn insts(&self) -> impl Iterator<Item = Value> + '_ {
        self.blocks.iter().flat_map(|block| block.insts.iter().copied())
    }

    pub fn phis(&self, block: Block) -> impl Iterator<Item = Value> + '_ {
        self[block].insts.iter().copied().take_while(|&value| self[value].op == Op::Phi)
    }

    pub fn terminator(&self, block: Block) -> Value {
        *self[block].insts.last().expect("a live block ends in a terminator")
    }

    pub fn pred_index(&self, block: Block, pred: Block) -> Option<usize> {
        // Lifting leaves the list sorted, and edits disturb it little.
        let preds = &self[block].preds;
        preds.binary_search(&pred).ok().or_else(|| preds.iter().position(|&other| other == pred))
    }

    pub fn int(&self, value: Value) -> Option<u128> {
        self[value].op.as_int()
    }

    pub fn effect(&self, value: Value) -> Option<&Effect> {
        match self[value].op {
            Op::Effect(op) => Some(self.tables.effect(op)),
            _ => None,
        }
    }

    pub fn effect_kind(&self, value: Value) -> Option<EffectKind> {
        self.effect(value).map(|effect| effect.kind)
    }

    /// Whether an instruction calls a function that is no intrinsic.
    pub fn is_call(&self, value: Value) -> bool {
        self.effect(value).is_some_and(|effect| {
            matches!(effect.kind, EffectKind::Call | EffectKind::Invoke)
                && effect.intrinsic.is_none()
        })
    }

    /// Those of a call and its callee. Any other instruction has none.
    pub fn call_attributes(&self, value: Value) -> FunctionAttributes {
        self.effect(value).map(|effect| effect.attributes).unwrap_or_default()
    }

    /// Those of the first operands of a call, or of the operand of a `ret`.
    pub fn operand_attributes(&self, user: Value) -> &[ValueAttributes] {
        match self[user].op {
            Op::Return => std::slice::from_ref(&self.traits.result),
            _ => &self[user].attributes().operands,
        }
    }

    /// How many choices between two values an instruction stands for. Extending a flag is one.
    pub fn selects(&self, value: Value) -> i32 {
        let inst = &self[value];
        let extends_flag =
            matches!(inst.op, Op::ZExt | Op::SExt) && self[inst.args[0]].ty.is_bool();
        inst.op.selects() + i32::from(extends_flag)
    }

    pub fn has_calls(&self) -> bool {
        self.insts().any(|value| self.is_call(value))
    }

    /// Whether an instruction ends its block, as a branch does, and also an `invoke` or a `resume`.
    pub fn is_terminator(&self, value: Value) -> bool {
        match self[value].op {
            Op::Effect(_) => self[value].block.is_some_and(|block| self.terminator(block) == value),
            op => op.is_terminator(),
        }
    }

    /// Whether running an instruction where the input did not could make the behaviour undefined.
    /// Any effect could, and so could a division, unless its divisor is a harmless constant.
    pub fn may_trap(&self, value: Value) -> bool {
        let Inst { op, ty, args, .. } = &self[value];
        let is_safe = |divisor| eval::divides_safely(*op, divisor, ty.lane_bits());
        matches!(op, Op::Effect(_)) || op.is_division() && !self.int(args[1]).is_some_and(is_safe)
    }

    /// Whether an instruction must stay even if nothing uses it.
    pub fn has_side_effects(&self, value: Value) -> bool {
        match self[value].op {
            Op::Effect(_) => !self.is_plain_load(value),
            op => op.is_terminator(),
        }
    }

    /// The type that a load or a store moves, if it is neither volatile nor atomic, and all is known
    /// that is said of it.
    pub fn plain_access(&self, value: Value) -> Option<Type> {
        let inst = &self[value];
        inst.op.as_access().filter(|access| access.is_simple())?;
        let ty = if inst.ty == Type::VOID { self[inst.args[0]].ty } else { inst.ty };
        let is_known = !self.traits.has_swifterror
            && !inst.has_attributes(|it| it.has_unknown_metadata)
            && self[*inst.args.last()?].ty.is_ptr();
        (is_known && ty.lane_bits() > 0).then_some(ty)
    }

    pub fn is_plain_load(&self, value: Value) -> bool {
        matches!(self[value].op, Op::Effect(EffectOp::Load(_)))
            && self.plain_access(value).is_some()
    }

    pub fn is_plain_store(&self, value: Value) -> bool {
        matches!(self[value].op, Op::Effect(EffectOp::Store(_)))
            && self.plain_access(value).is_some()
    }

    /// Whether an instruction may run wherever its operands are available. The others are the
    /// skeleton, which stays in its blocks and order.
    pub fn is_speculatable(&self, value: Value) -> bool {
        !self.has_side_effects(value) && !self.may_trap(value)
    }

    /// Whether an instruction only computes its result: it is speculatable, or a division.
    pub fn is_computation(&self, value: Value) -> bool {
        !matches!(self[value].op, Op::Effect(_)) && !self[value].op.is_terminator()
    }

    /// Whether the behaviour is undefined if this operand is poison, or has an undef bit.
    pub fn requires_defined(&self, user: Value, slot: usize) -> bool {
        match (self[user].op, self.effect_kind(user)) {
            (Op::Branch | Op::Switch, _) => true,
            (_, Some(EffectKind::Load | EffectKind::Atomic)) => slot == 0,
            (_, Some(EffectKind::Store)) => slot == 1,
            (Op::Return | Op::Effect(_), _) => {
                self.operand_attributes(user).get(slot).is_some_and(|it| it.noundef)
            }
            _ => false,
        }
    }

    /// Whether execution is sure to go on after an instruction: it neither unwinds, nor exits, nor
    /// spins. A volatile access may trap on purpose.
    pub fn transfers_execution(&self, value: Value) -> bool {
        use EffectKind::*;
        self.effect(value).is_none_or(|effect| match effect.kind {
            Load | Store => self[value].op.as_access().is_some_and(|access| access.is_simple()),
            Call | Assume | Marker => effect.attributes.willreturn && effect.attributes.nounwind,
            Alloca | Computation => true,
            Invoke | Atomic | Pad | Other => false,
        })
    }

    /// Whether it is an `llvm.assume` of its condition alone, without operand bundles.
    pub fn is_plain_assume(&self, value: Value) -> bool {
        self.effect_kind(value) == Some(EffectKind::Assume) && self[value].args.len() == 2
    }

    /// Adds a value that is in no block yet.
    pub fn push(&mut self, inst: Inst) -> Value {
        self.values.push(inst)
    }

    /// Equal constants need not be one value.
    pub fn same(&self, a: Value, b: Value) -> bool {
        let (first, second) = (&self[a], &self[b]);
        a == b || (first.op.is_constant() && first.op == second.op && first.ty == second.ty)
    }

    /// The input's value that `value` is or stands for.
    pub fn origin_of(&self, value: Value) -> Value {
        self[value].origin.unwrap_or(value)
    }
}
