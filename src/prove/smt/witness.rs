//! Looks for values that satisfy a query, by local search.
//!
//! Most queries of a proof are satisfiable, and Z3 takes far longer to find that out bit by bit. Each
//! move passes a wanted value from a false formula down to a variable, as in Niemetz, Preiner and
//! Biere's propagation-based search. No proof rests on it: to find values only gives up a claim.

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::inverse::{Operand, Proposer};
use super::{Kind, Node, Query, Term, Terms, fold, ones};

/// How many moves are compared when none makes things better.
const TRIES: usize = 4;
/// With how many earlier uses of an unknown function the search keeps one consistent.
const MAX_PEERS: usize = 12;

/// The queries of one proof share most of their terms, so each search starts from the last values found.
#[derive(Default)]
pub struct Witnesses {
    values: FxHashMap<Term, u128>,
    proposer: Proposer,
}

struct Gate {
    kind: Kind,
    width: u32,
    args: SmallVec<[usize; 3]>,
    users: SmallVec<[usize; 4]>,
    /// A variable or an unknown function has a value of its own, unless a peer has the same operands.
    is_free: bool,
    peers: Vec<usize>,
    /// No move can change it.
    is_fixed: bool,
    /// The value that the query plainly needs it to have, and the penalty for another.
    needed: Option<u128>,
    weight: u32,
}

struct Circuit {
    gates: Vec<Gate>,
    values: Vec<u128>,
    dirty: FixedBitSet,
    /// The old values of the gates that the last move has changed.
    journal: Vec<(usize, u128)>,
}

impl Witnesses {
    /// Whether it finds values within so many steps. Floats count as unknown functions.
    pub fn find(&mut self, t: &Terms, query: &Query, steps: usize) -> bool {
        let is_opaque = |term| query.opaque.contains(&term) || t.is_label(term);
        let terms = t.cone(&query.formulas, is_opaque);
        let mut circuit = Circuit::new(t, &terms, is_opaque);
        let mut roots = query.formulas.iter().filter_map(|it| terms.binary_search(it).ok());
        if !roots.all(|root| circuit.need(root, 1)) || !circuit.spread_needs() {
            return false;
        }
        for (index, term) in terms.iter().enumerate() {
            let fresh = if t.width(*term) == 1 { 0 } else { 16 * u128::from(term.0 % 61 + 1) };
            circuit.start(index, self.values.get(term).copied().unwrap_or(fresh));
        }
        let is_found = circuit.search(&mut self.proposer, steps) && circuit.is_consistent();
        if is_found {
            self.values.extend(terms.into_iter().zip(circuit.values));
        }
        is_found
    }
}

impl Circuit {
    fn new(t: &Terms, terms: &[Term], is_opaque: impl Fn(Term) -> bool) -> Self {
        let mut gates: Vec<Gate> = Vec::with_capacity(terms.len());
        let mut uses: FxHashMap<(Kind, u32, usize), Vec<usize>> = FxHashMap::default();
        for (index, &term) in terms.iter().enumerate() {
            let Node { kind, width, args } = t.node(term);
            let args = if is_opaque(term) { &[][..] } else { &args };
            let args: SmallVec<[usize; 3]> =
                args.iter().filter_map(|arg| terms.binary_search(arg).ok()).collect();
            let is_free = is_opaque(term)
                || matches!(kind, Kind::Variable(_) | Kind::Unknown(_) | Kind::Float(..));
            let mut peers = Vec::new();
            if is_free && !args.is_empty() {
                let earlier = uses.entry((kind, width, args.len())).or_default();
                peers.extend(earlier.iter().rev().take(MAX_PEERS).rev());
                earlier.push(index);
            }
            let of_peers = peers.iter().flat_map(|&it: &usize| gates[it].args.clone());
            let inputs: SmallVec<[usize; 4]> =
                of_peers.chain(args.iter().chain(&peers).copied()).collect();
            inputs.into_iter().for_each(|input| gates[input].users.push(index));
            let (users, is_fixed, needed) = Default::default();
            gates.push(Gate {
                kind,
                width,
                args,
                users,
                is_free,
                peers,
                is_fixed,
                needed,
                weight: 1,
            });
        }
        let (values, dirty) = (vec![0; gates.len()], FixedBitSet::with_capacity(gates.len()));
        Self { gates, values, dirty, journal: Vec::new() }
    }

    /// False if it needs another value already.
    fn need(&mut self, index: usize, value: u128) -> bool {
        *self.gates[index].needed.get_or_insert(value) == value
    }

