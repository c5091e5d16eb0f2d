//! Chooses between vectors of narrow lanes word by word, so that they stay packed as they were loaded.
//!
//! ```text
//! %a = load <8 x i4>, ptr %p                     ->  %a = load i32, ptr %p
//! %r = select i1 %c, <8 x i4> %a, zeroinitializer    %r = select i1 %c, i32 %a, i32 0
//! store <8 x i4> %r, ptr %q                          store i32 %r, ptr %q
//! ```

use crate::edit::Transaction;
use crate::ir::{Editor, Inst, Op, Type, Value};
use crate::passes::{Context, Pass};
use crate::rules::RuleId;

const PACK_LANES: RuleId = RuleId { name: "pack-lanes", family: "gpu" };

pub struct PackLanes;

impl Pass for PackLanes {
    fn name_and_rules(&self) -> (&'static str, &'static [RuleId]) {
        ("pack-lanes", &[PACK_LANES])
    }

    fn run(&self, transaction: &mut Transaction, context: &Context) {
        let editor = &transaction.editor;
        let selects: Vec<Value> = editor.insts().filter(|&it| is_packable(editor, it)).collect();
        if selects.is_empty() {
            return;
        }
        let known = transaction.facts(context.undef);
        for select in selects {
            // One poison lane would spoil its whole word.
            let is_sure = |&arm: &Value| known.get(arm).is_some_and(|it| it.not_poison);
            let editor = &transaction.editor;
            if editor.is_live(select) && editor[select].args[1..].iter().all(is_sure) {
                transaction.attempt(PACK_LANES, |editor| pack(editor, select));
            }
        }
    }
}

/// The back end keeps bytes packed by itself, but gives each narrower lane a register.
fn is_packable(editor: &Editor, value: Value) -> bool {
    let (inst, ty) = (&editor[value], editor[value].ty);
    let is_packed = |&arm: &Value| {
        matches!(editor[arm].op, Op::Null)
            || editor.int(arm) == Some(0)
            || editor.is_plain_load(arm) && editor.users(arm).len() == 1
    };
    inst.op == Op::Select
        && ty.is_vector()
        && ty.is_int()
        && (2..8).contains(&ty.lane_bits())
        && ty.total_bits().is_multiple_of(32)
        && editor[inst.args[0]].ty == Type::BOOL
        && inst.args[1..].iter().all(is_packed)
        && editor.users(value).iter().all(|&user| editor.is_plain_store(user))
}

fn pack(editor: &mut Editor, select: Value) -> Option<()> {
    let Inst { ty, mut args, .. } = editor[select].clone();
    let words = match ty.total_bits() / 32 {
        1 => Type::int(32),
        count => Type::int(32).with_lanes(count.try_into().ok()?),
    };
    for arm in &mut args[1..] {
        let Inst { op, args: address, .. } = editor[*arm].clone();
        *arm = match op.is_constant() {
            true => editor.constant(Op::int(0), words),
            false => editor.add(op, words, &address, *arm, editor.position(*arm))?,
        };
    }
    let chosen = editor.add(Op::Select, words, &args, select, editor.position(select))?;
    for store in editor.users(select).to_vec() {
        let (op, address) = (editor[store].op, editor[store].args[1]);
        editor.add(op, Type::VOID, &[chosen, address], store, editor.position(store))?;
        editor.delete_effect(store)?;
    }
    Some(())
}
