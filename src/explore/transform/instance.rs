//! A rule at chosen widths.

use index_vec::{IndexSlice, IndexVec};

use super::{Expr, Head, Sort, Transform, Variable};
use crate::ir::Op;
use crate::rules::{Condition, Domain, Literal, Rule, Term, TermKind, TypeVar};

/// Of the vectors of a rule that moves lanes.
const LANES: u16 = 4;

impl Transform {
    /// `widths` has one for each of the rule's types. `None` if the rule does not exist at those.
    /// `poison-implies` becomes the stronger `well-defined`.
    pub fn of_rule(rule: &Rule, widths: &[u32]) -> Option<Self> {
        let width = |(ty, domain): (TypeVar, &Domain)| match domain {
            Domain::Pointer(address) => widths[address.index()],
            _ => widths[ty.index()],
        };
        let widths = &rule.types.iter_enumerated().map(width).collect::<IndexVec<_, _>>();
        if !rule.type_rules.iter().all(|demand| demand.holds(|ty| widths[ty])) {
            return None;
        }
        let mut vars: Vec<Variable> = Vec::new();
        for (index, var) in rule.vars.iter_enumerated() {
            let plain = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
            let mut name: String = var.name[1..].chars().map(plain).collect();
            if !name.starts_with(char::is_alphabetic) || vars.iter().any(|other| other.name == name)
            {
                name = format!("v{}.{name}", vars.len());
            }
            let (width, is_constant) = (widths[var.ty], var.constant);
            let terms = rule.conditions.iter().filter_map(Condition::given).chain([&rule.left]);
            let read = terms.flat_map(Term::subterms).find(|it| it.var() == Some(index));
            let sort = read.map(|term| sort_of(term, rule)).unwrap_or_default();
            vars.push(Variable { name, width, sort, is_constant, ..Variable::default() });
        }
        let mut conditions = Vec::new();
        for condition in &rule.conditions {
            match condition {
                Condition::Holds(term) => conditions.push(express(term, rule, widths)?),
                Condition::Given(term) => {
                    conditions.push(Expr::new(Head::Given, [express(term, rule, widths)?]))
                }
                Condition::NullIsInvalid(_) | Condition::ByteOrder { .. } => {}
                Condition::WellDefined(var) | Condition::PoisonImplies(var, _) => {
                    vars[var.index()].is_defined = true
                }
            }
        }
        let (left, right) =
            (express(&rule.left, rule, widths)?, express(&rule.right, rule, widths)?);
        Some(Self { vars, left, right, conditions })
    }
}

fn sort_of(term: &Term, rule: &Rule) -> Sort {
    Sort {
        is_pointer: matches!(rule.types[term.ty], Domain::Pointer(_)),
        is_float: matches!(rule.types[term.ty], Domain::Float(_)),
        lanes: if rule.moves_lanes && !term.is_scalar { LANES } else { 0 },
    }
}

fn express(term: &Term, rule: &Rule, widths: &IndexSlice<TypeVar, [u32]>) -> Option<Expr> {
    let (width, sort) = (widths[term.ty], sort_of(term, rule));
    let (head, args) = match term.kind {
        TermKind::Var(var) => (Head::Var(var.index()), &[][..]),
        TermKind::Literal(Literal::Poison) => (Head::Poison, &[][..]),
        TermKind::Literal(literal) => {
            (Expr::number(literal.value(width, |ty| Some(widths[ty]))?, width).head, &[][..])
        }
        TermKind::Apply { op, flags, ref args } => match (op, args[0].op()) {
            (Op::ExtractValue(path), Some(Op::WithOverflow(kind))) => {
                (Head::Field(kind, path.indices()[0].into()), args[0].args())
            }
            (Op::Effect(_), _) => (Head::Load { is_big_endian: rule.is_big_endian() }, &args[..]),
            _ => (Head::Op(op, flags), &args[..]),
        },
    };
    let args = args.iter().map(|arg| express(arg, rule, widths)).collect::<Option<_>>()?;
    Some(Expr { head, width, sort, args })
}
