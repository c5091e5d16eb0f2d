//! A stack of conditions, and what follows from them for the classes below. None of it enters the graph.
//!
//! A condition is never undef, so what follows from it holds for every read of a class that is.

use egg::Id;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::knowledge::Knowledge;
use super::{Graph, Kind, Node};
use crate::analysis::facts::{self, Facts};
use crate::ir::{Op, Pred};

/// How far below a condition its consequences are followed.
const ASSUME_DEPTH: u32 = 5;
/// How many classes one condition may inform.
const ASSUME_FUEL: u32 = 48;
/// How many nodes of one class are looked at. A class may have thousands, most of them alike.
pub const NODES_PER_CLASS: usize = 16;
/// Only the latest relations of a class are looked at.
pub const RECENT_RELATIONS: usize = 8;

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
    /// The classes that a condition has informed, none of which is poison.
    defined: Vec<Id>,
}

/// What the assumptions may speak of, as bits of hashes, so that most questions need no look-up.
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

    /// What is assumed of the class's value, if anything is.
    pub fn facts_of(&self, class: Id) -> Option<&Facts> {
        self.may_concern(class).then(|| self.facts.get(&class)).flatten()
    }

    /// The latest relations of the class to others.
    pub fn relations(&self, class: Id) -> impl Iterator<Item = (Relation, Id)> + '_ {
        let all = self.may_concern(class).then(|| self.relations.get(&class)).flatten();
        all.into_iter().flat_map(|all| all.iter().rev().take(RECENT_RELATIONS).copied())
    }

    /// The classes that a condition has informed, the latest first, none of which is poison.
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

    /// A class that is known to equal this integer, and is older.
    pub fn older_equal(&self, class: Id) -> Option<Id> {
        let is_equal =
            |entry: &&(Relation, Id)| entry.0 == Relation::Int(Pred::Eq) && entry.1 < class;
        self.relations
            .get(&class)?
            .iter()
            .rev()
            .take(RECENT_RELATIONS)
            .find(is_equal)
            .map(|entry| entry.1)
    }

    /// Notes that the class is poison or has these facts. Returns whether that is news.
    pub fn note(&mut self, graph: &Graph, class: Id, facts: Facts) -> bool {
        let known = *Knowledge { graph, assumed: self }.facts(class);
        let narrowed = known.narrowed(facts);
        let is_news = !narrowed.same_values(&known);
        if is_news {
            let class = graph.find(class);
            let undo = Undo::Facts(class, self.facts.insert(class, narrowed));
            self.record(graph, class, undo);
        }
        is_news
    }

    /// Assumes that the class is neither poison nor undef and has these facts, with all that follows.
    pub fn assume(&mut self, graph: &Graph, class: Id, facts: Facts) {
        self.descend(graph, class, facts, ASSUME_DEPTH, &mut ASSUME_FUEL.clone());
    }

    pub fn assume_bool(&mut self, graph: &Graph, class: Id, holds: bool) {
        self.assume(graph, class, Facts::exactly(holds.into(), 1));
    }

    fn descend(&mut self, graph: &Graph, class: Id, facts: Facts, depth: u32, fuel: &mut u32) {
        if *fuel == 0 || !self.note(graph, class, facts) || depth == 0 {
            return;
        }
        *fuel -= 1;
        self.defined.push(class);
        self.record(graph, class, Undo::Defined);
        let result = *Knowledge { graph, assumed: self }.facts(class);
        // The other edges wait, so that the fuel goes to the forms that the program has.
        graph
            .nodes(class)
            .take(NODES_PER_CLASS)
            .for_each(|node| self.inform_operands(graph, node, &result, depth - 1, fuel));
        graph.edges(class).for_each(|(equal, _)| self.descend(graph, equal, result, depth, fuel));
    }

    fn inform_operands(
        &mut self,
        graph: &Graph,
        node: &Node,
        result: &Facts,
        depth: u32,
        fuel: &mut u32,
    ) {
        let Kind::Op(op) = node.kind else { return };
        let args: SmallVec<[Facts; 3]> =
            node.args.iter().map(|&arg| *Knowledge { graph, assumed: self }.facts(arg)).collect();
        match (op, result.constant()) {
            (Op::ICmp(pred), Some(holds)) => self.relate(
                graph,
                Relation::Int(if holds == 1 { pred } else { pred.inverse() }),
                &node.args,
            ),
            (Op::FCmp(code), Some(holds)) => self.relate(
                graph,
                Relation::Float(if holds == 1 { code } else { code ^ 15 }),
                &node.args,
            ),
            (Op::Select, _) if graph.ty(node.args[0]).lanes == node.ty.lanes => {
                let excluded = |arm: usize| result.meet(args[arm]).is_none();
                let by_condition = args[0].constant().map(|holds| 2 - holds as usize);
                let Some(chosen) =
                    by_condition.or(excluded(1).then_some(2)).or(excluded(2).then_some(1))
                else {
                    return;
                };
                self.descend(
                    graph,
                    node.args[0],
                    Facts::exactly((chosen == 1).into(), 1),
                    depth,
                    fuel,
                );
                self.descend(graph, node.args[chosen], *result, depth, fuel);
            }
            _ => {}
        }
        if op.is_lanewise() && op != Op::Select {
            let is_open = |entry: &(usize, &Id)| args[entry.0].constant().is_none();
            for (index, &arg) in node.args.iter().enumerate().filter(is_open) {
                if let Some(narrowed) = facts::narrow_operand(op, node.flags, result, &args, index)
                {
                    self.descend(graph, arg, narrowed, depth, fuel);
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
