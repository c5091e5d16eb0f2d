//! Reads attributes, and the metadata that says the same, into plain data.

use std::ptr::null_mut;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::alias_tags::TagReader;
use super::ffi::*;
use super::supported::*;
use crate::ir::{
    Function, FunctionAttributes, InstAttributes, Support, Type, Untouched, Value, ValueAttributes,
};

/// An attribute as LLVM prints it, which means the same in any module.
pub(super) struct Attribute {
    pub text: String,
    /// Without its value, and in quotes if it is a string attribute.
    name: String,
    pub listed: Listed,
    /// That of `byval` and the like.
    pub ty: Option<LLVMTypeRef>,
}

/// What the lists say of an attribute's name.
#[derive(Clone, Copy)]
pub(super) struct Listed {
    pub support_on_function: Support,
    support_on_value: Support,
    is_droppable: bool,
    is_abi: bool,
    is_in_memory: bool,
}

impl Attribute {
    /// The C API cannot read every attribute, so this prints it on a declaration of its own.
    fn read(
        context: LLVMContextRef,
        attribute: LLVMAttributeRef,
        names: &mut FxHashMap<String, Listed>,
    ) -> Self {
        // SAFETY: the scratch module lives in the attribute's context, and is freed here.
        let printed = unsafe {
            let scratch = LLVMModuleCreateWithNameInContext(UNNAMED, context);
            let signature = LLVMFunctionType(LLVMIntTypeInContext(context, 1), null_mut(), 0, 0);
            let function = LLVMAddFunction(scratch, c"f".as_ptr(), signature);
            LLVMAddAttributeAtIndex(function, LLVMAttributeReturnIndex, attribute);
            let printed = value_text(function);
            LLVMDisposeModule(scratch);
            printed
        };
        let text = printed.trim_start_matches("declare ").trim_end_matches(" i1 @f()");
        let name = super::listing::tokens(text).first().copied().unwrap_or(text);
        let listed = *names.entry(name.into()).or_insert_with(|| Listed {
            support_on_function: support_of(name.trim_matches('"'), &FUNCTION_ATTRIBUTES),
            support_on_value: support_of(name.trim_matches('"'), &VALUE_ATTRIBUTES),
            is_droppable: is_among(name, DROPPABLE_ATTRIBUTES),
            is_abi: is_among(name, ABI_ATTRIBUTES),
            is_in_memory: is_among(name, PASSED_IN_MEMORY),
        });
        // SAFETY: only an attribute that has a type is asked for it.
        let ty = unsafe {
            (LLVMIsTypeAttribute(attribute) != 0).then(|| LLVMGetTypeAttributeValue(attribute))
        };
        Self { text: text.into(), name: name.into(), listed, ty }
    }

    /// Whether it is a promise of a function or a call, of which `FunctionAttributes` tells all.
    pub fn is_modelled_promise(&self) -> bool {
        let is_rounded = self.name == "memory" && {
            let (first, text) = (self.argument().split(", ").next(), &self.text);
            text.contains("errnomem")
                || text.contains("target_mem")
                || text.contains("inaccessiblemem") && first.is_some_and(|it| !it.contains(':'))
        };
        is_among(&self.name, MODELLED_PROMISES) && !is_rounded
    }

    pub fn steers(&self) -> bool {
        super::listing::steers(&self.name)
    }

    fn argument(&self) -> &str {
        self.text[self.name.len()..].trim_matches([' ', '(', ')', '=', '"'])
    }

    /// What a `memory` rules out. It says what holds in general, then for each place that differs.
    fn untouched(&self) -> Untouched {
        let (mut general, mut places) = ("none", Vec::new());
        for part in self.argument().split(", ") {
            match part.split_once(": ") {
                Some(place) => places.push(place),
                None => general = part,
            }
        }
        let mut untouched = Untouched::all();
        let mut allow = |access: &str, place: Untouched| {
            untouched -= place
                & match access {
                    "none" => Untouched::empty(),
                    "read" => Untouched::READS,
                    "write" => Untouched::WRITES,
                    _ => Untouched::all(),
                }
        };
        let arguments = Untouched::ARGUMENT_READS | Untouched::ARGUMENT_WRITES;
        let hidden = Untouched::HIDDEN_READS | Untouched::HIDDEN_WRITES;
        let has_arguments = places.iter().any(|place| place.0 == "argmem");
        allow(general, if has_arguments { !arguments } else { Untouched::all() });
        for (place, access) in places {
            match place {
                "argmem" => allow(access, arguments),
                "inaccessiblemem" => allow(access, hidden),
                _ if place.starts_with("target_mem") => allow(access, hidden),
                _ => allow(access, !(arguments | hidden)),
            }
        }
        untouched
    }

