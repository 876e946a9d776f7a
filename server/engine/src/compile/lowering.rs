//! Lowers layers to *stages*, each of which is one affine map followed by one activation.
//!
//! Consecutive convolutions, pools, batch norms, additions and dense layers are fused into sparse matrices, so that
//! they consume one level together. Zero weights keep their entries: a plan reveals the structure, not the values.

use std::collections::{BTreeMap, BTreeSet};

use veilray_model::{LayerShapes, Network, Op, Shape, trim_leading_zeros};

use super::activation::Polynomial;
use super::error::CompileError;
use crate::limits::MAX_PRODUCT_COUNT;

/// The maximum number of multiplications spent on fusing one layer.
const MAX_FUSION_MULTIPLICATIONS: usize = 16 * MAX_PRODUCT_COUNT;
/// Replaces a magnitude of zero, which would give an infinite scale.
const MIN_MAGNITUDE: f64 = 1e-6;

/// What a stage reads.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Source {
    Input,
    Stage(usize),
}

/// A matrix in compressed sparse row form.
#[derive(Clone, Default)]
pub(crate) struct SparseMatrix {
    row_ends: Vec<usize>,
    entries: Vec<(u32, f32)>,
    /// The mean squared row norm, by which the matrix multiplies the variance of independent noise.
    pub noise_gain: f64,
}

impl SparseMatrix {
    fn diagonal(length: usize, weight: f64) -> Self {
        Self {
            row_ends: (1..=length).collect(),
            entries: (0..length as u32).map(|i| (i, weight as f32)).collect(),
            noise_gain: weight.powi(2),
        }
    }

    pub fn entry_count(&self) -> usize {
        self.entries.len()
    }

    /// The columns and weights of one row.
    pub fn row(&self, row: usize) -> &[(u32, f32)] {
        &self.entries[row.checked_sub(1).map_or(0, |previous| self.row_ends[previous])..self.row_ends[row]]
    }
}

/// One matrix of an affine map, and the geometry of the source that it reads.
#[derive(Clone)]
pub(crate) struct LinearTerm {
    pub grid: Shape,
    pub matrix: SparseMatrix,
}

/// `bias + sum(matrix * source)`.
#[derive(Clone)]
pub(crate) struct AffineMap {
    /// The shape of the rows as an image. Flattening preserves it, because layouts depend on which rows are adjacent.
    pub grid: Shape,
    pub terms: BTreeMap<Source, LinearTerm>,
    pub bias: Vec<f64>,
    /// The numbers of the fused layers.
    pub layers: BTreeSet<usize>,
}

/// An affine map and the activation after it. Only the last stage has none.
pub(crate) struct Stage {
    /// The network's value that the stage ends on.
    pub value: usize,
    /// The network's value that the affine map produces.
    pub affine_value: usize,
    pub affine: AffineMap,
    /// The typical magnitude of the affine map's output.
    pub magnitude: f64,
    pub activation: Option<Polynomial>,
}

