//! Counts the edges of a module as it is, with LLVM's own passes for profiles.

use std::ffi::{CStr, c_void};
use std::path::Path;
use std::ptr::null_mut;

use super::Module;
use super::ffi::*;
use super::flags::set_flags;
use super::peer::with_pass_options;

/// Names the indexed profile that [`Module::with_counts`] reads. No other thread may be in LLVM.
pub fn choose_profile(path: &Path) {
    set_flags(&[
        format!("-pgo-test-profile-file={}", path.display()),
        "-pgo-warn-missing-function".into(),
    ]);
}

/// What LLVM has said during a pass.
#[derive(Default)]
struct Diagnostics {
    errors: Vec<String>,
    warnings: Vec<String>,
}

impl Module {
    /// The module with a counter on enough of its edges to work out all the others.
    pub fn with_counters(self) -> Result<Self, String> {
        self.run_passes(c"pgo-instr-gen,instrprof").map(|_| self)
    }

    /// The module with entry counts and branch weights, and a line on each function that gets none.
    pub fn with_counts(self) -> Result<(Self, Vec<String>), String> {
        self.run_passes(c"pgo-instr-use").map(|warnings| (self, warnings))
    }

    fn run_passes(&self, passes: &CStr) -> Result<Vec<String>, String> {
        let mut said = Diagnostics::default();
        // SAFETY: the module is live and verified, and its own handler is back before `said` is read.
        unsafe {
            LLVMContextSetDiagnosticHandler(self.context, Some(collect), (&raw mut said).cast());
            let outcome = with_pass_options(|options| {
                LLVMRunPasses(self.raw, passes.as_ptr(), null_mut(), options)
            });
            self.collect_errors();
            outcome?;
        }
        said.errors.into_iter().next().map_or(Ok(said.warnings), Err)
    }
}

extern "C" fn collect(info: LLVMDiagnosticInfoRef, said: *mut c_void) {
    // SAFETY: `said` belongs to the call of `run_passes` that is running.
    unsafe {
        let said = &mut *said.cast::<Diagnostics>();
        let list = match LLVMGetDiagInfoSeverity(info) {
            LLVMDiagnosticSeverity::LLVMDSError => &mut said.errors,
            LLVMDiagnosticSeverity::LLVMDSWarning => &mut said.warnings,
            _ => return,
        };
        list.push(take_text(LLVMGetDiagInfoDescription(info)));
    }
}
