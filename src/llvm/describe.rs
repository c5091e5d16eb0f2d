//! Lifts functions together with all that the validator must know of them.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::api::*;
use super::classify::{PLAIN_OPCODES, direct_callee, flags_of};
use super::hints::Holder;
use super::hints::{metadata_kind, metadata_operands};
use super::module::name_of;
use super::promises::PromiseReader;
use super::{Binding, Module};
use crate::ir::{
    Conduct, ConstantDescription, Described, Function, GepId, Inst, Op, Pred, ValueDescription,
};

impl Module {
    /// Lifts and describes each function that has a body, in the module's order.
    pub fn lift_described(&self) -> Vec<Described> {
        let mut describer = Describer::new(self);
        // SAFETY: each binding is of this module, which is verified and does not change meanwhile.
        let describe = |(function, binding)| unsafe { describer.function(function, &binding) };
        self.lift().into_iter().map(describe).collect()
    }

    /// The type and first value of each global variable, and the target of each alias, by name.
    pub fn describe_variables(&self) -> BTreeMap<String, String> {
        let describer = Describer::new(self);
        // SAFETY: the module is live, and only variables are asked for initializers.
        let describe = |variable| unsafe {
            let first = LLVMGetInitializer(variable);
            let content = if first.is_null() {
                type_text(LLVMGlobalGetValueType(variable))
            } else {
                describer.constant_text(first)
            };
            (
                describer.global_name(variable),
                format!("{} {content}", LLVMIsGlobalConstant(variable)),
            )
        };
        // SAFETY: the module is live, and its list of aliases does not change during the walk.
        let aliases = unsafe {
            chain(LLVMGetFirstGlobalAlias(self.raw), |alias| LLVMGetNextGlobalAlias(alias)).map(
                |alias| {
                    (
                        describer.global_name(alias),
                        describer.constant_text(LLVMAliasGetAliasee(alias)),
                    )
                },
            )
        };
        self.variables().map(describe).chain(aliases).collect()
    }

    fn variables(&self) -> impl Iterator<Item = LLVMValueRef> {
        // SAFETY: the module is live, and its list of variables does not change during the walk.
        unsafe { chain(LLVMGetFirstGlobal(self.raw), |variable| LLVMGetNextGlobal(variable)) }
    }
}

struct Describer<'m> {
    module: &'m Module,
    reader: PromiseReader,
    /// A global without a name is known by its place in the module.
    places: FxHashMap<LLVMValueRef, usize>,
}

unsafe fn type_text(ty: LLVMTypeRef) -> String {
    // SAFETY: the type is live.
    unsafe { take_text(LLVMPrintTypeToString(ty)) }
}

fn conduct(attributes: &[String]) -> Conduct {
    let has = |start: &str| attributes.iter().any(|text| text.starts_with(start));
    Conduct {
        limits_memory: has("memory("),
        always_returns: has("willreturn") && has("nounwind"),
        never_returns: has("noreturn"),
    }
}

impl<'m> Describer<'m> {
    fn new(module: &'m Module) -> Self {
        // SAFETY: the module is live, and its list of functions does not change during the walk.
        let functions = unsafe {
            chain(LLVMGetFirstFunction(module.raw), |function| LLVMGetNextFunction(function))
        };
        // SAFETY: the globals are live.
        let unnamed = module
            .variables()
            .chain(functions)
            .filter(|&global| unsafe { name_of(global) }.is_empty());
        Self {
            module,
            reader: PromiseReader::new(module.context),
            places: unnamed.zip(0..).collect(),
        }
    }

    unsafe fn global_name(&self, global: LLVMValueRef) -> String {
        match self.places.get(&global) {
            Some(place) => format!("@<unnamed {place}>"),
            // SAFETY: the global is live.
            None => format!("@{}", unsafe { name_of(global) }),
        }
    }

    /// LLVM would print a block by a number that changes with the instructions before it.
    unsafe fn constant_text(&self, raw: LLVMValueRef) -> String {
        use LLVMValueKind::*;
        // SAFETY: each getter is called on the kind of constant that it is for.
        unsafe {
            match LLVMGetValueKind(raw) {
                LLVMBlockAddressValueKind => {
                    let earlier = chain(LLVMGetBlockAddressBasicBlock(raw), |block| {
                        LLVMGetPreviousBasicBlock(block)
                    });
                    format!(
                        "block {} of {}",
                        earlier.count(),
                        self.global_name(LLVMGetBlockAddressFunction(raw))
                    )
                }
                LLVMConstantArrayValueKind | LLVMConstantStructValueKind => {
                    let parts = (0..LLVMGetNumOperands(raw) as u32)
                        .map(|slot| self.constant_text(LLVMGetOperand(raw, slot)));
                    format!(
                        "{} {{{}}}",
                        type_text(LLVMTypeOf(raw)),
                        parts.collect::<Vec<_>>().join(", ")
                    )
                }
                _ if LLVMIsAGlobalValue(raw).is_null() => take_text(LLVMPrintValueToString(raw)),
                _ => self.global_name(raw),
            }
        }
    }

