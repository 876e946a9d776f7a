//! Encrypts images into query files with opaque names.

use std::collections::HashMap;
use std::path::{Path, PathBuf, absolute};

use veilray_client::AnyKey;
use veilray_protocol::Digest;
use veilray_storage::{Visibility, create_file};

use super::index::{IndexEntry, IndexWriter, get_default_index_path, get_query_name, read_index};
use crate::error::Error;
use crate::preprocessor::PreparedImage;

/// Writes queries to a directory, and their images' names to an index that stays with the sender.
pub struct QueryWriter {
    key: AnyKey,
    output_directory: PathBuf,
    index: IndexWriter,
    /// The names of earlier runs' queries, by fingerprint.
    query_names: HashMap<String, String>,
}

impl QueryWriter {
    /// Opens the index at `index_path` or, without one, beside `key_path`, from which `key` was read.
    ///
    /// It fails if a public key's default index would be inside `output_directory`, which goes to the evaluator.
    pub fn open(
        key: AnyKey,
        key_path: &Path,
        index_path: Option<&Path>,
        output_directory: &Path,
    ) -> Result<Self, Error> {
        let path = index_path.map_or_else(|| get_default_index_path(key_path), Path::to_path_buf);
        let is_inside_output = absolute(&path)
            .ok()
            .zip(absolute(output_directory).ok())
            .is_some_and(|(path, directory)| path.starts_with(directory));
        // A directory that holds a secret key is not one that its owner sends.
        if is_inside_output && index_path.is_none() && matches!(key, AnyKey::Public(_)) {
            return Err(Error::ExposedIndex { path });
        }
        let entries = if path.exists() { read_index(&path)? } else { Vec::new() };
        let query_names = entries.into_iter().map(|entry| (entry.fingerprint, entry.query)).collect();
        Ok(Self {
            key,
            output_directory: output_directory.into(),
            index: IndexWriter::open(&path)?,
            query_names,
        })
    }

    /// Returns the path of the query for `image`, which is called `name`. An earlier run's query is used if it exists.
    pub fn write_query(&mut self, name: &str, image: &PreparedImage) -> Result<PathBuf, Error> {
        let get_path = |query_name: &String| self.output_directory.join(query_name).with_extension("query");
        let mut identity =
            serde_json::to_vec(&(self.key.id(), name, image.age)).expect("these are plain data");
        identity.extend(image.input.iter().flat_map(|value| value.to_le_bytes()));
        let fingerprint = Digest::hash_bytes(&identity).to_string();
        if let Some(path) = self.query_names.get(&fingerprint).map(get_path).filter(|path| path.is_file()) {
            return Ok(path);
        }
        let query = self.key.encrypt_input(&image.input)?;
        let entry = IndexEntry {
            query: get_query_name(query.context.digest),
            image: name.into(),
            age: image.age,
            fingerprint,
        };
        self.index.append_entry(&entry)?;
        let path = get_path(&entry.query);
        create_file(&path, &query.bytes, Visibility::Default)?;
        Ok(path)
    }
}
