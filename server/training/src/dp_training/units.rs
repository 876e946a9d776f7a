//! Batching and averaging over privacy units.

use rand::Rng;
use rand::seq::IndexedRandom;
use rayon::prelude::*;

/// The approximate number of images in one forward pass.
const MICROBATCH_SIZE: usize = 64;
const MAX_IMAGES_PER_UNIT: usize = MICROBATCH_SIZE / 2;

/// The indices of one privacy unit's images.
pub(super) type UnitImages = Vec<usize>;

/// Draws at most `MAX_IMAGES_PER_UNIT` of a unit's images, without replacement.
pub(super) fn subsample_unit(unit: &[usize], rng: &mut impl Rng) -> UnitImages {
    unit.sample(rng, MAX_IMAGES_PER_UNIT).copied().collect()
}

/// Splits `units` into microbatches of whole units, with work for every thread.
pub(super) fn split_into_microbatches(units: &[UnitImages]) -> rayon::slice::Chunks<'_, UnitImages> {
    let image_count: usize = units.iter().map(Vec::len).sum();
    let microbatch_count =
        image_count.div_ceil(MICROBATCH_SIZE).max(1).next_multiple_of(rayon::current_num_threads());
    units.par_chunks(units.len().div_ceil(microbatch_count).max(1))
}

/// Returns, for each unit, the mean of `get_vector` over its image indices.
pub(super) fn average_per_unit(
    units: &[UnitImages],
    mut get_vector: impl FnMut(usize) -> Vec<f32>,
) -> impl Iterator<Item = Vec<f32>> {
    units.iter().map(move |unit| average_vectors(unit.iter().map(|&image_index| get_vector(image_index))))
}

pub(super) fn average_vectors(mut vectors: impl ExactSizeIterator<Item = Vec<f32>>) -> Vec<f32> {
    let vector_count = vectors.len();
    let mut mean = vectors.next().expect("there is at least one vector");
    for vector in vectors {
        mean.iter_mut().zip(vector).for_each(|(sum, value)| *sum += value);
    }
    if vector_count > 1 {
        mean.iter_mut().for_each(|sum| *sum /= vector_count as f32);
    }
    mean
}
