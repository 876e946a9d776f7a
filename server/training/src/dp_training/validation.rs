//! Calibration, thresholds, magnitudes and accuracy, from noisy queries on the validation split.

use std::collections::HashMap;

use rayon::prelude::*;
use veilray_client::Prediction;
use veilray_evaluation::synthetic;
use veilray_model::{Model, Network};
use veilray_protocol::Task;

use super::units::{UnitImages, average_per_unit};
use crate::calibration::{LabelledScore, LogitScaling, count_positives, fit_platt_scaling, select_threshold};
use crate::error::Error;
use crate::job::TrainingJob;
use crate::non_private::MAGNITUDE_QUANTILE;
use crate::parameters::Parameters;
use crate::privacy::GaussianMechanism;

/// A histogram's bins divide `asinh(margin)` evenly over `±MAX_ASINH_MARGIN`.
const BIN_COUNT: usize = 16;
const MAX_ASINH_MARGIN: f64 = 3.2;
const BIN_WIDTH: f64 = 2.0 * MAX_ASINH_MARGIN / BIN_COUNT as f64;
/// A noisy count is significant from this many standard deviations of its noise.
const SIGNIFICANCE_STD_DEVS: f64 = 3.0;
/// The fraction of images that are predicted positive for a finding too rare to calibrate.
const RARE_FINDING_POSITIVE_RATE: f64 = 0.2;
const SYNTHETIC_INPUT_COUNT: usize = 32;
/// Clips the root mean square of the log ratios between an image's magnitudes and those on synthetic inputs.
const MAX_LOG_RATIO: f32 = 2.0;

pub(super) struct ValidationSet<'a> {
    job: &'a TrainingJob<'a>,
    units: &'a [UnitImages],
    /// By image index.
    inputs: HashMap<usize, Vec<f32>>,
}

pub(super) struct CalibratedNetwork {
    pub network: Network,
    pub thresholds: Vec<f64>,
}

#[derive(Debug, PartialEq)]
struct FindingCalibration {
    scaling: LogitScaling,
    threshold: f64,
}

impl<'a> ValidationSet<'a> {
    pub fn load(job: &'a TrainingJob, units: &'a [UnitImages]) -> Result<Self, Error> {
        let image_indices = units.concat();
        let examples = job.load_labelled_inputs(&job.metadata.input, &image_indices)?;
        let inputs =
            image_indices.into_iter().zip(examples.into_iter().map(|example| example.input)).collect();
        Ok(Self { job, units, inputs })
    }

    pub fn calibrate_network(
        &self,
        parameters: Parameters,
        mechanism: GaussianMechanism,
    ) -> Result<CalibratedNetwork, Error> {
        let metadata = &self.job.metadata;
        let mut calibration = vec![LogitScaling::IDENTITY; metadata.labels.len()];
        let uncalibrated_network = self.job.export_network(parameters.clone(), &calibration)?;
        let min_class_size = SIGNIFICANCE_STD_DEVS
            * mechanism.noise_multiplier()
            * ((BIN_COUNT * metadata.thresholds.len()) as f64).sqrt();
        let mut thresholds = Vec::new();
        for (finding_index, margins) in
            self.release_margins(&uncalibrated_network, mechanism)?.iter().enumerate()
        {
            let FindingCalibration { scaling, threshold } =
                calibrate_finding(metadata.task, margins, min_class_size);
            match metadata.task {
                Task::Binary => calibration = scaling.to_binary_scalings(),
                _ => calibration[finding_index] = scaling,
            }
            thresholds.push(threshold);
        }
        Ok(CalibratedNetwork { network: self.job.export_network(parameters, &calibration)?, thresholds })
    }

    /// Returns the magnitudes on synthetic inputs, each multiplied by the noisy geometric mean of its ratio on real images.
    pub fn estimate_magnitudes(
        &self,
        network: &Network,
        mechanism: GaussianMechanism,
    ) -> Result<Vec<f64>, Error> {
        let synthetic_inputs = synthetic::generate_inputs(&self.job.metadata.input, SYNTHETIC_INPUT_COUNT);
        let references = network.measure_magnitudes(&synthetic_inputs, MAGNITUDE_QUANTILE);
        let log_ratios: HashMap<_, Vec<_>> = self.map_inputs(|input| {
            let magnitudes = network.measure_magnitudes(std::slice::from_ref(input), MAGNITUDE_QUANTILE);
            magnitudes
                .iter()
                .zip(&references)
                .map(|(magnitude, reference)| (magnitude / reference).ln() as f32)
                .collect()
        });
        let max_norm = MAX_LOG_RATIO * (references.len() as f32).sqrt();
        let unit_ratios = average_per_unit(self.units, |image_index| log_ratios[&image_index].clone());
        let mean_log_ratios = mechanism.release_mean(references.len(), max_norm, unit_ratios)?;
        let pairs = references.iter().zip(mean_log_ratios);
        Ok(pairs.map(|(reference, log_ratio)| reference * f64::from(log_ratio).exp()).collect())
    }

