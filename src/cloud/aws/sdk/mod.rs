//! `Cloud` on the AWS SDK. Each answer is reduced to our own small records as it arrives.

mod autoscaling;
mod ec2;
mod ecs;
mod fault;
mod pricing;
mod signed;

use std::cell::RefCell;
use std::time::Duration;

use async_trait::async_trait;
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{Region, SdkConfig};
use aws_sdk_applicationautoscaling::types::{ScalableDimension, ServiceNamespace};
use aws_sdk_autoscaling::types::{Filter, Tag};
use aws_sdk_cloudwatch::types::{Dimension, Metric, MetricDataQuery, MetricDatum, MetricStat, StandardUnit};
use aws_sdk_ecs::primitives::DateTime;
use aws_sdk_ecs::types::{
    Attribute, ContainerInstanceField, ContainerInstanceStatus, DesiredStatus, ServiceField, TargetType,
};
use jiff::Timestamp;

use super::cloud::*;
use super::{Call, Https};
use crate::cluster::model::{
    Activity, Definition, Ec2Instance, Group, Instance, Offer, Outsider, SpotPrice, Status, SubnetRoom, Task,
    TemplateVersion, short_name,
};
use crate::cluster::settings::tags::SCHEDULABLE;
use crate::room::metrics::Unit;
use ec2::Query;

const PAGE: i32 = 100;

pub struct Sdk {
    autoscaling: aws_sdk_autoscaling::Client,
    ecs: aws_sdk_ecs::Client,
    cloudwatch: aws_sdk_cloudwatch::Client,
    https: Https,
    /// For the clients that few need.
    config: SdkConfig,
    capabilities: RefCell<ecs::Capabilities>,
}

impl Sdk {
    pub fn new(config: &SdkConfig) -> Self {
        // `Session` retries instead, so that every attempt is paced and none outlives the deadline.
        let config = config
            .to_builder()
            .retry_config(RetryConfig::disabled())
            .timeout_config(TimeoutConfig::builder().connect_timeout(Duration::from_secs(3)).build())
            .build();
        Self {
            autoscaling: aws_sdk_autoscaling::Client::new(&config),
            ecs: aws_sdk_ecs::Client::new(&config),
            cloudwatch: aws_sdk_cloudwatch::Client::new(&config),
            https: Https::default(),
            config,
            capabilities: RefCell::default(),
        }
    }
}

#[async_trait(?Send)]
impl Cloud for Sdk {
    async fn groups(&self, filter: GroupFilter<'_>, token: Option<String>) -> Answer<Page<Group>> {
        let request = self.autoscaling.describe_auto_scaling_groups().max_records(PAGE).set_next_token(token);
        let request = match filter {
            GroupFilter::Tagged => request.filters(Filter::builder().name("tag-key").values(SCHEDULABLE).build()),
            GroupFilter::Named(names) => request.set_auto_scaling_group_names(Some(names.to_vec())),
        };
        let answer = request.send().await?;
        Ok(page(answer.auto_scaling_groups().iter().map(autoscaling::group), answer.next_token()))
    }

    async fn group_instances(&self, ids: &[String], token: Option<String>) -> Answer<Page<(String, Outsider)>> {
        let request = self.autoscaling.describe_auto_scaling_instances().set_instance_ids(Some(ids.to_vec()));
        let answer = request.set_next_token(token).send().await?;
        Ok(page(answer.auto_scaling_instances().iter().map(autoscaling::outsider), answer.next_token()))
    }

    async fn warm_pool(&self, group: &str, token: Option<String>) -> Answer<Page<(String, Outsider)>> {
        let request = self.autoscaling.describe_warm_pool().auto_scaling_group_name(group);
        let answer = request.set_next_token(token).send().await?;
        Ok(page(answer.instances().iter().map(|instance| autoscaling::warm(group, instance)), answer.next_token()))
    }

