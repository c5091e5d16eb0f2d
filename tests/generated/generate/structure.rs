//! Expressions that are not integer arithmetic: aggregates, lanes, addresses and loads.

use super::builder::{Builder, Value};
use crate::generated::model::Type;
use crate::generated::rng::Rng;

/// Whether memory holds it without padding.
pub fn is_storable(ty: &Type) -> bool {
    (ty.is_int() || *ty == Type::Float) && ty.width().is_multiple_of(8) && ty.bits() <= 128
}

impl Builder<'_> {
    pub fn has(&self, ty: &Type) -> bool {
        self.scope.iter().any(|value| value.ty == *ty)
    }

    pub fn aggregate_type(&mut self) -> Type {
        let (a, b) = (self.int_type(), self.int_type());
        match self.rng.below(5) {
            0 => Type::Array(2, a.into()),
            1 => Type::Struct(vec![a.clone(), Type::Struct(vec![b, a])]),
            2 => Type::Struct(vec![a, Type::BOOL]),
            _ => Type::Struct(vec![a, b]),
        }
    }

    pub fn structural(&mut self, ty: &Type, depth: u32) -> Value {
        loop {
            let made = match self.rng.below(14) {
                0 => Some(self.select_of(ty, depth)),
                1 if self.rng.percent(30) => {
                    let operand = self.value(ty, depth);
                    Some(self.define(ty, format!("freeze {operand}")))
                }
                2..4 => self.part_of_whole(ty, depth),
                4..7 => self.whole_of_parts(ty, depth),
                7 => self.bitcast(ty, depth),
                8 => (self.has(&Type::Ptr) && is_storable(ty)).then(|| {
                    let address = self.value(&Type::Ptr, depth + 1);
                    let promise = if self.rng.percent(15) { ", !noundef !{}" } else { "" };
                    self.define(ty, format!("load {ty}, {address}, align 1{promise}"))
                }),
                9 => self.across_lanes(ty, depth),
                _ => self.with_addresses(ty, depth).or_else(|| self.with_floats(ty, depth)),
            };
            if let Some(made) = made {
                return made;
            }
        }
    }

    fn select_of(&mut self, ty: &Type, depth: u32) -> Value {
        let condition = self.value(&Type::BOOL, depth);
        let [a, b] = [0, 1].map(|_| self.value(ty, depth));
        let flags = self.flags(if *ty == Type::Float { "float" } else { "select" }, &[]);
        self.define(ty, format!("select {flags}{condition}, {a}, {b}"))
    }

    fn lane_index(&mut self, count: usize) -> Value {
        let ty = self.int_type();
        match self.rng.below(20) {
            0 if ty == *ty.lane() => self.value(&ty, 0),
            1 => Self::splat(&Type::Int(32), count as u128),
            _ => Self::splat(&Type::Int(self.rng.pick(&[32, 64])), self.rng.below(count) as u128),
        }
    }

    pub fn part_of_whole(&mut self, ty: &Type, depth: u32) -> Option<Value> {
        let whole = self.recall(|it| it.parts().contains(ty))?.ty;
        let (parts, whole) = (whole.parts(), self.value(&whole, depth));
        let fitting: Vec<usize> = (0..parts.len()).filter(|&at| parts[at] == *ty).collect();
        let inst = match whole.ty {
            Type::Vector(count, _) => format!("extractelement {whole}, {}", self.lane_index(count)),
            _ => format!("extractvalue {whole}, {}", self.rng.pick(&fitting)),
        };
        Some(self.define(ty, inst))
    }

    pub fn whole_of_parts(&mut self, ty: &Type, depth: u32) -> Option<Value> {
        let parts = Some(ty.parts()).filter(|parts| !parts.is_empty())?;
        let mut whole = self.value(ty, depth);
        if matches!(ty, Type::Vector(..)) && self.rng.percent(35) {
            let other = self.value(ty, depth);
            let lanes = parts.iter().map(|_| match self.rng.percent(self.poison_rate * 2) {
                true => "i32 poison".into(),
                false => format!("i32 {}", self.rng.below(2 * parts.len())),
            });
            let (lanes, count) = (lanes.collect::<Vec<_>>().join(", "), parts.len());
            let inst = format!("shufflevector {whole}, {other}, <{count} x i32> <{lanes}>");
            return Some(self.define(ty, inst));
        }
        let (source, first) = (self.value(ty, 0), self.rng.below(parts.len()));
        for at in (first..).take(1 + self.rng.below(parts.len())).map(|at| at % parts.len()) {
            let (kind, index) = match ty {
                Type::Vector(..) => ("element", format!("i32 {at}")),
                _ => ("value", at.to_string()),
            };
            let part = match self.rng.percent(40) {
                true => self.define(&parts[at], format!("extract{kind} {source}, {index}")),
                false => self.value(&parts[at], depth),
            };
            let (inner, path) = (parts[at].parts(), format!("{index}, 0"));
            let (part, index) = match inner.first() {
                Some(inner) if matches!(parts[at], Type::Struct(_)) && self.rng.percent(50) => {
                    (self.value(inner, depth), path)
                }
                _ => (part, index),
            };
            whole = self.define(ty, format!("insert{kind} {whole}, {part}, {index}"));
        }
        Some(whole)
    }

    pub fn bitcast(&mut self, ty: &Type, depth: u32) -> Option<Value> {
        let is_plain = |it: &Type| it.is_int() || *it == Type::Float;
        let from =
            self.recall(|it| is_plain(ty) && is_plain(it) && it != ty && it.bits() == ty.bits())?;
        let from = self.value(&from.ty, depth);
        Some(self.define(ty, format!("bitcast {from} to {ty}")))
    }

    fn with_addresses(&mut self, ty: &Type, depth: u32) -> Option<Value> {
        if *ty == Type::BOOL && self.has(&Type::Ptr) && self.rng.percent(50) {
            let [a, b] = [0, 1].map(|_| self.value(&Type::Ptr, depth));
            let test = self.rng.word("eq ne ult uge");
            return Some(self.define(ty, format!("icmp {test} {a}, {}", b.name)));
        }
        let base = (*ty == Type::Ptr).then(|| self.value(ty, depth))?;
        let (long, own) = (Type::Int(64), self.int_type().lane().clone());
        let [a, b] =
            [0, 1].map(|_| Self::splat(&long, (self.rng.below(7) as u128).wrapping_sub(1)));
        let index = match self.rng.below(6) {
            0 => self.value(&own, depth),
            1 => {
                let (any, low) = (self.value(&own, depth), Self::splat(&own, 3));
                let small = self.define(&own, format!("and {any}, {}", low.name));
                let wide = self.resize(small, &long);
                let op = self.rng.word("add sub shl");
                self.instruction(&[op], &[wide, a], &long)?
            }
            2 => {
                let condition = self.value(&Type::BOOL, depth);
                self.define(&long, format!("select {condition}, {a}, {b}"))
            }
            _ => a,
        };
        let flags = self.flags("getelementptr", &[]);
        let steps = match self.rng.word("i8 i8 i8 i16 i32 rows") {
            "rows" => format!("[2 x i16], {base}, {b}, {index}"),
            element => format!("{element}, {base}, {index}"),
        };
        Some(self.define(ty, format!("getelementptr {flags}{steps}")))
    }
}
