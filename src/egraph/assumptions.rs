//! A stack of assumed conditions, with the facts and relations that they imply for the classes that
//! they are computed from. None of it enters the graph, since it holds only in some places.
//!
//! Only a condition that is not undef may be assumed. What it implies then holds for every read of
//! an operand, even of one that may be undef.

use egg::Id;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Graph, Kind, Node};
use crate::analysis::facts::{self, Facts};
use crate::ir::{Limit, Op, Pred};

/// How many ops below a condition its consequences are followed.
const ASSUME_DEPTH: u32 = 5;
/// How many classes one condition may give facts to. Each is paid for again on every retraction.
const ASSUMED_CLASSES: Limit = Limit::new("classes-of-a-condition", 48);
/// Room for so many spares most tables from growing.
const USUAL_CLASSES: usize = 12;
/// How many nodes of one class are asked for facts. A class may have thousands, most of them alike.
pub const NODES_PER_CLASS: Limit = Limit::new("nodes-asked-for-facts", 16);
/// How many relations of a class are used, the latest first. A chain of tests may pile up thousands.
pub const RELATIONS: Limit = Limit::new("assumed-relations", 8);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    Int(Pred),
    /// The outcomes that are possible, in the bits of an `fcmp` predicate.
    Float(u8),
}

enum Undo {
    Facts(Id, Option<Facts>),
    Relation(Id),
    Defined,
}

/// It holds class ids, so no classes may merge while it is in use.
#[derive(Default)]
pub struct Assumptions {
    facts: FxHashMap<Id, Facts>,
    relations: FxHashMap<Id, SmallVec<[(Relation, Id); 2]>>,
    /// Each step, with the summary before it.
    trail: Vec<(Undo, Summary)>,
    summary: Summary,
    /// The classes that an assumed condition is computed from, which therefore are not poison.
    defined: Vec<Id>,
    /// How many of them the latest condition has added.
    visited: usize,
}

/// Bloom filters of the classes with assumptions and of their leaves, so that most questions need no look-up.
#[derive(Clone, Copy, Default)]
struct Summary {
    classes: u64,
    leaves: u64,
    has_equalities: bool,
}

fn bit(class: Id) -> u64 {
    1 << (usize::from(class) % 64)
}

impl Assumptions {
    pub fn depth(&self) -> usize {
        self.trail.len()
    }

    pub fn retract_to(&mut self, depth: usize) {
        for (undo, summary) in self.trail.drain(depth..).rev() {
            self.summary = summary;
            match undo {
                Undo::Defined => _ = self.defined.pop(),
                Undo::Facts(class, Some(facts)) => drop(self.facts.insert(class, facts)),
                Undo::Facts(class, None) => drop(self.facts.remove(&class)),
                Undo::Relation(class) => _ = self.relations.get_mut(&class).and_then(SmallVec::pop),
            }
        }
    }

    fn record(&mut self, graph: &Graph, class: Id, undo: Undo) {
        self.trail.push((undo, self.summary));
        self.summary.classes |= bit(class);
        self.summary.leaves |= graph.data(class).leaves;
    }

    fn may_concern(&self, class: Id) -> bool {
        self.summary.classes & bit(class) != 0
    }

    /// The facts of a class under the assumptions.
    pub fn facts<'a>(&'a self, graph: &'a Graph, class: Id) -> &'a Facts {
        let class = graph.find(class);
        let assumed = self.may_concern(class).then(|| self.facts.get(&class)).flatten();
        assumed.unwrap_or_else(|| graph.facts(class))
    }

    pub fn facts_of_each(&self, graph: &Graph, classes: &[Id]) -> SmallVec<[Facts; 3]> {
        classes.iter().map(|&class| *self.facts(graph, class)).collect()
    }

