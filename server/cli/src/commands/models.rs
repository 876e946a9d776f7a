//! The `models` command.

use anyhow::Result;
use veilray_engine::Plan;
use veilray_protocol::{ModelCard, ModelList, ModelSummary};
use veilray_storage::load_bundled_models;

use crate::output::printer::Output;

pub fn run(output: Output) -> Result<()> {
    let mut summaries = Vec::new();
    for (name, model) in load_bundled_models() {
        let manifest = Plan::compile(&model)?.build_manifest(&model)?;
        summaries.push(ModelSummary::new(name, &manifest, &model.metadata().card.test_metrics));
    }
    let text = summaries.iter().map(format_card).collect::<Vec<_>>().join("\n");
    output.print_result(&ModelList::new(summaries), text)
}

fn format_card(model: &ModelSummary) -> String {
    let ModelCard { summary, population, attribution, limitations, .. } = &model.metadata.card;
    format!(
        "{}\n  {summary}\n  Trained on {population}.\n  Data: {attribution}\n  Limits: {limitations}",
        model.name
    )
}
