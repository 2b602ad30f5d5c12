//! One process's connection to the account in memory, with all that can go wrong on it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use ecs_headroom::testing::aws::{self, Answer, Cloud, Page};
use ecs_headroom::testing::model;
use jiff::Timestamp;
use tokio::sync::Notify;

use super::records::{self, page, short};
use super::referee::{Attempt, Seen, Truth};
use super::scenario::{chance, pick};
use super::sim::Sim;
use crate::fakes::standin::*;

/// When the process dies. Each call has two moments: before it takes effect, and after.
#[derive(Clone, Copy, Debug)]
pub struct Doom {
    pub moments: u32,
    pub only_writes: bool,
}

pub struct Connection {
    pub name: char,
    pub seen: RefCell<Seen>,
    pub doom: Cell<Option<Doom>>,
    /// Whoever runs the invocation drops it then.
    pub died: Notify,
    sim: Rc<RefCell<Sim>>,
}

impl Connection {
    pub fn new(name: char, sim: Rc<RefCell<Sim>>) -> Self {
        Self { name, seen: RefCell::default(), doom: Cell::new(None), died: Notify::new(), sim }
    }

    /// The way to AWS or back: the process may die, other invocations get their turn, and the message may be lost.
    async fn travel(&self, is_write: bool, loss: &[Refusal]) -> Answer<()> {
        if let Some(doom) = self.doom.get().filter(|doom| is_write || !doom.only_writes) {
            if doom.moments == 0 {
                self.died.notify_one();
                std::future::pending::<()>().await;
            }
            self.doom.set(Some(Doom { moments: doom.moments - 1, ..doom }));
        }
        let (delay, lost) = {
            let Sim { rng, weather, crowded, .. } = &mut *self.sim.borrow_mut();
            let delay = (*crowded && rng.bool()).then(|| pick(rng, [10, 30, 30, 100, 100, 300, 3000]));
            (delay.map(|most| rng.u64(1..=most)), chance(rng, weather.refusals).then(|| rng.choice(loss)).flatten())
        };
        if let Some(delay) = delay {
            tokio::time::sleep(Duration::from_millis(delay)).await;
        }
        lost.map_or(Ok(()), |refusal| Err(records::fault(refusal.clone())))
    }

    async fn read<T>(&self, op: Op, answer: impl FnOnce(&Account, &mut Seen) -> Result<T, Refusal>) -> Answer<T> {
        self.travel(false, &[Refusal::Throttled, Refusal::ServerError]).await?;
        let (sim, seen) = (&mut *self.sim.borrow_mut(), &mut *self.seen.borrow_mut());
        sim.race(seen.has_published, None);
        let past = sim.stale_view();
        if seen.has_published || past.is_some() {
            sim.note(|| format!("{}: {op:?}{}", self.name, if past.is_some() { " (stale)" } else { "" }));
        }
        answer(past.as_deref().unwrap_or(&sim.account), seen).map_err(records::fault)
    }

    async fn write<T>(
        &self,
        attempt: Attempt<'_>,
        apply: impl FnOnce(&mut Account) -> Result<T, Refusal>,
    ) -> Answer<T> {
        if let Err(fault) = self.travel(true, &[Refusal::Throttled, Refusal::ServerError]).await {
            let sim = &mut *self.sim.borrow_mut();
            sim.note(|| format!("{}: {attempt:?} did not arrive", self.name));
            sim.referee.judge_intent(&mut self.seen.borrow_mut(), &attempt);
            return Err(fault);
        }
        let answer = {
            let (sim, seen) = (&mut *self.sim.borrow_mut(), &mut *self.seen.borrow_mut());
            sim.race(true, Some(&attempt));
            sim.note(|| format!("{}: {attempt:?}", self.name));
            sim.referee.judge_intent(seen, &attempt);
            sim.referee.judge_effect(
                Truth { account: &sim.account, world: &sim.world, loads: &sim.loads },
                seen,
                &attempt,
            );
            sim.keep_view();
            let answer = apply(&mut sim.account);
            sim.maybe_react();
            answer
        };
        self.travel(true, &[Refusal::ServerError]).await?;
        answer.map_err(records::fault)
    }
}

fn from(token: &Option<String>) -> PageRequest<'_> {
    PageRequest { token: token.as_deref(), max: None }
}

fn ids<'a>(names: impl IntoIterator<Item = &'a String>) -> Vec<Id> {
    names.into_iter().filter_map(|name| id_in(name)).collect()
}

