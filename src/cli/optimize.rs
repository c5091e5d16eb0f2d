use super::{Common, Outcome, Status};
#[derive(clap::Args)]
pub struct Args {
    inputs: Vec<std::path::PathBuf>,
}
pub fn run(args: Args, common: &Common) -> Outcome {
    println!("{} rules", crate::rules::RuleSet::embedded().rules().len());
    for input in args.inputs {
        let module = crate::llvm::Module::read(common.llvm()?, "x", &std::fs::read(input)?, None)?;
        for (function, binding) in module.lift() {
            binding.write_back(&function, &function);
        }
        module.verify()?;
    }
    Ok(Status::Done)
}
