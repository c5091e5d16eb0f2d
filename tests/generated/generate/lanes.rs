//! Expressions that combine the lanes of a vector, or copy one to all.

use super::builder::{Builder, Value};
use crate::generated::model::Type;
use crate::generated::rng::Rng;

impl Builder<'_> {
    pub fn across_lanes(&mut self, ty: &Type, depth: u32) -> Option<Value> {
        let op = self.rng.word("add add mul and or xor umin umax smin smax");
        if let Type::Vector(count, lane) = ty {
            let scalar = self.value(lane, depth);
            let one = self.define(ty, format!("insertelement {ty} poison, {scalar}, i64 0"));
            let all = self.shuffled(&one, vec![0; *count]);
            let places: Vec<usize> = (0..*count).map(|_| self.rng.below(*count)).collect();
            let operands =
                [all, self.value(ty, depth)].map(|it| self.shuffled(&it, places.clone()));
            return self.instruction(&[op], &operands, ty).filter(|_| ty.is_int());
        }
        let shape = self.recall(|it| it != ty && it.lane() == ty && ty.is_int())?.ty;
        let (mut vector, mut count) = (self.value(&shape, depth), shape.lane_count());
        if self.rng.percent(40) {
            return self.reduced(op, vector, depth);
        }
        // Each step folds the upper half onto the lower, but now and then from a wrong place.
        while count > 1 && self.rng.percent(70) {
            count = count.div_ceil(2);
            let by = count + usize::from(self.rng.percent(10));
            let places = (0..shape.lane_count()).map(|at| (at + by) % shape.lane_count());
            let upper = self.shuffled(&vector, places.collect());
            vector = self.instruction(&[op], &[vector, upper], &shape)?;
        }
        let lanes: Vec<Value> = (0..count)
            .map(|at| self.define(ty, format!("extractelement {vector}, i32 {at}")))
            .collect();
        lanes[1..].iter().try_fold(lanes[0].clone(), |sum, lane| {
            self.instruction(&[op], &[sum, lane.clone()], ty)
        })
    }

    /// A reduction, perhaps of a masked vector or of an op with a splat, or beside another one.
    fn reduced(&mut self, op: &str, mut vector: Value, depth: u32) -> Option<Value> {
        let (shape, ty) = (vector.ty.clone(), vector.ty.lane().clone());
        let (count, kind) = (shape.lane_count(), self.rng.below(4));
        if kind == 0 {
            let scalar = self.value(&ty, depth);
            let one = self.define(&shape, format!("insertelement {shape} poison, {scalar}, i64 0"));
            let all = self.shuffled(&one, vec![0; count]);
            vector = self.instruction(&[op], &[vector, all], &shape)?;
        } else if kind == 1 {
            let kept = [self.rng.below(count), self.rng.below(3 * count)];
            let lane = |at| format!("{ty} {}", if kept.contains(&at) { -1 } else { 0 });
            let mask = (0..count).map(lane).collect::<Vec<_>>().join(", ");
            vector = self.define(&shape, format!("and {vector}, <{mask}>"));
        }
        let first = self.define(&ty, format!("call {ty} @llvm.vector.reduce.{op}({vector})"));
        if kind != 2 {
            return Some(first);
        }
        let other = self.value(&shape, depth);
        let second = self.define(&ty, format!("call {ty} @llvm.vector.reduce.{op}({other})"));
        self.instruction(&[op], &[first, second], &ty)
    }

    fn shuffled(&mut self, vector: &Value, places: Vec<usize>) -> Value {
        let (ty, count) = (&vector.ty, places.len());
        let mask = places.iter().map(|place| format!("i32 {place}")).collect::<Vec<_>>().join(", ");
        self.define(ty, format!("shufflevector {vector}, {ty} poison, <{count} x i32> <{mask}>"))
    }
}
