//! Replaces like regions of the CFG by one, which each of their entries jumps to.
//!
//! What the instances differ in comes in through phis. Where they leave for different places, a
//! further phi says which one is running, and a switch on it goes on from there.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use super::blocks::weights;
use super::change::{Change, Position};
use super::ssa::SsaUpdater;
use super::state::{Editor, SPACING};
use crate::ir::{Args, Block, BlockData, Flags, Inst, Op, Type, Value};

/// With more targets, the switch gets a default that is unreachable, which spares its range check.
const COMPARED_TARGETS: usize = 4;
/// The greatest weight of a merged branch.
const WEIGHT_SCALE: f64 = (1 << 24) as f64;

/// A place that control passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Point {
    /// With the block's phis.
    Start(Block),
    /// An instruction that cannot be moved or repeated freely, with the others since the last point.
    Inst(Value),
}

/// One for each instance. A hole stands for an instance that does not care.
pub type Members = SmallVec<[Option<Value>; 4]>;

/// One value of the merged region.
pub struct Term {
    /// What it stands for.
    pub members: Members,
    pub kind: TermKind,
}

/// Numbers are those of steps and of terms.
pub enum TermKind {
    /// A value that is available above all instances.
    Same(Value),
    /// A phi at the entry.
    Parameter,
    /// That of a step's instruction.
    Result,
    /// Computed before the step `home`.
    Op { home: usize, args: Vec<usize> },
    /// Each input comes from a step that ends a block, or else from the entry.
    Phi { home: usize, inputs: Vec<(Option<usize>, usize)> },
}

pub enum Edge {
    /// To a step.
    Inner(usize),
    /// To a block that is the same for all instances, with a term for each of its phis.
    Direct(Vec<usize>),
    /// To one of [`Merger::dispatches`].
    Dispatch(usize),
}

/// Like points, one of each instance.
pub struct Step {
    pub points: Vec<Point>,
    /// Terms.
    pub operands: Vec<usize>,
    pub result: Option<usize>,
    /// One for each successor of a terminator; any other point has one.
    pub edges: Vec<Edge>,
}

/// A way out on which each instance goes on by itself.
pub struct Dispatch {
    /// A step and its edge that lead here.
    pub from: (usize, usize),
    /// For each instance, each value that is live there and no longer dominates its uses, with its term.
    pub live: Vec<Vec<(Value, usize)>>,
}

/// The first step is the entry, and each step comes after those that dominate it.
#[derive(Default)]
pub struct Merger {
    pub steps: Vec<Step>,
    pub terms: Vec<Term>,
    pub dispatches: Vec<Dispatch>,
    /// A parameter that is another integer for each instance. Without one, a dispatch gets its own.
    pub selector: Option<usize>,
    /// If the entries are loop headers, the terminator and its edge that come from outside to each.
    pub ways_in: Vec<(Value, usize)>,
    /// For each instance, its ops that depend on nothing in it, in order.
    pub invariants: Vec<Vec<Value>>,
}

/// The new blocks and values.
struct Built {
    entry: Block,
    /// Of each step.
    blocks: Vec<Block>,
    /// Of each term.
    values: Vec<Value>,
    selector: Option<Value>,
}

impl Editor {
    /// `flow` tells how often a block takes an edge, if the function has weights.
    ///
    /// With a dispatch, a path may seem to lead from one instance's entry to another's exit. The loops
    /// around the instances are then other loops, and so lose their metadata, as do those within.
    pub fn merge_regions(
        &mut self,
        merger: &Merger,
        flow: Option<&dyn Fn(Block, usize) -> f64>,
    ) -> Option<()> {
        let flows = flow.map(|flow| self.flows(merger, flow));
        let disturbed = self.disturbed_latches(merger);
        let targets = self.sparing_unused(|editor| {
            editor.reshape();
            disturbed.into_iter().try_for_each(|block| editor.drop_loop_hints(block))?;
            editor.rewire(merger, flows.as_deref())
        })?;
        self.remove_dead_code();
        for block in targets {
            self.remove_lone_phis(block);
            self.bypass(block);
        }
        Some(())
    }

