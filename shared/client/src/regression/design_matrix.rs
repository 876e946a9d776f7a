//! The plaintext table, and the linear algebra on it.

/// The maximum number of rows from which the largest eigenvalue is estimated.
const MAX_EIGENVALUE_ROW_COUNT: usize = 4096;
const POWER_ITERATION_COUNT: usize = 30;

/// A row-major matrix of features. The first column is the intercept, which the L2 penalty excludes.
///
/// For fitting, each row of the negative class is negated. A correct prediction then has a positive margin, and the
/// labels need no ciphertexts of their own.
pub struct DesignMatrix {
    column_count: usize,
    cells: Vec<f64>,
}

impl DesignMatrix {
    /// Wraps row-major `cells`.
    ///
    /// # Panics
    ///
    /// Unless `cells` holds one or more whole rows of `column_count` cells.
    pub fn new(column_count: usize, cells: Vec<f64>) -> Self {
        assert!(column_count > 0 && !cells.is_empty() && cells.len().is_multiple_of(column_count));
        Self { column_count, cells }
    }

    /// The number of rows.
    pub fn get_row_count(&self) -> usize {
        self.cells.len() / self.column_count
    }

    /// The number of columns.
    pub fn column_count(&self) -> usize {
        self.column_count
    }

    /// The dot product of each row with `weights`, in plaintext.
    pub fn compute_margins(&self, weights: &[f64]) -> impl Iterator<Item = f64> {
        self.cells.chunks(self.column_count).map(|row| compute_dot_product(row, weights))
    }

    /// The value of a cell, or zero for padding outside the matrix.
    pub(super) fn get_padded_cell(&self, row: usize, column: usize) -> f64 {
        let is_inside = row < self.get_row_count() && column < self.column_count;
        if is_inside { self.cells[row * self.column_count + column] } else { 0.0 }
    }

    /// The mean of `get_factor(row . weights) * row`, over every `row_stride`th row.
    pub(super) fn compute_weighted_mean(
        &self,
        row_stride: usize,
        weights: &[f64],
        get_factor: impl Fn(f64) -> f64,
    ) -> Vec<f64> {
        let rows = self.cells.chunks(self.column_count).step_by(row_stride);
        let row_count = rows.len() as f64;
        let mut mean = vec![0.0; self.column_count];
        for row in rows {
            let factor = get_factor(compute_dot_product(row, weights)) / row_count;
            mean.iter_mut().zip(row).for_each(|(mean, cell)| *mean += factor * cell);
        }
        mean
    }

    /// The largest eigenvalue of the second-moment matrix `X^T X / n`, by power iteration on a sample of the rows.
    pub(super) fn estimate_largest_eigenvalue(&self) -> f64 {
        let row_stride = self.get_row_count().div_ceil(MAX_EIGENVALUE_ROW_COUNT);
        let mut vector: Vec<f64> = (0..self.column_count).map(|column| 1.5 + (column as f64).sin()).collect();
        let mut norm = 0.0;
        for _ in 0..POWER_ITERATION_COUNT {
            let product = self.compute_weighted_mean(row_stride, &vector, |margin| margin);
            norm = compute_dot_product(&product, &product).sqrt().max(f64::EPSILON);
            vector = product.iter().map(|entry| entry / norm).collect();
        }
        norm
    }
}

fn compute_dot_product(left: &[f64], right: &[f64]) -> f64 {
    left.iter().zip(right).map(|(a, b)| a * b).sum()
}
