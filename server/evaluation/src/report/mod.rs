//! Renders an evaluation as a self-contained HTML document. `maud` escapes all text.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use veilray_model::{EpochLosses, Model};
use veilray_protocol::Task;

use crate::charts::{Axis, Series, render_html_figure};
use crate::evaluation::{Evaluation, GroupMetrics};
use crate::metrics::{BinaryMetrics, Metrics, ScoredExample, ThresholdSweep, compute_calibration_curve};

/// With more classes, a full confusion matrix is unreadable, so the report lists one-vs-rest counts.
const MAX_MATRIX_CLASS_COUNT: usize = 30;

/// Computes the (x, y) points of one label's curve.
type CurveFunction = fn(Vec<ScoredExample>) -> Vec<(f64, f64)>;

/// Renders the `evaluation` of `model`, under the heading `title`.
pub fn render_html_report(title: &str, model: &Model, evaluation: &Evaluation) -> String {
    let card = &model.metadata().card;
    let task = model.metadata().task;
    let runs = list_runs(&evaluation.overall);
    let (primary_name, primary_metrics) = runs[runs.len() - 1];
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head { meta charset="utf-8"; title { (title) } style { (PreEscaped(include_str!("style.css"))) } }
            body {
                h1 { (title) }
                p { strong { "Research software, not a medical device. " } (card.summary) }
                @for (heading, text) in [
                    ("Population", &card.population),
                    ("Data", &card.attribution),
                    ("Limits", &card.limitations),
                ] {
                    @if !text.is_empty() { p { (heading) ": " (text) } }
                }
                @if let Some(privacy) = card.privacy {
                    p { "Differential privacy: " (privacy) ". The figures below are outside that guarantee." }
                }
                h2 { "Figures" }
                div.row { (render_summary_table("All", &evaluation.overall)) }
                (render_run_statistics(evaluation))
                h2 { "Each label, " (primary_name) }
                (render_class_table(primary_metrics))
                h2 { "Confusion matrices" }
                div.row { @for (run_name, metrics) in &runs { (render_confusion_matrix(run_name, task, metrics)) } }
                h2 { "Curves, " (primary_name) }
                div.row { (render_score_curves(task, primary_metrics)) (render_training_curve(model.history())) }
                @if !evaluation.groups.is_empty() {
                    h2 { "Subgroups" }
                    div.row { @for (name, group) in &evaluation.groups { (render_summary_table(name, group)) } }
                }
            }
        }
    };
    page.into_string()
}

/// Lists the name and metrics of the plaintext run, and then of any encrypted run.
fn list_runs(group: &GroupMetrics) -> Vec<(&'static str, &Metrics)> {
    let encrypted = group.encrypted.as_ref().map(|metrics| ("encrypted", metrics));
    std::iter::once(("plain", &group.plain)).chain(encrypted).collect()
}

fn format_metric(value: Option<f64>) -> String {
    value.map_or("–".into(), |value| format!("{value:.4}"))
}

fn render_summary_table(group_name: &str, group: &GroupMetrics) -> Markup {
    let runs = list_runs(group);
    html! {
        table {
            caption { (group_name) ": " (group.image_count) " images, with 95% intervals" }
            tr { th {} @for (run_name, _) in &runs { th { (run_name) } } th { "doing nothing" } }
            @for (metric_name, _) in group.plain.summary.list_values() {
                tr {
                    th { (metric_name) }
                    @for (_, metrics) in &runs {
                        td {
                            (format_metric(metrics.summary.get_value(metric_name)))
                            @if let Some([lower, upper]) = metrics.confidence_intervals.get(metric_name) {
                                small { (format!(" {lower:.3}–{upper:.3}")) }
                            }
                        }
                    }
                    td { (format_metric(group.baseline.get_value(metric_name))) }
                }
            }
        }
    }
}

fn render_run_statistics(evaluation: &Evaluation) -> Markup {
    html! {
        p {
            "Plain: " (evaluation.plain_ms_per_image) " ms an image. "
            @if let Some(run) = &evaluation.encrypted_run {
                "Encrypted: " (run.encrypted_ms_per_image) " ms an image; " (run.agreement.match_count) " match plain. "
                @if let Some(error) = run.agreement.max_logit_error {
                    "The largest logit error is " (format_metric(Some(error))) ". "
                }
                @if !run.failed_images.is_empty() {
                    "No result, and counted as wrong: " (run.failed_images.join(", ")) ". "
                }
            }
            @if let Some(bytes) = evaluation.peak_memory_bytes { "Peak memory: " (bytes / 1_000_000) " MB." }
        }
    }
}

