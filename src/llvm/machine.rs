//! LLVM's target machines.

use std::ffi::CString;
use std::ptr::null_mut;
use std::sync::Once;

use serde::{Deserialize, Serialize};

use super::Llvm;
use super::ffi::*;

/// Each of LLVM's back ends with an architecture that it serves, the most used first. SPIR-V has no CPUs.
pub(super) fn back_ends() -> impl Iterator<Item = (&'static str, &'static str)> {
    let all = "AArch64:aarch64 AMDGPU:amdgcn X86:x86_64 RISCV:riscv64 ARM:arm NVPTX:nvptx64 \
        PowerPC:powerpc64 WebAssembly:wasm32 AVR:avr BPF:bpf Hexagon:hexagon Lanai:lanai \
        LoongArch:loongarch64 M68k:m68k Mips:mips64 MSP430:msp430 AMDGPU:r600 SystemZ:s390x \
        Sparc:sparcv9 SPIRV: VE:ve XCore:xcore Xtensa:xtensa";
    all.split(' ').filter_map(|entry| entry.split_once(':'))
}

/// How code is generated. The default is what `llc -O3` does.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Codegen {
    /// For functions that name none of their own, as are the features.
    pub cpu: String,
    features: String,
    abi: String,
    /// These three are numbered as in LLVM's C++ API.
    level: Option<u8>,
    relocation_model: Option<u8>,
    code_model: Option<u8>,
}

impl Codegen {
    /// From the plugin's account of its host. `opt` has a machine at level 0, which makes no code.
    pub fn from_fields(fields: &[String]) -> Option<Self> {
        let [cpu, features, abi, level, relocation_model, code_model] = fields else { return None };
        Some(Self {
            cpu: cpu.clone(),
            features: features.clone(),
            abi: abi.clone(),
            level: Some(level.parse().ok().filter(|&level| level > 0)?),
            relocation_model: relocation_model.parse().ok(),
            code_model: code_model.parse().ok(),
        })
    }

    pub fn overruled(self, level: Option<u8>, pic: bool) -> Self {
        let relocation_model = pic.then_some(1).or(self.relocation_model);
        Self { level: level.or(self.level), relocation_model, ..self }
    }

    /// All but the level, as `llc` is told it.
    fn flags(&self) -> Vec<String> {
        const RELOCATION_MODELS: [&str; 6] =
            ["static", "pic", "dynamic-no-pic", "ropi", "rwpi", "ropi-rwpi"];
        const CODE_MODELS: [&str; 5] = ["tiny", "small", "kernel", "medium", "large"];
        let name = |names: &[&'static str], number: Option<u8>| {
            number.and_then(|it| names.get(usize::from(it)).copied()).unwrap_or_default()
        };
        let flags = [
            ("mcpu", &*self.cpu),
            ("mattr", &self.features),
            ("target-abi", &self.abi),
            ("relocation-model", name(&RELOCATION_MODELS, self.relocation_model)),
            ("code-model", name(&CODE_MODELS, self.code_model)),
        ];
        let set = flags.into_iter().filter(|flag| !flag.1.is_empty());
        set.map(|(name, value)| format!("-{name}={value}")).collect()
    }

    fn level(&self) -> LLVMCodeGenOptLevel {
        match self.level {
            Some(1) => LLVMCodeGenOptLevel::LLVMCodeGenLevelLess,
            Some(2) => LLVMCodeGenOptLevel::LLVMCodeGenLevelDefault,
            _ => LLVMCodeGenOptLevel::LLVMCodeGenLevelAggressive,
        }
    }

    /// # Safety
    /// `options` is live.
    unsafe fn configure(&self, options: LLVMTargetMachineOptionsRef) {
        use {LLVMCodeModel::*, LLVMRelocMode::*};
        let relocation_model = match self.relocation_model {
            Some(0) => LLVMRelocStatic,
            Some(1) => LLVMRelocPIC,
            Some(2) => LLVMRelocDynamicNoPic,
            Some(3) => LLVMRelocROPI,
            Some(4) => LLVMRelocRWPI,
            Some(5) => LLVMRelocROPI_RWPI,
            _ => LLVMRelocDefault,
        };
        let code_model = match self.code_model {
            Some(0) => LLVMCodeModelTiny,
            Some(1) => LLVMCodeModelSmall,
            Some(2) => LLVMCodeModelKernel,
            Some(3) => LLVMCodeModelMedium,
            Some(4) => LLVMCodeModelLarge,
            _ => LLVMCodeModelDefault,
        };
        // SAFETY: the caller's promise; LLVM copies the strings.
        unsafe {
            LLVMTargetMachineOptionsSetCPU(options, c_string(&self.cpu).as_ptr());
            LLVMTargetMachineOptionsSetFeatures(options, c_string(&self.features).as_ptr());
            LLVMTargetMachineOptionsSetABI(options, c_string(&self.abi).as_ptr());
            LLVMTargetMachineOptionsSetCodeGenOptLevel(options, self.level());
            LLVMTargetMachineOptionsSetRelocMode(options, relocation_model);
            LLVMTargetMachineOptionsSetCodeModel(options, code_model);
        }
    }
}

pub(super) struct Machine {
    pub raw: LLVMTargetMachineRef,
}

impl Machine {
    /// The machine that `llc -O3` makes for this triple, or why there is none.
    pub fn new(llvm: &Llvm, triple: &str, cpu: &str) -> Result<Self, String> {
        Self::with(llvm, triple, &Codegen { cpu: cpu.into(), ..Codegen::default() })
    }

    pub fn with(llvm: &Llvm, triple: &str, codegen: &Codegen) -> Result<Self, String> {
        require(CODE_GENERATOR)?;
        static REGISTER: Once = Once::new();
        REGISTER.call_once(|| {
            for (back_end, _) in back_ends() {
                for part in ["TargetInfo", "Target", "TargetMC", "AsmPrinter", "AsmParser"] {
                    llvm.call_if_present(&format!("LLVMInitialize{back_end}{part}"));
                }
            }
        });
        let triple = CString::new(triple).or(Err("the triple has a NUL in its name"))?;
        let (mut target, mut message) = (null_mut(), null_mut());
        // SAFETY: the strings outlive the calls, and the target is used only if it was found.
        unsafe {
            if LLVMGetTargetFromTriple(triple.as_ptr(), &mut target, &mut message) != 0 {
                return Err(take_text(message));
            }
            let options = LLVMCreateTargetMachineOptions();
            codegen.configure(options);
            let raw = LLVMCreateTargetMachineWithOptions(target, triple.as_ptr(), options);
            LLVMDisposeTargetMachineOptions(options);
            let machine = (!raw.is_null()).then(|| Self { raw });
            machine.ok_or_else(|| "LLVM has no code generator for it".into())
        }
    }

    /// The same machine, but one that lists each block's frequency in the assembly, if there is one.
    /// This sets options of the whole process.
    pub fn with_block_map(&self, llvm: &Llvm, triple: &str, codegen: &Codegen) -> Option<Self> {
        // The back end crashes on a block map in any format but ELF. WebAssembly only mangles like it.
        let is_elf = self.data_layout().split('-').any(|part| matches!(part, "m:e" | "m:m"));
        if !is_elf || triple.starts_with("wasm") {
            return None;
        }
        let map = ["-basic-block-address-map", "-pgo-analysis-map=bb-freq"].map(String::from);
        let flags = [codegen.flags(), map.into()].concat();
        llvm.machine_from_flags(triple, codegen.level(), &flags).map(|raw| Self { raw })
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
