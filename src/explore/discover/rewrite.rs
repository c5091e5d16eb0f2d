//! States what synthesis has proved as a transform.

use crate::explore::transform::{Expr, Head, Transform};
use crate::ir::eval::{mask, sign_bit};
use crate::ir::slice::{Domain, Node, Slice};
use crate::ir::{Flags, Op, Pred};
use crate::synth::Synthesized;

/// Written out as trees, both sides must fit in a rule.
const MAX_TERMS: usize = 100;

/// A transform at the widths and with the numbers of one place in a program.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Rewrite {
    pub transform: Transform,
    /// The parts that have other users.
    pub kept: Vec<Expr>,
}

/// What is known of a variable, as conditions of a rule.
pub fn bounds(var: &Expr, &Domain { width, zeros, ones, low, span, .. }: &Domain) -> Vec<Expr> {
    let high = low.wrapping_add(span) & mask(width);
    let sign = sign_bit(width);
    let range = match () {
        _ if low <= high => [(Pred::Uge, low, 0), (Pred::Ule, high, mask(width))],
        _ if low ^ sign <= high ^ sign => [(Pred::Sge, low, sign), (Pred::Sle, high, sign - 1)],
        _ => [(Pred::Uge, 0, 0); 2],
    };
    let tight = range.into_iter().filter(|&(_, bound, edge)| bound != edge && width > 1);
    let mut tests: Vec<Expr> = tight.map(|it| var.clone().with(Op::ICmp(it.0), it.1)).collect();
    // The range says what the high bits are.
    let known = (zeros | ones)
        & if low <= high { mask(128 - (low ^ high).leading_zeros()) } else { mask(width) };
    if known != 0 {
        tests.push(var.clone().with(Op::And, known).with(Op::ICmp(Pred::Eq), ones & known));
    }
    tests
}

/// The e-graph has no `not` of a compare, and against a constant only the strict compares.
fn given(test: Expr) -> Expr {
    let inverse = match (test.head, &test.args[..]) {
        (Head::Op(Op::Xor, _), [inner, one]) if one.as_number() == Some(1) => match inner.head {
            Head::Op(Op::ICmp(pred), flags) if pred.is_equality() || !pred.holds_when_equal() => {
                Some(Expr { head: Head::Op(Op::ICmp(pred.inverse()), flags), ..inner.clone() })
            }
            _ => None,
        },
        _ => None,
    };
    Expr::new(Head::Given, [inverse.unwrap_or(test)])
}

impl Rewrite {
    /// `None` if it is too large, or rests on what no rule can match.
    pub fn of(Synthesized { claim, is_free, .. }: &Synthesized) -> Option<Self> {
        let Slice { inputs, nodes, assumed, root } = &claim.slice;
        let is_hard = |it: &Node| it.op.is_division() && !nodes[it.args[1]].op.is_constant();
        let nothing = Expr::leaf(Head::Poison, 1);
        let (vars, conditions) = Default::default();
        let mut transform = Transform { vars, left: nothing.clone(), right: nothing, conditions };
        let (mut exprs, mut known) = (Vec::<Option<Expr>>::new(), Vec::new());
        for (index, node) in nodes.iter().enumerate() {
            let args: Option<Vec<Expr>> = node.args.iter().map(|&arg| exprs[arg].clone()).collect();

            let with = |head, args| Expr { args, ..Expr::leaf(head, node.width) };
            let expr = args.and_then(|args| match node.op {
                Op::Param(input) => {
                    let (var, domain) =
                        (transform.fresh(node.width, false), &inputs[input as usize]);
                    known.extend(bounds(&var, domain));
                    transform.vars.last_mut()?.is_defined = !domain.may_be_poison;
                    Some(var)
                }
                _ if is_hard(node) => Some(transform.fresh(node.width, false)),
                Op::Int(bits) => Some(Expr::number(bits.get(), node.width)),
                // A rule asks for a value that needs no freeze. It cannot look through one of the program.
                Op::Freeze => match args[0].head {
                    Head::Var(var) if index > *root => {
                        transform.vars[var].is_defined = true;
                        Some(args[0].clone())
                    }
                    _ => None,
                },
                Op::Poison => None,
                Op::WithOverflow(kind) => Some(with(Head::Field(kind, 1), args)),
                op => Some(with(Head::Op(op, node.flags), args)),
            });
            exprs.push(expr.filter(|expr| expr.size() <= MAX_TERMS));
        }
        // A rule with a division by a variable is seldom proved, but one may do what was done to its dividend.
        let sides = match [&nodes[*root], &nodes[claim.replacement]] {
            [old, new] if old.op == new.op && is_hard(old) => [old.args[0], new.args[0]],
            _ => [*root, claim.replacement],
        };
        (transform.left, transform.right) = (exprs[sides[0]].clone()?, exprs[sides[1]].clone()?);
        let tests = assumed.iter().filter_map(|&test| exprs[test].clone()).filter(Expr::is_op);
        transform.conditions = tests.map(given).chain(known).collect();
        let transform = Some(transform.pruned()).filter(|it| it.left.is_op())?;
        let is_read = |part: &&Expr| {
            [&transform.left, &transform.right].iter().any(|it| it.parts().contains(part))
        };
        let free = exprs
            .iter()
            .zip(is_free)
            .filter_map(|(expr, &is_free)| expr.as_ref().filter(|_| is_free));
        let kept = free.filter(|part| part.is_op()).filter(is_read).cloned().collect();
        Some(Self { transform, kept })
    }

    /// The ops that it takes away and those that it puts there. Rewrites of one shape mostly have one rule.
    pub fn shape(&self) -> [Expr; 2] {
        let Transform { left, right, .. } = &self.transform;
        let blank = |part: &Expr, other: &Expr| {
            let is_operand =
                !part.is_op() || self.kept.contains(part) || other.parts().contains(&part);
            is_operand.then(|| {
                Expr::leaf(
                    if part.as_number().is_some() { Head::Number(0) } else { Head::Poison },
                    1,
                )
            })
        };
        [(left, right), (right, left)].map(|(side, other)| {
            let bare = side.mapped(&mut |part| blank(part, other));
            bare.rebuilt(&|part| Expr { width: 1, ..part.without_flags(Flags::all()) })
        })
    }
}
