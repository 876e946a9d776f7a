//! The DICOM attributes that accompany a decoded image.

use serde::{Deserialize, Serialize};

/// The only DICOM attributes that decoding retains. They never leave the device.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct DicomMetadata {
    /// The patient's age at acquisition, in years.
    pub age: Option<f64>,
    /// The radiographic projection, from ViewPosition (0018,5101).
    pub projection: Projection,
}

/// A radiographic projection. The page lists images in this sort order.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Projection {
    /// Anteroposterior or posteroanterior.
    Frontal,
    /// Absent or unrecognised.
    #[default]
    Unknown,
    /// Lateral or oblique.
    Other,
}
