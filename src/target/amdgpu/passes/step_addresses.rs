//! Strength reduction of addresses whose index is a 32-bit counter.
//!
//! ```text
//! loop: %k = add nsw i32 (mul nsw %i, %width), %x  ->  loop: %p = phi ptr [%first, %entry], [%next, %loop]
//!       %p = getelementptr float, ptr %in, (sext %k)         %next = getelementptr i8, ptr %p, i64 %pitch
//! ```
//!
//! The back end keeps such an index in 32 bits, and extends, scales and adds it on each trip. That takes
//! the index, a pair of registers, and often one for the base. A pointer that steps takes only the pair.

use std::collections::BTreeMap;

use crate::analysis::facts::FactTable;
use crate::analysis::recurrences::Recurrences;
use crate::analysis::{Address, Base};
use crate::edit::Transaction;
use crate::ir::eval::{mask, signed};
use crate::ir::{Block, Editor, GepId, Limit, Op, Position, Type, Value};
use crate::passes::{Context, Pass};
use crate::rules::RuleId;
use crate::target::amdgpu::kernel::Kernel;
use crate::target::amdgpu::lines::Line;

const STEP_ADDRESS: RuleId = RuleId { name: "step-address", family: "gpu" };
/// Each loop is a trial that prices the whole function. This many instructions are priced at most.
const TRIAL_FUEL: Limit = Limit::new("stepped-address-work", 4000);

const WIDE: Type = Type::int(64);

pub struct StepAddresses;

impl Pass for StepAddresses {
    fn name_and_rules(&self) -> (&'static str, &'static [RuleId]) {
        ("step-addresses", &[STEP_ADDRESS])
    }

    fn run(&self, transaction: &mut Transaction, context: &Context) {
        let (cfg, mut trials) = (transaction.editor.cfg(), 0);
        let is_header = |&block: &Block| cfg.loop_of(block) == Some(block) && !cfg.irreducible;
        let headers: Vec<Block> = cfg.order.iter().rev().copied().filter(is_header).collect();
        let fuel = TRIAL_FUEL.shared_by(transaction.editor.values.len());
        for header in headers {
            let (kernel, _) = Kernel::of(transaction);
            let mut streams = streams(&transaction.editor, &kernel, header);
            streams.retain(|_, _| transaction.judge.includes());
            trials += usize::from(!streams.is_empty());
            if streams.is_empty() || !fuel.allows(trials) {
                continue;
            }
            let known = transaction.facts(context.undef);
            transaction.attempt_whole(STEP_ADDRESS, |editor| {
                streams.iter().try_for_each(|(address, accesses)| {
                    step(editor, &known, header, address, accesses)
                })?;
                editor.remove_dead_code();
                Some(())
            });
        }
    }
}

/// The accesses of a loop that would gain, each with its offset, by the rest of their address.
type Streams = BTreeMap<Address, Vec<(Value, i64)>>;

fn streams(editor: &Editor, kernel: &Kernel, header: Block) -> Streams {
    let (cfg, mut streams) = (editor.cfg(), Streams::new());
    let recurrences = &Recurrences { header, all: Vec::new() };
    for access in cfg.own_blocks(header).flat_map(|block| editor.members(block)) {
        let Some(&pointer) = editor.plain_access(access).and(editor[access].args.last()) else {
            continue;
        };
        let address = Address::of(editor, pointer);
        let mut lines = address
            .indices
            .iter()
            .map(|(index, _)| Line::of(editor, header, index.value, index.is_signed));
        let is_narrow =
            |value: Value| editor[value].ty != WIDE && recurrences.varies(editor, value);
        let gains = address.bits == 64
            && kernel.divergence.is_divergent(editor, pointer)
            && matches!(address.base, Base::Value(base) if !recurrences.varies(editor, base))
            && address.indices.iter().any(|(index, _)| is_narrow(index.value))
            && lines.all(|line| line.is_some());
        if gains {
            let offset = address.offset;
            streams.entry(Address { offset: 0, ..address }).or_default().push((access, offset));
        }
    }
    streams
}

/// Computes lines above their loop.
struct Preheader<'a> {
    editor: &'a mut Editor,
    known: &'a FactTable,
    origin: Value,
    at: Position,
}

