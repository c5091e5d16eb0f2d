//! Infers the types of a rule by unification.

use super::reader::{Diagnostic, Place};
use super::{Condition, Domain, Literal, Rule, Term, TermKind, TypeRule, TypeVar};

#[derive(Clone, Copy)]
struct Slot {
    parent: TypeVar,
    width: Option<u32>,
    arithmetic: bool,
    compared: bool,
    /// A value of this type is passed on as it is: selected, frozen, or the rule's result.
    forwarded: bool,
    place: Place,
}

#[derive(Default)]
pub struct Typing {
    slots: Vec<Slot>,
    rules: Vec<(TypeRule, Place)>,
}

impl Typing {
    pub fn fresh(&mut self, place: Place) -> TypeVar {
        let parent = TypeVar::new(self.slots.len());
        self.slots.push(Slot {
            parent,
            width: None,
            arithmetic: false,
            compared: false,
            forwarded: false,
            place,
        });
        parent
    }

    pub fn fixed(&mut self, width: u32, place: Place) -> TypeVar {
        let ty = self.fresh(place);
        self.slots[ty.index()].width = Some(width);
        ty
    }

    fn find(&self, mut ty: TypeVar) -> TypeVar {
        while self.slots[ty.index()].parent != ty {
            ty = self.slots[ty.index()].parent;
        }
        ty
    }

    fn slot(&mut self, ty: TypeVar) -> &mut Slot {
        let root = self.find(ty);
        &mut self.slots[root.index()]
    }

    pub fn arithmetic(&mut self, ty: TypeVar) {
        self.slot(ty).arithmetic = true;
    }

    pub fn compared(&mut self, ty: TypeVar) {
        self.slot(ty).compared = true;
    }

    pub fn forwarded(&mut self, ty: TypeVar) {
        self.slot(ty).forwarded = true;
    }

    pub fn require(&mut self, rule: TypeRule, place: Place) {
        self.rules.push((rule, place));
    }

    pub fn unify(&mut self, a: TypeVar, b: TypeVar, place: Place) -> Result<(), Diagnostic> {
        let (a, b) = (self.find(a), self.find(b));
        let (kept, merged) = (a.min(b), a.max(b));
        let other = self.slots[merged.index()];
        let slot = &mut self.slots[kept.index()];
        if let Some((one, another)) =
            slot.width.zip(other.width).filter(|widths| widths.0 != widths.1)
        {
            return place.error(format!("this would be both i{one} and i{another}"));
        }
        slot.width = slot.width.or(other.width);
        slot.arithmetic |= other.arithmetic;
        slot.compared |= other.compared;
        slot.forwarded |= other.forwarded;
        self.slots[merged.index()].parent = kept;
        Ok(())
    }

    /// Checks that matching `searched` tells every type of the rule.
    pub fn check_determined(&self, searched: &[&Term]) -> Result<(), Diagnostic> {
        let mut seen = vec![false; self.slots.len()];
        searched
            .iter()
            .flat_map(|term| term.subterms())
            .for_each(|term| seen[self.find(term.ty).index()] = true);
        let is_open = |(index, slot): &(usize, &Slot)| {
            slot.parent.index() == *index && slot.width.is_none() && !seen[*index]
        };
        match self.slots.iter().enumerate().find(is_open) {
            Some((_, slot)) => slot.place.error(
                "the type of this is unknown; write `(as ?x ...)` or `(as i32 ...)` around it",
            ),
            None => Ok(()),
        }
    }

    /// Numbers the distinct types from zero, and writes them into the rule.
    pub fn finish(self, rule: &mut Rule) -> Result<(), Diagnostic> {
        let mut numbers = Vec::new();
        for (index, slot) in self.slots.iter().enumerate() {
            let root = self.find(TypeVar::new(index)).index();
            numbers.push(if root < index { numbers[root] } else { TypeVar::new(rule.types.len()) });
            if root == index {
                rule.types.push(match slot.width {
                    Some(width) => Domain::Width(width),
                    // Equal pointers are not interchangeable, so only integers are compared and passed on.
                    None if slot.arithmetic || (slot.compared && slot.forwarded) => Domain::Int,
                    None if slot.compared => Domain::IntOrPointer,
                    None => Domain::Any,
                });
            }
        }
        let number = |ty: TypeVar| numbers[ty.index()];
        for &(type_rule, place) in &self.rules {
            let type_rule = match type_rule {
                TypeRule::Narrower(narrow, wide) => {
                    TypeRule::Narrower(number(narrow), number(wide))
                }
                TypeRule::AtLeastTwoBits(ty) => TypeRule::AtLeastTwoBits(number(ty)),
                TypeRule::WholeBytePairs(ty) => TypeRule::WholeBytePairs(number(ty)),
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

fn can_hold(rule: TypeRule, types: &[Domain]) -> bool {
    let or_else = |ty: TypeVar, free: u32| match types[ty.index()] {
        Domain::Width(width) => width,
        _ => free,
    };
    match rule {
        TypeRule::Narrower(narrow, wide) => {
            narrow != wide && or_else(narrow, 1) < or_else(wide, 128)
        }
        _ => rule.holds(|ty| or_else(ty, 16)),
    }
}

fn renumber(term: &mut Term, numbers: &[TypeVar]) {
    term.ty = numbers[term.ty.index()];
    match &mut term.kind {
        TermKind::Literal(Literal::Width(ty)) => *ty = numbers[ty.index()],
        TermKind::Apply { args, .. } => args.iter_mut().for_each(|arg| renumber(arg, numbers)),
        _ => {}
    }
}
