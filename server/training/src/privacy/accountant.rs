//! A privacy loss distribution (PLD) accountant for Poisson-subsampled Gaussian mechanisms.
//!
//! Each step's PLD is discretised pessimistically by "Connect the Dots" (Doroshenko et al., 2022), and steps are
//! composed by FFT (Koskela, Jälkö and Honkela, 2020). Neighbouring data sets differ by adding or removing one unit.

use std::f64::consts::SQRT_2;

use realfft::RealFftPlanner;
use realfft::num_complex::Complex64;

const GRID_SIZE: usize = 1 << 16;
/// The fraction of delta that is reserved for each tail outside the grid.
const TAIL_FRACTION: f64 = 1e-3;
/// The Rényi orders at which those tails are bounded.
const RENYI_ORDERS: [u32; 14] = [2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128, 256, 1024, 4096];

/// A sequence of Gaussian mechanisms, each on a Poisson sample of the privacy units.
#[derive(Debug, Clone, Copy)]
pub struct SubsampledGaussian {
    /// The probability that a step samples a given unit.
    pub sample_rate: f64,
    /// The standard deviation of the noise, divided by the L2 sensitivity.
    pub noise_multiplier: f64,
    /// The number of steps.
    pub step_count: u32,
}

/// Returns an upper bound on the epsilon of the composition of `mechanisms` at `delta`.
///
/// ```
/// use veilray_training::{SubsampledGaussian, compute_epsilon};
///
/// // Without subsampling, 100 steps at a noise multiplier of 10 compose to one step at 1.
/// let mechanism = SubsampledGaussian { sample_rate: 1.0, noise_multiplier: 10.0, step_count: 100 };
/// assert!((compute_epsilon(&[mechanism], 1e-5) - 4.38).abs() < 0.01);
/// ```
pub fn compute_epsilon(mechanisms: &[SubsampledGaussian], delta: f64) -> f64 {
    let loss = ComposedPrivacyLoss::new(mechanisms, delta);
    bisect(1e-6, loss.max_loss, |epsilon| loss.compute_delta(epsilon) <= delta).unwrap_or(loss.max_loss)
}

pub(super) fn satisfies_budget(mechanisms: &[SubsampledGaussian], epsilon: f64, delta: f64) -> bool {
    ComposedPrivacyLoss::new(mechanisms, delta).compute_delta(epsilon) <= delta
}

/// Returns the smallest value in `low..=high` that satisfies the monotonic `predicate`, rounded up by at most 0.05%.
pub(super) fn bisect(mut low: f64, mut high: f64, predicate: impl Fn(f64) -> bool) -> Option<f64> {
    if !predicate(high) {
        return None;
    }
    while high > 1.0005 * low {
        let midpoint = (low * high).sqrt();
        if predicate(midpoint) {
            high = midpoint;
        } else {
            low = midpoint;
        }
    }
    Some(high)
}

/// Returns the exact delta of one Gaussian mechanism: the analytic Gaussian mechanism (Balle and Wang, 2018).
pub(super) fn compute_gaussian_delta(noise_multiplier: f64, epsilon: f64) -> f64 {
    let compute_normal_tail = |x: f64| libm::erfc(x / SQRT_2) / 2.0;
    let shifted_tail = compute_normal_tail(epsilon * noise_multiplier - 0.5 / noise_multiplier);
    let centred_tail = compute_normal_tail(epsilon * noise_multiplier + 0.5 / noise_multiplier);
    (shifted_tail - (epsilon + centred_tail.ln()).exp()).max(0.0)
}

/// How the neighbouring data set differs.
#[derive(Clone, Copy)]
enum Adjacency {
    Remove,
    Add,
}

/// A PLD on a grid of `GRID_SIZE` losses from `-max_loss` to `max_loss`.
struct DiscretePld {
    /// In FFT order: the losses from 0 up, and then the negative ones.
    probabilities: Vec<f64>,
    /// The probability of a loss outside the grid, which counts as infinite.
    infinity_mass: f64,
}

/// The PLD of a whole run, under each adjacency.
struct ComposedPrivacyLoss {
    max_loss: f64,
    remove_pld: DiscretePld,
    add_pld: DiscretePld,
}

