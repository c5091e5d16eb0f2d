//! Translates integer and pointer arithmetic into linear forms, with a case for each way to wrap.

use super::conditions::is_number;
use super::linear::{Linear, at_most, equal, less};
use super::problem::{Alternative, Case, Key, Problem, Product, VARIABLES};
use super::relation::Sign::{self, Signed, Unsigned};
use crate::ir::eval::{mask, sign_bit, signed};
use crate::ir::{Flags, Op, Value};

/// A form that may wrap in more ways than this is not split into one case for each.
const WRAPS: i128 = 4;

impl Problem<'_> {
    fn width(&self, value: Value) -> u32 {
        self.editor[value].ty.lane_bits()
    }

    /// The value of a scalar integer or pointer of up to 64 bits.
    pub fn number(&mut self, value: Value, sign: Sign) -> Linear {
        let (inst, width) = (&self.editor[value], self.width(value));
        match (inst.op, sign) {
            (Op::Int(bits), Signed) => return signed(bits.get(), width).into(),
            (Op::Int(bits), Unsigned) => return (bits.get() as i128).into(),
            (Op::Null, _) => return 0.into(),
            _ => {}
        }
        if let Some(known) = self.form(Key::Number(value, sign)) {
            return known;
        }
        self.leaves |= self.conditions.leaves[value];
        if self.facts[value].not_poison {
            self.define(value);
        }
        // What an input would be but for its poison is free to choose.
        let has_facts = self.is_defined(value) || matches!(inst.op, Op::Param(_) | Op::Effect(_));
        let range = if has_facts { self.known_range(value, sign) } else { sign.range(width) };
        let other = self.form(Key::Number(value, sign.other()));
        let number = match (self.deeper(|this| this.promised(value, sign)), other) {
            (Some(exact), other) => {
                if let Some(other) = other {
                    let same = self.wrap(other, sign, width, range);
                    self.require(equal(&exact, &same));
                }
                exact
            }
            (None, Some(other)) => self.wrap(other, sign, width, range),
            (None, None) => match self.deeper(|this| this.congruent(value, sign)) {
                Some(form) => self.wrap(form, sign, width, range),
                None => self.unknown(value, range, has_facts),
            },
        };
        self.confine(&number, range);
        self.set_form(Key::Number(value, sign), number)
    }

    fn known_range(&self, value: Value, sign: Sign) -> [i128; 2] {
        let facts = &self.facts[value];
        match sign {
            Signed => [facts.smin(), facts.smax()],
            Unsigned => [facts.umin() as i128, facts.umax() as i128],
        }
    }

    /// A new variable, times the power of two that the value's known low bits allow.
    fn unknown(&mut self, value: Value, [low, high]: [i128; 2], has_facts: bool) -> Linear {
        let facts = &self.facts[value];
        let known =
            if has_facts { (facts.zeros | facts.ones).trailing_ones().min(facts.width) } else { 0 };
        let low_bits = Linear::from((facts.ones & mask(known)) as i128);
        let number = low_bits.plus(&self.fresh([low >> known, high >> known]), 1 << known);
        if VARIABLES.allows(self.bounds.len()) {
            self.note_choice(value);
        }
        number
    }

    /// For a value that turns out not to be poison after it has been translated.
    pub fn keep_promises(&mut self, value: Value) {
        for sign in [Unsigned, Signed] {
            let Some(number) = self.form(Key::Number(value, sign)) else { continue };
            self.confine(&number, self.known_range(value, sign));
            let facts = &self.facts[value];
            if self.editor[value].op == Op::Phi && facts.zeros & 1 == 1 {
                let multiple = self.unknown(value, sign.range(facts.width), true);
                self.require(equal(&number, &multiple));
            }
            match self.deeper(|this| this.promised(value, sign)) {
                Some(exact) => self.require(equal(&number, &exact)),
                None if self.cannot_wrap(value, sign.other()) => {
                    _ = self.number(value, sign.other())
                }
                None => {}
            }
        }
    }

    fn cannot_wrap(&self, value: Value, sign: Sign) -> bool {
        let inst = &self.editor[value];
        inst.flags.intersects(match (inst.op, sign) {
            (Op::Gep(_), Signed) => Flags::NONE,
            (Op::Gep(_), Unsigned) => Flags::NUW | Flags::NSW | Flags::INBOUNDS,
            (Op::Or | Op::ZExt, _) => Flags::DISJOINT | Flags::NNEG,
            (Op::LShr | Op::UDiv, Unsigned) | (Op::AShr, Signed) => Flags::EXACT,
            (_, Unsigned) => Flags::NUW,
            (_, Signed) => Flags::NSW,
        })
    }

    /// The value as its flags promise it, if they do and it is not poison.
    fn promised(&mut self, value: Value, sign: Sign) -> Option<Linear> {
        let (editor, inst) = (self.editor, &self.editor[value]);
        let has_numbers = inst.args.iter().all(|&arg| is_number(editor[arg].ty));
        (self.cannot_wrap(value, sign) && has_numbers && self.is_defined(value)).then_some(())?;
        match inst.op {
            Op::Gep(_) => self.address(value, Sign::of(!inst.flags.contains(Flags::NUW))),
            Op::Trunc => Some(self.number(inst.args[0], sign)),
            Op::ZExt => {
                let narrow = self.number(inst.args[0], sign);
                self.confine(&narrow, [0, Signed.range(self.width(inst.args[0]))[1]]);
                Some(narrow)
            }
            Op::LShr | Op::AShr | Op::UDiv => {
                let divisor = self.divisor(value)?;
                let (whole, part) =
                    (self.number(inst.args[0], sign), self.quotient(inst.args[0], sign, divisor));
                self.require(equal(&whole, &part.times(divisor.into())));
                Some(part)
            }
            Op::Or => self.exactly(Op::Add, &inst.args, sign),
            Op::Mul if sign == Unsigned && editor.int(inst.args[1]).is_none() => {
                let factors = [0, 1].map(|slot| self.number(inst.args[slot], sign));
                Some(self.product(factors, self.width(value), true))
            }
            op => self.exactly(op, &inst.args, sign),
        }
    }

    /// The result of a linear op, if it had as many bits as it needs.
    pub fn exactly(&mut self, op: Op, args: &[Value], sign: Sign) -> Option<Linear> {
        let &[a, b] = args else { return None };
        match (op, self.editor.int(b)) {
            (Op::Add | Op::Sub, _) => {
                let [a, b] = [a, b].map(|it| self.number(it, sign));
                Some(if op == Op::Add { &a + &b } else { &a - &b })
            }
            (Op::Mul, Some(_)) => {
                let factor = self.number(b, sign).constant;
                Some(self.number(a, sign).times(factor))
            }
            (Op::Shl, Some(by)) if by < self.width(a).into() => {
                Some(self.number(a, sign).times(1 << by))
            }
            _ => None,
        }
    }

    fn address(&mut self, gep: Value, sign: Sign) -> Option<Linear> {
        let (editor, inst) = (self.editor, &self.editor[gep]);
        let Op::Gep(id) = inst.op else { return None };
        let (shape, width) = (&editor.tables.geps[id], self.width(gep));
        let is_small = |bytes: u64| u128::from(bytes) < sign_bit(width);
        let is_plain = shape.strides().chain([shape.field_offset()]).all(is_small);
        (is_plain && inst.args.iter().all(|&arg| self.width(arg) <= width)).then_some(())?;
        let mut address = &self.number(inst.args[0], Unsigned) + i128::from(shape.field_offset());
        for (&index, stride) in inst.args[1..].iter().zip(shape.strides()) {
            // A narrow index is sign-extended first, which `nuw` then takes as unsigned.
            (sign == Signed || self.width(index) == width || editor.int(index) == Some(0))
                .then_some(())?;
            address = address.plus(&self.number(index, sign), stride.into());
        }
        Some(address)
    }

    /// The constant that a division or a shift to the right divides by.
    fn divisor(&self, value: Value) -> Option<u64> {
        let inst = &self.editor[value];
        let by = self.editor.int(inst.args[1])? as u64;
        match inst.op.is_shift() {
            true => (by < self.width(value).into()).then(|| 1 << by),
            false => (by > 0).then_some(by),
        }
    }

    /// Rounded down.
    fn quotient(&mut self, value: Value, sign: Sign, divisor: u64) -> Linear {
        let key = Key::Quotient(value, sign, divisor);
        self.form(key).unwrap_or_else(|| {
            let (whole, divisor) = (self.number(value, sign), i128::from(divisor));
            if divisor == 1 {
                return whole;
            }
            let part = self.fresh(sign.range(self.width(value)).map(|it| it.div_euclid(divisor)));
            self.confine(&whole.plus(&part, -divisor), [0, divisor - 1]);
            self.set_form(key, part)
        })
    }

    pub fn low_bits(&mut self, value: Value, count: u32) -> Linear {
        let whole = self.number(value, Unsigned);
        match count {
            0 => 0.into(),
            _ if count >= self.width(value) => whole,
            _ => whole.plus(&self.quotient(value, Unsigned, 1 << count), -1 << count),
        }
    }

    /// The value with a constant mask, if that is one run of ones.
    fn masked(&mut self, value: Value, mask: u128) -> Option<Linear> {
        let (from, to) = (mask.trailing_zeros(), 128 - mask.leading_zeros());
        (mask != 0 && mask.count_ones() == to - from)
            .then(|| &self.low_bits(value, to) - &self.low_bits(value, from))
    }

    /// The number within the range that has the same low bits as the form.
    fn wrap(&mut self, form: Linear, sign: Sign, width: u32, range: [i128; 2]) -> Linear {
        let Some([low, high]) = self.range_of(&form) else { return self.fresh(range) };
        let [first, last] = [-((range[1] - low) >> width), (high - range[0]) >> width];
        let turned = |turns: i128| &form + -(turns << width);
        if first >= last {
            return turned(last);
        }
        if last - first >= WRAPS && width <= 32 {
            let turns = self.fresh([first, last]);
            return form.plus(&turns, -1 << width);
        }
        let number = self.fresh(range);
        if last - first < WRAPS {
            let mut turns: Vec<i128> = (first..=last).collect();
            turns.sort_by_key(|turns| turns.abs());
            let alternative = |turns| Alternative::from_iter([equal(&number, &turned(turns))]);
            self.add_case(Case::Linear(turns.into_iter().map(alternative).collect()));
        } else {
            let [least, most] = sign.range(width).map(Linear::from);
            self.one_of([&[equal(&number, &form)], &[less(&most, &form)], &[less(&form, &least)]]);
        }
        number
    }

    fn least(&mut self, a: &Linear, b: &Linear) -> Option<Linear> {
        let (of_a, of_b) = (self.range_of(a)?, self.range_of(b)?);
        let least = self.fresh([0, 1].map(|end| of_a[end].min(of_b[end])));
        [a, b].into_iter().for_each(|it| self.require(at_most(&least, it)));
        self.one_of([&[equal(&least, a)], &[equal(&least, b)]]);
        Some(least)
    }

    fn greatest(&mut self, a: &Linear, b: &Linear) -> Option<Linear> {
        Some(self.least(&a.times(-1), &b.times(-1))?.times(-1))
    }

    /// Products are not linear, but two with a common factor are in the order of their other factors.
    fn product(&mut self, factors: [Linear; 2], width: u32, is_exact: bool) -> Linear {
        let new = Product { factors, result: self.fresh(Unsigned.range(width)), width, is_exact };
        let ([a, b], result, zero) = (&new.factors, &new.result, &Linear::default());
        if is_exact {
            let positive = [less(zero, a), less(zero, b), less(&(a + b), &(result + 2))];
            self.one_of([
                &positive,
                &[equal(a, zero), equal(result, zero)],
                &[equal(b, zero), equal(result, zero)],
            ]);
        }
        for (old, reasons) in self.products.clone().into_iter().filter(|it| it.0.width == width) {
            let mut slots = [(0, 0), (0, 1), (1, 0), (1, 1)].into_iter();
            let Some((own, other)) = slots.find(|it| new.factors[it.0] == old.factors[it.1]) else {
                continue;
            };
            self.reasons |= reasons;
            let sides = [(&new, &new.factors[1 - own]), (&old, &old.factors[1 - other])];
            for [(small, x), (large, y)] in [sides, [sides[1], sides[0]]] {
                if large.is_exact {
                    let below =
                        [less(x, y), at_most(&(&small.result + &new.factors[own]), &large.result)];
                    self.one_of([
                        &below,
                        &[equal(x, y), equal(&small.result, &large.result)],
                        &[less(y, x)],
                    ]);
                }
            }
        }
        self.products.push((new.clone(), self.reasons));
        new.result
    }

    /// A form that has the same low bits as the value. Flags play no part in it.
    fn congruent(&mut self, value: Value, sign: Sign) -> Option<Linear> {
        let (editor, inst, width) = (self.editor, &self.editor[value], self.width(value));
        if let Some(operand) = self.chosen(value) {
            return Some(self.number(operand, sign));
        }
        if let Some(outcome) = self.get(Key::Outcome(value)).filter(|_| inst.op != Op::Phi) {
            return Some((outcome as i128).into());
        }
        VARIABLES.allows(self.bounds.len()).then_some(())?;
        if width == 1 && inst.op != Op::Phi {
            self.add_case(Case::Test(value));
            return None;
        }
        let (op, args) = match (inst.op, inst.args.first().map(|&it| &editor[it])) {
            (Op::ExtractValue(_), Some(pair)) if let Op::WithOverflow(kind) = pair.op => {
                (kind.plain().0, &pair.args)
            }
            (Op::Phi | Op::Select | Op::Effect(_), _) => return None,
            (op, _) => (op, &inst.args),
        };
        args.iter().all(|&arg| is_number(editor[arg].ty)).then_some(())?;
        if let Some(exact) = self.promised(value, sign.other()) {
            self.confine(&exact, sign.other().range(width));
            return Some(self.set_form(Key::Number(value, sign.other()), exact));
        }
        match args[..] {
            _ if matches!(op, Op::Gep(_)) => self.address(value, Signed),
            [a] => match op {
                Op::ZExt | Op::PtrToInt => Some(self.number(a, Unsigned)),
                Op::SExt => Some(self.number(a, Signed)),
                Op::Trunc => Some(self.number(a, sign)),
                Op::Abs => {
                    let number = self.number(a, Signed);
                    self.greatest(&number, &number.times(-1))
                }
                _ => None,
            },
            [a, b] => {
                match editor.int(b).and_then(|bits| self.with_constant(value, op, a, bits, sign)) {
                    None => self.binary(value, op, [a, b], sign),
                    form => form,
                }
            }
            _ => None,
        }
    }

    fn with_constant(
        &mut self,
        value: Value,
        op: Op,
        a: Value,
        bits: u128,
        sign: Sign,
    ) -> Option<Linear> {
        let width = self.width(a);
        Some(match op {
            Op::Add => &self.number(a, sign) + signed(bits, width),
            Op::Mul => self.number(a, sign).times(signed(bits, width)),
            Op::LShr | Op::UDiv => self.quotient(a, Unsigned, self.divisor(value)?),
            Op::AShr => self.quotient(a, Signed, self.divisor(value)?),
            Op::URem => {
                let part = self.quotient(a, Unsigned, self.divisor(value)?);
                self.number(a, Unsigned).plus(&part, -(bits as i128))
            }
            Op::SDiv | Op::SRem if signed(bits, width) > 0 => {
                let (whole, divisor, zero) = (self.number(a, Signed), bits as i128, &0.into());
                let part = self.fresh(Signed.range(width).map(|it| it / divisor));
                let rest = whole.clone().plus(&part, -divisor);
                self.confine(&rest, [1 - divisor, divisor - 1]);
                self.one_of([
                    &[at_most(zero, &whole), at_most(zero, &rest)],
                    &[less(&whole, zero), at_most(&rest, zero)],
                ]);
                if op == Op::SDiv { part } else { rest }
            }
            Op::Xor if bits == mask(width) => &self.number(a, sign).times(-1) + -1,
            Op::And | Op::Or | Op::Xor => {
                let both = self.masked(a, bits).or_else(|| {
                    let others = self.masked(a, !bits & mask(width))?;
                    Some(&self.number(a, Unsigned) - &others)
                })?;
                match op {
                    Op::And => both,
                    _ => (&self.number(a, Unsigned) + bits as i128)
                        .plus(&both, if op == Op::Or { -1 } else { -2 }),
                }
            }
            _ => return None,
        })
    }

    fn binary(&mut self, value: Value, op: Op, args: [Value; 2], sign: Sign) -> Option<Linear> {
        use Op::*;
        let sign = match op {
            Add | Sub | Shl => return self.exactly(op, &args, sign),
            SMin | SMax | SAddSat | SSubSat | SRem => Signed,
            UMin | UMax | UAddSat | USubSat | And | Or | Xor | Mul | LShr | UDiv | URem => Unsigned,
            _ => return None,
        };
        let ([a, b], range) = (args.map(|it| self.number(it, sign)), sign.range(self.width(value)));
        let ([least, most], half) = (range.map(Linear::from), Linear::from((range[1] + 1) / 2));
        Some(match op {
            Mul => self.product([a, b], self.width(value), false),
            UMin | SMin => self.least(&a, &b)?,
            UMax | SMax => self.greatest(&a, &b)?,
            UAddSat => self.least(&(&a + &b), &most)?,
            USubSat => self.greatest(&(&a - &b), &least)?,
            SAddSat | SSubSat => {
                let raised =
                    self.greatest(&a.plus(&b, if op == SAddSat { 1 } else { -1 }), &least)?;
                self.least(&raised, &most)?
            }
            And | Or | Xor => {
                let both = self.fresh(range);
                let either = &(&a + &b) - &both;
                [at_most(&both, &a), at_most(&both, &b), at_most(&either, &most)]
                    .into_iter()
                    .for_each(|it| self.require(it));
                self.one_of([
                    &[less(&either, &half)],
                    &[at_most(&half, &a), less(&b, &half), less(&both, &half)],
                    &[less(&a, &half), at_most(&half, &b), less(&both, &half)],
                    &[at_most(&half, &both)],
                ]);
                match op {
                    And => both,
                    Or => either,
                    _ => &either - &both,
                }
            }
            SRem => {
                let (rest, zero) = (self.fresh(range), &Linear::default());
                let of_positive = [at_most(zero, &rest), at_most(&rest, &a), less(&rest, &b)];
                self.one_of([
                    &of_positive,
                    &[less(&a, zero), at_most(&rest, zero)],
                    &[at_most(&b, zero)],
                ]);
                rest
            }
            URem => {
                let rest = self.fresh(range);
                self.require(less(&rest, &b));
                self.one_of([&[equal(&rest, &a)], &[at_most(&(&rest + &b), &a)]]);
                rest
            }
            _ => {
                let part = self.fresh(range);
                self.require(at_most(&part, &a));
                if op == UDiv {
                    let multiple = self.product([part.clone(), b.clone()], self.width(value), true);
                    [at_most(&multiple, &a), less(&a, &(&multiple + &b))]
                        .into_iter()
                        .for_each(|it| self.require(it));
                }
                part
            }
        })
    }
}
