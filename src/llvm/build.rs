//! Makes single LLVM instructions.

use rustc_hash::FxHashMap;

use super::classify::{GEP_FLAGS, ORDERINGS, PLAIN_OPCODES, PREDICATES};
use super::ffi::*;
use super::interner::{Handles, PureMaker};
use crate::ir::{EffectOp, Flags, GepStep, Inst, Op, Path, Tables, Traits, Type};

/// An LLVM instruction builder that is freed on drop.
pub(super) struct Builder {
    pub raw: LLVMBuilderRef,
}

impl Builder {
    pub fn new(context: LLVMContextRef) -> Self {
        // SAFETY: the context is live.
        Self { raw: unsafe { LLVMCreateBuilderInContext(context) } }
    }
}

impl Drop for Builder {
    fn drop(&mut self) {
        // SAFETY: this is the builder's only owner.
        unsafe { LLVMDisposeBuilder(self.raw) }
    }
}

pub(super) struct Factory<'a> {
    pub builder: Builder,
    pub module: LLVMModuleRef,
    pub handles: &'a Handles,
    pub tables: &'a Tables,
    pub traits: &'a Traits,
    /// The C API builds one index at a time, so deeper accesses are cloned from the input's own.
    pub deep_accesses: FxHashMap<(Op, LLVMTypeRef), LLVMValueRef>,
}

