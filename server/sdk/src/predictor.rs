//! The blocking predictor: one image or many files, on a server or in this process.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use pollster::block_on;
use veilray_client::{BatchQueue, Client, Outcome, Prediction, RemoteModel, RemoteScorer, list_candidates};
use veilray_protocol::{Digest, ErrorCode, ModelMetadata, OodDetector, Problem};
use veilray_storage::{get_served_name, load_bundled_models};

use crate::backbone_store::BackboneStore;
use crate::error::Error;
use crate::http::HttpTransport;
use crate::image_sources::visit_images;
use crate::local_model::{LocalModel, LocalScorer, PredictorOptions};
use crate::model_reference::{ServedModelReference, check_verdict_only, load_model_or_features};
use crate::preprocessor::{ImageOptions, ImagePreprocessor, PreparedImage};
use veilray_backbone::escape_path;

/// What a caller needs to know of a model in order to prepare its inputs and to report its results.
#[allow(missing_docs)]
pub struct ModelInfo {
    pub name: String,
    pub digest: Digest,
    pub metadata: ModelMetadata,
    pub ood_detector: Option<OodDetector>,
    pub is_verdict_only: bool,
}

/// Why one of many inputs has no result.
#[derive(Debug)]
pub enum Failure {
    /// The input is at fault, and would fail again.
    Rejected(Error),
    /// The run is at fault, as when the server gives no answer. The input may be sent again.
    Unfinished(Error),
}

impl Failure {
    /// Classifies the error of an input that was fit to send.
    pub fn from_query_error(error: Error) -> Self {
        if is_decryption_outcome(&error.code()) { Self::Rejected(error) } else { Self::Unfinished(error) }
    }

    /// The error, whichever is at fault.
    pub fn into_error(self) -> Error {
        let (Self::Rejected(error) | Self::Unfinished(error)) = self;
        error
    }
}

/// Whether an error code results from what an answer decrypted to. Nothing that is sent may depend on these.
pub fn is_decryption_outcome(code: &ErrorCode) -> bool {
    matches!(code, ErrorCode::CheckFailed | ErrorCode::BatchFailed | ErrorCode::OutOfRange)
}

/// Classifies images under one model, or under the best for each image's age. Its calls block.
///
/// Dropping it asks a server to delete the keys.
pub struct Predictor {
    location: Location,
    models: Vec<ModelInfo>,
    preprocessor: ImagePreprocessor,
}

enum Location {
    Remote { transport: HttpTransport, client: Client, models: Vec<RemoteModel> },
    Local(Vec<LocalModel>),
}

/// What the queue keeps of a file until its outcome is reported.
struct FileTag {
    name: String,
    age: Option<f64>,
    rejection: Option<Error>,
}

impl Predictor {
    /// Calls [`Self::open_remote`] if there is a `transport`, and [`Self::open_local`] otherwise.
    pub fn open(
        transport: Option<HttpTransport>,
        model: Option<&Path>,
        options: PredictorOptions,
        backbones: &BackboneStore,
    ) -> Result<Self, Error> {
        match transport {
            Some(transport) => Self::open_remote(transport, model, options, backbones),
            None => Self::open_local(model, options, backbones),
        }
    }

    /// Runs `model`, a bundled model's name or a file's path, in this process; or, without one, the bundled models.
    pub fn open_local(
        model: Option<&Path>,
        options: PredictorOptions,
        backbones: &BackboneStore,
    ) -> Result<Self, Error> {
        let models = match model {
            Some(name_or_path) => {
                let name = get_served_name(name_or_path)
                    .map_or_else(|_| escape_path(name_or_path), |name| name.to_string());
                let model =
                    LocalModel::new(name, load_model_or_features(name_or_path, options.features)?, options);
                if !options.plaintext {
                    // A model that does not compile fails now, and not with each image.
                    model.compile_evaluator()?;
                }
                vec![model]
            }
            None => {
                let candidates = list_candidates(load_bundled_models(), |(_, model)| model.metadata())?;
                candidates
                    .into_iter()
                    .map(|(name, model)| LocalModel::new(name.to_string(), model, options))
                    .collect()
            }
        };
        let describe_model = |local: &LocalModel| ModelInfo {
            name: local.name.clone(),
            digest: local.model.compute_digest(),
            metadata: local.model.metadata().clone(),
            ood_detector: local.model.ood_detector().cloned(),
            is_verdict_only: options.verdict_only,
        };
        let infos = models.iter().map(describe_model).collect();
        Self::new(Location::Local(models), infos, backbones)
    }

    /// Uses `model`, as a [`ServedModelReference`], on a server; or, without one, the server's models that state ages.
    ///
    /// It fetches every manifest now, so that no later request for one can tell an age or the number of images.
    pub fn open_remote(
        transport: HttpTransport,
        model: Option<&Path>,
        options: PredictorOptions,
        backbones: &BackboneStore,
    ) -> Result<Self, Error> {
        let reference =
            model.map(|model| ServedModelReference::resolve(model, options.features)).transpose()?;
        let name = reference.as_ref().map(|reference| reference.name.clone());
        let client = Client::default();
        let models =
            block_on(RemoteModel::fetch_candidates(&client, &transport, name, options.max_cohort_bytes > 0))?;
        for model in &models {
            reference.iter().try_for_each(|reference| reference.check_digest(&model.manifest))?;
            check_verdict_only(&model.manifest, options.verdict_only)?;
        }
        let describe_model = |remote: &RemoteModel| ModelInfo {
            name: remote.name.to_string(),
            digest: remote.manifest.model_digest(),
            metadata: remote.manifest.metadata().clone(),
            ood_detector: remote.manifest.ood_detector().cloned(),
            is_verdict_only: remote.manifest.is_verdict_only(),
        };
        let infos = models.iter().map(describe_model).collect();
        Self::new(Location::Remote { transport, client, models }, infos, backbones)
    }

