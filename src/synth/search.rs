//! Finds the guesses for a problem that are right on all its samples.

use serde::{Deserialize, Serialize};

use super::bank::{Bank, costs, saving};
use super::decompose::Solver;
use super::fit::{Fit, Goal};
use super::guess::Guess;
use super::problem::{Depth, Problem, each, has};
use super::samples::Samples;
use crate::ir::Op;
use crate::ir::slice::Datum;

/// What a search may do at each depth.
struct Budget {
    /// About one for each op that is evaluated on one lane.
    steps: usize,
    nesting: u32,
    /// How often the lanes are chosen again, with the rows on which forms have failed.
    restarts: usize,
    /// By how much a guess may seem dearer than the root or the best guess, for the target to judge.
    slack: u32,
    guesses: usize,
}

const QUICK: Budget = Budget { steps: 200_000, nesting: 1, restarts: 2, slack: 0, guesses: 4 };
const DEEP: Budget = Budget { steps: 16_000_000, nesting: 4, restarts: 5, slack: 2, guesses: 12 };
/// The forms of the root that are tested at each level of nesting.
const FORMS: usize = 32;
/// How many of the rows on which they fail become lanes.
const FAVOURED_ROWS: usize = 8;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Found {
    /// The cheapest first.
    pub guesses: Vec<Guess>,
    pub is_out_of_steps: bool,
}

pub fn search(problem: &Problem, counterexamples: &[Vec<Datum>], depth: Depth) -> Found {
    let (slice, is_deep) = (&problem.slice, depth == Depth::Deep);
    let budget = if is_deep { DEEP } else { QUICK };
    let mut samples = Samples::new(slice, counterexamples, depth);
    if samples.rows.is_empty() {
        return Found::default();
    }
    let mut limit = (saving(problem) + budget.slack).saturating_sub(1);
    let (mut guesses, mut steps) = (bypasses(problem, &samples), budget.steps);
    let mut tested = Vec::new();
    for restart in (0..=budget.restarts).rev() {
        let bank = &Bank::new(problem, &samples.lanes(), limit, depth);
        let (root, mut failures) = (slice.root, Vec::new());
        let goal =
            Goal::new(bank.nodes[root].0, slice.nodes[root].width, has(problem.opaque, root));
        let mut solver = Solver { bank, steps, is_deep };
        for nesting in 0..=budget.nesting {
            let mut fit = Fit::new(bank, goal, limit, FORMS);
            if nesting == 0 {
                solver.solve(&mut fit, 0);
            } else if fit.constant_on(goal.care).is_none() {
                solver.in_context(problem, &mut fit, nesting - 1);
                solver.regrouped(problem, &mut fit, nesting - 1);
                solver.decompose(&mut fit, nesting);
            }
            for form in fit.forms {
                let guess = form.guess(slice);
                if guess.cost > limit || form.repeats(slice, root) || tested.contains(&guess) {
                    continue;
                }
                tested.push(guess.clone());
                match refined(problem, &samples, guess) {
                    Ok(guess) => {
                        limit = limit
                            .min((guess.cost + budget.slack).saturating_sub(1).max(guess.cost));
                        guesses.push(guess);
                    }
                    Err(row) => failures.extend(row.filter(|row| !failures.contains(row))),
                }
            }
            if !failures.is_empty() && restart > 0 {
                break;
            }
        }
        steps = solver.steps;
        if failures.is_empty() || steps == 0 {
            break;
        }
        failures.into_iter().take(FAVOURED_ROWS).for_each(|row| samples.favour(row));
    }
    guesses.sort_by_key(|guess| guess.cost);
    guesses.truncate(budget.guesses);
    Found { guesses, is_out_of_steps: steps == 0 }
}

/// Leaves one op out where it stands. That reaches into the arms of a phi, and under a division
/// by a variable, where no form can.
fn bypasses(problem: &Problem, samples: &Samples) -> Vec<Guess> {
    let (slice, costs) = (&problem.slice, costs(problem));
    let mut found = Vec::new();
    let is_open = !problem.has_op(|op| op == Op::Freeze) && problem.is_alone;
    for old in each(problem.dying).filter(|&it| it != slice.root && is_open) {
        let node = &slice.nodes[old];
        let above = problem.above(old) | 1 << old;
        let divisions = || each(above).map(|it| &slice.nodes[it]).filter(|it| it.op.is_division());
        // Another operand could make a division trap, even where its result does not matter.
        let may_trap =
            divisions().any(|it| has(above, it.args[1]) || matches!(it.op, Op::SDiv | Op::SRem));
        let operands = each(above & problem.dying).flat_map(|it| &slice.nodes[it].args);
        let is_beyond_forms = operands.copied().any(|arg| !has(problem.usable, arg))
            || divisions().any(|it| !slice.nodes[it.args[1]].op.is_constant());
        let operands = &node.args[usize::from(node.op == Op::Select)..];
        for &new in operands.iter().filter(|_| !may_trap && is_beyond_forms) {
            let gain = costs[old].total().saturating_sub(costs[new].total());
            let cost = saving(problem).saturating_sub(gain);
            let guess = Guess { bypass: Some([old, new]), cost, ..Guess::identity(problem) };
            if slice.nodes[new].width == node.width && slice.nodes[new].op != Op::Poison {
                found.extend(refined(problem, samples, guess));
            }
        }
    }
    found
}

/// The guess with no more poison than the root has. If it is wrong, gives a row without poison that
/// shows it, if there is one.
fn refined(problem: &Problem, samples: &Samples, plain: Guess) -> Result<Guess, Option<usize>> {
    let (nodes, cone) = (&problem.slice.nodes, plain.cone(problem));
    let holds = |guess: &Guess| {
        [&samples.poisoned, &samples.rows].iter().all(|rows| guess.failure(problem, rows).is_none())
    };
    let bare = Guess {
        bare: cone & problem.nodes_where(|it| !nodes[it].flags.is_empty()),
        ..plain.clone()
    };
    if let Some(row) = bare.failure(problem, &samples.rows) {
        // A select may shield what is poison in that row.
        if !bare.shielded(problem).iter().any(holds) {
            return Err(Some(row));
        }
    }
    let may_be_poison = |index: usize| match nodes[index].op {
        Op::Param(input) => problem.slice.inputs[input as usize].may_be_poison,
        _ => false,
    };
    let frozen = Guess { frozen: cone & problem.nodes_where(may_be_poison), ..bare.clone() };
    let tries = [plain, bare.clone()].into_iter().chain(bare.shielded(problem));
    let mut guess = tries.chain(problem.may_freeze.then_some(frozen)).find(holds).ok_or(None)?;
    for index in each(guess.bare | guess.frozen) {
        let keep = !(1 << index);
        let less = Guess { bare: guess.bare & keep, frozen: guess.frozen & keep, ..guess.clone() };
        guess = if holds(&less) { less } else { guess };
    }
    // These flags make for cheaper code.
    for step in 0..guess.steps.len().min(u32::BITS as usize) {
        let stricter = Guess { strict: guess.strict | 1 << step, ..guess.clone() };
        guess = if !stricter.flags(step).is_empty() && holds(&stricter) { stricter } else { guess };
    }
    (problem.may_freeze || guess.unsteady(problem) == 0).then_some(guess).ok_or(None)
}
