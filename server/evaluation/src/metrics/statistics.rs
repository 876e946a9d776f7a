//! Descriptive statistics.

/// Returns the arithmetic mean, or `None` if `values` is empty.
pub fn compute_mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0usize), |(sum, count), value| (sum + value, count + 1));
    (count > 0).then(|| sum / count as f64)
}

/// Returns the value whose rank is nearest to `quantile`. The median of `[1, 2, 3, 4]` is 3.
///
/// # Panics
///
/// If `values` is empty.
pub(crate) fn compute_quantile(values: impl Iterator<Item = f64>, quantile: f64) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * quantile).round() as usize]
}
