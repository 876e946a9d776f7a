//! One model's manifest and keys, shared by the jobs that use the model.

use std::sync::Arc;
use std::time::Duration;

use futures_util::lock::Mutex;
use veilray_protocol::{ModelName, ValidatedManifest};

use crate::keys::QueryResults;
use crate::{Error, KeyUpload, Keys, Progress, Transport};

pub(crate) struct Session {
    pub model: ModelName,
    pub manifest: Arc<ValidatedManifest>,
    /// A job holds this lock from its key upload to its decryption, so a model's jobs run one at a time.
    state: Mutex<SessionState>,
}

#[derive(Default)]
struct SessionState {
    upload: Option<KeyUpload>,
    /// The server's report that it has lost the keys. Jobs that were waiting for the lock fail with it too.
    key_loss_error: Option<Error>,
}

impl Session {
    pub fn new(model: ModelName, manifest: Arc<ValidatedManifest>) -> Self {
        Self { model, manifest, state: Mutex::default() }
    }

    /// Generates the keys, and releases the lock and yields after each one.
    pub async fn pregenerate_keys(&self, transport: &impl Transport) -> Result<(), Error> {
        self.load_tfhe_key_generator(transport).await?;
        while self.get_or_create_upload(&mut *self.state.lock().await)?.generate_next_key()? {
            transport.sleep(Duration::ZERO).await;
        }
        Ok(())
    }

    /// Fails as a whole only if no answer arrived.
    pub async fn classify_inputs(
        &self,
        transport: &impl Transport,
        inputs: &[Vec<f32>],
    ) -> Result<QueryResults, Error> {
        self.load_tfhe_key_generator(transport).await?;
        let mut state = self.state.lock().await;
        if let Some(error) = &state.key_loss_error {
            return Err(error.clone());
        }
        let results = send_query(transport, self.get_or_create_upload(&mut state)?, inputs).await;
        if let Err(error) = &results
            && error.requires_key_upload()
        {
            *state = SessionState { upload: None, key_loss_error: Some(error.clone()) };
        }
        results
    }

    /// Destroys the secret key, and asks the server to delete the evaluation keys.
    pub async fn delete_keys(&self, transport: &impl Transport) {
        let mut state = self.state.lock().await;
        if let Some(upload) = state.upload.take() {
            upload.delete_remote_keys(transport).await;
        }
    }

    async fn load_tfhe_key_generator(&self, transport: &impl Transport) -> Result<(), Error> {
        if self.manifest.is_verdict_only() { transport.load_tfhe_key_generator().await } else { Ok(()) }
    }

    fn get_or_create_upload<'a>(&self, state: &'a mut SessionState) -> Result<&'a mut KeyUpload, Error> {
        match &mut state.upload {
            Some(upload) => Ok(upload),
            upload => Ok(upload.insert(KeyUpload::new(Keys::generate(self.manifest.clone())?, &self.model))),
        }
    }
}

async fn send_query(
    transport: &impl Transport,
    upload: &mut KeyUpload,
    inputs: &[Vec<f32>],
) -> Result<QueryResults, Error> {
    upload.upload_remaining_keys(transport).await?;
    transport.report_progress(Progress::Encrypting);
    let query = upload.keys.encrypt_inputs(inputs)?;
    transport.report_progress(Progress::Evaluating { query_bytes: query.bytes.len() });
    let answer = upload.build_query_request(query.bytes).send_with_retries(transport).await?;
    transport.report_progress(Progress::Decrypting);
    Ok(upload.keys.decrypt_answer(&answer, query.context))
}
