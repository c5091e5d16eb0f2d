//! Makes single LLVM instructions.

use rustc_hash::FxHashMap;

use super::api::*;
use super::classify::{GEP_FLAGS, PLAIN_OPCODES, PREDICATES};
use super::hints::{attribute_kind, metadata_kind};
use super::interner::{Handles, PureMaker};
use crate::ir::{Flags, GepStep, Inst, Op, Path, Tables, Traits, Type};

const FLOAT_PREDICATES: [LLVMRealPredicate; 16] = {
    use LLVMRealPredicate::*;
    [
        LLVMRealPredicateFalse,
        LLVMRealOEQ,
        LLVMRealOGT,
        LLVMRealOGE,
        LLVMRealOLT,
        LLVMRealOLE,
        LLVMRealONE,
        LLVMRealORD,
        LLVMRealUNO,
        LLVMRealUEQ,
        LLVMRealUGT,
        LLVMRealUGE,
        LLVMRealULT,
        LLVMRealULE,
        LLVMRealUNE,
        LLVMRealPredicateTrue,
    ]
};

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
    /// Builds anything but a phi's entries, a terminator or an effect, at the builder's position.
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
                Op::FCmp(code) => LLVMBuildFCmp(
                    builder,
                    FLOAT_PREDICATES[usize::from(code)],
                    args[0],
                    args[1],
                    UNNAMED,
                ),
                Op::ExtractElement => LLVMBuildExtractElement(builder, args[0], args[1], UNNAMED),
                Op::InsertElement => {
                    LLVMBuildInsertElement(builder, args[0], args[1], args[2], UNNAMED)
                }
                Op::ExtractValue(path) | Op::InsertValue(path) => self.access(inst.op, path, args),
                Op::Shuffle(id) => {
                    let lane = |lane: &Option<u32>| {
                        self.handles.constant(
                            lane.map_or(Op::Poison, |lane| Op::int(lane.into())),
                            Type::int(32),
                        )
                    };
                    let mut lanes: Vec<_> =
                        self.tables.masks[id.index()].iter().map(lane).collect();
                    let mask = LLVMConstVector(lanes.as_mut_ptr(), lanes.len() as u32);
                    LLVMBuildShuffleVector(builder, args[0], args[1], mask, UNNAMED)
                }
                Op::Gep(id) => {
                    let mut variable = args[1..].iter().copied();
                    let index = |step: &GepStep| match *step {
                        GepStep::Index { .. } => variable.next(),
                        GepStep::Field { index, .. } => {
                            Some(self.handles.constant(Op::int(index.into()), Type::int(32)))
                        }
                    };
                    let mut indices: Vec<_> =
                        self.tables.geps[id.index()].steps.iter().filter_map(index).collect();
                    let flags = GEP_FLAGS
                        .iter()
                        .filter(|entry| inst.flags.contains(entry.1))
                        .map(|entry| entry.0)
                        .sum();
                    let source = self.handles.gep_types[id.index()];
                    return LLVMBuildGEPWithNoWrapFlags(
                        builder,
                        source,
                        args[0],
                        indices.as_mut_ptr(),
                        indices.len() as u32,
                        UNNAMED,
                        flags,
                    );
                }
                Op::Pure(id) => {
                    let (maker, fpmath) = self.handles.pure_ops[id.index()];
                    let built = match maker {
                        PureMaker::Binary(op) => self.plain(op, args, ty),
                        PureMaker::Overloaded(id) => self.call(
                            LLVMGetIntrinsicDeclaration(self.module, id, [ty].as_mut_ptr(), 1),
                            args,
                        ),
                        PureMaker::Callee(callee) => self.call(callee, args),
                    };
                    if !fpmath.is_null() && !LLVMIsAInstruction(built).is_null() {
                        LLVMSetMetadata(
                            built,
                            metadata_kind(self.handles.context, "fpmath"),
                            fpmath,
                        );
                    }
                    built
                }
                op if op.is_intrinsic() => self.intrinsic(inst, args, ty),
                op => self.plain(op, args, ty),
            };
            if !LLVMIsAInstruction(built).is_null() && !args.contains(&built) {
                set_flags(built, inst.flags);
            }
            built
        }
    }

    unsafe fn plain(&self, op: Op, args: &[LLVMValueRef], ty: LLVMTypeRef) -> LLVMValueRef {
        let opcode = PLAIN_OPCODES
            .iter()
            .find(|entry| entry.1 == op)
            .expect("effects are never made anew")
            .0;
        // SAFETY: the plain ops with one operand are casts, and the others are binary.
        unsafe {
            match *args {
                [operand] => LLVMBuildCast(self.builder.raw, opcode, operand, ty, UNNAMED),
                _ => LLVMBuildBinOp(self.builder.raw, opcode, args[0], args[1], UNNAMED),
            }
        }
    }

    unsafe fn intrinsic(
        &self,
        inst: &Inst,
        args: &mut Vec<LLVMValueRef>,
        ty: LLVMTypeRef,
    ) -> LLVMValueRef {
        let name = format!("llvm.{}", inst.op.name());
        // SAFETY: each of these intrinsics is overloaded on the types that are passed for it.
        unsafe {
            let mut overloads = vec![LLVMTypeOf(args[0])];
            match inst.op {
                Op::UCmp | Op::SCmp => overloads.insert(0, ty),
                Op::Abs | Op::Ctlz | Op::Cttz => {
                    args.push(self.handles.constant(
                        Op::int(inst.flags.contains(Flags::EDGE_POISON).into()),
                        Type::BOOL,
                    ));
                }
                _ => {}
            }
            let id = LLVMLookupIntrinsicID(name.as_ptr().cast(), name.len());
            self.call(
                LLVMGetIntrinsicDeclaration(
                    self.module,
                    id,
                    overloads.as_mut_ptr(),
                    overloads.len(),
                ),
                args,
            )
        }
    }

    unsafe fn call(&self, callee: LLVMValueRef, args: &mut [LLVMValueRef]) -> LLVMValueRef {
        // SAFETY: `callee` is a function that takes these arguments.
        unsafe {
            let call = LLVMBuildCall2(
                self.builder.raw,
                LLVMGlobalGetValueType(callee),
                callee,
                args.as_mut_ptr(),
                args.len() as u32,
                UNNAMED,
            );
            if self.traits.strict_floats {
                let kind = attribute_kind("strictfp");
                let strict = LLVMCreateEnumAttribute(self.handles.context, kind, 0);
                LLVMAddCallSiteAttribute(call, LLVMAttributeFunctionIndex, strict);
            }
            call
        }
    }

    unsafe fn access(&self, op: Op, path: Path, args: &[LLVMValueRef]) -> LLVMValueRef {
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
                parts.push(LLVMBuildExtractValue(
                    builder,
                    parts[parts.len() - 1],
                    index.into(),
                    UNNAMED,
                ));
            }
            let Some(&field) = args.get(1) else { return parts[steps] };
            let levels = parts.iter().zip(path.indices()).rev();
            levels.fold(field, |inner, (&outer, &index)| {
                LLVMBuildInsertValue(builder, outer, inner, index.into(), UNNAMED)
            })
        }
    }
}

/// Sets flags on a new instruction, which must be of a kind that can have them.
unsafe fn set_flags(inst: LLVMValueRef, flags: Flags) {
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
    }
}
