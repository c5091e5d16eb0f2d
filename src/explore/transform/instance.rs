//! A rule at chosen widths.

use super::{Expr, Head, Transform, Variable};
use crate::ir::Op;
use crate::rules::{Condition, Literal, Rule, Term, TermKind};

impl Transform {
    /// `widths` has one for each of the rule's types. `None` if the rule does not exist at those.
    /// `poison-implies` becomes the stronger `well-defined`.
    pub fn of_rule(rule: &Rule, widths: &[u32]) -> Option<Self> {
        if !rule.type_rules.iter().all(|demand| demand.holds(|ty| widths[ty.index()])) {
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
            vars.push(Variable {
                name,
                width: widths[var.ty.index()],
                is_constant: var.constant,
                ..Variable::default()
            });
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
        Some(Self {
            vars,
            left: express(&rule.left, widths)?,
            right: express(&rule.right, widths)?,
            conditions,
        })
    }
}

fn express(term: &Term, widths: &[u32]) -> Option<Expr> {
    let width = widths[term.ty.index()];
    let (head, args) = match term.kind {
        TermKind::Var(var) => (Head::Var(var.index()), &[][..]),
        TermKind::Literal(Literal::Poison) => (Head::Poison, &[][..]),
        TermKind::Literal(literal) => {
            return Some(Expr::number(literal.value(width, |ty| Some(widths[ty.index()]))?, width));
        }
        TermKind::Apply { op, flags, ref args } => match (op, args[0].op()) {
            (Op::ExtractValue(path), Some(Op::WithOverflow(kind))) => {
                (Head::Field(kind, path.indices()[0].into()), args[0].args())
            }
            _ => (Head::Op(op, flags), &args[..]),
        },
    };
    Some(Expr {
        head,
        width,
        args: args.iter().map(|arg| express(arg, widths)).collect::<Option<_>>()?,
    })
}
