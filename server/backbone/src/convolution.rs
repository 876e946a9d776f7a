//! Two-dimensional convolution, by im2col or by Winograd's algorithm.

use ndarray::Array2;

use crate::feature_maps::{FeatureMaps, Window};
use crate::gemm::multiply_matrices;
use crate::winograd::WinogradFilters;

/// The number of output pixels in one im2col matrix.
const IM2COL_ROW_COUNT: usize = 1024;

pub(crate) struct Convolution {
    window: Window,
    filters: Filters,
    bias: Vec<f32>,
}

enum Filters {
    /// A row for each tap and input channel, and a column for each output channel.
    Matrix(Array2<f32>),
    Winograd(WinogradFilters),
}

impl Convolution {
    /// `weights` are in PyTorch's order: output channel, input channel, row, column.
    pub fn new(window: Window, weights: &[f32], bias: Vec<f32>) -> Self {
        let output_channels = bias.len();
        let tap_count = window.tap_count();
        let input_channels = weights.len() / output_channels / tap_count;
        let filters = if WinogradFilters::is_applicable(window, input_channels, output_channels) {
            Filters::Winograd(WinogradFilters::new(weights, input_channels, output_channels))
        } else {
            Filters::Matrix(Array2::from_shape_fn(
                (tap_count * input_channels, output_channels),
                |(row, column)| {
                    weights
                        [(column * input_channels + row % input_channels) * tap_count + row / input_channels]
                },
            ))
        };
        Self { window, filters, bias }
    }

    /// Convolves `input`, and adds `shortcut` if there is one.
    pub fn forward(&self, input: &FeatureMaps, shortcut: Option<FeatureMaps>) -> FeatureMaps {
        let side = self.window.get_output_side(input.side);
        let channels = self.bias.len();
        let mut output = match shortcut {
            None => FeatureMaps {
                side,
                channels,
                values: self.bias.repeat(input.batch_size * side * side),
                ..*input
            },
            Some(mut sum) => {
                for pixel in sum.values.chunks_mut(channels) {
                    pixel.iter_mut().zip(&self.bias).for_each(|(value, bias)| *value += bias);
                }
                sum
            }
        };
        match &self.filters {
            Filters::Winograd(filters) => filters.accumulate_convolution(input, &mut output),
            // The input of a pointwise convolution is already its im2col matrix.
            Filters::Matrix(matrix) if self.window.size == 1 && self.window.stride == 1 => {
                multiply_matrices(&input.values, matrix, 1.0, &mut output.values);
            }
            Filters::Matrix(matrix) => self.accumulate_by_im2col(matrix, input, &mut output),
        }
        output
    }

    /// Copies each output pixel's window into a row of a matrix, and adds its product with `filters` to `output`.
    fn accumulate_by_im2col(&self, filters: &Array2<f32>, input: &FeatureMaps, output: &mut FeatureMaps) {
        let zeros = vec![0.0; input.channels];
        let mut patches = Vec::new();
        for (chunk_index, chunk) in output.values.chunks_mut(IM2COL_ROW_COUNT * output.channels).enumerate() {
            patches.clear();
            let output_indices = (chunk_index * IM2COL_ROW_COUNT..).take(chunk.len() / output.channels);
            let pixels = output_indices.flat_map(|index| input.iter_window(self.window, output.side, index));
            pixels.for_each(|pixel| patches.extend_from_slice(pixel.unwrap_or(&zeros)));
            multiply_matrices(&patches, filters, 1.0, chunk);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use rand::rngs::ChaCha8Rng;
    use rand::{RngExt, SeedableRng};
    use veilray_model::{Layer, Network, Op, Shape, WindowAxis};

    use super::*;

    const INPUT_CHANNELS: usize = 16;
    const OUTPUT_CHANNELS: usize = 32;

    fn to_planar(maps: &FeatureMaps) -> Vec<f32> {
        (0..maps.channels)
            .flat_map(|channel| maps.values[channel..].iter().step_by(maps.channels))
            .copied()
            .collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(1),
            cases: 40,
            ..Default::default()
        })]

        #[test]
        fn convolution_matches_the_schoolbook_algorithm(
            side in 1..12usize,
            kernel in prop::sample::select(&[1u16, 3, 3, 7][..]),
            stride in 1..3u16,
            seed: u64,
        ) {
            let mut rng = ChaCha8Rng::seed_from_u64(seed);
            let mut sample_values = |count| (0..count).map(|_| rng.random_range(-1.0..1.0)).collect::<Vec<f32>>();
            let window = Window { size: kernel.into(), stride: stride.into() };
            let weights = sample_values(OUTPUT_CHANNELS * INPUT_CHANNELS * window.tap_count());
            let bias = sample_values(OUTPUT_CHANNELS);
            let values = sample_values(side * side * INPUT_CHANNELS);
            let input = FeatureMaps { batch_size: 1, side, channels: INPUT_CHANNELS, values };
            let actual = to_planar(&Convolution::new(window, &weights, bias.clone()).forward(&input, None));

            let mut network = Network::new(Shape { channels: INPUT_CHANNELS, height: side, width: side });
            let op = Op::Convolution { window: [WindowAxis::new(kernel, stride, kernel / 2); 2], groups: 1 };
            network.push(Layer::new("conv", &[0], op).with_weights(weights, bias)).unwrap();
            let expected = network.forward(&to_planar(&input));

            prop_assert_eq!(actual.len(), expected.len());
            for (actual, expected) in actual.into_iter().zip(expected) {
                prop_assert!((f64::from(actual) - expected).abs() < 1e-3, "{actual}; expected {expected}");
            }
        }
    }
}
