//! Operators whose first operand depends on the image, and whose other operands are constant.

use veilray_model::{Activation, Op, Shape, WindowAxis};

use crate::builder::NetworkBuilder;
use crate::constant_folding::{ConstantOperands, get_integer_list, infer_reshaped_dimensions, resolve_axes};
use crate::parse_error::NodeError;
use crate::proto::Node;
use crate::schema::create_unsupported_error;
use crate::tensor::Constant;
use crate::value::SymbolicTensor;

const INVALID_WINDOW: &str =
    "is not two-dimensional, or has settings out of range; use Conv2d and AvgPool2d on images";

/// `constants` holds the node's operands by their ONNX index, so index 0, which is `input`, is absent.
pub fn convert_operator(
    builder: &mut NetworkBuilder,
    node: &Node,
    input: &SymbolicTensor,
    constants: &ConstantOperands,
) -> Result<SymbolicTensor, NodeError> {
    match node.op_type.as_str() {
        "Identity" => Ok(input.clone()),
        "Dropout" if constants.get(2).is_none_or(|training_mode| training_mode.sum() == 0.0) => {
            Ok(input.clone())
        }
        "Neg" => Ok(builder.apply_affine(input, -1.0, 0.0)),
        "Relu" => builder.push_activation(Activation::Relu, input),
        "Sigmoid" => builder.push_activation(Activation::Sigmoid, input),
        "Tanh" => builder.push_activation(Activation::Tanh, input),
        "Gelu" => builder.push_activation(Activation::Gelu, input),
        "Swish" if node.get_float("alpha", 1.0) == 1.0 => builder.push_activation(Activation::Silu, input),
        "Conv" => convert_convolution(builder, node, input, constants),
        "AveragePool" => {
            let op = Op::AveragePool {
                window: read_window(node, input, node.get_ints("kernel_shape").ok_or(INVALID_WINDOW)?)?,
                count_include_pad: node.get_int("count_include_pad", 0) != 0,
                ceil_mode: node.get_int("ceil_mode", 0) != 0,
            };
            builder.push_layer(op, &[input])
        }
        "GlobalAveragePool" => convert_reduction(builder, node, input, &[2, 3]),
        "ReduceMean" | "ReduceSum" => {
            let axes = get_integer_list(node, "axes", constants.get(1)).unwrap_or_default();
            convert_reduction(builder, node, input, &axes)
        }
        "Pad" => convert_pad(builder, node, input, constants),
        "Gemm" | "MatMul" => convert_dense(builder, node, input, constants),
        "BatchNormalization" if node.get_int("spatial", 1) == 0 => {
            Err("has spatial=0, with statistics for each element; use one set for each channel".into())
        }
        "BatchNormalization" if node.get_int("training_mode", 0) == 0 && node.output.len() == 1 => {
            convert_batch_norm(builder, node, input, constants)
        }
        "Reshape" | "Flatten" | "Squeeze" | "Unsqueeze" => convert_reshape(builder, node, input, constants),
        operator => Err(create_unsupported_error(operator)),
    }
}

fn convert_convolution(
    builder: &mut NetworkBuilder,
    node: &Node,
    input: &SymbolicTensor,
    constants: &ConstantOperands,
) -> Result<SymbolicTensor, NodeError> {
    let weights = constants.require(1)?;
    let &[output_channel_count, _, height, width] = weights.shape() else {
        return Err(INVALID_WINDOW.into());
    };
    let kernel_shape = [height as i64, width as i64];
    if let Some(declared) = node.get_ints("kernel_shape").filter(|&declared| declared != kernel_shape) {
        return Err(format!("has kernel_shape {declared:?}, and weights of {kernel_shape:?}").into());
    }
    let window = read_window(node, input, &kernel_shape)?;
    let bias = constants.get(2).map_or(vec![0.0; output_channel_count], |bias| to_scaled_f32(bias, 1.0));
    let op = Op::Convolution { window, groups: node.get_int("group", 1) as usize };
    builder.push_weighted_layer(op, &[input], to_scaled_f32(weights, 1.0), bias)
}

