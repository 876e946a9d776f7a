//! The progress events of a job.

use serde::{Deserialize, Serialize};

/// The step that a job has reached.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Progress {
    Reading,
    /// Generating and uploading evaluation keys. Only a model's first query has this step.
    #[serde(rename = "keys")]
    UploadingKeys {
        #[serde(rename = "sent")]
        sent_bytes: usize,
        #[serde(rename = "total")]
        total_bytes: usize,
    },
    Encrypting,
    /// Uploading a query, and waiting for its answer.
    Evaluating {
        #[serde(rename = "total")]
        query_bytes: usize,
    },
    Decrypting,
    /// The server is busy or unreachable, and the request will be retried after `milliseconds`.
    Waiting {
        milliseconds: u32,
    },
}
