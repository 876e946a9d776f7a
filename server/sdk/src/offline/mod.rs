//! The protocol's steps as files, for parties that share no network: keys, queries and answers.
//!
//! The key's owner writes a key set with [`write_key_files`]. Anyone with its secret or public key writes queries with
//! a [`QueryWriter`]. The evaluator answers them with a [`FileEvaluator`], and the owner reads the answers with a
//! [`Decryptor`].

mod decryptor;
mod evaluator;
mod index;
mod input_export;
mod key_files;
mod query_writer;

pub use decryptor::{Decryptor, StoredMessage};
pub use evaluator::FileEvaluator;
pub use index::get_default_index_path;
pub use key_files::{KeyFiles, compile_manifest, fetch_manifest, read_key_file, write_key_files};
pub use query_writer::QueryWriter;
