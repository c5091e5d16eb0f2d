//! What a rule claims, as formulas.

use std::cell::{Cell, OnceCell};

use index_vec::IndexVec;

use super::float::{FloatTerm, Freedom};
use super::lanes;
use super::masked::Masked;
use super::memory::Memory;
use super::methods::Question;
use super::pointer::{Object, PointerType};
use super::trip::Trip;
use crate::ir::{Op, Type};
use crate::prove::semantics::float::Float;
use crate::prove::semantics::integer::{self, Computed};
use crate::prove::smt::{Kind, Term, Terms, ones};
use crate::rules::{
    self, Condition, Direction, Domain, Literal, Rule, TermKind, TypeRule, TypeVar, format_of,
};

/// Values that are only selected or compared have no more orders among them at any width, or as
/// pointers or floats, than they have at this one.
const STAND_IN_WIDTH: u32 = 32;

/// `None` for a type that must be checked at each width.
pub fn only_width(domain: Domain) -> Option<u32> {
    match domain {
        Domain::Int => None,
        Domain::Width(width) => Some(width),
        Domain::Float(width) => width,
        // A pointer takes the width of its addresses instead.
        Domain::Any | Domain::IntOrPointer | Domain::Pointer(_) => Some(STAND_IN_WIDTH),
    }
}

/// A rule at one choice of widths, or at all of them.
pub struct Instance<'a> {
    rule: &'a Rule,
    terms: Terms,
    /// The bits of each type: a constant, or a variable that stands for any width.
    masks: IndexVec<TypeVar, Term>,
    pointers: IndexVec<TypeVar, Option<PointerType>>,
    memory: Memory,
    trip: OnceCell<Trip>,
    /// How many its vectors have, if the rule moves lanes, and else one.
    lanes: usize,
    /// The lanes of each.
    vars: IndexVec<rules::Var, Vec<Side>>,
    /// What the types must be for the rule to exist at them, and for its literals to fit.
    fits: Cell<Term>,
    /// One for each side that is searched for. `None` if some op cannot be stated at any width.
    pub claims: Option<Vec<Claim>>,
    variables: Vec<Term>,
}

/// One side of a rule, or one condition.
#[derive(Clone)]
struct Side {
    value: Computed,
    /// A pointer's provenance.
    object: Option<Object>,
    /// Of a float.
    freedom: Option<Freedom>,
}

/// What a match of one side lets the engine do.
#[derive(Clone)]
pub struct Claim {
    pub premise: Term,
    /// The premise is true, and the conclusion is not.
    pub violated: Term,
    left: Side,
    right: Side,
    /// Which lane of the result it is about, if that is a vector of several.
    lane: Option<usize>,
}

impl<'a> Instance<'a> {
    /// A type without a width has all widths at once.
    pub fn new(rule: &'a Rule, widths: impl Iterator<Item = Option<u32>>, lanes: usize) -> Self {
        let terms = Terms::new();
        let mask = |width: Option<u32>| match width {
            Some(width) => terms.constant(ones(width), width),
            None => terms.fresh(Type::MAX_INT_BITS),
        };
        let mut masks: IndexVec<TypeVar, Term> = widths.map(mask).collect();
        let pointer = |(ty, domain): (TypeVar, &Domain)| {
            let Domain::Pointer(address) = *domain else { return None };
            masks[ty] = masks[address];
            Some(PointerType::new(Masked { t: &terms, mask: masks[ty] }))
        };
        let pointers = rule.types.iter_enumerated().map(pointer).collect();
        let (vars, variables, memory, trip) = Default::default();
        let (fits, claims) = (Cell::new(Term::TRUE), None);
        let mut instance = Self {
            rule,
            terms,
            masks,
            pointers,
            memory,
            trip,
            lanes,
            vars,
            fits,
            claims,
            variables,
        };
        let declare = |(index, var): (rules::Var, &rules::VarInfo)| {
            let is_scalar =
                rule.left.subterms().iter().any(|it| it.var() == Some(index) && it.is_scalar);
            let lane = |_| {
                let bits = instance.any_value(var.ty);
                let poison = if var.constant { Term::FALSE } else { instance.terms.fresh(1) };
                instance.plain(var.ty, Computed { bits, poison }, instance.any_object(var.ty))
            };
            (0..if is_scalar { 1 } else { lanes }).map(lane).collect()
        };
        instance.vars = rule.vars.iter_enumerated().map(declare).collect();
        instance.claims = instance.state_claims();
        let all = (0..instance.terms.count()).map(Term::new);
        instance.variables =
            all.filter(|&term| matches!(instance.terms.kind(term), Kind::Variable(_))).collect();
        instance
    }