    fn new(location: Location, models: Vec<ModelInfo>, backbones: &BackboneStore) -> Result<Self, Error> {
        let specs = models.iter().map(|model| (&model.metadata, model.ood_detector.as_ref()));
        let preprocessor = ImagePreprocessor::new(specs, backbones)?;
        Ok(Self { location, models, preprocessor })
    }

    /// The models, the best first. There is at least one.
    pub fn models(&self) -> &[ModelInfo] {
        &self.models
    }

    /// Prepares inputs for [`Self::drain_queue`].
    pub fn preprocessor(&self) -> &ImagePreprocessor {
        &self.preprocessor
    }

    /// Classifies the bytes of one image file.
    pub fn classify(&self, file: &[u8], options: &ImageOptions) -> Result<Prediction, Error> {
        let PreparedImage { model_index, age, input } = self.preprocessor.prepare_image(file, options)?;
        let mut queue = BatchQueue::new(self.models.len());
        queue.push_input((), model_index, input);
        queue.close();
        let ((), outcome) = self.next_outcome(&mut queue).expect("a closed queue returns every entry");
        Ok(Prediction { age, ..outcome? })
    }

    /// Classifies the images in `paths`: files, directories and ZIP files. Enough of them go as cohorts.
    ///
    /// `report` gets each image's name and outcome, in order, and its error ends the run. An image for whose name
    /// `is_finished` holds is left out, so that a run can be resumed. Returns the number of files that are no images.
    pub fn classify_files<E>(
        &self,
        paths: &[PathBuf],
        options: &ImageOptions,
        is_finished: impl Fn(&str) -> bool + Sync,
        mut report: impl FnMut(String, Result<Prediction, Failure>) -> Result<(), E>,
    ) -> Result<usize, E> {
        let mut report_outcome = |tag: FileTag, outcome: Outcome| {
            let result = match (outcome, tag.rejection) {
                (_, Some(error)) => Err(Failure::Rejected(error)),
                (Ok(prediction), None) => Ok(Prediction { age: tag.age, ..prediction }),
                (Err(problem), None) => Err(Failure::from_query_error(problem.into())),
            };
            report(tag.name, result)
        };
        // Once the queue has given up on the server, the remaining images get their outcomes without being decoded.
        let fatal_error = OnceLock::<Problem>::new();
        let prepare = |name: &str, file: &[u8]| {
            let is_needed = fatal_error.get().is_none() && !is_finished(name);
            is_needed.then(|| self.preprocessor.prepare_image(file, options)).transpose()
        };
        let mut queue = BatchQueue::new(self.models.len());
        let enqueue = |name: String, image: Result<Option<PreparedImage>, Error>| {
            if is_finished(&name) {
                return Ok(());
            }
            let tag = FileTag { name, age: None, rejection: None };
            match image {
                Ok(Some(image)) => {
                    queue.push_input(FileTag { age: image.age, ..tag }, image.model_index, image.input)
                }
                Ok(None) => queue.push_failure(tag, fatal_error.wait().clone()),
                Err(error) => {
                    let problem = Problem::new(error.code(), &error);
                    queue.push_failure(FileTag { rejection: Some(error), ..tag }, problem);
                }
            }
            self.drain_queue(&mut queue, &mut report_outcome)?;
            if let Some(problem) = queue.get_fatal_error() {
                fatal_error.get_or_init(|| problem.clone());
            }
            Ok(())
        };
        let skipped_count = visit_images(paths, prepare, enqueue)?;
        queue.close();
        self.drain_queue(&mut queue, report_outcome)?;
        Ok(skipped_count)
    }

    /// Scores the inputs in `queue` that are due, and passes each outcome that is ready to `report`.
    pub fn drain_queue<Tag, E>(
        &self,
        queue: &mut BatchQueue<Tag>,
        mut report: impl FnMut(Tag, Outcome) -> Result<(), E>,
    ) -> Result<(), E> {
        while let Some((tag, outcome)) = self.next_outcome(queue) {
            report(tag, outcome)?;
        }
        Ok(())
    }

    fn next_outcome<Tag>(&self, queue: &mut BatchQueue<Tag>) -> Option<(Tag, Outcome)> {
        match &self.location {
            Location::Remote { transport, client, models } => {
                block_on(queue.next_outcome(&RemoteScorer { client, transport, models }))
            }
            Location::Local(models) => block_on(queue.next_outcome(&LocalScorer(models))),
        }
    }
}

impl Drop for Predictor {
    fn drop(&mut self) {
        if let Location::Remote { transport, client, .. } = &self.location {
            block_on(client.delete_all_keys(transport));
        }
    }
}
