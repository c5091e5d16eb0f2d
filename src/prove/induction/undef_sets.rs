//! Runs ops on lanes that may be undef, and so are sets of values.
//!
//! The member of a result is the op on the operands' members. Its set is named by a *derivation*: the op
//! on placeholders, and the lane that each placeholder stands for. So code that is the same on both
//! sides has the same terms, and other members can be made on demand.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::prove::semantics::{Lane, Lanes};
use crate::prove::smt::{Kind, Term, Terms};

const DERIVATION: &str = "derivation";

pub struct Derivation {
    template: Lane,
    pub operands: Vec<Operand>,
}

#[derive(Clone, Copy)]
pub struct Operand {
    placeholder: Lane,
    pub lane: Lane,
    /// An input of a phi or an arm of a select, of which only one shows in the result.
    pub is_arm: bool,
}

impl Derivation {
    /// `None` for a lane that is one value, or a set of which nothing is known.
    pub fn of(t: &Terms, lane: Lane) -> Option<Self> {
        let node =
            Some(t.node(lane.set)).filter(|it| it.kind == Kind::Label(t.number_of(DERIVATION)))?;
        let lane = |parts: &[Term]| Lane::from_parts(std::array::from_fn(|part| parts[part]));
        let operand = |parts: &[Term]| Operand {
            placeholder: lane(parts),
            lane: lane(&parts[5..]),
            is_arm: parts[10] == Term::TRUE,
        };
        Some(Self {
            template: lane(&node.args),
            operands: node.args[5..].chunks(11).map(operand).collect(),
        })
    }

    fn name(&self, t: &Terms) -> Term {
        let mut parts = self.template.parts().to_vec();
        for Operand { placeholder, lane, is_arm } in &self.operands {
            parts.extend(placeholder.parts().into_iter().chain(lane.parts()));
            parts.push(if *is_arm { Term::TRUE } else { Term::FALSE });
        }
        t.label(DERIVATION, &parts, 1)
    }

    /// The member of `whole`, whose derivation this is, that comes of these members of its operands.
    pub fn apply(&self, t: &Terms, whole: Lane, members: &[Lane]) -> Lane {
        let pairs = || self.operands.iter().zip(members);
        if pairs().all(|(operand, member)| operand.lane.member() == *member) {
            return whole.member();
        }
        let parts = pairs().flat_map(|(it, &lane)| it.placeholder.zip(lane));
        let map: FxHashMap<Term, Term> = parts.filter(|pair| t.value(pair.0).is_none()).collect();
        self.template.substitute(t, &map)
    }
}

/// How the number of a result's members follows from its operands'.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    /// Two values of an operand give two results, or poison, if its bit is set here.
    Injective(u64),
    /// So many operands are conditions, and each of the others is an arm.
    Choice(usize),
}

impl Shape {
    pub const INJECTIVE: Self = Self::Injective(u64::MAX);
    pub const OTHER: Self = Self::Injective(0);
}

/// `members` is what `op` gives on the members of `operands`. Returns them with their sets.
pub fn lift(
    t: &Terms,
    operands: &[Lanes],
    mut members: Lanes,
    shape: Shape,
    op: impl FnOnce(Vec<Lanes>) -> Lanes,
) -> Lanes {
    if operands.iter().flatten().all(|lane| lane.undef == Term::FALSE) {
        return members;
    }
    let (mut all, mut owners) = (Vec::new(), FxHashMap::default());
    let mut stand_in = |index: usize, lane: Lane| {
        let mut names = 3 * all.len() as u128..;
        let mut hold = |part: Term, may_vary: bool| {
            let name = t.constant(names.next().unwrap_or(0), 32);
            if t.value(part).is_some() && !may_vary {
                return part;
            }
            let placeholder = t.label("placeholder", &[name], t.width(part));
            owners.insert(placeholder, all.len());
            placeholder
        };
        let is_set = lane.undef != Term::FALSE;
        let placeholder = Lane {
            poison: hold(lane.poison, is_set),
            object: hold(lane.object, is_set && lane.object != Term::FALSE),
            ..Lane::of(hold(lane.bits, is_set))
        };
        let is_arm = matches!(shape, Shape::Choice(conditions) if index >= conditions);
        let shows = matches!(shape, Shape::Injective(mask) if index < 64 && mask >> index & 1 == 1);
        all.push((Operand { placeholder, lane, is_arm }, shows));
        placeholder
    };
    let mut stand_ins =
        |(index, lanes): (usize, &Lanes)| lanes.iter().map(|&lane| stand_in(index, lane)).collect();
    let templates = op(operands.iter().enumerate().map(&mut stand_ins).collect());
    for (member, template) in members.iter_mut().zip(templates) {
        let cone = t.cone(&template.parts(), |part| owners.contains_key(&part));
        let used = cone.iter().filter_map(|part| owners.get(part)).sorted_unstable().dedup();
        let used = used.map(|&at| all[at]);
        let derivation = Derivation { template, operands: used.clone().map(|it| it.0).collect() };
        let shown = t.any(used.filter(|it| it.1).map(|it| it.0.lane.undef));
        *member = with_set(t, *member, &derivation, shape, shown);
    }
    members
}

/// `shown` is whether an operand is undef in which the op is injective.
fn with_set(t: &Terms, member: Lane, derivation: &Derivation, shape: Shape, shown: Term) -> Lane {
    let any = |arms: bool| {
        t.any(derivation.operands.iter().filter(|it| it.is_arm == arms).map(|it| it.lane.undef))
    };
    match derivation.operands[..] {
        [only] if only.placeholder == derivation.template => return only.lane,
        _ if t.or(any(false), any(true)) == Term::FALSE => return member,
        _ => {}
    }
    let lane = member.within(t, derivation.name(t));
    let undef = match shape {
        Shape::Injective(_) if shown == any(false) => shown,
        Shape::Injective(_) => t.or(shown, t.and(any(false), lane.undef)),
        // A choice passes on the poison of the chosen arm, and so tells which that is.
        Shape::Choice(_) => {
            let probe = |it: &Operand| Lane {
                poison: if it.is_arm { it.lane.undef } else { Term::FALSE },
                ..it.lane.member()
            };
            let probes: Vec<Lane> = derivation.operands.iter().map(probe).collect();
            t.ite(any(false), lane.undef, derivation.apply(t, lane, &probes).poison)
        }
    };
    if undef == Term::FALSE { member } else { Lane { undef, ..lane } }
}

/// A lane whose set is tied to that of other lanes, so that its derivation would tell too much.
pub fn sealed(t: &Terms, lane: Lane) -> Lane {
    let set = t.label("sealed", &[lane.set], 1);
    Lane { undef: lane.undef, set, ..other_member(t, lane, set) }
}

/// Any member of a lane's set, by the name `key`. Nothing is known of it, unless it is the only one.
pub fn other_member(t: &Terms, lane: Lane, key: Term) -> Lane {
    let part = |name, like: Term| t.label(name, &[key], t.width(like));
    let other = Lane {
        poison: if lane.is_undef_constant() { Term::FALSE } else { part("poison", lane.poison) },
        object: if lane.object == Term::FALSE { lane.object } else { part("object", lane.object) },
        ..Lane::of(part("bits", lane.bits))
    };
    Lane::choose(t, lane.undef, other, lane)
}
