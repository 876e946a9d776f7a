//! Polynomial approximations of a function on an interval. Coefficients are in ascending order of power.
//!
//! Each fit is in the variable `t` on [-1, 1], where the monomials up to degree 7 are well enough conditioned, and is
//! then rescaled to the interval.

use std::f64::consts::PI;

use nalgebra::{DMatrix, DVector};
use veilray_evaluation::compute_mean;
use veilray_model::evaluate_polynomial;

const GRID_POINT_COUNT: usize = 2001;
const MAX_EXCHANGE_COUNT: usize = 200;

/// The polynomial with the least maximum error on a Chebyshev grid, by the single-point Remez exchange algorithm
/// (Powell, *Approximation Theory and Methods*, 1981).
///
/// Each iteration solves for the polynomial whose error has equal magnitude and alternating sign on a reference of
/// `degree + 2` points, and then exchanges one of them for the point of maximum error. For `|x|` on [-1, 1] and degree 2
/// it converges to `x^2 + 1/8`, whose error is -1/8 at -1, 0 and 1, and +1/8 at -1/2 and 1/2.
pub fn fit_minimax(function: impl Fn(f64) -> f64, interval: [f64; 2], degree: usize) -> Vec<f64> {
    let last_index = GRID_POINT_COUNT - 1;
    let grid: Vec<_> =
        (0..GRID_POINT_COUNT).map(|index| -(PI * index as f64 / last_index as f64).cos()).collect();
    let values: Vec<_> = grid.iter().map(|&t| function(map_to_interval(t, interval))).collect();
    // The initial reference is asymmetric, because a symmetric one is degenerate for an odd or an even function.
    let mut reference: Vec<_> = (0..degree + 2).map(|index| index * last_index / (degree + 2)).collect();
    let get_sign = |row: usize| if row.is_multiple_of(2) { 1.0 } else { -1.0 };
    let mut best_error = f64::INFINITY;
    let mut best_coefficients = Vec::new();
    for _ in 0..MAX_EXCHANGE_COUNT {
        let get_entry =
            |row, power| if power > degree { get_sign(row) } else { grid[reference[row]].powi(power as i32) };
        let mut coefficients =
            solve_least_squares(degree + 2, degree + 2, get_entry, |row| values[reference[row]]);
        let levelled_error = coefficients.pop().unwrap_or(0.0);
        let errors =
            grid.iter().zip(&values).map(|(&t, value)| value - evaluate_polynomial(&coefficients, t));
        let (peak_index, peak_error) =
            errors.enumerate().max_by(|(_, a), (_, b)| a.abs().total_cmp(&b.abs())).unwrap_or_default();
        if peak_error.abs() < best_error {
            best_error = peak_error.abs();
            best_coefficients = coefficients;
        }
        let Err(insertion_index) = reference.binary_search(&peak_index) else { break };
        // To keep the signs alternating, the peak replaces a neighbour of its own sign, or else the opposite end.
        let has_peak_sign = |&row: &usize| (get_sign(row) * levelled_error >= 0.0) == (peak_error >= 0.0);
        let mut neighbours = insertion_index.saturating_sub(1)..reference.len().min(insertion_index + 1);
        match neighbours.find(has_peak_sign) {
            Some(row) => reference[row] = peak_index,
            None => {
                reference.remove(if insertion_index == 0 { degree + 1 } else { 0 });
                reference.insert(insertion_index.min(degree + 1), peak_index);
            }
        }
    }
    rescale_polynomial(&best_coefficients, interval)
}

/// CryptoDL's approximation of ReLU (Hesamifard, Takabi and Ghasemi, 2017): fits its derivative, the step function, by
/// least squares, and integrates.
///
/// The constant of integration makes the mean error on `samples` zero.
pub fn fit_relu_by_derivative(interval: [f64; 2], degree: usize, samples: &[f64]) -> Vec<f64> {
    let get_point = |row: usize| 2.0 * row as f64 / (GRID_POINT_COUNT - 1) as f64 - 1.0;
    let get_entry = |row, power| get_point(row).powi(power as i32);
    let evaluate_step = |row| f64::from(map_to_interval(get_point(row), interval) > 0.0);
    let derivative = rescale_polynomial(
        &solve_least_squares(GRID_POINT_COUNT, degree, get_entry, evaluate_step),
        interval,
    );
    let terms = derivative.iter().zip(1..).map(|(coefficient, power)| coefficient / f64::from(power));
    let mut integral: Vec<_> = std::iter::once(0.0).chain(terms).collect();
    integral[0] =
        compute_mean(samples.iter().map(|&x| x.max(0.0) - evaluate_polynomial(&integral, x))).unwrap_or(0.0);
    integral
}

