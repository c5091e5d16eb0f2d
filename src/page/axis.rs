//! Where numbers go along one side of a plot, and which are marked.

use itertools::Itertools;

/// How an axis spreads its numbers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scale {
    /// Evenly, over the numbers that there are.
    Even,
    /// Evenly, with zero in view and only whole numbers marked.
    Count,
    /// Evenly near zero and by powers of ten beyond, on both sides.
    Powers,
}

/// An even axis has at most this many steps between its marks.
const MAX_STEPS: f64 = 6.0;

pub struct Axis {
    scale: Scale,
    low: f64,
    high: f64,
    pub marks: Vec<f64>,
}

impl Axis {
    pub fn over(scale: Scale, numbers: impl Iterator<Item = f64>) -> Self {
        let zero = (scale == Scale::Count).then_some(0.0);
        let (low, high) = match numbers.chain(zero).minmax().into_option().unwrap_or_default() {
            (low, high) if low == high => (low - f64::from(zero.is_none()), high + 1.0),
            ends => ends,
        };
        if scale == Scale::Powers {
            let powers = (0..19).flat_map(|power| [-1.0, 1.0].map(|sign| sign * 10f64.powi(power)));
            let marks = powers.chain([0.0]).filter(|at| (low..=high).contains(at)).collect();
            return Self { scale, low, high, marks };
        }
        let least = ((high - low) / MAX_STEPS).max(f64::from(scale == Scale::Count));
        let power = 10f64.powf(least.log10().floor());
        let step = [1.0, 2.0, 5.0].map(|it| it * power).into_iter().find(|&step| step >= least);
        let step = step.unwrap_or(10.0 * power);
        let (first, last) = ((low / step).floor() as i64, (high / step).ceil() as i64);
        let marks = (first..=last).map(|at| (at as f64 * step * 1e9).round() / 1e9).collect();
        Self { scale, low: first as f64 * step, high: last as f64 * step, marks }
    }

    /// From zero at the low end to one at the high end.
    pub fn place(&self, number: f64) -> f64 {
        let spread = |at: f64| if self.scale == Scale::Powers { (2.0 * at).asinh() } else { at };
        (spread(number) - spread(self.low)) / (spread(self.high) - spread(self.low))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_are_round_and_cover_the_numbers() {
        let marks = |scale, numbers: &[f64]| Axis::over(scale, numbers.iter().copied()).marks;
        assert_eq!(marks(Scale::Even, &[-0.31, 0.08]), [-0.4, -0.3, -0.2, -0.1, 0.0, 0.1]);
        assert_eq!(marks(Scale::Count, &[2.0]), [0.0, 1.0, 2.0]);
        assert_eq!(marks(Scale::Count, &[]), [0.0, 1.0]);
        assert_eq!(marks(Scale::Powers, &[-3.0, 40.0]), [-1.0, 1.0, 10.0, 0.0]);
    }
}
