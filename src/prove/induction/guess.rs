//! Guesses how the target's loop-header phis and freezes relate to the source's values.

use rustc_hash::{FxHashMap, FxHashSet};

use super::align::sketch;
use super::cut::Cut;
use super::simulate::Simulation;
use super::source::{Carried, Source};
use super::target::Target;
use super::walk::{Place, Walk};
use crate::ir::{Block, Op, Value};
use crate::prove::meaning::Lane;
use crate::prove::smt::{Term, Terms};

/// A lane of the source that the target freezes.
struct Frozen {
    operand: Place,
    choice: Lane,
    /// The source's header of the loop that the target's freeze is in.
    within: Option<Block>,
    /// The source's freeze of the same operand, if it has one.
    twin: Option<Value>,
}

#[derive(Default)]
pub struct Guesses {
    /// What each lane of the target's loop-header phis is.
    pub phis: FxHashMap<Place, Place>,
    /// The source's phi for each lane that a header of the target computes from phis of its own.
    pub results: FxHashMap<Place, Place>,
    frozen: Vec<Frozen>,
    /// The lanes of the source that may be undef, and that the target freezes for all their users.
    frozen_for_all: FxHashMap<Place, (Lane, Option<Block>)>,
}

impl Guesses {
    /// `draft` is a walk of the target without guesses.
    pub fn new(source: &Source, draft: &Target, simulation: &mut Simulation) -> Self {
        let mut guesses = Self::default();
        for (&header, &theirs) in &draft.headers {
            guesses.guess_phis(source, draft, [header, theirs], simulation);
        }
        guesses.guess_freezes(source, draft, simulation);
        guesses
    }