impl Factory<'_> {
    /// Builds anything but a phi's entries, a terminator or an opaque effect, at the builder's position.
    /// On constant operands LLVM may return a constant.
    ///
    /// # Safety
    /// `args` are live values of the types that `inst` calls for, and the builder has a position.
    pub unsafe fn build(&self, inst: &Inst, args: &mut Vec<LLVMValueRef>) -> LLVMValueRef {
        // SAFETY: the caller's promise; the stand-in has one use, which it loses before it goes.
        unsafe {
            if !(self.traits.target.may_flush_denormals && inst.op.heeds_denormal_mode()) {
                return self.build_or_fold(inst, args);
            }
            // The builder would fold constants as if denormals counted.
            let first = args[0];
            args[0] = LLVMBuildFreeze(self.builder.raw, first, UNNAMED);
            let built = self.build_or_fold(inst, args);
            LLVMSetOperand(built, 0, first);
            LLVMInstructionEraseFromParent(std::mem::replace(&mut args[0], first));
            built
        }
    }

    unsafe fn build_or_fold(&self, inst: &Inst, args: &mut Vec<LLVMValueRef>) -> LLVMValueRef {
        let builder = self.builder.raw;
        let ty = self.handles.ty(inst.ty);
        // SAFETY: the caller's promise.
        unsafe {
            let built = match inst.op {
                Op::Phi => LLVMBuildPhi(builder, ty, UNNAMED),
                Op::Select => LLVMBuildSelect(builder, args[0], args[1], args[2], UNNAMED),
                Op::Freeze => LLVMBuildFreeze(builder, args[0], UNNAMED),
                Op::FNeg => LLVMBuildFNeg(builder, args[0], UNNAMED),
                Op::ICmp(pred) => {
                    LLVMBuildICmp(builder, PREDICATES[pred as usize].0, args[0], args[1], UNNAMED)
                }
                Op::FCmp(code) => {
                    // The op has LLVM's own encoding, and all sixteen codes are predicates.
                    let pred = std::mem::transmute::<u32, LLVMRealPredicate>((code % 16).into());
                    LLVMBuildFCmp(builder, pred, args[0], args[1], UNNAMED)
                }
                Op::Effect(EffectOp::Load(_)) => LLVMBuildLoad2(builder, ty, args[0], UNNAMED),
                Op::Effect(EffectOp::Store(_)) => LLVMBuildStore(builder, args[0], args[1]),
                Op::ExtractElement => LLVMBuildExtractElement(builder, args[0], args[1], UNNAMED),
                Op::InsertElement => {
                    LLVMBuildInsertElement(builder, args[0], args[1], args[2], UNNAMED)
                }
                Op::ExtractValue(path) | Op::InsertValue(path) => self.field(inst.op, path, args),
                Op::Shuffle(mask) => {
                    let lane = |lane: &Option<u32>| self.int32(*lane);
                    let mut lanes: Vec<_> = mask.iter().map(lane).collect();
                    let mask = LLVMConstVector(lanes.as_mut_ptr(), lanes.len() as u32);
                    LLVMBuildShuffleVector(builder, args[0], args[1], mask, UNNAMED)
                }
                Op::Gep(id) => {
                    let mut variable = args[1..].iter().copied();
                    let index = |step: &GepStep| match *step {
                        GepStep::Index { .. } => variable.next(),
                        GepStep::Field { index, .. } => Some(self.int32(Some(index))),
                    };
                    let mut indices: Vec<_> =
                        self.tables.geps[id].steps.iter().filter_map(index).collect();
                    let flags = GEP_FLAGS.iter().filter(|entry| inst.flags.contains(entry.1));
                    let (source, flags) = (self.handles.gep_types[id], flags.map(|it| it.0).sum());
                    let (start, count) = (indices.as_mut_ptr(), indices.len() as u32);
                    return LLVMBuildGEPWithNoWrapFlags(
                        builder, source, args[0], start, count, UNNAMED, flags,
                    );
                }
                Op::Pure(id) => {
                    let (maker, fpmath) = self.handles.pure_ops[id];
                    let built = match maker {
                        PureMaker::Binary(op) => self.plain(op, args, ty),
                        PureMaker::Overloaded(id) => self.call(self.declare(id, &mut [ty]), args),
                        PureMaker::Conversion(id) => {
                            self.call(self.declare(id, &mut [ty, LLVMTypeOf(args[0])]), args)
                        }
                        PureMaker::Reduction(id) => {
                            self.call(self.declare(id, &mut [LLVMTypeOf(args[0])]), args)
                        }
                        PureMaker::Callee(callee) => self.call(callee, args),
                    };
                    if !fpmath.is_null() && !LLVMIsAInstruction(built).is_null() {
                        let kind = metadata_kind(self.handles.context, "fpmath");
                        LLVMSetMetadata(built, kind, fpmath);
                    }
                    built
                }
                op if op.is_intrinsic() => self.intrinsic(inst, args),
                op => self.plain(op, args, ty),
            };
            if !LLVMIsAInstruction(built).is_null() && !args.contains(&built) {
                set_flags(built, inst);
            }
            built
        }
    }

    /// Drops the metadata, the promising attributes and the `tail` mark that `twin` does not share.
    ///
    /// # Safety
    /// Both are live instructions, and if both are calls, they have as many arguments.
    pub unsafe fn intersect(&self, inst: LLVMValueRef, twin: Option<LLVMValueRef>) {
        const PROMISES: [&str; 5] = ["align", "dereferenceable", "nonnull", "noundef", "range"];
        let location = metadata_kind(self.handles.context, "dbg");
        // SAFETY: the caller's promise; only calls are asked for their attributes.
        unsafe {
            for kind in metadata_kinds(inst).into_iter().filter(|&kind| kind != location) {
                if twin
                    .is_none_or(|twin| LLVMGetMetadata(twin, kind) != LLVMGetMetadata(inst, kind))
                {
                    LLVMSetMetadata(inst, kind, std::ptr::null_mut());
                }
            }
            let are_calls = |&twin: &_| [inst, twin].map(opcode) == [LLVMOpcode::LLVMCall; 2];
            let Some(twin) = twin.filter(are_calls) else { return };
            if LLVMGetTailCallKind(inst) != LLVMGetTailCallKind(twin) {
                LLVMSetTailCallKind(inst, LLVMTailCallKind::LLVMTailCallKindNone);
            }
            for name in PROMISES {
                let kind = LLVMGetEnumAttributeKindForName(name.as_ptr().cast(), name.len());
                for index in 0..=LLVMGetNumArgOperands(inst) {
                    let [own, its] =
                        [inst, twin].map(|it| LLVMGetCallSiteEnumAttribute(it, index, kind));
                    if own != its {
                        LLVMRemoveCallSiteEnumAttribute(inst, index, kind);
                    }
                }
            }
        }
    }

    /// A constant of type `i32`; `None` is poison.
    pub fn int32(&self, value: Option<u32>) -> LLVMValueRef {
        self.handles.constant(value.map_or(Op::Poison, |it| Op::int(it.into())), Type::int(32))
    }

    unsafe fn plain(&self, op: Op, args: &[LLVMValueRef], ty: LLVMTypeRef) -> LLVMValueRef {
        let entry = PLAIN_OPCODES.iter().find(|entry| entry.1 == op);
        let opcode = entry.expect("opaque effects are never made anew").0;
        // SAFETY: the plain ops with one operand are casts, and the others are binary.
        unsafe {
            match *args {
                [operand] => LLVMBuildCast(self.builder.raw, opcode, operand, ty, UNNAMED),
                _ => LLVMBuildBinOp(self.builder.raw, opcode, args[0], args[1], UNNAMED),
            }
        }
    }

    unsafe fn intrinsic(&self, inst: &Inst, args: &mut Vec<LLVMValueRef>) -> LLVMValueRef {
        let name = format!("llvm.{}", inst.op.name());
        // SAFETY: each of these intrinsics is overloaded on the types that are passed for it.
        unsafe {
            let mut overloads = vec![LLVMTypeOf(args[0])];
            match inst.op {
                Op::UCmp | Op::SCmp => overloads.insert(0, self.handles.ty(inst.ty)),
                Op::PtrMask => overloads.push(LLVMTypeOf(args[1])),
                Op::Abs | Op::Ctlz | Op::Cttz => {
                    let is_poison = Op::int(inst.flags.contains(Flags::EDGE_POISON).into());
                    args.push(self.handles.constant(is_poison, Type::BOOL));
                }
                _ => {}
            }
            let id = LLVMLookupIntrinsicID(name.as_ptr().cast(), name.len());
            self.call(self.declare(id, &mut overloads), args)
        }
    }

    unsafe fn declare(&self, id: u32, types: &mut [LLVMTypeRef]) -> LLVMValueRef {
        // SAFETY: the intrinsic `id` is overloaded on these types.
        unsafe { LLVMGetIntrinsicDeclaration(self.module, id, types.as_mut_ptr(), types.len()) }
    }

    unsafe fn call(&self, callee: LLVMValueRef, args: &mut [LLVMValueRef]) -> LLVMValueRef {
        const STRICT: &str = "strictfp";
        // SAFETY: `callee` is a function that takes these arguments.
        unsafe {
            let (ty, count) = (LLVMGlobalGetValueType(callee), args.len() as u32);
            let call =
                LLVMBuildCall2(self.builder.raw, ty, callee, args.as_mut_ptr(), count, UNNAMED);
            if self.traits.strict_floats {
                let kind = LLVMGetEnumAttributeKindForName(STRICT.as_ptr().cast(), STRICT.len());
                let strict = LLVMCreateEnumAttribute(self.handles.context, kind, 0);
                LLVMAddCallSiteAttribute(call, LLVMAttributeFunctionIndex, strict);
            }
            call
        }
    }

    unsafe fn field(&self, op: Op, path: Path, args: &[LLVMValueRef]) -> LLVMValueRef {
        let builder = self.builder.raw;
        // SAFETY: the path is valid for the aggregate, and a template has the same types.
        unsafe {
            if let Some(&template) = self.deep_accesses.get(&(op, LLVMTypeOf(args[0]))) {
                let copy = LLVMInstructionClone(template);
                (0..).zip(args).for_each(|(slot, &arg)| LLVMSetOperand(copy, slot, arg));
                LLVMInsertIntoBuilderWithName(builder, copy, UNNAMED);
                return copy;
            }
            let steps = path.indices().len() - usize::from(args.len() == 2);
            let mut parts = vec![args[0]];
            for &index in &path.indices()[..steps] {
                let outer = parts[parts.len() - 1];
                parts.push(LLVMBuildExtractValue(builder, outer, index.into(), UNNAMED));
            }
            let Some(&field) = args.get(1) else { return parts[steps] };
            let levels = parts.iter().zip(path.indices()).rev();
            levels.fold(field, |inner, (&outer, &index)| {
                LLVMBuildInsertValue(builder, outer, inner, index.into(), UNNAMED)
            })
        }
    }
}