impl ComposedPrivacyLoss {
    fn new(mechanisms: &[SubsampledGaussian], delta: f64) -> Self {
        let tail_mass = TAIL_FRACTION * delta;
        // A Chernoff bound: the loss exceeds it with probability at most `tail_mass`.
        let compute_loss_bound = |order: u32| {
            let log_moments = mechanisms
                .iter()
                .map(|mechanism| f64::from(mechanism.step_count) * mechanism.compute_log_moment(order));
            (log_moments.sum::<f64>() - tail_mass.ln()) / f64::from(order - 1)
        };
        let max_loss = RENYI_ORDERS.map(compute_loss_bound).into_iter().fold(f64::INFINITY, f64::min);
        let (remove_pld, add_pld) = rayon::join(
            || DiscretePld::compose_steps(mechanisms, Adjacency::Remove, max_loss, tail_mass),
            || DiscretePld::compose_steps(mechanisms, Adjacency::Add, max_loss, tail_mass),
        );
        Self { max_loss, remove_pld, add_pld }
    }

    fn compute_delta(&self, epsilon: f64) -> f64 {
        // `total_cmp` orders a positive NaN above every number, so a NaN cannot pass for a small delta.
        let remove_delta = self.remove_pld.compute_delta(epsilon, self.max_loss).abs();
        let add_delta = self.add_pld.compute_delta(epsilon, self.max_loss).abs();
        std::cmp::max_by(remove_delta, add_delta, f64::total_cmp)
    }
}

impl DiscretePld {
    /// Convolves the PLDs of all steps, by multiplying their spectra.
    fn compose_steps(
        mechanisms: &[SubsampledGaussian],
        adjacency: Adjacency,
        max_loss: f64,
        tail_mass: f64,
    ) -> Self {
        let mut planner = RealFftPlanner::new();
        let forward_fft = planner.plan_fft_forward(GRID_SIZE);
        let mut spectrum = vec![Complex64::ONE; GRID_SIZE / 2 + 1];
        let mut infinity_mass = 2.0 * tail_mass;
        for mechanism in mechanisms {
            let mut step_pld = mechanism.discretise_step_pld(adjacency, max_loss);
            let mut step_spectrum = forward_fft.make_output_vec();
            forward_fft.process(&mut step_pld.probabilities, &mut step_spectrum).expect("the lengths match");
            for (product, factor) in spectrum.iter_mut().zip(step_spectrum) {
                *product *= factor.powu(mechanism.step_count);
            }
            infinity_mass += f64::from(mechanism.step_count) * step_pld.infinity_mass;
        }
        let mut probabilities = vec![0.0; GRID_SIZE];
        let inverse_fft = planner.plan_fft_inverse(GRID_SIZE);
        inverse_fft.process(&mut spectrum, &mut probabilities).expect("the DC and Nyquist terms are real");
        probabilities.iter_mut().for_each(|probability| *probability /= GRID_SIZE as f64);
        Self { probabilities, infinity_mass }
    }

    /// Returns the hockey-stick divergence, `E[max(0, 1 - exp(epsilon - loss))]`, for an `epsilon` of 0 or more.
    fn compute_delta(&self, epsilon: f64, max_loss: f64) -> f64 {
        let compute_term = |(index, probability): (usize, &f64)| {
            let loss = 2.0 * max_loss * index as f64 / GRID_SIZE as f64;
            -probability * (epsilon - loss).min(0.0).exp_m1()
        };
        self.infinity_mass
            + self.probabilities[..GRID_SIZE / 2].iter().enumerate().map(compute_term).sum::<f64>()
    }
}

impl SubsampledGaussian {
    /// One Gaussian mechanism on all units.
    pub(super) fn without_subsampling(noise_multiplier: f64) -> Self {
        Self { sample_rate: 1.0, noise_multiplier, step_count: 1 }
    }

    /// Returns one step's delta. Subsampling makes the output a mixture of the shifted and the centred Gaussian.
    fn compute_step_delta(self, adjacency: Adjacency, epsilon: f64) -> f64 {
        let exp_epsilon = epsilon.exp();
        let exclusion_rate = 1.0 - self.sample_rate;
        // Returns the integral of `max(0, p_weight * P - q_weight * Q)` for the two Gaussians P and Q.
        let compute_mixture_delta = |p_weight: f64, q_weight: f64| {
            if p_weight > 0.0 && q_weight > 0.0 {
                p_weight * compute_gaussian_delta(self.noise_multiplier, (q_weight / p_weight).ln())
            } else {
                (1.0 - exp_epsilon).max(0.0)
            }
        };
        match adjacency {
            Adjacency::Remove => compute_mixture_delta(self.sample_rate, exp_epsilon - exclusion_rate),
            Adjacency::Add => {
                compute_mixture_delta(1.0 - exp_epsilon * exclusion_rate, exp_epsilon * self.sample_rate)
            }
        }
    }

