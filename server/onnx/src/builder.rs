//! Builds a network from symbolic tensors. Element-wise arithmetic is deferred, so that a polynomial that spans many
//! nodes becomes one layer.
//!
//! For example, the nodes `Mul(x, x)`, `Mul(_, 0.125)` and `Add(_, x)` give the coefficients `[0, 0, 1]`,
//! `[0, 0, 0.125]` and `[0, 1, 0.125]`. A layer is added for the last alone, when a convolution reads it.

use veilray_model::{Activation, Layer, MAX_DEGREE, Network, Op, Shape};

use crate::parse_error::NodeError;
use crate::value::SymbolicTensor;

pub struct NetworkBuilder {
    pub network: Network,
    /// The name of the node that is being converted.
    pub node_name: String,
}

impl NetworkBuilder {
    /// Returns the index of the network's value that equals `tensor`, and adds a polynomial layer if there is none.
    pub fn materialise_tensor(&mut self, tensor: &SymbolicTensor) -> Result<usize, NodeError> {
        if tensor.is_identity() {
            return Ok(tensor.value_index);
        }
        let op = Op::Polynomial { coefficients: tensor.coefficients.clone() };
        let layer = Layer::new(&tensor.node_name, &[tensor.value_index], op);
        let is_equivalent = |other: &Layer| other.inputs == layer.inputs && other.op == layer.op;
        match self.network.layers().iter().position(is_equivalent) {
            Some(layer_index) => Ok(layer_index + 1),
            None => self.network.push(layer).map_err(NodeError::InvalidLayer),
        }
    }

    /// Adds a layer, and returns its output, which has the rank of the first operand.
    pub fn push_weighted_layer(
        &mut self,
        op: Op,
        operands: &[&SymbolicTensor],
        weights: Vec<f32>,
        bias: Vec<f32>,
    ) -> Result<SymbolicTensor, NodeError> {
        let inputs =
            operands.iter().map(|operand| self.materialise_tensor(operand)).collect::<Result<Vec<_>, _>>()?;
        let changes_shape = matches!(op, Op::Convolution { .. } | Op::AveragePool { .. } | Op::Dense);
        let layer = Layer::new(&self.node_name, &inputs, op).with_weights(weights, bias);
        let value_index = self.network.push(layer).map_err(NodeError::InvalidLayer)?;
        let mut dimensions = operands[0].dimensions.clone();
        if changes_shape {
            for (size, extent) in
                dimensions.iter_mut().skip(1).zip(self.network.shapes()[value_index].extents())
            {
                *size = extent;
            }
        }
        Ok(SymbolicTensor::new(value_index, dimensions))
    }

    /// Adds a layer that has no weights.
    pub fn push_layer(&mut self, op: Op, operands: &[&SymbolicTensor]) -> Result<SymbolicTensor, NodeError> {
        self.push_weighted_layer(op, operands, Vec::new(), Vec::new())
    }

    pub fn push_activation(
        &mut self,
        function: Activation,
        input: &SymbolicTensor,
    ) -> Result<SymbolicTensor, NodeError> {
        self.push_layer(Op::Function { function }, &[input])
    }

    pub fn get_shape(&self, tensor: &SymbolicTensor) -> Shape {
        self.network.shapes()[tensor.value_index]
    }

    /// Returns `gain * tensor + offset`.
    pub fn apply_affine(&self, tensor: &SymbolicTensor, gain: f64, offset: f64) -> SymbolicTensor {
        let mut coefficients: Vec<_> =
            tensor.coefficients.iter().map(|coefficient| coefficient * gain).collect();
        coefficients[0] += offset;
        tensor.with_coefficients(coefficients, &self.node_name)
    }

    pub fn add_tensors(
        &mut self,
        left: &SymbolicTensor,
        right: &SymbolicTensor,
    ) -> Result<SymbolicTensor, NodeError> {
        if left.dimensions != right.dimensions {
            return Err(format!(
                "adds tensors of the shapes {:?} and {:?}; make them equal",
                left.dimensions, right.dimensions
            )
            .into());
        }
        if left.value_index != right.value_index {
            return self.push_layer(Op::Add, &[left, right]);
        }
        let term_count = left.coefficients.len().max(right.coefficients.len());
        let add_terms =
            |power| [left, right].iter().filter_map(|tensor| tensor.coefficients.get(power)).sum();
        Ok(left.with_coefficients((0..term_count).map(add_terms).collect(), &self.node_name))
    }

    /// Multiplies two polynomials in the same value, or converts `x * sigmoid(x)` to a SiLU.
    pub fn multiply_tensors(
        &mut self,
        left: &SymbolicTensor,
        right: &SymbolicTensor,
    ) -> Result<SymbolicTensor, NodeError> {
        for (input, gate) in [(left, right), (right, left)] {
            if let Some(sigmoid_input) = self.find_sigmoid_input(gate)
                && input.dimensions == gate.dimensions
                && self.materialise_tensor(input)? == sigmoid_input
            {
                return self.push_activation(Activation::Silu, input);
            }
        }
        if left.value_index != right.value_index || left.dimensions != right.dimensions {
            return Err("multiplies two different tensors; only polynomials in one tensor, with scalar \
                        coefficients, can run on encrypted data"
                .into());
        }
        let degree = left.coefficients.len() + right.coefficients.len() - 2;
        if degree > MAX_DEGREE {
            return Err(format!("makes a polynomial of degree {degree}; the limit is {MAX_DEGREE}").into());
        }
        let mut product = vec![0.0; degree + 1];
        for (left_power, left_coefficient) in left.coefficients.iter().enumerate() {
            for (right_power, right_coefficient) in right.coefficients.iter().enumerate() {
                product[left_power + right_power] += left_coefficient * right_coefficient;
            }
        }
        Ok(left.with_coefficients(product, &self.node_name))
    }

    /// If `tensor` is the output of a sigmoid, the index of that sigmoid's input.
    pub fn find_sigmoid_input(&self, tensor: &SymbolicTensor) -> Option<usize> {
        let layer = &self.network.layers()[tensor.value_index.checked_sub(1)?];
        let is_sigmoid = layer.op == Op::Function { function: Activation::Sigmoid };
        (is_sigmoid && tensor.is_identity()).then(|| layer.inputs[0])
    }
}
