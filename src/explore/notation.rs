//! Writes values, edits and e-graph terms for people, with ops as rules spell them.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;

use crate::cost::{Price, price_of};
use crate::edit::Fate;
use crate::egraph::{Id, Kind, Node, Premise, Step};
use crate::explore::provenance::Provenance;
use crate::extract::Trial;
use crate::ir::{
    Block, Change, Constant, Flags, FloatKind, Function, Inst, Op, PureId, Scalar, Type, Value,
};
use crate::llvm::{BLOCK_NAME, NEW_NAME, Names};
use crate::rules::spelling;

/// Deeper terms end in the names of their classes.
const MAX_DEPTH: u32 = 5;
/// And so do those that would have more ops.
const MAX_OPS: u32 = 24;

/// A price in weighted instructions, to two places.
pub fn instructions(price: Price) -> f64 {
    (price as f64 / price_of(1.0) as f64 * 100.0).round() / 100.0
}

/// The names of the input, for one version of its function.
#[derive(Clone, Copy)]
pub struct Notation<'a> {
    pub names: &'a Names,
    pub function: &'a Function,
}

impl Notation<'_> {
    pub fn block(&self, block: Block) -> String {
        let name = self.names.blocks.get(block.index()).filter(|name| !name.is_empty());
        name.map_or_else(|| format!("%{BLOCK_NAME}{}", block.0), String::clone)
    }

    pub fn value(&self, value: Value) -> String {
        self.operand(value, &self.function[value])
    }

    /// The name of a value that may be younger than this version of the function.
    pub fn value_in(&self, trial: &Trial, value: Value) -> String {
        let inst = trial.insts.get(&value).or(self.function.values.get(value.index()));
        let is_made = |edit: &Change| matches!(*edit, Change::Added(new) if new == value);
        match inst {
            // Its index has gone to another value since.
            Some(inst)
                if trial.fate != Fate::Kept
                    && !inst.op.is_constant()
                    && trial.edits.iter().any(is_made) =>
            {
                format!("%tried.{}", value.index())
            }
            Some(inst) => self.operand(value, inst),
            None => self.fresh(value),
        }
    }

    fn fresh(&self, value: Value) -> String {
        format!("%{NEW_NAME}{}", value.index())
    }

    fn operand(&self, value: Value, inst: &Inst) -> String {
        match self.names.values.get(value.index()) {
            _ if inst.op.is_constant() => self.op(inst.op, inst.flags, inst.ty),
            Some(name) if !name.is_empty() => name.clone(),
            _ if inst.ty == Type::VOID => self.op(inst.op, inst.flags, inst.ty),
            _ => self.fresh(value),
        }
    }

    pub fn op(&self, op: Op, flags: Flags, ty: Type) -> String {
        let tables = &self.function.tables;
        match (op, ty.scalar) {
            (Op::Int(bits), _) => spelling::number_word(bits.get(), ty.lane_bits().max(1)),
            (Op::Float(bits), Scalar::Float(FloatKind::Single)) => {
                format!("{:?}", f32::from_bits(bits as u32))
            }
            (Op::Float(bits), Scalar::Float(FloatKind::Double)) => {
                format!("{:?}", f64::from_bits(bits))
            }
            (Op::Float(bits), _) => format!("{bits:#x}"),
            (Op::Vector(lanes), _) => {
                format!("<{}>", lanes.iter().map(|&it| self.op(it, flags, ty.lane())).join(" "))
            }
            (Op::Null | Op::Poison | Op::Undef, _) => format!("{op:?}").to_lowercase(),
            (Op::Constant(id), _) => match &tables.constants[id.index()] {
                Constant::Global(name) => format!("@{name}"),
                _ => "constant".into(),
            },
            (Op::ExtractValue(path) | Op::InsertValue(path), _) => {
                format!("{}.{}", op.name(), path.indices().iter().join("."))
            }
            (Op::Gep(_), _) => "gep".into(),
            (Op::Phi, _) => op.name().into(),
            (Op::Pure(id), _) if id.index() >= PureId::KNOWN.len() => {
                tables.pure_ops[id.index()].name.clone()
            }
            (Op::Effect(effect), _) => {
                let effect = tables.effect(effect);
                let kind = || format!("{:?}", effect.kind).to_lowercase();
                effect.intrinsic.clone().unwrap_or_else(kind)
            }
            _ => spelling::flagged_word(op, flags),
        }
    }

    /// What a trial removes, then what it adds and moves, then what stands for what.
    pub fn edits(&self, trial: &Trial) -> Vec<String> {
        let name = |value: Value| self.value_in(trial, value);
        let line = |sign: char, value: Value| {
            let inst = &trial.insts[&value];
            let args = inst.args.iter().map(|&arg| name(arg)).join(", ");
            format!("{sign} {} = {} {args}", name(value), self.op(inst.op, inst.flags, inst.ty))
        };
        let is_new = |value| {
            trial.edits.iter().any(|edit| matches!(*edit, Change::Added(new) if new == value))
        };
        let is_live = |value: Value| trial.insts[&value].block.is_some();
        let (mut removed, mut lines, mut replaced) = (Vec::new(), Vec::new(), BTreeSet::new());
        for edit in &trial.edits {
            match *edit {
                Change::Removed { value, .. } if !is_new(value) => removed.push(line('-', value)),
                Change::Added(value) if is_live(value) => lines.push(line('+', value)),
                Change::Moved { value, .. } if let Some(block) = trial.insts[&value].block => {
                    lines.push(format!("  {} moves to {}", name(value), self.block(block)));
                }
                Change::Operand { user, old, new, .. } if is_live(user) && !is_new(old) => {
                    let stays = is_live(old) || trial.insts[&old].args.is_empty();
                    let place = if stays { format!(" in {}", name(user)) } else { String::new() };
                    if name(new) != name(old) {
                        replaced.insert(format!("  {} stands for {}{place}", name(new), name(old)));
                    }
                }
                _ => {}
            }
        }
        removed.into_iter().rev().chain(lines).chain(replaced).collect()
    }
}

