//! Expressions of a wanted type.

use std::collections::BTreeMap;

use symbolic_expressions::Sexp;

use super::builder::{Builder, Value};
use super::patterns::{GENERAL, RULES, head, operands};
use crate::generated::model::{Type, mask};
use crate::generated::rng::Rng;

/// A test's inverse is its neighbour, and `SWAPPED` is in the same order.
const TESTS: [&str; 10] = ["eq", "ne", "ult", "uge", "ugt", "ule", "slt", "sge", "sgt", "sle"];
const SWAPPED: [&str; 10] = ["eq", "ne", "ugt", "ule", "ult", "uge", "sgt", "sle", "slt", "sge"];
const BINARY: &str = "add add add sub sub mul and and or or xor shl lshr ashr umin umax smin smax \
    uadd.sat usub.sat sadd.sat ssub.sat udiv urem sdiv srem";

/// The choices that hold throughout one instance of a pattern.
struct Instance {
    variables: BTreeMap<String, Value>,
    /// What was already written for a subpattern, so that it can be shared.
    written: BTreeMap<String, Value>,
    test: usize,
    op: &'static str,
    logic: &'static str,
    extension: &'static str,
    depth: u32,
}

impl Builder<'_> {
    /// An old value, a constant, or a new expression at most `depth` patterns deep.
    pub fn value(&mut self, ty: &Type, depth: u32) -> Value {
        let known = self.recall(|it| it == ty);
        match known {
            _ if self.rng.percent(8) => self.constant(ty),
            Some(known) if depth == 0 || self.rng.percent(70) => known,
            _ if depth > 0 => self.expression(ty, depth - 1),
            _ => self.converted(ty),
        }
    }

    /// A value of a type that none in scope has.
    fn converted(&mut self, ty: &Type) -> Value {
        let is_akin = |it: &Type| it.is_int() && it.with_lane(ty.lane().clone()) == *ty;
        match self.recall(is_akin) {
            Some(from) if ty.is_int() && ty.width() == 1 => {
                let (test, other) = (self.rng.pick(&TESTS), self.value(&from.ty, 0));
                self.define(ty, format!("icmp {test} {from}, {}", other.name))
            }
            Some(from) if ty.is_int() => self.resize(from, ty),
            _ => self.constant(ty),
        }
    }

    pub fn resize(&mut self, from: Value, ty: &Type) -> Value {
        let op = match from.ty.width().cmp(&ty.width()) {
            std::cmp::Ordering::Less => self.rng.word("zext sext"),
            std::cmp::Ordering::Equal => return from,
            std::cmp::Ordering::Greater => "trunc",
        };
        self.define(ty, format!("{op} {from} to {ty}"))
    }

    pub fn expression(&mut self, ty: &Type, depth: u32) -> Value {
        if !ty.is_int() || self.rng.percent(12) {
            return self.structural(ty, depth);
        }
        loop {
            let patterns = if self.rng.percent(50) { &*RULES } else { &*GENERAL };
            let pattern = &patterns[self.rng.below(patterns.len())];
            // Most conditions are tests, and not arithmetic on one bit.
            if is_test(pattern) == (ty.width() == 1) || ty.width() == 1 && self.rng.percent(10) {
                let mut instance = self.instance(depth);
                return self.instantiate(pattern, ty, &mut instance);
            }
        }
    }

    fn instance(&mut self, depth: u32) -> Instance {
        Instance {
            variables: BTreeMap::new(),
            written: BTreeMap::new(),
            test: self.rng.below(TESTS.len()),
            op: self.rng.word(BINARY),
            logic: self.rng.word("and or and or xor"),
            extension: self.rng.word("zext sext trunc"),
            depth,
        }
    }

    /// Now and then this strays from the pattern, since near misses are what a matcher gets wrong.
    fn instantiate(&mut self, pattern: &Sexp, ty: &Type, instance: &mut Instance) -> Value {
        let name = head(pattern);
        if operands(pattern).is_empty() {
            return self.leaf(name, ty, instance);
        }
        let key = pattern.to_string();
        let shared = instance.written.get(&key).filter(|it| it.ty == *ty && self.rng.percent(80));
        if let Some(shared) = shared {
            return shared.clone();
        }
        let value = self.apply(name, operands(pattern), ty, instance);
        let value = value.unwrap_or_else(|| self.value(ty, 0));
        instance.written.insert(key, value.clone());
        value
    }

    fn leaf(&mut self, name: &str, ty: &Type, instance: &mut Instance) -> Value {
        let bits = match name {
            _ if self.rng.percent(2) => return self.value(ty, 0),
            "true" => Some(1),
            "false" => Some(0),
            "int-min" => Some(1 << (ty.width() - 1)),
            "int-max" => Some(mask(ty.width()) >> 1),
            "poison" => return Value { ty: ty.clone(), name: name.into() },
            _ => name.parse::<i128>().ok().map(|number| number as u128),
        };
        let value = match (bits, instance.variables.get(name)) {
            (Some(bits), _) => return Self::splat(ty, bits),
            (_, Some(bound)) if bound.ty == *ty => return bound.clone(),
            _ if name.starts_with('#') => self.constant(ty),
            _ => self.value(ty, instance.depth),
        };
        instance.variables.insert(name.into(), value.clone());
        value
    }

    /// The type for operands that need not have the result's: that of a variable among them, if it fits.
    fn operand_type(
        &mut self,
        args: &[Sexp],
        result: &Type,
        instance: &Instance,
        fits: impl Fn(u32) -> bool,
    ) -> Option<Type> {
        let mut widths: Vec<u32> = args.iter().filter_map(|arg| width_of(arg, instance)).collect();
        widths.retain(|&width| fits(width));
        if widths.is_empty() {
            widths.extend(self.palette.iter().map(Type::width).filter(|&width| fits(width)));
        }
        if widths.is_empty() {
            widths.extend([1, 4, 8, 16, 32, 64, 128].into_iter().filter(|&it| fits(it)).take(3));
        }
        (!widths.is_empty()).then(|| result.with_lane(Type::Int(self.rng.pick(&widths))))
    }

    /// `None` if the op cannot give this type.
    fn apply(&mut self, name: &str, args: &[Sexp], ty: &Type, at: &mut Instance) -> Option<Value> {
        let name = match name {
            "op" => at.op,
            "logic" => at.logic,
            "cast" => at.extension,
            "cmp" => TESTS[at.test],
            "inverse" => TESTS[at.test ^ 1],
            "swapped" => SWAPPED[at.test],
            _ => name,
        };
        let words: Vec<&str> = name.split('.').collect();
        let (op, width) = (words[0], ty.width());
        let from = match op {
            "as" => return Some(self.instantiate(&args[1], ty, at)),
            "select" => return Some(self.select(args, ty, at)),
            "zext" | "sext" => self.operand_type(args, ty, at, |from| from < width)?,
            "trunc" => self.operand_type(args, ty, at, |from| from > width)?,
            "ucmp" | "scmp" if width > 1 => self.operand_type(args, ty, at, |_| true)?,
            "ucmp" | "scmp" => return None,
            "bswap" if width % 16 != 0 => return None,
            _ if TESTS.contains(&op) || name.ends_with(".overflow") => {
                self.operand_type(args, ty, at, |_| width == 1)?
            }
            _ => ty.clone(),
        };
        let mut values: Vec<Value> =
            args.iter().map(|it| self.instantiate(it, &from, at)).collect();
        if let [_, amount] = &mut values[..] {
            *amount = self.tamed(op, amount.clone());
        }
        if ["add", "mul", "and", "or", "xor", "eq", "ne"].contains(&op) && self.rng.percent(15) {
            values.reverse();
        }
        self.instruction(&words, &values, ty)
    }

    /// Keeps most shifts in range and most divisors from zero, or few runs would be defined.
    fn tamed(&mut self, op: &str, operand: Value) -> Value {
        let (ty, is_constant) = (operand.ty.clone(), !operand.name.starts_with('%'));
        match op {
            "shl" | "lshr" | "ashr" if is_constant && self.rng.percent(85) => {
                let bound = self.rng.pick(&[3, ty.width()]).min(ty.width());
                Self::splat(&ty, self.rng.below(bound as usize) as u128)
            }
            "udiv" | "urem" | "sdiv" | "srem" if is_constant && self.rng.percent(85) => {
                Self::splat(&ty, self.rng.pick(&[1, 2, 3, 4, 7, 8, 10, 16, u128::MAX]))
            }
            _ => operand,
        }
    }

    fn select(&mut self, args: &[Sexp], ty: &Type, instance: &mut Instance) -> Value {
        let shape = if self.rng.percent(80) { ty.with_lane(Type::BOOL) } else { Type::BOOL };
        // The arms come first, so that the variables which they share with the test get their type.
        let [a, b] = [1, 2].map(|arm| self.instantiate(&args[arm], ty, instance));
        let condition = self.instantiate(&args[0], &shape, instance);
        self.define(ty, format!("select {condition}, {a}, {b}"))
    }

    /// `words` is an op of the rule language, split at its dots.
    pub fn instruction(&mut self, words: &[&str], args: &[Value], ty: &Type) -> Option<Value> {
        let (op, first, last) = (words[0], &args[0], &args[args.len() - 1].name);
        let flags = self.flags(if TESTS.contains(&op) { "icmp" } else { op }, words);
        let mut listed = args.iter().map(Value::to_string).collect::<Vec<_>>().join(", ");
        let inst = match words {
            [_, part @ ("value" | "overflow")] => {
                let pair = Type::Struct(vec![first.ty.clone(), first.ty.with_lane(Type::BOOL)]);
                let pair =
                    self.define(&pair, format!("call {pair} @llvm.{op}.with.overflow({listed})"));
                format!("extractvalue {pair}, {}", u8::from(*part == "overflow"))
            }
            _ if TESTS.contains(&op) => format!("icmp {flags}{op} {first}, {last}"),
            ["not"] => format!("xor {first}, {}", Self::splat(ty, u128::MAX).name),
            ["neg", ..] => {
                format!("sub {}{}, {last}", self.flags("sub", words), Self::splat(ty, 0))
            }
            ["freeze"] => format!("freeze {first}"),
            ["zext" | "sext" | "trunc", ..] => format!("{op} {flags}{first} to {ty}"),
            ["add" | "sub" | "mul" | "and" | "or" | "xor" | "shl" | "lshr" | "ashr", ..]
            | ["udiv" | "urem" | "sdiv" | "srem", ..] => format!("{op} {flags}{first}, {last}"),
            [_, "sat"]
            | ["umin" | "umax" | "smin" | "smax" | "ucmp" | "scmp" | "abs" | "ctlz" | "cttz", ..]
            | ["ctpop" | "bswap" | "bitreverse" | "fshl" | "fshr"] => {
                if ["abs", "ctlz", "cttz"].contains(&op) {
                    listed += &format!(", i1 {}", self.rng.percent(40));
                }
                let name = if words.contains(&"sat") { words.join(".") } else { op.into() };
                let noundef = if self.rng.percent(3) { "noundef " } else { "" };
                format!("call {noundef}{}{ty} @llvm.{name}({listed})", self.range(ty, 5))
            }
            _ => return None,
        };
        Some(self.define(ty, inst))
    }
}

fn is_test(pattern: &Sexp) -> bool {
    let (name, args) = (head(pattern), operands(pattern));
    match name.split('.').next().unwrap_or(name) {
        "cmp" | "inverse" | "swapped" | "true" | "false" => true,
        "as" => head(&args[0]) == "i1",
        "select" => args[1..].iter().any(is_test),
        "and" | "or" | "xor" | "not" | "logic" | "freeze" => args.iter().any(is_test),
        op => TESTS.contains(&op) || name.ends_with(".overflow"),
    }
}

/// The width that a pattern must have, given the variables that are bound.
fn width_of(pattern: &Sexp, instance: &Instance) -> Option<u32> {
    let (name, args) = (head(pattern), operands(pattern));
    match name.split('.').next().unwrap_or(name) {
        _ if is_test(pattern) => Some(1),
        "zext" | "sext" | "trunc" | "cast" | "ucmp" | "scmp" => None,
        "select" => args[1..].iter().find_map(|arm| width_of(arm, instance)),
        _ if args.is_empty() => instance.variables.get(name).map(|value| value.ty.width()),
        _ => args.iter().find_map(|arg| width_of(arg, instance)),
    }
}