    async fn policies(&self, group: Option<&str>, token: Option<String>) -> Answer<Page<Policy>> {
        let request = self.autoscaling.describe_policies().set_auto_scaling_group_name(group.map(str::to_owned));
        let answer = request.set_next_token(token).send().await?;
        let enabled = answer.scaling_policies().iter().filter(|policy| policy.enabled() != Some(false));
        Ok(page(enabled.map(autoscaling::policy), answer.next_token()))
    }

    async fn scheduled_resizes(&self, group: &str, token: Option<String>) -> Answer<Page<String>> {
        let request = self.autoscaling.describe_scheduled_actions().auto_scaling_group_name(group);
        let answer = request.set_next_token(token).send().await?;
        let resizes = answer.scheduled_update_group_actions().iter().filter(|action| action.desired_capacity.is_some());
        Ok(page(resizes.map(|action| text(action.scheduled_action_name())), answer.next_token()))
    }

    async fn activities(&self, group: &str, token: Option<String>) -> Answer<Page<Activity>> {
        let request = self.autoscaling.describe_scaling_activities().auto_scaling_group_name(group);
        let answer = request.max_records(PAGE).set_next_token(token).send().await?;
        Ok(page(answer.activities().iter().map(autoscaling::activity), answer.next_token()))
    }

    async fn refreshes(&self, group: &str, token: Option<String>) -> Answer<Page<bool>> {
        let request = self.autoscaling.describe_instance_refreshes().auto_scaling_group_name(group);
        let answer = request.max_records(1).set_next_token(token).send().await?;
        Ok(page(answer.instance_refreshes().iter().map(autoscaling::is_under_way), answer.next_token()))
    }

    async fn set_desired(&self, group: &str, desired: u32) -> Answer<()> {
        let request = self.autoscaling.set_desired_capacity().auto_scaling_group_name(group);
        request.desired_capacity(desired.try_into().unwrap_or(i32::MAX)).honor_cooldown(false).send().await?;
        Ok(())
    }

    async fn terminate(&self, ec2_id: &str, shrink: bool) -> Answer<()> {
        let request = self.autoscaling.terminate_instance_in_auto_scaling_group().instance_id(ec2_id);
        request.should_decrement_desired_capacity(shrink).send().await?;
        Ok(())
    }

    async fn put_tags(&self, group: &str, tags: &[(String, String)]) -> Answer<()> {
        let tags = tags.iter().map(|(key, value)| tag(group, key).value(value).propagate_at_launch(false).build());
        self.autoscaling.create_or_update_tags().set_tags(Some(tags.collect())).send().await?;
        Ok(())
    }

    async fn delete_tags(&self, group: &str, keys: &[String]) -> Answer<()> {
        let tags = keys.iter().map(|key| tag(group, key).build());
        self.autoscaling.delete_tags().set_tags(Some(tags.collect())).send().await?;
        Ok(())
    }

    async fn list_clusters(&self, token: Option<String>) -> Answer<Page<String>> {
        let answer = self.ecs.list_clusters().max_results(PAGE).set_next_token(token).send().await?;
        Ok(names(answer.cluster_arns(), answer.next_token()))
    }

    async fn list_instances(&self, cluster: &str, token: Option<String>) -> Answer<Page<String>> {
        let request = self.ecs.list_container_instances().cluster(cluster).max_results(PAGE);
        let answer = request.set_next_token(token).send().await?;
        Ok(names(answer.container_instance_arns(), answer.next_token()))
    }

    async fn instances(&self, cluster: &str, ids: &[String]) -> Answer<Vec<Instance>> {
        let request = self
            .ecs
            .describe_container_instances()
            .cluster(cluster)
            .include(ContainerInstanceField::ContainerInstanceHealth);
        let answer = request.set_container_instances(Some(ids.to_vec())).send().await?;
        fault::unless_missing(answer.failures())?;
        let mut capabilities = self.capabilities.borrow_mut();
        let records = answer.container_instances.unwrap_or_default().into_iter();
        Ok(records.filter_map(|record| ecs::instance(record, &mut capabilities)).collect())
    }

