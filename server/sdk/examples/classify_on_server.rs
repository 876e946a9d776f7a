//! Classifies one image on a server, inside a Tokio task: `classify_on_server URL IMAGE AGE`.

use veilray_sdk::{ConnectOptions, ImageOptions, connect};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [url, image_path, age] = &arguments[..] else {
        return Err("usage: classify_on_server URL IMAGE AGE".into());
    };
    let file = std::fs::read(image_path)?;
    let options = ImageOptions::with_age(age.parse()?);

    let client = connect(url, ConnectOptions::default()).await?;
    let task_client = client.clone();
    let result = tokio::spawn(async move { task_client.classify(&file, None, &options).await }).await?;
    // The keys are deleted whatever the result, so that the server cannot tell it from the requests.
    client.close().await;

    let prediction = result?;
    println!(
        "{}: {} {:?}, for {}",
        prediction.model, prediction.label, prediction.scores, prediction.population
    );
    Ok(())
}
