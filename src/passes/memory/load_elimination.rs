//! A load takes its value from the earlier loads and stores of its bytes. Where only some paths have
//! one, the others get a load of their own, as in partial redundancy elimination (PRE). That also moves
//! a load out of its loop, and keeps in a register what one trip leaves for the next.
//!
//! ```text
//! then: store i32 %x, ptr %p      ->  then: store i32 %x, ptr %p
//! else: call void @f()                else: call void @f()
//! join: %v = load i32, ptr %p               %w = load i32, ptr %p
//!                                     join: %v = phi [%x, %then], [%w, %else]
//! ```

use super::edges::{is_critical, place_on_edge, weight_of_edge};
use crate::analysis::{Availability, Base, Location, Memory, Source, Touch, size_in_memory};
use crate::edit::Transaction;
use crate::ir::eval::mask;
use crate::ir::{
    Access, Args, Block, Editor, EffectOp, Flags, GepId, Inst, Limit, Op, Position, SsaUpdater,
    Type, Value,
};
use crate::passes::{Context, Pass};
use crate::rules::RuleId;

pub const FORWARD: RuleId = RuleId { name: "forward-load", family: "memory" };
pub const MOVE_LOAD: RuleId = RuleId { name: "move-load", family: "memory" };

/// So many joins above a load are tried, and so many blocks may lie on the way from one to the load.
const MAX_JOINS: Limit = Limit::new("joins-above-a-load", 4);
const MAX_BETWEEN: Limit = Limit::new("blocks-sure-to-run", 12);
/// How many ops deep an address is computed again on an edge.
const MAX_DEPTH: u32 = 5;
/// A load that saves so many runs for each new one is moved out of its loop on a guess.
const LEAST_TRIPS: f32 = 6.0;
/// A trial that splits an edge or leaves a loop prices the whole function, so a round makes few.
const MAX_WHOLE: Limit = Limit::new("load-trials", 8);

pub struct LoadElimination;

/// The load that a predecessor of the join gets.
#[derive(Clone, Copy)]
enum NewLoad {
    /// It runs only where the old one is sure to, though that may read what is stored in between.
    OnEdge { is_overwritten: bool },
    /// It runs at the end of the predecessor, at an offset from a pointer, with this alignment.
    Speculated(Pointer, i64, u64),
}

#[derive(Clone, Copy)]
enum Pointer {
    Of(Value),
    Base(Base),
}

struct Plan {
    join: Block,
    sources: Vec<(Block, Source)>,
    loads: Vec<(Block, NewLoad)>,
    /// What the new loads count for.
    weight: f32,
}

impl Pass for LoadElimination {
    fn name_and_rules(&self) -> (&'static str, &'static [RuleId]) {
        ("load-elimination", &[FORWARD, MOVE_LOAD])
    }

    fn run(&self, transaction: &mut Transaction, context: &Context) {
        if !transaction.allows(FORWARD) {
            return;
        }
        let is_dirty = context.dirty_set(&transaction.editor);
        let mut loads = context.schedule(&transaction.editor);
        loads.retain(|&it| transaction.editor.is_plain_load(it) && is_dirty(it));
        let (mut memory, mut trials) = (None, 0);
        for load in loads {
            transaction.mark();
            let editor = &transaction.editor;
            if !editor.is_live(load) || transaction.pricer().is_ephemeral(load) {
                continue;
            }
            let known = &*memory.get_or_insert_with(|| Memory::new(editor));
            let plan = match Availability::of(editor, known, load) {
                Ok(paths) => best_plan(transaction, known, &paths, load),
                Err(None) => None,
                Err(Some(source)) => {
                    transaction.attempt(FORWARD, |editor| {
                        let value = bytes_of(editor, source, load, editor.position(load))?;
                        editor.replace(load, value);
                        Some(())
                    });
                    None
                }
            };
            let Some(plan) = plan else { continue };
            let rule = if plan.loads.is_empty() { FORWARD } else { MOVE_LOAD };
            let is_split = |&(pred, new): &(Block, NewLoad)| {
                matches!(new, NewLoad::OnEdge { .. })
                    && is_critical(&transaction.editor, pred, plan.join)
            };
            // A loop that is left at once takes a load more, which no path through a branch may.
            let leaves_loop = transaction.editor.cfg().is_cycle_entry(plan.join)
                && !plan.loads.is_empty()
                && LEAST_TRIPS * plan.weight
                    < transaction.pricer().unit(transaction.editor.position(load).block);
            if !leaves_loop && !plan.loads.iter().any(is_split) {
                transaction.attempt(rule, |editor| carry_out(editor, load, &plan));
            } else if MAX_WHOLE.allows(trials + 1) {
                trials += 1;
                transaction.attempt_whole(rule, |editor| carry_out(editor, load, &plan));
                // Pricing the whole function has put its blocks in order anew.
                memory = None;
            }
        }
    }
}

