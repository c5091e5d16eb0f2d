//! Moves freezes toward what may be poison, so that the next round can rewrite the ops above them.
//!
//! ```text
//! %a = add nsw i32 %x, 1  ->  %g = freeze i32 %x
//! %f = freeze i32 %a          %f = add i32 %g, 1
//! ```

use rustc_hash::FxHashSet;

use crate::analysis::facts::{self, FactTable, Facts};
use crate::edit::{Bar, Transaction};
use crate::ir::{Editor, Flags, Inst, Limit, Op, PureId, Value};
use crate::passes::{Context, Freezes, Pass};
use crate::rules::RuleId;

const PUSH_FREEZE: RuleId = RuleId { name: "push-freeze", family: "freeze" };

/// A freeze moves through at most this many ops in one round.
const MAX_STEPS: Limit = Limit::new("freeze-steps", 8);

pub struct PushFreezes;

impl Pass for PushFreezes {
    fn name_and_rules(&self) -> (&'static str, &'static [RuleId]) {
        ("push-freezes", &[PUSH_FREEZE])
    }

    fn run(&self, transaction: &mut Transaction, context: &Context) {
        let freely = match context.freezes {
            Freezes::Push => false,
            Freezes::PushFreely => true,
            _ => return,
        };
        let editor = &transaction.editor;
        let freezes = editor.schedule().into_iter().filter(|&value| editor[value].op == Op::Freeze);
        let mut work: Vec<(Value, usize)> = freezes.map(|freeze| (freeze, 1)).collect();
        let mut defined = FxHashSet::default();
        while let Some((freeze, step)) = work.pop() {
            let (mut pushed, operand) = (Vec::new(), transaction.editor[freeze].args[0]);
            let edit = |editor: &mut Editor| {
                push(editor, context.facts, &defined, freeze, freely).map(|new| pushed = new)
            };
            if MAX_STEPS.allows(step) && transaction.attempt_with(PUSH_FREEZE, Bar::Forced, edit) {
                defined.insert(operand);
                work.extend(pushed.into_iter().map(|freeze| (freeze, step + 1)));
            }
        }
    }
}

/// Makes the operand of a freeze well defined, and returns the freezes that this takes. With `freely`,
/// it also goes through an op with several users, or several operands that may be poison, and round
/// a loop. Earlier pushes have made the values of `defined` so.
fn push(
    editor: &mut Editor,
    facts: &FactTable,
    defined: &FxHashSet<Value>,
    freeze: Value,
    freely: bool,
) -> Option<Vec<Value>> {
    editor[freeze].block?;
    let value = editor[freeze].args[0];
    let inst = editor[value].clone();
    let known = |arg: Value| {
        let Inst { op, ty, .. } = editor[arg];
        let known = if op.is_constant() {
            Some(Facts::of_constant(op, ty, &editor.tables))
        } else {
            facts.get(arg).copied()
        };
        // Once frozen, what may be poison may have any bits.
        let is_frozen = op == Op::Freeze || defined.contains(&arg);
        known.filter(Facts::is_well_defined).unwrap_or(Facts {
            not_poison: is_frozen,
            not_undef: is_frozen,
            ..Facts::unknown(Facts::width_of(ty))
        })
    };
    let operands: Vec<Facts> = inst.args.iter().map(|&arg| known(arg)).collect();
    let is_cycle = inst.op == Op::Phi && editor.cfg().is_cycle_entry(inst.block?);
    if !editor.is_live(value)
        || !editor.is_speculatable(value)
        || inst.attributes.is_some()
        || (is_cycle && !freely)
        || inst.op == Op::Freeze
    {
        return None;
    }
    if makes_poison(editor, &inst, &operands) || !(freely || editor.users(value).len() == 1) {
        return None;
    }
    let doubtful: Vec<usize> = (0..operands.len())
        .filter(|&slot| !operands[slot].is_well_defined() && is_read(editor, &inst, slot))
        .collect();
    let is_single = doubtful
        .iter()
        .all(|&slot| inst.op != Op::Phi && inst.args[slot] == inst.args[doubtful[0]])
        || doubtful.len() == 1;
    if !(is_single || freely) {
        return None;
    }
    let mut pushed: Vec<Value> = Vec::new();
    for slot in doubtful {
        let (arg, at) = (inst.args[slot], editor.use_position(value, slot));
        let frozen = match pushed
            .iter()
            .find(|&&earlier| editor[earlier].args[0] == arg && editor.is_available(earlier, at))
        {
            Some(&earlier) => earlier,
            None => editor.add(Op::Freeze, editor[arg].ty, &[arg], freeze, at)?,
        };
        pushed.push(frozen);
        editor.set_operand(value, slot, frozen);
    }
    editor.set_flags(value, inst.flags & (Flags::FAST_MATH - Flags::NNAN - Flags::NINF));
    editor.replace(freeze, value);
    Some(pushed)
}

/// Whether the op can be poison although its flags are gone and its operands are not.
fn makes_poison(editor: &Editor, inst: &Inst, operands: &[Facts]) -> bool {
    match inst.op {
        Op::ExtractElement | Op::InsertElement => {
            operands[operands.len() - 1].umax() >= editor[inst.args[0]].ty.lanes.into()
        }
        Op::Pure(id) if id.index() >= PureId::KNOWN.len() => {
            !editor.tables.pure_ops[id.index()].lanewise
        }
        op => facts::may_create_poison(op, Flags::NONE, Facts::width_of(inst.ty), operands),
    }
}

/// A shuffle may take no lane from one of its operands.
fn is_read(editor: &Editor, inst: &Inst, slot: usize) -> bool {
    let Op::Shuffle(mask) = inst.op else { return true };
    let lanes = editor[inst.args[0]].ty.lane_count();
    mask.iter().flatten().any(|lane| (lane / lanes) as usize == slot)
}
