//! What can be asked of AWS. Each method pages and batches as its call requires, through the session.

use std::cmp::Reverse;
use std::pin::pin;

use futures::future::{join_all, ready};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use jiff::Timestamp;

use super::{
    Call, Called, FreshService, GroupFilter, MetricQuery, Point, Policy, Provider, Readings, Session, SpotQuery,
    TaskFilter,
};
use crate::cluster::model::{
    Activity, Definition, Ec2Instance, Group, Instance, LaunchFailure, Offer, Outsider, Service, SpotPrice, Status,
    SubnetRoom, Task, TemplateVersion,
};

/// The most that one call takes.
pub const TASKS_PER_CALL: usize = 100;
pub const SERVICES_PER_CALL: usize = 10;
const QUERIES_PER_CALL: usize = 500;
const VALUES_PER_FILTER: usize = 200;
const RECORDS_PER_CALL: usize = 100;
const GROUPS_PER_CALL: usize = 100;
const MEMBERS_PER_CALL: usize = 50;
const TARGETS_PER_CALL: usize = 50;
const ATTRIBUTES_PER_CALL: usize = 10;
const TAGS_PER_CALL: usize = 25;
const DATUMS_PER_CALL: usize = 1000;

/// Calls of one kind in flight for one cluster. Enough to fill the rate limit, few enough to keep memory low.
pub const AT_ONCE: usize = 6;

/// Auto Scaling.
impl Session<'_> {
    /// Every group with an `aot_schedulable` tag, whatever its value, by name.
    pub async fn tagged_groups(self) -> Called<Vec<Group>> {
        let page = |token| self.cloud.groups(GroupFilter::Tagged, token);
        let mut groups = self.all(Call::DescribeAutoScalingGroups, page).await?;
        groups.sort_by(|a, b| a.name.cmp(&b.name));
        groups.dedup_by(|a, b| a.name == b.name);
        Ok(groups)
    }

    /// Those of them that exist, tagged or not.
    pub async fn groups(self, names: &[String]) -> Called<Vec<Group>> {
        in_batches(names, GROUPS_PER_CALL, async |names| {
            self.all(Call::DescribeAutoScalingGroups, |token| self.cloud.groups(GroupFilter::Named(names), token)).await
        })
        .await
    }

    pub async fn group(self, name: &str) -> Called<Option<Group>> {
        Ok(self.groups(&[name.to_owned()]).await?.pop())
    }

    /// The groups of these instances, by EC2 id. One that is in no group is left out.
    pub async fn groups_of(self, ec2_ids: &[String]) -> Called<Vec<(String, Outsider)>> {
        in_batches(ec2_ids, MEMBERS_PER_CALL, async |ids| {
            self.all(Call::DescribeAutoScalingInstances, |token| self.cloud.group_instances(ids, token)).await
        })
        .await
    }

    pub async fn warm_pool(self, group: &str) -> Called<Vec<(String, Outsider)>> {
        self.all(Call::DescribeWarmPool, |token| self.cloud.warm_pool(group, token)).await
    }

    /// The enabled scaling policies of one group, or of the whole account.
    pub async fn policies(self, group: Option<&str>) -> Called<Vec<Policy>> {
        self.all(Call::DescribePolicies, |token| self.cloud.policies(group, token)).await
    }

    /// The names of the group's scheduled actions that set desired capacity.
    pub async fn scheduled_resizes(self, group: &str) -> Called<Vec<String>> {
        self.all(Call::DescribeScheduledActions, |token| self.cloud.scheduled_resizes(group, token)).await
    }

    /// Set if the latest launch that has ended failed.
    pub async fn launch_failure(self, group: &str) -> Called<Option<LaunchFailure>> {
        let all = self.list(Call::DescribeScalingActivities, |token| self.cloud.activities(group, token));
        let mut launches = pin!(all.try_filter_map(|activity| ready(Ok(activity.launch))));
        Ok(launches.try_next().await?.and_then(Result::err))
    }

    /// When the latest activity began.
    pub async fn last_activity(self, group: &str) -> Called<Option<Timestamp>> {
        let mut all = pin!(self.list(Call::DescribeScalingActivities, |token| self.cloud.activities(group, token)));
        let mut latest = None;
        while let Some(activity) = all.try_next().await? {
            latest = latest.max(Some(activity.at));
            if !activity.in_progress {
                break;
            }
        }
        Ok(latest)
    }

    /// Those that began since then or are still in progress, the newest first.
    pub async fn activities_since(self, group: &str, since: Timestamp) -> Called<Vec<Activity>> {
        let all = self.list(Call::DescribeScalingActivities, |token| self.cloud.activities(group, token));
        let wanted = all.try_take_while(|activity| ready(Ok(activity.in_progress || activity.at >= since)));
        let mut activities: Vec<Activity> = wanted.try_collect().await?;
        activities.sort_by_key(|activity| Reverse(activity.at));
        Ok(activities)
    }

    pub async fn is_refreshing(self, group: &str) -> Called<bool> {
        let mut all = pin!(self.list(Call::DescribeInstanceRefreshes, |token| self.cloud.refreshes(group, token)));
        Ok(all.try_next().await? == Some(true))
    }

    pub async fn set_desired(self, group: &str, desired: u32) -> Called<()> {
        self.call(Call::SetDesiredCapacity, || self.cloud.set_desired(group, desired)).await
    }

    /// Lowers desired capacity by one as well.
    pub async fn terminate(self, ec2_id: &str) -> Called<()> {
        self.call(Call::TerminateInstanceInAutoScalingGroup, || self.cloud.terminate(ec2_id, true)).await
    }

    /// Terminates it, and leaves its group to launch another.
    pub async fn replace(self, ec2_id: &str) -> Called<()> {
        self.call(Call::TerminateInstanceInAutoScalingGroup, || self.cloud.terminate(ec2_id, false)).await
    }

    pub async fn put_tags(self, group: &str, tags: &[(String, String)]) -> Called<()> {
        for batch in tags.chunks(TAGS_PER_CALL) {
            self.call(Call::CreateOrUpdateTags, || self.cloud.put_tags(group, batch)).await?;
        }
        Ok(())
    }

    pub async fn delete_tags(self, group: &str, keys: &[String]) -> Called<()> {
        for batch in keys.chunks(TAGS_PER_CALL) {
            self.call(Call::DeleteTags, || self.cloud.delete_tags(group, batch)).await?;
        }
        Ok(())
    }
}

