//! The function being written: its text, the values in scope, and constants.

use std::fmt::{self, Write};

use quickcheck::Gen;

use super::places::Places;
use crate::generated::model::Type;
use crate::generated::rng::Rng;

#[derive(Clone, PartialEq)]
pub struct Value {
    pub ty: Type,
    pub name: String,
}

impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} {}", self.ty, self.name)
    }
}

pub struct Builder<'a> {
    pub rng: &'a mut Gen,
    /// The few integer types of this function, so that its values meet each other.
    pub palette: Vec<Type>,
    /// The values that dominate the end of the text.
    pub scope: Vec<Value>,
    pub block: String,
    /// In percent: how often an instruction takes each flag, and a constant is poison or undef.
    pub flag_rate: usize,
    pub poison_rate: usize,
    pub undef_rate: usize,
    pub text: String,
    pub params: Vec<String>,
    constants: Vec<u128>,
    /// The number of the last value or label.
    pub names: usize,
    pub places: Places,
}

impl<'a> Builder<'a> {
    pub fn new(rng: &'a mut Gen) -> Self {
        Self {
            rng,
            palette: Vec::new(),
            scope: Vec::new(),
            block: "entry".into(),
            flag_rate: 0,
            poison_rate: 0,
            undef_rate: 0,
            text: "entry:\n".into(),
            params: Vec::new(),
            constants: Vec::new(),
            names: 0,
            places: Places::default(),
        }
    }

    pub fn finish(self, result: &Type) -> String {
        format!("define {result} @f({}) {{\n{}}}\n", self.params.join(", "), self.text)
    }

    pub fn param(&mut self, ty: Type, attributes: &str) -> Value {
        let value = self.fresh(&ty);
        self.params.push(format!("{ty} {attributes}{}", value.name));
        self.scope.push(value.clone());
        value
    }

    pub fn label(&mut self) -> String {
        self.names += 1;
        format!("b{}", self.names)
    }

    pub fn fresh(&mut self, ty: &Type) -> Value {
        self.names += 1;
        Value { ty: ty.clone(), name: format!("%v{}", self.names) }
    }

    pub fn enter(&mut self, label: &str) {
        writeln!(self.text, "{label}:").unwrap();
        self.block = label.into();
    }

    pub fn line(&mut self, inst: impl fmt::Display) {
        writeln!(self.text, "  {inst}").unwrap();
    }

    pub fn define(&mut self, ty: &Type, inst: impl fmt::Display) -> Value {
        let value = self.fresh(ty);
        self.line(format_args!("{} = {inst}", value.name));
        self.scope.push(value.clone());
        value
    }

    pub fn int_type(&mut self) -> Type {
        self.rng.pick(&self.palette)
    }

    /// A value in scope, more likely a recent one.
    pub fn recall(&mut self, fits: impl Fn(&Type) -> bool) -> Option<Value> {
        let found: Vec<&Value> = self.scope.iter().filter(|value| fits(&value.ty)).collect();
        let last = found.len().checked_sub(1)?;
        let reach = if self.rng.percent(40) { last.min(2) } else { last };
        Some(found[last - self.rng.below(reach + 1)].clone())
    }

    pub fn splat(ty: &Type, bits: u128) -> Value {
        let (lane, scalar) = (ty.lane(), ty.lane().literal(Some(bits)));
        let name = if lane == ty { scalar } else { format!("splat ({lane} {scalar})") };
        Value { ty: ty.clone(), name }
    }

    pub fn constant(&mut self, ty: &Type) -> Value {
        let name = match ty {
            _ if self.rng.percent(self.poison_rate) => "poison".into(),
            _ if self.rng.percent(self.undef_rate) => "undef".into(),
            Type::Ptr => return self.recall(|it| it == ty).expect("a pointer argument"),
            Type::Struct(_) | Type::Array(..) if self.rng.percent(60) => {
                self.rng.word("poison zeroinitializer").into()
            }
            Type::Struct(_) => format!("{{ {} }}", self.constant_parts(ty)),
            Type::Array(..) => format!("[{}]", self.constant_parts(ty)),
            Type::Vector(..) if self.rng.percent(25) => format!("<{}>", self.constant_parts(ty)),
            _ => {
                let bits = self.rng.scalar(ty.lane(), &self.constants);
                self.constants.push(bits);
                return Self::splat(ty, bits);
            }
        };
        Value { ty: ty.clone(), name }
    }

    fn constant_parts(&mut self, ty: &Type) -> String {
        let parts = ty.parts().into_iter().map(|part| self.constant(&part).to_string());
        parts.collect::<Vec<_>>().join(", ")
    }

    /// Some of the flags that `op` takes, with those in `wanted`, each followed by a space.
    pub fn flags(&mut self, op: &str, wanted: &[&str]) -> String {
        let possible: &[&str] = match op {
            "add" | "sub" | "mul" | "shl" | "trunc" => &["nuw", "nsw"],
            "lshr" | "ashr" | "udiv" | "sdiv" => &["exact"],
            "or" => &["disjoint"],
            "zext" | "uitofp" => &["nneg"],
            "icmp" => &["samesign"],
            "getelementptr" => &["inbounds", "nusw", "nuw"],
            "float" => &["nnan", "ninf", "nsz"],
            _ => &[],
        };
        let rate = if op == "icmp" { self.flag_rate / 3 } else { self.flag_rate };
        let mut takes = |flag| self.rng.percent(if wanted.contains(flag) { 90 } else { rate });
        possible.iter().filter(|flag| takes(flag)).map(|flag| format!("{flag} ")).collect()
    }

    /// Now and then a `range` attribute, followed by a space.
    pub fn range(&mut self, ty: &Type, chance: usize) -> String {
        let lane = ty.lane();
        if !ty.is_int() || ty.width() == 1 || !self.rng.percent(chance) {
            return String::new();
        }
        let [low, high] = [0, 1].map(|_| lane.literal(Some(self.rng.scalar(lane, &[]))));
        let low = if self.rng.percent(60) { "0".into() } else { low };
        if low == high { String::new() } else { format!("range({lane} {low}, {high}) ") }
    }
}
