//! The evaluation server: it stores a client's evaluation keys once, then answers its queries.
//!
//! It never sees a secret key, an image, a row or a result, and writes nothing that it receives to disk.

mod bearer_auth;
mod body_reader;
mod cached_response;
mod client_ip;
mod cohort_admission;
mod compute_pool;
mod error;
mod eviction;
mod headers;
mod key_store;
mod memory;
mod metrics;
mod middleware;
mod model_selection;
mod openapi;
mod origin;
mod rate_limiter;
mod routes;
mod served_model;
mod server;
mod service;
mod session;
mod settings;
mod start_error;
mod target;
mod tls;
mod token_file;

pub use cached_response::Asset;
pub use headers::build_page_policy;
pub use ipnet::IpNet;
pub use memory::MemoryPlan;
pub use model_selection::{ModelSelection, SelectedModels, SelectionError};
pub use origin::Origin;
pub use service::Service;
pub use settings::Settings;
pub use start_error::StartError;
pub use tls::TlsConfig;
pub use token_file::{TokenFileError, parse_token_file};