/// EC2.
impl Session<'_> {
    /// Those that still exist, by id.
    pub async fn subnets(self, ids: &[String]) -> Called<Vec<(String, SubnetRoom)>> {
        in_batches(ids, VALUES_PER_FILTER, async |ids| {
            self.all(Call::DescribeSubnets, |token| self.cloud.subnets(ids, token)).await
        })
        .await
    }

    /// Those that still exist, by id.
    pub async fn ec2_instances(self, ids: &[String]) -> Called<Vec<(String, Ec2Instance)>> {
        in_batches(ids, VALUES_PER_FILTER, async |ids| {
            self.all(Call::DescribeInstances, |token| self.cloud.ec2_instances(ids, token)).await
        })
        .await
    }

    pub async fn template_version(
        self,
        id: &str,
        version: &str,
        resolve_image: bool,
    ) -> Called<Option<TemplateVersion>> {
        self.call(Call::DescribeLaunchTemplateVersions, || self.cloud.template_version(id, version, resolve_image))
            .await
    }
}

/// Prices.
impl Session<'_> {
    pub async fn spot_prices(self, asked: SpotQuery<'_>) -> Called<Vec<SpotPrice>> {
        in_batches(asked.types, VALUES_PER_FILTER, async |types| {
            let page = |token| self.cloud.spot_prices(SpotQuery { types, ..asked }, token);
            self.all(Call::DescribeSpotPriceHistory, page).await
        })
        .await
    }

    pub async fn offers(self, windows: bool) -> Called<Vec<Offer>> {
        self.all(Call::GetProducts, |token| self.cloud.offers(windows, token)).await
    }
}

