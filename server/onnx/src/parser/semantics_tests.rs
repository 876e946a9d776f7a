//! Small generated graphs. Each expected value is the output of onnxruntime for the same operators.

use super::*;
use crate::element_type::ElementType::{Bool, Float32, Int32, Int64};
use crate::proto::{
    Attribute, Dimension, Model, OperatorSet, Tensor, TensorShape, TensorType, Type, ValueInfo,
};

const FLOAT16_CODE: i64 = 10;
const UINT8_CODE: i64 = 2;

/// A graph from the 1x1x2x2 input `x` to the output of its last node.
struct GraphBuilder {
    graph: Graph,
    input_type_code: i64,
    opset: OperatorSet,
}

fn get_type_code(element_type: ElementType) -> i64 {
    (1..).find(|&code| ElementType::from_code(code) == Ok(element_type)).unwrap()
}

impl GraphBuilder {
    fn new() -> Self {
        Self {
            graph: Graph::default(),
            input_type_code: get_type_code(Float32),
            opset: OperatorSet { domain: String::new(), version: 21 },
        }
    }

    fn add_tensor(mut self, name: &str, element_type: ElementType, dims: &[i64], values: &[f64]) -> Self {
        let mut tensor = Tensor {
            name: name.into(),
            dims: dims.into(),
            data_type: get_type_code(element_type) as i32,
            ..Tensor::default()
        };
        match element_type {
            Int64 => tensor.int64_data = values.iter().map(|&value| value as i64).collect(),
            Int32 => tensor.int32_data = values.iter().map(|&value| value as i32).collect(),
            _ => tensor.float_data = values.iter().map(|&value| value as f32).collect(),
        }
        self.graph.initializer.push(tensor);
        self
    }

    fn add_vector(self, name: &str, element_type: ElementType, values: &[f64]) -> Self {
        self.add_tensor(name, element_type, &[values.len() as i64], values)
    }

    fn add_node(mut self, operator: &str, inputs: &[&str], output: &str) -> Self {
        self.graph.node.push(Node {
            op_type: operator.into(),
            input: inputs.iter().map(|&name| name.into()).collect(),
            output: vec![output.into()],
            ..Node::default()
        });
        self
    }

    fn add_cast(self, input: &str, element_type: ElementType, output: &str) -> Self {
        self.add_node("Cast", &[input], output).set_int("to", get_type_code(element_type))
    }

    /// Multiplies the image by the constant `name`, so that each output for an image of ones equals it.
    fn scale_image_by(self, name: &str) -> Self {
        self.add_cast(name, Float32, "factor").add_node("Mul", &["x", "factor"], "scaled")
    }

    fn set_attribute(mut self, name: &str, attribute: Attribute) -> Self {
        self.graph.node.last_mut().unwrap().attribute.push(Attribute { name: name.into(), ..attribute });
        self
    }

