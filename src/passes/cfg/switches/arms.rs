//! Makes one arm of those that only bring a join values which follow from the switch's operand.

use itertools::Itertools;
use smallvec::SmallVec;

use super::cases::is_dead_end;
use crate::ir::eval::{mask, signed};
use crate::ir::{Args, Block, Editor, Flags, GepId, Inst, Op, Position, Type, Value};
use crate::passes::cfg::formula::{Formula, compute_table};

/// An arm may have this many instructions, and lead through this many blocks.
const ARM_SIZE: usize = 6;
const ARM_BLOCKS: usize = 3;
/// How many ops deep the arms' values are compared.
const DEPTH: u32 = 3;

/// A case, and what it gives the phis of the join that it comes to.
#[derive(Clone)]
struct Way {
    side: usize,
    case: u128,
    join: Block,
    /// The last block before the join.
    from: Block,
    inputs: Args,
}

/// A value for each case.
type Column = Vec<(u128, Value)>;

fn way(editor: &Editor, head: Block, side: usize) -> Option<Way> {
    let (mut from, mut join) = (head, editor[head].succs[side]);
    let mut through: SmallVec<[(Value, Value); 2]> = SmallVec::new();
    let input = |through: &[(Value, Value)], phi: Value, from: Block| {
        let value = editor.incoming(phi, from)?;
        Some(through.iter().find(|pair| pair.0 == value).map_or(value, |pair| pair.1))
    };
    for _ in 0..ARM_BLOCKS {
        let Some(next) = editor.jump_target(join).filter(|_| editor.size(join) <= ARM_SIZE) else {
            break;
        };
        // What the block defines must serve nothing beyond the next one's phis.
        let is_local = |&value: &Value| {
            let is_near =
                |&(user, slot): &(Value, usize)| editor.use_position(user, slot).block == join;
            editor[value].op == Op::Jump
                || editor.is_speculatable(value)
                    && editor.users(value).len() <= ARM_SIZE
                    && editor.uses(value).iter().all(is_near)
        };
        let members = editor.members(join);
        let is_own =
            editor[join].preds.len() == 1 || members.len() == editor.phis_now(join).count() + 1;
        let cfg = editor.cfg();
        if !is_own
            || editor[join].has_loop_hints
            || cfg.is_cycle_entry(join)
            || editor[next].preds.len() < 2
            || !members.iter().all(is_local)
        {
            break;
        }
        for phi in editor.phis_now(join) {
            through.push((phi, input(&through, phi, from)?));
        }
        (from, join) = (join, next);
    }
    let inputs =
        editor.phis_now(join).map(|phi| input(&through, phi, from)).collect::<Option<_>>()?;
    Some(Way { side, case: editor[head].cases[side - 1], join, from, inputs })
}

/// The most cases that come to one join by different edges, and whose values can be computed.
fn best_ways(editor: &Editor, head: Block) -> Option<Vec<Way>> {
    let mut ways: Vec<Way> =
        (1..editor[head].succs.len()).filter_map(|side| way(editor, head, side)).collect();
    ways.retain(|way| !is_dead_end(editor, way.join));
    ways.sort_by_key(|way| (way.join, way.case));
    let arms = |ways: &[Way]| ways.iter().map(|way| editor[head].succs[way.side]).unique().count();
    let fits = |ways: &[Way]| {
        arms(ways) > 1
            && (0..ways[0].inputs.len())
                .all(|slot| shape(editor, head, &column(ways, slot), DEPTH).is_some())
    };
    let of_join = |ways: &[Way]| {
        if arms(ways) < 2 || fits(ways) {
            return (arms(ways) > 1).then(|| ways.to_vec());
        }
        // Else those that are as far from their cases as one of them is.
        let distances = |way: &Way| -> Vec<(Option<u128>, Value)> {
            let distance = |&input: &Value| {
                editor
                    .int(input)
                    .map(|it| it.wrapping_sub(way.case) & mask(editor[input].ty.lane_bits()))
            };
            way.inputs.iter().map(|input| (distance(input), *input)).collect()
        };
        let follows = |model: &Way, way: &Way| {
            distances(model)
                .iter()
                .zip(distances(way))
                .all(|(a, b)| editor.same(a.1, b.1) || a.0.is_some() && a.0 == b.0)
        };
        let subsets = ways
            .iter()
            .take(4)
            .map(|model| ways.iter().filter(|way| follows(model, way)).cloned().collect_vec());
        subsets.filter(|subset| arms(subset) > 2 && fits(subset)).max_by_key(Vec::len)
    };
    ways.chunk_by(|a, b| a.join == b.join).filter_map(of_join).max_by_key(Vec::len)
}

