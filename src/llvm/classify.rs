//! Decides which op an LLVM instruction is.

use rustc_hash::FxHashMap;

use super::api::*;
use super::attributes::Harmless;
use super::guarantees::Guarantees;
use super::hints::{Holder, attribute_kind, metadata_kind, metadata_operands};
use super::interner::{Interner, PureMaker, int_value};
use crate::ir::{
    Effect, EffectId, EffectKind, Flags, GepId, GepShape, GepStep, MaskId, Op, Path, Pred, PureId,
    PureOp, Type,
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

pub(super) const GEP_FLAGS: [(LLVMGEPNoWrapFlags, Flags); 3] = [
    (llvm_sys::LLVMGEPFlagInBounds, Flags::INBOUNDS),
    (llvm_sys::LLVMGEPFlagNUSW, Flags::NSW),
    (llvm_sys::LLVMGEPFlagNUW, Flags::NUW),
];

const LANEWISE_INTRINSICS: [&str; 27] = [
    "canonicalize",
    "ceil",
    "copysign",
    "cos",
    "exp",
    "exp10",
    "exp2",
    "fabs",
    "floor",
    "fma",
    "fmuladd",
    "log",
    "log10",
    "log2",
    "maximum",
    "maximumnum",
    "maxnum",
    "minimum",
    "minimumnum",
    "minnum",
    "nearbyint",
    "pow",
    "rint",
    "round",
    "roundeven",
    "sin",
    "sqrt",
];

const MARKERS: [&str; 6] = [
    "llvm.lifetime.start",
    "llvm.lifetime.end",
    "llvm.experimental.noalias.scope.decl",
    "llvm.invariant.start",
    "llvm.invariant.end",
    "llvm.donothing",
];

/// An instruction's op and flags, and the operands that are not part of the op.
pub(super) struct Classified {
    pub op: Op,
    pub flags: Flags,
    pub operands: Vec<LLVMValueRef>,
}

pub(super) struct Classifier<'a> {
    pub interner: Interner<'a>,
    strict_floats: bool,
    harmless: &'a Harmless,
    fpmath: u32,
    convergent: u32,
    guarantees: Guarantees,
    geps: FxHashMap<(LLVMTypeRef, GepShape), GepId>,
}

/// The position among LLVM's operands of each operand of `op`.
pub(super) fn operand_slots(inst: LLVMValueRef, op: Op, geps: &[GepShape]) -> Vec<u32> {
    // SAFETY: the instruction is live, and only its own operands are read.
    unsafe {
        let all = 0..LLVMGetNumOperands(inst) as u32;
        match op {
            Op::Gep(id) => {
                let is_index = |&slot: &u32| {
                    slot == 0
                        || matches!(
                            geps[id.index()].steps[slot as usize - 1],
                            GepStep::Index { .. }
                        )
                };
                all.filter(is_index).collect()
            }
            Op::Abs | Op::Ctlz | Op::Cttz | Op::Switch => vec![0],
            Op::Effect(_) | Op::Jump | Op::Branch => {
                all.filter(|&slot| LLVMValueIsBasicBlock(LLVMGetOperand(inst, slot)) == 0).collect()
            }
            _ if LLVMGetInstructionOpcode(inst) == LLVMOpcode::LLVMCall => {
                (0..all.end - 1).collect()
            }
            _ => all.collect(),
        }
    }
}

impl<'a> Classifier<'a> {
    pub fn new(interner: Interner<'a>, harmless: &'a Harmless, strict_floats: bool) -> Self {
        let fpmath = metadata_kind(interner.handles.context, "fpmath");
        let bytes = (interner.handles.gep_types[0], interner.tables.geps[0].clone());
        let geps = FxHashMap::from_iter([(bytes, GepId::BYTES)]);
        let (convergent, guarantees) = (attribute_kind("convergent"), Guarantees::new());
        Self { interner, strict_floats, harmless, fpmath, convergent, guarantees, geps }
    }

    /// # Safety
    /// `inst` is a live instruction of a verified module.
    pub unsafe fn classify(&mut self, inst: LLVMValueRef, ty: Type) -> Classified {
        // SAFETY: the caller's promise.
        unsafe {
            let op = self.understood(inst, ty).unwrap_or_else(|| self.effect(inst));
            let slots = operand_slots(inst, op, &self.interner.tables.geps);
            let operands = slots.into_iter().map(|slot| LLVMGetOperand(inst, slot)).collect();
            Classified { op, flags: flags_of(inst, op), operands }
        }
    }

