//! Files on disk: size-limited reads, atomic writes, directory listings, model files and the bundled models.

mod error;
mod listing;
mod models;
mod read;
mod write;

pub use error::Error;
pub use listing::{FileList, FoundFile, FoundFiles, find_by_extension, list_files, sanitise_path};
pub use models::{
    DEFAULT_MODEL_NAME, MODEL_EXTENSION, get_served_name, is_bundled_name, load_bundled_models, load_model,
    read_model_directory, read_model_file,
};
pub use read::read_file;
pub use write::{
    NewFile, Visibility, create_file, create_files, create_temp_file, ensure_absent, replace_file,
};
