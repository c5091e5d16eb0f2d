//! Global value numbering (GVN): an op that a like one dominates is not computed again.
//!
//! ```text
//! %a = add nsw i32 %x, %y  ->  %a = add i32 %x, %y
//! %b = add i32 %y, %x
//! ```

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use crate::edit::Transaction;
use crate::ir::{Block, Editor, Limit, Op, Type, Value};
use crate::passes::{Context, Pass};
use crate::rules::RuleId;

const REUSE: RuleId = RuleId { name: "reuse", family: "placement" };
pub const TWIN_PHI: RuleId = RuleId { name: "twin-phi", family: "phi" };

/// Only the latest like ops are looked at.
const MAX_CANDIDATES: Limit = Limit::new("gvn-candidates", 8);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Operand {
    Value(Value),
    Constant(Op, Type),
}

/// What an instruction computes, flags aside.
#[derive(PartialEq, Eq, Hash)]
pub struct Expression {
    op: Op,
    ty: Type,
    operands: SmallVec<[Operand; 3]>,
    /// Phis of different blocks choose by different edges.
    join: Option<Block>,
}

impl Expression {
    /// A small key for tables. Two expressions may share one.
    pub fn digest(&self) -> u64 {
        FxBuildHasher.hash_one(self)
    }

    /// `None` for what cannot stand for another instruction.
    pub fn of(editor: &Editor, value: Value) -> Option<Self> {
        let inst = &editor[value];
        if !editor.is_live(value)
            || editor.has_side_effects(value)
            || editor.is_plain_load(value)
            || inst.has_attributes(|it| it.make_poison())
        {
            return None;
        }
        let operand = |&arg: &Value| {
            if editor[arg].op.is_constant() {
                Operand::Constant(editor[arg].op, editor[arg].ty)
            } else {
                Operand::Value(arg)
            }
        };
        let (mut op, mut operands): (_, SmallVec<[Operand; 3]>) =
            (inst.op, inst.args.iter().map(operand).collect());
        if (op.is_commutative() || matches!(op, Op::ICmp(_))) && operands[0] > operands[1] {
            operands.swap(0, 1);
            op = if let Op::ICmp(pred) = op { Op::ICmp(pred.swapped()) } else { op };
        }
        Some(Self { op, ty: inst.ty, operands, join: inst.block.filter(|_| op == Op::Phi) })
    }
}

/// `kept` takes over from `twin`, with only the promises that both make.
pub fn absorb(editor: &mut Editor, kept: Value, twin: Value) {
    editor.set_flags(kept, editor[kept].flags & editor[twin].flags);
    editor.replace(twin, kept);
}

pub struct Gvn;

impl Pass for Gvn {
    fn name_and_rules(&self) -> (&'static str, &'static [RuleId]) {
        ("gvn", &[REUSE, TWIN_PHI])
    }

    fn run(&self, transaction: &mut Transaction, context: &Context) {
        let schedule = context.schedule(&transaction.editor);
        let mut earlier: FxHashMap<u64, SmallVec<[Value; 2]>> =
            FxHashMap::with_capacity_and_hasher(schedule.len(), FxBuildHasher);
        for value in schedule {
            let editor = &transaction.editor;
            let Some(expression) =
                Expression::of(editor, value).filter(|_| !transaction.pricer().is_ephemeral(value))
            else {
                continue;
            };
            let twins = earlier.entry(expression.digest()).or_default();
            let is_phi = editor[value].op == Op::Phi;
            let covers = |twin: &Value| {
                Expression::of(editor, *twin).as_ref() == Some(&expression)
                    && (is_phi || editor.is_available(*twin, editor.position(value)))
            };
            let rule = if is_phi { TWIN_PHI } else { REUSE };
            let above = MAX_CANDIDATES.take(twins.iter().rev()).copied().find(covers);
            let absorbed = above.is_some_and(|twin| {
                transaction.attempt(rule, |editor| {
                    absorb(editor, twin, value);
                    Some(())
                })
            });
            if !absorbed {
                twins.push(value);
            }
        }
    }
}
