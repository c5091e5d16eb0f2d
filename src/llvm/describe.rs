//! Lifts functions together with all that the validator must know of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use sha2::{Digest, Sha256};

use super::api::*;
use super::classify::{PLAIN_OPCODES, direct_callee, flags_of};
use super::hints::Holder;
use super::lift::{instructions, successors};
use super::listing::{Body, Listing, Tokens, attachments, tokens};
use super::module::name_of;
use super::promises::{PromiseReader, conduct};
use super::understood::{ACCESS_METADATA, grasp_of_function_attribute, is_among};
use super::{Binding, Format, Module};
use crate::ir::{
    ConstantDescription, Described, EffectKind, Flags, Function, GepId, Grasp, Inst, Metadata, Op,
    Pred, Type, ValueDescription,
};

/// The attributes that give every float op of a function a flag.
const FLOAT_ATTRIBUTES: [(&str, Flags); 3] = [
    (r#""no-nans-fp-math"="true""#, Flags::NNAN),
    (r#""no-infs-fp-math"="true""#, Flags::NINF),
    (r#""no-signed-zeros-fp-math"="true""#, Flags::NSZ),
];

impl Module {
    /// Lifts and describes each function that has a body, in the module's order.
    pub fn lift_described(&self) -> Vec<Described> {
        let text = self.text();
        let listing = Listing::new(&text);
        let mut describer = Describer::new(self, &listing);
        // SAFETY: each binding is of this module, which is verified and does not change meanwhile.
        let describe =
            |((function, binding), body)| unsafe { describer.function(function, &binding, body) };
        self.lift().into_iter().zip(&listing.bodies).map(describe).collect()
    }

    /// All that the module holds beside its code, by name. A declaration starts with `declare`.
    pub fn outline(&self) -> BTreeMap<String, String> {
        let text = self.text();
        let listing = Listing::new(&text);
        let (describer, mut outline) = (Describer::new(self, &listing), listing.outline());
        for variable in self.variables() {
            // SAFETY: the variable is live, and only an initializer that exists is read.
            let (name, first) = unsafe {
                let first = Some(LLVMGetInitializer(variable)).filter(|first| !first.is_null());
                (describer.global_name(variable), first.map(|first| describer.constant_text(first)))
            };
            outline.entry(name).or_default().extend(first);
        }
        outline
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.write(Format::Text)).into_owned()
    }

    fn variables(&self) -> impl Iterator<Item = LLVMValueRef> {
        // SAFETY: the module is live, and its list of variables does not change during the walk.
        unsafe { chain(LLVMGetFirstGlobal(self.raw), |variable| LLVMGetNextGlobal(variable)) }
    }

    pub(super) fn functions(&self) -> impl Iterator<Item = LLVMValueRef> {
        // SAFETY: the module is live, and its list of functions does not change during the walk.
        unsafe { chain(LLVMGetFirstFunction(self.raw), |function| LLVMGetNextFunction(function)) }
    }
}

struct Describer<'m> {
    module: &'m Module,
    listing: &'m Listing<'m>,
    reader: PromiseReader,
    named_types: Arc<BTreeMap<String, String>>,
    /// A global without a name is known by its place in the module.
    places: FxHashMap<LLVMValueRef, usize>,
    library_functions: Vec<LLVMValueRef>,
    /// The number of each distinct node that the current function has mentioned.
    identities: FxHashMap<&'m str, u32>,
    obscurity: Option<String>,
}

unsafe fn type_text(ty: LLVMTypeRef) -> String {
    // SAFETY: the type is live.
    unsafe { take_text(LLVMPrintTypeToString(ty)) }
}

impl<'m> Describer<'m> {
    fn new(module: &'m Module, listing: &'m Listing<'m>) -> Self {
        // SAFETY: the globals are live.
        let unnamed = module
            .variables()
            .chain(module.functions())
            .filter(|&global| unsafe { name_of(global) }.is_empty());
        Self {
            module,
            listing,
            reader: PromiseReader::new(module.context),
            named_types: Arc::new(listing.named_types.clone()),
            places: unnamed.zip(0..).collect(),
            library_functions: module.library_functions(),
            identities: FxHashMap::default(),
            obscurity: None,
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
    unsafe fn block_name(&self, block: LLVMBasicBlockRef, function: LLVMValueRef) -> String {
        // SAFETY: the block and its function are live.
        unsafe {
            let earlier = chain(block, |block| LLVMGetPreviousBasicBlock(block));
            format!("block {} of {}", earlier.count(), self.global_name(function))
        }
    }

    unsafe fn constant_text(&self, raw: LLVMValueRef) -> String {
        use LLVMValueKind::*;
        // SAFETY: each getter is called on the kind of constant that it is for.
        unsafe {
            match LLVMGetValueKind(raw) {
                LLVMBlockAddressValueKind => self.block_name(
                    LLVMGetBlockAddressBasicBlock(raw),
                    LLVMGetBlockAddressFunction(raw),
                ),
                // The signature of the call has it.
                LLVMMetadataAsValueValueKind => "metadata".into(),
                // The printed form has the types and flags, but no block's place.
                LLVMConstantExprValueKind => {
                    let parts = (0..LLVMGetNumOperands(raw) as u32)
                        .map(|slot| self.constant_text(LLVMGetOperand(raw, slot)));
                    let blocks: String = parts.filter(|part| part.contains("block ")).collect();
                    take_text(LLVMPrintValueToString(raw)) + &blocks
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

    unsafe fn function(
        &mut self,
        mut function: Function,
        binding: &Binding,
        body: &'m Body<'m>,
    ) -> Described {
        let raw = binding.function;
        let attributes =
            self.reader.attributes([Holder::Function(raw, LLVMAttributeFunctionIndex)]);
        let has = |wanted: &str| attributes.iter().any(|text| text == wanted);
        self.identities.clear();
        self.obscurity = has("naked").then(|| "the attribute naked".into());
        let implied = FLOAT_ATTRIBUTES.iter().filter(|entry| has(entry.0)).map(|entry| entry.1);
        imply_flags(&mut function, implied.collect());
        // SAFETY: the binding's handles are live, and each is of the kind that its op says.
        unsafe {
            let all = binding.all_blocks().into_iter().flat_map(|block| instructions(block));
            let printed: FxHashMap<LLVMValueRef, &Tokens> = all.zip(&body.instructions).collect();
            let describe = |(inst, value): (&Inst, &LLVMValueRef)| {
                let tokens = printed.get(value).map_or(&[][..], |tokens| tokens);
                self.value(&function, raw, inst, *value, tokens)
            };
            let values: Vec<_> =
                function.values.iter().zip(&binding.values).map(describe).collect();
            let ty = LLVMGlobalGetValueType(raw);
            let result = function.insts().find(|&value| function[value].op == Op::Return);
            let result = result.and_then(|value| function[value].args.first());
            let result_type = result.map_or(Type::VOID, |&value| function[value].ty);
            // Whether the address is significant says nothing of the body.
            let trailer: Tokens = (body.trailer().iter().copied())
                .filter(|word| !is_among(word, "unnamed_addr local_unnamed_addr"))
                .collect();
            let signature = [
                type_text(ty),
                LLVMGetFunctionCallConv(raw).to_string(),
                self.listing.spell(&trailer).text,
                self.module.triple(),
                self.module.data_layout(),
            ];
            Described {
                signature: signature.join(" "),
                fingerprint: self.fingerprint(body, &values),
                obscurity: self.obscurity.take(),
                named_types: self.named_types.clone(),
                conduct: conduct(&attributes),
                big_endian: function.traits.big_endian,
                null_is_invalid: !has("null_pointer_is_valid"),
                may_flush_denormals: attributes.iter().any(|text| {
                    text.contains("denormal")
                        && ["sign", "zero", "dynamic"].iter().any(|mode| text.contains(mode))
                }),
                result: (self.reader)
                    .promises([Holder::Function(raw, LLVMAttributeReturnIndex)], result_type),
                values,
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

    fn fingerprint(&self, body: &'m Body<'m>, values: &[ValueDescription]) -> [u8; 32] {
        let mut all = body.nameless_header();
        all.extend(body.instructions.iter().flatten());
        let mut hash = Sha256::new_with_prefix(self.listing.spell(&all).text);
        hash.update(format!("{:?}", body.labels));
        for ValueDescription { signature, result, operands, .. } in values {
            hash.update(format!("{signature} {result:?} {operands:?}"));
        }
        hash.finalize().into()
    }

    unsafe fn constant(&self, raw: LLVMValueRef) -> ConstantDescription {
        use LLVMLinkage::LLVMExternalLinkage;
        // SAFETY: each getter is called on the kind of constant that it is for.
        unsafe {
            let (text, is_global) = (self.constant_text(raw), !LLVMIsAGlobalObject(raw).is_null());
            let size = match () {
                _ if !is_global || LLVMGetLinkage(raw) != LLVMExternalLinkage => None,
                _ if self.listing.has_absolute_symbols => None,
                _ if !LLVMIsAFunction(raw).is_null() => Some(0),
                _ if LLVMIsAGlobalVariable(raw).is_null() || LLVMIsGlobalConstant(raw) != 0 => None,
                _ => Some(LLVMGlobalGetValueType(raw))
                    .filter(|&ty| LLVMTypeIsSized(ty) != 0)
                    .map(|ty| LLVMABISizeOfType(LLVMGetModuleDataLayout(self.module.raw), ty)),
            };
            let holds_undef = !is_global && tokens(&text).contains(&"undef");
            ConstantDescription { text, is_global, size, holds_undef }
        }
    }

    fn metadata(&mut self, tokens: &[&'m str]) -> Metadata {
        let spelling = self.listing.spell(tokens);
        let number = |node| {
            let next = self.identities.len() as u32;
            *self.identities.entry(node).or_insert(next)
        };
        let identities = spelling.distinct_nodes.into_iter().map(number).collect();
        Metadata { text: spelling.text, identities }
    }

    /// `owner` is the function that `function` was lifted from, and `tokens` are those of `raw`.
    unsafe fn value(
        &mut self,
        function: &Function,
        owner: LLVMValueRef,
        inst: &Inst,
        raw: LLVMValueRef,
        tokens: &[&'m str],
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
                about.result = self.reader.promises([Holder::Function(owner, index + 1)], inst.ty);
                return about;
            }
            let opcode = LLVMGetInstructionOpcode(raw);
            if matches!(opcode, LLVMCall | LLVMInvoke | LLVMCallBr) {
                self.call(&mut about, function, inst, raw, tokens);
            }
            self.attachments(&mut about, function, inst, raw, tokens);
            if matches!(opcode, LLVMLoad | LLVMStore) {
                about.align = LLVMGetAlignment(raw).into();
                about.volatile = LLVMGetVolatile(raw) != 0 && LLVMIsAtomic(raw) == 0;
            }
            if opcode == LLVMUserOp1 {
                self.obscurity = Some("an instruction of a later LLVM".into());
            }
            if opcode == LLVMIndirectBr {
                let targets = successors(LLVMGetInstructionParent(raw));
                about.signature.extend(targets.map(|block| self.block_name(block, owner)));
            }
            if has_signature(function, inst) {
                // Lifted types do not tell how their fields are laid out.
                let operands =
                    (0..LLVMGetNumOperands(raw) as u32).map(|at| LLVMGetOperand(raw, at));
                let types: Vec<String> =
                    operands.chain([raw]).map(|value| type_text(LLVMTypeOf(value))).collect();
                let unmodelled: Vec<_> = (about.operands.iter().chain([&about.result]))
                    .map(|promises| (&promises.passing, &promises.other, promises.dereferenceable))
                    .collect();
                let details = details(raw, opcode, tokens);
                about.signature += &format!(" {opcode:?} {details} {types:?} {unmodelled:?}");
            }
        }
        about
    }

    unsafe fn attachments(
        &mut self,
        about: &mut ValueDescription,
        function: &Function,
        inst: &Inst,
        raw: LLVMValueRef,
        tokens: &[&'m str],
    ) {
        let mut attached: Vec<(&str, &str)> = attachments(tokens).collect();
        attached.sort_unstable();
        for (kind, node) in attached {
            match (kind, inst.op) {
                ("llvm.loop", _) => {
                    let promises = self.listing.loop_promises(node).into_iter();
                    about.loop_promises = promises.map(|node| self.metadata(&[node])).collect();
                }
                ("fpmath", Op::Pure(_)) => {}
                // SAFETY: `raw` is the instruction that `inst` was lifted from.
                _ if unsafe { self.reader.add_metadata(&mut about.result, raw, inst.ty, kind) } => {
                }
                _ if has_signature(function, inst) => {
                    let Metadata { text, identities } = self.metadata(&[node]);
                    about.result.other += &format!("!{kind} {text}");
                    about.identities.extend(identities);
                }
                _ if is_among(kind, ACCESS_METADATA) => {}
                _ => self.obscurity = Some(format!("the metadata !{kind}")),
            }
        }
    }

    unsafe fn call(
        &mut self,
        about: &mut ValueDescription,
        function: &Function,
        inst: &Inst,
        call: LLVMValueRef,
        tokens: &[&'m str],
    ) {
        // SAFETY: `call` is a call of some kind; each bundle is a copy, and is freed here.
        unsafe {
            let callee = direct_callee(call);
            let declared = |index| callee.map(|callee| Holder::Function(callee, index));
            let holders = |index| declared(index).into_iter().chain([Holder::Call(call, index)]);
            let attributes = self.reader.attributes(holders(LLVMAttributeFunctionIndex));
            about.conduct = conduct(&attributes);
            about.result = self.reader.promises(holders(LLVMAttributeReturnIndex), inst.ty);
            about.operands = (1..=LLVMGetNumArgOperands(call))
                .zip(&inst.args)
                .map(|(index, &arg)| self.reader.promises(holders(index), function[arg].ty))
                .collect();
            let convention = LLVMGetInstructionCallConv(call);
            let is_as_declared =
                callee.is_some_and(|callee| LLVMGetFunctionCallConv(callee) == convention);
            if !has_signature(function, inst) {
                let own = self.reader.attributes(declared(LLVMAttributeFunctionIndex));
                let matters = |text: &&String| {
                    *text == "noreturn" || grasp_of_function_attribute(text) == Grasp::Unknown
                };
                let odd = attributes.iter().filter(matters).find(|text| !own.contains(text));
                let odd = odd.cloned().or((!is_as_declared).then(|| "the convention".into()));
                if let Some(odd) = odd {
                    self.obscurity = Some(format!("{odd} on a call of an intrinsic"));
                }
                return;
            }
            let may_do_anything = callee.is_some_and(|callee| {
                LLVMIsDeclaration(callee) != 0
                    && LLVMGetIntrinsicID(callee) == 0
                    && !self.library_functions.contains(&callee)
            });
            if !may_do_anything || !is_as_declared || LLVMGetNumOperandBundles(call) > 0 {
                about.conduct.grasp = about.conduct.grasp.max(Grasp::Partial);
            }
            let ty = type_text(LLVMGetCalledFunctionType(call));
            about.signature = format!("{ty} {convention} {is_as_declared} {attributes:?}");
            for index in 0..LLVMGetNumOperandBundles(call) {
                let bundle = LLVMGetOperandBundleAtIndex(call, index);
                let tag = counted_bytes(|length| LLVMGetOperandBundleTag(bundle, length));
                about.signature += &format!(" {tag:?} {}", LLVMGetNumOperandBundleArgs(bundle));
                LLVMDisposeOperandBundle(bundle);
            }
        }
        for pair in tokens.windows(2).filter(|pair| pair[0] == "metadata") {
            if !pair[1].starts_with('!') || pair[1].starts_with("!DI") {
                self.obscurity = Some("a value that is passed as metadata".into());
            }
            let Metadata { text, identities } = self.metadata(&pair[1..]);
            about.signature += &text;
            about.identities.extend(identities);
        }
    }
}

/// Whether the validator pairs an instruction with one like it, for want of knowing what it does.
fn has_signature(function: &Function, inst: &Inst) -> bool {
    let Op::Effect(id) = inst.op else { return false };
    function.tables.effects[id.index()].kind != EffectKind::Assume || inst.args.len() != 2
}

fn imply_flags(function: &mut Function, flags: Flags) {
    use Op::*;
    for inst in &mut function.values {
        let is_arithmetic = matches!(inst.op, FAdd | FSub | FMul | FDiv | FRem | Pure(_));
        if is_arithmetic && inst.ty.is_float() || matches!(inst.op, FCmp(_)) {
            inst.flags |= flags;
        }
    }
}

/// What an instruction holds beside its operands, attributes and metadata.
unsafe fn details(inst: LLVMValueRef, opcode: LLVMOpcode, tokens: &[&str]) -> String {
    use LLVMOpcode::*;
    // SAFETY: each getter is called on the kind of instruction that it is for.
    unsafe {
        let access = || (LLVMGetAlignment(inst), LLVMGetVolatile(inst));
        let scope = || tokens.iter().skip_while(|&&token| token != "syncscope").nth(2);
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
                let uses = ["inalloca", "swifterror"].map(|word| tokens.contains(&word));
                let ty = type_text(LLVMGetAllocatedType(inst));
                format!("{ty} {} {uses:?}", LLVMGetAlignment(inst))
            }
            LLVMCall => format!("{:?} {}", LLVMGetTailCallKind(inst), flags(Op::FNeg)),
            LLVMCatchSwitch | LLVMCleanupRet => {
                format!("{} {}", LLVMGetNumSuccessors(inst), tokens.contains(&"caller"))
            }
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
