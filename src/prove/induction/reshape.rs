//! Guesses how the target has peeled, unrolled, unswitched or deleted the source's innermost loops, and
//! gives the source the same loops. A wrong guess only fails the proof.

use std::hash::BuildHasher;

use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::carried::Carried;
use super::cut::{Cut, LoopPlan};
use super::fingerprint::with_simulation;
use super::simulate::{Row, Simulation};
use super::source::SourceWalk;
use super::unfold::{Entry, Unfolding, may_be_copied};
use crate::ir::{Block, Described, Op};
use crate::prove::Session;
use crate::prove::smt::{Kind, Term, ones};

const MAX_FACTOR: usize = 8;
/// A loop is written out trip by trip if it has at most so many, and at most so many instructions then.
const MAX_TRIPS: usize = 64;
const MAX_WRITTEN_OUT: usize = 4000;

/// A phi that steps by a constant.
struct Counter {
    step: u128,
    mask: u128,
    first: Row,
    starts_at_choice: bool,
    starts_at_constant: bool,
}

/// What is seen of one loop.
struct Profile {
    header: Block,
    /// Hashes of its ops, and of values that they have on the first trips.
    features: FxHashSet<u64>,
    counters: Vec<Counter>,
    /// How many loads and other effects it has, and how many ways out.
    effects: usize,
    exits: usize,
    /// The most trips that it can make, if that is a small constant.
    trips: Option<usize>,
}

fn profiles(session: Session, cut: &Cut, trips: usize) -> Vec<Profile> {
    with_simulation(session, cut, |side, simulation| {
        cut.latches
            .keys()
            .sorted()
            .map(|&header| Profile::new(side, simulation, header, trips))
            .collect()
    })
}

impl Profile {
    fn new(side: &SourceWalk, simulation: &mut Simulation, header: Block, trips: usize) -> Self {
        let (t, cut, function) = (side.walk.t, side.walk.cut, side.walk.function);
        let blocks = || cut.loops.own_blocks(header);
        let insts = || blocks().flat_map(|block| function[block].insts.iter().copied());
        let mut features = FxHashSet::default();
        for value in insts() {
            let constant = function[value].args.iter().find_map(|&arg| function.int(arg));
            let signature = &cut.subject.values[value].signature;
            features.insert(FxBuildHasher.hash_one((
                function[value].op.name(),
                constant,
                signature,
            )));
            for lane in
                function[value].args.iter().filter_map(|&arg| side.walk.get(arg).first().copied())
            {
                let rows =
                    (0..trips).flat_map(|trip| simulation.row(lane.bits, trip).into_iter().skip(5));
                features.extend(rows.map(|sample| FxBuildHasher.hash_one(sample)));
            }
        }
        let counter = |lane: &Carried| {
            let mask = ones(t.width(lane.now.bits));
            let [first, next] = [0, 1].map(|trip| simulation.row(lane.now.bits, trip));
            let steps =
                first.iter().zip(next).map(|(first, next)| next.wrapping_sub(*first) & mask);
            let step = steps.dedup().exactly_one().ok().filter(|&step| step != 0)?;
            let kind = t.kind(lane.first.bits);
            Some(Counter {
                step,
                mask,
                first,
                starts_at_choice: kind == Kind::Ite,
                starts_at_constant: matches!(kind, Kind::Constant(_)),
            })
        };
        let leaves =
            |&block: &Block| function[block].succs.iter().any(|&it| !cut.is_within(header, it));
        Self {
            header,
            features,
            counters: side.loops.of(header).iter().filter_map(counter).collect(),
            effects: insts().filter(|&it| function.effect(it).is_some()).count(),
            exits: blocks().filter(leaves).count(),
            trips: constant_trips(side, header),
        }
    }

    /// Out of a thousand.
    fn likeness(&self, other: &Self) -> usize {
        2000 * self.features.intersection(&other.features).count()
            / (self.features.len() + other.features.len())
    }

