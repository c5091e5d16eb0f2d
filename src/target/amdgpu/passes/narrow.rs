//! Computes in 32 bits what is known to fit in them, since 64 take a pair of registers.
//!
//! ```text
//! %w = zext i16 %x to i64  ->  %w = zext i16 %x to i32
//! %m = mul i64 %w, %w          %n = mul i32 %w, %w
//!                              %m = zext i32 %n to i64
//! ```

use crate::analysis::facts::FactTable;
use crate::edit::{Bar, Transaction};
use crate::ir::{Args, Editor, Inst, Limit, Op, Position, Type, Value};
use crate::passes::{Context, Pass};
use crate::rules::RuleId;

const NARROW_WIDE: RuleId = RuleId { name: "narrow-wide", family: "gpu" };

const NARROW: Type = Type::int(32);
const WIDE: Type = Type::int(64);
/// The most ops that are narrowed in one edit.
const MAX_TREE: Limit = Limit::new("narrowed-ops", 32);

pub struct Narrow;

impl Pass for Narrow {
    fn name_and_rules(&self) -> (&'static str, &'static [RuleId]) {
        ("narrow", &[NARROW_WIDE])
    }

    fn run(&self, transaction: &mut Transaction, context: &Context) {
        if has_wide_values(&transaction.editor) {
            let known = transaction.facts(context.undef);
            transaction.attempt_together(NARROW_WIDE, Bar::Rewrite, |it| narrow_trees(it, &known));
        }
    }
}

pub(super) fn has_wide_values(editor: &Editor) -> bool {
    editor.values.iter().any(|inst| inst.ty.int_width() == Some(64))
}

fn narrow_trees(transaction: &mut Transaction, known: &FactTable) {
    for root in transaction.editor.schedule().into_iter().rev() {
        let editor = &transaction.editor;
        if !editor.is_live(root) || widening(editor, known, root).is_none() {
            continue;
        }
        // One op alone seldom pays: the conversions around it go only with its neighbours.
        let (mut tree, mut next) = (vec![root], 0);
        while let Some(&value) = tree.get(next).filter(|_| MAX_TREE.allows(tree.len() + 1)) {
            for arg in transaction.editor[value].args.clone() {
                if transaction.editor[arg].ty == WIDE
                    && widening(&transaction.editor, known, arg).is_some()
                    && !tree.contains(&arg)
                    && transaction.may_replace(arg)
                {
                    tree.push(arg);
                }
            }
            next += 1;
        }
        let editor = &transaction.editor;
        let place = |&value: &Value| editor.position(value);
        tree.sort_by_key(|value| (editor.cfg().rank(place(value).block), place(value).order));
        let plan: Vec<(Value, Op)> = tree
            .into_iter()
            .filter_map(|value| Some((value, widening(editor, known, value)?)))
            .collect();
        transaction.attempt(NARROW_WIDE, |editor| {
            plan.into_iter().try_for_each(|(value, extend)| narrow(editor, value, extend))
        });
    }
}

/// The extension that gives the op's result from the same op on 32 bits, if there is one.
fn widening(editor: &Editor, known: &FactTable, value: Value) -> Option<Op> {
    use Op::*;
    let inst = &editor[value];
    (editor[*inst.args.last()?].ty == WIDE && editor.is_speculatable(value)).then_some(())?;
    let fits = |value: Value, extend: Op| {
        known.get(value).is_some_and(|facts| match extend {
            ZExt => u32::try_from(facts.umax()).is_ok(),
            _ => i32::try_from(facts.smin()).is_ok() && i32::try_from(facts.smax()).is_ok(),
        })
    };
    let operands_fit = |extend: Op| inst.args.iter().all(|&arg| fits(arg, extend));
    let shifts_little = || known.get(inst.args[1].index()).is_some_and(|facts| facts.umax() < 32);
    [ZExt, SExt].into_iter().find(|&extend| match (inst.op, extend) {
        // The low half of these depends on the low halves alone.
        (Add | Sub | Mul | And | Or | Xor | Select, _) => fits(value, extend),
        (Shl, _) => fits(value, extend) && shifts_little(),
        (LShr, ZExt) | (AShr, SExt) => operands_fit(extend) && shifts_little(),
        (UDiv | URem, ZExt) | (UMin | UMax, _) | (SMin | SMax, SExt) => operands_fit(extend),
        (ICmp(pred), _) => (extend == SExt || !pred.is_signed()) && operands_fit(extend),
        _ => false,
    })
}

fn narrow(editor: &mut Editor, value: Value, extend: Op) -> Option<()> {
    let Inst { op, ty, args, .. } = editor[value].clone();
    let at = editor.position(value);
    let args: Args =
        args.into_iter().map(|arg| low_half(editor, arg, at)).collect::<Option<_>>()?;
    let mut add = |op, ty, args: &[Value]| editor.add(op, ty, args, value, at);
    let result = if ty == WIDE {
        add(op, NARROW, &args).and_then(|low| add(extend, WIDE, &[low]))
    } else {
        add(op, ty, &args)
    };
    editor.replace(value, result?);
    Some(())
}

/// A value that is not 64 bits wide, such as a select's condition, stands for itself.
pub(super) fn low_half(editor: &mut Editor, value: Value, at: Position) -> Option<Value> {
    let inst = &editor[value];
    let (op, source) = match (inst.op, &inst.args[..]) {
        _ if inst.ty != WIDE => return Some(value),
        (Op::Int(bits), _) => {
            return Some(editor.constant(Op::int(bits.get() & 0xffff_ffff), NARROW));
        }
        (Op::ZExt | Op::SExt, &[source]) if editor[source].ty == NARROW => return Some(source),
        (Op::ZExt | Op::SExt, &[source]) if editor[source].ty.lane_bits() < 32 => (inst.op, source),
        _ => (Op::Trunc, value),
    };
    editor.add(op, NARROW, &[source], value, at)
}
