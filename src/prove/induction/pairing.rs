//! Guesses which events of the two sides are partners.
//!
//! A wrong guess only fails the proof. What the proof relies on is that partners have one signature,
//! that a loop's two events go together, and that only effects that may be merged or copied are.

use std::cmp::Reverse;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::align::{Groups, SOURCE, TARGET};
use super::cut::{Cut, Event, Gap};
use super::fingerprint::Fingerprint;
use crate::ir::{Block, EffectKind, InstAttributes, Op, Value};
use crate::prove::semantics::Semantics;
use crate::prove::smt::Terms;

/// How many events ahead are compared to tell alike events apart.
const LOOKAHEAD: usize = 8;
/// How many stores without partners may lie between an event and the next with one.
const MAX_SKIPPED: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    /// The blocks have kept their order in the text, and events have at most been deleted with their blocks.
    Layout,
    /// Partners have like operands. Events may have been merged or copied, and stores dropped or moved.
    Operands,
    /// The same, but a store has a partner only if it plainly is that one.
    LoneStores,
}

/// The events of one side, as numbers that can be compared with the other side's.
pub struct Keys<'a> {
    cut: &'a Cut,
    signatures: Vec<u32>,
    /// [`Strategy::Layout`] needs none.
    pub fingerprints: Vec<Fingerprint>,
}

impl<'a> Keys<'a> {
    pub fn new(t: &Terms, cut: &'a Cut) -> Self {
        let (function, sem) = (&cut.subject.function, Semantics { t, subject: &cut.subject });
        let signature = |&(_, event): &(Block, Event)| match event {
            Event::Enter(_) => "enter".into(),
            Event::Repeat(_) => "repeat".into(),
            Event::Effect(value) if function[value].op == Op::Return => "return".into(),
            Event::Effect(value) if cut.plain_type(value).is_some() => {
                function[value].args.iter().map(|&arg| sem.type_name(function[arg].ty)).join(" to ")
            }
            Event::Effect(value) => {
                use EffectKind::{Call, Invoke};
                let is_call = matches!(function.effect_kind(value), Some(Call | Invoke));
                let callee = match function[value].args.last().map(|&it| function[it].op) {
                    Some(Op::Constant(id)) if is_call => &cut.subject.constants[id].text,
                    _ => "",
                };
                let signature = &cut.subject.values[value].signature;
                let InstAttributes { result, operands, .. } = function[value].attributes();
                format!("{signature} {result:?} {operands:?} {callee}")
            }
        };
        let signatures = cut.events.iter().map(|it| t.number_of(&signature(it))).collect();
        Self { cut, signatures, fingerprints: Vec::new() }
    }

    pub fn has_events_of(&self, other: &Self) -> bool {
        let is_kept = |&event: &usize| {
            let mut loops = self.cut.loops_around(self.cut.events[event].0);
            !self.cut.is_of_deleted_loop(event)
                && !loops.any(|it| self.cut.plan.unreached.contains(&it))
        };
        let kept = (0..self.signatures.len()).filter(is_kept).map(|event| &self.signatures[event]);
        kept.sorted().eq(other.signatures.iter().sorted())
    }

    fn after(&self, event: Option<usize>) -> Gap {
        let next = |event: usize| Gap { event: event + 1, ..self.cut.gap_before(event) };
        event.map_or(self.cut.start_of(Block::ENTRY), next)
    }

    /// The events that can come first after `event`, or first of all.
    fn following(&self, event: Option<usize>) -> Vec<usize> {
        self.cut.events_from(self.after(event), true, |it| self.cut.is_of_deleted_loop(it)).1
    }

    /// The event and those that are sure to follow it, as far as [`LOOKAHEAD`].
    fn run_from(&self, event: usize) -> impl Iterator<Item = usize> {
        let next = |&event: &usize| self.following(Some(event)).into_iter().exactly_one().ok();
        std::iter::successors(Some(event), next).take(LOOKAHEAD)
    }

    /// Whether the proof may do without a partner for it, even if it runs.
    fn may_be_lone(&self, event: usize) -> bool {
        let function = &self.cut.subject.function;
        let is_simple = |it: Value| function[it].op.as_access().is_some_and(|it| it.is_simple());
        self.cut.events[event].1.value().is_some_and(is_simple)
    }

    /// What tells a store from those to other places.
    fn place(&self, event: usize) -> (u32, u64, usize) {
        let depth = self.cut.loops_around(self.cut.events[event].0).count();
        (self.signatures[event], self.fingerprints[event].address, depth)
    }
}

struct Pairing<'a> {
    keys: &'a [Keys<'a>; 2],
    strategy: Strategy,
    groups: Groups,
    /// The source's header for each of the target's.
    headers: FxHashMap<Block, Block>,
    /// How many stores each side has to each place.
    stores: FxHashMap<(u32, u64, usize), [usize; 2]>,
}

