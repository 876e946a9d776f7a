//! Graphs exported by PyTorch (`e2e/pytorch/export.py`), unchanged or edited.

use std::path::PathBuf;

use proptest::prelude::*;
use veilray_evaluation::compute_max_abs_difference;
use veilray_protocol::Colour;

use super::*;
use crate::proto::Attribute;

fn get_fixture_directory() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../e2e/pytorch/fixtures")
}

fn read_fixture(name: &str) -> Vec<u8> {
    std::fs::read(get_fixture_directory().join(name)).unwrap()
}

fn parse_bytes(bytes: &[u8]) -> Result<ParsedNetwork, ParseError> {
    parse_onnx(bytes, &get_fixture_directory(), None)
}

fn parse_fixture(name: &str) -> Network {
    parse_bytes(&read_fixture(name)).unwrap().network
}

fn parse_edited_fixture(
    name: &str,
    edit_graph: impl FnOnce(&mut Graph),
) -> Result<ParsedNetwork, ParseError> {
    let mut model = proto::Model::decode(&read_fixture(name)[..]).unwrap();
    edit_graph(model.graph.as_mut().unwrap());
    parse_bytes(&model.encode_to_vec())
}

fn create_node(operator: &str, inputs: &[&str], output: &str, attribute: Vec<Attribute>) -> Node {
    let input = inputs.iter().map(|&name| name.into()).collect();
    Node { op_type: operator.into(), input, output: vec![output.into()], attribute, ..Node::default() }
}

fn create_ints_attribute(name: &str, values: &[i64]) -> Attribute {
    Attribute { name: name.into(), ints: values.into(), ..Attribute::default() }
}

#[test]
fn every_operator_matches_pytorch_in_plaintext() {
    let cases: serde_json::Value = serde_json::from_slice(&read_fixture("cases.json")).unwrap();
    for exporter in ["dynamo", "legacy", "opset11"] {
        let network = parse_fixture(&format!("operators.{exporter}.onnx"));
        for (image_name, logits) in cases["operators"]["logits"].as_object().unwrap() {
            let image = veilray_imaging::decode_image(&read_fixture(image_name), Colour::Grey).unwrap();
            let actual = network.forward(&image.view(Default::default()).resize(28, 28));
            let expected: Vec<f64> = serde_json::from_value(logits.clone()).unwrap();
            assert!(
                compute_max_abs_difference(&actual, &expected) < 1e-5,
                "{exporter}: {actual:?} != {expected:?}"
            );
        }
    }
}

#[test]
fn final_softmax_or_sigmoid_is_removed() {
    let expected = parse_fixture("residual.legacy.onnx");
    for operator in ["Softmax", "LogSoftmax", "Sigmoid"] {
        let append_operator = |graph: &mut Graph| {
            let logits_name = std::mem::replace(&mut graph.output[0].name, "scores".into());
            graph.node.push(create_node(operator, &[&logits_name], "scores", Vec::new()));
        };
        let parsed = parse_edited_fixture("residual.legacy.onnx", append_operator).unwrap();
        assert!(parsed.network == expected, "{operator}");
        assert_eq!(parsed.has_final_sigmoid, operator == "Sigmoid");
    }
}

#[test]
fn two_reductions_equal_a_global_average_pool() {
    let create_mean = |input: &str, output: &str| {
        let keep_dimensions = Attribute { name: "keepdims".into(), i: Some(0), ..Attribute::default() };
        create_node(
            "ReduceMean",
            &[input],
            output,
            vec![create_ints_attribute("axes", &[-1]), keep_dimensions],
        )
    };
    let replace_pool = |graph: &mut Graph| {
        let index = graph.node.iter().position(|node| node.op_type == "GlobalAveragePool").unwrap();
        let pool = &graph.node[index];
        let means = [create_mean(&pool.input[0], "rows"), create_mean("rows", &pool.output[0])];
        graph.node.splice(index..=index, means);
    };
    let input = [0.5; 3 * 784];
    let actual = parse_edited_fixture("colour.legacy.onnx", replace_pool).unwrap().network.forward(&input);
    let expected = parse_fixture("colour.legacy.onnx").forward(&input);
    assert!(compute_max_abs_difference(&actual, &expected) < 1e-6);
}

#[test]
fn external_data_outside_the_data_directory_is_rejected() {
    let absolute_path = get_fixture_directory().join("residual.dynamo.onnx.data").display().to_string();
    for location in ["../export.py", &absolute_path] {
        let result = parse_edited_fixture("residual.dynamo.onnx", |graph| {
            let entries = graph.initializer.iter_mut().flat_map(|tensor| &mut tensor.external_data);
            entries.filter(|entry| entry.key == "location").for_each(|entry| entry.value = location.into());
        });
        let message = result.err().unwrap().to_string();
        assert!(message.contains("not a regular file in the network's directory"), "{message}");
    }
}

#[test]
fn oversized_generated_constant_is_rejected() {
    let result = parse_edited_fixture("colour.legacy.onnx", |graph| {
        let shape =
            create_node("Constant", &[], "shape", vec![create_ints_attribute("value_ints", &[8000, 8000])]);
        graph.node.splice(..0, [shape, create_node("ConstantOfShape", &["shape"], "zeros", Vec::new())]);
    });
    let message = result.err().unwrap().to_string();
    assert!(message.contains("generates 64000000 elements"), "{message}");
}

#[test]
fn dynamic_or_flat_input_requires_a_size() {
    for dimensions in [&[None, Some(3), None, None][..], &[None, Some(72)]] {
        assert_eq!(infer_input_shape(dimensions, None), Err(ParseError::MissingInputSize));
    }
}

#[test]
fn input_size_completes_a_dynamic_or_flat_input() {
    for dimensions in [&[None, Some(3), None, None][..], &[None, Some(72)]] {
        let shape = infer_input_shape(dimensions, Some(InputSize { height: 4, width: 6 }));
        assert_eq!(shape, Ok(Shape { channels: 3, height: 4, width: 6 }));
    }
}

#[test]
fn input_size_that_contradicts_the_graph_is_rejected() {
    for dimensions in [&[None, Some(3), Some(4), Some(6)][..], &[None, Some(72)]] {
        let shape = infer_input_shape(dimensions, Some(InputSize { height: 5, width: 5 }));
        assert_eq!(shape, Err(ParseError::InputSizeMismatch { height: 5, width: 5 }));
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 3000,
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn truncated_file_is_rejected(length: prop::sample::Index) {
        let bytes = read_fixture("operators.legacy.onnx");
        prop_assert!(parse_bytes(&bytes[..length.index(bytes.len())]).is_err());
    }

    #[test]
    fn mutated_file_is_rejected_or_gives_a_valid_network(
        index: prop::sample::Index,
        byte in prop_oneof![0..9u8, any::<u8>()],
    ) {
        let mut bytes = read_fixture("operators.legacy.onnx");
        *index.get_mut(&mut bytes) = byte;
        if let Ok(ParsedNetwork { network, .. }) = parse_bytes(&bytes) {
            let input = vec![0.5; network.shapes()[0].element_count()];
            prop_assert_eq!(network.forward(&input).len(), network.output_count());
        }
    }
}
