//! Layouts: the ciphertext and slot of each element of a tensor.
//!
//! An element's *position* is the bitwise OR of three parts, from its channel, row and column, on disjoint bits. The
//! low bits, plus an origin, are its slot, and the bits above select its ciphertext. A convolution therefore moves
//! every element by one of a few distances, wherever it is in the image.
//!
//! A stride leaves gaps that further channels fill, as in the multiplexed packing of Lee et al., "Low-Complexity
//! Deep Convolutional Neural Networks on Fully Homomorphic Encryption Using Multiplexed Parallel Convolutions"
//! (2022). For 4 channels of 8x8 the position bits are `ccyyyxxx`; after a stride of 2, 16 channels of 4x4 are
//! `ccyycxxc`.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;
use veilray_model::Shape;

use super::lowering::LinearTerm;

/// The input indices that each output index reads, along one axis.
pub(crate) struct AxisDependencies {
    /// Output index and input index, in ascending order.
    pub pairs: Vec<(usize, usize)>,
    /// How far the window moves from one output to the next.
    pub stride: usize,
}

impl AxisDependencies {
    /// Projects a term's sparsity pattern onto the channel, row and column axes. The pattern is a subset of their
    /// product.
    pub fn project(term: &LinearTerm, output: Shape) -> [Self; 3] {
        let coordinates: Vec<_> =
            (0..term.grid.element_count()).map(|index| term.grid.coordinates(index)).collect();
        let mut sets = [(); 3].map(|()| FxHashSet::default());
        let mut last_output_index = term.grid.extents().map(|extent| vec![usize::MAX; extent]);
        for row in 0..output.element_count() {
            let output_coordinates = output.coordinates(row);
            for &(column, _) in term.matrix.row(row) {
                for (axis, input_index) in coordinates[column as usize].into_iter().enumerate() {
                    if std::mem::replace(&mut last_output_index[axis][input_index], output_coordinates[axis])
                        != output_coordinates[axis]
                    {
                        sets[axis].insert((output_coordinates[axis], input_index));
                    }
                }
            }
        }
        sets.map(|set| {
            let mut pairs: Vec<_> = set.into_iter().collect();
            pairs.sort_unstable();
            let spans: Vec<_> = pairs
                .chunk_by(|a, b| a.0 == b.0)
                .map(|group| [group[0].1, group[group.len() - 1].1])
                .collect();
            let strides =
                spans.windows(2).flat_map(|pair| [0, 1].map(|end| pair[1][end].saturating_sub(pair[0][end])));
            Self { stride: strides.max().unwrap_or(1).max(1), pairs }
        })
    }
}

/// Splits an index into a *stride offset*, which takes any free bits, and a *grid index*, whose values are evenly
/// spaced.
#[derive(Clone, PartialEq)]
pub(crate) enum Tiling {
    /// `index = grid_index * stride + stride_offset`. The channel axis uses a stride equal to its length.
    Interleaved { stride: usize },
    /// One copy for each tap of each window. Only the client can copy at no cost, so only queries use this.
    Im2col { stride: usize, taps: Vec<isize> },
}

impl Tiling {
    pub fn im2col(dependencies: &AxisDependencies) -> Self {
        let taps: BTreeSet<_> = dependencies
            .pairs
            .iter()
            .map(|&(output_index, input_index)| {
                compute_tap_offset(dependencies.stride, output_index, input_index)
            })
            .collect();
        Self::Im2col { stride: dependencies.stride, taps: taps.into_iter().collect() }
    }

    pub fn stride_offset_count(&self) -> usize {
        match self {
            Self::Interleaved { stride } => *stride,
            Self::Im2col { taps, .. } => taps.len(),
        }
    }

    /// Returns the stride offset and grid index of the copy of `index` that `output_index` reads.
    pub fn split(&self, output_index: usize, index: usize) -> (usize, usize) {
        match self {
            Self::Interleaved { stride } => (index % stride, index / stride),
            Self::Im2col { stride, taps } => (
                taps.partition_point(|&tap| tap < compute_tap_offset(*stride, output_index, index)),
                output_index,
            ),
        }
    }
}

