//! `eggopt merge-reports`: one report from those of several shards.

use std::path::PathBuf;

use super::summary::summary;
use super::{Outcome, Status, print_error};
use crate::batch::{self, Shard};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  eggopt merge-reports reports/*.json -o all.json")]
pub struct Args {
    /// Reports that `--report` wrote
    #[arg(required = true, value_name = "REPORT")]
    reports: Vec<PathBuf>,
    /// The merged report [default: standard output]
    #[arg(short, long, value_name = "FILE.json")]
    output: Option<PathBuf>,
    /// Print no summary
    #[arg(short, long)]
    quiet: bool,
}

pub fn run(args: Args) -> Outcome {
    let output = args.output.unwrap_or("-".into());
    let same = |report: &&PathBuf| super::overwrite::is_same_file(report, &output);
    if let Some(report) = args.reports.iter().find(same) {
        return Err(
            format!("{}: error: the merged report would replace it", report.display()).into()
        );
    }
    let merged = batch::merge(&args.reports, &output)?;
    if !args.quiet {
        eprintln!("{}", summary(&merged.totals, 0));
    }
    for Shard { index, count } in &merged.missing {
        print_error(&format!("the report of shard {index}/{count} is missing"));
    }
    let is_success = merged.missing.is_empty() && merged.totals.is_success();
    Ok(if is_success { Status::Done } else { Status::Failed })
}
