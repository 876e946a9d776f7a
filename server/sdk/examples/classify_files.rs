//! Classifies files, directories and ZIP files in this process: `classify_files AGE PATH...`.

use std::convert::Infallible;
use std::path::PathBuf;

use veilray_sdk::{BackboneStore, ImageOptions, Predictor, PredictorOptions};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let age = std::env::args().nth(1).ok_or("usage: classify_files AGE PATH...")?.parse()?;
    let paths: Vec<PathBuf> = std::env::args_os().skip(2).map(PathBuf::from).collect();

    let predictor = Predictor::open_local(None, PredictorOptions::default(), &BackboneStore::default())?;
    let is_finished = |_: &str| false;
    let skipped_count =
        predictor.classify_files(&paths, &ImageOptions::with_age(age), is_finished, |name, result| {
            match result {
                Ok(prediction) => println!("{name}: {} by {}", prediction.label, prediction.model),
                Err(failure) => println!("{name}: no result: {}", failure.into_error()),
            }
            Ok::<(), Infallible>(())
        })?;
    println!("{skipped_count} files were no images.");
    Ok(())
}
