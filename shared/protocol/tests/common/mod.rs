//! A small valid manifest, for tests to alter.

use veilray_protocol::*;

pub fn create_manifest() -> Manifest {
    Manifest {
        parameter_set: "n8192".into(),
        model_digest: Digest([0; 32]),
        metadata: ModelMetadata {
            input: InputSpec {
                height: 2,
                width: 2,
                colour: Colour::Grey,
                normalisation: Normalisation::Standardise,
                trim_borders: false,
                backbone: None,
            },
            task: Task::Binary,
            labels: vec!["no".into(), "yes".into()],
            thresholds: vec![0.5],
            card: ModelCard::default(),
        },
        ood_detector: None,
        io: IoSpec {
            keys: vec![WireKeySpec { rotation: Some(3), level: 2, special_prime_count: 1, digit_width: 1 }],
            query: vec![QuerySpec { level: 2, scale: 1e7, slot_sources: vec![1, 2, 0, 4] }],
            answer: AnswerSpec { scale: 1e7, period: 32, output_slots: vec![0, 1] },
            mode: EvaluationMode::Single,
        },
    }
}

pub fn validate_altered_manifest(alter: impl FnOnce(&mut Manifest)) -> Result<ValidatedManifest, Error> {
    let mut manifest = create_manifest();
    alter(&mut manifest);
    ValidatedManifest::from_bytes(&manifest.to_bytes())
}
