//! Writes and reads a key set.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use veilray_client::{AnyKey, Client, Keys};
use veilray_protocol::{KeyId, MAX_KEY_FILE_BYTES, ValidatedManifest};
use veilray_storage::{NewFile, Visibility, create_files, ensure_absent, load_model, read_file};
use zeroize::Zeroizing;

use crate::error::Error;
use crate::http::HttpTransport;
use crate::in_process::compile_plan;
use crate::model_reference::{ServedModelReference, check_verdict_only};

/// A key set on disk.
pub struct KeyFiles {
    /// The name by which queries and answers refer to these keys.
    pub key_id: KeyId,
    /// Encrypts and decrypts. Only its owner can read the file.
    pub secret_key_path: PathBuf,
    /// Lets others encrypt for the owner.
    pub public_key_path: PathBuf,
    /// For the evaluator.
    pub evaluation_keys_path: PathBuf,
    /// The size of that file.
    pub evaluation_key_bytes: usize,
}

/// The manifest of `model`, a bundled model's name or a file's path.
pub fn compile_manifest(model: &Path, verdict_only: bool) -> Result<Arc<ValidatedManifest>, Error> {
    let model = load_model(model)?;
    Ok(compile_plan(&model, verdict_only)?.build_manifest(&model)?.into())
}

/// The manifest of `model`, as a [`ServedModelReference`], on a server. It blocks.
pub fn fetch_manifest(
    transport: &HttpTransport,
    model: &Path,
    verdict_only: bool,
) -> Result<Arc<ValidatedManifest>, Error> {
    let reference = ServedModelReference::resolve(model, false)?;
    let manifest = pollster::block_on(Client::default().fetch_manifest(transport, &reference.name))?;
    reference.check_digest(&manifest)?;
    check_verdict_only(&manifest, verdict_only)?;
    Ok(manifest)
}

/// Generates keys for `manifest`, and writes all three files to `directory` or, on any error, none.
pub fn write_key_files(manifest: Arc<ValidatedManifest>, directory: &Path) -> Result<KeyFiles, Error> {
    let secret_key_path = directory.join("secret.key");
    let public_key_path = directory.join("public.key");
    let evaluation_keys_path = directory.join("evaluation.keys");
    [&secret_key_path, &public_key_path, &evaluation_keys_path]
        .into_iter()
        .try_for_each(|path| ensure_absent(path))?;
    let mut keys = Keys::generate(manifest)?;
    let evaluation_keys = keys.generate_evaluation_keys()?.concat();
    create_files(&[
        NewFile { path: &evaluation_keys_path, bytes: &evaluation_keys, visibility: Visibility::Default },
        NewFile {
            path: &public_key_path,
            bytes: &keys.generate_public_key_file()?,
            visibility: Visibility::Default,
        },
        NewFile { path: &secret_key_path, bytes: &keys.to_secret_file(), visibility: Visibility::Private },
    ])?;
    let evaluation_key_bytes = evaluation_keys.len();
    Ok(KeyFiles {
        key_id: keys.id(),
        secret_key_path,
        public_key_path,
        evaluation_keys_path,
        evaluation_key_bytes,
    })
}

/// Reads a secret or a public key.
pub fn read_key_file(path: &Path) -> Result<AnyKey, Error> {
    Ok(AnyKey::from_file(&Zeroizing::new(read_file(path, MAX_KEY_FILE_BYTES)?))?)
}