    /// Unit propagation, from the formulas down. False if that ends in a contradiction.
    fn spread_needs(&mut self) -> bool {
        for index in (0..3).flat_map(|_| (0..self.values.len()).rev()).collect::<Vec<_>>() {
            let Gate { kind, needed, is_free: false, width: 1, .. } = self.gates[index] else {
                continue;
            };
            let (args, decisive) = (self.gates[index].args.clone(), u128::from(kind == Kind::Or));
            let has = |at: usize, value| self.gates[args[at]].needed == Some(value);
            let is_possible = match (kind, needed) {
                (Kind::Not, Some(value)) => self.need(args[0], 1 - value),
                (Kind::Not, None) => {
                    self.gates[args[0]].needed.is_none_or(|it| self.need(index, 1 - it))
                }
                (Kind::And | Kind::Or, Some(value)) if value != decisive => {
                    self.need(args[0], value) && self.need(args[1], value)
                }
                (Kind::And | Kind::Or, Some(value)) => {
                    let spent = (0..2).find(|&at| has(at, 1 - value));
                    spent.is_none_or(|at| self.need(args[1 - at], value))
                }
                _ => true,
            };
            if !is_possible {
                return false;
            }
        }
        true
    }

    /// Gives a gate its first value, which is `guess` if nothing else decides it.
    fn start(&mut self, index: usize, guess: u128) {
        let gate = &self.gates[index];
        self.values[index] = gate.needed.unwrap_or(guess & ones(gate.width));
        self.values[index] = self.evaluate(index);
        let is_fixed = |&arg: &usize| self.gates[arg].is_fixed;
        let decides = |arg: &usize| is_fixed(arg) && self.values[*arg] == self.values[index];
        self.gates[index].is_fixed = match (gate.kind, gate.width, self.values[index]) {
            _ if gate.is_free => gate.needed.is_some() && gate.args.is_empty(),
            (Kind::And, 1, 0) | (Kind::Or, 1, 1) if gate.args.iter().any(decides) => true,
            _ => gate.args.iter().all(is_fixed),
        };
    }

    /// The earlier use of the same function that has the same operands.
    fn twin(&self, gate: &Gate) -> Option<usize> {
        let is_same = |(a, b): (&usize, &usize)| self.values[*a] == self.values[*b];
        gate.peers
            .iter()
            .copied()
            .find(|&it| self.gates[it].args.iter().zip(&gate.args).all(is_same))
    }

    /// The result of a gate that is not free, if its operands were these.
    fn result(&self, gate: &Gate, operands: &[u128]) -> u128 {
        let width = gate.args.last().map_or(gate.width, |&last| self.gates[last].width);
        fold(gate.kind, gate.width, width, operands).unwrap_or(0)
    }

    fn operands(&self, gate: &Gate) -> [u128; 3] {
        let at = |place: usize| gate.args.get(place).map_or(0, |&arg| self.values[arg]);
        [at(0), at(1), at(2)]
    }

    fn evaluate(&self, index: usize) -> u128 {
        let gate = &self.gates[index];
        match gate.is_free {
            true => self.values[self.twin(gate).unwrap_or(index)],
            false => self.result(gate, &self.operands(gate)),
        }
    }

    fn is_consistent(&self) -> bool {
        let mut results = FxHashMap::default();
        let mut uses = self.gates.iter().zip(&self.values);
        uses.all(|(gate, value)| {
            let operands = || gate.args.iter().map(|&arg| self.values[arg]).collect::<Vec<_>>();
            !gate.is_free
                || gate.args.is_empty()
                || *results.entry((gate.kind, gate.width, operands())).or_insert(value) == value
        })
    }

    /// Sets a free gate. Returns by how much the penalty rises.
    fn assign(&mut self, (mut index, mut value): (usize, u128)) -> i64 {
        let (mut change, last) = (0, self.values.len());
        self.journal.clear();
        loop {
            let (gate, old) = (&self.gates[index], self.values[index]);
            if old != value {
                self.values[index] = value;
                self.journal.push((index, old));
                gate.users.iter().for_each(|&user| self.dirty.insert(user));
                if let Some(needed) = gate.needed {
                    change += i64::from(gate.weight) * if value == needed { -1 } else { 1 };
                }
            }
            let Some(next) = self.dirty.minimum().filter(|&it| it < last) else { return change };
            self.dirty.remove(next);
            (index, value) = (next, self.evaluate(next));
        }
    }

