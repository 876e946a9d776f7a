//! Generates evaluation keys and uploads them, as a resumable pipeline.

use std::borrow::BorrowMut;
use std::collections::VecDeque;
use std::sync::Arc;

use veilray_protocol::{MessageSchema, ModelName};

use crate::{ClientKey, Error, Keys, Method, Progress, Request, Transport};

/// With two, one key is in transit while the response to the other is awaited.
const MAX_CONCURRENT_UPLOADS: usize = 2;

/// The upload of one secret key's evaluation keys to one server.
///
/// A key is buffered until the server acknowledges it, so an upload that fails or is cancelled resumes with the same
/// bytes.
pub struct KeyUpload<K = Keys> {
    /// The owner of the secret key.
    pub keys: K,
    /// The path of the keys on the server.
    pub(crate) path: String,
    acknowledged_count: usize,
    /// The generated keys that follow the acknowledged ones.
    pending_keys: VecDeque<Arc<Vec<u8>>>,
    has_started: bool,
}

impl<K: BorrowMut<ClientKey>> KeyUpload<K> {
    /// Prepares an upload for `model`. It generates and sends nothing.
    pub fn new(keys: K, model: &ModelName) -> Self {
        let path = format!("v1/models/{model}/keys/{}", keys.borrow().id);
        Self { keys, path, acknowledged_count: 0, pending_keys: VecDeque::new(), has_started: false }
    }

    /// The request that evaluates `query` under these keys.
    pub fn build_query_request(&self, query: Vec<u8>) -> Request {
        let path = format!("{}/queries", self.path);
        Request::new(Method::Post, path, Some(query.into()), self.schema().get_answer_bytes())
    }

    /// Generates and buffers the next key. Returns `false` if every key had already been generated.
    pub fn generate_next_key(&mut self) -> Result<bool, Error> {
        let index = self.acknowledged_count + self.pending_keys.len();
        let is_required = index < self.schema().required_keys().len();
        if is_required {
            self.pending_keys.push_back(self.keys.borrow_mut().generate_evaluation_key(index)?.into());
        }
        Ok(is_required)
    }

    /// Uploads every unacknowledged key, and generates each key while the earlier ones are in transit.
    pub async fn upload_remaining_keys(&mut self, transport: &impl Transport) -> Result<(), Error> {
        let mut in_flight = VecDeque::new();
        while self.acknowledged_count < self.schema().required_keys().len() {
            transport.report_progress(self.get_progress());
            while in_flight.len() < MAX_CONCURRENT_UPLOADS
                && (in_flight.len() < self.pending_keys.len() || self.generate_next_key()?)
            {
                in_flight.push_back(self.build_key_request(in_flight.len()).send_with_retries(transport));
                self.has_started = true;
            }
            if self.pending_keys.len() == in_flight.len() {
                self.generate_next_key()?;
            }
            in_flight.pop_front().expect("an unacknowledged key is in flight").await?;
            self.pending_keys.pop_front();
            self.acknowledged_count += 1;
            if self.pending_keys.is_empty() {
                transport.report_progress(self.get_progress());
            }
        }
        Ok(())
    }

    /// Asks the server to delete the keys. They expire there in any case, so a failure is ignored.
    pub async fn delete_remote_keys(&self, transport: &impl Transport) {
        if self.has_started {
            drop(transport.send_request(Request::new(Method::Delete, self.path.clone(), None, 0)).await);
        }
    }

    fn schema(&self) -> &MessageSchema {
        &self.keys.borrow().schema
    }

    fn build_key_request(&self, pending_index: usize) -> Request {
        let path = format!("{}/{}", self.path, self.acknowledged_count + pending_index);
        Request::new(Method::Put, path, Some(self.pending_keys[pending_index].clone()), 0)
    }

    fn get_progress(&self) -> Progress {
        let schema = self.schema();
        let acknowledged_keys = &schema.required_keys()[..self.acknowledged_count];
        Progress::UploadingKeys {
            sent_bytes: acknowledged_keys.iter().map(|&key| schema.get_key_bytes(key)).sum(),
            total_bytes: schema.get_total_key_bytes(),
        }
    }
}
