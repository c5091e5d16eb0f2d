//! Makes a rule of a pair of @src and @tgt.

use std::time::{Duration, Instant};

use super::generalize::{Generalizer, QUERY_LIMIT};
use super::rewrite::bounds;
use crate::analysis::facts::{self, UndefPolicy};
use crate::explore::transform::{Expr, Head, Proof, Spelled, Transform};
use crate::explore::{CompileUnit, Driver, Error};
use crate::ir::slice::Domain;
use crate::ir::{Function, Op, Value};
use crate::prove::Solver;

const GENERALIZING: Duration = Duration::from_secs(60);
/// Written out as a tree, each side must fit in a rule.
const MAX_TERMS: usize = 100;

/// A value in terms of the parameters, which are the variables.
fn express(function: &Function, value: Value, fuel: &mut usize) -> Option<Expr> {
    *fuel = fuel.checked_sub(1)?;
    let (inst, width) = (&function[value], function[value].ty.int_width()?);
    let (head, args) = match inst.op {
        Op::Int(bits) => return Some(Expr::number(bits.get(), width)),
        Op::Param(index) => (Head::Var(index as usize), &inst.args),
        Op::ExtractValue(path) => {
            let pair = &function[inst.args[0]];
            let Op::WithOverflow(kind) = pair.op else { return None };
            (Head::Field(kind, path.indices()[0].into()), &pair.args)
        }
        op if op == Op::Select || (Op::Add..=Op::SExt).contains(&op) => {
            (Head::Op(op, inst.flags), &inst.args)
        }
        _ => return None,
    };
    let operand = |&arg: &Value| {
        express(function, arg, fuel).filter(|_| function[arg].ty.lanes == inst.ty.lanes)
    };
    Some(Expr { args: args.iter().map(operand).collect::<Option<_>>()?, ..Expr::leaf(head, width) })
}

/// What a function of one block without effects returns.
fn returned(function: &Function) -> Option<Expr> {
    let mut effects = function.insts().filter(|&value| !function.is_speculatable(value));
    let end = effects.next().filter(|&end| function[end].op == Op::Return)?;
    express(function, *function[end].args.first()?, &mut { MAX_TERMS })
}

/// `None` unless both functions are integer expressions of the same parameters.
fn transform(source: &Function, target: &Function, undef: UndefPolicy) -> Option<Transform> {
    let (left, right) = (returned(source).filter(Expr::is_op)?, returned(target)?);
    let types = |it: &Function| it.params.iter().map(|&param| it[param].ty).collect::<Vec<_>>();
    (types(source) == types(target) && left.width == right.width).then_some(())?;
    let mut transform = Transform { vars: Vec::new(), left, right, conditions: Vec::new() };
    let known = facts::analyze(source, &crate::ir::Cfg::new(source), undef);
    for (index, &param) in source.params.iter().enumerate() {
        let var = transform.fresh(source[param].ty.int_width().unwrap_or(1), false);
        transform.vars[index].is_defined = known[param].is_well_defined();
        let facts::Facts { width, range, .. } = known[param];
        let (low, span) = (range.low, range.span(width));
        let domain = Domain { width, zeros: 0, ones: 0, low, span, may_be_poison: true };
        transform
            .conditions
            .extend(bounds(&var, &domain).into_iter().filter(|_| var.width == width));
    }
    Some(transform.pruned())
}

/// The rule that makes a unit's @src its @tgt, or why there is none.
pub fn rule_of_pair(
    driver: &Driver,
    solver: &Solver,
    unit: &CompileUnit,
) -> Result<Result<(Spelled, Transform), &'static str>, Error> {
    let [source, target] = unit.find_pair()?.map(|index| &unit.functions[index]);
    let Some(transform) = transform(source, target, driver.settings(unit, &driver.rules).undef)
    else {
        return Ok(Err("they are not integer expressions of the same parameters"));
    };
    Ok(match transform.prove(solver, 5 * QUERY_LIMIT)? {
        Proof::Proved => {
            let deadline = Instant::now() + GENERALIZING;
            let rule =
                Generalizer { solver, deadline, serves: &|_| true }.generalize(&transform, &[])?;
            rule.map(|rule| (rule, transform)).ok_or("the rule language cannot state it")
        }
        Proof::Refuted(_) => Err("@tgt may not replace @src; `eggopt verify` shows why"),
        Proof::Unknown => Err("it cannot be stated as a rule, or the solver ran out of time"),
    })
}
