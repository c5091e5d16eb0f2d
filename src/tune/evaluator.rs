//! A corpus that is extracted under many models, and whose bodies are each compiled once.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::iter::Sum;
use std::ops::AddAssign;

use itertools::izip;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::listings::Listings;
use super::{Cache, Error};
use crate::cost::{Cost, Goal, Model, Setting};
use crate::driver::{self, CompileUnit, Driver, DriverError};
use crate::ir::Function;
use crate::measure::BackEndError::{Rejected, Uncounted};
use crate::measure::{Counts, Delta, gain};
use crate::optimize::{Graphs, Settings};
use crate::text::digest;

/// The e-graphs of this many values are kept, which takes about a gigabyte. The rest are made anew.
const MAX_KEPT_VALUES: usize = 1_000_000;

pub struct Evaluator<'a> {
    driver: &'a Driver,
    fingerprint: String,
    cache: Cache,
    pub benchmarks: Vec<Benchmark>,
}

/// One module.
pub struct Benchmark {
    pub unit: CompileUnit,
    /// For each function; `None` if the back end emits nothing for it.
    pub originals: Vec<Option<Counts>>,
    graphs: Vec<Graphs>,
    /// Stands for the module and the back end.
    pub(super) key: String,
}

/// A body for one function that is not its own.
pub struct Candidate {
    pub function: usize,
    pub body: Function,
    /// As predicted.
    pub costs: [Cost; 2],
    /// As compiled.
    pub delta: Delta,
    pub goal: Goal,
    pub rules: BTreeMap<String, u32>,
    /// Stands for the body in the cache.
    key: String,
}

/// What a model makes of some modules.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Score {
    pub before: Counts,
    pub after: Counts,
    pub better: usize,
    pub worse: usize,
    /// The functions that are worse: their counts before, and after.
    pub losers: [Counts; 2],
    /// The objective, added up over the functions, before and after.
    pub objective: [f64; 2],
    /// What the functions that are worse lose of it.
    pub lost: f64,
}

impl Score {
    /// In percent.
    pub fn gain(&self) -> f64 {
        gain(self.objective)
    }

    /// Of one function.
    fn of(delta @ &Delta { before, after, worth, .. }: &Delta) -> Self {
        let score = Self { before, after, objective: worth, ..Self::default() };
        match delta.direction() {
            Ordering::Less => Self { better: 1, ..score },
            Ordering::Equal => score,
            Ordering::Greater => {
                Self { worse: 1, lost: delta.loss().max(0.0), losers: [before, after], ..score }
            }
        }
    }
}

impl AddAssign for Score {
    fn add_assign(&mut self, other: Self) {
        self.before += other.before;
        self.after += other.after;
        self.better += other.better;
        self.worse += other.worse;
        self.lost += other.lost;
        for side in 0..2 {
            self.losers[side] += other.losers[side];
            self.objective[side] += other.objective[side];
        }
    }
}

impl Sum for Score {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        let mut sum = Self::default();
        all.for_each(|score| sum += score);
        sum
    }
}

#[derive(Default)]
struct Bytes(Vec<u8>);

impl Hasher for Bytes {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        unreachable!("the bytes go into a digest")
    }
}

impl Benchmark {
    pub fn size(&self) -> usize {
        self.unit.functions.iter().map(|function| function.values.len()).sum()
    }

    /// The counts of those functions that have any.
    pub fn compiled(&self) -> impl Iterator<Item = Counts> {
        self.originals.iter().flatten().copied()
    }

    pub fn model(&self, settings: &[Setting]) -> Result<Model, Error> {
        self.unit.model.with(settings).map_err(Error::Request)
    }

    fn key_of(&self, function: usize, body: &Function) -> String {
        let mut bytes = Bytes::default();
        (&self.key, function).hash(&mut bytes);
        body.hash_body(&mut bytes);
        digest(bytes.0)[..32].into()
    }

    fn with_bodies<'a>(
        &self,
        some: impl Iterator<Item = (usize, &'a Function)>,
    ) -> Vec<Option<&'a Function>> {
        let mut bodies = vec![None; self.unit.functions.len()];
        some.for_each(|(function, body)| bodies[function] = Some(body));
        bodies
    }
}

