//! Every message round-trips, and any other bytes give an error and no panic.

mod common;

use std::assert_matches;
use std::sync::LazyLock;

use common::validate_altered_manifest;
use proptest::prelude::*;
use veilray_ckks::{Plaintext, PublicKey, SecretKey, SecretRng};
use veilray_protocol::*;

const KEY_ID: KeyId = KeyId([1; 16]);
const KINDS: [MessageKind; 4] =
    [MessageKind::Manifest, MessageKind::EvaluationKey, MessageKind::Query, MessageKind::Answer];

static FIXTURE: LazyLock<Fixture> = LazyLock::new(Fixture::new);

/// One message of each of [`KINDS`], all for one manifest and key.
struct Fixture {
    manifest: ValidatedManifest,
    key: Vec<u8>,
    query: EncodedMessage,
    answer: Vec<u8>,
}

impl Fixture {
    fn new() -> Self {
        let manifest = validate_altered_manifest(|_| ()).unwrap();
        let schema = manifest.schema();
        let context = manifest.context();
        let mut secret_key = SecretKey::generate(context).unwrap();
        let switching_key = secret_key.generate_switching_key(context, manifest.io().keys[0].into()).unwrap();
        let key = EvaluationKeyMessage { index: 0, key: EvaluationKey::KeySwitching(switching_key) }
            .to_bytes(schema, KEY_ID);
        let seeded = secret_key.encrypt(context, &[1.0], 2, 1e7).unwrap();
        let query = encode_query(Query(vec![QueryCiphertext::Seeded(seeded.clone())]), schema);
        let ciphertexts = vec![seeded.expand(context, 1e7).trim(context, 32)];
        let accepted_range = Some(LogitRange { min: -20.0, max: 20.0 });
        let answer = Answer { ciphertexts, accepted_range }.to_bytes(schema, KEY_ID, query.digest);
        Self { manifest, key, query, answer }
    }

    fn get_message(&self, kind: MessageKind) -> &[u8] {
        match kind {
            MessageKind::Manifest => self.manifest.as_bytes(),
            MessageKind::EvaluationKey => &self.key,
            MessageKind::Query => &self.query.bytes,
            _ => &self.answer,
        }
    }

    /// Decodes `bytes` as a message of `kind`, and encodes it again.
    fn reencode_message(&self, kind: MessageKind, bytes: &[u8]) -> Result<Vec<u8>, Error> {
        let schema = self.manifest.schema();
        let digest = self.query.digest;
        Ok(match kind {
            MessageKind::Manifest => {
                Manifest::from_bytes(ValidatedManifest::from_bytes(bytes)?.as_bytes())?.to_bytes()
            }
            MessageKind::EvaluationKey => {
                EvaluationKeyMessage::from_bytes(bytes, schema, KEY_ID)?.to_bytes(schema, KEY_ID)
            }
            MessageKind::Query => encode_query(Query::from_bytes(bytes, schema, KEY_ID)?.0, schema).bytes,
            _ => Answer::from_bytes(bytes, schema, KEY_ID, Some(digest))?.to_bytes(schema, KEY_ID, digest),
        })
    }

    /// The message of `kind` after `alter`, with a valid checksum.
    fn alter_message(&self, kind: MessageKind, alter: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
        let message = self.get_message(kind);
        let mut bytes = message[..message.len() - size_of::<Digest>()].to_vec();
        alter(&mut bytes);
        bytes.extend(Digest::hash_bytes(&bytes).0);
        bytes
    }
}

fn encode_query(Query(mut ciphertexts): Query, schema: &MessageSchema) -> EncodedMessage {
    Query::encode(schema, KEY_ID, |_, _| Ok::<_, ()>(ciphertexts.remove(0))).unwrap()
}

#[test]
fn each_message_round_trips() {
    let fixture = &*FIXTURE;
    for kind in KINDS {
        let bytes = fixture.get_message(kind);
        assert_eq!(fixture.reencode_message(kind, bytes).as_deref(), Ok(bytes));
    }
}

#[test]
fn a_public_key_query_round_trips() {
    let fixture = &*FIXTURE;
    let context = fixture.manifest.context();
    let encrypted_zero = SecretKey::generate(context).unwrap().encrypt(context, &[0.0], 2, 1.0).unwrap();
    let plaintext = Plaintext::encode(context, &[1.0], 2, 1e7).unwrap();
    let ciphertext =
        PublicKey::new(context, encrypted_zero).encrypt(context, &plaintext, &mut SecretRng::new().unwrap());
    let query = encode_query(Query(vec![QueryCiphertext::Full(ciphertext)]), fixture.manifest.schema());
    assert_eq!(fixture.reencode_message(MessageKind::Query, &query.bytes), Ok(query.bytes));
}