    /// Returns the noisy accuracy, or `None` if it would be mostly noise.
    pub fn estimate_accuracy(
        &self,
        model: &Model,
        mechanism: GaussianMechanism,
    ) -> Result<Option<f64>, Error> {
        let output_spec = model.metadata().to_output_spec();
        let logits = self.map_inputs(|input| model.network().forward(input));
        let encode_outcome = |image_index: usize| {
            let prediction = Prediction::from_logits(&output_spec, logits[&image_index].clone());
            let predicted = prediction.get_predicted_indices(&output_spec);
            let expected = &self.job.class_indices[image_index];
            let is_correct =
                predicted.len() == expected.len() && predicted.iter().all(|class| expected.contains(class));
            vec![is_correct.into(), (!is_correct).into()]
        };
        let min_total_count = SIGNIFICANCE_STD_DEVS.powi(2) * mechanism.noise_multiplier();
        let counts = mechanism.release_sum(2, 1.0, average_per_unit(self.units, encode_outcome))?;
        let correct_count = f64::from(counts[0]).max(0.0);
        let total_count = correct_count + f64::from(counts[1]).max(0.0);
        Ok((total_count >= min_total_count).then(|| correct_count / total_count))
    }

    /// Returns, for each finding, synthetic margins that follow noisy histograms of the negatives and the positives.
    fn release_margins(
        &self,
        network: &Network,
        mechanism: GaussianMechanism,
    ) -> Result<Vec<Vec<LabelledScore>>, Error> {
        let metadata = &self.job.metadata;
        let finding_count = metadata.thresholds.len();
        let dimension = finding_count * 2 * BIN_COUNT;
        let logits = self.map_inputs(|input| network.forward(input));
        let encode_bins = |image_index: usize| {
            let mut bins = vec![0.0; dimension];
            for (finding_index, margin) in
                (0..finding_count).zip(metadata.task.compute_margins(&logits[&image_index]))
            {
                let is_positive =
                    self.job.class_indices[image_index].contains(&self.job.get_finding_class(finding_index));
                let bin_index =
                    (((margin.asinh() + MAX_ASINH_MARGIN) / BIN_WIDTH) as usize).min(BIN_COUNT - 1);
                bins[(2 * finding_index + usize::from(is_positive)) * BIN_COUNT + bin_index] = 1.0;
            }
            bins
        };
        let max_norm = (finding_count as f32).sqrt();
        let counts = mechanism.release_sum(dimension, max_norm, average_per_unit(self.units, encode_bins))?;
        Ok(counts.chunks(2 * BIN_COUNT).map(synthesise_margins).collect())
    }

    fn map_inputs<T: Send>(&self, function: impl Fn(&Vec<f32>) -> T + Sync) -> HashMap<usize, T> {
        self.inputs.par_iter().map(|(&image_index, input)| (image_index, function(input))).collect()
    }
}

/// Returns one margin at its bin's centre for each count. `histograms` holds the negatives' bins, then the positives'.
fn synthesise_margins(histograms: &[f32]) -> Vec<LabelledScore> {
    let mut margins = Vec::new();
    for (noisy_counts, is_positive) in histograms.chunks(BIN_COUNT).zip([false, true]) {
        for (bin_index, count) in round_noisy_counts(noisy_counts).into_iter().enumerate() {
            let score = ((bin_index as f64 + 0.5) * BIN_WIDTH - MAX_ASINH_MARGIN).sinh();
            margins.extend(std::iter::repeat_n(LabelledScore { score, is_positive }, count));
        }
    }
    margins
}

