//! What goes wrong with a cluster, in words that name the cause and the fix.

use std::time::Duration;

use crate::cloud::aws::{CallError, FaultKind, Session};
use crate::cluster::Cluster;
use crate::cluster::settings::cluster_name;
use crate::text::{nearest, quoted};

/// A suggestion is not worth a long wait.
const FOR_SUGGESTIONS: Duration = Duration::from_secs(5);

pub fn checked_cluster_name(text: &str) -> Result<&str, String> {
    cluster_name(text).ok_or_else(|| format!("{} is not the name or ARN of an ECS cluster", quoted(text)))
}

pub fn suggest_clusters<'a>(wanted: &str, tagged: impl Iterator<Item = &'a str>) -> String {
    match nearest(wanted, tagged).join(", ") {
        none if none.is_empty() => "no group here is tagged aot_schedulable=yes, so check the Region".to_owned(),
        names => format!("the nearest tagged clusters are: {names}"),
    }
}

/// Tagged or not. Nothing if the credentials do not allow the call.
pub async fn clusters_to_suggest(session: Session<'_>) -> Vec<String> {
    let mut names = session.within(FOR_SUGGESTIONS).cluster_names().await.unwrap_or_default();
    names.sort();
    names
}

/// Where no cluster is tagged, it suggests others.
pub async fn unknown_cluster(session: Session<'_>, name: &str, tagged: Vec<&str>) -> String {
    let others = if tagged.is_empty() { clusters_to_suggest(session).await } else { Vec::new() };
    let hint = match nearest(name, others.iter().map(String::as_str)).join(", ") {
        none if none.is_empty() => suggest_clusters(name, tagged.into_iter()),
        names => format!("the nearest are: {names}"),
    };
    format!("there is no cluster {name} in this account and Region; {hint}")
}

/// Names the cluster, the call, the cause and, where there is one, the fix.
pub fn cluster_failure(cluster: &Cluster, error: &CallError) -> String {
    let fix = match (error.fault.kind, cluster.groups.first()) {
        (FaultKind::UnknownCluster, Some(group)) => format!("; correct the tag cluster_name on group {}", group.name),
        (FaultKind::OutOfTime, _) => {
            "; the next pass goes on from what was read, but if this lasts, raise the timeout".to_owned()
        }
        _ => String::new(),
    };
    format!("cluster {}: {error}{fix}", cluster.name)
}
