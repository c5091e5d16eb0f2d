//! Measured mode: the back end compiles several candidates, and each function keeps its best.

use itertools::{iproduct, izip};
use rayon::prelude::*;

use super::report::{Measurement, Steered, optimize};
use super::source::InputModule;
use super::tally::{Tallier, Tally};
use super::{DriverError, FunctionReport};

use crate::cost::Metric;
use crate::ir::{Block, Function, Steering};
use crate::llvm::Format;
use crate::measure::acceptance::{Referee, excess_growth};
use crate::measure::{BackEndError, Counts};
use crate::optimize::{Attempt, Graphs, Settings};
use crate::target::STEER;

/// A function's bodies may have this many instructions in all. Compiling one more takes time in
/// proportion to its size, and gains much less than that.
const COMPILE_FUEL: usize = 2000;

/// A step of the search may change nothing, and is then made again with another seed.
const STEP_ATTEMPTS: usize = 4;

/// A body, or none for the input's, and how it came about.
pub type Candidate = (Option<Function>, FunctionReport);

/// `None` if the back end has given up on the module.
pub fn unless_rejected<T>(compiled: Result<T, DriverError>) -> Result<Option<T>, DriverError> {
    match compiled {
        Err(DriverError::BackEnd(BackEndError::Rejected { .. })) => Ok(None),
        compiled => compiled.map(Some),
    }
}

pub struct Measurer<'a> {
    pub tallier: Tallier<'a>,
    pub source: InputModule<'a>,
    pub format: Format,
    pub inputs: &'a [Function],
    pub settings: Settings<'a>,
}

/// One function's candidates so far.
struct Contest {
    /// `None` if the back end emits nothing for it.
    referee: Option<Referee>,
    best: Candidate,
    best_counts: Option<Counts>,
    /// Where the best body needs the most registers, if the back end has shown that.
    peaks: Vec<Block>,
    tried: Vec<Function>,
    /// How many steps have been attempted.
    turns: usize,
    /// The machine outliner may share its code with other functions, whose changes then bear on its size.
    is_coupled: bool,
}

impl Contest {
    fn original(&self) -> Option<Counts> {
        self.referee.as_ref().map(|referee| referee.original)
    }

    fn take_back(&mut self) {
        (self.best, self.best_counts) = ((None, self.best.1.clone().unchanged()), self.original());
    }

    /// A function that keeps its body has only to be no worse, and [`lose_together`] may speak for it.
    fn has_lost(&self) -> bool {
        let Some(referee) = &self.referee else { return false };
        self.best_counts.is_none_or(|counts| match self.best.0 {
            Some(_) => !referee.accepts(&counts),
            None => {
                !self.is_coupled
                    && counts.rank(&referee.goal) > referee.original.rank(&referee.goal)
            }
        })
    }

    /// How many instructions the profile saw it run, in multiples of what makes a block hot. `None`
    /// without a profile, or if speed does not count.
    fn heat(&self, input: &Function) -> Option<f64> {
        let Referee { goal, original, .. } = self.referee.as_ref()?;
        let counts = input
            .traits
            .count_thresholds
            .filter(|_| goal.entry_count.is_some() && goal.total[Metric::Speed] > 0.0)?;
        Some(original.speed / counts.hot.max(1) as f64)
    }

    /// The best body with a few more edits. Their effect on registers and on the order of blocks is
    /// beyond the model, so the back end says whether they help.
    fn step(&mut self, input: &Function, settings: Settings, number: usize) -> Candidate {
        let (from, so_far) = (self.best.0.as_ref().unwrap_or(input), &self.best.1);
        let peak = self.peaks.iter().cycle().nth(number).copied();
        let attempt = |attempt| {
            let seed = (number * STEP_ATTEMPTS + attempt) as u64;
            let attempt = Attempt::Step { seed, turn: self.turns, peak };
            self.turns += 1;
            let (body, report) = optimize(&attempt.start(from), attempt.settings(settings));
            (body, report, attempt)
        };
        let is_new =
            |body: &Function| !self.tried.iter().chain([input]).any(|it| it.has_same_body(body));
        let Some((body, step, attempt)) = (0..STEP_ATTEMPTS + settings.target.moves().len())
            .map(attempt)
            .find(|it| it.0.as_ref().is_some_and(is_new))
        else {
            return Candidate::default();
        };
        let mut report = FunctionReport {
            changed: true,
            after: step.after,
            edits: so_far.edits + step.edits,
            ..so_far.clone()
        };
        report.attempts.push(attempt);
        step.rules
            .into_iter()
            .for_each(|(rule, count)| *report.rules.entry(rule).or_default() += count);
        self.best.1.seconds += step.seconds;
        (body, report)
    }

