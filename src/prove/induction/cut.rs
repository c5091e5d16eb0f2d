//! Cuts a function's loops, and lists its events.
//!
//! The back edges of each loop go to a new block that ends the run, and whose phis hold the values
//! for the next trip. All returns go to one block likewise.

use index_vec::{IndexVec, index_vec};
use itertools::{Either, Itertools};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{
    Args, Block, BlockData, Cfg, Described, EffectKind, Flags, Function, Inst, Metadata, Op, Type,
    Value,
};
use crate::prove::Stop;
use crate::prove::flow::maybe_undef;
use crate::prove::graph::reachable;

/// Something that both sides must do at the same time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// Reaching this loop header from outside.
    Enter(Block),
    /// Going back to this loop header.
    Repeat(Block),
    /// An effect, or the return.
    Effect(Value),
}

impl Event {
    pub fn value(self) -> Option<Value> {
        if let Self::Effect(value) = self { Some(value) } else { None }
    }
}

/// The place in a block just before an event, or after its last.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Gap {
    pub block: Block,
    pub event: usize,
}

/// A freeze in the source that takes the value of the condition of the target's branch at `fork`.
#[derive(Clone, Copy)]
pub struct Oracle {
    pub value: Value,
    pub fork: Block,
}

/// How the source's loops, by their headers, go with the target's.
#[derive(Default)]
pub struct LoopPlan {
    pub partners: FxHashMap<Block, Block>,
    pub oracles: Vec<Oracle>,
    /// They have no partners, since they are never entered, or since they end and have no effects.
    pub unreached: Vec<Block>,
    pub deleted: Vec<Block>,
}

pub struct Cut {
    pub subject: Described,
    /// It has no cycles.
    pub cfg: Cfg,
    /// The control flow before the cut.
    pub loops: Cfg,
    /// For each loop header, the block that its back edges go to.
    pub latches: FxHashMap<Block, Block>,
    /// For each phi of a header, the latch's phi that holds its next value.
    pub next_values: FxHashMap<Value, Value>,
    /// Each event with its block, in an order that every run respects.
    pub events: Vec<(Block, Event)>,
    /// The places in `events` of each block's.
    pub events_of: IndexVec<Block, std::ops::Range<usize>>,
    /// The values of the uncut function that may be undef.
    pub maybe_undef: FxHashSet<Value>,
    pub plan: LoopPlan,
    original_blocks: usize,
}

impl Cut {
    pub fn new(subject: &Described, strict_undef: bool) -> Result<Self, Stop> {
        let loops = Cfg::new(&subject.function);
        if loops.irreducible {
            return Err(Stop::Unknown("a loop has more than one entry".into()));
        }
        let original_blocks = subject.function.blocks.len();
        let maybe_undef = maybe_undef(subject, strict_undef);
        let mut subject = subject.clone();
        replace_invariant_phis(&mut subject.function, &loops, &maybe_undef);
        let headers = loops.order.iter().filter(|&&block| loops.is_cycle_entry(block));
        let latches: FxHashMap<Block, Block> = headers
            .map(|&header| (header, cut_loop(&mut subject.function, &loops, header)))
            .collect();
        merge_returns(&mut subject.function);
        subject.values.resize(subject.function.values.len(), Default::default());
        let (function, cfg) = (&subject.function, Cfg::new(&subject.function));
        let headers: FxHashMap<Block, Block> =
            latches.iter().map(|(&header, &latch)| (latch, header)).collect();
        let (mut events, mut events_of) = (Vec::new(), index_vec![0..0; function.blocks.len()]);
        for &block in &cfg.order {
            let first = events.len();
            events.extend(latches.contains_key(&block).then_some((block, Event::Enter(block))));
            events.extend(headers.get(&block).map(|&header| (block, Event::Repeat(header))));
            let effects = function[block].insts.iter().filter(|&&value| is_event(function, value));
            events.extend(effects.map(|&value| (block, Event::Effect(value))));
            events_of[block] = first..events.len();
        }
        let pairs =
            latches.iter().map(|(&header, &latch)| function.phis(header).zip(function.phis(latch)));
        let next_values = pairs.flatten().collect();
        Ok(Self {
            subject,
            cfg,
            loops,
            latches,
            next_values,
            events,
            events_of,
            maybe_undef,
            plan: LoopPlan::default(),
            original_blocks,
        })
    }

    pub fn start_of(&self, block: Block) -> Gap {
        Gap { block, event: self.events_of[block].start }
    }

