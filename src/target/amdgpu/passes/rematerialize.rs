//! Rematerialization: cheap values are computed again after the peak, so that only what they derive
//! from lives across it. That includes a load, if nothing has written its bytes meanwhile.
//!
//! The back end would merge a plain copy with the original. So the new ops start from an
//! `Op::Copy`, which it does not look through and which leaves no code.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::analysis::{Divergence, Location, Memory};
use crate::cost::price_of;
use crate::edit::{Bar, Transaction};
use crate::ir::{Block, Editor, Inst, Limit, Op, Position, Type, Value};
use crate::passes::{Context, Pass};
use crate::rules::RuleId;
use crate::target::amdgpu::kernel::Kernel;
use crate::target::amdgpu::motion::Motion;
use crate::target::amdgpu::pressure::Peak;

const RECOMPUTE: RuleId = RuleId { name: "recompute", family: "gpu" };
/// It starts again from the new peak this often.
const MAX_PEAKS: Limit = Limit::new("rematerialized-peaks", 4);
/// A value is computed again by at most this many ops.
const MAX_STEPS: usize = 3;
/// And in at most this many blocks.
const MAX_BLOCKS: usize = 2;

/// A value, then each one's only operand in a vector register.
type Chain = SmallVec<[Value; MAX_STEPS + 1]>;

pub struct Rematerialize;

impl Pass for Rematerialize {
    fn name_and_rules(&self) -> (&'static str, &'static [RuleId]) {
        ("rematerialize", &[RECOMPUTE])
    }

    fn run(&self, transaction: &mut Transaction, _: &Context) {
        for _ in MAX_PEAKS.take(0..) {
            let (Kernel { spec, divergence, .. }, peak) = Kernel::of(transaction);
            // Computing again surely costs instructions, while the peak is often a register off.
            let doubted = if transaction.is_forced { 0 } else { spec.limits.recompute_doubt };
            let bar = Bar::Doubted(price_of(doubted as f32 * spec.weights.vgpr));
            let mut peak = Peak::clone(&peak);
            peak.live.retain(|_| transaction.judge.includes());
            let edit = |editor: &mut Editor| recompute_after(editor, &divergence, &peak, doubted);
            if !transaction.attempt_together(RECOMPUTE, bar, |it| {
                _ = it.attempt_with(RECOMPUTE, Bar::Forced, edit)
            }) {
                return;
            }
        }
    }
}

/// Does nothing unless that may free more than `doubted` registers.
fn recompute_after(
    editor: &mut Editor,
    divergence: &Divergence,
    peak: &Peak,
    doubted: u32,
) -> Option<()> {
    let (_, peak_block) = peak.at?;
    let motion = Motion::new(editor);
    let is_live: FxHashSet<Value> = peak.live.iter().map(|entry| entry.0).collect();
    // By the value that they start from: the chains, and the registers that they would free.
    let mut families: FxHashMap<Value, Vec<(Chain, u32)>> = FxHashMap::default();
    for &(value, vgprs) in &peak.live {
        if late_uses(editor, &motion, value, peak_block).is_none() {
            continue;
        }
        let chain = chain_from(editor, divergence, value);
        for (at, &base) in chain.iter().enumerate().skip(1) {
            if editor[base].ty == Type::int(32) {
                families.entry(base).or_default().push((chain[..at].into(), vgprs));
            }
        }
    }
    let gain = |base: Value, chains: &[(Chain, u32)]| {
        let freed: u32 = chains.iter().map(|entry| entry.1).sum();
        freed.saturating_sub((!is_live.contains(&base)).into())
    };
    let mut families: Vec<_> = families.into_iter().collect();
    if families.iter().map(|(base, chains)| gain(*base, chains)).sum::<u32>() <= doubted {
        return None;
    }
    families.sort_by_key(|(base, chains)| (std::cmp::Reverse(gain(*base, chains)), *base));
    let memory = Memory::new(editor);
    let mut taken = FxHashSet::default();
    for (base, mut chains) in families {
        chains.retain(|(chain, _)| !taken.contains(&chain[0]));
        if gain(base, &chains) == 0 || !taken.insert(base) {
            continue;
        }
        for (chain, _) in chains {
            taken.insert(chain[0]);
            let length = editor.journal().len();
            if recompute(editor, &motion, &memory, &chain, base, peak_block).is_none() {
                editor.undo_to(length);
            }
        }
    }
    Some(())
}

