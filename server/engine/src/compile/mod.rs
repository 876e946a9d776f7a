//! The compiler. It lowers a network to stages, assigns levels, selects a parameter set, searches for layouts and
//! schedules, and then chooses the scales. `docs/compiler.md` introduces the terms.

mod activation;
mod candidates;
mod cohort;
mod cost;
mod diagonals;
mod error;
mod layout;
mod lowering;
mod noise;
mod plan;
mod scales;
mod schedule;
mod search;
mod verdict;

use std::sync::Arc;

pub(crate) use activation::{Polynomial, ProductSum};
use cost::Cost;
pub(crate) use cost::KeySwitchParameters;
pub use error::CompileError;
use layout::AxisDependencies;
pub(crate) use lowering::Source;
use lowering::{Stage, lower_network};
pub(crate) use plan::PlannedStage;
pub use plan::{Plan, StageReport};
use rayon::prelude::*;
pub(crate) use schedule::RotationTree;
pub(crate) use search::Packing;
use search::{StageProblem, search_packings};
use veilray_ckks::RingParameters;
use veilray_model::{Model, Network};
use veilray_protocol::{
    EvaluationMode, MAX_COHORT_BYTES, PARAMETER_SETS, ParameterSet, compute_logit_tolerance, get_packed_bytes,
};

use crate::limits::MAX_WEIGHT_BYTES;

/// The cost of one uploaded limb, in NTTs, during the first search.
const INITIAL_UPLOAD_COST_WEIGHT: f64 = 8.0;
/// A reduction of the upload by this many bytes is worth 1% more time.
const BYTES_PER_PERCENT: f64 = 150e3;
/// The tolerance must be at least this many standard deviations of the predicted error.
const ERROR_MARGIN: f64 = 8.0;
/// The margin for a cohort, which samples the noise thousands of times in one query.
const COHORT_ERROR_MARGIN: f64 = 16.0;
/// The margin for a verdict. The prediction is for a slot, and a coefficient's error is several times smaller.
const VERDICT_ERROR_MARGIN: f64 = 3.0;

/// What a plan is for.
#[derive(Clone, Copy)]
enum Target {
    Single,
    Cohort,
    VerdictOnly,
}

impl Plan {
    /// Compiles a whole model for one image at a time, on the smallest parameter set that holds it.
    pub fn compile(model: &Model) -> Result<Self, CompileError> {
        Self::build_within_margin(model, Target::Single, ERROR_MARGIN)
    }

    /// Compiles a model for a cohort. Returns `None` if the query would be too large, or the logits too noisy.
    pub fn compile_cohort(model: &Model) -> Option<Self> {
        let min_query_bytes =
            get_packed_bytes(PARAMETER_SETS[0].degree) * 2 * model.metadata().input.get_input_length();
        let plan = (min_query_bytes <= MAX_COHORT_BYTES)
            .then(|| Self::build_within_margin(model, Target::Cohort, COHORT_ERROR_MARGIN))?;
        plan.ok().filter(|plan| plan.build_manifest(model).is_ok())
    }

    /// Compiles a model for one image at a time, to answer with verdicts and no scores.
    pub fn compile_verdict_only(model: &Model) -> Result<Self, CompileError> {
        Self::build_within_margin(model, Target::VerdictOnly, VERDICT_ERROR_MARGIN)
    }

    /// Like [`Self::compile`], without the precision check. It validates an architecture whose weights are untrained.
    pub fn compile_unchecked(model: &Model) -> Result<Self, CompileError> {
        Self::build(model, Target::Single, true)
    }

    /// Tries wide digits first, and falls back to narrow ones, with larger keys, if the error exceeds the margin.
    fn build_within_margin(model: &Model, target: Target, margin: f64) -> Result<Self, CompileError> {
        let is_precise = |plan: &Self| margin * plan.last_stage().error < compute_logit_tolerance(&[]);
        let mut plan = Self::build(model, target, true)?;
        if !is_precise(&plan) {
            plan = Self::build(model, target, false)?;
        }
        if is_precise(&plan) {
            return Ok(plan);
        }
        let error = plan.last_stage().error;
        let noisiest = plan
            .stages
            .iter()
            .max_by(|a, b| a.noise_contribution.total_cmp(&b.noise_contribution))
            .unwrap_or(plan.last_stage());
        Err(CompileError::Imprecise {
            layer: noisiest.layer_label.clone(),
            error,
            max_error: compute_logit_tolerance(&[]) / margin,
        })
    }

