//! Schedules a stage's rotations, which determines its keys: baby steps, giant steps and rotate-and-sum.
//!
//! `evaluate/bsgs.rs` describes the algorithm. Diagonals 0 to 15 with the baby-step mask `0b0011` take the baby
//! steps 1, 2 and 3 and the giant steps 4, 8 and 12: six rotations instead of fifteen.

use std::collections::{BTreeMap, BTreeSet};

use fixedbitset::FixedBitSet;
use veilray_ckks::{KeySpec, KeySwitchKind};

use super::cost::{Cost, KeySwitchParameters, select_cheapest};
use super::diagonals::Diagonals;

const MAX_HOISTED_ROTATIONS: usize = 16;
const MAX_ROTATE_AND_SUM_TREE_BITS: u32 = 3;
/// More keys than this save little time in a stage's rotate-and-sum, and every new client must upload them.
const MAX_ROTATE_AND_SUM_KEYS: usize = 8;
/// The number of BSGS splits, among those with the lowest estimates, that are costed in full.
const SPLIT_SHORTLIST_LENGTH: usize = 4;

/// Several rotations of one value, in hoisting groups of `hoisted_rotation_count`. Each group starts from the last result of the
/// previous one.
///
/// Offsets `[0, 1, 2, 3]` in groups of 1 take one key and three decompositions; in a group of 3, three keys and one
/// decomposition.
#[derive(Clone)]
pub(crate) struct RotationTree {
    /// Ascending, from zero.
    pub offsets: Vec<usize>,
    pub hoisted_rotation_count: usize,
}

impl RotationTree {
    /// Yields the index of each group's source offset, and the group's rotation steps from that source.
    pub fn hoisting_groups(&self) -> impl Iterator<Item = (usize, impl Iterator<Item = usize>)> {
        (0..self.offsets.len() - 1).step_by(self.hoisted_rotation_count).map(move |source| {
            (
                source,
                self.offsets[source + 1..]
                    .iter()
                    .take(self.hoisted_rotation_count)
                    .map(move |offset| offset - self.offsets[source]),
            )
        })
    }

    pub fn rotation_count(&self) -> usize {
        self.offsets.len() - 1
    }

    fn steps(&self) -> impl Iterator<Item = usize> {
        self.hoisting_groups().flat_map(|(_, steps)| steps)
    }

    fn estimate_time(&self, key_shape: KeySwitchParameters, is_root_extended: bool) -> Cost {
        let decompositions = self
            .hoisting_groups()
            .map(|(source, _)| key_shape.decomposition_cost(is_root_extended || source > 0));
        decompositions.sum::<Cost>() + key_shape.inner_product_cost() * self.rotation_count()
    }
}

/// The constraints and the objective of a schedule.
pub(crate) struct ScheduleConstraints {
    pub level: usize,
    /// The number of primes above the level.
    pub available_special_primes: usize,
    /// Whether the sums before the rescale are large enough to tolerate the noise of wide digits.
    pub allows_wide_digits: bool,
    /// The cost of one uploaded limb, in NTTs.
    pub upload_cost_weight: f64,
}

/// How one stage's affine map is computed.
#[derive(Clone)]
pub(crate) struct Schedule {
    /// For rotations of the inputs.
    pub baby_step_key_shape: KeySwitchParameters,
    /// For rotations of the sums: giant steps and rotate-and-sum.
    pub giant_step_key_shape: KeySwitchParameters,
    /// These bits of a diagonal's rotation are a baby step; the others are a giant step.
    pub baby_step_mask: usize,
    /// By term, then by input ciphertext.
    pub baby_steps: Vec<Vec<RotationTree>>,
    /// By output ciphertext. They are summed from the last to the first by Horner's rule, so none is hoisted.
    pub giant_steps: Vec<RotationTree>,
    /// Each replaces the sum by the sum of its rotations.
    pub rotate_and_sum_steps: Vec<RotationTree>,
}

