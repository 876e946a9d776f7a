//! The domains, operator sets, operands and attributes whose semantics the importer implements.

use std::ops::RangeInclusive;

use crate::parse_error::NodeError;
use crate::proto::{Node, OperatorSet};

/// Version 7 introduced NumPy broadcasting. A later version than the last may redefine an operator.
const OPSET_VERSIONS: RangeInclusive<i64> = 7..=28;

pub const UNSUPPORTED_OPERATOR: &str = "is not supported; use convolutions, dense layers, average pooling, batch norm, additions and polynomials";

// The values of `AttributeProto.AttributeType`.
const UNDEFINED: i32 = 0;
const FLOAT: i32 = 1;
const INT: i32 = 2;
const STRING: i32 = 3;
const TENSOR: i32 = 4;
const FLOATS: i32 = 6;
const INTS: i32 = 7;

fn is_standard_domain(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

/// Requires the standard operator set, in a supported version.
pub fn check_opset_imports(imports: &[OperatorSet]) -> Result<(), String> {
    let mut standard_imports = imports.iter().filter(|import| is_standard_domain(&import.domain)).peekable();
    standard_imports.peek().ok_or("does not import the standard operator set, ai.onnx")?;
    match standard_imports.find(|import| !OPSET_VERSIONS.contains(&import.version)) {
        Some(import) => Err(format!(
            "uses operator set {}; export it with an opset_version from {} to {}",
            import.version,
            OPSET_VERSIONS.start(),
            OPSET_VERSIONS.end()
        )),
        None => Ok(()),
    }
}

/// Rejects a node with anything that the importer would otherwise ignore.
pub fn check_node(node: &Node) -> Result<(), NodeError> {
    if !is_standard_domain(&node.domain) {
        return Err(format!(
            "is from the domain {:?}; only standard ONNX operators are supported, so inline it",
            node.domain
        )
        .into());
    }
    let operand_counts =
        get_operand_counts(&node.op_type).ok_or_else(|| create_unsupported_error(&node.op_type))?;
    if !operand_counts.contains(&node.input.len()) {
        return Err(format!("has {} operands; expected {operand_counts:?}", node.input.len()).into());
    }
    for (index, attribute) in node.attribute.iter().enumerate() {
        let name = &attribute.name;
        let expected_type = get_attribute_type(&node.op_type, name)
            .ok_or(format!("has the attribute {name:?}, which is not supported"))?;
        if ![UNDEFINED, expected_type].contains(&attribute.r#type) {
            return Err(format!(
                "has the attribute {name:?} with type {}; expected {expected_type}",
                attribute.r#type
            )
            .into());
        }
        if node.attribute[..index].iter().any(|earlier| earlier.name == *name) {
            return Err(format!("has the attribute {name:?} twice").into());
        }
    }
    Ok(())
}

/// The error for an operator, or a use of one, that cannot be imported. It suggests an alternative.
pub fn create_unsupported_error(operator: &str) -> NodeError {
    NodeError::from(match operator {
        "LeakyRelu" | "PRelu" | "Elu" | "Selu" | "Clip" | "HardSwish" | "HardSigmoid" | "Softplus"
        | "Mish" => {
            return NodeError::UnsupportedActivation;
        }
        "MaxPool" | "GlobalMaxPool" | "ReduceMax" => {
            "compares values, which encrypted data does not allow; retrain with average pooling"
        }
        "BatchNormalization" | "Dropout" => {
            "was exported in training mode; call .eval() on the network before export"
        }
        "LayerNormalization" | "InstanceNormalization" | "GroupNormalization" => {
            "divides by a value that depends on the image; retrain with batch norm"
        }
        "Softmax" | "LogSoftmax" => {
            "can only be the last layer, over the classes, with no indexing after it; remove it"
        }
        _ => UNSUPPORTED_OPERATOR,
    })
}

/// `None` for an unsupported operator.
fn get_operand_counts(operator: &str) -> Option<RangeInclusive<usize>> {
    Some(match operator {
        "Constant" => 0..=0,
        "AveragePool" | "Cast" | "ConstantOfShape" | "Erf" | "Flatten" | "Gelu" | "GlobalAveragePool"
        | "Identity" | "LogSoftmax" | "Neg" | "Relu" | "Shape" | "Sigmoid" | "Softmax" | "Sqrt" | "Swish"
        | "Tanh" | "Transpose" => 1..=1,
        "Add" | "CastLike" | "Div" | "Expand" | "Gather" | "MatMul" | "Mul" | "Pow" | "Reshape" | "Sub" => {
            2..=2
        }
        "ReduceMean" | "ReduceSum" | "Squeeze" | "Unsqueeze" => 1..=2,
        "Dropout" => 1..=3,
        "Pad" => 1..=4,
        "Conv" | "Gemm" => 2..=3,
        "Slice" => 3..=5,
        "BatchNormalization" => 5..=5,
        "Concat" => 1..=usize::MAX,
        _ => return None,
    })
}

/// `None` unless the importer implements the attribute, or it has no effect on inference in the supported types.
fn get_attribute_type(operator: &str, attribute: &str) -> Option<i32> {
    Some(match (operator, attribute) {
        ("AveragePool" | "Conv", "dilations" | "kernel_shape" | "pads" | "strides")
        | ("Constant", "value_ints")
        | ("Pad", "pads")
        | ("ReduceMean" | "ReduceSum" | "Squeeze" | "Unsqueeze", "axes")
        | ("Transpose", "perm") => INTS,
        ("AveragePool", "ceil_mode" | "count_include_pad")
        | ("BatchNormalization", "spatial" | "training_mode")
        | ("Cast", "to")
        | ("Cast" | "CastLike", "saturate")
        | ("Concat" | "Flatten" | "Gather" | "LogSoftmax" | "Softmax", "axis")
        | ("Constant", "value_int")
        | ("Conv", "group")
        | ("Dropout", "seed")
        | ("Gemm", "transA" | "transB")
        | ("ReduceMean" | "ReduceSum", "keepdims" | "noop_with_empty_axes")
        | ("Reshape", "allowzero")
        | ("Shape", "start" | "end") => INT,
        ("BatchNormalization", "epsilon" | "momentum")
        | ("Constant", "value_float")
        | ("Dropout", "ratio")
        | ("Gemm", "alpha" | "beta")
        | ("Pad", "value")
        | ("Swish", "alpha") => FLOAT,
        ("AveragePool" | "Conv", "auto_pad")
        | ("Cast" | "CastLike", "round_mode")
        | ("Gelu", "approximate")
        | ("Pad", "mode") => STRING,
        ("Constant" | "ConstantOfShape", "value") => TENSOR,
        ("Constant", "value_floats") => FLOATS,
        _ => return None,
    })
}
