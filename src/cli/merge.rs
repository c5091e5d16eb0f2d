//! `eggopt merge-reports`: one report from those of several shards.

use std::path::PathBuf;

use super::summary::summary;
use super::{Common, Outcome, Status, print_error};
use crate::batch::{self, Shard};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  eggopt merge-reports reports/*.json -o all.json")]
pub struct Args {
    /// Reports that `--report` wrote
    #[arg(required = true, value_name = "REPORT")]
    reports: Vec<PathBuf>,
    /// The merged report: FILE.json, FILE.jsonl or FILE.csv [default: JSON on standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Print no summary
    #[arg(short, long)]
    quiet: bool,
}

pub fn run(args: Args, common: &Common) -> Outcome {
    let mut files = common.files();
    files.read_all(&args.reports);
    let merged = batch::merge(&args.reports, files.document(&args.output.unwrap_or("-".into()))?)?;
    if !args.quiet {
        eprintln!("{}", summary(&merged.totals, 0));
    }
    for Shard { index, count } in &merged.missing {
        print_error(&format!("the report of shard {index}/{count} is missing"));
    }
    let is_success = merged.missing.is_empty() && merged.totals.is_success();
    Ok(if is_success { Status::Done } else { Status::Failed })
}
