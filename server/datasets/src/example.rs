//! One labelled image.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use image::DynamicImage;
use veilray_imaging::{Image, decode_image};
use veilray_protocol::{Colour, InputSpec};
use veilray_sdk::files::{escape_path, read_image_file};

use crate::error::Error;
use crate::patient_id::{infer_split_key, read_dicom_patient_id};
use crate::spec::DatasetSpec;
use crate::text::is_missing;

/// A labelled image, decoded on demand.
pub struct Example {
    /// Identifies the image in messages.
    pub name: String,
    /// The index of its class, or those of its findings. `None` for an image outside any class directory.
    pub class_indices: Option<Vec<usize>>,
    /// From a CSV column, a [`crate::PatientPattern`] or DICOM's PatientID. Only this can define a privacy unit.
    pub patient_id: Option<String>,
    /// Images with equal keys are assigned to the same partition. The key may be inferred from the file name.
    pub split_key: Option<String>,
    /// The cells of its CSV row, keyed by simplified column name.
    pub(crate) attributes: BTreeMap<String, String>,
    pub(crate) source: ImageSource,
}

pub(crate) enum ImageSource {
    File(PathBuf),
    Memory(DynamicImage),
}

impl Example {
    pub(crate) fn new(name: String, class_indices: Option<Vec<usize>>, source: ImageSource) -> Self {
        Self { name, class_indices, patient_id: None, split_key: None, attributes: BTreeMap::new(), source }
    }

    /// Refers to an image file, and infers the split key from its name.
    pub(crate) fn from_file(file: &Path, class_indices: Option<Vec<usize>>) -> Self {
        Self {
            split_key: infer_split_key(file).map(String::from),
            ..Self::new(escape_path(file), class_indices, ImageSource::File(file.into()))
        }
    }

    /// Applies the patient options of `spec`, after any CSV column has been read.
    pub(crate) fn resolve_patient(
        &mut self,
        spec: &DatasetSpec,
        image_directory: &Path,
    ) -> Result<(), Error> {
        match (&self.source, &spec.patient_pattern) {
            _ if spec.ignore_patients => {
                self.patient_id = None;
                self.split_key = None;
            }
            (ImageSource::File(file), Some(pattern)) => {
                self.patient_id = Some(pattern.extract_patient_id(file, image_directory)?);
                self.split_key = self.patient_id.clone();
            }
            (ImageSource::Memory(_), Some(_)) => {
                return Err(Error::PatientPatternUnsupported { path: spec.path.clone() });
            }
            (ImageSource::File(file), None) if spec.read_dicom_patient_ids && self.patient_id.is_none() => {
                self.patient_id = read_dicom_patient_id(file)?;
            }
            _ => {}
        }
        self.patient_id.take_if(|patient_id| is_missing(patient_id));
        Ok(())
    }

    pub(crate) fn iter_class_indices(&self) -> impl Iterator<Item = usize> {
        self.class_indices.iter().flatten().copied()
    }

    /// Reads and decodes the image.
    pub fn load_image(&self, colour: Colour) -> Result<Image, Error> {
        match &self.source {
            ImageSource::File(path) => {
                let contents =
                    read_image_file(path).map_err(|error| Error::from_image_file_error(path, error))?;
                decode_image(&contents, colour).map_err(|error| self.wrap_image_error(error))
            }
            ImageSource::Memory(image) => Ok(Image::new(image, colour)),
        }
    }

    /// Loads the image and preprocesses it for `spec`. No backbone is applied.
    pub fn load_input(&self, spec: &InputSpec) -> Result<Vec<f32>, Error> {
        self.load_image(spec.colour)?.preprocess(spec).map_err(|error| self.wrap_image_error(error))
    }

    /// Adds this example's name to `error`.
    pub fn wrap_image_error(&self, error: veilray_imaging::Error) -> Error {
        Error::Image { name: self.name.clone(), error }
    }
}
