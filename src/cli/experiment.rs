//! What the commands that experiment on cost models have in common.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use super::{Failure, Status, load};
use crate::cost::Metric;
use crate::driver::Driver;
use crate::files::{Files, Output};
use crate::measure::Counts;
use crate::tune::{Cache, Evaluator};

// Where results are kept and shown.
#[derive(clap::Args)]
pub struct ExperimentArgs {
    /// Keep what the back end has compiled in this file, and use what it holds
    #[arg(long, value_name = "FILE")]
    cache: Option<PathBuf>,
    /// Write a page with plots, which needs no network
    #[arg(long, value_name = "OUT")]
    html: Option<PathBuf>,
}

pub struct ExperimentOutputs {
    pub cache: Option<Output>,
    pub html: Option<Output>,
}

impl ExperimentArgs {
    /// `prints_data` says that the result is printed as JSON or CSV.
    pub fn outputs(
        &self,
        files: &mut Files,
        prints_data: bool,
    ) -> Result<ExperimentOutputs, Failure> {
        files.print(prints_data)?;
        let [cache, html] =
            [&self.cache, &self.html].map(|path| super::side_output(files, path.as_deref()));
        Ok(ExperimentOutputs { cache: cache?, html: html? })
    }
}

impl ExperimentOutputs {
    pub fn cache(&self) -> Result<Cache, Failure> {
        Ok(self.cache.as_ref().map_or(Ok(Cache::default()), |cache| Cache::open(cache, true))?)
    }
}

/// A module that cannot be read or compiled is named and left out, and the status says so.
pub fn open<'a>(
    driver: &'a Driver,
    corpus: &[PathBuf],
    cache: Cache,
    bar: &ProgressBar,
) -> Result<(Evaluator<'a>, Status), Failure> {
    let (units, status) = load::units(driver, corpus)?;
    bar.set_message("compiling the corpus");
    let (evaluator, rejected) = Evaluator::new(driver, units, cache)?;
    bar.suspend(|| rejected.iter().for_each(|error| eprintln!("{error}")));
    bar.set_message("");
    Ok((evaluator, if rejected.is_empty() { status } else { Status::Failed }))
}

/// It shows only on a terminal, and clears itself when it is dropped.
pub fn progress(steps: usize) -> ProgressBar {
    let bar = ProgressBar::new(steps as u64);
    if let Ok(style) =
        ProgressStyle::with_template("{elapsed_precise} {bar:30} {pos}/{len} {wide_msg}")
        && std::io::stderr().is_terminal()
    {
        bar.set_style(style);
        bar.enable_steady_tick(Duration::from_millis(250));
    }
    bar
}

/// The corpus, as a page's subtitle names it.
pub fn title(corpus: &[PathBuf]) -> String {
    match corpus {
        [only] => Path::display(only).to_string(),
        _ => format!("{} inputs", corpus.len()),
    }
}

pub fn count_cells(counts: [Counts; 2]) -> impl Iterator<Item = f64> {
    Metric::ALL.into_iter().flat_map(move |metric| counts.map(|it| it.get(metric)))
}
