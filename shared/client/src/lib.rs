//! The data owner's side of the protocol, and the only crate that holds a secret key. It does no I/O.
//!
//! [`Keys`] encrypts inputs to messages and decrypts answers to [`Prediction`]s. [`Client`] runs the whole exchange
//! with a server over any [`Transport`], and [`BatchQueue`] groups many inputs into cohort queries.
//!
//! Whether, when and how much this crate sends never depends on a decrypted value. Only rounded outputs and fresh
//! ciphertexts leave it, because exact CKKS decryptions reveal the key (Li and Micciancio, "On the Security of
//! Homomorphic Encryption on Approximate Numbers", 2021).

mod answer_check;
mod batch_queue;
mod client;
mod client_key;
mod error;
mod input_packing;
mod input_validation;
mod key_files;
mod key_upload;
mod keys;
mod model_selection;
mod prediction;
mod progress;
mod query_recovery;
#[cfg(not(target_arch = "wasm32"))]
pub mod regression;
mod remote_models;
mod retry;
mod session;
mod tfhe_secret;
mod transport;

pub use batch_queue::{BatchQueue, Outcome, Scorer};
pub use client::Client;
pub use client_key::ClientKey;
pub use error::Error;
pub use input_packing::{EncryptedQuery, QueryContext};
pub use input_validation::ImageInput;
pub use key_files::{AnyKey, PublicKey};
pub use key_upload::KeyUpload;
pub use keys::Keys;
pub use model_selection::{list_candidates, rank_models, select_candidate, select_model};
pub use prediction::{Prediction, Verdict};
pub use progress::Progress;
pub use remote_models::{RemoteModel, RemoteScorer};
#[cfg(target_arch = "wasm32")]
pub use tfhe_secret::TFHE_KEY_GENERATOR;
pub use tfhe_secret::{TfheKeyGenerator, TfheSecret};
pub use transport::{Method, Request, Response, Transport};
