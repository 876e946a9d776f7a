//! The SDK in process. The command line's tests cover it against a server.

use rayon::prelude::*;
use veilray_sdk::{
    BackboneStore, Client, ConnectOptions, Error, ErrorCode, ImageOptions, Predictor, PredictorOptions,
    connect,
};

const SAMPLE: &[u8] = include_bytes!("../../../static/sample.png");

fn open_predictor(options: PredictorOptions) -> Predictor {
    Predictor::open_local(Some("pneumonia-28".as_ref()), options, &BackboneStore::default()).unwrap()
}

#[test]
fn concurrent_calls_on_one_predictor_match_plaintext() {
    let options = ImageOptions::with_age(3.0);
    let plaintext = open_predictor(PredictorOptions { plaintext: true, ..PredictorOptions::default() });
    let expected = plaintext.classify(SAMPLE, &options).unwrap().logits;
    let predictor = open_predictor(PredictorOptions::default());
    (0..6).into_par_iter().for_each(|_| {
        let actual = predictor.classify(SAMPLE, &options).unwrap().logits;
        assert!(
            actual.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 0.01),
            "{actual:?} != {expected:?}"
        );
    });
}

#[tokio::test]
async fn connect_rejects_a_url_without_a_scheme_inside_a_spawned_task() {
    let result: Result<Client, Error> =
        tokio::spawn(connect("evaluator.example", ConnectOptions::default())).await.unwrap();
    std::assert_matches!(result.err(), Some(Error::InvalidUrl { .. }));
}

#[test]
fn classify_without_an_age_fails_with_age_required() {
    let error =
        open_predictor(PredictorOptions::default()).classify(SAMPLE, &ImageOptions::default()).unwrap_err();
    assert_eq!(error.code(), ErrorCode::AgeRequired);
}
