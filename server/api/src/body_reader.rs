//! Reads request bodies within a size limit, a minimum transfer rate and a memory budget.

use std::sync::Arc;
use std::time::Duration;

use actix_web::HttpRequest;
use actix_web::http::header::{self, ContentLength, Header};
use actix_web::web::Payload;
use futures_util::StreamExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};

use crate::error::ApiError;

/// 32 kbit/s, which is below the rate of a 2G connection.
pub(crate) const MIN_BYTES_PER_SECOND: f64 = 4000.0;
const BUFFER_GROWTH_FACTOR: usize = 4;

pub(crate) struct BodyReader {
    /// One permit for each byte.
    memory_permits: Arc<Semaphore>,
    /// Called for each chunk, so that the minimum can follow the load.
    pub get_min_bytes_per_second: Box<dyn Fn() -> f64 + Send + Sync>,
    read_timeout: Duration,
}

/// A request body. Its memory is counted until it is dropped.
#[derive(Default)]
pub(crate) struct Body {
    bytes: Vec<u8>,
    memory_permits: Vec<OwnedSemaphorePermit>,
}

impl Body {
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }
}

impl BodyReader {
    pub fn new(
        memory_bytes: usize,
        get_min_bytes_per_second: impl Fn() -> f64 + Send + Sync + 'static,
        read_timeout: Duration,
    ) -> Self {
        Self {
            memory_permits: Semaphore::new(memory_bytes).into(),
            get_min_bytes_per_second: Box::new(get_min_bytes_per_second),
            read_timeout,
        }
    }

    /// Reads a body of at most `max_bytes`, if `admit_request` accepts its length. Also returns that call's result.
    ///
    /// A rejected body is still read and discarded, because many clients read no response until they have sent it.
    pub async fn read_body<T>(
        &self,
        request: &HttpRequest,
        mut payload: Payload,
        max_bytes: usize,
        admit_request: impl AsyncFnOnce(usize) -> Result<T, ApiError>,
    ) -> Result<(Body, T), ApiError> {
        let content_length = request
            .headers()
            .contains_key(header::CONTENT_LENGTH)
            .then(|| ContentLength::parse(request).map_or(usize::MAX, |length| length.0));
        let expected_bytes = content_length.unwrap_or(max_bytes);
        let admission = admit_request(expected_bytes.min(max_bytes)).await;
        if expected_bytes > max_bytes {
            return Err(admission.err().unwrap_or(ApiError::BodyTooLarge { max_bytes }));
        }
        let mut result = admission.map(|admission| (Body::default(), admission));
        let start_time = Instant::now();
        let mut received_bytes = 0;
        loop {
            let deadline = self.compute_deadline(start_time, received_bytes);
            let next_chunk = timeout_at(deadline, payload.next()).await;
            let Some(chunk) = next_chunk.map_err(|_| ApiError::TooSlow { received_bytes })? else {
                return result;
            };
            let chunk = chunk.map_err(|_| ApiError::Interrupted { received_bytes })?;
            received_bytes += chunk.len();
            if received_bytes > expected_bytes {
                return Err(ApiError::BodyTooLarge { max_bytes });
            }
            result = result.and_then(|(body, admission)| {
                Ok((self.append_chunk(body, &chunk, expected_bytes)?, admission))
            });
        }
    }

    /// A client may stall, or fall behind the minimum rate, for `read_timeout`.
    fn compute_deadline(&self, start_time: Instant, received_bytes: usize) -> Instant {
        let allowed_duration =
            Duration::from_secs_f64(received_bytes as f64 / (self.get_min_bytes_per_second)());
        Instant::now().min(start_time + allowed_duration) + self.read_timeout
    }

    /// Memory is acquired as chunks arrive, so that a `Content-Length` alone reserves none.
    fn append_chunk(&self, mut body: Body, chunk: &[u8], expected_bytes: usize) -> Result<Body, ApiError> {
        let required_bytes = body.bytes.len() + chunk.len();
        if required_bytes > body.bytes.capacity() {
            let capacity = expected_bytes.min(BUFFER_GROWTH_FACTOR * required_bytes);
            let permit =
                self.memory_permits.clone().try_acquire_many_owned((capacity - body.bytes.capacity()) as u32);
            body.memory_permits.push(permit.map_err(|_| ApiError::Overloaded)?);
            body.bytes.reserve_exact(capacity - body.bytes.len());
        }
        body.bytes.extend_from_slice(chunk);
        Ok(body)
    }
}