/// Lowers the layers that the network's output depends on.
pub(crate) fn lower_network(network: &Network, magnitudes: &[f64]) -> Result<Vec<Stage>, CompileError> {
    let output = network.layers().len();
    let magnitude = |value: usize| magnitudes[value].max(MIN_MAGNITUDE);
    let is_live = network.find_live_values(output);
    let live_layers =
        || (1..=output).filter(|&value| is_live[value]).map(|value| (value, &network.layers()[value - 1]));
    let mut stages = Vec::new();
    let mut pending =
        BTreeMap::from([(0, AffineMap::from_source(Source::Input, network.shapes()[0], 1.0, 0.0))]);
    for (value, layer) in live_layers() {
        let operand = layer.inputs[0];
        let affine = match &layer.op {
            _ if layer.is_affine() => fuse_layer(network, value, &pending),
            &Op::Function { function } => {
                return Err(CompileError::NotPolynomial {
                    layer: network.describe_layer(value),
                    activation: function,
                });
            }
            Op::Polynomial { coefficients } => {
                let activation =
                    Polynomial::new(trim_leading_zeros(coefficients), magnitude(operand), magnitude(value));
                let source = Source::Stage(stages.len());
                let result = AffineMap::from_source(
                    source,
                    pending[&operand].grid,
                    activation.gain,
                    activation.offset,
                );
                let affine = pending[&operand].clone();
                stages.push(Stage {
                    value,
                    affine_value: operand,
                    affine,
                    magnitude: magnitude(operand),
                    activation: Some(activation),
                });
                Some(result)
            }
            _ => unreachable!("the other layers are affine"),
        };
        let affine = affine.ok_or_else(|| CompileError::TooLarge { layer: network.describe_layer(value) })?;
        if affine.terms.values().all(|term| term.matrix.entries.is_empty()) {
            return Err(CompileError::EmptyReceptiveField {
                layer: network.describe_layer(value),
                input: network.shapes()[operand],
            });
        }
        pending.insert(value, affine);
        let is_read_later = |pending_value: usize| {
            live_layers().any(|(later, layer)| later > value && layer.inputs.contains(&pending_value))
        };
        pending.retain(|&pending_value, _| pending_value == value || is_read_later(pending_value));
    }
    let mut affine = pending.remove(&output).expect("the last value is kept");
    affine.grid = Shape::flat(affine.bias.len());
    stages.push(Stage {
        value: output,
        affine_value: output,
        affine,
        magnitude: magnitude(output),
        activation: None,
    });
    Ok(stages)
}

impl AffineMap {
    /// `gain * source + offset`.
    fn from_source(source: Source, grid: Shape, gain: f64, offset: f64) -> Self {
        let term = LinearTerm { grid, matrix: SparseMatrix::diagonal(grid.element_count(), gain) };
        Self {
            grid,
            terms: BTreeMap::from([(source, term)]),
            bias: vec![offset; grid.element_count()],
            layers: BTreeSet::new(),
        }
    }
}

/// Fuses the affine layer that produces `value` with its pending operands. Returns `None` if the result is too large.
fn fuse_layer(network: &Network, value: usize, pending: &BTreeMap<usize, AffineMap>) -> Option<AffineMap> {
    let layer = &network.layers()[value - 1];
    let shapes = LayerShapes { input: network.shapes()[layer.inputs[0]], output: network.shapes()[value] };
    let operands: Vec<_> = layer.inputs.iter().map(|input| &pending[input]).collect();
    let rows = 0..shapes.output.element_count();
    let sources: BTreeSet<_> = operands.iter().flat_map(|operand| operand.terms.keys().copied()).collect();
    let mut terms = BTreeMap::new();
    let mut entry_count = 0;
    let mut multiplication_count = 0;
    for source in sources {
        let parts: Vec<_> = operands.iter().map(|operand| operand.terms.get(&source)).collect();
        let grid = parts.iter().flatten().next()?.grid;
        let mut matrix = SparseMatrix::default();
        let mut sums = vec![None; grid.element_count()];
        let mut touched_columns = Vec::new();
        for row in rows.clone() {
            layer.visit_affine_row(shapes, row, |operand, index, weight| {
                for &(column, operand_weight) in parts[operand].map_or(&[][..], |part| part.matrix.row(index))
                {
                    let sum = sums[column as usize].get_or_insert_with(|| {
                        touched_columns.push(column);
                        0.0
                    });
                    *sum += weight * f64::from(operand_weight);
                    multiplication_count += 1;
                }
            });
            entry_count += touched_columns.len();
            if entry_count > MAX_PRODUCT_COUNT || multiplication_count > MAX_FUSION_MULTIPLICATIONS {
                return None;
            }
            let take = |column: u32| (column, sums[column as usize].take().unwrap_or(0.0) as f32);
            matrix.entries.extend(touched_columns.drain(..).map(take));
            matrix.row_ends.push(matrix.entries.len());
        }
        let squares = matrix.entries.iter().map(|&(_, weight)| f64::from(weight).powi(2));
        matrix.noise_gain = squares.sum::<f64>() / rows.len() as f64;
        terms.insert(source, LinearTerm { grid, matrix });
    }
    let bias = rows.map(|row| {
        let mut sum = 0.0;
        let constant = layer.visit_affine_row(shapes, row, |operand, index, weight| {
            sum += weight * operands[operand].bias[index]
        });
        sum + constant
    });
    let layers = operands.iter().flat_map(|operand| operand.layers.iter().copied()).chain([value]).collect();
    let changes_grid = matches!(layer.op, Op::Convolution { .. } | Op::AveragePool { .. } | Op::Dense);
    Some(AffineMap {
        grid: if changes_grid { shapes.output } else { operands[0].grid },
        terms,
        bias: bias.collect(),
        layers,
    })
}

