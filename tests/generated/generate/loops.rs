//! Counted loops as compilers leave them, with counters that follow each other.

use super::builder::{Builder, Value};
use super::control::Body;
use super::places::{LONG, Place};
use crate::generated::model::Type;
use crate::generated::rng::Rng;

/// A counter, and the test under which the loop goes on.
struct Count {
    start: Value,
    step: i128,
    limit: Value,
    test: &'static str,
    /// Its values can serve as indices.
    is_small: bool,
}

impl Builder<'_> {
    fn count(&mut self) -> Count {
        // A narrow counter wraps soon, and one that misses its limit is soon seen to repeat.
        let ty = match self.rng.below(10) {
            0 | 1 => Type::Int(4),
            2..5 => LONG,
            _ => self.int_type(),
        };
        let step: i128 = self.rng.pick(&[1, 1, 1, 1, -1, -1, 2, 3, -2]);
        let mut length = match self.rng.percent(35) {
            true => Self::splat(&ty, self.rng.pick(&[1, 2, 3, 4, 4, 6, 9])),
            false => {
                let (any, most) = (self.value(&ty, 0), self.rng.pick(&[3, 3, 7]));
                if ty.width() == 4 { any } else { self.define(&ty, format!("and {any}, {most}")) }
            }
        };
        let test = self.rng.word(if step > 0 {
            "ne ne ult ult slt slt ule sle"
        } else {
            "ne ne ugt sgt sge"
        });
        if test == "ne" && step.abs() > 1 && ty.width() > 4 {
            length = self.define(&ty, format!("mul {length}, {}", step.abs()));
        }
        let is_small = self.rng.percent(70);
        let (low, high) = if is_small {
            (Self::splat(&ty, self.rng.pick(&[0, 0, 0, 0, 1])), length)
        } else {
            let low = self.simple(&ty);
            (low.clone(), self.instruction(&["add"], &[low, length], &ty).expect("a known op"))
        };
        let (start, limit) = if step > 0 { (low, high) } else { (high, low) };
        Count { start, step, limit, test, is_small }
    }

    /// The value of another phi in the next turn.
    fn follow(&mut self, phi: &Value, counter: &Value, invariant: &Value) -> Value {
        let ty = &phi.ty;
        let other = match self.rng.below(8) {
            0..3 => Self::splat(ty, self.rng.pick(&[1, 1, 2, 4, u128::MAX])),
            3 | 4 => invariant.clone(),
            5 => self.resize(counter.clone(), ty),
            _ => self.value(ty, 0),
        };
        let op = self.rng.word("add add add add add add sub xor mul umax or");
        self.instruction(&[op], &[phi.clone(), other], ty).expect("a known op")
    }

    fn go_on_if(&mut self, condition: &Value, next: &str, exit: &str) {
        self.line(format!("br {condition}, label %{next}, label %{exit}"));
    }

    /// The test of a loop, which goes on at `next`. Half are written as the test for leaving.
    fn loop_test(&mut self, test: &str, operands: [&Value; 2], next: &str, exit: &str) {
        let pairs = ["ne eq", "ult uge", "slt sge", "ule ugt", "sle sgt"];
        let inverse =
            pairs.iter().map(|it| it.split(' ')).find(|it| it.clone().any(|it| it == test));
        let inverse =
            inverse.and_then(|mut pair| pair.find(|it| *it != test)).expect("a known test");
        let (test, next, exit) =
            if self.rng.percent(50) { (test, next, exit) } else { (inverse, exit, next) };
        let holds =
            self.define(&Type::BOOL, format!("icmp {test} {}, {}", operands[0], operands[1].name));
        self.scope.pop();
        self.go_on_if(&holds, next, exit);
    }
}

