//! Finds invariants of the source's loops as Houdini does: guesses many, and drops them until the rest are inductive.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::carried::{Carried, advance};
use super::facts::Fact;
use super::instances::{DEEP, Instantiator, member_with};
use super::simulate::Simulation;
use super::slice::{Claim, Effort, Prover};
use super::source::{SourceWalk, Test};
use crate::ir::{Block, Pred};
use crate::prove::Stop;
use crate::prove::semantics::Lane;
use crate::prove::smt::{Kind, Term, Terms, ones, signed};

/// How many lanes are examined at once, how far below a term their neighbours and bounds are
/// looked for, and how many bounds are tried on each.
const MAX_LANES: usize = 24;
const DEPTH: usize = 8;
const MAX_BOUNDS: usize = 6;
/// How many of the comparisons of a lane are taken for hints.
const MAX_TESTS: usize = 3;
/// With how many lanes, and how many fixed values, a lane is compared.
const MAX_PAIRED: usize = 6;
/// In how many samples a narrow counter may wrap, as it would not in a real run.
const MAX_MISSES: usize = 4;

/// Kinds of guesses. Each costs several queries, so a kind is tried only if those before it were not enough.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Family {
    /// Few of them are wrong.
    Likely,
    Orders,
    Constants,
    /// Orders between any two of a loop's numbers.
    Pairs,
}

pub struct Invariants<'a> {
    source: &'a SourceWalk<'a>,
    /// The carried lane that each variable is part of.
    lanes: FxHashMap<Term, (Block, Carried)>,
    examined: FxHashSet<(Lane, Family)>,
    /// The guesses that hold on entry, but have not been shown to last.
    dropped: Vec<(Block, Term)>,
    /// The members that the target has frozen of some inputs, to choose the way at a block of the source.
    pub frozen_inputs: Vec<(Block, FxHashMap<Lane, Lane>)>,
}

impl<'a> Invariants<'a> {
    pub fn new(source: &'a SourceWalk<'a>) -> Self {
        let t = source.walk.t;
        let all =
            source.loops.0.iter().flat_map(|(&it, all)| all.iter().map(move |&lane| (it, lane)));
        let parts = all.flat_map(|entry| entry.1.now.parts().map(|part| (part, entry)));
        Self {
            source,
            examined: FxHashSet::default(),
            dropped: Vec::new(),
            frozen_inputs: Vec::new(),
            lanes: parts.filter(|entry| t.value(entry.0).is_none()).collect(),
        }
    }

