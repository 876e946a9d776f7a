//! The TOML file that holds an architecture and its hyperparameters.

use std::fmt::Display;
use std::fs;
use std::ops::RangeInclusive;
use std::path::Path;

use serde::{Deserialize, Serialize};
use veilray_protocol::{Backbone, Colour, InputSpec, Normalisation};

use crate::architecture::LayerSpec;
use crate::augmentation::AugmentationConfig;
use crate::error::Error;

const MAX_CONFIG_BYTES: u64 = 1_000_000;
const MIN_BATCH_SIZE: usize = 4;
const IMAGENET_MEAN: [f32; 3] = [0.485, 0.456, 0.406];
const IMAGENET_STD_DEV: [f32; 3] = [0.229, 0.224, 0.225];

/// The name and the TOML text of each built-in architecture.
const BUILT_IN_ARCHITECTURES: [(&str, &str); 5] = [
    ("encconvnet", include_str!("../architectures/encconvnet.toml")),
    ("small28", include_str!("../architectures/small28.toml")),
    ("xray64", include_str!("../architectures/xray64.toml")),
    ("xray128", include_str!("../architectures/xray128.toml")),
    ("head", include_str!("../architectures/head.toml")),
];

/// An architecture and its hyperparameters. The output layer is implicit: the labels determine its width.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TrainingConfig {
    #[serde(rename = "size")]
    input_side: usize,
    #[serde(default, rename = "colour")]
    is_rgb: bool,
    #[serde(default = "default_standardise")]
    standardise: bool,
    /// Whether the images are upright frontal chest X-rays. If so, borders are trimmed, and the model carries an
    /// out-of-distribution detector with which clients reject other images.
    #[serde(default, rename = "chest_xrays")]
    pub expects_chest_xrays: bool,
    pub(crate) layers: Vec<LayerSpec>,
    /// The hyperparameters of non-private training.
    #[serde(default, rename = "training")]
    pub optimiser: OptimiserConfig,
    /// The hyperparameters of training under a privacy budget.
    #[serde(default, rename = "private")]
    pub dp_sgd: DpSgdConfig,
    #[serde(skip)]
    pub(crate) backbone: Option<Backbone>,
    #[serde(default)]
    pub(crate) augmentation: AugmentationConfig,
    #[serde(default, rename = "teacher")]
    pub(crate) distillation: DistillationConfig,
}

/// The `[training]` table.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OptimiserConfig {
    /// The number of passes over the training images.
    #[serde(rename = "epochs")]
    pub epoch_count: usize,
    /// Early stopping: the number of epochs without a lower validation loss after which training ends.
    pub patience: Option<usize>,
    /// Selects the last epoch instead of the one with the lowest validation loss.
    #[serde(rename = "keep_last")]
    pub keep_last_epoch: bool,
    #[serde(rename = "batch")]
    pub(crate) batch_size: usize,
    /// The peak of the one-cycle schedule.
    #[serde(rename = "rate")]
    pub(crate) learning_rate: f32,
    pub(crate) weight_decay: f32,
    /// 1 gives every class the same total weight, and 0 gives every image the same weight.
    #[serde(rename = "balance")]
    pub(crate) class_weight_exponent: f32,
    /// The weight of the mean squared logit in the loss. Polynomial networks have heavy-tailed outputs.
    pub(crate) logit_penalty: f32,
}

/// The `[private]` table. No value depends on the size of the data set, which is private too.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DpSgdConfig {
    /// The expected number of steps that sample a given privacy unit.
    #[serde(rename = "epochs")]
    pub epoch_count: usize,
    /// The probability that a step samples a given privacy unit.
    #[serde(rename = "sampling")]
    pub(crate) sample_rate: f64,
    /// The L2 norm to which each per-example gradient is clipped.
    #[serde(rename = "clip")]
    pub(crate) max_grad_norm: f32,
    #[serde(rename = "rate")]
    pub(crate) learning_rate: f32,
    pub(crate) weight_decay: f32,
    #[serde(rename = "balance")]
    pub(crate) class_weight_exponent: f32,
}

/// The `[teacher]` table: how the teacher is fine-tuned, and its weight in the student's targets.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct DistillationConfig {
    #[serde(rename = "size")]
    input_side: usize,
    #[serde(rename = "epochs")]
    epoch_count: usize,
    #[serde(rename = "rate")]
    learning_rate: f32,
    /// A target is `distillation_weight * teacher_score + (1 - distillation_weight) * label`.
    #[serde(rename = "share")]
    pub distillation_weight: f32,
}

fn default_standardise() -> bool {
    true
}

