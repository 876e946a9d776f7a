//! Chooses the models to serve, and what each may reveal. It is the only way to build a [`Service`].

use std::collections::BTreeMap;

use rayon::prelude::*;
use veilray_engine::CompileError;
use veilray_model::{Model, ModelError};
use veilray_protocol::{ErrorCode, ModelName, check_age_bands};

use crate::cached_response::Asset;
use crate::served_model::ServedModel;
use crate::service::Service;
use crate::settings::Settings;
use crate::start_error::StartError;

/// Which models a server offers, and in which mode. The default offers the scores of all, and no features.
#[derive(Debug, Clone, Default)]
pub struct ModelSelection {
    /// The models to serve. If it is empty, all are served.
    pub included: Vec<ModelName>,
    /// The models that give verdicts and no scores.
    pub verdict_only: Vec<ModelName>,
    /// The models whose features clients may read.
    pub with_features: Vec<ModelName>,
}

/// Why the selected models cannot be served.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum SelectionError {
    #[error("{name} is reserved for a plan that the server derives from a model")]
    ReservedName { name: ModelName },
    #[error("cannot serve {name}: there is no such model")]
    UnknownIncludedModel { name: ModelName },
    #[error("cannot make {name} verdict-only: there is no such model")]
    UnknownVerdictOnlyModel { name: ModelName },
    #[error("cannot offer the features of {name}, which is not served")]
    FeaturesOfUnservedModel { name: ModelName },
    #[error("{name} is verdict-only, and its features would give away the scores")]
    FeaturesOfVerdictOnlyModel { name: ModelName },
    #[error("{name}: {error}")]
    NoFeatures { name: ModelName, error: ModelError },
    #[error("{name}: {error}")]
    Compile { name: ModelName, error: CompileError },
}

/// The compiled models of a valid [`ModelSelection`].
pub struct SelectedModels(BTreeMap<ModelName, ServedModel>);

impl ModelSelection {
    /// Selects from the `available` models, and compiles them in parallel. Of two with one name, the later counts.
    pub fn compile_models(
        &self,
        available: impl IntoIterator<Item = (ModelName, Model)>,
    ) -> Result<SelectedModels, SelectionError> {
        let compile_model = |(name, model): (ModelName, Model)| {
            let is_verdict_only = self.verdict_only.contains(&name);
            let served =
                if is_verdict_only { ServedModel::new_verdict_only(model) } else { ServedModel::new(model) };
            match served {
                Ok(served) => Ok((name, served)),
                Err(error) => Err(SelectionError::Compile { name, error }),
            }
        };
        let models = self.select_models(available.into_iter().collect())?;
        models.into_par_iter().map(compile_model).collect::<Result<_, _>>().map(SelectedModels)
    }

    fn select_models(
        &self,
        mut models: BTreeMap<ModelName, Model>,
    ) -> Result<BTreeMap<ModelName, Model>, SelectionError> {
        if let Some(name) = models.keys().find(|name| name.is_reserved()).cloned() {
            return Err(SelectionError::ReservedName { name });
        }
        let find_unknown =
            |names: &[ModelName]| names.iter().find(|&name| !models.contains_key(name)).cloned();
        if let Some(name) = find_unknown(&self.included) {
            return Err(SelectionError::UnknownIncludedModel { name });
        }
        if let Some(name) = find_unknown(&self.verdict_only) {
            return Err(SelectionError::UnknownVerdictOnlyModel { name });
        }
        models.retain(|name, _| self.included.is_empty() || self.included.contains(name));
        for name in self.with_features.iter().cloned() {
            if self.verdict_only.contains(&name) {
                return Err(SelectionError::FeaturesOfVerdictOnlyModel { name });
            }
            let Some(model) = models.get(&name) else {
                return Err(SelectionError::FeaturesOfUnservedModel { name });
            };
            let features_name = name.to_features_name();
            let feature_model =
                model.to_feature_model().map_err(|error| SelectionError::NoFeatures { name, error })?;
            models.insert(features_name, feature_model);
        }
        Ok(models)
    }
}

impl SelectedModels {
    /// The names in the server's model list.
    pub fn list_names(&self) -> Vec<String> {
        self.0.keys().filter(|name| !name.is_reserved()).map(ModelName::to_string).collect()
    }

    /// Fails if clients would reject the model list, because the choice of a model would reveal too much of an age.
    pub fn check_age_bands(&self) -> Result<(), veilray_protocol::Error> {
        let age_ranges = self.0.values().filter_map(|model| model.manifest.metadata().card.age_range);
        check_age_bands(&age_ranges.collect::<Vec<_>>())
    }

    /// Fails if the models do not fit the memory allowed, or if the weights of one cannot be encoded.
    pub fn into_service(self, assets: &[Asset], settings: Settings) -> Result<Service, StartError> {
        Service::new(self.0, assets, settings)
    }
}

impl SelectionError {
    /// A stable name for programs to match on.
    pub fn code(&self) -> ErrorCode {
        match self {
            Self::NoFeatures { .. } => ErrorCode::InvalidModel,
            Self::Compile { .. } => ErrorCode::CannotCompile,
            _ => ErrorCode::Failed,
        }
    }
}

#[cfg(test)]
mod tests {
    use veilray_storage::load_bundled_models;

    use super::*;

    fn parse_name(text: &str) -> ModelName {
        text.parse().unwrap()
    }

    #[test]
    fn verdict_only_model_cannot_offer_features() {
        let names = vec![parse_name("digits")];
        let selection =
            ModelSelection { included: Vec::new(), verdict_only: names.clone(), with_features: names };
        let result = selection.compile_models(load_bundled_models());
        assert!(matches!(result, Err(SelectionError::FeaturesOfVerdictOnlyModel { .. })));
    }

    #[test]
    fn feature_model_cannot_be_passed_under_its_reserved_name() {
        let (name, model) = load_bundled_models().remove(0);
        let features = (name.to_features_name(), model.to_feature_model().unwrap());
        let selection = ModelSelection { verdict_only: vec![name.clone()], ..ModelSelection::default() };
        let result = selection.compile_models([features, (name, model)]);
        assert!(matches!(result, Err(SelectionError::ReservedName { .. })));
    }

    #[test]
    fn excluded_model_cannot_offer_features() {
        let selection = ModelSelection {
            included: vec![parse_name("modality")],
            verdict_only: Vec::new(),
            with_features: vec![parse_name("digits")],
        };
        let result = selection.compile_models(load_bundled_models());
        assert!(matches!(result, Err(SelectionError::FeaturesOfUnservedModel { .. })));
    }
}
