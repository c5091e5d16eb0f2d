//! Measured mode: the back end compiles several candidates, and each function keeps its best.

use rayon::prelude::*;

use super::FunctionReport;
use super::function::{self, Settings};
use super::module::Cause;
use super::report::Measurement;
use super::source::Source;
use crate::extract::Style;
use crate::ir::{Block, Function, Op};
use crate::llvm::Format;
use crate::measure::{BackEnd, BackEndError, Counts, Listing};

/// A body, or none for the input's, and how it came about.
pub type Candidate = (Option<Function>, FunctionReport);

/// The settings of each candidate after the first, the most promising first.
fn variants(base: Settings) -> Vec<Settings> {
    if base.model.gpu.is_some() {
        return super::levers::variants(base);
    }
    let noisy = |seed: u64, noise: f32| Settings {
        style: Style::Noisy { seed, noise },
        limits: base.limits.for_variants(2),
        ..base
    };
    let all = [noisy(1, 1.0), noisy(2, 2.0), noisy(3, 0.5), noisy(4, 1.5), noisy(5, 1.0)];
    all.into_iter().take(base.limits.variants).collect()
}

pub struct Measurer<'a> {
    pub back_end: &'a BackEnd,
    pub source: Source<'a>,
    pub format: Format,
    pub inputs: &'a [Function],
    pub settings: Settings<'a>,
}

/// One function's candidates so far.
struct Contest {
    /// `None` if the back end emits nothing for it.
    original: Option<Counts>,
    best: Candidate,
    best_counts: Option<Counts>,
    tried: Vec<Function>,
}

