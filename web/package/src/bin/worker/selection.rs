//! Decodes an image, and selects the model for its patient's age.

use std::rc::Rc;
use std::sync::Arc;

use veilray_client::{Error, select_candidate};
use veilray_imaging::Image;
use veilray_package::{ImageOptions, WorkerMessage};
use veilray_protocol::ValidatedManifest;

use crate::decoding;
use crate::host::Host;

/// An image that is decoded for the candidate at `model_index`.
pub struct Selection {
    pub model_index: usize,
    /// The patient's age in years, as given or as the file states it.
    pub age: Option<f64>,
    pub image: Rc<Image>,
}

impl Selection {
    /// Decodes the blob attached to `message`. `candidates` is not empty. Sends no request to the server.
    pub async fn new(
        host: &Host,
        message: &WorkerMessage,
        options: ImageOptions,
        candidates: &[Arc<ValidatedManifest>],
    ) -> Result<Self, Error> {
        let metadata: Vec<_> = candidates.iter().map(|manifest| manifest.metadata()).collect();
        let mut colour = metadata[0].input.colour;
        // The file's age is known only after decoding, so a model of another colour mode takes a second pass.
        loop {
            let image = decoding::load_image(host, &message.get_attachment(0), options, colour).await?;
            let age = options.to_input(&image).resolve_age()?;
            let model_index = select_candidate(&metadata, age)?;
            if metadata[model_index].input.colour == colour {
                return Ok(Self { model_index, age, image });
            }
            colour = metadata[model_index].input.colour;
        }
    }

    /// Validates the image against the selected model, and returns that model's input.
    pub fn preprocess_image(
        &self,
        options: ImageOptions,
        candidates: &[Arc<ValidatedManifest>],
    ) -> Result<Vec<f32>, Error> {
        let manifest = &candidates[self.model_index];
        options.to_input(&self.image).validate_and_preprocess(manifest.metadata(), manifest.ood_detector())
    }
}
