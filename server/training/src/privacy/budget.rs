//! A privacy budget, and its allocation among a run's mechanisms.

use veilray_datasets::Dataset;
use veilray_protocol::{PrivacyGuarantee, PrivacyUnit};

use super::accountant::{SubsampledGaussian, bisect, compute_gaussian_delta, satisfies_budget};
use super::gaussian_mechanism::GaussianMechanism;
use super::unit::select_unit;
use crate::error::{Error, PrivacyError};

const MAX_EPSILON: f64 = 50.0;
/// Below this, the accountant's rounding error is significant.
const MIN_DELTA: f64 = 1e-10;
const MIN_QUERY_NOISE_MULTIPLIER: f64 = 0.01;
const MIN_DP_SGD_NOISE_MULTIPLIER: f64 = 0.3;
const MAX_NOISE_MULTIPLIER: f64 = 1000.0;

/// The requested (epsilon, delta) differential privacy of a training run.
#[derive(Debug, Clone, Copy)]
pub struct PrivacyBudget {
    /// Above 0, and at most 50.
    pub epsilon: f64,
    /// At least 1e-10, and below the reciprocal of the number of units.
    pub delta: f64,
    /// By default, the patient if every image has a patient id, and the image if none has.
    pub unit: Option<PrivacyUnit>,
    /// Whether the list of labels is public, so that it may be read from the data.
    pub labels_are_public: bool,
}

/// The mechanisms of one run. They are fixed before any image or label is read, and depend on neither.
///
/// No unit is in both the training and the validation split, so by parallel composition each has the whole budget.
pub(crate) struct BudgetAllocation {
    pub guarantee: PrivacyGuarantee,
    pub dp_sgd: SubsampledGaussian,
    /// For the statistics of the training split that are measured before DP-SGD.
    pub statistics: GaussianMechanism,
    pub validation: GaussianMechanism,
}

impl PrivacyBudget {
    /// Selects the privacy unit, and checks that `epsilon` and `delta` are meaningful for `dataset`.
    pub fn resolve_guarantee(self, dataset: &Dataset) -> Result<PrivacyGuarantee, Error> {
        let Self { epsilon, delta, .. } = self;
        let unit = select_unit(dataset, self.unit)?;
        if !(epsilon > 0.0 && epsilon <= MAX_EPSILON) {
            return Err(PrivacyError::InvalidEpsilon { epsilon, max_epsilon: MAX_EPSILON }.into());
        }
        if !(MIN_DELTA..1.0).contains(&delta) {
            return Err(PrivacyError::InvalidDelta { delta, min_delta: MIN_DELTA }.into());
        }
        let unit_count = dataset.group_by_privacy_unit(unit).len();
        if delta * unit_count as f64 >= 1.0 {
            return Err(PrivacyError::DeltaTooLarge { delta, unit, unit_count }.into());
        }
        Ok(PrivacyGuarantee { epsilon, delta, unit })
    }
}

impl BudgetAllocation {
    /// Gives the statistics `statistics_fraction` of the budget, measured in inverse noise variance, and DP-SGD the
    /// smallest noise multiplier with which the composition of both meets `guarantee`.
    pub fn new(
        guarantee: PrivacyGuarantee,
        statistics_fraction: f64,
        sample_rate: f64,
        step_count: u32,
    ) -> Result<Self, PrivacyError> {
        let PrivacyGuarantee { epsilon, delta, .. } = guarantee;
        let create_error = || PrivacyError::UnattainableEpsilon {
            epsilon,
            step_count,
            max_noise_multiplier: MAX_NOISE_MULTIPLIER,
        };
        let full_budget_multiplier = bisect(MIN_QUERY_NOISE_MULTIPLIER, MAX_NOISE_MULTIPLIER, |multiplier| {
            compute_gaussian_delta(multiplier, epsilon) <= delta
        })
        .ok_or_else(create_error)?;
        let statistics =
            SubsampledGaussian::without_subsampling(full_budget_multiplier / statistics_fraction.sqrt());
        let create_dp_sgd =
            |noise_multiplier| SubsampledGaussian { sample_rate, noise_multiplier, step_count };
        let dp_sgd_multiplier = bisect(MIN_DP_SGD_NOISE_MULTIPLIER, MAX_NOISE_MULTIPLIER, |multiplier| {
            satisfies_budget(&[statistics, create_dp_sgd(multiplier)], epsilon, delta)
        })
        .ok_or_else(create_error)?;
        Ok(Self {
            guarantee,
            dp_sgd: create_dp_sgd(dp_sgd_multiplier),
            statistics: GaussianMechanism::new(statistics.noise_multiplier),
            validation: GaussianMechanism::new(full_budget_multiplier),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::privacy::compute_epsilon;

    #[test]
    fn each_split_spends_nearly_the_whole_budget_and_no_more() {
        for epsilon in [0.2, 1.0, 8.0, 50.0] {
            let guarantee = PrivacyGuarantee { epsilon, delta: 1e-5, unit: PrivacyUnit::Image };
            let allocation = BudgetAllocation::new(guarantee, 0.1, 0.1, 500).unwrap();
            let statistics =
                SubsampledGaussian::without_subsampling(allocation.statistics.noise_multiplier());
            let validation =
                SubsampledGaussian::without_subsampling(allocation.validation.noise_multiplier());
            for mechanisms in [&[allocation.dp_sgd, statistics][..], &[validation]] {
                let spent_fraction = compute_epsilon(mechanisms, guarantee.delta) / epsilon;
                assert!((0.995..1.001).contains(&spent_fraction), "{mechanisms:?}");
            }
        }
    }
}
