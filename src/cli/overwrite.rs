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
    let is_module = real.extension().is_some_and(|it| it == "ll" || it == "bc");
    let holds = |input: PathBuf| input == real || is_module && real.starts_with(input);
    match inputs.into_iter().any(|input| input.canonicalize().is_ok_and(holds)) {
        true => Err(format!("{}: error: this is an input, and would be lost", output.display())),
        false => Ok(()),
    }
}
