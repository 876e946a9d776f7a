//! Conversions between vectors and Burn tensors.

use burn::tensor::{Device, Tensor, TensorData};

pub(super) fn create_tensor<const RANK: usize>(
    values: Vec<f32>,
    dimensions: [usize; RANK],
    device: &Device,
) -> Tensor<RANK> {
    Tensor::from_data(TensorData::new(values, dimensions), device)
}

pub(super) fn read_values<const RANK: usize>(tensor: Tensor<RANK>) -> Vec<f32> {
    tensor.into_data().iter().collect()
}
