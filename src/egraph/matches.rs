//! One match of a rule: checking its conditions, and building its right side.

use egg::Id;
use smallvec::SmallVec;

use super::context::Context;
use super::index::Rewrite;
use super::loads::Version;
use super::value_tracking::Query;
use super::{Graph, Hindrance, Kind, Node, Premise, Reason};
use crate::analysis::facts::{self, Facts};
use crate::ir::{Block, Flags, Op, Scalar, Type, Value, eval, fold};
use crate::rules::{Condition, Domain, Literal, Rule, Term, TermKind, TypeVar, Var, format_of};

/// What a pattern's variable stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binding {
    Class(Id),
    /// A number, or a vector of them, that needs no class yet.
    Constant(Op),
}

impl Binding {
    fn constant(self) -> Option<Op> {
        if let Self::Constant(op) = self { Some(op) } else { None }
    }
}

#[derive(Clone)]
pub struct Match<'r> {
    pub rewrite: &'r Rewrite,
    pub rule: &'r Rule,
    pub(super) vars: SmallVec<[Option<Binding>; 6]>,
    pub(super) types: SmallVec<[Option<Scalar>; 4]>,
    /// The input's loads that were matched.
    pub(super) loads: SmallVec<[Value; 2]>,
    /// The header of the loop whose recurrences were matched.
    pub(super) header: Option<Block>,
    /// The loose flags that all matched float arithmetic has. New arithmetic gets them too.
    pub(super) loose: Option<Flags>,
    pub(super) lanes: u16,
    /// No edge was crossed, no flag ignored and no constant taken from facts.
    pub(super) exact: bool,
    /// The most detours behind any node that was matched.
    pub(super) detours: u8,
    /// What was matched. Empty unless the graph has a log.
    pub premises: Vec<Premise>,
}

