//! Constant folding, for the nodes that exporters emit to compute shapes, paddings and transposed weights.

use std::path::Path;

use ndarray::{Axis, Slice, Zip, arr0, arr1};

use crate::parse_error::NodeError;
use crate::proto::Node;
use crate::schema::UNSUPPORTED_OPERATOR;
use crate::tensor::{Constant, count_elements, read_tensor};

const INCOMPATIBLE_OPERANDS: &str = "has incompatible operands";
/// The limit on a constant that a node creates by repeating elements. Exporters do so only for shapes and biases.
pub const MAX_GENERATED_ELEMENT_COUNT: usize = 1 << 20;

/// A node's operands, with `None` for one that is omitted or depends on the image.
pub struct ConstantOperands<'a>(pub Vec<Option<&'a Constant>>);

impl ConstantOperands<'_> {
    pub fn get(&self, index: usize) -> Option<&Constant> {
        self.0.get(index).copied().flatten()
    }

    pub fn require(&self, index: usize) -> Result<&Constant, String> {
        self.get(index).ok_or_else(|| format!("lacks operand {index}, or computes it from the image"))
    }
}

/// Evaluates a `Constant` node.
pub fn read_constant_node(node: &Node, data_directory: &Path) -> Result<Constant, String> {
    let attribute = node.attribute.first().ok_or("has no value")?;
    if let Some(tensor) = &attribute.t {
        return read_tensor(tensor, data_directory);
    }
    Ok(match attribute.name.as_str() {
        "value_int" => create_scalar(attribute.i() as f64),
        "value_float" => create_scalar(attribute.f().into()),
        _ => {
            let integers = attribute.ints.iter().map(|&value| value as f64);
            create_vector(integers.chain(attribute.floats.iter().map(|&value| value.into())))
        }
    })
}

/// Evaluates a `Shape` node whose operand has `dimensions`.
pub fn fold_shape(node: &Node, dimensions: &[usize]) -> Constant {
    let rank = dimensions.len() as i64;
    let clamp_axis =
        |axis: i64| if axis < 0 { axis.saturating_add(rank) } else { axis }.clamp(0, rank) as usize;
    let start = clamp_axis(node.get_int("start", 0));
    let end = clamp_axis(node.get_int("end", rank));
    create_vector(dimensions.iter().take(end).skip(start).map(|&size| size as f64))
}

/// Evaluates a node whose operands are all constant.
pub fn fold_node(node: &Node, operands: &ConstantOperands) -> Result<Constant, NodeError> {
    let data = operands.require(0)?;
    Ok(match node.op_type.as_str() {
        "Identity" => data.clone(),
        "Neg" => -data.clone(),
        "Sqrt" => data.sqrt().into_shared(),
        "Add" => fold_element_wise(operands, |a, b| a + b)?,
        "Sub" => fold_element_wise(operands, |a, b| a - b)?,
        "Mul" => fold_element_wise(operands, |a, b| a * b)?,
        "Div" => fold_element_wise(operands, |a, b| a / b)?,
        "Pow" => fold_element_wise(operands, f64::powf)?,
        "Reshape" | "Flatten" | "Squeeze" | "Unsqueeze" => {
            let dimensions = infer_reshaped_dimensions(node, data.shape(), operands.get(1))?;
            data.to_shape(dimensions).map_err(|_| INCOMPATIBLE_OPERANDS)?.to_shared()
        }
        "Expand" => broadcast_constant(data, operands.require(1)?)?,
        "ConstantOfShape" => {
            let fill_value = match node.find_attribute("value").and_then(|attribute| attribute.t.as_ref()) {
                Some(tensor) => read_tensor(tensor, Path::new(""))?,
                None => create_scalar(0.0),
            };
            broadcast_constant(&fill_value, data)?
        }
        "Concat" => {
            let parts: Vec<_> = operands.0.iter().flatten().map(|part| part.view()).collect();
            check_generated_count(parts.iter().map(|part| part.len()).sum())?;
            let axis = Axis(resolve_index(node.get_int("axis", 0), data.ndim())?);
            if parts.iter().any(|part| part.ndim() != data.ndim()) {
                return Err(INCOMPATIBLE_OPERANDS.into());
            }
            ndarray::concatenate(axis, &parts).map_err(|_| INCOMPATIBLE_OPERANDS)?.into_shared()
        }
        "Gather" if data.ndim() == 1 => {
            let indices = operands.require(1)?;
            let get_element =
                |&index: &f64| resolve_index(index as i64, data.len()).map(|index| data[[index]]);
            let elements = indices.iter().map(get_element).collect::<Result<_, _>>()?;
            Constant::from_shape_vec(indices.raw_dim(), elements).map_err(|_| INCOMPATIBLE_OPERANDS)?
        }
        "Transpose" => {
            let rank = data.ndim() as i64;
            let permutation = node.get_ints("perm").map_or_else(|| (0..rank).rev().collect(), Vec::from);
            if permutation.len() != data.ndim() || !(0..rank).all(|axis| permutation.contains(&axis)) {
                return Err(format!("has perm {permutation:?}; expected a permutation of {rank} axes").into());
            }
            data.clone().permuted_axes(permutation.iter().map(|&axis| axis as usize).collect::<Vec<_>>())
        }
        "Slice" => fold_slice(operands)?,
        _ => return Err(UNSUPPORTED_OPERATOR.into()),
    })
}

