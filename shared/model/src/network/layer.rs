//! What each kind of layer computes, for both the plaintext forward pass and the compiler.

use serde::{Deserialize, Serialize};

use super::shape::{Shape, WindowAxis};
use crate::limits::MAX_DEGREE;

/// One layer of a network.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Layer {
    /// The name in error messages and reports.
    pub name: String,
    /// The values that it reads: 0 is the network's input, and `n` is the output of the `n`th layer.
    pub inputs: Vec<usize>,
    /// The operation.
    pub op: Op,
    /// In PyTorch's order. Stored as a tensor, not as metadata.
    #[serde(skip)]
    pub weights: Vec<f32>,
    /// One for each output channel of a layer that has weights.
    #[serde(skip)]
    pub bias: Vec<f32>,
}

/// A layer's kind and hyperparameters. A `window` has the row axis and then the column axis.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
#[allow(missing_docs)]
pub enum Op {
    Convolution {
        window: [WindowAxis; 2],
        groups: usize,
    },
    /// Reads its input as one flat vector.
    Dense,
    AveragePool {
        window: [WindowAxis; 2],
        #[serde(rename = "count_padding")]
        count_include_pad: bool,
        #[serde(rename = "round_up")]
        ceil_mode: bool,
    },
    /// A weight and a bias for each channel: batch norm, once trained.
    Scale,
    Flatten,
    /// The sum of two values of one shape.
    Add,
    /// An element-wise polynomial, with coefficients in ascending degree.
    Polynomial {
        coefficients: Vec<f64>,
    },
    /// An activation that runs only on plaintext, until a polynomial approximates it.
    Function {
        function: Activation,
    },
}

/// The shapes of a layer's first input and of its output.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs)]
pub struct LayerShapes {
    pub input: Shape,
    pub output: Shape,
}

/// The activations that are not polynomials.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Activation {
    Relu,
    Sigmoid,
    Tanh,
    Gelu,
    Silu,
}

impl Activation {
    /// The function's value at `x`.
    pub fn apply(self, x: f64) -> f64 {
        match self {
            Self::Relu => x.max(0.0),
            Self::Sigmoid => 1.0 / (1.0 + (-x).exp()),
            Self::Tanh => x.tanh(),
            Self::Gelu => 0.5 * x * (1.0 + libm::erf(x * std::f64::consts::FRAC_1_SQRT_2)),
            Self::Silu => x * Self::Sigmoid.apply(x),
        }
    }
}

/// Evaluates a polynomial at `x` by Horner's rule. The coefficients are in ascending degree.
pub fn evaluate_polynomial(coefficients: &[f64], x: f64) -> f64 {
    coefficients.iter().rfold(0.0, |sum, coefficient| sum * x + coefficient)
}

/// Removes the zero coefficients of the highest degrees.
pub fn trim_leading_zeros(coefficients: &[f64]) -> &[f64] {
    &coefficients[..coefficients.iter().rposition(|&c| c != 0.0).map_or(0, |degree| degree + 1)]
}

impl Layer {
    /// Whether it has a row of weights for each output channel, as a convolution and a dense layer do.
    pub fn has_weight_matrix(&self) -> bool {
        matches!(self.op, Op::Convolution { .. } | Op::Dense)
    }

    /// A layer with no weights.
    pub fn new(name: impl Into<String>, inputs: &[usize], op: Op) -> Self {
        Self { name: name.into(), inputs: inputs.into(), op, weights: Vec::new(), bias: Vec::new() }
    }

    /// The same layer with these weights.
    pub fn with_weights(self, weights: Vec<f32>, bias: Vec<f32>) -> Self {
        Self { weights, bias, ..self }
    }

    /// Returns the output shape, or the reason that the layer is invalid.
    pub(super) fn infer_output_shape(&self, inputs: &[Shape]) -> Result<Shape, String> {
        let input = match (&self.op, inputs) {
            (Op::Add, &[a, b]) if a == b => a,
            (Op::Add, &[a, b]) => return Err(format!("adds shapes {a} and {b}; make them equal")),
            (op, &[input]) if *op != Op::Add => input,
            _ => return Err(format!("has {} inputs; an addition takes 2, and other layers 1", inputs.len())),
        };
        let compute_window_shape = |channels, [rows, columns]: [WindowAxis; 2], ceil_mode| {
            let output_size = rows
                .output_length(input.height, ceil_mode)
                .zip(columns.output_length(input.width, ceil_mode));
            let (height, width) =
                output_size.ok_or(format!("has a window that does not fit its {input} input"))?;
            Ok::<_, String>(Shape { channels, height, width })
        };
        let channels = self.bias.len();
        let (output, weights_per_channel) = match self.op {
            Op::Convolution { window, groups } => {
                if groups == 0 || !input.channels.is_multiple_of(groups) || !channels.is_multiple_of(groups) {
                    return Err(format!(
                        "cannot divide {} input and {channels} output channels into {groups} groups",
                        input.channels
                    ));
                }
                let tap_count = usize::from(window[0].kernel) * usize::from(window[1].kernel);
                (compute_window_shape(channels, window, false)?, tap_count * (input.channels / groups))
            }
            Op::Dense => (Shape::flat(channels), input.element_count()),
            Op::AveragePool { window, ceil_mode, .. } => {
                (compute_window_shape(input.channels, window, ceil_mode)?, 0)
            }
            Op::Scale => (input, 1),
            Op::Flatten => (Shape::flat(input.element_count()), 0),
            Op::Polynomial { ref coefficients } if coefficients.len() > MAX_DEGREE + 1 => {
                return Err(format!("has degree {}; use at most {MAX_DEGREE}", coefficients.len() - 1));
            }
            Op::Add | Op::Polynomial { .. } | Op::Function { .. } => (input, 0),
        };
        let bias_count = if weights_per_channel == 0 { 0 } else { output.channels };
        let weight_count = bias_count.saturating_mul(weights_per_channel);
        if self.weights.len() != weight_count || channels != bias_count {
            return Err(format!(
                "has {} weights and {channels} biases, which do not fit its {input} input; \
                 expected {weight_count} and {bias_count}",
                self.weights.len()
            ));
        }
        Ok(output)
    }

