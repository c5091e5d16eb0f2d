//! Runs `eggopt` and LLVM's tools.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Output, Stdio};

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

pub fn eggopt(folder: impl AsRef<Path>, args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_eggopt"));
    command.args(args).current_dir(folder).env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
    let installed = Path::new(ROOT).join("target/tools/z3");
    if std::env::var_os("EGGOPT_Z3").is_none() && installed.exists() {
        command.env("EGGOPT_Z3", installed);
    }
    command
}

pub fn feed(command: &mut Command, input: &[u8]) -> Output {
    let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = child
        .unwrap_or_else(|error| panic!("{command:?}: {error}; scripts/test installs the tools"));
    // A command that fails early does not read its input.
    let _ = child.stdin.take().unwrap().write_all(input);
    child.wait_with_output().unwrap()
}

/// The standard output of a command that must succeed.
#[track_caller]
pub fn succeed(command: &mut Command, input: &[u8]) -> Vec<u8> {
    let output = feed(command, input);
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

#[track_caller]
pub fn text(command: &mut Command, input: &[u8]) -> String {
    String::from_utf8(succeed(command, input)).unwrap()
}
