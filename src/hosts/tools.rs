//! Asks compilers and their tools about themselves.

use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use super::HostError;
use crate::files;

/// Where eggopt keeps its plugins and what it knows of the tools.
pub(super) fn cache() -> Result<PathBuf, HostError> {
    Ok(files::cache_folder().ok_or(HostError::NoCache)?.join("plugins"))
}

pub(super) fn run(command: &mut Command) -> Result<Output, HostError> {
    let output = command.stdin(Stdio::null()).output();
    output.map_err(|cause| HostError::Start { program: command.get_program().into(), cause })
}

/// What a command prints, if it succeeds.
pub(super) fn ask(command: &mut Command) -> Result<String, HostError> {
    let output = run(command)?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim_end().to_owned();
    match output.status.success() {
        true => Ok(text(&output.stdout)),
        false => Err(HostError::Failed {
            program: command.get_program().into(),
            said: text(&output.stderr),
        }),
    }
}

/// Changes whenever the file does, or the link leads elsewhere.
pub(super) fn stamp(program: &Path) -> String {
    let about = program.metadata().ok().map(|file| (file.len(), file.modified().ok()));
    format!("{:?}", (program, program.canonicalize().ok(), about))
}

/// As [`ask`], but only once for each build of the program. Starting an LLVM tool takes as long as
/// optimizing a small file, and a build would do it for each.
pub(super) fn ask_once(program: &Path, args: &[&str]) -> Result<String, HostError> {
    let name = crate::text::digest(format!("{} {args:?}", stamp(program)));
    let note = cache().map(|cache| cache.join("answers").join(&name[..32]));
    if let Some(answer) = note.as_ref().ok().and_then(|note| std::fs::read_to_string(note).ok()) {
        return Ok(answer);
    }
    let answer = ask(Command::new(program).args(args))?;
    // Without the note, the next call only asks again.
    let _ = note.map(|note| files::Output::private(note).write(&answer));
    Ok(answer)
}

/// The major version that follows `label`, as in `clang version 22.1.8`.
pub(super) fn major_after(text: &str, label: &str) -> Option<u32> {
    text.split_once(label)?.1.split('.').next()?.parse().ok()
}
