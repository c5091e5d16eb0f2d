//! Lifts functions together with all that the validator must know of them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use index_vec::IndexVec;
use itertools::Itertools;
use rustc_hash::FxHashMap;
use sha2::{Digest, Sha256};

use super::attributes::{AttributeReader, AttributeSet};
use super::classify::flags_of;
use super::ffi::*;
use super::globals::{GlobalReader, expression};
use super::lift::successors;
use super::listing::{Body, Canonical, Listing, Tokens, attachments, tokens};
use super::supported::{ACCESS_METADATA, is_among, is_modelled_metadata};
use super::{Binding, Format, Module};
use crate::ir::{
    CallDescription, Callee, ConstantDescription, Described, Flags, Function, InstAttributes,
    Metadata, Op, Support, Value, ValueAttributes, ValueDescription,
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
                (
                    describer.globals.name(variable),
                    first.map(|first| describer.constant_text(first)),
                )
            };
            outline.entry(name).or_default().extend(first);
        }
        outline
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.write(Format::Text)).into_owned()
    }

    pub(super) fn variables(&self) -> impl Iterator<Item = LLVMValueRef> {
        // SAFETY: the module is live, and its list of variables does not change during the walk.
        unsafe { chain(LLVMGetFirstGlobal(self.raw), |variable| LLVMGetNextGlobal(variable)) }
    }
}

struct Describer<'m> {
    module: &'m Module,
    listing: &'m Listing<'m>,
    reader: AttributeReader,
    named_types: Arc<BTreeMap<String, String>>,
    globals: GlobalReader,
    library_functions: Vec<LLVMValueRef>,
    /// The number of each distinct node that the current function has mentioned.
    identities: FxHashMap<&'m str, u32>,
    unsupported: Option<String>,
}

impl<'m> Describer<'m> {
    fn new(module: &'m Module, listing: &'m Listing<'m>) -> Self {
        Self {
            module,
            listing,
            reader: AttributeReader::new(module.context),
            named_types: Arc::new(listing.named_types.clone()),
            globals: GlobalReader::new(module, listing.has_absolute_symbols),
            library_functions: module.library_functions(),
            identities: FxHashMap::default(),
            unsupported: None,
        }
    }

    /// LLVM would print a block by a number that changes with the instructions before it.
    fn block_name(&self, block: LLVMBasicBlockRef, function: LLVMValueRef) -> String {
        let earlier = blocks(function).take_while(|&other| other != block);
        format!("block {} of {}", earlier.count() + 1, self.globals.name(function))
    }