impl Body<'_, '_> {
    pub fn counted_loop(&mut self, nesting: u32) {
        let Count { start, step, limit, test, is_small } = self.at.count();
        let [header, exit] = [0, 1].map(|_| self.at.label());
        let (mut starts, mut invariants) = (vec![start.clone()], Vec::new());
        for _ in 0..self.at.rng.below(3) {
            let ty = if self.at.rng.percent(50) { start.ty.clone() } else { self.at.int_type() };
            starts.push(if self.at.rng.percent(40) {
                Builder::splat(&ty, 0)
            } else {
                self.at.simple(&ty)
            });
            invariants.push(self.at.value(&ty, 0));
        }
        let element = Type::Int(self.at.rng.pick(&[8, 8, 16, 32]));
        let array = self.at.rng.percent(35).then(|| self.at.new_place(element.clone()));
        let end = array.as_ref().filter(|_| self.at.rng.percent(40)).map(|array| {
            let length = self.at.index(3);
            self.at.step_over(&element, &array.pointer, &length)
        });
        starts.extend(array.iter().map(|it| it.pointer.clone()));
        // Which phi the loop tests, how, and against what.
        let (tested, test, limit) = match end {
            Some(end) => (starts.len() - 1, self.at.rng.word("ne ult"), end),
            None => (0, test, limit),
        };

        let (from, outer, tests_first) =
            (self.at.block.clone(), self.at.scope.len(), self.at.rng.percent(30));
        let mut exits: Vec<(Vec<Value>, String)> = Vec::new();
        if !tests_first && (test == "ne" || self.at.rng.percent(50)) {
            self.at.loop_test(test, [&starts[tested], &limit], &header, &exit);
            exits.push((starts.clone(), from.clone()));
        } else {
            self.at.line(format!("br label %{header}"));
        }
        self.at.enter(&header);
        let phis_at = self.at.text.len();
        let phis: Vec<Value> = starts.iter().map(|it| self.at.fresh(&it.ty)).collect();
        self.at.scope.extend(phis.clone());
        let (inner, counters) = (self.at.scope.len(), self.at.places.counters.len());
        self.at.places.counters.extend(is_small.then(|| phis[0].clone()));
        if tests_first {
            let next = self.at.label();
            self.at.loop_test(test, [&phis[tested], &limit], &next, &exit);
            exits.push((phis.clone(), header.clone()));
            self.at.enter(&next);
        }
        if self.at.rng.percent(40) {
            self.bounds_check(&phis, &limit, &exit, &mut exits);
        }
        if let Some(array) = array {
            let align = array.align.min(element.bits() / 8);
            let place = Place { pointer: phis[phis.len() - 1].clone(), align, ..array };
            self.at.places.used.extend([place.clone(), place]);
        }
        // Sums, differences and multiples of counters are counters too.
        if self.at.rng.percent(40) && phis[0].ty.is_int() {
            let like: Vec<Value> = phis.iter().filter(|it| it.ty == phis[0].ty).cloned().collect();
            let other =
                if self.at.rng.percent(60) { self.at.rng.pick(&like) } else { limit.clone() };
            let op = self.at.rng.word("add sub sub mul");
            if other.ty == phis[0].ty {
                self.at.instruction(&[op], &[phis[0].clone(), other], &phis[0].ty);
            }
        }
        let count = self.at.rng.pick(&[0, 1, 1, 2, 2, 3]);
        self.statements(count, nesting);

        let flags = match self.at.flags("add", &[]) {
            flags if step < 0 => flags.replace("nuw ", ""),
            flags => flags,
        };
        let mut nexts = vec![self.at.define(&start.ty, format!("add {flags}{}, {step}", phis[0]))];
        for (at, phi) in phis.iter().enumerate().skip(1) {
            nexts.push(match invariants.get(at - 1) {
                Some(invariant) => self.at.follow(phi, &phis[0], invariant),
                None => self.at.step_over(&element, phi, &Builder::splat(&LONG, 1)),
            });
        }
        // What the body has computed last may be used after the loop, and nowhere else.
        let ty = self.result.clone();
        let last = self.at.value(&ty, 0);
        self.at.scope.retain(|it| !nexts.contains(it));
        self.observe_unused(inner, Some(&last));
        let latch = self.at.block.clone();
        if tests_first {
            self.at.line(format!("br label %{header}"));
        } else {
            self.at.loop_test(test, [&nexts[tested], &limit], &header, &exit);
            let values = if self.at.rng.percent(70) { &nexts } else { &phis };
            exits.push((values.clone(), latch.clone()));
        }
        let mut lines = String::new();
        for ((phi, start), next) in phis.iter().zip(starts).zip(nexts) {
            let inst = Builder::phi(&[(start, from.clone()), (next, latch.clone())]);
            lines += &format!("  {} = {inst}\n", phi.name);
        }
        self.at.text.insert_str(phis_at, &lines);
        self.at.scope.truncate(outer);
        self.at.places.counters.truncate(counters);

        self.at.enter(&exit);
        for (at, phi) in phis.iter().enumerate() {
            if self.at.rng.percent(if at == 0 { 35 } else { 75 }) {
                let incoming =
                    exits.iter().map(|(values, from)| (values[at].clone(), from.clone()));
                self.at.define(&phi.ty, Builder::phi(&incoming.collect::<Vec<_>>()));
            }
        }
        if !tests_first {
            let value =
                |from: &String| if *from == latch { last.clone() } else { Builder::splat(&ty, 0) };
            let incoming = exits.iter().map(|(_, from)| (value(from), from.clone()));
            self.at.define(&ty, Builder::phi(&incoming.collect::<Vec<_>>()));
        }
    }

    /// A test of a counter that often cannot fail. If it does, it leaves the loop or the function.
    fn bounds_check(
        &mut self,
        phis: &[Value],
        limit: &Value,
        exit: &str,
        exits: &mut Vec<(Vec<Value>, String)>,
    ) {
        let mut index =
            if self.at.rng.percent(70) { phis[0].clone() } else { self.at.rng.pick(phis) };
        if index.ty != Type::Ptr && self.at.rng.percent(30) {
            let args =
                [index.clone(), Builder::splat(&index.ty, self.at.rng.pick(&[1, 2, u128::MAX]))];
            let op = self.at.rng.word("add add mul");
            index = self.at.instruction(&[op], &args, &index.ty).expect("a known op");
        }
        let bound = match self.at.rng.below(5) {
            0..3 if limit.ty == index.ty => limit.clone(),
            0..4 if index.ty != Type::Ptr => {
                Builder::splat(&index.ty, self.at.rng.pick(&[3, 4, 7, 8]))
            }
            _ => self.at.value(&index.ty, 0),
        };
        let [next, failed] = [0, 1].map(|_| self.at.label());
        let (test, breaks) = (self.at.rng.word("ult ult ult ule slt ne"), self.at.rng.percent(50));
        self.at.loop_test(test, [&index, &bound], &next, if breaks { exit } else { &failed });
        if breaks {
            exits.push((phis.into(), self.at.block.clone()));
        } else {
            self.at.enter(&failed);
            let result = self.at.constant(&self.result);
            self.at.line(format!("ret {result}"));
        }
        self.at.enter(&next);
    }
}
