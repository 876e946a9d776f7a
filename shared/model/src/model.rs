//! A network with its metadata, its calibration and its training history.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use veilray_protocol::{LabelMetrics, LogitRange, ModelCard, ModelMetadata, OodDetector, Task};

use crate::error::ModelError;
use crate::network::{Layer, Network, Op, Shape};

/// Without a validated range, logits are assumed to reach this multiple of their typical magnitude.
const ESTIMATED_RANGE_FACTOR: f64 = 8.0;
/// The minimum of that estimate, since an imported model's magnitudes may come from synthetic images.
const MIN_ESTIMATED_BOUND: f64 = 32.0;
/// A typical magnitude of this or more is an overflow.
const MAX_MAGNITUDE: f64 = 1e30;

/// A network of one or more layers, with all that is needed to compile it and to interpret its logits.
#[derive(Debug, Clone, PartialEq)]
pub struct Model {
    metadata: ModelMetadata,
    network: Network,
    magnitudes: Vec<f64>,
    history: Vec<EpochLosses>,
    validation_split: Option<ValidationSplit>,
    ood_detector: Option<OodDetector>,
    test_fraction: Option<f64>,
    pub(crate) validated_ranges: Option<ValidatedRanges>,
    /// The test metrics that the digest covers: those of a format 1 file, and otherwise none.
    pub(crate) digested_metrics: Vec<LabelMetrics>,
}

/// The ranges of a model's values on the images that it was validated on.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ValidatedRanges {
    /// The range of its logits.
    pub logits: LogitRange,
    /// The range of its last layer's inputs, which are the logits of [`Model::to_feature_model`].
    pub features: LogitRange,
}

/// The parameters of the validation split, from which an audit reproduces it.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ValidationSplit {
    /// The seed of the split.
    pub seed: u64,
    /// The number of cross-validation folds, if training used them.
    pub folds: Option<usize>,
}

/// The mean losses of one training epoch.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[allow(missing_docs)]
pub struct EpochLosses {
    pub training_loss: f64,
    pub validation_loss: f64,
}

impl ValidatedRanges {
    pub(crate) fn is_valid(&self) -> bool {
        self.logits.is_valid() && self.features.is_valid()
    }
}

impl Model {
    /// Validates that the arguments are consistent. `magnitudes` come from [`Network::measure_magnitudes`].
    pub fn new(metadata: ModelMetadata, network: Network, magnitudes: Vec<f64>) -> Result<Self, ModelError> {
        if network.layers().is_empty() {
            return Err(ModelError::InvalidLayerCount { layer_count: 0 });
        }
        metadata.validate(network.output_count())?;
        let input_shape = Shape::from(&metadata.input);
        if input_shape != network.shapes()[0] {
            let reason = format!("its input is {input_shape}, and its network reads {}", network.shapes()[0]);
            return Err(ModelError::Corrupt { reason });
        }
        if magnitudes.len() != network.shapes().len() {
            let reason =
                format!("it has {} magnitudes; expected {}", magnitudes.len(), network.shapes().len());
            return Err(ModelError::Corrupt { reason });
        }
        if let Some(value) = magnitudes.iter().position(|magnitude| !(0.0..MAX_MAGNITUDE).contains(magnitude))
        {
            return Err(ModelError::Overflow { layer: network.describe_layer(value) });
        }
        Ok(Self {
            metadata,
            network,
            magnitudes,
            history: Vec::new(),
            validation_split: None,
            ood_detector: None,
            test_fraction: None,
            validated_ranges: None,
            digested_metrics: Vec::new(),
        })
    }

    /// Sets the loss curve and the validation split.
    pub fn with_training_history(
        self,
        history: Vec<EpochLosses>,
        validation_split: Option<ValidationSplit>,
    ) -> Self {
        Self { history, validation_split, ..self }
    }

    /// Sets the out-of-distribution detector that clients validate images with.
    pub fn with_ood_detector(self, ood_detector: Option<OodDetector>) -> Self {
        Self { ood_detector, ..self }
    }

