//! How well two lists of numbers agree.

use nalgebra::DVector;

/// From zero; equal numbers share the mean of their places.
fn ranks(numbers: &[f64]) -> DVector<f64> {
    let mut order: Vec<usize> = (0..numbers.len()).collect();
    order.sort_by(|&a, &b| numbers[a].total_cmp(&numbers[b]));
    let (mut ranks, mut start) = (DVector::zeros(numbers.len()), 0);
    for run in order.chunk_by(|&a, &b| numbers[a] == numbers[b]) {
        run.iter().for_each(|&index| ranks[index] = start as f64 + (run.len() - 1) as f64 / 2.0);
        start += run.len();
    }
    ranks
}

/// Spearman's. `None` if either side does not vary.
pub fn rank_correlation(pairs: &[[f64; 2]]) -> Option<f64> {
    let [a, b] = [0, 1].map(|side| {
        let ranks = ranks(&pairs.iter().map(|pair| pair[side]).collect::<Vec<_>>());
        ranks.add_scalar(-ranks.mean())
    });
    Some(a.dot(&b) / (a.norm() * b.norm())).filter(|it| it.is_finite())
}

pub fn median(mut numbers: Vec<f64>) -> Option<f64> {
    numbers.sort_by(f64::total_cmp);
    Some((numbers.get(numbers.len() / 2)? + numbers[(numbers.len() - 1) / 2]) / 2.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rank_correlation_sees_order_alone_and_shares_ties() {
        let close = |pairs: &[[f64; 2]], wanted: f64| {
            (rank_correlation(pairs).unwrap() - wanted).abs() < 1e-9
        };
        assert!(close(&[[1.0, 1.0], [2.0, 10.0], [3.0, 1000.0]], 1.0));
        assert!(close(&[[1.0, 5.0], [2.0, 4.0], [3.0, -9.0]], -1.0));
        assert!(close(&[[1.0, 0.0], [2.0, 0.0], [3.0, 1.0]], 0.75_f64.sqrt()));
        assert_eq!(rank_correlation(&[[1.0, 2.0], [3.0, 2.0]]), None);
        assert_eq!(rank_correlation(&[]), None);
    }
}
