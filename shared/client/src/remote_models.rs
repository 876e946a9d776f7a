//! The models on a server that one run over many images may use.

use std::ops::RangeInclusive;
use std::sync::Arc;

use veilray_protocol::{ModelName, Problem, ValidatedManifest};

use crate::{Client, Error, Outcome, Scorer, Transport, list_candidates};

/// A served model, with all that must be fetched before its first image.
pub struct RemoteModel {
    /// Its name on the server.
    pub name: ModelName,
    /// Its manifest for single queries.
    pub manifest: Arc<ValidatedManifest>,
    cohort_sizes: Option<RangeInclusive<usize>>,
}

impl RemoteModel {
    /// Fetches the model called `name` or, without one, every model that is the best for some age, the best first.
    ///
    /// Call it before reading any image, so that its requests reveal neither an age nor the number of images.
    pub async fn fetch_candidates(
        client: &Client,
        transport: &impl Transport,
        name: Option<ModelName>,
        use_cohorts: bool,
    ) -> Result<Vec<Self>, Error> {
        let names = match name {
            Some(name) => vec![name],
            None => {
                let summaries =
                    list_candidates(client.list_models(transport).await?, |model| &model.metadata)?;
                summaries.into_iter().map(|summary| summary.name).collect()
            }
        };
        let mut models = Vec::new();
        for name in names {
            let manifest = client.fetch_manifest(transport, &name).await?;
            // Single queries serve a model whose cohort manifest is missing or unusable.
            let cohort_manifest = if use_cohorts {
                client.fetch_manifest(transport, &name.to_cohort_name()).await.ok()
            } else {
                None
            };
            let cohort_sizes = cohort_manifest.and_then(|cohort| compute_cohort_sizes(&manifest, &cohort));
            models.push(Self { name, manifest, cohort_sizes });
        }
        Ok(models)
    }
}

/// From the number of images at which a cohort becomes the smaller upload, to its maximum batch size.
fn compute_cohort_sizes(
    single: &ValidatedManifest,
    cohort: &ValidatedManifest,
) -> Option<RangeInclusive<usize>> {
    let cohort_bytes = cohort.schema().get_total_key_bytes() + cohort.schema().get_query_bytes();
    let extra_bytes = cohort_bytes.saturating_sub(single.schema().get_total_key_bytes());
    let sizes = extra_bytes.div_ceil(single.schema().get_query_bytes()).max(2)..=cohort.get_max_batch_size();
    (!sizes.is_empty()).then_some(sizes)
}

/// Scores a [`BatchQueue`](crate::BatchQueue)'s inputs on a server.
#[allow(missing_docs)]
pub struct RemoteScorer<'a, T> {
    pub client: &'a Client,
    pub transport: &'a T,
    pub models: &'a [RemoteModel],
}

impl<T: Transport> Scorer for RemoteScorer<'_, T> {
    fn get_cohort_sizes(&self, model_index: usize) -> Option<RangeInclusive<usize>> {
        self.models[model_index].cohort_sizes.clone()
    }

    async fn score_inputs(&self, model_index: usize, inputs: &[Vec<f32>]) -> Result<Vec<Outcome>, Problem> {
        let model = &self.models[model_index];
        let results =
            self.client.classify_inputs(self.transport, &model.name, &model.manifest, inputs).await?;
        Ok(results.into_iter().map(|result| result.map_err(Problem::from)).collect())
    }
}
