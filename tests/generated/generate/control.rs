//! Whole functions: statements, branches, switches and loops.

use quickcheck::Gen;

use super::builder::{Builder, Value};
use super::effectful::Statement;
use super::places::{BYTE, Place};
use super::structure::is_storable;
use crate::generated::model::Type;
use crate::generated::rng::Rng;
use crate::generated::substituted;

/// Narrow types are common: their edges are met by chance, and the solver is quick on them.
const WIDTHS: [u32; 16] = [2, 3, 4, 4, 5, 8, 8, 8, 8, 13, 16, 32, 32, 33, 64, 64];

/// Most functions are small, because time grows faster than size and most bugs need little room.
const MAX_LINES: [usize; 10] = [12, 16, 16, 20, 20, 25, 25, 35, 45, 100];

pub fn function(rng: &mut Gen) -> String {
    let limit = rng.pick(&MAX_LINES);
    loop {
        let text = attempt(rng);
        if (limit / 3..=limit).contains(&text.lines().count()) {
            return text;
        }
    }
}

fn attempt(rng: &mut Gen) -> String {
    let mut builder = Builder::new(rng);
    builder.signature();
    let result = builder.palette[0].clone();
    let mut body =
        Body { at: &mut builder, result: result.clone(), flat: Vec::new(), nested: Vec::new() };
    let (count, nesting) = (1 + body.at.rng.below(3), body.at.rng.pick(&[0, 1, 1, 1, 2]));
    body.statements(count, nesting);
    body.leave();
    let start = if builder.rng.percent(10) { "define noundef " } else { "define " };
    builder.finish(&result).replacen("define ", start, 1)
}

impl Builder<'_> {
    fn signature(&mut self) {
        self.flag_rate = self.rng.pick(&[0, 10, 25, 50]);
        self.poison_rate = self.rng.pick(&[0, 0, 2, 6]);
        self.undef_rate = self.rng.pick(&[0, 0, 0, 0, 0, 0, 0, 12]);
        let main = Type::Int(self.rng.pick(&WIDTHS));
        self.palette = vec![main.clone(); 2];
        let mut types = vec![main.clone(); 2 + self.rng.below(2)];
        types.extend(vec![Type::BOOL; self.rng.below(3)]);
        if self.rng.percent(50) {
            self.palette.push(Type::Int(self.rng.pick(&WIDTHS)));
            types.push(self.palette[2].clone());
        }
        if self.rng.percent(20) {
            let count = if main.width() > 32 { 2 } else { self.rng.pick(&[2, 2, 3, 4]) };
            let vector = Type::vector(count, main);
            if self.rng.percent(30) {
                self.palette.push(Type::Int(vector.bits()));
            }
            self.palette.extend([vector.clone(), vector.clone()]);
            types.extend([vector.clone(), vector]);
        }
        if self.rng.percent(20) {
            types.extend(vec![self.aggregate_type(); 2]);
        }
        if self.rng.percent(12) {
            types.extend([Type::Float, Type::Float]);
        }
        if self.rng.percent(20) {
            types.push(Type::Ptr);
        }
        for ty in types {
            let noundef = if self.rng.percent(20) { "noundef " } else { "" };
            let attributes = format!("{noundef}{}", self.range(&ty, 6));
            self.param(ty, &attributes);
        }
    }

    /// The type of something in scope, so that every kind of argument is put to use.
    fn any_type(&mut self) -> Type {
        match self.rng.percent(50) {
            true => self.rng.pick(&self.scope).ty,
            false => self.int_type(),
        }
    }

    /// Makes the value matter.
    pub fn observe(&mut self, value: Value) {
        let (long, parts) = (Type::Int(64), value.ty.parts());
        if !self.has_effects()
            && self.has(&Type::Ptr)
            && is_storable(&value.ty)
            && self.rng.percent(60)
        {
            let address = self.value(&Type::Ptr, 1);
            return self.line(format!("store {value}, {address}, align 1"));
        }
        let first = self.rng.below(parts.len().max(1));
        let smaller = match &value.ty {
            Type::Int(_) => {
                let (known, wide) = (self.scope.len(), self.resize(value, &long));
                self.scope.truncate(known);
                let promise = if self.rng.percent(8) { "noundef " } else { "" };
                let callee = if self.has_effects() { "note" } else { "observe" };
                return self.line(format!("call void @{callee}(i64 {promise}{})", wide.name));
            }
            Type::Ptr if self.has_effects() => self.load_from(&Place {
                pointer: value.clone(),
                ty: BYTE,
                align: 1,
                claims: String::new(),
            }),
            Type::Ptr => return self.line(format!("store i8 1, {value}, align 1")),
            Type::Float => self.define(&Type::Int(32), format!("bitcast {value} to i32")),
            Type::Vector(_, lane) => {
                self.define(lane, format!("extractelement {value}, i32 {first}"))
            }
            _ => self.define(&parts[first], format!("extractvalue {value}, {first}")),
        };
        self.observe(smaller);
        if !parts.is_empty() && self.rng.percent(50) {
            self.observe(value);
        }
    }

    /// An expression, and a copy with fewer flags: they look alike, but only one may replace the other.
    fn twins(&mut self) {
        let (ty, start, known) = (self.any_type(), self.text.len(), self.scope.len());
        let rate = std::mem::replace(&mut self.flag_rate, 60);
        let first = self.expression(&ty, 1);
        self.flag_rate = rate;
        let (mut copy, mut second) = (self.text[start..].to_owned(), first.clone());
        let defined = self.scope[known..].to_vec();
        for old in defined {
            let new = self.fresh(&old.ty);
            copy = substituted(&copy, &old.name, &new.name);
            second = if old == first { new } else { second };
        }
        copy = copy.replacen("zext nneg", "sext", self.rng.below(2));
        for flag in ["nuw ", "nsw ", "exact ", "disjoint ", "inbounds ", "samesign ", "nnan "] {
            copy = copy.replacen(flag, "", self.rng.below(2));
        }
        self.text += &copy;
        let condition = self.value(&Type::BOOL, 0);
        self.define(&ty, format!("select {condition}, {first}, {second}"));
        if self.rng.percent(50) {
            self.observe(second);
        }
    }

    pub fn phi(incoming: &[(Value, String)]) -> String {
        let edges = incoming.iter().map(|(value, from)| format!("[ {}, %{from} ]", value.name));
        format!("phi {} {}", incoming[0].0.ty, edges.collect::<Vec<_>>().join(", "))
    }

    fn is_unused(&self, value: &Value) -> bool {
        let words = self.text.split([' ', ',', '\n', ')']);
        words.filter(|word| *word == value.name).count() == 1
    }
}

