//! Widens the phis that carry a value round a loop, if it is extended on each trip. LLVM does that
//! only for counters. The extensions go to where the value changes, and often fold into a load there.
//!
//! ```text
//! %i = phi i32 [%first, %entry], [%n, %loop]    ->  %w = phi i64 [zext %first, %entry], [%n, %loop]
//! %w = zext i32 %i to i64                           ...
//! %n = zext i16 (load ...) to i32                   %n = zext i16 (load ...) to i64
//! ```

use rustc_hash::FxHashMap;

use crate::edit::Transaction;
use crate::ir::eval::{mask, signed};
use crate::ir::{Args, Editor, Limit, Op, Position, Type, Value};
use crate::passes::{Context, Pass};
use crate::rules::RuleId;

pub const WIDEN_PHI: RuleId = RuleId { name: "widen-phi", family: "phi" };
const MAX_PHIS: Limit = Limit::new("widened-phis", 6);
/// A phi with more users or operands stays as it is.
const MAX_FAN: Limit = Limit::new("widened-fan", 24);

pub struct WidenPhis;

impl Pass for WidenPhis {
    fn name_and_rules(&self) -> (&'static str, &'static [RuleId]) {
        ("widen-phis", &[WIDEN_PHI])
    }

    fn run(&self, transaction: &mut Transaction, context: &Context) {
        let editor = &transaction.editor;
        let is_dirty = context.dirty_set(editor);
        let headers = editor.cfg().order.iter().filter(|&&it| editor.cfg().loop_of(it) == Some(it));
        let phis = headers.flat_map(|&header| editor.phis_now(header));
        for phi in phis.filter(|&phi| is_dirty(phi)).collect::<Vec<_>>() {
            transaction.attempt(WIDEN_PHI, |editor| {
                let web = web(editor, phi)?;
                let users = editor.users(phi).iter().copied();
                let extension =
                    users.filter(|&it| matches!(editor[it].op, Op::ZExt | Op::SExt)).min()?;
                widen(editor, &web, editor[extension].op, editor[extension].ty)
            });
        }
    }
}

/// The phi, and those in its loop that feed it. `None` if it is a counter, which the back end's
/// strength reduction must still recognize.
fn web(editor: &Editor, phi: Value) -> Option<Vec<Value>> {
    let header =
        editor[phi].block.filter(|_| editor[phi].ty.is_int() && !editor[phi].ty.is_vector())?;
    let (mut web, mut next) = (vec![phi], 0);
    while let Some(&member) = web.get(next) {
        MAX_FAN.allows(editor[member].args.len().max(editor.users(member).len())).then_some(())?;
        for &arg in &editor[member].args {
            let is_inside =
                editor[arg].block.is_some_and(|it| editor.cfg().loop_contains(header, it));
            match editor[arg].op {
                Op::Add | Op::Sub if member == phi && editor[arg].args.contains(&phi) => {
                    return None;
                }
                Op::Phi if is_inside && !web.contains(&arg) => {
                    MAX_PHIS.allows(web.len() + 1).then(|| web.push(arg))?
                }
                _ => {}
            }
        }
        next += 1;
    }
    Some(web)
}

fn widen(editor: &mut Editor, web: &[Value], extend: Op, wide: Type) -> Option<()> {
    let (narrow, poison) = (editor[web[0]].ty, editor.constant(Op::Poison, wide));
    let mut widened = FxHashMap::<Value, Value>::default();
    for &phi in web {
        let args = Args::from_elem(poison, editor[phi].args.len());
        widened.insert(phi, editor.add(Op::Phi, wide, &args, phi, editor.position(phi))?);
    }
    for &phi in web {
        for (slot, arg) in editor[phi].args.clone().into_iter().enumerate() {
            let at = editor.use_position(phi, slot);
            let value =
                widened.get(&arg).copied().or_else(|| extended(editor, arg, extend, wide, at))?;
            editor.set_operand(widened[&phi], slot, value);
        }
    }
    let mut unused = web.to_vec();
    for &phi in web {
        let is_extension = |&user: &Value| (editor[user].op, editor[user].ty) == (extend, wide);
        let mut extensions: Vec<Value> =
            editor.users(phi).iter().copied().filter(is_extension).collect();
        extensions.sort_unstable();
        extensions.iter().for_each(|&it| editor.replace_uses(it, widened[&phi]));
        let low = editor.add(Op::Trunc, narrow, &[widened[&phi]], phi, editor.place_of(phi))?;
        editor.replace_uses(phi, low);
        unused.extend(extensions.into_iter().chain([low]));
    }
    unused.into_iter().for_each(|value| editor.remove_if_unused(value));
    Some(())
}

/// An extension of an extension is made from the first one's operand, in its place.
fn extended(
    editor: &mut Editor,
    value: Value,
    extend: Op,
    wide: Type,
    at: Position,
) -> Option<Value> {
    let (op, width) = (editor[value].op, editor[value].ty.lane_bits());
    match op {
        Op::Int(bits) if extend == Op::ZExt => Some(editor.constant(Op::int(bits.get()), wide)),
        Op::Int(bits) => {
            Some(editor.constant(
                Op::int(signed(bits.get(), width) as u128 & mask(wide.lane_bits())),
                wide,
            ))
        }
        Op::Poison => Some(editor.constant(op, wide)),
        Op::Undef => None,
        _ if op == Op::ZExt || op == extend => {
            editor.add(op, wide, &[editor[value].args[0]], value, editor.position(value))
        }
        _ => editor.add(extend, wide, &[value], value, at),
    }
}