#[async_trait(?Send)]
impl Cloud for Connection {
    async fn groups(&self, filter: aws::GroupFilter<'_>, token: Option<String>) -> Answer<Page<model::Group>> {
        let (names, filters) = match filter {
            aws::GroupFilter::Tagged => (vec![], vec![GroupFilter::TagKey(vec!["aot_schedulable"])]),
            aws::GroupFilter::Named(names) => (names.iter().map(String::as_str).collect(), vec![]),
        };
        self.read(Op::DescribeAutoScalingGroups, |account, seen| {
            let found = account.describe_auto_scaling_groups(&names, &filters, from(&token))?;
            found.items.iter().for_each(|group| seen.group(group));
            Ok(page(found, |group| Some(records::group(group))))
        })
        .await
    }

    async fn group_instances(&self, ids: &[String], token: Option<String>) -> Answer<Page<(String, model::Outsider)>> {
        let ids: Vec<_> = ids.iter().map(String::as_str).collect();
        self.read(Op::DescribeAutoScalingInstances, |account, _| {
            let found = account.describe_auto_scaling_instances(&ids, from(&token))?;
            Ok(page(found, |(group, member)| records::outsider(&group.name, member)))
        })
        .await
    }

    async fn warm_pool(&self, group: &str, token: Option<String>) -> Answer<Page<(String, model::Outsider)>> {
        self.read(Op::DescribeWarmPool, |account, _| {
            Ok(page(account.describe_warm_pool(group, from(&token))?, |member| records::outsider(group, member)))
        })
        .await
    }

    async fn policies(&self, group: Option<&str>, token: Option<String>) -> Answer<Page<aws::Policy>> {
        self.read(Op::DescribePolicies, |account, _| {
            Ok(page(account.describe_policies(group, from(&token))?, |(group, name, on)| {
                on.then(|| aws::Policy { group: group.name.clone(), name: name.into(), scales_in: false })
            }))
        })
        .await
    }

    async fn scheduled_resizes(&self, _: &str, _: Option<String>) -> Answer<Page<String>> {
        unreachable!("only `check` asks")
    }

    async fn activities(&self, group: &str, token: Option<String>) -> Answer<Page<model::Activity>> {
        self.read(Op::DescribeScalingActivities, |account, _| {
            Ok(page(account.describe_scaling_activities(group, from(&token))?, records::activity))
        })
        .await
    }

    async fn refreshes(&self, group: &str, token: Option<String>) -> Answer<Page<bool>> {
        self.read(Op::DescribeInstanceRefreshes, |account, _| {
            Ok(page(account.describe_instance_refreshes(group, from(&token))?, |status| Some(status == "InProgress")))
        })
        .await
    }

    async fn set_desired(&self, group: &str, desired: u32) -> Answer<()> {
        self.write(Attempt::Resize { group, desired }, |account| account.set_desired_capacity(group, desired)).await
    }

    async fn terminate(&self, ec2_id: &str, shrink: bool) -> Answer<()> {
        let attempt = if shrink { Attempt::Terminate(ec2_id) } else { Attempt::Replace(ec2_id) };
        self.write(attempt, |account| account.terminate_instance_in_auto_scaling_group(ec2_id, shrink)).await
    }

    async fn put_tags(&self, group: &str, tags: &[(String, String)]) -> Answer<()> {
        let tag = |value: &String| Tag { value: value.clone(), propagate: false };
        let written: Vec<_> = tags.iter().map(|(key, value)| (key.as_str(), tag(value))).collect();
        self.write(Attempt::PutTags { group, tags }, |account| account.create_or_update_tags(group, &written)).await
    }

    async fn delete_tags(&self, group: &str, keys: &[String]) -> Answer<()> {
        let names: Vec<_> = keys.iter().map(String::as_str).collect();
        self.write(Attempt::DeleteTags { group, keys }, |account| account.delete_tags(group, &names)).await
    }

    async fn list_clusters(&self, token: Option<String>) -> Answer<Page<String>> {
        self.read(Op::ListClusters, |account, _| Ok(page(account.list_clusters(from(&token))?, short))).await
    }

    async fn list_instances(&self, cluster: &str, token: Option<String>) -> Answer<Page<String>> {
        self.read(Op::ListContainerInstances, |account, _| {
            Ok(page(account.list_container_instances(cluster, None, from(&token))?, short))
        })
        .await
    }

