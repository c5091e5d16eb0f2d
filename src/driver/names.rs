//! Checks the names in the options that only LLVM can tell from misspellings.

use super::DriverError;
use crate::cost::Model;
use crate::llvm::Llvm;
use crate::target;
use crate::text::suggestion;

/// The instructions that a cost file may list among the intrinsics.
const INSTRUCTIONS: [&str; 2] = ["fdiv", "frem"];

/// `--mcpu` names a CPU of the module's target, or the chip of a GPU's costs. Without a `triple`, any
/// target will do.
pub fn check_cpu(
    llvm: &Llvm,
    cpu: Option<&str>,
    triple: Option<&str>,
    model: Option<&Model>,
) -> Result<(), DriverError> {
    let Some(cpu) = cpu else { return Ok(()) };
    let architecture = model.and_then(|model| target::of(model).architecture());
    let is_known = || -> std::io::Result<bool> {
        let Some(triple) = triple else { return llvm.knows_cpu_anywhere(cpu) };
        Ok(llvm.knows_cpu(triple, cpu)?
            || architecture.map_or(Ok(false), |it| llvm.knows_cpu(it, cpu))?)
    };
    let refused = |why: String| DriverError::Name(format!("--mcpu: {why}"));
    let cannot_ask = |cause| refused(format!("cannot check it: {cause}"));
    if model.is_some_and(|it| target::of(it).describes_cpu(it, cpu))
        || is_known().map_err(cannot_ask)?
    {
        return Ok(());
    }
    let (target, option) = match triple {
        None => ("any target", " -mtriple=TRIPLE".into()),
        Some("") => ("this machine's target", String::new()),
        Some(triple) => (triple, format!(" -mtriple={triple}")),
    };
    Err(refused(format!(
        "there is no CPU `{cpu}` for {target}; `llc{option} -mcpu=help` lists them"
    )))
}

pub fn check_intrinsics(llvm: &Llvm, model: &Model) -> Result<(), DriverError> {
    let usual = || Model::for_triple("amdgcn").gpu.iter().flat_map(|gpu| &gpu.expanded_intrinsics);
    let exists = |name: &str| {
        let whole = format!("llvm.{}", name.strip_prefix("llvm.").unwrap_or(name));
        INSTRUCTIONS.contains(&name) || llvm.has_intrinsic(&whole)
    };
    let mut names = model.gpu.iter().flat_map(|gpu| &gpu.expanded_intrinsics);
    names.find(|name| !exists(name)).map_or(Ok(()), |name| {
        Err(DriverError::Name(format!(
            "gpu.expanded_intrinsics of the {} costs: `{name}` is no intrinsic's name without its types{}",
            model.name,
            suggestion(name, usual().map(String::as_str))
        )))
    })
}
