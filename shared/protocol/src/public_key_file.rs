//! The file format of a public key.

use serde::{Deserialize, Serialize};
use veilray_ckks::{Seed, SeededCiphertext};

use crate::bit_packing::{pack_residues, unpack_poly};
use crate::{Error, KeyId, MessageKind, ValidatedManifest};

const KIND: MessageKind = MessageKind::PublicKey;

/// A public key, with its model's manifest.
#[allow(missing_docs)]
pub struct PublicKeyFile {
    pub manifest: ValidatedManifest,
    pub key_id: KeyId,
    /// The public key: an encryption of zero, at the highest level of a query.
    pub encrypted_zero: SeededCiphertext,
}

#[derive(Serialize, Deserialize)]
struct FileBody<'a> {
    manifest: &'a [u8],
    key_id: KeyId,
    seed: [u8; 32],
    packed_body: &'a [u8],
}

impl PublicKeyFile {
    /// Encodes the file.
    pub fn to_bytes(
        manifest: &ValidatedManifest,
        key_id: KeyId,
        encrypted_zero: &SeededCiphertext,
    ) -> Vec<u8> {
        let packed_body = pack_residues(encrypted_zero.body.residues());
        let body = FileBody {
            manifest: manifest.as_bytes(),
            key_id,
            seed: encrypted_zero.seed.0,
            packed_body: &packed_body,
        };
        KIND.encode_message(&body).bytes
    }

    /// Decodes and validates the file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let (FileBody { manifest, key_id, seed, packed_body }, _) = KIND.decode_message(bytes)?;
        let manifest = ValidatedManifest::from_bytes(manifest)?;
        let body =
            unpack_poly(KIND, manifest.context(), manifest.schema().get_max_query_level(), packed_body)?;
        Ok(Self { manifest, key_id, encrypted_zero: SeededCiphertext { seed: Seed(seed), body } })
    }
}