    unsafe fn function(&mut self, function: Function, binding: &Binding) -> Described {
        let raw = binding.function;
        let attributes =
            self.reader.attributes([Holder::Function(raw, LLVMAttributeFunctionIndex)]);
        let layout = self.module.data_layout();
        // SAFETY: the binding's handles are live, and each is of the kind that its op says.
        unsafe {
            let personality = (LLVMHasPersonalityFn(raw) != 0)
                .then(|| self.constant(LLVMGetPersonalityFn(raw)).text);
            let ty = type_text(LLVMGlobalGetValueType(raw));
            let convention = LLVMGetFunctionCallConv(raw);
            let values = function.values.iter().zip(&binding.values);
            Described {
                signature: format!("{ty} {convention} {attributes:?} {personality:?} {layout}"),
                conduct: conduct(&attributes),
                big_endian: function.traits.big_endian,
                null_is_invalid: !attributes.iter().any(|text| text == "null_pointer_is_valid"),
                may_flush_denormals: attributes.iter().any(|text| {
                    text.contains("denormal")
                        && ["sign", "zero", "dynamic"].iter().any(|mode| text.contains(mode))
                }),
                result: self.reader.promises([Holder::Function(raw, LLVMAttributeReturnIndex)]),
                values: values.map(|(inst, &value)| self.value(raw, inst, value)).collect(),
                constants: binding
                    .handles
                    .constants
                    .iter()
                    .map(|&raw| self.constant(raw))
                    .collect(),
                function,
            }
        }
    }

    unsafe fn constant(&mut self, raw: LLVMValueRef) -> ConstantDescription {
        let mut description = ConstantDescription::default();
        // SAFETY: each getter is called on the kind of constant that it is for.
        unsafe {
            description.text = match LLVMGetValueKind(raw) {
                LLVMValueKind::LLVMMetadataAsValueValueKind => self.reader.digest(raw).to_string(),
                _ => self.constant_text(raw),
            };
            description.is_global = !LLVMIsAGlobalObject(raw).is_null();
            description.is_function = !LLVMIsAFunction(raw).is_null();
            if !LLVMIsAGlobalVariable(raw).is_null() && LLVMIsGlobalConstant(raw) == 0 {
                let (layout, ty) =
                    (LLVMGetModuleDataLayout(self.module.raw), LLVMGlobalGetValueType(raw));
                description.size =
                    (LLVMTypeIsSized(ty) != 0).then(|| LLVMABISizeOfType(layout, ty));
            }
        }
        description
    }

    unsafe fn value(
        &mut self,
        function: LLVMValueRef,
        inst: &Inst,
        raw: LLVMValueRef,
    ) -> ValueDescription {
        use LLVMOpcode::*;
        let mut about = ValueDescription::default();
        if inst.op.is_constant() {
            return about;
        }
        // SAFETY: `raw` is a parameter or an instruction, and each getter suits its opcode.
        unsafe {
            about.name = name_of(raw);
            if let Op::Param(index) = inst.op {
                about.result = self.reader.promises([Holder::Function(function, index + 1)]);
                return about;
            }
            let opcode = LLVMGetInstructionOpcode(raw);
            let is_effect = matches!(inst.op, Op::Effect(_));
            if matches!(opcode, LLVMCall | LLVMInvoke | LLVMCallBr) {
                self.call(&mut about, raw);
            }
            if is_effect || !inst.ty.is_float() && opcode == LLVMCall {
                self.reader.add_metadata(&mut about.result, raw);
            }
            if !LLVMIsATerminatorInst(raw).is_null() {
                // The first operand is the node itself.
                let hints = metadata_operands(raw, metadata_kind(self.module.context, "llvm.loop"));
                about.must_progress = hints.into_iter().skip(1).any(|hint| {
                    !hint.is_null()
                        && take_text(LLVMPrintValueToString(hint))
                            .contains("\"llvm.loop.mustprogress\"")
                });
            }
            if matches!(opcode, LLVMLoad | LLVMStore) {
                about.align = LLVMGetAlignment(raw).into();
                about.volatile = LLVMGetVolatile(raw) != 0 && LLVMIsAtomic(raw) == 0;
            }
            if is_effect {
                let ValueDescription { signature, result, operands, .. } = &about;
                let details = details(raw, opcode);
                about.signature =
                    format!("{opcode:?} {details} {signature} {result:?} {operands:?}");
            }
        }
        about
    }

