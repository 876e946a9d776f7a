//! The `audit` command.

use anyhow::Result;
use veilray_datasets::Dataset;
use veilray_training::{AuditConclusion, MembershipAudit, audit_membership, open_training_split};

use crate::args::backbone::BackboneArgs;
use crate::args::data::DataArgs;
use crate::args::model::ModelArg;
use crate::args::plot::{PlotArg, write_plot};
use crate::output::format::format_percent;
use crate::output::printer::Output;
use crate::output::progress::ProgressBars;

const TEST_SPLIT_CAVEAT: &str =
    "The others include the test split; if that differs from the rest, the attack looks better than it is.";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelArg,
    #[command(flatten)]
    data: DataArgs,
    #[command(flatten)]
    plot: PlotArg,
    #[command(flatten)]
    backbones: BackboneArgs,
}

pub fn run(args: Args, output: Output) -> Result<()> {
    let model = args.model.load_model()?;
    let plot_path = args.plot.resolve_path("audit.svg")?;
    let development = open_training_split(args.data.to_spec(), model.metadata().card.privacy.is_some())?;
    let extractor = args.backbones.load_for_model(&model)?;
    let open_test_split = || Dataset::open_test_split(&args.data.to_spec());
    let audit =
        audit_membership(&model, &extractor, &development, open_test_split, &ProgressBars::default())?;
    write_plot(&plot_path, &audit.render_roc_svg())?;
    output.print_result(&audit, format_audit(&audit).join("\n"))
}

fn format_audit(audit: &MembershipAudit) -> Vec<String> {
    let [low, high] = audit.auc_interval;
    let conclusion = match audit.get_conclusion() {
        AuditConclusion::Leak => "The model gives its training images away.",
        AuditConclusion::Inconclusive => "There are too few patients on one side to tell.",
        AuditConclusion::NoLeakFound => "This attack does no better than chance. A stronger one might.",
    };
    let mut lines = vec![
        format!("Tried {} training images against {} others.", audit.member_count, audit.non_member_count),
        format!("AUC {:.3} ({low:.3}-{high:.3}), where 0.5 is chance.", audit.auc),
        format!(
            "It finds {} of them while accusing 1% of the others.",
            format_percent(audit.tpr_at_1_percent_fpr)
        ),
        conclusion.into(),
    ];
    lines.extend(audit.used_test_split.then(|| TEST_SPLIT_CAVEAT.into()));
    lines.extend(audit.privacy.map(|privacy| format!("Every attack is bounded by {privacy}.")));
    lines
}