impl Default for OptimiserConfig {
    fn default() -> Self {
        Self {
            epoch_count: 30,
            patience: None,
            keep_last_epoch: false,
            batch_size: 64,
            learning_rate: 0.01,
            weight_decay: 0.05,
            class_weight_exponent: 1.0,
            logit_penalty: 1e-3,
        }
    }
}

impl Default for DpSgdConfig {
    fn default() -> Self {
        Self {
            epoch_count: 40,
            sample_rate: 0.1,
            max_grad_norm: 1.0,
            learning_rate: 0.005,
            weight_decay: 0.05,
            class_weight_exponent: 0.5,
        }
    }
}

impl Default for DistillationConfig {
    fn default() -> Self {
        Self { input_side: 96, epoch_count: 4, learning_rate: 0.001, distillation_weight: 0.8 }
    }
}

impl DpSgdConfig {
    pub(crate) fn get_step_count(&self) -> u32 {
        (self.epoch_count as f64 / self.sample_rate).round() as u32
    }
}

impl TrainingConfig {
    /// Loads the built-in architecture of that name, or else the TOML file at that path.
    pub fn load(name_or_path: &Path) -> Result<Self, Error> {
        let create_error = |reason: String| Error::InvalidConfig { path: name_or_path.into(), reason };
        let built_in = BUILT_IN_ARCHITECTURES.iter().find(|(name, _)| name_or_path.as_os_str() == *name);
        let text = match built_in {
            Some((_, text)) => (*text).into(),
            None if name_or_path.metadata().is_ok_and(|file| file.len() <= MAX_CONFIG_BYTES) => {
                fs::read_to_string(name_or_path)
                    .map_err(|error| Error::ReadFile { path: name_or_path.into(), error })?
            }
            None => {
                let names = BUILT_IN_ARCHITECTURES.map(|(name, _)| name).join(", ");
                let reason = format!("neither an architecture ({names}) nor a TOML file under 1 MB");
                return Err(create_error(reason));
            }
        };
        let config: Self = toml::from_str(&text).map_err(|error| create_error(error.to_string()))?;
        config.validate().map_err(create_error)?;
        Ok(config)
    }

    fn validate(&self) -> Result<(), String> {
        self.to_input_spec().validate().map_err(|error| error.to_string())?;
        let teacher_input = self.to_teacher_config().to_input_spec();
        teacher_input.validate().map_err(|error| format!("[teacher]: {error}"))?;
        let Self { optimiser, dp_sgd, augmentation, distillation, .. } = self;
        for (key, count, min_count) in [
            ("training.epochs", optimiser.epoch_count, 1),
            ("training.batch", optimiser.batch_size, MIN_BATCH_SIZE),
            ("private.epochs", dp_sgd.epoch_count, 1),
            ("teacher.epochs", distillation.epoch_count, 1),
        ] {
            if count < min_count {
                return Err(format!("{key} is {count}; expected at least {min_count}"));
            }
        }
        for (key, value) in [
            ("training.rate", optimiser.learning_rate),
            ("training.weight_decay", optimiser.weight_decay),
            ("training.balance", optimiser.class_weight_exponent),
            ("training.logit_penalty", optimiser.logit_penalty),
            ("private.rate", dp_sgd.learning_rate),
            ("private.weight_decay", dp_sgd.weight_decay),
            ("private.balance", dp_sgd.class_weight_exponent),
            ("teacher.rate", distillation.learning_rate),
            ("teacher.share", distillation.distillation_weight),
            ("augmentation.zoom", augmentation.max_log_zoom),
            ("augmentation.stretch", augmentation.max_log_stretch),
            ("augmentation.gamma", augmentation.max_log_gamma),
            ("augmentation.shift", augmentation.max_shift_fraction),
            ("augmentation.unchanged", augmentation.identity_probability),
            ("augmentation.blend", augmentation.mixup_max_weight),
            ("augmentation.photograph", augmentation.screen_photo_probability),
        ] {
            check_range(key, value, 0.0..=1.0)?;
        }
        check_range("private.sampling", dp_sgd.sample_rate, 1e-4..=1.0)?;
        check_range("private.clip", dp_sgd.max_grad_norm, 1e-3..=1e3)?;
        check_range("augmentation.rotation", augmentation.max_rotation_degrees, 0.0..=180.0)?;
        check_range("augmentation.oversampling", augmentation.get_oversampling_factor(), 1..=4)
    }

    /// Returns the same layers as a head on the features of `backbone`, if there is one.
    pub(crate) fn with_backbone(&self, backbone: Option<Backbone>) -> Self {
        Self { backbone, is_rgb: self.is_rgb || backbone.is_some(), ..self.clone() }
    }

