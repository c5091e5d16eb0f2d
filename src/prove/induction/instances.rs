//! Instantiates undef: turns a claim about sets into one about members. Whatever values the target's
//! uses see, the source's can choose so that the target refines it.
//!
//! Each use in the target gets an *instance* of its own, and each use in the source may take any
//! instance that the target has of the same lane. The first instance of an input is the member that
//! its lane holds. So a target that reads nothing twice is proved as if there were no undef.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::facts::Known;
use super::undef_sets::{Derivation, Operand, other_member};
use crate::prove::semantics::Lane;
use crate::prove::smt::{Term, Terms};

/// How many derivations are opened for one lane, and how many of the source's members are tried.
const FUEL: u32 = 150;
const MAX_MEMBERS: usize = 48;

/// How many ops deep a lane is read.
pub const DEEP: u32 = 12;

pub struct Instantiator<'a, 'k> {
    t: &'a Terms,
    known: &'k mut Known<'a>,
    /// The lanes that are read as a whole.
    frontier: FxHashSet<Lane>,
    /// How often each lane has been read on the way to the current use.
    uses: FxHashMap<Lane, usize>,
    instances: FxHashMap<Lane, Vec<Lane>>,
    members: FxHashMap<Lane, Vec<Lane>>,
    fuel: u32,
    /// Whether a first instance may be the member that a lane holds.
    reuses: bool,
    /// Whether a lane that is known to have one member is looked into all the same.
    opens_singles: bool,
}

/// The lanes that may be undef within `depth` ops of `roots`.
pub fn sets_below(t: &Terms, roots: &[Lane], depth: u32) -> FxHashSet<Lane> {
    let (mut found, mut level) = (FxHashSet::default(), roots.to_vec());
    for _ in 0..=depth {
        level.retain(|&lane| {
            lane.undef != Term::FALSE && found.len() < FUEL as usize && found.insert(lane)
        });
        let derivations = level.iter().filter_map(|&lane| Derivation::of(t, lane));
        level = derivations.flat_map(|it| it.operands).map(|operand| operand.lane).collect();
    }
    found
}

/// The member of a lane in which each input is what `input` says. `None` if the lane is made of too many ops.
pub fn member_with(t: &Terms, lane: Lane, input: &mut impl FnMut(Lane) -> Lane) -> Option<Lane> {
    fn visit(
        t: &Terms,
        lane: Lane,
        input: &mut impl FnMut(Lane) -> Lane,
        fuel: &mut u32,
    ) -> Option<Lane> {
        if lane.undef == Term::FALSE {
            return Some(lane);
        }
        *fuel = fuel.checked_sub(1)?;
        let Some(derivation) = Derivation::of(t, lane) else { return Some(input(lane)) };
        let members = derivation.operands.iter().map(|it| visit(t, it.lane, input, fuel));
        Some(derivation.apply(t, lane, &members.collect::<Option<Vec<_>>>()?))
    }
    visit(t, lane, input, &mut { FUEL })
}

impl<'a, 'k> Instantiator<'a, 'k> {
    pub fn new(t: &'a Terms, known: &'k mut Known<'a>, frontier: FxHashSet<Lane>) -> Self {
        let (uses, instances, members) = Default::default();
        Self {
            t,
            known,
            frontier,
            uses,
            instances,
            members,
            fuel: FUEL,
            reuses: true,
            opens_singles: false,
        }
    }

    /// Makes every instance independent of the members that the lanes hold.
    pub fn apart(self) -> Self {
        Self { reuses: false, ..self }
    }

    fn is_single(&mut self, lane: Lane) -> bool {
        self.known.value(lane.undef) == Some(false)
    }

    /// A member of the target's lane that stands for every one.
    pub fn read(&mut self, lane: Lane, depth: u32) -> Lane {
        if self.is_single(lane) {
            return lane.member();
        }
        let may_open = depth > 0 && self.fuel > 0 && !self.frontier.contains(&lane);
        let instance = match Derivation::of(self.t, lane).filter(|_| may_open) {
            Some(derivation) => {
                self.fuel -= 1;
                let members =
                    self.for_operands(&derivation, |this, lane| this.read(lane, depth - 1));
                derivation.apply(self.t, lane, &members)
            }
            None => self.read_whole(lane),
        };
        let instances = self.instances.entry(lane).or_default();
        instances.extend((!instances.contains(&instance)).then_some(instance));
        instance
    }

    fn read_whole(&mut self, lane: Lane) -> Lane {
        let before = self.uses.clone();
        if self.reuses && self.claim_inputs(lane, &mut { FUEL }) {
            return lane.member();
        }
        self.uses = before;
        let (t, uses) = (self.t, self.uses.entry(lane).or_default());
        *uses += 1;
        let number = t.constant(*uses as u128, 32);
        other_member(t, lane, t.label("instance", &[lane.set, lane.bits, lane.object, number], 1))
    }

