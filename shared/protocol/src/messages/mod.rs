//! Evaluation keys, queries and answers. No type here has a field for a secret key, a pixel or a file name.

pub(crate) mod answer;
mod binding;
pub(crate) mod evaluation_key;
pub(crate) mod query;
