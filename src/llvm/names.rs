//! The names under which LLVM prints a function's values and blocks.

use index_vec::IndexVec;
use rustc_hash::FxHashMap;

use super::Binding;
use super::ffi::*;
use crate::ir::{Block, Value};

/// Each with its `%`. Constants and instructions without a result have the empty name.
#[derive(Default)]
pub struct Names {
    pub values: IndexVec<Value, String>,
    pub blocks: IndexVec<Block, String>,
}

fn label(block: LLVMBasicBlockRef) -> LLVMValueRef {
    // SAFETY: every block is a value.
    unsafe { LLVMBasicBlockAsValue(block) }
}

impl Binding<'_> {
    /// The function as LLVM prints it.
    pub fn text(&self) -> String {
        value_text(self.function) + "\n"
    }

    /// The parameters, blocks and results, in the order in which LLVM numbers them.
    fn nameable(&self) -> impl Iterator<Item = LLVMValueRef> {
        let body =
            blocks(self.function).flat_map(|it| [label(it)].into_iter().chain(instructions(it)));
        let all = params(self.function).chain(body);
        all.filter(|&raw| type_kind(raw) != LLVMTypeKind::LLVMVoidTypeKind)
    }

    /// Gives each value and block without a name one that is made from its number.
    pub fn name_the_unnamed(&self, name: impl Fn(usize) -> String) {
        for (number, raw) in self.nameable().filter(|&raw| name_of(raw).is_empty()).enumerate() {
            set_name(raw, name(number).as_bytes());
        }
    }

    pub fn names(&self) -> Names {
        let mut numbers = 0..;
        let named = |raw| match name_of(raw) {
            name if name.is_empty() => (raw, format!("%{}", numbers.next().unwrap_or(0))),
            name => (raw, format!("%{name}")),
        };
        let names: FxHashMap<LLVMValueRef, String> = self.nameable().map(named).collect();
        let name = |raw| names.get(&raw).cloned().unwrap_or_default();
        Names {
            values: self.values.iter().map(|&raw| name(raw)).collect(),
            blocks: self.blocks.iter().map(|&raw| name(label(raw))).collect(),
        }
    }
}