    /// Measures the [`ValidatedRanges`] on one or more real `inputs`. The digest does not change.
    pub fn with_validated_ranges(self, inputs: &[Vec<f32>]) -> Self {
        let feature_value = self.last_layer().inputs[0];
        let compute_features_and_logits = |input: &Vec<f32>| {
            let values = self.network.compute_all_values(input);
            (values[feature_value].clone(), values[values.len() - 1].clone())
        };
        let (features, logits): (Vec<_>, Vec<_>) = inputs.par_iter().map(compute_features_and_logits).unzip();
        let ranges = ValidatedRanges {
            logits: LogitRange::measure(self.metadata.task, &logits),
            features: LogitRange::measure(Task::MultiLabel, &features),
        };
        Self { validated_ranges: Some(ranges).filter(ValidatedRanges::is_valid), ..self }
    }

    /// Sets [`Self::get_test_fraction`]. The digest does not change.
    pub fn with_test_fraction(self, test_fraction: Option<f64>) -> Self {
        Self { test_fraction, ..self }
    }

    /// Sets the test metrics in the model card. The digest does not change.
    pub fn with_test_metrics(mut self, test_metrics: Vec<LabelMetrics>) -> Result<Self, ModelError> {
        self.metadata.card.test_metrics = test_metrics;
        self.metadata.validate(self.network.output_count())?;
        Ok(self)
    }

    /// The preprocessing, the labels and the model card.
    pub fn metadata(&self) -> &ModelMetadata {
        &self.metadata
    }

    /// The network.
    pub fn network(&self) -> &Network {
        &self.network
    }

    /// The typical magnitude of the input and of each layer's output.
    pub fn magnitudes(&self) -> &[f64] {
        &self.magnitudes
    }

    /// The loss curve. It is empty for an imported or a differentially private model.
    pub fn history(&self) -> &[EpochLosses] {
        &self.history
    }

    /// The validation split. An imported model has none.
    pub fn validation_split(&self) -> Option<ValidationSplit> {
        self.validation_split
    }

    /// The out-of-distribution detector, if the model has one.
    pub fn ood_detector(&self) -> Option<&OodDetector> {
        self.ood_detector.as_ref()
    }

    /// The fraction of the data that training held out as a test split, if it ignored the data set's own splits.
    pub fn get_test_fraction(&self) -> Option<f64> {
        self.test_fraction
    }

    /// The ranges of its values on real images. A private model, or one imported without samples, has none.
    pub fn get_validated_ranges(&self) -> Option<ValidatedRanges> {
        self.validated_ranges
    }

    /// The logit range outside which a result is `out_of_range`: the validated range, or an estimate, widened.
    pub fn get_accepted_range(&self) -> LogitRange {
        let typical_logit = self.magnitudes[self.magnitudes.len() - 1];
        let bound = (ESTIMATED_RANGE_FACTOR * typical_logit).max(MIN_ESTIMATED_BOUND);
        self.validated_ranges.map_or(LogitRange { min: -bound, max: bound }, |ranges| ranges.logits).widen()
    }

    /// The metadata that the digest covers, and that a manifest carries.
    pub fn get_digested_metadata(&self) -> ModelMetadata {
        let mut metadata = self.metadata.clone();
        metadata.card.test_metrics.clone_from(&self.digested_metrics);
        metadata
    }

    /// Returns the model without its last, dense layer. Its logits are that layer's inputs.
    pub fn to_feature_model(&self) -> Result<Self, ModelError> {
        let feature_value = self.last_layer().inputs[0];
        if self.last_layer().op != Op::Dense || feature_value == 0 {
            return Err(ModelError::InvalidLayer {
                layer: self.network.describe_layer(self.network.layers().len()),
                reason: "is not a dense layer on top of others".into(),
            });
        }
        let network = self.network.extract_subnetwork(feature_value);
        let is_live = self.network.find_live_values(feature_value);
        let magnitudes = self
            .magnitudes
            .iter()
            .zip(is_live)
            .filter_map(|(&magnitude, is_live)| is_live.then_some(magnitude));
        let metadata = ModelMetadata {
            input: self.metadata.input.clone(),
            task: Task::MultiLabel,
            labels: (1..=network.output_count()).map(|number| number.to_string()).collect(),
            thresholds: vec![0.5; network.output_count()],
            card: ModelCard { test_metrics: Vec::new(), ..self.metadata.card.clone() },
        };
        Ok(Self {
            ood_detector: self.ood_detector.clone(),
            validated_ranges: self
                .validated_ranges
                .map(|ranges| ValidatedRanges { logits: ranges.features, ..ranges }),
            ..Self::new(metadata, network, magnitudes.collect())?
        })
    }

    fn last_layer(&self) -> &Layer {
        self.network.layers().last().expect("a model has at least one layer")
    }
}