impl Schedule {
    /// Finds the cheapest schedule for `terms`, each of which has its number of input ciphertexts.
    pub fn new(
        terms: &[(Diagonals, usize)],
        output_count: usize,
        reduction_mask: usize,
        constraints: &ScheduleConstraints,
    ) -> (Cost, Self) {
        let diagonal_count: usize = terms.iter().map(|(diagonals, _)| diagonals.count()).sum();
        let rotations =
            terms.iter().flat_map(|(diagonals, _)| diagonals.0.values().flat_map(FixedBitSet::ones));
        let used_bits = rotations.fold(0, |bits, rotation| bits | rotation);
        let low_masks =
            (0..=(used_bits + 1).next_power_of_two().ilog2()).map(|bit_count| (1usize << bit_count) - 1);
        let masks: BTreeSet<_> = low_masks.flat_map(|low| [used_bits & low, used_bits & !low]).collect();
        let mut splits: Vec<_> =
            masks.into_iter().map(|mask| BsgsSplit::new(terms, output_count, mask)).collect();
        let ScheduleConstraints { level, allows_wide_digits, upload_cost_weight, .. } = *constraints;
        let max_special_prime_count = constraints.available_special_primes.min(level);
        let get_key_shapes = |special_prime_count| {
            [false, allows_wide_digits]
                .map(|is_wide| KeySwitchParameters::new(level, special_prime_count, is_wide))
        };
        splits.sort_by_cached_key(|split| {
            let [baby_step_key_shape, giant_step_key_shape] = get_key_shapes(max_special_prime_count);
            split.estimate_cost(baby_step_key_shape, giant_step_key_shape).objective(upload_cost_weight)
                as u64
        });
        splits.truncate(SPLIT_SHORTLIST_LENGTH);

        let special_prime_counts =
            if used_bits | reduction_mask == 0 { 0..=0 } else { 1..=max_special_prime_count };
        let options = special_prime_counts.flat_map(|special_prime_count| {
            let [baby_step_key_shape, giant_step_key_shape] = get_key_shapes(special_prime_count);
            let (rotate_and_sum_cost, rotate_and_sum_steps) = plan_rotate_and_sum(
                reduction_mask,
                output_count,
                giant_step_key_shape,
                MAX_ROTATE_AND_SUM_KEYS,
                upload_cost_weight,
            );
            let fixed_cost = rotate_and_sum_cost
                + giant_step_key_shape.diagonal_cost() * diagonal_count
                + giant_step_key_shape.rescale_cost() * output_count;
            splits.iter().map(move |split| {
                let (baby_cost, baby_steps) = split.plan_baby_steps(baby_step_key_shape, upload_cost_weight);
                let giant_cost = estimate_cost(split.giant_steps.iter(), giant_step_key_shape, true, 1);
                let schedule = Self {
                    baby_step_key_shape,
                    giant_step_key_shape,
                    baby_step_mask: split.baby_step_mask,
                    baby_steps,
                    giant_steps: split.giant_steps.clone(),
                    rotate_and_sum_steps: rotate_and_sum_steps.clone(),
                };
                (fixed_cost + baby_cost + giant_cost, schedule)
            })
        });
        select_cheapest(options, upload_cost_weight)
    }

    /// The schedule of `term_count` terms whose values all stay in their slots.
    pub fn without_rotations(level: usize, term_count: usize) -> Self {
        let key_shape = KeySwitchParameters::new(level, 0, false);
        let baby_steps = vec![Vec::new(); term_count];
        Self {
            baby_step_key_shape: key_shape,
            giant_step_key_shape: key_shape,
            baby_step_mask: 0,
            baby_steps,
            giant_steps: Vec::new(),
            rotate_and_sum_steps: Vec::new(),
        }
    }

    /// Approximates the cost of [`Self::new`] from the counts alone.
    pub fn estimate(
        diagonal_count: usize,
        input_count: usize,
        output_count: usize,
        reduction_mask: usize,
        constraints: &ScheduleConstraints,
    ) -> Cost {
        let key_shape = KeySwitchParameters::new(
            constraints.level,
            constraints.available_special_primes.min(constraints.level),
            constraints.allows_wide_digits,
        );
        let reduction_step_count = reduction_mask.count_ones() as usize;
        let bsgs_step_count = (2 * diagonal_count.isqrt()).saturating_sub(input_count.min(output_count) + 1);
        (key_shape.decomposition_cost(true) + key_shape.inner_product_cost())
            * (bsgs_step_count + reduction_step_count * output_count)
            + key_shape.key_upload_cost() * (reduction_step_count + bsgs_step_count.min(3))
            + key_shape.diagonal_cost() * diagonal_count
            + key_shape.rescale_cost() * output_count
    }

    /// The level at which the stage reads its inputs.
    pub fn level(&self) -> usize {
        self.giant_step_key_shape.level
    }

