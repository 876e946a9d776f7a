//! Chooses every stage's layout and schedule, by a beam search from the first stage to the last.

use std::sync::Arc;

use rayon::prelude::*;
use veilray_ckks::RingParameters;

use super::candidates::{self, SlotStrides};
use super::cost::{Cost, KeySwitchParameters, select_cheapest};
use super::diagonals::{Diagonals, compute_reduction_mask, min_distance};
use super::layout::{AxisDependencies, Layout};
use super::lowering::{Source, Stage};
use super::schedule::{Schedule, ScheduleConstraints};

/// The number of partial plans kept after each stage.
const BEAM_WIDTH: usize = 8;
/// The number of candidates per partial plan that are scheduled in full.
const SHORTLIST_LENGTH: usize = 6;

/// The input of the search for one stage.
pub(crate) struct StageProblem<'a> {
    pub stage: &'a Stage,
    /// For each term.
    pub dependencies: &'a [[AxisDependencies; 3]],
    /// The level at which the stage reads its inputs.
    pub level: usize,
    /// The level of each relinearisation in its activation, in ascending order.
    pub relinearisation_levels: Vec<usize>,
    /// The period that the answer needs, for the last stage.
    pub answer_period: Option<usize>,
    /// Whether keys may be made smaller at some cost in precision.
    pub allows_wide_digits: bool,
}

impl StageProblem<'_> {
    /// Only a monic quadratic has inputs and results large enough for wide digits, and stays bounded on partial sums.
    fn is_trimmed(&self) -> bool {
        self.answer_period.is_some()
    }

    fn has_monic_quadratic(&self) -> bool {
        self.stage.activation.as_ref().is_some_and(|activation| activation.is_monic_quadratic())
    }
}

/// The choices for one stage.
#[derive(Clone)]
pub(crate) struct Packing {
    /// For each term.
    pub inputs: Vec<Layout>,
    pub output: Layout,
    pub reduction_mask: usize,
    /// Whether the result is the answer. Trimming averages all its periods, which replaces rotate-and-sum.
    pub is_trimmed: bool,
    pub diagonal_count: usize,
    pub schedule: Schedule,
    /// For each level at which the activation relinearises.
    pub relinearisations: Vec<KeySwitchParameters>,
}

impl Packing {
    /// The factor on the weights that turns the average taken by trimming into a sum.
    pub fn weight_gain(&self) -> f64 {
        if self.is_trimmed { f64::from(self.reduction_mask.count_ones()).exp2() } else { 1.0 }
    }

    /// The length of a diagonal.
    pub fn period(&self) -> usize {
        self.inputs.iter().map(|layout| layout.period).fold(self.output.period, usize::max)
    }
}

/// Returns the cheapest packings found, when one uploaded limb costs `upload_cost_weight` NTTs.
pub(crate) fn search_packings(
    problems: &[StageProblem],
    ring: &RingParameters,
    upload_cost_weight: f64,
) -> (Cost, Vec<Arc<Packing>>) {
    let mut beam = vec![(Cost::default(), Vec::new())];
    for problem in problems {
        let extend = |(cost, earlier_packings): &(Cost, Vec<Arc<Packing>>)| {
            let packings = StageSearch { problem, ring, earlier_packings, upload_cost_weight }
                .find_best_packings()
                .into_iter();
            packings
                .map(|(stage_cost, packing)| {
                    (*cost + stage_cost, [&earlier_packings[..], &[packing.into()]].concat())
                })
                .collect::<Vec<_>>()
        };
        beam = beam.par_iter().flat_map(extend).collect();
        beam.sort_by(|a, b| a.0.objective(upload_cost_weight).total_cmp(&b.0.objective(upload_cost_weight)));
        beam.truncate(BEAM_WIDTH);
    }
    beam.swap_remove(0)
}

struct StageSearch<'a> {
    problem: &'a StageProblem<'a>,
    ring: &'a RingParameters,
    earlier_packings: &'a [Arc<Packing>],
    upload_cost_weight: f64,
}

