//! Runs `eggopt` and LLVM's tools.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::{Duration, Instant};

use serde_json::Value;

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");
pub const EGGOPT: &str = env!("CARGO_BIN_EXE_eggopt");
/// Far longer than any step of a test takes. It turns a hang into a failure.
pub const DEADLINE: Duration = Duration::from_secs(600);

pub fn fixture(path: &str) -> String {
    format!("{ROOT}/fixtures/{path}")
}

/// The solver that the user names, or else the one that scripts/test installs, or else any.
pub fn z3() -> PathBuf {
    let installed = Some(Path::new(ROOT).join("target/tools/z3")).filter(|path| path.exists());
    std::env::var_os("EGGOPT_Z3").map(PathBuf::from).or(installed).unwrap_or("z3".into())
}

/// Any eggopt that this command leads to has the tests' solver, and the cache that they share.
pub fn command(program: impl AsRef<OsStr>, folder: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program);
    command.current_dir(folder);
    command.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR")).env("EGGOPT_Z3", z3());
    command
}

pub fn eggopt(folder: impl AsRef<Path>, args: &[&str]) -> Command {
    let mut command = command(EGGOPT, folder);
    command.args(args);
    command
}

/// Runs a command to its end, with `input` on its standard input. This uses the command up.
#[track_caller]
pub fn feed(command: &mut Command, input: &[u8]) -> Output {
    let name = format!("{command:?}");
    let command = snapbox::cmd::Command::from_std(std::mem::replace(command, Command::new("")));
    match command.stdin(snapbox::Data::binary(input)).timeout(DEADLINE).output() {
        Ok(output) => output,
        Err(error) => panic!("{name}: {error}; scripts/test installs the tools"),
    }
}

#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(start.elapsed() < DEADLINE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// The standard output of a command that must succeed.
#[track_caller]
pub fn succeed(command: &mut Command, input: &[u8]) -> Vec<u8> {
    let (name, output) = (format!("{command:?}"), feed(command, input));
    assert!(output.status.success(), "{name}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

#[track_caller]
pub fn text(command: &mut Command, input: &[u8]) -> String {
    String::from_utf8(succeed(command, input)).unwrap()
}

/// The standard error of a command that must have ended with `status`.
#[track_caller]
pub fn messages(output: Output, status: i32) -> String {
    let said = String::from_utf8_lossy(&output.stderr).into_owned();
    assert_eq!(output.status.code(), Some(status), "{said}");
    said
}

#[track_caller]
pub fn assert_says(said: &str, part: &str) {
    assert!(said.contains(part), "`{part}` is not in:\n{said}");
}

/// The functions of a report on one file.
#[track_caller]
pub fn functions_of(report: &str) -> Vec<Value> {
    let report: Value = serde_json::from_str(report).expect(report);
    report["files"][0]["functions"].as_array().unwrap().clone()
}

/// The optimized text of a file, or of `input` if the file is `-`, and the report of each function.
#[track_caller]
pub fn optimize(file: &str, input: &str, options: &[&str]) -> (String, Vec<Value>) {
    let report = tempfile::NamedTempFile::new().unwrap();
    let mut command = eggopt(ROOT, &[file, "--report"]);
    let output = text(command.arg(report.path()).args(options), input.as_bytes());
    (output, functions_of(&std::fs::read_to_string(report.path()).unwrap()))
}

/// The JSON that eggopt prints when it runs in `folder`, where it must succeed.
#[track_caller]
pub fn printed(folder: impl AsRef<Path>, args: &[&str]) -> Value {
    serde_json::from_str(&text(&mut eggopt(folder, args), b"")).unwrap()
}
