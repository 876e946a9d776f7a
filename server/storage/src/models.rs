//! Model files, and the models that are compiled in.

use std::path::Path;

use veilray_model::Model;
use veilray_protocol::ModelName;

use crate::error::Error;
use crate::read::read_file;

/// The extension of a model file.
pub const MODEL_EXTENSION: &str = "safetensors";
/// The bundled model that is used where none is named and no age chooses one.
pub const DEFAULT_MODEL_NAME: &str = BUNDLED_MODELS[0].name;
/// Above the largest network that compiles.
const MAX_MODEL_BYTES: usize = 1_000_000_000;

struct BundledModel {
    name: &'static str,
    bytes: &'static [u8],
}

macro_rules! include_model {
    ($name:literal) => {
        BundledModel {
            name: $name,
            bytes: include_bytes!(concat!("../../cli/models/", $name, ".safetensors")),
        }
    };
}

const BUNDLED_MODELS: [BundledModel; 5] = [
    include_model!("pneumonia-28"),
    include_model!("pneumonia"),
    include_model!("chest14"),
    include_model!("modality"),
    include_model!("digits"),
];

impl BundledModel {
    fn parse(&self) -> Model {
        Model::from_bytes(self.bytes).expect("a bundled model is a valid file")
    }
}

/// Every bundled model, with its name.
pub fn load_bundled_models() -> Vec<(ModelName, Model)> {
    let load = |model: &BundledModel| (model.name.parse().expect("a bundled name is valid"), model.parse());
    BUNDLED_MODELS.iter().map(load).collect()
}

/// Whether `name` is a bundled model's name.
pub fn is_bundled_name(name: &Path) -> bool {
    find_bundled_model(name).is_some()
}

/// Loads the bundled model of that name or, if there is none, the model file at that path.
pub fn load_model(name_or_path: &Path) -> Result<Model, Error> {
    if let Some(model) = find_bundled_model(name_or_path) {
        return Ok(model.parse());
    }
    if !name_or_path.is_file() {
        let bundled_names = BUNDLED_MODELS.map(|model| model.name).join(", ");
        return Err(Error::UnknownModel { name: name_or_path.into(), bundled_names });
    }
    read_model_file(name_or_path)
}

/// Reads the model file at `path`.
pub fn read_model_file(path: &Path) -> Result<Model, Error> {
    Model::from_bytes(&read_file(path, MAX_MODEL_BYTES)?)
        .map_err(|error| Error::InvalidModel { path: path.into(), error })
}

/// Reads each `NAME.safetensors` in `directory`, which must hold at least one. Hidden files are ignored.
pub fn read_model_directory(directory: &Path) -> Result<Vec<(ModelName, Model)>, Error> {
    let to_error = |error| Error::Read { path: directory.into(), error };
    let mut models = Vec::new();
    for entry in directory.read_dir().map_err(to_error)? {
        let entry = entry.map_err(to_error)?;
        let path = entry.path();
        let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        if !is_hidden && has_model_extension(&path) {
            models.push((get_served_name(&path)?, read_model_file(&path)?));
        }
    }
    if models.is_empty() {
        return Err(Error::NoMatchingFile {
            directory: directory.into(),
            extensions: MODEL_EXTENSION.into(),
        });
    }
    Ok(models)
}

/// The name under which a server offers the model file at `path`.
pub fn get_served_name(path: &Path) -> Result<ModelName, Error> {
    let name = if has_model_extension(path) { path.file_stem() } else { path.file_name() };
    name.unwrap_or_default()
        .to_string_lossy()
        .parse()
        .map_err(|error| Error::InvalidModelName { path: path.into(), error })
}

fn find_bundled_model(name: &Path) -> Option<&'static BundledModel> {
    BUNDLED_MODELS.iter().find(|model| name.as_os_str() == model.name)
}

fn has_model_extension(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == MODEL_EXTENSION)
}
