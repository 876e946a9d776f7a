//! What private and non-private training share: a run's data, and the conversion of parameters to a model.

use rayon::prelude::*;
use veilray_datasets::Dataset;
use veilray_engine::Plan;
use veilray_model::{EpochLosses, Model, Network};
use veilray_protocol::{InputSpec, ModelMetadata, OodDetector, Task};

use crate::autodiff::LabelledInput;
use crate::calibration::LogitScaling;
use crate::config::TrainingConfig;
use crate::error::Error;
use crate::fusion::{apply_output_affine, fuse_layers};
use crate::observer::TrainingObserver;
use crate::options::TrainOptions;
use crate::parameters::Parameters;
use crate::sample::InputSource;

pub(crate) struct TrainingJob<'a> {
    pub dataset: &'a Dataset,
    pub options: &'a TrainOptions,
    pub observer: &'a dyn TrainingObserver,
    /// `options.config` with the backbone set.
    pub config: TrainingConfig,
    pub metadata: ModelMetadata,
    /// With its initial weights.
    pub network: Network,
    /// Each image's indices into `metadata.labels`.
    pub class_indices: Vec<Vec<usize>>,
    /// One per image.
    pub sources: &'a [InputSource],
    /// Each image's fold or partition.
    pub partitions: Vec<usize>,
}

impl TrainingJob<'_> {
    pub fn is_multi_label(&self) -> bool {
        self.metadata.task == Task::MultiLabel
    }

    /// Returns the class index of a finding. The findings are the last labels, one per threshold.
    pub fn get_finding_class(&self, finding_index: usize) -> usize {
        self.metadata.labels.len() - self.metadata.thresholds.len() + finding_index
    }

    /// Returns an image's classes as a multi-hot vector.
    pub fn encode_targets(&self, image_index: usize) -> Vec<f32> {
        let classes = &self.class_indices[image_index];
        (0..self.metadata.labels.len()).map(|class| classes.contains(&class).into()).collect()
    }

    /// Preprocesses the images at `image_indices` as a client would, without augmentation.
    pub fn load_labelled_inputs(
        &self,
        spec: &InputSpec,
        image_indices: &[usize],
    ) -> Result<Vec<LabelledInput>, Error> {
        let load_input = |&index: &usize| {
            let input = match &self.sources[index] {
                InputSource::Features(features) if spec.backbone.is_some() => features.to_vec(),
                _ => self.dataset.examples[index].load_input(spec)?,
            };
            Ok(LabelledInput { input, targets: self.encode_targets(index) })
        };
        image_indices.par_iter().map(load_input).collect()
    }

    /// Returns the fused network, with one entry of `calibration` applied to each logit.
    pub fn export_network(
        &self,
        parameters: Parameters,
        calibration: &[LogitScaling],
    ) -> Result<Network, Error> {
        let mut layers = parameters.into_layers(&self.network);
        let gains: Vec<_> = calibration.iter().map(|scaling| scaling.gain as f32).collect();
        let offsets: Vec<_> = calibration.iter().map(|scaling| scaling.offset as f32).collect();
        apply_output_affine(layers.last_mut().expect("a network ends with a dense layer"), &gains, &offsets);
        Ok(fuse_layers(self.network.shapes()[0], layers)?)
    }

    /// Assembles the model, and fails unless it compiles.
    pub fn build_model(
        &self,
        network: Network,
        magnitudes: Vec<f64>,
        thresholds: Vec<f64>,
        history: Vec<EpochLosses>,
        ood_detector: Option<OodDetector>,
    ) -> Result<Model, Error> {
        let model = Model::new(ModelMetadata { thresholds, ..self.metadata.clone() }, network, magnitudes)?
            .with_training_history(history, Some(self.options.to_validation_split()))
            .with_ood_detector(ood_detector);
        Plan::compile(&model)?;
        Ok(model)
    }
}
