//! Measured mode: the back end compiles several candidates, and each function keeps its best.

use rayon::prelude::*;

use super::report::{Measurement, optimize};
use super::source::InputModule;
use super::{ErrorKind, FunctionReport};

use crate::ir::Function;
use crate::llvm::Format;
use crate::measure::{BackEndError, Compiler, Counts, Listing};
use crate::optimize::{Graphs, Settings};

/// A function's bodies may have this many instructions in all. Compiling one more takes time in
/// proportion to its size, and gains much less than that.
const COMPILE_FUEL: usize = 2000;

/// A body, or none for the input's, and how it came about.
pub type Candidate = (Option<Function>, FunctionReport);

/// `None` if the back end has given up on the module.
pub fn unless_rejected(listing: Result<Listing, ErrorKind>) -> Result<Option<Listing>, ErrorKind> {
    match listing {
        Err(ErrorKind::BackEnd(BackEndError::Rejected { .. })) => Ok(None),
        listing => listing.map(Some),
    }
}

pub struct Measurer<'a> {
    pub compiler: Compiler<'a>,
    pub source: InputModule<'a>,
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

impl Contest {
    /// Bodies that differ from each other and from those tried, as many as the function can afford.
    fn rivals(&mut self, input: &Function, variants: &[Settings]) -> Vec<Candidate> {
        let (graphs, mut rivals) = (Graphs::default(), Vec::<Candidate>::new());
        for &settings in variants.iter().filter(|_| self.original.is_some()) {
            let least = settings.target.search().least_candidates;
            if self.tried.len() + rivals.len() >= least.max(COMPILE_FUEL / input.insts().count()) {
                break;
            }
            let (body, report) = optimize(input, Settings { graphs: Some(&graphs), ..settings });
            self.best.1.seconds += report.seconds;
            let known =
                || self.tried.iter().chain(rivals.iter().flat_map(|it| &it.0)).chain([input]);
            if body.as_ref().is_some_and(|body| !known().any(|it| it.has_same_body(body))) {
                rivals.push((body, report));
            }
        }
        rivals
    }
}

impl Measurer<'_> {
    /// The best of `first`, its variants and the input, for each function.
    pub fn choose(&mut self, first: Vec<Candidate>) -> Result<Vec<Candidate>, ErrorKind> {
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
        let variants = self.settings.variants();
        let rivals = |(input, contest): (&Function, &mut Contest)| {
            contest.rivals(input, &variants).into_iter()
        };
        let mut rivals: Vec<_> =
            self.inputs.par_iter().zip(&mut contests).with_max_len(1).map(rivals).collect();
        while rivals.iter().any(|left| left.len() > 0) {
            let next = rivals.iter_mut().map(|left| left.next().unwrap_or_default());
            self.compete(&mut contests, next.collect(), false)?;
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
    pub fn recount(
        &mut self,
        module: &[u8],
        reports: &mut [FunctionReport],
    ) -> Result<(), ErrorKind> {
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

    fn compile(&mut self, module: &[u8]) -> Result<Listing, ErrorKind> {
        Ok(self.compiler.compile(self.source.name, module, &self.settings.model.machine)?)
    }

    /// The rank first. What it leaves equal goes to the code that runs fewer instructions.
    fn order(&self, counts: Counts) -> (Vec<i64>, u64, u64) {
        (counts.rank(&self.settings.model.machine), counts.weighted, counts.selects)
    }

    fn compete(
        &mut self,
        contests: &mut [Contest],
        mut candidates: Vec<Candidate>,
        wins_ties: bool,
    ) -> Result<(), ErrorKind> {
        for (contest, (body, _)) in contests.iter().zip(&mut candidates) {
            body.take_if(|_| contest.original.is_none());
        }
        if candidates.iter().all(|candidate| candidate.0.is_none()) {
            return Ok(());
        }
        let bodies: Vec<_> = candidates.iter().map(|candidate| candidate.0.as_ref()).collect();
        let listing =
            self.source.compile_some(&mut self.compiler, &bodies, self.settings.model, self.format);
        let Some(listing) = unless_rejected(listing)? else { return Ok(()) };
        for (contest, (body, report)) in contests.iter_mut().zip(candidates) {
            let (Some(body), Some(counts), Some(best)) =
                (body, listing.counts(&report.name), contest.best_counts)
            else {
                continue;
            };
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
    fn confirm(&mut self, contests: &mut [Contest]) -> Result<(), ErrorKind> {
        let machine = &self.settings.model.machine;
        while contests.iter().any(|contest| contest.best.0.is_some()) {
            let bodies: Vec<_> = contests.iter().map(|contest| contest.best.0.as_ref()).collect();
            let module = self.source.with_bodies(&bodies, self.format)?;
            let listing = unless_rejected(self.compile(&module))?;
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