    unsafe fn understood(&mut self, inst: LLVMValueRef, ty: Type) -> Option<Op> {
        use LLVMOpcode::*;
        // SAFETY: each getter is called on the kind of instruction that it is for.
        unsafe {
            let opcode = LLVMGetInstructionOpcode(inst);
            let first_type = |this: &mut Self| this.interner.type_of(LLVMGetOperand(inst, 0));
            let count = match opcode {
                LLVMPHI => return Some(Op::Phi),
                LLVMRet => return Some(Op::Return),
                LLVMUnreachable => return Some(Op::Unreachable),
                LLVMBr => {
                    return Some(if LLVMGetNumSuccessors(inst) == 2 {
                        Op::Branch
                    } else {
                        Op::Jump
                    });
                }
                LLVMSwitch => return first_type(self).is_int().then_some(Op::Switch),
                LLVMLoad | LLVMStore | LLVMInvoke | LLVMAlloca | LLVMIndirectBr | LLVMCallBr => {
                    return None;
                }
                _ if !self.harmless.covers_metadata(inst) => return None,
                LLVMFreeze => return Some(Op::Freeze),
                LLVMSelect => return first_type(self).is_int().then_some(Op::Select),
                LLVMCall => intrinsic_name(inst).map(|_| LLVMGetNumArgOperands(inst))?,
                _ => LLVMGetNumOperands(inst) as u32,
            };
            let mut types: Vec<Type> =
                (0..count).map(|slot| self.interner.type_of(LLVMGetOperand(inst, slot))).collect();
            types.push(ty);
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
                    let mask: Vec<Option<u32>> =
                        (0..LLVMGetNumMaskElements(inst)).map(lane).collect();
                    Op::Shuffle(MaskId::new(position_or_push(
                        &mut self.interner.tables.masks,
                        mask,
                    )))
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
            let name = intrinsic_name(call)?;
            let short_name = name.strip_prefix("llvm.")?;
            let callee = LLVMGetCalledValue(call);
            let attributes = Holder::Function(callee, LLVMAttributeFunctionIndex);
            if LLVMGetNumOperandBundles(call) != 0
                || is_musttail(call)
                || !self.harmless.covers_attributes(call)
            {
                return None;
            }
            if let Some(op) = Op::named(short_name).filter(|op| op.is_intrinsic()) {
                return (!matches!(op, Op::WithOverflow(_)) || !types[0].is_vector()).then_some(op);
            }
            let reads_nothing = attributes
                .get(attribute_kind("memory"))
                .is_some_and(|memory| LLVMGetEnumAttributeValue(memory) == 0);
            let movable =
                reads_nothing && attributes.has("speculatable") && !attributes.has("convergent");
            let has_immediate =
                (1..types.len() as u32).any(|index| Holder::Function(callee, index).has("immarg"));
            let plain_types =
                types.len() > 1 && types.iter().all(|ty| ty.is_int() || ty.is_float());
            if !movable || has_immediate || !plain_types {
                return None;
            }
            let lanewise = LANEWISE_INTRINSICS.contains(&short_name) || short_name == "trunc";
            let maker = if lanewise {
                PureMaker::Overloaded(LLVMGetIntrinsicID(callee))
            } else {
                PureMaker::Callee(callee)
            };
            Some(self.pure(call, &name, maker))
        }
    }