/// Broadcasts the smaller operand to the shape of the larger, so the result is never larger than both.
fn fold_element_wise(
    operands: &ConstantOperands,
    operation: fn(f64, f64) -> f64,
) -> Result<Constant, String> {
    let left = operands.require(0)?;
    let right = operands.require(1)?;
    let larger = if (left.len(), left.ndim()) >= (right.len(), right.ndim()) { left } else { right };
    let left = left.broadcast(larger.raw_dim()).ok_or(INCOMPATIBLE_OPERANDS)?;
    let right = right.broadcast(larger.raw_dim()).ok_or(INCOMPATIBLE_OPERANDS)?;
    Ok(Zip::from(left).and(right).map_collect(|&a, &b| operation(a, b)).into_shared())
}

fn broadcast_constant(constant: &Constant, shape: &Constant) -> Result<Constant, String> {
    let dimensions: Vec<_> = shape.iter().map(|&size| size as usize).collect();
    check_generated_count(count_elements(&dimensions)?)?;
    Ok(constant.broadcast(dimensions).ok_or(INCOMPATIBLE_OPERANDS)?.to_shared())
}

fn fold_slice(operands: &ConstantOperands) -> Result<Constant, String> {
    let mut data = operands.require(0)?.clone();
    let starts = operands.require(1)?;
    let ends = operands.require(2)?;
    let axes = operands.get(3).map(to_integers).unwrap_or_default();
    let steps = operands.get(4).map(to_integers).unwrap_or_default();
    for (index, (&start, &end)) in starts.iter().zip(ends).enumerate() {
        let axis = Axis(resolve_index(axes.get(index).copied().unwrap_or(index as i64), data.ndim())?);
        let step = steps.get(index).copied().unwrap_or(1);
        data.slice_axis_inplace(axis, convert_slice(start, end, step, data.len_of(axis))?);
    }
    Ok(data)
}

/// With a negative `step`, ONNX runs from `start` down to just above `end`, and `ndarray` takes that range in ascending
/// order: `3:0:-1` becomes `1..4` with step -1.
fn convert_slice(start: f64, end: f64, step: i64, length: usize) -> Result<Slice, String> {
    let length = length as f64;
    let is_reversed = step < 0;
    let to_bound = |index: f64| {
        let index = if index < 0.0 { index + length } else { index };
        (index + f64::from(is_reversed)).clamp(0.0, length) as isize
    };
    // A reversed slice that starts before the first element starts at it.
    let start = start.max(-length);
    let lower_bound = to_bound(if is_reversed { end } else { start });
    let upper_bound = to_bound(if is_reversed { start } else { end });
    match i32::try_from(step) {
        Ok(0) | Err(_) => Err(format!("has the step {step}; expected a nonzero 32-bit integer")),
        Ok(step) => Ok(Slice::new(lower_bound, Some(upper_bound.max(lower_bound)), step as isize)),
    }
}

