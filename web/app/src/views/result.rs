//! A prediction, in plain words.

use veilray_client::{Prediction, Verdict};
use veilray_protocol::{LabelMetrics, ModelMetadata, ModelSummary, Task};
use yew::prelude::*;

use super::callbacks::create_listener;
use super::{notices, progress};
use crate::formatting::{
    capitalise, describe_age_and_model, format_label, format_list, format_probability, round_to_percent,
};
use crate::message::{Dispatch, Message};
use crate::timeline::Timeline;

/// A multi-label finding is omitted if its AUC or its positive count on the test split is below these.
const MIN_AUC: f64 = 0.68;
const MIN_POSITIVE_COUNT: u32 = 20;
const VERDICT_ONLY_NOTE: &str = "This model gives a verdict and no score. The server compared the score with its thresholds \
    without decrypting it, so no one has seen it.";

struct Finding {
    name: String,
    score: Option<f64>,
    threshold: f64,
    verdict: Verdict,
    metrics: Option<LabelMetrics>,
}

pub fn render_section(
    prediction: &Prediction,
    model: &ModelSummary,
    timeline: &Timeline,
    heading_ref: NodeRef,
    dispatch: &Dispatch,
) -> Html {
    let ModelMetadata { task, card, .. } = &model.metadata;
    let mut findings = list_findings(prediction, &model.metadata);
    let omitted_findings: Vec<_> =
        findings.extract_if(.., |finding| *task == Task::MultiLabel && !finding.is_reliable()).collect();
    let (headline, advice) = summarise_findings(prediction, *task, &findings);
    html! {
        <section class="card result" data-label={prediction.label.clone()}>
            <h2 ref={heading_ref} tabindex="-1">{ headline }</h2>
            <p class="subject">{ describe_age_and_model(prediction.age, &prediction.model, &prediction.population) }</p>
            <p><strong>{ "What to do next. " }</strong>{ advice }</p>
            { notices::render_urgent_advice() }
            { match (task, &findings[..]) {
                (Task::Binary, [finding]) => render_binary_result(finding),
                (Task::MultiLabel, _) => render_multi_label_result(&findings, &omitted_findings, !prediction.scores.is_empty()),
                _ => Html::default(),
            } }
            <p class="warning">
                <strong>{ "This is research software, not a medical device." }</strong>
                if !card.describe_population().is_empty() {
                    { format!(" The model {} learned only from {}.", model.name, card.describe_population()) }
                }
                { " " }{ &card.limitations }
            </p>
            { render_details(prediction, &card.attribution, timeline) }
            <div class="actions">
                <button class="button" onclick={|_| drop(web_sys::window().map(|window| window.print()))}>{ "Print" }</button>
                <button class="button" onclick={create_listener(dispatch, || Message::Reset)}>{ "Start again" }</button>
            </div>
        </section>
    }
}

/// Returns the headline, and the advice on what to do next.
fn summarise_findings(prediction: &Prediction, task: Task, findings: &[Finding]) -> (String, &'static str) {
    let format_findings = |verdict| {
        format_list(
            findings
                .iter()
                .filter(|finding| finding.verdict == verdict)
                .map(|finding| finding.name.clone())
                .collect(),
        )
    };
    match (task, format_findings(Verdict::Likely), format_findings(Verdict::Uncertain)) {
        (Task::Multiclass, ..) if prediction.verdict == Verdict::Classified => {
            (format!("The model's answer: {}", prediction.label), "It can be wrong.")
        }
        (_, likely_names, _) if !likely_names.is_empty() => (
            format!("The model found signs of {likely_names}"),
            "It may be a false alarm. Show the X-ray to a doctor soon, and start no treatment because of this page.",
        ),
        (Task::Binary, _, uncertain_names) if !uncertain_names.is_empty() => (
            format!("The model cannot tell whether there are signs of {uncertain_names}"),
            "Take this as no answer, and ask a doctor to read the X-ray.",
        ),
        _ if findings.is_empty() || findings.iter().any(|finding| finding.verdict == Verdict::Uncertain) => (
            "The model is uncertain about this X-ray".into(),
            "Take this as no answer, and ask a doctor to read the X-ray.",
        ),
        _ => (
            format!(
                "The model did not find signs of {}",
                if let [finding] = findings { &finding.name } else { "what it looks for" }
            ),
            "This does not rule out illness: the model misses some cases, and looks for nothing else. \
             If there are symptoms, see a doctor, who should still read the X-ray.",
        ),
    }
}

fn list_findings(prediction: &Prediction, metadata: &ModelMetadata) -> Vec<Finding> {
    // A binary model's first label is the negative class, which has no threshold.
    let first_label_index = metadata.labels.len().saturating_sub(metadata.thresholds.len());
    prediction
        .findings
        .iter()
        .zip(&metadata.thresholds)
        .zip(first_label_index..)
        .map(|(((label, &verdict), &threshold), label_index)| Finding {
            name: format_label(label),
            score: prediction.scores.get(label).copied(),
            threshold,
            verdict,
            metrics: metadata.card.test_metrics.get(label_index).copied(),
        })
        .collect()
}

