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

/// Between two marks, as a share of the axis.
const LEAST_GAP: f64 = 0.085;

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
            return Self::of_powers(low, high);
        }
        let least = ((high - low) / MAX_STEPS).max(f64::from(scale == Scale::Count));
        let power = 10f64.powf(least.log10().floor());
        let step = [1.0, 2.0, 5.0].map(|it| it * power).into_iter().find(|&step| step >= least);
        let step = step.unwrap_or(10.0 * power);
        let (first, last) = ((low / step).floor() as i64, (high / step).ceil() as i64);
        let marks = (first..=last).map(|at| (at as f64 * step * 1e9).round() / 1e9).collect();
        Self { scale, low: first as f64 * step, high: last as f64 * step, marks }
    }

    /// It ends at round numbers beyond these, and has as many such marks as there is room for.
    fn of_powers(low: f64, high: f64) -> Self {
        let multiples = |digit: f64| {
            (0..19).flat_map(move |power| [-digit, digit].map(|it| it * 10f64.powi(power)))
        };
        let round = || [0.0].into_iter().chain([1.0, 5.0, 2.0].into_iter().flat_map(multiples));
        let low = round().filter(|&at| at <= low).reduce(f64::max).unwrap_or(low);
        let high = round().filter(|&at| at >= high).reduce(f64::min).unwrap_or(high);
        let mut axis = Self { scale: Scale::Powers, low, high, marks: Vec::new() };
        for at in round().filter(|at| (low..=high).contains(at)) {
            if axis.marks.iter().all(|&mark| (axis.place(mark) - axis.place(at)).abs() >= LEAST_GAP)
            {
                axis.marks.push(at);
            }
        }
        axis.marks.sort_by(f64::total_cmp);
        axis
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
        assert_eq!(marks(Scale::Powers, &[-3.0, 40.0]), [-5.0, -1.0, 0.0, 1.0, 10.0, 50.0]);
        assert_eq!(
            marks(Scale::Powers, &[-900.0, 700.0]),
            [-1e3, -100.0, -10.0, -1.0, 0.0, 1.0, 10.0, 100.0, 1e3]
        );
    }
}
