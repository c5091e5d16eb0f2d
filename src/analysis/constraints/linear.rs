//! Linear forms over the integers, whose arithmetic does not wrap.

use std::ops::{Add, Sub};

use smallvec::SmallVec;

pub type Variable = usize;

/// `constant + factor * variable + ...`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Linear {
    /// Sorted by variable. No factor is zero.
    pub terms: SmallVec<[(Variable, i128); 3]>,
    pub constant: i128,
    /// Some number in it has grown too large, so that it says nothing.
    pub is_lost: bool,
}

/// No number of a form reaches this, so a sum of a few cannot overflow.
const HUGE: u128 = 1 << 120;

pub fn product(a: i128, b: i128) -> Option<i128> {
    let product = match (i64::try_from(a), i64::try_from(b)) {
        (Ok(a), Ok(b)) => i128::from(a) * i128::from(b),
        (Ok(1), _) => b,
        (Ok(-1), _) => -b,
        _ => a.checked_mul(b)?,
    };
    (product.unsigned_abs() < HUGE).then_some(product)
}

impl From<i128> for Linear {
    fn from(constant: i128) -> Self {
        Self { constant, ..Self::default() }
    }
}

impl Linear {
    pub fn variable(variable: Variable) -> Self {
        Self { terms: smallvec::smallvec![(variable, 1)], ..Self::default() }
    }

    pub fn factor_of(&self, variable: Variable) -> i128 {
        self.terms.iter().find(|term| term.0 == variable).map_or(0, |term| term.1)
    }

    /// Adds `factor` times the other.
    pub fn plus(mut self, other: &Self, factor: i128) -> Self {
        let mut is_lost = self.is_lost || other.is_lost;
        let mut add = |sum: i128, number: i128| {
            let sum = product(number, factor).map(|it| it + sum);
            let sum = sum.filter(|it| it.unsigned_abs() < HUGE);
            is_lost |= sum.is_none();
            sum.unwrap_or(0)
        };
        self.constant = add(self.constant, other.constant);
        for &(variable, number) in &other.terms {
            let at = self.terms.partition_point(|term| term.0 < variable);
            match self.terms.get_mut(at).filter(|term| term.0 == variable) {
                Some(term) => term.1 = add(term.1, number),
                None => self.terms.insert(at, (variable, add(0, number))),
            }
        }
        self.terms.retain(|term| term.1 != 0);
        Self { is_lost, ..self }
    }

    pub fn times(&self, factor: i128) -> Self {
        Self::default().plus(self, factor)
    }

    /// Its value if each variable, which comes with its factor, has the one that `of` gives.
    pub fn evaluate(&self, of: impl Fn(Variable, i128) -> i128) -> Option<i128> {
        let mut terms = self.terms.iter();
        let add = |sum: i128, &(it, factor): &_| sum.checked_add(product(factor, of(it, factor))?);
        terms.try_fold(self.constant, add).filter(|_| !self.is_lost)
    }
}

impl Add<i128> for &Linear {
    type Output = Linear;

    fn add(self, constant: i128) -> Linear {
        self.clone().plus(&constant.into(), 1)
    }
}

impl Add for &Linear {
    type Output = Linear;

    fn add(self, other: Self) -> Linear {
        self.clone().plus(other, 1)
    }
}

impl Sub for &Linear {
    type Output = Linear;

    fn sub(self, other: Self) -> Linear {
        self.clone().plus(other, -1)
    }
}

/// Says that a form is at most zero, or is zero.
#[derive(Clone, Debug)]
pub struct Constraint {
    pub form: Linear,
    pub is_equation: bool,
}

pub fn at_most(a: &Linear, b: &Linear) -> Constraint {
    Constraint { form: a - b, is_equation: false }
}

pub fn less(a: &Linear, b: &Linear) -> Constraint {
    at_most(&(a + 1), b)
}

pub fn equal(a: &Linear, b: &Linear) -> Constraint {
    Constraint { form: a - b, is_equation: true }
}

impl Constraint {
    pub fn holds_in(&self, model: &[i128]) -> bool {
        let value = self.form.evaluate(|variable, _| model[variable]);
        value.is_none_or(|value| value == 0 || (value < 0 && !self.is_equation))
    }
}