fn convert_dense(
    builder: &mut NetworkBuilder,
    node: &Node,
    input: &SymbolicTensor,
    constants: &ConstantOperands,
) -> Result<SymbolicTensor, NodeError> {
    let matrix = constants.require(1)?.clone();
    let weights = if node.get_int("transB", 0) == 0 { matrix.reversed_axes() } else { matrix };
    if weights.ndim() != 2 || input.dimensions.len() != 2 || node.get_int("transA", 0) != 0 {
        return Err("is not a dense layer on a flat vector; put nn.Flatten() before it".into());
    }
    let output_count = weights.shape()[0];
    let bias = match constants.get(2) {
        Some(bias) => {
            let row = bias
                .broadcast(vec![1, output_count])
                .ok_or_else(|| format!("has a bias of {:?}; expected [{output_count}]", bias.shape()))?;
            to_scaled_f32(&row.to_shared(), node.get_float("beta", 1.0))
        }
        None => vec![0.0; output_count],
    };
    builder.push_weighted_layer(
        Op::Dense,
        &[input],
        to_scaled_f32(&weights, node.get_float("alpha", 1.0)),
        bias,
    )
}

/// Folds the running statistics into a gain and an offset for each channel.
fn convert_batch_norm(
    builder: &mut NetworkBuilder,
    node: &Node,
    input: &SymbolicTensor,
    constants: &ConstantOperands,
) -> Result<SymbolicTensor, NodeError> {
    let epsilon = node.get_float("epsilon", 1e-5);
    let parameters = constants.require(1)?.iter().zip(constants.require(2)?);
    let statistics = constants.require(3)?.iter().zip(constants.require(4)?);
    let channel_maps = parameters.zip(statistics).map(|((gamma, beta), (mean, variance))| {
        let gain = gamma / (variance + epsilon).sqrt();
        (gain as f32, (beta - mean * gain) as f32)
    });
    let (gains, offsets) = channel_maps.unzip();
    builder.push_weighted_layer(Op::Scale, &[input], gains, offsets)
}

/// Supports flattening all axes, flattening height and width alone, and reshapes that leave an image's shape unchanged.
fn convert_reshape(
    builder: &mut NetworkBuilder,
    node: &Node,
    input: &SymbolicTensor,
    constants: &ConstantOperands,
) -> Result<SymbolicTensor, NodeError> {
    let input_shape = builder.get_shape(input);
    let element_count = input_shape.element_count();
    let dimensions = infer_reshaped_dimensions(node, &input.dimensions, constants.get(1))?;
    let output_shape = get_image_shape(&dimensions);
    let flattens_spatial_axes =
        dimensions.get(1..) == Some(&[input_shape.channels, input_shape.height * input_shape.width]);
    let output = if output_shape == Some(input_shape) || flattens_spatial_axes {
        input.clone()
    } else if output_shape == Some(Shape::flat(element_count)) {
        builder.push_layer(Op::Flatten, &[input])?
    } else {
        return Err(format!("reshapes {input_shape} to {dimensions:?}; only flattening is supported").into());
    };
    Ok(SymbolicTensor { dimensions, ..output })
}

/// The shape of one image's part of a tensor, whose first axis is the batch.
fn get_image_shape(dimensions: &[usize]) -> Option<Shape> {
    match *dimensions {
        [] | [_] => Some(Shape::flat(1)),
        [_, length] | [_, length, 1] => Some(Shape::flat(length)),
        [_, channels, height, width] => Some(Shape { channels, height, width }),
        _ => None,
    }
}

fn to_scaled_f32(constant: &Constant, factor: f64) -> Vec<f32> {
    constant.iter().map(|value| (value * factor) as f32).collect()
}

fn to_window_size(size: i64) -> Result<u16, NodeError> {
    u16::try_from(size).map_err(|_| INVALID_WINDOW.into())
}

