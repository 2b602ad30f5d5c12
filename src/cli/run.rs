//! `run`: one pass, as the Lambda does it.

use super::Exit;
use super::account::{Account, TIME_LIMIT};
use super::output::{Output, Page};
use super::table::Column::{Number, Text};
use super::table::Table;
use crate::ops::pass::{ClusterAnswer, Request};

const EXAMPLES: &str = "\
It logs to standard error, and reads the same variables as the Lambda: METRIC_NAMESPACE, METRICS, CLUSTERS, \
ECS_CALLS_PER_SECOND and ALLOW_SCALING.

Examples:
  ecs-headroom run --dry-run
  METRICS=detailed ecs-headroom run --region eu-west-1";

/// Count the tagged clusters and publish, as the Lambda does
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Write nothing at all, not even metrics
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    account: Account,
}

pub async fn run(args: Args, output: Output) -> Result<Exit, String> {
    let engine = args.account.engine().await?;
    let outcome = engine.pass(&Request { clusters: None, dry_run: args.dry_run }, TIME_LIMIT).await;
    output.show(&outcome, |page| {
        overview(page, &outcome.clusters.iter().collect::<Vec<_>>());
        if outcome.dry_run && !outcome.clusters.is_empty() {
            page.gap();
            page.paragraph("This was a dry run: nothing was written.");
        }
    })?;
    // The pass has logged each failure.
    Ok(if outcome.failures.is_empty() { Exit::Yes } else { Exit::Failed })
}

/// A line for each cluster, then what needs someone's attention.
pub fn overview(page: &mut Page, clusters: &[&ClusterAnswer]) {
    if clusters.is_empty() {
        return;
    }
    let reports = || clusters.iter().map(|cluster| &cluster.report);
    let mut table =
        Table::new(&[Text("Cluster"), Number("Room"), Number("Waiting"), Number("Instances"), Text("Limited by")]);
    for report in reports() {
        let limit = report.limiting.as_ref().map(|limit| format!("{}: {}", limit.task.task, limit.detail));
        table.row([
            report.name.clone(),
            report.schedulable_containers.to_string(),
            report.waiting_tasks.to_string(),
            report.usable_instances.to_string(),
            limit.unwrap_or("no task to count".to_owned()),
        ]);
    }
    page.table(table);
    page.list(
        "Bad settings",
        reports().flat_map(|report| report.errors.iter().map(|line| format!("{}: {line}", report.name))),
    );
    page.list(
        "Warnings",
        reports().flat_map(|report| report.warnings.iter().map(|line| format!("{}: {line}", report.name))),
    );
}
