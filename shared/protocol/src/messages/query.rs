//! The message that carries encrypted inputs to a server.

use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;
use veilray_ckks::{Ciphertext, Seed, SeededCiphertext};

use super::binding::Binding;
use crate::bit_packing::{pack_residues, unpack_poly};
use crate::envelope::MessageWriter;
use crate::error::check_length;
use crate::message_kind::LOGIT_RANGE_VERSION;
use crate::{CiphertextSpec, Digest, EncodedMessage, Error, KeyId, MessageKind, MessageSchema};

const KIND: MessageKind = MessageKind::Query;

/// The ciphertexts of one input, of one cohort, or of one step or table chunk of a regression job.
pub struct Query(pub Vec<QueryCiphertext>);

/// One ciphertext of a query.
pub enum QueryCiphertext {
    /// A secret-key encryption, whose mask is replaced by its seed.
    Seeded(SeededCiphertext),
    /// A public-key encryption.
    Full(Ciphertext),
}

#[derive(Deserialize)]
struct QueryBody<'a> {
    binding: Binding,
    #[serde(borrow)]
    ciphertexts: Vec<PackedCiphertext<'a>>,
}

#[derive(Serialize, Deserialize)]
struct PackedCiphertext<'a> {
    #[serde(borrow)]
    mask: PackedMask<'a>,
    #[serde(borrow)]
    body: &'a Bytes,
}

#[derive(Serialize, Deserialize)]
enum PackedMask<'a> {
    Seed([u8; 32]),
    #[serde(borrow)]
    Full(&'a Bytes),
}

impl Query {
    /// Encodes the ciphertexts that `encrypt` returns for each index and entry of [`MessageSchema::query_specs`].
    ///
    /// Each ciphertext is packed before the next is requested, so a cohort's query is never in memory twice.
    pub fn encode<E>(
        schema: &MessageSchema,
        key_id: KeyId,
        mut encrypt: impl FnMut(usize, CiphertextSpec) -> Result<QueryCiphertext, E>,
    ) -> Result<EncodedMessage, E> {
        let mut writer = MessageWriter::new(KIND, LOGIT_RANGE_VERSION, schema.get_max_query_message_bytes());
        writer.write_field(&Binding::new(schema, key_id));
        writer.write_field(&schema.query_specs().len());
        for (index, &spec) in schema.query_specs().iter().enumerate() {
            write_ciphertext(&mut writer, &encrypt(index, spec)?);
        }
        Ok(writer.append_checksum())
    }

    /// Decodes a query, which must be bound to `schema` and `key_id`. Also returns its digest.
    pub fn from_bytes(bytes: &[u8], schema: &MessageSchema, key_id: KeyId) -> Result<(Self, Digest), Error> {
        let (QueryBody { binding, ciphertexts }, digest) = KIND.decode_message(bytes)?;
        binding.verify(KIND, schema, key_id)?;
        check_length(KIND, "ciphertexts", schema.query_specs().len(), ciphertexts.len())?;
        let ciphertexts = ciphertexts.iter().zip(schema.query_specs()).map(|(packed, spec)| {
            let unpack = |bytes: &[u8]| unpack_poly(KIND, schema.context(), spec.level, bytes);
            let body = unpack(packed.body)?;
            Ok(match packed.mask {
                PackedMask::Seed(seed) => {
                    QueryCiphertext::Seeded(SeededCiphertext { seed: Seed(seed), body })
                }
                PackedMask::Full(mask) => {
                    QueryCiphertext::Full(Ciphertext::new(body, unpack(mask)?, spec.scale))
                }
            })
        });
        Ok((Self(ciphertexts.collect::<Result<_, Error>>()?), digest))
    }

    /// The digest of an encoded query, which its answer carries.
    pub fn read_digest(bytes: &[u8]) -> Result<Digest, Error> {
        KIND.decode_message::<QueryBody>(bytes).map(|(_, digest)| digest)
    }

    /// Whether the answer to an encoded query must state the accepted logit range. Version 1 does not request it.
    pub fn requests_logit_range(bytes: &[u8]) -> bool {
        KIND.read_version(bytes) == Ok(LOGIT_RANGE_VERSION)
    }
}

fn write_ciphertext(writer: &mut MessageWriter, ciphertext: &QueryCiphertext) {
    let packed_mask;
    let (mask, body) = match ciphertext {
        QueryCiphertext::Seeded(seeded) => (PackedMask::Seed(seeded.seed.0), &seeded.body),
        QueryCiphertext::Full(full) => {
            let [body, mask] = full.polys();
            packed_mask = pack_residues(mask.residues());
            (PackedMask::Full(Bytes::new(&packed_mask)), body)
        }
    };
    writer.write_field(&PackedCiphertext { mask, body: Bytes::new(&pack_residues(body.residues())) });
}