    /// Looks for invariants of the lanes in the slice that failed last. Returns whether it found any.
    /// The most numerous guesses are made only for a claim that `is_needed`.
    pub fn strengthen(
        &mut self,
        prover: &mut Prover,
        simulation: &mut Simulation,
        is_needed: bool,
    ) -> Result<bool, Stop> {
        let (t, failed) = (prover.session.t, std::mem::take(&mut prover.failed_terms));
        let families = [Family::Likely, Family::Orders, Family::Constants];
        for family in families.into_iter().chain(is_needed.then_some(Family::Pairs)) {
            let mut work = std::collections::VecDeque::from(failed.clone());
            let (mut guesses, mut count) = (Vec::new(), 0);
            while let Some(term) = work.pop_front().filter(|_| count < MAX_LANES) {
                let Some(&(header, lane)) = self.lanes.get(&term) else { continue };
                if !self.examined.insert((lane.now, family)) {
                    continue;
                }
                count += 1;
                work.extend(below(t, [lane.first, lane.next].iter().flat_map(|lane| lane.parts())));
                let claims = self.guesses(header, lane, family, simulation).into_iter();
                guesses.extend(claims.map(|claim| (header, claim)));
            }
            let effort = if family == Family::Pairs { Effort::WIDE } else { Effort::LOW };
            if family == Family::Pairs {
                // Each may be just what another has lacked.
                let headers: FxHashSet<Block> = guesses.iter().map(|it| it.0).collect();
                guesses.extend(self.dropped.extract_if(.., |it| headers.contains(&it.0)));
            }
            if self.keep_inductive(prover, guesses.into_iter().unique().collect(), effort)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Makes facts of the guesses that hold. Returns whether any does.
    fn keep_inductive(
        &mut self,
        prover: &mut Prover,
        mut guesses: Vec<(Block, Term)>,
        effort: Effort,
    ) -> Result<bool, Stop> {
        let (total, is_nested) = (guesses.len(), !guesses.iter().map(|it| it.0).all_equal());
        for round in 0.. {
            let before = guesses.len();
            prover.facts.trials =
                guesses.iter().map(|&(header, claim)| self.fact(header, claim)).collect();
            let mut kept = Vec::new();
            for (header, claim) in guesses {
                // On entry a claim can rest only on guesses about other loops.
                let holds = (round == 0 || self.holds(prover, header, claim, false, effort)?)
                    && (round > 0 && !is_nested
                        || self.holds(prover, header, claim, true, effort)?);
                if holds {
                    kept.push((header, claim));
                } else {
                    self.dropped.extend((round > 0).then_some((header, claim)));
                    prover.facts.trials.retain(|fact| fact.claim != claim);
                }
            }
            guesses = kept;
            if round > 0 && guesses.len() == before {
                break;
            }
        }
        for Fact { guard, claim, time } in std::mem::take(&mut prover.facts.trials) {
            prover.facts.add(prover.session.t, guard, claim, time);
        }
        tracing::trace!("{} of {total} guesses are invariants", guesses.len());
        Ok(!guesses.is_empty())
    }

    fn fact(&self, header: Block, claim: Term) -> Fact {
        let (time, block) = self.source.loop_event(header, true);
        Fact { guard: self.source.walk.reach[block], claim, time }
    }

    /// Whether a claim holds on entry, or else on the next trip.
    fn holds(
        &self,
        prover: &mut Prover,
        header: Block,
        claim: Term,
        on_entry: bool,
        effort: Effort,
    ) -> Result<bool, Stop> {
        let t = prover.session.t;
        let (time, block) = self.source.loop_event(header, on_entry);
        let (reach, mentioned) = (self.source.walk.reach[block], t.cone(&[claim], |_| false));
        // The member that a phi holds stands for any, so the claim must hold of any that it is given.
        let mut known = prover.known(reach, time);
        let mut any_member = |lane: Lane| Lane {
            undef: lane.undef,
            set: lane.set,
            ..Instantiator::new(t, &mut known, FxHashSet::default()).read(lane, DEEP)
        };
        let lanes = self.source.loops.of(header).iter().copied();
        let lanes: Vec<Carried> = lanes
            .filter(|lane| lane.now.parts().iter().any(|part| mentioned.contains(part)))
            .map(|it| Carried { first: any_member(it.first), next: any_member(it.next), ..it })
            .collect();
        let goal = t.substitute(claim, &advance(t, &lanes, on_entry));
        prover.prove(&Claim { assumptions: vec![reach], goal, time }, effort)
    }

    fn guesses(
        &self,
        header: Block,
        lane: Carried,
        family: Family,
        simulation: &mut Simulation,
    ) -> Vec<Term> {
        let (t, now) = (self.source.walk.t, lane.now);
        let (samples, is_number) =
            (simulation.samples(now.bits), lane.ty.is_int() || lane.ty.is_ptr());
        // The members of two sets are not tied to each other, so a relation holds only of single values.
        let (mut guesses, mut relations) = (Vec::new(), Vec::new());
        match family {
            Family::Likely => {
                guesses.extend([t.not(now.poison), t.not(now.undef)]);
                let others =
                    self.source.loops.of(header).iter().map(|other| other.now).chain([lane.first]);
                for other in others.filter(|&other| other != now && now.has_sort_of(t, other)) {
                    if simulation.samples(other.bits) == samples {
                        let equal = [now.is_refined_by(t, other), other.is_refined_by(t, now)];
                        guesses.extend(equal.map(|claim| t.any([now.undef, other.undef, claim])));
                    }
                }
                if is_number {
                    relations =
                        [self.proportions(header, lane, simulation), self.rounds(header, lane)]
                            .concat();
                }
            }
            Family::Orders if is_number => relations = self.orders(header, lane),
            Family::Pairs => guesses = self.pairs(header, lane),
            Family::Constants if is_number => {
                let mut about_bits = vec![t.not(t.is(now.bits, 0))];
                if lane.ty.is_int() {
                    about_bits.extend(known_bits(t, now.bits, samples.as_flattened()));
                    about_bits.extend(self.bounds(header, lane));
                }
                guesses.extend(about_bits.into_iter().map(|claim| t.or(now.poison, claim)));
                // A multiple stays one only while the counter does not wrap, which may take a bound.
                relations = self.rounds(header, lane);
            }
            _ => {}
        }
        guesses.extend(relations.into_iter().map(|claim| t.or(now.is_ill_defined(t), claim)));
        guesses.into_iter().filter(|&guess| t.value(guess).is_none()).collect()
    }

    /// The tests of a lane. One of its next value is put as one of its present value.
    fn tests(&self, header: Block, lane: Carried) -> Vec<Test> {
        let (t, cut) = (self.source.walk.t, self.source.walk.cut);
        let back = FxHashMap::from_iter([(lane.next.bits, lane.now.bits)]);
        let restate = |Test { moving, limit, predicate }| {
            let member = |seen: &FxHashMap<Lane, Lane>| {
                member_with(t, limit, &mut |it| seen.get(&it).copied().unwrap_or(it.member()))
            };
            let mut frozen =
                self.frozen_inputs.iter().rev().filter(|it| !cut.is_within(header, it.0));
            let limit = frozen
                .find_map(|it| member(&it.1).filter(|&it| it != limit.member()))
                .unwrap_or(limit);
            Test { moving: t.substitute(moving, &back), limit, predicate }
        };
        let tests = self.source.tests_of(header, &lane).into_iter().map(restate);
        tests.unique_by(|it| (it.moving, it.limit)).take(MAX_TESTS).collect()
    }

    /// That a counter of an unrolled loop has a whole number of rounds behind it, or before it.
    fn rounds(&self, header: Block, lane: Carried) -> Vec<Term> {
        let (t, Carried { now, first, .. }) = (self.source.walk.t, lane);
        let is_unrolled = self.source.walk.cut.plan.partners.contains_key(&header);
        let Some(step) = lane.step(t).filter(|_| is_unrolled) else { return Vec::new() };
        let size = signed(step, t.width(now.bits)).unsigned_abs();
        let way = |from, to| if size == step { t.sub(to, from) } else { t.sub(from, to) };
        let is_multiple = |distance: Term| match size.is_power_of_two() {
            true => t.is(t.and(distance, t.like(distance, size - 1)), 0),
            false => t.is(t.binary(Kind::URem, distance, t.like(distance, size)), 0),
        };
        let mut claims = Vec::from_iter(
            (t.kind(first.bits) != Kind::Ite).then(|| is_multiple(way(first.bits, now.bits))),
        );
        for Test { moving, limit, predicate } in self.tests(header, lane).into_iter().take(1) {
            let (left, low_bits) = (way(moving, limit.bits), ones(step.trailing_zeros().max(1)));
            let mut about = vec![t.is(t.and(left, t.like(left, low_bits)), 0)];
            if !matches!(predicate, Pred::Eq | Pred::Ne) && step.trailing_zeros() < t.width(left) {
                let place = step.trailing_zeros().saturating_sub(1);
                let bits = [left, t.sub(left, t.like(left, 1))].map(|it| t.extract(it, place, 1));
                about.extend(bits.into_iter().flat_map(|bit| [bit, t.not(bit)]));
            }
            claims.extend(about.into_iter().map(|claim| t.or(limit.poison, claim)));
        }
        claims
    }

    /// How the lane stands to where it starts, and to what it is compared with.
    fn orders(&self, header: Block, lane: Carried) -> Vec<Term> {
        let (t, Carried { now, first, .. }) = (self.source.walk.t, lane);
        let rises = lane.step(t).map(|step| signed(step, t.width(now.bits)) > 0);
        let mut claims = vec![t.eq(now.object, first.object)];
        let mut pairs = |a: Term, b: Term, signs: &[bool], unless: Term, is_strict: bool| {
            let ways = [(a, b, true), (b, a, false)]
                .into_iter()
                .filter(|it| rises.is_none_or(|way| way == it.2));
            for ((low, high, _), &is_signed) in ways.cartesian_product(signs) {
                claims.push(t.or(unless, t.at_most(is_signed, low, high)));
                claims.extend(is_strict.then(|| t.or(unless, t.less(is_signed, low, high))));
            }
        };
        let tests = self.tests(header, lane);
        if t.value(first.bits).is_none() && !tests.is_empty() {
            pairs(first.bits, now.bits, &[false, true], Term::FALSE, false);
        }
        for Test { moving, limit, predicate } in tests {
            let signs = match predicate {
                Pred::Eq | Pred::Ne => &[false, true][..],
                _ => &[predicate.is_signed()],
            };
            pairs(moving, limit.bits, signs, limit.poison, true);
        }
        claims
    }

    /// How the lane stands to the other lanes, to where they start, and to what they are compared with.
    fn pairs(&self, header: Block, lane: Carried) -> Vec<Term> {
        let (t, now) = (self.source.walk.t, lane.now);
        let is_like = |it: &&Carried| it.ty == lane.ty && it.ty.is_int() && it.ty.lane_bits() > 1;
        let like = self.source.loops.of(header).iter().filter(is_like);
        let like: Vec<Carried> =
            like.copied().sorted_by_key(|it| it.now != now).take(MAX_PAIRED).collect();
        let tests: Vec<Test> = like.iter().flat_map(|&it| self.tests(header, it)).collect();
        let limits = tests.iter().map(|it| it.limit.member());
        let fixed = limits.chain(like.iter().map(|it| it.first.member()));
        let fixed = fixed.filter(|it| t.value(it.bits).is_none() && now.has_sort_of(t, *it));
        let fixed = fixed.unique().take(MAX_PAIRED);
        let has_signs = tests.iter().any(|it| it.predicate.is_signed());
        let others = like.iter().map(|it| it.now).chain(fixed).filter(|&it| it != now);
        let orders = |(other, is_signed): (Lane, bool)| {
            let unless = t.or(now.is_ill_defined(t), other.is_ill_defined(t));
            let less =
                [(now, other), (other, now)].map(|it| t.less(is_signed, it.0.bits, it.1.bits));
            [less[0], less[1], t.not(less[0]), t.not(less[1])].map(|claim| t.or(unless, claim))
        };
        others.cartesian_product([false, has_signs]).flat_map(orders).collect()
    }

    /// That the lane has moved by a multiple of what another has.
    fn proportions(&self, header: Block, lane: Carried, simulation: &mut Simulation) -> Vec<Term> {
        let (t, width) = (self.source.walk.t, self.source.walk.t.width(lane.now.bits));
        let mut claims = Vec::new();
        for other in self
            .source
            .loops
            .of(header)
            .iter()
            .filter(|it| it.now != lane.now && it.ty.lane_bits() > 1)
        {
            let signed_step =
                |it: &Carried| it.step(t).map(|step| signed(step, t.width(it.now.bits)));
            let ratio = signed_step(&lane)
                .zip(signed_step(other))
                .and_then(|(a, b)| (a.checked_rem(b)? == 0).then(|| a / b));
            for (factor, is_signed) in
                [1, -1].into_iter().chain(ratio).unique().cartesian_product([false, true])
            {
                let [now, first] =
                    [other.now.bits, other.first.bits].map(|it| t.resize(is_signed, it, width));
                let moved = t.binary(Kind::Mul, t.sub(now, first), t.like(now, factor as u128));
                let follower = t.add(lane.first.bits, moved);
                if simulation.differences(follower, lane.now.bits) <= MAX_MISSES {
                    claims.push(t.or(other.now.is_ill_defined(t), t.eq(lane.now.bits, follower)));
                    claims.extend([t.not(other.now.poison), t.not(other.now.undef)]);
                }
            }
        }
        claims
    }

    /// Bounds by the constants that the lane starts from, is made of, or is compared with.
    fn bounds(&self, header: Block, lane: Carried) -> Vec<Term> {
        let (t, bits) = (self.source.walk.t, lane.now.bits);
        let latch = self.source.walk.cut.latches[&header];
        let is_bound = |&term: &Term| t.width(term) == t.width(bits) && t.value(term).is_some();
        let constants = |root| below(t, [root]).into_iter().filter(is_bound);
        let around = |bound| {
            [false, true]
                .map(|signed| [t.at_most(signed, bits, bound), t.at_most(signed, bound, bits)])
        };
        let mut bounds: Vec<Term> =
            constants(lane.first.bits).take(2).flat_map(around).flatten().collect();
        let tests = below(t, [self.source.walk.reach[latch]]).into_iter().filter(|&term| {
            matches!(t.kind(term), Kind::Eq | Kind::Ult | Kind::Slt)
                && below(t, [term]).contains(&bits)
        });
        let limits = tests.flat_map(|test| t.args(test)).filter(is_bound);
        for limit in limits.chain(constants(lane.next.bits)).take(MAX_BOUNDS) {
            bounds.extend([
                t.less(false, bits, limit),
                t.at_most(false, bits, limit),
                t.at_most(true, limit, bits),
            ]);
        }
        bounds
    }
}

/// Claims of the bits that no sample changes: the sign, the low ones, and all.
fn known_bits(t: &Terms, bits: Term, samples: &[u128]) -> Vec<Term> {
    let width = t.width(bits);
    let steady =
        !samples.iter().fold(0, |changed, sample| changed | (sample ^ samples[0])) & ones(width);
    let keeps = |mask: u128| t.is(t.and(bits, t.like(bits, mask)), samples[0] & mask);
    let low = (1..=steady.trailing_ones().min(4)).map(ones);
    let high =
        [1, 8, 16, 32].into_iter().filter(|&low| low < width).map(|low| !ones(low) & ones(width));
    let masks = low.chain(high).filter(|mask| steady & mask == *mask).chain([steady]);
    masks.map(keeps).chain([t.not(t.sign(bits))]).collect()
}

/// The terms within [`DEPTH`] of some roots, the nearest first.
fn below(t: &Terms, roots: impl IntoIterator<Item = Term>) -> Vec<Term> {
    let mut found: Vec<Term> = roots.into_iter().collect();
    let mut seen: FxHashSet<Term> = found.iter().copied().collect();
    let mut start = 0;
    for _ in 0..DEPTH {
        let level = std::mem::replace(&mut start, found.len())..found.len();
        let args = t.args_of_all(&found[level]);
        found.extend(args.into_iter().filter(|&arg| seen.insert(arg)));
    }
    found
}
