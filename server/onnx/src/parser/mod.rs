//! Converts an ONNX graph, as PyTorch's two exporters write it, to a network by symbolic evaluation.

use std::collections::HashMap;
use std::path::Path;

use prost::Message;
use veilray_model::{Layer, Network, Op, Shape};
use veilray_protocol::MAX_INPUT_SIDE;

use crate::arithmetic::convert_binary_operator;
use crate::builder::NetworkBuilder;
use crate::constant_folding::{
    ConstantOperands, MAX_GENERATED_ELEMENT_COUNT, fold_node, fold_shape, read_constant_node,
};
use crate::element_type::{ElementType, infer_output_type};
use crate::operators::convert_operator;
use crate::parse_error::{NodeError, ParseError};
use crate::proto::{self, Graph, Node};
use crate::schema::{check_node, check_opset_imports, create_unsupported_error};
use crate::tensor::{MAX_ELEMENT_COUNT, read_tensor};
use crate::value::{ScaledErf, SymbolicTensor, Value};

/// The limit on the elements of all constants together, stored or folded.
const MAX_TOTAL_ELEMENT_COUNT: usize = 4 * MAX_ELEMENT_COUNT;
/// A larger static batch size is treated as 1, so that element counts cannot overflow.
const MAX_BATCH_SIZE: usize = 1 << 16;

/// The size of an input image, in pixels.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct InputSize {
    pub height: usize,
    pub width: usize,
}

/// A network whose outputs are logits. A final sigmoid or softmax is removed, since the client applies it.
pub(crate) struct ParsedNetwork {
    pub network: Network,
    pub has_final_sigmoid: bool,
}

struct TypedValue {
    value: Value,
    element_type: ElementType,
}

/// The graph's values by name, with a limit on the memory of its constants.
struct SymbolTable<'a> {
    values: HashMap<&'a str, TypedValue>,
    element_count: usize,
    max_element_count: usize,
}

impl<'a> SymbolTable<'a> {
    /// Returns the value that `name` had, if any.
    fn insert(&mut self, name: &'a str, value: TypedValue) -> Result<Option<TypedValue>, ParseError> {
        self.element_count += value.value.as_constant().map_or(0, |constant| constant.len());
        if self.element_count > self.max_element_count {
            return Err(ParseError::TooLarge);
        }
        Ok(self.values.insert(name, value))
    }

    /// An empty name is an omitted operand.
    fn get_operands(&self, node: &Node) -> Result<Vec<Option<&TypedValue>>, ParseError> {
        let get_operand = |name: &String| match name.as_str() {
            "" => Ok(None),
            name => self.values.get(name).map(Some).ok_or(ParseError::Corrupt),
        };
        node.input.iter().map(get_operand).collect()
    }
}

/// Converts the contents of an ONNX file with a static input size. Any external data must be in `data_directory`.
pub fn parse_network(bytes: &[u8], data_directory: &Path) -> Result<Network, ParseError> {
    Ok(parse_onnx(bytes, data_directory, None)?.network)
}

pub(crate) fn parse_onnx(
    bytes: &[u8],
    data_directory: &Path,
    input_size: Option<InputSize>,
) -> Result<ParsedNetwork, ParseError> {
    let model = proto::Model::decode(bytes).map_err(|_| ParseError::Corrupt)?;
    // The operator sets come last, so a file that is truncated between fields lacks them.
    let graph = model.graph.filter(|_| !model.opset_import.is_empty()).ok_or(ParseError::Corrupt)?;
    check_opset_imports(&model.opset_import).map_err(create_graph_error)?;

    let mut symbols = read_initialisers(&graph, data_directory)?;
    // Folded constants are limited in proportion to the stored data, so that a small file cannot exhaust memory.
    symbols.max_element_count = MAX_TOTAL_ELEMENT_COUNT
        .min(4 * MAX_GENERATED_ELEMENT_COUNT + 8 * (symbols.element_count + bytes.len()));
    let inputs: Vec<_> =
        graph.input.iter().filter(|input| !symbols.values.contains_key(input.name.as_str())).collect();
    let ([input], [output]) = (&inputs[..], &graph.output[..]) else {
        return Err(create_graph_error("must take one image and return one tensor; change its forward()"));
    };
    let (mut builder, image) =
        create_builder(&input.get_dimensions().ok_or(ParseError::Corrupt)?, input_size)?;
    symbols.insert(
        &input.name,
        TypedValue { value: Value::Symbolic(image), element_type: get_input_type(input)? },
    )?;

    for node in &graph.node {
        let output_name = node.output.first().ok_or(ParseError::Corrupt)?;
        builder.node_name = if node.name.is_empty() { output_name } else { &node.name }.clone();
        let operands = symbols.get_operands(node)?;
        let value =
            evaluate_typed_node(&mut builder, node, &operands, *output_name == output.name, data_directory)
                .map_err(|error| error.into_parse_error(&builder.node_name, &node.op_type))?;
        if symbols.insert(output_name, value)?.is_some() {
            return Err(ParseError::Corrupt);
        }
    }

    let Some(TypedValue { value: Value::Symbolic(output), .. }) = symbols.values.get(output.name.as_str())
    else {
        return Err(create_graph_error("returns nothing that depends on the image"));
    };
    let sigmoid_input = builder.find_sigmoid_input(output);
    let logits_index = match sigmoid_input {
        Some(value_index) => value_index,
        None => builder
            .materialise_tensor(output)
            .map_err(|error| error.into_parse_error(&builder.node_name, ""))?,
    };
    let network = builder.network.extract_subnetwork(logits_index);
    Ok(ParsedNetwork { network, has_final_sigmoid: sigmoid_input.is_some() })
}