pub struct Body<'a, 'b> {
    pub at: &'a mut Builder<'b>,
    pub result: Type,
    /// In a function with effects, the kinds of statement to draw from.
    pub flat: Vec<Statement>,
    pub nested: Vec<Statement>,
}

/// What the arms of one branch hand to a phi. Arms that are alike let ops move through it.
struct Merge {
    ty: Type,
    /// The generator of each arm starts from this seed, if they are to be alike.
    seed: Option<u64>,
    incoming: Vec<(Value, String)>,
}

impl Body<'_, '_> {
    pub fn statements(&mut self, count: usize, nesting: u32) {
        for _ in 0..count {
            if self.at.has_effects() {
                let nests = nesting > 0 && !self.nested.is_empty() && self.at.rng.percent(45);
                let statement = self.at.rng.pick(if nests { &self.nested } else { &self.flat });
                statement(self, nesting.saturating_sub(1));
                continue;
            }
            match self.at.rng.below(if nesting > 0 { 20 } else { 9 }) {
                0 => {
                    let condition = self.at.value(&Type::BOOL, 1);
                    self.at.line(format!("call void @llvm.assume({condition})"));
                }
                1..3 => self.at.twins(),
                3..9 => {
                    let (ty, depth) = (self.at.any_type(), self.at.rng.below(2) as u32);
                    let value = self.at.expression(&ty, depth);
                    if self.at.rng.percent(25) {
                        self.at.observe(value);
                    }
                }
                9..15 => self.branch(nesting - 1),
                15..17 => self.switch(nesting - 1),
                _ => self.repeat(nesting - 1),
            }
        }
    }

    /// Returns, after observing what was computed and not yet used.
    pub fn leave(&mut self) {
        let depth = self.at.rng.below(2) as u32;
        let result = match self.at.has_effects() {
            true => self.at.value(&self.result, 0),
            false => self.at.expression(&self.result, depth),
        };
        self.observe_unused(self.at.params.len(), Some(&result));
        self.at.line(format!("ret {result}"));
    }

