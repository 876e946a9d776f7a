//! Times the backbones in `veilray-backbone` and in Burn, on the same random weights and 224x224 images.
//!
//! ```sh
//! cargo run --release -p veilray-training --example backbone_benchmark
//! ```
//!
//! The runtimes alternate on two threads, and each figure is a median. Burn receives weights with the batch norms
//! folded in, as `veilray-backbone` folds them on loading, and is timed at two batch sizes.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::Path;
use std::time::Instant;

use burn::tensor::activation::relu;
use burn::tensor::module::{conv2d, max_pool2d};
use burn::tensor::ops::{ConvOptions, MaxPoolOptions};
use burn::tensor::{Device, Tensor, TensorData};
use cpu_time::ProcessTime;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use veilray_backbone::{BATCH_SIZE, FeatureExtractor};
use veilray_protocol::BackboneKind;

const IMAGE_SIDE: usize = 224;
const THREAD_COUNT: usize = 2;
const IMAGE_COUNT: usize = THREAD_COUNT * BATCH_SIZE;
const ROUND_COUNT: usize = 3;
/// The maximum difference between the runtimes' features, relative to the largest feature.
const MAX_RELATIVE_ERROR: f32 = 1e-3;

type BurnLayer = Box<dyn Fn(Tensor<4>) -> Tensor<4> + Sync>;
type ComputeFeatures<'a> = &'a (dyn Fn(&[&[f32]]) -> Vec<Vec<f32>> + Sync);

/// Creates Burn layers with random weights, and records the weights under timm's names.
struct LayerFactory {
    rng: ChaCha8Rng,
    tensors: BTreeMap<String, Vec<f32>>,
}

impl LayerFactory {
    /// A convolution with LeCun initialisation. If `norm_name` is given, the file has an identity batch norm after it.
    fn create_convolution(
        &mut self,
        name: &str,
        norm_name: Option<&str>,
        weight_shape: [usize; 4],
        stride: usize,
    ) -> BurnLayer {
        let [output_channels, input_channels, kernel_size, _] = weight_shape;
        let fan_in = input_channels * kernel_size * kernel_size;
        let weights = sample_uniform(&mut self.rng, output_channels * fan_in, (3.0 / fan_in as f32).sqrt());
        let bias = sample_uniform(&mut self.rng, output_channels, 0.01);
        self.tensors.insert(format!("{name}.weight"), weights.clone());
        self.tensors.insert(format!("{}.bias", norm_name.unwrap_or(name)), bias.clone());
        if let Some(norm_name) = norm_name {
            for (parameter, value) in [("weight", 1.0), ("running_mean", 0.0), ("running_var", 1.0 - 1e-5)] {
                self.tensors.insert(format!("{norm_name}.{parameter}"), vec![value; output_channels]);
            }
        }
        let weights = create_tensor(weights, weight_shape);
        let bias = create_tensor(bias, [output_channels]);
        let options = ConvOptions::new([stride; 2], [kernel_size / 2; 2], [1; 2], 1);
        Box::new(move |input| conv2d(input, weights.clone(), Some(bias.clone()), options.clone()))
    }

    fn create_bottleneck(
        &mut self,
        block_name: &str,
        input_channels: usize,
        width: usize,
        stride: usize,
    ) -> BurnLayer {
        let mut create = |name, norm_name, weight_shape, stride| {
            let norm_name = format!("{block_name}.{norm_name}");
            self.create_convolution(&format!("{block_name}.{name}"), Some(&norm_name), weight_shape, stride)
        };
        let conv1 = create("conv1", "bn1", [width, input_channels, 1, 1], 1);
        let conv2 = create("conv2", "bn2", [width, width, 3, 3], stride);
        let conv3 = create("conv3", "bn3", [4 * width, width, 1, 1], 1);
        let shortcut = if input_channels == 4 * width {
            Box::new(|input| input)
        } else {
            create("downsample.0", "downsample.1", [4 * width, input_channels, 1, 1], stride)
        };
        Box::new(move |input| {
            let residual = conv3(relu(conv2(relu(conv1(input.clone())))));
            relu(residual + shortcut(input))
        })
    }

    fn create_resnet50(&mut self) -> Vec<BurnLayer> {
        let stem = self.create_convolution("conv1", Some("bn1"), [64, 3, 7, 7], 2);
        let mut layers = vec![stem, Box::new(relu), create_max_pool(3)];
        let mut input_channels = 64;
        for (stage, block_count) in (1..).zip([3, 4, 6, 3]) {
            let width = 32 << stage;
            for block in 0..block_count {
                let stride = if block == 0 && stage > 1 { 2 } else { 1 };
                layers.push(self.create_bottleneck(
                    &format!("layer{stage}.{block}"),
                    input_channels,
                    width,
                    stride,
                ));
                input_channels = 4 * width;
            }
        }
        layers
    }

    fn create_vgg16(&mut self) -> Vec<BurnLayer> {
        let mut layers = Vec::new();
        let mut input_channels = 3;
        for stage in [&[64; 2][..], &[128; 2], &[256; 3], &[512; 3], &[512; 3]] {
            for &output_channels in stage {
                let name = format!("features.{}", layers.len());
                layers.push(self.create_convolution(&name, None, [output_channels, input_channels, 3, 3], 1));
                layers.push(Box::new(relu));
                input_channels = output_channels;
            }
            layers.push(create_max_pool(2));
        }
        layers
    }

