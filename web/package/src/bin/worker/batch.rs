//! The worker's state for one `classifyAll` call.

use std::rc::Rc;
use std::sync::Arc;

use veilray_client::{BatchQueue, Client, Error, Outcome, Prediction, RemoteModel, RemoteScorer};
use veilray_package::{ImageOptions, WorkerMessage};
use veilray_protocol::{Problem, ValidatedManifest};

use crate::host::Host;
use crate::selection::Selection;

pub struct Batch {
    client: Rc<Client>,
    models: Vec<RemoteModel>,
    /// Each entry's tag is its patient's age.
    queue: BatchQueue<Option<f64>>,
}

impl Batch {
    pub fn new(client: Rc<Client>, models: Vec<RemoteModel>) -> Self {
        Self { client, queue: BatchQueue::new(models.len()), models }
    }

    /// Queues the input of the image attached to `message`, or the reason why it has none.
    pub async fn push_image(&mut self, host: &Host, message: &WorkerMessage, options: ImageOptions) {
        if let Err(error) = self.try_push_image(host, message, options).await {
            self.push_failure(error.into());
        }
    }

    pub fn push_failure(&mut self, problem: Problem) {
        self.queue.push_failure(None, problem);
    }

    /// Returns the oldest entry's outcome, or `None` if the queue needs more entries. With `flush` it needs none.
    pub async fn next_outcome(&mut self, host: &Host, flush: bool) -> Option<Outcome> {
        if flush {
            self.queue.close();
        }
        let scorer = RemoteScorer { client: &self.client, transport: host, models: &self.models };
        let (age, outcome) = self.queue.next_outcome(&scorer).await?;
        Some(outcome.map(|prediction| Prediction { age, ..prediction }))
    }

    async fn try_push_image(
        &mut self,
        host: &Host,
        message: &WorkerMessage,
        options: ImageOptions,
    ) -> Result<(), Error> {
        let candidates = list_manifests(&self.models);
        let selection = Selection::new(host, message, options, &candidates).await?;
        self.queue.push_input(
            selection.age,
            selection.model_index,
            selection.preprocess_image(options, &candidates)?,
        );
        Ok(())
    }
}

pub fn list_manifests(models: &[RemoteModel]) -> Vec<Arc<ValidatedManifest>> {
    models.iter().map(|model| model.manifest.clone()).collect()
}
