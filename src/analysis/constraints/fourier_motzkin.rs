//! Fourier-Motzkin elimination, with bounds rounded to integers. A refutation is always right. A
//! model is a good guess: it may miss a constraint that only fractions satisfy.

use super::linear::{Constraint, Linear, Variable};
use crate::ir::Limit;

/// Each elimination may square the number of rows. Further ones are left out.
const ROWS: Limit = Limit::new("constraints", 96);

/// The assumptions that something rests on, one bit for each.
pub type Reasons = u128;

#[derive(Clone, Debug)]
pub struct Row {
    pub constraint: Constraint,
    pub reasons: Reasons,
}

/// The least and the greatest value of a variable.
pub type Bounds = [(i128, Reasons); 2];

/// A value for each variable, or why there is none. `work` counts the rows that are made.
pub fn solve(bounds: &[Bounds], rows: &[Row], work: &mut usize) -> Result<Vec<i128>, Reasons> {
    let mut system = System { bounds: bounds.into(), rows: Vec::with_capacity(rows.len()), work };
    rows.iter().try_for_each(|row| system.add(row.clone()))?;
    let mut stages = Vec::new();
    while let Some((variable, equation)) = system.easiest() {
        stages.push((variable, system.eliminate(variable, equation)?));
    }
    // Values that differ from each other satisfy most tests for inequality by themselves.
    let pick =
        |variable: Variable, low: i128, high: i128| (5 + 3 * variable as i128).min(high).max(low);
    let bounds = system.bounds;
    let mut model: Vec<i128> =
        (0..).zip(&bounds).map(|(at, it)| pick(at, it[0].0, it[1].0)).collect();
    for (variable, rows) in stages.into_iter().rev() {
        let [mut low, mut high] = bounds[variable].map(|bound| bound.0);
        model[variable] = 0;
        for Row { constraint: Constraint { form, is_equation }, .. } in rows {
            let (factor, rest) = (form.factor_of(variable), form.evaluate(|it, _| model[it]));
            match rest {
                Some(rest) if is_equation => (low, high) = (-rest * factor, -rest * factor),
                Some(rest) if factor > 0 => high = high.min(floor(-rest, factor)),
                Some(rest) => low = low.max(-floor(-rest, -factor)),
                None => {}
            }
        }
        model[variable] = pick(variable, low, high);
    }
    Ok(model)
}

/// Division of 128 bits is slow, and most divisors are 1.
fn floor(dividend: i128, divisor: i128) -> i128 {
    match divisor.count_ones() {
        1 => dividend >> divisor.trailing_zeros(),
        _ => dividend.div_euclid(divisor),
    }
}

fn gcd(a: i128, b: i128) -> i128 {
    if b == 0 || a == 1 { a } else { gcd(b, a % b) }
}

struct System<'a> {
    bounds: Vec<Bounds>,
    /// Each has two variables or more, and an equation has one with the factor 1 or -1.
    rows: Vec<Row>,
    work: &'a mut usize,
}