impl<'a> Evaluator<'a> {
    /// Compiles each module as it is. Those that the back end rejects are left out, with their errors.
    pub fn new(
        driver: &'a Driver,
        units: Vec<CompileUnit>,
        cache: Cache,
    ) -> Result<(Self, Vec<DriverError>), Error> {
        let Driver { llvm, options, .. } = driver;
        let back_end = (
            env!("EGGOPT_BUILD"),
            llvm.identity(),
            &options.triple,
            &options.cpu,
            &driver.back_end.codegen,
        );
        let open = |unit: CompileUnit| -> Result<Benchmark, Error> {
            let machine = &unit.model.machine;
            let inputs = (digest(&unit.bytes), &back_end, &machine.selects, &machine.branches);
            let key = digest(format!("{inputs:?}"));
            let originals = cache.get_or_make(&key, || {
                let listing = driver.compile(&unit, &[])?;
                Ok(unit.functions.iter().map(|it| listing.counts(&it.name)).collect())
            })?;
            Ok(Benchmark { unit, originals, graphs: Vec::new(), key })
        };
        let (mut modules, mut rejected, mut kept) = (Vec::new(), Vec::new(), 0);
        for module in units.into_par_iter().with_max_len(1).map(open).collect::<Vec<_>>() {
            match module {
                Err(Error::Pipeline(
                    cause @ DriverError::BackEnd(Rejected { .. } | Uncounted { .. }),
                )) => rejected.push(cause),
                module => modules.push(module?),
            }
        }
        for module in &mut modules {
            kept += module.size();
            if kept <= MAX_KEPT_VALUES {
                module.graphs.resize_with(module.originals.len(), Graphs::default);
            }
        }
        if modules.is_empty() && !rejected.is_empty() {
            return Err(rejected.swap_remove(0).into());
        }
        Ok((
            Self { driver, fingerprint: driver.fingerprint(), cache, benchmarks: modules },
            rejected,
        ))
    }

    /// The model of every module.
    pub fn sole_model(&self) -> Result<&Model, Error> {
        let mut units = self.benchmarks.iter().map(|module| &module.unit);
        let first = units.next().ok_or(Error::Request("the corpus has no module".into()))?;
        match units.find(|unit| unit.model.name != first.model.name) {
            Some(other) => Err(Error::Request(format!(
                "{} has the {} costs, and {} the {} costs; tune for one target at a time",
                first.name, first.model.name, other.name, other.model.name
            ))),
            None => Ok(&first.model),
        }
    }

    /// The optimizer's own settings under a model, then those of measured mode's other candidates.
    pub fn extractions<'m>(&'m self, module: &Benchmark, model: &'m Model) -> Vec<Settings<'m>> {
        let Driver { options, rules, prover, .. } = self.driver;
        let base = options.settings(rules, model, &module.unit.triple, prover.as_ref());
        [base].into_iter().chain(base.variants()).collect()
    }

    /// The functions that these settings change.
    pub fn candidates(
        &self,
        module: &Benchmark,
        settings: Settings,
    ) -> Result<Vec<Candidate>, Error> {
        let extract = |(function, input): (usize, &Function)| {
            let before = module.originals[function]?;
            let settings = Settings { graphs: module.graphs.get(function), ..settings };
            let (body, report) = driver::optimize(input, settings);
            let body = body.filter(|body| !body.has_same_body(input))?;
            let (costs, key) = ([report.before, report.after], module.key_of(function, &body));
            // Every model is judged by the one objective of the options.
            let goal = module.unit.model.goal(&input.traits);
            Some(Candidate {
                function,
                body,
                costs,
                delta: Delta::new(before, before, &goal),
                goal,
                rules: report.rules,
                key,
            })
        };
        let functions = module.unit.functions.par_iter().with_max_len(1);
        let candidates: Vec<Candidate> = functions.enumerate().filter_map(extract).collect();
        self.driver.check_solver()?;
        self.compile_new(module, &candidates)?;
        let counted = |mut candidate: Candidate| {
            let after = self.cache.get::<Option<Counts>>(&candidate.key)??;
            candidate.delta = Delta::new(candidate.delta.before, after, &candidate.goal);
            Some(candidate)
        };
        Ok(candidates.into_iter().filter_map(counted).collect())
    }

