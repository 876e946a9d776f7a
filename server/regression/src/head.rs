//! Labelled images for fitting a head: a new last layer on an image model's features.

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use veilray_datasets::Dataset;
use veilray_datasets::labels::infer_task;
use veilray_evaluation::SummaryMetrics;
use veilray_protocol::{OutputSpec, Task};

use crate::error::Error;
use crate::model::{BaseModel, InputSchema};
use crate::split::{LabelledRow, TEST_FRACTION, TrainTestSplit};

/// The index of the test set among the partitions.
const TEST_PARTITION: usize = 0;

/// Each image's class and partition. All of a patient's images are in the same partition.
pub struct HeadDataset {
    labels: Vec<String>,
    task: Task,
    class_indices: Vec<usize>,
    partitions: Vec<usize>,
    has_base_labels: bool,
}

impl HeadDataset {
    /// Splits `dataset` by `seed`. If it has exactly the labels of `base`, the head keeps their order and task.
    pub fn new(dataset: &Dataset, base: &OutputSpec, seed: u64) -> Result<Self, Error> {
        dataset.check_class_names()?;
        let dataset_labels = dataset.get_labels();
        let has_base_labels = base.task != Task::MultiLabel
            && dataset_labels.len() == base.labels.len()
            && dataset.get_targets(&base.labels).is_ok();
        let labels = if has_base_labels { base.labels.clone() } else { dataset_labels };
        let task = if has_base_labels { base.task } else { infer_task(&labels, labels.len()) };
        let targets = dataset.get_targets(&labels)?;
        if labels.len() < 2 || targets.iter().any(|class_indices| class_indices.len() != 1) {
            return Err(Error::InvalidHeadClasses { path: dataset.path.clone() });
        }
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let partitions = dataset.stratified_group_split(&[TEST_FRACTION, 1.0 - TEST_FRACTION], &mut rng);
        Ok(Self { labels, task, class_indices: targets.concat(), partitions, has_base_labels })
    }

    /// Whether the labels are the base model's, so that its own last layer is a baseline.
    pub fn has_base_labels(&self) -> bool {
        self.has_base_labels
    }

    /// Whether the image is in the test set.
    pub fn is_test_image(&self, image_index: usize) -> bool {
        self.partitions[image_index] == TEST_PARTITION
    }

    /// Labels and partitions `features`, each of which is paired with its image's index.
    pub fn split_features(&self, base: BaseModel, features: Vec<(usize, Vec<f64>)>) -> TrainTestSplit {
        let mut training_rows = Vec::new();
        let mut test_rows = Vec::new();
        for (image_index, inputs) in features {
            let rows = if self.is_test_image(image_index) { &mut test_rows } else { &mut training_rows };
            rows.push(LabelledRow { inputs, class_index: self.class_indices[image_index] });
        }
        TrainTestSplit {
            input_schema: InputSchema::Features(base),
            task: self.task,
            labels: self.labels.clone(),
            training_rows,
            test_rows,
            logit_offset: 0.0,
        }
    }

    /// The metrics of the base model's own `logits`, each of which is paired with its image's index.
    pub fn evaluate_base_model(
        &self,
        base: &OutputSpec,
        logits: Vec<(usize, Option<Vec<f64>>)>,
    ) -> SummaryMetrics {
        let (targets, logits): (Vec<_>, Vec<_>) = logits
            .into_iter()
            .map(|(image_index, logits)| ([self.class_indices[image_index]], logits))
            .unzip();
        SummaryMetrics::new(base, &logits, &targets)
    }
}