impl System<'_> {
    fn add(&mut self, mut row: Row) -> Result<(), Reasons> {
        *self.work += 1;
        let Constraint { form, is_equation } = &mut row.constraint;
        if form.is_lost {
            return Ok(());
        }
        let divisor = form.terms.iter().map(|term| term.1.abs()).reduce(gcd).unwrap_or(1);
        if divisor > 1 {
            if *is_equation && form.constant % divisor != 0 {
                return Err(row.reasons);
            }
            form.terms.iter_mut().for_each(|term| term.1 = floor(term.1, divisor));
            form.constant = -floor(-form.constant, divisor);
        }
        if *is_equation {
            if form.terms.len() > 1 && form.terms.iter().any(|term| term.1.abs() == 1) {
                self.rows.push(row);
                return Ok(());
            }
            let halves =
                [form.clone(), form.times(-1)].map(|form| Constraint { form, is_equation: false });
            return halves
                .into_iter()
                .try_for_each(|constraint| self.add(Row { constraint, ..row }));
        }
        let bound =
            |variable: Variable, factor: i128| self.bounds[variable][usize::from(factor < 0)];
        if form.evaluate(|it, factor| bound(it, factor).0).is_some_and(|least| least > 0) {
            return Err(form.terms.iter().fold(row.reasons, |all, it| all | bound(it.0, it.1).1));
        }
        if form.evaluate(|it, factor| bound(it, -factor).0).is_some_and(|most| most <= 0) {
            return Ok(());
        }
        if let [(variable, factor)] = form.terms[..] {
            self.bounds[variable][usize::from(factor > 0)] = (-form.constant * factor, row.reasons);
            return Ok(());
        }
        let is_parallel =
            |it: &Row| !it.constraint.is_equation && it.constraint.form.terms == form.terms;
        match self.rows.iter().position(is_parallel) {
            Some(at) if self.rows[at].constraint.form.constant < form.constant => {
                self.rows[at] = row
            }
            None if ROWS.allows(self.rows.len() + 1) => self.rows.push(row),
            _ => {}
        }
        Ok(())
    }

    /// The variable to eliminate next, with the row of an equation that gives its value. Factors other
    /// than 1 come last, since rounding is worth most among them.
    fn easiest(&self) -> Option<(Variable, Option<usize>)> {
        if let Some(at) = self.rows.iter().rposition(|row| row.constraint.is_equation) {
            let unit =
                self.rows[at].constraint.form.terms.iter().rfind(|term| term.1.abs() == 1)?;
            return Some((unit.0, Some(at)));
        }
        let mut counts: smallvec::SmallVec<[[u16; 3]; 64]> =
            smallvec::smallvec![[0; 3]; self.bounds.len()];
        for &(variable, factor) in self.rows.iter().flat_map(|row| &row.constraint.form.terms) {
            counts[variable][usize::from(factor > 0)] += 1;
            counts[variable][2] |= u16::from(factor.abs() > 1);
        }
        let used = (0..counts.len()).filter(|&it| counts[it] != [0; 3]);
        Some((used.min_by_key(|&it| (counts[it][2], counts[it][0] * counts[it][1]))?, None))
    }

    /// Returns the rows that tell its value once the others have theirs.
    fn eliminate(
        &mut self,
        variable: Variable,
        equation: Option<usize>,
    ) -> Result<Vec<Row>, Reasons> {
        let equation = equation.map(|at| self.rows.swap_remove(at));
        let factor = |row: &Row| row.constraint.form.factor_of(variable);
        let mut rows: Vec<Row> = self.rows.extract_if(.., |row| factor(row) != 0).collect();
        let count = rows.len();
        for (sign, (bound, reasons)) in [-1, 1].into_iter().zip(self.bounds[variable]) {
            let form = Linear::from(-sign * bound).plus(&Linear::variable(variable), sign);
            rows.push(Row { constraint: Constraint { form, is_equation: false }, reasons });
        }
        if let Some(equation) = equation {
            for row in rows {
                let (times, is_equation) =
                    (-factor(&row) * factor(&equation), row.constraint.is_equation);
                let form = row.constraint.form.plus(&equation.constraint.form, times);
                let reasons = row.reasons | equation.reasons;
                self.add(Row { constraint: Constraint { form, is_equation }, reasons })?;
            }
            return Ok(vec![equation]);
        }
        for upper in rows.iter().filter(|row| factor(row) > 0) {
            for lower in rows.iter().filter(|row| factor(row) < 0) {
                let form = upper.constraint.form.times(-factor(lower));
                let form = form.plus(&lower.constraint.form, factor(upper));
                let reasons = upper.reasons | lower.reasons;
                self.add(Row { constraint: Constraint { form, is_equation: false }, reasons })?;
            }
        }
        rows.truncate(count);
        Ok(rows)
    }
}
