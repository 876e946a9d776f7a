//! `Add`, `Sub`, `Mul`, `Div` and `Pow`, where an operand depends on the image.

use std::f64::consts::SQRT_2;

use veilray_model::{Activation, MAX_DEGREE, Op};

use crate::builder::NetworkBuilder;
use crate::parse_error::NodeError;
use crate::tensor::Constant;
use crate::value::{ScaledErf, SymbolicTensor, Value};

const ERF_OUTSIDE_GELU: &str = "uses Erf outside a GELU; use a polynomial activation";

/// `x -> gain * x + offset`.
struct AffineMap {
    gain: f64,
    offset: f64,
}

pub fn convert_binary_operator(
    builder: &mut NetworkBuilder,
    operator: &str,
    left: &Value,
    right: &Value,
) -> Result<Value, NodeError> {
    let result = match (operator, left, right) {
        ("Pow", Value::Symbolic(base), Value::Constant(exponent)) => convert_power(builder, base, exponent)?,
        ("Add", Value::Symbolic(left), Value::Symbolic(right)) => builder.add_tensors(left, right)?,
        ("Sub", Value::Symbolic(left), Value::Symbolic(right)) => {
            builder.add_tensors(left, &builder.apply_affine(right, -1.0, 0.0))?
        }
        ("Mul", Value::Symbolic(left), Value::Symbolic(right)) => builder.multiply_tensors(left, right)?,
        ("Mul", Value::Symbolic(factor), Value::Erf(erf))
        | ("Mul", Value::Erf(erf), Value::Symbolic(factor)) => convert_gelu(builder, factor, erf)?,
        ("Add", input, Value::Constant(constant)) | ("Add", Value::Constant(constant), input) => {
            return convert_affine(builder, input, constant, |offset| AffineMap { gain: 1.0, offset });
        }
        ("Mul", input, Value::Constant(constant)) | ("Mul", Value::Constant(constant), input) => {
            return convert_affine(builder, input, constant, |gain| AffineMap { gain, offset: 0.0 });
        }
        ("Sub", input, Value::Constant(constant)) => {
            return convert_affine(builder, input, constant, |subtrahend| AffineMap {
                gain: 1.0,
                offset: -subtrahend,
            });
        }
        ("Sub", Value::Constant(constant), input) => {
            return convert_affine(builder, input, constant, |offset| AffineMap { gain: -1.0, offset });
        }
        ("Div", input, Value::Constant(constant)) => {
            return convert_affine(builder, input, constant, |divisor| AffineMap {
                gain: 1.0 / divisor,
                offset: 0.0,
            });
        }
        _ => return Err("is not a polynomial in the image; rewrite it with sums and products".into()),
    };
    Ok(Value::Symbolic(result))
}

fn convert_power(
    builder: &mut NetworkBuilder,
    base: &SymbolicTensor,
    exponent: &Constant,
) -> Result<SymbolicTensor, NodeError> {
    check_broadcast(exponent, base)?;
    let degree = get_uniform_value(exponent)
        .and_then(|exponent| (1..=MAX_DEGREE).find(|&degree| degree as f64 == exponent))
        .ok_or(format!("has an exponent that is not an integer from 1 to {MAX_DEGREE}"))?;
    (1..degree).try_fold(base.clone(), |power, _| builder.multiply_tensors(&power, base))
}

/// Rejects a constant operand that would enlarge the result beyond the dimensions of `tensor`.
fn check_broadcast(constant: &Constant, tensor: &SymbolicTensor) -> Result<(), String> {
    constant.broadcast(tensor.dimensions.clone()).map(drop).ok_or_else(|| {
        format!("broadcasts {:?} with a constant of {:?}; use a scalar", tensor.dimensions, constant.shape())
    })
}

/// The value of every element, if they are all equal.
fn get_uniform_value(constant: &Constant) -> Option<f64> {
    constant.first().copied().filter(|first| constant.iter().all(|value| value.to_bits() == first.to_bits()))
}

/// Applies `to_affine_map(constant)` to `input`. A scalar changes the polynomial; a per-channel constant adds a layer.
fn convert_affine(
    builder: &mut NetworkBuilder,
    input: &Value,
    constant: &Constant,
    to_affine_map: fn(f64) -> AffineMap,
) -> Result<Value, NodeError> {
    let scalar_map = get_uniform_value(constant).map(to_affine_map);
    let tensor = match (input, &scalar_map) {
        (Value::Symbolic(tensor), _) => tensor,
        (Value::Erf(erf), Some(map)) => {
            check_broadcast(constant, &erf.argument)?;
            let gain = erf.gain * map.gain;
            let offset = erf.offset * map.gain + map.offset;
            return Ok(Value::Erf(ScaledErf { argument: erf.argument.clone(), gain, offset }));
        }
        _ => return Err(ERF_OUTSIDE_GELU.into()),
    };
    if let Some(AffineMap { gain, offset }) = scalar_map
        && check_broadcast(constant, tensor).is_ok()
    {
        return Ok(Value::Symbolic(builder.apply_affine(tensor, gain, offset)));
    }
    let channel_count = builder.get_shape(tensor).channels;
    let per_channel_shape: Vec<_> =
        (0..tensor.dimensions.len()).map(|axis| if axis == 1 { channel_count } else { 1 }).collect();
    let channel_values = constant.broadcast(per_channel_shape).ok_or_else(|| {
        format!("has a constant of {:?}, which is neither a scalar nor per-channel", constant.shape())
    })?;
    let channel_maps = channel_values.iter().copied().map(to_affine_map);
    let (gains, offsets) = channel_maps.map(|map| (map.gain as f32, map.offset as f32)).unzip();
    builder.push_weighted_layer(Op::Scale, &[tensor], gains, offsets).map(Value::Symbolic)
}

/// Converts `(ratio * x) * gain * (erf(x / sqrt(2)) + 1)` to `2 * ratio * gain * gelu(x)`.
fn convert_gelu(
    builder: &mut NetworkBuilder,
    factor: &SymbolicTensor,
    erf: &ScaledErf,
) -> Result<SymbolicTensor, NodeError> {
    let input = builder.apply_affine(&erf.argument, SQRT_2, 0.0);
    let mut coefficient_pairs = factor.coefficients.iter().zip(&input.coefficients);
    let ratio = coefficient_pairs.clone().next_back().map_or(f64::NAN, |(a, b)| a / b);
    let is_proportional = factor.coefficients.len() == input.coefficients.len()
        && coefficient_pairs.all(|(a, b)| (a - ratio * b).abs() <= 1e-6 * a.abs());
    let is_same_value = factor.value_index == input.value_index && factor.dimensions == input.dimensions;
    if !is_same_value || erf.gain != erf.offset || !is_proportional {
        return Err(ERF_OUTSIDE_GELU.into());
    }
    let gelu = builder.push_activation(Activation::Gelu, &input)?;
    Ok(builder.apply_affine(&gelu, 2.0 * ratio * erf.gain, 0.0))
}
