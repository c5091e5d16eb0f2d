//! Makes a rule of a pair of @src and @tgt.

use std::time::{Duration, Instant};

use super::generalize::Generalizer;
use super::{QUERY_LIMIT, harvest};
use crate::explore::claim::{Claim, Proof, Spelled};
use crate::explore::{Error, Unit, Workbench};
use crate::prove::Solver;

const GENERALIZING: Duration = Duration::from_secs(60);

/// The rule that makes a unit's @src its @tgt, or why there is none.
pub fn rule_of_pair(
    bench: &Workbench,
    solver: &Solver,
    unit: &Unit,
) -> Result<Result<(Spelled, Claim), &'static str>, Error> {
    let [source, target] = unit.find_pair()?.map(|index| &unit.functions[index]);
    let Some((pattern, right)) =
        harvest::pair(source, target, bench.settings(unit, &bench.rules).undef)
    else {
        return Ok(Err("they are not integer expressions of the same parameters"));
    };
    let claim = Claim { right, ..pattern.claim };
    Ok(match claim.prove(solver, 5 * QUERY_LIMIT)? {
        Proof::Proved => {
            let deadline = Instant::now() + GENERALIZING;
            let rule = Generalizer { solver, limit: QUERY_LIMIT, deadline, serves: &|_| true }
                .generalize(&claim, &[])?;
            rule.map(|rule| (rule, claim)).ok_or("the rule language cannot state it")
        }
        Proof::Refuted(_) => Err("@tgt may not replace @src; `eggopt verify` shows why"),
        Proof::Unknown => Err("it cannot be stated as a rule, or the solver ran out of time"),
    })
}
