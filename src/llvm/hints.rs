//! Reads attributes and metadata.

use std::ptr::null_mut;

use rustc_hash::FxHashMap;

use super::api::*;
use super::interner::int_value;
use crate::ir::{Hints, Type, eval};

pub(super) fn attribute_kind(name: &str) -> u32 {
    // SAFETY: the name has the length that is passed with it.
    unsafe { LLVMGetEnumAttributeKindForName(name.as_ptr().cast(), name.len()) }
}

pub(super) fn metadata_kind(context: LLVMContextRef, name: &str) -> u32 {
    // SAFETY: the context is live, and the name has the length that is passed with it.
    unsafe { LLVMGetMDKindIDInContext(context, name.as_ptr().cast(), name.len() as u32) }
}

/// Where a set of attributes is kept.
#[derive(Clone, Copy)]
pub(super) enum Holder {
    Function(LLVMValueRef, LLVMAttributeIndex),
    Call(LLVMValueRef, LLVMAttributeIndex),
}

impl Holder {
    pub fn get(self, kind: u32) -> Option<LLVMAttributeRef> {
        // SAFETY: a holder is made from a live function or call, as its variant says.
        let attribute = unsafe {
            match self {
                Self::Function(function, index) => {
                    LLVMGetEnumAttributeAtIndex(function, index, kind)
                }
                Self::Call(call, index) => LLVMGetCallSiteEnumAttribute(call, index, kind),
            }
        };
        (!attribute.is_null()).then_some(attribute)
    }

    pub fn has(self, name: &str) -> bool {
        self.get(attribute_kind(name)).is_some()
    }

    pub fn all(self) -> Vec<LLVMAttributeRef> {
        let mut all = vec![null_mut(); self.count()];
        // SAFETY: as in `get`; the vector has room for all.
        unsafe {
            match self {
                Self::Function(function, index) => {
                    LLVMGetAttributesAtIndex(function, index, all.as_mut_ptr())
                }
                Self::Call(call, index) => LLVMGetCallSiteAttributes(call, index, all.as_mut_ptr()),
            }
        }
        all
    }

    pub fn count(self) -> usize {
        // SAFETY: as in `get`.
        let count = unsafe {
            match self {
                Self::Function(function, index) => LLVMGetAttributeCountAtIndex(function, index),
                Self::Call(call, index) => LLVMGetCallSiteAttributeCount(call, index),
            }
        };
        count as usize
    }
}

/// The value of a function's string attribute.
///
/// # Safety
/// `function` is a live function.
pub(super) unsafe fn string_attribute(function: LLVMValueRef, name: &str) -> Option<String> {
    // SAFETY: the caller's promise; the value has the length that LLVM reports.
    unsafe {
        let attribute = LLVMGetStringAttributeAtIndex(
            function,
            LLVMAttributeFunctionIndex,
            name.as_ptr().cast(),
            name.len() as u32,
        );
        if attribute.is_null() {
            return None;
        }
        let mut length = 0;
        let start = LLVMGetStringAttributeValue(attribute, &mut length);
        let bytes = if length == 0 {
            &[]
        } else {
            std::slice::from_raw_parts(start.cast(), length as usize)
        };
        Some(String::from_utf8_lossy(bytes).into_owned())
    }
}

/// The operands of an instruction's metadata of one kind; none if it has no such metadata.
///
/// # Safety
/// `inst` is a live instruction.
pub(super) unsafe fn metadata_operands(inst: LLVMValueRef, kind: u32) -> Vec<LLVMValueRef> {
    // SAFETY: the caller's promise; the vector has room for every operand.
    unsafe {
        let node = LLVMGetMetadata(inst, kind);
        if node.is_null() {
            return Vec::new();
        }
        let mut operands = vec![null_mut(); LLVMGetMDNodeNumOperands(node) as usize];
        LLVMGetMDNodeOperands(node, operands.as_mut_ptr());
        operands
    }
}

/// The integers among the operands of an instruction's metadata.
///
/// # Safety
/// `inst` is a live instruction.
pub(super) unsafe fn metadata_ints(inst: LLVMValueRef, kind: u32) -> Vec<u128> {
    // SAFETY: the caller's promise; only integer constants are read as such.
    unsafe {
        let is_int =
            |&operand: &LLVMValueRef| !operand.is_null() && !LLVMIsAConstantInt(operand).is_null();
        metadata_operands(inst, kind)
            .into_iter()
            .filter(is_int)
            .filter_map(|operand| int_value(operand))
            .collect()
    }
}

