//! The manifest: the public part of a compiled model, in its wire format. It holds no weights and no code.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use veilray_ckks::{KeySpec, KeySwitchKind};

use crate::{Digest, Error, MessageKind, ModelMetadata, OodDetector};

/// The value of every answer slot that holds no logit. It is not zero, so an all-zero answer fails the check.
pub const CHECK_VALUE: f64 = 1.0;
/// The minimum number of check slots in an answer.
pub const MIN_CHECK_SLOT_COUNT: usize = 16;
/// The valid scales of a query. Every image encodes at the maximum, so a server learns nothing from a missing query.
pub const QUERY_SCALE_RANGE: RangeInclusive<f64> = 1.0..=(1u64 << 44) as f64;
/// The valid scales of an answer. At the minimum the noise is below the rounding step, and at the maximum a
/// wrap-around still changes the check slots.
pub const ANSWER_SCALE_RANGE: RangeInclusive<f64> = (1u64 << 16) as f64..=(1u64 << 28) as f64;

/// The maximum error of an encrypted logit: 0.01, or 0.1% of the largest magnitude in `logits` if that is more.
pub fn compute_logit_tolerance(logits: &[f64]) -> f64 {
    logits.iter().map(|logit| logit.abs() * 1e-3).fold(0.01, f64::max)
}

/// All that a client needs in order to use a model. Clients use it only as a `ValidatedManifest`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    /// The name of a pinned parameter set.
    pub parameter_set: String,
    /// The digest of the model, so that new weights give a new manifest.
    pub model_digest: Digest,
    /// The preprocessing, the labels and the model card.
    pub metadata: ModelMetadata,
    /// The detector that an image must pass before it is encrypted.
    pub ood_detector: Option<OodDetector>,
    /// The keys and ciphertexts that the compiled plan takes and returns.
    pub io: IoSpec,
}

impl Manifest {
    /// Encodes the manifest. Its checksum is the plan's digest, which keys, queries and answers carry.
    pub fn to_bytes(&self) -> Vec<u8> {
        MessageKind::Manifest.encode_message(self).bytes
    }

    /// Decodes a manifest without validating its fields.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        MessageKind::Manifest.decode_message(bytes).map(|(manifest, _)| manifest)
    }
}

/// The inputs and outputs of a compiled plan.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct IoSpec {
    /// The CKKS evaluation keys, in upload order.
    pub keys: Vec<WireKeySpec>,
    /// The ciphertexts of a query, in order.
    pub query: Vec<QuerySpec>,
    /// The layout of an answer.
    pub answer: AnswerSpec,
    /// How images map to slots, and what an answer reveals.
    pub mode: EvaluationMode,
}

/// How images map to slots, and what an answer reveals.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum EvaluationMode {
    /// The slots hold the values of one image. The answer is one ciphertext.
    Single,
    /// SIMD batch packing: each slot holds one image. Every input value and every logit has its own ciphertext.
    Cohort {
        /// The logits of an all-zero input. Slots with no image evaluate to them, and are the check slots.
        zero_input_logits: Vec<f64>,
    },
    /// The query is as for [`Self::Single`], and the answer is a `ComparisonResult`, which holds no logits.
    VerdictOnly,
}

/// A [`KeySpec`] in its wire format.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct WireKeySpec {
    /// The number of slots to rotate left by, or `None` for relinearisation.
    pub rotation: Option<u16>,
    pub level: u8,
    pub special_prime_count: u8,
    pub digit_width: u8,
}

impl From<KeySpec> for WireKeySpec {
    fn from(spec: KeySpec) -> Self {
        let rotation = match spec.kind {
            KeySwitchKind::Relinearisation => None,
            KeySwitchKind::Rotation(steps) => Some(steps as u16),
            KeySwitchKind::RingSwitch => unreachable!("the ring-switching key is pinned, and in no manifest"),
        };
        Self {
            rotation,
            level: spec.level as u8,
            special_prime_count: spec.special_prime_count as u8,
            digit_width: spec.digit_width as u8,
        }
    }
}

impl From<WireKeySpec> for KeySpec {
    fn from(spec: WireKeySpec) -> Self {
        let kind = match spec.rotation {
            None => KeySwitchKind::Relinearisation,
            Some(steps) => KeySwitchKind::Rotation(steps.into()),
        };
        Self {
            kind,
            level: spec.level.into(),
            special_prime_count: spec.special_prime_count.into(),
            digit_width: spec.digit_width.into(),
        }
    }
}

/// The packing of one ciphertext of a query.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct QuerySpec {
    pub level: usize,
    pub scale: f64,
    /// For each slot of one period: 0 for a zero, or 1 plus the index of an input value.
    ///
    /// `[1, 2, 0, 4]` packs the input `[a, b, c, d]` as `[a b 0 d | a b 0 d | ...]`.
    pub slot_sources: Vec<u32>,
}

/// The packing of an answer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct AnswerSpec {
    pub scale: f64,
    /// The number of slots after which the values repeat.
    pub period: usize,
    /// The slot of each logit; all others hold [`CHECK_VALUE`]. For a cohort, the index of each logit's ciphertext.
    pub output_slots: Vec<usize>,
}
