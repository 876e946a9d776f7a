//! Detects train-test leakage.

use veilray_backbone::FeatureExtractor;
use veilray_datasets::{Dataset, DatasetSpec, ProgressObserver, Split};
use veilray_model::Model;

use super::error::PolicyError;
use crate::provenance::is_trained_on;

/// What a caller knows of a model and its test data, beyond what their files record.
#[derive(Debug, Clone, Copy, Default)]
pub struct TestDataClaims {
    /// The model was trained on none of the test images.
    pub is_unseen: bool,
    /// The model is a bundled one, and so was not trained on the caller's own data.
    pub is_bundled_model: bool,
}

/// Fails if `model` may have been trained on images of `test_data`, which was opened from `spec`.
///
/// An imported model records nothing of its training, and always passes.
pub fn check_test_data_unseen(
    model: &Model,
    feature_extractor: &FeatureExtractor,
    spec: &DatasetSpec,
    test_data: &Dataset,
    claims: TestDataClaims,
    progress: &dyn ProgressObserver,
) -> Result<(), PolicyError> {
    if model.validation_split().is_none() {
        return Ok(());
    }
    let path = test_data.path.clone();
    let is_training_data = |dataset: &Dataset| is_trained_on(model, feature_extractor, dataset, progress);
    if let Some(test_fraction) = spec.test_fraction {
        // A random split is unseen if the model was trained on exactly its complement.
        if !claims.is_unseen && !is_training_data(&Dataset::open(spec, Split::Development)?)? {
            return Err(PolicyError::UnverifiedRandomSplit { path, test_fraction });
        }
    } else if let Some(test_fraction) = model.get_test_fraction().filter(|_| !claims.is_unseen) {
        return Err(PolicyError::RandomSplitRequired { path, test_fraction });
    } else if !test_data.has_splits {
        if is_training_data(test_data)? {
            return Err(PolicyError::TrainedOnTestData { path });
        }
        let is_named_test =
            path.file_stem().and_then(|stem| Split::from_name(stem.to_str()?)) == Some(Split::Test);
        if !(claims.is_unseen || claims.is_bundled_model || is_named_test) {
            return Err(PolicyError::UnverifiedTestData { path });
        }
    }
    Ok(())
}