    /// The key of each rotation that the stage performs.
    pub fn rotation_keys(&self) -> impl Iterator<Item = KeySpec> {
        let baby_step_rotations = self
            .baby_steps
            .iter()
            .flatten()
            .flat_map(RotationTree::steps)
            .map(|steps| (self.baby_step_key_shape, steps));
        let giant_step_rotations = self
            .giant_steps
            .iter()
            .flat_map(|giant_steps| std::iter::once(giant_steps).chain(&self.rotate_and_sum_steps));
        let giant_step_rotations = giant_step_rotations
            .flat_map(RotationTree::steps)
            .map(|steps| (self.giant_step_key_shape, steps));
        baby_step_rotations
            .chain(giant_step_rotations)
            .map(|(key_shape, steps)| key_shape.key_spec(KeySwitchKind::Rotation(steps)))
    }
}

/// The cost of `run_count` runs of each tree, and of their distinct keys.
fn estimate_cost<'a>(
    trees: impl Iterator<Item = &'a RotationTree> + Clone,
    key_shape: KeySwitchParameters,
    is_root_extended: bool,
    run_count: usize,
) -> Cost {
    let keys: BTreeSet<_> = trees.clone().flat_map(RotationTree::steps).collect();
    trees.map(|tree| tree.estimate_time(key_shape, is_root_extended)).sum::<Cost>() * run_count
        + key_shape.key_upload_cost() * keys.len()
}

/// Covers the reduction mask with rotation trees, each over a few adjacent bits, using at most `max_key_count` keys if
/// possible.
fn plan_rotate_and_sum(
    reduction_mask: usize,
    output_count: usize,
    key_shape: KeySwitchParameters,
    max_key_count: usize,
    upload_cost_weight: f64,
) -> (Cost, Vec<RotationTree>) {
    if reduction_mask == 0 {
        return (Cost::default(), Vec::new());
    }
    let lowest_bit = reduction_mask.trailing_zeros();
    let options = (1..=(reduction_mask >> lowest_bit).trailing_ones().min(MAX_ROTATE_AND_SUM_TREE_BITS))
        .flat_map(|width| {
            let rotation_count = (1usize << width) - 1;
            let rest = reduction_mask & !(rotation_count << lowest_bit);
            let can_hoist =
                rotation_count > 1 && rotation_count + rest.count_ones() as usize <= max_key_count;
            std::iter::once(1).chain(can_hoist.then_some(rotation_count)).map(move |hoisted_rotation_count| {
                let (rest_cost, rest) = plan_rotate_and_sum(
                    rest,
                    output_count,
                    key_shape,
                    max_key_count.saturating_sub(hoisted_rotation_count),
                    upload_cost_weight,
                );
                let tree = RotationTree {
                    offsets: (0..=rotation_count).map(|multiple| multiple << lowest_bit).collect(),
                    hoisted_rotation_count,
                };
                (
                    rest_cost + estimate_cost([&tree].into_iter(), key_shape, true, output_count),
                    [vec![tree], rest].concat(),
                )
            })
        });
    select_cheapest(options, upload_cost_weight)
}

/// One way to write each rotation as a baby step plus a giant step.
struct BsgsSplit {
    baby_step_mask: usize,
    baby_steps: Vec<Vec<RotationTree>>,
    giant_steps: Vec<RotationTree>,
}

impl BsgsSplit {
    fn new(terms: &[(Diagonals, usize)], output_count: usize, baby_step_mask: usize) -> Self {
        let build_trees = |count: usize, sets: &BTreeMap<usize, FixedBitSet>| {
            let nonzero_offsets =
                |index| sets.get(&index).into_iter().flat_map(FixedBitSet::ones).filter(|&step| step > 0);
            (0..count)
                .map(|index| RotationTree {
                    offsets: [0].into_iter().chain(nonzero_offsets(index)).collect(),
                    hoisted_rotation_count: 1,
                })
                .collect()
        };
        let mut giant_steps = BTreeMap::<_, FixedBitSet>::new();
        let baby_steps = terms.iter().map(|(diagonals, input_count)| {
            let mut baby_steps = BTreeMap::<_, FixedBitSet>::new();
            for (&(output, input), rotations) in &diagonals.0 {
                let baby_steps = baby_steps.entry(input).or_default();
                let giant_steps = giant_steps.entry(output).or_default();
                for rotation in rotations.ones() {
                    baby_steps.grow_and_insert(rotation & baby_step_mask);
                    giant_steps.grow_and_insert(rotation & !baby_step_mask);
                }
            }
            build_trees(*input_count, &baby_steps)
        });
        Self {
            baby_step_mask,
            baby_steps: baby_steps.collect(),
            giant_steps: build_trees(output_count, &giant_steps),
        }
    }