fn create_graph_error(reason: impl Into<String>) -> ParseError {
    ParseError::UnsupportedGraph { reason: reason.into() }
}

fn read_initialisers<'a>(graph: &'a Graph, data_directory: &Path) -> Result<SymbolTable<'a>, ParseError> {
    let mut symbols =
        SymbolTable { values: HashMap::new(), element_count: 0, max_element_count: MAX_TOTAL_ELEMENT_COUNT };
    for tensor in &graph.initializer {
        let wrap_error = |reason| ParseError::InvalidTensor { name: tensor.name.clone(), reason };
        let element_type = ElementType::from_code(tensor.data_type.into()).map_err(wrap_error)?;
        let value = Value::Constant(read_tensor(tensor, data_directory).map_err(wrap_error)?);
        symbols.insert(&tensor.name, TypedValue { value, element_type })?;
    }
    Ok(symbols)
}

fn get_input_type(input: &proto::ValueInfo) -> Result<ElementType, ParseError> {
    let code = input.get_tensor_type().ok_or(ParseError::Corrupt)?.elem_type;
    ElementType::from_code(code.into()).ok().filter(|element_type| element_type.is_float()).ok_or_else(|| {
        create_graph_error(format!(
            "takes an input of ONNX element type {code}; export it with a float32 example input"
        ))
    })
}

/// The image's shape, from the `dimensions` of a batch of images or of flattened images. A dynamic one is `None`.
fn infer_input_shape(
    dimensions: &[Option<usize>],
    input_size: Option<InputSize>,
) -> Result<Shape, ParseError> {
    let shape = match *dimensions {
        [_, Some(channels), height, width] => {
            let static_size = height.zip(width).map(|(height, width)| InputSize { height, width });
            let InputSize { height, width } =
                static_size.or(input_size).ok_or(ParseError::MissingInputSize)?;
            if let Some(requested) = input_size.filter(|&requested| requested != InputSize { height, width })
            {
                return Err(ParseError::InputSizeMismatch {
                    height: requested.height,
                    width: requested.width,
                });
            }
            Shape { channels, height, width }
        }
        [_, Some(length)] => {
            let InputSize { height, width } = input_size.ok_or(ParseError::MissingInputSize)?;
            let shape = Shape { channels: length / height.saturating_mul(width).max(1), height, width };
            if shape.element_count() != length {
                return Err(ParseError::InputSizeMismatch { height, width });
            }
            shape
        }
        _ => return Err(create_graph_error("must take images as batch x channels x height x width")),
    };
    let has_valid_sides = [shape.height, shape.width].iter().all(|side| (1..=MAX_INPUT_SIDE).contains(side));
    if !matches!(shape.channels, 1 | 3) || !has_valid_sides {
        return Err(create_graph_error(format!(
            "takes {shape}, and an input is 1 or 3 channels of up to {MAX_INPUT_SIDE}x{MAX_INPUT_SIDE}"
        )));
    }
    Ok(shape)
}

