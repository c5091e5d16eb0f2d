//! Decides which op an LLVM instruction is.

use index_vec::{Idx, IndexVec};

use super::attributes::AttributeReader;
use super::ffi::*;
use super::interner::{Interner, PureMaker, is_scalable};
use super::supported::is_among;
use crate::ir::{
    Access, Effect, EffectKind, EffectOp, Extent, Flags, GepId, GepStep, Op, Ordering, Path, Pred,
    PureId, PureOp, Tables, Type, Untouched,
};

/// The instructions whose opcode alone says what they are.
pub(super) const PLAIN_OPCODES: [(LLVMOpcode, Op); 30] = {
    use LLVMOpcode::*;
    [
        (LLVMAdd, Op::Add),
        (LLVMSub, Op::Sub),
        (LLVMMul, Op::Mul),
        (LLVMUDiv, Op::UDiv),
        (LLVMSDiv, Op::SDiv),
        (LLVMURem, Op::URem),
        (LLVMSRem, Op::SRem),
        (LLVMShl, Op::Shl),
        (LLVMLShr, Op::LShr),
        (LLVMAShr, Op::AShr),
        (LLVMAnd, Op::And),
        (LLVMOr, Op::Or),
        (LLVMXor, Op::Xor),
        (LLVMFAdd, Op::FAdd),
        (LLVMFSub, Op::FSub),
        (LLVMFMul, Op::FMul),
        (LLVMFDiv, Op::FDiv),
        (LLVMFRem, Op::FRem),
        (LLVMTrunc, Op::Trunc),
        (LLVMZExt, Op::ZExt),
        (LLVMSExt, Op::SExt),
        (LLVMFPTrunc, Op::FpTrunc),
        (LLVMFPExt, Op::FpExt),
        (LLVMFPToUI, Op::FpToUi),
        (LLVMFPToSI, Op::FpToSi),
        (LLVMUIToFP, Op::UiToFp),
        (LLVMSIToFP, Op::SiToFp),
        (LLVMBitCast, Op::Bitcast),
        (LLVMPtrToInt, Op::PtrToInt),
        (LLVMIntToPtr, Op::IntToPtr),
    ]
};

pub(super) const PREDICATES: [(LLVMIntPredicate, Pred); 10] = {
    use LLVMIntPredicate::*;
    [
        (LLVMIntEQ, Pred::Eq),
        (LLVMIntNE, Pred::Ne),
        (LLVMIntULT, Pred::Ult),
        (LLVMIntULE, Pred::Ule),
        (LLVMIntUGT, Pred::Ugt),
        (LLVMIntUGE, Pred::Uge),
        (LLVMIntSLT, Pred::Slt),
        (LLVMIntSLE, Pred::Sle),
        (LLVMIntSGT, Pred::Sgt),
        (LLVMIntSGE, Pred::Sge),
    ]
};

pub(super) const ORDERINGS: [(LLVMAtomicOrdering, Ordering); 5] = {
    use LLVMAtomicOrdering::*;
    [
        (LLVMAtomicOrderingUnordered, Ordering::Unordered),
        (LLVMAtomicOrderingMonotonic, Ordering::Monotonic),
        (LLVMAtomicOrderingAcquire, Ordering::Acquire),
        (LLVMAtomicOrderingRelease, Ordering::Release),
        (LLVMAtomicOrderingSequentiallyConsistent, Ordering::SeqCst),
    ]
};

pub(super) const GEP_FLAGS: [(LLVMGEPNoWrapFlags, Flags); 3] = [
    (llvm_sys::LLVMGEPFlagInBounds, Flags::INBOUNDS),
    (llvm_sys::LLVMGEPFlagNUSW, Flags::NSW),
    (llvm_sys::LLVMGEPFlagNUW, Flags::NUW),
];

const LANEWISE_INTRINSICS: &str = "canonicalize ceil copysign cos exp exp10 exp2 fabs floor fma \
    fmuladd log log10 log2 maximum maximumnum maxnum minimum minimumnum minnum nearbyint pow rint \
    round roundeven sin sqrt trunc";

