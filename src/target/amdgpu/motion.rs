//! Where the back end's own passes leave each op: out of loops if it can be, then as late as it can be.

use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashSet;

use super::kernel::Kernel;
use crate::ir::{Block, Editor, Effect, MAX_LOOPS_CROSSED, Op, Type, Value};

pub struct Motion {
    homes: IndexVec<Value, Block>,
    /// The instructions of each block, in order.
    pub members: IndexVec<Block, Vec<Value>>,
}

impl Motion {
    pub fn new(editor: &Editor) -> Self {
        let (cfg, schedule) = (editor.cfg(), editor.schedule());
        let mut homes: IndexVec<Value, Block> =
            editor.values.iter().map(|inst| inst.block.unwrap_or(Block::ENTRY)).collect();
        let moves = |&&value: &&Value| editor.is_speculatable(value) && editor[value].op != Op::Phi;
        for &value in schedule.iter().filter(moves) {
            let mut crossings = MAX_LOOPS_CROSSED.take(0..);
            while let Some(header) = cfg.loop_of(homes[value])
                && crossings.next().is_some()
                && !editor[value].args.iter().any(|&arg| cfg.loop_contains(header, homes[arg]))
                && let Some(before) = cfg.idom(header)
            {
                homes[value] = before;
            }
        }
        for &value in schedule.iter().rev().filter(moves) {
            let home = homes[value];
            let read_in = |(user, slot): (Value, usize)| match editor[user].op {
                Op::Phi => editor.use_position(user, slot).block,
                _ => homes[user],
            };
            if editor.users(value).iter().any(|&u| homes[u] == home && editor[u].op != Op::Phi) {
                continue;
            }
            let readers = editor.uses(value).into_iter().map(read_in);
            let mut late = readers.reduce(|a, b| cfg.common_dominator(a, b)).unwrap_or(home);
            let mut crossings = MAX_LOOPS_CROSSED.take(0..);
            while cfg.strictly_dominates(home, late)
                && let Some(header) = cfg.loop_of(late).filter(|&it| Some(it) != cfg.loop_of(home))
            {
                late = match cfg.loop_of(home) {
                    _ if crossings.next().is_none() => home,
                    Some(own) if cfg.loop_contains(header, home) => cfg
                        .nearest_dominator(late, |above| {
                            cfg.loop_contains(own, above) || cfg.dominates(above, home)
                        }),
                    _ => cfg.idom(header).unwrap_or(home),
                };
            }
            if cfg.dominates(home, late) {
                homes[value] = late;
            }
        }
        let mut members: IndexVec<Block, _> = index_vec![Vec::new(); editor.blocks.len()];
        schedule.iter().for_each(|&value| members[homes[value]].push(value));
        for (block, members) in members.iter_mut_enumerated().filter(|entry| entry.1.len() > 1) {
            let terminator = editor.terminator(block);
            members.sort_by_key(|&value| (editor[value].op != Op::Phi, value == terminator));
        }
        Self { homes, members }
    }

    /// The scheduler starts the loads between two writes together, so that they wait together.
    pub fn start_loads_early(&mut self, editor: &Editor, gpu: &Kernel) {
        let is_query = |value: Value| {
            let is_plain = |it: &Effect| it.intrinsic.is_some() && !it.attributes.convergent;
            editor[value].ty != Type::VOID && editor.effect(value).is_some_and(is_plain)
        };
        let reads = |value: Value| {
            editor.is_plain_load(value) || (!editor[value].args.is_empty() && is_query(value))
        };
        let is_barrier = |&value: &Value| {
            editor[value].op == Op::Phi
                || !(editor.is_speculatable(value)
                    || editor.is_plain_load(value)
                    || is_query(value))
        };
        let mut is_early = FxHashSet::default();
        for region in self.members.iter_mut().flat_map(|block| block.split_mut(is_barrier)) {
            let mut in_flight = 0;
            for &load in region.iter().filter(|&&value| reads(value)) {
                let vgprs = gpu.divergence.vgprs(editor, load);
                in_flight += vgprs;
                if vgprs > 0 && in_flight <= gpu.spec.limits.loads_in_flight {
                    is_early.insert(load);
                }
            }
            if is_early.len() > 1 {
                for &value in region.iter().rev() {
                    if is_early.contains(&value) {
                        is_early.extend(editor[value].args.iter().copied());
                    }
                }
                region.sort_by_cached_key(|value| !is_early.contains(value));
            }
            is_early.clear();
        }
    }

    /// Whether the value was there when this was made.
    pub fn knows(&self, value: Value) -> bool {
        value.index() < self.homes.len()
    }

    pub fn home(&self, value: Value) -> Block {
        self.homes[value]
    }
}
