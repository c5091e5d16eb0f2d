//! Addresses that are likely to be valid and to meet each other, and what accesses promise about them.

use super::builder::{Builder, Value};
use crate::generated::model::Type;
use crate::generated::rng::Rng;

pub const BYTE: Type = Type::Int(8);
pub const LONG: Type = Type::Int(64);
const CHAR: &str = r#"!{!"omnipotent char", !{!"types"}, i64 0}"#;
const LEFT: &str = r#"!{!"left", !{!"domain"}}"#;
const RIGHT: &str = r#"!{!"right", !{!"domain"}}"#;

/// An address, and how it is usually accessed.
#[derive(Clone)]
pub struct Place {
    pub pointer: Value,
    pub ty: Type,
    /// What it is likely aligned to.
    pub align: u32,
    /// The metadata for TBAA and scopes.
    pub claims: String,
}

/// What a function with effects knows of its memory.
#[derive(Default)]
pub struct Places {
    /// Each points at 16 bytes or more, and is usually aligned to 8.
    pub roots: Vec<Value>,
    pub used: Vec<Place>,
    /// The allocas that have lifetime markers.
    pub marked: Vec<Value>,
    /// The counters of the loops around the end of the text, which start near zero.
    pub counters: Vec<Value>,
    /// In percent.
    pub tbaa_rate: usize,
    pub scope_rate: usize,
}

pub fn global(name: &str) -> Value {
    Value { ty: Type::Ptr, name: format!("@{name}") }
}

pub fn scope_list(which: usize) -> String {
    format!("!{{{}}}", [LEFT, RIGHT, &format!("{LEFT}, {RIGHT}")][which])
}

impl Builder<'_> {
    pub fn stored_type(&mut self) -> Type {
        match self.rng.below(20) {
            0 => Type::Float,
            1 => Type::vector(self.rng.pick(&[2, 4]), Type::Int(self.rng.pick(&[8, 16]))),
            2..5 => Type::Int(self.rng.pick(&[8, 8, 16, 32, 64])),
            _ => self.int_type(),
        }
    }

    /// Mostly one that was accessed before, since that is what makes an access redundant.
    pub fn place(&mut self) -> Place {
        let is_usable = |place: &&Place| {
            place.pointer.name.starts_with('@') || self.scope.contains(&place.pointer)
        };
        let known: Vec<Place> = self.places.used.iter().filter(is_usable).cloned().collect();
        if known.is_empty() || self.rng.percent(if known.len() < 3 { 45 } else { 25 }) {
            let ty = self.stored_type();
            return self.new_place(ty);
        }
        let place = self.rng.pick(&known);
        match self.rng.below(12) {
            0 => Place { ty: self.stored_type(), claims: String::new(), ..place },
            1 => {
                let offset = self.rng.below(place.ty.bits() as usize / 8) as u32;
                self.beside(&Place { ty: BYTE, claims: String::new(), ..place }, offset)
            }
            2 => self.beside(&place, place.ty.bits() / 8),
            _ => place,
        }
    }

    pub fn new_place(&mut self, ty: Type) -> Place {
        let (size, root) = (ty.bits() / 8, self.rng.below(self.places.roots.len()));
        let (pointer, claims) = (self.places.roots[root].clone(), self.claims(&ty, root));
        let start = Place { pointer, ty, align: 8, claims };
        let place = match self.rng.below(if self.places.counters.is_empty() { 14 } else { 20 }) {
            0..5 => start,
            5..8 => {
                let offset = self.rng.pick(&[size, size, 8, 4, 2, 1]);
                self.beside(&start, offset)
            }
            8 | 9 => {
                let (condition, other) = (self.condition(), self.place());
                let chosen = format!("select {condition}, {}, {}", start.pointer, other.pointer);
                let pointer = self.define(&Type::Ptr, chosen);
                Place { pointer, align: other.align, claims: String::new(), ..start }
            }
            10 | 11 => {
                let pointer = self.value(&Type::Ptr, 0);
                Place { pointer, align: 1, claims: String::new(), ..start }
            }
            _ => {
                let index = self.index(if size > 4 { 1 } else { 3 });
                let pointer = self.step_over(&start.ty, &start.pointer, &index);
                Place { pointer, align: size, ..start }
            }
        };
        self.places.used.push(place.clone());
        place
    }

    pub fn beside(&mut self, place: &Place, offset: u32) -> Place {
        if offset == 0 {
            return place.clone();
        }
        let pointer = self.step_over(&BYTE, &place.pointer, &Self::splat(&LONG, offset.into()));
        let align = place.align.min(1 << offset.trailing_zeros());
        let place = Place { pointer, align, ..place.clone() };
        self.places.used.push(place.clone());
        place
    }

    pub fn step_over(&mut self, ty: &Type, base: &Value, index: &Value) -> Value {
        let flags = self.rng.pick(&["", "inbounds ", "inbounds ", "inbounds nuw "]);
        self.define(&Type::Ptr, format!("getelementptr {flags}{ty}, {base}, {index}"))
    }

    /// An `i64` that is rarely above `most`, which is a mask.
    pub fn index(&mut self, most: u128) -> Value {
        let small = match self.rng.below(10) {
            0..8 if !self.places.counters.is_empty() => self.rng.pick(&self.places.counters),
            0..3 => {
                let [a, b] = [0, 1].map(|_| self.rng.below(most as usize + 1));
                let condition = self.condition();
                self.define(&LONG, format!("select {condition}, i64 {a}, i64 {b}"))
            }
            3 => self.condition(),
            _ => {
                let any = self.subject();
                self.define(&any.ty, format!("and {any}, {most}"))
            }
        };
        match small.ty {
            Type::BOOL => self.define(&LONG, format!("zext {small} to i64")),
            _ => self.resize(small, &LONG),
        }
    }

    /// Each root has a scope of its own, so that the promises hold if the roots are apart.
    fn claims(&mut self, ty: &Type, root: usize) -> String {
        let mut text = String::new();
        if self.rng.percent(self.places.tbaa_rate) {
            let scalar = |name| format!(r#"!{{!"{name}", {CHAR}, i64 0}}"#);
            let int = scalar("int");
            let pair = format!(r#"!{{!"pair", {int}, i64 0, {int}, i64 4}}"#);
            let (base, offset) = match ty {
                Type::Int(32) if self.rng.percent(50) => (pair.clone(), self.rng.pick(&[0, 4])),
                Type::Int(32) => (int.clone(), 0),
                Type::Int(16) => (scalar("short"), 0),
                Type::Int(64) => (scalar("long"), 0),
                Type::Float => (scalar("float"), 0),
                _ => (CHAR.into(), 0),
            };
            let access = if base == pair { &int } else { &base };
            text += &format!(", !tbaa !{{{base}, {access}, i64 {offset}}}");
        }
        if self.rng.percent(self.places.scope_rate) {
            let own = if self.rng.percent(15) { 2 } else { root % 2 };
            text += &format!(", !alias.scope {}", scope_list(own));
            if own < 2 && self.rng.percent(80) {
                text += &format!(", !noalias {}", scope_list(1 - own));
            }
        }
        text
    }

    /// The end of a load or a store: the address and the promises.
    pub fn at_place(&mut self, place: &Place) -> String {
        let natural = place.align.min(place.ty.bits() / 8);
        let align = self.rng.pick(&[1, natural, natural, natural, place.align]);
        let claims = if self.rng.percent(85) { &place.claims } else { "" };
        format!("{}, align {align}{claims}", place.pointer)
    }
}
