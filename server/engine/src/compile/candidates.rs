//! Enumerates candidate layouts for a stage's output, and for the query ciphertexts that it reads.

use veilray_model::Shape;

use super::layout::{Axis, AxisDependencies, Layout, Tiling, count_index_bits};

/// The maximum bit length of a spatial position, which rules out overflow.
const MAX_POSITION_BITS: u32 = 30;

/// The distances in slots between adjacent rows and between adjacent columns.
pub(crate) type SlotStrides = [usize; 2];

/// Returns the position bits that rows and columns occupy, or `None` if they overlap.
fn spatial_bit_mask(slot_strides: SlotStrides, counts: [usize; 2]) -> Option<usize> {
    let bits =
        |axis: usize| (0..counts[axis]).fold(0, |bits, grid_index| bits | (grid_index * slot_strides[axis]));
    let has_distinct_positions = (0..2).all(|axis| slot_strides[axis] > 0 || counts[axis] <= 1);
    let rows = bits(0);
    let columns = bits(1);
    (has_distinct_positions && rows & columns == 0 && (rows | columns) >> MAX_POSITION_BITS == 0)
        .then_some(rows | columns)
}

fn free_bits(occupied_mask: usize) -> impl Iterator<Item = u32> {
    (0..usize::BITS - 1).filter(move |bit| occupied_mask >> bit & 1 == 0)
}

fn build_tensor_layout(
    grid: Shape,
    slot_strides: SlotStrides,
    channel_bits: &[u32],
    reduction_mask: usize,
    slot_count: usize,
) -> Layout {
    let [rows, columns] =
        slot_strides.map(|slot_stride| Axis::new(Tiling::Interleaved { stride: 1 }, slot_stride, &[]));
    let channels = Axis::new(Tiling::Interleaved { stride: grid.channels }, 0, channel_bits);
    let used = grid.extents().map(|extent| (0..extent).map(|index| (index, index)).collect::<Vec<_>>());
    Layout::new([channels, rows, columns], used.each_ref().map(Vec::as_slice), reduction_mask, slot_count)
}

/// Puts the logits in consecutive slots of a `period` that also holds the check slots.
pub(crate) fn output_layout(grid: Shape, period: usize, slot_count: usize) -> Layout {
    let bits: Vec<_> = free_bits(0).take(count_index_bits(grid.channels)).collect();
    let mut layout = build_tensor_layout(grid, [0; 2], &bits, 0, slot_count);
    layout.period = period;
    layout
}

/// Puts each value in a ciphertext of its own.
pub(crate) fn cohort_layout(values: usize) -> Layout {
    let bits: Vec<_> = free_bits(0).take(count_index_bits(values)).collect();
    build_tensor_layout(Shape::flat(values), [0; 2], &bits, 0, 1)
}

/// Enumerates the layouts with these `slot_strides`. From the lowest, the free position bits hold some channel bits, the
/// reduction mask, and the remaining channel bits, which may instead start at `input_period`.
///
/// Each bit of the reduction mask halves the number of diagonals, adds a rotation, and doubles the slots in use.
pub(crate) fn hidden_layer_layouts(
    grid: Shape,
    slot_strides: SlotStrides,
    input_period: usize,
    allows_rotate_and_sum: bool,
    slot_count: usize,
) -> Vec<Layout> {
    let Some(spatial_mask) = spatial_bit_mask(slot_strides, [grid.height, grid.width]) else {
        return Vec::new();
    };
    let free: Vec<_> = free_bits(spatial_mask).collect();
    let channel_bit_count = count_index_bits(grid.channels);
    let bits_below_period = free.partition_point(|&bit| 1 << bit < input_period);
    let max_bit_count = free.partition_point(|&bit| 1 << bit < slot_count).max(channel_bit_count) + 1;
    let mut layouts = Vec::new();
    for low_bit_count in 0..=channel_bit_count {
        let max_reduction_bit_count =
            if allows_rotate_and_sum { bits_below_period.saturating_sub(low_bit_count) } else { 0 };
        for reduction_bit_count in 0..=max_reduction_bit_count {
            let mask =
                free[low_bit_count..low_bit_count + reduction_bit_count].iter().map(|bit| 1 << bit).sum();
            for high_start in [
                low_bit_count + reduction_bit_count,
                bits_below_period.max(low_bit_count + reduction_bit_count),
            ] {
                let bits = [
                    &free[..low_bit_count],
                    &free[high_start..high_start + channel_bit_count - low_bit_count],
                ]
                .concat();
                if low_bit_count == channel_bit_count
                    || high_start + channel_bit_count - low_bit_count <= max_bit_count
                {
                    let layout = build_tensor_layout(grid, slot_strides, &bits, mask, slot_count);
                    if !layouts.contains(&layout) {
                        layouts.push(layout);
                    }
                }
            }
        }
    }
    layouts
}

