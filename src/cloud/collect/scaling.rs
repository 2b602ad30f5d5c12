//! The reads that only scaling needs. None of them can cost a cluster its count.

use std::rc::Rc;

use futures::future::try_join_all;
use futures::try_join;
use rustc_hash::FxHashSet;

use super::Cache;
use crate::cloud::aws::{Called, Policy, Provider, Session};
use crate::cluster::Cluster;
use crate::cluster::model::{Controls, Group, LaunchFailure};
use crate::cluster::settings::Mode;

/// Past this many groups in one operation, listing all of the account's policies takes fewer calls.
const MOST_GROUPS_ASKED_SINGLY: usize = 20;

/// Adds what else acts on each group that asks for scaling.
pub async fn add_controls(session: Session<'_>, cache: &Cache, cluster: &mut Cluster) -> Called<()> {
    add_more_controls(session, cache, cluster, |_, mode| mode != Mode::Off).await?;
    add_last_activities(session, cluster).await
}

/// The same for any groups that are wanted and have none yet. If one read fails, no group gets any.
pub async fn add_more_controls(
    session: Session<'_>,
    cache: &Cache,
    cluster: &mut Cluster,
    is_wanted: impl Fn(&Group, Mode) -> bool,
) -> Called<()> {
    let reads = cluster.groups.iter().zip(&cluster.settings().groups).map(async |(group, settings)| {
        match group.controls.is_none() && is_wanted(group, settings.mode) {
            true => controls(session, cache, group).await.map(Some),
            false => Ok(group.controls.clone()),
        }
    });
    let read = try_join_all(reads).await?;
    for (group, controls) in cluster.groups.iter_mut().zip(read) {
        group.controls = controls;
    }
    Ok(())
}

/// All the account's that are backed by a group.
pub async fn providers(session: Session<'_>, cache: &Cache) -> Called<Rc<Vec<Provider>>> {
    cache.account().providers.get_or_init(async || session.providers(None).await.map(Rc::new)).await.clone()
}

/// With only what the group's capacity provider does. Of several, one that scales the group counts.
pub fn provider_controls(providers: &[Provider], group: &Group) -> Controls {
    let own = providers.iter().filter(|provider| provider.group == group.name);
    let provider = own.max_by_key(|provider| provider.managed_scaling);
    Controls {
        provider: provider.map(|provider| provider.name.clone()),
        managed_scaling: provider.is_some_and(|provider| provider.managed_scaling),
        low_target: provider.filter(|own| own.managed_scaling && own.target < 100).map(|own| own.target),
        never_unprotects: provider.is_some_and(|own| own.managed_scaling && own.never_unprotects),
        ..Controls::default()
    }
}

/// Nothing else tells whether the unlisted instances of a group that keeps no state are booting or will never join.
async fn add_last_activities(session: Session<'_>, cluster: &mut Cluster) -> Called<()> {
    let modes: Vec<Mode> = cluster.settings().groups.iter().map(|settings| settings.mode).collect();
    let groups = cluster.groups.iter_mut().zip(modes);
    let listed: FxHashSet<&str> = cluster.instances.iter().map(|record| &*record.ec2_id).collect();
    for (group, _) in groups.filter(|(_, mode)| *mode < Mode::Out) {
        if group.serving().any(|member| !listed.contains(&*member.id)) {
            group.last_activity = session.last_activity(&group.name).await?;
        }
    }
    Ok(())
}

async fn controls(session: Session<'_>, cache: &Cache, group: &Group) -> Called<Controls> {
    let (providers, policies, launch_failure) =
        try_join!(providers(session, cache), policies(session, cache, &group.name), launch_failure(session, group))?;
    let scaling_in = policies.iter().filter(|policy| policy.scales_in);
    Ok(Controls {
        scale_in_policies: scaling_in.map(|policy| policy.name.clone()).collect(),
        policies: policies.into_iter().map(|policy| policy.name).collect(),
        launch_failure,
        ..provider_controls(&providers, group)
    })
}

async fn policies(session: Session<'_>, cache: &Cache, group: &str) -> Called<Vec<Policy>> {
    let account = cache.account();
    account.groups_asked.update(|asked| asked + 1);
    if account.groups_asked.get() <= MOST_GROUPS_ASKED_SINGLY {
        return session.policies(Some(group)).await;
    }
    let all = account.policies.get_or_init(|| session.policies(None)).await.as_ref().map_err(Clone::clone)?;
    Ok(all.iter().filter(|policy| policy.group == group).cloned().collect())
}

/// A failure matters only while some of the desired capacity has not been launched.
async fn launch_failure(session: Session<'_>, group: &Group) -> Called<Option<LaunchFailure>> {
    if group.serving().count() as u32 >= group.desired {
        return Ok(None);
    }
    session.launch_failure(&group.name).await
}