/// A choice of layouts, not yet scheduled.
struct Candidate {
    inputs: Vec<Layout>,
    output: Layout,
    reduction_mask: usize,
    terms: Vec<(Diagonals, usize)>,
    /// The cost of the query and of the activation, which no schedule changes.
    fixed_cost: Cost,
    relinearisations: Vec<KeySwitchParameters>,
}

impl StageSearch<'_> {
    fn find_best_packings(&self) -> Vec<(Cost, Packing)> {
        let constraints = self.constraints();
        let estimate_objective = |candidate: &Candidate| {
            let inputs = candidate.terms.iter().map(|(_, inputs)| inputs).sum();
            let output_count = candidate.output.ciphertexts.len();
            let estimate = Schedule::estimate(
                candidate.diagonal_count(),
                inputs,
                output_count,
                self.rotated_reduction_mask(candidate.reduction_mask),
                &constraints,
            );
            (candidate.fixed_cost + estimate).objective(self.upload_cost_weight)
        };
        let mut best: Vec<(f64, Candidate)> = Vec::new();
        for candidate in
            self.list_output_layouts().into_iter().flat_map(|output| self.list_candidates(output))
        {
            let estimate = estimate_objective(&candidate);
            best.insert(best.partition_point(|(other, _)| *other <= estimate), (estimate, candidate));
            best.truncate(SHORTLIST_LENGTH);
        }
        let schedule_candidate = |(_, candidate): (f64, Candidate)| {
            let diagonal_count = candidate.diagonal_count();
            let Candidate { inputs, output, reduction_mask, terms, fixed_cost, relinearisations } = candidate;
            let (cost, schedule) = Schedule::new(
                &terms,
                output.ciphertexts.len(),
                self.rotated_reduction_mask(reduction_mask),
                &constraints,
            );
            let is_trimmed = self.problem.is_trimmed();
            (
                fixed_cost + cost,
                Packing {
                    inputs,
                    output,
                    reduction_mask,
                    is_trimmed,
                    diagonal_count,
                    schedule,
                    relinearisations,
                },
            )
        };
        best.into_par_iter().map(schedule_candidate).collect()
    }

    fn constraints(&self) -> ScheduleConstraints {
        let level = self.problem.level;
        ScheduleConstraints {
            level,
            available_special_primes: self.ring.prime_count() - level,
            allows_wide_digits: self.problem.allows_wide_digits && self.problem.has_monic_quadratic(),
            upload_cost_weight: self.upload_cost_weight,
        }
    }

    /// Yields each term's input layout, or `None` if it reads the query, and its dependencies.
    fn terms(&self) -> impl Iterator<Item = (Option<&Layout>, &[AxisDependencies; 3])> {
        let layouts = self.problem.stage.affine.terms.keys().map(|source| match source {
            Source::Input => None,
            Source::Stage(index) => Some(&self.earlier_packings[*index].output),
        });
        layouts.zip(self.problem.dependencies)
    }

    fn list_output_layouts(&self) -> Vec<Layout> {
        let grid = self.problem.stage.affine.grid;
        let slot_count = self.ring.slot_count();
        if let Some(period) = self.problem.answer_period {
            return vec![candidates::output_layout(grid, period, slot_count)];
        }
        let compact_strides = |width: usize| [width.next_power_of_two(), 1];
        let inherited = self.terms().map(|(layout, dependencies)| match layout {
            Some(layout) => [1, 2].map(|axis| layout.axes[axis].slot_stride * dependencies[axis].stride),
            None => compact_strides(
                dependencies[2]
                    .pairs
                    .iter()
                    .map(|pair| pair.1 / dependencies[2].stride + 1)
                    .fold(grid.width, usize::max),
            ),
        });
        let mut stride_options: Vec<SlotStrides> = inherited.chain([compact_strides(grid.width)]).collect();
        if grid.height * grid.width == 1 {
            stride_options.truncate(1);
        }
        stride_options.sort_unstable();
        stride_options.dedup();
        let period = self
            .terms()
            .map(|(layout, _)| layout.map_or(slot_count, |layout| layout.period))
            .max()
            .unwrap_or(1);
        let list_layouts = |slot_strides| {
            candidates::hidden_layer_layouts(
                grid,
                slot_strides,
                period,
                self.problem.has_monic_quadratic(),
                slot_count,
            )
        };
        stride_options.into_iter().flat_map(list_layouts).collect()
    }

    /// One candidate, or one for each packing of the query if the stage reads it.
    fn list_candidates(&self, mut output: Layout) -> Vec<Candidate> {
        // An answer that fills its period encodes specific coefficients, which a non-zero origin would change.
        let has_fixed_origin = self.problem.answer_period == Some(self.problem.stage.affine.bias.len());
        if let Some((Some(input), dependencies)) = self.terms().last().filter(|_| !has_fixed_origin) {
            output.origin = input.origin.wrapping_add_signed(min_distance(dependencies, input, &output));
        }
        let Some(term) = self.problem.stage.affine.terms.get(&Source::Input) else {
            return vec![self.build_candidate(None, output)];
        };
        let dependencies = &self.problem.dependencies[0];
        let with_query = |mut query: Layout| {
            query.origin = output.origin.wrapping_add_signed(-min_distance(dependencies, &query, &output));
            self.build_candidate(Some(query), output.clone())
        };
        candidates::query_layouts(dependencies, term.grid.channels, &output)
            .into_iter()
            .map(with_query)
            .collect()
    }

    fn build_candidate(&self, query: Option<Layout>, output: Layout) -> Candidate {
        let query_cost =
            Cost::query(query.as_ref().map_or(0, |query| query.ciphertexts.len()) * self.problem.level);
        let inputs: Vec<_> =
            query.into_iter().chain(self.terms().filter_map(|(layout, _)| layout.cloned())).collect();
        let reduction_mask =
            compute_reduction_mask(&output, inputs.iter().map(|input| input.period).max().unwrap_or(1));
        let find_diagonals = |(input, dependencies)| {
            (Diagonals::new(dependencies, input, &output, reduction_mask), input.ciphertexts.len())
        };
        let terms = inputs.iter().zip(self.problem.dependencies).map(find_diagonals).collect();
        let (cost, relinearisations) = choose_relinearisation_keys(
            self.problem,
            self.ring,
            output.ciphertexts.len(),
            self.upload_cost_weight,
        );
        Candidate { inputs, output, reduction_mask, terms, fixed_cost: query_cost + cost, relinearisations }
    }

    /// The part of the reduction mask that needs rotations.
    fn rotated_reduction_mask(&self, reduction_mask: usize) -> usize {
        if self.problem.is_trimmed() { 0 } else { reduction_mask }
    }
}