/// Enumerates the layouts of an image that have the slot strides of `output`: along each axis, split by stride
/// offset or im2col.
pub(crate) fn query_layouts(
    dependencies: &[AxisDependencies; 3],
    channels: usize,
    output: &Layout,
) -> Vec<Layout> {
    let slot_strides = [output.axes[1].slot_stride, output.axes[2].slot_stride];
    let list_tilings = |dependencies: &AxisDependencies| {
        [Tiling::Interleaved { stride: dependencies.stride }, Tiling::im2col(dependencies)]
    };
    let build_layout = |tilings: [Tiling; 2]| {
        let grid_lengths = [0, 1].map(|axis| {
            dependencies[axis + 1]
                .pairs
                .iter()
                .map(|&(output_index, input_index)| tilings[axis].split(output_index, input_index).1 + 1)
                .max()
                .unwrap_or(0)
        });
        let mut free = free_bits(spatial_bit_mask(slot_strides, grid_lengths)?);
        let mut build_axis = |tiling: Tiling, slot_stride| {
            let bits: Vec<_> = free.by_ref().take(count_index_bits(tiling.stride_offset_count())).collect();
            Axis::new(tiling, slot_stride, &bits)
        };
        let [rows, columns] = tilings;
        let columns = build_axis(columns, slot_strides[1]);
        let rows = build_axis(rows, slot_strides[0]);
        let axes = [build_axis(Tiling::Interleaved { stride: channels }, 0), rows, columns];
        Some(Layout::new(
            axes,
            dependencies.each_ref().map(|dependencies| &dependencies.pairs[..]),
            0,
            output.slot_count(),
        ))
    };
    let pairs = list_tilings(&dependencies[1])
        .into_iter()
        .flat_map(|rows| list_tilings(&dependencies[2]).map(|columns| [rows.clone(), columns]));
    pairs.filter_map(build_layout).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    #[test]
    fn channels_fill_the_bits_that_a_stride_frees() {
        // The position bits are `ccyycxxc`.
        let layouts =
            hidden_layer_layouts(Shape { channels: 16, height: 4, width: 4 }, [16, 2], 256, false, 4096);
        let locate_slot = |coordinates| layouts[0].locate(coordinates).1;
        assert_eq!([1, 2, 4, 8].map(|channel| locate_slot([channel, 0, 0])), [1, 8, 64, 128]);
        assert_eq!(locate_slot([0, 3, 3]), 0b0011_0110);
    }

    #[test]
    fn overlapping_rows_and_columns_have_no_layout() {
        assert!(
            hidden_layer_layouts(Shape { channels: 1, height: 4, width: 4 }, [2, 1], 16, true, 4096)
                .is_empty()
        );
    }

    #[test]
    fn cohort_layout_has_one_ciphertext_per_value() {
        assert_eq!([0, 1, 2].map(|value| cohort_layout(3).locate([value, 0, 0])), [(0, 0), (1, 0), (2, 0)]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_element_has_its_own_slot_outside_the_reduction_mask(
            [channels, height, width] in [1..12usize, 1..7usize, 1..7usize],
            stride in 1..=2usize,
        ) {
            let grid = Shape { channels, height, width };
            let slot_strides = [width.next_power_of_two() * stride * stride, stride];
            let layouts = hidden_layer_layouts(grid, slot_strides, 128, true, 128);
            prop_assert!(!layouts.is_empty());
            for layout in layouts {
                let locations: BTreeSet<_> =
                    (0..grid.element_count()).map(|index| layout.locate(grid.coordinates(index))).collect();
                prop_assert_eq!(locations.len(), grid.element_count());
                prop_assert!(locations.iter().all(|(_, slot)| slot & layout.reduction_mask == 0));
            }
        }
    }
}
