//! Proves claims at places of a function, and the invariants of loops that they need.

use smallvec::SmallVec;

use super::conditions::{Condition, Conditions, on_edge};
use super::guess::guess;
use super::problem::{Problem, reason_of};
use super::relation::{Atom, Invariant, Relation};
use crate::analysis::facts::FactTable;
use crate::ir::{Block, Editor, Limit, Value};

/// The rows that one proof may make, and one that is thorough.
const PROOF: [Limit; 2] =
    [Limit::new("steps-of-a-proof", 1000), Limit::new("steps-of-a-proof", 5000)];
/// A header with more predecessors gets no invariants.
const EDGES: Limit = Limit::new("edges-of-an-induction", 8);
/// So many loops of a function get invariants.
const LOOPS: Limit = Limit::new("loops-with-invariants", 64);

/// Something that holds unless one of the values that it names is poison.
#[derive(Clone, Debug)]
pub struct Claim {
    subject: Value,
    goal: Goal,
    given: SmallVec<[(Value, bool); 2]>,
}

#[derive(Clone, Debug)]
enum Goal {
    Outcome(bool),
    Relation(Relation),
}

impl Claim {
    pub fn outcome(test: Value, outcome: bool) -> Self {
        Self { subject: test, goal: Goal::Outcome(outcome), given: SmallVec::new() }
    }

    /// Only the poison of `subject` excuses the relation.
    pub fn holds(relation: Relation, subject: Value) -> Self {
        Self { subject, goal: Goal::Relation(relation), given: SmallVec::new() }
    }

    /// It need only hold where a test has this outcome.
    pub fn given(mut self, test: Value, outcome: bool) -> Self {
        self.given.push((test, outcome));
        self
    }
}

/// It must not outlive an edit. All that it proves holds together, so edits may follow any number of proofs.
pub struct Prover<'a> {
    editor: &'a Editor,
    facts: &'a FactTable,
    conditions: Conditions,
    /// Those of one loop lie together.
    invariants: Vec<Invariant>,
    /// For each, what its proofs on entry and on the back edges rest on, as far as they are done.
    proofs: Vec<[Option<Support>; 2]>,
    guessed: Vec<Block>,
    /// For all proofs together.
    budget: Limit,
    pub work: usize,
    /// Whether proofs may be long, and ask what the ways into a join without phis have in common.
    pub is_thorough: bool,
}

/// The invariants that a proof rests on.
type Support = SmallVec<[usize; 4]>;
/// A failure tells the loops without guesses that came up in it.
type Verdict = Result<Support, SmallVec<[Block; 4]>>;

impl<'a> Prover<'a> {
    /// The editor must be in sync, and the facts be those of the function as it is.
    pub fn new(editor: &'a Editor, facts: &'a FactTable, budget: Limit) -> Self {
        let (invariants, proofs, guessed, work, is_thorough) = Default::default();
        let conditions = Conditions::new(editor);
        Self { editor, facts, conditions, invariants, proofs, guessed, budget, work, is_thorough }
    }

    /// Whether the claim holds whenever control comes to the instruction.
    pub fn proves(&mut self, claim: &Claim, place: Value) -> bool {
        let deny = |problem: &mut Problem| {
            problem.define(claim.subject);
            for &(test, outcome) in &claim.given {
                problem.assume(Condition::Test(test, outcome));
            }
            match &claim.goal {
                Goal::Outcome(outcome) => problem.set_outcome(claim.subject, !outcome),
                Goal::Relation(relation) => {
                    let constraint = problem.translate(relation);
                    problem.deny(constraint);
                }
            }
        };
        loop {
            match self.refute(place, None, deny) {
                Ok(support) if self.establish(&support) => return true,
                Ok(_) => {}
                Err(headers) if headers.is_empty() => return false,
                Err(headers) => self.guess_for(&headers),
            }
        }
    }

