//! Opens the split that each job may read.

use veilray_datasets::{Dataset, DatasetSpec, Split};

use super::error::PolicyError;

/// Opens the images to train on. If `is_private`, DICOM files are also read for their PatientID.
pub fn open_training_split(spec: DatasetSpec, is_private: bool) -> Result<Dataset, PolicyError> {
    Ok(Dataset::open(&DatasetSpec { read_dicom_patient_ids: is_private, ..spec }, Split::Development)?)
}

/// Opens the test split, which must be disjoint from the images to train on.
pub fn open_separate_test_split(spec: &DatasetSpec) -> Result<Dataset, PolicyError> {
    Dataset::open_test_split(spec)?.ok_or_else(|| PolicyError::NoTestSplit { path: spec.path.clone() })
}

/// Opens the images to evaluate on: the test split, or all images of a data set that has no splits.
///
/// Images that are declared public, with `is_test_public`, must be a test split that the data itself defines.
pub fn open_evaluation_split(spec: &DatasetSpec, is_test_public: bool) -> Result<Dataset, PolicyError> {
    if !is_test_public {
        return Ok(Dataset::open(spec, Split::Test)?);
    }
    match spec.test_fraction {
        Some(test_fraction) => Err(PolicyError::RandomPublicSplit { test_fraction }),
        None => open_separate_test_split(spec),
    }
}
