//! Winograd convolution F(4x4, 3x3), from Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks" (2016).
//!
//! A 6x6 input tile `d` and a 3x3 filter `g` give the 4x4 output tile `A^T [(G g G^T) * (B^T d B)] A`, where `*` is
//! element-wise: 36 multiplications in place of 144. Summed over the input channels, each of those 36 is a matrix
//! product. For example, 16 tiles with 64 input and 128 output channels take 36 products of 16x64 by 64x128.

use ndarray::Array2;

use crate::feature_maps::{FeatureMaps, Position, Window};
use crate::gemm::multiply_matrices;

const INPUT_TILE_SIDE: usize = 6;
const OUTPUT_TILE_SIDE: usize = 4;
const TILE_ELEMENT_COUNT: usize = INPUT_TILE_SIDE * INPUT_TILE_SIDE;
/// The number of channels that are transformed together, in SIMD registers.
const LANE_COUNT: usize = 16;
/// The maximum number of tiles, and so of rows, in one matrix product.
const TILES_PER_PRODUCT: usize = 196;

/// `B^T` in the paper.
#[rustfmt::skip]
const INPUT_TRANSFORM: [[f32; 6]; 6] = [
    [4.0,  0.0, -5.0,  0.0, 1.0, 0.0],
    [0.0, -4.0, -4.0,  1.0, 1.0, 0.0],
    [0.0,  4.0, -4.0, -1.0, 1.0, 0.0],
    [0.0, -2.0, -1.0,  2.0, 1.0, 0.0],
    [0.0,  2.0, -1.0, -2.0, 1.0, 0.0],
    [0.0,  4.0,  0.0, -5.0, 0.0, 1.0],
];
/// `G`.
const FILTER_TRANSFORM: [[f32; 3]; 6] = [
    [1.0 / 4.0, 0.0, 0.0],
    [-1.0 / 6.0, -1.0 / 6.0, -1.0 / 6.0],
    [-1.0 / 6.0, 1.0 / 6.0, -1.0 / 6.0],
    [1.0 / 24.0, 1.0 / 12.0, 1.0 / 6.0],
    [1.0 / 24.0, -1.0 / 12.0, 1.0 / 6.0],
    [0.0, 0.0, 1.0],
];
/// `A^T`.
#[rustfmt::skip]
const OUTPUT_TRANSFORM: [[f32; 6]; 4] = [
    [1.0, 1.0,  1.0, 1.0,  1.0, 0.0],
    [0.0, 1.0, -1.0, 2.0, -2.0, 0.0],
    [0.0, 1.0,  1.0, 4.0,  4.0, 0.0],
    [0.0, 1.0, -1.0, 8.0, -8.0, 1.0],
];

type Vector = [f32; LANE_COUNT];

/// Transformed filters.
pub(crate) struct WinogradFilters {
    /// For each element of a tile, a matrix from input channels to output channels.
    matrices: Vec<Array2<f32>>,
}

impl WinogradFilters {
    pub fn is_applicable(window: Window, input_channels: usize, output_channels: usize) -> bool {
        matches!(window, Window { size: 3, stride: 1 })
            && input_channels.is_multiple_of(LANE_COUNT)
            && output_channels.is_multiple_of(LANE_COUNT)
    }

    /// Transforms `weights`, which are in PyTorch's order.
    pub fn new(weights: &[f32], input_channels: usize, output_channels: usize) -> Self {
        let vector_count = input_channels * output_channels / LANE_COUNT;
        let mut matrices = vec![vec![[0.0; LANE_COUNT]; vector_count]; TILE_ELEMENT_COUNT];
        for (vector_index, offset) in (0..input_channels * output_channels).step_by(LANE_COUNT).enumerate() {
            let input_channel = offset / output_channels;
            let first_output_channel = offset % output_channels;
            let read_tap = |row, column| {
                std::array::from_fn(|lane| {
                    let filter_index = (first_output_channel + lane) * input_channels + input_channel;
                    weights[(filter_index * 3 + row) * 3 + column]
                })
            };
            transform_tile(&FILTER_TRANSFORM, read_tap, |row, column, vector| {
                matrices[get_element_index(row, column)][vector_index] = vector;
            });
        }
        let to_matrix = |vectors: Vec<Vector>| {
            Array2::from_shape_vec((input_channels, output_channels), vectors.into_flattened())
                .expect("the channel counts are multiples of LANE_COUNT")
        };
        Self { matrices: matrices.into_iter().map(to_matrix).collect() }
    }

    /// Adds the convolution of `input` to `output`.
    pub fn accumulate_convolution(&self, input: &FeatureMaps, output: &mut FeatureMaps) {
        let tiles_per_side = input.side.div_ceil(OUTPUT_TILE_SIDE);
        let corners: Vec<_> = (0..input.batch_size * tiles_per_side.pow(2))
            .map(|index| Position::from_window_index(index, tiles_per_side, OUTPUT_TILE_SIDE))
            .collect();
        let max_tile_count = TILES_PER_PRODUCT.min(corners.len());
        let mut tiles = TransformedTiles::new(max_tile_count, input.channels);
        let mut products = TransformedTiles::new(max_tile_count, output.channels);
        for corners in corners.chunks(TILES_PER_PRODUCT) {
            tiles.transform_input(input, corners);
            for (element_index, filters) in self.matrices.iter().enumerate() {
                let tile_matrix = tiles.get_matrix_mut(element_index, corners.len());
                multiply_matrices(
                    tile_matrix,
                    filters,
                    0.0,
                    products.get_matrix_mut(element_index, corners.len()),
                );
            }
            products.accumulate_output(output, corners);
        }
    }
}

