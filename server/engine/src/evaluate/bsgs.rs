//! A stage's affine map for one image, as a double-hoisted baby-step giant-step (BSGS) linear transform.
//!
//! The diagonal method writes a matrix-vector product as `sum(diagonal_k * rot(x, k))`. BSGS splits each `k` into a
//! baby step `b` and a giant step `g`, and stores each diagonal rotated by `-g` (Halevi and Shoup, "Faster Homomorphic
//! Linear Transformations in HElib", 2018). Four diagonals then take two rotations instead of three:
//!
//! ```text
//! d0 * x + d1 * rot(x, 1) + rot(rot(d2, -2) * x + rot(d3, -2) * rot(x, 1), 2)
//! ```
//!
//! The baby steps share one decomposition, and all products and sums stay in the extended basis `QP` until one ModDown
//! per output ciphertext. That is the double hoisting of Bossuat, Mouchet, Troncoso-Pastoriza and Hubaux, "Efficient
//! Bootstrapping for Approximate Homomorphic Encryption with Non-Sparse Keys" (2021).

use std::collections::BTreeMap;
use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use veilray_ckks::{Backend, Context, Error, KeySwitchKind, Plaintext};
use veilray_protocol::CHECK_VALUE;

use super::keys::EvaluationKeys;
use crate::compile::{KeySwitchParameters, Packing, PlannedStage, RotationTree};

/// The diagonals that read one input ciphertext, each with the index of its baby step.
type InputDiagonals<P> = BTreeMap<AccumulatorIndex, Vec<(usize, P)>>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct AccumulatorIndex {
    output: usize,
    giant_step: usize,
}

/// Identifies a diagonal by its ciphertexts, and by its rotations in slots.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
struct DiagonalId {
    input: usize,
    output: usize,
    giant_step: usize,
    baby_step: usize,
}

pub(super) struct BsgsLinearTransform<B: Backend> {
    packing: Arc<Packing>,
    /// Indexed by term, then by input ciphertext.
    diagonals: Vec<Vec<InputDiagonals<B::Plaintext>>>,
    /// Indexed by output ciphertext.
    biases: Vec<B::Plaintext>,
    /// The scale before the rescale.
    product_scale: f64,
}

impl<B: Backend> BsgsLinearTransform<B> {
    /// Encodes the weights and biases at the levels where they are used.
    pub fn encode(backend: &B, context: &Context, stage: &PlannedStage) -> Result<Self, Error> {
        let product_scale = stage.scale * context.last_prime(stage.level());
        let diagonals = (0..stage.input_scales.len())
            .map(|term| encode_term(backend, context, stage, term, product_scale));
        let output = &stage.packing.output;
        let unused_slot_value = if stage.activation.is_empty() { CHECK_VALUE } else { 0.0 };
        let mut biases = vec![vec![unused_slot_value; output.period]; output.ciphertexts.len()];
        for (row, &bias) in stage.affine.bias.iter().enumerate() {
            let (ciphertext, slot) = output.locate(stage.affine.grid.coordinates(row));
            biases[ciphertext][slot] = bias;
        }
        let biases = biases.iter().map(|slots| {
            Ok(backend.load_plaintext(Plaintext::encode(context, slots, stage.level() - 1, stage.scale)?))
        });
        Ok(Self {
            packing: stage.packing.clone(),
            diagonals: diagonals.collect::<Result<_, _>>()?,
            biases: biases.collect::<Result<_, Error>>()?,
            product_scale,
        })
    }

    /// Applies the affine map. `inputs` holds each term's ciphertexts.
    pub fn apply(
        &self,
        backend: &B,
        inputs: &[&[B::Ciphertext]],
        keys: &EvaluationKeys<B>,
    ) -> Vec<B::Ciphertext> {
        let accumulators = self.accumulate_baby_steps(backend, inputs, keys);
        let outputs = accumulators.into_par_iter().zip(&self.packing.schedule.giant_steps).zip(&self.biases);
        outputs
            .map(|((accumulators, giant_steps), bias)| {
                let total = match self.sum_giant_steps(backend, accumulators, giant_steps, keys) {
                    Some(sum) => self.rotate_and_sum(backend, sum, keys),
                    None => self.create_accumulator(backend),
                };
                let mut result = backend.mod_down_and_rescale(total);
                backend.add_plain(&mut result, bias);
                result
            })
            .collect()
    }

