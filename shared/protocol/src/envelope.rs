//! The framing of every binary message.
//!
//! ```text
//! "VRAY" | version: u8 | kind: u8 | postcard body | BLAKE3 hash of all the preceding bytes
//! ```
//!
//! The hash is a checksum and an identifier. It does not authenticate the message.

use serde::{Deserialize, Serialize};

use crate::message_kind::FORMAT_VERSION;
use crate::{Digest, Error, MessageKind};

const MAGIC: &[u8; 4] = b"VRAY";
const HEADER_BYTES: usize = MAGIC.len() + 2;

/// A message in its wire format.
pub struct EncodedMessage {
    /// The header, the body and the checksum.
    pub bytes: Vec<u8>,
    /// The checksum, which identifies the message.
    pub digest: Digest,
}

/// Serialises a message's body field by field.
pub(crate) struct MessageWriter(Vec<u8>);

impl MessageWriter {
    /// Writes the header. The buffer is never reallocated while the body is within `max_body_bytes`, so it leaves
    /// no copy of a secret in freed memory.
    pub fn new(kind: MessageKind, version: u8, max_body_bytes: usize) -> Self {
        let mut bytes = Vec::with_capacity(HEADER_BYTES + max_body_bytes + size_of::<Digest>());
        bytes.extend_from_slice(MAGIC);
        bytes.extend_from_slice(&[version, kind as u8]);
        Self(bytes)
    }

    pub fn write_field(&mut self, field: &impl Serialize) {
        postcard::to_extend(field, &mut self.0).expect("every sequence has a known length");
    }

    pub fn append_checksum(self) -> EncodedMessage {
        let Self(mut bytes) = self;
        let digest = Digest::hash_bytes(&bytes);
        bytes.extend_from_slice(&digest.0);
        EncodedMessage { bytes, digest }
    }
}

impl MessageKind {
    /// Encodes `body` as the latest version of this kind of message.
    pub fn encode_message(self, body: &impl Serialize) -> EncodedMessage {
        self.encode_message_at_version(self.get_latest_version(), body)
    }

    pub(crate) fn encode_message_at_version(self, version: u8, body: &impl Serialize) -> EncodedMessage {
        let body_bytes = postcard::serialized_size(body).expect("every sequence has a known length");
        let mut writer = MessageWriter::new(self, version, body_bytes);
        writer.write_field(body);
        writer.append_checksum()
    }

    /// Verifies the header and the checksum of `bytes`, and returns the body and the digest.
    pub fn decode_message<'a, T: Deserialize<'a>>(self, bytes: &'a [u8]) -> Result<(T, Digest), Error> {
        let (body_bytes, digest) = self.verify_envelope(bytes)?;
        match postcard::take_from_bytes(body_bytes) {
            Ok((body, [])) => Ok((body, digest)),
            Ok(_) => Err(Error::Malformed { kind: self, reason: "it has trailing bytes" }),
            Err(_) => Err(Error::Malformed { kind: self, reason: "its fields do not parse" }),
        }
    }

    /// Whether `bytes` starts with the header of this kind of message, at any version.
    pub fn matches_header(self, bytes: &[u8]) -> bool {
        bytes.starts_with(MAGIC) && bytes.get(HEADER_BYTES - 1) == Some(&(self as u8))
    }

    /// Validates the header of `bytes`, and returns its version.
    pub(crate) fn read_version(self, bytes: &[u8]) -> Result<u8, Error> {
        match bytes.strip_prefix(MAGIC) {
            None => Err(Error::WrongMessageKind { expected: self }),
            Some(&[_, kind, ..]) if kind != self as u8 => Err(Error::WrongMessageKind { expected: self }),
            Some(&[version, ..]) if (FORMAT_VERSION..=self.get_latest_version()).contains(&version) => {
                Ok(version)
            }
            Some(&[version, ..]) => Err(Error::UnsupportedVersion { kind: self, version }),
            Some([]) => Err(Error::ChecksumMismatch { kind: self }),
        }
    }

    /// Parses the first of several concatenated messages without verifying its checksum. Returns its body, and its
    /// length in bytes.
    pub(crate) fn peek_message<'a, T: Deserialize<'a>>(self, bytes: &'a [u8]) -> Result<(T, usize), Error> {
        self.read_version(bytes)?;
        let parse = || {
            let (body, after_body) = postcard::take_from_bytes(bytes.get(HEADER_BYTES..)?).ok()?;
            let after_checksum = after_body.get(size_of::<Digest>()..)?;
            Some((body, bytes.len() - after_checksum.len()))
        };
        parse().ok_or(Error::ChecksumMismatch { kind: self })
    }

    /// Returns the serialised body and the digest.
    fn verify_envelope(self, bytes: &[u8]) -> Result<(&[u8], Digest), Error> {
        self.read_version(bytes)?;
        match bytes.split_last_chunk() {
            Some((hashed, &checksum))
                if hashed.len() >= HEADER_BYTES && Digest::hash_bytes(hashed).0 == checksum =>
            {
                Ok((&hashed[HEADER_BYTES..], Digest(checksum)))
            }
            _ => Err(Error::ChecksumMismatch { kind: self }),
        }
    }
}
