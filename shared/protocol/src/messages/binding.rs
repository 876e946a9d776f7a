//! The first field of every evaluation key, query and answer.

use serde::{Deserialize, Serialize};

use crate::{Digest, Error, KeyId, MessageKind, MessageSchema};

/// Binds a message to one plan and one secret key.
#[derive(Serialize, Deserialize)]
pub(super) struct Binding {
    plan_digest: Digest,
    pub key_id: KeyId,
}

impl Binding {
    pub fn new(schema: &MessageSchema, key_id: KeyId) -> Self {
        Self { plan_digest: schema.digest(), key_id }
    }

    pub fn verify(&self, kind: MessageKind, schema: &MessageSchema, key_id: KeyId) -> Result<(), Error> {
        if self.plan_digest != schema.digest() {
            return Err(Error::ModelMismatch { kind });
        }
        if self.key_id != key_id {
            return Err(Error::KeyMismatch { kind });
        }
        Ok(())
    }
}
