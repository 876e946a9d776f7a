//! One client's state on the server: evaluation keys for a model, or evaluation keys and a table.

use std::time::Duration;

use veilray_engine::{EncryptedTable, PartialKeys};
use veilray_protocol::{KeyId, ModelName};

use crate::error::ApiError;

/// A running regression job is never idle for this long, so such a table's client has gone.
const MAX_TABLE_LIFETIME: Duration = Duration::from_secs(60);

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct SessionKey {
    pub model_name: ModelName,
    pub key_id: KeyId,
}

pub(crate) struct Session {
    pub keys: PartialKeys,
    pub table: Option<EncryptedTable>,
}

impl Session {
    /// Stores an evaluation key, whose message must hold `path_index` as its index.
    pub fn insert_key(&self, path_index: usize, message: &[u8]) -> Result<(), ApiError> {
        let message_index = self.keys.insert_key(message)?;
        (message_index == path_index)
            .then_some(())
            .ok_or(ApiError::IndexMismatch { path_index, message_index })
    }

    /// The idle time after which this session expires.
    pub fn get_lifetime(&self, key_lifetime: Duration) -> Duration {
        if self.table.is_some() { key_lifetime.min(MAX_TABLE_LIFETIME) } else { key_lifetime }
    }
}