fn best_plan(
    transaction: &Transaction,
    memory: &Memory,
    paths: &Availability,
    load: Value,
) -> Option<Plan> {
    let (editor, home) = (&transaction.editor, transaction.editor[load].block?);
    let plan = |join: Block| {
        let lacking = paths.lacking(join)?;
        (lacking.len() < editor[join].preds.len()).then_some(())?;
        let mut plan =
            Plan { join, sources: paths.sources(join, &lacking), loads: Vec::new(), weight: 0.0 };
        let sure = (!lacking.is_empty()).then(|| sure_load(editor, memory, join, load)).flatten();
        for pred in lacking {
            let location = Location::of(editor, load).at(editor, paths.end_of(pred).0.clone());
            let on_edge = weight_of_edge(transaction, pred, join);
            let at_end = transaction.pricer().unit(pred);
            // A block of its own may cost a jump.
            let is_exact =
                sure.is_some() && (!is_critical(editor, pred, join) || 2.0 * on_edge < at_end);
            let speculated =
                (!is_exact).then(|| speculated(editor, memory, &location, pred)).flatten();
            plan.loads.push((pred, speculated.or(sure)?));
            plan.weight += if speculated.is_some() { at_end } else { on_edge };
        }
        let is_cheaper =
            plan.weight < transaction.pricer().unit(home) || transaction.judge.is_chaotic();
        (plan.loads.is_empty() || is_cheaper).then_some(plan)
    };
    let own = paths.address_at(home)?;
    let above = std::iter::successors(Some(home), |&block| editor.cfg().idom(block));
    let above =
        above.take_while(|&block| paths.address_at(block) == Some(own) && !paths.is_blocked(block));
    let mut passed = 0;
    let is_tried = |&block: &Block| {
        passed += usize::from(editor[block].preds.len() > 1);
        block == home
            || editor.cfg().is_cycle_entry(block)
            || editor[block].preds.len() > 1 && MAX_JOINS.allows(passed)
    };
    let mut best: Option<Plan> = None;
    for plan in above.filter(is_tried).filter_map(plan) {
        if plan.loads.is_empty() {
            return Some(plan);
        }
        // Further up, the value needs more phis and holds its register for longer.
        let is_last = editor.cfg().is_cycle_entry(plan.join);
        best = best.filter(|best| best.weight <= plan.weight).or(Some(plan));
        if is_last {
            break;
        }
    }
    best
}

/// The load for an edge into a block, if the old one runs whenever that is entered, before any cycle is.
fn sure_load(editor: &Editor, memory: &Memory, start: Block, load: Value) -> Option<NewLoad> {
    let (location, mut is_overwritten) = (Location::of(editor, load).without_scopes(), false);
    let (at, cfg) = (editor.position(load), editor.cfg());
    let (mut blocks, mut next) = (vec![start], 0);
    while let Some(&block) = blocks.get(next) {
        let effects = memory.effects_before(
            editor,
            block,
            if block == at.block { at.order } else { u64::MAX },
        );
        let succs = if block == at.block { &[][..] } else { &editor[block].succs };
        let goes_on =
            |&succ: &Block| (cfg.rank(block) + 1..=cfg.rank(at.block)).contains(&cfg.rank(succ));
        if !effects.iter().all(|it| editor.transfers_execution(it.0))
            || block != at.block && (succs.is_empty() || !succs.iter().all(goes_on))
            || !MAX_BETWEEN.allows(blocks.len())
        {
            return None;
        }
        for (effect, own) in effects.iter().filter(|_| block != at.block) {
            if memory.may_touch(editor, (*effect, own), Touch::Write, &location) {
                // A call, or the start of a lifetime, may be what makes the bytes readable.
                own.as_ref()?;
                is_overwritten = true;
            }
        }
        for succ in succs {
            blocks.extend((!blocks.contains(succ)).then_some(succ));
        }
        next += 1;
    }
    Some(NewLoad::OnEdge { is_overwritten })
}

fn speculated(
    editor: &Editor,
    memory: &Memory,
    location: &Location,
    pred: Block,
) -> Option<NewLoad> {
    let address = &location.address;
    let by_object = memory
        .always_readable(editor, location)
        .map(|align| (Pointer::Base(address.base), address.offset, align));
    let by_access = || {
        let (access, distance, align) = memory.witness(editor, location, editor.end_of(pred))?;
        Some((Pointer::Of(*editor[access].args.last()?), distance, align))
    };
    by_object
        .or_else(by_access)
        .map(|(pointer, offset, align)| NewLoad::Speculated(pointer, offset, align))
}

