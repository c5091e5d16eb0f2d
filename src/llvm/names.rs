//! The names under which LLVM prints a function's values and blocks.

use rustc_hash::FxHashMap;

use super::api::*;
use super::lift::instructions;
use super::module::name_of;
use super::{Binding, Module};

/// By index, each with its `%`. Constants and instructions without a result have the empty name.
pub struct Names {
    pub values: Vec<String>,
    pub blocks: Vec<String>,
}

/// What a definition without a name is called, by its place among those.
pub(super) fn stand_in_name(place: usize) -> String {
    format!("<unnamed {place}>")
}

impl Module {
    /// Gives each definition its stand-in name, by which it can then be found in the assembly.
    pub(super) fn name_definitions(&self) {
        // SAFETY: the functions are live, and LLVM copies each name.
        unsafe {
            let unnamed = self.definitions().into_iter().filter(|&raw| name_of(raw).is_empty());
            for (raw, name) in unnamed.zip((0..).map(stand_in_name)) {
                LLVMSetValueName2(raw, name.as_ptr().cast(), name.len());
            }
        }
    }
}

impl Binding<'_> {
    /// The function as LLVM prints it.
    pub fn text(&self) -> String {
        // SAFETY: the function is live, and LLVM hands over the string.
        unsafe { take_text(LLVMPrintValueToString(self.function)) }.trim().to_owned() + "\n"
    }

    /// The parameters, blocks and results, in the order in which LLVM numbers them.
    fn nameable(&self) -> impl Iterator<Item = LLVMValueRef> {
        // SAFETY: the function is live, and its instructions stay where they are.
        unsafe {
            let params =
                (0..LLVMCountParams(self.function)).map(|index| LLVMGetParam(self.function, index));
            let body = self.all_blocks().into_iter().flat_map(|block| {
                std::iter::once(LLVMBasicBlockAsValue(block)).chain(instructions(block))
            });
            params
                .chain(body)
                .filter(|&raw| LLVMGetTypeKind(LLVMTypeOf(raw)) != LLVMTypeKind::LLVMVoidTypeKind)
        }
    }

    /// Gives each value and block without a name one that is made from its number.
    pub fn name_the_unnamed(&self, name: impl Fn(usize) -> String) {
        // SAFETY: the values are live, and LLVM copies each name.
        unsafe {
            for (number, raw) in self.nameable().filter(|&raw| name_of(raw).is_empty()).enumerate()
            {
                let name = name(number);
                LLVMSetValueName2(raw, name.as_ptr().cast(), name.len());
            }
        }
    }

    pub fn names(&self) -> Names {
        let mut numbers = 0..;
        // SAFETY: the function is live, and is only read.
        unsafe {
            let named = |raw| match name_of(raw) {
                name if name.is_empty() => (raw, format!("%{}", numbers.next().unwrap_or(0))),
                name => (raw, format!("%{name}")),
            };
            let names: FxHashMap<LLVMValueRef, String> = self.nameable().map(named).collect();
            let name = |raw| names.get(&raw).cloned().unwrap_or_default();
            Names {
                values: self.values.iter().map(|&raw| name(raw)).collect(),
                blocks: self.blocks.iter().map(|&raw| name(LLVMBasicBlockAsValue(raw))).collect(),
            }
        }
    }
}