    pub fn observe_unused(&mut self, since: usize, except: Option<&Value>) {
        let defined = self.at.scope[since..].to_vec();
        for value in defined {
            if Some(&value) != except && self.at.is_unused(&value) {
                self.at.observe(value);
            }
        }
    }

    pub fn branch(&mut self, nesting: u32) {
        let condition = self.at.condition();
        self.branch_on(&condition, nesting);
    }

    pub fn branch_on(&mut self, condition: &Value, nesting: u32) {
        self.fork(2, nesting, |to| format!("br {condition}, label %{}, label %{}", to[0], to[1]));
    }

    pub fn switch(&mut self, nesting: u32) {
        let ty = self.at.palette[0].clone();
        let (value, count) = (self.at.value(&ty, 1), 2 + self.at.rng.below(3));
        let mut cases: Vec<u128> = (0..count).map(|_| self.at.rng.scalar(&ty, &[])).collect();
        cases.sort_unstable();
        cases.dedup();
        self.switch_on(&value, &cases, nesting);
    }

    pub fn switch_on(&mut self, value: &Value, cases: &[u128], nesting: u32) {
        self.fork(cases.len() + 1, nesting, |to| {
            let case = |(&bits, to)| format!("{}, label %{to} ", Builder::splat(&value.ty, bits));
            let cases: String = cases.iter().zip(&to[1..]).map(case).collect();
            format!("switch {value}, label %{} [ {cases}]", to[0])
        });
    }

    /// A terminator with `ways` edges, its arms, and the block where they meet.
    fn fork(&mut self, ways: usize, nesting: u32, terminator: impl Fn(&[String]) -> String) {
        let (from, join) = (self.at.block.clone(), self.at.label());
        let mut targets = vec![self.at.label()];
        for _ in 1..ways {
            targets.push(match self.at.rng.below(10) {
                0..3 => join.clone(),
                3 if ways > 2 => self.at.rng.pick(&targets),
                _ => self.at.label(),
            });
        }
        targets.rotate_left(self.at.rng.below(ways));
        let mut merges: Vec<Merge> = Vec::new();
        for _ in 0..self.at.rng.pick(&[1, 1, 2, 3]) {
            let ty = self.at.any_type();
            let direct = (self.at.value(&ty, 0), from.clone());
            let incoming = vec![direct; targets.iter().filter(|to| **to == join).count()];
            let seed = self.at.rng.percent(40).then(|| self.at.rng.bits() as u64);
            merges.push(Merge { ty, seed, incoming });
        }
        self.at.line(terminator(&targets));
        targets.retain(|to| *to != join);
        targets.sort();
        targets.dedup();
        for arm in targets {
            self.at.enter(&arm);
            self.arm(&mut merges, &join, nesting);
        }
        self.at.enter(&join);
        let phis =
            merges.iter().map(|merge| self.at.define(&merge.ty, Builder::phi(&merge.incoming)));
        for phi in phis.collect::<Vec<_>>() {
            if phi.ty.is_int() && self.at.rng.percent(40) {
                let other = self.at.constant(&phi.ty);
                let op = self.at.rng.word("add and mul umin xor eq ult sgt");
                let is_test = ["eq", "ult", "sgt"].contains(&op);
                let ty = if is_test { phi.ty.with_lane(Type::BOOL) } else { phi.ty.clone() };
                self.at.instruction(&[op], &[phi, other], &ty);
            }
        }
    }

    fn arm(&mut self, merges: &mut [Merge], join: &str, nesting: u32) {
        let (outer, count) = (self.at.scope.len(), self.at.rng.pick(&[0, 0, 0, 1, 1, 2]));
        self.statements(count.max(self.at.has_effects().into()), nesting);
        if !merges[0].incoming.is_empty() && self.at.rng.percent(10) {
            if self.at.rng.percent(25) { self.at.line("unreachable") } else { self.leave() }
        } else {
            let values: Vec<Value> = merges.iter().map(|merge| self.contribution(merge)).collect();
            let unused = self.at.scope.split_off(outer);
            self.at.scope.extend(unused.into_iter().filter(|it| !values.contains(it)));
            self.observe_unused(outer, None);
            for (merge, value) in merges.iter_mut().zip(values) {
                merge.incoming.push((value, self.at.block.clone()));
            }
            self.at.line(format!("br label %{join}"));
        }
        self.at.scope.truncate(outer);
    }

