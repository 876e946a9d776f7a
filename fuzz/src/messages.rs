//! The messages that a server and a client read from each other, and the key files.

use std::sync::{Arc, LazyLock};

use veilray_client::{AnyKey, ImageInput, Keys, Prediction};
use veilray_engine::PartialKeys;
use veilray_imaging::Image;
use veilray_protocol::*;

use crate::input_spec::INPUT_SPEC;

const KEY_ID: KeyId = KeyId([1; 16]);
const SCALE: f64 = 1e7;
const ANSWER_PERIOD: usize = 32;
const IMAGE_SIDE: usize = 128;

static MANIFEST: LazyLock<Arc<ValidatedManifest>> = LazyLock::new(|| {
    ValidatedManifest::from_bytes(&build_manifest().to_bytes()).expect("the manifest is valid").into()
});

fn build_manifest() -> Manifest {
    Manifest {
        parameter_set: PARAMETER_SETS[0].name.into(),
        model_digest: Digest([0; 32]),
        metadata: ModelMetadata {
            input: INPUT_SPEC,
            task: Task::Binary,
            labels: vec!["no".into(), "yes".into()],
            thresholds: vec![0.5],
            card: ModelCard::default(),
        },
        ood_detector: None,
        io: IoSpec {
            keys: vec![WireKeySpec { rotation: Some(3), level: 1, special_prime_count: 1, digit_width: 1 }],
            query: vec![QuerySpec { level: 1, scale: SCALE, slot_sources: vec![1, 2, 0, 64] }],
            answer: AnswerSpec { scale: SCALE, period: ANSWER_PERIOD, output_slots: vec![0, 1] },
            mode: EvaluationMode::Single,
        },
    }
}

/// The key is fixed, so that a corpus stays valid between runs.
fn load_fixed_keys() -> Keys {
    let file = MessageKind::SecretKey.encode_message(&(MANIFEST.as_bytes(), KEY_ID, &[2u8; 32][..]));
    Keys::from_secret_file(&file.bytes).expect("the key file is valid")
}

/// Generates a valid message of each kind, without its checksum.
pub fn generate_seed_messages() -> Result<Vec<Vec<u8>>, veilray_client::Error> {
    let mut keys = load_fixed_keys();
    let schema = MANIFEST.schema();
    let query = keys.encrypt_inputs(&[[0.5; 64]])?;
    let (Query(mut ciphertexts), _) = Query::from_bytes(&query.bytes, schema, KEY_ID)?;
    let QueryCiphertext::Seeded(ciphertext) = ciphertexts.remove(0) else {
        unreachable!("a secret key produces seeded ciphertexts")
    };
    let answer = Answer {
        ciphertexts: vec![ciphertext.expand(schema.context(), SCALE).trim(schema.context(), ANSWER_PERIOD)],
        accepted_range: Some(LogitRange { min: -20.0, max: 20.0 }),
    };
    let ood_detector = OodDetector {
        mean: vec![0.1; OodDetector::FEATURE_COUNT],
        components: vec![vec![3; OodDetector::FEATURE_COUNT]],
        orientation_discriminant: vec![1; OodDetector::FEATURE_COUNT],
        max_reconstruction_error: 1e3,
        max_orientation_score: 1e3,
    };
    let mut verdict_only_manifest = build_manifest();
    verdict_only_manifest.io.mode = EvaluationMode::VerdictOnly;
    let mut messages = vec![
        answer.to_bytes(schema, KEY_ID, query.context.digest),
        build_manifest().to_bytes(),
        verdict_only_manifest.to_bytes(),
        Manifest { ood_detector: Some(ood_detector), ..build_manifest() }.to_bytes(),
        keys.generate_evaluation_key(0)?,
        query.bytes,
        keys.to_secret_file().to_vec(),
        keys.generate_public_key_file()?,
    ];
    messages.iter_mut().for_each(|message| message.truncate(message.len() - size_of::<Digest>()));
    Ok(messages)
}

/// Parses `bytes` as every kind of message. The checksum is appended here, since any sender can compute it.
pub fn fuzz_message(bytes: &[u8]) {
    drop(ModelList::from_json(bytes));
    let message = [bytes, &Digest::hash_bytes(bytes).0].concat();
    let schema = MANIFEST.schema();
    drop(PartialKeys::from_file(schema.clone(), &message));
    drop(Query::from_bytes(&message, schema, KEY_ID));
    drop(load_fixed_keys().decrypt_query(&message, 16.0));
    drop(ComparisonResult::from_bytes(&message, schema, KEY_ID, None));
    if MessageKind::Answer.matches_header(bytes)
        && let Ok(prediction) = load_fixed_keys().decrypt_single_answer(&message, None)
    {
        assert!(prediction.logits.iter().all(|logit| logit.is_finite()));
    }
    let generated_keys = ValidatedManifest::from_bytes(&message)
        .ok()
        .and_then(|manifest| Keys::generate(manifest.into()).ok());
    if let Some(key) =
        generated_keys.map(|keys| AnyKey::Secret(keys.into())).or(AnyKey::from_file(&message).ok())
    {
        run_client_operations(key);
    }
}

/// Runs each operation of a client whose sizes the key's manifest decides.
fn run_client_operations(mut key: AnyKey) {
    let manifest = key.manifest().clone();
    let metadata = manifest.metadata();
    let value_count = IMAGE_SIDE * IMAGE_SIDE * metadata.input.colour.get_channel_count();
    let pixels = (0..value_count).map(|index| (index * index) as u16).collect();
    let image =
        Image::from_planes(IMAGE_SIDE, IMAGE_SIDE, pixels, Default::default()).expect("the planes are whole");
    if let Ok(input) =
        ImageInput::new(&image, Some(3.0)).validate_and_preprocess(metadata, manifest.ood_detector())
        && let Ok(query) = key.encrypt_input(&input)
    {
        assert!(query.bytes.len() <= manifest.schema().get_max_query_message_bytes());
    }
    if let Ok(keys) = key.require_secret_key()
        && let Some(max_bytes) = manifest.schema().get_max_key_message_bytes(0)
    {
        assert!(keys.generate_evaluation_key(0).is_ok_and(|message| message.len() <= max_bytes));
    }
    let logits = vec![1.0; manifest.io().answer.output_slots.len()];
    assert_eq!(Prediction::new(metadata, logits).scores.len(), metadata.labels.len());
}
