//! Finds the programs that the tests run.

use std::path::PathBuf;
use std::process::Command;

use crate::support::{ROOT, eggopt, text};

/// The folder of a version of LLVM, with `bin` and `lib`.
pub fn llvm(version: u32) -> PathBuf {
    static ALONE: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _alone = ALONE.lock();
    let script = format!("{ROOT}/scripts/install-llvm");
    text(Command::new(script).arg(version.to_string()), b"").trim_end().into()
}

pub fn clang(version: u32) -> PathBuf {
    llvm(version).join(format!("bin/clang-{version}"))
}

/// eggopt for a user who has every version on the path.
pub fn eggopt_with_all(folder: impl AsRef<std::path::Path>, args: &[&str]) -> Command {
    let path = std::env::var_os("PATH").unwrap();
    let folders = std::env::split_paths(&path).chain([21, 23].map(|it| llvm(it).join("bin")));
    let mut command = eggopt(folder, args);
    command.env("PATH", std::env::join_paths(folders).unwrap()).env_remove("EGGOPT_LLVM");
    command
}
