//! Prepares modules for comparison: with LLVM's optimizer as the peer, or with only some bodies left.

use std::ffi::CStr;
use std::ptr::null_mut;

use super::Module;
use super::build::Builder;
use super::ffi::*;
use super::machine::Machine;

const LINUX: &CStr = c"x86_64-unknown-linux-gnu";
const FREEBSD: &CStr = c"x86_64-unknown-freebsd";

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

    /// The declarations whose names tell LLVM what they do, or are reserved so that they might.
    ///
    /// LLVM's pass `inferattrs` gives an attribute to each function that it knows, so that is run on
    /// bare copies: for this module's target, and for systems that have most functions between them.
    pub(super) fn library_functions(&self) -> Vec<LLVMValueRef> {
        // SAFETY: each scratch module lives in this one's context, and is freed here.
        unsafe {
            let is_plain = |&raw: &_| LLVMIsDeclaration(raw) != 0 && LLVMGetIntrinsicID(raw) == 0;
            let is_reserved = |&raw: &_| {
                let name = name_of(raw);
                ["__", "_Zn", "_Zd", "??", "\\01"].iter().any(|start| name.starts_with(start))
            };
            let (mut known, others): (Vec<_>, Vec<_>) =
                self.functions().filter(is_plain).partition(is_reserved);
            for triple in [LLVMGetTarget(self.raw), LINUX.as_ptr(), FREEBSD.as_ptr()] {
                let scratch = LLVMModuleCreateWithNameInContext(UNNAMED, self.context);
                LLVMSetTarget(scratch, triple);
                LLVMSetDataLayout(scratch, LLVMGetDataLayoutStr(self.raw));
                let copy = |&raw: &_| {
                    let name = LLVMGetValueName2(raw, &mut 0);
                    (raw, LLVMAddFunction(scratch, name, LLVMGlobalGetValueType(raw)))
                };
                let copies: Vec<_> = others.iter().map(copy).collect();
                let outcome = with_pass_options(|options| {
                    LLVMRunPasses(scratch, c"inferattrs".as_ptr(), null_mut(), options)
                });
                let is_known = |copy: &(_, _)| {
                    outcome.is_err()
                        || LLVMGetAttributeCountAtIndex(copy.1, LLVMAttributeFunctionIndex) > 0
                };
                known.extend(copies.into_iter().filter(is_known).map(|copy| copy.0));
                LLVMDisposeModule(scratch);
            }
            known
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

impl Module {
    /// Gives some of the definitions a body of one `unreachable`, which takes no time to compile.
    pub fn hollow_out(&mut self, indices: &[usize]) {
        let (definitions, builder) =
            (Vec::from_iter(self.definitions()), Builder::new(self.context));
        for &function in indices.iter().filter_map(|&index| definitions.get(index)) {
            // SAFETY: nothing uses an instruction when it is erased, nor branches to a block when it is
            // deleted, and no binding outlives the borrow.
            unsafe {
                for inst in blocks(function).flat_map(instructions).collect::<Vec<_>>() {
                    if type_kind(inst) != LLVMTypeKind::LLVMVoidTypeKind {
                        LLVMReplaceAllUsesWith(inst, LLVMGetPoison(LLVMTypeOf(inst)));
                    }
                    LLVMInstructionEraseFromParent(inst);
                }
                for block in blocks(function).collect::<Vec<_>>() {
                    LLVMDeleteBasicBlock(block);
                }
                let entry = LLVMAppendBasicBlockInContext(self.context, function, UNNAMED);
                LLVMPositionBuilderAtEnd(builder.raw, entry);
                LLVMBuildUnreachable(builder.raw);
            }
        }
    }
}