    /// Returns the sum of products for each output ciphertext and giant step, or `None` if it has no diagonals.
    fn accumulate_baby_steps(
        &self,
        backend: &B,
        inputs: &[&[B::Ciphertext]],
        keys: &EvaluationKeys<B>,
    ) -> Vec<Vec<Option<B::ExtendedCiphertext>>> {
        let schedule = &self.packing.schedule;
        let key_shape = schedule.baby_step_key_shape;
        let mut accumulators: Vec<Vec<_>> =
            schedule.giant_steps.iter().map(|tree| tree.offsets.iter().map(|_| None).collect()).collect();
        let inputs = inputs.iter().copied().flatten().zip(schedule.baby_steps.iter().flatten());
        for ((input, tree), diagonals) in inputs.zip(self.diagonals.iter().flatten()) {
            let mut rotations =
                vec![backend.extend_basis(input, key_shape.level, key_shape.special_prime_count)];
            for (source, steps) in tree.hoisting_groups() {
                rotations.extend(
                    backend.rotate_hoisted(&rotations[source], &get_rotation_keys(keys, key_shape, steps)),
                );
            }
            for (index, diagonals) in diagonals {
                let terms: Vec<_> = diagonals
                    .iter()
                    .map(|(baby_step, diagonal)| (&rotations[*baby_step], diagonal))
                    .collect();
                let accumulator = accumulators[index.output][index.giant_step]
                    .get_or_insert_with(|| self.create_accumulator(backend));
                backend.multiply_accumulate(accumulator, &terms);
            }
        }
        accumulators
    }

    /// Rotates each accumulator by its giant step and adds them, by Horner's rule so that equal gaps share a key.
    fn sum_giant_steps(
        &self,
        backend: &B,
        mut accumulators: Vec<Option<B::ExtendedCiphertext>>,
        giant_steps: &RotationTree,
        keys: &EvaluationKeys<B>,
    ) -> Option<B::ExtendedCiphertext> {
        let key_shape = self.packing.schedule.giant_step_key_shape;
        let mut total = accumulators.pop().expect("giant step 0 always exists");
        for (accumulator, [offset, next_offset]) in
            accumulators.into_iter().zip(giant_steps.offsets.array_windows()).rev()
        {
            total = match total {
                None => accumulator,
                Some(total) => {
                    let addend = accumulator.unwrap_or_else(|| self.create_accumulator(backend));
                    let keys = get_rotation_keys(keys, key_shape, [next_offset - offset]);
                    Some(backend.rotate_hoisted_and_add(&total, &keys, &addend))
                }
            };
        }
        total
    }

    /// Adds the partial sums that are spread over the bits of the reduction mask.
    fn rotate_and_sum(
        &self,
        backend: &B,
        mut total: B::ExtendedCiphertext,
        keys: &EvaluationKeys<B>,
    ) -> B::ExtendedCiphertext {
        let schedule = &self.packing.schedule;
        for tree in &schedule.rotate_and_sum_steps {
            // Horner's rule applies, because every hoisting group of such a tree has the same steps.
            let mut sum = None;
            for (_, steps) in tree.hoisting_groups() {
                let keys = get_rotation_keys(keys, schedule.giant_step_key_shape, steps);
                sum = Some(backend.rotate_hoisted_and_add(sum.as_ref().unwrap_or(&total), &keys, &total));
            }
            total = sum.unwrap_or(total);
        }
        total
    }