/// Reads the strides, dilations and padding of a `Conv` or `AveragePool`, for height and then width.
fn read_window(
    node: &Node,
    input: &SymbolicTensor,
    kernel_shape: &[i64],
) -> Result<[WindowAxis; 2], NodeError> {
    let strides = node.get_ints("strides").unwrap_or(&[1; 2]);
    let dilations = node.get_ints("dilations").unwrap_or(&[1; 2]);
    let pads = node.get_ints("pads").unwrap_or(&[0; 4]);
    let has_two_axes = [kernel_shape, strides, dilations].iter().all(|values| values.len() == 2);
    if !has_two_axes || pads.len() != 4 || input.dimensions.len() != 4 {
        return Err(INVALID_WINDOW.into());
    }
    let auto_pad = String::from_utf8_lossy(node.get_string("auto_pad").unwrap_or(b"NOTSET"));
    match &*auto_pad {
        "NOTSET" => {}
        "VALID" | "SAME_UPPER" | "SAME_LOWER" if pads == [0; 4] && node.get_int("ceil_mode", 0) == 0 => {}
        _ => {
            return Err(format!(
                "has auto_pad {auto_pad:?}; expected NOTSET, or else VALID, SAME_UPPER or SAME_LOWER \
                 without pads and ceil_mode"
            )
            .into());
        }
    }
    let read_axis = |axis: usize| -> Result<WindowAxis, NodeError> {
        let kernel = to_window_size(kernel_shape[axis])?;
        let stride = to_window_size(strides[axis])?;
        let dilation = to_window_size(dilations[axis])?;
        // The total padding that gives `ceil(length / stride)` outputs.
        let length = input.dimensions[axis + 2] as i64;
        let nonzero_stride = i64::from(stride.max(1));
        let last_window_start = (length - 1) / nonzero_stride * nonzero_stride;
        let same_padding =
            (last_window_start + (i64::from(kernel) - 1) * i64::from(dilation) + 1 - length).max(0);
        let [before, after] = match &*auto_pad {
            "SAME_UPPER" => [same_padding / 2, same_padding - same_padding / 2],
            "SAME_LOWER" => [same_padding - same_padding / 2, same_padding / 2],
            _ => [pads[axis], pads[axis + 2]],
        };
        Ok(WindowAxis {
            kernel,
            stride,
            dilation,
            padding: [to_window_size(before)?, to_window_size(after)?],
        })
    };
    Ok([read_axis(0)?, read_axis(1)?])
}

fn push_average_pool(
    builder: &mut NetworkBuilder,
    input: &SymbolicTensor,
    window: [WindowAxis; 2],
) -> Result<SymbolicTensor, NodeError> {
    builder.push_layer(Op::AveragePool { window, count_include_pad: true, ceil_mode: false }, &[input])
}

/// Converts a mean or a sum over height, width or both. At rank 3, the last axis is both, flattened.
fn convert_reduction(
    builder: &mut NetworkBuilder,
    node: &Node,
    input: &SymbolicTensor,
    axes: &[i64],
) -> Result<SymbolicTensor, NodeError> {
    let rank = input.dimensions.len();
    let axes = resolve_axes(axes, rank)?;
    if axes.is_empty() || axes.iter().any(|&axis| axis < 2) {
        return Err("is not over height or width alone; use nn.AdaptiveAvgPool2d(1)".into());
    }
    let shape = builder.get_shape(input);
    let kernel_height = if axes.contains(&2) { shape.height } else { 1 };
    let kernel_width = if axes.contains(&(rank - 1)) { shape.width } else { 1 };
    let create_axis =
        |kernel: usize| to_window_size(kernel as i64).map(|kernel| WindowAxis::new(kernel, 1, 0));
    let mut mean =
        push_average_pool(builder, input, [create_axis(kernel_height)?, create_axis(kernel_width)?])?;

    let keeps_dimensions = node.get_int("keepdims", 1) != 0;
    let get_output_size = |axis| {
        if axes.contains(&axis) { keeps_dimensions.then_some(1) } else { Some(input.dimensions[axis]) }
    };
    mean.dimensions = (0..rank).filter_map(get_output_size).collect();
    if node.op_type == "ReduceSum" {
        return Ok(builder.apply_affine(&mean, (kernel_height * kernel_width) as f64, 0.0));
    }
    Ok(mean)
}

/// Converts zero padding to a padded 1x1 average pool.
fn convert_pad(
    builder: &mut NetworkBuilder,
    node: &Node,
    input: &SymbolicTensor,
    constants: &ConstantOperands,
) -> Result<SymbolicTensor, NodeError> {
    let fill_value = constants.get(2).map_or(node.get_float("value", 0.0), |fill| fill.sum());
    let is_zero_padding = node.get_string("mode").is_none_or(|mode| mode == b"constant") && fill_value == 0.0;
    let has_axes = constants.get(3).is_some();
    match get_integer_list(node, "pads", constants.get(1)).as_deref() {
        Some(&[0, 0, top, left, 0, 0, bottom, right])
            if is_zero_padding && !has_axes && input.dimensions.len() == 4 =>
        {
            let create_axis = |before, after| -> Result<WindowAxis, NodeError> {
                let padding = [to_window_size(before)?, to_window_size(after)?];
                Ok(WindowAxis { padding, ..WindowAxis::new(1, 1, 0) })
            };
            push_average_pool(builder, input, [create_axis(top, bottom)?, create_axis(left, right)?])
        }
        _ => Err("is not padding of height and width with zeros; use padding_mode=\"zeros\"".into()),
    }
}
