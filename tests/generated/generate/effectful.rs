//! Whole functions whose work lies in memory, branches and loops, and is often redundant.

use quickcheck::Gen;

use super::builder::{Builder, Value};
use super::control::Body;
use super::places::{BYTE, Place, global};
use crate::generated::model::Type;
use crate::generated::rng::Rng;

const MAX_LINES: [usize; 8] = [16, 20, 25, 30, 30, 40, 50, 80];
const WIDTHS: [u32; 6] = [8, 8, 16, 32, 32, 64];

/// Writes one statement, with at most so many levels of statements inside it.
pub type Statement = fn(&mut Body, u32);

/// Each with its weight, and the percentage of functions that have any. A function with few kinds
/// has them meet, and has few walls.
const FLAT: [(Statement, usize, usize); 16] = [
    (|body, _| body.at.straddle(), 8, 35),
    (|body, _| body.at.load(), 6, 85),
    (|body, _| body.at.store(), 6, 85),
    (|body, _| body.at.update(), 3, 50),
    (|body, _| body.at.gather(), 2, 20),
    (|body, _| body.at.scatter(), 2, 15),
    (|body, _| body.at.bulk(), 3, 25),
    (|body, _| body.at.call(), 4, 40),
    (|body, _| body.at.pointer_in_memory(), 3, 20),
    (|body, _| body.at.ordered(), 3, 20),
    (|body, _| body.at.address_arithmetic(), 3, 25),
    (|body, _| body.at.pointer_pattern(), 4, 30),
    (|body, _| body.at.look_up(), 3, 15),
    (|body, _| body.at.restart(), 1, 30),
    (|body, _| body.at.arithmetic(), 1, 100),
    (|body, _| body.at.assumption(), 1, 10),
];
const NESTED: [(Statement, usize, usize); 7] = [
    (|body, nesting| body.branch(nesting), 4, 70),
    (|body, nesting| body.switch(nesting), 1, 30),
    (|body, nesting| body.alike_arms(nesting), 4, 35),
    (|body, nesting| body.decided_branch(nesting), 4, 30),
    (|body, _| body.tabular_switch(), 4, 20),
    (|body, nesting| body.counted_loop(nesting), 6, 50),
    (|body, nesting| body.repeat(nesting), 2, 15),
];

pub fn function_with_effects(rng: &mut Gen) -> String {
    let limit = rng.pick(&MAX_LINES);
    let [flat, nested] = [&FLAT[..], &NESTED].map(|kinds| {
        let chosen = kinds.iter().filter(|kind| rng.percent(kind.2));
        chosen.flat_map(|kind| vec![kind.0; kind.1]).collect::<Vec<_>>()
    });
    let mut at = Builder::new(rng);
    at.signature_with_pointers();
    let result = at.palette[0].clone();
    let mut body = Body { at: &mut at, result: result.clone(), flat, nested };
    body.at.locals();
    while body.at.text.lines().count() < limit / 2 {
        body.statements(1, if limit > 30 { 2 } else { 1 });
    }
    body.statements(1, 0);
    body.leave();
    let end = if at.rng.percent(40) { ") mustprogress {\n" } else { ") {\n" };
    at.finish(&result).replacen(") {\n", end, 1)
}

impl Builder<'_> {
    pub fn has_effects(&self) -> bool {
        !self.places.roots.is_empty()
    }

    fn signature_with_pointers(&mut self) {
        self.flag_rate = self.rng.pick(&[0, 10, 25, 50]);
        self.poison_rate = self.rng.pick(&[0, 0, 0, 2]);
        self.undef_rate = self.rng.pick(&[0, 0, 0, 0, 0, 0, 0, 4]);
        self.places.tbaa_rate = self.rng.pick(&[0, 0, 0, 90]);
        self.places.scope_rate = self.rng.pick(&[0, 0, 0, 0, 0, 80]);
        let [main, other] = [0, 1].map(|_| Type::Int(self.rng.pick(&WIDTHS)));
        self.palette = vec![main.clone(), main.clone(), other.clone()];
        for ty in [main.clone(), main, other, Type::BOOL] {
            let attributes = if self.rng.percent(50) { "noundef " } else { "" };
            self.param(ty, attributes);
        }
        for _ in 0..self.rng.pick(&[1, 2, 2, 3]) {
            let bytes = self.rng.pick(&[2, 4, 8, 16, 16]);
            let attributes = [
                ("noalias ".into(), 20),
                ("noundef ".into(), 40),
                ("nonnull ".into(), 10),
                ("readonly ".into(), 2),
                (format!("align {} ", self.rng.pick(&[2, 4, 8, 8])), 30),
                (
                    format!(
                        "dereferenceable{}({bytes}) ",
                        self.rng.pick(&["", "", "", "_or_null"])
                    ),
                    35,
                ),
            ];
            let taken = attributes.into_iter().filter(|it: &(String, _)| self.rng.percent(it.1));
            let attributes: String = taken.map(|it| it.0).collect();
            let pointer = self.param(Type::Ptr, &attributes);
            self.places.roots.push(pointer);
        }
        let count = self.rng.pick(&[0, 0, 0, 1, 1, 2]);
        self.places.roots.extend(["g", "h"].into_iter().take(count).map(global));
    }

    /// Arrays, which are roots, and scalars.
    fn locals(&mut self) {
        for _ in 0..self.rng.pick(&[0, 0, 0, 1, 1, 2]) {
            let is_array = self.rng.percent(60);
            let ty = if is_array { Type::Array(16, BYTE.into()) } else { self.int_type() };
            let pointer = self.define(&Type::Ptr, format!("alloca {ty}, align 8"));
            if self.rng.percent(40) {
                self.line(format!("call void @llvm.lifetime.start({pointer})"));
                self.places.marked.push(pointer.clone());
            }
            if is_array {
                let byte = self.simple(&BYTE);
                if self.rng.percent(70) {
                    self.line(format!(
                        "call void @llvm.memset({pointer}, {byte}, i64 16, i1 false)"
                    ));
                }
                self.places.roots.push(pointer);
            } else {
                let (value, claims) = (self.simple(&ty), String::new());
                let place = Place { pointer, ty, align: 8, claims };
                self.store_to(&place, &value);
                self.places.used.push(place);
            }
        }
    }

    fn arithmetic(&mut self) {
        let ty = self.int_type();
        if self.rng.percent(30) {
            self.expression(&ty, 0)
        } else {
            self.simple(&ty)
        };
    }

    fn assumption(&mut self) {
        let condition = self.condition();
        self.line(format!("call void @llvm.assume({condition})"));
    }

    /// An integer to test: the first argument so often that tests of it follow from each other.
    pub fn subject(&mut self) -> Value {
        let any = self.recall(|it| matches!(it, Type::Int(8..))).expect("an argument");
        if self.rng.percent(45) { self.scope[0].clone() } else { any }
    }

    pub fn test_of(&mut self, subject: &Value) -> Value {
        let other = match self.rng.percent(75) {
            true => Self::splat(&subject.ty, self.rng.pick(&[0, 0, 1, 1, 2, 3, 4, u128::MAX])),
            false => self.value(&subject.ty, 0),
        };
        let test = self.rng.word("eq eq ne ult ugt ule slt sgt sge");
        self.instruction(&[test], &[subject.clone(), other], &Type::BOOL).expect("a known op")
    }

    pub fn condition(&mut self) -> Value {
        if !self.has_effects() {
            return self.value(&Type::BOOL, 1);
        } else if self.rng.percent(45) {
            return self.recall(|it| *it == Type::BOOL).expect("an argument");
        }
        let subject = self.subject();
        self.test_of(&subject)
    }
}
