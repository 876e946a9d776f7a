//! Element types: which one a node produces, and how that type rounds and bounds a folded constant.

use std::fmt;

use ndarray::{ArcArray, IxDyn};

use crate::proto::Node;

/// Constants are stored as `f64`, which represents every integer below this exactly.
const EXACT_INTEGER_LIMIT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

/// The supported values of `TensorProto.DataType`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ElementType {
    Float32,
    Float64,
    Int32,
    Int64,
    Bool,
}

impl ElementType {
    pub fn from_code(code: i64) -> Result<Self, String> {
        match code {
            1 => Ok(Self::Float32),
            6 => Ok(Self::Int32),
            7 => Ok(Self::Int64),
            9 => Ok(Self::Bool),
            11 => Ok(Self::Float64),
            _ => Err(format!(
                "has ONNX element type {code}, which is not float32, float64, int32, int64 or bool; \
                 call .float() on the network before export"
            )),
        }
    }

    pub fn get_byte_count(self) -> usize {
        match self {
            Self::Bool => 1,
            Self::Float32 | Self::Int32 => 4,
            Self::Float64 | Self::Int64 => 8,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::Float32 | Self::Float64)
    }

    /// Rounds `value` to this type. Integers truncate toward zero, as `Cast` and integer `Div` do.
    fn convert_value(self, value: f64) -> Result<f64, String> {
        let integer = value.trunc();
        match self {
            Self::Float32 => Ok((value as f32).into()),
            Self::Float64 => Ok(value),
            Self::Bool => Ok((value != 0.0).into()),
            Self::Int32 if (f64::from(i32::MIN)..=f64::from(i32::MAX)).contains(&integer) => {
                Ok(integer + 0.0)
            }
            Self::Int64 if integer.abs() < EXACT_INTEGER_LIMIT => Ok(integer + 0.0),
            _ => Err(format!("uses the value {value}, which is outside the supported range of {self}")),
        }
    }

    /// Rounds each element to this type, or rejects one that overflows it.
    pub fn convert_constant(self, constant: &ArcArray<f64, IxDyn>) -> Result<ArcArray<f64, IxDyn>, String> {
        let values = constant.iter().map(|&value| self.convert_value(value)).collect::<Result<_, _>>()?;
        Ok(ArcArray::from_shape_vec(constant.raw_dim(), values).expect("the element count is unchanged"))
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// The element type of the node's first output. `operand_types` has `None` for an omitted operand.
pub fn infer_output_type(node: &Node, operand_types: &[Option<ElementType>]) -> Result<ElementType, String> {
    let get_operand_type =
        |index: usize| operand_types.get(index).copied().flatten().ok_or(format!("lacks operand {index}"));
    match node.op_type.as_str() {
        "Constant" | "ConstantOfShape" => match node.attribute.first() {
            Some(value) if let Some(tensor) = &value.t => ElementType::from_code(tensor.data_type.into()),
            Some(value) if value.name.starts_with("value_int") => Ok(ElementType::Int64),
            _ => Ok(ElementType::Float32),
        },
        "Shape" => Ok(ElementType::Int64),
        "Cast" => ElementType::from_code(node.get_int("to", 0)),
        "CastLike" => get_operand_type(1),
        "Add" | "Sub" | "Mul" | "Div" | "Concat" | "Conv" | "Gemm" | "MatMul" => {
            let expected = get_operand_type(0)?;
            match operand_types.iter().flatten().find(|&&actual| actual != expected) {
                Some(actual) => Err(format!("mixes operands of {expected} and {actual}; cast one of them")),
                None => Ok(expected),
            }
        }
        _ => get_operand_type(0),
    }
}
