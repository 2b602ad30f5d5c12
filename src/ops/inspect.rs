//! Reads what only removal needs, for just the instances that are about to go.

use std::collections::BTreeSet;

use crate::cloud::aws::{Called, Session};
use crate::cloud::collect;
use crate::cluster::Observed;
use crate::cluster::settings::Mode;
use crate::plan::{self, Plan};

/// What has been read so far.
#[derive(Default)]
pub struct Inspected {
    groups: BTreeSet<String>,
    records: BTreeSet<String>,
    tasks: BTreeSet<String>,
}

/// Whether the cluster's removals depend on more than its growth does.
pub fn moves_tasks(observed: &Observed) -> bool {
    let mut groups = observed.cluster.groups.iter().zip(&observed.cluster.settings().groups);
    groups.any(|(group, settings)| {
        let is_on = settings.consolidation.is_on || settings.repair || settings.renew || group.on_demand.is_some();
        settings.mode == Mode::Plan || settings.mode.removes() && is_on
    })
}

/// What decides which instances are candidates at all.
pub async fn read_first(session: Session<'_>, observed: &mut Observed) -> Called<()> {
    collect::add_ec2(session, observed, false).await?;
    let tasks = plan::tasks_to_prove(&observed.cluster, &observed.reads);
    collect::refresh_tasks(session, &mut observed.cluster, &tasks).await
}

impl Inspected {
    /// Says whether that could change the plan.
    pub async fn read_more(&mut self, session: Session<'_>, observed: &mut Observed, plan: &Plan) -> Called<bool> {
        let asking = || plan.groups.iter().filter(|group| group.mode != Mode::Off);
        let groups = unseen(&mut self.groups, asking().filter(|group| group.could_shrink).map(|group| &group.name));
        if collect::add_refreshes(session, &mut observed.cluster, &groups).await? {
            return Ok(true);
        }
        let overdue = asking().flat_map(|group| &group.marked).filter(|marked| marked.is_overdue);
        let removals = asking().flat_map(|group| &group.remove).chain(overdue.map(|marked| &marked.removal));
        let records =
            unseen(&mut self.records, removals.flat_map(|removal| &removal.records).chain(&plan.records_to_check));
        let has_stopped = collect::add_stopped_tasks(session, observed, &records).await?;
        Ok(asking().next().is_some() && self.read_for_moves(session, observed, plan).await? || has_stopped)
    }

    /// The part of that which a preview needs too.
    pub async fn read_for_moves(&mut self, session: Session<'_>, observed: &mut Observed, plan: &Plan) -> Called<bool> {
        let is_due = plan.needs_cluster_use && observed.reads.cluster_use.is_none();
        let has_use = is_due && collect::add_cluster_use(session, observed).await?;
        let tasks = unseen(&mut self.tasks, plan.tasks_to_check.iter());
        Ok(collect::add_protection(session, observed, &tasks).await? || has_use)
    }
}

/// The names that are new, which are then seen.
fn unseen<'n>(seen: &mut BTreeSet<String>, names: impl Iterator<Item = &'n String>) -> Vec<String> {
    names.filter(|name| seen.insert((*name).clone())).cloned().collect()
}
