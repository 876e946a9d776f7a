//! Selects the privacy unit that a data set can support.

use std::collections::BTreeMap;

use veilray_datasets::Dataset;
use veilray_datasets::text::normalise_text;
use veilray_protocol::PrivacyUnit;

use crate::error::PrivacyError;

/// Returns `requested_unit`, or by default the patient if any image has a patient id, and otherwise the image.
///
/// The patient requires an id for every image: an image without one could belong to any other unit.
pub(super) fn select_unit(
    dataset: &Dataset,
    requested_unit: Option<PrivacyUnit>,
) -> Result<PrivacyUnit, PrivacyError> {
    let patient_ids: Vec<_> =
        dataset.examples.iter().filter_map(|example| example.patient_id.as_deref()).collect();
    let default_unit = if patient_ids.is_empty() { PrivacyUnit::Image } else { PrivacyUnit::Patient };
    if requested_unit.unwrap_or(default_unit) == PrivacyUnit::Image {
        return Ok(PrivacyUnit::Image);
    }
    let image_count = dataset.examples.len();
    if let Some(example) = dataset.examples.iter().find(|example| example.patient_id.is_none()) {
        return Err(PrivacyError::MissingPatientIds {
            missing_count: image_count - patient_ids.len(),
            image_count,
            example_name: example.name.clone(),
        });
    }
    let mut spellings = BTreeMap::new();
    for &patient_id in &patient_ids {
        let first_id = *spellings.entry(normalise_text(patient_id)).or_insert(patient_id);
        if first_id != patient_id {
            return Err(PrivacyError::AmbiguousPatientIds {
                first_id: first_id.into(),
                second_id: patient_id.into(),
            });
        }
    }
    if spellings.len() == 1 {
        return Err(PrivacyError::SinglePatientId { image_count, patient_id: patient_ids[0].into() });
    }
    Ok(PrivacyUnit::Patient)
}
