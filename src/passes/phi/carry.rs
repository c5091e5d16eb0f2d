//! Carries round a loop what is computed from a phi that seldom changes, such as the best length so
//! far. It is then computed only where that changes: partial redundancy elimination over the back edge.
//!
//! ```text
//! loop:   %best = phi [%a, %entry], [%kept, %latch]   ->  loop:   %end = phi [gep %p, %a], [%still, %latch]
//!         %end = gep %p, %best                            better: %new = gep %p, %length
//! latch:  %kept = phi [%best, %loop], [%length, %better]  latch:  %still = phi [%end, %loop], [%new, %better]
//! ```

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::cost::in_instructions;
use crate::edit::{Bar, Transaction};
use crate::ir::{Args, Editor, Inst, Limit, Op, Position, Value};
use crate::passes::{Context, Pass};
use crate::rules::RuleId;

const CARRY_OP: RuleId = RuleId { name: "carry-op", family: "loops" };

const MAX_PHIS: Limit = Limit::new("carried-phis", 8);
/// A phi with more users or operands stays as it is.
const MAX_FAN: Limit = Limit::new("carried-fan", 24);
const MAX_OPS: usize = 4;
/// The instructions that each trip must save, since the value takes a register round the loop.
const LEAST_GAIN: f32 = 0.2;

pub struct CarryOps;

struct Carried<'a> {
    /// A header's phi, and then those of its loop that hand it round.
    web: &'a [Value],
    /// The first reads the header's phi, and each other the one before it.
    ops: &'a [Value],
}

impl Pass for CarryOps {
    fn name_and_rules(&self) -> (&'static str, &'static [RuleId]) {
        ("carry-ops", &[CARRY_OP])
    }

    fn run(&self, transaction: &mut Transaction, _: &Context) {
        transaction.mark();
        let (editor, cfg) = (&transaction.editor, transaction.editor.cfg());
        if transaction.pricer().frequencies().is_none() || cfg.irreducible {
            return;
        }
        let headers = cfg.order.iter().filter(|&&it| cfg.loop_of(it) == Some(it));
        for phi in headers.flat_map(|&header| editor.phis_now(header)).collect_vec() {
            let Some(web) = &web(&transaction.editor, phi) else { continue };
            for user in transaction.editor.users(phi).iter().copied().sorted().dedup().collect_vec()
            {
                transaction.mark();
                let ops = chain(&transaction.editor, phi, user);
                let ways = (1..=ops.len()).map(|length| Carried { web, ops: &ops[..length] });
                let best =
                    ways.map(|it| (it.gain(transaction), it)).max_by(|a, b| a.0.total_cmp(&b.0));
                if let Some((gain, carried)) = best
                    && (gain > LEAST_GAIN || transaction.judge.is_chaotic())
                {
                    transaction
                        .attempt_with(CARRY_OP, Bar::Round, |editor| carried.carry_out(editor));
                }
            }
        }
    }
}

/// `None` unless some way round the loop leaves the phi as it is.
fn web(editor: &Editor, phi: Value) -> Option<Vec<Value>> {
    let header = editor[phi].block?;
    let is_inner = |value: Value| {
        let is_own = |it| it != header && editor.cfg().loop_of(it) == Some(header);
        editor[value].op == Op::Phi && editor[value].block.is_some_and(is_own)
    };
    let (mut web, mut next) = (vec![phi], 0);
    while let Some(&member) = web.get(next) {
        MAX_FAN.allows(editor[member].args.len().max(editor.users(member).len())).then_some(())?;
        for &arg in &editor[member].args {
            if is_inner(arg) && !web.contains(&arg) {
                MAX_PHIS.allows(web.len() + 1).then(|| web.push(arg))?
            }
        }
        next += 1;
    }
    web.iter().any(|&it| editor[it].args.contains(&phi)).then_some(web)
}

/// Ops of the loop from `first` on, of which each reads the last and else only what the loop leaves alone.
fn chain(editor: &Editor, phi: Value, first: Value) -> Vec<Value> {
    use Op::*;
    let (Some(header), cfg) = (editor[phi].block, editor.cfg()) else { return Vec::new() };
    let above = cfg.idom(header).map(|it| editor.end_of(it));
    let follows = |op: Value, last: Value| {
        let inst = &editor[op];
        let is_fixed =
            |&arg: &Value| arg == last || above.is_some_and(|it| editor.is_available(arg, it));
        matches!(
            inst.op,
            Add | Sub | Mul | Shl | LShr | AShr | And | Or | Xor | ZExt | SExt | Trunc | Gep(_)
        ) && !inst.ty.is_bool()
            && inst.block.is_some_and(|it| cfg.loop_contains(header, it))
            && inst.args.iter().all(is_fixed)
    };
    let next = |&last: &Value| {
        MAX_FAN.take(editor.users(last).iter().copied()).filter(|&it| follows(it, last)).min()
    };
    std::iter::successors(follows(first, phi).then_some(first), next).take(MAX_OPS).collect()
}

impl Carried<'_> {
    /// In instructions of one trip.
    fn gain(&self, transaction: &Transaction) -> f32 {
        let (editor, pricer) = (&transaction.editor, transaction.pricer());
        let price = |&op: &Value| in_instructions(transaction.price(op)) as f32;
        let (last, earlier) = self.ops.split_last().expect("there is an op");
        let dying = earlier.iter().rev().take_while(|&&op| editor.users(op).len() == 1);
        let saved: f32 = dying.chain([last]).map(price).sum();
        let each: f32 = self.ops.iter().map(|op| price(op) / pricer.unit(editor.home(*op))).sum();
        let edges = |&phi: &Value| editor[phi].args.iter().zip(&editor[editor.home(phi)].preds);
        let changes = self.web.iter().flat_map(edges).filter(|edge| !self.web.contains(edge.0));
        let added: f32 = changes.map(|(_, &pred)| each * pricer.unit(pred)).sum();
        (saved - added) / pricer.unit(editor.home(self.web[0]))
    }

    fn carry_out(&self, editor: &mut Editor) -> Option<()> {
        let last = *self.ops.last()?;
        let ty = editor[last].ty;
        let (poison, mut twins) = (editor.constant(Op::Poison, ty), FxHashMap::default());
        for &phi in self.web {
            let args = Args::from_elem(poison, editor[phi].args.len());
            twins.insert(phi, editor.add(Op::Phi, ty, &args, phi, editor.position(phi))?);
        }
        for &phi in self.web {
            for (slot, arg) in editor[phi].args.clone().into_iter().enumerate() {
                let at = editor.use_position(phi, slot);
                let value = twins.get(&arg).copied().or_else(|| self.compute(editor, arg, at))?;
                editor.set_operand(twins[&phi], slot, value);
            }
        }
        editor.replace(last, twins[&self.web[0]]);
        Some(())
    }

    /// The ops, with this value in place of the header's phi.
    fn compute(&self, editor: &mut Editor, mut value: Value, at: Position) -> Option<Value> {
        for (&op, &before) in self.ops.iter().zip(self.web[..1].iter().chain(self.ops)) {
            let inst = editor[op].clone();
            let args: Args =
                inst.args.iter().map(|&arg| if arg == before { value } else { arg }).collect();
            value = editor.insert(Inst::new(inst.op, inst.ty, inst.flags, &args), op, at)?;
        }
        Some(value)
    }
}