impl Preheader<'_> {
    fn constant(&mut self, number: i128) -> Value {
        self.editor.constant(Op::int(number as u128 & mask(64)), WIDE)
    }

    fn apply(&mut self, op: Op, a: Value, b: Value) -> Option<Value> {
        match (op, self.editor.int(a), self.editor.int(b)) {
            (Op::Add | Op::Sub | Op::Shl, _, Some(0)) | (Op::Mul, _, Some(1)) => Some(a),
            (Op::Mul | Op::Shl, Some(0), _) => Some(a),
            (Op::Add, Some(0), _) | (Op::Mul, Some(1), _) => Some(b),
            (Op::Mul, Some(a), Some(b)) => Some(self.constant(a.wrapping_mul(b) as i128)),
            (Op::Mul, _, Some(factor)) if factor.is_power_of_two() => {
                let amount = self.constant(factor.ilog2().into());
                self.apply(Op::Shl, a, amount)
            }
            _ => self.editor.add(op, WIDE, &[a, b], self.origin, self.at),
        }
    }

    fn extended(&mut self, value: Value, is_signed: bool) -> Option<Value> {
        let ty = self.editor[value].ty;
        match self.editor.int(value) {
            Some(bits) if is_signed => Some(self.constant(signed(bits, ty.lane_bits()))),
            Some(bits) => Some(self.constant(bits as i128)),
            None if ty == WIDE => Some(value),
            None => {
                let op = if is_signed { Op::SExt } else { Op::ZExt };
                self.editor.add(op, WIDE, &[value], self.origin, self.at)
            }
        }
    }

    /// The first value, and the step.
    fn build(&mut self, line: &Line) -> Option<[Value; 2]> {
        Some(match line {
            &Line::Fixed(value, is_signed) => [self.extended(value, is_signed)?, self.constant(0)],
            Line::Counter(parts) => [self.build(&parts[0])?[0], self.build(&parts[1])?[0]],
            Line::Op(op, parts) => {
                let (a, mut b) = (self.build(&parts[0])?, self.build(&parts[1])?);
                if let (Op::Mul | Op::Shl, &Line::Fixed(factor, _)) = (op, &parts[1]) {
                    // Both read the factor.
                    let is_defined = self.editor.int(factor).is_some()
                        || self.known.get(factor).is_some_and(|it| it.not_undef);
                    b = [if is_defined { b[0] } else { self.editor.freeze(b[0], self.at)? }; 2];
                }
                [self.apply(*op, a[0], b[0])?, self.apply(*op, a[1], b[1])?]
            }
        })
    }
}

fn step(
    editor: &mut Editor,
    known: &FactTable,
    header: Block,
    address: &Address,
    accesses: &[(Value, i64)],
) -> Option<()> {
    let (Base::Value(base), &(first, start)) = (address.base, accesses.first()?) else {
        return None;
    };
    let (origin, ty) = (*editor[first].args.last()?, editor[base].ty);
    let at = editor.end_of(editor.cfg().idom(header)?);
    let mut above = Preheader { editor, known, origin, at };
    let mut sums = [above.constant(start.into()), above.constant(0)];
    for &(index, stride) in &address.indices {
        let line = Line::of(above.editor, header, index.value, index.is_signed)?;
        let stride = above.constant(stride.into());
        for (sum, part) in sums.iter_mut().zip(above.build(&line)?) {
            let bytes = above.apply(Op::Mul, part, stride)?;
            *sum = above.apply(Op::Add, bytes, *sum)?;
        }
    }
    let (gep, preds) = (Op::Gep(GepId::BYTES), editor[header].preds.clone());
    let entry = editor.add(gep, ty, &[base, sums[0]], origin, at)?;
    let phi = editor.add(Op::Phi, ty, &vec![entry; preds.len()], origin, editor.end_of(header))?;
    for (access, offset) in accesses.iter().map(|it| (it.0, it.1.wrapping_sub(start))) {
        let bytes = editor.constant(Op::int(offset as u64 as u128), WIDE);
        let pointer = match offset {
            0 => phi,
            _ => editor.add(gep, ty, &[phi, bytes], origin, editor.position(access))?,
        };
        editor.set_operand(access, editor[access].args.len() - 1, pointer);
    }
    for (slot, pred) in preds.into_iter().enumerate() {
        if editor.cfg().loop_contains(header, pred) {
            let next = editor.add(gep, ty, &[phi, sums[1]], origin, editor.end_of(pred))?;
            editor.set_operand(phi, slot, next);
        }
    }
    Some(())
}