    pub fn end_of(&self, block: Block) -> Gap {
        Gap { block, event: self.events_of[block].end }
    }

    pub fn gap_before(&self, event: usize) -> Gap {
        Gap { block: self.events[event].0, event }
    }

    /// Follows all paths from a gap, past the events that `passes`. Returns those, and the others that it meets.
    pub fn events_from(
        &self,
        gap: Gap,
        is_forward: bool,
        passes: impl Fn(usize) -> bool,
    ) -> (Vec<usize>, Vec<usize>) {
        let (mut passed, mut met) = (Vec::new(), Vec::new());
        let (mut work, mut seen) = (vec![gap], FxHashSet::default());
        while let Some(Gap { block, event }) = work.pop() {
            let (all, data) = (&self.events_of[block], &self.subject.function[block]);
            let events = match is_forward {
                true => Either::Left(event..all.end),
                false => Either::Right((all.start..event).rev()),
            };
            let mut events = events.peekable();
            passed.extend(events.peeking_take_while(|&event| passes(event)));
            if let Some(event) = events.next() {
                met.push(event);
                continue;
            }
            let onward = if is_forward { &data.succs } else { &data.preds };
            let onward = onward.iter().filter(|&&it| seen.insert(it));
            work.extend(
                onward.map(|&it| if is_forward { self.start_of(it) } else { self.end_of(it) }),
            );
        }
        (passed, met)
    }

    /// Whether no path goes through both blocks.
    pub fn are_exclusive(&self, a: Block, b: Block) -> bool {
        let (first, last) = if self.cfg.rank(a) < self.cfg.rank(b) { (a, b) } else { (b, a) };
        let onward = |block: Block| {
            let succs = self.subject.function[block].succs.iter().copied();
            succs.filter(|&it| self.cfg.rank(it) <= self.cfg.rank(last))
        };
        !reachable([first], onward).contains(&last)
    }

    /// The headers of the loops around any block, innermost first.
    pub fn loops_around(&self, block: Block) -> impl Iterator<Item = Block> {
        self.in_uncut(block).into_iter().flat_map(|block| self.loops.loops_around(block))
    }

    pub fn is_within(&self, header: Block, block: Block) -> bool {
        self.in_uncut(block).is_some_and(|block| self.loops.loop_contains(header, block))
    }

    pub fn is_innermost(&self, header: Block) -> bool {
        self.loops
            .loop_blocks(header)
            .iter()
            .all(|&block| self.loops.loop_of(block) == Some(header))
    }

    /// Whether a loop has no events but those of loops.
    pub fn has_only_loop_events(&self, header: Block) -> bool {
        let mut events =
            self.loops.loop_blocks(header).iter().flat_map(|&it| self.events_of[it].clone());
        events.all(|event| self.events[event].1.value().is_none())
    }

    /// Whether an event enters or repeats a loop that the target has deleted.
    pub fn is_of_deleted_loop(&self, event: usize) -> bool {
        matches!(self.events[event].1, Event::Enter(it) | Event::Repeat(it) if self.plan.deleted.contains(&it))
    }

    pub fn is_oracle(&self, value: Value) -> bool {
        self.plan.oracles.iter().any(|oracle| oracle.value == value)
    }

    /// The block itself, or the header of a latch.
    fn in_uncut(&self, block: Block) -> Option<Block> {
        match self.events_of[block].clone().next().map(|event| self.events[event].1) {
            Some(Event::Repeat(header)) => Some(header),
            _ => self.is_original(block).then_some(block),
        }
    }

    pub fn is_plain_store(&self, event: usize) -> bool {
        self.events[event].1.value().is_some_and(|value| self.plain_type(value).is_some())
    }

    pub fn plain_type(&self, value: Value) -> Option<Type> {
        plain_type(&self.subject.function, value)
    }

    /// What the metadata of each of a loop's back edges says.
    pub fn loop_properties(&self, header: Block) -> Vec<&[Metadata]> {
        let function = &self.subject.function;
        let ends = function[self.latches[&header]].preds.iter().map(|&it| function.terminator(it));
        ends.map(|branch| &self.subject.values[branch].loop_properties[..]).collect()
    }

    /// Whether the uncut function has a block.
    pub fn is_original(&self, block: Block) -> bool {
        block.index() < self.original_blocks
    }

    /// The header of the innermost loop around an instruction of the uncut function.
    pub fn loop_of(&self, value: Value) -> Option<Block> {
        self.loops.loop_of(self.subject.function[value].block?)
    }
}

