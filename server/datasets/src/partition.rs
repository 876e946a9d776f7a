//! Partitions a data set so that no patient is in two partitions.
//!
//! A model file stores only the seed of its validation split, and an audit recomputes the split from it. Any change to
//! the assignments, or to the values drawn from the generator, invalidates the audits of stored models.

use std::collections::{BTreeMap, HashMap};

use rand::Rng;
use rand::seq::SliceRandom;
use veilray_model::ValidationSplit;
use veilray_protocol::PrivacyUnit;
use veilray_sdk::files::read_image_file;

use crate::dataset::Dataset;
use crate::example::{Example, ImageSource};

/// The partition index of the validation examples, in a split with no folds.
pub const VALIDATION_PARTITION: usize = 0;
/// The partition index of the training examples, in a split with no folds.
pub const TRAINING_PARTITION: usize = 1;

const VALIDATION_FRACTION: f64 = 0.1;

impl Dataset {
    /// Returns the example indices of each privacy unit. An example with no patient id is a unit of its own.
    pub fn group_by_privacy_unit(&self, unit: PrivacyUnit) -> Vec<Vec<usize>> {
        self.group_indices(|example| example.patient_id.as_deref().filter(|_| unit == PrivacyUnit::Patient))
    }

    /// Groups the example indices by key. An example with no key is a group of its own.
    fn group_indices(&self, get_key: impl Fn(&Example) -> Option<&str>) -> Vec<Vec<usize>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (index, example) in self.examples.iter().enumerate() {
            groups.entry(get_key(example).ok_or(index)).or_default().push(index);
        }
        groups.into_values().collect()
    }

    /// Returns each example's fold index or, with no folds, [`VALIDATION_PARTITION`] or [`TRAINING_PARTITION`].
    ///
    /// With a `privacy_unit`, a hash of each unit decides its partition. Stratification would let one unit change the
    /// assignment of many others, which the sensitivity bound of differential privacy does not allow.
    pub fn assign_validation_partitions(
        &self,
        split: ValidationSplit,
        privacy_unit: Option<PrivacyUnit>,
        rng: &mut impl Rng,
    ) -> Vec<usize> {
        if let Some(unit) = privacy_unit {
            let assign_partition = |example| {
                let is_validation = hash_to_unit_interval(example, split.seed, unit) < VALIDATION_FRACTION;
                if is_validation { VALIDATION_PARTITION } else { TRAINING_PARTITION }
            };
            return self.examples.iter().map(assign_partition).collect();
        }
        let fractions = match split.folds {
            Some(fold_count) => vec![1.0; fold_count],
            None => vec![VALIDATION_FRACTION, 1.0 - VALIDATION_FRACTION],
        };
        self.stratified_group_split(&fractions, rng)
    }

    /// Returns each example's partition index. Partition sizes are proportional to `fractions` within each class.
    ///
    /// This is greedy stratification by group, with the aim of scikit-learn's `StratifiedGroupKFold`. A group is the
    /// examples of one split key, and its stratum is its rarest class. In random order, each group goes to the
    /// partition that minimises `example count in that stratum / fraction`.
    ///
    /// With `fractions` of `[0.25, 0.75]`, the first four single-image groups of a class go to partitions 1, 0, 1, 1.
    pub fn stratified_group_split(&self, fractions: &[f64], rng: &mut impl Rng) -> Vec<usize> {
        let mut class_sizes = HashMap::<_, usize>::new();
        for class_index in self.examples.iter().flat_map(Example::iter_class_indices) {
            *class_sizes.entry(class_index).or_default() += 1;
        }
        let mut groups = self.group_indices(|example| example.split_key.as_deref());
        groups.shuffle(rng);

        let mut partitions = vec![0; self.examples.len()];
        let mut counts_by_stratum = HashMap::new();
        for group in groups {
            let stratum = group
                .iter()
                .flat_map(|&index| self.examples[index].iter_class_indices())
                .min_by_key(|class_index| class_sizes[class_index]);
            let counts = counts_by_stratum.entry(stratum).or_insert_with(|| vec![0.0; fractions.len()]);
            let get_relative_size = |partition: usize| counts[partition] / fractions[partition];
            // A tie goes to the last partition, so that a stratum's only group is used for training.
            let partition = (0..fractions.len())
                .rev()
                .min_by(|&left, &right| get_relative_size(left).total_cmp(&get_relative_size(right)))
                .unwrap_or(0);
            counts[partition] += group.len() as f64;
            for index in group {
                partitions[index] = partition;
            }
        }
        partitions
    }
}

