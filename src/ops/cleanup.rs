//! `cleanup`: leaves a cluster as if we had never been there, whatever the switches say.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use serde::Serialize;

use super::engine::Engine;
use super::errors::{checked_cluster_name, cluster_failure, unknown_cluster};
use crate::cloud::aws::{CallError, FaultKind, Session, distinct};
use crate::cloud::collect;
use crate::cluster::Cluster;
use crate::cluster::model::{Group, Instance, Status};
use crate::cluster::settings::tags::{CLUSTER_NAME, STATE_PREFIX};
use crate::cluster::settings::{Mode, cluster_name};
use crate::cluster::state::Drain;
use crate::plan::replicas::STATE_TAG;

/// What was undone, or in a dry run would be.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Cleaned {
    pub cluster: String,
    pub dry_run: bool,
    /// By EC2 id.
    pub reactivated: Vec<String>,
    /// For each attribute, the container instances that had it.
    pub attributes: BTreeMap<String, Vec<String>>,
    /// For each group, the tags that it had.
    pub tags: BTreeMap<String, Vec<String>>,
    /// Those that had the tag `aot_state_replicas`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub services: Vec<String>,
    /// Groups whose `aot_scaling` will have the next pass write state again.
    pub still_scaling: Vec<String>,
}

impl Engine {
    pub async fn cleanup(&self, cluster: &str, dry_run: bool, time_left: Duration) -> Result<Cleaned, String> {
        let session = self.sessions(time_left).writing;
        let mut cluster = Cluster { name: checked_cluster_name(cluster)?.to_owned(), ..Cluster::default() };
        let tagged = session.tagged_groups().await.map_err(|error| error.to_string())?;
        cluster.groups = tagged.iter().filter(|group| names(group) == Some(&cluster.name)).cloned().collect();
        match read(session, &mut cluster).await {
            // The groups of a deleted cluster still bear our tags.
            Err(error) if error.fault.kind == FaultKind::UnknownCluster && cluster.groups.is_empty() => {
                return Err(unknown_cluster(session, &cluster.name, tagged.iter().filter_map(names).collect()).await);
            }
            Err(error) if error.fault.kind != FaultKind::UnknownCluster => {
                return Err(cluster_failure(&cluster, &error));
            }
            _ => {}
        }
        let cleaned = survey(&cluster, dry_run);
        if !dry_run {
            let undone = undo(session, &cluster, &cleaned).await;
            undone.map_err(|error| {
                format!("cluster {}: {error}; running cleanup again goes on from here", cluster.name)
            })?;
        }
        Ok(cleaned)
    }
}

fn names(group: &Group) -> Option<&str> {
    cluster_name(group.tags.get(CLUSTER_NAME)?)
}

/// Adds the instances and services, and the groups that are known only through them because their tags are gone.
async fn read(session: Session<'_>, cluster: &mut Cluster) -> Result<(), CallError> {
    let ids = session.record_ids(&cluster.name).await?;
    cluster.instances = session.records(&cluster.name, &ids).await?.into_iter().map(Arc::new).collect();
    let services = distinct(session.service_names(&cluster.name).try_collect().await?);
    cluster.services = session.services(&cluster.name, &services).await?;
    let others: BTreeSet<String> =
        collect::outsiders(session, cluster).await?.into_values().map(|outsider| outsider.group).collect();
    for name in others {
        if cluster.groups.iter().all(|group| group.name != name) {
            let group = session.group(&name).await?;
            cluster.groups.extend(group.filter(|group| names(group).is_none_or(|named| named == cluster.name)));
        }
    }
    Ok(())
}

fn drained_by_us(cluster: &Cluster) -> impl Iterator<Item = &Instance> {
    let leaving =
        cluster.groups.iter().flat_map(|group| &group.members).filter(|member| member.lifecycle.is_terminating());
    let leaving: BTreeSet<&str> = leaving.map(|member| member.id.as_str()).collect();
    let marked = cluster
        .instances
        .iter()
        .filter(|instance| instance.status == Status::Draining && instance.has(Drain::ATTRIBUTE));
    // One that is being terminated must not be given tasks.
    marked.map(|instance| &**instance).filter(move |instance| !leaving.contains(&*instance.ec2_id))
}

fn survey(cluster: &Cluster, dry_run: bool) -> Cleaned {
    let reactivated = drained_by_us(cluster).map(|instance| instance.ec2_id.clone()).collect();
    let mut cleaned = Cleaned { cluster: cluster.name.clone(), dry_run, reactivated, ..Cleaned::default() };
    for instance in &cluster.instances {
        for (name, _) in instance.custom_attributes().filter(|(name, _)| name.starts_with(STATE_PREFIX)) {
            cleaned.attributes.entry(name.to_owned()).or_default().push(instance.id.clone());
        }
    }
    for service in &cluster.services {
        if service.tags.as_ref().is_some_and(|tags| tags.contains_key(STATE_TAG)) {
            cleaned.services.push(service.name.clone());
        }
    }
    for (group, settings) in cluster.groups.iter().zip(&cluster.settings().groups) {
        for key in group.tags.keys().filter(|key| key.starts_with(STATE_PREFIX)) {
            cleaned.tags.entry(group.name.clone()).or_default().push(key.clone());
        }
        if settings.mode >= Mode::Out {
            cleaned.still_scaling.push(group.name.clone());
        }
    }
    cleaned
}

/// Reactivates first: once the mark is gone, nothing shows that a drain was ours.
async fn undo(session: Session<'_>, cluster: &Cluster, cleaned: &Cleaned) -> Result<(), CallError> {
    for instance in drained_by_us(cluster) {
        session.set_status(&cluster.name, &instance.id, Status::Active).await?;
    }
    for (attribute, records) in &cleaned.attributes {
        session.delete_attribute(&cluster.name, attribute, records).await?;
    }
    for (group, keys) in &cleaned.tags {
        session.delete_tags(group, keys).await?;
    }
    for name in &cleaned.services {
        if let Some(fresh) = session.service(&cluster.name, name).await? {
            session.untag_service(&fresh.arn, STATE_TAG).await?;
        }
    }
    Ok(())
}