fn chain_from(editor: &Editor, divergence: &Divergence, value: Value) -> Chain {
    use Op::*;
    let source = |&value: &Value| {
        let inst = &editor[value];
        let is_cheap = matches!(inst.op, Add | Sub | And | Or | Xor | ZExt | SExt | Gep(_))
            || matches!(inst.op, Trunc | UiToFp | SiToFp)
            || editor.is_plain_load(value)
            || inst.op.is_shift()
            || inst.op.is_min_max();
        let mut held = inst.args.iter().filter(|&&arg| divergence.vgprs(editor, arg) > 0);
        let (first, second) = (held.next(), held.next());
        first.copied().filter(|_| is_cheap && second.is_none() && editor.is_live(value))
    };
    std::iter::successors(Some(value), source).take(MAX_STEPS + 1).collect()
}

/// The uses after the peak, by their block. `None` if there are none, or some that keep it live anyway.
fn late_uses(
    editor: &Editor,
    motion: &Motion,
    value: Value,
    peak: Block,
) -> Option<Vec<(Block, Value, usize)>> {
    let mut late = Vec::new();
    for (user, slot) in editor.uses(value) {
        let block = editor.use_position(user, slot).block;
        let home = if editor[user].op == Op::Phi { block } else { motion.home(user) };
        if editor.cfg().rank(home) > editor.cfg().rank(peak) {
            late.push((block, user, slot));
        }
    }
    late.sort_unstable();
    let blocks = late.chunk_by(|a, b| a.0 == b.0).count();
    (1..=MAX_BLOCKS).contains(&blocks).then_some(late)
}

fn recompute(
    editor: &mut Editor,
    motion: &Motion,
    memory: &Memory,
    chain: &[Value],
    base: Value,
    peak: Block,
) -> Option<()> {
    let value = chain[0];
    // The users of a value that is itself being copied are not known to `motion`.
    editor.users(value).iter().all(|&user| motion.knows(user)).then_some(())?;
    for uses in late_uses(editor, motion, value, peak)?.chunk_by(|a, b| a.0 == b.0) {
        let at = editor.before_uses(value, uses[0].0);
        let is_repeatable = |&step: &Value| {
            !editor.is_plain_load(step)
                || memory.is_unchanged(
                    editor,
                    &Location::of(editor, step),
                    editor.position(step),
                    at,
                ) && editor.cfg().loop_left(at.block, editor.position(step).block).is_none()
        };
        chain.iter().all(|step| editor.is_live(*step) && is_repeatable(step)).then_some(())?;
        let (mut old, mut new) = (base, hidden(editor, base, at)?);
        for &step in chain.iter().rev() {
            let Inst { op, ty, flags, mut args, .. } = editor[step].clone();
            args.iter_mut().filter(|arg| **arg == old).for_each(|arg| *arg = new);

            (old, new) = (step, editor.insert(Inst::new(op, ty, flags, &args), step, at)?);
        }
        uses.iter().for_each(|&(_, user, slot)| editor.set_operand(user, slot, new));
    }
    Some(())
}

/// On another target a freeze stands in, so that the pass can be tried on code that runs there.
fn hidden(editor: &mut Editor, value: Value, at: Position) -> Option<Value> {
    let ty = editor[value].ty;
    let op = if editor.can_select(Op::Copy, ty, ty) { Op::Copy } else { Op::Freeze };
    editor.add(op, ty, &[value], value, at)
}
