//! Reads every attribute, in a form that can be compared across modules, and the metadata that is modelled.

use rustc_hash::FxHashMap;

use super::api::*;
use super::hints::{Holder, metadata_ints, metadata_kind, printed_attribute, range_bounds};
use super::understood::{
    PASSED_IN_MEMORY, PASSING, attribute_name, grasp_of_function_attribute,
    grasp_of_value_attribute, is_among,
};
use crate::ir::{Conduct, Promises, Type};

pub(super) struct PromiseReader {
    context: LLVMContextRef,
    attributes: FxHashMap<LLVMAttributeRef, String>,
}

pub(super) fn conduct(attributes: &[String]) -> Conduct {
    let has = |name: &str| attributes.iter().any(|text| text == name);
    let grasps = attributes.iter().map(|text| grasp_of_function_attribute(text));
    Conduct {
        will_return: has("willreturn"),
        never_unwinds: has("nounwind"),
        never_returns: has("noreturn"),
        must_progress: has("mustprogress"),
        grasp: grasps.max().unwrap_or_default(),
    }
}

impl PromiseReader {
    pub fn new(context: LLVMContextRef) -> Self {
        Self { context, attributes: FxHashMap::default() }
    }

    /// The text of each attribute that the holders have, once.
    pub fn attributes(&mut self, holders: impl IntoIterator<Item = Holder>) -> Vec<String> {
        let mut texts = Vec::new();
        for holder in holders {
            for attribute in holder.all() {
                let print = || printed_attribute(self.context, attribute);
                texts.push(self.attributes.entry(attribute).or_insert_with(print).clone());
            }
        }
        texts.sort();
        texts.dedup();
        texts
    }

    /// What the holders promise of a value of type `ty`.
    pub fn promises(&mut self, holders: impl IntoIterator<Item = Holder>, ty: Type) -> Promises {
        let (mut promises, texts) = (Promises::default(), self.attributes(holders));
        let is_in_memory =
            texts.iter().any(|text| is_among(attribute_name(text), PASSED_IN_MEMORY));
        for text in &texts {
            let name = attribute_name(text);
            let number = text[name.len()..].trim_matches([' ', '(', ')']).parse::<u64>().ok();
            // A string attribute may have any name.
            let has_bits = !ty.is_opaque() && !text.starts_with('"');
            match (name, number, range_bounds(text)) {
                _ if text == "noundef" => promises.noundef = true,
                _ if is_among(text, PASSING) || name == "align" && is_in_memory => {
                    promises.passing += &format!("{text} ");
                }
                ("nonnull", ..) if has_bits => promises.nonnull = true,
                ("range", _, Some(bounds)) if has_bits => promises.ranges.push(vec![bounds]),
                ("align", Some(bytes), _) if has_bits => promises.align = promises.align.max(bytes),
                ("dereferenceable", Some(bytes), _) if has_bits => {
                    promises.dereferenceable = promises.dereferenceable.max(bytes);
                }
                _ => {
                    promises.other += &format!("{text} ");
                    promises.grasp = promises.grasp.max(grasp_of_value_attribute(text));
                }
            }
        }
        promises
    }

    /// Adds what one kind of an instruction's metadata promises. Returns whether that is modelled.
    ///
    /// # Safety
    /// `inst` is a live instruction, with a result of type `ty`.
    pub unsafe fn add_metadata(
        &self,
        promises: &mut Promises,
        inst: LLVMValueRef,
        ty: Type,
        kind: &str,
    ) -> bool {
        // SAFETY: the caller's promise.
        let numbers = unsafe { metadata_ints(inst, metadata_kind(self.context, kind)) };
        match (kind, &numbers[..]) {
            // The verifier lets these stand on other instructions, where they mean nothing.
            ("noundef" | "nonnull" | "align", _)
                // SAFETY: the caller's promise.
                if unsafe { LLVMGetInstructionOpcode(inst) } != LLVMOpcode::LLVMLoad =>
            {
                return false;
            }
            ("noundef", _) => promises.noundef = true,
            ("nonnull", _) if ty.is_ptr() => promises.nonnull = true,
            ("align", &[bytes]) if ty.is_ptr() => promises.align = bytes as u64,
            ("range", [_, ..]) if ty.is_int() => {
                promises.ranges.push(numbers.chunks(2).map(|pair| (pair[0], pair[1])).collect());
            }
            _ => return false,
        }
        true
    }
}
