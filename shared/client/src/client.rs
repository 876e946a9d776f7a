//! The whole exchange with one server: manifest, input validation, key upload, query and decryption.

use std::borrow::Cow;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use veilray_protocol::{
    MAX_MANIFEST_BYTES, ModelList, ModelName, ModelSummary, ValidatedManifest, check_age_bands,
};

use crate::keys::QueryResults;
use crate::session::Session;
use crate::{Error, ImageInput, Method, Prediction, Request, Transport};

/// The maximum number of times that a job restarts because the server lost its keys or replaced its model.
const MAX_RESTART_COUNT: usize = 3;

/// Caches one server's manifests, and holds a secret key for each model that it has used.
///
/// Jobs may run concurrently, and a job's future may be dropped at any point. Jobs for one model run one at a time.
#[derive(Default)]
pub struct Client {
    /// Never locked across an `await`.
    state: Mutex<ClientState>,
}

#[derive(Default)]
struct ClientState {
    sessions: Vec<Arc<Session>>,
    /// Every age band that the server has stated, so that it cannot narrow an age down one manifest at a time.
    age_bands: Vec<[u8; 2]>,
}

/// What a job encrypts.
#[derive(Clone, Copy)]
enum JobInput<'a> {
    /// An image, which is preprocessed for whichever manifest is current.
    Image(ImageInput<'a>),
    /// Inputs that were preprocessed for `manifest`.
    Preprocessed { manifest: &'a ValidatedManifest, inputs: &'a [Vec<f32>] },
}

impl Client {
    /// Fetches the server's models. Fails if their age bands would reveal more than a broad age group.
    pub async fn list_models(&self, transport: &impl Transport) -> Result<Vec<ModelSummary>, Error> {
        let request = Request::new(Method::Get, "v1/models".into(), None, MAX_MANIFEST_BYTES);
        let json = request.send_with_retries(transport).await?;
        let models = ModelList::from_json(&json)?.ok_or(Error::UnexpectedResponse { status: 200 })?.models;
        let age_bands: Vec<_> = models.iter().filter_map(|model| model.metadata.card.age_range).collect();
        self.lock_state().record_age_bands(&age_bands)?;
        Ok(models)
    }

    /// Fetches and validates the manifest of `model`, unless it is cached.
    pub async fn fetch_manifest(
        &self,
        transport: &impl Transport,
        model: &ModelName,
    ) -> Result<Arc<ValidatedManifest>, Error> {
        Ok(self.open_session(transport, model).await?.manifest.clone())
    }

    /// Generates the keys for `model` before its first image, and yields to other jobs after each. Uploads nothing.
    pub async fn pregenerate_keys(&self, transport: &impl Transport, model: &ModelName) -> Result<(), Error> {
        self.open_session(transport, model).await?.pregenerate_keys(transport).await
    }

    /// Classifies an image. Only evaluation keys and ciphertexts reach the transport.
    ///
    /// If the server has lost the keys, the job restarts with new ones. That depends on no decrypted value: whatever
    /// an answer holds, the same requests follow under the same key.
    pub async fn classify_image(
        &self,
        transport: &impl Transport,
        model: &ModelName,
        input: ImageInput<'_>,
    ) -> Result<Prediction, Error> {
        let prediction = self.run_job(transport, model, JobInput::Image(input)).await?.remove(0)?;
        Ok(Prediction { model: model.to_string(), age: input.resolve_age()?, ..prediction })
    }

    /// Classifies inputs that were preprocessed for `manifest`: one in a single query, or more in a cohort query.
    ///
    /// It fails as a whole only if no answer arrived.
    pub(crate) async fn classify_inputs(
        &self,
        transport: &impl Transport,
        model: &ModelName,
        manifest: &ValidatedManifest,
        inputs: &[Vec<f32>],
    ) -> Result<QueryResults, Error> {
        let plan_name = if inputs.len() > 1 { &model.to_cohort_name() } else { model };
        let mut results =
            self.run_job(transport, plan_name, JobInput::Preprocessed { manifest, inputs }).await?;
        results.iter_mut().flatten().for_each(|prediction| prediction.model = model.to_string());
        Ok(results)
    }

    /// Destroys every secret key, and asks the server to delete the evaluation keys.
    pub async fn delete_all_keys(&self, transport: &impl Transport) {
        let sessions = std::mem::take(&mut self.lock_state().sessions);
        for session in sessions {
            session.delete_keys(transport).await;
        }
    }

    async fn run_job(
        &self,
        transport: &impl Transport,
        plan_name: &ModelName,
        input: JobInput<'_>,
    ) -> Result<QueryResults, Error> {
        let mut restart_count = 0;
        loop {
            let session = self.open_session(transport, plan_name).await?;
            match session.classify_inputs(transport, &input.prepare_inputs(&session.manifest)?).await {
                Err(error) if error.requires_key_upload() => {
                    self.lock_state().sessions.retain(|other| !Arc::ptr_eq(other, &session));
                    if restart_count == MAX_RESTART_COUNT {
                        return Err(error);
                    }
                    restart_count += 1;
                }
                result => return result,
            }
        }
    }

    async fn open_session(
        &self,
        transport: &impl Transport,
        model: &ModelName,
    ) -> Result<Arc<Session>, Error> {
        if let Some(session) = self.lock_state().find_session(model) {
            return Ok(session);
        }
        let request =
            Request::new(Method::Get, format!("v1/models/{model}/manifest"), None, MAX_MANIFEST_BYTES);
        let bytes = request.send_with_retries(transport).await?;
        let manifest = ValidatedManifest::from_bytes(&bytes).map_err(Error::from_server_message)?;
        self.lock_state().add_session(model, manifest)
    }

    /// Every update leaves the state valid, so a poisoned lock is still usable.
    fn lock_state(&self) -> MutexGuard<'_, ClientState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ClientState {
    fn find_session(&self, model: &ModelName) -> Option<Arc<Session>> {
        self.sessions.iter().find(|session| session.model == *model).cloned()
    }

    /// Returns the existing session instead, if a concurrent job added one for `model` first.
    fn add_session(&mut self, model: &ModelName, manifest: ValidatedManifest) -> Result<Arc<Session>, Error> {
        self.record_age_bands(manifest.metadata().card.age_range.as_slice())?;
        Ok(self.find_session(model).unwrap_or_else(|| {
            let session = Arc::new(Session::new(model.clone(), manifest.into()));
            self.sessions.push(session.clone());
            session
        }))
    }

    /// Records all of `new_bands`, or none if they fail the check.
    fn record_age_bands(&mut self, new_bands: &[[u8; 2]]) -> Result<(), Error> {
        let mut age_bands = self.age_bands.clone();
        for band in new_bands {
            if !age_bands.contains(band) {
                age_bands.push(*band);
                check_age_bands(&age_bands)?;
            }
        }
        self.age_bands = age_bands;
        Ok(())
    }
}

impl<'a> JobInput<'a> {
    fn prepare_inputs(self, current: &ValidatedManifest) -> Result<Cow<'a, [Vec<f32>]>, Error> {
        match self {
            Self::Image(image) => {
                Ok(vec![image.validate_and_preprocess(current.metadata(), current.ood_detector())?].into())
            }
            Self::Preprocessed { manifest, inputs } => {
                let is_same_model = manifest.model_digest() == current.model_digest()
                    && manifest.metadata() == current.metadata();
                is_same_model.then_some(inputs.into()).ok_or(Error::ModelChanged)
            }
        }
    }
}
