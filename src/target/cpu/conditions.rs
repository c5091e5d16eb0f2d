//! Compares, the flags that they set, and the selects that read them.

use super::selector::{Selector, is_narrow, plain, registers};
use crate::cost::Charge;
use crate::ir::eval::{mask, signed};
use crate::ir::{EffectKind, Op, Pred, Value};

impl Selector<'_> {
    /// The two operands of an `and` or `or` of booleans, in either spelling.
    fn logic_operands(self, value: Value) -> Option<[Value; 2]> {
        let inst = &self.editor[value];
        match inst.op {
            _ if inst.ty != crate::ir::Type::BOOL => None,
            Op::And | Op::Or => Some([inst.args[0], inst.args[1]]),
            Op::Select if self.int_arg(value, 2).is_some() => Some([inst.args[0], inst.args[1]]),
            Op::Select if self.int_arg(value, 1).is_some() => Some([inst.args[0], inst.args[2]]),
            _ => None,
        }
    }

    /// Whether a boolean is computed into the flags, rather than into a register.
    pub(super) fn is_in_flags(self, value: Value, depth: u32) -> bool {
        let inst = &self.editor[value];
        if inst.ty != crate::ir::Type::BOOL || depth > self.model.limits.compare_chain {
            return false;
        }
        match inst.op {
            Op::ICmp(_) | Op::FCmp(_) => true,
            Op::ExtractValue(_) => matches!(self.op(inst.args[0]), Op::WithOverflow(_)),
            // Instruction selection moves the freeze of a compare to its operands.
            Op::Freeze => {
                matches!(self.op(inst.args[0]), Op::ICmp(_))
                    && self.sole_user(inst.args[0]).is_some()
                    && self.same_block(inst.args[0], value)
            }
            Op::Xor => {
                self.int_arg(value, 1).is_some() && self.is_in_flags(inst.args[0], depth + 1)
            }
            _ => {
                let chains = self.model.folds.compare_chain || self.only_branches(value, depth);
                self.logic_operands(value).is_some_and(|operands| {
                    chains && operands.iter().all(|&operand| self.is_in_flags(operand, depth + 1))
                })
            }
        }
    }

    /// Whether a boolean only decides a branch, which the back end can split into one for each test.
    fn only_branches(self, value: Value, depth: u32) -> bool {
        // It does not split a select that negates its condition, and only chained compares hide that.
        let negates = self.op(value) == Op::Select
            && (self.int_arg(value, 1) == Some(0) || self.int_arg(value, 2) == Some(1));
        (self.model.folds.compare_chain || !negates)
            && self.sole_user(value).is_some_and(|user| {
                self.op(user) == Op::Branch
                    || (depth < self.model.limits.compare_chain
                        && self.logic_operands(user).is_some()
                        && self.only_branches(user, depth + 1))
            })
    }

    fn reads_flags(self, user: Value, value: Value) -> bool {
        match self.op(user) {
            Op::Branch | Op::ZExt | Op::SExt => true,
            Op::Select if self.logic_operands(user).is_none() => {
                !self.editor[user].args[1..].contains(&value)
            }
            Op::Freeze => self.is_in_flags(user, 0),
            Op::And | Op::Or | Op::Xor | Op::Select => {
                self.is_in_flags(user, 0) || self.only_branches(user, 0)
            }
            _ => false,
        }
    }

    pub(super) fn flag_producer(self, value: Value) -> Charge {
        let users = self.users(value).unwrap_or_default();
        let mut charge = match self.op(value) {
            Op::ICmp(pred) => self.compare(value, pred),
            Op::FCmp(_) => Charge {
                here: self.model.ops.compare,
                once: self.in_register(self.arg(value, 1)),
                selects: 0,
            },
            // Half of these chains end up as a second branch.
            _ if self.logic_operands(value).is_some() && self.only_branches(value, 0) => Charge {
                here: self.model.control.branch * self.model.factors.chained_branch,
                ..Charge::default()
            },
            _ => Charge::default(),
        };
        // Flags do not outlive their block: a compare is done again in each that needs it.
        let is_compare = matches!(self.op(value), Op::ICmp(_) | Op::FCmp(_));
        let is_new_block = |(index, &user): (usize, &Value)| {
            !users[..index].iter().any(|&earlier| self.same_block(earlier, user))
        };
        let blocks = users.iter().enumerate().filter(|&entry| is_new_block(entry)).count();
        charge.here *= blocks.max(1) as f32;
        if users.iter().any(|&user| {
            !self.reads_flags(user, value) || !(is_compare || self.same_block(user, value))
        }) {
            let moved = self.flag_to_register();
            charge.here += moved.here;
            charge.selects += moved.selects;
        }
        charge
    }

    /// A machine whose branches compare has no flags, and its compares write a register.
    pub(super) fn flag_to_register(self) -> Charge {
        match self.model.folds.compare_and_branch {
            true => Charge::default(),
            false => Charge { here: self.model.control.select, once: 0.0, selects: 1 },
        }
    }

    /// Whether a compare of a count of bits is in one of the forms that the back end knows.
    pub(super) fn asks_for_one_bit(self, compare: Value) -> bool {
        matches!(
            (self.op(compare), self.int_arg(compare, 1)),
            (Op::ICmp(Pred::Ult), Some(2)) | (Op::ICmp(Pred::Ugt | Pred::Eq | Pred::Ne), Some(1))
        )
    }

    fn is_chained(self, compare: Value) -> bool {
        let joins = |user| self.logic_operands(user).is_some() && !self.only_branches(user, 0);
        self.sole_user(compare).is_some_and(joins)
    }

    fn compare(self, value: Value, pred: Pred) -> Charge {
        let (left, right) = (self.arg(value, 0), self.arg(value, 1));
        let (folds, ty) = (&self.model.folds, self.editor[left].ty);
        let width = ty.lane_bits();
        let constant = self.editor.int(right).or((self.op(right) == Op::Null).then_some(0));
        let tests_zero = pred.is_equality() && constant == Some(0);
        let tests_sign = matches!(
            (pred, constant.map(|constant| signed(constant, width))),
            (Pred::Slt, Some(0)) | (Pred::Sgt, Some(-1))
        );
        if tests_sign
            && self
                .users(value)
                .is_some_and(|users| users.iter().all(|&user| self.masks_by_sign(user).is_some()))
        {
            return Charge::default();
        }
        let masked = self.op(left) == Op::And
            && self.folds_into(left, value)
            && self.sole_user(left).is_some();
        let one_bit = masked && self.int_arg(left, 1).is_some_and(u128::is_power_of_two);
        let branches = self
            .users(value)
            .is_some_and(|users| users.iter().all(|&user| self.op(user) == Op::Branch));
        // A load fills the upper bits in one way, and its other users mostly want zeros.
        let cleaning = |arg: Value| {
            let is_shared_load = self.editor.effect_kind(arg) == Some(EffectKind::Load)
                && self.sole_user(arg).is_none();
            if pred.is_signed() && is_narrow(ty) && is_shared_load {
                self.model.ops.extend
            } else {
                self.cleaning(arg)
            }
        };
        let dirty = match (cleaning(left), cleaning(right)) {
            _ if masked || tests_sign => 0.0,
            (first, second) if folds.extended_operand && matches!(width, 8 | 16) => {
                first.max(second)
            }
            (first, second) => first + second,
        };
        if folds.test_and_branch
            && branches
            && width <= self.model.limits.register_bits
            && (tests_sign || (tests_zero && (one_bit || !masked)))
        {
            return Charge { here: dirty, ..Charge::default() };
        }
        let decides = |&user: &Value| {
            matches!(self.op(user), Op::Branch | Op::Select) && self.arg(user, 0) == value
        };
        if folds.compare_and_branch && self.editor.users(value).iter().all(decides) {
            let once = self.in_register(left) + self.in_register(right);
            return Charge { here: dirty, once, selects: 0 };
        }
        let sets_flags = |&other: &Value| {
            // Each link of a chain overwrites the flags.
            let is_earlier_compare = matches!(self.op(other), Op::ICmp(_))
                && other < value
                && !(self.is_chained(value) && self.is_chained(other));
            let subtracts = (matches!(self.op(other), Op::Sub | Op::UCmp | Op::SCmp)
                || is_earlier_compare)
                && self.arg(other, 0) == left
                && self.editor.same(self.arg(other, 1), right);
            let immediate = constant.filter(|&it| self.model.immediates.fits_arithmetic(it, width));
            let negated = immediate.map(|constant| constant.wrapping_neg() & mask(width));
            let adds_negated =
                self.op(other) == Op::Add && negated.is_some() && self.int_arg(other, 1) == negated;
            (subtracts || adds_negated)
                && self.same_block(other, value)
                && !self.calls.separate(self.editor, other, value)
                && !self.calls.separate(self.editor, value, other)
        };
        let from_result = (tests_zero || tests_sign)
            && matches!(self.op(left), Op::Add | Op::Sub)
            && self.same_block(left, value);
        let shared =
            from_result || self.users(left).is_some_and(|users| users.iter().any(sets_flags));
        if folds.flags_from_arithmetic && shared && !is_narrow(ty) {
            return Charge::default();
        }
        // Instruction selection writes a bound at a power of two as a test of the bits above it.
        let bounds_bits = match (pred, constant) {
            (Pred::Ult, Some(bound)) => bound.is_power_of_two(),
            (Pred::Ugt, Some(bound)) => bound.wrapping_add(1).is_power_of_two(),
            _ => false,
        };
        if bounds_bits && folds.test_and_branch && width <= self.model.limits.register_bits {
            return Charge { here: self.model.ops.compare, ..Charge::default() };
        }
        let near = |constant: u128| {
            if pred.is_equality() {
                [constant; 3]
            } else {
                [constant, constant.wrapping_add(1), constant.wrapping_sub(1)]
            }
        };
        let chained = self.is_chained(value);
        let fits =
            |constant: u128| self.model.immediates.fits_arithmetic(constant & mask(width), width);
        let once = match constant {
            // Only the first compare of a chain has room for a large constant.
            Some(constant)
                if chained
                    && signed(constant, width).unsigned_abs()
                        > self.model.limits.chained_immediate.into()
                    && fits(constant) =>
            {
                self.in_register(right) * self.model.factors.chained_constant
            }
            Some(constant) if near(constant).into_iter().any(fits) => 0.0,
            _ => self.in_register(right),
        };
        let dirty = if tests_zero { 0.0 } else { dirty };
        // Without flags there is only "less than", which the other tests precede or follow with an xor.
        let is_direct = tests_zero
            || matches!(pred, Pred::Ult | Pred::Slt)
            || (constant.is_none() && matches!(pred, Pred::Ugt | Pred::Sgt));
        let flip = if folds.compare_and_branch && !is_direct { self.model.ops.logic } else { 0.0 };
        Charge {
            here: self.model.ops.compare * registers(self.model, ty) + dirty + flip,
            once: once + self.in_register(left),
            selects: 0,
        }
    }

    /// The predicate, if a select's condition is the sign of a value that fills a register as it does.
    fn sign_tested(self, select: Value) -> Option<Pred> {
        let inst = &self.editor[select];
        (self.model.folds.sign_mask && inst.op == Op::Select).then_some(())?;
        let compare = inst.args[0];
        let Op::ICmp(pred) = self.op(compare) else { return None };
        let ty = self.editor[self.arg(compare, 0)].ty;
        let bound = signed(self.int_arg(compare, 1)?, ty.lane_bits());
        (matches!((pred, bound), (Pred::Slt, 0) | (Pred::Sgt, -1))
            && ty == inst.ty
            && !ty.is_vector()
            && !is_narrow(ty)
            && ty.lane_bits() <= self.model.limits.register_bits)
            .then_some(pred)
    }

    /// The first arm, if a select gives zero unless a sign holds. The back end makes that a shift and an `and`.
    fn masks_by_sign(self, select: Value) -> Option<Value> {
        let has_mask = self.sign_tested(select)? == Pred::Slt || self.model.folds.inverted_operand;
        (has_mask && self.int_arg(select, 2) == Some(0)).then(|| self.arg(select, 1))
    }

    /// Where a select would take a branch, the sign masks the difference of two constants.
    fn constants_by_sign(self, select: Value) -> Option<Charge> {
        self.model.folds.compare_and_branch.then(|| self.sign_tested(select))??;
        let (ops, width) = (&self.model.ops, self.editor[select].ty.lane_bits());
        let difference =
            self.int_arg(select, 1)?.wrapping_sub(self.int_arg(select, 2)?) & mask(width);
        let masking = if signed(difference, width).unsigned_abs() == 1 { 0.0 } else { ops.logic };
        let large = |&arm: &Value| {
            !self.editor.int(arm).is_some_and(|it| self.model.immediates.fits_arithmetic(it, width))
        };
        let once = self.editor[select].args[1..]
            .iter()
            .copied()
            .filter(large)
            .map(|arm| self.in_register(arm))
            .sum();
        Some(Charge { here: ops.shift + masking + ops.arithmetic, once, selects: 0 })
    }

    pub(super) fn select(self, value: Value) -> Charge {
        let (inst, ops) = (&self.editor[value], &self.model.ops);
        if self.logic_operands(value).is_some() {
            let here =
                if self.only_branches(value, 0) { self.model.control.branch } else { ops.logic };
            return Charge { here, ..Charge::default() };
        }
        if let Some(kept) = self.masks_by_sign(value) {
            let shift = if self.model.folds.shifted_operand { 0.0 } else { ops.shift };
            return Charge { here: shift + ops.logic, once: self.in_register(kept), selects: 0 };
        }
        let [condition, yes, no] = [inst.args[0], inst.args[1], inst.args[2]];
        if let Some(charge) = self.constants_by_sign(value) {
            return charge;
        }
        let (mut here, mut selects) = plain(self.model, Op::Select, inst.ty);
        let fields = self.editor.tables.field_count(inst.ty).clamp(1, 64) as u32;
        (here, selects) = (here * fields as f32, selects * fields);
        // The first of the selects on a register tests it for all of them.
        let is_earlier = |&other: &Value| {
            other < value && self.op(other) == Op::Select && self.same_block(other, value)
        };
        let tested = self.is_in_flags(condition, 0)
            || self.users(condition).is_none_or(|users| users.iter().any(is_earlier));
        if !tested && !self.editor[condition].ty.is_vector() {
            here += ops.compare;
        }
        let (first, second) = (self.in_register(yes), self.in_register(no));
        let all_ones = mask(inst.ty.lane_bits());
        let once = match (self.editor.int(yes), self.editor.int(no)) {
            _ if !self.model.folds.select_step || inst.ty.is_vector() => first + second,
            (Some(a), Some(b))
                if a.abs_diff(b) == 1 || a ^ b == all_ones || a.wrapping_add(b) & all_ones == 0 =>
            {
                first.min(second)
            }
            (Some(a), _) if a == 1 || a == all_ones => second,
            (_, Some(b)) if b == 1 || b == all_ones => first,
            _ => first + second,
        };
        Charge { here, once, selects }
    }
}