fn carry_out(editor: &mut Editor, load: Value, plan: &Plan) -> Option<()> {
    let (ty, home) = (editor[load].ty, editor[load].block?);
    let mut defined = Vec::new();
    for &(block, source) in &plan.sources {
        defined.push((block, bytes_of(editor, source, load, editor.end_of(block))?));
    }
    for &(pred, new) in &plan.loads {
        let value = add_load(editor, load, [pred, plan.join], new)?;
        defined.push((editor[value].block?, value));
    }
    let mut updater = SsaUpdater::new(ty, load);
    defined.iter().for_each(|&(block, value)| updater.define(block, value));
    let value = updater.value_at_start(editor, home)?;
    editor.replace(load, value);
    defined.into_iter().for_each(|(_, value)| editor.remove_if_unused(value));
    Some(())
}

fn add_load(
    editor: &mut Editor,
    load: Value,
    [pred, join]: [Block; 2],
    new: NewLoad,
) -> Option<Value> {
    let old = editor[load].clone();
    let NewLoad::Speculated(pointer, offset, align) = new else {
        let at = place_on_edge(editor, pred, join)?;
        let pointer = translated(editor, old.args[0], join, at, MAX_DEPTH)?;
        // The load may have passed the declaration of its scopes.
        let attributes =
            old.attributes.filter(|it| it.tags.scopes.is_none() && it.tags.noalias.is_none());
        // Its promises say nothing of what the bytes held before a store.
        let attributes =
            attributes.filter(|_| matches!(new, NewLoad::OnEdge { is_overwritten: false }));
        return editor.insert(
            Inst { attributes, ..Inst::new(old.op, old.ty, Flags::NONE, &[pointer]) },
            load,
            at,
        );
    };
    let (at, ty) = (editor.end_of(pred), editor[old.args[0]].ty);
    editor[editor.terminator(pred)].op.is_terminator().then_some(())?;
    let mut pointer = match pointer {
        Pointer::Of(pointer) | Pointer::Base(Base::Value(pointer)) => pointer,
        Pointer::Base(Base::Variable(id)) => editor.constant(Op::Constant(id), ty),
    };
    if offset != 0 {
        let bits = ty.lane_bits();
        let offset = editor.constant(Op::int(offset as u128 & mask(bits)), Type::int(bits));
        pointer = editor.add(Op::Gep(GepId::BYTES), ty, &[pointer, offset], load, at)?;
    }
    let (wanted, size) = (old.op.as_access()?.align, size_in_memory(old.ty) as u32);
    let align = u32::try_from(align).map_or(wanted, |sure| sure.min(wanted));
    (align == wanted || editor.traits.target.can_load(size, align)).then_some(())?;
    let op = Op::Effect(EffectOp::Load(Access { align, ..Access::default() }));
    editor.add(op, old.ty, &[pointer], load, at)
}

/// What a value of the join, or below it, is on the edge from the block of `at`.
fn translated(
    editor: &mut Editor,
    value: Value,
    join: Block,
    at: Position,
    depth: u32,
) -> Option<Value> {
    let inst = editor[value].clone();
    match inst.block {
        Some(block) if block == join && inst.op == Op::Phi => editor.incoming(value, at.block),
        Some(block) if editor.cfg().dominates(join, block) => {
            (editor.is_speculatable(value) && !matches!(inst.op, Op::Phi | Op::Freeze))
                .then_some(())?;
            let operand = |&arg: &Value| translated(editor, arg, join, at, depth.checked_sub(1)?);
            let args = inst.args.iter().map(operand).collect::<Option<Args>>()?;
            editor.insert(Inst::new(inst.op, inst.ty, inst.flags, &args), value, at)
        }
        _ => Some(value),
    }
}

/// What the load would read of the source.
fn bytes_of(
    editor: &mut Editor,
    Source { access, offset }: Source,
    load: Value,
    at: Position,
) -> Option<Value> {
    let mut value = if editor.is_plain_store(access) { editor[access].args[0] } else { access };
    let (from, to) = (editor[value].ty, editor[load].ty);
    if to.total_bits() < from.total_bits() {
        let below = 8 * offset as u32;
        let shift = if editor.traits.big_endian {
            from.total_bits() - to.total_bits() - below
        } else {
            below
        };
        if shift > 0 {
            let shift = editor.constant(Op::int(shift.into()), from);
            value = editor.add(Op::LShr, from, &[value, shift], load, at)?;
        }
        value = editor.add(Op::Trunc, Type::int(to.total_bits()), &[value], load, at)?;
    }
    if editor[value].ty == to {
        Some(value)
    } else {
        editor.add(Op::Bitcast, to, &[value], load, at)
    }
}
