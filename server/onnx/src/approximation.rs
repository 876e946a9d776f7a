//! Replaces each non-polynomial activation by a polynomial, fitted on the range that sample images produce.

use rayon::prelude::*;
use serde::Serialize;
use veilray_evaluation::{SummaryMetrics, compute_mean, have_same_label};
use veilray_model::{Activation, Layer, ModelError, Network, Op, evaluate_polynomial};
use veilray_protocol::OutputSpec;

use crate::polynomial_fit::{fit_minimax, fit_relu_by_derivative};

/// One sample in this many is held out of the fit, to measure the cost of approximation.
pub(crate) const VALIDATION_STRIDE: usize = 4;
/// The observed range is extended by this fraction of its width at each end, since a polynomial diverges outside it.
const RANGE_MARGIN: f64 = 0.05;
const MIN_RANGE_MARGIN: f64 = 1e-3;
/// At most this many of each image's pre-activations are used to measure a polynomial's error.
const MAX_VALUES_PER_IMAGE: usize = 257;

/// How to approximate activations.
#[derive(Debug, Clone, Copy)]
pub struct ApproximationOptions {
    /// The degree of the polynomials.
    pub degree: usize,
    /// The method for ReLU. By default, each layer uses the one with the lower error on its samples.
    pub relu_method: Option<ApproximationMethod>,
}

/// A method of fitting a polynomial.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ApproximationMethod {
    /// Minimises the maximum error, by the Remez exchange algorithm.
    Minimax,
    /// CryptoDL's method, for ReLU only: fits the derivative, then integrates.
    Derivative,
}

/// One replaced activation.
#[derive(Debug, Clone, Serialize)]
pub struct ApproximatedLayer {
    /// The layer's number and name.
    pub layer: String,
    /// The original activation.
    pub function: Activation,
    /// The method that produced the polynomial.
    #[serde(rename = "fit")]
    pub method: ApproximationMethod,
    /// The interval that the polynomial was fitted on.
    pub range: [f64; 2],
    /// The root mean square error, on the samples.
    #[serde(rename = "error")]
    pub rms_error: f64,
}

/// The cost of approximation, on samples that the polynomials were not fitted on.
#[derive(Debug, Serialize)]
pub struct ApproximationReport {
    /// Each replaced activation.
    pub layers: Vec<ApproximatedLayer>,
    /// The number of held-out samples.
    #[serde(rename = "images")]
    pub validation_image_count: usize,
    /// The fraction of them whose predicted label is unchanged.
    #[serde(rename = "agreement")]
    pub label_agreement: f64,
    /// The original network's accuracy, if the samples have the model's labels.
    pub accuracy_before: Option<f64>,
    /// The polynomial network's accuracy, if the samples have the model's labels.
    pub accuracy_after: Option<f64>,
}

/// The distribution of an activation's inputs.
struct PreActivations {
    /// The minimum and maximum, with a margin.
    range: [f64; 2],
    /// A strided subsample.
    values: Vec<f64>,
}

struct CandidatePolynomial {
    method: ApproximationMethod,
    coefficients: Vec<f64>,
    rms_error: f64,
}

/// Fits on some of `inputs`, and compares the two networks on the rest. `targets` holds each input's class indices.
pub(crate) fn approximate_network(
    original: &Network,
    output_spec: &OutputSpec,
    inputs: &[Vec<f32>],
    targets: Option<&[Vec<usize>]>,
    options: ApproximationOptions,
) -> Result<(Network, ApproximationReport), ModelError> {
    let (validation_indices, training_indices): (Vec<_>, Vec<_>) =
        (0..inputs.len()).partition(|index| (index + 1).is_multiple_of(VALIDATION_STRIDE));
    let training_inputs: Vec<_> = training_indices.into_iter().map(|index| &inputs[index][..]).collect();
    let (approximated, layers) = replace_activations(original, &training_inputs, options)?;

    let compute_logits = |network: &Network| -> Vec<_> {
        validation_indices.par_iter().map(|&index| Some(network.forward(&inputs[index]))).collect()
    };
    let logits_before = compute_logits(original);
    let logits_after = compute_logits(&approximated);
    let logit_pairs = logits_before.iter().flatten().zip(logits_after.iter().flatten());
    let agreements = logit_pairs.map(|(before, after)| have_same_label(output_spec, before, after).into());
    let compute_accuracy = |logits| {
        let targets = targets?;
        let targets: Vec<_> = validation_indices.iter().map(|&index| targets[index].clone()).collect();
        Some(SummaryMetrics::new(output_spec, logits, &targets).accuracy)
    };
    let report = ApproximationReport {
        layers,
        validation_image_count: validation_indices.len(),
        label_agreement: compute_mean(agreements).unwrap_or(0.0),
        accuracy_before: compute_accuracy(&logits_before),
        accuracy_after: compute_accuracy(&logits_after),
    };
    Ok((approximated, report))
}