const MARKERS: &str = "llvm.lifetime.start llvm.lifetime.end llvm.invariant.start \
    llvm.invariant.end llvm.experimental.noalias.scope.decl llvm.donothing";

pub(super) struct Classifier<'a> {
    pub interner: Interner<'a>,
    pub reader: &'a mut AttributeReader,
    pub strict_floats: bool,
    pub has_helper_lanes: bool,
    /// The number of that kind of metadata.
    pub fpmath: u32,
}

/// The position among LLVM's operands of each operand of `op`.
pub(super) fn operand_slots(inst: LLVMValueRef, op: Op, tables: &Tables) -> Vec<u32> {
    // SAFETY: the instruction is live, and only its own operands are read.
    unsafe {
        let mut slots: Vec<u32> = (0..LLVMGetNumOperands(inst) as u32).collect();
        match op {
            Op::Gep(id) => {
                let step = |slot: u32| tables.geps[id].steps[slot as usize - 1];
                slots.retain(|&slot| slot == 0 || matches!(step(slot), GepStep::Index { .. }))
            }
            Op::Abs | Op::Ctlz | Op::Cttz | Op::Switch => slots.truncate(1),
            Op::Effect(EffectOp::Other(_)) | Op::Jump | Op::Branch => {
                slots.retain(|&slot| LLVMValueIsBasicBlock(LLVMGetOperand(inst, slot)) == 0)
            }
            _ if opcode(inst) == LLVMOpcode::LLVMCall => _ = slots.pop(),
            _ => {}
        }
        slots
    }
}

