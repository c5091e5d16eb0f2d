//! Runs the back end, and the assembler.

use std::ptr::null_mut;

use rustc_hash::FxHashMap;

use super::ffi::*;
use super::machine::{Codegen, Machine, or_host};
use super::profile::Profile;
use super::{Llvm, Module};

impl Module {
    /// The functions whose calls a profile has counted, by the names that they have in the assembly.
    pub fn entry_counts(&self) -> Vec<(String, u64)> {
        let (profile, mut stand_ins) =
            (Profile::of(self), FxHashMap::from_iter(self.stand_in_names()));
        let counted = |function| {
            let count = profile.entry_count(function)?;
            Some((stand_ins.remove(&function).unwrap_or_else(|| name_of(function)), count))
        };
        self.definitions().filter_map(counted).collect()
    }

    /// Its assembly. Compiling changes the module and LLVM's options, and may abort the process.
    pub fn compile(self, codegen: &Codegen) -> Result<Vec<u8>, String> {
        let triple = or_host(&self.triple());
        let machine = Machine::with(self.llvm, &triple, codegen)?;
        let machine = machine.with_block_map(self.llvm, &triple, codegen).unwrap_or(machine);
        // Each function is found in the assembly by its name.
        self.stand_in_names().for_each(|(function, name)| set_name(function, name.as_bytes()));
        // SAFETY: the machine and the module are live.
        unsafe {
            LLVMSetTarget(self.raw, c_string(&triple).as_ptr());
            // The comments name each function and loop.
            LLVMSetTargetMachineAsmVerbosity(machine.raw, 1);
        }
        self.emit(&machine, LLVMCodeGenFileType::LLVMAssemblyFile)
    }

    fn emit(self, machine: &Machine, kind: LLVMCodeGenFileType) -> Result<Vec<u8>, String> {
        let (mut message, mut buffer) = (null_mut(), null_mut());
        // SAFETY: the machine and the module are live, and the buffer is used only on success.
        let output = unsafe {
            if LLVMTargetMachineEmitToMemoryBuffer(
                machine.raw,
                self.raw,
                kind,
                &mut message,
                &mut buffer,
            ) != 0
            {
                return Err(take_text(message));
            }
            take_buffer(buffer)
        };
        self.errors.take().into_iter().next().map_or(Ok(output), Err)
    }
}

/// An object file. The C API has no assembler, but takes any text as a module's inline assembly.
pub fn assemble(llvm: &'static Llvm, triple: &str, assembly: &[u8]) -> Result<Vec<u8>, String> {
    let machine = Machine::new(llvm, triple, "")?;
    let module =
        Module::read(llvm, "<assembly>", b"", Some(triple)).map_err(|it| it.to_string())?;
    // SAFETY: the module is live, and LLVM copies the text.
    unsafe { LLVMSetModuleInlineAsm2(module.raw, assembly.as_ptr().cast(), assembly.len()) };
    module.emit(&machine, LLVMCodeGenFileType::LLVMObjectFile)
}
