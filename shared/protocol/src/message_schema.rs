//! What evaluation keys, queries and answers are validated against.

use veilray_ckks::{Context, KeySpec};

use crate::comparison::{CompressedLweCiphertext, TfheKeyPart};
use crate::{Digest, ParameterSet, get_packed_bytes};

/// An upper bound on the envelope, the seed and the length prefixes around one polynomial.
const FRAMING_BYTES: usize = 256;

/// The digest, parameters and sizes that every message of one plan must match.
///
/// It says nothing about what the slots hold, so image models and regression jobs both have one.
pub struct MessageSchema {
    pub(crate) digest: Digest,
    pub(crate) parameter_set: &'static ParameterSet,
    pub(crate) required_keys: Vec<RequiredKey>,
    pub(crate) query_specs: Vec<CiphertextSpec>,
    /// Whether the size limit of a query allows for unseeded ciphertexts, which a public key produces.
    pub(crate) allows_full_ciphertexts: bool,
    pub(crate) answer: AnswerLayout,
}

/// One evaluation key that a client uploads.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum RequiredKey {
    /// A CKKS key-switching key.
    KeySwitching(KeySpec),
    /// A part of the TFHE keys of a verdict-only model.
    Tfhe(TfheKeyPart),
}

/// The level and scale at which one ciphertext of a query is encrypted.
#[derive(Debug, Clone, Copy, PartialEq)]
#[allow(missing_docs)]
pub struct CiphertextSpec {
    pub level: usize,
    pub scale: f64,
}

#[derive(Clone, Copy)]
pub(crate) struct AnswerLayout {
    pub ciphertext_count: usize,
    pub scale: f64,
    pub period: usize,
    /// Whether the ciphertexts are LWE, and not CKKS.
    pub is_lwe: bool,
}

impl MessageSchema {
    /// The digest that binds messages to this plan.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// The pinned parameter set.
    pub fn parameter_set(&self) -> &'static ParameterSet {
        self.parameter_set
    }

    /// The parameter set's precomputed tables.
    pub fn context(&self) -> &'static Context {
        self.parameter_set.context()
    }

    /// The evaluation keys, in upload order.
    pub fn required_keys(&self) -> &[RequiredKey] {
        &self.required_keys
    }

    /// The ciphertexts of a query, in order.
    pub fn query_specs(&self) -> &[CiphertextSpec] {
        &self.query_specs
    }

    /// The scale of the CKKS result.
    pub fn answer_scale(&self) -> f64 {
        self.answer.scale
    }

    /// The number of slots after which the CKKS result repeats.
    pub fn answer_period(&self) -> usize {
        self.answer.period
    }

    /// The size of the bodies of `key`, without about 100 bytes of framing.
    pub fn get_key_bytes(&self, key: RequiredKey) -> usize {
        match key {
            RequiredKey::KeySwitching(spec) => {
                self.get_limb_bytes(spec.digits().len() * spec.extended_level())
            }
            RequiredKey::Tfhe(part) => part.get_wire_bytes(),
        }
    }

    /// The size of all evaluation keys, without framing.
    pub fn get_total_key_bytes(&self) -> usize {
        self.required_keys.iter().map(|&key| self.get_key_bytes(key)).fold(0, usize::saturating_add)
    }

    /// The size of a seeded query, without framing.
    pub fn get_query_bytes(&self) -> usize {
        self.get_limb_bytes(self.query_specs.iter().map(|spec| spec.level).sum())
    }

    /// The size of an answer, without framing.
    pub fn get_answer_bytes(&self) -> usize {
        let ciphertext_bytes = if self.answer.is_lwe {
            size_of::<CompressedLweCiphertext>()
        } else {
            self.get_limb_bytes(1) + get_packed_bytes(2 * self.answer.period)
        };
        self.answer.ciphertext_count * ciphertext_bytes
    }

    /// The maximum size of the message for the evaluation key at `index`, or `None` if there is no such key.
    pub fn get_max_key_message_bytes(&self, index: usize) -> Option<usize> {
        self.required_keys.get(index).map(|&key| self.get_key_bytes(key) + FRAMING_BYTES)
    }

    /// The maximum size of a query message. A full ciphertext is twice the size of a seeded one.
    pub fn get_max_query_message_bytes(&self) -> usize {
        let polys_per_ciphertext = if self.allows_full_ciphertexts { 2 } else { 1 };
        polys_per_ciphertext * self.get_query_bytes() + FRAMING_BYTES * self.query_specs.len()
    }

    /// The highest level of any ciphertext of a query.
    pub fn get_max_query_level(&self) -> usize {
        self.query_specs.iter().map(|spec| spec.level).fold(1, usize::max)
    }

    fn get_limb_bytes(&self, limb_count: usize) -> usize {
        limb_count.saturating_mul(get_packed_bytes(self.parameter_set.degree))
    }
}