    fn block_of(&self, point: Point) -> Block {
        match point {
            Point::Start(block) => block,
            Point::Inst(value) => self.position(value).block,
        }
    }

    fn ends_block(&self, point: Point) -> bool {
        matches!(point, Point::Inst(value) if self.is_terminator(value))
    }

    /// For each step and edge, how often each instance takes it.
    fn flows(&self, merger: &Merger, flow: &dyn Fn(Block, usize) -> f64) -> Vec<Vec<Vec<f64>>> {
        let of_point = |point: Point, side: usize| {
            let block = self.block_of(point);
            match self.ends_block(point) {
                true => flow(block, side),
                false => (0..self[block].succs.len().max(1)).map(|side| flow(block, side)).sum(),
            }
        };
        let of_step = |step: &Step| {
            let of_edge = |side| step.points.iter().map(|&point| of_point(point, side)).collect();
            (0..step.edges.len()).map(of_edge).collect()
        };
        merger.steps.iter().map(of_step).collect()
    }

    fn disturbed_latches(&self, merger: &Merger) -> Vec<Block> {
        let cfg = self.cfg();
        let entries = || merger.steps[0].points.iter().map(|&point| self.block_of(point));
        let is_disturbed = |&latch: &Block| {
            let mut headers = self[latch].succs.iter().filter(|&&it| cfg.dominates(it, latch));
            headers.clone().next().is_none()
                || headers.any(|&header| entries().any(|entry| cfg.loop_contains(header, entry)))
        };
        let has_cycles = !merger.dispatches.is_empty();
        let hinted = self.live_blocks().filter(|&block| has_cycles && self[block].has_loop_hints);
        // Those within the instances go anyway.
        let is_step = |&latch: &Block| {
            let end = Point::Inst(self.terminator(latch));
            merger.steps.iter().any(|step| step.points.contains(&end))
        };
        hinted.filter(is_disturbed).filter(|it| !is_step(it)).collect()
    }

    /// Returns the blocks that may have become needless.
    fn rewire(&mut self, merger: &Merger, flows: Option<&[Vec<Vec<f64>>]>) -> Option<Vec<Block>> {
        let preheaders = self.isolate(merger)?;
        let mut built = self.add_merged_blocks(merger, &preheaders);
        let dispatch_blocks = self.fill_merged_blocks(merger, &mut built, flows)?;
        let mut loose = preheaders.clone();
        for (step, &block) in merger.steps.iter().zip(&built.blocks) {
            for (side, edge) in step.edges.iter().enumerate() {
                let target = self[block].succs.get(side).copied();
                if let (Edge::Direct(inputs), Some(target)) = (edge, target)
                    && self.pred_index(target, block).is_none()
                {
                    let mut inputs = inputs.iter().map(|&term| built.values[term]);
                    self.add_pred(target, block, |_, phi| inputs.next().unwrap_or(phi));
                    loose.push(target);
                }
            }
        }
        let mut definitions = BTreeMap::<Value, Vec<(Block, Value)>>::new();
        for (dispatch, block) in merger.dispatches.iter().zip(dispatch_blocks) {
            let landings = self.dispatch(merger, &built, dispatch, block, flows)?;
            for (&landing, live) in landings.iter().zip(&dispatch.live) {
                for &(value, term) in live {
                    definitions.entry(value).or_default().push((landing, built.values[term]));
                }
            }
            loose.extend(landings);
        }
        for &preheader in &preheaders {
            let old = self[preheader].succs[0];
            self.set_succ(preheader, 0, built.entry);
            self.remove_pred(old, preheader);
        }
        self.spoil_cfg();
        self.remove_unreachable_blocks();
        self.sync();
        self.recompute_addresses();
        for (value, again) in definitions {
            let mut updater = SsaUpdater::new(self[value].ty, value);
            self[value].block.inspect(|&block| updater.define(block, value));
            again.into_iter().for_each(|(landing, stand_in)| updater.define(landing, stand_in));
            updater.rewrite_uses(self, &[value])?;
        }
        Some(loose)
    }

