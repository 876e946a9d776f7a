//! Identifies the served model that a caller means.

use std::path::Path;

use veilray_model::Model;
use veilray_protocol::{Digest, ModelName, ValidatedManifest};
use veilray_storage::{get_served_name, is_bundled_name, load_model};

use crate::error::Error;

/// The model that a server is asked for.
pub struct ServedModelReference {
    /// Its name on the server.
    pub name: ModelName,
    /// The digest of the file that the caller named, if the caller named a file.
    digest: Option<Digest>,
}

impl ServedModelReference {
    /// A bare name stands for whatever the server has under it. A path stands for that file's weights alone.
    ///
    /// With `features`, it refers to the model without its last layer.
    pub fn resolve(name_or_path: &Path, features: bool) -> Result<Self, Error> {
        let name = get_served_name(name_or_path)?;
        let is_bare_name = name_or_path.as_os_str() == name.to_string().as_str();
        let is_file = !is_bare_name || (!is_bundled_name(name_or_path) && name_or_path.is_file());
        let model = is_file.then(|| load_model_or_features(name_or_path, features)).transpose()?;
        Ok(Self {
            name: if features { name.to_features_name() } else { name },
            digest: model.map(|model| model.compute_digest()),
        })
    }

    /// Fails if the server has other weights under that name.
    pub fn check_digest(&self, manifest: &ValidatedManifest) -> Result<(), Error> {
        let served = manifest.model_digest();
        match self.digest {
            Some(expected) if expected != served => {
                Err(Error::DigestMismatch { name: self.name.clone(), served, expected })
            }
            _ => Ok(()),
        }
    }
}

/// Loads a model or, with `features`, the model without its last layer.
pub(crate) fn load_model_or_features(name_or_path: &Path, features: bool) -> Result<Model, Error> {
    let model = load_model(name_or_path)?;
    if features { model.to_feature_model().map_err(|error| Error::NoFeatures { error }) } else { Ok(model) }
}

/// Fails if a verdict-only model `is_required` and the server gives scores. A server's operator decides the mode.
pub(crate) fn check_verdict_only(manifest: &ValidatedManifest, is_required: bool) -> Result<(), Error> {
    if is_required && !manifest.is_verdict_only() { Err(Error::NotVerdictOnly) } else { Ok(()) }
}
