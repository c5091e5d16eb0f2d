//! Makes a rule of a pair of @src and @tgt.

use std::time::{Duration, Instant};

use super::generalize::{Generalizer, QUERY_LIMIT};
use super::harvest;
use crate::explore::transform::{Proof, Spelled, Transform};
use crate::explore::{CompileUnit, Driver, Error};
use crate::prove::Solver;

const GENERALIZING: Duration = Duration::from_secs(60);

/// The rule that makes a unit's @src its @tgt, or why there is none.
pub fn rule_of_pair(
    driver: &Driver,
    solver: &Solver,
    unit: &CompileUnit,
) -> Result<Result<(Spelled, Transform), &'static str>, Error> {
    let [source, target] = unit.find_pair()?.map(|index| &unit.functions[index]);
    let Some((pattern, right)) =
        harvest::pair(source, target, driver.settings(unit, &driver.rules).undef)
    else {
        return Ok(Err("they are not integer expressions of the same parameters"));
    };
    let transform = Transform { right, ..pattern.transform };
    Ok(match transform.prove(solver, 5 * QUERY_LIMIT)? {
        Proof::Proved => {
            let deadline = Instant::now() + GENERALIZING;
            let rule =
                Generalizer { solver, deadline, serves: &|_| true }.generalize(&transform, &[])?;
            rule.map(|rule| (rule, transform)).ok_or("the rule language cannot state it")
        }
        Proof::Refuted(_) => Err("@tgt may not replace @src; `eggopt verify` shows why"),
        Proof::Unknown => Err("it cannot be stated as a rule, or the solver ran out of time"),
    })
}