    /// The bounds of a `range`, sign-extended.
    fn bounds(&self) -> Option<(u128, u128)> {
        let (low, end) = self.argument().split_once(' ')?.1.split_once(", ")?;
        Some((low.parse::<i128>().ok()? as u128, end.parse::<i128>().ok()? as u128))
    }
}

/// The attributes of a function, a call, a parameter or a result, each once.
pub(super) struct AttributeSet(pub Vec<Rc<Attribute>>);

impl AttributeSet {
    pub fn has(&self, text: &str) -> bool {
        self.0.iter().any(|attribute| attribute.text == text)
    }

    /// The value of an attribute, by its name as it is printed.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|attribute| attribute.name == name).map(|it| it.argument())
    }

    pub fn of_function(&self) -> FunctionAttributes {
        FunctionAttributes {
            willreturn: self.has("willreturn"),
            nounwind: self.has("nounwind"),
            noreturn: self.has("noreturn"),
            mustprogress: self.has("mustprogress"),
            convergent: self.has("convergent"),
            noduplicate: self.has("noduplicate"),
            nomerge: self.has("nomerge"),
            returns_twice: self.has("returns_twice"),
            cold: self.has("cold"),
            null_pointer_is_valid: self.has("null_pointer_is_valid"),
            nofree: self.has("nofree"),
            nosync: self.has("nosync"),
            is_sanitized: self.0.iter().any(|it| it.name.starts_with("sanitize_")),
            untouched: self
                .0
                .iter()
                .filter(|it| it.name == "memory")
                .map(|it| it.untouched())
                .collect(),
            support: self
                .0
                .iter()
                .map(|it| it.listed.support_on_function)
                .max()
                .unwrap_or_default(),
        }
    }

    pub fn of_value(mut self, ty: Type) -> ValueAttributes {
        // The texts must not depend on whether a call or its callee has an attribute.
        self.0.sort_by(|a, b| a.name.cmp(&b.name));
        let is_in_memory = self.0.iter().any(|attribute| attribute.listed.is_in_memory);
        let (mut all, has_bits) = (ValueAttributes::default(), !ty.is_opaque());
        for attribute in &self.0 {
            let bytes = || attribute.argument().parse().unwrap_or(0);
            match &attribute.name[..] {
                "noundef" => all.noundef = true,
                name if attribute.listed.is_abi || name == "align" && is_in_memory => {
                    all.abi.extend([&attribute.text, " "]);
                }
                "nonnull" if has_bits => all.nonnull = true,
                "align" if has_bits => all.align = all.align.max(bytes()),
                "dereferenceable" if has_bits => {
                    all.dereferenceable = all.dereferenceable.max(bytes())
                }
                "range" if has_bits && let Some(bounds) = attribute.bounds() => {
                    all.ranges.push(vec![bounds])
                }
                _ => {
                    all.other.extend([&attribute.text, " "]);
                    all.support = all.support.max(attribute.listed.support_on_value);
                }
            }
        }
        all
    }
}

/// Appends the attributes that a function or a call has at one index.
fn append_raw(all: &mut Vec<LLVMAttributeRef>, owner: LLVMValueRef, index: u32) {
    // SAFETY: the getters suit the owner, and the vector has room for all of its attributes.
    unsafe {
        let (start, is_call) = (all.len(), LLVMIsAFunction(owner).is_null());
        let count =
            if is_call { LLVMGetCallSiteAttributeCount } else { LLVMGetAttributeCountAtIndex };
        let get = if is_call { LLVMGetCallSiteAttributes } else { LLVMGetAttributesAtIndex };
        all.resize(start + count(owner, index) as usize, null_mut());
        get(owner, index, all.as_mut_ptr().add(start));
    }
}

