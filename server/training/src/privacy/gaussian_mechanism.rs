//! The Gaussian mechanism, for sums, counts and means over privacy units.

use rand::rngs::ChaCha20Rng;
use rand::{CryptoRng, RngExt, SeedableRng};
use rand_distr::StandardNormal;
use veilray_ckks::SecretSeed;

use crate::error::Error;

/// A mean's divisor is at least this many standard deviations of its noise, so the mean of few units tends to zero.
const MIN_COUNT_STD_DEVS: f64 = 5.0;

/// The budget for one noisy query. Each query consumes it and it is not `Clone`, so it cannot be spent twice.
pub(crate) struct GaussianMechanism {
    noise_multiplier: f64,
}

impl GaussianMechanism {
    pub(super) fn new(noise_multiplier: f64) -> Self {
        Self { noise_multiplier }
    }

    /// The standard deviation of the noise, divided by the L2 sensitivity.
    pub fn noise_multiplier(&self) -> f64 {
        self.noise_multiplier
    }

    /// Divides the budget in proportion to `weights`.
    ///
    /// Gaussian mechanisms compose by adding their inverse variances (Dong, Roth and Su, 2022). So weights of 3 and 1
    /// split a noise multiplier of 1 into `sqrt(4/3)` and 2.
    pub fn split_by_weights<const COUNT: usize>(self, weights: [f64; COUNT]) -> [Self; COUNT] {
        let total_weight: f64 = weights.iter().sum();
        weights.map(|weight| Self::new(self.noise_multiplier * (total_weight / weight).sqrt()))
    }

    pub fn split_evenly(self, part_count: usize) -> impl Iterator<Item = Self> {
        (0..part_count).map(move |_| Self::new(self.noise_multiplier * (part_count as f64).sqrt()))
    }

    /// Returns the noisy sum of one vector per unit, each clipped to `max_norm`.
    pub fn release_sum(
        self,
        dimension: usize,
        max_norm: f32,
        unit_vectors: impl Iterator<Item = Vec<f32>>,
    ) -> Result<Vec<f32>, Error> {
        let mut sum = vec![0.0; dimension];
        for vector in unit_vectors {
            accumulate_vector(&mut sum, &clip_and_scale(vector, max_norm, 1.0));
        }
        Ok(add_gaussian_noise(&sum, self.noise_multiplier * f64::from(max_norm), &mut create_secret_rng()?))
    }

    pub fn release_count(self, unit_count: usize) -> Result<f32, Error> {
        Ok(self.release_sum(1, 1.0, std::iter::repeat_n(vec![1.0], unit_count))?[0])
    }

    /// Returns a noisy sum divided by a noisy count of the units.
    pub fn release_mean(
        self,
        dimension: usize,
        max_norm: f32,
        unit_vectors: impl Iterator<Item = Vec<f32>>,
    ) -> Result<Vec<f32>, Error> {
        let [sum_mechanism, count_mechanism] = self.split_by_weights([4.0, 1.0]);
        let mut unit_count = 0;
        let sum =
            sum_mechanism.release_sum(dimension, max_norm, unit_vectors.inspect(|_| unit_count += 1))?;
        let min_divisor = (MIN_COUNT_STD_DEVS * count_mechanism.noise_multiplier) as f32;
        let divisor = count_mechanism.release_count(unit_count)?.max(min_divisor);
        Ok(sum.iter().map(|value| value / divisor).collect())
    }
}

/// Returns a generator seeded by the operating system. Anyone who knew its seed could subtract the noise, so it never
/// depends on the run's seed.
pub(crate) fn create_secret_rng() -> Result<ChaCha20Rng, Error> {
    let seed = SecretSeed::generate().map_err(veilray_client::Error::from)?;
    Ok(ChaCha20Rng::from_seed(*seed.expose_bytes()))
}

/// Adds noise in double precision and rounds to single, which discards the low-order bits that can distinguish
/// neighbouring inputs (Mironov, 2012).
pub(crate) fn add_gaussian_noise(values: &[f64], std_dev: f64, rng: &mut impl CryptoRng) -> Vec<f32> {
    values.iter().map(|value| (value + std_dev * rng.sample::<f64, _>(StandardNormal)) as f32).collect()
}

/// Clips `vector` to an L2 norm of `max_norm`, and multiplies it by `weight`, which must be at most 1.
///
/// A vector whose norm is not finite becomes zero, because no noise would hide it.
pub(crate) fn clip_and_scale(mut vector: Vec<f32>, max_norm: f32, weight: f32) -> Vec<f32> {
    let norm = ndarray::aview1(&vector).dot(&ndarray::aview1(&vector)).sqrt();
    if norm.is_finite() {
        let factor = weight * (max_norm / norm).min(1.0);
        vector.iter_mut().for_each(|value| *value *= factor);
    } else {
        vector.fill(0.0);
    }
    vector
}

/// Adds `vector` to `sum` in double precision.
pub(crate) fn accumulate_vector(sum: &mut [f64], vector: &[f32]) {
    sum.iter_mut().zip(vector).for_each(|(sum, &value)| *sum += f64::from(value));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum_with_negligible_noise(unit_vectors: &[[f32; 2]]) -> Vec<f32> {
        let sum = GaussianMechanism::new(1e-6).release_sum(2, 5.0, unit_vectors.iter().map(Vec::from));
        sum.unwrap().iter().map(|value| (value * 100.0).round() / 100.0).collect()
    }

    #[test]
    fn sum_clips_each_unit_to_the_max_norm() {
        assert_eq!(sum_with_negligible_noise(&[[300.0, 400.0], [0.5, 0.0]]), [3.5, 4.0]);
    }

    #[test]
    fn sum_ignores_units_whose_norm_is_not_finite() {
        assert_eq!(sum_with_negligible_noise(&[[f32::NAN, 1.0], [f32::MAX, 0.0], [0.5, 0.0]]), [0.5, 0.0]);
    }

    #[test]
    fn quarter_of_the_budget_doubles_the_noise() {
        let [_, mechanism] = GaussianMechanism::new(0.001).split_by_weights([3.0, 1.0]);
        let noise = mechanism.release_sum(40_000, 5.0, std::iter::empty()).unwrap();
        let std_dev = (noise.iter().map(|value| value * value).sum::<f32>() / noise.len() as f32).sqrt();
        assert!((std_dev / (2.0 * 0.001 * 5.0) - 1.0).abs() < 0.03, "{std_dev}");
    }
}