    pub(super) fn is_finite(&self) -> bool {
        let coefficients =
            if let Op::Polynomial { coefficients } = &self.op { &coefficients[..] } else { &[] };
        self.weights.iter().chain(&self.bias).all(|x| x.is_finite())
            && coefficients.iter().all(|x| x.is_finite())
    }

    /// Whether [`Self::visit_affine_row`] describes the layer.
    pub fn is_affine(&self) -> bool {
        match &self.op {
            Op::Polynomial { coefficients } => trim_leading_zeros(coefficients).len() <= 2,
            op => !matches!(op, Op::Function { .. }),
        }
    }

    /// The maximum number of inputs that one output element reads.
    pub(super) fn fan_in(&self) -> usize {
        match self.op {
            Op::AveragePool { window, .. } => usize::from(window[0].kernel) * usize::from(window[1].kernel),
            _ => (self.weights.len() / self.bias.len().max(1)).max(self.inputs.len()),
        }
    }

    /// Describes output `index` of an affine layer: calls `visit_term(operand, input_index, weight)` for each term,
    /// and returns the constant.
    pub fn visit_affine_row(
        &self,
        LayerShapes { input, output }: LayerShapes,
        index: usize,
        mut visit_term: impl FnMut(usize, usize, f64),
    ) -> f64 {
        let [channel, row, column] = output.coordinates(index);
        let mut visit_window =
            |plane: usize, [rows, columns]: [WindowAxis; 2], weight: &dyn Fn(usize) -> f64| {
                for (row_tap, y) in rows.taps(row, input.height) {
                    for (column_tap, x) in columns.taps(column, input.width) {
                        let tap = row_tap * usize::from(columns.kernel) + column_tap;
                        visit_term(0, (plane * input.height + y) * input.width + x, weight(tap));
                    }
                }
            };
        let fan_in = self.fan_in();
        match self.op {
            Op::Convolution { window, groups } => {
                let plane_count = input.channels / groups;
                let first_plane = channel / (output.channels / groups) * plane_count;
                let filter = &self.weights[channel * fan_in..][..fan_in];
                for (plane, taps) in filter.chunks_exact(fan_in / plane_count).enumerate() {
                    visit_window(first_plane + plane, window, &|tap| taps[tap].into());
                }
            }
            Op::AveragePool { window, count_include_pad, .. } => {
                let count = window[0].count_taps(row, input.height, count_include_pad)
                    * window[1].count_taps(column, input.width, count_include_pad);
                visit_window(channel, window, &|_| 1.0 / count as f64);
            }
            Op::Dense => {
                let weights = self.weights[index * fan_in..][..fan_in].iter();
                weights.enumerate().for_each(|(source, &weight)| visit_term(0, source, weight.into()));
            }
            Op::Scale => visit_term(0, index, self.weights[channel].into()),
            Op::Flatten | Op::Add => {
                (0..self.inputs.len()).for_each(|operand| visit_term(operand, index, 1.0))
            }
            Op::Polynomial { ref coefficients } => {
                visit_term(0, index, coefficients.get(1).copied().unwrap_or(0.0));
                return coefficients.first().copied().unwrap_or(0.0);
            }
            Op::Function { .. } => unreachable!("not an affine layer"),
        }
        self.bias.get(channel).copied().unwrap_or(0.0).into()
    }

    /// Computes the layer's output on plaintext.
    pub(super) fn forward(&self, shapes: LayerShapes, operands: &[&[f64]]) -> Vec<f64> {
        let compute_element = |index: usize| match &self.op {
            Op::Polynomial { coefficients } => evaluate_polynomial(coefficients, operands[0][index]),
            Op::Function { function } => function.apply(operands[0][index]),
            _ => {
                let mut sum = 0.0;
                let constant = self.visit_affine_row(shapes, index, |operand, input_index, weight| {
                    sum += weight * operands[operand][input_index]
                });
                sum + constant
            }
        };
        (0..shapes.output.element_count()).map(compute_element).collect()
    }
}
