//! Holds the validator against the interpreter, on functions with a statement dropped or moved.

use std::ops::Range;

use quickcheck::Gen;

use super::compare::{self, Pair};
use super::generate;
use super::rng::{Rng, seeded};

/// The pairs in one module. A batch's number is its seed.
pub const BATCH: usize = 20;
/// The solver is quick on functions of up to so many lines.
const MAX_LINES: usize = 24;

/// The function without one of its stores or calls, or with an access or a call moved down.
fn disturbed(function: &str, rng: &mut Gen) -> Option<String> {
    let mut lines: Vec<&str> = function.lines().collect();
    let is_effect = |line: &str| ["store ", "load ", "call "].iter().any(|it| line.contains(it));
    let at = rng.below(lines.len());
    let line = lines.remove(at);
    let name = line.trim().split_once(" = ").map(|it| it.0);
    if name.is_some() || rng.percent(50) {
        let may_pass = |other: &&&str| {
            let is_end = ["  br ", "  switch ", "  ret ", "  unreachable"]
                .iter()
                .any(|it| other.starts_with(it));
            !is_end
                && name.is_none_or(|name| !other.split([' ', ',', ')']).any(|word| word == name))
        };
        let passed = lines.get(at..)?.iter().take_while(may_pass).position(|it| is_effect(it))?;
        lines.insert(at + passed + 1, line);
    }
    is_effect(line).then(|| lines.join("\n") + "\n")
}

#[derive(Debug, Default)]
pub struct Tally {
    pub pairs: usize,
    /// By the interpreter.
    pub faulted: usize,
    pub proved: usize,
    pub refuted: usize,
}

/// Panics if the validator proves a change that the interpreter faults.
pub fn check(batches: Range<u64>) -> Tally {
    let mut tally = Tally::default();
    for number in batches {
        let (mut rng, mut pairs) = (seeded(number), Vec::new());
        while pairs.len() < BATCH {
            let before = generate::function_with_effects(&mut rng);
            let after = (0..8).find_map(|_| disturbed(&before, &mut rng));
            if let Some(after) = after.filter(|it| *it != before && it.lines().count() <= MAX_LINES)
            {
                let [before, after] =
                    if rng.percent(30) { [after, before] } else { [before, after] };
                pairs.push(Pair::new(before, after, false));
            }
        }
        let verdicts = compare::verdicts(&Vec::from_iter(&pairs), false);
        for (pair, verdict) in pairs.iter().zip(verdicts) {
            let fault = pair.interpret().err();
            if let (Some(fault), None) = (&fault, &verdict) {
                panic!("it is proved, but {}\n{}{}", fault.detail, pair.before, pair.after);
            }
            tally.pairs += 1;
            tally.faulted += usize::from(fault.is_some());
            tally.proved += usize::from(verdict.is_none());
            tally.refuted += usize::from(verdict.is_some_and(|it| it.starts_with("refuted")));
        }
    }
    tally
}

#[test]
fn the_validator_proves_no_change_that_the_interpreter_faults() {
    let tally = check(0..1);
    assert!(tally.faulted > 2 && tally.proved > 2 && tally.refuted > 0, "{tally:?}");
}
