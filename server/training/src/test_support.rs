//! Networks and batches for the unit tests.

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use veilray_model::Network;

use crate::architecture::build_network;
use crate::autodiff::{LabelledInput, LossFunction};
use crate::config::TrainingConfig;
use crate::parameters::Parameters;

pub const CLASS_COUNT: usize = 3;

pub const ALL_LAYERS_TOML: &str = r#"
size = 11
colour = true
layers = [
    { kind = "norm" },
    { kind = "convolution", channels = 6, kernel = 3, stride = 2, padding = 2, dilation = 2, groups = 3 },
    { kind = "norm" },
    { kind = "activation", coefficients = [0.1, 0.5, 0.2, -0.05] },
    { kind = "mark", name = "trunk" },
    { kind = "convolution", channels = 4, kernel = 1, stride = 2 },
    { kind = "mark", name = "shortcut" },
    { kind = "from", name = "trunk" },
    { kind = "convolution", channels = 4, kernel = 3, padding = 1 },
    { kind = "pool", kernel = 3, stride = 2, padding = 1 },
    { kind = "add", name = "shortcut" },
    { kind = "norm" },
    { kind = "global_pool" },
    { kind = "flatten" },
    { kind = "dense", outputs = 5 },
    { kind = "norm" },
    { kind = "activation" },
]
"#;

/// A network whose parameters all have random perturbations, and a batch of 8 random inputs.
pub struct Fixture {
    pub network: Network,
    pub parameters: Parameters,
    pub batch: Vec<LabelledInput>,
}

impl Fixture {
    pub fn new(config: &TrainingConfig) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let spec = config.to_input_spec();
        let network = build_network(&config.layers, &spec, CLASS_COUNT, &mut rng).unwrap();
        let mut parameters = Parameters::from_network(&network);
        parameters.iter_mut().for_each(|value| *value += rng.random_range(-0.3..0.3));
        let create_example = |targets: [f32; CLASS_COUNT]| LabelledInput {
            input: (0..spec.get_input_length()).map(|_| rng.random_range(-0.3..0.3)).collect(),
            targets: targets.into(),
        };
        let batch = [[1.0, 0.0, 0.0], [0.0, 0.2, 0.8]].repeat(4).into_iter().map(create_example).collect();
        Self { network, parameters, batch }
    }
}

pub fn parse_all_layers_config() -> TrainingConfig {
    toml::from_str(ALL_LAYERS_TOML).unwrap()
}

pub fn build_test_network(config: &TrainingConfig) -> Network {
    Fixture::new(config).network
}

pub fn create_loss(is_multi_label: bool) -> LossFunction {
    LossFunction { is_multi_label, class_weights: vec![0.5, 1.0, 2.0], logit_penalty: 0.0 }
}
