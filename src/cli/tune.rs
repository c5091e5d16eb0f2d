//! `eggopt tune`: fits a cost model to the back end.

use std::path::PathBuf;

use indicatif::ProgressBar;

use super::experiment::{self, ExperimentArgs};
use super::interrupt::on_interrupt;
use super::load;
use super::options::DriverArgs;
use super::{Common, Outcome, print_data};
use crate::files::Output;
use crate::text::columns;
use crate::tune::{self, Cache, Step, TuneOptions, pages};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  eggopt tune corpus -o mine.json                        from the target's own costs
  eggopt tune corpus -o mine.json --objective selects    for the fewest conditional selects
  eggopt tune corpus -o mine.json --keys control --html tuning.html
  eggopt corpus -o out --costs mine.json                 use the result")]
pub struct Args {
    /// `.ll` or `.bc` files, or folders of them, all for one target
    #[arg(required = true)]
    corpus: Vec<PathBuf>,
    /// The cost file to write
    #[arg(short, long, value_name = "COSTS.json")]
    output: PathBuf,
    #[command(flatten)]
    options: TuneOptions,
    /// Go on from where the same command was interrupted
    #[arg(long)]
    resume: bool,
    /// Print JSON, with every model that was tried
    #[arg(long)]
    json: bool,
    /// Print no progress
    #[arg(short, long)]
    quiet: bool,
    #[command(flatten)]
    experiment: ExperimentArgs,
    #[command(flatten)]
    driver: DriverArgs,
}

pub fn run(args: Args, common: &Common) -> Outcome {
    let (mut files, mut costs) = (common.files(), args.driver.cost_files().into_iter());
    // The result may replace the cost file that tuning starts from.
    let start = costs.next().map(|path| files.read(path));
    files.read_all(costs.chain(load::rule_files(&args.driver.rules)));
    files.read_all(load::modules(&args.corpus)?);
    let outputs = args.experiment.outputs(&mut files, args.json)?;
    let output = files.new_document(super::named(&args.output)?, start)?;
    let state = (outputs.cache.is_none() && output.file().is_some())
        .then(|| files.document(&args.output.with_added_extension("state")))
        .transpose()?;
    let driver = args.driver.open(common, &args.corpus)?;
    let state_file = state.as_ref().and_then(Output::file);
    let is_new = state_file.is_some_and(|file| !file.exists());
    let cache = match &state {
        Some(state) => Cache::open(state, args.resume)?,
        None => outputs.cache()?,
    };
    let steps = args.options.steps();
    let bar = if args.quiet { ProgressBar::hidden() } else { experiment::progress(steps) };
    let held = bar.downgrade();
    on_interrupt(move || {
        held.upgrade().inspect(|bar| bar.finish_and_clear());
        eprintln!("eggopt: interrupted; the same command with --resume goes on from here");
    })?;
    let report = |fold: usize, step: &Step| {
        bar.inc(1);
        bar.set_message(step.action.clone());
        if let Some(validation) = step.validation.filter(|_| !args.quiet) {
            let [training, validation] = [step.training, validation].map(|it| it.gain());
            let gains = format!("{training:.2}% in training, {validation:.2}% held out");
            bar.suspend(|| eprintln!("fold {fold}, {}: gains {gains}", step.action));
        }
    };
    let outcome =
        experiment::open(&driver, &args.corpus, cache, &bar).and_then(|(evaluator, status)| {
            Ok((tune::tune(&evaluator, &args.options, &report)?, evaluator, status))
        });
    let drop_state = || state_file.is_some_and(|file| std::fs::remove_file(file).is_ok());
    // A run that was refused before its first step has nothing to resume.
    let (mut tuned, evaluator, status) =
        outcome.inspect_err(|_| _ = is_new && bar.position() == 0 && drop_state())?;
    tuned.model.name = args.output.file_stem().unwrap_or_default().to_string_lossy().into();
    output.write(tuned.model.to_text())?;
    if let Some(page) = &outputs.html {
        bar.set_message("writing the page");
        page.write(pages::tuning_page(&evaluator, &tuned, &experiment::title(&args.corpus))?)?;
    }
    bar.finish_and_clear();
    drop_state();
    if args.json {
        super::print_json(serde_json::to_value(&tuned)?)?;
    } else {
        let [scores, folds, changes] = tuned.tables().map(|rows| columns(&rows, 1));
        let changes = if tuned.changes.is_empty() { String::new() } else { format!("\n{changes}") };
        print_data(&format!(
            "{}\n\n{scores}\n{folds}\n{}\n{changes}",
            tuned.summary(),
            tuned.verdict().join("\n")
        ))?;
    }
    Ok(status)
}
