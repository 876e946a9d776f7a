//! Decrypts answer files to results, and query files to their inputs.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use veilray_client::{AnyKey, Keys, Prediction};
use veilray_protocol::{Answer, MAX_KEY_FILE_BYTES, MessageKind, Query};
use veilray_storage::{Visibility, create_file, load_bundled_models, read_file};

use super::index::{IndexEntry, get_default_index_path, get_query_name, parse_query_name, read_index};
use super::input_export::export_input;
use super::key_files::read_key_file;
use crate::error::Error;

/// A secret key, and the sender's index if there is one.
pub struct Decryptor {
    keys: Box<Keys>,
    /// Entries by query name.
    index: HashMap<String, IndexEntry>,
    /// A key file holds only its model's digest, which names a bundled model too.
    model_name: Option<String>,
}

/// A query or an answer that was read from a file.
pub struct StoredMessage {
    bytes: Vec<u8>,
    /// The image that it was made from, if the index tells. It follows from the query that the message itself names,
    /// and never from its file name.
    pub image: Option<String>,
    age: Option<f64>,
}

impl StoredMessage {
    /// Whether it is a query, and not an answer.
    pub fn is_query(&self) -> bool {
        MessageKind::Query.matches_header(&self.bytes)
    }
}

impl Decryptor {
    /// Reads the secret key at `key_path`, and the index at `index_path` or, without one, any that is beside the key.
    pub fn open(key_path: &Path, index_path: Option<&Path>) -> Result<Self, Error> {
        let AnyKey::Secret(keys) = read_key_file(key_path)? else {
            return Err(veilray_client::Error::SecretKeyRequired.into());
        };
        let default_path = Some(get_default_index_path(key_path)).filter(|path| path.exists());
        let entries = index_path.or(default_path.as_deref()).map(read_index).transpose()?.unwrap_or_default();
        let index = entries.into_iter().map(|entry| (entry.query.clone(), entry)).collect();
        let digest = keys.manifest().model_digest();
        let bundled_model =
            load_bundled_models().into_iter().find(|(_, model)| model.compute_digest() == digest);
        Ok(Self { keys, index, model_name: bundled_model.map(|(name, _)| name.to_string()) })
    }

    /// Reads a query or an answer. An answer under another query's name is an error.
    pub fn read_message(&self, path: &Path) -> Result<StoredMessage, Error> {
        let max_query_bytes = self.keys.manifest().schema().get_max_query_message_bytes();
        let bytes = read_file(path, MAX_KEY_FILE_BYTES.max(max_query_bytes))?;
        let is_query = MessageKind::Query.matches_header(&bytes);
        let query_digest =
            if is_query { Query::read_digest(&bytes) } else { Answer::read_query_digest(&bytes) }?;
        let query_name = get_query_name(query_digest);
        if !is_query && parse_query_name(path).is_some_and(|name| name != query_name) {
            return Err(Error::MisnamedAnswer { query_name });
        }
        let entry = self.index.get(&query_name);
        Ok(StoredMessage {
            bytes,
            image: entry.map(|entry| entry.image.clone()),
            age: entry.and_then(|entry| entry.age),
        })
    }

    /// The result in `answer`.
    pub fn decrypt_answer(&self, answer: &StoredMessage) -> Result<Prediction, Error> {
        let prediction = self.keys.decrypt_single_answer(&answer.bytes, None)?;
        let model = self.model_name.clone().unwrap_or(prediction.model);
        Ok(Prediction { model, age: answer.age, ..prediction })
    }

    /// Writes the model's input in `query`, for its owner alone to read, and returns the file's path.
    ///
    /// That is `output_path` with the extension `png` or, for a backbone's features, `json`.
    pub fn export_query(&self, query: &StoredMessage, output_path: &Path) -> Result<PathBuf, Error> {
        let input = export_input(&self.keys, &query.bytes)?;
        let path = output_path.with_extension(input.extension);
        create_file(&path, &input.bytes, Visibility::Private)?;
        Ok(path)
    }
}
