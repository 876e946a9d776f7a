//! A fitted logistic regression, and its JSON file. It is never sent to a server.

use serde::{Deserialize, Serialize};
use veilray_client::Prediction;
use veilray_protocol::{OutputSpec, Task};

use crate::column::{Column, ColumnKind};

/// The version of the file that this build writes and reads.
pub const MODEL_FORMAT_VERSION: u64 = 1;
/// Standardised inputs are clipped to this magnitude, so that one outlier cannot dominate a margin.
pub(crate) const MAX_Z_SCORE: f64 = 5.0;
/// Far above any weight that a fit gives.
const MAX_WEIGHT: f64 = 1e3;

/// A linear model on a table's columns, or on an image model's features.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LogisticModel {
    #[serde(rename = "veilray_fit")]
    pub(crate) format_version: u64,
    #[serde(rename = "inputs")]
    pub(crate) input_schema: InputSchema,
    pub(crate) task: Task,
    pub(crate) labels: Vec<String>,
    #[serde(rename = "scaling")]
    pub(crate) input_statistics: Vec<InputStatistics>,
    /// For each logit: the intercept, and then a weight for each standardised input.
    pub(crate) weights: Vec<Vec<f64>>,
    /// The prior correction for undersampling (King and Zeng, 2001). Adding it makes a score a calibrated probability.
    #[serde(rename = "offset")]
    pub(crate) logit_offset: f64,
    /// The minimum score of a positive prediction.
    pub(crate) threshold: f64,
}

/// The source of a model's inputs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum InputSchema {
    Columns(Vec<Column>),
    Features(BaseModel),
}

/// The image model whose features are a head's inputs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BaseModel {
    /// The name of a bundled or served model, or the absolute path of a model file.
    #[serde(rename = "model")]
    pub name: String,
    /// The digest of the model without its last layer.
    pub digest: String,
    /// The number of inputs to its last layer.
    #[serde(rename = "features")]
    pub feature_count: usize,
}

/// One input's distribution in the training set. It is stored as `[mean, std_dev]`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(from = "[f64; 2]", into = "[f64; 2]")]
pub(crate) struct InputStatistics {
    pub mean: f64,
    pub std_dev: f64,
}

/// Why a file is not a valid [`LogisticModel`].
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum ModelFileError {
    #[error("not a fitted model's file, or a damaged one: {error}")]
    InvalidJson { error: serde_json::Error },
    #[error("its format is {version}, and this build reads {MODEL_FORMAT_VERSION}; upgrade Veilray")]
    UnsupportedVersion { version: u64 },
    #[error(transparent)]
    InvalidOutputs(#[from] veilray_protocol::Error),
    #[error("the file is damaged: its inputs, scaling and weights are inconsistent")]
    Inconsistent,
}

/// The one field that every version of the file has.
#[derive(Deserialize)]
struct FileHeader {
    #[serde(rename = "veilray_fit")]
    version: u64,
}

impl From<[f64; 2]> for InputStatistics {
    fn from([mean, std_dev]: [f64; 2]) -> Self {
        Self { mean, std_dev }
    }
}

impl From<InputStatistics> for [f64; 2] {
    fn from(statistics: InputStatistics) -> Self {
        [statistics.mean, statistics.std_dev]
    }
}

impl InputStatistics {
    /// The clipped z-score of `input`, or 0 for an input that was constant in the training set.
    fn compute_z_score(&self, input: f64) -> f64 {
        if self.std_dev > 0.0 {
            ((input - self.mean) / self.std_dev).clamp(-MAX_Z_SCORE, MAX_Z_SCORE)
        } else {
            0.0
        }
    }
}

impl InputSchema {
    pub fn get_input_names(&self) -> Vec<String> {
        match self {
            Self::Columns(columns) => columns.iter().flat_map(Column::get_input_names).collect(),
            Self::Features(base) => {
                (1..=base.feature_count).map(|number| format!("feature {number}")).collect()
            }
        }
    }
}

impl LogisticModel {
    /// Parses and validates a model file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, ModelFileError> {
        let (text, ..) = encoding_rs::UTF_8.decode(bytes);
        let wrap_error = |error| ModelFileError::InvalidJson { error };
        let FileHeader { version } = serde_json::from_str(&text).map_err(wrap_error)?;
        if version != MODEL_FORMAT_VERSION {
            return Err(ModelFileError::UnsupportedVersion { version });
        }
        let model: Self = serde_json::from_str(&text).map_err(wrap_error)?;
        model.to_output_spec().validate(model.weights.len())?;
        model.is_consistent().then_some(model).ok_or(ModelFileError::Inconsistent)
    }

    fn is_consistent(&self) -> bool {
        let input_count = self.input_statistics.len();
        let is_column_valid = |column: &Column| match &column.kind {
            ColumnKind::Numeric => true,
            ColumnKind::Categorical(categories) => categories.is_sorted(),
        };
        let is_schema_valid = match &self.input_schema {
            InputSchema::Columns(columns) => {
                self.weights.len() == 1
                    && self.input_schema.get_input_names().len() == input_count
                    && columns.iter().all(is_column_valid)
            }
            InputSchema::Features(base) => base.feature_count == input_count,
        };
        let are_weights_valid = |weights: &Vec<f64>| {
            weights.len() == input_count + 1 && weights.iter().all(|weight| weight.abs() < MAX_WEIGHT)
        };
        is_schema_valid
            && input_count > 0
            && self.weights.iter().all(are_weights_valid)
            && self.input_statistics.iter().all(|statistics| statistics.std_dev >= 0.0)
    }

    /// The model as JSON.
    pub fn to_bytes(&self) -> Vec<u8> {
        serde_json::to_vec_pretty(self).expect("every field serialises to JSON")
    }

    /// The base model, if this is a head.
    pub fn get_base_model(&self) -> Option<&BaseModel> {
        if let InputSchema::Features(base) = &self.input_schema { Some(base) } else { None }
    }

    /// The task, labels and thresholds.
    pub fn to_output_spec(&self) -> OutputSpec {
        let thresholds = vec![self.threshold; self.task.get_threshold_count(self.labels.len())];
        OutputSpec { task: self.task, labels: self.labels.clone(), thresholds }
    }

    /// The prediction for one row of unstandardised `inputs`, without encryption.
    pub fn predict_plaintext(&self, inputs: &[f64]) -> Prediction {
        let margins = self.compute_margins(inputs);
        let logits = margins.into_iter().map(|margin| margin + self.logit_offset).collect();
        Prediction::from_logits(&self.to_output_spec(), logits)
    }

    /// The logits for unstandardised `inputs`, before `logit_offset` is added.
    pub(crate) fn compute_margins(&self, inputs: &[f64]) -> Vec<f64> {
        let row: Vec<_> = self.standardise_inputs(inputs).collect();
        let compute_margin =
            |weights: &Vec<f64>| weights.iter().zip(&row).map(|(weight, input)| weight * input).sum();
        self.weights.iter().map(compute_margin).collect()
    }

    /// One row of the design matrix: 1 for the intercept, and then the z-score of each input.
    pub(crate) fn standardise_inputs(&self, inputs: &[f64]) -> impl Iterator<Item = f64> {
        let z_scores = inputs
            .iter()
            .zip(&self.input_statistics)
            .map(|(&input, statistics)| statistics.compute_z_score(input));
        std::iter::once(1.0).chain(z_scores)
    }

    /// The number of columns in the design matrix, including the intercept's.
    pub(crate) fn get_column_count(&self) -> usize {
        self.input_statistics.len() + 1
    }
}