#[cfg(test)]
mod tests {
    use veilray_model::{Activation, WindowAxis};

    use super::*;
    use crate::test_networks::{NetworkBuilder, QUADRATIC};

    fn lower_with_unit_magnitudes(builder: &NetworkBuilder) -> Result<Vec<Stage>, CompileError> {
        lower_network(&builder.network, &vec![1.0; builder.network.shapes().len()])
    }

    #[test]
    fn fused_layers_match_the_plaintext_forward_pass() {
        let pool = Op::AveragePool {
            window: [WindowAxis::new(2, 2, 0); 2],
            count_include_pad: true,
            ceil_mode: true,
        };
        let builder = NetworkBuilder::new(7)
            .add_convolution(3, WindowAxis::new(3, 1, 1))
            .add_layer(pool, &[1])
            .add_dense(5);
        let stages = lower_with_unit_magnitudes(&builder).unwrap();
        assert_eq!(stages.len(), 1);
        let AffineMap { terms, bias, .. } = &stages[0].affine;
        let input = &builder.inputs[0];
        for (row, expected) in builder.network.forward(input).into_iter().enumerate() {
            let entries = terms[&Source::Input].matrix.row(row).iter();
            let product: f64 =
                entries.map(|&(column, weight)| f64::from(weight * input[column as usize])).sum();
            assert!((product + bias[row] - expected).abs() < 1e-5, "row {row}");
        }
    }

    #[test]
    fn each_activation_ends_a_stage() {
        let builder =
            NetworkBuilder::new(2).add_dense(4).add_dense(4).add_activation(&QUADRATIC).add_dense(2);
        let stages = lower_with_unit_magnitudes(&builder).unwrap();
        assert_eq!(stages.iter().map(|stage| stage.value).collect::<Vec<_>>(), [3, 4]);
    }

    #[test]
    fn next_stage_absorbs_the_leading_coefficient_and_the_constant() {
        let stages =
            lower_with_unit_magnitudes(&NetworkBuilder::new(1).add_activation(&[3.0, 1.0, 0.25])).unwrap();
        assert_eq!(stages[1].affine.terms[&Source::Stage(0)].matrix.row(0), [(0, 0.25)]);
        assert_eq!(stages[1].affine.bias, [3.0]);
    }

    #[test]
    fn residual_connection_gives_one_term_per_source() {
        let stages = lower_with_unit_magnitudes(
            &NetworkBuilder::new(2).add_activation(&QUADRATIC).add_layer(Op::Add, &[0, 1]),
        )
        .unwrap();
        assert!(stages[1].affine.terms.keys().eq(&[Source::Input, Source::Stage(0)]));
    }

    #[test]
    fn layers_that_the_output_does_not_read_are_skipped() {
        let relu = Op::Function { function: Activation::Relu };
        let stages = lower_with_unit_magnitudes(
            &NetworkBuilder::new(2).add_layer(relu, &[0]).add_layer(Op::Flatten, &[0]),
        )
        .unwrap();
        assert_eq!(stages[0].affine.layers, BTreeSet::from([2]));
    }
}
