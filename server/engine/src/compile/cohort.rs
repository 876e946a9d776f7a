//! SIMD batch packing: a slot for each image, and so a ciphertext for each value.
//!
//! This is the packing of Dowlin, Gilad-Bachrach, Laine, Lauter, Naehrig and Wernsing, "CryptoNets" (2016). A weight
//! is one constant for all slots, so nothing is rotated. Levels, scales and activations are as for a single image.

use std::sync::Arc;

use veilray_ckks::RingParameters;

use super::candidates;
use super::cost::Cost;
use super::lowering::Source;
use super::schedule::Schedule;
use super::search::{Packing, StageProblem, choose_relinearisation_keys};

/// The time to multiply a cached limb by a constant.
const CONSTANT_PRODUCT_TIME: f64 = 0.04;
/// The time to encrypt one limb and to expand its mask.
const QUERY_LIMB_TIME: f64 = 6.0;

/// Packs every stage. Keys are a small part of a cohort's upload, so they are chosen for speed alone.
pub(crate) fn pack_cohort(problems: &[StageProblem], ring: &RingParameters) -> (Cost, Vec<Arc<Packing>>) {
    let pack_stage = |problem: &StageProblem| {
        let affine = &problem.stage.affine;
        let level = problem.level;
        let row_count = affine.bias.len();
        let inputs: Vec<_> =
            affine.terms.values().map(|term| candidates::cohort_layout(term.grid.element_count())).collect();
        let diagonal_count = affine.terms.values().map(|term| term.matrix.entry_count()).sum();
        let schedule = Schedule::without_rotations(level, inputs.len());
        let (cost, relinearisations) = choose_relinearisation_keys(problem, ring, row_count, 0.0);
        let query_ciphertext_count =
            affine.terms.get(&Source::Input).map_or(0, |term| term.grid.element_count());
        let time = (2.0 * CONSTANT_PRODUCT_TIME * diagonal_count as f64
            + QUERY_LIMB_TIME * query_ciphertext_count as f64)
            * level as f64;
        let cost = cost
            + schedule.giant_step_key_shape.rescale_cost() * row_count
            + Cost { time, upload: (query_ciphertext_count * level) as f64 };
        let output = candidates::cohort_layout(row_count);
        let packing = Packing {
            inputs,
            output,
            reduction_mask: 0,
            is_trimmed: false,
            diagonal_count,
            schedule,
            relinearisations,
        };
        (cost, Arc::new(packing))
    };
    let (costs, packings): (Vec<_>, _) = problems.iter().map(pack_stage).unzip();
    (costs.into_iter().sum(), packings)
}
