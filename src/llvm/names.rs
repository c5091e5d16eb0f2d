//! The names under which LLVM prints a function's values and blocks.

use rustc_hash::FxHashMap;

use super::Binding;
use super::api::*;
use super::lift::instructions;
use super::module::name_of;

/// By index, each with its `%`. Constants and instructions without a result have the empty name.
pub struct Names {
    pub values: Vec<String>,
    pub blocks: Vec<String>,
}

impl Binding<'_> {
    /// The function as LLVM prints it.
    pub fn text(&self) -> String {
        // SAFETY: the function is live, and LLVM hands over the string.
        unsafe { take_text(LLVMPrintValueToString(self.function)) }.trim().to_owned() + "\n"
    }

    pub fn names(&self) -> Names {
        let mut numbers = 0..;
        // SAFETY: the function is live, and is only read.
        unsafe {
            let params =
                (0..LLVMCountParams(self.function)).map(|index| LLVMGetParam(self.function, index));
            let body = self.all_blocks().into_iter().flat_map(|block| {
                std::iter::once(LLVMBasicBlockAsValue(block)).chain(instructions(block))
            });
            let named = |raw| match name_of(raw) {
                name if name.is_empty() => (raw, format!("%{}", numbers.next().unwrap_or(0))),
                name => (raw, format!("%{name}")),
            };
            let names: FxHashMap<LLVMValueRef, String> = params
                .chain(body)
                .filter(|&raw| LLVMGetTypeKind(LLVMTypeOf(raw)) != LLVMTypeKind::LLVMVoidTypeKind)
                .map(named)
                .collect();
            let name = |raw| names.get(&raw).cloned().unwrap_or_default();
            Names {
                values: self.values.iter().map(|&raw| name(raw)).collect(),
                blocks: self.blocks.iter().map(|&raw| name(LLVMBasicBlockAsValue(raw))).collect(),
            }
        }
    }
}
