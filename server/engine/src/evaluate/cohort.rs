//! A stage's affine map for a cohort: a linear combination of whole ciphertexts for each output.

use rayon::prelude::*;
use veilray_ckks::{Backend, RingParameters, SparseRow};

use crate::compile::PlannedStage;

pub(crate) struct CohortLinearTransform {
    /// The columns of all terms are concatenated.
    rows: Vec<SparseRow>,
    biases: Vec<f64>,
    level: usize,
    /// The scale before the rescale.
    product_scale: f64,
}

impl CohortLinearTransform {
    pub fn new(ring: &RingParameters, stage: &PlannedStage) -> Self {
        let mut rows = vec![SparseRow::new(); stage.affine.bias.len()];
        let mut first_column = 0;
        for term in stage.affine.terms.values() {
            for (index, row) in rows.iter_mut().enumerate() {
                row.extend(
                    term.matrix
                        .row(index)
                        .iter()
                        .map(|&(column, weight)| (first_column + column as usize, weight.into())),
                );
            }
            first_column += term.grid.element_count();
        }
        let level = stage.level();
        Self {
            rows,
            biases: stage.affine.bias.clone(),
            level,
            product_scale: stage.scale * ring.last_prime(level),
        }
    }

    /// Applies the affine map. `inputs` holds each term's ciphertexts.
    pub fn apply<B: Backend>(&self, backend: &B, inputs: &[&[B::Ciphertext]]) -> Vec<B::Ciphertext> {
        let inputs: Vec<_> = inputs.iter().copied().flatten().collect();
        let add_bias_and_rescale = |(mut sum, &bias): (B::Ciphertext, _)| {
            backend.add_constant(&mut sum, bias);
            backend.rescale(&sum, self.level - 1)
        };
        let sums = backend.linear_combinations(self.level, self.product_scale, &inputs, &self.rows);
        sums.into_par_iter().zip(&self.biases).map(add_bias_and_rescale).collect()
    }
}