pub fn pair_events(keys: &[Keys; 2], strategy: Strategy) -> Groups {
    let groups = Groups::new([keys[SOURCE].cut, keys[TARGET].cut]);
    let (headers, stores) = Default::default();
    let mut pairing = Pairing { keys, strategy, groups, headers, stores };
    let is_flexible = strategy != Strategy::Layout;
    for (side, keys) in keys.iter().enumerate().filter(|_| is_flexible) {
        for event in (0..keys.signatures.len()).filter(|&it| keys.cut.is_plain_store(it)) {
            pairing.stores.entry(keys.place(event)).or_default()[side] += 1;
        }
    }
    pairing.sweep(TARGET);
    if is_flexible {
        pairing.sweep(SOURCE);
    }
    pairing.groups
}

impl Pairing<'_> {
    /// Finds partners for the events of one side, among those that follow the partners of an earlier one.
    fn sweep(&mut self, side: usize) {
        let (own, is_flexible) = (&self.keys[side], self.strategy != Strategy::Layout);
        // For an event without partners, those of the last events that have some.
        let mut contexts: FxHashMap<usize, Vec<Option<usize>>> = FxHashMap::default();
        for before in std::iter::once(None).chain((0..own.signatures.len()).map(Some)) {
            let context: Vec<Option<usize>> =
                match before.map(|it| (it, self.groups.partners(side, it))) {
                    None => vec![None],
                    Some((event, [])) => contexts.remove(&event).unwrap_or_default(),
                    Some((_, partners)) => partners.iter().copied().map(Some).collect(),
                };
            let mut events = own.following(before);
            events.sort_unstable_by_key(|&event| own.cut.events[event].0);
            if events.iter().any(|&event| self.groups.of(side, event).is_none()) {
                let candidates = self.candidates(1 - side, &context);
                self.pair(side, &events, &candidates);
                if is_flexible {
                    events.iter().for_each(|&event| self.share(side, event, &candidates));
                }
            }
            for event in events.into_iter().filter(|&it| own.may_be_lone(it) && is_flexible) {
                let all = contexts.entry(event).or_default();
                *all = all.iter().chain(&context).copied().unique().collect();
            }
        }
    }

    /// The events that can follow some, each with the number of stores without partners before it.
    fn candidates(&self, side: usize, context: &[Option<usize>]) -> Vec<(usize, usize)> {
        let keys = &self.keys[side];
        let first = context.iter().flat_map(|&it| keys.following(it)).unique();
        let mut found: Vec<(usize, usize)> = first.map(|event| (event, 0)).collect();
        found.sort_unstable_by_key(|it| keys.cut.events[it.0].0);
        let (mut next, limit) = (0, found.len() + MAX_SKIPPED);
        while let Some(&(event, skipped)) = found.get(next).filter(|_| next < limit) {
            next += 1;
            if self.strategy != Strategy::Layout
                && keys.may_be_lone(event)
                && self.groups.of(side, event).is_none()
            {
                let new = keys
                    .following(Some(event))
                    .into_iter()
                    .filter(|&it| found.iter().all(|old| old.0 != it));
                found.extend(new.map(|it| (it, skipped + 1)).collect::<Vec<_>>());
            }
        }
        found
    }

    /// The events of a pair by their sides.
    fn sorted(side: usize, event: usize, other: usize) -> [usize; 2] {
        if side == SOURCE { [event, other] } else { [other, event] }
    }

    fn fits(&self, [src, tgt]: [usize; 2], skipped: usize) -> bool {
        let [source, target] = self.keys;
        if let (Event::Repeat(src), Event::Repeat(tgt)) =
            (source.cut.events[src].1, target.cut.events[tgt].1)
        {
            return self.headers.get(&tgt) == Some(&src);
        }
        if let (Event::Enter(src), Event::Enter(tgt)) =
            (source.cut.events[src].1, target.cut.events[tgt].1)
        {
            let plan = &source.cut.plan;
            return !plan.unreached.contains(&src)
                && plan.partners.iter().all(|pair| (*pair.0 == src) == (*pair.1 == tgt));
        }
        if source.signatures[src] != target.signatures[tgt] {
            return false;
        }
        if self.strategy == Strategy::Layout || !source.cut.is_plain_store(src) {
            return true;
        }
        let ([before, after], [earlier, later]) = (
            [source.place(src), target.place(tgt)],
            [&source.fingerprints[src], &target.fingerprints[tgt]],
        );
        let ([had, kept], [old, new]) = (self.stores[&before], self.stores[&after]);
        let has_sunk = || {
            earlier.guard != later.guard
                && source.following(Some(src)).len() > target.following(Some(tgt)).len()
        };
        match self.strategy {
            _ if self.crosses_partners([src, tgt]) || has_sunk() => false,
            Strategy::LoneStores if before == after => {
                had == kept && earlier.operands == later.operands && earlier.guard == later.guard
            }
            Strategy::LoneStores => false,
            _ if before == after => {
                skipped == 0 || earlier.guard == later.guard || earlier.operands == later.operands
            }
            // An address may behave otherwise in the simulation, or have become a phi.
            _ => {
                skipped == 0
                    && before.2 == after.2
                    && (had > kept || new > old || earlier.is_choice || later.is_choice)
            }
        }
    }

    /// Whether the source's event can come before the partner of one that comes before the target's.
    fn crosses_partners(&self, [src, tgt]: [usize; 2]) -> bool {
        let [source, target] = [SOURCE, TARGET].map(|side| self.keys[side].cut);
        let is_lone = |event| self.groups.of(TARGET, event).is_none();
        let earlier = target.events_from(target.gap_before(tgt), false, is_lone).1;
        let mut partners =
            earlier.into_iter().flat_map(|event| self.groups.partners(TARGET, event));
        partners.any(|&other| {
            other > src && !source.are_exclusive(source.events[src].0, source.events[other].0)
        })
    }

    fn likeness(&self, [src, tgt]: [usize; 2]) -> (usize, usize) {
        let [source, target] = self.keys;
        let steps = source.run_from(src).zip(target.run_from(tgt));
        let alike = steps.take_while(|&(a, b)| source.signatures[a] == target.signatures[b]);
        let score = |(a, b): (usize, usize)| match self.strategy {
            Strategy::Layout => 0,
            _ => source.fingerprints[a].likeness(&target.fingerprints[b]),
        };
        (score((src, tgt)), alike.map(|pair| 1 + score(pair)).sum())
    }

    /// Pairs events that have no partners yet, one with one.
    fn pair(&mut self, side: usize, events: &[usize], candidates: &[(usize, usize)]) {
        let is_free = |groups: &Groups, pair: [usize; 2]| {
            (0..2).all(|side| groups.of(side, pair[side]).is_none())
        };
        let pairs = events.iter().cartesian_product(candidates);
        let pairs =
            pairs.map(|(&event, &(other, skipped))| (Self::sorted(side, event, other), skipped));
        let mut pairs: Vec<_> =
            pairs.filter(|it| is_free(&self.groups, it.0) && self.fits(it.0, it.1)).collect();
        // Where no code is missing, the layout alone decides.
        if pairs.len() > 1
            && (self.strategy != Strategy::Layout || events.len() != candidates.len())
        {
            pairs.sort_by_cached_key(|&(pair, skipped)| {
                let (own, ahead) = self.likeness(pair);
                (Reverse(own), Reverse(ahead), skipped)
            });
        }
        for (pair @ [src, tgt], _) in pairs {
            let is_taken = |it: &&(usize, usize)| self.groups.of(1 - side, it.0).is_some();
            let has_better = || {
                let taken = candidates
                    .iter()
                    .filter(is_taken)
                    .map(|it| (Self::sorted(side, pair[side], it.0), it.1));
                let mut fitting =
                    taken.filter(|it| self.fits(it.0, it.1) && self.may_share(side, it.0));
                fitting.any(|it| self.likeness(it.0).0 > self.likeness(pair).0)
            };
            if is_free(&self.groups, pair) && (self.strategy == Strategy::Layout || !has_better()) {
                self.groups.join(TARGET, tgt, src);
                let [source, target] = self.keys;
                if let (Event::Enter(src), Event::Enter(tgt)) =
                    (source.cut.events[src].1, target.cut.events[tgt].1)
                {
                    self.headers.insert(tgt, src);
                }
            }
        }
    }

    /// Whether the event of one side may join the group of the other.
    fn may_share(&self, side: usize, pair: [usize; 2]) -> bool {
        let (cut, (block, event)) = (self.keys[side].cut, self.keys[side].cut.events[pair[side]]);
        let members = self.groups.partners(1 - side, pair[1 - side]);
        event.value().is_some_and(|value| may_be_shared(cut, value))
            && !members.is_empty()
            && members.iter().all(|&member| cut.are_exclusive(cut.events[member].0, block))
    }

    /// Puts an event that is left over in the group of the likeliest candidate.
    fn share(&mut self, side: usize, event: usize, candidates: &[(usize, usize)]) {
        if self.groups.of(side, event).is_some() {
            return;
        }
        let pairs = candidates.iter().map(|it| (Self::sorted(side, event, it.0), it.1));
        let fitting = pairs.filter(|it| self.fits(it.0, it.1) && self.may_share(side, it.0));
        if let Some((pair, _)) = fitting.min_by_key(|it| (Reverse(self.likeness(it.0)), it.1)) {
            self.groups.join(side, event, pair[1 - side]);
        }
    }
}

/// Whether an effect may stand for several, or several for it.
fn may_be_shared(cut: &Cut, value: Value) -> bool {
    use EffectKind::*;
    let (function, signature) = (&cut.subject.function, &cut.subject.values[value].signature);
    let is_unique =
        ["nomerge", "noduplicate", "returns_twice"].iter().any(|it| signature.contains(it));
    !is_unique
        && !function.call_attributes(value).convergent
        && !matches!(function.effect_kind(value), Some(Alloca | Other))
}