/// The type of a plain load or store, if its lanes are of whole bytes.
fn plain_type(function: &Function, value: Value) -> Option<Type> {
    function.plain_access(value).filter(|ty| ty.lane_bits().is_multiple_of(8))
}

pub fn is_plain_load(function: &Function, value: Value) -> bool {
    function.is_plain_load(value) && plain_type(function, value).is_some()
}

/// A plain `assume` is no event, since it only makes some runs undefined. Nor is a plain load.
pub fn is_event(function: &Function, value: Value) -> bool {
    matches!(function[value].op, Op::Effect(_) | Op::Return)
        && !function.is_plain_assume(value)
        && !is_plain_load(function, value)
}

/// Whether the program may stop at an event, so that what is undefined after it excuses nothing before.
pub fn may_not_go_on(subject: &Described, event: Value) -> bool {
    use EffectKind::*;
    match subject.function.effect_kind(event) {
        Some(Call | Invoke) => !subject.call_returns(event),
        Some(Assume | Marker) => false,
        Some(_) => !subject.function.transfers_execution(event),
        None => true,
    }
}

/// Replaces each loop-invariant header phi among `candidates` by its first value. Those are the phis
/// that may be undef, for which no invariant can state that they do not change.
fn replace_invariant_phis(function: &mut Function, loops: &Cfg, candidates: &FxHashSet<Value>) {
    for &header in loops.order.iter().filter(|&&block| loops.is_cycle_entry(block)) {
        let phis: Vec<Value> = function.phis(header).filter(|it| candidates.contains(it)).collect();
        for phi in phis {
            let (mut work, mut seen, mut inputs) = (vec![phi], FxHashSet::default(), Vec::new());
            while let Some(value) = work.pop() {
                let Inst { op, flags, block, args, .. } = &function[value];
                let is_inside = block.is_some_and(|block| loops.loop_contains(header, block));
                match *op == Op::Phi && flags.is_empty() && is_inside {
                    _ if !seen.insert(value) => {}
                    true => work.extend(args),
                    false => inputs.push(value),
                }
            }
            if let [first] = inputs[..] {
                let args = function.values.iter_mut().flat_map(|inst| &mut inst.args);
                args.filter(|arg| **arg == phi).for_each(|arg| *arg = first);
            }
        }
    }
}

pub fn append(function: &mut Function, block: Block, op: Op, ty: Type, args: &[Value]) -> Value {
    let value = function.push(Inst { block: Some(block), ..Inst::new(op, ty, Flags::NONE, args) });
    function[block].insts.push(value);
    value
}

fn cut_loop(function: &mut Function, loops: &Cfg, header: Block) -> Block {
    let preds = function[header].preds.clone();
    let is_back = |pred: &Block| loops.dominates(header, *pred);
    let (back, forward): (Vec<Block>, _) = preds.iter().copied().partition(is_back);
    let latch = function.blocks.push(BlockData { preds: back.clone(), ..BlockData::default() });
    function[header].preds = forward;
    for pred in back {
        let succs = function[pred].succs.iter_mut();
        succs.filter(|succ| **succ == header).for_each(|succ| *succ = latch);
    }
    for phi in function.phis(header).collect::<Vec<_>>() {
        let Inst { ty, args, .. } = function[phi].clone();
        let along = |back: bool| -> Args {
            args.iter().zip(&preds).filter(|it| is_back(it.1) == back).map(|it| *it.0).collect()
        };
        function[phi].args = along(false);
        append(function, latch, Op::Phi, ty, &along(true));
    }
    append(function, latch, Op::Jump, Type::VOID, &[]);
    latch
}

fn merge_returns(function: &mut Function) {
    let returns = |&block: &Block| function[function.terminator(block)].op == Op::Return;
    let returning: Vec<Block> = function.live_blocks().filter(returns).collect();
    if returning.len() < 2 {
        return;
    }
    let exit = function.blocks.push(BlockData { preds: returning.clone(), ..BlockData::default() });
    let mut results = Vec::new();
    for block in returning {
        let terminator = function.terminator(block);
        results.extend(std::mem::take(&mut function[terminator].args));
        function[terminator].op = Op::Jump;
        function[block].succs = vec![exit];
    }
    let ty = results.first().map(|&result| function[result].ty);
    let result = ty.map(|ty| append(function, exit, Op::Phi, ty, &results));
    append(function, exit, Op::Return, Type::VOID, result.as_slice());
}
