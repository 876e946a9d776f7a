//! Validates a run's options, loads its data, and dispatches to private or non-private training.

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use veilray_backbone::FeatureExtractor;
use veilray_datasets::Dataset;
use veilray_datasets::labels::{create_metadata, infer_task};
use veilray_engine::Plan;
use veilray_model::Model;
use veilray_protocol::{InputSpec, ModelCard, Task};

use crate::architecture::build_network;
use crate::config::TrainingConfig;
use crate::dp_training::{allocate_budget, train_private_model};
use crate::error::Error;
use crate::job::TrainingJob;
use crate::non_private::train_folds;
use crate::observer::TrainingObserver;
use crate::options::TrainOptions;
use crate::result::TrainingResult;
use crate::sample::{InputSource, load_input_sources};
use crate::teacher::load_resnet18;

/// Trains models on one data set. It reloads the images only if a run preprocesses them differently from the last.
pub struct Trainer<'a> {
    dataset: &'a Dataset,
    feature_extractor: &'a FeatureExtractor,
    observer: &'a dyn TrainingObserver,
    source_cache: Option<SourceCache>,
}

struct SourceCache {
    input_spec: InputSpec,
    oversampling_factor: usize,
    sources: Vec<InputSource>,
}

impl<'a> Trainer<'a> {
    /// If `feature_extractor` has a backbone, an architecture's layers take its features as their input.
    pub fn new(
        dataset: &'a Dataset,
        feature_extractor: &'a FeatureExtractor,
        observer: &'a dyn TrainingObserver,
    ) -> Self {
        Self { dataset, feature_extractor, observer, source_cache: None }
    }

    /// Trains one model, or one per fold. Invalid options are rejected before any image is decoded.
    pub fn train_models(&mut self, options: &TrainOptions) -> Result<Vec<TrainingResult>, Error> {
        let Self { dataset, observer, .. } = *self;
        let config = options.config.with_backbone(self.feature_extractor.backbone());
        let allocation =
            options.privacy_budget.map(|budget| allocate_budget(dataset, options, budget)).transpose()?;
        let privacy = allocation.as_ref().map(|allocation| allocation.guarantee);

        if options.labels.is_none() {
            dataset.check_class_names()?;
        }
        let labels = options.labels.clone().unwrap_or_else(|| dataset.get_labels());
        let class_count = labels.len();
        let class_indices = dataset.get_targets(&labels)?;
        let task = select_task(dataset, options, &labels, &class_indices)?;
        let card = ModelCard { privacy, ..options.card.clone() };
        let metadata = create_metadata(config.to_input_spec(), task, labels, card);

        let mut rng = ChaCha8Rng::seed_from_u64(options.seed);
        let privacy_unit = privacy.map(|privacy| privacy.unit);
        let partitions =
            dataset.assign_validation_partitions(options.to_validation_split(), privacy_unit, &mut rng);
        let network = build_network(&config.layers, &metadata.input, class_count, &mut rng)?;
        let untrained_model =
            Model::new(metadata.clone(), network.clone(), vec![1.0; network.shapes().len()])?;
        Plan::compile_unchecked(&untrained_model)?.build_manifest(&untrained_model)?;
        let teacher = options
            .teacher_weights_path
            .as_ref()
            .map(|path| load_resnet18(path, &config.to_teacher_config().to_input_spec(), class_count))
            .transpose()?;

        let sources = self.load_cached_sources(&config)?;
        let job = TrainingJob {
            dataset,
            options,
            observer,
            config,
            metadata,
            network,
            class_indices,
            sources,
            partitions,
        };
        match allocation {
            Some(allocation) => Ok(vec![train_private_model(&job, allocation)?]),
            None => train_folds(&job, teacher.as_ref()),
        }
    }

    fn load_cached_sources(&mut self, config: &TrainingConfig) -> Result<&[InputSource], Error> {
        let input_spec = config.to_input_spec();
        let oversampling_factor = config.augmentation.get_oversampling_factor();
        let matching_cache = self.source_cache.take().filter(|cache| {
            cache.input_spec == input_spec && cache.oversampling_factor == oversampling_factor
        });
        let sources = match matching_cache {
            Some(cache) => cache.sources,
            None => load_input_sources(self.dataset, self.feature_extractor, config, self.observer)?,
        };
        Ok(&self.source_cache.insert(SourceCache { input_spec, oversampling_factor, sources }).sources)
    }
}

fn select_task(
    dataset: &Dataset,
    options: &TrainOptions,
    labels: &[String],
    class_indices: &[Vec<usize>],
) -> Result<Task, Error> {
    let class_count = labels.len();
    let invalid_image_count = class_indices.iter().filter(|classes| classes.len() != 1).count();
    // A private model's task must not reveal whether any one patient has two labels.
    let is_single_label = invalid_image_count == 0 || options.privacy_budget.is_some();
    let default_task = if is_single_label { infer_task(labels, class_count) } else { Task::MultiLabel };
    let task = options.task.unwrap_or(default_task);
    if task != Task::MultiLabel && (invalid_image_count > 0 || class_count < 2) {
        return Err(Error::NotSingleLabel { path: dataset.path.clone(), class_count, invalid_image_count });
    }
    Ok(task)
}
