//! Rejects what a differential privacy guarantee would not cover.

use veilray_datasets::{Dataset, DatasetSpec};
use veilray_model::Model;
use veilray_protocol::PrivacyUnit;

use super::error::PolicyError;
use crate::privacy::PrivacyBudget;

/// Fails if `model` is private and its card would gain exact metrics of images that are not public.
pub fn check_metrics_recordable(model: &Model, is_test_public: bool) -> Result<(), PolicyError> {
    let is_private = model.metadata().card.privacy.is_some();
    if is_private && !is_test_public { Err(PolicyError::PrivateTestMetrics) } else { Ok(()) }
}

/// Fails if the split of `spec` cannot be used under a budget. In a random stratified split, adding one patient can
/// move others between the partitions.
pub fn check_private_split(spec: &DatasetSpec) -> Result<(), PolicyError> {
    spec.test_fraction
        .map_or(Ok(()), |test_fraction| Err(PolicyError::RandomSplitUnderBudget { test_fraction }))
}

/// The budgets of a privacy sweep: `template` with each of `units` and `epsilons`, and last `None`, for no privacy.
///
/// Each is checked against `dataset`. The smallest epsilon goes first, so that an unattainable one fails before any
/// model is trained. With no `units`, the template's unit is used.
pub fn list_sweep_budgets(
    template: PrivacyBudget,
    epsilons: &[f64],
    units: &[PrivacyUnit],
    dataset: &Dataset,
) -> Result<Vec<Option<PrivacyBudget>>, PolicyError> {
    let mut epsilons = epsilons.to_vec();
    epsilons.sort_by(f64::total_cmp);
    let units =
        if units.is_empty() { vec![template.unit] } else { units.iter().copied().map(Some).collect() };
    let mut budgets = Vec::new();
    for unit in units {
        for &epsilon in &epsilons {
            let budget = PrivacyBudget { epsilon, unit, ..template };
            budget.resolve_guarantee(dataset)?;
            budgets.push(Some(budget));
        }
    }
    budgets.push(None);
    Ok(budgets)
}
