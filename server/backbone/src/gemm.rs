//! General matrix multiplication on row-major slices.

use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, ArrayView2, ArrayViewMut2};

/// Computes `output = left * right + beta * output`.
pub(crate) fn multiply_matrices(left: &[f32], right: &Array2<f32>, beta: f32, output: &mut [f32]) {
    let row_count = left.len() / right.nrows();
    let left = ArrayView2::from_shape((row_count, right.nrows()), left).expect("left has whole rows");
    let mut output = ArrayViewMut2::from_shape((row_count, right.ncols()), output)
        .expect("output has a row for each row of left");
    general_mat_mul(1.0, &left, right, beta, &mut output);
}
