//! The options that say what machine code is made, and what counts as better.

use std::path::PathBuf;

use crate::cost::{Model, Objective};
use crate::driver::Options;

#[derive(clap::Args)]
pub struct TargetArgs {
    /// What to minimize: auto, speed, bytes, size, instructions, selects, branches, weighted, vgprs, scratch,
    /// occupancy, or a sum such as instructions+3*selects [default: auto, which is size on a GPU, bytes for
    /// optsize, minsize and cold functions, and else speed]
    #[arg(long, value_name = "NAME|SUM")]
    objective: Option<Objective>,
    /// A built-in cost model (aarch64, amdgpu, riscv32, riscv64, x86-64, generic) or a cost file [default: by the triple]
    #[arg(long, value_name = "NAME|FILE")]
    costs: Option<PathBuf>,
    /// Change one value of the cost model, as in control.select=3
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Replace each module's target triple
    #[arg(long, value_name = "TRIPLE")]
    mtriple: Option<String>,
    /// The CPU whose limits count, as llc names it [default: each function's target-cpu]
    #[arg(long, value_name = "CPU")]
    mcpu: Option<String>,
    /// Count the machine code of llc -O1, -O2 or -O3 [default: 3, or the level of the build]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=3))]
    codegen_level: Option<u8>,
    /// Count position-independent machine code [default: as llc or the build makes it]
    #[arg(long)]
    pic: bool,
}

impl TargetArgs {
    pub fn added_to(&self, options: Options) -> Options {
        Options {
            objective: self.objective,
            costs: self.costs.clone(),
            set: self.set.clone(),
            triple: self.mtriple.clone(),
            cpu: self.mcpu.clone(),
            codegen_level: self.codegen_level,
            pic: self.pic,
            ..options
        }
    }

    /// The cost file, then those that it extends.
    pub fn cost_files(&self) -> Vec<PathBuf> {
        self.costs.iter().flat_map(|path| Model::files(path)).collect()
    }
}
