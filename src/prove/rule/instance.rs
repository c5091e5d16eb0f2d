//! What a rule claims, as formulas.

use std::cell::Cell;

use index_vec::IndexVec;

use super::masked::Masked;
use super::memory::Memory;
use super::methods::Question;
use super::pointer::{Object, PointerType};
use crate::ir::{Op, Type};
use crate::prove::semantics::integer::{self, Computed};
use crate::prove::smt::{Kind, Term, Terms, ones};
use crate::rules::{
    self, Condition, Direction, Domain, Literal, Rule, TermKind, TypeRule, TypeVar,
};

/// Values that are only selected or compared have no more orders among them at any width, or as
/// pointers or floats, than they have at this one.
const STAND_IN_WIDTH: u32 = 32;

/// `None` for a type that must be checked at each width.
pub fn only_width(domain: Domain) -> Option<u32> {
    match domain {
        Domain::Int => None,
        Domain::Width(width) => Some(width),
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
    vars: IndexVec<rules::Var, Side>,
    /// What the types must be for the rule to exist at them, and for its literals to fit.
    fits: Cell<Term>,
    /// One for each side that is searched for. `None` if some op cannot be stated at any width.
    pub claims: Option<Vec<Claim>>,
    variables: Vec<Term>,
}

/// One side of a rule, or one condition.
#[derive(Clone, Copy)]
struct Side {
    value: Computed,
    undefined: Term,
    /// A pointer's provenance.
    object: Option<Object>,
}

/// What a match of one side lets the engine do.
#[derive(Clone, Copy)]
pub struct Claim {
    pub premise: Term,
    /// The premise is true, and the conclusion is not.
    pub violated: Term,
    left: Side,
    right: Side,
}

impl<'a> Instance<'a> {
    /// A type without a width has all widths at once.
    pub fn new(rule: &'a Rule, widths: impl Iterator<Item = Option<u32>>) -> Self {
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
        let (vars, variables, memory) = Default::default();
        let (fits, claims) = (Cell::new(Term::TRUE), None);
        let mut instance =
            Self { rule, terms, masks, pointers, memory, vars, fits, claims, variables };
        let declare = |var: &rules::VarInfo| Side {
            value: Computed {
                bits: instance.any_value(var.ty),
                poison: if var.constant { Term::FALSE } else { instance.terms.fresh(1) },
            },
            undefined: Term::FALSE,
            object: instance.any_object(var.ty),
        };
        instance.vars = rule.vars.iter().map(declare).collect();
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
        let line = |(name, Side { value, undefined, object }): (&str, Side)| {
            let width = self.terms.width(value.bits);
            let bits = integer::show(self.value_in(value.bits, values), width);
            let ty = if object.is_some() { "ptr".into() } else { format!("i{width}") };
            match () {
                _ if is_true(undefined) => format!("  {name} has undefined behaviour"),
                _ if is_true(value.poison) => format!("  {name} = {ty} poison"),
                _ => format!("  {name} = {ty} {bits}"),
            }
        };
        let Claim { left, right, .. } = *claim;
        let names = self.rule.vars.iter().map(|var| var.name.as_str()).chain(["left", "right"]);
        let sides = self.vars.iter().copied().chain([left, right]);
        let mut lines: Vec<String> = names.zip(sides).map(line).collect();
        lines.extend(self.memory.show(|term| self.value_in(term, values)));
        let faults = [left.undefined, right.value.poison, right.undefined];
        if is_true(left.value.poison) && !faults.into_iter().any(is_true) {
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
                // Such a rule has a `bswap` or a `load`, which is stated only at fixed widths that suit it.
                TypeRule::MultipleOf(..) => Term::TRUE,
            });
        }
        let right = self.side(&rule.right, None)?;
        // The one freeze that a left side may have is its root. Its best choice is the right side.
        let left = self.side(&rule.left, Some(right))?;
        let conditions = rule.conditions.iter().map(|condition| self.condition(condition));
        let conditions = t.all(conditions.collect::<Option<Vec<_>>>()?);
        let poison_is_right = match rule.direction {
            Direction::Refines => t.implies(right.value.poison, left.value.poison),
            _ => t.eq(right.value.poison, left.value.poison),
        };
        let objects = left.object.zip(right.object).map(|(ours, theirs)| ours.is(t, theirs));
        let is_same = t.all(objects.into_iter().chain([t.eq(left.value.bits, right.value.bits)]));
        let bits_are_right = t.or(left.value.poison, is_same);
        let defined = t.not(t.or(left.undefined, right.undefined));
        let conclusion = t.all([defined, poison_is_right, bits_are_right]);
        let claim = |searched: &rules::Term| {
            let premise = t.all([self.divisors_are_safe(searched)?, self.fits.get(), conditions]);
            Some(Claim { premise, violated: t.and(premise, t.not(conclusion)), left, right })
        };
        let backward = (rule.direction == Direction::BothWays).then_some(&rule.right);
        [&rule.left].into_iter().chain(backward).map(claim).collect()
    }

    fn condition(&self, condition: &Condition) -> Option<Term> {
        let (t, poison) = (&self.terms, |&var: &rules::Var| self.vars[var].value.poison);
        let is_true = |term| {
            let Side { value, undefined, .. } = self.side(term, None)?;
            Some(t.and(value.bits, t.not(t.or(value.poison, undefined))))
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

    /// The engine sees a division only if its divisor is a constant that suits any dividend.
    fn divisors_are_safe(&self, searched: &rules::Term) -> Option<Term> {
        let (t, mut safe) = (&self.terms, Term::TRUE);
        for term in searched.subterms() {
            if let Some(op) = term.op().filter(|op| op.is_division()) {
                let divisor = self.side(&term.args()[1], None)?.value;
                let dividend = Computed { poison: Term::TRUE, ..divisor };
                safe = t.and(safe, t.not(integer::division_traps(t, op, dividend, divisor)));
            }
        }
        Some(safe)
    }

    /// `choice` is what a freeze at the root makes of poison; any other freeze may make anything.
    fn side(&self, term: &rules::Term, choice: Option<Side>) -> Option<Side> {
        let t = &self.terms;
        let (op, flags) = match term.kind {
            TermKind::Var(var) => return Some(self.vars[var]),
            TermKind::Literal(literal) => {
                let value = self.literal(literal, self.ty(term.ty));
                let object = self.pointers[term.ty].map(|pointer| pointer.null);
                return Some(Side { value, undefined: Term::FALSE, object });
            }
            TermKind::Apply { op, flags, .. } => (op, flags),
        };
        let inner = if let Op::ExtractValue(_) = op { &term.args()[0] } else { term };
        let sides: Vec<Side> =
            inner.args().iter().map(|arg| self.side(arg, None)).collect::<Option<_>>()?;
        let args: Vec<Computed> = sides.iter().map(|side| side.value).collect();
        let bits: Vec<Term> = args.iter().map(|arg| arg.bits).collect();
        let inherited = t.any(args.iter().map(|arg| arg.poison));
        let (from, to) = (self.ty(inner.args()[0].ty), self.ty(term.ty));
        let is_fixed = self.is_fixed(inner.args()[0].ty) && self.is_fixed(term.ty);
        let mut object = self.pointers[term.ty].and(sides[0].object);
        let value = match (op, inner.op()) {
            (Op::Select, _) => {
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
            (Op::PtrToInt, _) => args[0],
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
        let traps = op.is_division().then(|| integer::division_traps(t, op, args[0], args[1]));
        let undefined = t.any(sides.iter().map(|side| side.undefined).chain(traps));
        Some(Side { value, undefined, object })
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
            Literal::Width(other) => unsigned(self.ty(other).width()),
            Literal::SignedMin => ty.signed_min(),
            Literal::SignedMax => ty.signed_max(),
            Literal::Poison | Literal::Null => t.like(ty.mask, 0),
        };
        Computed { bits, poison: if literal == Literal::Poison { Term::TRUE } else { Term::FALSE } }
    }
}
