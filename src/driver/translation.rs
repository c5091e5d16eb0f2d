//! Validates one module against another, function by function.

use std::collections::BTreeMap;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::ir::Described;
use crate::llvm::Module;
use crate::prove::{SolverError, Validator, Verdict};

type Outline = BTreeMap<String, String>;

const DIFFERS: &str = "it is declared or initialized otherwise in the second module";

/// A verdict for each of some functions of `before`, by its name with its `@`, and then one for whatever
/// else differs. Unless they `are_all`, the other functions do not count. `step` is called after each.
pub fn validate_modules(
    validator: &Validator,
    [before, after]: [&Module; 2],
    (sources, are_all): (&[&Described], bool),
    step: &(dyn Fn() + Sync),
) -> Result<Vec<(String, Verdict)>, SolverError> {
    let targets = after.lift_described();
    let targets: FxHashMap<&str, &Described> =
        targets.iter().map(|target| (target.function.name.as_str(), target)).collect();
    let validate = |source: &&Described| {
        let verdict = match targets.get(source.function.name.as_str()) {
            Some(target) => validator.validate(source, target)?,
            None => Verdict::Unknown("the second module does not define it".into()),
        };
        step();
        Ok((format!("@{}", source.function.name), verdict))
    };
    let verdicts = sources.par_iter().with_max_len(1).map(validate);
    let mut verdicts: Vec<(String, Verdict)> = verdicts.collect::<Result<_, SolverError>>()?;
    let judged: rustc_hash::FxHashSet<String> = verdicts.iter().map(|it| it.0.clone()).collect();
    let mut outlines = [before.outline(), after.outline()];
    for outline in outlines.iter_mut().filter(|_| !are_all) {
        outline.retain(|name, text| judged.contains(name) || !text.starts_with("define "));
    }
    let others = differences(&outlines[0], &outlines[1]).into_iter();
    let others = others.filter(|&(name, why)| !judged.contains(name) || why == DIFFERS);
    verdicts.extend(others.map(|(name, why)| (name.clone(), Verdict::Unknown(why.into()))));
    Ok(verdicts)
}

/// What differs outside the code, and how. A declaration that only one module has is not used by both.
fn differences<'a>(before: &'a Outline, after: &'a Outline) -> BTreeMap<&'a String, &'static str> {
    let compare = |name| match (before.get(name), after.get(name)) {
        (Some(one), Some(other)) => (one != other).then_some((name, DIFFERS)),
        (Some(one), None) | (None, Some(one)) if one.starts_with("declare ") => None,
        _ => Some((name, "only one of the modules has it")),
    };
    before.keys().chain(after.keys()).filter_map(compare).collect()
}