fn column(ways: &[Way], slot: usize) -> Column {
    ways.iter().map(|way| (way.case, way.inputs[slot])).collect()
}

/// How a column follows from the operand.
enum Shape {
    Same(Value),
    Table(Vec<(u128, u128)>, Type),
    /// Bytes from one pointer.
    Offsets(Value, Vec<(u128, u128)>),
    /// An op that all arms have.
    Op(Inst, Vec<Shape>),
}

fn shape(editor: &Editor, head: Block, column: &Column, depth: u32) -> Option<Shape> {
    let (operand, end) = (editor[editor.terminator(head)].args[0], editor.end_of(head));
    let ty = editor[column[0].1].ty;
    // Any value may stand for poison, but poison may not stand for undef.
    let defined: Column =
        column.iter().copied().filter(|it| editor[it.1].op != Op::Poison).collect();
    let first = defined.first().unwrap_or(&column[0]).1;
    if defined.iter().all(|it| editor.same(it.1, first)) && editor.is_available(first, end) {
        return Some(Shape::Same(first));
    }
    let can_fit = |table: &[(u128, u128)], bits: u32| {
        table.iter().all(|it| it.1 == table[0].1)
            || Formula::fit(table, editor[operand].ty.lane_bits(), bits).is_some()
    };
    let number = |&(case, value): &(u128, Value)| match editor[value].op {
        _ if value == operand => Some((case, case)),
        Op::Undef => Some((case, case & mask(ty.lane_bits()))),
        op => Some((case, op.as_int()?)),
    };
    if ty.int_width().is_some_and(|bits| bits <= 64)
        && !ty.is_vector()
        && let Some(table) = defined.iter().map(number).collect::<Option<Vec<_>>>()
    {
        return can_fit(&table, ty.lane_bits()).then_some(Shape::Table(table, ty));
    }
    let place = |value: Value| match (editor[value].op, editor.offset_base(value)) {
        (Op::Gep(shape), Some(base)) => {
            let (shape, indices) = (&editor.tables.geps[shape], &editor[value].args[1..]);
            let step = |(stride, &index): (u64, &Value)| {
                (signed(editor.int(index).unwrap_or(0), editor[index].ty.lane_bits()) as u64)
                    .wrapping_mul(stride)
            };
            (
                base,
                shape
                    .strides()
                    .zip(indices)
                    .map(step)
                    .fold(shape.field_offset(), u64::wrapping_add),
            )
        }
        _ => (value, 0),
    };
    let base = place(first).0;
    if ty.is_ptr()
        && !ty.is_vector()
        && editor.is_available(base, end)
        && defined.iter().all(|it| editor.same(place(it.1).0, base))
    {
        let table = defined
            .iter()
            .map(|it| (it.0, u128::from(place(it.1).1) & mask(ty.lane_bits())))
            .collect_vec();
        return can_fit(&table, ty.lane_bits()).then_some(Shape::Offsets(base, table));
    }
    if let Some(shape) = with_identity(editor, head, &defined, depth) {
        return Some(shape);
    }
    let likes: Args = defined.iter().map(|it| it.1).collect();
    let inst = &editor[first];
    let is_op = editor.is_live(first)
        && editor.is_speculatable(first)
        && !matches!(inst.op, Op::Phi | Op::Freeze)
        && !inst.op.may_vary(inst.flags);
    (depth > 0 && is_op && likes.iter().all(|&like| editor.are_alike(first, like))).then_some(())?;
    let of_slot = |slot: usize| {
        let column = defined.iter().map(|it| (it.0, editor[it.1].args[slot])).collect();
        let shape = shape(editor, head, &column, depth - 1)?;
        let is_fixed = editor[inst.args[slot]].op.is_constant() && inst.op.is_division();
        (matches!(shape, Shape::Same(_)) || !is_fixed).then_some(shape)
    };
    let args = (0..inst.args.len()).map(of_slot).collect::<Option<_>>()?;
    Some(Shape::Op(Inst { attributes: None, ..editor.common_inst(&likes) }, args))
}

/// For an op with a constant, which some arm lacks since its constant would be zero.
fn with_identity(editor: &Editor, head: Block, column: &Column, depth: u32) -> Option<Shape> {
    use Op::*;
    let constant = |value: Value| {
        let is_plain = matches!(editor[value].op, Add | Or | Xor | Shl | LShr | AShr);
        is_plain.then(|| editor.int(editor[value].args[1]))?
    };
    let model = &editor[column.iter().find(|it| constant(it.1).is_some())?.1];
    (model.ty.lane_bits() <= 64 && !model.ty.is_vector()).then_some(())?;
    let split = |&(case, value): &(u128, Value)| match constant(value) {
        Some(number) if editor[value].op == model.op && value != model.args[0] => {
            ((case, editor[value].args[0]), (case, number))
        }
        _ => ((case, value), (case, 0)),
    };
    let (firsts, table): (Column, Vec<(u128, u128)>) = column.iter().map(split).unzip();
    table.iter().any(|it| it.1 == 0).then_some(())?;
    let operand = editor[editor.terminator(head)].args[0];
    Formula::fit(&table, editor[operand].ty.lane_bits(), model.ty.lane_bits())?;
    let args =
        vec![shape(editor, head, &firsts, depth.checked_sub(1)?)?, Shape::Table(table, model.ty)];
    Some(Shape::Op(Inst::new(model.op, model.ty, Flags::NONE, &[]), args))
}

