//! Finds which terms of a rule that moves lanes are scalars. The others are vectors of one length.

use index_vec::{IndexVec, index_vec};

use super::{Condition, Rule, Term, TermKind, Var};
use crate::ir::Op;

/// Returns the cause if the rule has no shapes.
pub fn infer(rule: &mut Rule) -> Result<(), &'static str> {
    let moves = |term: &Term| term.subterms().iter().any(|it| it.op().is_some_and(Op::moves_lanes));
    if rule.conditions.iter().filter_map(Condition::term).any(moves) {
        return Err("a condition cannot move lanes");
    }
    rule.moves_lanes = moves(&rule.left) || moves(&rule.right);
    if !rule.moves_lanes {
        return Ok(());
    }
    let is_other = |op| matches!(op, Op::Freeze | Op::Phi | Op::Effect(_));
    if !moves(&rule.left) || (rule.direction == super::Direction::BothWays && !moves(&rule.right)) {
        return Err("one side moves lanes, so the other must too, or their number is not known");
    }
    if rule.has_pointers()
        || rule.conditions.iter().any(|it| it.given().is_some())
        || [&rule.left, &rule.right]
            .iter()
            .flat_map(|it| it.subterms())
            .any(|it| it.op().is_some_and(is_other))
    {
        return Err("a rule that moves lanes can have no pointer, `freeze`, `rec` or `given`");
    }
    let mut vars = index_vec![None; rule.vars.len()];
    let is_scalar = own_shape(&rule.left).unwrap_or(false);
    [&mut rule.left, &mut rule.right]
        .into_iter()
        .try_for_each(|side| assign(side, is_scalar, &mut vars))
}

/// Whether a term is a scalar, if an op in it says so.
fn own_shape(term: &Term) -> Option<bool> {
    match term.op()? {
        Op::InsertElement | Op::Shuffle(_) => Some(false),
        op if op.moves_lanes() => Some(true),
        _ => term.args().iter().find_map(own_shape),
    }
}

fn assign(
    term: &mut Term,
    is_scalar: bool,
    vars: &mut IndexVec<Var, Option<bool>>,
) -> Result<(), &'static str> {
    let own = match term.kind {
        TermKind::Var(var) => *vars[var].get_or_insert(is_scalar),
        TermKind::Apply { op, .. } if op.moves_lanes() => own_shape(term) == Some(true),
        _ => is_scalar,
    };
    if own != is_scalar {
        return Err("some term would be both a vector and a scalar");
    }
    term.is_scalar = is_scalar;
    let TermKind::Apply { op, args, .. } = &mut term.kind else { return Ok(()) };
    args.iter_mut().enumerate().try_for_each(|(slot, arg)| {
        let is_lane = slot > 0 || *op == Op::SPLAT;
        assign(arg, if op.moves_lanes() { is_lane } else { is_scalar }, vars)
    })
}
