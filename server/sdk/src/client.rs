//! The asynchronous client for one server.

use std::sync::Arc;

use veilray_client::{Prediction, RemoteModel};
use veilray_protocol::{ModelMetadata, ModelSummary};

use crate::error::Error;
use crate::http::{ConnectOptions, HttpTransport};
use crate::preprocessor::ImageOptions;

/// Checks that a compatible server is at `url`, and returns a client for it.
pub async fn connect(url: &str, options: ConnectOptions) -> Result<Client, Error> {
    let client = Client { transport: HttpTransport::new(url, options)?, inner: Arc::default() };
    client.list_models().await?;
    Ok(client)
}

/// Classifies images on one server, which sees only evaluation keys and ciphertexts.
///
/// Clones share their keys. Calls may overlap, and those for one model run in turn. Dropping a future cancels its call.
/// Network waits never block the executor, but decoding and encryption run on it, for some milliseconds at a time.
#[derive(Clone)]
pub struct Client {
    transport: HttpTransport,
    inner: Arc<veilray_client::Client>,
}

impl Client {
    /// The models that the server offers.
    pub async fn list_models(&self) -> Result<Vec<ModelSummary>, Error> {
        Ok(self.inner.list_models(&self.transport).await?)
    }

    /// Classifies the bytes of an image file with the model called `model` or, without one, the best for the age.
    ///
    /// A model's keys are generated and uploaded with its first image, and again if the server has lost them.
    pub async fn classify(
        &self,
        file: &[u8],
        model: Option<&str>,
        options: &ImageOptions,
    ) -> Result<Prediction, Error> {
        let name = model.map(str::parse).transpose()?;
        let candidates = RemoteModel::fetch_candidates(&self.inner, &self.transport, name, false).await?;
        let metadata: Vec<&ModelMetadata> =
            candidates.iter().map(|model| model.manifest.metadata()).collect();
        let (index, image) = options.decode_for_best_model(file, &metadata)?;
        let input = options.apply_to(&image);
        Ok(self.inner.classify_image(&self.transport, &candidates[index].name, input).await?)
    }

    /// Destroys the keys of this client and its clones, and asks the server to delete its own.
    ///
    /// Without this call, the server deletes them when they expire.
    pub async fn close(&self) {
        self.inner.delete_all_keys(&self.transport).await;
    }
}
