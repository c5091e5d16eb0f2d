//! An e-graph as plain text and numbers, for every format that shows it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::analysis::facts::Facts;
use crate::cost::Model;
use crate::edit::Fate;
use crate::egraph::{Id, Kind, Node, Premise, Reason};
use crate::explore::notation::{Terms, instructions};
use crate::explore::provenance::rule_name;
use crate::extract::{Cause, Trial};
use crate::ir::{Block, Editor, Op, Type};
use crate::optimize::Stage;
use crate::rules::RuleSet;

/// A node, or a one-way edge to its only child.
pub struct Entry {
    pub op: String,
    /// The op with the names of its operands.
    pub label: String,
    pub children: Vec<Id>,
    pub is_edge: bool,
    /// The function has it when the round is over.
    pub is_chosen: bool,
    pub rule: String,
    /// The model's estimate for the op alone.
    pub cost: f64,
}

impl Entry {
    /// Whether the function has it before the round, or after.
    pub fn is_in_program(&self) -> bool {
        self.is_chosen || self.rule == "input"
    }
}

pub struct Class {
    pub name: String,
    pub ty: String,
    pub facts: Vec<String>,
    pub is_constant: bool,
    pub entries: Vec<Entry>,
}

pub struct View {
    pub classes: BTreeMap<Id, Class>,
    /// The classes that the skeleton reads.
    pub roots: Vec<Id>,
}

impl View {
    pub fn new(
        stage: &Stage,
        trials: &[Trial],
        terms: &Terms,
        rules: &RuleSet,
        model: &Model,
    ) -> Self {
        let (provenance, graph) = (terms.provenance, terms.provenance.graph);
        let editor = Editor::new((*stage.before).clone());
        let pricer = crate::target::pricer(model, &editor);
        let chosen = chosen_ids(stage, trials, terms);
        let entry = |id: usize| {
            let node = &provenance.history[id];
            let is_edge = node.kind == Kind::Refine;
            let children = node.args[usize::from(is_edge)..].to_vec();
            let op = if is_edge { "may become".into() } else { terms.head(node) };
            let operands: Vec<String> = children.iter().map(|&child| terms.class(child)).collect();
            let priced = match node.kind {
                Kind::Phi(_) | Kind::Recurrence(_) => Some(Op::Phi),
                _ => node.op().filter(|op| !op.is_constant()),
            };
            Entry {
                label: format!("{op} {}", operands.join(", ")).trim_end().into(),
                op,
                children,
                is_edge,
                is_chosen: chosen.contains(&id),
                rule: rule_name(rules, node.reason).into(),
                cost: priced
                    .map_or(0.0, |op| instructions(pricer.estimate(op, node.ty, Block::ENTRY))),
            }
        };
        let class = |(id, facts): (Id, &Facts)| {
            let (name, is_constant) = (terms.class(id), graph.literal(id).is_some());
            let (ty, facts) = (graph.ty(id).to_string(), describe(facts, graph.ty(id)));
            (id, Class { name, ty, facts, is_constant, entries: Vec::new() })
        };
        let mut classes: BTreeMap<Id, Class> = graph.all_classes().map(class).collect();
        for (id, node) in provenance.history.iter().enumerate() {
            let is_loop = node.kind == Kind::Refine && node.args[0] == node.args[1];
            if provenance.id_of(node) == Some(id) && !is_loop {
                classes
                    .entry(provenance.class_of(id))
                    .and_modify(|class| class.entries.push(entry(id)));
            }
        }
        let class_of = |value| provenance.class_of_value(value);
        let is_outside = |&user: &_| {
            class_of(user)
                .is_none_or(|class| graph.nodes(class).any(|node| node.kind == Kind::Leaf(user)))
        };
        let read = editor.insts().filter(is_outside).flat_map(|user| &editor[user].args);
        let roots: BTreeSet<Id> = read.filter_map(|&arg| class_of(arg)).collect();
        Self { classes, roots: roots.into_iter().collect() }
    }

    /// Constants are shown only as operands.
    pub fn variable_classes(&self) -> impl Iterator<Item = (&Id, &Class)> {
        self.classes.iter().filter(|class| !class.1.is_constant)
    }

    /// The seeds, then what is nearest below them in the function: at most `most` classes, and no constant.
    pub fn around(&self, seeds: &[Id], depth: u32, most: usize) -> Vec<Id> {
        let mut queue: VecDeque<(Id, u32)> = seeds.iter().map(|&seed| (seed, 0)).collect();
        let mut part = Vec::new();
        while let Some((id, distance)) = queue.pop_front().filter(|_| part.len() < most) {
            let class = &self.classes[&id];
            if !class.is_constant && !part.contains(&id) {
                part.push(id);
                let entries =
                    class.entries.iter().filter(|it| distance < depth && it.is_in_program());
                queue.extend(
                    entries.flat_map(|it| &it.children).map(|&child| (child, distance + 1)),
                );
            }
        }
        part
    }
}

/// What the kept rewrites built, and what is left of the input.
fn chosen_ids(stage: &Stage, trials: &[Trial], terms: &Terms) -> BTreeSet<usize> {
    let provenance = terms.provenance;
    let mut chosen = BTreeSet::new();
    for trial in trials.iter().filter(|trial| trial.fate == Fate::Kept) {
        let Cause::Form(_, premises) = &trial.cause else { continue };
        for premise in premises {
            match *premise {
                Premise::Node(ref node) => chosen.extend(provenance.id_of(node)),
                Premise::Path(from, to) => chosen.extend(provenance.path(from, to, usize::MAX)),
                Premise::Offer(..) => {}
            }
        }
    }
    let after = &stage.after;
    for (&class, values) in &terms.values {
        for &value in values {
            let inst = &after[value];
            let is_own = |node: &&Node| match node.kind {
                Kind::Leaf(leaf) => leaf == value,
                _ => {
                    node.reason == Reason::Input
                        && node.op().is_none_or(|op| op.name() == inst.op.name())
                }
            };
            if inst.block.is_some() || matches!(inst.op, Op::Param(_)) {
                let own = provenance.graph.nodes(class).filter(is_own);
                chosen.extend(own.filter_map(|node| provenance.id_of(node)).min());
            }
        }
    }
    chosen
}

fn describe(facts: &Facts, ty: Type) -> Vec<String> {
    let mut lines = Vec::new();
    if ty.is_int() || ty.is_ptr() {
        if !facts.range.is_full(facts.width) {
            lines.push(format!("unsigned {} to {}", facts.umin(), facts.umax()));
            lines.push(format!("signed {} to {}", facts.smin(), facts.smax()));
        }
        let known =
            [("zero", facts.zeros), ("one", facts.ones)].into_iter().filter(|bits| bits.1 != 0);
        lines.extend(known.map(|(name, bits)| format!("known {name} bits {bits:#x}")));
    }
    lines.push(if facts.not_poison { "never poison" } else { "may be poison" }.into());
    lines.extend((!facts.not_undef).then(|| "may be undef".into()));
    lines
}
