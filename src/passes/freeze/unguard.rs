//! Drops a select that guards one value of an operand, where the other arm gives the same result for it.
//! That arm loses the flags that would make it poison there, and what it ignores there is frozen.
//!
//! ```text
//! %zero = icmp eq i32 %x, 0               ->  %f = freeze i32 %y
//! %m = mul i32 %x, %y                         %r = mul i32 %x, %f
//! %r = select i1 %zero, i32 0, i32 %m
//! ```

use smallvec::SmallVec;

use crate::edit::Transaction;
use crate::ir::eval::{compute, mask};
use crate::ir::{Editor, Flags, Inst, Op, Pred, Value};
use crate::passes::{Context, Pass};
use crate::rules::RuleId;

const DROP_GUARD: RuleId = RuleId { name: "drop-guard", family: "select" };

/// How many ops deep the arm is evaluated.
const DEPTH: u32 = 4;

pub struct DropGuards;

impl Pass for DropGuards {
    fn name_and_rules(&self) -> (&'static str, &'static [RuleId]) {
        ("drop-guards", &[DROP_GUARD])
    }

    fn run(&self, transaction: &mut Transaction, _: &Context) {
        let editor = &transaction.editor;
        let selects: Vec<Value> =
            editor.insts().filter(|&it| editor[it].op == Op::Select).collect();
        for select in selects {
            if let Some((slot, mends)) = plan(&transaction.editor, select) {
                transaction.attempt(DROP_GUARD, |editor| {
                    mends.into_iter().try_for_each(|mend| mend.apply(editor))?;
                    editor.replace(select, editor[select].args[slot]);
                    Some(())
                });
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Known {
    Int(u128),
    /// It is this value, and poison only if that is.
    Same(Value),
}

/// What an op of the arm needs, so as not to be poison at the guarded value. Operands come first.
struct Mend {
    value: Value,
    flags: Flags,
    frozen: Option<usize>,
}

impl Mend {
    fn apply(self, editor: &mut Editor) -> Option<()> {
        let (old, at) = (&editor[self.value], editor.position(self.value));
        let mut inst = Inst::new(old.op, old.ty, self.flags, &old.args);
        editor.is_live(self.value).then_some(())?;
        if let Some(slot) = self.frozen {
            inst.args[slot] = editor.freeze(inst.args[slot], at)?;
        }
        let new = editor.insert(inst, self.value, at)?;
        editor.replace(self.value, new);
        Some(())
    }
}

/// The slot of the arm that can stay alone, and what that takes.
fn plan(editor: &Editor, select: Value) -> Option<(usize, Vec<Mend>)> {
    let Inst { ty, ref args, .. } = editor[select];
    let test = &editor[args[0]];
    let slot = match test.op {
        _ if !editor.is_live(select) || !ty.is_int() || ty.lanes != test.ty.lanes => return None,
        Op::ICmp(Pred::Eq) => 2,
        Op::ICmp(Pred::Ne) => 1,
        _ => return None,
    };
    let (tested, bound, guarded) = (test.args[0], editor.int(test.args[1])?, args[3 - slot]);
    let mut evaluation = Evaluation { editor, tested, bound, mends: Vec::new() };
    let is_same = match evaluation.of(args[slot], DEPTH) {
        Known::Int(value) => editor.int(guarded) == Some(value) || editor[guarded].op.is_open(),
        Known::Same(value) => value == guarded,
    };
    is_same.then_some((slot, evaluation.mends))
}

struct Evaluation<'a> {
    editor: &'a Editor,
    tested: Value,
    bound: u128,
    mends: Vec<Mend>,
}

impl Evaluation<'_> {
    fn of(&mut self, value: Value, depth: u32) -> Known {
        let (editor, length) = (self.editor, self.mends.len());
        if let Some(known) = editor.int(value).or((value == self.tested).then_some(self.bound)) {
            return Known::Int(known);
        }
        let is_open = depth > 0 && editor.is_live(value) && editor.is_speculatable(value);
        is_open.then(|| self.of_op(value, depth - 1)).flatten().unwrap_or_else(|| {
            self.mends.truncate(length);
            Known::Same(value)
        })
    }

    fn of_op(&mut self, value: Value, depth: u32) -> Option<Known> {
        let (editor, inst) = (self.editor, &self.editor[value]);
        let width = inst.ty.int_width().filter(|_| inst.op.propagates_poison())?;
        let from = editor[inst.args[0]].ty.int_width()?;
        let args: SmallVec<[Known; 3]> = inst.args.iter().map(|&arg| self.of(arg, depth)).collect();
        let int = |known: &Known| if let Known::Int(it) = *known { Some(it) } else { None };
        let (mut flags, mut frozen, ones) = (inst.flags, None, mask(width));
        let result = if let Some(ints) = args.iter().map(int).collect::<Option<Vec<_>>>() {
            flags = flags
                .iter()
                .filter(|&it| compute(inst.op, it, &ints, from, width).is_some())
                .collect();
            Known::Int(compute(inst.op, flags, &ints, from, width)?)
        } else {
            let slot = args.iter().position(|it| int(it).is_some()).filter(|_| args.len() == 2)?;
            let is_either = inst.op.is_commutative();
            match (inst.op, int(&args[slot])?) {
                (Op::And | Op::Mul | Op::UMin, 0) | (Op::USubSat, 0) if is_either || slot == 0 => {
                    frozen = Some(1 - slot);
                    args[slot]
                }
                (Op::Or | Op::UMax | Op::UAddSat, it) if it == ones => {
                    (flags, frozen) = (Flags::NONE, Some(1 - slot));
                    args[slot]
                }
                (Op::Add | Op::Or | Op::Xor | Op::UMax, 0) => args[1 - slot],
                (Op::Sub | Op::Shl | Op::LShr | Op::AShr, 0) if slot == 1 => args[0],
                (Op::Mul, 1) if width > 1 => args[1 - slot],
                (Op::And | Op::UMin, it) if it == ones => args[1 - slot],
                _ => return None,
            }
        };
        let frozen = frozen.filter(|&slot| editor[inst.args[slot]].op != Op::Freeze);
        let is_mended = self.mends.iter().any(|mend| mend.value == value);
        if !is_mended && (flags != inst.flags || frozen.is_some() || inst.attributes.is_some()) {
            self.mends.push(Mend { value, flags, frozen });
        }
        Some(result)
    }
}