/// Reads [`Hints`] for the functions of one module.
pub(super) struct HintReader {
    context: LLVMContextRef,
    attributes: [u32; 9],
    metadata: [u32; 3],
    ranges: FxHashMap<LLVMAttributeRef, Option<(u128, u128)>>,
}

impl HintReader {
    pub fn new(context: LLVMContextRef) -> Self {
        let attributes = [
            "range",
            "nonnull",
            "noundef",
            "nofpclass",
            "align",
            "zeroext",
            "signext",
            "inreg",
            "dereferenceable",
        ];
        Self {
            context,
            attributes: attributes.map(attribute_kind),
            metadata: ["range", "nonnull", "noundef"].map(|name| metadata_kind(context, name)),
            ranges: FxHashMap::default(),
        }
    }

    /// Adds what the attributes of a parameter or result of type `ty` say.
    pub fn add_attributes(&mut self, hints: &mut Hints, holder: Holder, ty: Type) {
        if holder.count() == 0 {
            return;
        }
        let [range, nonnull, noundef, nofpclass, align, zeroext, signext, inreg, dereferenceable] =
            self.attributes.map(|kind| holder.get(kind));
        if let Some((attribute, width)) = range.zip(ty.int_width()) {
            let context = self.context;
            let bounds = *self
                .ranges
                .entry(attribute)
                .or_insert_with(|| range_bounds(&printed_attribute(context, attribute)));
            hints.other_poison |= bounds.is_none() || hints.range.is_some();
            hints.range = hints.range.or(bounds.map(|(low, end)| inclusive(low, end, width)));
        }
        hints.nonnull |= nonnull.is_some();
        hints.noundef |= noundef.or(dereferenceable).is_some();
        hints.other_poison |= nofpclass.or(align).is_some();
        hints.extended |= zeroext.or(signext).is_some();
        hints.inreg |= inreg.is_some();
    }

    /// Adds what the metadata of a load or call says.
    ///
    /// # Safety
    /// `inst` is a live instruction.
    pub unsafe fn add_metadata(&self, hints: &mut Hints, inst: LLVMValueRef, ty: Type) {
        let [range, nonnull, noundef] = self.metadata;
        // SAFETY: the caller's promise.
        unsafe {
            if LLVMHasMetadata(inst) == 0 {
                return;
            }
            // Several ranges come in order, so the first and last bounds enclose them all.
            if let (&[low, .., end], Some(width)) =
                (&metadata_ints(inst, range)[..], ty.int_width())
            {
                hints.other_poison |= hints.range.is_some();
                hints.range = Some(inclusive(low, end, width));
            }
            hints.nonnull |= !LLVMGetMetadata(inst, nonnull).is_null();
            hints.noundef |= !LLVMGetMetadata(inst, noundef).is_null();
        }
    }
}

fn inclusive(low: u128, end: u128, width: u32) -> (u128, u128) {
    (low & eval::mask(width), end.wrapping_sub(1) & eval::mask(width))
}

/// The C API cannot read every attribute, so this prints one on a declaration of its own.
pub(super) fn printed_attribute(context: LLVMContextRef, attribute: LLVMAttributeRef) -> String {
    // SAFETY: the scratch module lives in the attribute's context, and is freed here.
    let text = unsafe {
        let scratch = LLVMModuleCreateWithNameInContext(UNNAMED, context);
        let signature = LLVMFunctionType(LLVMIntTypeInContext(context, 1), null_mut(), 0, 0);
        let function = LLVMAddFunction(scratch, c"f".as_ptr(), signature);
        LLVMAddAttributeAtIndex(function, LLVMAttributeReturnIndex, attribute);
        let text = take_text(LLVMPrintValueToString(function));
        LLVMDisposeModule(scratch);
        text
    };
    text.trim().trim_start_matches("declare ").trim_end_matches(" i1 @f()").into()
}

/// The bounds of a printed `range` attribute, sign-extended.
pub(super) fn range_bounds(text: &str) -> Option<(u128, u128)> {
    let (_type, bounds) = text.strip_prefix("range(")?.split_once(')')?.0.split_once(' ')?;
    let (low, end) = bounds.split_once(", ")?;
    Some((low.parse::<i128>().ok()? as u128, end.parse::<i128>().ok()? as u128))
}