    async fn instances(&self, cluster: &str, ids: &[String]) -> Answer<Vec<model::Instance>> {
        self.read(Op::DescribeContainerInstances, |account, seen| {
            let found = account.describe_container_instances(cluster, ids)?.items;
            found.iter().for_each(|view| seen.instance(&account.clusters[PROD], view.instance));
            Ok(found.into_iter().map(records::instance).collect())
        })
        .await
    }

    async fn list_tasks(
        &self,
        cluster: &str,
        which: aws::TaskFilter<'_>,
        token: Option<String>,
    ) -> Answer<Page<String>> {
        let (instance, desired_status) = match which {
            aws::TaskFilter::Running => (None, None),
            aws::TaskFilter::RunningOn(instance) => (Some(instance), None),
            aws::TaskFilter::Ending => (None, Some("STOPPED")),
            aws::TaskFilter::EndingOn(instance) => (Some(instance), Some("STOPPED")),
        };
        let filter = TaskFilter { instance, desired_status, ..TaskFilter::default() };
        self.read(Op::ListTasks, |account, _| Ok(page(account.list_tasks(cluster, filter, from(&token))?, short))).await
    }

    async fn tasks(&self, cluster: &str, ids: &[String]) -> Answer<Vec<model::Task>> {
        self.read(Op::DescribeTasks, |account, _| {
            Ok(account.describe_tasks(cluster, ids)?.items.into_iter().map(records::task).collect())
        })
        .await
    }

    async fn protected_tasks(&self, cluster: &str, ids: &[String]) -> Answer<Vec<String>> {
        self.read(Op::GetTaskProtection, |account, seen| {
            let found = account.get_task_protection(cluster, ids)?.items;
            found.iter().for_each(|task| seen.protection(task));
            Ok(found.into_iter().filter(|task| task.protected).map(|task| records::task(task).id).collect())
        })
        .await
    }

    async fn list_services(&self, cluster: &str, token: Option<String>) -> Answer<Page<String>> {
        self.read(Op::ListServices, |account, _| Ok(page(account.list_services(cluster, None, from(&token))?, short)))
            .await
    }

    async fn services(&self, cluster: &str, names: &[String]) -> Answer<Vec<aws::FreshService>> {
        let with_arn = |service: model::Service| {
            let arn = ecs_arn(format_args!("service/{cluster}/{}", service.name));
            aws::FreshService { arn, service }
        };
        self.read(Op::DescribeServices, |account, _| {
            let found = account.describe_services(cluster, names)?.items;
            Ok(found.into_iter().map(records::service).map(with_arn).collect())
        })
        .await
    }

    async fn definition(&self, name: &str) -> Answer<model::Definition> {
        self.read(Op::DescribeTaskDefinition, |account, _| {
            Ok(records::definition(account.describe_task_definition(name)?))
        })
        .await
    }

    async fn spot_prices(&self, _: aws::SpotQuery<'_>, _: Option<String>) -> Answer<Page<model::SpotPrice>> {
        unreachable!("a pass reads no price")
    }

    async fn offers(&self, _: bool, _: Option<String>) -> Answer<Page<model::Offer>> {
        unreachable!("a pass reads no price")
    }

    async fn providers(&self, _: Option<&str>, token: Option<String>) -> Answer<Page<aws::Provider>> {
        self.read(Op::DescribeCapacityProviders, |account, _| {
            Ok(page(account.describe_capacity_providers(&[], from(&token))?, records::provider))
        })
        .await
    }

    async fn managed_providers(&self, _: &str, token: Option<String>) -> Answer<Page<String>> {
        self.read(Op::DescribeCapacityProviders, |account, _| {
            let managed =
                |provider: &crate::fakes::standin::Provider| provider.group.is_none().then(|| provider.name.clone());
            Ok(page(account.describe_capacity_providers(&[], from(&token))?, managed))
        })
        .await
    }

    async fn set_status(&self, cluster: &str, instance: &str, status: model::Status) -> Answer<i64> {
        let id = id_in(instance).expect("an instance's id");
        let (attempt, status) = match status {
            model::Status::Draining => (Attempt::Drain(id), "DRAINING"),
            _ => (Attempt::Activate(id), "ACTIVE"),
        };
        self.write(attempt, |account| {
            let changed = account.update_container_instances_state(cluster, &[instance], status)?.items;
            changed.first().map(|view| view.instance.version as i64).ok_or(Refusal::TargetNotFound)
        })
        .await
    }