    async fn list_tasks(&self, cluster: &str, filter: TaskFilter<'_>, token: Option<String>) -> Answer<Page<String>> {
        let request = self.ecs.list_tasks().cluster(cluster).max_results(PAGE).set_next_token(token);
        let request = match filter {
            TaskFilter::Running => request,
            TaskFilter::RunningOn(id) => request.container_instance(id),
            TaskFilter::Ending => request.desired_status(DesiredStatus::Stopped),
            TaskFilter::EndingOn(id) => request.container_instance(id).desired_status(DesiredStatus::Stopped),
        };
        let answer = request.send().await?;
        Ok(names(answer.task_arns(), answer.next_token()))
    }

    async fn tasks(&self, cluster: &str, ids: &[String]) -> Answer<Vec<Task>> {
        let answer = self.ecs.describe_tasks().cluster(cluster).set_tasks(Some(ids.to_vec())).send().await?;
        fault::unless_missing(answer.failures())?;
        answer.tasks().iter().map(ecs::task).collect()
    }

    async fn protected_tasks(&self, cluster: &str, ids: &[String]) -> Answer<Vec<String>> {
        let answer = self.ecs.get_task_protection().cluster(cluster).set_tasks(Some(ids.to_vec())).send().await?;
        // A task that has stopped since it was listed cannot be protected.
        let failures = answer.failures().iter().filter(|failure| failure.reason() != Some("TASK_NOT_VALID"));
        fault::unless_missing(&failures.cloned().collect::<Vec<_>>())?;
        let protected = answer.protected_tasks().iter().filter(|task| task.protection_enabled());
        Ok(protected.filter_map(|task| task.task_arn()).map(|arn| short_name(arn).to_owned()).collect())
    }

    async fn list_services(&self, cluster: &str, token: Option<String>) -> Answer<Page<String>> {
        let answer = self.ecs.list_services().cluster(cluster).max_results(PAGE).set_next_token(token).send().await?;
        Ok(names(answer.service_arns(), answer.next_token()))
    }

    async fn services(&self, cluster: &str, names: &[String]) -> Answer<Vec<FreshService>> {
        let request = self.ecs.describe_services().cluster(cluster).set_services(Some(names.to_vec()));
        let answer = request.include(ServiceField::Tags).send().await?;
        fault::unless_missing(answer.failures())?;
        let found = answer.services().iter();
        Ok(found.map(|one| FreshService { arn: text(one.service_arn()), service: ecs::service(one) }).collect())
    }

    async fn definition(&self, name: &str) -> Answer<Definition> {
        let answer = self.ecs.describe_task_definition().task_definition(name).send().await?;
        ecs::definition(answer.task_definition().ok_or_else(|| fault::unreadable("no task definition"))?)
    }

    async fn providers(&self, cluster: Option<&str>, token: Option<String>) -> Answer<Page<Provider>> {
        let request = self.ecs.describe_capacity_providers().set_cluster(cluster.map(str::to_owned));
        let answer = request.set_next_token(token).send().await?;
        Ok(page(answer.capacity_providers().iter().filter_map(ecs::provider), answer.next_token()))
    }

    async fn managed_providers(&self, cluster: &str, token: Option<String>) -> Answer<Page<String>> {
        let answer = self.ecs.describe_capacity_providers().cluster(cluster).set_next_token(token).send().await?;
        Ok(page(answer.capacity_providers().iter().filter_map(ecs::managed_provider), answer.next_token()))
    }

    async fn set_status(&self, cluster: &str, instance: &str, status: Status) -> Answer<i64> {
        let draining = status == Status::Draining;
        let status = if draining { ContainerInstanceStatus::Draining } else { ContainerInstanceStatus::Active };
        let request = self.ecs.update_container_instances_state().cluster(cluster).container_instances(instance);
        let answer = request.status(status).send().await?;
        let changed = answer.container_instances().first();
        changed.map(|record| record.version).ok_or_else(|| fault::refusal(answer.failures().first()))
    }

    async fn put_attribute(&self, cluster: &str, name: &str, values: &[(String, String)]) -> Answer<()> {
        let attributes = values.iter().map(|(id, value)| attribute(name, id, Some(value))).collect::<Answer<_>>()?;
        self.ecs.put_attributes().cluster(cluster).set_attributes(Some(attributes)).send().await?;
        Ok(())
    }