fn compute_tap_offset(stride: usize, output_index: usize, index: usize) -> isize {
    index as isize - (stride * output_index) as isize
}

/// One of a position's three parts.
#[derive(Clone, PartialEq)]
pub(crate) struct Axis {
    tiling: Tiling,
    /// The distance in slots between consecutive grid indices.
    pub slot_stride: usize,
    /// The position bits of each stride offset.
    offset_positions: Vec<usize>,
}

impl Axis {
    /// Deposits the bits of the stride offset at the positions `bits`, lowest first.
    pub fn new(tiling: Tiling, slot_stride: usize, bits: &[u32]) -> Self {
        let deposit_bits = |stride_offset: usize| {
            bits.iter()
                .enumerate()
                .map(|(source_bit, target_bit)| (stride_offset >> source_bit & 1) << target_bit)
                .sum()
        };
        Self {
            offset_positions: (0..tiling.stride_offset_count()).map(deposit_bits).collect(),
            tiling,
            slot_stride,
        }
    }

    pub fn position(&self, output_index: usize, index: usize) -> usize {
        let (stride_offset, grid_index) = self.tiling.split(output_index, index);
        self.offset_positions[stride_offset] | (grid_index * self.slot_stride)
    }
}

/// The number of bits that represent every number below `count`.
pub(crate) fn count_index_bits(count: usize) -> usize {
    count.next_power_of_two().ilog2() as usize
}

/// A tensor's packing.
#[derive(Clone, PartialEq)]
pub(crate) struct Layout {
    pub axes: [Axis; 3],
    /// Added to every slot, cyclically.
    pub origin: usize,
    /// Each ciphertext repeats after this many slots.
    pub period: usize,
    /// Position bits below the period that no element uses, over which partial sums are spread. After
    /// rotate-and-sum, those slots hold other sums of similar magnitude, which the next stage's diagonals multiply
    /// by zero.
    pub reduction_mask: usize,
    /// The position bits above the slot, for each ciphertext in use, in ascending order.
    pub ciphertexts: Vec<usize>,
    slot_count: usize,
}

impl Layout {
    /// `used` lists each axis's pairs of output index and input index.
    pub fn new(
        axes: [Axis; 3],
        used: [&[(usize, usize)]; 3],
        reduction_mask: usize,
        slot_count: usize,
    ) -> Self {
        let mut occupied = reduction_mask;
        let mut ciphertexts = vec![0];
        for (axis, used) in axes.iter().zip(used) {
            let positions = used.iter().map(|&(output_index, index)| axis.position(output_index, index));
            let parts: BTreeSet<_> = positions
                .inspect(|position| occupied |= position)
                .map(|position| position / slot_count)
                .collect();
            ciphertexts =
                ciphertexts.iter().flat_map(|others| parts.iter().map(move |part| others | part)).collect();
        }
        ciphertexts.sort_unstable();
        Self {
            axes,
            origin: 0,
            period: (occupied + 1).next_power_of_two().min(slot_count),
            reduction_mask,
            ciphertexts,
            slot_count,
        }
    }

    /// Returns the index of the ciphertext whose positions have `upper_bits` above the slot.
    pub fn ciphertext_index(&self, upper_bits: usize) -> usize {
        self.ciphertexts.partition_point(|&bits| bits < upper_bits)
    }

    /// Returns the ciphertext index and slot of the copy of the element at `coordinates` that the output at `output_coordinates` reads.
    pub fn locate_copy(&self, output_coordinates: [usize; 3], coordinates: [usize; 3]) -> (usize, usize) {
        let position = (0..3).fold(0, |bits, axis| {
            bits | self.axes[axis].position(output_coordinates[axis], coordinates[axis])
        });
        (
            self.ciphertext_index(position >> self.slot_count.ilog2()),
            position.wrapping_add(self.origin) & (self.period - 1),
        )
    }

    /// Returns the ciphertext index and slot of an element, in a layout without copies.
    pub fn locate(&self, coordinates: [usize; 3]) -> (usize, usize) {
        self.locate_copy(coordinates, coordinates)
    }

    pub fn slot_count(&self) -> usize {
        self.slot_count
    }
}
