//! Sorts a report of a missed optimization: is it right, does it pay, and who does it already?

use serde::Serialize;

use super::standing::{self, Standing};
use super::usage::observe;
use super::{CompileUnit, Driver, Error, discover};
use crate::prove::{Validator, Verdict};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    #[default]
    Wrong,
    NoGain,
    LlvmDoesIt,
    EggoptDoesIt,
    Unproved,
    Missed,
}

#[derive(Default, Serialize)]
pub struct Case {
    pub file: String,
    pub verdict: Outcome,
    pub counterexample: Option<String>,
    /// Why @tgt is neither proved nor refuted, if so.
    pub unproved: Option<String>,
    /// Each as far as the verdict needed it.
    pub src: Option<Standing>,
    pub tgt: Option<Standing>,
    pub llvm: Option<Standing>,
    pub eggopt: Option<Standing>,
    /// Those by which eggopt does it.
    pub rules: Vec<String>,
    /// For a missed case, the rule that would do it, without its name.
    pub needs: Option<String>,
    /// The same without its types. Cases with the same are one kind.
    pub kind: Option<String>,
}

pub fn triage(driver: &Driver, validator: &Validator, unit: &CompileUnit) -> Result<Case, Error> {
    let ([source, target], CompileUnit { name: file, bytes, model, .. }) =
        (unit.find_pair()?, unit);
    if unit.functions[source].traits.untouchable {
        return Err(unit.unfit("no optimizer may touch @src; remove `optnone` or `naked` from it"));
    }
    let described = driver.source(file, bytes).read()?.lift_described();
    let mut case = Case { file: file.clone(), ..Case::default() };
    match validator.validate(&described[source], &described[target])? {
        Verdict::Refuted(counterexample) => {
            return Ok(Case { counterexample: Some(counterexample.to_string()), ..case });
        }
        Verdict::Proved => {}
        doubt => case.unproved = Some(doubt.to_string()),
    }
    let given = standing::of(driver, model, file, bytes, &["src", "tgt"])?;
    let (start, goal) = (case.src.insert(given[0].clone()), case.tgt.insert(given[1].clone()));
    if goal.rank >= start.rank {
        return Ok(Case { verdict: Outcome::NoGain, ..case });
    }
    let by_llvm = standing::after_peer(driver, model, file, bytes, "src")?;
    if case.llvm.insert(by_llvm).reaches(goal, start) {
        return Ok(Case { verdict: Outcome::LlvmDoesIt, ..case });
    }
    let observed = observe(&unit.functions[source], driver.settings(unit, &driver.rules));
    driver.check_solver()?;
    let optimized = driver.write(unit, &unit.only(source, observed.body.as_ref()))?;
    let by_eggopt = standing::of(driver, model, file, &optimized, &["src"])?.swap_remove(0);
    if case.eggopt.insert(by_eggopt).reaches(goal, start) {
        let rules =
            observed.rules.into_iter().filter(|rule| rule.1.uses > 0).map(|rule| rule.0).collect();
        return Ok(Case { verdict: Outcome::EggoptDoesIt, rules, ..case });
    }
    if case.unproved.is_some() {
        return Ok(Case { verdict: Outcome::Unproved, ..case });
    }
    let found = discover::rule_of_pair(driver, &validator.solver, unit)?.ok();
    let (needs, kind) = found.map(|(rule, _)| (rule.body, rule.untyped)).unzip();
    Ok(Case { verdict: Outcome::Missed, needs, kind, ..case })
}