    async fn delete_attribute(&self, cluster: &str, name: &str, instances: &[String]) -> Answer<()> {
        let attributes = instances.iter().map(|id| attribute(name, id, None)).collect::<Answer<_>>()?;
        self.ecs.delete_attributes().cluster(cluster).set_attributes(Some(attributes)).send().await?;
        Ok(())
    }

    async fn subnets(&self, ids: &[String], token: Option<String>) -> Answer<Page<(String, SubnetRoom)>> {
        let found = Query::new(Call::DescribeSubnets).with_ids("subnet-id", ids).send(self, token).await?;
        Ok(page(found.items.into_iter().map(ec2::subnet), found.next.as_deref()))
    }

    async fn ec2_instances(&self, ids: &[String], token: Option<String>) -> Answer<Page<(String, Ec2Instance)>> {
        let found = Query::new(Call::DescribeInstances).with_ids("instance-id", ids).send(self, token).await?;
        Ok(page(found.items.into_iter().flat_map(ec2::instances), found.next.as_deref()))
    }

    async fn template_version(&self, id: &str, version: &str, resolve_image: bool) -> Answer<Option<TemplateVersion>> {
        let query = Query::new(Call::DescribeLaunchTemplateVersions)
            .with(if id.starts_with("lt-") { "LaunchTemplateId" } else { "LaunchTemplateName" }, id)
            .with("LaunchTemplateVersion.1", version)
            .with("ResolveAlias", &resolve_image.to_string());
        Ok(query.send(self, None).await?.items.into_iter().next().map(ec2::template_version))
    }

    async fn spot_prices(&self, asked: SpotQuery<'_>, token: Option<String>) -> Answer<Page<SpotPrice>> {
        let query = Query::new(Call::DescribeSpotPriceHistory).with_list("InstanceType", asked.types);
        let query = query.with("ProductDescription.1", if asked.windows { "Windows" } else { "Linux/UNIX" });
        let found = query.with("StartTime", &format!("{:.0}", asked.since)).send(self, token).await?;
        Ok(page(found.items.into_iter().map(ec2::spot_price), found.next.as_deref()))
    }

    async fn offers(&self, windows: bool, token: Option<String>) -> Answer<Page<Offer>> {
        pricing::offers(self, self.config.region().map_or("", AsRef::as_ref), windows, token).await
    }

    async fn secret(&self, arn: &str) -> Answer<String> {
        // One secret often serves the functions of every Region.
        let region = arn.split(':').nth(3).map(|name| Region::new(name.to_owned()));
        let client = aws_sdk_secretsmanager::Client::new(&self.config.to_builder().region(region).build());
        Ok(text(client.get_secret_value().secret_id(arn).send().await?.secret_string()))
    }

    async fn set_desired_count(&self, cluster: &str, service: &str, desired: u32) -> Answer<()> {
        let request = self.ecs.update_service().cluster(cluster).service(service);
        request.desired_count(desired.try_into().unwrap_or(i32::MAX)).send().await?;
        Ok(())
    }

    async fn tag_service(&self, arn: &str, key: &str, value: &str) -> Answer<()> {
        let tag = aws_sdk_ecs::types::Tag::builder().key(key).value(value).build();
        self.ecs.tag_resource().resource_arn(arn).tags(tag).send().await?;
        Ok(())
    }

    async fn untag_service(&self, arn: &str, key: &str) -> Answer<()> {
        self.ecs.untag_resource().resource_arn(arn).tag_keys(key).send().await?;
        Ok(())
    }

    async fn scalable_targets(&self, ids: &[String], token: Option<String>) -> Answer<Page<String>> {
        let client = aws_sdk_applicationautoscaling::Client::new(&self.config);
        let request = client.describe_scalable_targets().service_namespace(ServiceNamespace::Ecs);
        let request = request.scalable_dimension(ScalableDimension::EcsServiceDesiredCount);
        let answer = request.set_resource_ids(Some(ids.to_vec())).set_next_token(token).send().await?;
        Ok(page(answer.scalable_targets().iter().map(|target| target.resource_id.clone()), answer.next_token()))
    }

