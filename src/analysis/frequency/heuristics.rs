//! Guesses from its condition which way a branch goes, after Ball and Larus.

use smallvec::SmallVec;

use crate::ir::eval::{Outcome, compare, evaluate, mask};
use crate::ir::{Block, Cfg, Constant, EffectKind, Flags, Function, Inst, Op, Pred, Value};

const LIKELY: f64 = 20.0 / 32.0;
const NAN: f64 = 1.0 / (1 << 20) as f64;
/// The library functions that return zero for equal strings.
const COMPARISONS: [&str; 6] = ["bcmp", "memcmp", "strcasecmp", "strcmp", "strncasecmp", "strncmp"];
/// How many ops, phis, and operands of each phi are followed back from a condition.
const MAX_FOLLOWED: usize = 32;

fn condition(function: &Function, block: Block) -> Option<&Inst> {
    let branch = &function[function.terminator(block)];
    (branch.op == Op::Branch).then(|| &function[branch.args[0]])
}

/// Values are seldom equal, and seldom zero, negative or NaN.
pub(super) fn chance_of_true(function: &Function, block: Block) -> Option<f64> {
    let test = condition(function, block)?;
    let is_likely = match test.op {
        Op::ICmp(pred) if function[test.args[0]].ty.is_ptr() => is_inequality(pred)?,
        Op::ICmp(pred) => is_likely_of_ints(function, pred, test.args[0], test.args[1])?,
        // `ord` and `uno`.
        Op::FCmp(7) => return Some(1.0 - NAN),
        Op::FCmp(8) => return Some(NAN),
        // `ueq`; then `oeq`, `one` and `une`. LLVM takes `oeq` for likely, since a NaN does not equal itself.
        Op::FCmp(9) => false,
        Op::FCmp(1 | 6 | 14) => true,
        _ => return None,
    };
    Some(if is_likely { LIKELY } else { 1.0 - LIKELY })
}

fn is_inequality(pred: Pred) -> Option<bool> {
    pred.is_equality().then_some(pred == Pred::Ne)
}

fn is_likely_of_ints(function: &Function, pred: Pred, left: Value, right: Value) -> Option<bool> {
    let (constant, inst) = (function.int(right)?, &function[left]);
    // Nothing is known of a single bit.
    if inst.op == Op::And && function.int(inst.args[1]).is_some_and(u128::is_power_of_two) {
        return None;
    }
    match (constant, pred) {
        _ if compares_strings(function, left) => is_inequality(pred),
        (0 | 1, Pred::Slt) => Some(false),
        (0, Pred::Sgt) => Some(true),
        (0, _) => is_inequality(pred),
        _ if constant == 1 || constant != mask(inst.ty.lane_bits()) => None,
        (_, Pred::Sgt) => Some(true),
        _ => is_inequality(pred),
    }
}

fn compares_strings(function: &Function, value: Value) -> bool {
    let is_call = function.effect_kind(value) == Some(EffectKind::Call);
    let callee = function[value].args.last().filter(|_| is_call);
    let Some(Op::Constant(id)) = callee.map(|&callee| function[callee].op) else { return false };
    matches!(&function.tables.constants[id.index()],
        Constant::Global(name) if COMPARISONS.contains(&name.as_str()))
}

/// Whether a branch in a loop cannot take this edge twice in a row, because the edge's target resets
/// the variable that it tests: `if (++n == limit) n = 0;`.
pub(super) fn undoes_its_condition(
    function: &Function,
    cfg: &Cfg,
    block: Block,
    slot: usize,
) -> bool {
    let undoes = || {
        let (header, test) = (cfg.loop_of(block)?, condition(function, block)?);
        let Op::ICmp(pred) = test.op else { return None };
        let constant =
            |value: Value| function.int(value).or((function[value].op == Op::Null).then_some(0));
        let (bound, target) = (constant(test.args[1])?, function[block].succs[slot]);
        let is_inside = |block: Block| cfg.loop_contains(header, block);
        is_inside(target).then_some(())?;
        let (mut variable, mut steps) = (test.args[0], SmallVec::<[(Op, u128); 2]>::new());
        while (Op::Add..=Op::Xor).contains(&function[variable].op) && steps.len() < MAX_FOLLOWED {
            let inst = &function[variable];
            steps.push((inst.op, function.int(inst.args[1])?));
            variable = inst.args[0];
        }
        let width = function[variable].ty.lane_bits();
        let holds_for = |start: u128| {
            let apply = |value, &(op, operand): &(Op, u128)| match evaluate(
                op,
                Flags::NONE,
                &[value, operand],
                width,
                width,
            )? {
                Outcome::Value(result) => Some(result),
                Outcome::Poison => None,
            };
            Some(compare(pred, steps.iter().rev().try_fold(start, apply)?, bound, width))
        };
        let is_phi = |value: Value| {
            function[value].op == Op::Phi && function[value].block.is_some_and(is_inside)
        };
        let mut phis = SmallVec::<[Value; 8]>::from_iter(is_phi(variable).then_some(variable));
        for next in 0..MAX_FOLLOWED {
            let phi = &function[*phis.get(next)?];
            for (&arg, &pred) in phi.args.iter().zip(&function[phi.block?].preds).take(MAX_FOLLOWED)
            {
                if pred == target && constant(arg).and_then(holds_for) == Some(slot == 1) {
                    return Some(());
                }
                if phis.len() < MAX_FOLLOWED && is_phi(arg) && !phis.contains(&arg) {
                    phis.push(arg);
                }
            }
        }
        None
    };
    undoes().is_some()
}