/// Hashes `seed` and the example's patient id, or else its split key, or else its image, to a number in [0, 1).
fn hash_to_unit_interval(example: &Example, seed: u64, unit: PrivacyUnit) -> f64 {
    let patient_id = example.patient_id.as_ref().filter(|_| unit == PrivacyUnit::Patient);
    let identity = match (patient_id.or(example.split_key.as_ref()), &example.source) {
        (Some(key), _) => key.as_bytes(),
        // An unreadable file is reported when its image is loaded.
        (None, ImageSource::File(path)) => &read_image_file(path).unwrap_or_default()[..],
        (None, ImageSource::Memory(image)) => image.as_bytes(),
    };
    let hash = blake3::Hasher::new().update(&seed.to_le_bytes()).update(identity).finalize();
    f64::from(u32::from_le_bytes(hash.as_bytes().as_chunks().0[0])) / 2f64.powi(32)
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use rand::SeedableRng;
    use rand::rngs::ChaCha8Rng;

    use super::*;

    /// Examples `2i` and `2i + 1` share a split key. Those below 40 are in class 1, and the others in class 0.
    fn create_dataset(indices: Range<usize>) -> Dataset {
        let create_example = |index: usize| Example {
            split_key: Some((index / 2).to_string()),
            ..Example::from_file("".as_ref(), Some(vec![usize::from(index < 40)]))
        };
        let examples = indices.map(create_example).collect();
        Dataset { path: "".into(), class_names: None, examples, has_splits: false }
    }

    fn split_by_stratum(indices: Range<usize>) -> Vec<usize> {
        create_dataset(indices).stratified_group_split(&[0.25, 0.75], &mut ChaCha8Rng::seed_from_u64(1))
    }

    fn split_by_hash(indices: Range<usize>) -> Vec<usize> {
        create_dataset(indices).assign_validation_partitions(
            ValidationSplit { seed: 3, folds: None },
            Some(PrivacyUnit::Image),
            &mut ChaCha8Rng::seed_from_u64(1),
        )
    }

    #[test]
    fn stratified_split_keeps_each_group_in_one_partition() {
        assert!(split_by_stratum(0..200).chunks(2).all(|group| group[0] == group[1]));
    }

    #[test]
    fn stratified_split_applies_the_fractions_to_each_class() {
        let partitions = split_by_stratum(0..200);
        let count_first_partition =
            |class: &[usize]| class.iter().filter(|&&partition| partition == 0).count();
        assert_eq!(count_first_partition(&partitions[..40]), 10);
        assert_eq!(count_first_partition(&partitions[40..]), 40);
    }

    #[test]
    fn stratified_split_assigns_a_single_group_to_the_last_partition() {
        assert_eq!(split_by_stratum(0..2), [1, 1]);
    }

    #[test]
    fn private_split_keeps_each_group_in_one_partition() {
        assert!(split_by_hash(0..200).chunks(2).all(|group| group[0] == group[1]));
    }

    #[test]
    fn private_split_does_not_depend_on_other_groups() {
        let partitions = split_by_hash(0..200);
        assert!(partitions.contains(&VALIDATION_PARTITION));
        assert_eq!(split_by_hash(2..200), partitions[2..]);
    }
}