    fn create_accumulator(&self, backend: &B) -> B::ExtendedCiphertext {
        let key_shape = self.packing.schedule.giant_step_key_shape;
        backend.create_accumulator(key_shape.level, key_shape.special_prime_count, self.product_scale)
    }
}

fn get_rotation_keys<'a, B: Backend>(
    keys: &'a EvaluationKeys<B>,
    key_shape: KeySwitchParameters,
    steps: impl IntoIterator<Item = usize>,
) -> Vec<&'a B::SwitchingKey> {
    steps.into_iter().map(|steps| keys.get_key(key_shape.key_spec(KeySwitchKind::Rotation(steps)))).collect()
}

/// Encodes term `term_index` as BSGS diagonals whose products with the input have `product_scale`.
fn encode_term<B: Backend>(
    backend: &B,
    context: &Context,
    stage: &PlannedStage,
    term_index: usize,
    product_scale: f64,
) -> Result<Vec<InputDiagonals<B::Plaintext>>, Error> {
    let Packing { inputs, schedule, .. } = &*stage.packing;
    let level = schedule.giant_step_key_shape.extended_level();
    let scale = product_scale / stage.input_scales[term_index];
    let encode_diagonal = |(id, weights): (_, Vec<f32>)| {
        let slots: Vec<_> =
            weights.into_iter().map(|weight| f64::from(weight) * stage.packing.weight_gain()).collect();
        Ok((id, backend.load_plaintext(Plaintext::encode(context, &slots, level, scale)?)))
    };
    let encoded: BTreeMap<_, _> = extract_diagonals(stage, term_index)
        .into_par_iter()
        .map(encode_diagonal)
        .collect::<Result<_, Error>>()?;
    let find_step = |tree: &RotationTree, offset| {
        tree.offsets.binary_search(&offset).expect("the schedule covers the matrix")
    };
    let mut diagonals: Vec<_> =
        inputs[term_index].ciphertexts.iter().map(|_| InputDiagonals::new()).collect();
    for (DiagonalId { input, output, giant_step, baby_step }, plaintext) in encoded {
        let index =
            AccumulatorIndex { output, giant_step: find_step(&schedule.giant_steps[output], giant_step) };
        let baby_step_index = find_step(&schedule.baby_steps[term_index][input], baby_step);
        diagonals[input].entry(index).or_default().push((baby_step_index, plaintext));
    }
    Ok(diagonals)
}

/// Sorts the weights of term `term_index` into diagonals. Each diagonal is pre-rotated so that, after the giant-step
/// rotation and the rotate-and-sum, each product is in its output slot.
fn extract_diagonals(stage: &PlannedStage, term_index: usize) -> FxHashMap<DiagonalId, Vec<f32>> {
    let Packing { inputs, output: output_layout, reduction_mask, schedule, .. } = &*stage.packing;
    let input_layout = &inputs[term_index];
    let period = stage.packing.period();
    let term = stage.affine.terms.values().nth(term_index).expect("each layout has a term");
    let coordinates: Vec<_> =
        (0..term.grid.element_count()).map(|column| term.grid.coordinates(column)).collect();
    let mut diagonals = FxHashMap::default();
    for row in 0..stage.affine.bias.len() {
        let output_coordinates = stage.affine.grid.coordinates(row);
        let (output, output_slot) = output_layout.locate(output_coordinates);
        for &(column, weight) in term.matrix.row(row) {
            let (input, input_slot) =
                input_layout.locate_copy(output_coordinates, coordinates[column as usize]);
            let distance = input_slot.wrapping_sub(output_slot) & (input_layout.period - 1);
            let baby_step = distance & !reduction_mask & schedule.baby_step_mask;
            let giant_step = distance & !reduction_mask & !schedule.baby_step_mask;
            let id = DiagonalId { input, output, giant_step, baby_step };
            let diagonal = diagonals.entry(id).or_insert_with(|| vec![0f32; period]);
            diagonal[(output_slot + distance - baby_step) & (period - 1)] = weight;
        }
    }
    diagonals
}
