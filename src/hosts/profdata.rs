//! Merges the counts of training runs with `llvm-profdata`, for which the C API has no counterpart.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::HostError;
use super::tools::ask;
use crate::llvm::Llvm;

/// Writes one indexed profile. The tool must be of the same LLVM as the one that will read it.
pub fn merge_profiles(llvm: &Llvm, profiles: &[PathBuf], output: &Path) -> Result<(), HostError> {
    let beside = llvm.file().parent().map(|it| it.with_file_name("bin").join("llvm-profdata"));
    let names = [format!("llvm-profdata-{}", llvm.major()).into(), "llvm-profdata".into()];
    let program = beside.into_iter().chain(names).find_map(|name| which::which(name).ok());
    let mut command = Command::new(program.ok_or(HostError::NoProfdata(llvm.major()))?);
    // The form with a weight takes a name as it is, whatever it starts with.
    let input = |path: &PathBuf| {
        std::ffi::OsString::from_iter(["--weighted-input=1,".as_ref(), path.as_os_str()])
    };
    ask(command.args(["merge", "-o"]).arg(output).args(profiles.iter().map(input))).map(drop)
}
