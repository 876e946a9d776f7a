//! The options of a training run.

use std::path::PathBuf;

use veilray_model::ValidationSplit;
use veilray_protocol::{ModelCard, Task};

use crate::config::TrainingConfig;
use crate::privacy::PrivacyBudget;

/// What to train, and how.
#[derive(Debug, Clone)]
pub struct TrainOptions {
    /// The architecture and its hyperparameters.
    pub config: TrainingConfig,
    /// The labels in order. By default, the data set's classes.
    pub labels: Option<Vec<String>>,
    /// By default, inferred from the data and the labels.
    pub task: Option<Task>,
    /// Trains with differential privacy. Such a run has no folds, no checkpoints and no teacher.
    pub privacy_budget: Option<PrivacyBudget>,
    /// Cross-validates with this many folds.
    pub fold_count: Option<usize>,
    /// Determines the validation split, the initial weights and, without a privacy budget, the augmentation.
    pub seed: u64,
    /// A run writes `{prefix}.{fold}.checkpoint` after each epoch, and resumes from it. The caller deletes it.
    pub checkpoint_prefix: Option<PathBuf>,
    /// ResNet-18's weights, for a teacher that is fine-tuned and then distilled into the model.
    pub teacher_weights_path: Option<PathBuf>,
    /// The model card to store.
    pub card: ModelCard,
}

impl TrainOptions {
    /// Lists this run's checkpoint files that exist.
    pub fn list_checkpoint_files(&self) -> impl Iterator<Item = PathBuf> {
        (0..self.fold_count.unwrap_or(1))
            .flat_map(|index| [self.get_checkpoint_path(index), self.get_teacher_checkpoint_path(index)])
            .flatten()
            .filter(|path| path.exists())
    }

    pub(crate) fn get_checkpoint_path(&self, fold_index: usize) -> Option<PathBuf> {
        self.build_checkpoint_path(fold_index, "checkpoint")
    }

    pub(crate) fn get_teacher_checkpoint_path(&self, fold_index: usize) -> Option<PathBuf> {
        self.build_checkpoint_path(fold_index, "teacher.checkpoint")
    }

    pub(crate) fn to_validation_split(&self) -> ValidationSplit {
        ValidationSplit { seed: self.seed, folds: self.fold_count }
    }

    fn build_checkpoint_path(&self, fold_index: usize, extension: &str) -> Option<PathBuf> {
        let prefix = self.checkpoint_prefix.as_ref().filter(|_| self.privacy_budget.is_none())?;
        Some(prefix.with_added_extension(format!("{}.{extension}", fold_index + 1)))
    }
}
