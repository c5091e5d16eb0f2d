//! What a written instruction takes from the input's: its source location, its metadata and its promises.

use std::ptr::null_mut;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Binding;
use super::build::Factory;
use super::ffi::*;
use super::supported::{INHERITED_METADATA, UB_IMPLYING_METADATA};
use crate::ir::{Block, Branchless, Function, Inst, Op, Value};

pub(super) struct Annotator<'a> {
    pub binding: &'a Binding<'a>,
    pub before: &'a Function,
    pub after: &'a Function,
    pub factory: &'a Factory<'a>,
    /// For each effect, those that have been merged into it.
    pub twins: FxHashMap<Value, Vec<Value>>,
}

/// No instruction of the input may be erased while this is in use.
impl Annotator<'_> {
    /// The input's instruction that lends `value` its location and metadata.
    pub fn source(&self, value: Value) -> Option<(Value, LLVMValueRef)> {
        let origin = self.after.origin_of(value);
        self.before.values.get(origin)?.block?;
        Some((origin, self.binding.values[origin]))
    }

    pub unsafe fn location(&self, value: Value) -> LLVMMetadataRef {
        // SAFETY: the input's instructions are live until the end.
        unsafe {
            let source = self.source(value).filter(|_| self.after[value].located);
            let own = source.map_or(null_mut(), |(_, source)| LLVMInstructionGetDebugLoc(source));
            let scope = LLVMGetSubprogram(self.binding.function);
            // A call that could be inlined must have a location, if only line zero.
            if own.is_null() && !scope.is_null() && self.after.is_call(value) {
                let context = self.binding.module.context;
                return LLVMDIBuilderCreateDebugLocation(context, 0, 0, scope, null_mut());
            }
            own
        }
    }

    /// Takes from a new effect what any of those that it stands for does not say.
    pub unsafe fn keep_shared_promises(&self, value: Value, raw: LLVMValueRef) {
        let origin = self.after.origin_of(value);
        if self.after.effect(value).is_none() || !self.twins.contains_key(&origin) {
            return;
        }
        let (mut seen, mut work) = (FxHashSet::from_iter([origin]), vec![origin]);
        while let Some(one) = work.pop() {
            for &twin in self.twins.get(&one).into_iter().flatten().filter(|&&it| seen.insert(it)) {
                work.push(twin);
                // SAFETY: the input's instructions are live until the end.
                unsafe { self.factory.intersect(raw, self.source(twin).map(|source| source.1)) };
            }
        }
    }

    /// A new load or store takes only what is listed, and only from another of its kind.
    pub unsafe fn inherit_access_metadata(&self, value: Value, raw: LLVMValueRef) {
        let Some((origin, source)) = self.source(value).filter(|it| opcode(it.1) == opcode(raw))
        else {
            return;
        };
        let (old, new) = (&self.before[origin], &self.after[value]);
        let accessed = |inst: &Inst| (inst.ty, self.after[inst.args[0]].ty);
        let is_same = new.attributes.is_some()
            && new.attributes == old.attributes
            && accessed(new) == accessed(old);
        let lists = [INHERITED_METADATA].into_iter().chain(is_same.then_some(UB_IMPLYING_METADATA));
        for name in lists.flat_map(|list| list.split(' ')) {
            let kind = metadata_kind(self.binding.module.context, name);
            // SAFETY: both instructions are live, and the metadata suits both.
            unsafe { LLVMSetMetadata(raw, kind, LLVMGetMetadata(source, kind)) };
        }
    }

    pub unsafe fn inherit_metadata(&self, value: Value, raw: LLVMValueRef, block: Block) {
        let kind = |name| metadata_kind(self.binding.module.context, name);
        let inst = &self.after[value];
        // SAFETY: both instructions are live, and each kind of metadata suits the new one.
        unsafe {
            match inst.op {
                Op::Branch | Op::Switch => {
                    let data = &self.after[block];
                    self.set_weights(raw, &data.weights, data.has_expected_weights)
                }
                _ => self.set_weights(raw, inst.weights.as_slice().as_flattened(), false),
            }
            let is_marked = match inst.branchless {
                Branchless::No => false,
                Branchless::Implied => self.after.traits.target.needs_marks(),
                Branchless::Marked => true,
            };
            if is_marked {
                self.attach(raw, "unpredictable", &mut []);
            }
            let Some((origin, source)) = self.source(value) else { return };
            if value == self.after.terminator(block) && self.after[block].has_loop_hints {
                LLVMSetMetadata(raw, kind("llvm.loop"), LLVMGetMetadata(source, kind("llvm.loop")));
            }
            if origin == value {
                // It is made anew only because it lost a flag or an edge.
                let dropped = ["dbg", "range", "noundef"].map(kind);
                for kind in metadata_kinds(source).into_iter().filter(|it| !dropped.contains(it)) {
                    LLVMSetMetadata(raw, kind, LLVMGetMetadata(source, kind));
                }
            }
        }
    }

    unsafe fn set_weights(&self, raw: LLVMValueRef, weights: &[u32], are_expected: bool) {
        let context = self.binding.module.context;
        if weights.is_empty() {
            return;
        }
        // SAFETY: the instruction is live, and has one arm or successor for each weight.
        unsafe {
            let labels = ["branch_weights"].into_iter().chain(are_expected.then_some("expected"));
            let labels =
                labels.map(|it| LLVMMDStringInContext2(context, it.as_ptr().cast(), it.len()));
            let weights =
                weights.iter().map(|&it| LLVMValueAsMetadata(self.factory.int32(Some(it))));
            self.attach(raw, "prof", &mut labels.chain(weights).collect_vec());
        }
    }

    unsafe fn attach(&self, raw: LLVMValueRef, kind: &str, operands: &mut [LLVMMetadataRef]) {
        let context = self.binding.module.context;
        // SAFETY: the instruction is live, and the operands suit this kind of metadata.
        unsafe {
            let node = LLVMMDNodeInContext2(context, operands.as_mut_ptr(), operands.len());
            LLVMSetMetadata(raw, metadata_kind(context, kind), LLVMMetadataAsValue(context, node));
        }
    }
}
