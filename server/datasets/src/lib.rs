//! Labelled image data sets and CSV tables.
//!
//! [`Dataset::open`] lists one [`Split`] of class directories, a CSV file of labels or a MedMNIST `.npz` file. An image
//! file is decoded only when its [`Example`] is loaded.

pub mod csv_table;
mod dataset;
mod error;
mod example;
mod features;
pub mod labels;
mod loaders;
mod partition;
mod patient_id;
mod progress;
mod spec;
pub mod spelling;
pub mod text;

pub use dataset::Dataset;
pub use error::Error;
pub use example::Example;
pub use features::{INPUT_CHUNK_SIZE, extract_features, load_model_inputs};
pub use partition::{TRAINING_PARTITION, VALIDATION_PARTITION};
pub use patient_id::PatientPattern;
pub use progress::{ProgressObserver, ProgressStage};
pub use spec::{DatasetSpec, Split};
