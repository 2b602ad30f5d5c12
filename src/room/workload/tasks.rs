//! Gives each task its shape, its host and its service.

use std::collections::BTreeMap;

use index_vec::IndexVec;
use rustc_hash::{FxHashMap, FxHashSet};

use super::catalog::Catalog;
use super::replicas::{self, Replicas};
use super::roster::{Entry, HostIndex};
use super::{HostId, Role, ShapeId};
use crate::cluster::Cluster;
use crate::cluster::model::{LaunchType, Rollout, Status, Task};
use crate::cluster::settings::Settings;

pub struct SortedTasks<'a> {
    pub placed: IndexVec<HostId, Vec<(&'a Task, ShapeId)>>,
    /// The shape of each task that has no instance, and is not among the replicas.
    pub unplaced: Vec<ShapeId>,
    pub replicas: Vec<Replicas<'a>>,
    /// What each new instance starts: the daemons' current shapes.
    pub daemons: Vec<ShapeId>,
    managed_providers: FxHashSet<&'a str>,
}

/// A task of a replica service.
struct ServiceTask<'a> {
    task: &'a Task,
    shape: ShapeId,
    draining: bool,
}

impl<'a> SortedTasks<'a> {
    pub fn of(cluster: &'a Cluster, settings: &Settings, roster: &HostIndex<'a>, catalog: &mut Catalog<'a>) -> Self {
        let mut managed_providers = roster.managed_providers.clone();
        let on_managed = cluster.tasks.iter().filter(|task| task.launch == LaunchType::ManagedInstances);
        managed_providers.extend(on_managed.filter_map(|task| task.provider.as_deref()));
        // What an instance counts is only a hint, and comes from outside.
        let room = |entry: &Entry| Vec::with_capacity(entry.instance.task_count.min(128) as usize);
        let placed = roster.entries.iter().map(room).collect();
        let mut sorted =
            Self { placed, unplaced: Vec::new(), replicas: Vec::new(), daemons: Vec::new(), managed_providers };

        let wanting = cluster.services.iter().filter(|service| service.wanted().next().is_some());
        let mut of_service: FxHashMap<&str, Vec<ServiceTask>> =
            wanting.map(|service| (&*service.name, Vec::with_capacity(service.running.min(128) as usize))).collect();
        let mut boot_tasks: BTreeMap<&str, (&Task, ShapeId)> = BTreeMap::new();
        for task in cluster.tasks.iter().map(|task| &**task).filter(|task| task.launch == LaunchType::Ec2) {
            let record = task.instance.as_deref().and_then(|id| roster.records.get(id));
            let is_managed = task.provider.as_deref().is_some_and(|name| sorted.managed_providers.contains(name));
            if is_managed || record.is_some_and(|(_, host)| host.is_none()) {
                continue;
            }
            let shape = catalog.of_task(task);
            if let Some(&(_, Some(host))) = record {
                sorted.placed[host].push((task, shape));
            }
            if catalog.roles[shape] == Role::Daemon {
                if task.service().is_none() {
                    let newest = boot_tasks.entry(task.family()).or_insert((task, shape));
                    *newest = std::cmp::max_by_key(*newest, (task, shape), |(task, _)| task.created_at);
                }
            } else if let Some(tasks) = task.service().and_then(|name| of_service.get_mut(name)) {
                let draining = record.is_some_and(|(instance, _)| instance.status == Status::Draining);
                tasks.push(ServiceTask { task, shape, draining });
            } else if task.instance.is_none() {
                sorted.unplaced.push(shape);
            }
        }
        sorted.add_services(cluster, settings, &of_service, catalog);
        sorted.daemons.extend(boot_tasks.into_values().map(|(_, shape)| shape));
        sorted
    }

    pub fn is_on_managed_instances(&self, rollout: &Rollout) -> bool {
        rollout.launch == LaunchType::ManagedInstances
            || rollout.providers.iter().any(|share| self.managed_providers.contains(&*share.name))
    }

    fn add_services(
        &mut self,
        cluster: &'a Cluster,
        settings: &Settings,
        of_service: &FxHashMap<&str, Vec<ServiceTask<'a>>>,
        catalog: &mut Catalog<'a>,
    ) {
        for service in &cluster.services {
            for rollout in service.wanted() {
                if self.is_on_managed_instances(rollout) {
                    continue;
                }
                // No room is kept for tasks that ECS has given up on.
                let role = if rollout.failed { Role::Asked } else { Role::Counted };
                let split = catalog.of_service(service, rollout, &rollout.definition, role);
                if settings.is_daemon_service(service) {
                    self.daemons.extend(split.shapes());
                    continue;
                }
                let own = of_service[&*service.name].iter().filter(|own| replicas::belongs(own.task, rollout, service));
                let draining = own.clone().filter(|own| own.draining).count() as u32;
                let tasks = own.filter(|own| !own.draining).map(|own| (own.task, own.shape)).collect();
                self.replicas.push(Replicas::new((service, rollout), split, tasks, draining, &catalog.shapes));
            }
        }
    }
}
