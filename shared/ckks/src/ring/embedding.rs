//! The canonical embedding: slot `j` is the polynomial's value at `zeta^(5^j)`, for a primitive root of unity `zeta`.

use std::f64::consts::TAU;

use num_complex::Complex64;
use zeroize::Zeroizing;

use super::ntt::{SLOT_GENERATOR, bit_reverse};

/// The FFT over the orbit of 5, between slots and polynomial coefficients.
pub(crate) struct Embedding {
    /// The twiddles of the butterflies that are `half` apart start at index `half`.
    twiddles: Vec<Complex64>,
}

impl Embedding {
    pub fn new(slot_count: usize) -> Self {
        let mut twiddles = vec![Complex64::ONE];
        for half in (0..slot_count.ilog2()).map(|stage| 1 << stage) {
            let order = 8 * half;
            let exponents = std::iter::successors(Some(1), |power| Some(power * SLOT_GENERATOR % order));
            twiddles
                .extend(exponents.take(half).map(|power| Complex64::cis(TAU * power as f64 / order as f64)));
        }
        Self { twiddles }
    }

    /// The `2 n` coefficients of the polynomial with these `n` slots.
    pub fn interpolate(&self, values: &[f64]) -> Zeroizing<Vec<f64>> {
        let count = values.len();
        let mut points: Vec<_> = values.iter().map(|&value| Complex64::from(value / count as f64)).collect();
        for stage in (0..count.ilog2()).rev() {
            self.apply_butterflies(&mut points, 1 << stage, |a, b, twiddle| {
                (a + b, (a - b) * twiddle.conj())
            });
        }
        let ordered = (0..count).map(|index| points[bit_reverse(index, count)]);
        Zeroizing::new(ordered.clone().map(|point| point.re).chain(ordered.map(|point| point.im)).collect())
    }

    /// The real parts of the `n` slots of the polynomial with these `2 n` coefficients.
    pub fn evaluate(&self, coefficients: &[f64]) -> Zeroizing<Vec<f64>> {
        let count = coefficients.len() / 2;
        let point = |index: usize| Complex64::new(coefficients[index], coefficients[count + index]);
        let mut points: Vec<_> = (0..count).map(|index| point(bit_reverse(index, count))).collect();
        for stage in 0..count.ilog2() {
            self.apply_butterflies(&mut points, 1 << stage, |a, b, twiddle| {
                (a + b * twiddle, a - b * twiddle)
            });
        }
        let slots = Zeroizing::new(points.iter().map(|point| point.re).collect());
        zeroize::Zeroize::zeroize(bytemuck::cast_slice_mut::<_, f64>(&mut points));
        slots
    }

    fn apply_butterflies(
        &self,
        points: &mut [Complex64],
        half: usize,
        butterfly: impl Fn(Complex64, Complex64, Complex64) -> (Complex64, Complex64),
    ) {
        for block in points.chunks_exact_mut(2 * half) {
            let (left, right) = block.split_at_mut(half);
            for ((a, b), &twiddle) in left.iter_mut().zip(right).zip(&self.twiddles[half..]) {
                (*a, *b) = butterfly(*a, *b, twiddle);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn slots_are_the_polynomials_values_on_the_orbit_of_five(
            values in (0..6).prop_flat_map(|bits| prop::collection::vec(-100.0..100.0, 1usize << bits)),
        ) {
            let embedding = Embedding::new(32);
            let coefficients = embedding.interpolate(&values);
            let order = 4 * values.len();
            let mut exponent = 1;
            for (&value, &decoded) in values.iter().zip(embedding.evaluate(&coefficients).iter()) {
                let at_root: Complex64 = (coefficients.iter().enumerate())
                    .map(|(power, c)| c * Complex64::cis(TAU * (power * exponent) as f64 / order as f64))
                    .sum();
                prop_assert!((at_root - value).norm() < 1e-9 && (decoded - value).abs() < 1e-9);
                exponent = exponent * 5 % order;
            }
        }
    }
}
