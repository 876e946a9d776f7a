//! The flags that `train` and `curve` share.

use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::Result;
use veilray_protocol::{ModelCard, PrivacyUnit};
use veilray_training::{PrivacyBudget, TrainOptions, TrainingConfig, check_private_split};

use super::data::{DataArgs, TaskName};

pub const DEFAULT_ARCHITECTURE: &str = "encconvnet";
/// The default on a backbone.
pub const HEAD_ARCHITECTURE: &str = "head";
const DEFAULT_DELTA: f64 = 1e-5;

#[derive(clap::Args)]
pub struct TrainingArgs {
    #[command(flatten)]
    pub data: DataArgs,
    /// The labels in order; they name an .npz file's classes [default: the data's, with "normal" or the like first]
    #[arg(long, value_delimiter = ',')]
    labels: Option<Vec<String>>,
    /// Under a budget, read the list of labels from the data; the guarantee then does not cover that list
    #[arg(long, conflicts_with = "labels")]
    labels_from_data: bool,
    /// Under a budget, keep the backbone's features in the cache; the guarantee does not cover those files
    #[arg(long)]
    pub cache_features: bool,
    /// [default: multi-label if an image has several labels; binary for 0 and 1, or two led by "normal" or the like; else multiclass]
    #[arg(long, value_enum)]
    task: Option<TaskName>,
    /// The images are upright frontal chest X-rays: trim borders, and have clients refuse any other picture
    #[arg(long)]
    chest_xrays: bool,
    /// Passes over the training images [default: the architecture's]
    #[arg(long)]
    epochs: Option<NonZeroUsize>,
    /// The chance that the guarantee fails; far below one over the number of patients [default: 1e-5]
    #[arg(long, allow_negative_numbers = true)]
    pub delta: Option<f64>,
    /// Decides the validation split, the first weights and the augmentation; never a private run's randomness
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum UnitName {
    Patient,
    Image,
}

impl From<UnitName> for PrivacyUnit {
    fn from(name: UnitName) -> Self {
        match name {
            UnitName::Patient => Self::Patient,
            UnitName::Image => Self::Image,
        }
    }
}

impl TrainingArgs {
    pub fn create_budget(&self, epsilon: f64, unit: Option<UnitName>) -> Result<PrivacyBudget> {
        check_private_split(&self.data.to_spec())?;
        Ok(PrivacyBudget {
            epsilon,
            delta: self.delta.unwrap_or(DEFAULT_DELTA),
            unit: unit.map(Into::into),
            labels_are_public: self.labels_from_data,
        })
    }

    /// The options for one run of `architecture`, with no privacy budget and no checkpoints.
    pub fn load_options(&self, architecture: &Path) -> Result<TrainOptions> {
        let mut config = TrainingConfig::load(architecture)?;
        if let Some(epoch_count) = self.epochs {
            config.optimiser.epoch_count = epoch_count.get();
            config.dp_sgd.epoch_count = epoch_count.get();
        }
        config.expects_chest_xrays |= self.chest_xrays;
        Ok(TrainOptions {
            config,
            labels: self
                .labels
                .as_ref()
                .map(|labels| labels.iter().map(|label| label.trim().into()).collect()),
            task: self.task.map(Into::into),
            privacy_budget: None,
            fold_count: None,
            seed: self.seed,
            checkpoint_prefix: None,
            teacher_weights_path: None,
            card: ModelCard::default(),
        })
    }
}
