//! A secret key, with the schema of the messages that are encrypted under it.

use std::sync::Arc;

use veilray_ckks::{SecretKey, Seed, TrimmedCiphertext};
use veilray_protocol::comparison::RING_SWITCHING_KEY;
use veilray_protocol::{
    CiphertextSpec, EvaluationKey, EvaluationKeyMessage, KeyId, MessageSchema, QueryCiphertext, RequiredKey,
};
use zeroize::Zeroizing;

use crate::{Error, TfheSecret};

/// One secret key, for one plan: an image model's or a regression job's.
pub struct ClientKey {
    pub(crate) schema: Arc<MessageSchema>,
    pub(crate) id: KeyId,
    pub(crate) secret_key: SecretKey,
}

impl ClientKey {
    /// Samples a secret key and a random id.
    pub(crate) fn generate(schema: Arc<MessageSchema>) -> Result<Self, Error> {
        let Seed(random_bytes) = Seed::fresh()?;
        let id = KeyId(std::array::from_fn(|index| random_bytes[index]));
        Ok(Self { secret_key: SecretKey::generate(schema.context())?, id, schema })
    }

    /// Generates and encodes the key at `index` of the schema's required keys.
    pub(crate) fn generate_evaluation_key(&mut self, index: usize) -> Result<Vec<u8>, Error> {
        let context = self.schema.context();
        let tfhe_secret = self.derive_tfhe_secret();
        let key = match self.schema.required_keys()[index] {
            RequiredKey::KeySwitching(RING_SWITCHING_KEY) => {
                let subring_secret = tfhe_secret.derive_subring_secret();
                let key = self.secret_key.generate_ring_switching_key(
                    context,
                    RING_SWITCHING_KEY,
                    &subring_secret,
                )?;
                EvaluationKey::KeySwitching(key)
            }
            RequiredKey::KeySwitching(spec) => {
                EvaluationKey::KeySwitching(self.secret_key.generate_switching_key(context, spec)?)
            }
            RequiredKey::Tfhe(part) => EvaluationKey::Tfhe(tfhe_secret.generate_key(part)?),
        };
        Ok(EvaluationKeyMessage { index, key }.to_bytes(&self.schema, self.id))
    }

    pub(crate) fn derive_tfhe_secret(&self) -> TfheSecret {
        TfheSecret::from_ckks_seed(self.secret_key.seed())
    }

    pub(crate) fn encrypt_slots(
        &mut self,
        slots: &[f64],
        spec: CiphertextSpec,
    ) -> Result<QueryCiphertext, Error> {
        Ok(QueryCiphertext::Seeded(self.secret_key.encrypt(
            self.schema.context(),
            slots,
            spec.level,
            spec.scale,
        )?))
    }

    /// The slots of each ciphertext of an answer. They hold noise, so they must not leave this crate.
    pub(crate) fn decrypt_slots(&self, ciphertexts: &[TrimmedCiphertext]) -> Vec<Zeroizing<Vec<f64>>> {
        let context = self.schema.context();
        let scale = self.schema.answer_scale();
        ciphertexts.iter().map(|ciphertext| self.secret_key.decrypt(context, ciphertext, scale)).collect()
    }
}
