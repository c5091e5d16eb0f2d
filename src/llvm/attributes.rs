//! Reads attributes, and the metadata that says the same, into plain data.

use std::ptr::null_mut;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::ffi::*;
use super::supported::*;
use crate::ir::{
    Function, FunctionAttributes, InstAttributes, Support, Type, Value, ValueAttributes,
};

/// An attribute as LLVM prints it, which means the same in any module, and what the lists say of it.
pub(super) struct Attribute {
    pub text: String,
    /// Without its value, and in quotes if it is a string attribute.
    name: String,
    pub support_on_function: Support,
    support_on_value: Support,
    is_droppable: bool,
    is_abi: bool,
    is_in_memory: bool,
}

impl Attribute {
    /// The C API cannot read every attribute, so this prints it on a declaration of its own.
    fn read(context: LLVMContextRef, attribute: LLVMAttributeRef) -> Self {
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
        Self {
            text: text.into(),
            name: name.into(),
            support_on_function: support_of(name.trim_matches('"'), &FUNCTION_ATTRIBUTES),
            support_on_value: support_of(name.trim_matches('"'), &VALUE_ATTRIBUTES),
            is_droppable: is_among(name, DROPPABLE_ATTRIBUTES),
            is_abi: is_among(name, ABI_ATTRIBUTES),
            is_in_memory: is_among(name, PASSED_IN_MEMORY),
        }
    }

    fn argument(&self) -> &str {
        self.text[self.name.len()..].trim_matches([' ', '(', ')', '=', '"'])
    }

    /// The bounds of a `range`, sign-extended.
    fn bounds(&self) -> Option<(u128, u128)> {
        let (low, end) = self.argument().split_once(' ')?.1.split_once(", ")?;
        Some((low.parse::<i128>().ok()? as u128, end.parse::<i128>().ok()? as u128))
    }
}

/// The attributes of a function, a call, a parameter or a result, each once.
pub(super) struct AttributeSet(pub SmallVec<[Rc<Attribute>; 16]>);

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
            null_pointer_is_valid: self.has("null_pointer_is_valid"),
            support: self.0.iter().map(|it| it.support_on_function).max().unwrap_or_default(),
        }
    }

    pub fn of_value(mut self, ty: Type) -> ValueAttributes {
        // The texts must not depend on whether a call or its callee has an attribute.
        self.0.sort_by(|a, b| a.name.cmp(&b.name));
        let is_in_memory = self.0.iter().any(|attribute| attribute.is_in_memory);
        let (mut all, has_bits) = (ValueAttributes::default(), !ty.is_opaque());
        for attribute in &self.0 {
            let bytes = || attribute.argument().parse().unwrap_or(0);
            match &attribute.name[..] {
                "noundef" => all.noundef = true,
                name if attribute.is_abi || name == "align" && is_in_memory => {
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
                    all.support = all.support.max(attribute.support_on_value);
                }
            }
        }
        all
    }
}

/// Reads for the functions of one module, and prints each distinct attribute only once.
pub(super) struct AttributeReader {
    context: LLVMContextRef,
    attributes: FxHashMap<LLVMAttributeRef, Rc<Attribute>>,
    modelled_metadata: [(u32, &'static str); 4],
    droppable_metadata: Vec<u32>,
    ub_implying_metadata: Vec<u32>,
}

impl AttributeReader {
    pub fn new(context: LLVMContextRef) -> Self {
        let kind = |name| metadata_kind(context, name);
        Self {
            context,
            attributes: FxHashMap::default(),
            modelled_metadata: ["range", "nonnull", "align", "noundef"].map(|it| (kind(it), it)),
            droppable_metadata: DROPPABLE_METADATA.split(' ').map(kind).collect(),
            ub_implying_metadata: UB_IMPLYING_METADATA.split(' ').map(kind).collect(),
        }
    }

    /// The attributes that `owners`, each a function or a call, have at one index.
    pub fn at(
        &mut self,
        owners: impl IntoIterator<Item = LLVMValueRef>,
        index: u32,
    ) -> AttributeSet {
        let mut set = SmallVec::new();
        for owner in owners {
            type Getters = (
                unsafe fn(LLVMValueRef, u32) -> u32,
                unsafe fn(LLVMValueRef, u32, *mut LLVMAttributeRef),
            );
            // SAFETY: the getters suit the owner, and the vector has room for all of its attributes.
            let all = unsafe {
                let (count, get): Getters = match LLVMIsAFunction(owner).is_null() {
                    true => (LLVMGetCallSiteAttributeCount, LLVMGetCallSiteAttributes),
                    false => (LLVMGetAttributeCountAtIndex, LLVMGetAttributesAtIndex),
                };
                let mut all: SmallVec<[_; 16]> =
                    smallvec![null_mut(); count(owner, index) as usize];
                get(owner, index, all.as_mut_ptr());
                all
            };
            for raw in all {
                let read = || Rc::new(Attribute::read(self.context, raw));
                let attribute = self.attributes.entry(raw).or_insert_with(read);
                if !set.iter().any(|other| Rc::ptr_eq(other, attribute)) {
                    set.push(attribute.clone());
                }
            }
        }
        AttributeSet(set)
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
        let (inst, mut all) = (&function[value], InstAttributes::default());
        match opcode(raw) {
            LLVMCall | LLVMInvoke | LLVMCallBr => {
                // SAFETY: it is a call of some kind.
                let (callee, count) = unsafe { (direct_callee(raw), LLVMGetNumArgOperands(raw)) };
                let owners = [Some(raw), callee.filter(|_| with_callee)].into_iter().flatten();
                let mut read = |index, ty| self.at(owners.clone(), index).of_value(ty);
                all.result = read(LLVMAttributeReturnIndex, inst.ty);
                let args = (1..=count).zip(&inst.args);
                all.operands = args.map(|(index, &arg)| read(index, function[arg].ty)).collect();
            }
            LLVMLoad | LLVMStore => {}
            _ => return None,
        }
        let is_access = inst.op.as_access().is_some();
        for kind in metadata_kinds(raw) {
            let name = self.modelled_metadata.iter().find(|it| it.0 == kind).map(|it| it.1);
            all.has_ub_implying_metadata |=
                name == Some("noundef") || is_access && self.ub_implying_metadata.contains(&kind);
            let (result, numbers) = (&mut all.result, || metadata_ints(raw, kind));
            match name.filter(|name| is_modelled_metadata(name, opcode(raw) == LLVMLoad, inst.ty)) {
                Some("noundef") => result.noundef = true,
                Some("nonnull") => result.nonnull = true,
                Some("align") => result.align = numbers()[0] as u64,
                Some(_) => {
                    result.ranges.insert(0, numbers().chunks(2).map(|it| (it[0], it[1])).collect())
                }
                None => {}
            }
        }
        let says_something =
            all.has_ub_implying_metadata || all.all().any(|it| *it != ValueAttributes::default());
        says_something.then(|| Arc::new(all))
    }

    pub fn can_drop_metadata(&self, inst: LLVMValueRef) -> bool {
        metadata_kinds(inst).iter().all(|kind| self.droppable_metadata.contains(kind))
    }

    pub fn can_drop_attributes(&mut self, call: LLVMValueRef, arg_count: u32) -> bool {
        let mut indices = (0..=arg_count).chain([LLVMAttributeFunctionIndex]);
        indices.all(|index| self.at([call], index).0.iter().all(|it| it.is_droppable))
    }
}