    /// At an instruction, or on the edge from a terminator to `next`.
    fn refute(
        &mut self,
        place: Value,
        next: Option<Block>,
        state: impl FnOnce(&mut Problem),
    ) -> Verdict {
        let editor = self.editor;
        if !self.budget.allows(self.work) {
            return Err(SmallVec::new());
        }
        let mut problem = Problem::new(editor, self.facts, &self.conditions, &self.invariants);
        let edge = next.map(|next| on_edge(editor, editor.position(place).block, next));
        let conditions =
            edge.into_iter().flatten().chain(self.conditions.before(editor, place, None));
        problem.offer_all(conditions, self.is_thorough);
        state(&mut problem);
        let reasons = problem.refute(0, &[], PROOF[usize::from(self.is_thorough)]);
        self.work += problem.work;
        let is_new =
            |header: &Block| !self.guessed.contains(header) && LOOPS.allows(self.guessed.len() + 1);
        let reasons = reasons.ok_or_else(|| {
            problem.headers.iter().copied().filter(is_new).collect::<SmallVec<_>>()
        })?;
        Ok(problem.assumed.into_iter().filter(|&it| reasons & reason_of(it) != 0).collect())
    }

    fn guess_for(&mut self, headers: &[Block]) {
        self.guessed.extend(headers);
        for &header in headers.iter().filter(|&&it| EDGES.allows(self.editor[it].preds.len())) {
            self.invariants.extend(guess(self.editor, self.facts, header));
        }
        self.proofs.resize(self.invariants.len(), [None, None]);
    }

    /// Houdini's algorithm, on demand: every proof may assume all guesses, and one that an edge into
    /// its header does not preserve is dropped. Returns whether the wanted ones, and all that their
    /// proofs rest on, have proofs. If not, one of the wanted ones has been dropped.
    fn establish(&mut self, wanted: &[usize]) -> bool {
        loop {
            let (mut needed, mut next) = (Support::from_slice(wanted), 0);
            while let Some(&index) = needed.get(next) {
                for &other in self.proofs[index].iter().flatten().flatten() {
                    needed.extend((!needed.contains(&other)).then_some(other));
                }
                next += 1;
            }
            let mut all = (0..2).flat_map(|side| needed.iter().map(move |&index| (index, side)));
            let Some((index, side)) = all.find(|&(index, side)| self.proofs[index][side].is_none())
            else {
                return true;
            };
            match self.check(index, side == 1) {
                Ok(support) => self.proofs[index][side] = Some(support),
                Err(headers) if !headers.is_empty() => self.guess_for(&headers),
                Err(_) => {
                    let invariant = &mut self.invariants[index];
                    invariant.unless_poison = invariant.fallback.take();
                    invariant.is_refuted = invariant.unless_poison.is_none();
                    for proof in self.proofs.as_flattened_mut() {
                        proof.take_if(|support| support.contains(&index));
                    }
                    if wanted.contains(&index) {
                        return false;
                    }
                }
            }
        }
    }

    /// Proves an invariant on each edge that enters its loop, or on each back edge.
    fn check(&mut self, index: usize, goes_back: bool) -> Verdict {
        let (editor, Invariant { header, relation, unless_poison, .. }) =
            (self.editor, self.invariants[index].clone());
        let mut support = Support::new();
        for (slot, &pred) in editor[header].preds.iter().enumerate() {
            if editor.cfg().dominates(header, pred) != goes_back {
                continue;
            }
            let incoming = |value: Value| {
                if editor[value].block == Some(header) { editor[value].args[slot] } else { value }
            };
            let mut next = relation.clone();
            for (atom, factor) in &mut next.terms {
                match atom {
                    Atom::Value(value, _) => *value = incoming(*value),
                    Atom::Trips(_) if goes_back => next.constant += *factor,
                    Atom::Trips(_) => *factor = 0,
                }
            }
            next.cancel();
            if next.terms.is_empty() && next.constant == 0 {
                continue;
            }
            let more = self.refute(editor.terminator(pred), Some(header), |problem| {
                unless_poison.into_iter().for_each(|phi| problem.define(incoming(phi)));
                let constraint = problem.translate(&next);
                problem.deny(constraint);
            })?;
            support.extend(more);
        }
        Ok(support)
    }
}