    unsafe fn pure(&mut self, inst: LLVMValueRef, name: &str, maker: PureMaker) -> Op {
        // SAFETY: the verifier has checked that `!fpmath` holds a float.
        unsafe {
            let index = position_or_push(
                &mut self.interner.handles.pure_ops,
                (maker, LLVMGetMetadata(inst, self.fpmath)),
            );
            if index == self.interner.tables.pure_ops.len() {
                let accuracy = metadata_operands(inst, self.fpmath)
                    .first()
                    .map(|&ulps| LLVMConstRealGetDouble(ulps, &mut 0) as f32);
                let lanewise = !matches!(maker, PureMaker::Callee(_));
                self.interner.tables.pure_ops.push(PureOp {
                    name: name.into(),
                    lanewise,
                    accuracy,
                });
            }
            Op::Pure(PureId::new(index))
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
                    LLVMTypeKind::LLVMStructTypeKind => {
                        let index = int_value(LLVMGetOperand(inst, slot))? as u32;
                        steps.push(GepStep::Field {
                            index,
                            offset: LLVMOffsetOfElement(layout, inner, index),
                        });
                        inner = LLVMStructGetTypeAtIndex(inner, index);
                        continue;
                    }
                    _ => return None,
                }
                steps.push(GepStep::Index { stride: LLVMABISizeOfType(layout, inner) });
            }
            Some(*self.geps.entry((source, GepShape { steps })).or_insert_with_key(|(_, shape)| {
                self.interner.tables.geps.push(shape.clone());
                self.interner.handles.gep_types.push(source);
                GepId::new(self.interner.tables.geps.len() - 1)
            }))
        }
    }

    unsafe fn effect(&mut self, inst: LLVMValueRef) -> Op {
        use LLVMOpcode::*;
        let mut effect = Effect::default();
        // SAFETY: each getter is called on the kind of instruction that it is for.
        unsafe {
            let opcode = LLVMGetInstructionOpcode(inst);
            if matches!(opcode, LLVMCall | LLVMInvoke | LLVMCallBr) {
                effect.intrinsic = intrinsic_name(inst);
                let callee = direct_callee(inst)
                    .map(|callee| Holder::Function(callee, LLVMAttributeFunctionIndex));
                let mut holders =
                    callee.into_iter().chain([Holder::Call(inst, LLVMAttributeFunctionIndex)]);
                effect.convergent = holders.any(|holder| holder.get(self.convergent).is_some());
            }
            if matches!(opcode, LLVMLoad | LLVMStore | LLVMAtomicRMW | LLVMAtomicCmpXchg) {
                effect.ordered = LLVMGetVolatile(inst) != 0 || LLVMIsAtomic(inst) != 0;
            }
            effect.kind = match (opcode, effect.intrinsic.as_deref()) {
                (LLVMCall, Some("llvm.assume")) => EffectKind::Assume,
                (
                    LLVMCall,
                    Some(
                        "llvm.experimental.convergence.entry"
                        | "llvm.experimental.convergence.loop",
                    ),
                ) => EffectKind::Pad,
                (LLVMCall, Some(name)) if MARKERS.contains(&name) => EffectKind::Marker,
                (LLVMCall, _) => EffectKind::Call,
                (LLVMInvoke | LLVMCallBr, _) => EffectKind::Invoke,
                (LLVMLoad, _) => EffectKind::Load,
                (LLVMStore, _) => EffectKind::Store,
                (LLVMAlloca, _) => EffectKind::Alloca,
                (LLVMAtomicRMW | LLVMAtomicCmpXchg, _) => EffectKind::Atomic,
                (LLVMLandingPad | LLVMCatchPad | LLVMCleanupPad, _) => EffectKind::Pad,
                (LLVMFence | LLVMVAArg | LLVMUserOp1, _) => EffectKind::Other,
                _ if !LLVMIsATerminatorInst(inst).is_null() => EffectKind::Other,
                _ => EffectKind::Computation,
            };
            self.guarantees.add_to(&mut effect, inst);
        }
        self.interner.tables.effects.push(effect);
        Op::Effect(EffectId::new(self.interner.tables.effects.len() - 1))
    }
}

fn position_or_push<T: PartialEq>(items: &mut Vec<T>, item: T) -> usize {
    items.iter().position(|other| *other == item).unwrap_or_else(|| {
        items.push(item);
        items.len() - 1
    })
}

/// The function that a call names, if it is called with its own type.
///
/// # Safety
/// `call` is a live call, invoke or callbr.
pub(super) unsafe fn direct_callee(call: LLVMValueRef) -> Option<LLVMValueRef> {
    // SAFETY: the caller's promise.
    unsafe {
        let callee = LLVMIsAFunction(LLVMGetCalledValue(call));
        (!callee.is_null() && LLVMGlobalGetValueType(callee) == LLVMGetCalledFunctionType(call))
            .then_some(callee)
    }
}

/// # Safety
/// `inst` is a live instruction.
pub(super) unsafe fn is_musttail(inst: LLVMValueRef) -> bool {
    // SAFETY: only a call is asked for its kind.
    unsafe {
        LLVMGetInstructionOpcode(inst) == LLVMOpcode::LLVMCall
            && LLVMGetTailCallKind(inst) == LLVMTailCallKind::LLVMTailCallKindMustTail
    }
}

unsafe fn intrinsic_name(call: LLVMValueRef) -> Option<String> {
    // SAFETY: `call` is a call of some kind, and the id is a real intrinsic's.
    unsafe {
        let id = Some(LLVMGetIntrinsicID(direct_callee(call)?)).filter(|&id| id != 0)?;
        String::from_utf8(counted_bytes(|length| LLVMIntrinsicGetName(id, length))).ok()
    }
}

unsafe fn path_of(inst: LLVMValueRef) -> Option<Path> {
    // SAFETY: `inst` is an extractvalue or insertvalue, which has at least one index.
    let indices = unsafe {
        std::slice::from_raw_parts(LLVMGetIndices(inst), LLVMGetNumIndices(inst) as usize)
    };
    Path::new(&indices.iter().map(|&index| index.try_into().ok()).collect::<Option<Vec<u16>>>()?)
}

/// Whether a type's size is unknown until run time; asking for it would abort.
unsafe fn is_scalable(ty: LLVMTypeRef) -> bool {
    use LLVMTypeKind::*;
    // SAFETY: each getter is called on the kind of type that it is for.
    unsafe {
        match LLVMGetTypeKind(ty) {
            LLVMScalableVectorTypeKind | LLVMTargetExtTypeKind => true,
            LLVMArrayTypeKind => is_scalable(LLVMGetElementType(ty)),
            // The fields of a scalable struct are all alike.
            LLVMStructTypeKind => {
                LLVMCountStructElementTypes(ty) > 0 && is_scalable(LLVMStructGetTypeAtIndex(ty, 0))
            }
            _ => false,
        }
    }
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
