//! One loop over a few narrow values, with tests among them of which many follow from the others.
//! The loop has no effects, so it often has a closed form too.

use quickcheck::Gen;

use super::builder::{Builder, Value};
use crate::generated::model::Type;
use crate::generated::rng::Rng;

const OPS: &str = "add add add sub sub mul shl lshr lshr ashr and or xor udiv urem sdiv srem umin umax \
                   smin smax usub.sat uadd.sat";
const PREDICATES: &str = "ult ult ule ugt ugt uge slt slt sle sgt sge ne ne eq";

pub fn relational_function(rng: &mut Gen) -> String {
    let mut at = Builder::new(rng);
    let ty = Type::Int(at.rng.pick(&[3, 4, 4, 8, 8]));
    at.flag_rate = at.rng.pick(&[0, 20, 50]);
    let attributes = at.rng.pick(&["", "noundef ", "noundef "]);
    let values = (0..at.rng.pick(&[2, 2, 3])).map(|_| at.param(ty.clone(), attributes)).collect();
    let mut body = Relations { at: &mut at, ty: ty.clone(), values };
    body.checks(1);
    let results = body.counting_loop();
    body.checks(2);
    let result = body.at.rng.pick(&results);
    let result = if body.at.rng.percent(30) { body.op(OPS, result) } else { result };
    at.line(format!("ret {result}"));
    at.finish(&ty)
}

struct Relations<'a, 'b> {
    at: &'a mut Builder<'b>,
    ty: Type,
    values: Vec<Value>,
}

impl Relations<'_, '_> {
    fn constant(&mut self) -> Value {
        Builder::splat(&self.ty, self.at.rng.pick(&[0, 0, 1, 1, 1, 2, 2, 3, u128::MAX]))
    }

    fn operand(&mut self) -> Value {
        if self.at.rng.percent(30) { self.constant() } else { self.at.rng.pick(&self.values) }
    }

    fn with(&mut self, op: &str, args: [Value; 2]) -> Value {
        self.at
            .instruction(&op.split('.').collect::<Vec<_>>(), &args, &self.ty)
            .expect("a known op")
    }

    fn op(&mut self, ops: &'static str, first: Value) -> Value {
        let op = self.at.rng.word(ops);
        let second = match op.contains("sh") || op.ends_with("div") || op.ends_with("rem") {
            true if self.at.rng.percent(75) => Builder::splat(&self.ty, self.at.rng.pick(&[1, 2])),
            _ => self.operand(),
        };
        self.with(op, [first, second])
    }

    fn compare(&mut self, predicate: &str, first: &Value, second: &Value) -> Value {
        self.at.define(&Type::BOOL, format!("icmp {predicate} {first}, {}", second.name))
    }

    fn test(&mut self) -> Value {
        let mut first = self.at.rng.pick(&self.values[self.values.len().saturating_sub(3)..]);
        while self.at.rng.percent(35) {
            first = self.op(OPS, first);
        }
        let (predicate, second) = (self.at.rng.word(PREDICATES), self.operand());
        let test = self.compare(predicate, &first, &second);
        let inst = match self.at.rng.below(20) {
            0 | 1 => format!("{} {test}, {}", self.at.rng.word("and or"), self.test().name),
            2 => format!("select {test}, {}, i1 false", self.test()),
            _ => return test,
        };
        self.at.define(&Type::BOOL, inst)
    }

    /// Up to so many tests, each of which returns if it fails.
    fn checks(&mut self, most: usize) {
        for _ in 0..self.at.rng.below(most + 1) {
            let (test, [next, failed]) = (self.test(), [0, 1].map(|_| self.at.label()));
            self.at.line(format!("br {test}, label %{next}, label %{failed}"));
            self.at.enter(&failed);
            let code = Builder::splat(&self.ty, self.at.rng.bits());
            self.at.line(format!("ret {code}"));
            self.at.enter(&next);
        }
    }

