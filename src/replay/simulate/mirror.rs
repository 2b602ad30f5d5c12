//! The world as AWS would show it to the planner, kept up to date change by change.

use std::sync::Arc;

use indexmap::IndexSet;
use jiff::{SignedDuration, Timestamp};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::scene::{JobId, Scene};
use super::world::{Change, HostId, TaskId, World};
use crate::cluster::model::{ClusterUse, Ec2Instance, Instance, Lifecycle, Member, Resources, Service, Task, UsePeak};
use crate::cluster::settings::tags::KEEP;
use crate::cluster::{Cluster, ScalerReads};
use crate::plan::Removal;
use crate::plan::confirm::FreshRead;

type Keys<K> = IndexSet<K, FxBuildHasher>;

pub struct Mirror<'a> {
    scene: &'a Scene,
    pub cluster: Cluster,
    pub reads: ScalerReads,
    /// These three are in the order of the cluster's instances, its tasks, and the stopped tasks that were read.
    hosts: Keys<HostId>,
    /// A task that waits has no host.
    tasks: Keys<(TaskId, Option<HostId>)>,
    /// Only each empty instance's last task matters.
    stopped_on: Keys<HostId>,
    /// The place among the cluster's services of each job that has had a task.
    services: FxHashMap<JobId, usize>,
}

impl<'a> Mirror<'a> {
    pub fn new(scene: &'a Scene) -> Self {
        let groups = scene.pools.iter().map(|pool| pool.group.clone()).collect();
        let (reads, hosts, tasks, stopped_on, services) = Default::default();
        Self { scene, cluster: Cluster { groups, ..Cluster::default() }, reads, hosts, tasks, stopped_on, services }
    }

    pub fn follow(&mut self, world: &World, changes: &[(u32, Change)]) {
        for &(time, change) in changes {
            self.follow_one(world, self.timestamp(time), change);
        }
        self.cluster.taken_at = self.timestamp(world.now());
    }

    pub fn instance(&mut self, host: HostId) -> &mut Instance {
        let at = self.hosts.get_index_of(&host).expect("an instance joins before anything happens on it");
        Arc::make_mut(&mut self.cluster.instances[at])
    }

    /// The last day's peak use, as the function reads it.
    pub fn read_use(&mut self, now: u32) {
        let Some(hours) = &self.scene.overuse else { return };
        let day = hours.iter().take(now as usize / 3600 + 1).rev().take(24);
        let peak = |at: usize, of: fn(Resources) -> u32| {
            let registered: f64 = self.cluster.instances.iter().map(|record| f64::from(of(record.registered))).sum();
            let percent = 100.0 * day.clone().map(|hour| hour[at]).fold(0.0, f64::max) / registered.max(1.0);
            Some(UsePeak { at: self.cluster.taken_at, percent })
        };
        self.reads.cluster_use =
            Some(ClusterUse { cpu: peak(0, |size| size.cpu), memory: peak(1, |size| size.memory) });
    }

    /// What the function reads just before it touches an instance.
    pub fn look(&self, removal: &Removal) -> FreshRead {
        let Cluster { instances, tasks, services, groups, taken_at, .. } = &self.cluster;
        let records = instances.iter().filter(|record| removal.records.contains(&record.id));
        let is_here = |task: &&Arc<Task>| task.instance.as_ref().is_some_and(|id| removal.records.contains(id));
        let is_moved = |service: &&Service| removal.moves.iter().any(|planned| planned.service == service.name);
        FreshRead {
            records: records.map(|record| Instance::clone(record)).collect(),
            tasks: tasks.iter().chain(&self.reads.stopped).filter(is_here).map(|task| Task::clone(task)).collect(),
            services: services.iter().filter(is_moved).cloned().collect(),
            groups: groups.clone(),
            now: *taken_at,
            ..FreshRead::default()
        }
    }