fn solve_least_squares(
    row_count: usize,
    column_count: usize,
    get_entry: impl Fn(usize, usize) -> f64,
    get_target: impl Fn(usize) -> f64,
) -> Vec<f64> {
    let targets = DVector::from_fn(row_count, |row, _| get_target(row));
    let solution =
        DMatrix::from_fn(row_count, column_count, get_entry).svd(true, true).solve(&targets, 1e-14);
    solution.expect("both sets of singular vectors were computed").iter().copied().collect()
}

/// Maps `t` from [-1, 1] to `[low, high]`.
fn map_to_interval(t: f64, [low, high]: [f64; 2]) -> f64 {
    (low + high + t * (high - low)) / 2.0
}

/// Substitutes `t = (2x - low - high) / (high - low)`, by Horner's rule on polynomials.
fn rescale_polynomial(coefficients: &[f64], [low, high]: [f64; 2]) -> Vec<f64> {
    let slope = 2.0 / (high - low);
    let offset = -(low + high) / (high - low);
    coefficients.iter().rfold(vec![0.0; coefficients.len()], |sum, &coefficient| {
        let get_shifted_term = |power: usize| if power == 0 { coefficient } else { sum[power - 1] * slope };
        (0..sum.len()).map(|power| sum[power] * offset + get_shifted_term(power)).collect()
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use veilray_evaluation::compute_max_abs_difference;
    use veilray_model::Activation;

    use super::*;

    const ACTIVATIONS: &[Activation] =
        &[Activation::Relu, Activation::Sigmoid, Activation::Tanh, Activation::Gelu, Activation::Silu];

    #[track_caller]
    fn assert_close(actual: &[f64], expected: &[f64]) {
        assert!(compute_max_abs_difference(actual, expected) < 2e-3, "{actual:?} != {expected:?}");
    }

    #[test]
    fn minimax_quadratic_of_abs_matches_the_closed_form() {
        assert_close(&fit_minimax(f64::abs, [-1.0, 1.0], 2), &[0.125, 0.0, 1.0]);
    }

    #[test]
    fn relu_fit_is_the_integral_of_the_legendre_series() {
        // The least-squares line for the step function on [-2, 2] is 1/2 + 3x/8.
        assert_close(&fit_relu_by_derivative([-2.0, 2.0], 2, &[2.0]), &[0.25, 0.5, 3.0 / 16.0]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        /// The equioscillation theorem: a fit is minimax exactly when its error has `degree + 2` alternating peaks.
        #[test]
        fn minimax_errors_equioscillate(
            function in prop::sample::select(ACTIVATIONS),
            low in -9.0..-2.0f64,
            high in 2.0..9.0f64,
            is_symmetric: bool,
            degree in 2..=7usize,
        ) {
            let interval = [if is_symmetric { -high } else { low }, high];
            let coefficients = fit_minimax(|x| function.apply(x), interval, degree);
            let points = (0..=20_000).map(|index| map_to_interval(f64::from(index) / 10_000.0 - 1.0, interval));
            let errors: Vec<_> = points.map(|x| function.apply(x) - evaluate_polynomial(&coefficients, x)).collect();
            let max_error = errors.iter().fold(0.0, |max_error, error| error.abs().max(max_error));
            let peaks = errors.iter().filter(|error| error.abs() > 0.95 * max_error);
            let mut peak_signs: Vec<_> = peaks.map(|&error| error > 0.0).collect();
            peak_signs.dedup();
            prop_assert!(peak_signs.len() >= degree + 2, "{} peaks", peak_signs.len());
        }
    }
}
