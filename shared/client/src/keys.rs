//! Encrypts an image model's inputs, and decrypts its answers.

use std::borrow::{Borrow, BorrowMut};
use std::sync::Arc;

use veilray_protocol::comparison::{IN_RANGE_PLAINTEXT, OUT_OF_RANGE_PLAINTEXT};
use veilray_protocol::{Answer, ComparisonResult, Digest, KeyId, ValidatedManifest};

use crate::answer_check::extract_checked_logits;
use crate::input_packing::build_query;
use crate::{ClientKey, EncryptedQuery, Error, Prediction, QueryContext, TfheSecret};

/// A result for each input of one query.
pub(crate) type QueryResults = Vec<Result<Prediction, Error>>;

/// One secret key, for one image model.
pub struct Keys {
    pub(crate) manifest: Arc<ValidatedManifest>,
    pub(crate) client_key: ClientKey,
}

impl Keys {
    /// Samples a secret key and a random id.
    pub fn generate(manifest: Arc<ValidatedManifest>) -> Result<Self, Error> {
        Ok(Self { client_key: ClientKey::generate(manifest.schema().clone())?, manifest })
    }

    /// The manifest of the model that these keys are for.
    pub fn manifest(&self) -> &Arc<ValidatedManifest> {
        &self.manifest
    }

    /// The id under which a server stores the evaluation keys.
    pub fn id(&self) -> KeyId {
        self.client_key.id
    }

    /// Generates and encodes the evaluation key at `index`.
    ///
    /// # Panics
    ///
    /// If the manifest's schema requires no key at `index`.
    pub fn generate_evaluation_key(&mut self, index: usize) -> Result<Vec<u8>, Error> {
        self.client_key.generate_evaluation_key(index)
    }

    /// Generates and encodes every evaluation key. Their concatenation is an evaluation key file.
    pub fn generate_evaluation_keys(&mut self) -> Result<Vec<Vec<u8>>, Error> {
        (0..self.manifest.schema().required_keys().len())
            .map(|index| self.generate_evaluation_key(index))
            .collect()
    }

    /// The TFHE secrets, for tests of what an answer reveals to their holder.
    #[doc(hidden)]
    pub fn derive_tfhe_secret(&self) -> TfheSecret {
        self.client_key.derive_tfhe_secret()
    }

    /// Encrypts preprocessed inputs: one, or up to a cohort's batch size. The query's size depends on the model alone.
    pub fn encrypt_inputs(&mut self, inputs: &[impl AsRef<[f32]>]) -> Result<EncryptedQuery, Error> {
        let inputs: Vec<&[f32]> = inputs.iter().map(AsRef::as_ref).collect();
        build_query(&self.manifest, self.id(), &inputs, &mut |slots, spec| {
            self.client_key.encrypt_slots(slots, spec)
        })
    }

    /// The result for each image of `query`. A corrupt answer, or one that fails its check, fails all of them.
    ///
    /// No outcome changes the key, because a server that saw the key change would learn the outcome.
    pub fn decrypt_answer(&self, answer: &[u8], query: QueryContext) -> Vec<Result<Prediction, Error>> {
        self.decrypt_predictions(answer, Some(query.digest), query.image_count)
            .unwrap_or_else(|error| vec![Err(error); query.image_count])
    }

    /// The result in an answer for one image. The answer must carry `expected_query`, if that is given.
    pub fn decrypt_single_answer(
        &self,
        answer: &[u8],
        expected_query: Option<Digest>,
    ) -> Result<Prediction, Error> {
        self.decrypt_predictions(answer, expected_query, 1)?.remove(0)
    }

    fn decrypt_predictions(
        &self,
        answer: &[u8],
        expected_query: Option<Digest>,
        image_count: usize,
    ) -> Result<QueryResults, Error> {
        let schema = self.manifest.schema();
        let mut results = if self.manifest.is_verdict_only() {
            vec![self.decrypt_verdicts(ComparisonResult::from_bytes(
                answer,
                schema,
                self.id(),
                expected_query,
            )?)]
        } else {
            self.decrypt_logits(Answer::from_bytes(answer, schema, self.id(), expected_query)?, image_count)?
        };
        let model = self.manifest.model_digest().to_string();
        results.iter_mut().flatten().for_each(|prediction| prediction.model.clone_from(&model));
        Ok(results)
    }

    fn decrypt_logits(&self, answer: Answer, image_count: usize) -> Result<QueryResults, Error> {
        let manifest = &self.manifest;
        let slots = self.client_key.decrypt_slots(&answer.ciphertexts);
        match extract_checked_logits(manifest, slots, image_count) {
            Some(image_logits) => Ok(image_logits
                .into_iter()
                .map(|logits| Prediction::new_in_range(manifest.metadata(), logits, answer.accepted_range))
                .collect()),
            None if manifest.is_cohort() => Err(Error::BatchCheckFailed { image_count }),
            None => Err(Error::CheckFailed),
        }
    }

    fn decrypt_verdicts(&self, ComparisonResult(ciphertexts): ComparisonResult) -> Result<Prediction, Error> {
        let secret = self.derive_tfhe_secret();
        // Every ciphertext is decrypted, so that the time taken does not reveal which was the first to fail.
        let plaintexts: Vec<Option<u32>> =
            ciphertexts.iter().map(|ciphertext| secret.decrypt_plaintext(ciphertext)).collect();
        match plaintexts.into_iter().collect::<Option<Vec<u32>>>().as_deref() {
            Some([IN_RANGE_PLAINTEXT, verdicts @ ..]) => {
                Prediction::from_verdict_plaintexts(self.manifest.metadata(), verdicts)
                    .ok_or(Error::CheckFailed)
            }
            Some([OUT_OF_RANGE_PLAINTEXT, ..]) => Err(Error::OutOfRange { logits: Vec::new() }),
            _ => Err(Error::CheckFailed),
        }
    }
}

impl Borrow<ClientKey> for Keys {
    fn borrow(&self) -> &ClientKey {
        &self.client_key
    }
}

impl BorrowMut<ClientKey> for Keys {
    fn borrow_mut(&mut self) -> &mut ClientKey {
        &mut self.client_key
    }
}