    unsafe fn constant_text(&self, raw: LLVMValueRef) -> String {
        use LLVMValueKind::*;
        // SAFETY: each getter is called on the kind of constant that it is for.
        unsafe {
            let parts = || operands(raw).map(|part| self.constant_text(part));
            match LLVMGetValueKind(raw) {
                LLVMBlockAddressValueKind => self.block_name(
                    LLVMGetBlockAddressBasicBlock(raw),
                    LLVMGetBlockAddressFunction(raw),
                ),
                // The signature of the call has it.
                LLVMMetadataAsValueValueKind => "metadata".into(),
                // The printed form has the types and flags, but no block's place.
                LLVMConstantExprValueKind => {
                    value_text(raw)
                        + &parts().filter(|part| part.contains("block ")).collect::<String>()
                }
                LLVMConstantArrayValueKind | LLVMConstantStructValueKind => {
                    format!("{} {{{}}}", type_text(LLVMTypeOf(raw)), parts().join(", "))
                }
                _ if LLVMIsAGlobalValue(raw).is_null() => value_text(raw),
                _ => self.globals.name(raw),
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
        let attributes = self.reader.at([raw], LLVMAttributeFunctionIndex);
        self.identities.clear();
        self.unsupported = attributes.has("naked").then(|| "the attribute naked".into());
        let implied = FLOAT_ATTRIBUTES.iter().filter(|entry| attributes.has(entry.0));
        imply_flags(&mut function, implied.map(|entry| entry.1).collect());
        let printed: FxHashMap<LLVMValueRef, &Tokens> =
            blocks(raw).flat_map(instructions).zip(&body.instructions).collect();
        // SAFETY: the binding's handles are live, and each is of the kind that its op says.
        unsafe {
            let describe = |(value, &it): (Value, &LLVMValueRef)| match printed.get(&it) {
                Some(tokens) => self.instruction(&mut function, value, [raw, it], tokens),
                None if function[value].op.is_constant() => ValueDescription::default(),
                None => {
                    let slot =
                        if let Op::Param(index) = function[value].op { index + 1 } else { 0 };
                    let size = self.copied_bytes(&[raw], slot);
                    ValueDescription { name: name_of(it), size, ..ValueDescription::default() }
                }
            };
            let values: IndexVec<_, _> = binding.values.iter_enumerated().map(describe).collect();
            // Whether the address is significant says nothing of the body.
            let trailer: Tokens = (body.trailer().iter().copied())
                .filter(|word| !is_among(word, "unnamed_addr local_unnamed_addr"))
                .collect();
            let signature = |trailer: &[&'m str]| {
                let (ty, convention) = (LLVMGlobalGetValueType(raw), LLVMGetFunctionCallConv(raw));
                let (trailer, module) = (self.listing.canonical(trailer).text, self.module);
                let (triple, layout) = (module.triple(), module.data_layout());
                format!("{} {convention} {trailer} {triple} {layout}", type_text(ty))
            };
            let bare: Tokens = trailer.iter().copied().filter(|it| !it.starts_with('#')).collect();
            let (others, support) = unmodelled(&attributes);
            let (signature, interface) = (signature(&trailer), signature(&bare) + &others);
            let constants: IndexVec<_, _> =
                binding.handles.constants.iter().map(|&raw| self.constant(raw)).collect();
            let named = constants.iter().filter_map(|it| Some(it.address.as_ref()?.global.clone()));
            Described {
                signature,
                interface: (interface, support),
                globals: self.globals.reached(named.collect()),
                fingerprint: self.fingerprint(body, &function, &values.raw),
                unsupported: self.unsupported.take(),
                named_types: self.named_types.clone(),
                values,
                constants,
                function,
            }
        }
    }

    fn fingerprint(
        &self,
        body: &Body<'m>,
        function: &Function,
        values: &[ValueDescription],
    ) -> [u8; 32] {
        let mut all = body.nameless_header();
        all.extend(body.instructions.iter().flatten());
        let mut hash = Sha256::new_with_prefix(self.listing.canonical(&all).text);
        hash.update(format!("{:?}", body.labels));
        for (about, inst) in values.iter().zip(&function.values) {
            let InstAttributes { result, operands, .. } = inst.attributes();
            hash.update(format!("{} {result:?} {operands:?}", about.signature));
        }
        hash.finalize().into()
    }

    unsafe fn constant(&mut self, raw: LLVMValueRef) -> ConstantDescription {
        // SAFETY: each getter is called on the kind of constant that it is for.
        unsafe {
            let (text, is_global) = (self.constant_text(raw), !LLVMIsAGlobalObject(raw).is_null());
            let pointer = expression(raw, "ptrtoint").map_or(raw, |_| LLVMGetOperand(raw, 0));
            let holds_undef = !is_global && tokens(&text).contains(&"undef");
            ConstantDescription {
                address: self.globals.address(pointer),
                text,
                is_global,
                holds_undef,
            }
        }
    }

    /// The size of the `byval` that some functions or calls have at one index.
    fn copied_bytes(&mut self, owners: &[LLVMValueRef], index: u32) -> Option<u64> {
        let all = self.reader.at(owners.iter().copied(), index);
        self.globals.pointers.size_of(all.0.iter().find(|it| it.text.starts_with("byval("))?.ty?)
    }

    fn metadata(&mut self, tokens: &[&'m str]) -> Metadata {
        let Canonical { text, distinct_nodes } = self.listing.canonical(tokens);
        let number = |node| {
            let next = self.identities.len() as u32;
            *self.identities.entry(node).or_insert(next)
        };
        Metadata { text, identities: distinct_nodes.into_iter().map(number).collect() }
    }

    /// Makes some metadata part of an effect's signature.
    fn sign(&mut self, about: &mut ValueDescription, label: &str, tokens: &[&'m str]) {
        let Metadata { text, identities } = self.metadata(tokens);
        let text = format!(" !{label} {text}");
        about.signature += &text;
        about.metadata += &text;
        about.identities.extend(identities);
    }

    /// `value` was lifted from `raw`, an instruction of `owner` that is printed as `tokens`.
    unsafe fn instruction(
        &mut self,
        function: &mut Function,
        value: Value,
        [owner, raw]: [LLVMValueRef; 2],
        tokens: &[&'m str],
    ) -> ValueDescription {
        use LLVMOpcode::*;
        let mut about = ValueDescription { name: name_of(raw), ..ValueDescription::default() };
        // The validator pairs such an instruction with one like it, for want of knowing what it does.
        let has_signature = function.effect(value).is_some() && !function.is_plain_assume(value);
        // SAFETY: each getter suits the instruction's opcode.
        unsafe {
            match opcode(raw) {
                LLVMCall | LLVMInvoke | LLVMCallBr if has_signature => {
                    self.call(&mut about, [owner, raw], tokens)
                }
                LLVMCall => {
                    self.check_intrinsic(raw);
                    function[value].attributes =
                        self.reader.of_instruction(function, value, raw, true);
                }
                LLVMLoad => about.layout = self.globals.layout(LLVMTypeOf(raw)),
                LLVMStore => about.layout = self.globals.layout(LLVMTypeOf(LLVMGetOperand(raw, 0))),
                LLVMAlloca if !tokens.iter().any(|it| is_among(it, "inalloca swifterror")) => {
                    about.size = self.globals.pointers.size_of(LLVMGetAllocatedType(raw));
                    about.align = Some(LLVMGetAlignment(raw).into());
                }
                LLVMUserOp1 => self.unsupported = Some("an instruction of a later LLVM".into()),
                LLVMIndirectBr => {
                    let targets = successors(LLVMGetInstructionParent(raw));
                    about.signature.extend(targets.map(|block| self.block_name(block, owner)));
                }
                _ => {}
            }
        }
        let inst = &function[value];
        for (kind, node) in attachments(tokens).sorted_unstable() {
            match (kind, inst.op) {
                ("llvm.loop", _) => {
                    let properties = self.listing.loop_properties(node).into_iter();
                    about.loop_properties = properties.map(|node| self.metadata(&[node])).collect();
                }
                ("fpmath", Op::Pure(_)) => {}
                _ if is_modelled_metadata(kind, opcode(raw) == LLVMLoad, inst.ty) => {}
                _ if has_signature => {
                    self.sign(&mut about, kind, &[node]);
                    about.attachments.push((kind.into(), self.metadata(&[node])));
                    about.has_unmodelled_metadata = true;
                    about.has_unknown_metadata |= !is_among(kind, ACCESS_METADATA);
                }
                _ if is_among(kind, ACCESS_METADATA) => {}
                _ => self.unsupported = Some(format!("the metadata !{kind}")),
            }
        }
        if has_signature {
            let InstAttributes { result, operands, .. } = inst.attributes();
            for (slot, it) in [result].into_iter().chain(operands).enumerate() {
                let ValueAttributes { abi, other, dereferenceable, .. } = it;
                if !abi.is_empty() || !other.is_empty() || *dereferenceable > 0 {
                    about.signature += &format!(" {:?}", (slot, abi, other, dereferenceable));
                }
            }
            // SAFETY: `raw` is a live instruction.
            about.signature += &unsafe { shape(raw, tokens) };
        }
        about
    }

    /// The attributes of a call and its callee, and whether the two have one calling convention.
    unsafe fn as_called(&mut self, call: LLVMValueRef) -> (AttributeSet, bool) {
        // SAFETY: `call` is a call of some kind.
        unsafe {
            let (callee, convention) = (direct_callee(call), LLVMGetInstructionCallConv(call));
            let attributes =
                self.reader.at(callee.into_iter().chain([call]), LLVMAttributeFunctionIndex);
            (attributes, callee.is_some_and(|callee| LLVMGetFunctionCallConv(callee) == convention))
        }
    }

    /// A call of an intrinsic that is modelled must say nothing that changes what it does.
    unsafe fn check_intrinsic(&mut self, call: LLVMValueRef) {
        // SAFETY: `call` is a direct call.
        let (callee, (all, is_as_declared)) =
            unsafe { (direct_callee(call), self.as_called(call)) };
        let declared = self.reader.at(callee, LLVMAttributeFunctionIndex);
        let matters = all.0.iter().filter(|it| {
            it.text == "noreturn" || it.listed.support_on_function == Support::Unknown
        });
        let odd = matters.map(|it| &it.text[..]).filter(|text| !declared.has(text)).min();
        if let Some(odd) = odd.or((!is_as_declared).then_some("the convention")) {
            self.unsupported = Some(format!("{odd} on a call of an intrinsic"));
        }
    }

    unsafe fn call(
        &mut self,
        about: &mut ValueDescription,
        [owner, call]: [LLVMValueRef; 2],
        tokens: &[&'m str],
    ) {
        // SAFETY: `call` is a call of some kind; each bundle is a copy, and is freed here.
        unsafe {
            let (attributes, is_as_declared) = self.as_called(call);
            let (others, support) = unmodelled(&attributes);
            let (callee, is_indirect) = (direct_callee(call), is_indirect(call));
            let owners: Vec<LLVMValueRef> = callee.into_iter().chain([call]).collect();
            let bundle = |index| {
                let bundle = LLVMGetOperandBundleAtIndex(call, index);
                let tag = counted_bytes(|length| LLVMGetOperandBundleTag(bundle, length));
                let count = LLVMGetNumOperandBundleArgs(bundle) as usize;
                LLVMDisposeOperandBundle(bundle);
                (tag.escape_ascii().to_string(), count)
            };
            let bundles: Vec<_> = (0..LLVMGetNumOperandBundles(call)).map(bundle).collect();
            let (ty, convention) =
                (type_text(LLVMGetCalledFunctionType(call)), LLVMGetInstructionCallConv(call));
            let all: BTreeSet<&str> = attributes.0.iter().map(|it| &it.text[..]).collect();
            about.signature = format!("{ty} {convention} {is_as_declared} {all:?} {bundles:?}");

            let is_tail = tokens.contains(&"tail");
            let mut details = shape(call, tokens);
            if is_tail {
                details = details.replacen("KindTail", "KindNone", 1);
            }
            let is_callable = is_as_declared || is_indirect;
            let shape = format!("{ty} {convention} {is_callable} {others} {bundles:?} {details}");
            let own = self.reader.at([owner], LLVMAttributeFunctionIndex);
            let has_builtins = !attributes.has("nobuiltin")
                && !own.0.iter().chain(&attributes.0).any(|it| it.text.starts_with("\"no-builtin"));
            let is_declared = |&it: &_| LLVMIsDeclaration(it) != 0 && LLVMGetIntrinsicID(it) == 0;
            let callee = match callee.filter(is_declared) {
                _ if !is_callable || !bundles.is_empty() || others.contains("errnomem") => {
                    Callee::Other
                }
                Some(it) if !self.library_functions.contains(&it) => Callee::Unknown,
                Some(it) if has_builtins => Callee::Library(name_of(it)),
                None if is_indirect => Callee::Indirect,
                _ => Callee::Other,
            };
            let copied_bytes = (1..=LLVMGetNumArgOperands(call))
                .map(|at| self.copied_bytes(&owners, at))
                .collect();
            let is_speculatable = attributes.has("speculatable");
            about.call = Some(CallDescription {
                shape,
                support,
                callee,
                is_tail,
                is_speculatable,
                copied_bytes,
                bundles,
            });
        }
        for pair in tokens.windows(2).filter(|pair| pair[0] == "metadata") {
            if !pair[1].starts_with('!') || pair[1].starts_with("!DI") {
                self.unsupported = Some("a value that is passed as metadata".into());
            }
            self.sign(about, "", &pair[1..]);
        }
    }
}

/// The attributes of a function or a call beside its modelled promises, and the worst among them.
fn unmodelled(attributes: &AttributeSet) -> (String, Support) {
    let others = || attributes.0.iter().filter(|it| !it.is_modelled_promise() && !it.steers());
    let support = others().map(|it| it.listed.support_on_function).max().unwrap_or_default();
    (others().map(|it| &it.text).sorted_unstable().join(" "), support)
}

/// Whether the callee is an argument or the result of an instruction.
unsafe fn is_indirect(call: LLVMValueRef) -> bool {
    use LLVMValueKind::*;
    // SAFETY: `call` is a call of some kind.
    matches!(
        unsafe { LLVMGetValueKind(LLVMGetCalledValue(call)) },
        LLVMArgumentValueKind | LLVMInstructionValueKind
    )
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

/// All that an instruction holds beside the values of its operands, its attributes and its metadata.
unsafe fn shape(inst: LLVMValueRef, printed: &[&str]) -> String {
    // SAFETY: each getter is called on the kind of instruction that it is for, and the copy, which
    // has no users, is freed here.
    unsafe {
        // Lifted types do not tell how their fields are laid out.
        let types: Vec<_> =
            operands(inst).chain([inst]).map(|it| type_text(LLVMTypeOf(it))).collect();
        let details = match opcode(inst) {
            LLVMOpcode::LLVMCall => {
                format!("{:?} {:?}", LLVMGetTailCallKind(inst), flags_of(inst, Op::FNeg))
            }
            LLVMOpcode::LLVMSwitch => (1..LLVMGetNumSuccessors(inst))
                .map(|case| value_text(LLVMGetSwitchCaseValue(inst, case)))
                .collect(),
            // LLVM 22 crashes when it prints an `alloca` that is in no block.
            LLVMOpcode::LLVMAlloca => {
                let uses = ["inalloca", "swifterror"].map(|word| printed.contains(&word));
                let ty = type_text(LLVMGetAllocatedType(inst));
                format!("{ty} {} {uses:?}", LLVMGetAlignment(inst))
            }
            _ if !LLVMIsATerminatorInst(inst).is_null() => printed.contains(&"caller").to_string(),
            // A copy with poison for operands prints every property, even one that has no getter.
            _ => {
                let copy = LLVMInstructionClone(inst);
                for (slot, operand) in (0..).zip(operands(inst)) {
                    LLVMSetOperand(copy, slot, LLVMGetPoison(LLVMTypeOf(operand)));
                }
                let text = value_text(copy);
                LLVMDeleteInstruction(copy);
                let words = tokens(&text).into_iter().take_while(|word| !word.starts_with('!'));
                words.filter(|&word| word != ",").join(" ")
            }
        };
        format!(" {:?} {details} {types:?}", opcode(inst))
    }
}
