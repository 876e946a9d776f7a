//! Reads stored tensors, from the ONNX file or from its external data.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Component, Path};

use ndarray::{ArcArray, IxDyn};

use crate::element_type::ElementType;
use crate::proto::Tensor;

/// The limit on the elements of one constant.
pub const MAX_ELEMENT_COUNT: usize = 1 << 26;

/// A value that does not depend on the image. Integers are exact up to 2^53.
pub type Constant = ArcArray<f64, IxDyn>;

/// The product of `dimensions`. Fails if the product of the nonzero ones exceeds [`MAX_ELEMENT_COUNT`].
pub fn count_elements(dimensions: &[usize]) -> Result<usize, String> {
    match dimensions.iter().try_fold(1usize, |count, &size| count.checked_mul(size.max(1))) {
        Some(..=MAX_ELEMENT_COUNT) => Ok(dimensions.iter().product()),
        _ => Err(format!("has more than {MAX_ELEMENT_COUNT} elements")),
    }
}

pub fn read_tensor(tensor: &Tensor, data_directory: &Path) -> Result<Constant, String> {
    let dimensions: Vec<_> = tensor.dims.iter().map(|&size| size as usize).collect();
    let element_count = count_elements(&dimensions)?;
    let element_type = ElementType::from_code(tensor.data_type.into())?;
    let element_bytes = element_type.get_byte_count();
    let raw_data = if tensor.external_data.is_empty() {
        &tensor.raw_data
    } else {
        &read_external_data(tensor, data_directory, element_count * element_bytes)?
    };
    let values: Vec<_> = raw_data
        .chunks_exact(element_bytes)
        .map(|bytes| decode_element(element_type, bytes))
        .chain(tensor.float_data.iter().map(|&value| value.into()))
        .chain(tensor.int32_data.iter().map(|&value| f64::from(value)))
        .chain(tensor.int64_data.iter().map(|&value| value as f64))
        .chain(tensor.double_data.iter().copied())
        .collect();
    let value_count = values.len();
    Constant::from_shape_vec(dimensions, values).map_err(|_| {
        format!("is cut off or damaged: it has {value_count} elements, and {element_count} were expected; export it again")
    })
}

fn decode_element(element_type: ElementType, bytes: &[u8]) -> f64 {
    let get_byte = |index: usize| bytes[index];
    match element_type {
        ElementType::Float32 => f32::from_le_bytes(std::array::from_fn(get_byte)).into(),
        ElementType::Float64 => f64::from_le_bytes(std::array::from_fn(get_byte)),
        ElementType::Int32 => i32::from_le_bytes(std::array::from_fn(get_byte)).into(),
        ElementType::Int64 => i64::from_le_bytes(std::array::from_fn(get_byte)) as f64,
        ElementType::Bool => bytes[0].into(),
    }
}

fn read_external_data(tensor: &Tensor, data_directory: &Path, byte_count: usize) -> Result<Vec<u8>, String> {
    let get_entry =
        |key| tensor.external_data.iter().find(|entry| entry.key == key).map(|entry| entry.value.as_str());
    let location = Path::new(get_entry("location").unwrap_or_default());
    // Prevents path traversal, by which an untrusted network could publish any local file as its weights.
    let is_symlink =
        |ancestor: &Path| data_directory.join(ancestor).is_symlink() && ancestor != Path::new("");
    if !location.components().all(|component| matches!(component, Component::Normal(_)))
        || location.ancestors().any(is_symlink)
    {
        return Err(format!(
            "is stored at {location:?}, which is not a regular file in the network's directory"
        ));
    }
    let offset = get_entry("offset").unwrap_or("0");
    let offset =
        offset.parse().map_err(|_| format!("has the offset {offset:?}; expected an unsigned integer"))?;
    let mut bytes = Vec::new();
    File::open(data_directory.join(location))
        .and_then(|mut file| {
            file.seek(SeekFrom::Start(offset))?;
            file.take(byte_count as u64).read_to_end(&mut bytes)
        })
        .map_err(|error| format!("is stored in {location:?} ({error}); keep that beside the network"))?;
    Ok(bytes)
}
