//! Which instructions can be one, and in which operands they may differ then.

use std::sync::Arc;

use super::{
    Access, EffectKind, EffectOp, Function, Inst, InstAttributes, Op, Value, ValueAttributes,
};

/// Of these, only the constants must agree. Any other intrinsic may need to see its very operands.
const PLAIN_INTRINSICS: [&str; 4] = ["llvm.assume", "llvm.memcpy", "llvm.memmove", "llvm.memset"];

impl Function {
    /// Whether two instructions do the same with the same operands, but for what they promise.
    pub fn are_alike(&self, a: Value, b: Value) -> bool {
        let (first, second) = (&self[a], &self[b]);
        let shape = |inst: &Inst| (inst.ty, inst.args.len(), inst.branchless);
        let same_types = |(&a, &b): (&Value, &Value)| self[a].ty == self[b].ty;
        let cases = |inst: &Inst| inst.block.map(|block| &self[block].cases);
        let unaligned = |access: Access| Access { align: 0, ..access };
        let is_known = |inst: &Inst| !inst.has_attributes(|it| it.has_unknown_metadata);
        shape(first) == shape(second)
            && first.args.iter().zip(&second.args).all(same_types)
            && match (first.op, second.op) {
                (Op::Effect(EffectOp::Other(_)), Op::Effect(EffectOp::Other(_))) => {
                    self.are_like_calls(a, b)
                }
                (Op::Effect(EffectOp::Load(a)), Op::Effect(EffectOp::Load(b)))
                | (Op::Effect(EffectOp::Store(a)), Op::Effect(EffectOp::Store(b))) => {
                    (a == b || a.is_simple() && unaligned(a) == unaligned(b))
                        && is_known(first)
                        && is_known(second)
                }
                (Op::Switch, Op::Switch) => cases(first) == cases(second),
                (a, b) => a == b,
            }
    }

    fn are_like_calls(&self, a: Value, b: Value) -> bool {
        let may_merge = self.effect(a).is_some_and(|effect| {
            effect.convention.is_some() && !effect.must_return && !effect.attributes.nomerge
        });
        let none = ValueAttributes::default();
        let binding = |call: Value, slot: usize| {
            let all = self[call].attributes();
            let one =
                if slot == 0 { &all.result } else { all.operands.get(slot - 1).unwrap_or(&none) };
            (&one.abi, &one.other)
        };
        may_merge
            && self.effect(a) == self.effect(b)
            && (0..self[a].args.len()).all(|slot| binding(a, slot) == binding(b, slot))
    }

    /// Whether like instructions that differ in this operand can take it from a phi. `is_constant`
    /// says that it is a constant in one of them.
    pub fn may_vary_operand(&self, user: Value, slot: usize, is_constant: bool) -> bool {
        use Op::*;
        let inst = &self[user];
        let Some(effect) = self.effect(user) else {
            let is_plain =
                matches!(inst.op, Add | Sub | And | Or | Xor | ICmp(_) | Select | Gep(_));
            let is_word = inst.ty.lane_bits() <= 32 && matches!(inst.op, Shl | LShr | AShr | Mul);
            return !is_constant
                || inst.op == Return
                || (is_plain || is_word) && !inst.ty.is_vector();
        };
        let operand = self[inst.args[slot]].ty;
        let is_callee = slot + 1 == inst.args.len();
        let is_pinned =
            |it: &ValueAttributes| ["inalloca", "preallocated"].iter().any(|name| it.has(name));
        !self.traits.has_swifterror
            && match (effect.kind, effect.intrinsic.as_deref()) {
                (EffectKind::Load | EffectKind::Store, _) => true,
                (_, Some(name)) => {
                    PLAIN_INTRINSICS.contains(&name)
                        && !is_callee
                        && (operand.is_ptr() || !is_constant)
                }
                (_, None) if is_callee => !is_constant,
                (_, None) => !inst.attributes().operands.get(slot).is_some_and(is_pinned),
            }
    }

    /// An instruction that promises only what all these like ones do. It has the first one's operands.
    pub fn common_inst(&self, likes: &[Value]) -> Inst {
        let first = &self[likes[0]];
        let mut common = Inst::new(first.op, first.ty, first.flags, &first.args);
        (common.attributes, common.branchless) = (first.attributes.clone(), first.branchless);
        let is_call = matches!(first.op, Op::Effect(EffectOp::Other(_)));
        for other in likes[1..].iter().map(|&value| &self[value]) {
            common.flags &= other.flags;
            if let (Op::Effect(EffectOp::Load(access) | EffectOp::Store(access)), Some(its)) =
                (&mut common.op, other.op.as_access())
            {
                access.align = access.align.min(its.align);
            }
            if common.attributes != other.attributes {
                let shared = || Arc::new(common.attributes().shared_with(other.attributes()));
                common.attributes = is_call.then(shared);
            }
        }
        common
    }

    /// The pointer from which a `getelementptr` is a constant number of bytes. Such an address folds
    /// into its users, so it is computed again for each rather than kept in a register.
    pub fn offset_base(&self, value: Value) -> Option<Value> {
        let base = |value: Value| match (self[value].op, &self[value].args[..]) {
            (Op::Gep(_), [base, indices @ ..]) => {
                indices.iter().all(|&index| self.int(index).is_some()).then_some(*base)
            }
            _ => None,
        };
        base(value).filter(|&inner| base(inner).is_none())
    }
}

impl InstAttributes {
    /// Of two like calls.
    fn shared_with(&self, other: &Self) -> Self {
        fn agreed<T: PartialEq + Default + Clone>(a: &T, b: &T) -> T {
            if a == b { a.clone() } else { T::default() }
        }
        let shared = |a: &ValueAttributes, b: &ValueAttributes| ValueAttributes {
            noundef: a.noundef && b.noundef,
            nonnull: a.nonnull && b.nonnull,
            align: agreed(&a.align, &b.align),
            dereferenceable: agreed(&a.dereferenceable, &b.dereferenceable),
            ranges: agreed(&a.ranges, &b.ranges),
            ..a.clone()
        };
        Self {
            result: shared(&self.result, &other.result),
            operands: self
                .operands
                .iter()
                .zip(&other.operands)
                .map(|(a, b)| shared(a, b))
                .collect(),
            has_ub_implying_metadata: self.has_ub_implying_metadata
                && other.has_ub_implying_metadata,
            ..Self::default()
        }
    }
}