    /// The cost without hoisting.
    fn estimate_cost(
        &self,
        baby_step_key_shape: KeySwitchParameters,
        giant_step_key_shape: KeySwitchParameters,
    ) -> Cost {
        estimate_cost(self.baby_steps.iter().flatten(), baby_step_key_shape, false, 1)
            + estimate_cost(self.giant_steps.iter(), giant_step_key_shape, true, 1)
    }

    fn plan_baby_steps(
        &self,
        key_shape: KeySwitchParameters,
        upload_cost_weight: f64,
    ) -> (Cost, Vec<Vec<RotationTree>>) {
        let mut baby_steps = self.baby_steps.clone();
        let max_group_size = baby_steps
            .iter()
            .flatten()
            .map(RotationTree::rotation_count)
            .max()
            .unwrap_or(0)
            .clamp(1, MAX_HOISTED_ROTATIONS);
        let mut apply_group_size = |hoisted_rotation_count| {
            baby_steps
                .iter_mut()
                .flatten()
                .for_each(|tree| tree.hoisted_rotation_count = hoisted_rotation_count);
            estimate_cost(baby_steps.iter().flatten(), key_shape, false, 1)
        };
        let (_, best_group_size) = select_cheapest(
            (1..=max_group_size).map(|hoisted_rotation_count| {
                (apply_group_size(hoisted_rotation_count), hoisted_rotation_count)
            }),
            upload_cost_weight,
        );
        (apply_group_size(best_group_size), baby_steps)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const CONSTRAINTS: ScheduleConstraints = ScheduleConstraints {
        level: 4,
        available_special_primes: 2,
        allows_wide_digits: false,
        upload_cost_weight: 1.0,
    };

    /// Schedules a matrix between two single ciphertexts.
    fn schedule_rotations(rotations: impl IntoIterator<Item = usize>, reduction_mask: usize) -> Schedule {
        let diagonals = Diagonals(BTreeMap::from([((0, 0), rotations.into_iter().collect())]));
        Schedule::new(&[(diagonals, 1)], 1, reduction_mask, &CONSTRAINTS).1
    }

    #[test]
    fn each_hoisting_group_starts_from_the_end_of_the_previous_one() {
        let tree = RotationTree { offsets: vec![0, 1, 2, 4, 7, 8], hoisted_rotation_count: 2 };
        let groups: Vec<(usize, Vec<_>)> =
            tree.hoisting_groups().map(|(source, steps)| (source, steps.collect())).collect();
        assert_eq!(groups, [(0, vec![1, 2]), (2, vec![2, 5]), (4, vec![1])]);
    }

    #[test]
    fn bsgs_takes_about_twice_the_square_root_of_the_diagonal_count() {
        let rotation_count = schedule_rotations(0..256, 0).rotation_keys().count();
        // Splits of 16 by 16 and of 32 by 8 take 30 and 38 rotations.
        assert!((30..=38).contains(&rotation_count), "{rotation_count} rotations");
    }

    #[test]
    fn main_diagonal_needs_no_keys() {
        assert_eq!(schedule_rotations([0], 0).rotation_keys().count(), 0);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_diagonal_is_a_baby_step_plus_a_giant_step(
            rotations in prop::collection::btree_set(0..512usize, 1..40),
        ) {
            let schedule = schedule_rotations(rotations.iter().copied(), 0);
            for rotation in rotations {
                prop_assert!(schedule.baby_steps[0][0].offsets.contains(&(rotation & schedule.baby_step_mask)));
                prop_assert!(schedule.giant_steps[0].offsets.contains(&(rotation & !schedule.baby_step_mask)));
            }
        }

        #[test]
        fn rotate_and_sum_adds_each_offset_of_the_mask_once(reduction_mask in 0..1024usize) {
            let mut actual = vec![0];
            for tree in schedule_rotations([0], reduction_mask).rotate_and_sum_steps {
                actual = actual.iter().flat_map(|sum| tree.offsets.iter().map(move |offset| sum + offset)).collect();
            }
            actual.sort_unstable();
            let expected: Vec<_> = (0..1024).filter(|offset| offset & !reduction_mask == 0).collect();
            prop_assert_eq!(actual, expected);
        }
    }
}