impl Match<'_> {
    fn ty(&self, var: TypeVar) -> Option<Type> {
        let fixed = match self.rule.types[var] {
            Domain::Width(width) => Some(Scalar::Int(width as u8)),
            Domain::Float(width) => width.and_then(format_of).map(Scalar::Float),
            _ => None,
        };
        Some(Type { scalar: self.types[var.index()].or(fixed)?, lanes: self.lanes })
    }

    fn type_of(&self, term: &Term) -> Option<Type> {
        self.ty(term.ty).map(|ty| if term.is_scalar { ty.lane() } else { ty })
    }

    pub(super) fn literal(&self, literal: Literal, width: u32) -> Option<u128> {
        literal.value(width, |var| self.ty(var)?.int_width())
    }

    fn class(&self, var: Var) -> Option<Id> {
        match self.vars[var.index()]? {
            Binding::Class(class) => Some(class),
            Binding::Constant(_) => None,
        }
    }

    /// Notes in the log, if there is one, why nothing comes of this match.
    pub(super) fn log_miss(&self, graph: &Graph, hindrance: Hindrance) {
        if let Some(log) = graph.log() {
            log.miss(self.reason(), &self.premises, hindrance);
        }
    }

    /// `None` if the rule applies.
    pub(super) fn hindrance(&self, query: Query) -> Option<Hindrance> {
        if !self.vars.iter().any(|var| matches!(var, Some(Binding::Constant(Op::Vector(_))))) {
            return self.unmet_condition(query);
        }
        (0..self.lanes.into()).find_map(|lane| {
            let mut own = self.clone();
            for var in &mut own.vars {
                if let Some(Binding::Constant(constant)) = var {
                    *constant = constant.lane(lane);
                }
            }
            own.unmet_condition(query)
        })
    }

    /// Each constant must be a splat.
    fn unmet_condition(&self, query: Query) -> Option<Hindrance> {
        let graph = query.graph;
        let width = |var| self.ty(var).map_or(0, Type::lane_bits);
        let meets = |condition: &Condition| match *condition {
            Condition::Holds(ref term) => {
                self.evaluate(term, query).is_some_and(|facts| facts.constant() == Some(1))
            }
            Condition::Given(_) => true,
            Condition::WellDefined(var) => {
                self.class(var).is_none_or(|class| graph.facts(class).is_well_defined())
            }
            Condition::NullIsInvalid(var) => {
                self.ty(self.rule.vars[var].ty).is_some_and(|ty| graph.traits.is_null_invalid(ty))
            }
            Condition::ByteOrder { is_big_endian } => graph.traits.big_endian == is_big_endian,
            Condition::PoisonImplies(cause, effect) => {
                match (self.class(cause), self.class(effect)) {
                    (Some(cause), Some(effect)) => query.poison_implies(cause, effect),
                    (cause, _) => cause.is_none_or(|cause| graph.facts(cause).not_poison),
                }
            }
        };
        if !self.rule.type_rules.iter().all(|rule| rule.holds(width)) {
            Some(Hindrance::Types)
        } else if self.rewrite.heeds_denormal_mode && graph.traits.target.may_flush_denormals {
            Some(Hindrance::Denormals)
        } else if !self.none_is_undef(&self.rewrite.repeated, graph) {
            Some(Hindrance::Undef)
        } else {
            self.rule.conditions.iter().position(|it| !meets(it)).map(Hindrance::Condition)
        }
    }

    /// The number that a term of constants gives. The facts of floats are too coarse for that.
    fn constant(&self, term: &Term) -> Option<Op> {
        let ty = self.type_of(term)?;
        match term.kind {
            TermKind::Literal(literal) => {
                Some(Op::number(self.literal(literal, ty.lane_bits())?, ty))
            }
            TermKind::Var(var) => self.vars[var.index()]?.constant(),
            TermKind::Apply { op, flags, ref args } => {
                let values: SmallVec<[Op; 3]> =
                    args.iter().map(|it| self.constant(it)).collect::<Option<_>>()?;
                fold::fold(op, flags, &values, self.type_of(&args[0])?, ty)
                    .filter(|it| it.is_numbers())
            }
        }
    }

    /// The facts of a term of a condition. `None` if it could itself be poison or undefined.
    fn evaluate(&self, term: &Term, query: Query) -> Option<Facts> {
        let ty = self.type_of(term)?;
        let width = Facts::width_of(ty);
        let of_constant = |op: Op| Facts::of_constant(op, ty, query.graph.tables());
        if self.rule.has_floats()
            && let Some(constant) = self.constant(term)
        {
            return Some(of_constant(constant));
        }
        let (op, flags, args) = match term.kind {
            TermKind::Literal(literal) => {
                return Some(of_constant(Op::number(self.literal(literal, ty.lane_bits())?, ty)));
            }
            TermKind::Var(var) => {
                return Some(match self.vars[var.index()]? {
                    Binding::Class(class) => *query.facts(class),
                    Binding::Constant(op) => of_constant(op),
                });
            }
            TermKind::Apply { op, flags, ref args } => (op, flags, args),
        };
        let class_of = |term: &Term| self.class(term.var()?);
        if let (Op::ICmp(pred), true) = (op, flags.is_empty())
            && let Some((a, b)) = class_of(&args[0]).zip(class_of(&args[1]))
        {
            return Some(Facts::of_test(query.decide(pred, a, b)));
        }
        let checked =
            if let Some(Op::WithOverflow(kind)) = args[0].op() { Some(kind) } else { None };
        let operands = if checked.is_some() { args[0].args() } else { args };
        let operands = operands
            .iter()
            .map(|arg| self.evaluate(arg, query))
            .collect::<Option<SmallVec<[Facts; 3]>>>()?;
        match (op, checked) {
            (Op::ExtractValue(path), Some(kind)) if path.indices() == [0] => {
                Some(facts::transfer(kind.plain().0, Flags::NONE, ty, &operands))
            }
            (_, Some(kind)) => {
                Some(Facts::of_test(facts::overflows(kind, &operands[0], &operands[1])))
            }
            _ if op == Op::Bitcast => None,
            _ if op.is_division() && !eval::divides_safely(op, operands[1].constant()?, width) => {
                None
            }
            _ => (!facts::may_create_poison(op, flags, width, &operands))
                .then(|| facts::transfer(op, flags, ty, &operands)),
        }
    }

    pub fn reason(&self) -> Reason {
        Reason::Rule(self.rewrite.rule)
    }

    /// Whether the result and what was matched may replace each other.
    pub fn merges(&self, graph: &Graph) -> bool {
        self.exact && self.rewrite.merges && self.none_is_undef(&self.rewrite.reread, graph)
    }

    fn none_is_undef(&self, vars: &[Var], graph: &Graph) -> bool {
        vars.iter().all(|&var| self.class(var).is_none_or(|class| graph.facts(class).not_undef))
    }

    /// The class of the rule's result. `None` if it cannot be built at these types and constants.
    pub fn build(&self, graph: &mut Graph) -> Option<Id> {
        self.loads.is_empty().then(|| self.build_at(graph, None))?
    }

    /// The same for a match that may have loads. All must read one version of memory.
    pub fn build_in(&self, graph: &mut Graph, cx: Context) -> Option<Id> {
        let version = Version::shared_by(graph, cx, self.loads.iter().copied());
        if version.is_some() { self.build_at(graph, version) } else { self.build(graph) }
    }

    fn build_at(&self, graph: &mut Graph, version: Option<Version>) -> Option<Id> {
        graph.detours = self.detours + self.rewrite.detours;
        let build = |graph: &mut Graph| self.build_term(&self.rewrite.result, graph, version);
        let bound = graph.on_behalf_of(self.reason(), build)?;
        self.class_for(bound, &self.rewrite.result, graph)
    }

    fn class_for(&self, bound: Binding, term: &Term, graph: &mut Graph) -> Option<Id> {
        match bound {
            Binding::Class(class) => Some(class),
            Binding::Constant(op) => Some(graph.constant(op, self.type_of(term)?)),
        }
    }

    fn build_term(
        &self,
        term: &Term,
        graph: &mut Graph,
        version: Option<Version>,
    ) -> Option<Binding> {
        let ty = self.type_of(term)?;
        let (op, flags, args) = match term.kind {
            TermKind::Var(var) => return self.vars[var.index()],
            TermKind::Literal(Literal::Poison) => {
                return Some(Binding::Class(graph.constant(Op::Poison, ty)));
            }
            TermKind::Literal(Literal::Null) => {
                return Some(Binding::Class(graph.constant(Op::Null, ty)));
            }
            TermKind::Literal(literal) => {
                return Some(Binding::Constant(Op::number(
                    self.literal(literal, ty.lane_bits())?,
                    ty,
                )));
            }
            TermKind::Apply { op, flags, ref args } => (op, flags, args),
        };
        let operands = args
            .iter()
            .map(|arg| self.build_term(arg, graph, version))
            .collect::<Option<SmallVec<[Binding; 3]>>>()?;
        // Constants that are computed on the way need no classes.
        if let Some(values) =
            operands.iter().map(|it| it.constant()).collect::<Option<SmallVec<[Op; 3]>>>()
            && let Some(value) = fold::fold(op, flags, &values, self.type_of(&args[0])?, ty)
            && value.is_numbers()
        {
            return Some(Binding::Constant(value));
        }
        let classes = operands
            .into_iter()
            .zip(args)
            .map(|(bound, arg)| self.class_for(bound, arg, graph))
            .collect::<Option<SmallVec<[Id; 3]>>>()?;
        if op == Op::LOAD {
            return version?.load(graph, classes[0], ty).map(Binding::Class);
        }
        if op == Op::SPLAT {
            let (poison, first) = (graph.constant(Op::Poison, ty), graph.integer(0, Type::int(64)));
            let one = graph.add_op(Op::InsertElement, ty, &[poison, classes[0], first])?;
            let all = Op::shuffle(&vec![Some(0); ty.lanes.into()]);
            return graph.add_op(all, ty, &[one, poison]).map(Binding::Class);
        }
        if op == Op::RECURRENCE {
            let node = Node::of_kind(Kind::Recurrence(self.header?), ty, &classes);
            return graph.add(Node { flags, ..node }).map(Binding::Class);
        }
        let ty = if let Op::WithOverflow(_) = op {
            Type { scalar: Scalar::Checked(ty.lane_bits() as u8), ..ty }
        } else {
            ty
        };
        let loose = self.loose.filter(|_| op.may_vary(Flags::NONE)).unwrap_or_default();
        graph.add(Node::new(op, ty, flags | loose, &classes)).map(Binding::Class)
    }
}
