//! Prepares modules for comparison: with LLVM's optimizer as the peer, or with only some bodies left.

use std::ffi::CStr;
use std::ptr::null_mut;

use super::api::*;
use super::build::Builder;
use super::lift::instructions;
use super::machine::Machine;
use super::{Binding, Module};

impl Module {
    /// Does what `opt -O3` does. This is for comparing with LLVM, and never part of optimizing.
    pub fn run_llvm_optimizer(&self, cpu: &str) -> Result<(), String> {
        let machine = Machine::new(self.llvm, &self.triple(), cpu).ok();
        let machine = machine.as_ref().map_or(null_mut(), |machine| machine.raw);
        // SAFETY: the module is live and verified, and the machine outlives the run.
        unsafe {
            with_pass_options(|options| {
                LLVMRunPasses(self.raw, c"default<O3>".as_ptr(), machine, options)
            })
        }
    }
}

/// # Safety
/// `run` returns null, or an error that nothing else owns.
pub(super) unsafe fn with_pass_options(
    run: impl FnOnce(LLVMPassBuilderOptionsRef) -> LLVMErrorRef,
) -> Result<(), String> {
    require(PASSES)?;
    // SAFETY: the options and the message are freed here, after their last use.
    unsafe {
        let options = LLVMCreatePassBuilderOptions();
        let error = run(options);
        LLVMDisposePassBuilderOptions(options);
        if error.is_null() {
            return Ok(());
        }
        let message = LLVMGetErrorMessage(error);
        let text = CStr::from_ptr(message).to_string_lossy().into_owned();
        LLVMDisposeErrorMessage(message);
        Err(text)
    }
}

impl Binding<'_> {
    /// Leaves a body of one `unreachable`, which takes no time to compile.
    pub fn hollow_out(self) {
        // SAFETY: nothing uses an instruction when it is erased, nor branches to a block when it is
        // deleted, and the binding is used up.
        unsafe {
            let blocks = self.all_blocks();
            for inst in blocks.iter().flat_map(|&block| instructions(block)).collect::<Vec<_>>() {
                if LLVMGetTypeKind(LLVMTypeOf(inst)) != LLVMTypeKind::LLVMVoidTypeKind {
                    LLVMReplaceAllUsesWith(inst, LLVMGetPoison(LLVMTypeOf(inst)));
                }
                LLVMInstructionEraseFromParent(inst);
            }
            blocks.into_iter().for_each(|block| LLVMDeleteBasicBlock(block));
            let builder = Builder::new(self.module.context);
            LLVMPositionBuilderAtEnd(
                builder.raw,
                LLVMAppendBasicBlockInContext(self.module.context, self.function, UNNAMED),
            );
            LLVMBuildUnreachable(builder.raw);
        }
    }
}
