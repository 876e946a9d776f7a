//! Turns an image file into the input of the model that suits its patient.

use veilray_backbone::FeatureExtractor;
use veilray_client::{ImageInput, select_candidate};
use veilray_imaging::{Image, ImageTransform, decode_image};
use veilray_protocol::{ModelMetadata, OodDetector};

use crate::backbone_store::BackboneStore;
use crate::error::Error;

/// What a caller knows of an image.
#[derive(Debug, Clone, Copy, Default)]
pub struct ImageOptions {
    /// The patient's age in years. A model that states ages needs it, unless a DICOM file does.
    pub age: Option<f64>,
    /// Whether `age` stands even if a DICOM file states another.
    pub override_age: bool,
    /// How to rotate, invert and crop the image first.
    pub transform: ImageTransform,
}

impl ImageOptions {
    /// The options for an upright image of a patient who is `years` old.
    pub fn with_age(years: f64) -> Self {
        Self { age: Some(years), ..Self::default() }
    }

    pub(crate) fn apply_to<'a>(&self, image: &'a Image) -> ImageInput<'a> {
        ImageInput { image, transform: self.transform, age: self.age, override_age: self.override_age }
    }

    /// Returns the index of the first of `candidates` that suits the patient's age, and `file` decoded for it.
    pub(crate) fn decode_for_best_model(
        &self,
        file: &[u8],
        candidates: &[&ModelMetadata],
    ) -> Result<(usize, Image), Error> {
        let first_colour = candidates[0].input.colour;
        let image = decode_image(file, first_colour)?;
        let index = select_candidate(candidates, self.apply_to(&image).resolve_age()?)?;
        let colour = candidates[index].input.colour;
        Ok((index, if colour == first_colour { image } else { decode_image(file, colour)? }))
    }
}

/// An image as the input of the model that suits its patient.
pub struct PreparedImage {
    /// The index of that model among the preprocessor's.
    pub model_index: usize,
    /// The patient's age in years, as it was given or as the file states it.
    pub age: Option<f64>,
    /// Normalised pixels, or a backbone's features.
    pub input: Vec<f32>,
}

/// Validates and preprocesses image files for the first suitable one of several models.
pub struct ImagePreprocessor {
    metadata: Vec<ModelMetadata>,
    ood_detectors: Vec<Option<OodDetector>>,
    extractors: Vec<FeatureExtractor>,
}

impl ImagePreprocessor {
    /// Loads from `backbones` any backbone that `models` need.
    ///
    /// # Panics
    ///
    /// If there is no model.
    pub fn new<'a>(
        models: impl IntoIterator<Item = (&'a ModelMetadata, Option<&'a OodDetector>)>,
        backbones: &BackboneStore,
    ) -> Result<Self, Error> {
        let (metadata, ood_detectors): (Vec<_>, Vec<_>) =
            models.into_iter().map(|(metadata, detector)| (metadata.clone(), detector.cloned())).unzip();
        assert!(!metadata.is_empty(), "a preprocessor needs at least one model");
        let extractors =
            metadata.iter().map(|model| backbones.load_for_input(&model.input)).collect::<Result<_, _>>()?;
        Ok(Self { metadata, ood_detectors, extractors })
    }

    /// Validates and preprocesses a decoded `image` for the model at `model_index`, to train on.
    ///
    /// Such an image needs no age, but an age that its file states must be within the model's range.
    pub fn prepare_training_image(&self, model_index: usize, image: &Image) -> Result<Vec<f32>, Error> {
        let metadata = &self.metadata[model_index];
        if image.metadata.age.is_some() {
            select_candidate(&[metadata], image.metadata.age)?;
        }
        let detector = self.ood_detectors[model_index].as_ref();
        let pixels = ImageInput::new(image, None).preprocess_without_age_check(&metadata.input, detector)?;
        Ok(self.extractors[model_index].extract_features(vec![pixels])?.remove(0))
    }

    /// Decodes `file`, chooses a model by the age, and validates and preprocesses the image for it.
    pub fn prepare_image(&self, file: &[u8], options: &ImageOptions) -> Result<PreparedImage, Error> {
        let candidates: Vec<&ModelMetadata> = self.metadata.iter().collect();
        let (model_index, image) = options.decode_for_best_model(file, &candidates)?;
        let image_input = options.apply_to(&image);
        let pixels = image_input
            .preprocess_pixels(candidates[model_index], self.ood_detectors[model_index].as_ref())?;
        let input = self.extractors[model_index].extract_features(vec![pixels])?.remove(0);
        Ok(PreparedImage { model_index, age: image_input.resolve_age()?, input })
    }
}
