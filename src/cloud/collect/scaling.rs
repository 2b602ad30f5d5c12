//! The reads that only scaling needs. None of them can cost a cluster its count.

use futures::future::try_join_all;
use futures::try_join;
use rustc_hash::FxHashSet;

use super::Cache;
use super::cache::AccountReads;
use crate::cloud::aws::{Called, Policy, Provider, Session};
use crate::cluster::Cluster;
use crate::cluster::model::{Controls, Group, LaunchFailure};
use crate::cluster::settings::Mode;

/// Past this many groups in one operation, listing all of the account's policies takes fewer calls.
const MOST_GROUPS_ASKED_SINGLY: usize = 20;

/// Adds what else acts on each group that asks for scaling.
pub async fn add_controls(session: Session<'_>, cache: &Cache, cluster: &mut Cluster) -> Called<()> {
    let (account, settings) = (cache.account(), cluster.settings());
    let reads = cluster.groups.iter().zip(&settings.groups).map(async |(group, settings)| match settings.mode {
        Mode::Off => Ok(None),
        _ => controls(session, &account, group).await.map(Some),
    });
    let read = try_join_all(reads).await?;
    for (group, controls) in cluster.groups.iter_mut().zip(read) {
        group.controls = controls;
    }
    add_last_activities(session, cluster).await
}

/// The same for the other groups that are wanted, which a pass does not ask about.
pub async fn add_more_controls(
    session: Session<'_>,
    cache: &Cache,
    cluster: &mut Cluster,
    is_wanted: impl Fn(&Group) -> bool,
) -> Called<()> {
    for group in cluster.groups.iter_mut().filter(|group| group.controls.is_none() && is_wanted(group)) {
        group.controls = Some(controls(session, &cache.account(), group).await?);
    }
    Ok(())
}

/// All the account's that are backed by a group.
pub async fn providers(session: Session<'_>, cache: &Cache) -> Called<Vec<Provider>> {
    cache.account().providers.get_or_init(|| session.providers(None)).await.clone()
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

async fn controls(session: Session<'_>, account: &AccountReads, group: &Group) -> Called<Controls> {
    let providers =
        async { account.providers.get_or_init(|| session.providers(None)).await.as_ref().map_err(Clone::clone) };
    let (providers, policies, launch_failure) =
        try_join!(providers, policies(session, account, &group.name), launch_failure(session, group))?;
    let own = providers.iter().filter(|provider| provider.group == group.name);
    let provider = own.max_by_key(|provider| provider.managed_scaling);
    Ok(Controls {
        provider: provider.map(|provider| provider.name.clone()),
        managed_scaling: provider.is_some_and(|provider| provider.managed_scaling),
        low_target: provider.filter(|own| own.managed_scaling && own.target < 100).map(|own| own.target),
        scale_in_policies: policies
            .iter()
            .filter(|policy| policy.scales_in)
            .map(|policy| policy.name.clone())
            .collect(),
        policies: policies.into_iter().map(|policy| policy.name).collect(),
        refreshing: false,
        launch_failure,
    })
}

async fn policies(session: Session<'_>, account: &AccountReads, group: &str) -> Called<Vec<Policy>> {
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
