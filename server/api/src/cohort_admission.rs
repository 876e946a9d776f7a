//! Admission control for cohort batches.
//!
//! Uploading and evaluating take separate slots, so a slow upload never holds the memory of an evaluation.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use crate::body_reader::BodyReader;
use crate::error::ApiError;
use crate::memory::CohortSlots;

/// 2 Mbit/s, at which a batch of 145 MB takes ten minutes.
const MIN_BYTES_PER_SECOND: f64 = 250_000.0;
/// 10 Mbit/s, at which that batch takes half of `UPLOAD_SLOT_TIMEOUT`. It applies while another batch waits.
const MIN_CONTENDED_BYTES_PER_SECOND: f64 = 1_250_000.0;
const UPLOAD_SLOT_TIMEOUT: Duration = Duration::from_secs(240);

pub(crate) struct CohortAdmission {
    upload_permits: Arc<Semaphore>,
    evaluation_permits: Arc<Semaphore>,
    /// Each batch that waits for an upload slot holds a clone.
    waiter_token: Arc<()>,
    pub body_reader: BodyReader,
}

impl CohortAdmission {
    pub fn new(slots: CohortSlots, read_timeout: Duration) -> Self {
        let waiter_token = Arc::new(());
        let weak_token = Arc::downgrade(&waiter_token);
        let get_min_rate = move || match weak_token.strong_count() {
            0 | 1 => MIN_BYTES_PER_SECOND,
            _ => MIN_CONTENDED_BYTES_PER_SECOND,
        };
        Self {
            upload_permits: Semaphore::new(slots.upload_count).into(),
            evaluation_permits: Semaphore::new(slots.evaluation_count).into(),
            waiter_token,
            body_reader: BodyReader::new(
                slots.upload_count * slots.size.query_bytes,
                get_min_rate,
                read_timeout,
            ),
        }
    }

    /// A batch waits unread for its slot, because rejecting it part-way would waste a long upload.
    pub async fn acquire_upload_slot(&self) -> Result<OwnedSemaphorePermit, ApiError> {
        if let Ok(permit) = self.upload_permits.clone().try_acquire_owned() {
            return Ok(permit);
        }
        let _waiting = self.waiter_token.clone();
        let permit = timeout(UPLOAD_SLOT_TIMEOUT, self.upload_permits.clone().acquire_owned()).await;
        permit.ok().and_then(Result::ok).ok_or(ApiError::Overloaded)
    }

    /// For a batch that has arrived. The wait depends on other evaluations only, and never on a client's link.
    pub async fn acquire_evaluation_slot(&self) -> Result<OwnedSemaphorePermit, ApiError> {
        self.evaluation_permits.clone().acquire_owned().await.map_err(|_| ApiError::Internal)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn minimum_rate_is_raised_only_while_a_batch_waits() {
        actix_web::rt::System::new().block_on(async {
            let admission =
                CohortAdmission::new(CohortSlots { upload_count: 1, ..Default::default() }, Duration::ZERO);
            let _slot = admission.acquire_upload_slot().await.unwrap();
            assert_eq!((admission.body_reader.get_min_bytes_per_second)(), MIN_BYTES_PER_SECOND);

            let mut waiting = Box::pin(admission.acquire_upload_slot());
            assert!(waiting.as_mut().now_or_never().is_none());
            assert_eq!((admission.body_reader.get_min_bytes_per_second)(), MIN_CONTENDED_BYTES_PER_SECOND);

            drop(waiting);
            assert_eq!((admission.body_reader.get_min_bytes_per_second)(), MIN_BYTES_PER_SECOND);
        });
    }
}