    /// Splits blocks until each instance is whole blocks, and returns the block that jumps to each.
    fn isolate(&mut self, merger: &Merger) -> Option<Vec<Block>> {
        let is_cut = |step: &&Step| matches!(step.edges[..], [Edge::Dispatch(_)]);
        for &point in merger.steps.iter().filter(is_cut).flat_map(|step| &step.points) {
            if !self.ends_block(point) {
                let members = self.members(self.block_of(point));
                let next = match point {
                    Point::Start(_) => members.iter().find(|&&it| self[it].op != Op::Phi),
                    Point::Inst(value) => members.iter().skip_while(|&&it| it != value).nth(1),
                };
                self.split_block(*next?)?;
            }
        }
        let mut preheaders = Vec::new();
        for (instance, &point) in merger.steps[0].points.iter().enumerate() {
            let preheader = match point {
                Point::Inst(value) => {
                    let head = self[value].block?;
                    self.split_block(value).map(|_| head)?
                }
                Point::Start(header) => {
                    let (last, side) = merger.ways_in[instance];
                    let (pred, between) = (self[last].block?, self.add_jump_block(last, header));
                    self.set_succ(pred, side, between);
                    self.add_pred(between, pred, |_, phi| phi);
                    self.rename_pred(header, pred, between);
                    between
                }
            };
            let (members, end) = (self.members(preheader), self.end_of(preheader));
            let floor = members.iter().rev().nth(1).map_or(0, |&last| self.order[last]);
            for (order, &value) in (floor + 1..).zip(&merger.invariants[instance]) {
                (order < end.order).then_some(())?;
                self.relocate(value, Position { order, ..end });
                let inst = &mut self.function[value];
                (inst.located, inst.weights) = (false, None);
                inst.attributes.take_if(|it| it.imply_ub());
            }
            preheaders.push(preheader);
        }
        Some(preheaders)
    }

    /// Adds the blocks with their predecessors and phis, and nothing else yet.
    fn add_merged_blocks(&mut self, merger: &Merger, preheaders: &[Block]) -> Built {
        let entry = self.add_empty_block();
        preheaders.iter().for_each(|&pred| self.add_pred(entry, pred, |_, phi| phi));
        let mut blocks = vec![entry; merger.steps.len()];
        for (index, step) in merger.steps.iter().enumerate() {
            if let Point::Start(_) = step.points[0] {
                blocks[index] = self.add_empty_block();
            }
            if let (false, &[Edge::Inner(next)]) = (self.ends_block_of(step), &step.edges[..]) {
                blocks[next] = blocks[index];
            }
        }
        if blocks[0] != entry {
            self.add_pred(blocks[0], entry, |_, phi| phi);
        }
        for (step, &block) in merger.steps.iter().zip(&blocks) {
            for edge in &step.edges {
                if let &Edge::Inner(next) = edge
                    && self.ends_block_of(step)
                    && self.pred_index(blocks[next], block).is_none()
                {
                    self.add_pred(blocks[next], block, |_, phi| phi);
                }
            }
        }
        let value_of = |term: &Term| {
            let first =
                term.members.iter().flatten().copied().next().expect("it stands for something");
            let (block, inputs) = match term.kind {
                TermKind::Same(value) => return value,
                // These are put in later.
                TermKind::Result | TermKind::Op { .. } => return first,
                TermKind::Parameter => (entry, term.members.clone()),
                TermKind::Phi { home, .. } => {
                    (blocks[home], Members::from_elem(None, self[blocks[home]].preds.len()))
                }
            };
            let (ty, blank) = (self[first].ty, self.constant(Op::Poison, self[first].ty));
            let args: Args = inputs.iter().map(|input| input.unwrap_or(blank)).collect();
            self.append(block, Inst::new(Op::Phi, ty, Flags::NONE, &args), first)
        };
        let values: Vec<Value> = merger.terms.iter().map(value_of).collect();
        let selector = merger.selector.map(|term| values[term]).or_else(|| {
            merger.dispatches.first()?;
            let ty = if preheaders.len() == 2 { Type::BOOL } else { Type::int(32) };
            let numbers: Args =
                (0..).zip(preheaders).map(|(it, _)| self.constant(Op::int(it), ty)).collect();
            let origin = self.terminator(preheaders[0]);
            Some(self.append(entry, Inst::new(Op::Phi, ty, Flags::NONE, &numbers), origin))
        });
        Built { entry, blocks, values, selector }
    }

