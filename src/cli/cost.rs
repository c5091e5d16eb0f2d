//! `eggopt cost`: what the cost model predicts, without changing anything.

use std::fmt::Write;
use std::path::PathBuf;

use rayon::prelude::*;
use serde::Serialize;

use super::{Common, Outcome, print_data};
use crate::batch::{self, Job};
use crate::cost::Model;
use crate::llvm::Module;
use crate::pipeline::{LiveValue, Prediction, predict};

const FORMAT_VERSION: u32 = 1;

#[derive(clap::Args)]
pub struct Args {
    /// `.ll` or `.bc` files, folders of them, or `-` for standard input
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    machine: MachineArgs,
}

// The options that say which machine is priced.
#[derive(clap::Args)]
pub struct MachineArgs {
    /// A built-in cost model (aarch64, amdgpu, generic) or a cost file [default: by the triple]
    #[arg(long, value_name = "NAME|FILE")]
    pub costs: Option<PathBuf>,
    /// Replace each module's target triple
    #[arg(long, value_name = "TRIPLE")]
    pub mtriple: Option<String>,
    /// The CPU whose limits count [default: each function's target-cpu]
    #[arg(long, value_name = "CPU")]
    pub mcpu: Option<String>,
}

#[derive(Serialize)]
struct File {
    input: String,
    costs: String,
    functions: Vec<Prediction>,
}

pub fn run(args: Args, common: &Common) -> Outcome {
    let mut paths = Vec::new();
    for input in &args.inputs {
        match input.is_dir() {
            true => paths.extend(batch::modules_in(input, None)?),
            false => paths.push(input.clone()),
        }
    }
    let (llvm, chosen) =
        (common.llvm()?, args.machine.costs.as_deref().map(Model::load).transpose()?);
    let examine = |path: PathBuf| -> Result<File, Box<dyn std::error::Error + Send + Sync>> {
        let job = Job::reading(path);
        let module =
            Module::read(llvm, &job.name(), &job.read()?, args.machine.mtriple.as_deref())?;
        let model =
            Model::for_module(chosen.as_ref(), &module.triple(), args.machine.mcpu.as_deref())?;
        Ok(File { input: job.name(), functions: predict(&module, &model), costs: model.name })
    };
    let files: Vec<_> = paths.into_par_iter().map(examine).collect();
    let files = files.into_iter().collect::<Result<Vec<File>, _>>()?;
    if args.json {
        let report = serde_json::json!({ "version": FORMAT_VERSION, "files": files });
        return print_data(&(serde_json::to_string_pretty(&report)? + "\n"));
    }
    let mut text = String::new();
    for File { input, costs, functions } in &files {
        writeln!(text, "{input} ({costs} costs)")?;
        functions.iter().try_for_each(|function| describe(&mut text, function))?;
    }
    print_data(&text)
}

fn describe(text: &mut String, Prediction { name, cost, gpu }: &Prediction) -> std::fmt::Result {
    let size = format!("{:.1} instructions, weighted cost {:.1}", cost.instructions, cost.weighted);
    let (Some(gpu), Some(vgprs), Some(occupancy)) = (gpu, cost.vgprs, cost.occupancy) else {
        return writeln!(text, "  @{name}: {size}, {} selects", cost.selects);
    };
    let (cpu, sgprs) = (&gpu.cpu, gpu.sgprs);
    writeln!(
        text,
        "  @{name}: {vgprs} VGPRs, occupancy {occupancy} on {cpu}, {sgprs} SGPRs, {size}"
    )?;
    let Some(peak) = &gpu.peak else { return Ok(()) };
    let show = |LiveValue { name, vgprs, divergent }: &LiveValue| {
        let count = if *vgprs > 1 { format!(" x{vgprs}") } else { String::new() };
        format!("{name}{count}{}", if *divergent { "" } else { " (uniform)" })
    };
    writeln!(text, "    peak: at {} in block {}", peak.instruction, peak.block)?;
    writeln!(text, "    live: {}", peak.live.iter().map(show).collect::<Vec<_>>().join(", "))
}