    /// The latest relations of the class to others.
    pub fn relations(&self, class: Id) -> impl Iterator<Item = (Relation, Id)> + '_ {
        let all = self.may_concern(class).then(|| self.relations.get(&class)).flatten();
        all.into_iter().flat_map(|all| RELATIONS.take(all.iter().rev().copied()))
    }

    /// The classes that the conditions show not to be poison, the latest first.
    pub fn defined(&self) -> impl Iterator<Item = &Id> {
        self.defined.iter().rev()
    }

    /// False if nothing is assumed of anything that the class is computed from.
    pub fn may_reach(&self, graph: &Graph, class: Id) -> bool {
        self.summary.leaves & graph.data(class).leaves != 0
    }

    /// Whether anything is known of the class that the graph does not know.
    pub fn concern(&self, class: Id) -> bool {
        self.may_concern(class)
            && (self.facts.contains_key(&class)
                || self.relations.get(&class).is_some_and(|all| !all.is_empty()))
    }

    pub fn has_equalities(&self) -> bool {
        self.summary.has_equalities
    }

    /// An older class that is assumed to equal this integer.
    pub fn older_equal(&self, class: Id) -> Option<Id> {
        let equals = self.relations(class).filter(|entry| entry.0 == Relation::Int(Pred::Eq));
        equals.map(|entry| entry.1).find(|&other| other < class)
    }

    /// Notes that the class is poison or has these facts. Returns whether that is new.
    pub fn note(&mut self, graph: &Graph, class: Id, facts: Facts) -> bool {
        let known = *self.facts(graph, class);
        let narrowed = known.narrowed(facts);
        let is_new = !narrowed.same_values(&known);
        if is_new {
            let class = graph.find(class);
            let undo = Undo::Facts(class, self.facts.insert(class, narrowed));
            self.record(graph, class, undo);
        }
        is_new
    }

    /// Assumes that the class is neither poison nor undef and has these facts, with all that follows.
    pub fn assume(&mut self, graph: &Graph, class: Id, facts: Facts) {
        self.visited = 0;
        self.facts.reserve(USUAL_CLASSES);
        self.trail.reserve(2 * USUAL_CLASSES);
        self.descend(graph, class, facts, ASSUME_DEPTH);
    }

    pub fn assume_bool(&mut self, graph: &Graph, class: Id, holds: bool) {
        self.assume(graph, class, Facts::exactly(holds.into(), 1));
    }

    fn descend(&mut self, graph: &Graph, class: Id, facts: Facts, depth: u32) {
        if !ASSUMED_CLASSES.allows(self.visited + 1)
            || !self.note(graph, class, facts)
            || depth == 0
        {
            return;
        }
        self.visited += 1;
        self.defined.push(class);
        self.record(graph, class, Undo::Defined);
        let result = *self.facts(graph, class);
        // The class's own nodes come before its edges, so that the limit spares what the program has.
        for node in NODES_PER_CLASS.take(graph.nodes(class)) {
            self.inform_operands(graph, node, &result, depth - 1);
        }
        graph.edges(class).for_each(|(equal, _)| self.descend(graph, equal, result, depth));
    }

    fn inform_operands(&mut self, graph: &Graph, node: &Node, result: &Facts, depth: u32) {
        let Kind::Op(op) = node.kind else { return };
        let args = self.facts_of_each(graph, &node.args);
        match (op, result.constant()) {
            (Op::ICmp(pred), Some(1)) => self.relate(graph, Relation::Int(pred), &node.args),
            (Op::ICmp(pred), Some(_)) => {
                self.relate(graph, Relation::Int(pred.inverse()), &node.args)
            }
            (Op::FCmp(code), Some(1)) => self.relate(graph, Relation::Float(code), &node.args),
            (Op::FCmp(code), Some(_)) => self.relate(graph, Relation::Float(code ^ 15), &node.args),
            // If one arm cannot give the result, the other was chosen.
            (Op::Select, _) if graph.ty(node.args[0]).lanes == node.ty.lanes => {
                let excluded = |arm: usize| result.meet(args[arm]).is_none();
                let by_condition = args[0].constant().map(|holds| 2 - holds as usize);
                let Some(chosen) =
                    by_condition.or(excluded(1).then_some(2)).or(excluded(2).then_some(1))
                else {
                    return;
                };
                self.descend(graph, node.args[0], Facts::exactly((chosen == 1).into(), 1), depth);
                self.descend(graph, node.args[chosen], *result, depth);
            }
            _ => {}
        }
        if op.is_lanewise() && op != Op::Select {
            let is_open = |entry: &(usize, &Id)| args[entry.0].constant().is_none();
            for (index, &arg) in node.args.iter().enumerate().filter(is_open) {
                if let Some(narrowed) = facts::narrow_operand(op, node.flags, result, &args, index)
                {
                    self.descend(graph, arg, narrowed, depth);
                }
            }
        }
    }

    fn relate(&mut self, graph: &Graph, relation: Relation, args: &[Id]) {
        let (a, b) = (graph.find(args[0]), graph.find(args[1]));
        let mirrored = match relation {
            Relation::Int(_) if graph.int(a).or(graph.int(b)).is_some() => return,
            Relation::Int(pred) => Relation::Int(pred.swapped()),
            Relation::Float(code) => Relation::Float(Op::swapped_fcmp(code)),
        };
        for (class, entry) in [(a, (relation, b)), (b, (mirrored, a))] {
            self.relations.entry(class).or_default().push(entry);
            self.record(graph, class, Undo::Relation(class));
        }
        self.summary.has_equalities |= relation == Relation::Int(Pred::Eq);
    }
}