fn build(editor: &mut Editor, shape: &Shape, switch: Value, at: Position) -> Option<Value> {
    let operand = editor[switch].args[0];
    match shape {
        Shape::Same(value) => Some(*value),
        Shape::Table(table, ty) => compute_table(editor, table, operand, *ty, switch, at),
        Shape::Offsets(base, table) => {
            let ty = editor[*base].ty;
            let bytes =
                compute_table(editor, table, operand, Type::int(ty.lane_bits()), switch, at)?;
            editor.insert(
                Inst::new(Op::Gep(GepId::BYTES), ty, Flags::NONE, &[*base, bytes]),
                switch,
                at,
            )
        }
        Shape::Op(inst, args) => {
            let args =
                args.iter().map(|arg| build(editor, arg, switch, at)).collect::<Option<_>>()?;
            editor.insert(Inst { args, ..inst.clone() }, switch, at)
        }
    }
}

pub fn may_unite(editor: &Editor, head: Block) -> bool {
    best_ways(editor, head).is_some()
}

pub fn unite(editor: &mut Editor, head: Block) -> Option<()> {
    let ways = best_ways(editor, head)?;
    let (switch, join) = (editor.terminator(head), ways[0].join);
    let shapes =
        (0..ways[0].inputs.len()).map(|slot| shape(editor, head, &column(&ways, slot), DEPTH));
    let shapes: Vec<Shape> = shapes.collect::<Option<_>>()?;
    // A way that closes a loop with metadata would be one latch more without it.
    (!ways.iter().any(|way| editor[way.from].has_loop_hints)).then_some(())?;
    let arm = editor.split_edge(head, ways[0].side)?;
    let end = editor.end_of(arm);
    let inputs: Args =
        shapes.iter().map(|shape| build(editor, shape, switch, end)).collect::<Option<_>>()?;
    editor.replace_branch(arm, switch, &[(join, inputs)], &[])?;
    ways[1..].iter().try_for_each(|way| editor.redirect_edge(head, way.side, arm, &[]))?;
    editor.remove_unreachable_blocks();
    editor.remove_lone_phis(join);
    Some(())
}

/// The most arms of one switch that start with like effects, if there are several.
pub fn like_arms(editor: &Editor, head: Block) -> Option<Vec<Block>> {
    let is_own = |&arm: &Block| {
        editor[arm].preds.len() == 1
            && arm != editor[head].succs[0]
            && editor.size(arm) <= 8 * ARM_SIZE
    };
    let first_effect = |arm: Block| {
        let first = editor.members(arm).into_iter().find(|&it| !editor.is_speculatable(it))?;
        editor.effect(first).map(|_| (arm, first))
    };
    let arms = editor[head].succs[1..].iter().copied().unique().filter(is_own);
    let arms: Vec<(Block, Value)> = arms.filter_map(first_effect).collect();
    let effects = |arm: Block| {
        editor.members(arm).into_iter().filter(|&it| editor.effect(it).is_some()).collect_vec()
    };
    let like = |&(model, first): &(Block, Value)| {
        let own = effects(model);
        let is_like = |&&(arm, other): &&(Block, Value)| {
            let is_like = |(&a, &b): (&Value, &Value)| {
                editor.are_alike(a, b)
                    && (!editor.is_call(a)
                        || editor.same(
                            editor[a].args[editor[a].args.len() - 1],
                            editor[b].args[editor[b].args.len() - 1],
                        ))
            };
            editor.are_alike(first, other)
                && editor[arm].succs == editor[model].succs
                && effects(arm).len() == own.len()
                && own.iter().zip(&effects(arm)).all(is_like)
        };
        arms.iter().filter(is_like).map(|entry| entry.0).collect_vec()
    };
    // Fewer would leave the switch as dear as it is.
    let is_most = |likes: &Vec<Block>| {
        likes.len() > 1 && likes.len() + 2 >= editor[head].succs[1..].iter().unique().count()
    };
    arms.iter().take(3).map(like).max_by_key(Vec::len).filter(is_most)
}