    fn set_int(self, name: &str, value: i64) -> Self {
        self.set_attribute(name, Attribute { i: Some(value), r#type: 2, ..Attribute::default() })
    }

    fn set_ints(self, name: &str, values: &[i64]) -> Self {
        self.set_attribute(name, Attribute { ints: values.into(), r#type: 7, ..Attribute::default() })
    }

    fn set_string(self, name: &str, value: &str) -> Self {
        self.set_attribute(name, Attribute { s: value.into(), r#type: 3, ..Attribute::default() })
    }

    fn import_network(mut self) -> Result<Network, ParseError> {
        let dim = [1, 1, 2, 2].map(|size| Dimension { dim_value: Some(size) }).into();
        let tensor_type =
            TensorType { elem_type: self.input_type_code as i32, shape: Some(TensorShape { dim }) };
        let input_type = Type { tensor_type: Some(tensor_type) };
        let output_name = self.graph.node.last().unwrap().output[0].clone();
        self.graph.input = vec![ValueInfo { name: "x".into(), r#type: Some(input_type) }];
        self.graph.output = vec![ValueInfo { name: output_name, r#type: None }];
        let model = Model { graph: Some(self.graph), opset_import: vec![self.opset] };
        parse_network(&model.encode_to_vec(), Path::new(""))
    }

    #[track_caller]
    fn assert_output(self, expected: f64) {
        assert_eq!(self.import_network().unwrap().forward(&[1.0; 4]), [expected; 4]);
    }

    #[track_caller]
    fn assert_rejected(self, expected: &str) {
        let message = self.import_network().expect_err("the graph was imported").to_string();
        assert!(message.contains(expected), "{message}");
    }
}

fn fold_binary(operator: &str, element_type: ElementType, left: f64, right: f64) -> GraphBuilder {
    GraphBuilder::new()
        .add_vector("left", element_type, &[left])
        .add_vector("right", element_type, &[right])
        .add_node(operator, &["left", "right"], "result")
}

fn square_image() -> GraphBuilder {
    GraphBuilder::new().add_node("Mul", &["x", "x"], "square")
}

fn pool_image() -> GraphBuilder {
    GraphBuilder::new().add_node("AveragePool", &["x"], "pooled").set_ints("kernel_shape", &[1, 1])
}

#[test]
fn integer_division_truncates_toward_zero() {
    fold_binary("Div", Int64, 5.0, 2.0).scale_image_by("result").assert_output(2.0);
    fold_binary("Div", Int32, -7.0, 2.0).scale_image_by("result").assert_output(-3.0);
}

#[test]
fn float_division_keeps_its_fraction() {
    fold_binary("Div", Float32, 5.0, 2.0).scale_image_by("result").assert_output(2.5);
}

#[test]
fn division_of_a_shape_is_integer_division() {
    GraphBuilder::new()
        .add_node("Shape", &["x"], "width")
        .set_int("start", 3)
        .add_vector("five", Int64, &[5.0])
        .add_node("Div", &["five", "width"], "result")
        .scale_image_by("result")
        .assert_output(2.0);
}

#[test]
fn power_of_an_integer_is_an_integer() {
    GraphBuilder::new()
        .add_vector("base", Int64, &[5.0])
        .add_vector("exponent", Float32, &[0.5])
        .add_node("Pow", &["base", "exponent"], "result")
        .scale_image_by("result")
        .assert_output(2.0);
}

#[test]
fn float32_arithmetic_is_rounded_before_a_cast_truncates_it() {
    // 0.7f32 * 10 is 7 in float32, and 6.9999999 in float64.
    fold_binary("Mul", Float32, 0.7, 10.0)
        .add_cast("result", Int64, "integer")
        .scale_image_by("integer")
        .assert_output(7.0);
}

#[test]
fn integer_division_by_zero_is_rejected() {
    fold_binary("Div", Int64, 5.0, 0.0).scale_image_by("result").assert_rejected("range of int64");
}

#[test]
fn integer_overflow_is_rejected() {
    fold_binary("Mul", Int32, 65536.0, 65536.0).scale_image_by("result").assert_rejected("range of int32");
}

#[test]
fn arithmetic_on_inexact_integers_is_rejected() {
    let large = 2f64.powi(60);
    fold_binary("Sub", Int64, large, large).scale_image_by("result").assert_rejected("range of int64");
}

#[test]
fn cast_like_truncates_a_constant() {
    fold_binary("Div", Float32, 5.0, 2.0)
        .add_vector("like", Int64, &[0.0])
        .add_node("CastLike", &["result", "like"], "integer")
        .scale_image_by("integer")
        .assert_output(2.0);
}

#[test]
fn cast_to_bool_gives_one_for_any_nonzero_value() {
    fold_binary("Div", Float32, -5.0, 2.0)
        .add_cast("result", Bool, "flag")
        .scale_image_by("flag")
        .assert_output(1.0);
}

#[test]
fn cast_to_an_unsupported_type_is_rejected() {
    for code in [FLOAT16_CODE, UINT8_CODE] {
        fold_binary("Div", Float32, 1.0, 3.0)
            .add_node("Cast", &["result"], "narrow")
            .set_int("to", code)
            .scale_image_by("narrow")
            .assert_rejected(&format!("element type {code}"));
    }
}

#[test]
fn cast_like_of_the_image_to_an_integer_is_rejected() {
    square_image()
        .add_vector("like", Int64, &[0.0])
        .add_node("CastLike", &["square", "like"], "integer")
        .add_cast("integer", Float32, "result")
        .assert_rejected("to int64");
}

#[test]
fn integer_input_is_rejected() {
    GraphBuilder { input_type_code: get_type_code(Int32), ..square_image() }.assert_rejected("float32");
}

#[test]
fn operands_of_different_types_are_rejected() {
    GraphBuilder::new()
        .add_vector("two", Int64, &[2.0])
        .add_node("Div", &["x", "two"], "result")
        .assert_rejected("float32 and int64");
}

#[test]
fn operator_of_another_domain_is_rejected() {
    let mut builder = square_image();
    builder.graph.node[0].domain = "custom".into();
    builder.assert_rejected("domain \"custom\"");
}

#[test]
fn standard_domain_may_be_named() {
    let mut builder = square_image();
    builder.graph.node[0].domain = "ai.onnx".into();
    builder.opset.domain = "ai.onnx".into();
    builder.assert_output(1.0);
}

#[test]
fn unsupported_opset_version_is_rejected() {
    for version in [6, 1000] {
        let mut builder = square_image();
        builder.opset.version = version;
        builder.assert_rejected(&format!("operator set {version}"));
    }
}

#[test]
fn graph_without_the_standard_opset_is_rejected() {
    let mut builder = square_image();
    builder.opset.domain = "custom".into();
    builder.assert_rejected("standard operator set");
}

#[test]
fn unknown_attribute_is_rejected() {
    square_image().set_int("broadcast", 1).assert_rejected("attribute \"broadcast\"");
}

#[test]
fn attribute_of_the_wrong_type_is_rejected() {
    pool_image().set_string("ceil_mode", "1").assert_rejected("with type 3; expected 2");
}

#[test]
fn unknown_auto_pad_is_rejected() {
    pool_image().set_string("auto_pad", "SAME").assert_rejected("auto_pad \"SAME\"");
}

#[test]
fn auto_pad_with_explicit_pads_is_rejected() {
    pool_image().set_string("auto_pad", "VALID").set_ints("pads", &[1; 4]).assert_rejected("auto_pad");
}

#[test]
fn reshape_with_allowzero_does_not_copy_a_dimension() {
    square_image()
        .add_vector("shape", Int64, &[0.0, 4.0])
        .add_node("Reshape", &["square", "shape"], "result")
        .set_int("allowzero", 1)
        .assert_rejected("changes the element count");
}

#[test]
fn reversed_slice_clamps_its_start_to_the_first_element() {
    GraphBuilder::new()
        .add_vector("data", Float32, &[3.0, 4.0])
        .add_vector("bound", Int64, &[-10.0])
        .add_vector("step", Int64, &[-1.0])
        .add_node("Slice", &["data", "bound", "bound", "", "step"], "result")
        .scale_image_by("result")
        .assert_output(3.0);
}

#[test]
fn exponent_that_broadcasts_the_image_is_rejected() {
    GraphBuilder::new()
        .add_tensor("exponent", Float32, &[3, 1, 1], &[2.0; 3])
        .add_node("Pow", &["x", "exponent"], "result")
        .assert_rejected("broadcasts");
}

#[test]
fn softmax_does_not_drop_the_sigmoid_before_it() {
    square_image()
        .add_node("Flatten", &["square"], "flat")
        .add_node("Sigmoid", &["flat"], "scores")
        .add_node("Softmax", &["scores"], "result")
        .assert_rejected("follows a sigmoid");
}