impl Classifier<'_> {
    /// # Safety
    /// `inst` is a live instruction of a verified module.
    pub unsafe fn classify(&mut self, inst: LLVMValueRef, ty: Type) -> Op {
        // SAFETY: the caller's promise.
        unsafe { self.understood(inst, ty).unwrap_or_else(|| self.effect(inst)) }
    }

    unsafe fn understood(&mut self, inst: LLVMValueRef, ty: Type) -> Option<Op> {
        use LLVMOpcode::*;
        // SAFETY: each getter is called on the kind of instruction that it is for.
        unsafe {
            let opcode = opcode(inst);
            let first_type = |this: &mut Self| this.interner.type_of(LLVMGetOperand(inst, 0));
            let count = match opcode {
                LLVMPHI => return Some(Op::Phi),
                LLVMRet => return Some(Op::Return),
                LLVMUnreachable => return Some(Op::Unreachable),
                LLVMBr if LLVMGetNumSuccessors(inst) == 2 => return Some(Op::Branch),
                LLVMBr => return Some(Op::Jump),
                LLVMSwitch => return first_type(self).is_int().then_some(Op::Switch),
                LLVMLoad => return Some(Op::Effect(EffectOp::Load(access_of(inst)))),
                LLVMStore => return Some(Op::Effect(EffectOp::Store(access_of(inst)))),
                LLVMInvoke | LLVMAlloca | LLVMIndirectBr | LLVMCallBr => return None,
                LLVMCall if LLVMGetIntrinsicID(direct_callee(inst)?) == 0 => return None,
                _ if !self.reader.can_drop_metadata(inst) => return None,
                LLVMFreeze => return Some(Op::Freeze),
                LLVMSelect => return first_type(self).is_int().then_some(Op::Select),
                LLVMCall => LLVMGetNumArgOperands(inst),
                _ => LLVMGetNumOperands(inst) as u32,
            };
            let operands = (0..count).map(|slot| self.interner.type_of(LLVMGetOperand(inst, slot)));
            let types: Vec<Type> = operands.chain([ty]).collect();
            if types.iter().any(|ty| ty.is_opaque() || (self.strict_floats && ty.is_float())) {
                return None;
            }
            let op = match opcode {
                LLVMCall => return self.intrinsic(inst, &types),
                LLVMICmp => Op::ICmp(
                    PREDICATES.iter().find(|entry| entry.0 == LLVMGetICmpPredicate(inst))?.1,
                ),
                LLVMFCmp => Op::FCmp(LLVMGetFCmpPredicate(inst) as u8),
                LLVMFNeg => Op::FNeg,
                LLVMGetElementPtr if !ty.is_vector() => Op::Gep(self.gep(inst)?),
                LLVMExtractValue => Op::ExtractValue(path_of(inst)?),
                LLVMInsertValue => Op::InsertValue(path_of(inst)?),
                LLVMExtractElement => Op::ExtractElement,
                LLVMInsertElement => Op::InsertElement,
                LLVMShuffleVector => {
                    let lane = |lane| u32::try_from(LLVMGetMaskValue(inst, lane)).ok();
                    Op::shuffle(&(0..LLVMGetNumMaskElements(inst)).map(lane).collect::<Vec<_>>())
                }
                _ => PLAIN_OPCODES.iter().find(|entry| entry.0 == opcode)?.1,
            };
            match op {
                _ if !ty.is_float() || LLVMGetMetadata(inst, self.fpmath).is_null() => Some(op),
                Op::FAdd | Op::FSub | Op::FMul | Op::FDiv | Op::FRem => {
                    Some(self.pure(inst, op.name(), PureMaker::Binary(op)))
                }
                _ => None,
            }
        }
    }

    /// `types` are those of the arguments, then that of the result.
    unsafe fn intrinsic(&mut self, call: LLVMValueRef, types: &[Type]) -> Option<Op> {
        // SAFETY: `call` is a direct call, so its callee is a function.
        unsafe {
            let callee = LLVMGetCalledValue(call);
            let name = intrinsic_name(LLVMGetIntrinsicID(callee))?;
            let (short_name, arg_count) = (name.strip_prefix("llvm.")?, types.len() as u32 - 1);
            let is_known =
                |op: &Op| op.is_intrinsic() && !(*op == Op::Copy && self.has_helper_lanes);
            let op = Op::named(short_name).filter(is_known);
            let is_plain = arg_count > 0 && types.iter().all(|ty| ty.is_int() || ty.is_float());
            if op.is_none() && !is_plain
                || LLVMGetNumOperandBundles(call) != 0
                || is_musttail(call)
                || !self.reader.can_drop_attributes(call, arg_count)
            {
                return None;
            }
            if let Some(op) = op {
                let is_scalar_only = matches!(op, Op::WithOverflow(_) | Op::PtrMask);
                return (!is_scalar_only || !types[0].is_vector()).then_some(op);
            }
            let declared = self.reader.at([callee], LLVMAttributeFunctionIndex);
            if !declared.has("memory(none)")
                || !declared.has("speculatable")
                || declared.has("convergent")
                || (1..=arg_count).any(|at| self.reader.at([callee], at).has("immarg"))
            {
                return None;
            }
            let is_exact = LLVMGetMetadata(call, self.fpmath).is_null();
            if let Some(index) = PureId::KNOWN.iter().position(|it| is_exact && *it == short_name) {
                return Some(Op::Pure(PureId::new(index)));
            }
            let maker = match is_among(short_name, LANEWISE_INTRINSICS) {
                true => PureMaker::Overloaded(LLVMGetIntrinsicID(callee)),
                false => PureMaker::Callee(callee),
            };
            Some(self.pure(call, &name, maker))
        }
    }

    unsafe fn pure(&mut self, inst: LLVMValueRef, name: &str, maker: PureMaker) -> Op {
        // SAFETY: the verifier has checked that `!fpmath` holds a float.
        unsafe {
            let Interner { tables, handles, .. } = &mut self.interner;
            let fpmath = LLVMGetMetadata(inst, self.fpmath);
            let id = position_or_push(&mut handles.pure_ops, (maker, fpmath));
            if id == tables.pure_ops.next_idx() {
                let ulps = metadata_operands(inst, self.fpmath).pop();
                let accuracy = ulps.map(|ulps| LLVMConstRealGetDouble(ulps, &mut 0) as f32);
                let lanewise = !matches!(maker, PureMaker::Callee(_));
                tables.pure_ops.push(PureOp { name: name.into(), lanewise, accuracy });
            }
            Op::Pure(id)
        }
    }

    unsafe fn gep(&mut self, inst: LLVMValueRef) -> Option<GepId> {
        let layout = self.interner.pointers.layout;
        // SAFETY: the verifier has checked the indices against the type that they step through.
        unsafe {
            let source = LLVMGetGEPSourceElementType(inst);
            if is_scalable(source) {
                return None;
            }
            let (mut inner, mut steps) = (source, Vec::new());
            for slot in 1..LLVMGetNumOperands(inst) as u32 {
                match LLVMGetTypeKind(inner) {
                    _ if slot == 1 => {}
                    LLVMTypeKind::LLVMArrayTypeKind => inner = LLVMGetElementType(inner),
                    // Lanes lie closer than an array's elements where those would be padded.
                    LLVMTypeKind::LLVMVectorTypeKind => {
                        inner = LLVMGetElementType(inner);
                        let bits = LLVMSizeOfTypeInBits(layout, inner);
                        (bits == 8 * LLVMABISizeOfType(layout, inner)).then_some(())?;
                    }
                    LLVMTypeKind::LLVMStructTypeKind => {
                        let index = int_value(LLVMGetOperand(inst, slot))? as u32;
                        let offset = LLVMOffsetOfElement(layout, inner, index);
                        steps.push(GepStep::Field { index, offset });
                        inner = LLVMStructGetTypeAtIndex(inner, index);
                        continue;
                    }
                    _ => return None,
                }
                steps.push(GepStep::Index { stride: LLVMABISizeOfType(layout, inner) });
            }
            Some(self.interner.gep(source, steps))
        }
    }

    unsafe fn effect(&mut self, inst: LLVMValueRef) -> Op {
        use LLVMOpcode::*;
        let mut effect = Effect::default();
        // SAFETY: each getter is called on the kind of instruction that it is for.
        unsafe {
            if matches!(opcode(inst), LLVMCall | LLVMInvoke | LLVMCallBr) {
                let callee = direct_callee(inst);
                effect.attributes = self.reader.of_call(inst, callee);
                if LLVMGetNumOperandBundles(inst) != 0 {
                    // A bundle may stand for accesses that the callee knows nothing of.
                    effect.attributes.untouched = Untouched::empty();
                }
                if opcode(inst) == LLVMCall && LLVMGetNumOperandBundles(inst) == 0 {
                    effect.convention = Some(self.reader.convention_of(inst));
                }
                effect.intrinsic = callee.and_then(|it| intrinsic_name(LLVMGetIntrinsicID(it)));
            }
            if opcode(inst) == LLVMAlloca {
                let each = self.interner.pointers.size_of(LLVMGetAllocatedType(inst));
                let count = int_value(LLVMGetOperand(inst, 0)).and_then(|it| it.try_into().ok());
                let size = each.zip(count).and_then(|(each, count)| each.checked_mul(count));
                effect.extent =
                    size.map(|size| Extent { size, align: LLVMGetAlignment(inst).into() });
            }
            let intrinsic = effect.intrinsic.as_deref();
            effect.must_return =
                is_musttail(inst) || intrinsic == Some("llvm.experimental.deoptimize");
            effect.kind = match (opcode(inst), intrinsic) {
                (LLVMCall, Some("llvm.assume")) => EffectKind::Assume,
                (LLVMCall, Some("llvm.experimental.convergence.entry")) => EffectKind::Pad,
                (LLVMCall, Some("llvm.experimental.convergence.loop")) => EffectKind::Pad,
                (LLVMCall, Some(name)) if is_among(name, MARKERS) => EffectKind::Marker,
                (LLVMCall, _) => EffectKind::Call,
                (LLVMInvoke | LLVMCallBr, _) => EffectKind::Invoke,
                (LLVMAlloca, _) => EffectKind::Alloca,
                (LLVMAtomicRMW | LLVMAtomicCmpXchg, _) => EffectKind::Atomic,
                (LLVMLandingPad | LLVMCatchPad | LLVMCleanupPad, _) => EffectKind::Pad,
                (LLVMFence | LLVMVAArg | LLVMUserOp1, _) => EffectKind::Other,
                _ if !LLVMIsATerminatorInst(inst).is_null() => EffectKind::Other,
                _ => EffectKind::Computation,
            };
        }
        Op::Effect(EffectOp::Other(self.interner.tables.effects.push(effect)))
    }
}

