//! A list of examples, and the mapping from their classes to a model's labels.

use std::collections::BTreeMap;
use std::path::PathBuf;

use rayon::prelude::*;
use veilray_protocol::InputSpec;

use crate::error::Error;
use crate::example::Example;
use crate::labels::{find_label, order_labels};
use crate::spelling::{Misspelling, find_misspelling, is_rare};
use crate::text::{normalise_text, simplify_name};

/// The examples of one split.
pub struct Dataset {
    /// The directory or file that was opened.
    pub path: PathBuf,
    /// The name of each class. `None` for an `.npz` file, whose classes are only numbered.
    pub class_names: Option<Vec<String>>,
    /// The examples, in a deterministic order.
    pub examples: Vec<Example>,
    /// False if the data defines no splits and no `test_fraction` was given. Every split then holds all examples.
    pub has_splits: bool,
}

impl Dataset {
    /// Returns one label for each distinct class, in the order of [`order_labels`].
    pub fn get_labels(&self) -> Vec<String> {
        order_labels(self.class_names.clone().unwrap_or_else(|| {
            let max_index = self.examples.iter().flat_map(Example::iter_class_indices).max().unwrap_or(0);
            (0..=max_index).map(|index| index.to_string()).collect()
        }))
    }

    /// Fails if a class is probably a data entry error, which would become a label of its own.
    ///
    /// Rare findings are usual in multi-label data, so only misspellings count there.
    pub fn check_class_names(&self) -> Result<(), Error> {
        let Some(class_names) = &self.class_names else { return Ok(()) };
        let labels = self.get_labels();
        let mut image_counts = BTreeMap::new();
        for class_index in self.examples.iter().flat_map(Example::iter_class_indices) {
            let label_index = find_label(&labels, &class_names[class_index]).expect("each class has a label");
            *image_counts.entry(normalise_text(&labels[label_index])).or_default() += 1;
        }
        if let Some(Misspelling { value, expected }) = find_misspelling(&image_counts) {
            return Err(Error::MisspelledClass {
                path: self.path.clone(),
                class: value.into(),
                image_count: image_counts[value],
                expected: expected.into(),
            });
        }
        let is_single_label = self.examples.iter().all(|example| example.iter_class_indices().count() == 1);
        match image_counts
            .into_iter()
            .find(|&(_, count)| is_single_label && is_rare(count, self.examples.len()))
        {
            Some((class, image_count)) => {
                Err(Error::RareClass { path: self.path.clone(), class, image_count })
            }
            None => Ok(()),
        }
    }

    /// Maps each value of a CSV column to the indices of the examples that have it.
    pub fn group_by_column(&self, column: &str) -> Result<BTreeMap<String, Vec<usize>>, Error> {
        let key = simplify_name(column);
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (index, example) in self.examples.iter().enumerate() {
            let Some(value) = example.attributes.get(&key) else {
                let reason = format!("there is no column {column:?}; grouping requires a CSV file of labels");
                return Err(Error::invalid_data(&self.path, reason));
            };
            groups.entry(value.clone()).or_default().push(index);
        }
        Ok(groups)
    }

    /// Returns each example's classes as indices into `labels`, matched by [`find_label`].
    pub fn get_targets(&self, labels: &[String]) -> Result<Vec<Vec<usize>>, Error> {
        let get_example_targets = |example: &Example| {
            let class_indices = example.class_indices.as_ref().ok_or_else(|| {
                Error::invalid_data(&self.path, format!("{} is in no class directory", example.name))
            })?;
            class_indices.iter().map(|&class_index| self.find_label_index(class_index, labels)).collect()
        };
        self.examples.iter().map(get_example_targets).collect()
    }

    fn find_label_index(&self, class_index: usize, labels: &[String]) -> Result<usize, Error> {
        let class_name = self.class_names.as_ref().map(|names| &names[class_index]);
        let label_index = match class_name {
            Some(name) => find_label(labels, name),
            None => (class_index < labels.len()).then_some(class_index),
        };
        label_index.ok_or_else(|| {
            let name = class_name.cloned().unwrap_or_else(|| class_index.to_string());
            let reason = format!("class {name:?} is not one of the labels {}", labels.join(", "));
            Error::invalid_data(&self.path, reason)
        })
    }

    /// Keeps at most `max_count` examples by systematic sampling, since examples are often sorted by class.
    ///
    /// Of 10 examples, a `max_count` of 3 keeps those at indices 3, 6 and 9.
    pub fn subsample(&mut self, max_count: usize) {
        let total_count = self.examples.len();
        if max_count >= total_count {
            return;
        }
        let mut visited_count = 0;
        self.examples.retain(|_| {
            visited_count += 1;
            visited_count * max_count / total_count != (visited_count - 1) * max_count / total_count
        });
    }

    /// Calls [`Example::load_input`] on every example, in parallel.
    pub fn load_inputs(&self, spec: &InputSpec) -> Result<Vec<Vec<f32>>, Error> {
        self.examples.par_iter().map(|example| example.load_input(spec)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn subsample_keeps_evenly_spaced_examples() {
        let examples = (0..10).map(|index| Example::from_file(index.to_string().as_ref(), None)).collect();
        let mut dataset = Dataset { path: PathBuf::new(), class_names: None, examples, has_splits: false };
        dataset.subsample(3);
        let names: Vec<_> = dataset.examples.iter().map(|example| &example.name).collect();
        assert_eq!(names, ["3", "6", "9"]);
    }
}
