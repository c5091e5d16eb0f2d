//! Infers the types of a rule by unification.

use index_vec::IndexVec;

use super::reader::{Diagnostic, Place};
use super::{Condition, Domain, Literal, Rule, Term, TermKind, TypeRule, TypeVar};

bitflags::bitflags! {
    /// What a rule does with the values of a type.
    #[derive(Clone, Copy)]
    pub struct Uses: u8 {
        const ARITHMETIC = 1;
        const COMPARED = 2;
        /// Passed on as they are: selected, frozen, or the rule's result.
        const FORWARDED = 4;
        const FLOAT = 8;
        /// A constant, or cast bit for bit: an integer, unless it is also used as a float.
        const NUMBER = 16;
    }
}

/// A node of the union-find of types.
#[derive(Clone, Copy)]
struct Slot {
    parent: TypeVar,
    width: Option<u32>,
    /// For a pointer, the type of its addresses.
    address: Option<TypeVar>,
    uses: Uses,
    place: Place,
}

#[derive(Default)]
pub struct Typing {
    slots: IndexVec<TypeVar, Slot>,
    rules: Vec<(TypeRule, Place)>,
}

impl Typing {
    pub fn fresh(&mut self, uses: Uses, place: Place) -> TypeVar {
        let parent = self.slots.next_idx();
        self.slots.push(Slot { parent, width: None, address: None, uses, place })
    }

    /// Makes the type a pointer, and returns the integer type of its addresses.
    pub fn address_of(&mut self, pointer: TypeVar, place: Place) -> TypeVar {
        let root = self.find(pointer);
        let address =
            self.slots[root].address.unwrap_or_else(|| self.fresh(Uses::ARITHMETIC, place));
        *self.slots[root].address.insert(address)
    }

    pub fn fixed(&mut self, width: u32, place: Place) -> TypeVar {
        self.of_width(Uses::ARITHMETIC, width, place)
    }

    pub fn of_width(&mut self, uses: Uses, width: u32, place: Place) -> TypeVar {
        let ty = self.fresh(uses, place);
        self.slots[ty].width = Some(width);
        ty
    }

    fn find(&self, mut ty: TypeVar) -> TypeVar {
        while self.slots[ty].parent != ty {
            ty = self.slots[ty].parent;
        }
        ty
    }

    pub fn note(&mut self, ty: TypeVar, uses: Uses) {
        let root = self.find(ty);
        self.slots[root].uses |= uses;
    }

    pub fn require(&mut self, rule: TypeRule, place: Place) {
        self.rules.push((rule, place));
    }

    pub fn unify(&mut self, a: TypeVar, b: TypeVar, place: Place) -> Result<(), Diagnostic> {
        let (a, b) = (self.find(a), self.find(b));
        let (kept, merged) = (a.min(b), a.max(b));
        let other = self.slots[merged];
        let slot = &mut self.slots[kept];
        if let Some((one, another)) =
            slot.width.zip(other.width).filter(|widths| widths.0 != widths.1)
        {
            return place.error(match (slot.uses | other.uses).contains(Uses::FLOAT) {
                true => format!("this would have both {one} and {another} bits"),
                false => format!("this would be both i{one} and i{another}"),
            });
        }
        slot.width = slot.width.or(other.width);
        slot.uses |= other.uses;
        let address = other.address.map(|theirs| (*slot.address.get_or_insert(theirs), theirs));
        self.slots[merged].parent = kept;
        match address {
            Some((ours, theirs)) if kept != merged => self.unify(ours, theirs, place),
            _ => Ok(()),
        }
    }

    /// Checks that matching `searched` tells every type of the rule.
    pub fn check_determined(&self, searched: &[&Term]) -> Result<(), Diagnostic> {
        let terms = searched.iter().flat_map(|term| term.subterms());
        let with_address = |root: TypeVar| [Some(root), self.slots[root].address];
        let seen = terms.flat_map(|term| with_address(self.find(term.ty))).flatten();
        let seen: Vec<TypeVar> = seen.map(|ty| self.find(ty)).collect();
        let is_open = |(ty, slot): &(_, &Slot)| {
            slot.parent == *ty && slot.width.is_none() && !seen.contains(ty)
        };
        match self.slots.iter_enumerated().find(is_open) {
            Some((_, slot)) => slot.place.error(
                "the type of this is unknown; write `(as ?x ...)` or `(as i32 ...)` around it",
            ),
            None => Ok(()),
        }
    }