    fn follow_one(&mut self, world: &World, time: Timestamp, change: Change) {
        match change {
            Change::Launched(host) => {
                let model = world.model_of(host);
                let group = &mut self.cluster.groups[model.pool];
                let (zone, lifecycle) = (group.zones[model.zone_in_group].clone(), Lifecycle("InService".into()));
                group.members.push(Member { id: host.to_string(), zone, lifecycle, ..Member::default() });
                group.desired += 1;
                if group.on_demand.is_some() {
                    let spot = self.scene.pools[model.pool].spot.contains(&model.kind);
                    self.reads.ec2_instances.insert(host.to_string(), Ec2Instance { spot, ..Ec2Instance::default() });
                }
            }
            Change::Joined(host) => {
                let (id, model) = (host.to_string(), Instance::clone(&world.model_of(host).machine.instance));
                let mut instance = Instance { ec2_id: id.clone(), id, registered_at: time, ..model };
                let first = self.scene.pools.iter().flat_map(|pool| &pool.hosts).nth(host as usize);
                instance.attributes.extend(first.filter(|first| first.kept).map(|_| (KEEP.into(), "yes".into())));
                self.hosts.insert(host);
                self.cluster.instances.push(Arc::new(instance));
            }
            Change::Removed(host) => {
                let (group, id) = (&mut self.cluster.groups[world.model_of(host).pool], host.to_string());
                group.members.retain(|member| member.id != id);
                group.desired -= 1;
                self.reads.ec2_instances.remove(&id);
                take(&mut self.hosts, &mut self.cluster.instances, &host);
                take(&mut self.stopped_on, &mut self.reads.stopped, &host);
            }
            Change::Waits(task) => {
                self.change_desired(task, 1);
                self.add_task(world, task, None, time);
            }
            Change::Withdrawn(task) => {
                self.change_desired(task, -1);
                take(&mut self.tasks, &mut self.cluster.tasks, &(task, None));
            }
            Change::Started(task, host) => {
                if take(&mut self.tasks, &mut self.cluster.tasks, &(task, None)).is_none() {
                    self.change_desired(task, 1);
                }
                self.start(world, task, host, time);
            }
            Change::Stopped(task, host) => {
                self.change_desired(task, -1);
                self.stop(world, task, host, time);
            }
            Change::Replacing(task, host) => self.start(world, task, host, time),
            Change::Replaced(task, host) => self.stop(world, task, host, time),
        }
    }

    fn change_desired(&mut self, task: TaskId, by: i32) {
        if let Some(service) = self.service(task) {
            service.rollouts[0].desired = service.rollouts[0].desired.saturating_add_signed(by);
        }
    }

    fn service(&mut self, task: TaskId) -> Option<&mut Service> {
        let id = self.scene.arrivals[task as usize].job;
        let (job, Cluster { services, definitions, .. }) = (&self.scene.jobs[id as usize], &mut self.cluster);
        let service = job.service.as_ref()?;
        let at = *self.services.entry(id).or_insert_with(|| {
            definitions.insert(job.definition.name.clone(), job.definition.clone());
            services.push(service.clone());
            services.len() - 1
        });
        Some(&mut services[at])
    }

    fn start(&mut self, world: &World, task: TaskId, host: HostId, time: Timestamp) {
        self.add_task(world, task, Some(host), time);
        if let Some(service) = self.service(task) {
            service.running += 1;
        }
        take(&mut self.stopped_on, &mut self.reads.stopped, &host);
        let instance = self.instance(host);
        instance.free = instance.free.minus(size(world, task, instance));
        (instance.task_count, instance.version) = (instance.task_count + 1, instance.version + 1);
    }

    fn stop(&mut self, world: &World, task: TaskId, host: HostId, time: Timestamp) {
        if let Some(service) = self.service(task) {
            service.running -= 1;
        }
        let record = take(&mut self.tasks, &mut self.cluster.tasks, &(task, Some(host)));
        let instance = self.instance(host);
        instance.free = instance.free.plus(size(world, task, instance));
        (instance.task_count, instance.version) = (instance.task_count - 1, instance.version + 1);
        if let (0, Some(record)) = (instance.task_count, record) {
            let last = Task { ending: true, stopped_at: Some(time), ..Arc::unwrap_or_clone(record) };
            self.stopped_on.insert(host);
            self.reads.stopped.push(Arc::new(last));
        }
    }

    /// As without managed scaling, a task that has waited is created anew when it is placed.
    fn add_task(&mut self, world: &World, id: TaskId, host: Option<HostId>, created: Timestamp) {
        let shape = &world.rules.shapes[world.shape_of(id)].shape;
        let task = Task {
            id: format!("{id}-{}", created.as_second()),
            definition: shape.definition.name.clone(),
            group: shape.group.to_string(),
            instance: host.map(|host| host.to_string()),
            provider: shape.provider.clone(),
            created_at: created,
            started_at: host.map(|_| created),
            health: shape.definition.health_check.then_some(true),
            sizes: if shape.service.is_none() { shape.definition.sizes.clone() } else { Default::default() },
            ..Task::default()
        };
        self.tasks.insert((id, host));
        self.cluster.tasks.push(Arc::new(task));
    }

    fn timestamp(&self, seconds: u32) -> Timestamp {
        self.scene.start + SignedDuration::from_secs(seconds.into())
    }
}

fn size(world: &World, task: TaskId, on: &Instance) -> Resources {
    let shape = &world.rules.shapes[world.shape_of(task)].shape;
    Resources { cpu: shape.cpu, memory: shape.memory, gpus: shape.gpus_of(on.registered.gpus) }
}

/// Removes an entry from a list and from its keys, which stay in step.
fn take<K: std::hash::Hash + Eq, V>(keys: &mut Keys<K>, values: &mut Vec<V>, key: &K) -> Option<V> {
    keys.swap_remove_full(key).map(|(at, _)| values.swap_remove(at))
}
