//! Reassociates ops so that uniform operands combine first: on the scalar unit, or above a loop.
//!
//! ```text
//! %a = xor i32 %lane, %u  ->  %s = xor i32 %u, %v
//! %b = xor i32 %a, %v         %b = xor i32 %lane, %s
//! ```

use crate::analysis::{Divergence, Spread};
use crate::edit::Transaction;
use crate::ir::{Editor, Flags, Inst, Limit, Op, Value};
use crate::passes::{Context, Pass};
use crate::rules::RuleId;
use crate::target::amdgpu::kernel::Kernel;

const REGROUP: RuleId = RuleId { name: "regroup-uniform", family: "gpu" };

/// A value with more users stays.
const MAX_USERS: Limit = Limit::new("reassociated-users", 16);
/// What both float ops must allow. A regrouped sum can have a zero of the other sign.
const REGROUPS: Flags = Flags::REASSOC.union(Flags::NSZ);

pub struct ReassociateUniform;

impl Pass for ReassociateUniform {
    fn name_and_rules(&self) -> (&'static str, &'static [RuleId]) {
        ("reassociate-uniform", &[REGROUP])
    }

    fn run(&self, transaction: &mut Transaction, _: &Context) {
        let (Kernel { divergence, .. }, _) = Kernel::of(transaction);
        transaction.attempt_whole(REGROUP, |editor| {
            regroup(editor, &divergence);
            Some(())
        });
    }
}

/// Where each user of `d + u` adds a uniform `v` to it, makes that user `d + (u + v)`. The first sum
/// then needs no vector register. The same goes for the other associative ops.
fn regroup(editor: &mut Editor, divergence: &Divergence) {
    let mut work = editor.schedule();
    work.reverse();
    while let Some(inner) = work.pop() {
        let Some((varying, uniform)) = mixed_operands(editor, divergence, inner) else { continue };
        let users = editor.users(inner).to_vec();
        let continues = |&user: &Value| {
            let (_, other) = mixed_operands(editor, divergence, user)?;
            // The back end folds constants by itself.
            let are_constants = editor[uniform].op.is_constant() && editor[other].op.is_constant();
            // It also makes a counter of the sum, however that is grouped.
            let is_counter = editor[other].op == Op::Phi
                && editor[user].op == Op::Add
                && editor.cfg().is_cycle_entry(editor.position(other).block);
            (editor[user].op == editor[inner].op && !are_constants && !is_counter)
                .then_some((user, other))
        };
        let Some(users) = users.iter().map(continues).collect::<Option<Vec<_>>>() else { continue };
        // The back end regroups a plain sum within one block by itself.
        let is_plain_sum = matches!(users[..], [(user, _)]
            if editor[inner].op == Op::Add && editor[user].block == editor[inner].block);
        if !MAX_USERS.allows(users.len()) || is_plain_sum {
            continue;
        }
        let inner_flags = editor[inner].flags;
        for (user, other) in users {
            work.extend(rebuild(editor, user, varying, [uniform, other], inner_flags));
        }
    }
}

/// The operands of an associative op, if one is uniform and the other is not.
fn mixed_operands(
    editor: &Editor,
    divergence: &Divergence,
    value: Value,
) -> Option<(Value, Value)> {
    use Op::*;
    let inst = &editor[value];
    let associates = matches!(inst.op, Add | Mul | And | Or | Xor)
        || inst.op.is_min_max()
        || matches!(inst.op, FAdd | FMul) && inst.flags.contains(REGROUPS);
    (associates && editor.is_live(value) && !inst.ty.is_bool()).then_some(())?;
    let [first, second] = [inst.args[0], inst.args[1]];
    // Uniform floats are made by the vector unit.
    let most = if inst.ty.is_float() { Spread::Broadcast } else { Spread::Scalar };
    match [first, second].map(|arg| divergence.spread(editor, arg) <= most) {
        [false, true] => Some((first, second)),
        [true, false] => Some((second, first)),
        _ => None,
    }
}

/// The flags that make poison go, since they held for the old grouping.
fn rebuild(
    editor: &mut Editor,
    user: Value,
    varying: Value,
    uniform: [Value; 2],
    inner: Flags,
) -> Option<Value> {
    let (Inst { op, ty, flags, .. }, at) = (editor[user].clone(), editor.position(user));
    let flags = flags & inner & (Flags::FAST_MATH - Flags::NNAN - Flags::NINF);

    let inst = |args: [Value; 2]| Inst::new(op, ty, flags, &args);
    let scalar = editor.insert(inst(uniform), user, editor.outside_loops(&uniform, at))?;
    let whole = editor.insert(inst([varying, scalar]), user, at);
    whole.inspect(|&whole| editor.replace(user, whole));
    editor.remove_if_unused(scalar);
    whole
}