    fn guess_phis(
        &mut self,
        source: &Source,
        draft: &Target,
        [header, theirs]: [Block; 2],
        simulation: &mut Simulation,
    ) {
        let t = source.walk.meaning.t;
        let candidates = source.loops.of(theirs);
        let looks: Vec<String> =
            candidates.iter().map(|other| look(source.walk.cut, theirs, other)).collect();
        let (mut used, mut doubtful) = (FxHashSet::default(), Vec::new());
        for lane in draft.loops.of(header) {
            let own_look = look(draft.walk.cut, header, lane);
            let fitting =
                candidates.iter().enumerate().filter(|other| fit(t, lane.now, other.1.now));
            let rank = |(index, other): (usize, &Carried)| {
                let unlikeness = (
                    looks[index] != own_look,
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
                fit(t, wanted, walk.lane(*place))
                    && simulation.differences(wanted.bits, walk.lane(*place).bits) == 0
            };
            places.iter().copied().find(is_alike)
        };
        // An op may have moved through a phi, into the inputs or out to the result.
        let (mut ours, derived) =
            (functions_of_phis(&draft.walk, header), functions_of_phis(&source.walk, theirs));
        ours.retain(|place| draft.walk.meaning.function()[place.0].block == Some(header));
        let mut is_explained = false;
        for other in candidates.iter().filter(|other| !used.contains(&other.at())) {
            if let Some(place) = find(&draft.walk, &ours, other.now) {
                self.results.insert(place, other.at());
                is_explained = true;
            }
        }
        for (lane, nearest) in doubtful {
            let image =
                find(&source.walk, &derived, lane.now).or(nearest.filter(|_| !is_explained));
            self.phis.extend(image.map(|image| (lane.at(), image)));
        }
    }

    fn guess_freezes(&mut self, source: &Source, draft: &Target, simulation: &mut Simulation) {
        let (t, theirs) = (source.walk.meaning.t, source.walk.meaning.function());
        let (ours, their_freezes) = (freezes(draft.walk.cut), freezes(source.walk.cut));
        if ours.is_empty() {
            return;
        }
        let mut places: FxHashMap<u64, Vec<Place>> = FxHashMap::default();
        for (value, lanes) in source.walk.defined().filter(|entry| theirs[entry.0].op != Op::Freeze)
        {
            for (place, lane) in lanes.iter().enumerate() {
                places.entry(simulation.digest(lane.bits)).or_default().push((value, place));
            }
        }
        let mut used = FxHashSet::default();
        for freeze in ours {
            let within =
                draft.walk.cut.loop_of(freeze).map(|header| draft.headers.get(&header).copied());
            let Some(within) = within.map_or(Some(None), |header| header.map(Some)) else {
                continue;
            };
            let operand = draft.walk.meaning.function()[freeze].args[0];
            let (operands, is_for_all) =
                (draft.walk.get(operand), is_frozen_for_all(draft.walk.cut, operand));
            for (lane, &choice) in operands.iter().zip(&draft.unknowns.lanes[&freeze]) {
                let digest = simulation.digest(lane.bits);
                let alike = places.get(&digest).into_iter().flatten().copied();
                let alike = alike.filter(|&place| fit(t, *lane, source.walk.lane(place)));
                let unlikeness = |&(value, place): &Place| {
                    let name = |cut: &Cut, value: Value| cut.subject.values[value].name.clone();
                    (
                        source.walk.lane((value, place)) != *lane,
                        theirs[value].op.name() != draft.walk.meaning.function()[operand].op.name(),
                        name(source.walk.cut, value) != name(draft.walk.cut, operand),
                    )
                };
                if let Some(place) = alike.clone().min_by_key(unlikeness).filter(|_| is_for_all)
                    && source.walk.lane(place).undef != Term::FALSE
                    && !is_frozen_for_all(source.walk.cut, place.0)
                {
                    self.frozen_for_all.insert(place, (choice, within));
                }
                let mut twins = Vec::new();
                for &twin in &their_freezes {
                    for (place, other) in source.walk.get(theirs[twin].args[0]).iter().enumerate() {
                        if fit(t, *lane, *other)
                            && !used.contains(&(twin, place))
                            && simulation.digest(other.bits) == digest
                        {
                            twins.push((twin, place));
                        }
                    }
                }
                if let Some(&(twin, place)) = twins.first() {
                    used.insert((twin, place));
                    self.frozen.push(Frozen {
                        operand: (theirs[twin].args[0], place),
                        choice,
                        within,
                        twin: Some(twin),
                    });
                } else {
                    self.frozen.extend(alike.map(|operand| Frozen {
                        operand,
                        choice,
                        within,
                        twin: None,
                    }));
                }
            }
        }
    }

    /// Freezes a value of the source as the target does. That refines the source, and leaves the code
    /// below it the same on both sides.
    pub fn follow_freeze(&self, source: &mut Walk, value: Value) {
        if self.frozen_for_all.is_empty() || !source.is_defined(value) {
            return;
        }
        let (meaning, mut lanes) = (source.meaning, source.get(value));
        let inst = &meaning.function()[value];
        let is_here =
            |header| source.cut.loops.loop_contains(header, inst.block.unwrap_or(Block::ENTRY));
        for (place, (lane, ty)) in lanes.iter_mut().zip(meaning.lane_types(inst.ty)).enumerate() {
            if let Some(&(choice, within)) = self.frozen_for_all.get(&(value, place))
                && within.is_none_or(is_here)
            {
                *lane = meaning.freeze(*lane, ty, choice);
            }
        }
        source.frozen.insert(value, lanes);
    }

    /// The substitution that makes the operand of one of the source's freezes read what the target
    /// has frozen. Any choice is the source's to make, if it does not change while the freeze lives.
    pub fn frozen_operands(&self, source: &Walk, freeze: Value) -> FxHashMap<Term, Term> {
        let (cut, function) = (source.cut, source.meaning.function());
        let block = function[freeze].block.unwrap_or(Block::ENTRY);
        let is_usable = |frozen: &&Frozen| {
            source.is_defined(frozen.operand.0)
                && frozen.within.is_none_or(|header| cut.loops.loop_contains(header, block))
        };
        let mut usable: Vec<&Frozen> = self.frozen.iter().filter(is_usable).collect();
        usable.sort_by_key(|frozen| frozen.twin == Some(freeze));
        let mut map = FxHashMap::default();
        for frozen in usable {
            let (value, place) = frozen.operand;
            let (lane, ty) =
                (source.get(value)[place], source.meaning.lane_types(function[value].ty)[place]);
            let is_twin = frozen.twin == Some(freeze);
            let result = if is_twin {
                frozen.choice
            } else {
                source.meaning.freeze(lane, ty, frozen.choice)
            };
            let pairs = [(lane.bits, result.bits), (lane.object, result.object)];
            map.extend(pairs.into_iter().filter(|pair| {
                pair.0 != pair.1 && (is_twin || source.meaning.t.value(pair.0).is_none())
            }));
        }
        map
    }
}

/// Whether two lanes are of one sort.
pub fn fit(t: &Terms, a: Lane, b: Lane) -> bool {
    t.width(a.bits) == t.width(b.bits) && t.width(a.object) == t.width(b.object)
}

fn freezes(cut: &Cut) -> Vec<Value> {
    let function = &cut.subject.function;
    function.insts().filter(|&value| function[value].op == Op::Freeze).collect()
}

/// Whether a freeze is a value's only user. That of a bit cast stands for no freeze of the source.
fn is_frozen_for_all(cut: &Cut, value: Value) -> bool {
    let function = &cut.subject.function;
    let users = function.insts().filter(|&user| function[user].args.contains(&value));
    function[value].op != Op::Bitcast && users.map(|user| function[user].op).eq([Op::Freeze])
}

/// What tells a carried lane from others that the simulation cannot tell it from.
fn look(cut: &Cut, header: Block, lane: &Carried) -> String {
    let function = &cut.subject.function;
    let next = function
        .phis(header)
        .zip(function.phis(cut.latches[&header]))
        .find(|pair| pair.0 == lane.phi);
    let shape = next.map(|pair| sketch(cut, pair.1, 3)).unwrap_or_default();
    format!("{} {} {shape}", cut.subject.values[lane.phi].name, lane.place)
}

/// The lanes that are functions of a header's phis and of what is fixed before the loop.
fn functions_of_phis(walk: &Walk, header: Block) -> Vec<Place> {
    let (cut, function) = (walk.cut, walk.meaning.function());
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