/// Gives a new instruction the flags of `model`, and its way of accessing memory.
unsafe fn set_flags(inst: LLVMValueRef, model: &Inst) {
    let flags = model.flags;
    type Setter = unsafe fn(LLVMValueRef, LLVMBool);
    let setters: [(Flags, Setter); 6] = [
        (Flags::NUW, LLVMSetNUW),
        (Flags::NSW, LLVMSetNSW),
        (Flags::EXACT, LLVMSetExact),
        (Flags::DISJOINT, LLVMSetIsDisjoint),
        (Flags::NNEG, LLVMSetNNeg),
        (Flags::SAMESIGN, LLVMSetICmpSameSign),
    ];
    // SAFETY: lifting and the rule checker give each op only the flags that it can have.
    unsafe {
        setters.iter().filter(|entry| flags.contains(entry.0)).for_each(|entry| entry.1(inst, 1));
        if flags.intersects(Flags::FAST_MATH) && LLVMCanValueUseFastMathFlags(inst) != 0 {
            LLVMSetFastMathFlags(inst, (flags.bits() >> 8).into());
        }
        let Some(access) = model.op.as_access() else { return };
        LLVMSetAlignment(inst, access.align.max(1));
        LLVMSetVolatile(inst, access.volatile.into());
        if let Some((ordering, scope)) = access.atomic {
            LLVMSetOrdering(inst, ORDERINGS[ordering as usize].0);
            LLVMSetAtomicSyncScopeID(inst, scope.into());
        }
    }
}