/// Returns non-negative integer counts, by L-infinity isotonic regression of the cumulative counts.
///
/// Clamping each count at zero would bias the total upwards. `[-2, 2, 10, 2, -2]` becomes `[0, 0, 10, 1, 0]`.
fn round_noisy_counts(noisy_counts: &[f32]) -> Vec<usize> {
    let cumulative_counts: Vec<f32> =
        (1..=noisy_counts.len()).map(|end| noisy_counts[..end].iter().sum()).collect();
    let fit_cumulative_count = |end: usize| {
        if end == 0 {
            return 0;
        }
        let prefix_max = cumulative_counts[..end].iter().copied().fold(0.0, f32::max);
        let suffix_min = cumulative_counts[end - 1..].iter().copied().fold(f32::MAX, f32::min);
        f32::midpoint(prefix_max, suffix_min).round() as usize
    };
    (0..noisy_counts.len())
        .map(|index| fit_cumulative_count(index + 1) - fit_cumulative_count(index))
        .collect()
}

/// Applies Platt scaling, unless there are fewer than `min_class_size` positives or negatives.
fn calibrate_finding(task: Task, margins: &[LabelledScore], min_class_size: f64) -> FindingCalibration {
    let sigmoid = |margin: f64| 1.0 / (1.0 + (-margin).exp());
    let positive_count = count_positives(margins);
    if (positive_count.min(margins.len() - positive_count) as f64) < min_class_size {
        // A rare finding would never score 0.5, and every image would be reported as negative.
        let mut sorted_margins: Vec<_> = margins.iter().map(|margin| margin.score).collect();
        sorted_margins.sort_by(f64::total_cmp);
        let quantile_index = (sorted_margins.len() as f64 * (1.0 - RARE_FINDING_POSITIVE_RATE)) as usize;
        let quantile = sorted_margins.get(quantile_index).filter(|_| task == Task::MultiLabel);
        let threshold = quantile.map_or(0.5, |&margin| sigmoid(margin).min(0.5));
        return FindingCalibration { scaling: LogitScaling::IDENTITY, threshold };
    }
    let scaling = fit_platt_scaling(margins);
    let threshold = if task == Task::Binary {
        // For a calibrated score, Youden's J is largest at the prevalence, which is the estimate least affected by noise.
        positive_count as f64 / margins.len() as f64
    } else {
        let scores = margins
            .iter()
            .map(|&margin| LabelledScore { score: sigmoid(scaling.scale_logit(margin.score)), ..margin });
        select_threshold(task, scores.collect())
    };
    FindingCalibration { scaling, threshold }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn repeat_margin(score: f64, is_positive: bool, count: usize) -> Vec<LabelledScore> {
        vec![LabelledScore { score, is_positive }; count]
    }

    /// Calibrates on 30 negatives at a margin of 1, and 10 positives at 3.
    fn calibrate_binary_margins(min_class_size: f64) -> FindingCalibration {
        let margins = [repeat_margin(1.0, false, 30), repeat_margin(3.0, true, 10)].concat();
        calibrate_finding(Task::Binary, &margins, min_class_size)
    }

    #[test]
    fn too_few_positives_leave_the_margin_uncalibrated() {
        let expected = FindingCalibration { scaling: LogitScaling::IDENTITY, threshold: 0.5 };
        assert_eq!(calibrate_binary_margins(11.0), expected);
    }

    #[test]
    fn calibration_separates_the_classes() {
        let scaling = calibrate_binary_margins(10.0).scaling;
        assert!(scaling.scale_logit(1.0) < -2.0 && scaling.scale_logit(3.0) > 2.0, "{scaling:?}");
    }

    #[test]
    fn binary_threshold_is_the_prevalence() {
        assert_eq!(calibrate_binary_margins(10.0).threshold, 0.25);
    }

    #[test]
    fn rare_finding_threshold_is_the_80th_percentile() {
        let margins =
            [repeat_margin(-6.0, false, 70), repeat_margin(-3.0, false, 28), repeat_margin(-2.0, true, 2)]
                .concat();
        assert_eq!(calibrate_finding(Task::MultiLabel, &margins, 10.0).threshold, 1.0 / (1.0 + 3f64.exp()));
    }

    #[test]
    fn exact_counts_are_unchanged() {
        assert_eq!(round_noisy_counts(&[0.0, 3.0, 0.0, 7.0]), [0, 3, 0, 7]);
    }

    #[test]
    fn noise_in_empty_bins_cancels() {
        assert_eq!(round_noisy_counts(&[-2.0, 2.0, 10.0, 2.0, -2.0]), [0, 0, 10, 1, 0]);
        assert_eq!(round_noisy_counts(&[-5.0, 1.0]), [0, 0]);
    }
}
