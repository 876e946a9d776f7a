//! Validates an untrusted manifest against the pinned parameter sets and a client's limits.

use std::sync::Arc;

use veilray_ckks::{Context, KeySpec, KeySwitchKind};

use crate::comparison::{RING_SWITCHING_KEY, TfheKeyPart};
use crate::error::check_limit;
use crate::message_schema::AnswerLayout;
use crate::{
    ANSWER_SCALE_RANGE, CiphertextSpec, Digest, Error, EvaluationMode, IoSpec, MIN_CHECK_SLOT_COUNT,
    Manifest, MessageKind, MessageSchema, ModelMetadata, OodDetector, ParameterSet, QUERY_SCALE_RANGE,
    RequiredKey,
};

/// The maximum size of a manifest.
pub const MAX_MANIFEST_BYTES: usize = 16_000_000;
/// The maximum number of evaluation keys that a manifest lists.
pub const MAX_KEY_COUNT: usize = 512;
/// The maximum total size of the evaluation keys.
pub const MAX_KEY_BYTES: usize = 400_000_000;
/// The maximum size of a query for one image.
pub const MAX_QUERY_BYTES: usize = 100_000_000;
/// The maximum size of a cohort's query.
pub const MAX_COHORT_BYTES: usize = 400_000_000;
/// The maximum size of a secret or public key file, which holds a manifest and at most one polynomial.
pub const MAX_KEY_FILE_BYTES: usize = MAX_MANIFEST_BYTES + 4_000_000;
/// The maximum number of logits in a cohort's answer, where each takes a ciphertext.
const MAX_COHORT_OUTPUT_COUNT: usize = 64;

const KIND: MessageKind = MessageKind::Manifest;

/// A [`Manifest`] that passed every check, with the [`MessageSchema`] that follows from it.
pub struct ValidatedManifest {
    bytes: Vec<u8>,
    manifest: Manifest,
    schema: Arc<MessageSchema>,
}

