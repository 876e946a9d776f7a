//! Values that deployed clients, servers and stored files depend on. A change to any of them breaks compatibility.

mod common;

use veilray_ckks::{Plaintext, Poly, Seed, SeededCiphertext};
use veilray_protocol::regression::{RegressionPlan, TableShape};
use veilray_protocol::*;

/// Polynomials are sent in the NTT domain, so the root of unity, the Montgomery factor and the seed expansion are all
/// part of the wire format. A dependency that changes one must fail here.
#[test]
fn the_ntt_and_the_seed_expansion_are_pinned() {
    let digests = PARAMETER_SETS.each_ref().map(|set| {
        let context = set.context();
        let level = context.prime_count();
        let body = Poly::from_limbs(context, level, |_, limb| limb.fill(0)).unwrap();
        let mut ciphertext = SeededCiphertext { seed: Seed([7; 32]), body }.expand(context, 1024.0);
        ciphertext
            .add_plain(context, &Plaintext::encode(context, &[1.0, 2.0, 3.0, 5.0], level, 1024.0).unwrap());
        let trimmed = ciphertext.rescale(context, 1).trim(context, 4);
        let bytes = postcard::to_vec(&(trimmed.mask().residues(), trimmed.body())).unwrap();
        Digest::hash_bytes(&bytes).to_string()[..16].to_owned()
    });
    assert_eq!(digests, ["6bdac8ff67bcaafe", "1507b391fd2e6638", "11c60429b27d120e"]);
}

/// The list holds the manifest's digest, so this pins the manifest's bytes as well as the JSON.
#[test]
fn the_model_list_and_the_manifest_are_pinned() {
    let expected = include_str!("model_list.json").trim_end();
    let metadata = ModelList::from_json(expected.as_bytes()).unwrap().unwrap().models.remove(0).metadata;
    let manifest = common::validate_altered_manifest(|manifest| {
        manifest.metadata = metadata.clone();
        manifest.ood_detector = Some(OodDetector {
            mean: vec![0.5; OodDetector::FEATURE_COUNT],
            components: vec![vec![1; OodDetector::FEATURE_COUNT]],
            orientation_discriminant: vec![2; OodDetector::FEATURE_COUNT],
            max_reconstruction_error: 3.0,
            max_orientation_score: 4.0,
        });
    });
    let summary = ModelSummary::new("m".parse().unwrap(), &manifest.unwrap(), &metadata.card.test_metrics);
    assert_eq!(serde_json::to_string(&ModelList::new([summary])).unwrap(), expected);
}

#[track_caller]
fn assert_binding_digests(shape_name: &str, expected_query_digest: &str, expected_chunk_digest: &str) {
    let plan = RegressionPlan::new(TableShape::from_name(shape_name).unwrap());
    assert_eq!(plan.query_schema.digest().to_string(), expected_query_digest);
    assert_eq!(plan.chunk_schema.digest().to_string(), expected_chunk_digest);
}

#[test]
fn regression_binding_digests_are_pinned() {
    assert_binding_digests(
        "fit~1024x16",
        "51f7157a6030cd0f0881ce3e46ed40e232baa67bbfbce1ab0f77e22034fa0a28",
        "b5267b23ea82cebae6305f199196d361ff556a5f69a1a26faa32b9567a4c884f",
    );
    assert_binding_digests(
        "fit~64x64",
        "50c3402119e7a411677e87a66bb994471fd5b2288b8329413cb2070400e4ecec",
        "389047839b32a80032cbc4f78f8c5f32ec32ffd8de412bec09a3127e0f7d07ef",
    );
    assert_binding_digests(
        "fit~8192x32",
        "aea4eef9ed5f0d1837ec9604bbab274a436b60fe8e60b52e74155a6fd279604a",
        "57a6b5b6ef7e35d57c1384cf978ef1c99dd45230923d5b7a8552695d0e1be863",
    );
    assert_binding_digests(
        "score~4096x16",
        "f0a4e8252f196e0eb4bba22a80966a4ab66446b7999712bd1346dd36d76ced14",
        "e0d28c976b468e675e29b769c97363b2af975c4da9e132943a80ea3125b71499",
    );
    assert_binding_digests(
        "score~32x128",
        "10712f482f59aaeb1a3a22a8507524a9a9223e1cf6a2da0f8563ae31c93f6a08",
        "8ae4500c525244de1826fa149248a901d0527e2226070936de9acd1d80d897c3",
    );
}

#[test]
fn regression_message_sizes_are_pinned() {
    let plan = RegressionPlan::new(TableShape::from_name("fit~1024x16").unwrap());
    assert_eq!(plan.query_schema.get_max_query_message_bytes(), 277_248);
    assert_eq!(plan.chunk_schema.get_max_query_message_bytes(), 738_304);
    assert_eq!(plan.query_schema.get_answer_bytes(), 122_880);
    assert_eq!(plan.query_schema.get_total_key_bytes(), 4_638_720);
}
