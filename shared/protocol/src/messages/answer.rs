//! The message that carries encrypted outputs back to a client.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use veilray_ckks::TrimmedCiphertext;

use super::binding::Binding;
use crate::bit_packing::{UNREDUCED_RESIDUE, pack_residues, unpack_poly, unpack_residues};
use crate::comparison::{CompressedLweCiphertext, POLYNOMIAL_SIZE};
use crate::error::check_length;
use crate::message_kind::LOGIT_RANGE_VERSION;
use crate::{Digest, Error, FORMAT_VERSION, KeyId, LogitRange, MessageKind, MessageSchema, get_packed_bytes};

const KIND: MessageKind = MessageKind::Answer;

/// An answer of CKKS ciphertexts.
pub struct Answer {
    /// One for a single image, or one for each logit of a cohort.
    pub ciphertexts: Vec<TrimmedCiphertext>,
    /// The public range outside which a client rejects a result. An answer without one has version 1.
    ///
    /// It is here and not in the manifest, so that it also applies to keys that were stored before it was measured.
    pub accepted_range: Option<LogitRange>,
}

/// A verdict-only answer: the range check, and then each finding's verdict or the predicted class.
pub struct ComparisonResult(pub Vec<CompressedLweCiphertext>);

impl Answer {
    /// Encodes the answer to the query that has `query_digest`.
    pub fn to_bytes(&self, schema: &MessageSchema, key_id: KeyId, query_digest: Digest) -> Vec<u8> {
        let pack_ciphertext = |ciphertext: &TrimmedCiphertext| PackedCiphertext {
            mask: pack_residues(ciphertext.mask().residues()).into(),
            body: pack_residues(ciphertext.body()).into(),
        };
        let body = AnswerBody {
            binding: Binding::new(schema, key_id),
            query_digest,
            accepted_range: self.accepted_range,
            ciphertexts: self.ciphertexts.iter().map(pack_ciphertext).collect(),
        };
        body.encode()
    }

    /// Decodes an answer, which must be bound to `schema` and `key_id`, and to `expected_query` if that is given.
    pub fn from_bytes(
        bytes: &[u8],
        schema: &MessageSchema,
        key_id: KeyId,
        expected_query: Option<Digest>,
    ) -> Result<Self, Error> {
        let context = schema.context();
        let AnswerBody { accepted_range, ciphertexts, .. } =
            AnswerBody::decode_and_verify(bytes, schema, key_id, expected_query)?;
        let ciphertexts = ciphertexts.into_iter().map(|packed| {
            let mut body = vec![0; 2 * schema.answer_period()];
            check_length(KIND, "bytes in a body", get_packed_bytes(body.len()), packed.body.len())?;
            unpack_residues(&packed.body, &mut body);
            TrimmedCiphertext::new(context, body, unpack_poly(KIND, context, 1, &packed.mask)?)
                .map_err(|_| Error::Malformed { kind: KIND, reason: UNREDUCED_RESIDUE })
        });
        Ok(Self { ciphertexts: ciphertexts.collect::<Result<_, _>>()?, accepted_range })
    }

    /// The digest of the query that an encoded answer, of either type, belongs to.
    pub fn read_query_digest(bytes: &[u8]) -> Result<Digest, Error> {
        AnswerBody::decode(bytes).map(|body| body.query_digest)
    }
}

impl ComparisonResult {
    /// Encodes the answer to the query that has `query_digest`.
    pub fn to_bytes(&self, schema: &MessageSchema, key_id: KeyId, query_digest: Digest) -> Vec<u8> {
        let pack_ciphertext = |[mask @ .., body]: &CompressedLweCiphertext| PackedCiphertext {
            mask: mask.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>().into(),
            body: body.to_le_bytes().to_vec().into(),
        };
        let body = AnswerBody {
            binding: Binding::new(schema, key_id),
            query_digest,
            accepted_range: None,
            ciphertexts: self.0.iter().map(pack_ciphertext).collect(),
        };
        body.encode()
    }

    /// Decodes an answer, with the checks of [`Answer::from_bytes`].
    pub fn from_bytes(
        bytes: &[u8],
        schema: &MessageSchema,
        key_id: KeyId,
        expected_query: Option<Digest>,
    ) -> Result<Self, Error> {
        let answer = AnswerBody::decode_and_verify(bytes, schema, key_id, expected_query)?;
        let mut ciphertexts = Vec::new();
        for PackedCiphertext { mask, body } in &answer.ciphertexts {
            check_length(KIND, "bytes in a mask", POLYNOMIAL_SIZE * size_of::<u16>(), mask.len())?;
            check_length(KIND, "bytes in a body", size_of::<u16>(), body.len())?;
            let mut ciphertext: CompressedLweCiphertext = [0; _];
            for (word, &bytes) in
                ciphertext.iter_mut().zip(mask.as_chunks().0.iter().chain(body.as_chunks().0))
            {
                *word = u16::from_le_bytes(bytes);
            }
            ciphertexts.push(ciphertext);
        }
        Ok(Self(ciphertexts))
    }
}

#[derive(Serialize, Deserialize)]
struct PackedCiphertext {
    mask: ByteBuf,
    body: ByteBuf,
}

/// An answer's fields, in wire order. Version 1 omits `accepted_range`, and version 2 always has it.
struct AnswerBody {
    binding: Binding,
    query_digest: Digest,
    accepted_range: Option<LogitRange>,
    ciphertexts: Vec<PackedCiphertext>,
}

impl AnswerBody {
    fn encode(self) -> Vec<u8> {
        let Self { binding, query_digest, accepted_range, ciphertexts } = self;
        let message = match accepted_range {
            Some(range) => KIND
                .encode_message_at_version(LOGIT_RANGE_VERSION, &(binding, query_digest, range, ciphertexts)),
            None => KIND.encode_message_at_version(FORMAT_VERSION, &(binding, query_digest, ciphertexts)),
        };
        message.bytes
    }

    fn decode(bytes: &[u8]) -> Result<Self, Error> {
        if KIND.read_version(bytes)? == FORMAT_VERSION {
            let ((binding, query_digest, ciphertexts), _) = KIND.decode_message(bytes)?;
            return Ok(Self { binding, query_digest, accepted_range: None, ciphertexts });
        }
        let ((binding, query_digest, range, ciphertexts), _) = KIND.decode_message(bytes)?;
        if !LogitRange::is_valid(range) {
            return Err(Error::Malformed { kind: KIND, reason: "its logit range is not an interval" });
        }
        Ok(Self { binding, query_digest, accepted_range: Some(range), ciphertexts })
    }

    fn decode_and_verify(
        bytes: &[u8],
        schema: &MessageSchema,
        key_id: KeyId,
        expected_query: Option<Digest>,
    ) -> Result<Self, Error> {
        let body = Self::decode(bytes)?;
        body.binding.verify(KIND, schema, key_id)?;
        if expected_query.is_some_and(|expected| expected != body.query_digest) {
            return Err(Error::QueryMismatch);
        }
        check_length(KIND, "ciphertexts", schema.answer.ciphertext_count, body.ciphertexts.len())?;
        Ok(body)
    }
}