    /// Whether fewer registers would let more waves run.
    fn lacks_waves(&self, input: &Function, settings: Settings) -> bool {
        let most = settings.target.most_waves(settings.model, &input.traits);
        self.referee.as_ref().is_some_and(Referee::aims_at_waves)
            && self.best_counts.is_some_and(|counts| counts.occupancy < most)
    }

    /// Bodies that differ from each other and from those tried, as many as the function can afford.
    fn rivals(&mut self, input: &Function, variants: &[Settings]) -> Vec<Candidate> {
        let (graphs, mut rivals) = (Graphs::default(), Vec::<Candidate>::new());
        let heat = self.heat(input);
        let is_wanted = self.referee.is_some() && heat.is_none_or(|it| it >= 1.0);
        for (index, &settings) in variants.iter().enumerate().filter(|_| is_wanted) {
            let least = if heat.is_some() {
                variants.len() + 1
            } else {
                settings.target.search().least_candidates
            };
            if self.tried.len() + rivals.len() >= least.max(COMPILE_FUEL / input.insts().count()) {
                break;
            }
            let (body, report) = optimize(input, Settings { graphs: Some(&graphs), ..settings });
            self.best.1.seconds += report.seconds;
            let known =
                || self.tried.iter().chain(rivals.iter().flat_map(|it| &it.0)).chain([input]);
            if body.as_ref().is_some_and(|body| !known().any(|it| it.has_same_body(body))) {
                rivals.push((
                    body,
                    FunctionReport { attempts: vec![Attempt::Variant(index)], ..report },
                ));
            }
        }
        rivals
    }
}

/// What a kernel was before it was given any attribute.
struct Unsteered {
    /// The best comes last.
    bodies: Vec<Candidate>,
    counts: Counts,
    tried: Vec<(Steering, usize)>,
}

impl Unsteered {
    /// The first body and attribute that have not been tried together.
    fn next(&mut self, steerings: Vec<Steering>) -> Option<Candidate> {
        let mut pairs = iproduct!(steerings, (0..self.bodies.len()).rev());
        let (steering, index) = pairs.find(|pair| !self.tried.contains(pair))?;
        self.tried.push((steering.clone(), index));
        let (mut body, mut report) = self.bodies[index].clone();
        let (attribute, value) = (steering.0.into(), steering.1.clone());
        report.steered =
            Some(Steered { attribute, value, occupancy_without: self.counts.occupancy });
        report.changed = true;
        report.rules.insert(STEER.name.into(), 1);
        body.as_mut()?.traits.launch.steering.push(steering);
        Some((body, report))
    }
}

/// Whether the functions that may share code are worse in their sum.
fn lose_together(contests: &[Contest]) -> bool {
    let coupled = contests.iter().filter(|contest| contest.is_coupled);
    let change = |(referee, counts): (&Referee, Counts)| -> Vec<i64> {
        let [after, before] = [counts, referee.original].map(|it| it.rank(&referee.goal));
        after.iter().zip(before).map(|(after, before)| after - before).collect()
    };
    let changes = coupled.filter_map(|it| it.referee.as_ref().zip(it.best_counts)).map(change);
    let sum = changes.reduce(|a, b| a.iter().zip(b).map(|(a, b)| a.saturating_add(b)).collect());
    sum.into_iter().flatten().find(|&it| it != 0).is_some_and(i64::is_positive)
}

