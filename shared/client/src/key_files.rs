//! Secret and public key files. Each holds its model's manifest, so encryption and decryption need no other file.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use veilray_ckks::{Plaintext, SecretKey, SecretRng};
use veilray_protocol::{KeyId, MessageKind, PublicKeyFile, QueryCiphertext, ValidatedManifest};
use zeroize::Zeroizing;

use crate::input_packing::build_query;
use crate::{ClientKey, EncryptedQuery, Error, Keys};

#[derive(Serialize, Deserialize)]
struct SecretKeyBody<'a> {
    manifest: &'a [u8],
    key_id: KeyId,
    seed: &'a [u8],
}

/// Encrypts for the holder of a secret key. It cannot decrypt.
pub struct PublicKey {
    manifest: Arc<ValidatedManifest>,
    id: KeyId,
    key: veilray_ckks::PublicKey,
}

/// A secret or a public key, whichever a file holds.
#[allow(missing_docs)]
pub enum AnyKey {
    Secret(Box<Keys>),
    Public(PublicKey),
}

impl Keys {
    /// Encodes the secret key file. Its holder can decrypt every query and answer under this key.
    pub fn to_secret_file(&self) -> Zeroizing<Vec<u8>> {
        let seed = self.client_key.secret_key.seed();
        let body = SecretKeyBody { manifest: self.manifest.as_bytes(), key_id: self.id(), seed };
        MessageKind::SecretKey.encode_message(&body).bytes.into()
    }

    /// Decodes a secret key file.
    pub fn from_secret_file(file: &[u8]) -> Result<Self, Error> {
        let kind = MessageKind::SecretKey;
        let (SecretKeyBody { manifest, key_id, seed }, _) = kind.decode_message(file)?;
        let manifest = Arc::new(ValidatedManifest::from_bytes(manifest)?);
        let seed = seed.try_into().map_err(|_| veilray_protocol::Error::LengthMismatch {
            kind,
            unit: "bytes of seed",
            expected: 32,
            actual: seed.len(),
        })?;
        let secret_key = SecretKey::from_seed(manifest.context(), seed)?;
        Ok(Self {
            client_key: ClientKey { schema: manifest.schema().clone(), id: key_id, secret_key },
            manifest,
        })
    }

    /// Generates a public key, and encodes its file.
    pub fn generate_public_key_file(&mut self) -> Result<Vec<u8>, Error> {
        let level = self.manifest.schema().get_max_query_level();
        let encrypted_zero =
            self.client_key.secret_key.encrypt(self.manifest.context(), &[0.0], level, 1.0)?;
        Ok(PublicKeyFile::to_bytes(&self.manifest, self.id(), &encrypted_zero))
    }
}

impl PublicKey {
    fn encrypt_input(&self, input: &[f32]) -> Result<EncryptedQuery, Error> {
        let context = self.manifest.context();
        let mut rng = SecretRng::new()?;
        build_query(&self.manifest, self.id, &[input], &mut |slots, spec| {
            let plaintext = Plaintext::encode(context, slots, spec.level, spec.scale)?;
            Ok(QueryCiphertext::Full(self.key.encrypt(context, &plaintext, &mut rng)))
        })
    }
}

impl AnyKey {
    /// Decodes a secret or a public key file.
    pub fn from_file(file: &[u8]) -> Result<Self, Error> {
        if MessageKind::SecretKey.matches_header(file) {
            return Ok(Self::Secret(Keys::from_secret_file(file)?.into()));
        }
        let PublicKeyFile { manifest, key_id, encrypted_zero } = PublicKeyFile::from_bytes(file)?;
        let key = veilray_ckks::PublicKey::new(manifest.context(), encrypted_zero);
        Ok(Self::Public(PublicKey { manifest: manifest.into(), id: key_id, key }))
    }

    /// The manifest of the model that the key is for.
    pub fn manifest(&self) -> &Arc<ValidatedManifest> {
        match self {
            Self::Secret(keys) => keys.manifest(),
            Self::Public(key) => &key.manifest,
        }
    }

    /// The id under which a server stores the evaluation keys.
    pub fn id(&self) -> KeyId {
        match self {
            Self::Secret(keys) => keys.id(),
            Self::Public(key) => key.id,
        }
    }

    /// Encrypts a preprocessed input. A public key's query is twice as large as a secret key's.
    pub fn encrypt_input(&mut self, input: &[f32]) -> Result<EncryptedQuery, Error> {
        match self {
            Self::Secret(keys) => keys.encrypt_inputs(&[input]),
            Self::Public(key) => key.encrypt_input(input),
        }
    }

    /// The secret key, or an error if this is a public key.
    pub fn require_secret_key(&mut self) -> Result<&mut Keys, Error> {
        match self {
            Self::Secret(keys) => Ok(keys),
            Self::Public(_) => Err(Error::SecretKeyRequired),
        }
    }
}
