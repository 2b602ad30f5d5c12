//! Several clusters on one page.

use super::output::Page;
use super::table::Column::{Number, Text};
use crate::ops::answer::ClusterAnswer;

/// A line for each cluster, then what needs someone's attention.
pub fn overview(page: &mut Page, clusters: &[&ClusterAnswer]) {
    if clusters.is_empty() {
        return;
    }
    let reports = || clusters.iter().map(|cluster| &cluster.report);
    let rows = reports().map(|report| {
        let limit = report.limiting.as_ref().map(|limit| format!("{}: {}", limit.task.task, limit.detail));
        [
            report.name.clone(),
            report.schedulable_containers.to_string(),
            report.waiting_tasks.to_string(),
            report.usable_instances.to_string(),
            limit.unwrap_or("no task to count".to_owned()),
        ]
    });
    page.table(&[Text("Cluster"), Number("Room"), Number("Waiting"), Number("Instances"), Text("Limited by")], rows);
    page.list(
        "Bad settings",
        reports().flat_map(|report| report.errors.iter().map(|line| format!("{}: {line}", report.name))),
    );
    page.list(
        "Warnings",
        reports().flat_map(|report| report.warnings.iter().map(|line| format!("{}: {line}", report.name))),
    );
}