    fn search(&mut self, proposer: &mut Proposer, steps: usize) -> bool {
        // A connective is right if those of its operands are that its need has passed to.
        let is_implied = |gate: &Gate| match (gate.kind, gate.needed) {
            _ if gate.is_free || gate.width > 1 => false,
            (Kind::Not, _) | (Kind::And, Some(1)) | (Kind::Or, Some(0)) => {
                gate.args.iter().all(|&it| self.gates[it].needed.is_some())
            }
            (Kind::And | Kind::Or, _) => {
                gate.args.iter().any(|&it| self.gates[it].needed == gate.needed)
            }
            _ => false,
        };
        let is_goal = |gate: &Gate| gate.needed.is_some() && !is_implied(gate);
        let goals: Vec<usize> =
            (0..self.gates.len()).filter(|&it| is_goal(&self.gates[it])).collect();
        self.gates.iter_mut().for_each(|gate| gate.weight = 0);
        goals.iter().for_each(|&goal| self.gates[goal].weight = 1);
        let mut unmet = Vec::new();
        for _ in 0..steps {
            unmet.clear();
            unmet
                .extend(goals.iter().filter(|&&it| self.gates[it].needed != Some(self.values[it])));
            if unmet.is_empty() || unmet.iter().any(|&it: &usize| self.gates[it].is_fixed) {
                return unmet.is_empty();
            }
            let goal = unmet[proposer.below(unmet.len())];
            self.step(proposer, goal);
        }
        false
    }

    /// Takes the first move that helps, or else the least harmful. A goal that resists gains weight.
    fn step(&mut self, proposer: &mut Proposer, goal: usize) {
        let mut best = None;
        for _ in 0..TRIES {
            let Some(change) = self.descend(proposer, goal) else { continue };
            let harm = self.assign(change);
            if harm < 0 {
                return;
            }
            let misses = self.gates[goal].needed != Some(self.values[goal]);
            self.journal.iter().for_each(|&(index, old)| self.values[index] = old);
            best = best
                .into_iter()
                .chain([(2 * harm + i64::from(misses), change)])
                .min_by_key(|it| it.0);
        }
        self.gates[goal].weight += 1;
        if let Some((_, change)) = best.filter(|it| it.0 <= 1 || proposer.below(4) == 0) {
            self.assign(change);
        }
    }

    /// A free gate, and a value for it that may meet the goal.
    fn descend(&self, proposer: &mut Proposer, goal: usize) -> Option<(usize, u128)> {
        let (mut index, mut wanted) = (goal, self.gates[goal].needed?);
        loop {
            let gate = &self.gates[index];
            (index, wanted) = match gate.is_free.then(|| self.twin(gate)) {
                Some(None) => return Some((index, wanted)),
                Some(Some(twin)) if proposer.below(3) > 0 => (twin, wanted),
                _ => self.choose_operand(proposer, gate, wanted)?,
            };
        }
    }

    /// Prefers an operand whose change is enough, and that need not stay as it is.
    fn choose_operand(
        &self,
        proposer: &mut Proposer,
        gate: &Gate,
        wanted: u128,
    ) -> Option<(usize, u128)> {
        let (operands, mut total, mut chosen) = (self.operands(gate), 0, None);
        for (place, &arg) in gate.args.iter().enumerate().filter(|it| !self.gates[*it.1].is_fixed) {
            let (own, value) = (&self.gates[arg], self.values[arg]);
            let other = gate.args[usize::from(place == 0 && gate.args.len() > 1)];
            let other = (self.values[other], self.gates[other].width);
            let proposal = match (gate.kind, place) {
                (Kind::Ite, 0) => 1 - value,
                (Kind::Ite, _) if operands[0] == u128::from(place == 1) => wanted,
                (Kind::Ite, _) => continue,
                (kind, _) => {
                    let operand = Operand { place, width: own.width, value, other };
                    proposer.propose(kind, gate.width, wanted, operand)
                }
            };
            let is_enough = !gate.is_free && {
                let mut changed = operands;
                changed[place] = proposal;
                self.result(gate, &changed) == wanted
            };
            let chance = match own.needed {
                _ if proposal == value => continue,
                Some(needed) if needed != proposal => continue,
                _ if is_enough => 6,
                _ => 1,
            };
            total += chance;
            if proposer.below(total) < chance {
                chosen = Some((arg, proposal));
            }
        }
        chosen
    }
}
