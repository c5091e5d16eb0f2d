//! `eggopt tune`: fits a cost model to the back end.

use std::path::PathBuf;

use super::interrupt::on_interrupt;
use super::lab::{self, LabArgs};
use super::load;
use super::options::DriverArgs;
use super::{Common, Outcome, print_data};
use crate::files::Output;
use crate::text::columns;
use crate::tune::{self, Objective, Plan, Step, Store, pages};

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
    /// What to improve [default: vgprs with a GPU's costs, else size]
    #[arg(long, value_enum)]
    objective: Option<Objective>,
    /// How many models to try, beside the first
    #[arg(long, value_name = "N", default_value_t = 60, value_parser = clap::value_parser!(u32).range(..=1_000_000))]
    budget: u32,
    /// Decides the split and the directions of the search
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// Count what a function loses this many times, for a model that makes fewer functions worse
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    loss_weight: u16,
    /// The share of the modules that is set aside to validate on
    #[arg(long, value_name = "SHARE", default_value_t = 0.33, value_parser = share)]
    validation: f64,
    /// Change only these keys, or those of these sections
    #[arg(long, value_name = "KEY,...", value_delimiter = ',')]
    keys: Vec<String>,
    /// Start with every op, move and register costing 1, and no folds
    #[arg(long)]
    flat: bool,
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
    lab: LabArgs,
    #[command(flatten)]
    driver: DriverArgs,
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|&it| it > 0.0 && it < 1.0).ok_or("expected a number between 0 and 1")
}

pub fn run(args: Args, common: &Common) -> Outcome {
    let (mut files, mut costs) = (common.files(), args.driver.cost_files().into_iter());
    // The result may replace the cost file that tuning starts from.
    let start = costs.next().map(|path| files.read(path));
    files.read_all(costs.chain(load::rule_files(&args.driver.rules)));
    files.read_all(load::modules(&args.corpus)?);
    let outputs = args.lab.outputs(&mut files, args.json)?;
    let output = files.new_document(super::named(&args.output)?, start)?;
    let state = (outputs.cache.is_none() && output.file().is_some())
        .then(|| files.document(&args.output.with_added_extension("state")))
        .transpose()?;
    let driver = args.driver.open(common, &args.corpus)?;
    let state_file = state.as_ref().and_then(Output::file);
    let is_new = state_file.is_some_and(|file| !file.exists());
    let store = match &state {
        Some(state) => Store::open(state, args.resume)?,
        None => outputs.store()?,
    };
    let bar = if args.quiet {
        indicatif::ProgressBar::hidden()
    } else {
        lab::progress(args.budget as usize + 1)
    };
    let held = bar.downgrade();
    on_interrupt(move || {
        held.upgrade().inspect(|bar| bar.finish_and_clear());
        eprintln!("eggopt: interrupted; the same command with --resume goes on from here");
    })?;
    let report = |objective: Objective, step: &Step| {
        bar.inc(1);
        bar.set_message(step.action.clone());
        if let Some(validation) = step.validation.filter(|_| step.is_adopted && !args.quiet) {
            let [training, validation] =
                [step.training, validation].map(|it| objective.gain(&it.before, &it.after));
            let line = format!(
                "{}: gains {training:.2}% in training, {validation:.2}% in validation",
                step.action
            );
            bar.suspend(|| eprintln!("{line}"));
        }
    };
    let outcome = lab::open(&driver, &args.corpus, store, &bar).and_then(|(lab, status)| {
        let start = if args.flat { tune::flat_settings(lab.sole_model()?) } else { Vec::new() };
        let Args { objective, seed, validation, .. } = args;
        let plan = Plan {
            objective,
            budget: args.budget as usize,
            seed,
            loss_weight: args.loss_weight.into(),
            validation,
            keys: args.keys.clone(),
            start,
        };
        Ok((tune::tune(&lab, &plan, &report)?, lab, status))
    });
    let drop_state = || state_file.is_some_and(|file| std::fs::remove_file(file).is_ok());
    // A run that was refused before its first step has nothing to resume.
    let (mut tuned, lab, status) =
        outcome.inspect_err(|_| _ = is_new && bar.position() == 0 && drop_state())?;
    tuned.model.name = args.output.file_stem().unwrap_or_default().to_string_lossy().into();
    output.write(tuned.model.to_text())?;
    if let Some(page) = &outputs.html {
        bar.set_message("writing the page");
        page.write(pages::tuning_page(&lab, &tuned, &lab::title(&args.corpus))?)?;
    }
    bar.finish_and_clear();
    drop_state();
    if args.json {
        super::print_json(serde_json::to_value(&tuned)?)?;
    } else {
        let [scores, changes] = tuned.tables();
        let changes =
            if changes.len() > 1 { format!("\n{}", columns(&changes, 1)) } else { String::new() };
        print_data(&format!(
            "{}\n\n{}\n{}\n{changes}",
            tuned.summary(),
            columns(&scores, 1),
            tuned.verdict()
        ))?;
    }
    Ok(status)
}