/// Tiles in the Winograd domain: for each element of a tile, a matrix with one row of channels per tile.
struct TransformedTiles {
    vectors: Vec<Vector>,
    vectors_per_row: usize,
    /// The distance between matrices. It is odd, so that a tile's elements do not all map to one cache set.
    matrix_stride: usize,
}

impl TransformedTiles {
    fn new(max_tile_count: usize, channels: usize) -> Self {
        let vectors_per_row = channels / LANE_COUNT;
        let matrix_stride = (max_tile_count * vectors_per_row) | 1;
        Self {
            vectors: vec![[0.0; LANE_COUNT]; TILE_ELEMENT_COUNT * matrix_stride],
            vectors_per_row,
            matrix_stride,
        }
    }

    fn get_matrix_mut(&mut self, element_index: usize, tile_count: usize) -> &mut [f32] {
        self.vectors[element_index * self.matrix_stride..][..tile_count * self.vectors_per_row]
            .as_flattened_mut()
    }

    /// Stores `B^T d B` for the tile `d` at each of `corners`, which are positions in the padded input.
    fn transform_input(&mut self, input: &FeatureMaps, corners: &[Position]) {
        let Self { ref mut vectors, vectors_per_row, matrix_stride } = *self;
        let zeros = vec![0.0; input.channels];
        for (tile_index, corner) in corners.iter().enumerate() {
            let pixels: [&[Vector]; TILE_ELEMENT_COUNT] = std::array::from_fn(|index| {
                let position = corner.add_offset(index / INPUT_TILE_SIDE, index % INPUT_TILE_SIDE);
                input.get_pixel(position, 1).unwrap_or(&zeros).as_chunks().0
            });
            for (vector_index, offset) in (tile_index * vectors_per_row..).take(vectors_per_row).enumerate() {
                let read_element = |row, column| pixels[get_element_index(row, column)][vector_index];
                transform_tile(&INPUT_TRANSFORM, read_element, |row, column, vector| {
                    vectors[get_element_index(row, column) * matrix_stride + offset] = vector;
                });
            }
        }
    }

    /// Adds `A^T m A`, for each stored tile `m`, to `output` at `corners`. Elements beyond its edge are discarded.
    fn accumulate_output(&self, output: &mut FeatureMaps, corners: &[Position]) {
        for (tile_index, corner) in corners.iter().enumerate() {
            for vector_index in 0..self.vectors_per_row {
                let offset = tile_index * self.vectors_per_row + vector_index;
                let read_element =
                    |row, column| self.vectors[get_element_index(row, column) * self.matrix_stride + offset];
                transform_tile(&OUTPUT_TRANSFORM, read_element, |row, column, vector| {
                    if let Some(pixel_offset) = output.get_pixel_offset(corner.add_offset(row, column), 0) {
                        let sums = output.values[pixel_offset..].as_chunks_mut().0;
                        add_scaled(&mut sums[vector_index], 1.0, &vector);
                    }
                });
            }
        }
    }
}

fn get_element_index(row: usize, column: usize) -> usize {
    row * INPUT_TILE_SIDE + column
}

/// Computes `matrix * tile * matrix^T` in each lane.
#[inline(always)]
fn transform_tile<const IN: usize, const OUT: usize>(
    matrix: &[[f32; IN]; OUT],
    read_element: impl Fn(usize, usize) -> Vector,
    mut write_element: impl FnMut(usize, usize, Vector),
) {
    let mut transformed_rows = [[[0.0; LANE_COUNT]; OUT]; IN];
    for (row, transformed_row) in transformed_rows.iter_mut().enumerate() {
        *transformed_row = transform_axis(matrix, |column| read_element(row, column));
    }
    let read_transformed = |row: usize, column: usize| transformed_rows[row][column];
    for column in 0..OUT {
        for (row, vector) in
            transform_axis(matrix, |row| read_transformed(row, column)).into_iter().enumerate()
        {
            write_element(row, column, vector);
        }
    }
}

/// Multiplies `matrix` by one row or column of a tile. Inlining removes the products with the matrix's zeros.
#[inline(always)]
fn transform_axis<const IN: usize, const OUT: usize>(
    matrix: &[[f32; IN]; OUT],
    read_element: impl Fn(usize) -> Vector,
) -> [Vector; OUT] {
    // -0.0 is the additive identity, so the first addition is optimised away.
    let mut sums = [[-0.0; LANE_COUNT]; OUT];
    for index in 0..IN {
        let vector = read_element(index);
        for (sum, factors) in sums.iter_mut().zip(matrix) {
            if factors[index] != 0.0 {
                add_scaled(sum, factors[index], &vector);
            }
        }
    }
    sums
}

#[inline(always)]
fn add_scaled(sum: &mut Vector, factor: f32, vector: &Vector) {
    sum.iter_mut().zip(vector).for_each(|(sum, value)| *sum += factor * value);
}
