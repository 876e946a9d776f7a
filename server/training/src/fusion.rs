//! Layer fusion: rewrites a trained network as an equivalent one that is cheaper to evaluate.

use veilray_model::{Layer, ModelError, Network, Op, Shape};

/// Below this ratio of the quadratic to the linear coefficient, completing the square needs too large an offset.
const MIN_QUADRATIC_RATIO: f64 = 0.01;

/// Folds each batch norm into the linear layer before it, and completes the square in each quadratic activation
/// between a linear layer and a dense one.
///
/// For example, `x^2/4 + x` is `(x/2 + 1)^2 - 1`: the preceding layer absorbs `x/2 + 1`, the next layer's bias absorbs
/// the `-1`, and the activation becomes `x^2`.
pub(crate) fn fuse_layers(input_shape: Shape, mut layers: Vec<Layer>) -> Result<Network, ModelError> {
    for index in 0..layers.len() {
        let Some(producer_index) = layers[index].inputs[0].checked_sub(1) else { continue };
        if !layers[producer_index].has_weight_matrix() || find_consumers(&layers, producer_index) != [index] {
            continue;
        }
        match (&layers[index].op, &find_consumers(&layers, index)[..]) {
            (Op::Scale, _) => {
                // The fused layer replaces the batch norm. The producer loses its only consumer, and is pruned.
                let mut fused_layer = layers[producer_index].clone();
                apply_output_affine(&mut fused_layer, &layers[index].weights, &layers[index].bias);
                layers[index] = fused_layer;
                layers[producer_index] = Layer::new("", &[0], Op::Flatten);
            }
            (Op::Polynomial { coefficients }, &[consumer_index])
                if layers[consumer_index].op == Op::Dense =>
            {
                let &[constant, linear, quadratic] = &coefficients[..] else { continue };
                if quadratic >= MIN_QUADRATIC_RATIO * linear.abs() && quadratic > 0.0 {
                    let offset = linear / (2.0 * quadratic.sqrt());
                    let channel_count = layers[producer_index].bias.len();
                    let gains = vec![quadratic.sqrt() as f32; channel_count];
                    apply_output_affine(
                        &mut layers[producer_index],
                        &gains,
                        &vec![offset as f32; channel_count],
                    );
                    let square = Op::Polynomial { coefficients: vec![0.0, 0.0, 1.0] };
                    layers[index] = Layer::new("square", &[producer_index + 1], square);
                    absorb_input_offset(&mut layers[consumer_index], (constant - offset * offset) as f32);
                }
            }
            _ => {}
        }
    }
    let output_value = layers.len();
    let mut network = Network::new(input_shape);
    for layer in layers {
        network.push(layer)?;
    }
    Ok(network.extract_subnetwork(output_value))
}

/// Makes each output channel of a convolution or dense layer `gains[channel] * output + offsets[channel]`.
pub(crate) fn apply_output_affine(layer: &mut Layer, gains: &[f32], offsets: &[f32]) {
    let fan_in = layer.weights.len() / layer.bias.len();
    for (channel, (row, bias)) in layer.weights.chunks_mut(fan_in).zip(&mut layer.bias).enumerate() {
        row.iter_mut().for_each(|weight| *weight *= gains[channel]);
        *bias = *bias * gains[channel] + offsets[channel];
    }
}

/// Changes the bias of a dense layer as if `offset` were added to each of its inputs.
fn absorb_input_offset(layer: &mut Layer, offset: f32) {
    let fan_in = layer.weights.len() / layer.bias.len();
    for (row, bias) in layer.weights.chunks(fan_in).zip(&mut layer.bias) {
        *bias += offset * row.iter().sum::<f32>();
    }
}

/// Returns the indices of the layers that read the output of layer `producer_index`.
fn find_consumers(layers: &[Layer], producer_index: usize) -> Vec<usize> {
    (0..layers.len()).filter(|&index| layers[index].inputs.contains(&(producer_index + 1))).collect()
}

#[cfg(test)]
mod tests {
    use veilray_evaluation::compute_max_abs_difference;

    use super::*;
    use crate::autodiff::run_inference;
    use crate::config::TrainingConfig;
    use crate::test_support::{Fixture, create_loss, parse_all_layers_config};

    fn create_fixtures() -> [Fixture; 2] {
        [parse_all_layers_config(), TrainingConfig::load("encconvnet".as_ref()).unwrap()]
            .map(|config| Fixture::new(&config))
    }

    fn fuse_fixture(Fixture { network, parameters, .. }: &Fixture) -> Network {
        fuse_layers(network.shapes()[0], parameters.clone().into_layers(network)).unwrap()
    }

    #[test]
    fn fusion_preserves_the_logits() {
        for fixture in create_fixtures() {
            let Fixture { network, parameters, batch } = &fixture;
            let expected_logits = run_inference(network, parameters, batch, &create_loss(false)).logits;
            let fused_network = fuse_fixture(&fixture);
            for (example, expected) in batch.iter().zip(expected_logits) {
                assert!(compute_max_abs_difference(&fused_network.forward(&example.input), &expected) < 1e-3);
            }
        }
    }

    #[test]
    fn fusion_removes_batch_norms_that_follow_linear_layers() {
        assert_eq!(create_fixtures().map(|fixture| fuse_fixture(&fixture).layers().len()), [13, 5]);
    }

    #[test]
    fn quadratic_before_a_dense_layer_becomes_a_square() {
        for fixture in create_fixtures() {
            let fused_network = fuse_fixture(&fixture);
            let activation = fused_network.layers().iter().nth_back(1).unwrap();
            assert_eq!(activation.op, Op::Polynomial { coefficients: vec![0.0, 0.0, 1.0] });
        }
    }
}