impl Measurer<'_> {
    /// The best of `first`, its variants and the input, for each function.
    pub fn choose(&self, first: Vec<Candidate>) -> Result<Vec<Candidate>, Cause> {
        let original = self.compile(self.source.bytes)?;
        let start = |(input, (_, report)): (&Function, &Candidate)| {
            let original = original.counts(&input.name);
            Contest {
                original,
                best: (None, report.clone().unchanged()),
                best_counts: original,
                tried: Vec::new(),
            }
        };
        let mut contests: Vec<Contest> = self.inputs.iter().zip(&first).map(start).collect();
        self.compete(&mut contests, first, true)?;
        for settings in variants(self.settings) {
            let candidates = self
                .inputs
                .par_iter()
                .with_max_len(1)
                .map(|input| function::optimize(input, settings))
                .collect();
            self.compete(&mut contests, candidates, false)?;
        }
        self.confirm(&mut contests)?;
        let finish = |Contest { original, best: (body, report), best_counts, tried }: Contest| {
            let measured = original.zip(best_counts).map(|(before, after)| Measurement {
                before,
                after,
                candidates: tried.len(),
            });
            (body, FunctionReport { measured, ..report })
        };
        Ok(contests.into_iter().map(finish).collect())
    }

    /// Brings the counts up to date with a module that has changed since it was chosen.
    pub fn recount(&self, module: &[u8], reports: &mut [FunctionReport]) -> Result<(), Cause> {
        let listing = self.compile(module)?;
        for report in reports {
            if let Some((measured, counts)) =
                report.measured.as_mut().zip(listing.counts(&report.name))
            {
                measured.after = counts;
            }
        }
        Ok(())
    }

    fn compile(&self, module: &[u8]) -> Result<Listing, BackEndError> {
        self.back_end.compile(self.source.name, module, &self.settings.model.machine)
    }

    /// `None` if the back end gives up on these bodies.
    fn compile_with(&self, bodies: &[Option<&Function>]) -> Result<Option<Listing>, Cause> {
        match self.compile(&self.source.with_bodies(bodies, self.format)?) {
            Err(BackEndError::Rejected { .. }) => Ok(None),
            listing => Ok(Some(listing?)),
        }
    }

    /// The rank first. What it leaves equal goes to the code that runs fewer instructions.
    fn order(&self, counts: Counts) -> (Vec<i64>, u64, u64) {
        (counts.rank(&self.settings.model.machine), counts.weighted, counts.selects)
    }

    fn compete(
        &self,
        contests: &mut [Contest],
        mut candidates: Vec<Candidate>,
        wins_ties: bool,
    ) -> Result<(), Cause> {
        for (contest, (body, _)) in contests.iter().zip(&mut candidates) {
            body.take_if(|body| {
                contest.original.is_none()
                    || contest.tried.iter().any(|earlier| earlier.has_same_body(body))
            });
        }
        if candidates.iter().all(|candidate| candidate.0.is_none()) {
            return Ok(());
        }
        // The others need not be compiled again, unless a caller's registers include its callees'.
        let shares_registers = contests
            .iter()
            .any(|contest| contest.original.is_some_and(|counts| counts.occupancy > 0));
        let is_needless = |input: &Function| {
            !input.traits.fixed_cfg && (input.traits.kernel || !shares_registers)
        };
        let stubs: Vec<Option<Function>> = self
            .inputs
            .iter()
            .zip(&candidates)
            .map(|(input, candidate)| {
                (candidate.0.is_none() && is_needless(input)).then(|| stub(input))
            })
            .collect();
        let bodies: Vec<_> = candidates
            .iter()
            .zip(&stubs)
            .map(|(candidate, stub)| candidate.0.as_ref().or(stub.as_ref()))
            .collect();
        let Some(listing) = self.compile_with(&bodies)? else { return Ok(()) };
        for (contest, (body, report)) in contests.iter_mut().zip(candidates) {
            let (Some(body), Some(counts), Some(best)) =
                (body, listing.counts(&report.name), contest.best_counts)
            else {
                continue;
            };
            contest.best.1.seconds += if wins_ties { 0.0 } else { report.seconds };
            let order = self.order(counts).cmp(&self.order(best));
            if order.is_lt() || (order.is_eq() && wins_ties) {
                let seconds = contest.best.1.seconds;
                (contest.best, contest.best_counts) =
                    ((Some(body.clone()), FunctionReport { seconds, ..report }), Some(counts));
            }
            contest.tried.push(body);
        }
        Ok(())
    }

    /// Compiles the module as it will be written, and takes back what is worse there.
    fn confirm(&self, contests: &mut [Contest]) -> Result<(), Cause> {
        let machine = &self.settings.model.machine;
        while contests.iter().any(|contest| contest.best.0.is_some()) {
            let listing = self.compile_with(
                &contests.iter().map(|contest| contest.best.0.as_ref()).collect::<Vec<_>>(),
            )?;
            for (contest, input) in contests.iter_mut().zip(self.inputs) {
                contest.best_counts =
                    listing.as_ref().and_then(|listing| listing.counts(&input.name));
            }
            let is_worse = |contest: &Contest| {
                contest.original.is_some_and(|original| {
                    contest
                        .best_counts
                        .is_none_or(|counts| counts.rank(machine) > original.rank(machine))
                })
            };
            if !contests.iter().any(is_worse) {
                return Ok(());
            }
            // A function that is worse without a change of its own suffers from another's.
            let blames_all =
                !contests.iter().any(|contest| is_worse(contest) && contest.best.0.is_some());
            for contest in contests.iter_mut().filter(|contest| blames_all || is_worse(contest)) {
                (contest.best, contest.best_counts) =
                    ((None, contest.best.1.clone().unchanged()), contest.original);
            }
        }
        contests.iter_mut().for_each(|contest| contest.best_counts = contest.original);
        Ok(())
    }
}

/// The function with nothing in it to compile.
fn stub(input: &Function) -> Function {
    let mut stub = input.clone();
    for block in input.live_blocks() {
        stub.delete_block(block);
    }
    stub.set_terminator(Block::ENTRY, Op::Unreachable, &[], &[]);
    stub
}
