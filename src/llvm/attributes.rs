//! Reads the attributes and metadata that limit what may be done to a function or an instruction.

use super::api::*;
use super::hints::{Holder, attribute_kind, metadata_kind, string_attribute};
use crate::ir::{Attributes, Target};

/// What a call may say of itself and still be moved, merged or made anew without it.
const CALL_ATTRIBUTES: [&str; 20] = [
    "alwaysinline",
    "builtin",
    "cold",
    "hot",
    "inlinehint",
    "memory",
    "minsize",
    "mustprogress",
    "nobuiltin",
    "nocallback",
    "nocreateundeforpoison",
    "nofree",
    "noinline",
    "norecurse",
    "nosync",
    "nounwind",
    "optsize",
    "speculatable",
    "strictfp",
    "willreturn",
];

/// The same, of those that are strings: each is a name or how one begins. A front end puts them on
/// every call.
const CALL_STRINGS: [&str; 3] = ["no-builtin", "trap-func-name", "uniform-work-group-size"];

/// The same, of its result and its arguments. Those that make poison or undefined behaviour are
/// lifted as hints.
const VALUE_ATTRIBUTES: [&str; 7] =
    ["immarg", "inreg", "nofpclass", "noundef", "range", "signext", "zeroext"];

/// The metadata that is lifted with an op, or that says nothing of one that touches no memory.
const METADATA: [&str; 13] = [
    "alias.scope",
    "annotation",
    "dbg",
    "fpmath",
    "llvm.access.group",
    "noalias",
    "nosanitize",
    "noundef",
    "prof",
    "range",
    "srcloc",
    "tbaa",
    "unpredictable",
];

/// # Safety
/// `function` is a live function.
pub(super) unsafe fn target_of(function: LLVMValueRef, triple: &str) -> Target {
    // SAFETY: the caller's promise.
    let text = |name| unsafe { string_attribute(function, name) }.unwrap_or_default();
    let departs = |name| text(name).split(',').any(|mode| !["", "ieee"].contains(&mode));
    // LLVM 23 has one attribute for both, which is left out where it says IEEE.
    let newer = Some(attribute_kind("denormal_fpenv")).filter(|&kind| kind != 0);
    let holder = Holder::Function(function, LLVMAttributeFunctionIndex);
    let attributes = Attributes {
        features: &text("target-features"),
        soft_float: text("use-soft-float") == "true",
        may_flush_denormals: departs("denormal-fp-math")
            || departs("denormal-fp-math-f32")
            || newer.is_some_and(|kind| holder.get(kind).is_some()),
    };
    Target::new(triple, attributes)
}

/// The kinds of attribute and metadata that leave an instruction free to be rewritten.
pub(super) struct Harmless {
    of_calls: [u32; CALL_ATTRIBUTES.len()],
    of_values: [u32; VALUE_ATTRIBUTES.len()],
    metadata: [u32; METADATA.len()],
}

impl Harmless {
    pub fn new(context: LLVMContextRef) -> Self {
        Self {
            of_calls: CALL_ATTRIBUTES.map(attribute_kind),
            of_values: VALUE_ATTRIBUTES.map(attribute_kind),
            metadata: METADATA.map(|name| metadata_kind(context, name)),
        }
    }

    /// # Safety
    /// `inst` is a live instruction.
    pub unsafe fn covers_metadata(&self, inst: LLVMValueRef) -> bool {
        let mut count = 0;
        // SAFETY: the caller's promise; the list is freed after its last use.
        unsafe {
            if LLVMHasMetadata(inst) == 0 {
                return true;
            }
            let entries = LLVMInstructionGetAllMetadataOtherThanDebugLoc(inst, &mut count);
            let mut kinds =
                (0..count as u32).map(|at| LLVMValueMetadataEntriesGetKind(entries, at));
            let covers = kinds.all(|kind| self.metadata.contains(&kind));
            LLVMDisposeValueMetadataEntries(entries);
            covers
        }
    }

    /// # Safety
    /// `call` is a live call.
    pub unsafe fn covers_attributes(&self, call: LLVMValueRef) -> bool {
        // SAFETY: the caller's promise; each attribute is read as the kind that it is.
        unsafe {
            let covers = |index, kinds: &[u32], strings: &[&str]| {
                Holder::Call(call, index).all().into_iter().all(|attribute| {
                    if LLVMIsStringAttribute(attribute) == 0 {
                        return kinds.contains(&LLVMGetEnumAttributeKind(attribute));
                    }
                    let mut length = 0;
                    let start = LLVMGetStringAttributeKind(attribute, &mut length);
                    let name = std::slice::from_raw_parts(start.cast::<u8>(), length as usize);
                    strings.iter().any(|known| name.starts_with(known.as_bytes()))
                })
            };
            covers(LLVMAttributeFunctionIndex, &self.of_calls, &CALL_STRINGS)
                && (0..=LLVMGetNumArgOperands(call)).all(|at| covers(at, &self.of_values, &[]))
        }
    }
}