fn render_class_table(metrics: &Metrics) -> Markup {
    let render_row = |name: &str, support: Option<usize>, binary: &BinaryMetrics| {
        html! {
            tr {
                th { (name) }
                td { @if let Some(support) = support { (support) } }
                @for (_, value) in binary.list_values() { td { (format_metric(value)) } }
            }
        }
    };
    html! {
        table {
            tr { th {} th { "images" } @for (name, _) in metrics.macro_average.list_values() { th { (name) } } }
            @for class in &metrics.classes {
                (render_row(&class.label, Some(class.confusion.get_positive_count()), &class.binary))
            }
            (render_row("macro average", None, &metrics.macro_average))
            (render_row("micro average", None, &metrics.micro_average))
        }
    }
}

fn render_confusion_matrix(run_name: &str, task: Task, metrics: &Metrics) -> Markup {
    let classes = &metrics.classes;
    html! {
        table {
            @if task == Task::MultiLabel || classes.len() > MAX_MATRIX_CLASS_COUNT {
                caption { (run_name) }
                tr { th {} th { "true −" } th { "false +" } th { "false −" } th { "true +" } }
                @for class in classes {
                    tr { th { (class.label) } @for count in class.confusion.to_rows().as_flattened() { td { (count) } } }
                }
            } @else {
                caption { (run_name) ": true down, chosen across" }
                tr { th {} @for class in classes { th { (class.label) } } }
                @for (true_index, class) in classes.iter().enumerate() {
                    tr {
                        th { (class.label) }
                        @for predicted_index in 0..classes.len() {
                            td.diagonal[true_index == predicted_index] {
                                (metrics.count_predictions(true_index, predicted_index))
                            }
                        }
                    }
                }
            }
        }
    }
}

fn render_score_curves(task: Task, metrics: &Metrics) -> Markup {
    let render_curves = |title, x_title, y_title, compute_curve: CurveFunction| {
        let series: Vec<_> = metrics
            .classes
            .iter()
            .enumerate()
            .skip(usize::from(task == Task::Binary))
            .map(|(index, class)| Series {
                name: class.label.clone(),
                points: compute_curve(metrics.list_scores(index)),
            })
            .collect();
        let x_axis = Axis { title: x_title, range: 0.0..1.0 };
        let y_axis = Axis { title: y_title, range: 0.0..1.0 };
        render_html_figure(title, &x_axis, &y_axis, &series)
    };
    let roc = render_curves("ROC", "false positive rate", "true positive rate", |scores| {
        ThresholdSweep::new(scores).compute_roc_curve()
    });
    let precision_recall = render_curves("Precision and recall", "recall", "precision", |scores| {
        ThresholdSweep::new(scores).compute_precision_recall_curve()
    });
    let calibration = render_curves("Calibration", "mean score", "share that are positive", |scores| {
        compute_calibration_curve(&scores)
    });
    html! { (roc) (precision_recall) (calibration) }
}

fn render_training_curve(history: &[EpochLosses]) -> Markup {
    let Some(max_loss) = history.iter().map(|epoch| epoch.training_loss).reduce(f64::max) else {
        return html! { p { "This model was trained privately or elsewhere, so it has no training curve." } };
    };
    let create_series = |name: &str, get_loss: fn(&EpochLosses) -> f64| Series {
        name: name.into(),
        points: (1..).map(f64::from).zip(history.iter().map(get_loss)).collect(),
    };
    let series = [
        create_series("training", |epoch| epoch.training_loss),
        create_series("validation", |epoch| epoch.validation_loss),
    ];
    let x_axis = Axis { title: "epoch", range: 0.0..history.len() as f64 };
    let y_axis = Axis { title: "loss", range: 0.0..(1.2 * max_loss).clamp(1e-3, 1e3) };
    render_html_figure("Training", &x_axis, &y_axis, &series)
}
