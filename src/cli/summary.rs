//! What a run says of its results.

use crate::batch::{FileReport, Totals, Validations};
use crate::cost::Metric;
use crate::driver::Validation;
use crate::symbol::shown;
use crate::text::counted;

/// A line for each function whose new body the solver refuted, or that could not be structured.
pub fn remarks(file: &FileReport) -> String {
    let mut text = String::new();
    for function in &file.functions {
        let (file, name) = (&file.input, || shown(&function.name));
        if let Some(why) = &function.unstructured {
            text += &format!("{file}: warning: {} is left unstructured: {why}\n", name());
        }
        if let Some(Validation::Refuted(counterexample)) = &function.validation {
            text += &format!(
                "{file}: error: {} is kept as it was, since eggopt or a rule is wrong: {counterexample}\n",
                name()
            );
        }
    }
    text
}

/// `recalled` files were done by an earlier run.
pub fn summary(totals: &Totals, recalled: usize) -> String {
    let Totals { changed, seconds, .. } = totals;
    let mut text = format!(
        "eggopt: changed {changed} of {} in {}, in {seconds:.2} s",
        counted(totals.functions, "function"),
        counted(totals.files, "file")
    );
    if recalled > 0 {
        text += &format!("; {} done already", counted(recalled, "file"));
    }
    if totals.failed_files > 0 {
        text += &format!("; {} failed", counted(totals.failed_files, "file"));
    }
    if let Some(Validations { proved, refuted, unknown, fallbacks }) = &totals.validations {
        text += &format!("\n  validated: {proved} proved, {refuted} refuted, {unknown} unknown");
        if *fallbacks > 0 {
            text += &format!("; {fallbacks} proved only after a second try with fewer rules");
        }
    }
    if totals.steered > 0 {
        let kernels = counted(totals.steered, "kernel");
        text += &format!("\n  waves gained by an attribute that steers the back end: in {kernels}");
    }
    let predicted = [
        ("predicted cost", totals.instructions),
        ("predicted selects", totals.selects),
        ("predicted VGPRs", totals.vgprs),
    ];
    let measured = |metric| totals.measured.map(|counts| counts.get(metric));
    let measured = [
        ("machine instructions", measured(Metric::Instructions)),
        ("machine selects", measured(Metric::Selects)),
        ("bytes", measured(Metric::Bytes)),
        ("instructions run", measured(Metric::Speed)),
        ("VGPRs", measured(Metric::Vgprs)),
    ];
    for (name, [before, after]) in predicted.into_iter().chain(measured) {
        if before > 0.0 {
            let change = 100.0 * (after / before - 1.0);
            text += &format!("\n  {name}: {before:.0} -> {after:.0} ({change:+.2}%)");
        }
    }
    text
}