    /// The counters of the source and the target that would agree if the loop were unrolled so often.
    fn pairs<'a>(
        &'a self,
        target: &'a Self,
        factor: usize,
    ) -> impl Iterator<Item = (&'a Counter, &'a Counter)> {
        let agree = move |(a, b): &(&Counter, &Counter)| {
            a.mask == b.mask && a.step.wrapping_mul(factor as u128) & a.mask == b.step
        };
        self.counters.iter().cartesian_product(&target.counters).filter(agree)
    }

    fn factor(&self, target: &Self) -> usize {
        let misfit = |&factor: &usize| {
            let explained =
                self.pairs(target, factor).map(|it| (it.1.step, it.1.first)).unique().count();
            let work = (self.effects + self.exits) * factor;
            (target.counters.len() - explained, work.abs_diff(target.effects + target.exits))
        };
        (1..=MAX_FACTOR).min_by_key(misfit).unwrap_or(1)
    }
}

/// Runs the phis that start at constants, until the way back is closed.
fn constant_trips(side: &SourceWalk, header: Block) -> Option<usize> {
    let (t, lanes) = (side.walk.t, side.loops.of(header));
    let is_known = |entry: &(Term, Term)| t.value(entry.1).is_some();
    let mut values: FxHashMap<Term, Term> =
        lanes.iter().map(|it| (it.now.bits, it.first.bits)).filter(is_known).collect();
    let (cut, walk) = (side.walk.cut, &side.walk);
    let repeats = t.substitute(
        walk.reach[cut.latches[&header]],
        &FxHashMap::from_iter([(walk.reach[header], Term::TRUE)]),
    );
    (1..=MAX_TRIPS).take_while(|_| cut.is_innermost(header)).find(|_| {
        let ends = !values.is_empty() && t.substitute(repeats, &values) == Term::FALSE;
        let known = lanes.iter().filter(|it| values.contains_key(&it.now.bits));
        values = known
            .map(|it| (it.now.bits, t.substitute(it.next.bits, &values)))
            .filter(is_known)
            .collect();
        ends
    })
}

/// The target's loops for each of the source's.
fn match_loops<'p>(source: &[Profile], target: &'p [Profile]) -> Vec<Vec<&'p Profile>> {
    let pairs = (0..source.len()).cartesian_product(0..target.len());
    let rank = |&(a, b): &(usize, usize)| {
        (std::cmp::Reverse(source[a].likeness(&target[b])), a.abs_diff(b))
    };
    let pairs: Vec<(usize, usize)> = pairs.sorted_by_cached_key(rank).collect();
    let (mut found, mut is_taken) = (vec![Vec::new(); source.len()], vec![false; target.len()]);
    for may_be_version in [false, true] {
        for &(a, b) in &pairs {
            if (may_be_version || found[a].is_empty()) && !std::mem::replace(&mut is_taken[b], true)
            {
                found[a].push(&target[b]);
            }
        }
    }
    found
}

/// The copies of one loop, as they are planned.
struct Copies<'a> {
    target: &'a Cut,
    source: &'a Profile,
    next: Vec<usize>,
    /// The copy that heads each of the target's loops.
    heads: Vec<(usize, Block)>,
}

