//! Scores a model's plaintext and encrypted predictions on a labelled data set.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;
use veilray_backbone::FeatureExtractor;
use veilray_client::Verdict;
use veilray_datasets::{Dataset, ProgressObserver};
use veilray_engine::Evaluator;
use veilray_model::Model;
use veilray_protocol::LabelMetrics;
use veilray_sdk::in_process::CohortEvaluator;

use crate::agreement::{Agreement, PredictionPair};
use crate::error::Error;
use crate::inference::{InferenceResults, run_inference};
use crate::metrics::{ClassMetrics, Metrics, SummaryMetrics};

/// A column with more distinct values is an identifier, and defines no useful subgroups.
const MAX_GROUP_COUNT: usize = 200;

/// The options of [`evaluate_model`]. The default evaluates in plaintext only.
#[derive(Clone, Copy, Default)]
pub struct EvaluationOptions<'a> {
    /// Also evaluates each image under encryption.
    pub evaluator: Option<&'a Evaluator>,
    /// Replaces `evaluator` for each batch that is large enough to benefit.
    pub cohort: Option<&'a CohortEvaluator>,
    /// A CSV column whose values define the subgroups to score.
    pub group_column: Option<&'a str>,
}

/// The result of [`evaluate_model`].
#[derive(Debug, Serialize)]
pub struct Evaluation {
    /// The metrics of all images.
    #[serde(flatten)]
    pub overall: GroupMetrics,
    /// `None` for a plaintext-only evaluation.
    #[serde(flatten)]
    pub encrypted_run: Option<EncryptedRun>,
    /// The metrics of each subgroup.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub groups: BTreeMap<String, GroupMetrics>,
    /// The images that the model's out-of-distribution detector rejects, if it has one. They are still scored.
    #[serde(rename = "would_refuse", skip_serializing_if = "Option::is_none")]
    pub rejected_count: Option<usize>,
    /// The images whose logits are outside the range that a client accepts. They are still scored.
    #[serde(rename = "out_of_range")]
    pub out_of_range_count: usize,
    /// The wall-clock time to load and evaluate the images in plaintext, divided by their number.
    pub plain_ms_per_image: f64,
    /// The peak resident set size of the process. Available on Linux only.
    pub peak_memory_bytes: Option<usize>,
}

/// The metrics of one set of images.
#[derive(Debug, Serialize)]
pub struct GroupMetrics {
    /// The size of the set.
    #[serde(rename = "images")]
    pub image_count: usize,
    /// From the plaintext logits.
    pub plain: Metrics,
    /// From the decrypted logits. A verdict-only run has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encrypted: Option<Metrics>,
    /// From a constant classifier.
    pub baseline: SummaryMetrics,
}

/// The statistics of the encrypted run.
#[derive(Debug, Serialize)]
pub struct EncryptedRun {
    /// Its agreement with the plaintext run.
    #[serde(flatten)]
    pub agreement: Agreement,
    /// The number of images with each verdict.
    #[serde(rename = "verdicts")]
    pub verdict_counts: BTreeMap<Verdict, usize>,
    /// The names of the images whose answer failed its check. A cohort fails as a whole.
    #[serde(rename = "failed")]
    pub failed_images: Vec<String>,
    /// As [`Evaluation::plain_ms_per_image`], including key generation, encryption and decryption.
    pub encrypted_ms_per_image: f64,
    /// The number of images that were evaluated in a cohort.
    #[serde(rename = "in_cohorts")]
    pub cohort_image_count: usize,
}

