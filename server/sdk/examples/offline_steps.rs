//! Runs key generation, encryption, evaluation and decryption through files: `offline_steps IMAGE AGE`.

use std::path::Path;

use veilray_sdk::offline::{
    Decryptor, FileEvaluator, QueryWriter, compile_manifest, read_key_file, write_key_files,
};
use veilray_sdk::{BackboneStore, ImageOptions, ImagePreprocessor};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [image_path, age] = &arguments[..] else { return Err("usage: offline_steps IMAGE AGE".into()) };
    let model = Path::new("pneumonia-28");
    let directory = tempfile::tempdir()?;

    // The patient.
    let key_files = write_key_files(compile_manifest(model, false)?, &directory.path().join("keys"))?;

    // An imaging centre, which has only the public key.
    let public_key = read_key_file(&key_files.public_key_path)?;
    let manifest = public_key.manifest();
    let preprocessor =
        ImagePreprocessor::new([(manifest.metadata(), manifest.ood_detector())], &BackboneStore::default())?;
    let image =
        preprocessor.prepare_image(&std::fs::read(image_path)?, &ImageOptions::with_age(age.parse()?))?;
    let mut writer =
        QueryWriter::open(public_key, &key_files.public_key_path, None, &directory.path().join("queries"))?;
    let query_path = writer.write_query(image_path, &image)?;

    // The evaluator, which has only the evaluation keys.
    let evaluator = FileEvaluator::open(model, false, &key_files.evaluation_keys_path)?;
    let answer_path = query_path.with_extension("answer");
    std::fs::write(&answer_path, evaluator.evaluate_query(&query_path)?)?;

    // The patient again.
    let decryptor = Decryptor::open(&key_files.secret_key_path, None)?;
    let answer = decryptor.read_message(&answer_path)?;
    println!("{:?}: {}", answer.image, decryptor.decrypt_answer(&answer)?.label);
    Ok(())
}
