//! Guesses the simulation relation, from the values that both sides take on made-up inputs.

use rustc_hash::{FxHashMap, FxHashSet};

use super::carried::Carried;
use super::counters::stride_of;
use super::cut::Cut;
use super::relation::{Frozen, Relation};
use super::simulate::Simulation;
use super::source::SourceWalk;
use super::target::TargetWalk;
use super::walk::{Place, Walk};
use crate::ir::{Block, Op, Value};
use crate::prove::semantics::Lane;
use crate::prove::smt::Term;
use itertools::Itertools;

impl Relation {
    /// `draft` is a walk of the target without guesses.
    pub fn new(
        source: &SourceWalk,
        draft: &TargetWalk,
        simulation: &mut Simulation,
        thaws: bool,
    ) -> Self {
        let mut relation = Self::default();
        for (&header, &src) in &draft.headers {
            relation.guess_phis(source, draft, [header, src], simulation);
        }
        relation.guess_freezes(source, draft, simulation, thaws);
        relation
    }

    fn guess_phis(
        &mut self,
        source: &SourceWalk,
        draft: &TargetWalk,
        [header, src]: [Block; 2],
        simulation: &mut Simulation,
    ) {
        let t = source.walk.t;
        let candidates = source.loops.of(src);
        let shapes: Vec<String> =
            candidates.iter().map(|other| shape_of(source.walk.cut, other)).collect();
        let (mut used, mut doubtful) = (FxHashSet::default(), Vec::new());
        for lane in draft.loops.of(header) {
            let own_shape = shape_of(draft.walk.cut, lane);
            let fitting =
                candidates.iter().enumerate().filter(|other| lane.now.has_sort_of(t, other.1.now));
            let rank = |(index, other): (usize, &Carried)| {
                let unlikeness = (
                    shapes[index] != own_shape,
                    used.contains(&other.at()),
                    other.first != lane.first,
                );
                (simulation.differences(lane.now.bits, other.now.bits), unlikeness, other.at())
            };
            match fitting.map(rank).min() {
                Some((0, _, place)) => {
                    used.insert(place);
                    self.phis.insert(lane.at(), place);
                }
                best => doubtful.push((lane, best.map(|best| best.2))),
            }
        }
        if doubtful.is_empty() {
            return;
        }
        let mut find = |walk: &Walk, places: &[Place], wanted: Lane| {
            let is_alike = |place: &Place| {
                wanted.has_sort_of(t, walk.lane(*place))
                    && simulation.differences(wanted.bits, walk.lane(*place).bits) == 0
            };
            places.iter().copied().find(is_alike)
        };
        // An op may have moved through a phi, into the inputs or out to the result.
        let (mut tgt, derived) =
            (functions_of_phis(&draft.walk, header), functions_of_phis(&source.walk, src));
        tgt.retain(|place| draft.walk.function[place.0].block == Some(header));
        let mut is_explained = false;
        for other in candidates.iter().filter(|other| !used.contains(&other.at())) {
            if let Some(place) = find(&draft.walk, &tgt, other.now) {
                self.results.insert(place, other.at());
                is_explained = true;
            }
        }
        for (lane, nearest) in doubtful {
            let stride = stride_of(draft.walk.cut, lane.phi);
            let stride = stride.filter(|_| lane.ty.is_ptr() || nearest.is_none());
            let exact = find(&source.walk, &derived, lane.now);
            // The simulation lets a 32-bit index wrap, so a pointer that follows one is like nothing.
            self.strides.extend(stride.filter(|_| exact.is_none()).map(|it| (lane.phi, it)));
            let image = exact.or(nearest.filter(|_| !is_explained));
            self.phis.extend(image.map(|image| (lane.at(), image)));
        }
    }

