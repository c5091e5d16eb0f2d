//! Keeps a command from writing over what it reads.

use std::path::{Path, PathBuf};

pub fn is_same_file(a: &Path, b: &Path) -> bool {
    a.is_file() && a.canonicalize().ok() == b.canonicalize().ok()
}

/// Fails if `output` is one of the inputs, or a module in a folder among them.
pub fn refuse<'a>(
    output: &Path,
    inputs: impl IntoIterator<Item = &'a PathBuf>,
) -> Result<(), String> {
    let Some(real) = output.canonicalize().ok().filter(|real| real.is_file()) else {
        return Ok(());
    };
    let is_module = crate::batch::format_named(&real).is_some();
    let holds = |input: PathBuf| input == real || is_module && real.starts_with(input);
    match inputs.into_iter().any(|input| input.canonicalize().is_ok_and(holds)) {
        true => Err(format!("{}: error: this is an input, and would be lost", output.display())),
        false => Ok(()),
    }
}

/// For an output that is written only after long work.
pub fn refuse_folder(output: &Path) -> Result<(), String> {
    match output.is_dir() {
        true => Err(format!("{}: error: this is a folder; give a file's name", output.display())),
        false => Ok(()),
    }
}
