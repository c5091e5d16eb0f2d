//! Expressions of floats, in the shapes of the rules on them.

use std::collections::BTreeMap;

use symbolic_expressions::Sexp;

use super::builder::{Builder, Value};
use super::patterns::{FLOATS, head, operands};
use crate::generated::model::Type;
use crate::generated::rng::Rng;

const TESTS: &str = "oeq one olt ole ogt oge ord ueq une ult ule ugt uge uno";
const WORD: Type = Type::Int(32);

/// The choices that hold throughout one instance of a pattern.
struct Instance {
    written: BTreeMap<String, Value>,
    op: &'static str,
    test: &'static str,
    depth: u32,
}

/// Whether a pattern gives a float, a test, or neither. `None` if it has no op that says so.
fn result(pattern: &Sexp) -> Option<Type> {
    let (name, args) = (head(pattern).split('.').next()?, operands(pattern));
    match name {
        _ if args.is_empty() => None,
        "as" if head(&args[1]) == "bitcast" => Some(Type::Float),
        "as" | "select" => args[1..].iter().find_map(result).or(Some(Type::Float)),
        "fptosi" | "fptoui" | "bitcast" | "sext" | "zext" | "xor" => Some(WORD),
        "logic" | "and" | "or" | "not" | "fcmp" | "slt" => Some(Type::BOOL),
        _ if TESTS.split(' ').any(|test| name[1..] == *test) => Some(Type::BOOL),
        _ => Some(Type::Float),
    }
}

impl Builder<'_> {
    pub fn with_floats(&mut self, ty: &Type, depth: u32) -> Option<Value> {
        if !self.has(&Type::Float) || !matches!(ty, Type::Int(..=64) | Type::Float) {
            return None;
        }
        let kind = if matches!(ty, Type::Int(2..)) { WORD } else { ty.clone() };
        let patterns: Vec<&Sexp> =
            FLOATS.iter().filter(|it| result(it).as_ref() == Some(&kind)).collect();
        let (op, test) = (self.rng.word("fadd fsub fmul fdiv"), self.rng.word(TESTS));
        let pattern = patterns[self.rng.below(patterns.len())];
        Some(self.of_floats(
            pattern,
            ty,
            &mut Instance { written: BTreeMap::new(), op, test, depth },
        ))
    }

    fn of_floats(&mut self, pattern: &Sexp, ty: &Type, at: &mut Instance) -> Value {
        let key = pattern.to_string();
        let shared =
            at.written.get(&key).filter(|it| it.ty == *ty && self.rng.percent(90)).cloned();
        let value = shared.or_else(|| self.float_term(pattern, ty, at));
        let value = value.unwrap_or_else(|| self.value(ty, at.depth));
        at.written.insert(key, value.clone());
        value
    }

    /// `None` for a variable, and for what the model does not have.
    fn float_term(&mut self, pattern: &Sexp, ty: &Type, at: &mut Instance) -> Option<Value> {
        let (name, args) = (head(pattern), operands(pattern));
        if args.is_empty() {
            return match name.parse::<f32>() {
                Ok(number) if *ty == Type::Float => Some(Self::splat(ty, number.to_bits().into())),
                Ok(number) => Some(Self::splat(ty, number as i128 as u128)),
                _ if name == "int-min" && *ty == WORD => Some(Self::splat(ty, 1 << 31)),
                _ if name == "int-max" && *ty == WORD => Some(Self::splat(ty, (1 << 31) - 1)),
                _ if name == "false" => Some(Self::splat(ty, 0)),
                _ => name.starts_with('#').then(|| self.constant(ty)),
            };
        }
        let words: Vec<&str> = name.split('.').collect();
        let op = match words[0] {
            "fop" => at.op,
            "fround" => self.rng.word("floor ceil ftrunc round roundeven sqrt"),
            "fextreme" => self.rng.word("minnum maxnum minimum maximum"),
            op => op,
        };
        let flags = self.flags("float", &words);
        let from = match op {
            "as" => return Some(self.of_floats(&args[1], ty, at)),
            "select" => ty.clone(),
            "logic" | "and" | "or" | "xor" | "not" if ty.is_int() => ty.clone(),
            "sext" | "zext" if matches!(ty, Type::Int(9..)) => Type::Int(8),
            "bitcast" if *ty == Type::Float => WORD,
            "fptosi" | "fptoui" if ty.is_int() => Type::Float,
            "logic" | "and" | "or" | "xor" | "not" | "sext" | "zext" => return None,
            _ if result(pattern).as_ref() != Some(ty) => return None,
            "slt" => WORD,
            "uitofp" | "sitofp" => self.recall(|it| matches!(it, Type::Int(..=64)))?.ty,
            "fpext" | "fptrunc" => return None,
            _ => Type::Float,
        };
        let type_of = |slot| if op == "select" && slot == 0 { &Type::BOOL } else { &from };
        let values: Vec<Value> = args
            .iter()
            .enumerate()
            .map(|(slot, it)| self.of_floats(it, type_of(slot), at))
            .collect();
        let (first, last) = (&values[0], &values[values.len() - 1]);
        let inst = match op {
            "select" if *ty == Type::Float => {
                format!("select {flags}{first}, {}, {last}", values[1])
            }
            "select" => format!("select {first}, {}, {last}", values[1]),
            "logic" => format!("{} {first}, {}", self.rng.word("and or"), last.name),
            "and" | "or" | "xor" | "not" | "slt" | "sext" | "zext" => {
                return self.instruction(&[op], &values, ty);
            }
            "uitofp" | "sitofp" => format!("{op} {}{first} to float", self.flags(op, &[])),
            "fptosi" | "fptoui" | "bitcast" => format!("{op} {first} to {ty}"),
            "fneg" => format!("fneg {flags}{first}"),
            "ftrunc" => format!("call {flags}float @llvm.trunc({first})"),
            "fabs" | "floor" | "ceil" | "round" | "roundeven" | "rint" | "sqrt" => {
                format!("call {flags}float @llvm.{op}({first})")
            }
            "copysign" | "minnum" | "maxnum" | "minimum" | "maximum" => {
                format!("call float @llvm.{op}({first}, {last})")
            }
            "fadd" | "fsub" | "fmul" | "fdiv" => format!("{op} {flags}{first}, {}", last.name),
            _ => format!(
                "fcmp {flags}{} {first}, {}",
                if op == "fcmp" { at.test } else { &op[1..] },
                last.name
            ),
        };
        Some(self.define(ty, inst))
    }
}
