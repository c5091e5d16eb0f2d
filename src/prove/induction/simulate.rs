//! Evaluates terms on made-up inputs. Terms that agree on all of them are worth a proof.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::carried::{Carried, Loops};
use crate::prove::semantics::UNDEF;
use crate::prove::smt::{Kind, Node, Term, Terms, fold, ones};

const RUNS: usize = 8;
/// Every loop is taken round this often, whatever its conditions say.
const TRIPS: usize = 4;

pub type Row = [u128; RUNS];
pub type Samples = [Row; TRIPS];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Plain,
    /// Unequal numbers compare as equal half of the time, which takes the paths that are rarely taken.
    /// It tells more terms apart, and some that are the same too.
    RarePaths,
    /// Whatever may be undef is, and each use of it sees another value.
    Undef,
}

pub struct Simulation<'a> {
    t: &'a Terms,
    mode: Mode,
    /// The first and the next value of each variable that a loop carries.
    carried: FxHashMap<Term, (Term, Term)>,
    /// The term whose values each of some variables takes.
    stand_ins: FxHashMap<Term, Term>,
    rows: FxHashMap<(Term, usize), Row>,
}

impl<'a> Simulation<'a> {
    pub fn new(t: &'a Terms) -> Self {
        let (carried, stand_ins, rows) = Default::default();
        Self { t, mode: Mode::Plain, carried, stand_ins, rows }
    }

    pub fn with_mode(&self, mode: Mode) -> Self {
        Self {
            mode,
            carried: self.carried.clone(),
            stand_ins: self.stand_ins.clone(),
            ..Self::new(self.t)
        }
    }

    /// Gives each of some variables the values of a term.
    pub fn define(&mut self, variables: impl IntoIterator<Item = (Term, Term)>) {
        self.stand_ins.extend(variables);
        self.rows.clear();
    }

    /// Gives a variable these values, until the next definition.
    pub fn pin(&mut self, variable: Term, samples: Samples) {
        self.rows.extend((0..TRIPS).map(|trip| ((variable, trip), samples[trip])));
    }

    pub fn add_loops(&mut self, loops: &Loops) {
        loops.0.values().for_each(|lanes| self.add_lanes(lanes));
    }

    pub fn add_lanes(&mut self, lanes: &[Carried]) {
        for lane in lanes {
            self.carried.entry(lane.now.bits).or_insert((lane.first.bits, lane.next.bits));
        }
    }

    pub fn samples(&mut self, term: Term) -> Samples {
        std::array::from_fn(|trip| self.row(term, trip))
    }

    /// In how many samples two terms differ.
    pub fn differences(&mut self, a: Term, b: Term) -> usize {
        let (a, b) = (self.samples(a), self.samples(b));
        a.as_flattened().iter().zip(b.as_flattened()).filter(|pair| pair.0 != pair.1).count()
    }

    pub fn digest(&mut self, term: Term) -> u64 {
        FxBuildHasher.hash_one((self.t.width(term), self.samples(term)))
    }

    pub fn row(&mut self, term: Term, trip: usize) -> Row {
        // A variable whose stand-in depends on it gets any value.
        let (mut work, mut open) = (vec![(term, trip)], FxHashSet::default());
        while let Some(&(term, trip)) = work.last() {
            if self.rows.contains_key(&(term, trip)) {
                work.pop();
                continue;
            }
            let node = self.t.node(term);
            let (carried, stand_in) = (self.carried.get(&term), self.stand_ins.get(&term));
            let needs: SmallVec<[(Term, usize); 4]> = match carried {
                Some(&(first, next)) => {
                    [trip.checked_sub(1).map_or((first, 0), |last| (next, last))][..].into()
                }
                None if let Some(&other) = stand_in => [(other, trip)][..].into(),
                None if self.t.is_label(term) => SmallVec::new(),
                None => node.args.iter().map(|&arg| (arg, trip)).collect(),
            };
            if stand_in.is_some()
                && !open.insert((term, trip))
                && !self.rows.contains_key(&needs[0])
            {
                self.rows.insert((term, trip), [0; RUNS]);
                continue;
            }
            let waiting = work.len();
            work.extend(needs.iter().filter(|need| !self.rows.contains_key(need)));
            if work.len() == waiting {
                let args: SmallVec<[&Row; 4]> = needs.iter().map(|need| &self.rows[need]).collect();
                let row = if carried.is_some() || stand_in.is_some() {
                    *args[0]
                } else if self.t.is_label(term) {
                    self.label(&node)
                } else {
                    evaluate(self.t, &node, &args, self.mode == Mode::RarePaths)
                };
                drop(args);
                self.rows.insert((term, trip), row);
            }
        }
        self.rows[&(term, trip)]
    }

    /// Where nothing is undef, the other labels do not count.
    fn label(&self, node: &Node) -> Row {
        let is_flag = node.kind == Kind::Label(self.t.number_of(UNDEF));
        std::array::from_fn(|run| match (self.mode == Mode::Undef, is_flag) {
            (true, false) => made_up(FxBuildHasher.hash_one((node, run)), run) & ones(node.width),
            (has_undef, _) => has_undef.into(),
        })
    }
}

fn evaluate(t: &Terms, node: &Node, args: &[&Row], takes_rare_paths: bool) -> Row {
    let operand_width = node.args.last().map_or(node.width, |&last| t.width(last));
    std::array::from_fn(|run| {
        let mut values: SmallVec<[u128; 4]> = args.iter().map(|row| row[run]).collect();
        let is_open = takes_rare_paths && node.kind == Kind::Eq && values[0] != values[1];
        let folded = fold(node.kind, node.width, operand_width, &values).filter(|_| !is_open);
        folded.unwrap_or_else(|| {
            // The operands of a commutative float op are in no fixed order.
            values.sort_unstable();
            made_up(FxBuildHasher.hash_one((node.kind, run, &values)), run) & ones(node.width)
        })
    })
}

/// Small numbers in some runs, so that comparisons go both ways.
fn made_up(seed: u64, run: usize) -> u128 {
    let mix = |seed: u64| {
        let seed = (seed ^ seed >> 31).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        u128::from((seed ^ seed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9).rotate_left(23))
    };
    let noise = mix(seed) | mix(!seed) << 64;
    noise & [1, 3, 15, 255].get(run).copied().unwrap_or(u128::MAX)
}
