//! Full-batch gradient descent with Nesterov momentum: the client's state, and a plaintext reference.
//!
//! With weights `w`, lookahead `v` and signed rows `x`, one step is:
//!
//! ```text
//! w' = decay * v + learning_rate * mean(sigmoid(-x . v) * x)
//! v' = w' + momentum * (w' - w)
//! ```

use veilray_protocol::regression::{MOMENTUM_DENOMINATOR, MOMENTUM_NUMERATOR, SIGMOID_COEFFICIENTS};

use super::DesignMatrix;

/// The quintic is 2 at this margin, where a step still only reduces the margin. Beyond it, a step could diverge.
const MAX_QUINTIC_MARGIN: f64 = 8.0;

/// The hyperparameters of a fit.
#[derive(Debug, Clone, Copy)]
pub struct FitOptions {
    /// The number of steps, each over all rows.
    pub epoch_count: usize,
    /// The loss includes `l2_penalty / 2` times the sum of the squared weights.
    pub l2_penalty: f64,
}

/// The function that a plaintext fit uses as its sigmoid.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum SigmoidKind {
    /// The polynomial approximation that an encrypted fit uses.
    Quintic,
    /// The logistic function, with no limit on margins.
    Exact,
}

/// The result of a fit.
#[derive(Debug, Clone)]
pub struct FitResult {
    /// One weight for each column.
    pub weights: Vec<f64>,
    /// The number of epochs after which the weights were scaled down, to keep the margins in the quintic's range.
    pub projection_count: usize,
}

pub(super) struct NesterovState<'a> {
    matrix: &'a DesignMatrix,
    pub learning_rate: f64,
    /// The L2 decay of each weight in one step: `1 - learning_rate * l2_penalty`, or 1 for the intercept.
    pub decay_factors: Vec<f64>,
    pub weights: Vec<f64>,
    /// The point at which the next gradient is evaluated.
    pub lookahead: Vec<f64>,
    max_margin: f64,
    projection_count: usize,
}

impl<'a> NesterovState<'a> {
    /// The learning rate is the reciprocal of the gradient's Lipschitz constant, so it needs no tuning.
    pub fn new(matrix: &'a DesignMatrix, l2_penalty: f64, sigmoid: SigmoidKind) -> Self {
        let learning_rate = 1.0 / (matrix.estimate_largest_eigenvalue().max(1.0) / 4.0 + l2_penalty);
        let mut decay_factors = vec![1.0 - learning_rate * l2_penalty; matrix.column_count()];
        decay_factors[0] = 1.0;
        Self {
            matrix,
            learning_rate,
            decay_factors,
            weights: vec![0.0; matrix.column_count()],
            lookahead: vec![0.0; matrix.column_count()],
            max_margin: match sigmoid {
                SigmoidKind::Quintic => MAX_QUINTIC_MARGIN,
                SigmoidKind::Exact => f64::INFINITY,
            },
            projection_count: 0,
        }
    }

    /// Stores a step's results, scaled down if a margin exceeds the limit. It does the same work in either case.
    pub fn apply_step(&mut self, weights: &[f64], lookahead: &[f64]) {
        let largest_margin = self.matrix.compute_margins(lookahead).map(f64::abs).fold(0.0, f64::max);
        let factor = (self.max_margin / largest_margin).min(1.0);
        self.weights = weights.iter().map(|weight| factor * weight).collect();
        self.lookahead = lookahead.iter().map(|weight| factor * weight).collect();
        self.projection_count += usize::from(factor < 1.0);
    }

    pub fn into_result(self) -> FitResult {
        FitResult { weights: self.weights, projection_count: self.projection_count }
    }
}

/// Runs the algorithm of an encrypted fit in plaintext.
pub fn fit_plaintext(matrix: &DesignMatrix, options: FitOptions, sigmoid: SigmoidKind) -> FitResult {
    const MOMENTUM: f64 = MOMENTUM_NUMERATOR / MOMENTUM_DENOMINATOR;
    let compute_residual = |margin: f64| match sigmoid {
        SigmoidKind::Quintic => {
            SIGMOID_COEFFICIENTS.iter().rfold(0.0, |sum, coefficient| sum * -margin + coefficient)
        }
        SigmoidKind::Exact => 1.0 / (1.0 + margin.exp()),
    };
    let mut state = NesterovState::new(matrix, options.l2_penalty, sigmoid);
    for _ in 0..options.epoch_count {
        let NesterovState { learning_rate, decay_factors, weights, lookahead, .. } = &state;
        let direction = matrix.compute_weighted_mean(1, lookahead, compute_residual);
        let next_weights: Vec<_> = (0..matrix.column_count())
            .map(|column| decay_factors[column] * lookahead[column] + learning_rate * direction[column])
            .collect();
        let next_lookahead: Vec<_> = next_weights
            .iter()
            .zip(weights)
            .map(|(next, previous)| next + MOMENTUM * (next - previous))
            .collect();
        state.apply_step(&next_weights, &next_lookahead);
    }
    state.into_result()
}