/// Secrets Manager.
impl Session<'_> {
    pub async fn secret(self, arn: &str) -> Called<String> {
        self.call(Call::GetSecretValue, || self.cloud.secret(arn)).await
    }
}

/// ECS.
impl<'a> Session<'a> {
    pub async fn cluster_names(self) -> Called<Vec<String>> {
        self.all(Call::ListClusters, |token| self.cloud.list_clusters(token)).await
    }

    pub async fn record_ids(self, cluster: &str) -> Called<Vec<String>> {
        self.all(Call::ListContainerInstances, |token| self.cloud.list_instances(cluster, token)).await.map(distinct)
    }

    /// Those that still exist.
    pub async fn records(self, cluster: &str, ids: &[String]) -> Called<Vec<Instance>> {
        in_batches(ids, RECORDS_PER_CALL, async |ids| {
            self.call(Call::DescribeContainerInstances, || self.cloud.instances(cluster, ids)).await
        })
        .await
    }

    /// A page is fetched once those before it have been taken.
    pub fn task_ids(self, cluster: &'a str, filter: TaskFilter<'a>) -> impl Stream<Item = Called<String>> {
        self.list(Call::ListTasks, move |token| self.cloud.list_tasks(cluster, filter, token))
    }

    /// Those that still exist.
    pub async fn tasks(self, cluster: &str, ids: &[String]) -> Called<Vec<Task>> {
        in_batches(ids, TASKS_PER_CALL, async |ids| {
            self.call(Call::DescribeTasks, || self.cloud.tasks(cluster, ids)).await
        })
        .await
    }

    /// The ids of those that are protected from scale-in.
    pub async fn protected_tasks(self, cluster: &str, ids: &[String]) -> Called<Vec<String>> {
        in_batches(ids, TASKS_PER_CALL, async |ids| {
            self.call(Call::GetTaskProtection, || self.cloud.protected_tasks(cluster, ids)).await
        })
        .await
    }

    /// A page is fetched once those before it have been taken.
    pub fn service_names(self, cluster: &'a str) -> impl Stream<Item = Called<String>> {
        self.list(Call::ListServices, move |token| self.cloud.list_services(cluster, token))
    }

    pub async fn services(self, cluster: &str, names: &[String]) -> Called<Vec<Service>> {
        in_batches(names, SERVICES_PER_CALL, async |names| {
            let found = self.call(Call::DescribeServices, || self.cloud.services(cluster, names)).await?;
            Ok(found.into_iter().map(|found| found.service).collect())
        })
        .await
    }

    pub async fn definition(self, name: &str) -> Called<Definition> {
        self.call(Call::DescribeTaskDefinition, || self.cloud.definition(name)).await.map_err(|mut error| {
            // AWS's message does not say which one.
            error.fault.message = format!("{} ({name})", error.fault.message.trim_end_matches('.'));
            error
        })
    }

    /// Of one cluster, or of the whole account.
    pub async fn providers(self, cluster: Option<&str>) -> Called<Vec<Provider>> {
        self.all(Call::DescribeCapacityProviders, |token| self.cloud.providers(cluster, token)).await
    }

    pub async fn managed_providers(self, cluster: &str) -> Called<Vec<String>> {
        self.all(Call::DescribeCapacityProviders, |token| self.cloud.managed_providers(cluster, token)).await
    }

    /// Gives the record's `version` once the change is made.
    pub async fn set_status(self, cluster: &str, record: &str, status: Status) -> Called<i64> {
        self.call(Call::UpdateContainerInstancesState, || self.cloud.set_status(cluster, record, status)).await
    }