    /// What a phi takes next, with the predicate and the limit that suit that step.
    fn step(&mut self, phi: &Value, limit: Value) -> (Value, &'static str, Value) {
        let constant = |bits: u128| Builder::splat(&self.ty, bits);
        let [zero, one, ones] = [0, 1, u128::MAX].map(constant);
        let size = constant(self.at.rng.pick(&[1, 1, 1, 2, 3]));
        let (next, predicates, limit) = match self.at.rng.below(14) {
            0..4 => (self.with("add", [phi.clone(), size]), "ult ult ne ne slt ule sle ugt", limit),
            4 => (self.with("sub", [phi.clone(), size]), "ugt ne sgt uge sge ult", limit),
            5 => (self.with("add", [phi.clone(), ones]), "ugt ne sgt uge sge", limit),
            6 => (self.with("lshr", [phi.clone(), size]), "ne ugt", self.at.rng.pick(&[zero, one])),
            7 => {
                let (predicate, limit) = self.at.rng.pick(&[("ne", zero), ("sgt", ones)]);
                (self.with("shl", [phi.clone(), size]), predicate, limit)
            }
            8 => {
                let less = self.with("add", [phi.clone(), ones]);
                (self.with("and", [phi.clone(), less]), "ne", zero)
            }
            9 | 10 => {
                let (test, changed) = (self.test(), self.op("add add sub", phi.clone()));
                let select = format!("select {test}, {changed}, {phi}");
                (self.at.define(&self.ty, select), PREDICATES, limit)
            }
            11 => (self.operand(), PREDICATES, limit),
            _ => (self.op(OPS, phi.clone()), PREDICATES, limit),
        };
        (next, self.at.rng.word(predicates), limit)
    }

    /// Returns the phis after it.
    fn counting_loop(&mut self) -> Vec<Value> {
        let starts: Vec<Value> =
            (0..self.at.rng.pick(&[1, 2, 2, 3])).map(|_| self.operand()).collect();
        let ([guard, header, exit], limit) = ([0; 3].map(|_| self.at.label()), self.operand());
        let outer = self.values.len();
        self.at.line(format!("br label %{guard}"));
        self.at.enter(&guard);
        let guard_at = self.at.text.len();
        self.at.enter(&header);
        let phis_at = self.at.text.len();
        let phis: Vec<Value> = starts.iter().map(|_| self.at.fresh(&self.ty)).collect();
        self.values.extend(phis.clone());
        let most = self.at.rng.pick(&[0, 2]);
        self.checks(most);
        let (next, predicate, limit) = self.step(&phis[0], limit);
        let mut nexts = vec![next];
        nexts.extend(
            phis[1..].iter().map(|phi| self.step(phi, limit.clone()).0).collect::<Vec<_>>(),
        );
        let tested = if self.at.rng.percent(75) { &nexts[0] } else { &phis[0] };
        let (stays, latch) = (self.compare(predicate, tested, &limit), self.at.block.clone());
        self.at.line(format!("br {stays}, label %{header}, label %{exit}"));
        for ((phi, start), next) in phis.iter().zip(&starts).zip(&nexts) {
            let inst =
                Builder::phi(&[(start.clone(), guard.clone()), (next.clone(), latch.clone())]);
            self.at.text.insert_str(phis_at, &format!("  {} = {inst}\n", phi.name));
        }
        let is_guarded = self.at.rng.percent(65);
        let entry = match is_guarded {
            true => format!(
                "  %enters = icmp {predicate} {}, {}\n  br i1 %enters, label %{header}, label %{exit}\n",
                starts[0], limit.name
            ),
            false => format!("  br label %{header}\n"),
        };
        self.at.text.insert_str(guard_at, &entry);

        self.at.enter(&exit);
        self.values.truncate(outer);
        let lasts = if self.at.rng.percent(70) { nexts } else { phis };
        for (last, start) in lasts.into_iter().zip(starts) {
            let skipped = is_guarded.then(|| (start, guard.clone()));
            let incoming: Vec<_> = skipped.into_iter().chain([(last, latch.clone())]).collect();
            self.values.push(self.at.define(&self.ty, Builder::phi(&incoming)));
        }
        self.values[outer..].into()
    }
}
