//! The objects that a pointer of the source may point into, and which of them nobody else can reach.

use std::cell::RefCell;
use std::rc::Rc;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::super::cut::Cut;
use super::super::unknowns::Unknowns;
use crate::ir::{ConstantId, EffectKind, Function, Op, Value};
use crate::prove::graph::reachable;
use crate::prove::semantics::Semantics;
use crate::prove::smt::{Kind, Term, Terms};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Object {
    /// An `alloca`, or a `byval` argument. It ends with the function.
    Slot(Value),
    /// A `noalias` argument or result.
    Unaliased(Value),
    Variable(ConstantId),
    Argument(Value),
    /// Anything but a private object.
    Other,
}

pub struct Objects<'a> {
    t: &'a Terms,
    cut: &'a Cut,
    /// The value whose provenance each term stands for.
    origins: FxHashMap<Term, Value>,
    /// The results that have one variable, and so cannot be told apart.
    shared: FxHashSet<Value>,
    /// The pointers from which one is made that is used in a way that is not followed.
    captured: FxHashSet<Value>,
    known: RefCell<FxHashMap<Term, Rc<[Object]>>>,
}

/// The pointers that a value may be an offset or a copy of.
fn sources(cut: &Cut, value: Value) -> Vec<Value> {
    let inst = &cut.subject.function[value];
    match inst.op {
        Op::Gep(_) => vec![inst.args[0]],
        Op::Select => inst.args[1..].to_vec(),
        Op::Phi => inst.args.iter().chain(cut.next_values.get(&value)).copied().collect(),
        _ => Vec::new(),
    }
}

/// Whether a use may let the object be accessed through a pointer that `sources` does not trace to it.
fn captures(function: &Function, user: Value, slot: usize) -> bool {
    use EffectKind::*;
    let inst = &function[user];
    match (inst.op, function.effect_kind(user)) {
        (Op::Gep(_) | Op::Select | Op::Phi | Op::ICmp(_) | Op::Return, _) => false,
        (op, Some(Load | Store)) => {
            slot + 1 < inst.args.len() || op.as_access().is_some_and(|it| it.volatile)
        }
        (_, Some(Call | Invoke | Marker)) => {
            function.operand_attributes(user).get(slot).is_none_or(|it| {
                let limits =
                    it.other.split("captures(").skip(1).filter_map(|rest| rest.split(')').next());
                let keeps_none = limits.into_iter().any(|kept| !kept.contains("provenance"));
                !(keeps_none || it.has("nocapture") || it.has("byval")) || it.has("returned")
            })
        }
        _ => true,
    }
}

impl<'a> Objects<'a> {
    pub fn new(t: &'a Terms, cut: &'a Cut, unknowns: &Unknowns) -> Self {
        let (function, sem) = (&cut.subject.function, Semantics { t, subject: &cut.subject });
        let (mut origins, mut shared) = (FxHashMap::default(), FxHashSet::default());
        for (value, inst) in function.values.iter_enumerated() {
            let lanes = match inst.op {
                _ if !inst.ty.is_ptr() || inst.ty.is_vector() => continue,
                Op::Constant(_) => Some(sem.constant(inst.op, inst.ty)),
                _ => unknowns.lanes.get(&value).cloned(),
            };
            let earlier = lanes.and_then(|lanes| origins.insert(lanes[0].object, value));
            shared.extend(earlier.into_iter().flat_map(|earlier| [earlier, value]));
        }
        let leaked = function.insts().flat_map(|user| {
            let args = function[user].args.iter().enumerate();
            args.filter(move |arg| captures(function, user, arg.0)).map(|arg| *arg.1)
        });
        let captured = reachable(leaked, |value| sources(cut, value));
        Self { t, cut, origins, shared, captured, known: RefCell::default() }
    }

    /// Those of a pointer with this provenance.
    pub fn of(&self, object: Term) -> Rc<[Object]> {
        let t = self.t;
        let find = || {
            let is_choice = |term: Term| t.kind(term) == Kind::Ite;
            let arms = |term| t.args(term).into_iter().skip(1).filter(move |_| is_choice(term));
            let leaves = reachable([object], arms).into_iter().filter(|&term| !is_choice(term));
            let origins: Vec<Option<Value>> =
                leaves.map(|it| self.origins.get(&it).copied()).collect();
            let pointers = reachable(origins.iter().flatten().copied(), |it| sources(self.cut, it));
            let roots = pointers.into_iter().filter(|&it| sources(self.cut, it).is_empty());
            let unknown = origins.contains(&None).then_some(Object::Other);
            roots.map(|root| self.object(root)).chain(unknown).unique().collect()
        };
        self.known.borrow_mut().entry(object).or_insert_with(find).clone()
    }

    fn object(&self, root: Value) -> Object {
        let function = &self.cut.subject.function;
        let inst = &function[root];
        match inst.op {
            Op::Constant(id) => {
                let global = function.tables.variables.get(&id);
                global.map_or(Object::Other, |it| Object::Variable(it.variable))
            }
            _ if self.shared.contains(&root) => Object::Other,
            _ if function.effect_kind(root) == Some(EffectKind::Alloca) => Object::Slot(root),
            Op::Param(_) if inst.result().has("byval") => Object::Slot(root),
            _ if inst.result().has("noalias") => Object::Unaliased(root),
            Op::Param(_) => Object::Argument(root),
            _ => Object::Other,
        }
    }

    /// Whether every access of it is through a pointer that is known to be into it.
    pub fn is_private(&self, object: Object) -> bool {
        matches!(object, Object::Slot(it) | Object::Unaliased(it) if !self.captured.contains(&it))
    }

    /// Whether a byte that is written through one cannot be accessed through the other.
    pub fn are_distinct(&self, a: Object, b: Object) -> bool {
        use Object::*;
        let excludes = |one: Object, other: Object| match (one, other) {
            (Slot(_) | Unaliased(_), Other) => self.is_private(one),
            (Slot(_) | Unaliased(_), _) | (Variable(_), Variable(_)) => true,
            _ => false,
        };
        a != b && (excludes(a, b) || excludes(b, a))
    }
}