    pub fn question(&self, formula: Term) -> Question<'_> {
        Question { terms: &self.terms, variables: &self.variables, formula }
    }

    fn value_in(&self, term: Term, values: &[u128]) -> u128 {
        self.terms.evaluate(term, &self.variables, values).expect("every op on integers folds")
    }

    /// The width of each type in the answer to a question.
    pub fn widths_in(&self, values: &[u128]) -> Vec<u32> {
        self.masks.iter().map(|&mask| self.value_in(mask, values).count_ones()).collect()
    }

    pub fn counterexample(&self, claim: &Claim, values: &[u128]) -> String {
        let is_true = |term| self.value_in(term, values) == 1;
        let line = |(name, &Side { value, object, ref freedom }): (String, &Side)| {
            let width = self.terms.width(value.bits);
            let bits = integer::show(self.value_in(value.bits, values), width);
            let ty = if object.is_some() { "ptr".into() } else { format!("i{width}") };
            match () {
                _ if is_true(value.poison) => format!("  {name} = {ty} poison"),
                _ if let Some(format) = freedom.as_ref().and(format_of(width)) => {
                    let bits = self.value_in(value.bits, values);
                    format!("  {name} = f{width} {:?} ({bits:#x})", format.value(bits))
                }
                _ => format!("  {name} = {ty} {bits}"),
            }
        };
        let Claim { left, right, lane, .. } = claim;
        let name = |name: &str, lane: Option<usize>| {
            lane.map_or(name.into(), |it| format!("{name}[{it}]"))
        };
        let vars = self.rule.vars.iter().zip(&self.vars).flat_map(|(var, lanes)| {
            lanes
                .iter()
                .enumerate()
                .map(|(at, it)| (name(&var.name, (lanes.len() > 1).then_some(at)), it))
        });
        let sides = [(name("left", *lane), left), (name("right", *lane), right)];
        let mut lines: Vec<String> = vars.chain(sides).map(line).collect();
        lines.extend(self.memory.show(|term| self.value_in(term, values)));
        lines.extend(self.trip.get().map(|trip| trip.show(|term| self.value_in(term, values))));
        if is_true(left.value.poison) && !is_true(right.value.poison) {
            lines.push("  so the left side may not replace the right; is `=>` meant?".into());
        }
        let [ours, theirs] = [left, right].map(|side| self.value_in(side.value.bits, values));
        let is_poison = [left, right].iter().any(|side| is_true(side.value.poison));
        if left.object.is_some() && ours == theirs && !is_poison {
            lines.push("  so the addresses are equal, but may be in different objects".into());
        }
        lines.join("\n")
    }

    fn ty(&self, ty: TypeVar) -> Masked<'_> {
        Masked { t: &self.terms, mask: self.masks[ty] }
    }

    fn is_fixed(&self, ty: TypeVar) -> bool {
        self.terms.value(self.masks[ty]).is_some()
    }

    fn any_value(&self, ty: TypeVar) -> Term {
        self.ty(ty).cut(self.terms.fresh(self.terms.width(self.masks[ty])))
    }

    fn any_object(&self, ty: TypeVar) -> Option<Object> {
        self.pointers[ty].map(|_| Object::any(self.ty(ty)))
    }

    fn float(&self, ty: TypeVar, bits: Term) -> Option<Float<'_>> {
        let format = format_of(self.terms.width(bits));
        let format = format.filter(|_| matches!(self.rule.types[ty], Domain::Float(_)))?;
        Some(Float { t: &self.terms, bits, format })
    }

    /// A value in which nothing is open.
    fn plain(&self, ty: TypeVar, value: Computed, object: Option<Object>) -> Side {
        Side { value, object, freedom: self.float(ty, value.bits).map(Freedom::none) }
    }

    fn require(&self, test: Term) {
        self.fits.set(self.terms.and(self.fits.get(), test));
    }

    fn state_claims(&self) -> Option<Vec<Claim>> {
        let (t, rule) = (&self.terms, self.rule);
        self.masks.iter().for_each(|&mask| self.require(Masked { t, mask }.is_valid()));
        for &demand in &rule.type_rules {
            self.require(match demand {
                TypeRule::Narrower(narrow, wide) => {
                    t.not(self.ty(narrow).covers(self.ty(wide).mask))
                }
                TypeRule::AtLeastTwoBits(ty) => self.ty(ty).covers(t.constant(3, 2)),
                // Such a rule has a `bswap`, a `bitcast` or a `load`, which is stated only at fixed widths that suit it.
                TypeRule::MultipleOf(..) | TypeRule::SameWidth(..) => Term::TRUE,
            });
        }
        let count = if rule.left.is_scalar { 1 } else { self.lanes };
        let claims = (0..count).map(|lane| self.claims_of_lane(lane, count > 1));
        Some(claims.collect::<Option<Vec<_>>>()?.concat())
    }

    fn claims_of_lane(&self, lane: usize, is_vector: bool) -> Option<Vec<Claim>> {
        let (t, rule) = (&self.terms, self.rule);
        let right = self.side(&rule.right, lane, None)?;
        // The one freeze that a left side may have is its root. Its best choice is the right side.
        let left = self.side(&rule.left, lane, Some(&right))?;
        let conditions = itertools::iproduct!(&rule.conditions, 0..self.lanes);
        let conditions = conditions.map(|(condition, lane)| self.condition(condition, lane));
        let conditions = t.all(conditions.collect::<Option<Vec<_>>>()?);
        let poison_is_right = match rule.direction {
            Direction::Refines => t.implies(right.value.poison, left.value.poison),
            _ => t.eq(right.value.poison, left.value.poison),
        };
        let objects = left.object.zip(right.object).map(|(ours, theirs)| ours.is(t, theirs));
        let [ours, theirs] = [&left, &right]
            .map(|it| self.float(rule.left.ty, it.value.bits).zip(it.freedom.as_ref()));
        let is_same = match ours.zip(theirs) {
            Some(((ours, freedom), theirs)) => freedom.admits(ours, theirs),
            None => t.all(objects.into_iter().chain([t.eq(left.value.bits, right.value.bits)])),
        };
        let bits_are_right = t.or(left.value.poison, is_same);
        let conclusion = t.and(poison_is_right, bits_are_right);
        let claim = |searched: &rules::Term| {
            let premise = t.all([self.divisors_are_safe(searched)?, self.fits.get(), conditions]);
            Some(Claim {
                premise,
                violated: t.and(premise, t.not(conclusion)),
                left: left.clone(),
                right: right.clone(),
                lane: is_vector.then_some(lane),
            })
        };
        let backward = (rule.direction == Direction::BothWays).then_some(&rule.right);
        [&rule.left].into_iter().chain(backward).map(claim).collect()
    }

    /// A scalar is the same in each lane.
    fn var(&self, var: rules::Var, lane: usize) -> &Side {
        &self.vars[var][lane % self.vars[var].len()]
    }

    fn condition(&self, condition: &Condition, lane: usize) -> Option<Term> {
        let (t, poison) = (&self.terms, |&var: &rules::Var| self.var(var, lane).value.poison);
        let is_true = |term| {
            let value = self.side(term, lane, None)?.value;
            Some(t.and(value.bits, t.not(value.poison)))
        };
        Some(match condition {
            Condition::Holds(term) => t.or(t.any(term.vars().iter().map(poison)), is_true(term)?),
            Condition::Given(term) => is_true(term)?,
            Condition::WellDefined(var) => t.not(poison(var)),
            Condition::PoisonImplies(cause, effect) => t.implies(poison(cause), poison(effect)),
            Condition::NullIsInvalid(var) => {
                self.pointers[self.rule.vars[*var].ty]?.null_is_invalid
            }
            Condition::ByteOrder { is_big_endian } => {
                t.is(self.memory.is_big_endian(t), (*is_big_endian).into())
            }
        })
    }

    /// The engine matches a constant divisor only if it suits any dividend.
    fn divisors_are_safe(&self, searched: &rules::Term) -> Option<Term> {
        let (t, mut safe) = (&self.terms, Term::TRUE);
        for (term, lane) in itertools::iproduct!(searched.subterms(), 0..self.lanes) {
            let is_constant = |term: &rules::Term| {
                term.op().is_none() && term.var().is_none_or(|var| self.rule.vars[var].constant)
            };
            if let Some(op) =
                term.op().filter(|op| op.is_division() && is_constant(&term.args()[1]))
            {
                let divisor = self.side(&term.args()[1], lane, None)?.value;
                let dividend = Computed { poison: Term::TRUE, ..divisor };
                safe = t.and(safe, t.not(integer::division_traps(t, op, dividend, divisor)));
            }
        }
        Some(safe)
    }

    /// The left side is given the right as `choice`, which is what its freeze makes of poison.
    /// Any other freeze may make anything.
    fn side(&self, term: &rules::Term, lane: usize, choice: Option<&Side>) -> Option<Side> {
        let t = &self.terms;
        let (op, flags) = match term.kind {
            TermKind::Var(var) => return Some(self.var(var, lane).clone()),
            TermKind::Literal(literal) => {
                let value = self.literal(literal, self.ty(term.ty));
                let object = self.pointers[term.ty].map(|pointer| pointer.null);
                return Some(self.plain(term.ty, value, object));
            }
            TermKind::Apply { op, .. } if op.moves_lanes() => {
                let operand =
                    |slot: usize, lane| Some(self.side(&term.args()[slot], lane, choice)?.value);
                return lanes::moved(t, op, (lane, self.lanes), operand)
                    .map(|value| self.plain(term.ty, value, None));
            }
            TermKind::Apply { op, flags, .. } => (op, flags),
        };
        let inner = if let Op::ExtractValue(_) = op { &term.args()[0] } else { term };
        let sides: Vec<Side> =
            inner.args().iter().map(|arg| self.side(arg, lane, choice)).collect::<Option<_>>()?;
        let args: Vec<Computed> = sides.iter().map(|side| side.value).collect();
        let bits: Vec<Term> = args.iter().map(|arg| arg.bits).collect();
        let inherited = t.any(args.iter().map(|arg| arg.poison));
        let (from, to) = (self.ty(inner.args()[0].ty), self.ty(term.ty));
        let is_fixed = self.is_fixed(inner.args()[0].ty) && self.is_fixed(term.ty);
        let mut object = self.pointers[term.ty].and(sides[0].object);
        let mut freedom = None;
        let value = match (op, inner.op()) {
            _ if op.is_on_floats() => {
                let operands = sides.iter().map(|it| (it.value.bits, it.freedom.as_ref()));
                let float = FloatTerm { t, op, flags, is_left: choice.is_some() };
                let own;
                (own, freedom) = float.compute(&operands.collect::<Vec<_>>(), t.width(to.mask))?;
                Computed { poison: t.or(inherited, own.poison), ..own }
            }
            (Op::Select, _) => {
                let arms = sides[1].freedom.as_ref().zip(sides[2].freedom.as_ref());
                freedom = arms.map(|(yes, no)| Freedom::choose(t, bits[0], yes, no));
                object = Object::choose(t, bits[0], sides[1].object, sides[2].object);
                Computed {
                    bits: t.ite(bits[0], bits[1], bits[2]),
                    poison: t.or(args[0].poison, t.ite(bits[0], args[1].poison, args[2].poison)),
                }
            }
            (Op::Freeze, _) => {
                let (chosen, its_object) = match choice {
                    Some(side) => (side.value.bits, side.object),
                    None => (self.any_value(term.ty), self.any_object(term.ty)),
                };
                object = Object::choose(t, inherited, its_object, object);
                Computed { bits: t.ite(inherited, chosen, bits[0]), poison: Term::FALSE }
            }
            _ if op == Op::RECURRENCE => {
                let widths = self.masks.iter().map(|&mask| Some(t.value(mask)?.count_ones()));
                let widest = widths.collect::<Option<Vec<_>>>()?.into_iter().max()?;
                self.trip.get_or_init(|| Trip::any(t, widest)).value(t, flags, args[0], args[1])
            }
            (Op::PtrToInt | Op::Bitcast, _) => args[0],
            (Op::PtrMask, _) => Computed { bits: t.and(bits[0], bits[1]), poison: inherited },
            (Op::Gep(_), _) => {
                let own = self.pointers[term.ty]?.step(to, flags, object?, bits[0], bits[1]);
                Computed { poison: t.or(inherited, own.poison), ..own }
            }
            (Op::Effect(_), _) => {
                let width = self.is_fixed(term.ty).then(|| t.width(to.mask))?;
                let own = self.memory.load(inner.args()[0].ty, from, bits[0], width)?;
                let any = self.any_object(term.ty);
                object = any
                    .map(|any| self.memory.object(t, [inner.args()[0].ty, term.ty], bits[0], any));
                Computed { poison: t.or(inherited, own.poison), ..own }
            }
            (Op::ExtractValue(path), Some(Op::WithOverflow(kind))) => {
                let fields = match is_fixed {
                    true => [integer::wrapping, integer::overflows]
                        .map(|field| field(t, kind, bits[0], bits[1])),
                    false => from.checked(kind, bits[0], bits[1])?,
                };
                Computed { bits: fields[usize::from(path.indices() != [0])], poison: inherited }
            }
            _ => {
                let own = match is_fixed {
                    true => integer::compute(t, op, flags, &bits, t.width(to.mask))?,
                    false => from.compute(op, flags, &bits, to)?,
                };
                Computed { poison: t.or(inherited, own.poison), ..own }
            }
        };
        // No division is placed where it traps, so there it may count as poison.
        let traps = op.is_division().then(|| integer::division_traps(t, op, args[0], args[1]));
        let poison = t.or(value.poison, traps.unwrap_or(Term::FALSE));
        let plain = self.plain(term.ty, Computed { poison, ..value }, object);
        Some(Side { freedom: freedom.or(plain.freedom), ..plain })
    }

    fn literal(&self, literal: Literal, ty: Masked) -> Computed {
        let t = &self.terms;
        let unsigned = |number: Term| {
            self.require(ty.covers(number));
            t.resize(false, number, t.width(ty.mask))
        };
        let bits = match literal {
            Literal::Int(number @ 0..) => unsigned(t.constant(number as u128, 128)),
            Literal::Int(number) => {
                let magnitude = Masked { mask: ty.signed_max(), ..ty };
                self.require(magnitude.covers(t.constant(!number as u128, 128)));
                ty.cut(t.constant(number as u128, 128))
            }
            Literal::Float(_) => {
                let bits = literal.value(t.width(ty.mask), |_| None);
                self.require(t.constant(bits.is_some().into(), 1));
                t.like(ty.mask, bits.unwrap_or(0))
            }
            Literal::Width(other) => unsigned(self.ty(other).width()),
            Literal::SignedMin => ty.signed_min(),
            Literal::SignedMax => ty.signed_max(),
            Literal::Poison | Literal::Null => t.like(ty.mask, 0),
        };
        Computed { bits, poison: if literal == Literal::Poison { Term::TRUE } else { Term::FALSE } }
    }
}
