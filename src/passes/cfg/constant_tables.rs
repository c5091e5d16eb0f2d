//! A load from a constant table, or what follows from it alone, becomes arithmetic on the index.
//!
//! ```text
//! @t = constant [4 x i32] [3, 5, 7, 9]
//! %p = getelementptr inbounds i32, ptr @t, i64 %i  ->  %n = trunc i64 %i to i32
//! %v = load i32, ptr %p                                %d = shl i32 %n, 1
//!                                                      %v = add i32 %d, 3
//! ```

use super::formula::compute_table;
use super::paths::Knowledge;
use crate::edit::Transaction;
use crate::ir::eval::{compute, mask, signed};
use crate::ir::{Args, Editor, Flags, Limit, Op, Value};
use crate::passes::{Context, Pass};
use crate::rules::RuleId;

const READ_TABLE: RuleId = RuleId { name: "read-table", family: "control" };

/// So many values that follow from one load are tried.
const FOLLOWED: Limit = Limit::new("values-from-a-table", 8);

pub struct ConstantTables;

impl Pass for ConstantTables {
    fn name_and_rules(&self) -> (&'static str, &'static [RuleId]) {
        ("constant-tables", &[READ_TABLE])
    }

    fn run(&self, transaction: &mut Transaction, context: &Context) {
        let editor = &transaction.editor;
        if editor.tables.contents.is_empty() {
            return;
        }
        let is_dirty = context.dirty_set(editor);
        let is_wanted = |&it: &Value| {
            editor.is_plain_load(it) && (is_dirty(it) || is_dirty(editor[it].args[0]))
        };
        for load in editor.schedule().into_iter().filter(is_wanted).collect::<Vec<_>>() {
            let Some((index, table)) = entries(&transaction.editor, load) else { continue };
            let mut work = vec![(load, table)];
            for _ in FOLLOWED.take(0..) {
                let Some((value, table)) = work.pop() else { break };
                let is_replaced = transaction.attempt(READ_TABLE, |editor| {
                    editor.is_live(value).then_some(())?;
                    let (ty, at) = (editor[value].ty, editor.position(value));
                    let computed =
                        compute_table(editor, &table, index.unwrap_or(value), ty, value, at)?;
                    editor.replace(value, computed);
                    Some(())
                });
                if !is_replaced {
                    let editor = &transaction.editor;
                    let users = FOLLOWED.take(editor.users(value));
                    work.extend(
                        users.filter_map(|&user| Some((user, mapped(editor, user, &table)?))),
                    );
                }
            }
        }
    }
}

type Entries = Vec<(u128, u128)>;

/// The index on which a load depends, if any, and what it reads for each that is within the table.
fn entries(editor: &Editor, load: Value) -> Option<(Option<Value>, Entries)> {
    let ty = Some(editor[load].ty).filter(|ty| !ty.is_vector() && editor.is_live(load))?;
    let size = ty.int_width().filter(|bits| [8, 16, 32, 64].contains(bits))? as usize / 8;
    let (mut pointer, mut offset, mut index) = (editor[load].args[0], 0_i128, None);
    // The address of the row, and that of the field.
    for _ in 0..2 {
        let Op::Gep(shape) = editor[pointer].op else { break };
        let (shape, inst) = (&editor.tables.geps[shape], &editor[pointer]);
        offset += i128::from(shape.field_offset());
        for (stride, &arg) in shape.strides().zip(&inst.args[1..]) {
            let width = editor[arg].ty.lane_bits();
            (width <= inst.ty.lane_bits() && stride < 1 << 32).then_some(())?;
            match editor.int(arg) {
                Some(number) => offset += signed(number, width) * i128::from(stride),
                None if index.is_none() => {
                    index = Some((arg, stride, inst.flags.contains(Flags::NSW)))
                }
                None => return None,
            }
        }
        pointer = inst.args[0];
    }
    let Op::Constant(id) = editor[pointer].op else { return None };
    let address = editor.tables.variables.get(&id)?;
    let bytes = editor.tables.contents.get(&address.variable)?;
    let read = |at: i128| {
        let mut bytes = bytes.get(usize::try_from(at).ok()?..)?.get(..size)?.iter();
        let join = |sum: u128, &byte: &Option<u8>| Some(sum << 8 | u128::from(byte?));
        if editor.traits.big_endian {
            bytes.try_fold(0, join)
        } else {
            bytes.rev().try_fold(0, join)
        }
    };
    let start = Some(offset + i128::from(address.offset)).filter(|it| it.abs() < 1 << 14)?;
    let Some((index, stride, cannot_wrap)) = index else {
        return Some((None, vec![(0, read(start)?)]));
    };
    let (facts, stride) =
        (Knowledge::in_block(editor, editor[load].block?).facts(index), i128::from(stride));
    // An index whose product wraps round could hit the table from far away.
    let reach = facts.smin().abs().max(facts.smax().abs()) * stride;
    (stride > 0 && (cannot_wrap || reach < 1 << (editor[pointer].ty.lane_bits() - 2)))
        .then_some(())?;
    let numbers = -start / stride..=(bytes.len() as i128 - start) / stride;
    let possible = numbers.filter(|number| (facts.smin()..=facts.smax()).contains(number));
    let entry =
        |number: i128| Some((number as u128 & mask(facts.width), read(start + number * stride)?));
    let mut entries: Entries = possible.filter_map(entry).filter(|it| facts.admits(it.0)).collect();
    entries.sort_unstable();
    Some((Some(index), entries))
}

/// The table of a user whose other operands are constants.
fn mapped(editor: &Editor, user: Value, table: &Entries) -> Option<Entries> {
    let inst = &editor[user];
    let variables: Args =
        inst.args.iter().copied().filter(|&arg| editor.int(arg).is_none()).collect();
    let is_plain = inst.op.is_lanewise() && inst.op != Op::Select && editor.is_speculatable(user);
    (is_plain && variables.len() == 1 && inst.ty.is_int() && !inst.ty.is_vector()).then_some(())?;
    let apply = |&(index, value): &(u128, u128)| {
        let args: Vec<u128> =
            inst.args.iter().map(|&arg| editor.int(arg).unwrap_or(value)).collect();
        Some((
            index,
            compute(
                inst.op,
                Flags::NONE,
                &args,
                editor[inst.args[0]].ty.lane_bits(),
                inst.ty.lane_bits(),
            )?,
        ))
    };
    table.iter().map(apply).collect()
}