#[test]
fn a_comparison_result_round_trips() {
    let manifest =
        validate_altered_manifest(|manifest| manifest.io.mode = EvaluationMode::VerdictOnly).unwrap();
    let expected = vec![std::array::from_fn(|index| index as u16 * 31); 2];
    let bytes = ComparisonResult(expected.clone()).to_bytes(manifest.schema(), KEY_ID, Digest([9; 32]));
    assert_eq!(ComparisonResult::from_bytes(&bytes, manifest.schema(), KEY_ID, None).unwrap().0, expected);
}

#[test]
fn a_message_of_another_kind_is_rejected() {
    let fixture = &*FIXTURE;
    for kind in KINDS {
        for expected in KINDS.into_iter().filter(|&other| other != kind) {
            let result = fixture.reencode_message(expected, fixture.get_message(kind));
            assert_eq!(result, Err(Error::WrongMessageKind { expected }));
        }
    }
}

#[test]
fn a_newer_version_is_rejected() {
    let fixture = &*FIXTURE;
    for kind in KINDS {
        let bytes = fixture.alter_message(kind, |bytes| bytes[4] = 3);
        assert_eq!(
            fixture.reencode_message(kind, &bytes),
            Err(Error::UnsupportedVersion { kind, version: 3 })
        );
    }
}

#[test]
fn trailing_bytes_are_rejected() {
    let fixture = &*FIXTURE;
    for kind in KINDS {
        let bytes = fixture.alter_message(kind, |bytes| bytes.push(0));
        assert_matches!(fixture.reencode_message(kind, &bytes), Err(Error::Malformed { .. }));
    }
}

#[test]
fn a_message_for_another_model_is_rejected() {
    let manifest = validate_altered_manifest(|manifest| manifest.model_digest = Digest([1; 32])).unwrap();
    let fixture = Fixture { manifest, ..Fixture::new() };
    for &kind in &KINDS[1..] {
        assert_eq!(
            fixture.reencode_message(kind, fixture.get_message(kind)),
            Err(Error::ModelMismatch { kind })
        );
    }
}

#[test]
fn a_query_under_another_key_is_rejected() {
    let Fixture { manifest, query, .. } = &*FIXTURE;
    let result = Query::from_bytes(&query.bytes, manifest.schema(), KeyId([2; 16]));
    assert_eq!(result.err(), Some(Error::KeyMismatch { kind: MessageKind::Query }));
}

#[test]
fn an_answer_to_another_query_is_rejected() {
    let Fixture { manifest, answer, .. } = &*FIXTURE;
    let result = Answer::from_bytes(answer, manifest.schema(), KEY_ID, Some(Digest([9; 32])));
    assert_eq!(result.err(), Some(Error::QueryMismatch));
}

#[test]
fn an_unreduced_coefficient_is_rejected() {
    let fixture = &*FIXTURE;
    for &kind in &KINDS[1..] {
        let bytes = fixture.alter_message(kind, |bytes| *bytes.last_chunk_mut().unwrap() = [0xff; 4]);
        assert!(fixture.reencode_message(kind, &bytes).unwrap_err().to_string().contains("out of range"));
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn a_truncated_message_is_rejected(kind in prop::sample::select(&KINDS), length: prop::sample::Index) {
        let fixture = &*FIXTURE;
        let bytes = fixture.get_message(kind);
        prop_assert!(fixture.reencode_message(kind, &bytes[..length.index(bytes.len())]).is_err());
    }

    #[test]
    fn a_flipped_bit_is_rejected(kind in prop::sample::select(&KINDS), offset: prop::sample::Index, bit in 0..8u8) {
        let fixture = &*FIXTURE;
        let mut bytes = fixture.get_message(kind).to_vec();
        *offset.get_mut(&mut bytes) ^= 1 << bit;
        prop_assert!(fixture.reencode_message(kind, &bytes).is_err());
    }

    #[test]
    fn altered_fields_with_a_valid_checksum_are_rejected_or_round_trip(
        kind in prop::sample::select(&KINDS),
        changes in prop::collection::vec((6..100usize, any::<u8>()), 1..4),
    ) {
        let fixture = &*FIXTURE;
        let bytes = fixture.alter_message(kind, |bytes| {
            let last_offset = bytes.len() - 1;
            changes.iter().for_each(|&(offset, byte)| bytes[offset.min(last_offset)] = byte);
        });
        if let Ok(reencoded) = fixture.reencode_message(kind, &bytes) {
            prop_assert_eq!(reencoded, bytes);
        }
    }
}
