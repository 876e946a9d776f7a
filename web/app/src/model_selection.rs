//! Selects the model from the patient's age and the user's preference.

use veilray_client::{rank_models, select_model};
use veilray_protocol::{ModelName, ModelSummary};

use crate::patient_age::PatientAge;

#[derive(Default)]
pub struct ModelSelection {
    /// In the order of [`rank_models`].
    models: Vec<ModelSummary>,
    pub age: PatientAge,
    /// The user's explicit choice. It is ignored while its age range excludes the patient.
    pub preferred_model: Option<ModelName>,
}

impl ModelSelection {
    pub fn set_models(&mut self, models: Vec<ModelSummary>) {
        self.models = models;
        rank_models(&mut self.models);
    }

    /// Iterates over the models that state an age range.
    pub fn iter_patient_models(&self) -> impl Iterator<Item = &ModelSummary> {
        self.models.iter().filter(|model| model.metadata.card.age_range.is_some())
    }

    /// Iterates over the models whose age range includes the patient's age.
    pub fn iter_eligible_models(&self) -> impl Iterator<Item = &ModelSummary> {
        let age = self.age.get_years();
        self.iter_patient_models()
            .filter(move |model| age.is_some_and(|age| model.metadata.card.includes_age(age)))
    }

    /// Iterates over the models that state no age range. One is the default only if there is no patient model.
    pub fn iter_research_models(&self) -> impl Iterator<Item = &ModelSummary> {
        self.models.iter().filter(|model| model.metadata.card.age_range.is_none())
    }

    pub fn get_selected_model(&self) -> Option<&ModelSummary> {
        self.iter_eligible_models()
            .chain(self.iter_research_models())
            .find(|model| Some(&model.name) == self.preferred_model.as_ref())
            .or(self.age.get_years().and_then(|age| select_model(&self.models, age)))
            .or(self.iter_research_models().next().filter(|_| self.iter_patient_models().next().is_none()))
    }

    /// Lists every model that can be selected for some age, in an order that does not depend on the age.
    pub fn list_selectable_models(&self) -> Vec<ModelName> {
        let research_model =
            self.get_selected_model().filter(|model| model.metadata.card.age_range.is_none());
        self.iter_patient_models().chain(research_model).map(|model| model.name.clone()).collect()
    }

    pub fn has_verdict_only_model(&self) -> bool {
        self.models.iter().any(|model| model.is_verdict_only)
    }
}
