//! A membership inference audit, by the loss-threshold attack of Yeom et al. (2018).

use std::collections::HashSet;

use rayon::prelude::*;
use serde::Serialize;
use veilray_backbone::FeatureExtractor;
use veilray_datasets::{Dataset, Example, INPUT_CHUNK_SIZE, ProgressObserver, load_model_inputs};
use veilray_evaluation::charts::{Axis, Series, render_svg};
use veilray_evaluation::{ScoredExample, ThresholdSweep, compute_cross_entropy};
use veilray_model::Model;
use veilray_protocol::PrivacyGuarantee;

use crate::error::Error;
use crate::provenance::reconstruct_membership;

/// With fewer validation images than this, the non-members include the test split.
const MIN_NON_MEMBER_COUNT: usize = 100;
/// The members and the non-members are each subsampled to this.
const MAX_GROUP_SIZE: usize = 10_000;
/// The two-sided 95% quantile of the standard normal distribution.
const Z_95: f64 = 1.96;

/// The performance of the attack.
#[derive(Debug, Serialize)]
pub struct MembershipAudit {
    /// The number of training images that were scored.
    #[serde(rename = "members")]
    pub member_count: usize,
    /// The number of other images that were scored.
    #[serde(rename = "outsiders")]
    pub non_member_count: usize,
    /// Whether the non-members include the test split. If its distribution differs, the audit overstates the leak.
    pub used_test_split: bool,
    /// The probability that a member has a lower loss rank than a non-member. 0.5 means no leak.
    pub auc: f64,
    /// The 95% confidence interval of `auc` (Hanley and McNeil, 1982), with each patient counted once.
    #[serde(rename = "interval")]
    pub auc_interval: [f64; 2],
    /// The true positive rate at a false positive rate of 1% (Carlini et al., 2022).
    #[serde(rename = "found_at_one_percent")]
    pub tpr_at_1_percent_fpr: f64,
    /// Whether all of `auc_interval` is above 0.5.
    #[serde(rename = "leaks")]
    pub leaks_membership: bool,
    /// The model's guarantee, which bounds every attack.
    pub privacy: Option<PrivacyGuarantee>,
    #[serde(skip)]
    roc_curve: Vec<(f64, f64)>,
}

struct AuditedImage<'a> {
    example: &'a Example,
    class_indices: Vec<usize>,
}

struct LossRecord {
    first_class: Option<usize>,
    loss: f64,
    is_member: bool,
}

/// Attacks `model` with `development`, the data set that it was trained on.
///
/// Calls `open_test_split` only if the validation split has too few non-members.
pub fn audit_membership(
    model: &Model,
    feature_extractor: &FeatureExtractor,
    development: &Dataset,
    open_test_split: impl FnOnce() -> Result<Option<Dataset>, veilray_datasets::Error>,
    progress: &dyn ProgressObserver,
) -> Result<MembershipAudit, Error> {
    let metadata = model.metadata();
    let membership = reconstruct_membership(model, development);
    let mut members = Vec::new();
    let mut non_members = Vec::new();
    for (image, is_member) in list_images(development, &metadata.labels)?.into_iter().zip(membership) {
        let group = if is_member { &mut members } else { &mut non_members };
        group.push(image);
    }
    let test_split = if non_members.len() < MIN_NON_MEMBER_COUNT { open_test_split()? } else { None };
    if let Some(test_split) = &test_split {
        non_members.extend(list_images(test_split, &metadata.labels)?);
    }
    if members.is_empty() || non_members.is_empty() {
        return Err(Error::EmptyAuditGroup {
            path: development.path.clone(),
            member_count: members.len(),
            non_member_count: non_members.len(),
        });
    }
    let members = subsample_group(members);
    let non_members = subsample_group(non_members);

    let output_spec = metadata.to_output_spec();
    let mut records = Vec::new();
    for (group, is_member) in [(&non_members, false), (&members, true)] {
        for images in group.chunks(INPUT_CHUNK_SIZE) {
            let examples: Vec<_> = images.iter().map(|image| image.example).collect();
            let inputs = load_model_inputs(feature_extractor, &examples, &metadata.input, progress)?;
            records.par_extend(images.par_iter().zip(inputs).map(|(image, input)| LossRecord {
                first_class: image.class_indices.first().copied(),
                loss: compute_cross_entropy(
                    &output_spec,
                    model.network().forward(&input),
                    &image.class_indices,
                ),
                is_member,
            }));
        }
    }
    let audit = MembershipAudit::from_losses(records, count_patients(&members), count_patients(&non_members));
    Ok(MembershipAudit { used_test_split: test_split.is_some(), privacy: metadata.card.privacy, ..audit })
}

fn list_images<'a>(dataset: &'a Dataset, labels: &[String]) -> Result<Vec<AuditedImage<'a>>, Error> {
    let images = dataset.examples.iter().zip(dataset.get_targets(labels)?);
    Ok(images.map(|(example, class_indices)| AuditedImage { example, class_indices }).collect())
}

fn subsample_group(images: Vec<AuditedImage>) -> Vec<AuditedImage> {
    let stride = images.len().div_ceil(MAX_GROUP_SIZE);
    images.into_iter().step_by(stride).collect()
}