impl Measurer<'_> {
    /// The best of `first`, its variants and the input, for each function.
    pub fn choose(&mut self, mut first: Vec<Candidate>) -> Result<Vec<Candidate>, DriverError> {
        first.iter_mut().for_each(|candidate| candidate.1.attempts = vec![Attempt::First]);
        let original = self.tallier.tally(self.source.bytes)?;
        let start = |(input, (_, report), tally): (&Function, &Candidate, Tally)| {
            let original = tally.counts;
            let goal = self.settings.model.goal(&input.traits);
            Contest {
                referee: original.map(|counts| Referee::new(goal, input, counts)),
                best: (None, report.clone().unchanged()),
                best_counts: original,
                peaks: Vec::new(),
                tried: Vec::new(),
                turns: 0,
                is_coupled: input.traits.minsize,
            }
        };
        let mut contests: Vec<Contest> = izip!(self.inputs, &first, original).map(start).collect();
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
        self.search(&mut contests)?;
        self.steer(&mut contests)?;
        self.confirm(&mut contests)?;
        let finish =
            |Contest { referee, best: (body, report), best_counts, tried, .. }: Contest| {
                let measured = referee
                    .map(|it| it.original)
                    .zip(best_counts)
                    .map(|(before, after)| Measurement { before, after, candidates: tried.len() });
                (body, FunctionReport { measured, ..report })
            };
        Ok(contests.into_iter().map(finish).collect())
    }

    /// Hill climbing, for the functions in which a profile has found the time to go, or whose bytes
    /// or registers count.
    fn search(&mut self, contests: &mut [Contest]) -> Result<(), DriverError> {
        let (inputs, settings) = (self.inputs, self.settings);
        let steps = |(input, contest): (&Function, &Contest)| {
            let is_fitted = contest.referee.as_ref().is_some_and(|it| it.goal.is_as_fitted());
            if is_fitted && settings.target.search().is_for_registers {
                let is_limited = contest.lacks_waves(input, settings)
                    || contest.best_counts.is_some_and(|counts| counts.scratch > 0);
                return settings.effort.register_steps(input.insts().count(), is_limited);
            }
            let is_for_bytes = contest.referee.as_ref().is_some_and(|it| it.goal.is_bytes_alone());
            // Code that a profile finds cold is not worth the time.
            match contest.heat(input) {
                None if !is_for_bytes || input.traits.entry_count.is_some() => 0,
                heat => settings.effort.search_steps(heat),
            }
        };
        let steps: Vec<usize> = inputs.iter().zip(&*contests).map(steps).collect();
        if settings.target.search().is_for_registers {
            self.find_peaks(contests, &steps)?;
        }
        for number in 0..steps.iter().copied().max().unwrap_or(0) {
            let step = |((input, contest), &steps): ((&Function, &mut Contest), &usize)| {
                if number < steps {
                    contest.step(input, settings, number)
                } else {
                    Candidate::default()
                }
            };
            let next = inputs
                .par_iter()
                .zip(&mut *contests)
                .zip(&steps)
                .with_max_len(1)
                .map(step)
                .collect();
            self.compete(contests, next, false)?;
        }
        Ok(())
    }

    /// For the functions that are to take steps from their input, which was compiled without numbers.
    fn find_peaks(&mut self, contests: &mut [Contest], steps: &[usize]) -> Result<(), DriverError> {
        let bodies: Vec<_> = izip!(self.inputs, &*contests, steps)
            .map(|(input, contest, &steps)| {
                (steps > 0 && contest.best.0.is_none()).then_some(input)
            })
            .collect();
        let tallies = self.compile_some(&bodies)?.unwrap_or_default();
        for (contest, _, tally) in izip!(contests, bodies, tallies).filter(|it| it.1.is_some()) {
            contest.peaks = tally.peaks();
        }
        Ok(())
    }

    /// Tries the target's attributes on each kernel that lacks waves, with its best body and with its input's.
    fn steer(&mut self, contests: &mut [Contest]) -> Result<(), DriverError> {
        let (inputs, settings) = (self.inputs, self.settings);
        if !settings.rules.set.allows(STEER) {
            return Ok(());
        }
        let start = |(input, contest): (&Function, &Contest)| {
            let is_wanted = contest.lacks_waves(input, settings) && !input.traits.untouchable;
            let counts = contest.best_counts.filter(|_| is_wanted)?;
            let mut bodies = vec![(Some(input.clone()), contest.best.1.clone().unchanged())];
            bodies.extend(contest.best.0.is_some().then(|| contest.best.clone()));
            Some(Unsteered { bodies, counts, tried: Vec::new() })
        };
        let mut starts: Vec<_> = inputs.iter().zip(&*contests).map(start).collect();
        loop {
            let next = |(input, contest, start): (&Function, &Contest, &mut Option<Unsteered>)| {
                let waves = contest.best_counts.filter(|_| contest.lacks_waves(input, settings))?;
                start.as_mut()?.next(settings.target.steerings(&input.traits, waves.occupancy))
            };
            let candidates: Vec<Candidate> = izip!(inputs, &*contests, &mut starts)
                .map(|all| next(all).unwrap_or_default())
                .collect();
            if candidates.iter().all(|candidate| candidate.0.is_none()) {
                return Ok(());
            }
            self.compete(contests, candidates, true)?;
        }
    }

    /// Brings the counts up to date with a module that has changed since it was chosen.
    pub fn recount(
        &mut self,
        module: &[u8],
        reports: &mut [FunctionReport],
    ) -> Result<(), DriverError> {
        for (report, tally) in reports.iter_mut().zip(self.tallier.tally(module)?) {
            if let Some((measured, counts)) = report.measured.as_mut().zip(tally.counts) {
                measured.after = counts;
            }
        }
        Ok(())
    }

    /// `None` if there is nothing to compile, or if the back end has given up on it.
    fn compile_some(
        &mut self,
        bodies: &[Option<&Function>],
    ) -> Result<Option<Vec<Tally>>, DriverError> {
        if bodies.iter().all(Option::is_none) {
            return Ok(None);
        }
        let Self { tallier, source, format, settings, .. } = self;
        unless_rejected(
            source.compile_some(bodies, settings.model, *format, |it| tallier.tally(it)),
        )
    }

    fn compete(
        &mut self,
        contests: &mut [Contest],
        mut candidates: Vec<Candidate>,
        wins_ties: bool,
    ) -> Result<(), DriverError> {
        for (contest, (body, _)) in contests.iter().zip(&mut candidates) {
            body.take_if(|_| contest.referee.is_none());
        }
        if candidates.iter().all(|candidate| candidate.0.is_none()) {
            return Ok(());
        }
        let neighbours = contests.iter().map(|it| it.best.0.as_ref().filter(|_| it.is_coupled));
        let bodies: Vec<_> =
            candidates.iter().zip(neighbours).map(|(it, best)| it.0.as_ref().or(best)).collect();
        let Some(tallies) = self.compile_some(&bodies)? else { return Ok(()) };
        for (contest, (body, report), tally) in izip!(contests, candidates, tallies) {
            let (Some(body), Some(counts), Some(best), Some(referee)) =
                (body, tally.counts, contest.best_counts, &contest.referee)
            else {
                continue;
            };
            let order = referee.order(&counts).cmp(&referee.order(&best));
            let wins = order.is_lt() || (order.is_eq() && wins_ties && !contest.is_coupled);
            let wins = match report.steered {
                Some(_) => counts.occupancy > best.occupancy && counts.scratch <= best.scratch,
                None => wins,
            };
            if wins && referee.accepts(&counts) && referee.is_no_worse(&counts, &best) {
                let seconds = contest.best.1.seconds;
                contest.peaks = tally.peaks();
                (contest.best, contest.best_counts) =
                    ((Some(body.clone()), FunctionReport { seconds, ..report }), Some(counts));
            }
            contest.tried.push(body);
        }
        Ok(())
    }

    /// Compiles the module as it will be written, and takes back what is worse there.
    fn confirm(&mut self, contests: &mut [Contest]) -> Result<(), DriverError> {
        while contests.iter().any(|contest| contest.best.0.is_some()) {
            let bodies: Vec<_> = contests.iter().map(|contest| contest.best.0.as_ref()).collect();
            let module = self.source.with_bodies(&bodies, self.format)?;
            let tallies = unless_rejected(self.tallier.tally(&module).map_err(Into::into))?;
            for (at, contest) in contests.iter_mut().enumerate() {
                contest.best_counts = tallies.as_ref().and_then(|tallies| tallies[at].counts);
            }
            let mut losers: Vec<_> =
                (0..contests.len()).filter(|&at| contests[at].has_lost()).collect();
            if losers.is_empty() {
                let counted = contests.iter().map(|it| it.referee.as_ref().zip(it.best_counts));
                losers = excess_growth(&counted.collect::<Vec<_>>());
            }
            if losers.is_empty() && !lose_together(contests) {
                return Ok(());
            }
            // A function that is worse without a change of its own suffers from another's.
            if losers.iter().all(|&at| contests[at].best.0.is_none()) {
                losers = (0..contests.len()).collect();
            }
            losers.into_iter().for_each(|at| contests[at].take_back());
        }
        contests.iter_mut().for_each(Contest::take_back);
        Ok(())
    }
}