    async fn put_attribute(&self, cluster: &str, name: &str, values: &[(String, String)]) -> Answer<()> {
        let attributes: Vec<_> = values.iter().map(|(id, value)| (id.as_str(), name, Some(value.as_str()))).collect();
        let on = ids(values.iter().map(|(id, _)| id));
        let attempt = Attempt::Attribute { name, value: values.first().map(|(_, value)| value.as_str()), on };
        self.write(attempt, |account| account.put_attributes(cluster, &attributes)).await
    }

    async fn delete_attribute(&self, cluster: &str, name: &str, instances: &[String]) -> Answer<()> {
        let attributes: Vec<_> = instances.iter().map(|id| (id.as_str(), name)).collect();
        let attempt = Attempt::Attribute { name, value: None, on: ids(instances) };
        self.write(attempt, |account| account.delete_attributes(cluster, &attributes)).await
    }

    async fn subnets(&self, ids: &[String], token: Option<String>) -> Answer<Page<(String, model::SubnetRoom)>> {
        let ids: Vec<&str> = ids.iter().map(String::as_str).collect();
        self.read(Op::DescribeSubnets, |account, _| {
            let found = account.describe_subnets(&ids, PageRequest { token: token.as_deref(), max: None })?;
            let room = |subnet: Subnet| {
                (subnet.id, model::SubnetRoom { zone: subnet.zone, free_addresses: subnet.free_addresses })
            };
            Ok(Page { items: found.items.into_iter().map(room).collect(), next: found.next })
        })
        .await
    }

    async fn ec2_instances(&self, ids: &[String], token: Option<String>) -> Answer<Page<(String, model::Ec2Instance)>> {
        let ids: Vec<&str> = ids.iter().map(String::as_str).collect();
        self.read(Op::DescribeInstances, |account, _| {
            let found = account.describe_instances(&ids, PageRequest { token: token.as_deref(), max: None })?;
            let ours = |Member { ec2_id, launched_at, image, spot, template_number, .. }: Member| {
                (ec2_id, model::Ec2Instance { launched_at, image, spot, template_version: Some(template_number) })
            };
            Ok(Page { items: found.items.into_iter().cloned().map(ours).collect(), next: found.next })
        })
        .await
    }

    async fn template_version(&self, id: &str, _: &str, resolve: bool) -> Answer<Option<model::TemplateVersion>> {
        self.read(Op::DescribeLaunchTemplateVersions, |account, _| {
            let (number, image) = account.describe_launch_template_version(id, resolve)?;
            Ok(Some(model::TemplateVersion {
                instance_type: None,
                number,
                image: Some(image).filter(|image| image.starts_with("ami-")),
            }))
        })
        .await
    }

    async fn secret(&self, _: &str) -> Answer<String> {
        unreachable!("CloudWatch is the only sink here")
    }

    async fn set_desired_count(&self, cluster: &str, service: &str, desired: u32) -> Answer<()> {
        self.write(Attempt::Replicas { service, desired }, |account| account.update_service(cluster, service, desired))
            .await
    }

    async fn tag_service(&self, arn: &str, key: &str, value: &str) -> Answer<()> {
        self.write(Attempt::ServiceTag { key, value }, |account| account.tag_service(arn, key, Some(value))).await
    }

    async fn untag_service(&self, _: &str, _: &str) -> Answer<()> {
        unreachable!("only `cleanup` does that")
    }

    async fn scalable_targets(&self, _: &[String], _: Option<String>) -> Answer<Page<String>> {
        self.read(Op::DescribeScalableTargets, |_, _| Ok(Page { items: Vec::new(), next: None })).await
    }

    async fn put_metrics(&self, _: &str, _: Timestamp, _: &[aws::Point]) -> Answer<()> {
        self.seen.borrow_mut().publish();
        self.read(Op::PutMetricData, |_, _| Ok(())).await
    }

    async fn metric_data(
        &self,
        queries: &[aws::MetricQuery],
        span: (Timestamp, Timestamp),
        _: Option<String>,
    ) -> Answer<Page<aws::MetricPoints>> {
        self.read(Op::GetMetricData, |_, _| Ok(())).await?;
        let Sim { account, loads, .. } = &*self.sim.borrow();
        let points = |(query, asked)| (query, loads.readings(account, asked, span));
        Ok(Page { items: queries.iter().enumerate().map(points).collect(), next: None })
    }
}