fn count_patients(images: &[AuditedImage]) -> usize {
    let patient_keys = images.iter().map(|AuditedImage { example, .. }| {
        example.patient_id.as_ref().or(example.split_key.as_ref()).unwrap_or(&example.name)
    });
    patient_keys.collect::<HashSet<_>>().len()
}

/// Scores each image by its fractional midrank in descending loss within its class, because classes differ in difficulty.
///
/// Losses of 3, 2, 2 and 1 in one class score 1/8, 1/2, 1/2 and 7/8.
fn rank_within_classes(mut records: Vec<LossRecord>) -> Vec<ScoredExample> {
    records.sort_by(|a, b| a.first_class.cmp(&b.first_class).then(b.loss.total_cmp(&a.loss)));
    let mut scores = Vec::new();
    for class_records in records.chunk_by(|a, b| a.first_class == b.first_class) {
        let class_start = scores.len();
        for ties in class_records.chunk_by(|a, b| a.loss == b.loss) {
            let score =
                ((scores.len() - class_start) as f64 + ties.len() as f64 / 2.0) / class_records.len() as f64;
            scores.extend(ties.iter().map(|record| ScoredExample { score, is_positive: record.is_member }));
        }
    }
    scores
}

/// The standard error of an AUC, by Hanley and McNeil (1982).
fn compute_auc_standard_error(auc: f64, positive_count: f64, negative_count: f64) -> f64 {
    let covariance_terms = (positive_count - 1.0) * (auc / (2.0 - auc) - auc * auc)
        + (negative_count - 1.0) * (2.0 * auc * auc / (1.0 + auc) - auc * auc);
    ((auc * (1.0 - auc) + covariance_terms).max(0.0) / (positive_count * negative_count)).sqrt()
}

impl MembershipAudit {
    fn from_losses(
        records: Vec<LossRecord>,
        member_patient_count: usize,
        non_member_patient_count: usize,
    ) -> Self {
        let member_count = records.iter().filter(|record| record.is_member).count();
        let non_member_count = records.len() - member_count;
        let sweep = ThresholdSweep::new(rank_within_classes(records));
        let auc = sweep.compute_auc().expect("there are members and non-members");
        let roc_curve = sweep.compute_roc_curve();
        let half_width = Z_95
            * compute_auc_standard_error(auc, member_patient_count as f64, non_member_patient_count as f64);
        Self {
            member_count,
            non_member_count,
            used_test_split: false,
            auc,
            auc_interval: [(auc - half_width).max(0.0), (auc + half_width).min(1.0)],
            tpr_at_1_percent_fpr: roc_curve
                .iter()
                .rfind(|&&(fpr, _)| fpr <= 0.01)
                .map_or(0.0, |&(_, tpr)| tpr),
            leaks_membership: auc - half_width > 0.5,
            privacy: None,
            roc_curve,
        }
    }

    /// Plots the attack's ROC curve, the diagonal, and the upper bound that the guarantee implies (Kairouz, Oh and
    /// Viswanath, 2015).
    pub fn render_roc_svg(&self) -> String {
        let mut series = vec![
            Series { name: format!("this attack, AUC {:.3}", self.auc), points: self.roc_curve.clone() },
            Series { name: "chance".into(), points: vec![(0.0, 0.0), (1.0, 1.0)] },
        ];
        if let Some(PrivacyGuarantee { epsilon, delta, .. }) = self.privacy {
            let corner_fpr = (1.0 - delta) / (1.0 + epsilon.exp());
            series.push(Series {
                name: format!("the most that epsilon {epsilon} allows"),
                points: vec![(0.0, delta), (corner_fpr, 1.0 - corner_fpr), (1.0 - delta, 1.0)],
            });
        }
        let x_axis = Axis { title: "share of outsiders accused", range: 0.0..1.0 };
        let y_axis = Axis { title: "share of training images found", range: 0.0..1.0 };
        render_svg(&x_axis, &y_axis, &series)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Audits 1,000 images. Class 1 has much higher losses, and most of the non-members.
    fn audit_synthetic_losses(member_loss_reduction: f64) -> MembershipAudit {
        let create_record = |index: usize| {
            let class = index % 2;
            let is_member = (index / 2).is_multiple_of(5) == (class == 1);
            let loss = 10.0 * class as f64 + (index / 10) as f64 / 100.0
                - member_loss_reduction * f64::from(is_member);
            LossRecord { first_class: Some(class), loss, is_member }
        };
        MembershipAudit::from_losses((0..1000).map(create_record).collect(), 500, 500)
    }

    #[test]
    fn class_difficulty_alone_is_not_a_leak() {
        let audit = audit_synthetic_losses(0.0);
        assert!((audit.auc - 0.5).abs() < 1e-9 && audit.auc_interval[1] < 0.54, "{audit:?}");
        assert!(!audit.leaks_membership);
    }

    #[test]
    fn lower_member_loss_is_a_leak() {
        let audit = audit_synthetic_losses(2.0);
        assert!(audit.auc > 0.8 && audit.tpr_at_1_percent_fpr > 0.3, "{audit:?}");
        assert!(audit.leaks_membership);
    }
}