    fn ends_block_of(&self, step: &Step) -> bool {
        self.ends_block(step.points[0])
    }

    /// Puts an instruction at the end of a block that is being built. It stands for several places
    /// in the source, and so has no location.
    fn append(&mut self, block: Block, inst: Inst, origin: Value) -> Value {
        let is_phi = inst.op == Op::Phi;
        let order = if is_phi { 0 } else { (self[block].insts.len() as u64 + 1) * SPACING };
        let inst = Inst { origin: Some(self.origin_of(origin)), located: false, ..inst };
        let value = self.push(inst, Some(Position { block, order }));
        self.function[block].insts.extend((!is_phi).then_some(value));
        value
    }

    /// The one instruction for several like ones.
    fn append_common(&mut self, block: Block, likes: &[Value], args: Args) -> Value {
        let keeps_constants = likes.iter().all(|&like| {
            let mut pairs = self[like].args.iter().zip(&args);
            pairs.all(|(&old, &new)| !self[old].op.is_constant() || self.same(old, new))
        });
        let value = self.append(block, Inst { args, ..self.common_inst(likes) }, likes[0]);
        let is_effect = self.effect(value).is_some();
        if keeps_constants || is_effect {
            self.journal.push(Change::Copied(value.index()..value.index() + 1));
        }
        for &like in likes[1..].iter().filter(|_| is_effect) {
            let pair = (self.origin_of(value), self.origin_of(like));
            self.function.twins.push(pair);
            self.journal.push(Change::Twinned);
        }
        value
    }

    /// Adds the instructions and the terminators. Returns the block that awaits each dispatch.
    fn fill_merged_blocks(
        &mut self,
        merger: &Merger,
        built: &mut Built,
        flows: Option<&[Vec<Vec<f64>>]>,
    ) -> Option<Vec<Block>> {
        let origin = self.terminator(self.block_of(merger.steps[0].points[0]));
        let dispatches: Vec<Block> =
            merger.dispatches.iter().map(|_| self.add_block(origin)).collect();
        let jump = || Inst::new(Op::Jump, Type::VOID, Flags::NONE, &[]);
        for (index, step) in merger.steps.iter().enumerate() {
            let is_start = matches!(step.points[0], Point::Start(_));
            let block = built.blocks[index];
            for (number, term) in merger.terms.iter().enumerate() {
                if let TermKind::Op { home, ref args } = term.kind
                    && home == index
                {
                    let likes: Args = term.members.iter().flatten().copied().collect();
                    let args = args.iter().map(|&arg| built.values[arg]).collect();
                    let block = if index == 0 { built.entry } else { block };
                    built.values[number] = self.append_common(block, &likes, args);
                }
            }
            if index == 0 && is_start {
                self.append(built.entry, jump(), origin);
                self.function[built.entry].succs = vec![block];
            }
            let (old, ends_block) = (self.block_of(step.points[0]), self.ends_block_of(step));
            if !is_start {
                let inst = |point: &Point| match *point {
                    Point::Inst(value) => Some(value),
                    Point::Start(_) => None,
                };
                let likes: Args = step.points.iter().filter_map(inst).collect();
                let args = step.operands.iter().map(|&term| built.values[term]).collect();
                let value = self.append_common(block, &likes, args);
                step.result.inspect(|&term| built.values[term] = value);
            }
            match step.edges[..] {
                _ if ends_block => self.function[block].cases = self[old].cases.clone(),
                [Edge::Inner(_)] => continue,
                _ => drop(self.append(block, jump(), origin)),
            }
            for (side, edge) in step.edges.iter().enumerate() {
                let succ = match *edge {
                    Edge::Inner(next) => built.blocks[next],
                    Edge::Direct(_) => self[old].succs[side],
                    Edge::Dispatch(number) => dispatches[number],
                };
                if matches!(edge, Edge::Dispatch(_)) && self.pred_index(succ, block).is_none() {
                    self.add_pred(succ, block, |_, phi| phi);
                }
                self.function[block].succs.push(succ);
            }
            if let Some(flows) = flows.filter(|_| step.edges.len() > 1) {
                let sums: Vec<f64> = flows[index].iter().map(|edge| edge.iter().sum()).collect();
                self.function[block].weights = scaled(&sums);
            }
        }
        for (term, &phi) in merger.terms.iter().zip(&built.values) {
            let TermKind::Phi { home, ref inputs } = term.kind else { continue };
            for &(from, input) in inputs {
                let pred = from.map_or(built.entry, |step| built.blocks[step]);
                let slot = self.pred_index(built.blocks[home], pred)?;
                self.set_operand(phi, slot, built.values[input]);
            }
        }
        Some(dispatches)
    }