    fn compile_new(&self, module: &Benchmark, all: &[Candidate]) -> Result<(), Error> {
        let counts_callees =
            crate::target::back_end(&module.unit.model, &module.unit.triple).counts_callees();
        // A GPU's caller has its callees' registers too, so it is compiled with their own bodies.
        let batch_of = |Candidate { function, body, .. }: &Candidate| match counts_callees
            && body.has_calls()
        {
            false => 0,
            true if body.traits.kernel => 1,
            true => 2 + function,
        };
        let mut new: Vec<_> =
            all.iter().filter(|it| self.cache.get::<Option<Counts>>(&it.key).is_none()).collect();
        new.sort_by_key(|it| batch_of(it));
        new.chunk_by(|a, b| batch_of(a) == batch_of(b))
            .try_for_each(|batch| self.compile(module, batch))
    }

    /// A body that the back end rejects gets no counts, and so is no candidate.
    fn compile(&self, module: &Benchmark, batch: &[&Candidate]) -> Result<(), Error> {
        let bodies = module.with_bodies(batch.iter().map(|it| (it.function, &it.body)));
        let listing = driver::unless_rejected(self.driver.compile_some(&module.unit, &bodies))?;
        if listing.is_none() && batch.len() > 1 {
            let mut halves = batch.chunks(batch.len().div_ceil(2));
            return halves.try_for_each(|half| self.compile(module, half));
        }
        let listing = listing.unwrap_or_default();
        batch.iter().try_for_each(|it| self.cache.put(&it.key, &listing.counts(&it.body.name)))
    }

    /// What the optimizer makes of these modules, with their model changed by `settings`.
    pub fn score(&self, modules: &[&Benchmark], settings: &[Setting]) -> Result<Score, Error> {
        let score = |module: &&Benchmark| {
            let key = digest(format!("{:?}", (&self.fingerprint, &module.key, settings)));
            self.cache.get_or_make(&key, || {
                let CompileUnit { functions, model, .. } = &module.unit;
                let (mut score, mut results) = (Score::default(), module.originals.clone());
                let chosen = self.chosen(&[module], settings)?;
                chosen.iter().flatten().for_each(|it| results[it.function] = Some(it.delta.after));
                for (input, &before, after) in izip!(functions, &module.originals, results) {
                    let Some((before, after)) = before.zip(after) else { continue };
                    score += Score::of(&Delta::new(before, after, &model.goal(&input.traits)));
                }
                Ok(score)
            })
        };
        let scores =
            modules.par_iter().with_max_len(1).map(score).collect::<Result<Vec<Score>, Error>>()?;
        Ok(scores.into_iter().sum())
    }

    /// For each module, the bodies that the optimizer chooses.
    pub fn chosen(
        &self,
        modules: &[&Benchmark],
        settings: &[Setting],
    ) -> Result<Vec<Vec<Candidate>>, Error> {
        let choose = |module: &&Benchmark| {
            self.candidates(module, self.extractions(module, &module.model(settings)?)[0])
        };
        modules.par_iter().with_max_len(1).map(choose).collect()
    }

    /// The IR and the assembly of candidates of different functions, and of their inputs.
    pub fn listings(&self, wanted: &[(&Benchmark, &Candidate)]) -> Result<Vec<Listings>, Error> {
        let of_module = |module: &Benchmark| -> Result<Vec<_>, Error> {
            let own = wanted.iter().enumerate().filter(|entry| std::ptr::eq(entry.1.0, module));
            let (places, candidates): (Vec<usize>, Vec<_>) = own.map(|(at, it)| (at, it.1)).unzip();
            if candidates.is_empty() {
                return Ok(Vec::new());
            }
            let unit = &module.unit;
            let side = |is_after: bool| -> Result<_, DriverError> {
                let bodies = module.with_bodies(candidates.iter().map(|it| {
                    (it.function, if is_after { &it.body } else { &unit.functions[it.function] })
                }));
                let read = self.driver.source(&unit.name, &unit.bytes).rewritten(&bodies)?;
                Ok((read.bodies(), self.driver.compile_some(unit, &bodies)?))
            };
            let (before, after) = rayon::join(|| side(false), || side(true));
            let sides = [before?, after?];
            let listings = |candidate: &&Candidate| Listings {
                ir: sides.each_ref().map(|side| side.0[candidate.function].1.clone()),
                assembly: sides.each_ref().map(|side| side.1.text(&candidate.body.name)),
            };
            Ok(places.into_iter().zip(candidates.iter().map(listings)).collect())
        };
        let modules = self.benchmarks.par_iter().with_max_len(1).map(of_module);
        let mut all = modules.collect::<Result<Vec<_>, _>>()?.concat();
        all.sort_by_key(|entry| entry.0);
        Ok(all.into_iter().map(|entry| entry.1).collect())
    }
}