/// Scores every image of `dataset` in plaintext and, if `options` has an evaluator, under encryption.
pub fn evaluate_model(
    model: &Model,
    extractor: &FeatureExtractor,
    dataset: &Dataset,
    options: EvaluationOptions,
    progress: &dyn ProgressObserver,
) -> Result<Evaluation, Error> {
    let EvaluationOptions { evaluator, cohort, group_column } = options;
    let spec = model.metadata().to_output_spec();
    let targets = dataset.get_targets(&spec.labels)?;
    let groups = group_column.map(|column| list_groups(dataset, column)).transpose()?.unwrap_or_default();
    let results = run_inference(model, extractor, &dataset.examples, evaluator, cohort, progress)?;

    let has_decrypted_logits = evaluator.is_some_and(|evaluator| !evaluator.manifest().is_verdict_only());
    let score_group = |indices: &[usize]| {
        let group_targets: Vec<_> = indices.iter().map(|&index| &targets[index]).collect();
        let compute_metrics = |get_logits: &dyn Fn(usize) -> Option<Vec<f64>>| {
            let logits: Vec<_> = indices.iter().copied().map(get_logits).collect();
            Metrics::new(&spec, &logits, &group_targets)
        };
        let plain = compute_metrics(&|index| Some(results.plain_logits[index].clone()));
        let encrypted = has_decrypted_logits
            .then(|| compute_metrics(&|index| Some(results.decrypted[index].as_ref()?.logits.clone())));
        GroupMetrics {
            image_count: indices.len(),
            baseline: plain.compute_baseline(spec.task),
            plain,
            encrypted,
        }
    };
    let accepted_range = model.get_accepted_range();
    Ok(Evaluation {
        overall: score_group(&(0..targets.len()).collect::<Vec<_>>()),
        groups: groups.into_iter().map(|(value, indices)| (value, score_group(&indices))).collect(),
        encrypted_run: evaluator
            .map(|_| summarise_encrypted_run(model, dataset, &results, !has_decrypted_logits)),
        rejected_count: model.ood_detector().map(|_| results.rejected_count),
        out_of_range_count: results
            .plain_logits
            .iter()
            .filter(|logits| !accepted_range.contains(spec.task, logits))
            .count(),
        plain_ms_per_image: compute_ms_per_image(&results, results.plain_duration),
        peak_memory_bytes: read_peak_memory_bytes(),
    })
}

impl Evaluation {
    /// Returns each label's metrics for a model card: those of the encrypted run, if it has any.
    pub fn to_label_metrics(&self) -> Vec<LabelMetrics> {
        let convert_class = |ClassMetrics { confusion, binary, .. }: &ClassMetrics| LabelMetrics {
            positive_count: confusion.get_positive_count() as u32,
            false_negatives: confusion.false_negatives as u32,
            negative_count: confusion.get_negative_count() as u32,
            false_positives: confusion.false_positives as u32,
            auc: binary.auc,
        };
        self.overall
            .encrypted
            .as_ref()
            .unwrap_or(&self.overall.plain)
            .classes
            .iter()
            .map(convert_class)
            .collect()
    }
}

fn list_groups(dataset: &Dataset, column: &str) -> Result<BTreeMap<String, Vec<usize>>, Error> {
    let groups = dataset.group_by_column(column)?;
    if groups.len() > MAX_GROUP_COUNT {
        return Err(Error::TooManyGroups {
            path: dataset.path.clone(),
            column: column.into(),
            group_count: groups.len(),
            max_count: MAX_GROUP_COUNT,
        });
    }
    Ok(groups)
}

fn summarise_encrypted_run(
    model: &Model,
    dataset: &Dataset,
    results: &InferenceResults,
    is_verdict_only: bool,
) -> EncryptedRun {
    let spec = model.metadata().to_output_spec();
    let pairs: Vec<_> = results
        .plain_logits
        .iter()
        .zip(&results.decrypted)
        .map(|(plain_logits, decrypted)| PredictionPair { plain_logits, decrypted: decrypted.as_ref() })
        .collect();
    let mut agreement = Agreement::new(&spec, &pairs);
    let mut verdict_counts = BTreeMap::new();
    let mut failed_images = Vec::new();
    let certain_range = veilray_comparison::get_certain_range(model.get_accepted_range());
    for (example, pair) in dataset.examples.iter().zip(&pairs) {
        match pair.decrypted {
            Some(prediction) => *verdict_counts.entry(prediction.verdict).or_default() += 1,
            // A rejected verdict-only answer has no logits, and is correct if the plaintext logits are out of range too.
            None if is_verdict_only && !certain_range.contains(spec.task, pair.plain_logits) => {
                agreement.match_count += 1;
            }
            None => failed_images.push(example.name.clone()),
        }
    }
    EncryptedRun {
        agreement,
        verdict_counts,
        failed_images,
        encrypted_ms_per_image: compute_ms_per_image(results, results.encrypted_duration),
        cohort_image_count: results.cohort_image_count,
    }
}

/// Includes the time to load the images, and rounds down to a microsecond.
fn compute_ms_per_image(results: &InferenceResults, inference_duration: Duration) -> f64 {
    ((results.load_duration + inference_duration).as_micros() as usize / results.plain_logits.len()) as f64
        / 1e3
}

fn read_peak_memory_bytes() -> Option<usize> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    Some(status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse::<usize>().ok()? * 1024)
}