/// The output shape of a `Reshape`, `Flatten`, `Squeeze` or `Unsqueeze`. `operand` is the node's second operand.
pub fn infer_reshaped_dimensions(
    node: &Node,
    dimensions: &[usize],
    operand: Option<&Constant>,
) -> Result<Vec<usize>, String> {
    let element_count: usize = dimensions.iter().product();
    let arguments = get_integer_list(node, "axes", operand);
    let output_dimensions: Vec<_> = match node.op_type.as_str() {
        "Flatten" => {
            let (outer, inner) =
                dimensions.split_at(resolve_index(node.get_int("axis", 1), dimensions.len())?);
            vec![outer.iter().product(), inner.iter().product()]
        }
        "Squeeze" => {
            let axes = arguments.map(|axes| resolve_axes(&axes, dimensions.len())).transpose()?;
            if let Some(axes) = &axes
                && (axes.is_empty() || axes.iter().any(|&axis| dimensions[axis] != 1))
            {
                return Err(format!("squeezes the axes {axes:?} of {dimensions:?}; expected axes of size 1"));
            }
            let is_squeezed =
                |axis: &usize| dimensions[*axis] == 1 && axes.as_ref().is_none_or(|axes| axes.contains(axis));
            (0..dimensions.len()).filter(|axis| !is_squeezed(axis)).map(|axis| dimensions[axis]).collect()
        }
        "Unsqueeze" => {
            let axes = arguments.ok_or("has no axes")?;
            let rank = dimensions.len() + axes.len();
            let axes = resolve_axes(&axes, rank)?;
            let mut sizes = dimensions.iter().copied();
            (0..rank).map(|axis| if axes.contains(&axis) { 1 } else { sizes.next().unwrap_or(1) }).collect()
        }
        _ => {
            // A requested size of 0 copies the input's size, and -1 is inferred from the element count.
            let requested_sizes = arguments.ok_or("has no shape")?;
            let resolve_size = |(axis, &size): (usize, &i64)| match size {
                0 if node.get_int("allowzero", 0) != 0 => 0,
                0 => dimensions.get(axis).copied().unwrap_or(0),
                size => size.max(1) as usize,
            };
            let known_sizes: Vec<_> = requested_sizes.iter().enumerate().map(resolve_size).collect();
            let inferred_size = element_count / count_elements(&known_sizes)?.max(1);
            let size_pairs = requested_sizes.iter().zip(known_sizes);
            size_pairs.map(|(&requested, known)| if requested < 0 { inferred_size } else { known }).collect()
        }
    };
    if count_elements(&output_dimensions)? != element_count {
        return Err(format!(
            "reshapes {dimensions:?} to {output_dimensions:?}, which changes the element count"
        ));
    }
    Ok(output_dimensions)
}

/// A list that older operator sets give as an attribute, and newer ones as an operand.
pub fn get_integer_list(node: &Node, attribute_name: &str, operand: Option<&Constant>) -> Option<Vec<i64>> {
    operand.map(to_integers).or(node.get_ints(attribute_name).map(Vec::from))
}

pub fn resolve_axes(axes: &[i64], rank: usize) -> Result<Vec<usize>, String> {
    axes.iter().map(|&axis| resolve_index(axis, rank)).collect()
}

/// A negative `index` counts from the end.
fn resolve_index(index: i64, length: usize) -> Result<usize, String> {
    let resolved = if index < 0 { index.saturating_add(length as i64) } else { index };
    usize::try_from(resolved).ok().filter(|&resolved| resolved < length).ok_or_else(|| {
        format!("has the index or axis {index}, which is out of range for a length of {length}")
    })
}

fn check_generated_count(element_count: usize) -> Result<(), String> {
    if element_count > MAX_GENERATED_ELEMENT_COUNT {
        return Err(format!(
            "generates {element_count} elements; the limit is {MAX_GENERATED_ELEMENT_COUNT}"
        ));
    }
    Ok(())
}

fn create_scalar(value: f64) -> Constant {
    arr0(value).into_dyn().into_shared()
}

fn create_vector(values: impl Iterator<Item = f64>) -> Constant {
    arr1(&values.collect::<Vec<_>>()).into_dyn().into_shared()
}

fn to_integers(constant: &Constant) -> Vec<i64> {
    constant.iter().map(|&value| value as i64).collect()
}
