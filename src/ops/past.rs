//! `trace` and `estimate`: read a cluster, its last days and its prices. They write nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use jiff::SignedDuration;

use super::advise::read_usage;
use super::engine::Engine;
use super::errors::cluster_failure;
use crate::cloud::aws::{AT_ONCE, Called, MetricQuery, Readings, Session, SpotQuery, distinct};
use crate::cloud::collect::provider_controls;
use crate::cluster::Cluster;
use crate::cluster::model::{Controls, Group, Offer, split_template};
use crate::replay::advise::Window;
use crate::replay::estimate::readings::{FleetReadings, Prices, Span, TaskCounts};
use crate::replay::estimate::{self, MOST_BILLED_DAYS, MOST_DAYS, Past, services, types};

const NAMESPACE: &str = "AWS/ECS";

/// The Price List, which all clusters share: for Linux, and for Windows.
#[derive(Default)]
pub struct PriceLists(BTreeMap<bool, Called<Vec<Offer>>>);

impl Engine {
    /// Without the instances.
    pub async fn past_tasks(&self, session: Session<'_>, name: &str, days: u32) -> Result<Past, String> {
        let mut cluster = self.read_named(session, name, None).await?;
        let span = Span::last_days(self.now(), days);
        let counted = read_tasks(session, &mut cluster, span).await;
        Ok(services::past(&cluster, span, counted.map_err(|error| cluster_failure(&cluster, &error))?, None))
    }

    /// Its fleet is `None` if the cluster has nothing on EC2.
    pub async fn past(
        &self,
        session: Session<'_>,
        name: &str,
        days: u32,
        lists: &mut PriceLists,
    ) -> Result<Past, String> {
        let mut cluster = self.read_named(session, name, None).await?;
        let past = read_all(session, &mut cluster, Span::last_days(self.now(), days), lists).await;
        past.map_err(|error| cluster_failure(&cluster, &error))
    }
}

async fn read_all(session: Session<'_>, cluster: &mut Cluster, billed: Span, lists: &mut PriceLists) -> Called<Past> {
    let replayed = billed.without_first(billed.minutes.saturating_sub(MOST_DAYS * 1440));
    let [reserved_cpu, reserved_memory, used_cpu, used_memory] =
        read_load(session, &cluster.name, billed, replayed).await?;
    cluster.groups = read_groups(session, cluster, !reserved_cpu.is_empty()).await?;
    let counted = read_tasks(session, cluster, replayed).await?;
    let cluster = &services::all_wanted(cluster);
    let mut activities = Vec::new();
    for group in &cluster.groups {
        // Only its launch shows that an instance was in a warm pool, and that may be long ago.
        let span = if group.warm_pool { Span::last_days(cluster.taken_at, MOST_BILLED_DAYS) } else { billed };
        activities.push(session.activities_since(&group.name, span.from).await?);
    }
    let readings = FleetReadings {
        billed,
        activities,
        reserved: [reserved_cpu, reserved_memory],
        used: [used_cpu, used_memory],
        usage: read_usage(session, cluster, &Window::ending(cluster.taken_at, replayed.minutes / 1440)).await?,
        prices: read_prices(session, cluster, billed, lists).await.map_err(|error| error.to_string()),
    };
    Ok(estimate::survey(cluster, replayed, counted, &readings))
}

/// Also adds the definitions of the services that want no task now.
async fn read_tasks(session: Session<'_>, cluster: &mut Cluster, span: Span) -> Called<Vec<services::Counted>> {
    let missing = services::replicas(cluster).map(|(_, name)| name).filter(|name| cluster.definition(name).is_none());
    for name in missing.map(str::to_owned).collect::<BTreeSet<_>>() {
        cluster.definitions.insert(name.clone(), Arc::new(session.definition(&name).await?));
    }
    let cluster = &*cluster;
    // Each service's points are reduced as they come, since all of them together would fill gigabytes.
    let read = async |service: &str| {
        let query = |name, statistic| {
            MetricQuery::by_minute(NAMESPACE, name, &cluster.name, statistic).of("ServiceName", service)
        };
        let queries = [query("LiveTaskCount", "Average"), query("CPUUtilization", "SampleCount")];
        let [live, samples] = session.series(queries, span.ends()).await?;
        Ok(services::counts(&TaskCounts { live, samples }, span))
    };
    let reads = stream::iter(services::replicas(cluster)).map(|(service, _)| read(&service.name));
    reads.buffered(AT_ONCE).try_collect().await
}