impl Finding {
    fn is_reliable(&self) -> bool {
        self.metrics.is_none_or(|metrics| {
            metrics.positive_count >= MIN_POSITIVE_COUNT && metrics.auc >= Some(MIN_AUC)
        })
    }
}

fn render_binary_result(Finding { name, score, threshold, verdict, metrics }: &Finding) -> Html {
    let likelihood = match (score, metrics) {
        (None, _) => {
            html! { <><h3>{ format!("Verdict: {}", format_verdict(*verdict)) }</h3><p class="note">{ VERDICT_ONLY_NOTE }</p></> }
        }
        (Some(score), None) => {
            html! { <p>{ format!("Its score is {} out of 100.", round_to_percent(*score)) }</p> }
        }
        (Some(score), Some(_)) => render_scale(name, *score, *threshold),
    };
    html! { <>
        { likelihood }
        if let Some(metrics @ LabelMetrics { positive_count, false_negatives, negative_count, false_positives, .. }) = metrics {
            <h3>{ "How often it was wrong" }</h3>
            <p>{ format!("It was tested on {} other X-rays, and {} of them showed {name}.", metrics.get_image_count(), format_probability(metrics.get_prevalence())) }</p>
            <ul>
                <li>{ format!("It missed {false_negatives} of the {positive_count} with {name}.") }</li>
                <li>{ format!("It raised a false alarm for {false_positives} of the {negative_count} without.") }</li>
            </ul>
        } else {
            <p>{ "How often this model is wrong has not been recorded." }</p>
        }
    </> }
}

fn render_scale(name: &str, score: f64, threshold: f64) -> Html {
    let band = Task::Binary.get_uncertain_band(threshold);
    let low = round_to_percent(*band.start());
    let high = round_to_percent(*band.end());
    let percent = round_to_percent(score);
    html! { <>
        <h3>{ format!("Likelihood: {}", format_probability(score)) }</h3>
        <svg class="scale" height="30" role="img" aria-label={format!("{percent} on a scale of 100, where {low} to {high} is uncertain")}>
            <rect y="10" width="100%" height="10" rx="5" />
            <rect class="band" x={format!("{low}%")} y="10" width={format!("{}%", high - low)} height="10" />
            <circle cx={format!("{percent}%")} cy="15" r="9" />
        </svg>
        <p class="note">{ format!("From {low} to {high} is uncertain. The likelihood holds for X-rays like those that the model \
            learned from. Where {name} is rarer than it was there, the true chance is lower.") }</p>
    </> }
}

fn format_verdict(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Likely => "likely",
        Verdict::Unlikely => "unlikely",
        _ => "uncertain",
    }
}

fn render_multi_label_result(findings: &[Finding], omitted_findings: &[Finding], has_scores: bool) -> Html {
    let render_row = |Finding { name, score, verdict, metrics, .. }: &Finding| {
        let (class, verdict_text) = match verdict {
            Verdict::Likely => ("found", "Signs found"),
            Verdict::Unlikely => ("", "No signs found"),
            _ => ("uncertain", "Uncertain"),
        };
        html! {
            <li {class}>
                <strong>{ capitalise(name) }</strong><span>{ score.map_or(verdict_text.into(), |score| format!("{verdict_text}: {}", format_probability(score))) }</span>
                if let Some(metrics @ LabelMetrics { positive_count, false_negatives, negative_count, false_positives, .. }) = metrics {
                    <small>{ format!("In its test, {} had it. It missed {false_negatives} of {positive_count}, and raised a false alarm for \
                        {false_positives} of the other {negative_count}.", format_probability(metrics.get_prevalence())) }</small>
                } else {
                    <small>{ "How often it is wrong has not been recorded." }</small>
                }
            </li>
        }
    };
    html! { <>
        <h3>{ if has_scores { "Each finding, and its likelihood" } else { "Each finding" } }</h3>
        <ul class="findings">{ for findings.iter().map(render_row) }</ul>
        <p class="note">
            { if has_scores { "A likelihood holds for X-rays like those that the model learned from." } else { VERDICT_ONLY_NOTE } }
            { " A rare finding counts as found once it is clearly likelier than usual, even if it is still unlikely." }
        </p>
        if !omitted_findings.is_empty() {
            <p class="left-out">{ format!("It says nothing about {}: in its test it told these little better than chance, \
                or met too few cases.", format_list(omitted_findings.iter().map(|finding| finding.name.clone()).collect())) }</p>
        }
    </> }
}

fn render_details(prediction: &Prediction, attribution: &str, timeline: &Timeline) -> Html {
    let logits: Vec<_> = prediction.logits.iter().map(|logit| format!("{logit:.3}")).collect();
    html! {
        <details>
            <summary>{ "Technical details" }</summary>
            { progress::render_steps(timeline) }
            if !logits.is_empty() {
                <p>{ "Logits: " }<span class="logits">{ logits.join(", ") }</span></p>
            }
            if !attribution.is_empty() {
                <p>{ "Training data: " }{ attribution }</p>
            }
        </details>
    }
}