    fn contribution(&mut self, merge: &Merge) -> Value {
        if self.at.has_effects() {
            let place = self.at.rng.percent(50).then(|| self.at.place());
            return match place {
                Some(place) if merge.ty == Type::Ptr => place.pointer,
                Some(place) if merge.ty == place.ty => self.at.load_from(&place),
                _ => self.at.simple(&merge.ty),
            };
        }
        let Some(seed) = merge.seed else {
            return match self.at.rng.below(3) {
                0 => self.at.constant(&merge.ty),
                1 => self.at.value(&merge.ty, 0),
                _ => self.at.expression(&merge.ty, 0),
            };
        };
        // The same throws among reordered values give the same ops on other operands.
        let (scope, count) = (self.at.scope.clone(), self.at.scope.len());
        self.at.scope.swap(self.at.rng.below(count), self.at.rng.below(count));
        self.at.scope.swap(0, self.at.rng.below(2));
        let rng = std::mem::replace(self.at.rng, crate::generated::rng::seeded(seed));
        let value = self.at.expression(&merge.ty, 0);
        *self.at.rng = rng;
        self.at.scope.splice(..count, scope);
        value
    }

    /// A loop of at most four turns, which may also leave early.
    pub fn repeat(&mut self, nesting: u32) {
        let (from, header, exit) = (self.at.block.clone(), self.at.label(), self.at.label());
        let counter_type = Type::Int(self.at.palette[0].width().max(4));
        let mut starts = vec![Builder::splat(&counter_type, 0)];
        for _ in 0..1 + self.at.rng.below(3) {
            let ty = self.at.any_type();
            starts.push(match self.at.rng.below(5) {
                0 => self.at.rng.pick(&starts),
                1 | 2 => self.at.constant(&ty),
                _ => self.at.value(&ty, 1),
            });
        }
        self.at.line(format!("br label %{header}"));
        self.at.enter(&header);
        let phis_at = self.at.text.len();
        let phis: Vec<Value> = starts.iter().map(|start| self.at.fresh(&start.ty)).collect();
        self.at.scope.extend(phis.clone());
        let early_scope = self.at.rng.percent(30).then(|| {
            let (condition, next) = (self.at.value(&Type::BOOL, 1), self.at.label());
            self.at.line(format!("br {condition}, label %{exit}, label %{next}"));
            self.at.enter(&next);
            self.at.scope.len()
        });
        let count = self.at.rng.below(3);
        self.statements(count, nesting);
        let one = Builder::splat(&counter_type, 1);
        let mut nexts =
            Vec::from_iter(self.at.instruction(&["add"], &[phis[0].clone(), one], &counter_type));
        nexts.extend(phis[1..].iter().map(|phi| self.step(phi)));
        let (test, turns) = (self.at.rng.word("ult ne slt"), 1 + self.at.rng.below(4));
        let again = self.at.define(&Type::BOOL, format!("icmp {test} {}, {turns}", nexts[0]));
        let mut lines = String::new();
        let latch = self.at.block.clone();
        for ((phi, start), next) in phis.iter().zip(starts).zip(nexts) {
            let inst = Builder::phi(&[(start, from.clone()), (next, latch.clone())]);
            lines += &format!("  {} = {inst}\n", phi.name);
        }
        self.at.text.insert_str(phis_at, &lines);
        self.at.line(format!("br {again}, label %{header}, label %{exit}"));
        self.at.enter(&exit);
        self.at.scope.truncate(early_scope.unwrap_or(usize::MAX));
        let carried = self.at.rng.pick(&phis[1..]);
        self.at.observe(carried);
    }

    /// The value that a loop's phi takes in the next turn.
    fn step(&mut self, phi: &Value) -> Value {
        let ty = &phi.ty;
        match self.at.rng.below(8) {
            0..3 if ty.is_int() => {
                let other = match self.at.rng.percent(60) {
                    true => Builder::splat(ty, self.at.rng.pick(&[1, 1, 2, u128::MAX])),
                    false => self.at.value(ty, 0),
                };
                let op = self.at.rng.word("add add add sub mul and or xor shl lshr umin smax");
                self.at.instruction(&[op], &[phi.clone(), other], ty).expect("a known op")
            }
            3 => {
                let (condition, other) = (self.at.value(&Type::BOOL, 1), self.at.value(ty, 0));
                self.at.define(ty, format!("select {condition}, {phi}, {other}"))
            }
            4 => self.at.value(ty, 0),
            _ => self.at.expression(ty, 0),
        }
    }
}