    fn guess_freezes(
        &mut self,
        source: &SourceWalk,
        draft: &TargetWalk,
        simulation: &mut Simulation,
        thaws: bool,
    ) {
        let (t, src) = (source.walk.t, source.walk.function);
        let (tgt, src_freezes) = (freezes(draft.walk.cut), freezes(source.walk.cut));
        if tgt.is_empty() {
            return;
        }
        let mut places: FxHashMap<u64, Vec<Place>> = FxHashMap::default();
        for (value, lanes) in source.walk.defined().filter(|entry| src[entry.0].op != Op::Freeze) {
            for (place, lane) in lanes.iter().enumerate() {
                places.entry(simulation.digest(lane.bits)).or_default().push((value, place));
            }
        }
        let repeated = repeated_lanes(&source.walk, simulation);
        let frozen = src_freezes.iter().flat_map(|&it| source.walk.get(it));
        let frozen: FxHashSet<u64> = frozen.map(|it| simulation.digest(it.bits)).collect();
        let mut used: FxHashSet<Place> = FxHashSet::default();
        for freeze in tgt {
            let lanes = draft.walk.get(draft.walk.function[freeze].args[0]);
            let mut digests = lanes.iter().map(|it| simulation.digest(it.bits));
            if digests.all(|it| !frozen.contains(&it) && (thaws || repeated.contains(&it))) {
                self.skipped.insert(freeze);
                continue;
            }
            let own_loop = draft.walk.cut.loop_of(freeze);
            let within = own_loop.and_then(|header| draft.headers.get(&header).copied());
            if own_loop.is_some() && within.is_none() {
                continue;
            }
            let operand = draft.walk.function[freeze].args[0];
            let (operands, is_for_all) =
                (draft.walk.get(operand), is_frozen_for_all(draft.walk.cut, operand));
            for (lane, &choice) in operands.iter().zip(&draft.unknowns.lanes[&freeze]) {
                let digest = simulation.digest(lane.bits);
                let alike = places.get(&digest).into_iter().flatten().copied();
                let alike = alike.filter(|&place| lane.has_sort_of(t, source.walk.lane(place)));
                let unlikeness = |&(value, place): &Place| {
                    let name = |cut: &Cut, value: Value| cut.subject.values[value].name.clone();
                    (
                        source.walk.lane((value, place)) != *lane,
                        src[value].op.name() != draft.walk.function[operand].op.name(),
                        name(source.walk.cut, value) != name(draft.walk.cut, operand),
                    )
                };
                let src_lanes = src_freezes.iter().flat_map(|&it| {
                    (0..source.walk.get(src[it].args[0]).len()).map(move |place| (it, place))
                });
                let same = src_lanes.filter(|it| !used.contains(it)).find(|&(it, place)| {
                    let other = source.walk.lane((src[it].args[0], place));
                    lane.has_sort_of(t, other) && simulation.digest(other.bits) == digest
                });
                // Then the source's lane is that freeze's operand, however many others behave alike.
                let is_kept =
                    same.is_some_and(|it| is_frozen_for_all(source.walk.cut, src[it.0].args[0]));
                if let Some(place) = alike.clone().min_by_key(unlikeness).filter(|_| is_for_all)
                    && !is_kept
                    && source.walk.lane(place).undef != Term::FALSE
                    && !is_frozen_for_all(source.walk.cut, place.0)
                {
                    self.frozen_for_all.insert(place, (choice, within));
                }
                let source_freeze = same.map(|it| it.0);
                let frozen = |operand| Frozen { operand, choice, within, source_freeze };
                used.extend(same);
                match same {
                    Some((it, place)) => self.frozen.push(frozen((src[it].args[0], place))),
                    None => self.frozen.extend(alike.map(frozen)),
                }
            }
        }
    }
}

/// The digests of the lanes that some shuffle repeats.
fn repeated_lanes(walk: &Walk, simulation: &mut Simulation) -> FxHashSet<u64> {
    let shuffles = walk.defined().filter(|it| matches!(walk.function[it.0].op, Op::Shuffle(_)));
    let lanes = shuffles.flat_map(|it| it.1.iter().map(|lane| lane.bits).duplicates());
    lanes.map(|it| simulation.digest(it)).collect()
}

fn freezes(cut: &Cut) -> Vec<Value> {
    let function = &cut.subject.function;
    function
        .insts()
        .filter(|&value| function[value].op == Op::Freeze && !cut.is_oracle(value))
        .collect()
}

/// Whether a freeze is a value's only user. That of a bit cast does not count, since the proof skips it.
fn is_frozen_for_all(cut: &Cut, value: Value) -> bool {
    let function = &cut.subject.function;
    let users = function.insts().filter(|&user| function[user].args.contains(&value));
    function[value].op != Op::Bitcast && users.map(|user| function[user].op).eq([Op::Freeze])
}

/// What tells a carried lane from others that the simulation cannot tell it from.
fn shape_of(cut: &Cut, lane: &Carried) -> String {
    let shape =
        cut.next_values.get(&lane.phi).map(|&next| sketch(cut, next, 3)).unwrap_or_default();
    format!("{} {} {shape}", cut.subject.values[lane.phi].name, lane.place)
}

/// The lanes that are functions of a header's phis and of what is fixed before the loop.
fn functions_of_phis(walk: &Walk, header: Block) -> Vec<Place> {
    let (cut, function) = (walk.cut, walk.function);
    let mut known: FxHashSet<Value> = function.phis(header).collect();
    let is_fixed = |value: Value| {
        function[value].block.is_none_or(|home| cut.cfg.strictly_dominates(home, header))
    };
    let later = cut.cfg.order.iter().filter(|&&block| cut.cfg.dominates(header, block));
    let mut found = Vec::new();
    for &value in later.flat_map(|&block| &function[block].insts) {
        let inst = &function[value];
        let is_pure =
            walk.is_defined(value) && !matches!(inst.op, Op::Phi | Op::Freeze | Op::Effect(_));
        if is_pure && inst.args.iter().all(|&arg| known.contains(&arg) || is_fixed(arg)) {
            known.insert(value);
            found.extend((0..walk.get(value).len()).map(|place| (value, place)));
        }
    }
    found
}

/// The shape of the top of an expression.
fn sketch(cut: &Cut, value: Value, depth: u32) -> String {
    let inst = &cut.subject.function[value];
    let head = match inst.op {
        Op::Constant(id) => cut.subject.constants[id].text.clone(),
        Op::Int(_) | Op::Float(_) | Op::Vector(_) | Op::Param(_) | Op::ICmp(_) => {
            format!("{:?}", inst.op)
        }
        op => op.name().into(),
    };
    let args = inst.args.iter().take(if depth == 0 { 0 } else { 4 });
    format!("{head}({})", args.map(|&arg| sketch(cut, arg, depth - 1)).sorted().join(","))
}