/// Writes the terms of one e-graph.
pub struct Terms<'a> {
    pub notation: Notation<'a>,
    pub provenance: &'a Provenance<'a>,
    /// The values that were lowered into each class.
    pub values: HashMap<Id, Vec<Value>>,
    /// How many more ops the current term may have.
    fuel: Cell<u32>,
}

/// Tells which class a term shows in the place of a class, and which node of it, if not just its name.
type Choice<'c> = &'c dyn Fn(Id) -> (Id, Option<Node>);

impl<'a> Terms<'a> {
    pub fn new(notation: Notation<'a>, provenance: &'a Provenance<'a>) -> Self {
        let entry = |value| Some((provenance.class_of_value(value)?, value));
        let values = provenance.saturated.classes.indices().filter_map(entry).into_group_map();
        Self { notation, provenance, values, fuel: Cell::new(0) }
    }

    /// Its constant, its first value, or else its number.
    pub fn class(&self, class: Id) -> String {
        let graph = self.provenance.graph;
        match (graph.literal(class), self.values.get(&graph.find(class))) {
            (Some(op), _) => self.notation.op(op, Flags::NONE, graph.ty(class)),
            (_, Some(values)) => self.notation.value(values[0]),
            _ => format!("e{}", graph.find(class)),
        }
    }

    pub fn head(&self, node: &Node) -> String {
        match node.kind {
            Kind::Op(op) => self.notation.op(op, node.flags, node.ty),
            Kind::Leaf(value) => self.notation.value(value),
            Kind::Load { version, .. } => format!("load@{}", self.notation.value(version)),
            Kind::Recurrence(_) => spelling::flagged_word(Op::RECURRENCE, node.flags),
            Kind::Phi(_) | Kind::Refine => "phi".into(),
        }
    }

    fn node(&self, node: &Node, choice: Choice, depth: u32) -> String {
        self.fuel.set(if depth == 0 { MAX_OPS } else { self.fuel.get() } - 1);
        let args = node.args.iter().map(|&arg| self.term(arg, choice, depth + 1)).join(" ");
        if args.is_empty() { self.head(node) } else { format!("({} {args})", self.head(node)) }
    }

    fn term(&self, class: Id, choice: Choice, depth: u32) -> String {
        let Provenance { graph, history, .. } = self.provenance;
        let (class, node) = choice(graph.find(class));
        let is_nameless = !self.values.contains_key(&class) && graph.literal(class).is_none();
        let oldest = || graph.nodes(class).filter_map(|node| self.provenance.id_of(node)).min();
        let node = node.or_else(|| Some(history[is_nameless.then(oldest)??].clone()));
        match node.filter(|_| depth == 0 || depth < MAX_DEPTH && self.fuel.get() > 0) {
            Some(node) => self.node(&node, choice, depth),
            None => self.class(class),
        }
    }

    /// The term that premises spell out: a match, or a form that extraction built.
    pub fn of_premises(&self, premises: &[Premise]) -> Option<String> {
        let graph = self.provenance.graph;
        let taken = RefCell::new(BTreeSet::new());
        let choice = |class: Id| {
            let found = premises.iter().enumerate().find_map(|(index, premise)| {
                let &Premise::Path(from, to) = premise else { return None };
                (graph.find(from) == class && taken.borrow_mut().insert(index))
                    .then(|| (index, graph.find(to)))
            });
            let Some((index, to)) = found else { return (class, None) };
            match premises.get(index + 1) {
                Some(Premise::Node(node)) => (to, Some(node.clone())),
                _ => (to, None),
            }
        };
        Some(match *premises.first()? {
            Premise::Node(ref root) => self.node(root, &choice, 0),
            Premise::Offer(_, class) | Premise::Path(class, _) => self.term(class, &choice, 0),
        })
    }

    /// What a step found, and what it made of that.
    pub fn of_step(&self, step: &Step) -> [String; 2] {
        let Provenance { history, .. } = self.provenance;
        let plain = |class| (class, None);
        let from =
            self.of_premises(&step.premises).unwrap_or_else(|| self.term(step.class, &plain, 0));
        let taken = RefCell::new(BTreeSet::new());
        let made = |class: Id| {
            let is_here = |&id: &usize| {
                history[id].kind != Kind::Refine && self.provenance.class_of(id) == class
            };
            let id =
                step.made.clone().rev().filter(is_here).find(|&id| taken.borrow_mut().insert(id));
            (class, id.map(|id| history[id].clone()))
        };
        [from, self.term(step.result, &made, 0)]
    }
}
