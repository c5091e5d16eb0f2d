//! The tests and the left sides of `fixtures/guarded.rules`, placed so that a test often holds where
//! a left side stands, and more often only nearly does.

use quickcheck::Gen;

use super::builder::{Builder, Value};
use crate::generated::model::Type;
use crate::generated::rng::Rng;

/// The op of `x` and `y` that is compared, the predicate and its inverse, and which variable it is
/// compared with, if not zero.
const TESTS: [(&str, [&str; 2], Option<usize>); 5] = [
    ("mul", ["ne", "eq"], None),
    ("shl", ["ne", "eq"], None),
    ("and", ["eq", "ne"], Some(0)),
    ("or", ["eq", "ne"], Some(1)),
    ("xor", ["slt", "sge"], None),
];

pub fn guarded_function(rng: &mut Gen) -> String {
    let mut at = Builder::new(rng);
    let ty = Type::Int(at.rng.pick(&[3, 4, 8]));
    at.flag_rate = at.rng.pick(&[0, 0, 25]);
    let variables = [0; 3].map(|_| {
        let attributes = if at.rng.percent(30) { "noundef " } else { "" };
        at.param(ty.clone(), attributes)
    });
    let favourite = at.rng.below(TESTS.len());
    let mut body = Guarded { at: &mut at, ty: ty.clone(), variables, favourite };
    let result = body.value(3);
    at.line(format!("ret {result}"));
    at.finish(&ty)
}

struct Guarded<'a, 'b> {
    at: &'a mut Builder<'b>,
    ty: Type,
    variables: [Value; 3],
    /// Most tests and left sides are those of one rule, so that they meet.
    favourite: usize,
}

impl Guarded<'_, '_> {
    fn rule(&mut self) -> (usize, [Value; 2]) {
        let rng = &mut self.at.rng;
        let rule = if rng.percent(70) { self.favourite } else { rng.below(TESTS.len()) };
        let pair = rng.pick(&[[0, 1], [0, 1], [0, 1], [0, 1], [1, 0], [1, 2], [1, 2], [0, 2]]);
        (rule, pair.map(|index| self.variables[index].clone()))
    }

    fn test(&mut self) -> Value {
        let (rule, pair) = self.rule();
        let (op, predicates, other) = TESTS[rule];
        let (flags, [x, y]) = (self.at.flags(op, &[]), &pair);
        let tested = self.at.define(&self.ty, format!("{op} {flags}{x}, {}", y.name));
        let other = other.map_or("0", |index| &pair[index].name);
        let predicate = self.at.rng.pick(&predicates);
        let test = self.at.define(&Type::BOOL, format!("icmp {predicate} {tested}, {other}"));
        let inst = match self.at.rng.below(12) {
            0 => format!("freeze {test}"),
            1 => format!("xor {test}, true"),
            2 => format!("{} {test}, {}", self.at.rng.word("and or"), self.test().name),
            3 => format!("select {test}, {}, i1 false", self.test()),
            4 => format!("select {test}, i1 true, {}", self.test()),
            _ => return test,
        };
        self.at.define(&Type::BOOL, inst)
    }

    fn left_side(&mut self) -> Value {
        let ((rule, [x, y]), ty) = (self.rule(), self.ty.clone());
        let call = |name: &str, y: &Value| format!("call {ty} @llvm.{name}.{ty}({x}, {y})");
        let inst = match rule {
            _ if self.at.rng.percent(10) => call("umin", &self.variables[2]),
            0 => format!("sext {} to {ty}", self.at.define(&Type::BOOL, format!("icmp eq {x}, 0"))),
            1 => call("umax", &Builder::splat(&ty, 1)),
            2 => format!("or {x}, {}", y.name),
            3 => call("umax", &y),
            _ => call("sadd.sat", &y),
        };
        self.at.define(&ty, inst)
    }

    fn value(&mut self, depth: u32) -> Value {
        let Some(depth) = depth.checked_sub(1) else { return self.left_side() };
        let inst = match self.at.rng.below(9) {
            0 => return self.left_side(),
            1 | 2 => {
                format!("select {}, {}, {}", self.test(), self.value(depth), self.value(depth))
            }
            3 | 4 => self.diamond(depth),
            5 => return self.twice(depth),
            6 => {
                // What comes before an assume may not rely on it: the call need not return.
                let before = self.left_side();
                self.at.observe(before);
                let test = self.test();
                self.at.line(format!("call void @llvm.assume({test})"));
                return self.value(depth);
            }
            _ => format!("sub {}, {}", self.value(depth), self.value(depth).name),
        };
        self.at.define(&self.ty, inst)
    }

    /// The phi that joins two arms.
    fn diamond(&mut self, depth: u32) -> String {
        let (test, [yes, no, join]) = (self.test(), [0; 3].map(|_| self.at.label()));
        self.at.line(format!("br {test}, label %{yes}, label %{no}"));
        let incoming = [yes, no].map(|arm| {
            self.at.enter(&arm);
            let value = self.value(depth);
            if self.at.rng.percent(40) {
                self.at.observe(value.clone());
            }
            self.at.line(format!("br label %{join}"));
            (value, self.at.block.clone())
        });
        self.at.enter(&join);
        Builder::phi(&incoming)
    }

    /// A loop of up to two trips, in whose second a variable is no longer the one that was tested.
    fn twice(&mut self, depth: u32) -> Value {
        let ([head, latch, exit], from) = ([0; 3].map(|_| self.at.label()), self.at.block.clone());
        let [current, next] = [0; 2].map(|_| self.at.fresh(&self.ty));
        let start = std::mem::replace(&mut self.variables[0], current.clone());
        self.at.line(format!("br label %{head}"));
        self.at.enter(&head);
        let is_first = format!("phi i1 [ true, %{from} ], [ false, %{latch} ]");
        let is_first = self.at.define(&Type::BOOL, is_first);
        let phi = Builder::phi(&[(start.clone(), from), (next.clone(), latch.clone())]);
        self.at.line(format!("{} = {phi}", current.name));
        let (value, test) = (self.value(depth), self.test());
        let again = self.at.define(&Type::BOOL, format!("and {is_first}, {}", test.name));
        self.at.line(format!("br {again}, label %{latch}, label %{exit}"));
        self.at.enter(&latch);
        let step = self.left_side();
        self.at.line(format!("{} = sub {step}, 1", next.name));
        self.at.line(format!("br label %{head}"));
        self.at.enter(&exit);
        self.variables[0] = start;
        value
    }
}
