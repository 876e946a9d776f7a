#![doc = include_str!("../README.md")]

mod backbone_store;
mod client;
mod error;
pub mod files;
mod http;
mod image_sources;
pub mod in_process;
mod local_model;
mod model_reference;
pub mod offline;
mod predictor;
mod preprocessor;

pub use backbone_store::{BackboneStore, DEFAULT_HUB_URL, DownloadProgress};
pub use client::{Client, connect};
pub use error::Error;
pub use http::{ConnectOptions, HttpTransport};
pub use image_sources::visit_images;
pub use local_model::PredictorOptions;
pub use model_reference::ServedModelReference;
pub use predictor::{Failure, ModelInfo, Predictor, is_decryption_outcome};
pub use preprocessor::{ImageOptions, ImagePreprocessor, PreparedImage};
pub use veilray_client::{Prediction, Verdict};
pub use veilray_imaging::{ImageTransform, Orientation};
pub use veilray_protocol::{ErrorCode, ModelSummary, Problem};
