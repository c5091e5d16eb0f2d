//! A rule at chosen widths.

use index_vec::IndexSlice;

use super::{Expr, Head, Transform, Variable};
use crate::ir::Op;
use crate::rules::{Condition, Literal, Rule, Term, TermKind, TypeVar};

impl Transform {
    /// `widths` has one for each of the rule's types. `None` if the rule does not exist at those.
    /// `poison-implies` becomes the stronger `well-defined`.
    pub fn of_rule(rule: &Rule, widths: &[u32]) -> Option<Self> {
        let widths = IndexSlice::from_slice(widths);
        if !rule.type_rules.iter().all(|demand| demand.holds(|ty| widths[ty])) {
            return None;
        }
        let mut vars: Vec<Variable> = Vec::new();
        for var in &rule.vars {
            let plain = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
            let mut name: String = var.name[1..].chars().map(plain).collect();
            if !name.starts_with(char::is_alphabetic) || vars.iter().any(|other| other.name == name)
            {
                name = format!("v{}.{name}", vars.len());
            }
            let (width, is_constant) = (widths[var.ty], var.constant);
            vars.push(Variable { name, width, is_constant, ..Variable::default() });
        }
        let mut conditions = Vec::new();
        for condition in &rule.conditions {
            match condition {
                Condition::Holds(term) => conditions.push(express(term, widths)?),
                Condition::Given(term) => {
                    conditions.push(Expr::new(Head::Given, [express(term, widths)?]))
                }
                Condition::WellDefined(var) | Condition::PoisonImplies(var, _) => {
                    vars[var.index()].is_defined = true
                }
            }
        }
        let (left, right) = (express(&rule.left, widths)?, express(&rule.right, widths)?);
        Some(Self { vars, left, right, conditions })
    }
}

fn express(term: &Term, widths: &IndexSlice<TypeVar, [u32]>) -> Option<Expr> {
    let width = widths[term.ty];
    let (head, args) = match term.kind {
        TermKind::Var(var) => return Some(Expr::leaf(Head::Var(var.index()), width)),
        TermKind::Literal(Literal::Poison) => return Some(Expr::leaf(Head::Poison, width)),
        TermKind::Literal(literal) => {
            return Some(Expr::number(literal.value(width, |ty| Some(widths[ty]))?, width));
        }
        TermKind::Apply { op, flags, ref args } => match (op, args[0].op()) {
            (Op::ExtractValue(path), Some(Op::WithOverflow(kind))) => {
                (Head::Field(kind, path.indices()[0].into()), args[0].args())
            }
            _ => (Head::Op(op, flags), &args[..]),
        },
    };
    let args = args.iter().map(|arg| express(arg, widths)).collect::<Option<_>>()?;
    Some(Expr { head, width, args })
}
