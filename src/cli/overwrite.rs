//! Keeps a command from writing over what it reads.

use std::path::{Path, PathBuf};

/// Whether or not it exists yet.
pub fn is_same_file(a: &Path, b: &Path) -> bool {
    let real = |path: &Path| {
        let path = std::path::absolute(path).ok()?;
        let existing =
            path.ancestors().find_map(|above| Some((above.canonicalize().ok()?, above)))?;
        Some(existing.0.join(path.strip_prefix(existing.1).ok()?))
    };
    (a.is_file() || !(a.exists() || crate::batch::is_stream(a)))
        && real(a).is_some_and(|a| Some(a) == real(b))
}

/// Fails if `output` is one of the inputs, or a module in a folder among them.
pub fn refuse(
    output: &Path,
    inputs: impl IntoIterator<Item = impl AsRef<Path>>,
) -> Result<(), String> {
    let Some(real) = output.canonicalize().ok().filter(|real| real.is_file()) else {
        return Ok(());
    };
    let is_module = crate::batch::format_named(&real).is_some();
    let holds = |input: PathBuf| input == real || is_module && real.starts_with(input);
    match inputs.into_iter().any(|input| input.as_ref().canonicalize().is_ok_and(holds)) {
        true => Err(format!("{}: error: this is an input, and would be lost", output.display())),
        false => Ok(()),
    }
}

/// For outputs that are written only after long work: fails if one cannot be written, or would replace
/// an input or another of them.
pub fn check_all(outputs: &[&PathBuf], inputs: &[PathBuf]) -> Result<(), String> {
    for (index, &path) in outputs.iter().enumerate() {
        let fail = |cause: &str| Err(format!("{}: error: {cause}", path.display()));
        if crate::batch::is_stream(path) {
            return fail("give a file's name; the report goes to standard output");
        } else if path.is_dir() {
            return fail("this is a folder; give a file's name");
        } else if outputs[..index].iter().any(|other| is_same_file(other, path)) {
            return fail("two outputs have this name");
        }
        refuse(path, inputs)?;
        let whole = std::path::absolute(path).unwrap_or_default();
        let folder = whole.ancestors().skip(1).find(|above| above.exists());
        let is_device = path.exists() && !path.is_file();
        if let Some(Err(cause)) = folder.filter(|_| !is_device).map(tempfile::tempfile_in) {
            return fail(&format!("cannot write it: {}", cause.kind()));
        }
    }
    Ok(())
}