/// Fits the layers in order, so that each one's range includes the errors of the earlier polynomials.
fn replace_activations(
    original: &Network,
    inputs: &[&[f32]],
    options: ApproximationOptions,
) -> Result<(Network, Vec<ApproximatedLayer>), ModelError> {
    let mut network = Network::new(original.shapes()[0]);
    let mut layers = Vec::new();
    for (layer, value_index) in original.layers().iter().zip(1..) {
        let Op::Function { function } = layer.op else {
            network.push(layer.clone())?;
            continue;
        };
        let pre_activations = measure_pre_activations(&network.extract_subnetwork(layer.inputs[0]), inputs);
        let range = pre_activations.range;
        if !(range[1] - range[0]).is_finite() {
            return Err(ModelError::Overflow { layer: original.describe_layer(layer.inputs[0]) });
        }
        let CandidatePolynomial { method, coefficients, rms_error } =
            select_polynomial(function, &pre_activations, options);
        network.push(Layer::new(&layer.name, &layer.inputs, Op::Polynomial { coefficients }))?;
        layers.push(ApproximatedLayer {
            layer: original.describe_layer(value_index),
            function,
            method,
            range,
            rms_error,
        });
    }
    Ok((network, layers))
}

/// Fits `function` by each applicable method, and returns the polynomial with the lowest error.
fn select_polynomial(
    function: Activation,
    PreActivations { range, values }: &PreActivations,
    options: ApproximationOptions,
) -> CandidatePolynomial {
    let methods = match (function, options.relu_method) {
        (Activation::Relu, None) => vec![ApproximationMethod::Minimax, ApproximationMethod::Derivative],
        (Activation::Relu, Some(method)) => vec![method],
        _ => vec![ApproximationMethod::Minimax],
    };
    let candidates = methods.into_iter().map(|method| {
        let coefficients = match method {
            ApproximationMethod::Minimax => fit_minimax(|x| function.apply(x), *range, options.degree),
            ApproximationMethod::Derivative => fit_relu_by_derivative(*range, options.degree, values),
        };
        let squared_errors =
            values.iter().map(|&x| (function.apply(x) - evaluate_polynomial(&coefficients, x)).powi(2));
        let rms_error = compute_mean(squared_errors).unwrap_or(0.0).sqrt();
        CandidatePolynomial { method, coefficients, rms_error }
    });
    candidates.min_by(|a, b| a.rms_error.total_cmp(&b.rms_error)).expect("there is at least one method")
}

/// Measures the outputs of `subnetwork`, which ends at an activation's input.
fn measure_pre_activations(subnetwork: &Network, inputs: &[&[f32]]) -> PreActivations {
    let measure_image = |(image_index, input): (usize, &&[f32])| {
        let values = subnetwork.forward(input);
        let min = values.iter().copied().fold(values[0], f64::min);
        let max = values.iter().copied().fold(values[0], f64::max);
        let stride = values.len().div_ceil(MAX_VALUES_PER_IMAGE);
        let values = values.into_iter().skip(image_index % stride).step_by(stride).collect();
        PreActivations { range: [min, max], values }
    };
    let images: Vec<_> = inputs.par_iter().enumerate().map(measure_image).collect();
    let min = images.iter().map(|image| image.range[0]).fold(f64::INFINITY, f64::min);
    let max = images.iter().map(|image| image.range[1]).fold(f64::NEG_INFINITY, f64::max);
    let margin = (RANGE_MARGIN * (max - min)).max(MIN_RANGE_MARGIN);
    let values = images.into_iter().flat_map(|image| image.values).collect();
    PreActivations { range: [min - margin, max + margin], values }
}
