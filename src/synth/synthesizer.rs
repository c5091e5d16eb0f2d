//! Counterexample-guided synthesis: proves the best guess, and searches again if that is refuted.

use std::hash::{Hash, Hasher};

use rustc_hash::FxHashMap;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use super::exhaustive::try_every_input;
use super::guess::Guess;
use super::problem::{Depth, Problem, has};
use super::search::{Found, search};
use crate::ir::Limit;
use crate::ir::slice::{Claim, Datum, Verdict};

const SEARCH_STEPS: Limit = Limit::new("synthesis-steps", 0);
/// These are for each depth. Two million steps of a proof take about a second.
const PROOF_STEPS: [Limit; 2] =
    [Limit::new("proof-steps", 1_000_000), Limit::new("proof-steps", 12_000_000)];
/// After so many of a function's guesses have stayed unproved, the others get a quick search's steps,
/// and then none. Most would be of the same hard ops.
const UNPROVED: [Limit; 2] =
    [Limit::new("unproved-guesses", 2), Limit::new("unproved-guesses", 10)];
const REFUTATIONS: [Limit; 2] =
    [Limit::new("refuted-guesses", 3), Limit::new("refuted-guesses", 8)];

/// Proves what has too many inputs to try, and remembers results from one run to the next.
pub trait Prover: Sync {
    /// `None` if something other than the claim and the steps has kept it from a verdict.
    fn prove(&self, claim: &Claim, steps: u64) -> Option<Verdict>;

    /// A key is 32 hexadecimal digits, and an entry is a line of JSON.
    fn recall(&self, key: &str) -> Option<String>;

    fn record(&self, key: &str, entry: &str);
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Miss {
    NoGuess,
    /// A guess would pay, and is neither proved nor refuted.
    Unproved,
}

/// A guess that is proved.
#[derive(Clone)]
pub struct Synthesized {
    pub guess: Guess,
    pub claim: Claim,
    /// For each node of the slice, whether the program computes it for other users anyway.
    pub is_free: Vec<bool>,
}

/// For one function.
pub struct Synthesizer<'a> {
    prover: Option<&'a dyn Prover>,
    searches: FxHashMap<u128, Found>,
    verdicts: FxHashMap<u128, Verdict>,
    unproved: usize,
}

/// What `Hash` writes, for a digest that two contents do not share.
#[derive(Default)]
struct Content(Vec<u8>);

impl Hasher for Content {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        0
    }
}

/// What `compute` gives, unless this run or an earlier one has had the same question.
fn cached<T: Clone + Serialize + DeserializeOwned>(
    known: &mut FxHashMap<u128, T>,
    prover: Option<&dyn Prover>,
    question: impl Hash,
    compute: impl FnOnce() -> Option<T>,
) -> Option<T> {
    let mut content = Content::default();
    (env!("EGGOPT_BUILD"), std::any::type_name::<T>(), question).hash(&mut content);
    let key =
        Sha256::digest(content.0).iter().take(16).fold(0, |key, &it| key << 8 | u128::from(it));
    if let Some(answer) = known.get(&key) {
        return Some(answer.clone());
    }
    let name = format!("{key:032x}");
    let recalled = prover.and_then(|it| serde_json::from_str(&it.recall(&name)?).ok());
    let answer = recalled.or_else(|| {
        let answer = compute()?;
        if let Some(prover) = prover {
            prover.record(&name, &serde_json::to_string(&answer).ok()?);
        }
        Some(answer)
    })?;
    known.insert(key, answer.clone());
    Some(answer)
}

impl<'a> Synthesizer<'a> {
    /// Without a prover, only a claim with few inputs is proved.
    pub fn new(prover: Option<&'a dyn Prover>) -> Self {
        Self { prover, searches: FxHashMap::default(), verdicts: FxHashMap::default(), unproved: 0 }
    }

    /// None of them is proved. The likely cheapest comes first.
    pub fn guesses(
        &mut self,
        problem: &Problem,
        depth: Depth,
        counterexamples: &[Vec<Datum>],
    ) -> Vec<Guess> {
        let compute = || Some(search(problem, counterexamples, depth));
        let found =
            cached(&mut self.searches, self.prover, (problem, depth, counterexamples), compute);
        let Found { guesses, is_out_of_steps } = found.unwrap_or_default();
        SEARCH_STEPS.allows(is_out_of_steps.into());
        guesses
    }

    fn verdict(&mut self, claim: &Claim, depth: Depth) -> Verdict {
        let depth = if UNPROVED[0].allows(self.unproved + 1) { depth } else { Depth::Quick };
        let prover = self.prover.filter(|_| UNPROVED[1].allows(self.unproved + 1));
        let steps = PROOF_STEPS[depth as usize];
        let compute = || try_every_input(claim).or_else(|| prover?.prove(claim, steps.most as u64));
        let verdict =
            cached(&mut self.verdicts, prover, (claim, depth), compute).unwrap_or(Verdict::Unknown);
        tracing::trace!(?verdict, ?claim, "guessed");
        if verdict == Verdict::Unknown {
            steps.reach();
            self.unproved += 1;
        }
        verdict
    }

    /// The proved guess of the least price. One that has no price is not wanted, and so is not proved.
    pub fn find(
        &mut self,
        problem: &Problem,
        depth: Depth,
        mut price: impl FnMut(&Guess) -> Option<i64>,
    ) -> Result<Synthesized, Miss> {
        let (mut counterexamples, mut unproved) = (Vec::new(), Vec::new());
        'searches: for _ in REFUTATIONS[depth as usize].take(0..) {
            let guesses = self.guesses(problem, depth, &counterexamples).into_iter();
            let mut priced: Vec<(i64, Guess)> =
                guesses.filter_map(|it| Some((price(&it)?, it))).collect();
            priced.sort_by_key(|entry| entry.0);
            for (_, guess) in priced {
                // The other guesses are seldom easier to prove.
                if unproved.len() > depth as usize || unproved.contains(&guess) {
                    continue;
                }
                let claim = guess.claim(problem);
                match self.verdict(&claim, depth) {
                    Verdict::Proved => {
                        let is_free =
                            (0..problem.slice.nodes.len()).map(|it| has(problem.free, it));
                        return Ok(Synthesized { guess, claim, is_free: is_free.collect() });
                    }
                    Verdict::Refuted(inputs) if !counterexamples.contains(&inputs) => {
                        counterexamples.push(inputs);
                        continue 'searches;
                    }
                    Verdict::Refuted(_) => {}
                    Verdict::Unknown => unproved.push(guess),
                }
            }
            break;
        }
        Err(if unproved.is_empty() { Miss::NoGuess } else { Miss::Unproved })
    }
}
