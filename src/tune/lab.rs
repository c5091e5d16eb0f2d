//! A corpus that is extracted under many models, and whose bodies are each compiled once.

use std::hash::{Hash, Hasher};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::changes::Listings;
use super::{Error, Store};
use crate::cost::{Cost, Model, Setting};
use crate::driver::{self, CompileUnit, Driver, ErrorKind, Graphs, Settings};
use crate::ir::Function;
use crate::measure::{BackEndError, Counts};
use crate::text::digest;

/// The e-graphs of this many values are kept, which takes about a gigabyte. The rest are made anew.
const MAX_KEPT_VALUES: usize = 1_000_000;

pub struct Lab<'a> {
    driver: &'a Driver,
    fingerprint: String,
    store: Store,
    pub subjects: Vec<Subject>,
}

/// One module.
pub struct Subject {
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
    /// As compiled: the input, and the body.
    pub counts: [Counts; 2],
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

impl Subject {
    pub fn size(&self) -> usize {
        self.unit.functions.iter().map(|function| function.values.len()).sum()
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

impl<'a> Lab<'a> {
    /// Compiles each module as it is. Those that the back end rejects are left out, with their errors.
    pub fn new(
        driver: &'a Driver,
        units: Vec<CompileUnit>,
        store: Store,
    ) -> Result<(Self, Vec<ErrorKind>), Error> {
        let Driver { llvm, options, .. } = driver;
        let back_end = (env!("EGGOPT_BUILD"), llvm.identity(), &options.triple, &options.cpu);
        let open = |unit: CompileUnit| -> Result<Subject, Error> {
            let machine = &unit.model.machine;
            let key = digest(format!(
                "{:?}",
                (digest(&unit.bytes), &back_end, &machine.selects, &machine.branches)
            ));
            let mut originals = store.get(&key);
            if originals.is_none() {
                let listing = driver.compile(&unit, &[])?;
                originals =
                    Some(unit.functions.iter().map(|it| listing.counts(&it.name)).collect());
                store.put(key.clone(), &originals)?;
            }
            Ok(Subject { unit, originals: originals.unwrap_or_default(), graphs: Vec::new(), key })
        };
        let (mut subjects, mut rejected, mut kept) = (Vec::new(), Vec::new(), 0);
        for subject in units.into_par_iter().with_max_len(1).map(open).collect::<Vec<_>>() {
            match subject {
                Err(Error::Pipeline(
                    cause @ ErrorKind::BackEnd(
                        BackEndError::Rejected { .. } | BackEndError::Uncounted { .. },
                    ),
                )) => rejected.push(cause),
                subject => subjects.push(subject?),
            }
        }
        for subject in &mut subjects {
            kept += subject.size();
            if kept <= MAX_KEPT_VALUES {
                subject.graphs.resize_with(subject.originals.len(), Graphs::default);
            }
        }
        if subjects.is_empty() && !rejected.is_empty() {
            return Err(rejected.swap_remove(0).into());
        }
        Ok((Self { driver, fingerprint: driver.fingerprint(), store, subjects }, rejected))
    }

    /// The model of every module.
    pub fn sole_model(&self) -> Result<&Model, Error> {
        let mut units = self.subjects.iter().map(|subject| &subject.unit);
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
    pub fn extractions<'m>(&'m self, subject: &Subject, model: &'m Model) -> Vec<Settings<'m>> {
        let base =
            Settings::new(&self.driver.options, &self.driver.rules, model, &subject.unit.triple);
        [base].into_iter().chain(driver::variants(base)).collect()
    }

    /// The functions that these settings change.
    pub fn candidates(
        &self,
        subject: &Subject,
        settings: Settings,
    ) -> Result<Vec<Candidate>, Error> {
        let extract = |(function, input): (usize, &Function)| {
            let before = subject.originals[function]?;
            let settings = Settings { graphs: subject.graphs.get(function), ..settings };
            let (body, report) = driver::optimize(input, settings);
            let body = body.filter(|body| !body.has_same_body(input))?;
            Some(Candidate {
                function,
                body,
                costs: [report.before, report.after],
                counts: [before; 2],
            })
        };
        let functions = subject.unit.functions.par_iter().with_max_len(1);
        let candidates: Vec<Candidate> = functions.enumerate().filter_map(extract).collect();
        let keyed: Vec<_> =
            candidates.into_iter().map(|it| (subject.key_of(it.function, &it.body), it)).collect();
        self.compile_new(subject, &keyed)?;
        let counted = |(key, mut candidate): (String, Candidate)| {
            candidate.counts[1] = self.store.get::<Option<Counts>>(&key)??;
            Some(candidate)
        };
        Ok(keyed.into_iter().filter_map(counted).collect())
    }

    fn compile_new(&self, subject: &Subject, keyed: &[(String, Candidate)]) -> Result<(), Error> {
        let is_gpu = subject.unit.model.involves_gpu(&subject.unit.triple);
        // A GPU's caller has its callees' registers too, so it is compiled with their own bodies.
        let batch_of =
            |Candidate { function, body, .. }: &Candidate| match is_gpu && body.has_calls() {
                false => 0,
                true if body.traits.kernel => 1,
                true => 2 + function,
            };
        let mut new: Vec<_> =
            keyed.iter().filter(|it| self.store.get::<Option<Counts>>(&it.0).is_none()).collect();
        new.sort_by_key(|entry| batch_of(&entry.1));
        new.chunk_by(|a, b| batch_of(&a.1) == batch_of(&b.1))
            .try_for_each(|batch| self.compile(subject, batch))
    }

    /// A body that the back end rejects gets no counts, and so is no candidate.
    fn compile(&self, subject: &Subject, batch: &[&(String, Candidate)]) -> Result<(), Error> {
        let bodies = subject.with_bodies(batch.iter().map(|(_, it)| (it.function, &it.body)));
        let listing = driver::unless_rejected(self.driver.compile_some(&subject.unit, &bodies))?;
        if listing.is_none() && batch.len() > 1 {
            let mut halves = batch.chunks(batch.len().div_ceil(2));
            return halves.try_for_each(|half| self.compile(subject, half));
        }
        let listing = listing.unwrap_or_default();
        batch
            .iter()
            .try_for_each(|(key, it)| self.store.put(key.clone(), &listing.counts(&it.body.name)))
    }

    /// What the optimizer makes of these modules, with their model changed by `settings`.
    pub fn score(&self, subjects: &[&Subject], settings: &[Setting]) -> Result<Score, Error> {
        let modules: Vec<_> = subjects.iter().map(|subject| &subject.key).collect();
        let key = digest(format!("{:?}", (&self.fingerprint, modules, settings)));
        if let Some(score) = self.store.get(&key) {
            return Ok(score);
        }
        let mut score = Score::default();
        for (subject, candidates) in subjects.iter().zip(self.chosen(subjects, settings)?) {
            let mut results = subject.originals.clone();
            for Candidate { function, counts, .. } in candidates {
                let [before, after] = counts.map(|it| it.rank(&subject.unit.model.machine));
                score.better += usize::from(after < before);
                if after > before {
                    score.worse += 1;
                    score.losers.iter_mut().zip(counts).for_each(|(sum, counts)| *sum += counts);
                }
                results[function] = Some(counts[1]);
            }
            subject.originals.iter().flatten().for_each(|&counts| score.before += counts);
            results.into_iter().flatten().for_each(|counts| score.after += counts);
        }
        self.store.put(key, &score)?;
        Ok(score)
    }

    /// For each module, the bodies that the optimizer chooses.
    pub fn chosen(
        &self,
        subjects: &[&Subject],
        settings: &[Setting],
    ) -> Result<Vec<Vec<Candidate>>, Error> {
        let choose = |subject: &&Subject| {
            self.candidates(subject, self.extractions(subject, &subject.model(settings)?)[0])
        };
        subjects.par_iter().with_max_len(1).map(choose).collect()
    }

    /// The IR and the assembly of candidates of different functions, and of their inputs.
    pub fn listings(&self, wanted: &[(&Subject, &Candidate)]) -> Result<Vec<Listings>, Error> {
        let of_module = |subject: &Subject| -> Result<Vec<_>, Error> {
            let own = wanted.iter().enumerate().filter(|entry| std::ptr::eq(entry.1.0, subject));
            let (places, candidates): (Vec<usize>, Vec<_>) = own.map(|(at, it)| (at, it.1)).unzip();
            Ok(places.into_iter().zip(self.listings_in(subject, &candidates)?).collect())
        };
        let modules = self.subjects.par_iter().with_max_len(1).map(of_module);
        let mut all: Vec<_> =
            modules.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect();
        all.sort_by_key(|entry| entry.0);
        Ok(all.into_iter().map(|entry| entry.1).collect())
    }

    fn listings_in(
        &self,
        subject: &Subject,
        candidates: &[&Candidate],
    ) -> Result<Vec<Listings>, Error> {
        if candidates.is_empty() {
            return Ok(Vec::new());
        }
        let unit = &subject.unit;
        let side = |is_after: bool| -> Result<_, ErrorKind> {
            let bodies = subject.with_bodies(candidates.iter().map(|it| {
                (it.function, if is_after { &it.body } else { &unit.functions[it.function] })
            }));
            let module = self.driver.source(&unit.name, &unit.bytes).rewritten(&bodies)?;
            Ok((module.bodies(), self.driver.compile_some(unit, &bodies)?))
        };
        let (before, after) = rayon::join(|| side(false), || side(true));
        let sides = [before?, after?];
        let listings = |candidate: &&Candidate| Listings {
            ir: sides.each_ref().map(|side| side.0[candidate.function].1.clone()),
            assembly: sides.each_ref().map(|side| side.1.text(&candidate.body.name)),
        };
        Ok(candidates.iter().map(listings).collect())
    }
}
