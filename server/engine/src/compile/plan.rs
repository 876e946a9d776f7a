//! A compiled network, its manifest and its statistics.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Serialize;
use veilray_ckks::{COEFFICIENT_BOUND, KeySpec, KeySwitchKind};
use veilray_comparison::Circuit;
use veilray_model::Model;
use veilray_protocol::{
    AnswerSpec, CHECK_VALUE, EvaluationMode, IoSpec, Manifest, ParameterSet, QuerySpec, ValidatedManifest,
};

use super::activation::ProductSum;
use super::error::CompileError;
use super::lowering::{AffineMap, Source};
use super::search::Packing;

/// How a network is evaluated on ciphertexts. It is compiled at each load, and never stored.
pub struct Plan {
    pub(crate) parameters: &'static ParameterSet,
    pub(crate) stages: Vec<PlannedStage>,
    pub(crate) query_scale: f64,
    pub(crate) mode: EvaluationMode,
    /// The comparisons that follow the last stage, if the plan is verdict-only.
    pub(crate) circuit: Option<Circuit>,
    /// The cost model's time for one query, in single-limb NTTs.
    pub(crate) time: f64,
}

pub(crate) struct PlannedStage {
    pub value: usize,
    pub affine_value: usize,
    pub layer_label: String,
    pub affine: AffineMap,
    pub packing: Arc<Packing>,
    /// The scale of each term's input.
    pub input_scales: Vec<f64>,
    /// The scale of the affine map's output.
    pub scale: f64,
    pub activation: Vec<ProductSum>,
    /// The expected errors of the affine map and of the stage's result, in the network's units.
    pub affine_error: f64,
    pub error: f64,
    /// The fraction of the logits' noise variance that this stage adds.
    pub noise_contribution: f64,
}

/// One stage of a plan: some affine layers, and the activation after them.
#[derive(Debug, Clone, Serialize)]
pub struct StageReport {
    /// The numbers, from 1, of the affine layers that it fuses.
    pub layers: Vec<usize>,
    /// The last of those layers.
    pub affine_layer: usize,
    /// The layer that it ends on: its activation, if it has one.
    pub last_layer: usize,
    /// The level of its inputs.
    #[serde(rename = "level")]
    pub input_level: usize,
    /// The level of its result.
    #[serde(rename = "level_out")]
    pub output_level: usize,
    /// How many ciphertexts hold its result.
    #[serde(rename = "ciphertexts")]
    pub ciphertext_count: usize,
    /// Products of a ciphertext and a plaintext.
    #[serde(rename = "diagonals")]
    pub diagonal_count: usize,
    /// Rotations, in its affine layers.
    #[serde(rename = "rotations")]
    pub rotation_count: usize,
    /// Relinearisations, in its activation.
    #[serde(rename = "relinearisations")]
    pub relinearisation_count: usize,
    /// The expected error before its activation (one standard deviation).
    pub affine_error: f64,
    /// The expected error of its result.
    pub error: f64,
}

impl PlannedStage {
    pub fn level(&self) -> usize {
        self.packing.schedule.level()
    }

    /// The key that a sum of the activation relinearises with, if it has products.
    pub fn relinearisation_key(&self, sum: &ProductSum) -> Option<KeySpec> {
        let key_shape = self.packing.relinearisations.iter().find(|key_shape| key_shape.level == sum.level);
        key_shape
            .filter(|_| !sum.products.is_empty())
            .map(|key_shape| key_shape.key_spec(KeySwitchKind::Relinearisation))
    }

    pub fn query_ciphertext_count(&self) -> usize {
        self.affine.terms.get(&Source::Input).map_or(0, |_| self.packing.inputs[0].ciphertexts.len())
    }

    /// Whether each value has a ciphertext of its own.
    pub fn is_cohort(&self) -> bool {
        self.packing.output.slot_count() == 1
    }

    pub fn weight_bytes(&self, degree: usize) -> usize {
        let diagonal_bytes =
            self.packing.schedule.giant_step_key_shape.extended_level() * degree * size_of::<u32>();
        self.packing.diagonal_count
            * if self.is_cohort() { size_of::<(usize, f64)>() } else { diagonal_bytes }
    }

    fn build_query_specs(&self, scale: f64) -> Vec<QuerySpec> {
        let Some(term) = self.affine.terms.get(&Source::Input) else { return Vec::new() };
        if self.is_cohort() {
            let spec = |value| QuerySpec { level: self.level(), scale, slot_sources: vec![value] };
            return (1..=term.grid.element_count() as u32).map(spec).collect();
        }
        let layout = &self.packing.inputs[0];
        let empty = QuerySpec { level: self.level(), scale, slot_sources: vec![0; layout.period] };
        let mut specs = vec![empty; layout.ciphertexts.len()];
        for row in 0..self.affine.bias.len() {
            let output_coordinates = self.affine.grid.coordinates(row);
            for &(column, _) in term.matrix.row(row) {
                let (ciphertext, slot) =
                    layout.locate_copy(output_coordinates, term.grid.coordinates(column as usize));
                specs[ciphertext].slot_sources[slot] = column + 1;
            }
        }
        specs
    }
}