/// Chooses the cheapest key for each level at which a stage's activation relinearises its `ciphertext_count`
/// ciphertexts.
pub(crate) fn choose_relinearisation_keys(
    problem: &StageProblem,
    ring: &RingParameters,
    ciphertext_count: usize,
    upload_cost_weight: f64,
) -> (Cost, Vec<KeySwitchParameters>) {
    let choose_key = |equal_levels: &[usize]| {
        let level = equal_levels[0];
        let options = (1..=level.min(ring.prime_count() - level)).map(|special_prime_count| {
            let key_shape = KeySwitchParameters::new(
                level,
                special_prime_count,
                problem.allows_wide_digits && problem.has_monic_quadratic(),
            );
            let product_cost = key_shape.decomposition_cost(false)
                + key_shape.inner_product_cost()
                + key_shape.rescale_cost();
            (product_cost * (equal_levels.len() * ciphertext_count) + key_shape.key_upload_cost(), key_shape)
        });
        select_cheapest(options, upload_cost_weight)
    };
    let (costs, key_shapes): (Vec<_>, _) =
        problem.relinearisation_levels.chunk_by(|a, b| a == b).map(choose_key).unzip();
    (costs.into_iter().sum(), key_shapes)
}

impl Candidate {
    fn diagonal_count(&self) -> usize {
        self.terms.iter().map(|(term, _)| term.count()).sum()
    }
}
