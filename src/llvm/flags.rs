//! What only LLVM's command-line flags can ask for.

use std::ffi::c_void;

use super::Llvm;
use super::ffi::*;

/// `llvm::codegen::RegisterCodeGenFlags::RegisterCodeGenFlags()`
const REGISTER: &str = "_ZN4llvm7codegen20RegisterCodeGenFlagsC1Ev";
/// `llvm::codegen::createTargetMachineForTriple(StringRef, CodeGenOptLevel)`
const CREATE: &str =
    "_ZN4llvm7codegen28createTargetMachineForTripleENS_9StringRefENS_15CodeGenOptLevelE";

#[repr(C)]
struct StringRef(*const u8, usize);

/// `Expected<std::unique_ptr<TargetMachine>>`. C++ returns it through a pointer since it has a
/// destructor. The padding makes it too large for registers, so that C does the same.
#[repr(C)]
struct ExpectedMachine {
    machine: LLVMTargetMachineRef,
    /// The lowest bit is `HasError`.
    state: u8,
    padding: std::mem::MaybeUninit<[usize; 4]>,
}

/// No other thread may be in LLVM. A flag that this LLVM lacks is passed over.
pub(super) fn set_flags(flags: &[String]) {
    let words: Vec<_> =
        ["eggopt"].into_iter().chain(flags.iter().map(String::as_str)).map(c_string).collect();
    let pointers: Vec<_> = words.iter().map(|word| word.as_ptr()).collect();
    // SAFETY: the strings outlive the call, and LLVM copies the values.
    unsafe { LLVMParseCommandLineOptions(pointers.len() as i32, pointers.as_ptr(), UNNAMED) };
}

impl Llvm {
    /// The machine that `llc` makes with these flags, which the caller then owns. The C API cannot
    /// set most of a machine's options, so this calls C++, and gives `None` if a symbol is missing.
    pub(super) fn machine_from_flags(
        &self,
        triple: &str,
        level: LLVMCodeGenOptLevel,
        flags: &[String],
    ) -> Option<LLVMTargetMachineRef> {
        type Register = unsafe extern "C" fn(*mut c_void);
        type Create = unsafe extern "C" fn(StringRef, i32) -> ExpectedMachine;
        // SAFETY: a mangled name fixes the parameters, and the result is laid out so in every supported
        // LLVM. The registering object is empty, and both APIs number the levels alike.
        unsafe {
            let register: Register = find(&self.library, REGISTER).ok()?;
            let create: Create = find(&self.library, CREATE).ok()?;
            register(std::ptr::from_mut(&mut 0_u8).cast());
            set_flags(flags);
            let result = create(StringRef(triple.as_ptr(), triple.len()), level as i32);
            (result.state & 1 == 0).then_some(result.machine)
        }
    }
}