impl Plan {
    /// Builds the plan's manifest, and validates it as a client does.
    pub fn build_manifest(&self, model: &Model) -> Result<ValidatedManifest, CompileError> {
        let last_stage = self.last_stage();
        let layout = &last_stage.packing.output;
        let logit_indices = 0..model.network().output_count();
        let period = match self.mode {
            EvaluationMode::Cohort { .. } => self.parameters.degree / 2,
            EvaluationMode::Single | EvaluationMode::VerdictOnly => layout.period,
        };
        let output_slots = match self.mode {
            EvaluationMode::Single => logit_indices.map(|row| layout.locate([row, 0, 0]).1).collect(),
            EvaluationMode::Cohort { .. } | EvaluationMode::VerdictOnly => logit_indices.collect(),
        };
        let manifest = Manifest {
            parameter_set: self.parameters.name.into(),
            model_digest: model.compute_digest(),
            metadata: model.get_digested_metadata(),
            ood_detector: model.ood_detector().cloned(),
            io: IoSpec {
                keys: self.list_keys().into_iter().map(Into::into).collect(),
                query: self
                    .stages
                    .iter()
                    .flat_map(|stage| stage.build_query_specs(self.query_scale))
                    .collect(),
                answer: AnswerSpec { scale: last_stage.scale, period, output_slots },
                mode: self.mode.clone(),
            },
        };
        Ok(ValidatedManifest::from_bytes(&manifest.to_bytes())?)
    }

    /// Returns the statistics of each stage.
    pub fn report_stages(&self) -> Vec<StageReport> {
        let report_stage = |stage: &PlannedStage| {
            let ciphertext_count = stage.packing.output.ciphertexts.len();
            StageReport {
                layers: stage.affine.layers.iter().copied().collect(),
                affine_layer: stage.affine_value,
                last_layer: stage.value,
                input_level: stage.level(),
                output_level: stage.activation.last().map_or(stage.level(), |sum| sum.level) - 1,
                ciphertext_count,
                diagonal_count: stage.packing.diagonal_count,
                rotation_count: stage.packing.schedule.rotation_keys().count(),
                relinearisation_count: ciphertext_count
                    * stage.activation.iter().filter_map(|sum| stage.relinearisation_key(sum)).count(),
                affine_error: stage.affine_error,
                error: stage.error,
            }
        };
        self.stages.iter().map(report_stage).collect()
    }

    /// Whether the weights are small enough that encoding them cannot fail. If not, only encoding them tells.
    ///
    /// A plaintext's coefficients are at most its largest slot times its scale. Half the bound allows for rounding.
    pub fn is_certainly_encodable(&self) -> bool {
        let is_small = |value: f64, scale: f64| (value * scale).abs() < COEFFICIENT_BOUND as f64 / 2.0;
        self.stages.iter().all(|stage| {
            let product_scale = stage.scale * self.parameters.context().last_prime(stage.level());
            let are_weights_small =
                stage.affine.terms.values().zip(&stage.input_scales).all(|(term, input_scale)| {
                    let scale = stage.packing.weight_gain() * product_scale / input_scale;
                    let mut entries = (0..stage.affine.bias.len()).flat_map(|row| term.matrix.row(row));
                    entries.all(|&(_, weight)| is_small(weight.into(), scale))
                });
            are_weights_small
                && stage.affine.bias.iter().chain(&[CHECK_VALUE]).all(|&bias| is_small(bias, stage.scale))
        })
    }

    /// An upper bound on the memory of the encoded weights.
    pub fn weight_bytes(&self) -> usize {
        self.stages.iter().map(|stage| stage.weight_bytes(self.parameters.degree)).sum()
    }

    /// An upper bound on the memory of one query's ciphertexts, intermediate ones included.
    pub fn ciphertext_bytes(&self) -> usize {
        let count_limbs = |stage: &PlannedStage| {
            2 * stage.level() * (stage.query_ciphertext_count() + 2 * stage.packing.output.ciphertexts.len())
        };
        self.stages.iter().map(count_limbs).sum::<usize>() * self.parameters.degree * size_of::<u32>()
    }

    pub(crate) fn last_stage(&self) -> &PlannedStage {
        self.stages.last().expect("a plan has at least one stage")
    }

    fn list_keys(&self) -> BTreeSet<KeySpec> {
        let list_stage_keys = |stage: &PlannedStage| {
            let relinearisations = stage.activation.iter().filter_map(|sum| stage.relinearisation_key(sum));
            stage.packing.schedule.rotation_keys().chain(relinearisations).collect::<Vec<_>>()
        };
        self.stages.iter().flat_map(list_stage_keys).collect()
    }
}
