//! Finds the non-zero diagonals of a matrix between two layouts, from its three axes rather than from its entries.
//!
//! In the diagonal method (Halevi and Shoup, "Algorithms in HElib", 2014), a product moves from its input's slot to
//! its output's by a distance modulo the input's period. The bits of that distance in the *reduction mask* are
//! covered afterwards, for all products at once, by rotate-and-sum. The other bits are a rotation of the input, and
//! each such rotation is one diagonal. This is the hybrid method of Juvekar, Vaikuntanathan and Chandrakasan,
//! "GAZELLE" (2018).
//!
//! A dense layer from 8 slots to 2 has distances 0 to 7. With the reduction mask `0b110` it has two diagonals, 0 and
//! 1, followed by rotate-and-sum over steps 2 and 4.

use std::collections::BTreeMap;

use fixedbitset::FixedBitSet;

use super::layout::{AxisDependencies, Layout};

/// For each pair of an output and an input ciphertext, the rotations between them.
pub(crate) struct Diagonals(pub BTreeMap<(usize, usize), FixedBitSet>);

/// Returns a stage's reduction mask: that of `output`, and the bits from its period up to `input_period`.
pub(crate) fn compute_reduction_mask(output: &Layout, input_period: usize) -> usize {
    output.reduction_mask | input_period.saturating_sub(output.period)
}

/// Returns the minimum distance from an output to an input that it reads, ignoring the origins.
///
/// If the origins differ by this, every axis's distances start at zero, and none borrows from the bits of another.
pub(crate) fn min_distance(dependencies: &[AxisDependencies; 3], input: &Layout, output: &Layout) -> isize {
    let min_along_axis = |axis: usize| {
        let bits = if axis == 0 { input.period - 1 } else { usize::MAX };
        let position = |layout: &Layout, output_index, index| {
            (layout.axes[axis].position(output_index, index) & bits) as isize
        };
        dependencies[axis]
            .pairs
            .iter()
            .map(|&(output_index, input_index)| {
                position(input, output_index, input_index) - position(output, output_index, output_index)
            })
            .min()
    };
    (0..3).filter_map(min_along_axis).sum()
}

impl Diagonals {
    pub fn new(
        dependencies: &[AxisDependencies; 3],
        input: &Layout,
        output: &Layout,
        reduction_mask: usize,
    ) -> Self {
        let period = input.period;
        let slot_bits = input.slot_count().ilog2();
        let [channels, rows, columns] = [0, 1, 2].map(|axis| {
            let mut distances = Self(BTreeMap::new());
            for &(output_index, index) in &dependencies[axis].pairs {
                let output_position = output.axes[axis].position(output_index, output_index);
                let input_position = input.axes[axis].position(output_index, index);
                distances
                    .get_or_insert_set((output_position >> slot_bits, input_position >> slot_bits), period)
                    .insert(input_position.wrapping_sub(output_position) & (period - 1));
            }
            distances
        });
        let spatial = rows.minkowski_sum(&columns, period, 0, period - 1);
        let combined = channels.minkowski_sum(
            &spatial,
            period,
            input.origin.wrapping_sub(output.origin),
            (period - 1) & !reduction_mask,
        );
        let to_ciphertext_indices = |((output_bits, input_bits), set)| {
            ((output.ciphertext_index(output_bits), input.ciphertext_index(input_bits)), set)
        };
        Self(combined.0.into_iter().map(to_ciphertext_indices).collect())
    }

    pub fn count(&self) -> usize {
        self.0.values().map(|set| set.count_ones(..)).sum()
    }

    fn get_or_insert_set(&mut self, pair: (usize, usize), period: usize) -> &mut FixedBitSet {
        self.0.entry(pair).or_insert_with(|| FixedBitSet::with_capacity(period))
    }

    /// Computes the Minkowski sum of two sets of distances: every `(a + b + offset) & kept_bits`.
    fn minkowski_sum(&self, other: &Self, period: usize, offset: usize, kept_bits: usize) -> Self {
        let mut sums = Self(BTreeMap::new());
        for (other_pair, others) in &other.0 {
            let others: Vec<_> = others.ones().map(|distance| distance.wrapping_add(offset)).collect();
            for (pair, distances) in &self.0 {
                let set = sums.get_or_insert_set((pair.0 | other_pair.0, pair.1 | other_pair.1), period);
                for distance in distances.ones() {
                    others.iter().for_each(|other| set.insert(distance.wrapping_add(*other) & kept_bits));
                }
            }
        }
        sums
    }
}

#[cfg(test)]
mod tests {
    use veilray_model::WindowAxis;

    use super::*;
    use crate::compile::candidates::{hidden_layer_layouts, output_layout, query_layouts};
    use crate::compile::lowering::{Source, lower_network};
    use crate::test_networks::NetworkBuilder;

    const SLOT_COUNT: usize = 4096;

    /// Returns the rotations of a one-layer network for each query layout, with the origins aligned.
    fn list_rotations(builder: &NetworkBuilder, output: &Layout) -> Vec<Vec<usize>> {
        let stage = lower_network(&builder.network, &[1.0; 2]).unwrap().remove(0);
        let dependencies =
            AxisDependencies::project(&stage.affine.terms[&Source::Input], builder.network.shapes()[1]);
        let find_rotations = |mut input: Layout| {
            input.origin = min_distance(&dependencies, &input, output).wrapping_neg() as usize;
            let reduction_mask = compute_reduction_mask(output, input.period);
            Diagonals::new(&dependencies, &input, output, reduction_mask).0[&(0, 0)].ones().collect()
        };
        query_layouts(&dependencies, 1, output).into_iter().map(find_rotations).collect()
    }

    /// The example in `docs/compiler.md`: a 2x2 kernel on a 4x4 image.
    fn list_convolution_rotations() -> Vec<Vec<usize>> {
        let builder = NetworkBuilder::new(4).add_convolution(1, WindowAxis::new(2, 1, 0));
        let layouts = hidden_layer_layouts(builder.network.shapes()[1], [4, 1], 16, false, SLOT_COUNT);
        list_rotations(&builder, &layouts[0])
    }

    #[test]
    fn convolution_has_one_diagonal_per_tap() {
        assert_eq!(list_convolution_rotations()[0], [0, 1, 4, 5]);
    }

    #[test]
    fn im2col_replaces_the_diagonals_by_rotate_and_sum() {
        assert_eq!(list_convolution_rotations()[3], [0]);
    }

    #[test]
    fn dense_layer_has_one_diagonal_per_slot_of_the_output_period() {
        let builder = NetworkBuilder::new(4).add_dense(4);
        let mut output = output_layout(builder.network.shapes()[1], 4, SLOT_COUNT);
        output.axes[1].slot_stride = 4;
        output.axes[2].slot_stride = 1;
        assert_eq!(list_rotations(&builder, &output)[0], [0, 1, 2, 3]);
    }
}