/// Returns a builder for a graph whose input has `dimensions`, and that input.
fn create_builder(
    dimensions: &[Option<usize>],
    input_size: Option<InputSize>,
) -> Result<(NetworkBuilder, SymbolicTensor), ParseError> {
    let shape = infer_input_shape(dimensions, input_size)?;
    let batch_size = dimensions[0].filter(|&size| size <= MAX_BATCH_SIZE).unwrap_or(1);
    let mut builder = NetworkBuilder { network: Network::new(shape), node_name: "flatten".into() };
    let image = if dimensions.len() == 2 {
        let value_index = builder.network.push(Layer::new("flatten", &[0], Op::Flatten))?;
        SymbolicTensor::new(value_index, vec![batch_size, shape.element_count()])
    } else {
        SymbolicTensor::new(0, vec![batch_size, shape.channels, shape.height, shape.width])
    };
    Ok((builder, image))
}

/// Validates and evaluates a node. Evaluation is in `f64`, so a computed constant is then rounded to its element type,
/// as a runtime would round it.
fn evaluate_typed_node(
    builder: &mut NetworkBuilder,
    node: &Node,
    operands: &[Option<&TypedValue>],
    is_graph_output: bool,
    data_directory: &Path,
) -> Result<TypedValue, NodeError> {
    check_node(node)?;
    let operand_types: Vec<_> =
        operands.iter().map(|operand| operand.map(|operand| operand.element_type)).collect();
    let operand_values: Vec<_> =
        operands.iter().map(|operand| operand.map(|operand| &operand.value)).collect();
    let element_type = infer_output_type(node, &operand_types)?;
    // Operators that only move elements are exempt, because exporters pass `i64::MAX` through them to `Slice`.
    let computes_elements = match node.op_type.as_str() {
        "Add" | "Sub" | "Mul" | "Div" | "Pow" | "Neg" | "Sqrt" => true,
        "Cast" | "CastLike" => operand_types[0] != Some(element_type),
        _ => false,
    };
    let value = match evaluate_node(builder, node, &operand_values, is_graph_output, data_directory)? {
        Value::Constant(constant) if computes_elements => {
            for operand in operands.iter().flatten() {
                if let TypedValue { value: Value::Constant(integers), element_type: ElementType::Int64 } =
                    operand
                {
                    // An operand of 2^53 or more lost its low bits when it was read.
                    ElementType::Int64.convert_constant(integers)?;
                }
            }
            Value::Constant(element_type.convert_constant(&constant)?)
        }
        Value::Symbolic(_) | Value::Erf(_) if !element_type.is_float() => {
            return Err(format!(
                "converts a value that depends on the image to {element_type}, which is not a polynomial; \
                 keep it in floating point"
            )
            .into());
        }
        value => value,
    };
    Ok(TypedValue { value, element_type })
}

fn evaluate_node(
    builder: &mut NetworkBuilder,
    node: &Node,
    operands: &[Option<&Value>],
    is_graph_output: bool,
    data_directory: &Path,
) -> Result<Value, NodeError> {
    let constants =
        ConstantOperands(operands.iter().map(|operand| operand.and_then(Value::as_constant)).collect());
    let symbolic_count = operands.iter().flatten().filter(|operand| operand.as_constant().is_none()).count();
    let operator = node.op_type.as_str();
    Ok(match (operator, operands) {
        ("Constant", _) => Value::Constant(read_constant_node(node, data_directory)?),
        ("Shape", [Some(input)]) => Value::Constant(fold_shape(node, input.get_dimensions())),
        ("Cast" | "CastLike", [Some(input), ..]) => (*input).clone(),
        _ if symbolic_count == 0 => Value::Constant(fold_node(node, &constants)?),
        ("Add" | "Sub" | "Mul" | "Div" | "Pow", [Some(left), Some(right)]) => {
            convert_binary_operator(builder, operator, left, right)?
        }
        ("Erf", [Some(Value::Symbolic(input))]) => {
            Value::Erf(ScaledErf { argument: input.clone(), gain: 1.0, offset: 0.0 })
        }
        ("Softmax" | "LogSoftmax", [Some(Value::Symbolic(logits))])
            if is_graph_output
                && logits.dimensions.len() == 2
                && matches!(node.get_int("axis", 1), 1 | -1) =>
        {
            if builder.find_sigmoid_input(logits).is_some() {
                return Err("follows a sigmoid, and the client applies only one of them; remove one".into());
            }
            Value::Symbolic(logits.clone())
        }
        (_, [Some(Value::Symbolic(input)), ..]) if symbolic_count == 1 => {
            Value::Symbolic(convert_operator(builder, node, input, &constants)?)
        }
        _ => return Err(create_unsupported_error(operator)),
    })
}

#[cfg(test)]
mod semantics_tests;
#[cfg(test)]
mod tests;
