//! One client's evaluation keys, during and after their upload.

use std::sync::{Arc, OnceLock};

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use veilray_ckks::{Backend, CpuBackend, KeySpec, Seed};
use veilray_comparison::{ExpandedKeyPart, TfheKeys};
use veilray_protocol::{EvaluationKey, EvaluationKeyMessage, KeyId, MessageSchema, RequiredKey};

use super::error::EvaluateError;

/// An upload in progress. Keys may arrive in any order, and from several threads.
pub struct PartialKeys<B: Backend = CpuBackend<'static>> {
    backend: B,
    schema: Arc<MessageSchema>,
    key_id: KeyId,
    entries: Vec<OnceLock<(Seed, ExpandedKey<B>)>>,
}

enum ExpandedKey<B: Backend> {
    KeySwitching(KeySpec, B::SwitchingKey),
    Tfhe(ExpandedKeyPart),
}

/// All the keys that a plan needs.
pub struct EvaluationKeys<'a, B: Backend = CpuBackend<'static>> {
    pub(crate) schema: &'a MessageSchema,
    pub(crate) key_id: KeyId,
    keys: FxHashMap<KeySpec, &'a B::SwitchingKey>,
    pub(crate) tfhe_keys: Option<TfheKeys<'a>>,
}

impl PartialKeys {
    /// Creates an empty set of keys on the CPU.
    pub fn new(schema: Arc<MessageSchema>, key_id: KeyId) -> Self {
        Self::with_backend(CpuBackend::new(schema.context()), schema, key_id)
    }

    /// Loads a file of concatenated key messages onto the CPU.
    pub fn from_file(schema: Arc<MessageSchema>, file: &[u8]) -> Result<Self, EvaluateError> {
        Self::from_file_with_backend(CpuBackend::new(schema.context()), schema, file)
    }

    /// The bytes that one client's complete keys occupy, with their masks expanded.
    pub fn get_memory_bytes(schema: &MessageSchema) -> usize {
        let limb_bytes = schema.context().degree() * size_of::<u32>();
        let count_bytes = |required: &RequiredKey| match *required {
            RequiredKey::KeySwitching(spec) => 2 * spec.digits().len() * spec.extended_level() * limb_bytes,
            RequiredKey::Tfhe(part) => part.get_memory_bytes(),
        };
        schema.required_keys().iter().map(count_bytes).sum()
    }
}

impl<B: Backend> PartialKeys<B> {
    /// Creates an empty set of keys on `backend`, which must compute in the ring of `schema`.
    pub fn with_backend(backend: B, schema: Arc<MessageSchema>, key_id: KeyId) -> Self {
        Self {
            entries: schema.required_keys().iter().map(|_| OnceLock::new()).collect(),
            backend,
            schema,
            key_id,
        }
    }

    /// Loads a file of concatenated key messages onto `backend`.
    pub fn from_file_with_backend(
        backend: B,
        schema: Arc<MessageSchema>,
        file: &[u8],
    ) -> Result<Self, EvaluateError> {
        let (key_id, messages) = EvaluationKeyMessage::split_file(file)?;
        let keys = Self::with_backend(backend, schema, key_id);
        messages.into_par_iter().try_for_each(|message| keys.insert_key(message).map(drop))?;
        Ok(keys)
    }

    /// Stores one key message and returns its index. Repeating a key has no effect, and no key is ever replaced.
    pub fn insert_key(&self, message: &[u8]) -> Result<usize, EvaluateError> {
        let EvaluationKeyMessage { index, key } =
            EvaluationKeyMessage::from_bytes(message, &self.schema, self.key_id)?;
        let seed = key.seed();
        let expand_key = || match (key, self.schema.required_keys()[index]) {
            (EvaluationKey::KeySwitching(key), RequiredKey::KeySwitching(spec)) => ExpandedKey::KeySwitching(
                spec,
                self.backend.load_key(key.expand(self.schema.context(), spec)),
            ),
            (EvaluationKey::Tfhe(key), RequiredKey::Tfhe(part)) => {
                ExpandedKey::Tfhe(ExpandedKeyPart::expand(part, &key))
            }
            _ => unreachable!("a key is parsed as the kind that the manifest requires"),
        };
        // Expands outside the lock: rayon may run other jobs meanwhile, and one of them may insert this key again.
        if self.entries[index].get().is_none() {
            drop(self.entries[index].set((seed, expand_key())));
        }
        let (stored_seed, _) = self.entries[index].wait();
        (*stored_seed == seed).then_some(index).ok_or(EvaluateError::Conflict { index })
    }

    /// Returns the keys, or `IncompleteKeys` if any is missing.
    pub fn require_complete(&self) -> Result<EvaluationKeys<'_, B>, EvaluateError> {
        let mut keys = FxHashMap::default();
        let mut tfhe_parts = Vec::new();
        for (_, key) in self.entries.iter().filter_map(OnceLock::get) {
            match key {
                ExpandedKey::KeySwitching(spec, key) => _ = keys.insert(*spec, key),
                ExpandedKey::Tfhe(part) => tfhe_parts.push(part),
            }
        }
        match (keys.len() + tfhe_parts.len(), self.entries.len()) {
            (received_count, required_count) if received_count < required_count => {
                Err(EvaluateError::IncompleteKeys { received_count, required_count })
            }
            _ => Ok(EvaluationKeys {
                schema: &self.schema,
                key_id: self.key_id,
                keys,
                tfhe_keys: TfheKeys::new(tfhe_parts),
            }),
        }
    }
}

impl<B: Backend> EvaluationKeys<'_, B> {
    pub(crate) fn get_key(&self, spec: KeySpec) -> &B::SwitchingKey {
        self.keys[&spec]
    }
}
