//! Reads whether an effect is sure to go on, and which of its operands must be well defined.

use super::api::*;
use super::classify::direct_callee;
use super::hints::{Holder, attribute_kind};
use crate::ir::{Effect, EffectKind};

/// The attribute kinds that are asked for.
pub(super) struct Guarantees {
    noundef: u32,
    returning: [u32; 2],
}

impl Guarantees {
    pub fn new() -> Self {
        let returning = ["willreturn", "nounwind"].map(attribute_kind);
        Self { noundef: attribute_kind("noundef"), returning }
    }

    /// # Safety
    /// `inst` is the live instruction that `effect` was made from.
    pub unsafe fn add_to(&self, effect: &mut Effect, inst: LLVMValueRef) {
        use EffectKind::*;
        // A volatile access may trap on purpose.
        (effect.returns, effect.defined_operands) = match effect.kind {
            Load | Atomic => (!effect.ordered, 1),
            Store => (!effect.ordered, 1 << 1),
            Alloca | Computation => (true, 0),
            // SAFETY: the caller's promise; these kinds are calls, invokes and `callbr`.
            Call | Invoke | Assume | Marker => unsafe { self.of_call(inst, effect.kind) },
            Pad | Other => (false, 0),
        };
    }

    unsafe fn of_call(&self, call: LLVMValueRef, kind: EffectKind) -> (bool, u32) {
        // SAFETY: `call` is a live call of some kind.
        let (callee, count) = unsafe { (direct_callee(call), LLVMGetNumArgOperands(call)) };
        let has = |index, kind| {
            Holder::Call(call, index).get(kind).is_some()
                || callee.is_some_and(|callee| Holder::Function(callee, index).get(kind).is_some())
        };
        let returns = kind != EffectKind::Invoke
            && self.returning.iter().all(|&kind| has(LLVMAttributeFunctionIndex, kind));
        let defined = (0..count.min(u32::BITS)).filter(|slot| has(slot + 1, self.noundef));
        (returns, defined.map(|slot| 1 << slot).sum())
    }
}
