//! The JSON body that lists a server's models.

use serde::{Deserialize, Serialize};

use crate::{Error, FORMAT_VERSION, LabelMetrics, ModelMetadata, ModelName, ValidatedManifest};

/// The body of `GET /v1/models`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ModelList {
    /// The format version of this list and of the server's manifests.
    pub version: u8,
    pub models: Vec<ModelSummary>,
}

impl ModelList {
    /// Lists `models` at this build's format version.
    pub fn new(models: impl IntoIterator<Item = ModelSummary>) -> Self {
        Self { version: FORMAT_VERSION, models: models.into_iter().collect() }
    }

    /// Parses `json`, or returns `None` if it is not a model list. The version is checked first, because the other
    /// fields depend on it.
    pub fn from_json(json: &[u8]) -> Result<Option<Self>, Error> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u8,
        }
        match serde_json::from_slice(json) {
            Ok(Versioned { version }) if version != FORMAT_VERSION => {
                Err(Error::UnsupportedServerVersion { version })
            }
            _ => Ok(serde_json::from_slice(json).ok()),
        }
    }
}

/// Enough of a manifest to choose a model by.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ModelSummary {
    pub name: ModelName,
    #[serde(rename = "description")]
    pub metadata: ModelMetadata,
    pub parameter_set: String,
    pub plan_digest: String,
    pub key_bytes: usize,
    pub query_bytes: usize,
    pub answer_bytes: usize,
    /// Whether its results have verdicts and no scores.
    #[serde(rename = "verdict_only")]
    pub is_verdict_only: bool,
}

impl ModelSummary {
    /// Summarises the model called `name`. Its card gets `test_metrics`, which a manifest omits.
    pub fn new(name: ModelName, manifest: &ValidatedManifest, test_metrics: &[LabelMetrics]) -> Self {
        let schema = manifest.schema();
        let mut metadata = manifest.metadata().clone();
        metadata.card.test_metrics = test_metrics.to_vec();
        Self {
            name,
            metadata,
            parameter_set: schema.parameter_set().name.into(),
            plan_digest: schema.digest().to_string(),
            key_bytes: schema.get_total_key_bytes(),
            query_bytes: schema.get_query_bytes(),
            answer_bytes: schema.get_answer_bytes(),
            is_verdict_only: manifest.is_verdict_only(),
        }
    }
}