    /// Returns the teacher's configuration. It has no class weights and no mixup, so that its scores are
    /// probabilities.
    pub(crate) fn to_teacher_config(&self) -> Self {
        Self {
            input_side: self.distillation.input_side,
            is_rgb: self.is_rgb,
            standardise: true,
            expects_chest_xrays: self.expects_chest_xrays,
            layers: Vec::new(),
            optimiser: OptimiserConfig {
                epoch_count: self.distillation.epoch_count,
                learning_rate: self.distillation.learning_rate,
                class_weight_exponent: 0.0,
                logit_penalty: 0.0,
                ..OptimiserConfig::default()
            },
            dp_sgd: DpSgdConfig::default(),
            backbone: None,
            augmentation: AugmentationConfig { mixup_max_weight: 0.0, ..self.augmentation.clone() },
            distillation: DistillationConfig::default(),
        }
    }

    pub(crate) fn to_input_spec(&self) -> InputSpec {
        let colour = if self.is_rgb { Colour::Rgb } else { Colour::Grey };
        let channel_count = colour.get_channel_count();
        let normalisation = if self.standardise {
            Normalisation::Standardise
        } else if self.backbone.is_some() {
            Normalisation::Fixed { mean: IMAGENET_MEAN.into(), std_dev: IMAGENET_STD_DEV.into() }
        } else {
            Normalisation::Fixed { mean: vec![0.0; channel_count], std_dev: vec![1.0; channel_count] }
        };
        InputSpec {
            height: self.input_side,
            width: self.input_side,
            colour,
            normalisation,
            trim_borders: self.expects_chest_xrays,
            backbone: self.backbone,
        }
    }

    /// Serialises every setting, defaults included, under its TOML key. The backbone has no key, and is omitted.
    pub(crate) fn to_toml(&self) -> String {
        toml::to_string(self).expect("every setting has a TOML representation")
    }
}

fn check_range<T: PartialOrd + Display>(key: &str, value: T, range: RangeInclusive<T>) -> Result<(), String> {
    if range.contains(&value) {
        return Ok(());
    }
    Err(format!("{key} is {value}; expected {} to {}", range.start(), range.end()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_support::{CLASS_COUNT, build_test_network};

    #[test]
    fn every_built_in_architecture_builds_a_network() {
        for (name, _) in BUILT_IN_ARCHITECTURES {
            let config = TrainingConfig::load(name.as_ref()).unwrap();
            assert_eq!(build_test_network(&config).output_count(), CLASS_COUNT, "{name}");
        }
    }

    #[test]
    fn to_toml_keeps_every_key_and_value_of_the_file() {
        let text = r#"
            size = 8
            colour = true
            standardise = false
            chest_xrays = true
            layers = [
                { kind = "mark", name = "a" },
                { kind = "convolution", channels = 2, kernel = 3, stride = 1, padding = 1, dilation = 1, groups = 1 },
                { kind = "norm" },
                { kind = "activation", coefficients = [0.0, 1.0] },
                { kind = "from", name = "a" },
                { kind = "add", name = "a" },
                { kind = "pool", kernel = 2, stride = 2, padding = 0 },
                { kind = "global_pool" },
                { kind = "flatten" },
                { kind = "dense", outputs = 2 },
            ]
            private = { epochs = 2, sampling = 0.5, clip = 2.0, rate = 0.25, weight_decay = 0.5, balance = 1.0 }
            teacher = { size = 64, epochs = 1, rate = 0.5, share = 0.25 }
            [training]
            epochs = 3
            patience = 2
            keep_last = true
            batch = 8
            rate = 0.5
            weight_decay = 0.25
            balance = 0.75
            logit_penalty = 0.125
            [augmentation]
            rotation = 5.0
            zoom = 0.5
            stretch = 0.25
            gamma = 0.75
            shift = 0.125
            flip = true
            unchanged = 0.375
            photograph = 0.625
            blend = 0.875
            oversampling = 2
        "#;
        let config: TrainingConfig = toml::from_str(text).unwrap();
        assert_eq!(config.to_toml().parse::<toml::Table>().unwrap(), text.parse::<toml::Table>().unwrap());
    }

    #[test]
    fn to_toml_accepts_the_largest_epoch_count() {
        let mut config = TrainingConfig::load("head".as_ref()).unwrap();
        config.optimiser.epoch_count = usize::MAX;
        assert!(config.to_toml().contains(&usize::MAX.to_string()));
    }

    #[test]
    fn validate_names_the_key_and_value_that_are_out_of_range() {
        let config: TrainingConfig = toml::from_str("size = 8\nlayers = []\nprivate.sampling = 2.0").unwrap();
        assert_eq!(config.validate().unwrap_err(), "private.sampling is 2; expected 0.0001 to 1");
    }
}
