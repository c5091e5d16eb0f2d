//! Reads every attribute and all metadata, in a form that can be compared across modules.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ptr::null_mut;

use rustc_hash::FxHashMap;

use super::api::*;
use super::hints::{Holder, metadata_ints, metadata_kind, printed_attribute, range_bounds};
use crate::ir::Promises;

/// The kinds of metadata that can make a value poison or an access undefined. Others only advise.
const BINDING_METADATA: [&str; 17] = [
    "range",
    "nonnull",
    "noundef",
    "align",
    "dereferenceable",
    "dereferenceable_or_null",
    "tbaa",
    "tbaa.struct",
    "alias.scope",
    "noalias",
    "noalias.addrspace",
    "invariant.load",
    "invariant.group",
    "callees",
    "fpmath",
    "nofpclass",
    "amdgpu.noclobber",
];

pub(super) struct PromiseReader {
    context: LLVMContextRef,
    kinds: [u32; BINDING_METADATA.len()],
    attributes: FxHashMap<LLVMAttributeRef, String>,
    digests: FxHashMap<LLVMValueRef, u64>,
}

impl PromiseReader {
    pub fn new(context: LLVMContextRef) -> Self {
        let kinds = BINDING_METADATA.map(|name| metadata_kind(context, name));
        Self { context, kinds, attributes: FxHashMap::default(), digests: FxHashMap::default() }
    }

    /// The text of each attribute that the holders have, once.
    pub fn attributes(&mut self, holders: impl IntoIterator<Item = Holder>) -> Vec<String> {
        let mut texts = Vec::new();
        for holder in holders {
            // SAFETY: a holder is made from a live function or call; the vector has room for all.
            let all = unsafe {
                let mut all = vec![null_mut(); holder.count()];
                match holder {
                    Holder::Function(function, index) => {
                        LLVMGetAttributesAtIndex(function, index, all.as_mut_ptr());
                    }
                    Holder::Call(call, index) => {
                        LLVMGetCallSiteAttributes(call, index, all.as_mut_ptr());
                    }
                }
                all
            };
            for attribute in all {
                let print = || printed_attribute(self.context, attribute);
                texts.push(self.attributes.entry(attribute).or_insert_with(print).clone());
            }
        }
        texts.sort();
        texts.dedup();
        texts
    }

    pub fn promises(&mut self, holders: impl IntoIterator<Item = Holder>) -> Promises {
        let mut promises = Promises::default();
        for text in self.attributes(holders) {
            let number = |name| text.strip_prefix(name)?.trim_end_matches(')').parse::<u64>().ok();
            if let Some(bounds) = range_bounds(&text) {
                promises.ranges.push(vec![bounds]);
            } else if let Some(bytes) = number("align ") {
                promises.align = promises.align.max(bytes);
            } else if let Some(bytes) = number("dereferenceable(") {
                promises.dereferenceable = promises.dereferenceable.max(bytes);
            } else {
                match text.as_str() {
                    "noundef" => promises.noundef = true,
                    "nonnull" => promises.nonnull = true,
                    "zeroext" | "signext" | "inreg" | "immarg" => promises.passing += &text,
                    _ => promises.other += &format!("{text} "),
                }
            }
        }
        promises
    }

    /// # Safety
    /// `inst` is a live instruction.
    pub unsafe fn add_metadata(&mut self, promises: &mut Promises, inst: LLVMValueRef) {
        for (name, kind) in BINDING_METADATA.into_iter().zip(self.kinds) {
            // SAFETY: the caller's promise.
            let (node, numbers) =
                unsafe { (LLVMGetMetadata(inst, kind), metadata_ints(inst, kind)) };
            match (name, &numbers[..]) {
                _ if node.is_null() => {}
                ("noundef", _) => promises.noundef = true,
                ("nonnull", _) => promises.nonnull = true,
                ("align", &[bytes]) => promises.align = bytes as u64,
                ("range", [_, ..]) => {
                    promises
                        .ranges
                        .push(numbers.chunks(2).map(|pair| (pair[0], pair[1])).collect());
                }
                _ => promises.other += &format!("!{name}={:x} ", self.digest(node)),
            }
        }
    }

    /// A hash of what a piece of metadata holds. A node that refers to itself sees zero there.
    pub fn digest(&mut self, metadata: LLVMValueRef) -> u64 {
        if let Some(&digest) = self.digests.get(&metadata) {
            return digest;
        }
        self.digests.insert(metadata, 0);
        let mut hasher = DefaultHasher::new();
        // SAFETY: metadata operands are live or null, and only a node is asked for its operands.
        unsafe {
            if metadata.is_null() {
                return 0;
            }
            if LLVMIsAMDNode(metadata).is_null() || !LLVMIsAValueAsMetadata(metadata).is_null() {
                take_text(LLVMPrintValueToString(metadata)).hash(&mut hasher);
            } else {
                let mut operands = vec![null_mut(); LLVMGetMDNodeNumOperands(metadata) as usize];
                LLVMGetMDNodeOperands(metadata, operands.as_mut_ptr());
                operands.into_iter().for_each(|operand| self.digest(operand).hash(&mut hasher));
            }
        }
        self.digests.insert(metadata, hasher.finish());
        hasher.finish()
    }
}
