//! Expressions of pointers and loads: the left sides of the shipped rules on them, and shapes for
//! the rules that are code. In these `?p` and `?q` are pointers, and `?c` is a condition.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use symbolic_expressions::Sexp;

use super::builder::{Builder, Value};
use super::patterns::{POINTER_RULES, forms, head, operands};
use super::places::{BYTE, LONG, Place};
use crate::generated::model::Type;
use crate::generated::rng::Rng;

const SHAPES: &str = "
    (gep (gep ?p (shl ?a 1)) (sub ?b ?a)) (gep (gep ?p ?a) (not ?a)) (gep (gep ?p (mul ?a 3)) ?a)
    (sub (ptrtoint (gep (gep ?p ?a) ?b)) (ptrtoint (gep ?p ?a))) (eq (gep (gep ?p ?a) #a) (gep ?p ?b))
    (sub (ptrtoint (gep ?p (sext (as i8 (add ?x #a))))) (ptrtoint (gep ?p (sext (as i8 ?x)))))
    (eq (gep ?p (zext (as i8 (add ?x #a)))) (gep ?p (zext (as i8 ?x)))) (and (eq (load ?p) 1) (ne ?p null))
    (xor (load (gep (gep ?p ?a) ?b)) (load (gep (gep ?p ?b) ?a)))
    (add (xor (load (gep ?p ?a)) (load (gep ?p ?b))) (load (gep ?p (select ?c ?a ?b))))
    (add (xor (load ?p) (load (gep ?p 1))) (load (gep ?p (zext (as i1 ?c)))))
    (add (xor (load (gep ?p 2)) (load (gep ?q 2))) (load (gep (select ?c ?p ?q) 2)))
    (or (shl (sext (load (gep ?p 1))) 8) (zext (load ?p))) (eq (or (load ?p) (load (gep ?p 1))) 0)
    (as i32 (add (shl (zext (as i16 (load ?p))) 16) (zext (as i16 (load (gep ?p 2))))))
    (and (eq (and (load ?p) 7) 1) (eq (and (load (gep ?p 1)) 3) 0))
    (select (eq (load (gep ?p 1)) (load (gep ?q 1))) (ule (load ?p) (load ?q))
      (slt (load (gep ?p 1)) (load (gep ?q 1))))
    (or (ult (load ?p) (load ?q)) (and (eq (load ?p) (load ?q)) (ult (load (gep ?p 1)) (load (gep ?q 1)))))";
const OFFSETS: [i64; 12] = [1, 1, 2, 3, 4, 7, 7, 8, 8, -1, -4, -8];
const RETYPING: [&str; 7] = ["load", "gep", "ptrmask", "ptrtoint", "zext", "sext", "trunc"];
const TESTS: [&str; 8] = ["eq", "ne", "ult", "ule", "ugt", "uge", "slt", "sle"];

static GENERAL: LazyLock<Vec<Sexp>> = LazyLock::new(|| forms(SHAPES));

/// What has been written for each part of a pattern.
type Written = BTreeMap<String, Value>;

impl Builder<'_> {
    pub fn pointer_pattern(&mut self) {
        let patterns = if self.rng.percent(50) { &*POINTER_RULES } else { &*GENERAL };
        let pattern = &patterns[self.rng.below(patterns.len())];
        let value = self.pattern_part(pattern, None, &mut Written::new());
        if value.ty == Type::Ptr {
            self.load_from(&Place { pointer: value, ty: BYTE, align: 1, claims: String::new() });
        }
    }

    /// It has the type `wanted`, if the pattern leaves that open.
    fn pattern_part(
        &mut self,
        pattern: &Sexp,
        wanted: Option<&Type>,
        written: &mut Written,
    ) -> Value {
        let (name, key) = (head(pattern), pattern.to_string());
        let ty = wanted.filter(|ty| ty.is_int()).unwrap_or(&LONG);
        let fits = |known: &&Value| wanted.is_none_or(|ty| *ty == known.ty);
        if let Some(known) = written.get(&key).filter(fits) {
            return known.clone();
        }
        let value = match name {
            _ if !operands(pattern).is_empty() => {
                self.pattern_op(name, operands(pattern), wanted, written)
            }
            _ if let Ok(number) = name.parse::<i128>() => return Self::splat(ty, number as u128),
            "null" => Value { ty: Type::Ptr, name: name.into() },
            "?p" | "?q" => self.new_place(BYTE).pointer,
            "?c" => self.condition(),
            _ if name.starts_with('#') => Self::splat(ty, self.rng.pick(&OFFSETS) as u128),
            _ => {
                let index = self.index(3);
                self.resize(index, ty)
            }
        };
        written.insert(key, value.clone());
        value
    }

    fn pattern_op(
        &mut self,
        name: &str,
        args: &[Sexp],
        wanted: Option<&Type>,
        at: &mut Written,
    ) -> Value {
        let words: Vec<&str> = name.split('.').collect();
        let (op, is_test) = (words[0], TESTS.contains(&words[0]));
        match op {
            "as" => {
                let ty = head(&args[0]).strip_prefix('i').and_then(|bits| bits.parse().ok());
                return self.pattern_part(&args[1], ty.map(Type::Int).as_ref().or(wanted), at);
            }
            "select" => {
                let (condition, yes) = (
                    self.pattern_part(&args[0], None, at),
                    self.pattern_part(&args[1], wanted, at),
                );
                let no = self.pattern_part(&args[2], Some(&yes.ty), at);
                return self.define(&yes.ty, format!("select {condition}, {yes}, {no}"));
            }
            _ => {}
        }
        let is_alike = !is_test && !RETYPING.contains(&op);
        let first = self.pattern_part(&args[0], wanted.filter(|_| is_alike), at);
        let second = if is_alike || is_test { &first.ty } else { &LONG };
        let second = args.get(1).map(|arg| self.pattern_part(arg, Some(second), at));
        match (op, second) {
            ("load", _) => {
                if self.rng.percent(8) {
                    self.store();
                }
                let ty = wanted.cloned().unwrap_or(BYTE);
                self.load_from(&Place { pointer: first, ty, align: 1, claims: String::new() })
            }
            ("gep", Some(bytes)) => {
                let flags = self.flags("getelementptr", &words);
                let element = if self.rng.percent(10) { Type::Int(16) } else { BYTE };
                self.define(&Type::Ptr, format!("getelementptr {flags}{element}, {first}, {bytes}"))
            }
            ("ptrmask", Some(mask)) => {
                self.define(&Type::Ptr, format!("call ptr @llvm.ptrmask({first}, {mask})"))
            }
            ("ptrtoint", _) => self.define(&LONG, format!("ptrtoint {first} to i64")),
            (_, second) => {
                let ty = match op {
                    _ if is_test => Type::BOOL,
                    _ if is_alike => first.ty.clone(),
                    _ => wanted.cloned().unwrap_or(LONG),
                };
                let args: Vec<Value> = [first].into_iter().chain(second).collect();
                self.instruction(&words, &args, &ty).expect("an op of the rule language")
            }
        }
    }
}
