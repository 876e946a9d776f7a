//! The `inspect` command.

use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;
use veilray_engine::{Plan, StageReport};
use veilray_model::{Layer, Model, Network, Op};
use veilray_protocol::ModelMetadata;
use veilray_storage::{Visibility, create_file};

use crate::args::model::ModelArg;
use crate::output::format::format_bytes;
use crate::output::message_sizes::MessageSizes;
use crate::output::printer::Output;

#[derive(clap::Args)]
pub struct Args {
    /// The same as --model
    #[arg(conflicts_with = "model", value_name = "MODEL")]
    positional_model: Option<PathBuf>,
    #[command(flatten)]
    model: ModelArg,
    /// Also write the manifest, from which a client with no network makes keys
    #[arg(long, value_name = "FILE")]
    manifest: Option<PathBuf>,
}

#[derive(Serialize)]
struct Report<'a> {
    #[serde(rename = "description")]
    metadata: &'a ModelMetadata,
    layers: Vec<LayerRow<'a>>,
    stages: &'a [StageReport],
    #[serde(rename = "key_switches")]
    key_switch_count: usize,
    weight_bytes: usize,
    #[serde(flatten)]
    message_sizes: MessageSizes,
}

/// Consecutive affine layers are fused. The last of them shows the key switches of all.
#[derive(Serialize)]
struct LayerRow<'a> {
    name: &'a str,
    kind: String,
    shape: [usize; 3],
    /// The number of primes at the layer's input.
    level: usize,
    #[serde(rename = "key_switches")]
    key_switch_count: usize,
    /// One standard deviation, in the layer's own units.
    expected_error: f64,
}

pub fn run(args: Args, output: Output) -> Result<()> {
    let model = args.positional_model.map_or(args.model, |model| ModelArg { model }).load_model()?;
    let plan = Plan::compile(&model)?;
    let manifest = plan.build_manifest(&model)?;
    if let Some(path) = &args.manifest {
        create_file(path, manifest.as_bytes(), Visibility::Default)?;
    }
    let stages = plan.report_stages();
    let layer_numbers = 1..=model.network().layers().len();
    let report = Report {
        metadata: model.metadata(),
        layers: layer_numbers.map(|layer_number| build_layer_row(&model, &stages, layer_number)).collect(),
        stages: &stages,
        key_switch_count: stages.iter().map(|stage| stage.rotation_count + stage.relinearisation_count).sum(),
        weight_bytes: plan.weight_bytes(),
        message_sizes: MessageSizes::new(manifest.schema()),
    };
    output.print_result(&report, format_report(&report, model.network()).join("\n"))
}

/// `layer_number` counts from 1.
fn build_layer_row<'a>(model: &'a Model, stages: &[StageReport], layer_number: usize) -> LayerRow<'a> {
    let layer = &model.network().layers()[layer_number - 1];
    let magnitudes = model.magnitudes();
    let activation_stage =
        stages.iter().find(|stage| stage.last_layer == layer_number && stage.affine_layer != layer_number);
    let stage =
        stages.iter().find(|stage| stage.layers.contains(&layer_number)).unwrap_or(&stages[stages.len() - 1]);
    let affine_stages = stages.iter().filter(|stage| stage.affine_layer == layer_number);
    let rotation_count: usize = affine_stages.map(|stage| stage.rotation_count).sum();
    let relative_error = stage.affine_error / magnitudes[stage.affine_layer].max(f64::MIN_POSITIVE);
    LayerRow {
        name: &layer.name,
        kind: format_layer_kind(layer),
        shape: model.network().shapes()[layer_number].extents(),
        level: activation_stage.map_or(stage.input_level, |stage| stage.input_level - 1),
        key_switch_count: rotation_count + activation_stage.map_or(0, |stage| stage.relinearisation_count),
        expected_error: activation_stage
            .map_or(relative_error * magnitudes[layer_number], |stage| stage.error),
    }
}

fn format_report(report: &Report, network: &Network) -> Vec<String> {
    let mut lines = vec![format!(
        "{:>3}  {:<22}{:<12}{:>5}{:>14}{:>16}  name",
        "", "layer", "shape", "level", "key switches", "expected error"
    )];
    for (row, number) in report.layers.iter().zip(1..) {
        let LayerRow { kind, level, key_switch_count, expected_error, .. } = row;
        let shape = network.shapes()[number].to_string();
        let name = row.name.escape_debug();
        lines.push(format!("{number:>3}  {kind:<22}{shape:<12}{level:>5}{key_switch_count:>14}{expected_error:>16.1e}  {name}"));
    }
    let ModelMetadata { input, labels, card, .. } = report.metadata;
    lines.push(format!("\nInput {}; labels {}.", network.shapes()[0], labels.join(", ")));
    lines.extend(
        input.backbone.map(|backbone| format!("Clients run {} first, in plain.", backbone.kind.as_str())),
    );
    lines.extend(card.privacy.map(|privacy| format!("Differential privacy: {privacy}.")));
    lines.push(format!("{}.", report.message_sizes));
    lines.push(format!(
        "{} key switches; {} of encoded weights.",
        report.key_switch_count,
        format_bytes(report.weight_bytes)
    ));
    lines
}

fn format_layer_kind(layer: &Layer) -> String {
    match &layer.op {
        Op::Convolution { window: [rows, columns], .. } => {
            format!("convolution {}x{}", rows.kernel, columns.kernel)
        }
        Op::AveragePool { window: [rows, columns], .. } => {
            format!("average pool {}x{}", rows.kernel, columns.kernel)
        }
        Op::Polynomial { coefficients } => {
            format!("polynomial, degree {}", coefficients.len().saturating_sub(1))
        }
        Op::Function { function } => format!("{function:?}"),
        Op::Dense => "dense".into(),
        Op::Scale => "scale".into(),
        Op::Flatten => "flatten".into(),
        Op::Add => "add".into(),
    }
}