    /// Numbers the distinct types from zero, and writes them into the rule.
    pub fn finish(self, rule: &mut Rule) -> Result<(), Diagnostic> {
        let mut numbers = IndexVec::<TypeVar, TypeVar>::new();
        for (ty, slot) in self.slots.iter_enumerated() {
            let domain = match slot.width {
                _ if let Some(address) = slot.address => {
                    if slot.width.is_some()
                        || slot.uses.intersects(Uses::ARITHMETIC | Uses::FLOAT | Uses::NUMBER)
                    {
                        return slot.place.error(
                            "this would be both a pointer and an integer; `ptrtoint` gives a pointer's address",
                        );
                    }
                    Domain::Pointer(address)
                }
                width if slot.uses.contains(Uses::FLOAT) => {
                    if slot.uses.intersects(Uses::ARITHMETIC | Uses::COMPARED) {
                        return slot.place.error(
                            "this would be both a float and an integer; a float is written as in `1.0`",
                        );
                    }
                    Domain::Float(width)
                }
                Some(width) => Domain::Width(width),
                None if slot.uses.intersects(Uses::ARITHMETIC | Uses::NUMBER) => Domain::Int,
                // Equal pointers are not interchangeable, so only integers are both compared and passed on.
                None if slot.uses.contains(Uses::COMPARED | Uses::FORWARDED) => Domain::Int,
                None if slot.uses.contains(Uses::COMPARED) => Domain::IntOrPointer,
                None => Domain::Any,
            };
            // A root is older than the other members of its set.
            let root = self.find(ty);
            numbers.push(if root == ty { rule.types.push(domain) } else { numbers[root] });
        }
        let number = |ty: TypeVar| numbers[ty];
        for domain in &mut rule.types {
            if let Domain::Pointer(address) = domain {
                *address = number(*address);
            }
        }
        for &(type_rule, place) in &self.rules {
            let type_rule = match type_rule {
                TypeRule::Narrower(narrow, wide) => {
                    TypeRule::Narrower(number(narrow), number(wide))
                }
                TypeRule::SameWidth(one, other) => TypeRule::SameWidth(number(one), number(other)),
                TypeRule::AtLeastTwoBits(ty) => TypeRule::AtLeastTwoBits(number(ty)),
                TypeRule::MultipleOf(ty, bits) => {
                    let sized = self.slots[self.find(ty)].address.unwrap_or(ty);
                    TypeRule::MultipleOf(number(sized), bits)
                }
            };
            if !can_hold(type_rule, &rule.types) {
                return place.error("this op does not exist for the types that it would have");
            }
            if !rule.type_rules.contains(&type_rule) {
                rule.type_rules.push(type_rule);
            }
        }
        rule.vars.iter_mut().for_each(|var| var.ty = number(var.ty));
        let conditions = rule.conditions.iter_mut().filter_map(|condition| match condition {
            Condition::Holds(term) | Condition::Given(term) => Some(term),
            _ => None,
        });
        conditions
            .chain([&mut rule.left, &mut rule.right])
            .for_each(|term| renumber(term, &numbers));
        Ok(())
    }
}

fn can_hold(rule: TypeRule, types: &IndexVec<TypeVar, Domain>) -> bool {
    let or_else = |ty: TypeVar, free: u32| match types[ty] {
        Domain::Width(width) | Domain::Float(Some(width)) => width,
        _ => free,
    };
    match rule {
        TypeRule::Narrower(narrow, wide) => {
            narrow != wide && or_else(narrow, 1) < or_else(wide, 128)
        }
        TypeRule::SameWidth(one, other) => {
            let [from, to] = [one, other].map(|ty| matches!(types[ty], Domain::Float(_)));
            from != to && or_else(one, or_else(other, 0)) == or_else(other, or_else(one, 0))
        }
        _ => rule.holds(|ty| or_else(ty, 16)),
    }
}

fn renumber(term: &mut Term, numbers: &IndexVec<TypeVar, TypeVar>) {
    term.ty = numbers[term.ty];
    match &mut term.kind {
        TermKind::Literal(Literal::Width(ty)) => *ty = numbers[*ty],
        TermKind::Apply { args, .. } => args.iter_mut().for_each(|arg| renumber(arg, numbers)),
        _ => {}
    }
}