fn position_or_push<I: Idx, T: PartialEq>(items: &mut IndexVec<I, T>, item: T) -> I {
    items.position(|other| *other == item).unwrap_or_else(|| items.push(item))
}

fn is_musttail(inst: LLVMValueRef) -> bool {
    // SAFETY: only a call is asked for its kind.
    opcode(inst) == LLVMOpcode::LLVMCall
        && unsafe { LLVMGetTailCallKind(inst) } == LLVMTailCallKind::LLVMTailCallKindMustTail
}

unsafe fn access_of(inst: LLVMValueRef) -> Access {
    // SAFETY: `inst` is a load or a store, and only an atomic one is asked for its scope.
    unsafe {
        let ordering = LLVMGetOrdering(inst);
        let ordering = ORDERINGS.iter().find(|entry| entry.0 == ordering);
        let atomic = ordering.map(|entry| (entry.1, LLVMGetAtomicSyncScopeID(inst) as u8));
        Access { align: LLVMGetAlignment(inst), volatile: LLVMGetVolatile(inst) != 0, atomic }
    }
}

unsafe fn path_of(inst: LLVMValueRef) -> Option<Path> {
    // SAFETY: `inst` is an extractvalue or insertvalue, which has at least one index.
    let indices = unsafe {
        std::slice::from_raw_parts(LLVMGetIndices(inst), LLVMGetNumIndices(inst) as usize)
    };
    Path::new(&indices.iter().map(|&index| index.try_into().ok()).collect::<Option<Vec<u16>>>()?)
}

