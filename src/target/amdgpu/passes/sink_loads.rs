//! Moves a load from before the peak to its users after it, where its address takes fewer registers
//! than its result.
//!
//! The back end sinks a load only from a block to its own successor, and never past a loop or a join.

use rustc_hash::FxHashSet;

use crate::analysis::{Divergence, Location, Memory};
use crate::edit::Transaction;
use crate::ir::{Block, Editor, Limit, Op, Value};
use crate::passes::{Context, Pass};
use crate::rules::RuleId;
use crate::target::amdgpu::kernel::Kernel;
use crate::target::amdgpu::motion::Motion;
use crate::target::amdgpu::pressure::Peak;

const SINK_LOAD: RuleId = RuleId { name: "sink-load", family: "gpu" };
/// It starts again from the new peak this often.
const MAX_PEAKS: Limit = Limit::new("sunk-load-peaks", 4);
/// A load takes along at most this many ops.
const MAX_FOLLOWERS: Limit = Limit::new("sunk-load-users", 64);

pub struct SinkLoads;

impl Pass for SinkLoads {
    fn name_and_rules(&self) -> (&'static str, &'static [RuleId]) {
        ("sink-loads", &[SINK_LOAD])
    }

    fn run(&self, transaction: &mut Transaction, _: &Context) {
        for _ in MAX_PEAKS.take(0..) {
            let (Kernel { divergence, .. }, peak) = Kernel::of(transaction);
            if !transaction.attempt_whole(SINK_LOAD, |editor| sink_past(editor, &divergence, &peak))
            {
                return;
            }
        }
    }
}

fn sink_past(editor: &mut Editor, divergence: &Divergence, peak: &Peak) -> Option<()> {
    let (_, peak_block) = peak.at?;
    let is_live: FxHashSet<Value> = peak.live.iter().map(|entry| entry.0).collect();
    // An access holds a constant offset itself.
    let pointer = |load: Value| {
        let pointer = editor[load].args[0];
        editor.offset_base(pointer).unwrap_or(pointer)
    };
    let mut loads = peak.live.clone();
    loads.retain(|&(load, _)| editor.is_plain_load(load));
    let frees = |&&(load, _): &&(Value, u32)| {
        let freed = loads.iter().filter(|it| pointer(it.0) == pointer(load)).map(|it| it.1);
        is_live.contains(&pointer(load))
            || divergence.vgprs(editor, pointer(load)) < freed.sum::<u32>()
    };
    let loads: Vec<Value> = MAX_FOLLOWERS.take(&loads).filter(frees).map(|it| it.0).collect();
    (!loads.is_empty()).then_some(())?;
    let (motion, memory) = (Motion::new(editor), Memory::new(editor));
    for load in loads {
        let length = editor.journal().len();
        if sink(editor, &motion, &memory, load, peak_block).is_none() {
            editor.undo_to(length);
        }
    }
    Some(())
}

fn sink(
    editor: &mut Editor,
    motion: &Motion,
    memory: &Memory,
    load: Value,
    peak: Block,
) -> Option<()> {
    let (cfg, from) = (editor.cfg(), editor.position(load));
    let read_in = |(user, slot): (Value, usize)| match editor[user].op {
        Op::Phi => editor.use_position(user, slot).block,
        _ => motion.home(user),
    };
    let common =
        editor.uses(load).into_iter().map(read_in).reduce(|a, b| cfg.common_dominator(a, b))?;
    cfg.strictly_dominates(from.block, common).then_some(())?;
    let block = cfg.nearest_dominator(common, |it| cfg.loop_left(it, from.block).is_none());
    let is_past = cfg.rank(block) > cfg.rank(peak) && cfg.strictly_dominates(from.block, block);
    (is_past && !cfg.irreducible).then_some(())?;
    // The ops that read it above that block, and that the back end would sink there.
    let (mut followers, mut next) = (vec![load], 0);
    while let Some(&value) = followers.get(next) {
        for (user, slot) in editor.uses(value) {
            let is_below = cfg.dominates(block, editor.use_position(user, slot).block);
            if !is_below && !followers.contains(&user) {
                let is_movable = editor.is_speculatable(user)
                    && editor[user].op != Op::Phi
                    && cfg.dominates(editor.position(user).block, block)
                    && cfg.loop_left(block, editor.position(user).block).is_none();
                (is_movable && MAX_FOLLOWERS.allows(followers.len())).then_some(())?;
                followers.push(user);
            }
        }
        next += 1;
    }
    let readers = followers.iter().map(|&value| editor.before_uses(value, block));
    let to = readers.min_by_key(|at| at.order)?;
    memory.is_unchanged(editor, &Location::of(editor, load), from, to).then_some(())?;
    followers.sort_by_key(|&it| (cfg.rank(editor.position(it).block), editor.position(it).order));
    editor.move_effect(load, to)?;
    followers[1..].iter().try_for_each(|&value| editor.move_to(value, to))
}
