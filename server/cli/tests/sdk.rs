//! The Rust SDK against a real server.

mod common;

use common::images::read_sample;
use common::*;
use serde_json::json;
use veilray_sdk::{ConnectOptions, Error, ImageOptions, Prediction};

async fn classify_sample(url: String) -> Result<Prediction, Error> {
    let client = veilray_sdk::connect(&url, ConnectOptions::default()).await?;
    let prediction = client.classify(&read_sample(), None, &ImageOptions::with_age(3.0)).await?;
    client.close().await;
    Ok(prediction)
}

/// `tokio::spawn` also checks, at compile time, that the SDK's futures are `Send`.
#[tokio::test(flavor = "multi_thread")]
async fn prediction_in_a_spawned_task_matches_plain() {
    let server = Server::start(&["--only", "pneumonia-28"]);
    let prediction = tokio::spawn(classify_sample(server.url.clone())).await.unwrap().unwrap();

    let expected = run_successfully(&["predict", SAMPLE, "--model", "pneumonia-28", "--age", "3", "--plain"]);
    assert_eq!(prediction.model, "pneumonia-28");
    assert_eq!(expected["label"], prediction.label);
    assert_logits_match(&json!(prediction.logits), &expected["logits"]);
}