impl ValidatedManifest {
    /// Decodes a manifest. Rejects unpinned parameters, inconsistent fields and sizes beyond the limits.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        check_limit("bytes of manifest", bytes.len(), MAX_MANIFEST_BYTES)?;
        let (manifest, digest): (Manifest, _) = KIND.decode_message(bytes)?;
        let parameter_set = ParameterSet::from_name(&manifest.parameter_set)?;
        manifest.metadata.validate(manifest.io.answer.output_slots.len())?;
        if !manifest.ood_detector.as_ref().is_none_or(OodDetector::has_valid_dimensions) {
            return Err(Error::Malformed { kind: KIND, reason: "its input check has the wrong dimensions" });
        }
        check_limit("evaluation keys", manifest.io.keys.len(), MAX_KEY_COUNT)?;
        let schema = Arc::new(build_schema(&manifest, digest, parameter_set));
        let validated = Self { bytes: bytes.into(), manifest, schema };
        validated.validate_keys()?;
        validated.validate_query()?;
        validated.validate_answer()?;
        Ok(validated)
    }

    /// The encoded manifest.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// What this model's keys, queries and answers are validated against.
    pub fn schema(&self) -> &Arc<MessageSchema> {
        &self.schema
    }

    /// The parameter set's precomputed tables.
    pub fn context(&self) -> &'static Context {
        self.schema.context()
    }

    /// The digest of the model that the plan was compiled from.
    pub fn model_digest(&self) -> Digest {
        self.manifest.model_digest
    }

    /// The preprocessing, the labels and the model card.
    pub fn metadata(&self) -> &ModelMetadata {
        &self.manifest.metadata
    }

    /// The detector that an image must pass before it is encrypted.
    pub fn ood_detector(&self) -> Option<&OodDetector> {
        self.manifest.ood_detector.as_ref()
    }

    /// The packing of queries and answers.
    pub fn io(&self) -> &IoSpec {
        &self.manifest.io
    }

    /// Whether answers hold verdicts and no logits.
    pub fn is_verdict_only(&self) -> bool {
        matches!(self.io().mode, EvaluationMode::VerdictOnly)
    }

    /// Whether a query packs one image into each slot.
    pub fn is_cohort(&self) -> bool {
        matches!(self.io().mode, EvaluationMode::Cohort { .. })
    }

    /// The maximum number of images in one query.
    pub fn get_max_batch_size(&self) -> usize {
        if self.is_cohort() { self.context().slot_count() - MIN_CHECK_SLOT_COUNT } else { 1 }
    }

    fn validate_keys(&self) -> Result<(), Error> {
        if let Some(index) = self.io().keys.iter().position(|&spec| !self.is_valid_key(spec.into())) {
            return Err(Error::InvalidEntry { kind: KIND, entry: "evaluation key", index });
        }
        check_limit("bytes of evaluation keys", self.schema.get_total_key_bytes(), MAX_KEY_BYTES)
    }

    fn is_valid_key(&self, spec: KeySpec) -> bool {
        let is_valid_kind = match spec.kind {
            KeySwitchKind::Relinearisation => true,
            KeySwitchKind::Rotation(steps) => (1..self.context().slot_count()).contains(&steps),
            KeySwitchKind::RingSwitch => false,
        };
        is_valid_kind
            && spec.level > 0
            && spec.special_prime_count > 0
            && spec.digit_width > 0
            && spec.extended_level() <= self.context().prime_count()
    }

    fn validate_query(&self) -> Result<(), Error> {
        let specs = &self.io().query;
        let input_length = self.metadata().input.get_input_length();
        let min_count = if self.is_cohort() { input_length } else { 1 };
        if specs.len() < min_count {
            let unit = "query ciphertexts";
            return Err(Error::LengthMismatch { kind: KIND, unit, expected: min_count, actual: specs.len() });
        }
        for (index, spec) in specs.iter().enumerate() {
            let is_valid = (1..=self.context().prime_count()).contains(&spec.level)
                && QUERY_SCALE_RANGE.contains(&spec.scale)
                && self.is_valid_period(spec.slot_sources.len())
                && (spec.slot_sources.len() == 1 || !self.is_cohort())
                && spec.slot_sources.iter().all(|&source| source as usize <= input_length);
            if !is_valid {
                return Err(Error::InvalidEntry { kind: KIND, entry: "query ciphertext", index });
            }
        }
        let max_bytes = if self.is_cohort() { MAX_COHORT_BYTES } else { MAX_QUERY_BYTES };
        check_limit("bytes for each query", self.schema.get_query_bytes(), max_bytes)
    }

    fn validate_answer(&self) -> Result<(), Error> {
        let spec = &self.io().answer;
        let slots = &spec.output_slots;
        let is_valid_for_mode = match &self.io().mode {
            EvaluationMode::Single => {
                let is_distinct_slot =
                    |(index, slot): (usize, &usize)| *slot < spec.period && !slots[..index].contains(slot);
                spec.period >= slots.len() + MIN_CHECK_SLOT_COUNT
                    && slots.iter().enumerate().all(is_distinct_slot)
            }
            EvaluationMode::Cohort { zero_input_logits } => {
                let max_magnitude = self.context().modulus(0..1) / 2.0 / spec.scale;
                spec.period == self.context().slot_count()
                    && zero_input_logits.len() <= MAX_COHORT_OUTPUT_COUNT
                    && slots.iter().copied().eq(0..zero_input_logits.len())
                    && zero_input_logits.iter().all(|logit| logit.abs() < max_magnitude)
            }
            EvaluationMode::VerdictOnly => self.metadata().supports_verdict_only(),
        };
        if ANSWER_SCALE_RANGE.contains(&spec.scale) && self.is_valid_period(spec.period) && is_valid_for_mode
        {
            Ok(())
        } else {
            Err(Error::Malformed { kind: KIND, reason: "its answer's scale, period or slots are invalid" })
        }
    }

    fn is_valid_period(&self, period: usize) -> bool {
        period.is_power_of_two() && period <= self.context().slot_count()
    }
}

fn build_schema(manifest: &Manifest, digest: Digest, parameter_set: &'static ParameterSet) -> MessageSchema {
    let IoSpec { keys, query, answer, mode } = &manifest.io;
    let is_verdict_only = matches!(mode, EvaluationMode::VerdictOnly);
    let mut required_keys: Vec<_> = keys.iter().map(|&spec| RequiredKey::KeySwitching(spec.into())).collect();
    if is_verdict_only {
        required_keys.push(RequiredKey::KeySwitching(RING_SWITCHING_KEY));
        TfheKeyPart::iter_all().for_each(|part| required_keys.push(RequiredKey::Tfhe(part)));
    }
    let ciphertext_count = match mode {
        EvaluationMode::Single => 1,
        EvaluationMode::Cohort { .. } => answer.output_slots.len(),
        // The range check, and then each finding or the one predicted class.
        EvaluationMode::VerdictOnly => 1 + manifest.metadata.get_finding_labels().len().max(1),
    };
    MessageSchema {
        digest,
        parameter_set,
        required_keys,
        query_specs: query
            .iter()
            .map(|spec| CiphertextSpec { level: spec.level, scale: spec.scale })
            .collect(),
        allows_full_ciphertexts: !matches!(mode, EvaluationMode::Cohort { .. }),
        answer: AnswerLayout {
            ciphertext_count,
            scale: answer.scale,
            period: answer.period,
            is_lwe: is_verdict_only,
        },
    }
}
