//! Opens a data set in any supported format.

mod class_directories;
mod file_listing;
mod label_table;
mod npz;

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rayon::prelude::*;

use crate::dataset::Dataset;
use crate::error::Error;
use crate::spec::{DatasetSpec, Split};

/// Fixed, so that training and evaluation derive the same test split from a `test_fraction`.
const TEST_SPLIT_SEED: u64 = 0;

impl Dataset {
    /// Lists the examples of `split`, and fails if there are none. Data that defines no splits is listed in full.
    pub fn open(spec: &DatasetSpec, split: Split) -> Result<Self, Error> {
        let dataset = list_split(spec, split)?;
        if dataset.examples.is_empty() {
            let split_name = if split == Split::Test { "test" } else { "training" };
            return Err(Error::invalid_data(&spec.path, format!("it has no {split_name} images")));
        }
        Ok(dataset)
    }

    /// Lists the test split, or returns `None` if the data has none apart from its training images.
    pub fn open_test_split(spec: &DatasetSpec) -> Result<Option<Self>, Error> {
        let dataset = list_split(spec, Split::Test)?;
        Ok((dataset.has_splits && !dataset.examples.is_empty()).then_some(dataset))
    }
}

fn list_split(spec: &DatasetSpec, split: Split) -> Result<Dataset, Error> {
    let path = &spec.path;
    let source_split = if spec.test_fraction.is_some() { Split::All } else { split };
    let mut dataset = match path.extension() {
        _ if path.is_dir() => class_directories::load_dataset(path, source_split),
        Some(extension) if extension.eq_ignore_ascii_case("npz") => npz::load_dataset(path, source_split),
        _ => label_table::load_dataset(spec, source_split),
    }?;
    let image_directory = spec.resolve_image_directory();
    dataset.examples.par_iter_mut().try_for_each(|example| example.resolve_patient(spec, image_directory))?;
    if let Some(test_fraction) = spec.test_fraction {
        let mut rng = ChaCha8Rng::seed_from_u64(TEST_SPLIT_SEED);
        let mut partitions =
            dataset.stratified_group_split(&[test_fraction, 1.0 - test_fraction], &mut rng).into_iter();
        dataset.examples.retain(|_| {
            split.includes(if partitions.next() == Some(0) { Split::Test } else { Split::Development })
        });
        dataset.has_splits = true;
    }
    Ok(dataset)
}