    unsafe fn call(&mut self, about: &mut ValueDescription, call: LLVMValueRef) {
        // SAFETY: `call` is a call of some kind; each bundle is a copy, and is freed here.
        unsafe {
            let callee = direct_callee(call);
            let holders = |index| {
                callee
                    .map(|callee| Holder::Function(callee, index))
                    .into_iter()
                    .chain([Holder::Call(call, index)])
            };
            let attributes = self.reader.attributes(holders(LLVMAttributeFunctionIndex));
            about.conduct = conduct(&attributes);
            about.result = self.reader.promises(holders(LLVMAttributeReturnIndex));
            about.operands = (1..=LLVMGetNumArgOperands(call))
                .map(|index| self.reader.promises(holders(index)))
                .collect();
            about.calls_external = callee.is_some_and(|callee| {
                LLVMIsDeclaration(callee) != 0 && LLVMGetIntrinsicID(callee) == 0
            });
            let ty = type_text(LLVMGetCalledFunctionType(call));
            about.signature = format!("{ty} {} {attributes:?}", LLVMGetInstructionCallConv(call));
            for index in 0..LLVMGetNumOperandBundles(call) {
                let bundle = LLVMGetOperandBundleAtIndex(call, index);
                let tag = counted_bytes(|length| LLVMGetOperandBundleTag(bundle, length));
                about.signature += &format!(" {tag:?} {}", LLVMGetNumOperandBundleArgs(bundle));
                LLVMDisposeOperandBundle(bundle);
            }
        }
    }
}

/// What an instruction holds beside its operands, attributes and metadata.
unsafe fn details(inst: LLVMValueRef, opcode: LLVMOpcode) -> String {
    use LLVMOpcode::*;
    // SAFETY: each getter is called on the kind of instruction that it is for.
    unsafe {
        let access = || (LLVMGetAlignment(inst), LLVMGetVolatile(inst));
        let scope = || (LLVMIsAtomic(inst) != 0).then(|| LLVMGetAtomicSyncScopeID(inst));
        let flags = |like: Op| flags_of(inst, like).bits();
        match opcode {
            LLVMLoad | LLVMStore => format!("{:?}", (access(), scope(), LLVMGetOrdering(inst))),
            LLVMFence => format!("{:?}", (scope(), LLVMGetOrdering(inst))),
            LLVMAtomicRMW => {
                format!(
                    "{:?}",
                    (access(), scope(), LLVMGetOrdering(inst), LLVMGetAtomicRMWBinOp(inst))
                )
            }
            LLVMAtomicCmpXchg => {
                let orders =
                    (LLVMGetCmpXchgSuccessOrdering(inst), LLVMGetCmpXchgFailureOrdering(inst));
                format!("{:?}", (access(), scope(), orders, LLVMGetWeak(inst)))
            }
            LLVMAlloca => {
                format!("{} {}", type_text(LLVMGetAllocatedType(inst)), LLVMGetAlignment(inst))
            }
            LLVMCall => format!("{:?} {}", LLVMGetTailCallKind(inst), flags(Op::FNeg)),
            LLVMLandingPad => LLVMIsCleanup(inst).to_string(),
            LLVMICmp => format!("{:?} {}", LLVMGetICmpPredicate(inst), flags(Op::ICmp(Pred::Eq))),
            LLVMFCmp => format!("{:?} {}", LLVMGetFCmpPredicate(inst), flags(Op::FNeg)),
            LLVMGetElementPtr => {
                format!(
                    "{} {}",
                    type_text(LLVMGetGEPSourceElementType(inst)),
                    flags(Op::Gep(GepId::BYTES))
                )
            }
            LLVMExtractValue | LLVMInsertValue => {
                format!(
                    "{:?}",
                    std::slice::from_raw_parts(
                        LLVMGetIndices(inst),
                        LLVMGetNumIndices(inst) as usize
                    )
                )
            }
            LLVMShuffleVector => {
                let mask =
                    (0..LLVMGetNumMaskElements(inst)).map(|lane| LLVMGetMaskValue(inst, lane));
                format!("{:?}", mask.collect::<Vec<_>>())
            }
            LLVMSwitch => (1..LLVMGetNumSuccessors(inst))
                .map(|case| take_text(LLVMPrintValueToString(LLVMGetSwitchCaseValue(inst, case))))
                .collect(),
            _ => {
                let plain = PLAIN_OPCODES.iter().find(|entry| entry.0 == opcode);
                flags(plain.map_or(Op::FNeg, |entry| entry.1)).to_string()
            }
        }
    }
}
