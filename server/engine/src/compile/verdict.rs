//! Appends the layer that produces the inputs of a verdict's comparisons.
//!
//! TFHE's sample extraction reads a polynomial's coefficients, not its slots. This dense layer, which is fused into
//! the last stage, is therefore a slots-to-coefficients transform: it outputs the slots of the polynomial whose
//! coefficients 1, 2, 3 and so on are the values to compare.

use std::f64::consts::TAU;

use veilray_comparison::Circuit;
use veilray_model::{Layer, Model, Network, Op};
use veilray_protocol::comparison::{MAX_CLASS_COUNT, MAX_FINDING_COUNT};

use super::error::CompileError;

/// A model's network and magnitudes with that layer appended, and the comparisons that read it.
pub(crate) struct ComparisonNetwork {
    pub circuit: Circuit,
    pub network: Network,
    pub magnitudes: Vec<f64>,
}

pub(crate) fn append_comparison_layer(model: &Model) -> Result<ComparisonNetwork, CompileError> {
    if !model.metadata().supports_verdict_only() {
        return Err(CompileError::TooManyVerdicts {
            max_class_count: MAX_CLASS_COUNT,
            max_finding_count: MAX_FINDING_COUNT,
        });
    }
    let mut network = model.network().clone();
    let logit_count = model.network().output_count();
    let circuit =
        Circuit::new(model.metadata(), logit_count, model.compute_digest(), model.get_accepted_range());
    let period = (circuit.rows().len() + 1).next_power_of_two();
    let mut weights = Vec::new();
    let mut bias = Vec::new();
    let mut root_exponent = 1;
    for _ in 0..period {
        // Real slots make coefficient `2 * period - t` the negative of coefficient `t`.
        let basis_value =
            |power: usize| 2.0 * libm::cos(TAU * (power * root_exponent) as f64 / (4 * period) as f64);
        let compute_entry = |column: usize| {
            circuit.rows().iter().zip(1..).map(|(row, power)| row[column] * basis_value(power)).sum::<f64>()
                as f32
        };
        weights.extend((0..logit_count).map(compute_entry));
        bias.push(compute_entry(logit_count));
        root_exponent = root_exponent * 5 % (4 * period);
    }
    let last_layer = network.layers().len();
    let too_large = |_| CompileError::TooLarge { layer: model.network().describe_layer(last_layer) };
    network
        .push(Layer::new("comparison", &[last_layer], Op::Dense).with_weights(weights, bias))
        .map_err(too_large)?;
    let magnitudes = [model.magnitudes(), &model.magnitudes()[last_layer..]].concat();
    Ok(ComparisonNetwork { circuit, network, magnitudes })
}