impl Copies<'_> {
    fn versions(&mut self, loops: &[&Profile]) -> Option<Entry> {
        if let [only] = loops {
            return Some(self.version(only));
        }
        let (cfg, function) = (&self.target.cfg, &self.target.subject.function);
        let fork = loops.iter().map(|it| it.header).reduce(|a, b| cfg.common_dominator(a, b))?;
        (function[function.terminator(fork)].op == Op::Branch).then_some(())?;
        let (first, second): (Vec<&Profile>, Vec<_>) =
            loops.iter().partition(|it| cfg.dominates(function[fork].succs[0], it.header));
        (!first.is_empty() && !second.is_empty()).then_some(())?;
        Some(Entry::Fork(fork, Box::new([self.versions(&first)?, self.versions(&second)?])))
    }

    fn version(&mut self, target: &Profile) -> Entry {
        let (factor, head) = (self.source.factor(target), self.next.len());
        self.next.extend((1..=factor).map(|copy| head + copy % factor));
        self.heads.push((head, target.header));
        let pairs: Vec<_> = self.source.pairs(target, factor).collect();
        let starts_later = |trips: u128| {
            pairs.iter().any(|(a, b)| {
                a.first.map(|it| it.wrapping_add(a.step.wrapping_mul(trips)) & a.mask) == b.first
            })
        };
        let gains_choice = pairs.iter().any(|(a, b)| b.starts_at_choice && !a.starts_at_choice);
        let is_fixed =
            pairs.iter().all(|it| it.1.starts_at_constant) || starts_later(0) && !gains_choice;
        let mut peeled = |trips: usize| {
            (0..trips).fold(head, |next, _| {
                self.next.push(next);
                self.next.len() - 1
            })
        };
        match optional_trip(self.target, target.header).filter(|_| factor == 2 && !is_fixed) {
            Some((fork, side)) => {
                let mut arms = [peeled(1), head].map(Entry::Copy);
                arms.rotate_left(side);
                Entry::Fork(fork, Box::new(arms))
            }
            None => Entry::Copy(peeled(
                (0..MAX_FACTOR).find(|&it| starts_later(it as u128)).unwrap_or(0),
            )),
        }
    }
}

/// The branch above a loop of which one side runs some code first, and that side.
fn optional_trip(cut: &Cut, header: Block) -> Option<(Block, usize)> {
    let function = &cut.subject.function;
    let only_pred = |block: &Block| function[*block].preds.iter().copied().exactly_one().ok();
    let join = std::iter::successors(Some(header), only_pred).last()?;
    let fork =
        cut.cfg.idom(join).filter(|&it| function[function.terminator(it)].op == Op::Branch)?;
    let size = |side: &usize| {
        let succ = function[fork].succs[*side];
        (succ != join, function[succ].succs != [join], function[succ].insts.len())
    };
    Some((fork, (0..2).max_by_key(size)?))
}

/// The source with the target's loops, and how they go together. `None` if it seems to have them already.
pub fn reshape(
    session: Session,
    subject: &Described,
    [source, target]: [&Cut; 2],
) -> Option<(Described, LoopPlan)> {
    (!source.latches.is_empty()).then_some(())?;
    let (before, after) = (profiles(session, source, 2), profiles(session, target, 1));
    let (function, mut plan, mut reshaped) = (&subject.function, LoopPlan::default(), None);
    for (profile, loops) in before.iter().zip(match_loops(&before, &after)) {
        let (header, blocks) = (profile.header, source.loops.loop_blocks(profile.header));
        let insts: Vec<_> =
            blocks.iter().flat_map(|&it| function[it].insts.iter().copied()).collect();
        let may_copy =
            source.is_innermost(header) && insts.iter().all(|&it| may_be_copied(function, it));
        let mut copies = Copies { target, source: profile, next: Vec::new(), heads: Vec::new() };
        let entry = match profile.trips.filter(|trips| trips * insts.len() <= MAX_WRITTEN_OUT) {
            // The last copy stays a loop, which is never entered.
            Some(trips) if loops.is_empty() => {
                copies.next = (1..=trips).chain([trips]).collect();
                Some(Entry::Copy(0))
            }
            _ => copies.versions(&loops),
        };
        if let Some(entry) = entry.filter(|_| may_copy && copies.next.len() > 1) {
            let subject = reshaped.get_or_insert_with(|| subject.clone());
            let headers =
                Unfolding { header, next: copies.next, entry }.apply(subject, &mut plan.oracles);
            plan.partners
                .extend(copies.heads.into_iter().map(|(copy, other)| (headers[copy], other)));
            plan.unreached.extend(headers.last().filter(|_| loops.is_empty()));
        } else if loops.is_empty() && source.has_only_loop_events(header) {
            plan.deleted.push(header);
        }
    }
    let reshaped = reshaped.or_else(|| (!plan.deleted.is_empty()).then(|| subject.clone()))?;
    Some((reshaped, plan))
}