    async fn put_metrics(&self, namespace: &str, at: Timestamp, data: &[Point]) -> Answer<()> {
        let datum = |datum: &Point| {
            let unit = match datum.metric.unit {
                Unit::Count => StandardUnit::Count,
                Unit::Percent => StandardUnit::Percent,
                Unit::Megabytes => StandardUnit::Megabytes,
            };
            let series =
                MetricDatum::builder().metric_name(datum.metric.name).set_dimensions(dimensions(&datum.dimensions));
            series.timestamp(date_time(at)).value(datum.value).unit(unit).build()
        };
        let request = self.cloudwatch.put_metric_data().namespace(namespace);
        request.set_metric_data(Some(data.iter().map(datum).collect())).send().await?;
        Ok(())
    }

    async fn metric_data(
        &self,
        queries: &[MetricQuery],
        (start, end): (Timestamp, Timestamp),
        token: Option<String>,
    ) -> Answer<Page<MetricPoints>> {
        let query = |(index, query): (usize, &MetricQuery)| {
            let metric = Metric::builder().namespace(&query.namespace).metric_name(query.name);
            let metric = metric.set_dimensions(dimensions(&query.dimensions)).build();
            let stat = MetricStat::builder().metric(metric).period(query.period_seconds as i32).stat(query.statistic);
            MetricDataQuery::builder().id(format!("q{index}")).metric_stat(stat.build()).build()
        };
        let request = self.cloudwatch.get_metric_data().start_time(date_time(start)).end_time(date_time(end));
        let request = request.set_metric_data_queries(Some(queries.iter().enumerate().map(query).collect()));
        let answer = request.set_next_token(token).send().await?;
        let next = answer.next_token().filter(|token| !token.is_empty());
        let mut parts = Vec::new();
        for result in answer.metric_data_results() {
            let index = result.id().and_then(|id| id.strip_prefix('q')?.parse().ok());
            let query: usize =
                index.filter(|&index| index < queries.len()).ok_or_else(|| fault::unreadable("an unknown query"))?;
            fault::unless_complete(
                result.status_code().map(|status| status.as_str()),
                next.is_some(),
                queries[query].name,
            )?;
            let times = result.timestamps().iter().map(|at| timestamp(Some(at)));
            parts.push((query, times.zip(result.values().iter().copied()).collect()));
        }
        Ok(page(parts.into_iter(), next))
    }
}

fn page<T>(items: impl Iterator<Item = T>, next: Option<&str>) -> Page<T> {
    Page { items: items.collect(), next: next.map(str::to_owned) }
}

fn names(arns: &[String], next: Option<&str>) -> Page<String> {
    page(arns.iter().map(|arn| short_name(arn).to_owned()), next)
}

fn tag(group: &str, key: &str) -> aws_sdk_autoscaling::types::builders::TagBuilder {
    Tag::builder().resource_type("auto-scaling-group").resource_id(group).key(key)
}

fn attribute(name: &str, instance: &str, value: Option<&String>) -> Answer<Attribute> {
    let attribute = Attribute::builder().name(name).set_value(value.cloned());
    let attribute = attribute.target_type(TargetType::ContainerInstance).target_id(instance).build();
    attribute.map_err(|error| Fault::new(FaultKind::Refused, error.to_string()))
}

fn dimensions(pairs: &[(&str, String)]) -> Option<Vec<Dimension>> {
    Some(pairs.iter().map(|(name, value)| Dimension::builder().name(*name).value(value).build()).collect())
}

fn text(value: Option<&str>) -> String {
    value.unwrap_or_default().to_owned()
}

fn count(value: i32) -> u32 {
    value.try_into().unwrap_or(0)
}

fn timestamp(at: Option<&DateTime>) -> Timestamp {
    at.and_then(|at| Timestamp::from_millisecond(at.to_millis().ok()?).ok()).unwrap_or_default()
}

fn date_time(at: Timestamp) -> DateTime {
    DateTime::from_secs(at.as_second())
}
