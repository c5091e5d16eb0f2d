//! Finds, in the log of a saturation, the steps that a rewrite rests on.

use std::collections::{BTreeSet, HashMap, VecDeque};

use egg::Language;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::egraph::{Graph, Id, Kind, Node, Premise, Reason, Saturated, Step};
use crate::extract::{Cause, Trial};
use crate::ir::Value;
use crate::rules::RuleSet;

/// Specializing rebuilds no deeper than this.
const CONE_DEPTH: u32 = 4;

pub fn rule_name(rules: &RuleSet, reason: Reason) -> &str {
    match reason {
        Reason::Input => "input",
        Reason::Rule(index) => &rules.rule(index as usize).name,
        Reason::Builtin(rule) => rule.id().name,
    }
}

/// The rules behind one rewrite.
#[derive(Default)]
pub struct Chain {
    /// Indices into the log, so in the order in which they were taken.
    pub steps: BTreeSet<usize>,
    /// Every rule that took part, with those that leave no step.
    pub rules: BTreeSet<Reason>,
}

pub struct Provenance<'a> {
    pub saturated: &'a Saturated,
    pub graph: &'a Graph,
    pub steps: &'a [Step],
    /// Every node and edge, by its id.
    pub history: Vec<Node>,
    first_id: FxHashMap<Node, usize>,
    /// The step that added each id.
    makers: Vec<Option<usize>>,
    /// The steps that joined two classes of the input into each class.
    joins: FxHashMap<Id, Vec<usize>>,
    /// The steps that were taken under the conditions of a block, by the class they rewrote.
    in_blocks: HashMap<Id, Vec<usize>>,
}

impl<'a> Provenance<'a> {
    pub fn new(saturated: &'a Saturated) -> Self {
        let graph = &saturated.graph;
        let steps = graph.log().map_or(&[][..], |log| &log.steps);
        let history: Vec<Node> = graph.history().collect();
        let first_id =
            history.iter().enumerate().rev().map(|(id, node)| (node.clone(), id)).collect();
        let (mut makers, mut is_inner) = (vec![None; history.len()], vec![false; steps.len()]);
        let (mut joins, mut joined) = (FxHashMap::<_, Vec<_>>::default(), FxHashSet::default());
        for (index, step) in steps.iter().enumerate() {
            makers[step.made.clone()].iter_mut().for_each(|maker| *maker = maker.or(Some(index)));
            is_inner[step.inner.clone()].fill(true);
            let (class, younger) = (graph.find(step.class), step.class.max(step.result));
            let is_join = step.class != step.result && class == graph.find(step.result);
            if is_join && makers[usize::from(younger)].is_none() && joined.insert(younger) {
                joins.entry(class).or_default().push(index);
            }
        }
        let is_outermost =
            |&(index, step): &(usize, &Step)| step.is_conditional && !is_inner[index];
        let conditional = steps.iter().enumerate().filter(is_outermost);
        let in_blocks =
            conditional.map(|(index, step)| (graph.find(step.class), index)).into_group_map();
        Self { saturated, graph, steps, history, first_id, makers, joins, in_blocks }
    }

    /// The class of a node or edge of the history.
    pub fn class_of(&self, id: usize) -> Id {
        self.graph.find(Id::from(id))
    }

    /// `None` too for a value that is younger than the graph.
    pub fn class_of_value(&self, value: Value) -> Option<Id> {
        Some(self.graph.find((*self.saturated.classes.get(value)?)?))
    }

    pub fn id_of(&self, node: &Node) -> Option<usize> {
        self.first_id.get(&node.clone().map_children(|class| self.graph.find(class))).copied()
    }

    /// The ids of the fewest edges that lead from one class to another, among those below `bound`.
    pub fn path(&self, from: Id, to: Id, bound: usize) -> Vec<usize> {
        let (from, to) = (self.graph.find(from), self.graph.find(to));
        let (mut queue, mut seen) = (VecDeque::from([(from, Vec::new())]), FxHashSet::default());
        while let Some((class, path)) = queue.pop_front() {
            if class == to {
                return path;
            }
            for (next, _) in self.graph.edges(class) {
                let edge = Node::of_kind(Kind::Refine, self.graph.ty(class), &[class, next]);
                let id = self.id_of(&edge);
                if let Some(id) = id.filter(|&id| id < bound && seen.insert(next)) {
                    queue.push_back((next, [&path[..], &[id]].concat()));
                }
            }
        }
        Vec::new()
    }

    pub fn chain(&self, trial: &Trial) -> Chain {
        let mut chain = Chain::default();
        let Cause::Form(value, premises) = &trial.cause else { return chain };
        let mut work = self.makers_of(premises, usize::MAX, &mut chain);
        if let Some(own) = self.class_of_value(*value) {
            if matches!(premises[0], Premise::Offer(Reason::Builtin(_), _)) {
                work.extend(self.steps_in_block(own, premises));
            } else if work.is_empty() {
                work.extend(self.joins.get(&own).into_iter().flatten());
            }
        }
        while let Some(index) = work.pop() {
            let step = &self.steps[index];
            if chain.steps.insert(index) {
                chain.rules.insert(step.reason);
                work.extend(self.makers_of(&step.premises, step.made.start, &mut chain));
                let parts = self.parts_of(step.result, |id| step.made.contains(&id));
                let is_part =
                    |&inner: &usize| parts.contains(&self.graph.find(self.steps[inner].result));
                work.extend(step.inner.clone().filter(is_part));
            }
        }
        chain.rules.remove(&Reason::Input);
        chain
    }

    /// The steps that made the premises. Rules that left no step go straight into the chain.
    fn makers_of(&self, premises: &[Premise], bound: usize, chain: &mut Chain) -> Vec<usize> {
        let mut ids = Vec::new();
        for premise in premises {
            match premise {
                Premise::Node(node) if node.args.is_empty() => {}
                Premise::Node(node) => ids.extend(self.id_of(node).filter(|&id| id < bound)),
                &Premise::Path(from, to) => ids.extend(self.path(from, to, bound)),
                &Premise::Offer(reason, _) => drop(chain.rules.insert(reason)),
            }
        }
        chain.rules.extend(ids.iter().map(|&id| self.history[id].reason));
        ids.into_iter().filter_map(|id| self.makers[id]).collect()
    }

    /// The steps under a block's conditions that took a part of `own` to a part of the new form.
    fn steps_in_block(&self, own: Id, premises: &[Premise]) -> Vec<usize> {
        let is_used = |&&index: &&usize| {
            let result = self.graph.find(self.steps[index].result);
            premises.iter().any(|premise| matches!(*premise, Premise::Path(class, _) if self.graph.find(class) == result))
        };
        let parts = self.parts_of(own, |id| self.makers[id].is_none());
        let step_of = |part| self.in_blocks.get(part)?.iter().find(is_used).copied();
        parts.iter().filter_map(step_of).collect()
    }

    /// The class and those below it, through the nodes whose ids pass the test.
    fn parts_of(&self, class: Id, passes: impl Fn(usize) -> bool) -> BTreeSet<Id> {
        let mut parts = BTreeSet::new();
        let mut work = VecDeque::from([(self.graph.find(class), 0)]);
        while let Some((class, depth)) = work.pop_front() {
            if parts.insert(class) && depth < CONE_DEPTH {
                for node in self.graph.nodes(class).filter(|it| self.id_of(it).is_some_and(&passes))
                {
                    work.extend(node.args.iter().map(|&arg| (self.graph.find(arg), depth + 1)));
                }
            }
        }
        parts
    }
}