    fn write_weights(&self, path: &Path) -> Result<(), safetensors::SafeTensorError> {
        let views = self.tensors.iter().map(|(name, values)| {
            TensorView::new(Dtype::F32, vec![values.len()], bytemuck::cast_slice(values))
                .map(|view| (name, view))
        });
        safetensors::serialize_to_file(views.collect::<Result<Vec<_>, _>>()?, None, path)
    }
}

fn sample_uniform(rng: &mut ChaCha8Rng, count: usize, bound: f32) -> Vec<f32> {
    (0..count).map(|_| rng.random_range(-bound..bound)).collect()
}

fn create_tensor<const RANK: usize>(values: Vec<f32>, shape: [usize; RANK]) -> Tensor<RANK> {
    Tensor::from_data(TensorData::new(values, shape), &Device::flex())
}

fn create_max_pool(kernel_size: usize) -> BurnLayer {
    let options =
        MaxPoolOptions::new([kernel_size; 2]).with_stride([2; 2]).with_padding([(kernel_size - 1) / 2; 2]);
    Box::new(move |input| max_pool2d(input, options.clone()))
}

fn compute_burn_features(layers: &[BurnLayer], images: &[&[f32]]) -> Vec<Vec<f32>> {
    let input = create_tensor(images.concat(), [images.len(), 3, IMAGE_SIDE, IMAGE_SIDE]);
    let output = layers.iter().fold(input, |tensor, layer| layer(tensor));
    let features: Vec<f32> = output.mean_dim(3).mean_dim(2).into_data().iter().collect();
    features.chunks(features.len() / images.len()).map(Vec::from).collect()
}

fn assert_features_match(actual: &[f32], expected: &[f32]) {
    assert_eq!(actual.len(), expected.len());
    let tolerance = MAX_RELATIVE_ERROR * expected.iter().copied().fold(0.0, f32::max);
    let is_close = |(actual, expected): (&f32, &f32)| (actual - expected).abs() < tolerance;
    assert!(actual.iter().zip(expected).all(is_close), "the runtimes' features differ by over {tolerance}");
}

/// One runtime at one batch size, and its milliseconds per image in each round.
struct Case<'a> {
    runtime_name: &'a str,
    batch_size: usize,
    compute_features: ComputeFeatures<'a>,
    cpu_times: Vec<f64>,
    wall_times: Vec<f64>,
}

impl<'a> Case<'a> {
    fn new(runtime_name: &'a str, batch_size: usize, compute_features: ComputeFeatures<'a>) -> Self {
        Self { runtime_name, batch_size, compute_features, cpu_times: Vec::new(), wall_times: Vec::new() }
    }

    fn measure_round(&mut self, images: &[&[f32]]) {
        let cpu_start = ProcessTime::now();
        let wall_start = Instant::now();
        let batches = images.par_chunks(self.batch_size).with_max_len(1);
        std::hint::black_box(batches.map(self.compute_features).collect::<Vec<_>>());
        self.cpu_times.push(1e3 * cpu_start.elapsed().as_secs_f64() / images.len() as f64);
        self.wall_times.push(1e3 * wall_start.elapsed().as_secs_f64() / images.len() as f64);
    }
}

fn format_median_and_range(mut times: Vec<f64>) -> String {
    times.sort_by(f64::total_cmp);
    format!("{:.0} ({:.0} to {:.0})", times[times.len() / 2], times[0], times[times.len() - 1])
}

fn main() -> Result<(), Box<dyn Error>> {
    rayon::ThreadPoolBuilder::new().num_threads(THREAD_COUNT).build_global()?;
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let pixels = sample_uniform(&mut rng, IMAGE_COUNT * 3 * IMAGE_SIDE * IMAGE_SIDE, 1.0);
    let images: Vec<_> = pixels.chunks(pixels.len() / IMAGE_COUNT).collect();
    let directory = tempfile::tempdir()?;
    let weights_path = directory.path().join("model.safetensors");

    println!(
        "| Backbone | Runtime | Batch size | CPU ms per image | Wall ms per image |\n|---|---|---|---|---|"
    );
    for kind in [BackboneKind::Resnet50, BackboneKind::Vgg16] {
        let mut factory = LayerFactory { rng: ChaCha8Rng::seed_from_u64(2), tensors: BTreeMap::new() };
        let burn_layers = match kind {
            BackboneKind::Resnet50 => factory.create_resnet50(),
            BackboneKind::Vgg16 => factory.create_vgg16(),
        };
        factory.write_weights(&weights_path)?;
        let extractor = FeatureExtractor::load(kind, &weights_path)?;
        let run_veilray = |images: &[&[f32]]| extractor.compute_pooled_features(images);
        let run_burn = |images: &[&[f32]]| compute_burn_features(&burn_layers, images);
        assert_features_match(&run_veilray(&images[..1])[0], &run_burn(&images[..1])[0]);

        let mut cases = [
            Case::new("veilray-backbone", BATCH_SIZE, &run_veilray),
            Case::new("Burn", BATCH_SIZE, &run_burn),
            Case::new("Burn", 1, &run_burn),
        ];
        for _ in 0..ROUND_COUNT {
            cases.iter_mut().for_each(|case| case.measure_round(&images));
        }
        for Case { runtime_name, batch_size, cpu_times, wall_times, .. } in cases {
            let cpu_time = format_median_and_range(cpu_times);
            let wall_time = format_median_and_range(wall_times);
            println!("| {} | {runtime_name} | {batch_size} | {cpu_time} | {wall_time} |", kind.as_str());
        }
    }
    Ok(())
}
