//! Frozen ImageNet networks, which a client runs in plaintext to extract the features that it then encrypts.

mod convolution;
mod error;
mod feature_cache;
mod feature_extractor;
mod feature_maps;
mod gemm;
mod network;
mod weights_file;
mod winograd;

pub use error::{Error, escape_path};
pub use feature_extractor::{BATCH_SIZE, FeatureExtractor};
pub use weights_file::WeightsFile;