pub(super) unsafe fn flags_of(inst: LLVMValueRef, op: Op) -> Flags {
    let flag = |set: LLVMBool, flag: Flags| if set != 0 { flag } else { Flags::NONE };
    // SAFETY: each getter is called on the kind of instruction that it is for.
    unsafe {
        match op {
            Op::Add | Op::Sub | Op::Mul | Op::Shl | Op::Trunc => {
                flag(LLVMGetNUW(inst), Flags::NUW) | flag(LLVMGetNSW(inst), Flags::NSW)
            }
            Op::UDiv | Op::SDiv | Op::LShr | Op::AShr => flag(LLVMGetExact(inst), Flags::EXACT),
            Op::Or => flag(LLVMGetIsDisjoint(inst), Flags::DISJOINT),
            Op::ZExt => flag(LLVMGetNNeg(inst), Flags::NNEG),
            // From LLVM 23 on it may have fast-math flags too.
            Op::UiToFp => flag(LLVMGetNNeg(inst), Flags::NNEG) | flags_of(inst, Op::SiToFp),
            Op::ICmp(_) => flag(LLVMGetICmpSameSign(inst), Flags::SAMESIGN),
            Op::Abs | Op::Ctlz | Op::Cttz => {
                flag(LLVMConstIntGetZExtValue(LLVMGetOperand(inst, 1)) as i32, Flags::EDGE_POISON)
            }
            Op::Gep(_) => {
                let set = LLVMGEPGetNoWrapFlags(inst);
                GEP_FLAGS.iter().filter(|entry| set & entry.0 != 0).map(|entry| entry.1).collect()
            }
            Op::Effect(_) => Flags::NONE,
            _ if LLVMCanValueUseFastMathFlags(inst) != 0 => {
                Flags::from_bits_truncate((LLVMGetFastMathFlags(inst) << 8) as u16)
            }
            _ => Flags::NONE,
        }
    }
}
