//! The values of an ONNX graph during symbolic evaluation.

use crate::tensor::Constant;

/// The coefficients of the polynomial `x`.
const IDENTITY_COEFFICIENTS: [f64; 2] = [0.0, 1.0];

#[derive(Clone)]
pub enum Value {
    Constant(Constant),
    Symbolic(SymbolicTensor),
    Erf(ScaledErf),
}

/// A tensor that depends on the image: an element-wise polynomial in one of the network's values.
#[derive(Clone, PartialEq)]
pub struct SymbolicTensor {
    /// The polynomial's variable: 0 is the network's input, and `n` is the output of its `n`th layer.
    pub value_index: usize,
    /// In ascending order of power.
    pub coefficients: Vec<f64>,
    /// The ONNX shape, with the batch axis first.
    pub dimensions: Vec<usize>,
    /// The name of the last node that changed the polynomial.
    pub node_name: String,
}

/// `gain * erf(argument) + offset`, which is part of a GELU before operator set 20.
#[derive(Clone)]
pub struct ScaledErf {
    pub argument: SymbolicTensor,
    pub gain: f64,
    pub offset: f64,
}

impl Value {
    pub fn as_constant(&self) -> Option<&Constant> {
        if let Self::Constant(constant) = self { Some(constant) } else { None }
    }

    pub fn get_dimensions(&self) -> &[usize] {
        match self {
            Self::Constant(constant) => constant.shape(),
            Self::Symbolic(tensor) | Self::Erf(ScaledErf { argument: tensor, .. }) => &tensor.dimensions,
        }
    }
}

impl SymbolicTensor {
    /// The network's value itself.
    pub fn new(value_index: usize, dimensions: Vec<usize>) -> Self {
        Self { value_index, coefficients: IDENTITY_COEFFICIENTS.into(), dimensions, node_name: String::new() }
    }

    pub fn is_identity(&self) -> bool {
        self.coefficients == IDENTITY_COEFFICIENTS
    }

    pub fn with_coefficients(&self, coefficients: Vec<f64>, node_name: &str) -> Self {
        Self { coefficients, node_name: node_name.into(), ..self.clone() }
    }
}
