//! The message that uploads one evaluation key.

use serde::{Deserialize, Serialize};
use veilray_ckks::{Seed, SeededKey};

use super::binding::Binding;
use crate::bit_packing::{pack_residues, unpack_poly};
use crate::comparison::SeededTfheKey;
use crate::error::check_length;
use crate::{Error, KeyId, MessageKind, MessageSchema, RequiredKey};

const KIND: MessageKind = MessageKind::EvaluationKey;

/// One of the evaluation keys that a schema requires.
pub struct EvaluationKeyMessage {
    /// Its index in [`MessageSchema::required_keys`].
    pub index: usize,
    /// The key.
    pub key: EvaluationKey,
}

/// The key for the [`RequiredKey`] variant of the same name.
#[allow(missing_docs)]
pub enum EvaluationKey {
    KeySwitching(SeededKey),
    Tfhe(SeededTfheKey),
}

impl EvaluationKey {
    /// The public seed of its masks.
    pub fn seed(&self) -> Seed {
        let (Self::KeySwitching(SeededKey { seed, .. }) | Self::Tfhe(SeededTfheKey { seed, .. })) = self;
        *seed
    }
}

#[derive(Serialize, Deserialize)]
struct KeyBody<'a> {
    binding: Binding,
    index: usize,
    seed: [u8; 32],
    /// The bodies of all digits, concatenated.
    #[serde(with = "serde_bytes")]
    bodies: &'a [u8],
}

impl EvaluationKeyMessage {
    /// Encodes the message.
    pub fn to_bytes(&self, schema: &MessageSchema, key_id: KeyId) -> Vec<u8> {
        let bodies = match &self.key {
            EvaluationKey::KeySwitching(key) => {
                &key.bodies.iter().map(|body| pack_residues(body.residues())).collect::<Vec<_>>().concat()
            }
            EvaluationKey::Tfhe(key) => &key.bodies,
        };
        let binding = Binding::new(schema, key_id);
        KIND.encode_message(&KeyBody { binding, index: self.index, seed: self.key.seed().0, bodies }).bytes
    }

    /// Decodes a message, which must be bound to `schema` and `key_id`.
    pub fn from_bytes(bytes: &[u8], schema: &MessageSchema, key_id: KeyId) -> Result<Self, Error> {
        let (KeyBody { binding, index, seed, bodies }, _) = KIND.decode_message(bytes)?;
        binding.verify(KIND, schema, key_id)?;
        let &required_key = schema.required_keys().get(index).ok_or(Error::InvalidEntry {
            kind: KIND,
            entry: "index",
            index,
        })?;
        check_length(KIND, "bytes", schema.get_key_bytes(required_key), bodies.len())?;
        let seed = Seed(seed);
        let key = match required_key {
            RequiredKey::KeySwitching(spec) => {
                let bodies = bodies
                    .chunks_exact(bodies.len() / spec.digits().len())
                    .map(|body| unpack_poly(KIND, schema.context(), spec.extended_level(), body))
                    .collect::<Result<_, _>>()?;
                EvaluationKey::KeySwitching(SeededKey { seed, bodies })
            }
            RequiredKey::Tfhe(_) => EvaluationKey::Tfhe(SeededTfheKey { seed, bodies: bodies.into() }),
        };
        Ok(Self { index, key })
    }

    /// Splits a file of concatenated messages, without validating them. Also returns the key id of the first.
    pub fn split_file(mut file: &[u8]) -> Result<(KeyId, Vec<&[u8]>), Error> {
        let (KeyBody { binding, .. }, _) = KIND.peek_message(file)?;
        let mut messages = Vec::new();
        while !file.is_empty() {
            let (_, message_length) = KIND.peek_message::<KeyBody>(file)?;
            let (message, remainder) = file.split_at(message_length);
            messages.push(message);
            file = remainder;
        }
        Ok((binding.key_id, messages))
    }
}