    /// Whether the member that a lane holds can serve as its instance: it reads no input that is read elsewhere.
    fn claim_inputs(&mut self, lane: Lane, fuel: &mut u32) -> bool {
        if self.is_single(lane) {
            return true;
        }
        *fuel = fuel.saturating_sub(1);
        match Derivation::of(self.t, lane) {
            _ if *fuel == 0 || lane.is_undef_constant() => false,
            Some(derivation) => !self
                .for_operands(&derivation, |this, lane| this.claim_inputs(lane, fuel))
                .contains(&false),
            None => {
                let uses = self.uses.entry(lane).or_default();
                *uses += 1;
                *uses == 1
            }
        }
    }

    /// Only one arm of a choice counts, so the arms may share their instances.
    fn for_operands<T>(
        &mut self,
        derivation: &Derivation,
        mut visit: impl FnMut(&mut Self, Lane) -> T,
    ) -> Vec<T> {
        let mut before_arms = None;
        let each = |operand: &Operand| {
            if !operand.is_arm {
                return visit(self, operand.lane);
            }
            let start = before_arms.get_or_insert_with(|| self.uses.clone()).clone();
            let others = std::mem::replace(&mut self.uses, start);
            let result = visit(self, operand.lane);
            for (lane, count) in others {
                let uses = self.uses.entry(lane).or_default();
                *uses = count.max(*uses);
            }
            result
        };
        derivation.operands.iter().map(each).collect()
    }

    /// Notes a member of a lane that the source may choose.
    pub fn offer(&mut self, lane: Lane, member: Lane) {
        self.instances.entry(lane).or_default().push(member);
    }

    /// The members of the source's lane that come of the target's instances. `goal` is a guess at
    /// what the constant `undef` should be.
    pub fn members(&mut self, lane: Lane, goal: Lane, depth: u32) -> Vec<Lane> {
        if lane.undef == Term::FALSE || !self.opens_singles && self.is_single(lane) {
            return vec![lane.member()];
        }
        if let Some(members) = self.members.get(&lane) {
            return members.clone();
        }
        let (t, mut members) = (self.t, self.instances.get(&lane).cloned().unwrap_or_default());
        let is_whole = !members.is_empty() && self.frontier.contains(&lane);
        let derivation = Derivation::of(t, lane);
        let is_input = derivation.is_none();
        match derivation.filter(|_| depth > 0 && !is_whole) {
            Some(derivation) => members.extend(self.combine(lane, &derivation, goal, depth - 1)),
            None if lane.is_undef_constant() => {
                members.extend(lane.has_sort_of(t, goal).then_some(goal.well_defined()));
                members.push(lane.member());
            }
            // The target may have read it as part of a whole.
            None if members.is_empty()
                || is_input && self.reuses && self.uses.contains_key(&lane) =>
            {
                members.push(lane.member());
            }
            None => {}
        }
        let members: Vec<Lane> = members.into_iter().unique().take(MAX_MEMBERS).collect();
        self.members.insert(lane, members.clone());
        members
    }

    /// The same for a lane that is known to have one member, which tells something of its operands.
    pub fn members_of_single(&mut self, lane: Lane) -> Vec<Lane> {
        if !std::mem::replace(&mut self.opens_singles, true) {
            self.members.clear();
        }
        self.members(lane, lane.member(), DEEP)
    }

    fn combine(
        &mut self,
        whole: Lane,
        derivation: &Derivation,
        goal: Lane,
        depth: u32,
    ) -> Vec<Lane> {
        let mut options: Vec<Vec<Lane>> =
            derivation.operands.iter().map(|it| self.members(it.lane, goal, depth)).collect();
        let arms = || derivation.operands.iter().enumerate().filter(|entry| entry.1.is_arm);
        // An arm that is undef is most often dropped for another arm.
        if let Some((other, _)) = arms().find(|arm| !arm.1.lane.is_undef_constant()) {
            let sibling = options[other][0].well_defined();
            for (at, _) in arms().filter(|arm| arm.1.lane.is_undef_constant()) {
                options[at].insert(0, sibling);
            }
        }
        let widest_arm = arms().map(|(at, _)| options[at].len()).max().unwrap_or(1);
        let others = derivation.operands.iter().zip(&options).filter(|entry| !entry.0.is_arm);
        let count = others.fold(widest_arm, |count, entry| count.saturating_mul(entry.1.len()));
        let member = |number: usize| {
            let mut rest = number / widest_arm;
            let mut choose = |is_arm: bool, options: &[Lane]| {
                let digit = if is_arm { number % widest_arm } else { rest };
                rest /= if is_arm { 1 } else { options.len() };
                options[digit % options.len()]
            };
            let chosen =
                derivation.operands.iter().zip(&options).map(|(it, all)| choose(it.is_arm, all));
            derivation.apply(self.t, whole, &chosen.collect::<Vec<_>>())
        };
        (0..count.min(MAX_MEMBERS)).map(member).collect()
    }
}
