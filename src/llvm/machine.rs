//! LLVM's target machines.

use std::ffi::CString;
use std::ptr::null_mut;
use std::sync::Once;

use super::api::*;
use super::module::{c_string, take_buffer};
use super::{Llvm, Module};

const BACK_ENDS: [&str; 22] = [
    "AArch64",
    "AMDGPU",
    "ARM",
    "AVR",
    "BPF",
    "Hexagon",
    "Lanai",
    "LoongArch",
    "M68k",
    "Mips",
    "MSP430",
    "NVPTX",
    "PowerPC",
    "RISCV",
    "Sparc",
    "SPIRV",
    "SystemZ",
    "VE",
    "WebAssembly",
    "X86",
    "XCore",
    "Xtensa",
];

pub(super) struct Machine {
    pub raw: LLVMTargetMachineRef,
}

impl Machine {
    /// The machine that `llc -O3` makes for this triple, or why there is none.
    pub fn new(llvm: &Llvm, triple: &str, cpu: &str) -> Result<Self, String> {
        require(CODE_GENERATOR)?;
        static REGISTER: Once = Once::new();
        REGISTER.call_once(|| {
            for back_end in BACK_ENDS {
                for part in ["TargetInfo", "Target", "TargetMC", "AsmPrinter", "AsmParser"] {
                    llvm.call_if_present(&format!("LLVMInitialize{back_end}{part}"));
                }
            }
        });
        let (Ok(triple), Ok(cpu)) = (CString::new(triple), CString::new(cpu)) else {
            return Err("the triple or the CPU has a NUL in its name".into());
        };
        let (mut target, mut message) = (null_mut(), null_mut());
        // SAFETY: the strings outlive the calls, and the target is used only if it was found.
        unsafe {
            if LLVMGetTargetFromTriple(triple.as_ptr(), &mut target, &mut message) != 0 {
                return Err(take_text(message));
            }
            let raw = LLVMCreateTargetMachine(
                target,
                triple.as_ptr(),
                cpu.as_ptr(),
                UNNAMED,
                LLVMCodeGenOptLevel::LLVMCodeGenLevelAggressive,
                LLVMRelocMode::LLVMRelocDefault,
                LLVMCodeModel::LLVMCodeModelDefault,
            );
            if raw.is_null() {
                Err("LLVM has no code generator for it".into())
            } else {
                Ok(Self { raw })
            }
        }
    }

    pub fn data_layout(&self) -> String {
        // SAFETY: the machine is live, and the layout is freed after its text is copied.
        unsafe {
            let layout = LLVMCreateTargetDataLayout(self.raw);
            let text = take_text(LLVMCopyStringRepOfTargetData(layout));
            LLVMDisposeTargetData(layout);
            text
        }
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        // SAFETY: this is the machine's only owner.
        unsafe { LLVMDisposeTargetMachine(self.raw) }
    }
}

/// A module without a triple is compiled for this machine.
pub fn or_host(triple: &str) -> String {
    if !triple.is_empty() || require(CODE_GENERATOR).is_err() {
        return triple.into();
    }
    // SAFETY: LLVM hands over the string.
    unsafe { take_text(LLVMGetDefaultTargetTriple()) }
}

impl Module {
    /// The assembly that `llc -O3` gives. Compiling changes the module, and may abort the process.
    pub fn compile(self, cpu: &str) -> Result<Vec<u8>, String> {
        require(CODE_GENERATOR)?;
        let triple = or_host(&self.triple());
        let machine = Machine::new(self.llvm, &triple, cpu)?;
        self.name_definitions();
        let (mut message, mut buffer) = (null_mut(), null_mut());
        // SAFETY: the machine and the module are live, and the buffer is used only on success.
        let assembly = unsafe {
            LLVMSetTarget(self.raw, c_string(&triple).as_ptr());
            // The comments name each function and loop.
            LLVMSetTargetMachineAsmVerbosity(machine.raw, 1);
            if LLVMTargetMachineEmitToMemoryBuffer(
                machine.raw,
                self.raw,
                LLVMCodeGenFileType::LLVMAssemblyFile,
                &mut message,
                &mut buffer,
            ) != 0
            {
                return Err(take_text(message));
            }
            take_buffer(buffer)
        };
        self.errors.take().into_iter().next().map_or(Ok(assembly), Err)
    }
}
