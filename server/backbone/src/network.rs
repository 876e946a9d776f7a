//! ResNet-50 and VGG16 up to their last feature maps, read from tensors with timm's names.

use veilray_protocol::BackboneKind;

use crate::convolution::Convolution;
use crate::feature_maps::{FeatureMaps, RGB_CHANNELS, Window};
use crate::weights_file::WeightsFile;

const BATCH_NORM_EPSILON: f32 = 1e-5;
/// The ratio of a bottleneck block's output channels to its inner channels.
const BOTTLENECK_EXPANSION: usize = 4;
const RESNET50_STEM_CHANNELS: usize = 64;
const RESNET50_STAGES: [Stage; 4] = [
    Stage { block_count: 3, channels: 64 },
    Stage { block_count: 4, channels: 128 },
    Stage { block_count: 6, channels: 256 },
    Stage { block_count: 3, channels: 512 },
];
const VGG16_STAGES: [Stage; 5] = [
    Stage { block_count: 2, channels: 64 },
    Stage { block_count: 2, channels: 128 },
    Stage { block_count: 3, channels: 256 },
    Stage { block_count: 3, channels: 512 },
    Stage { block_count: 3, channels: 512 },
];

/// Consecutive blocks at one resolution.
struct Stage {
    block_count: usize,
    /// A convolution's output channels, or a bottleneck's inner channels.
    channels: usize,
}

pub(crate) struct Network {
    blocks: Vec<Block>,
}

/// Each block ends with a ReLU.
enum Block {
    Convolution(Convolution),
    MaxPool(Window),
    Bottleneck(Box<Bottleneck>),
}

/// The residual block of He, Zhang, Ren and Sun, "Deep Residual Learning for Image Recognition" (2016).
struct Bottleneck {
    reduction: Convolution,
    spatial: Convolution,
    expansion: Convolution,
    /// The projection on the shortcut, if the block changes the shape.
    downsample: Option<Convolution>,
}

impl Network {
    pub fn read(kind: BackboneKind, file: &mut WeightsFile) -> Result<Self, String> {
        let blocks = match kind {
            BackboneKind::Resnet50 => read_resnet50(file)?,
            BackboneKind::Vgg16 => read_vgg16(file)?,
        };
        Ok(Self { blocks })
    }

    pub fn forward(&self, images: FeatureMaps) -> FeatureMaps {
        self.blocks.iter().fold(images, |input, block| match block {
            Block::Convolution(convolution) => convolution.forward(&input, None).apply_relu(),
            Block::MaxPool(window) => input.apply_relu_and_max_pool(*window),
            Block::Bottleneck(bottleneck) => bottleneck.forward(input),
        })
    }
}

impl Bottleneck {
    fn read(
        file: &mut WeightsFile,
        block_name: &str,
        input_channels: usize,
        inner_channels: usize,
        stride: usize,
    ) -> Result<Self, String> {
        let output_channels = BOTTLENECK_EXPANSION * inner_channels;
        let mut read_layer =
            |convolution_name: &str, norm_name: &str, window, input_channels, output_channels| {
                let convolution_name = format!("{block_name}.{convolution_name}");
                let norm_name = format!("{block_name}.{norm_name}");
                read_fused_convolution(
                    file,
                    &convolution_name,
                    &norm_name,
                    window,
                    input_channels,
                    output_channels,
                )
            };
        let pointwise = Window { size: 1, stride: 1 };
        Ok(Self {
            reduction: read_layer("conv1", "bn1", pointwise, input_channels, inner_channels)?,
            spatial: read_layer("conv2", "bn2", Window { size: 3, stride }, inner_channels, inner_channels)?,
            expansion: read_layer("conv3", "bn3", pointwise, inner_channels, output_channels)?,
            downsample: (input_channels != output_channels)
                .then(|| {
                    read_layer(
                        "downsample.0",
                        "downsample.1",
                        Window { size: 1, stride },
                        input_channels,
                        output_channels,
                    )
                })
                .transpose()?,
        })
    }

    fn forward(&self, input: FeatureMaps) -> FeatureMaps {
        let hidden =
            self.spatial.forward(&self.reduction.forward(&input, None).apply_relu(), None).apply_relu();
        let shortcut =
            self.downsample.as_ref().map(|downsample| downsample.forward(&input, None)).unwrap_or(input);
        self.expansion.forward(&hidden, Some(shortcut)).apply_relu()
    }
}

fn read_resnet50(file: &mut WeightsFile) -> Result<Vec<Block>, String> {
    let stem_window = Window { size: 7, stride: 2 };
    let stem =
        read_fused_convolution(file, "conv1", "bn1", stem_window, RGB_CHANNELS, RESNET50_STEM_CHANNELS)?;
    let mut blocks = vec![Block::Convolution(stem), Block::MaxPool(Window { size: 3, stride: 2 })];
    let mut input_channels = RESNET50_STEM_CHANNELS;
    for (stage_number, stage) in (1..).zip(RESNET50_STAGES) {
        for block_index in 0..stage.block_count {
            let block_name = format!("layer{stage_number}.{block_index}");
            let stride = if block_index == 0 && stage_number > 1 { 2 } else { 1 };
            let bottleneck = Bottleneck::read(file, &block_name, input_channels, stage.channels, stride)?;
            blocks.push(Block::Bottleneck(bottleneck.into()));
            input_channels = BOTTLENECK_EXPANSION * stage.channels;
        }
    }
    Ok(blocks)
}

/// Reads a convolution, and folds the batch norm that follows it into its weights and bias.
fn read_fused_convolution(
    file: &mut WeightsFile,
    convolution_name: &str,
    norm_name: &str,
    window: Window,
    input_channels: usize,
    output_channels: usize,
) -> Result<Convolution, String> {
    let filter_length = input_channels * window.tap_count();
    let mut weights =
        file.read_checked_tensor(&format!("{convolution_name}.weight"), output_channels * filter_length)?;
    let mut read_parameter =
        |name: &str| file.read_checked_tensor(&format!("{norm_name}.{name}"), output_channels);
    let gains = read_parameter("weight")?;
    let mut bias = read_parameter("bias")?;
    let means = read_parameter("running_mean")?;
    let variances = read_parameter("running_var")?;
    for (channel, filter) in weights.chunks_mut(filter_length).enumerate() {
        let gain = gains[channel] / (variances[channel] + BATCH_NORM_EPSILON).sqrt();
        filter.iter_mut().for_each(|weight| *weight *= gain);
        bias[channel] -= gain * means[channel];
    }
    Ok(Convolution::new(window, &weights, bias))
}

fn read_vgg16(file: &mut WeightsFile) -> Result<Vec<Block>, String> {
    let window = Window { size: 3, stride: 1 };
    let mut blocks = Vec::new();
    let mut input_channels = RGB_CHANNELS;
    // The index in PyTorch's `Sequential`, which also counts ReLUs and pools.
    let mut module_index = 0;
    for Stage { block_count, channels } in VGG16_STAGES {
        for _ in 0..block_count {
            let weight_count = channels * input_channels * window.tap_count();
            let weights =
                file.read_checked_tensor(&format!("features.{module_index}.weight"), weight_count)?;
            let bias = file.read_checked_tensor(&format!("features.{module_index}.bias"), channels)?;
            blocks.push(Block::Convolution(Convolution::new(window, &weights, bias)));
            input_channels = channels;
            module_index += 2;
        }
        blocks.push(Block::MaxPool(Window { size: 2, stride: 2 }));
        module_index += 1;
    }
    Ok(blocks)
}