/// By the minute for the days that are replayed. CloudWatch keeps older ones only by five minutes.
async fn read_load(session: Session<'_>, cluster: &str, billed: Span, replayed: Span) -> Called<[Readings; 4]> {
    let names = ["CPUReservation", "MemoryReservation", "CPUUtilization", "MemoryUtilization"];
    let every = |seconds| names.map(|name| MetricQuery::by_minute(NAMESPACE, name, cluster, "Average").every(seconds));
    let mut series = session.series(every(60), replayed.ends()).await?;
    if billed.from < replayed.from {
        let earlier = session.series(every(300), (billed.from, replayed.from)).await?;
        series.iter_mut().zip(earlier).for_each(|(series, earlier)| series.extend(earlier));
    }
    Ok(series)
}

/// Those that are tagged for the cluster or have an instance in it; and those of its providers that are empty now.
async fn read_groups(session: Session<'_>, cluster: &Cluster, had_instances: bool) -> Called<Vec<Group>> {
    let shown = cluster.groups.iter().map(|group| &group.name);
    let shown = distinct(shown.chain(cluster.outsiders.values().map(|outsider| &outsider.group)).cloned().collect());
    if shown.is_empty() && !had_instances {
        return Ok(Vec::new());
    }
    let providers = session.providers(Some(&cluster.name)).await?;
    let names = shown.iter().chain(providers.iter().map(|provider| &provider.group));
    let mut groups = session.groups(&distinct(names.cloned().collect())).await?;
    groups.retain(|group| shown.contains(&group.name) || group.members.is_empty());
    for group in &mut groups {
        group.controls = Some(Controls { low_target: None, ..provider_controls(&providers, group) });
        // With no instance, only its template tells what it launches. Without that the survey says what is missing.
        if let Some((id, version)) =
            split_template(&group.template).filter(|_| group.members.is_empty() && !group.mixed)
        {
            let template = session.template_version(id, version, false).await.ok().flatten();
            group.types.extend(template.and_then(|template| template.instance_type));
        }
    }
    Ok(groups)
}

async fn read_prices(session: Session<'_>, cluster: &Cluster, span: Span, lists: &mut PriceLists) -> Called<Prices> {
    let ids = cluster.instances.iter().map(|record| record.ec2_id.clone()).filter(|id| id.starts_with("i-"));
    let instances = session.ec2_instances(&distinct(ids.collect())).await?;
    let spot: BTreeSet<String> =
        instances.into_iter().filter(|(_, instance)| instance.spot).map(|(id, _)| id).collect();
    let mut systems: BTreeSet<bool> = cluster.instances.iter().map(|record| types::is_windows(record)).collect();
    systems.extend((systems.is_empty() && !cluster.groups.is_empty()).then_some(false));
    let mut all = Vec::new();
    for windows in systems {
        let list = match lists.0.remove(&windows) {
            Some(list) => list,
            None => session.offers(windows).await,
        };
        let mut offers = lists.0.entry(windows).or_insert(list).clone()?;
        let on_spot = cluster.instances.iter().filter(|record| spot.contains(&record.ec2_id));
        let running = distinct(on_spot.map(|record| types::name(record).to_owned()).collect());
        if !running.is_empty() {
            // Hundreds of types could take their place, so for those a day's prices have to do.
            let others = offers.iter().filter(|offer| types::is_offered(offer)).map(|offer| offer.name.clone());
            let yesterday = span.ends().1 - SignedDuration::from_hours(24);
            for (types, since) in [(&others.collect(), yesterday), (&running, span.from)] {
                let types: &Vec<String> = types;
                let history = session.spot_prices(SpotQuery { types, windows, since }).await?;
                types::add_spot_prices(&mut offers, history, (since, span.ends().1), &cluster.groups);
            }
        }
        all.extend(offers);
    }
    Ok(Prices { offers: all, spot })
}