/// A call's type, calling convention, `notail`, own attributes and fast-math flags.
type ConventionKey = (LLVMTypeRef, u32, bool, Vec<LLVMAttributeRef>, Option<LLVMFastMathFlags>);

/// Tells calls apart by their callee and their own attributes.
type CallKey = (Option<LLVMValueRef>, Vec<LLVMAttributeRef>);

/// Reads for the functions of one module. Each distinct attribute and kind of call is read only once.
pub(super) struct AttributeReader {
    context: LLVMContextRef,
    attributes: FxHashMap<LLVMAttributeRef, Rc<Attribute>>,
    names: FxHashMap<String, Listed>,
    behaviours: FxHashMap<CallKey, FunctionAttributes>,
    conventions: FxHashMap<ConventionKey, u32>,
    calls: FxHashMap<CallKey, Option<Arc<InstAttributes>>>,
    modelled_metadata: [(u32, &'static str); 4],
    droppable_metadata: Vec<u32>,
    ub_implying_metadata: Vec<u32>,
    /// What a load or a store may have beside those, and still be rewritten.
    harmless_metadata: Vec<u32>,
    tags: TagReader,
}

impl AttributeReader {
    pub fn new(context: LLVMContextRef) -> Self {
        let kind = |name| metadata_kind(context, name);
        Self {
            context,
            attributes: FxHashMap::default(),
            names: FxHashMap::default(),
            behaviours: FxHashMap::default(),
            conventions: FxHashMap::default(),
            calls: FxHashMap::default(),
            modelled_metadata: ["range", "nonnull", "align", "noundef"].map(|it| (kind(it), it)),
            droppable_metadata: DROPPABLE_METADATA.split(' ').map(kind).collect(),
            ub_implying_metadata: UB_IMPLYING_METADATA.split(' ').map(kind).collect(),
            harmless_metadata: INHERITED_METADATA
                .split(' ')
                .chain(DROPPABLE_ACCESS_METADATA.split(' '))
                .map(kind)
                .collect(),
            tags: TagReader::new(context),
        }
    }

    /// Numbers tags and conventions anew, so that a function is lifted alike whichever came before it.
    pub fn start_function(&mut self) {
        self.conventions = FxHashMap::default();
        self.tags.forget();
    }

    /// The attributes that `owners`, each a function or a call, have at one index.
    pub fn at(
        &mut self,
        owners: impl IntoIterator<Item = LLVMValueRef>,
        index: u32,
    ) -> AttributeSet {
        let (mut all, mut set) = (Vec::new(), Vec::new());
        owners.into_iter().for_each(|owner| append_raw(&mut all, owner, index));
        for (_, &raw) in all.iter().enumerate().filter(|(at, raw)| !all[..*at].contains(raw)) {
            let read = || Rc::new(Attribute::read(self.context, raw, &mut self.names));
            set.push(self.attributes.entry(raw).or_insert_with(read).clone());
        }
        AttributeSet(set)
    }

    /// The function attributes of a call and its callee.
    pub fn of_call(
        &mut self,
        call: LLVMValueRef,
        callee: Option<LLVMValueRef>,
    ) -> FunctionAttributes {
        let mut key = (callee, Vec::new());
        append_raw(&mut key.1, call, LLVMAttributeFunctionIndex);
        self.behaviours.get(&key).copied().unwrap_or_else(|| {
            let set = self.at(callee.into_iter().chain([call]), LLVMAttributeFunctionIndex);
            *self.behaviours.entry(key).or_insert(set.of_function())
        })
    }

    /// See [`crate::ir::Effect::convention`].
    ///
    /// # Safety
    /// `call` is a call instruction.
    pub unsafe fn convention_of(&mut self, call: LLVMValueRef) -> u32 {
        // SAFETY: the caller's promise.
        let mut key = unsafe {
            let is_notail = LLVMGetTailCallKind(call) == LLVMTailCallKind::LLVMTailCallKindNoTail;
            (
                LLVMGetCalledFunctionType(call),
                LLVMGetInstructionCallConv(call),
                is_notail,
                Vec::new(),
                // The C API cannot drop a flag from a merged call, so they must agree.
                (LLVMCanValueUseFastMathFlags(call) != 0).then(|| LLVMGetFastMathFlags(call)),
            )
        };
        append_raw(&mut key.3, call, LLVMAttributeFunctionIndex);
        let next = self.conventions.len() as u32;
        *self.conventions.entry(key).or_insert(next)
    }

    /// The attributes of a call's result and arguments, which have these `types`.
    fn of_signature(
        &mut self,
        call: LLVMValueRef,
        callee: Option<LLVMValueRef>,
        types: impl Iterator<Item = Type> + Clone,
    ) -> Option<Arc<InstAttributes>> {
        let mut key = (callee, Vec::with_capacity(32));
        for (index, ty) in (0..).zip(types.clone()) {
            append_raw(&mut key.1, call, index);
            // No attribute has such an address, so it parts the lists too.
            key.1.push(std::ptr::without_provenance_mut(ty.is_opaque().into()));
        }
        self.calls.get(&key).cloned().unwrap_or_else(|| {
            let read = |(index, ty)| self.at([call].into_iter().chain(callee), index).of_value(ty);
            let mut operands: Vec<ValueAttributes> = (0..).zip(types).map(read).collect();
            let all = InstAttributes { result: operands.remove(0), operands, ..Default::default() };
            let says_something = all.all().any(|it| *it != ValueAttributes::default());
            self.calls.entry(key).or_insert(says_something.then(|| Arc::new(all))).clone()
        })
    }

    /// Those of `value`, which was lifted from `raw`. A call has its callee's too, if `with_callee`.
    pub fn of_instruction(
        &mut self,
        function: &Function,
        value: Value,
        raw: LLVMValueRef,
        with_callee: bool,
    ) -> Option<Arc<InstAttributes>> {
        use LLVMOpcode::*;
        let (inst, opcode) = (&function[value], opcode(raw));
        let mut all = match opcode {
            LLVMCall | LLVMInvoke | LLVMCallBr => {
                // SAFETY: it is a call of some kind.
                let (callee, count) = unsafe { (direct_callee(raw), LLVMGetNumArgOperands(raw)) };
                let args = inst.args.iter().take(count as usize).map(|&arg| function[arg].ty);
                self.of_signature(
                    raw,
                    callee.filter(|_| with_callee),
                    [inst.ty].into_iter().chain(args),
                )
            }
            LLVMLoad | LLVMStore => None,
            _ => return None,
        };
        for kind in metadata_kinds(raw) {
            let name = self.modelled_metadata.iter().find(|it| it.0 == kind).map(|it| it.1);
            let implies_ub = name == Some("noundef")
                || inst.op.as_access().is_some() && self.ub_implying_metadata.contains(&kind);
            let name = name.filter(|name| is_modelled_metadata(name, opcode == LLVMLoad, inst.ty));
            let is_unknown = inst.op.as_access().is_some()
                && !implies_ub
                && !self.harmless_metadata.contains(&kind);
            if !implies_ub && !is_unknown && name.is_none() {
                continue;
            }
            let all = Arc::make_mut(all.get_or_insert_default());
            all.has_ub_implying_metadata |= implies_ub;
            all.has_unknown_metadata |= is_unknown;
            if implies_ub {
                self.tags.read(raw, kind, &mut all.tags);
            }
            let (result, numbers) = (&mut all.result, || metadata_ints(raw, kind));
            match name {
                Some("noundef") => result.noundef = true,
                Some("nonnull") => result.nonnull = true,
                Some("align") => result.align = numbers()[0] as u64,
                Some(_) => {
                    result.ranges.insert(0, numbers().chunks(2).map(|it| (it[0], it[1])).collect())
                }
                None => {}
            }
        }
        all
    }

    pub fn can_drop_metadata(&self, inst: LLVMValueRef) -> bool {
        metadata_kinds(inst).iter().all(|kind| self.droppable_metadata.contains(kind))
    }

    pub fn can_drop_attributes(&mut self, call: LLVMValueRef, arg_count: u32) -> bool {
        let mut indices = (0..=arg_count).chain([LLVMAttributeFunctionIndex]);
        indices.all(|index| self.at([call], index).0.iter().all(|it| it.listed.is_droppable))
    }
}