    fn build(model: &Model, target: Target, allows_wide_digits: bool) -> Result<Self, CompileError> {
        let extended = matches!(target, Target::VerdictOnly)
            .then(|| verdict::append_comparison_layer(model))
            .transpose()?;
        let (network, magnitudes) = match &extended {
            Some(extended) => (&extended.network, &extended.magnitudes[..]),
            None => (model.network(), model.magnitudes()),
        };
        let stages = lower_network(network, magnitudes)?;
        let levels = assign_levels(&stages);
        let parameters = select_parameter_set(network, &stages, &levels)?;
        let ring = parameters.context();
        let last_stage = &stages[stages.len() - 1];
        let (cost, packings) = pack_stages(&stages, &levels, ring, target, allows_wide_digits);
        let (mode, answer_scale) = match (target, &extended) {
            (_, Some(extended)) => {
                (EvaluationMode::VerdictOnly, ring.modulus(0..1) / extended.circuit.period())
            }
            (Target::Cohort, _) => {
                // Rounded, since the manifest must be the same on every machine.
                let logits = network.forward(&vec![0.0; model.metadata().input.get_input_length()]);
                let rounded: Vec<_> = logits.iter().map(|logit| (logit * 1e3).round() / 1e3).collect();
                let scale = scales::cohort_scale(ring, last_stage.magnitude, &rounded);
                (EvaluationMode::Cohort { zero_input_logits: rounded }, scale)
            }
            _ => (
                EvaluationMode::Single,
                scales::answer_scale(ring, last_stage.affine.bias.len(), last_stage.magnitude),
            ),
        };
        let stages = assemble_stages(network, ring, stages, packings, magnitudes[0], answer_scale);
        let query_scale = scales::query_scale(magnitudes[0]);
        let circuit = extended.map(|extended| extended.circuit);
        let plan = Self { parameters, stages, query_scale, mode, circuit, time: cost.time };
        match plan.stages.iter().max_by_key(|stage| stage.weight_bytes(parameters.degree)) {
            Some(largest) if plan.weight_bytes() > MAX_WEIGHT_BYTES => Err(CompileError::WeightsTooLarge {
                layer: largest.layer_label.clone(),
                bytes: plan.weight_bytes(),
            }),
            _ => Ok(plan),
        }
    }
}

fn stage_depth(stage: &Stage) -> usize {
    1 + stage.activation.as_ref().map_or(0, |activation| activation.depth())
}

/// Assigns each stage the lowest input level that its consumers allow, because cost grows with the level.
fn assign_levels(stages: &[Stage]) -> Vec<usize> {
    let mut levels = vec![1; stages.len()];
    for (index, stage) in stages.iter().enumerate().rev() {
        levels[index] += stage_depth(stage);
        for source in stage.affine.terms.keys() {
            if let &Source::Stage(source) = source {
                levels[source] = levels[source].max(levels[index]);
            }
        }
    }
    levels
}

fn select_parameter_set(
    network: &Network,
    stages: &[Stage],
    levels: &[usize],
) -> Result<&'static ParameterSet, CompileError> {
    let top_level = levels.iter().copied().max().unwrap_or(0);
    let last_stage = &stages[stages.len() - 1];
    let period = scales::answer_period(last_stage.affine.bias.len());
    // One prime above the top level is that level's special prime.
    if let Some(set) =
        PARAMETER_SETS.iter().find(|set| set.primes.len() > top_level && set.degree / 2 >= period)
    {
        return Ok(set);
    }
    let largest_set = &PARAMETER_SETS[PARAMETER_SETS.len() - 1];
    let available_levels = largest_set.primes.len() - 2;
    let first_too_deep = stages
        .iter()
        .zip(levels)
        .find(|(stage, level)| top_level - *level + stage_depth(stage) > available_levels);
    Err(match first_too_deep {
        Some((stage, _)) => CompileError::TooDeep {
            layer: network.describe_layer(stage.value),
            required_levels: top_level - 1,
            available_levels,
        },
        None => CompileError::TooManyOutputs {
            layer: network.describe_layer(last_stage.value),
            output_count: last_stage.affine.bias.len(),
            slot_count: largest_set.degree / 2,
        },
    })
}

