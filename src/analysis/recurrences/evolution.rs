//! The phis of a loop that step evenly, and the values that are affine in them.

use super::sum::Sum;
use crate::ir::eval::signed;
use crate::ir::{Block, Editor, Flags, Limit, Op, Value};

/// So many phis of a header are looked at, and a header may have so many predecessors.
const PHIS: Limit = Limit::new("recurrences", 32);

/// A value that is `start + k * step` on trip `k` of a loop, counted from zero, unless it is poison.
/// Both sums are of values from outside the loop.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Evolution {
    pub start: Sum,
    pub step: Sum,
}

/// A header phi, integer or pointer, that gains the same amount on every trip.
#[derive(Clone, Debug)]
pub struct Recurrence {
    pub phi: Value,
    /// What it takes on entry, and on each back edge.
    pub start: Value,
    pub next: Value,
    /// In bytes, for a pointer.
    pub step: Sum,
    /// `NUW` and `NSW` say that `next` is poison once it passes the end of the unsigned or signed
    /// numbers. A constant step goes up or down by its sign. With `NUW`, any other goes up.
    pub no_wrap: Flags,
}

/// The recurrences of one loop. They hold until an edit changes the loop.
#[derive(Clone, Debug)]
pub struct Recurrences {
    pub header: Block,
    pub all: Vec<Recurrence>,
}

impl Recurrences {
    pub fn of(editor: &Editor, header: Block) -> Self {
        let mut this = Self { header, all: Vec::new() };
        this.all = this.phis(editor).filter_map(|phi| this.recognize(editor, phi)).collect();
        this
    }

    /// The first phis of the header, recurrences or not.
    pub fn phis<'a>(&self, editor: &'a Editor) -> impl Iterator<Item = Value> + use<'a> {
        PHIS.take(editor.phis_now(self.header))
    }

    pub fn get(&self, phi: Value) -> Option<&Recurrence> {
        self.all.iter().find(|it| it.phi == phi)
    }

    /// Whether the value is defined in the loop.
    pub fn varies(&self, editor: &Editor, value: Value) -> bool {
        editor[value].block.is_some_and(|block| editor.cfg().loop_contains(self.header, block))
    }

    /// The one value that a phi of the header takes on entry, and the one on all back edges.
    pub fn inputs(&self, editor: &Editor, phi: Value) -> Option<[Value; 2]> {
        let mut inputs = [None; 2];
        PHIS.allows(editor[phi].args.len()).then_some(())?;
        for (&pred, &arg) in editor[self.header].preds.iter().zip(&editor[phi].args) {
            let is_latch = editor.cfg().loop_contains(self.header, pred);
            editor.same(*inputs[usize::from(is_latch)].get_or_insert(arg), arg).then_some(())?;
        }
        Some([inputs[0]?, inputs[1]?])
    }

    /// The value as a sum of what the loop's sums are made of.
    pub fn sum(&self, editor: &Editor, value: Value) -> Option<Sum> {
        let ty = editor[value].ty;
        ((ty.is_int() || ty.is_ptr()) && !ty.is_vector())
            .then(|| Sum::of(editor, value, |op| self.varies(editor, op)))
    }

    fn recognize(&self, editor: &Editor, phi: Value) -> Option<Recurrence> {
        let [start, next] = self.inputs(editor, phi)?;
        let step = self.sum(editor, next)?.minus(&Sum::of(editor, phi, |_| false));
        step.terms.iter().all(|term| !self.varies(editor, term.0)).then_some(())?;
        let inst = &editor[next];
        let rises = step.as_constant().map(|step_by| signed(step_by, step.width) >= 0);
        let unless = |is_wrong: bool, flag| if is_wrong { Flags::NONE } else { flag };
        let no_wrap = match inst.op {
            Op::Add if inst.args.contains(&phi) => {
                inst.flags & (Flags::NSW | unless(rises == Some(false), Flags::NUW))
            }
            Op::Sub if inst.args[0] == phi && rises == Some(false) => {
                // The least signed number is its own negation.
                let is_least = step.times(2).constant == 0;
                inst.flags & (Flags::NUW | unless(is_least, Flags::NSW))
            }
            Op::Gep(_) if inst.args[0] == phi => {
                let is_signed = inst.flags.intersects(Flags::NSW | Flags::INBOUNDS);
                let is_unsigned = inst.flags.contains(Flags::NUW) && rises != Some(false);
                unless(!(is_unsigned || (is_signed && rises.is_some())), Flags::NUW)
            }
            _ => Flags::NONE,
        };
        Some(Recurrence { phi, start, next, step, no_wrap })
    }

    /// Of a value that is affine in the recurrences. One from outside the loop has the step zero.
    pub fn evolution(&self, editor: &Editor, value: Value) -> Option<Evolution> {
        let mut start = self.sum(editor, value)?;
        let mut step = Sum::constant(0, start.width);
        for (term, factor) in start.terms.clone() {
            if self.varies(editor, term) {
                let recurrence = self.get(term).filter(|it| it.step.width >= step.width)?;
                let [now, first] =
                    [term, recurrence.start].map(|it| Sum::of(editor, it, |_| false));
                start = start.plus(&first.minus(&now), factor);
                step = step.plus(&recurrence.step, factor);
            }
        }
        Some(Evolution { start, step })
    }
}