    /// Returns the PLD whose delta equals one step's at every grid point.
    ///
    /// Between grid points that delta is linear in `exp(epsilon)`, and each probability is a change in its slope.
    fn discretise_step_pld(self, adjacency: Adjacency, max_loss: f64) -> DiscretePld {
        let spacing = 2.0 * max_loss / GRID_SIZE as f64;
        let deltas: Vec<_> = (0..GRID_SIZE)
            .map(|index| self.compute_step_delta(adjacency, spacing * index as f64 - max_loss))
            .collect();
        let growth_rate = spacing.exp_m1();
        let get_decrease = |index: usize| deltas.get(index + 1).map_or(0.0, |next| deltas[index] - next);
        let compute_probability = |index: usize| match index {
            0 => 1.0 - deltas[0] - get_decrease(0) / growth_rate,
            _ => (get_decrease(index - 1) * (1.0 + growth_rate) - get_decrease(index)) / growth_rate,
        };
        let mut probabilities: Vec<_> = (0..GRID_SIZE).map(compute_probability).collect();
        probabilities.rotate_left(GRID_SIZE / 2);
        DiscretePld { probabilities, infinity_mass: deltas[GRID_SIZE - 1] }
    }

    /// Returns `order - 1` times one step's Rényi divergence, by the binomial expansion of Mironov, Talwar and Zhang
    /// (2019).
    fn compute_log_moment(self, order: u32) -> f64 {
        let compute_log_term = |index: u32| {
            let included_count = f64::from(index);
            let excluded_count = f64::from(order - index);
            let log_binomial = libm::lgamma(f64::from(order) + 1.0)
                - libm::lgamma(included_count + 1.0)
                - libm::lgamma(excluded_count + 1.0);
            let log_exclusion =
                if index == order { 0.0 } else { excluded_count * (-self.sample_rate).ln_1p() };
            log_binomial
                + included_count * self.sample_rate.ln()
                + log_exclusion
                + included_count * (included_count - 1.0) / (2.0 * self.noise_multiplier.powi(2))
        };
        let log_terms: Vec<_> = (0..=order).map(compute_log_term).collect();
        let max_term = log_terms.iter().copied().fold(f64::MIN, f64::max);
        max_term + log_terms.iter().map(|term| (term - max_term).exp()).sum::<f64>().ln()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn epsilon_is_within_two_percent_of_opacus() {
        type ReferenceCase = (Vec<(f64, f64, u32)>, f64, f64);
        let cases: Vec<ReferenceCase> =
            serde_json::from_str(include_str!("../../../../e2e/opacus/epsilons.json")).unwrap();
        assert!(cases.len() >= 50);
        for (history, delta, expected) in cases {
            let mechanisms: Vec<_> = history
                .iter()
                .map(|&(noise_multiplier, sample_rate, step_count)| SubsampledGaussian {
                    sample_rate,
                    noise_multiplier,
                    step_count,
                })
                .collect();
            let actual = compute_epsilon(&mechanisms, delta);
            assert!((actual / expected - 1.0).abs() < 0.02, "{history:?} at {delta}: {actual} != {expected}");
        }
    }

    #[test]
    fn epsilon_without_subsampling_is_a_tight_upper_bound_on_the_analytic_value() {
        for (noise_multiplier, step_count, delta) in
            [(0.4, 1, 1e-5), (20.0, 400, 1e-10), (300.0, 10_000, 1e-3)]
        {
            let mechanism = SubsampledGaussian { sample_rate: 1.0, noise_multiplier, step_count };
            let epsilon = compute_epsilon(&[mechanism], delta);
            let composed_multiplier = noise_multiplier / f64::from(step_count).sqrt();
            assert!(compute_gaussian_delta(composed_multiplier, epsilon) <= delta, "{mechanism:?}");
            assert!(compute_gaussian_delta(composed_multiplier, 0.995 * epsilon) > delta, "{mechanism:?}");
        }
    }
}