    /// Ends the block with a choice among the instances. Returns the new block on the way to each.
    fn dispatch(
        &mut self,
        merger: &Merger,
        built: &Built,
        dispatch: &Dispatch,
        block: Block,
        flows: Option<&[Vec<Vec<f64>>]>,
    ) -> Option<Vec<Block>> {
        let ((step, side), origin) = (dispatch.from, self.terminator(block));
        let mut landings = Vec::new();
        for &point in &merger.steps[step].points {
            let source = self.block_of(point);
            let target = self[source].succs[side];
            let (landing, slot) =
                (self.add_jump_block(origin, target), self.pred_index(target, source)?);
            self.add_pred(landing, block, |_, phi| phi);
            self.add_pred(target, landing, |editor, phi| editor[phi].args[slot]);
            landings.push(landing);
        }
        let selector = built.selector?;
        let numbers = self[selector].args.iter().map(|&number| self.int(number));
        let mut cases: Vec<u128> = numbers.collect::<Option<_>>()?;
        let mut shares = vec![0.0; landings.len()];
        for (step, flows) in merger.steps.iter().zip(flows.unwrap_or_default()) {
            for (edge, flows) in step.edges.iter().zip(flows) {
                if matches!(*edge, Edge::Dispatch(it) if merger.dispatches[it].from == dispatch.from)
                {
                    shares.iter_mut().zip(flows).for_each(|(share, flow)| *share += flow);
                }
            }
        }
        let mut succs = landings.clone();
        if landings.len() > COMPARED_TARGETS {
            succs.insert(0, self.add_block(origin));
            self.add_pred(succs[0], block, |_, phi| phi);
            shares.insert(0, 0.0);
        } else {
            // The last is the default, since a test for zero is the shortest.
            succs.rotate_right(1);
            shares.rotate_right(1);
            cases.pop();
        }
        let is_flag = self[selector].ty == Type::BOOL && cases == [0];
        let weights = if flows.is_some() { scaled(&shares) } else { Vec::new() };
        let (op, cases) = if is_flag { (Op::Branch, Vec::new()) } else { (Op::Switch, cases) };
        let exit = BlockData { succs, cases, weights, ..BlockData::default() };
        self.set_terminator(block, op, &[selector], exit);
        let last = self.terminator(block);
        self.function[last].located = false;
        Some(landings)
    }

    /// Computes each constant offset from a pointer again where it no longer reaches a use.
    fn recompute_addresses(&mut self) {
        for user in self.insts().collect::<Vec<_>>() {
            for slot in 0..self[user].args.len() {
                let (address, at) = (self[user].args[slot], self.use_position(user, slot));
                if self.offset_base(address).is_some() && !self.is_available(address, at) {
                    let origin = Some(self.origin_of(address));
                    let inst =
                        Inst { origin, moved: false, located: false, ..self[address].clone() };
                    let again = self.push(inst, Some(Position { order: at.order - 1, ..at }));
                    self.journal.push(Change::Copied(again.index()..again.index() + 1));
                    self.set_operand(user, slot, again);
                }
            }
        }
    }
}

fn scaled(flows: &[f64]) -> Vec<u32> {
    let most = flows.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    weights(&flows.iter().map(|flow| flow / most * WEIGHT_SCALE).collect::<Vec<_>>())
}
