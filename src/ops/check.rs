//! `check`: reads all that says whether a set-up is sound. It writes nothing.

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use serde::Serialize;

use super::engine::Engine;
use super::errors::cluster_failure;
use super::turns::CLUSTERS_AT_ONCE;
use crate::cloud::aws::{Called, FaultKind, Session};
use crate::cloud::collect;
use crate::cluster::model::{Group, Service};
use crate::cluster::settings::Mode;
use crate::cluster::settings::tags::opt_in_command;
use crate::cluster::{Cluster, Observed};
use crate::plan::check::{Checked, Finding, SetUp, check};

#[derive(Default, Serialize)]
pub struct CheckAnswer {
    pub clusters: Vec<Checked>,
    /// Those that belong to no cluster.
    pub mistakes: Vec<Finding>,
    /// Why some cluster could not be checked.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<String>,
}

impl Engine {
    /// The cluster that a caller named, tagged or not.
    pub async fn check_one(&self, session: Session<'_>, cluster: Cluster) -> Result<Checked, String> {
        let mut observed = self.read_for_scaling(session, cluster.into()).await?;
        let set_up = self.read_set_up(session, &mut observed).await;
        Ok(check(&observed, &set_up.map_err(|error| cluster_failure(&observed.cluster, &error))?))
    }

    pub async fn check_tagged(&self, session: Session<'_>) -> Result<CheckAnswer, String> {
        let found = collect::discover(session).await.map_err(|error| error.to_string())?;
        let mut answer = CheckAnswer::default();
        for stray in found.strays {
            let command = opt_in_command(&stray.group, stray.cluster.as_deref().unwrap_or("YOUR_CLUSTER"));
            let message = format!(
                "the tags aot_schedulable and cluster_name of the group {} name no cluster; set both",
                stray.group
            );
            answer.mistakes.push(Finding::new("bad_setting", message).mended_by([command]));
        }
        let read = async |mut cluster: Cluster| match self.read(session, &mut cluster, None).await {
            Ok(()) => self.check_one(session, cluster).await.map_err(|failure| (failure, false)),
            Err(error) => Err((cluster_failure(&cluster, &error), error.fault.kind == FaultKind::UnknownCluster)),
        };
        let covered = found.clusters.into_values().filter(|cluster| self.variables.covers(&cluster.name));
        let mut reads = stream::iter(covered).map(read).buffered(CLUSTERS_AT_ONCE);
        while let Some(read) = reads.next().await {
            match read {
                Ok(checked) => answer.clusters.push(checked),
                Err((cause, true)) => answer.mistakes.push(Finding::new("bad_setting", cause)),
                Err((failure, false)) => answer.failures.push(failure),
            }
        }
        if answer.clusters.is_empty() && answer.mistakes.is_empty() && answer.failures.is_empty() {
            let message = "no cluster in this Region has a tagged group; name one, to get the command that tags it";
            answer.mistakes.push(Finding::new("untagged_group", message.to_owned()));
        }
        Ok(answer)
    }

    /// What `explain` shows beyond a pass: why a group that we do not scale is short, and how the function fares. The
    /// count and the plan stand without either.
    pub(super) async fn read_signs_of_trouble(&self, session: Session<'_>, Observed { cluster, reads }: &mut Observed) {
        if reads.scaling_fault.is_none() {
            let is_short = |group: &Group, _| (group.serving().count() as u32) < group.desired;
            let read = collect::add_more_controls(session, &self.cache, cluster, is_short).await;
            cluster.warnings.extend(read.err().map(|error| format!("whether launches fail is not known: {error}")));
        }
        if cluster.settings().groups.iter().any(|settings| settings.mode > Mode::Plan) {
            match collect::function_status(session, &self.variables.namespace, &cluster.name, self.now()).await {
                Ok(status) => reads.function = Some(status),
                Err(error) => cluster.warnings.push(format!("how the function fares is not known: {error}")),
            }
        }
    }

    async fn read_set_up(&self, session: Session<'_>, Observed { cluster, reads }: &mut Observed) -> Called<SetUp> {
        collect::add_more_controls(session, &self.cache, cluster, |_, _| true).await?;
        let namespace = self.variables.namespace.clone();
        let function = match reads.function.take() {
            Some(status) => status,
            None => collect::function_status(session, &namespace, &cluster.name, self.now()).await?,
        };
        let mut scheduled = Vec::new();
        for group in &cluster.groups {
            scheduled.push(session.scheduled_resizes(&group.name).await?);
        }

        let shares = cluster.services.iter().flat_map(Service::wanted).flat_map(|rollout| &rollout.providers);
        let shown = cluster.instances.iter().filter_map(|record| record.provider.as_ref());
        let in_use: BTreeSet<&String> = shares.map(|share| &share.name).chain(shown).collect();
        let all = collect::providers(session, &self.cache).await?;
        let used = all.iter().filter(|provider| in_use.contains(&provider.name));
        let providers: Vec<_> = used.map(|own| (own.name.clone(), own.group.clone())).collect();
        let mut others: BTreeSet<String> = providers.iter().map(|(_, group)| group.clone()).collect();
        others.extend(cluster.outsiders.values().map(|outsider| outsider.group.clone()));
        others.retain(|name| cluster.groups.iter().all(|group| group.name != *name));
        let other_groups = session.groups(&Vec::from_iter(others)).await?;
        Ok(SetUp { namespace, function, scheduled, providers, other_groups })
    }
}