/// Minimises `time * exp(upload / balance)`. A first search finds the point at which to linearise that objective.
fn pack_stages(
    stages: &[Stage],
    levels: &[usize],
    ring: &RingParameters,
    target: Target,
    allows_wide_digits: bool,
) -> (Cost, Vec<Arc<Packing>>) {
    let project = |stage: &Stage| {
        stage.affine.terms.values().map(|term| AxisDependencies::project(term, stage.affine.grid)).collect()
    };
    let dependencies: Vec<Vec<_>> = stages.par_iter().map(project).collect();
    let problems = stages.iter().zip(levels).zip(&dependencies).map(|((stage, &level), dependencies)| {
        let sums = stage.activation.iter().flat_map(|activation| activation.compile(ring, level - 1, 1.0));
        let mut relinearisation_levels: Vec<_> =
            sums.filter(|sum| !sum.products.is_empty()).map(|sum| sum.level).collect();
        relinearisation_levels.sort_unstable();
        let row_count = stage.affine.bias.len();
        let answer_period = stage.activation.is_none().then(|| {
            if let Target::VerdictOnly = target { row_count } else { scales::answer_period(row_count) }
        });
        StageProblem { stage, dependencies, level, relinearisation_levels, answer_period, allows_wide_digits }
    });
    let problems: Vec<_> = problems.collect();
    if let Target::Cohort = target {
        return cohort::pack_cohort(&problems, ring);
    }
    let (initial_cost, _) = search_packings(&problems, ring, INITIAL_UPLOAD_COST_WEIGHT);
    let balance = 100.0 * BYTES_PER_PERCENT / get_packed_bytes(ring.degree()) as f64;
    search_packings(&problems, ring, initial_cost.time / balance)
}

fn assemble_stages(
    network: &Network,
    ring: &RingParameters,
    stages: Vec<Stage>,
    packings: Vec<Arc<Packing>>,
    magnitude: f64,
    answer_scale: f64,
) -> Vec<PlannedStage> {
    let scales = scales::choose_scales(ring, &stages, &packings, magnitude, answer_scale);
    let mut planned = Vec::<PlannedStage>::new();
    for ((stage, packing), scales) in stages.into_iter().zip(packings).zip(scales) {
        let activation = stage.activation.as_ref();
        let level = packing.schedule.level() - 1;
        planned
            .iter_mut()
            .for_each(|earlier| earlier.noise_contribution *= 1.0 - scales.added_variance_fraction);
        planned.push(PlannedStage {
            value: stage.value,
            affine_value: stage.affine_value,
            layer_label: network.describe_layer(stage.value),
            affine: stage.affine,
            packing,
            input_scales: scales.inputs,
            scale: scales.affine,
            activation: activation
                .map_or(Vec::new(), |activation| activation.compile(ring, level, scales.result.scale)),
            affine_error: scales.affine_variance.sqrt(),
            error: scales.result.variance.sqrt() * activation.map_or(1.0, |activation| activation.gain.abs()),
            noise_contribution: scales.added_variance_fraction,
        });
    }
    planned
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_networks::{NetworkBuilder, QUADRATIC};

    #[test]
    fn stages_run_at_the_lowest_levels_that_their_consumers_allow() {
        let hidden = NetworkBuilder::new(2).add_dense(4).add_activation(&[0.0, 1.0, 0.5, 0.25]);
        let model = hidden.add_dense(4).add_activation(&QUADRATIC).add_dense(2).build_model();
        let stages = lower_network(model.network(), model.magnitudes()).unwrap();
        // Each affine map takes one level, the quadratic one and the cubic two, and the answer keeps one.
        assert_eq!(assign_levels(&stages), [7, 4, 2]);
    }
}
