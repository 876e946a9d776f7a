//! Checks an image and its patient's age, and preprocesses the image, before anything is encrypted.

use veilray_imaging::{Image, ImageTransform, ImageView, Projection, validator};
use veilray_protocol::{InputSpec, ModelMetadata, OodDetector};

use crate::{Error, select_candidate};

/// An image to classify, with the caller's options. None of the options leaves the device.
#[derive(Clone, Copy)]
pub struct ImageInput<'a> {
    /// The decoded file.
    pub image: &'a Image,
    /// The rotation, inversion and crop to apply.
    pub transform: ImageTransform,
    /// The patient's age in years. If it is `None`, the age in the file's metadata is used.
    pub age: Option<f64>,
    /// Whether `age` is used even if the file states another.
    pub override_age: bool,
}

impl<'a> ImageInput<'a> {
    /// Takes the whole of `image`, with no transform.
    pub fn new(image: &'a Image, age: Option<f64>) -> Self {
        Self { image, transform: ImageTransform::default(), age, override_age: false }
    }

    /// The patient's age: the one given, or else the file's. The two must agree in completed years.
    pub fn resolve_age(&self) -> Result<Option<f64>, Error> {
        let file_age = self.image.metadata.age;
        if let Some(given_years) = self.age.map(|age| age as u32)
            && let Some(file_years) = file_age.map(|age| age as u32)
            && given_years != file_years
            && !self.override_age
        {
            return Err(Error::AgeMismatch { given_years, file_years });
        }
        Ok(self.age.or(file_age))
    }

    /// The region that a model reads: transformed, and with its borders trimmed if `spec` says so.
    pub fn to_view(self, spec: &InputSpec) -> ImageView<'a> {
        self.image.view(self.transform).trim_borders(spec)
    }

    /// Checks the age against the model card and the image against `detector`, and returns the model's input.
    /// Fails for a model that has a backbone.
    pub fn validate_and_preprocess(
        &self,
        metadata: &ModelMetadata,
        detector: Option<&OodDetector>,
    ) -> Result<Vec<f32>, Error> {
        if metadata.input.backbone.is_some() {
            return Err(Error::NeedsBackbone);
        }
        self.preprocess_pixels(metadata, detector)
    }

    /// As [`Self::validate_and_preprocess`], but returns the input of any backbone, which the caller must run.
    pub fn preprocess_pixels(
        &self,
        metadata: &ModelMetadata,
        detector: Option<&OodDetector>,
    ) -> Result<Vec<f32>, Error> {
        select_candidate(&[metadata], self.resolve_age()?)?;
        self.preprocess_without_age_check(&metadata.input, detector)
    }

    /// As [`Self::preprocess_pixels`], for training images, whose patients get no result.
    pub fn preprocess_without_age_check(
        &self,
        spec: &InputSpec,
        detector: Option<&OodDetector>,
    ) -> Result<Vec<f32>, Error> {
        let view = self.to_view(spec);
        if let Some(detector) = detector {
            if self.image.metadata.projection == Projection::Other {
                return Err(veilray_imaging::Error::NotFrontal.into());
            }
            validator::validate_chest_xray(&view, detector, spec)?;
        }
        Ok(view.to_model_input(spec)?)
    }
}