    /// `values` are (record id, value). Sends every batch, even if one fails.
    pub async fn put_attribute(self, cluster: &str, name: &str, values: &[(String, String)]) -> Called<()> {
        let mut outcome = Ok(());
        for batch in values.chunks(ATTRIBUTES_PER_CALL) {
            outcome =
                outcome.and(self.call(Call::PutAttributes, || self.cloud.put_attribute(cluster, name, batch)).await);
        }
        outcome
    }

    /// Sends every batch, even if one fails.
    pub async fn delete_attribute(self, cluster: &str, name: &str, records: &[String]) -> Called<()> {
        let mut outcome = Ok(());
        for batch in records.chunks(ATTRIBUTES_PER_CALL) {
            let delete = || self.cloud.delete_attribute(cluster, name, batch);
            outcome = outcome.and(self.call(Call::DeleteAttributes, delete).await);
        }
        outcome
    }
}

/// Scaling services.
impl Session<'_> {
    pub async fn service(self, cluster: &str, name: &str) -> Called<Option<FreshService>> {
        let names = [name.to_owned()];
        Ok(self.call(Call::DescribeServices, || self.cloud.services(cluster, &names)).await?.pop())
    }

    pub async fn set_desired_count(self, cluster: &str, service: &str, desired: u32) -> Called<()> {
        self.call(Call::UpdateService, || self.cloud.set_desired_count(cluster, service, desired)).await
    }

    pub async fn tag_service(self, arn: &str, key: &str, value: &str) -> Called<()> {
        self.call(Call::TagResource, || self.cloud.tag_service(arn, key, value)).await
    }

    pub async fn untag_service(self, arn: &str, key: &str) -> Called<()> {
        self.call(Call::UntagResource, || self.cloud.untag_service(arn, key)).await
    }

    /// Those of the ids, `service/CLUSTER/NAME`, that Application Auto Scaling has a target for, in order.
    pub async fn scalable_targets(self, ids: &[String]) -> Called<Vec<String>> {
        let read = async |ids: &[String]| {
            self.all(Call::DescribeScalableTargets, |token| self.cloud.scalable_targets(ids, token)).await
        };
        in_batches(ids, TARGETS_PER_CALL, read).await.map(distinct)
    }
}

/// CloudWatch.
impl Session<'_> {
    /// Sends every batch, even if one fails.
    pub async fn put_metrics(self, namespace: &str, at: Timestamp, data: &[Point]) -> Called<()> {
        let put = async |batch| self.call(Call::PutMetricData, || self.cloud.put_metrics(namespace, at, batch)).await;
        join_all(data.chunks(DATUMS_PER_CALL).map(put)).await.into_iter().collect()
    }

    /// The whole of each query's series, in the order of the queries.
    pub async fn many_series(self, queries: &[MetricQuery], span: (Timestamp, Timestamp)) -> Called<Vec<Readings>> {
        in_batches(queries, QUERIES_PER_CALL, async |queries| {
            let mut series = vec![Readings::new(); queries.len()];
            for (query, points) in
                self.all(Call::GetMetricData, |token| self.cloud.metric_data(queries, span, token)).await?
            {
                series[query].extend(points.into_iter().filter(|(_, value)| value.is_finite()));
            }
            Ok(series)
        })
        .await
    }

    /// `many_series`, for a caller that names each.
    pub async fn series<const N: usize>(
        self,
        queries: [MetricQuery; N],
        span: (Timestamp, Timestamp),
    ) -> Called<[Readings; N]> {
        let mut series = self.many_series(&queries, span).await?;
        Ok(std::array::from_fn(|index| std::mem::take(&mut series[index])))
    }
}

/// Reads a few batches at a time, and keeps their order.
async fn in_batches<N, T>(names: &[N], size: usize, read: impl AsyncFn(&[N]) -> Called<Vec<T>>) -> Called<Vec<T>> {
    stream::iter(names.chunks(size)).map(|batch| read(batch)).buffered(AT_ONCE).try_concat().await
}

/// A list that changes while it is paged can name an item twice.
pub fn distinct(mut ids: Vec<String>) -> Vec<String> {
    ids.sort();
    ids.dedup();
    ids
}
