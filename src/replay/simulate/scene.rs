//! What a replay plays, as plain data: the groups, the kinds of task, and when tasks are wanted.

use std::collections::BTreeMap;
use std::sync::Arc;

use indexmap::IndexSet;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::setup::{Placement, Setup};
use super::trace;
use crate::cluster::model::{
    Binpack, ContainerSize, Controls, Definition, Gpus, Group, Instance, MOST_INSTANCES, Resources, Rollout, Service,
    Sizes,
};

/// An index into [`Scene::jobs`].
pub type JobId = u32;

#[derive(Clone, Debug)]
pub struct Scene {
    /// Time 0.
    pub start: Timestamp,
    pub boot_seconds: u32,
    /// For the tasks that have no strategy of their own.
    pub placement: Placement,
    pub pools: Vec<Pool>,
    pub jobs: Vec<Job>,
    /// By start.
    pub arrivals: Arc<Vec<Arrival>>,
    /// By time. Each ends one task of a job: the one that ECS would choose then.
    pub scale_ins: Arc<Vec<(u32, JobId)>>,
    /// `None` plays until the last task has stopped.
    pub end: Option<u32>,
    /// By the hour: the CPU and memory that were used, where that was more than was reserved. `None` if use is unknown.
    pub overuse: Option<Arc<Vec<[f64; 2]>>>,
    /// Decides which kind a mixed group launches, and between instances that are equally good for a task.
    pub seed: u64,
}

/// An Auto Scaling group and what it launches.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pool {
    /// Without members.
    pub group: Group,
    /// Each registers what its daemons would leave.
    pub kinds: Vec<Instance>,
    /// The instances at time 0. The group launches its kinds in the same proportions.
    pub hosts: Vec<FirstHost>,
    /// The places of the kinds that are Spot.
    #[serde(skip)]
    pub spot: Vec<usize>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FirstHost {
    /// Its places among the pool's kinds and the group's zones.
    pub kind: usize,
    pub zone: usize,
    /// Someone has singled it out to stay.
    #[serde(default)]
    pub kept: bool,
    /// One entry for each task.
    pub jobs: Vec<JobId>,
}

/// Tasks that are alike.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub definition: Arc<Definition>,
    /// With one rollout. `None` for standalone tasks, which nothing moves.
    pub service: Option<Service>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Arrival {
    pub start: u32,
    pub job: JobId,
    /// Seconds, or `UNTIL_SCALED_IN`.
    pub duration: u32,
}

impl Arrival {
    pub const UNTIL_SCALED_IN: u32 = u32::MAX;
}

impl Scene {
    /// One group of like instances, as `simulate` has it. The tasks are sorted by start.
    pub fn of_trace(tasks: &[trace::Task], setup: &Setup, start: Timestamp) -> Self {
        // Only consolidation and a window's `rollouts` tell a service's tasks from others.
        let has_services = setup.consolidate || setup.schedule.is_some();
        let mut kinds = IndexSet::new();
        let arrival = |task: &trace::Task| {
            let (job, _) = kinds.insert_full(((task.service && has_services).then_some(task.family), task.need));
            Arrival { start: task.start, job: job as JobId, duration: task.duration }
        };
        let arrivals = Arc::new(tasks.iter().map(arrival).collect());
        let job = |(at, &(family, need)): (usize, &(Option<u32>, Resources))| match family {
            Some(_) => Job::plain_service(&format!("service-{at}"), need, setup.placement),
            None => Job::standalone(need),
        };
        Self {
            start,
            boot_seconds: setup.boot_seconds,
            placement: setup.placement,
            pools: vec![Pool::plain("simulated", setup.instance, setup.zones)],
            jobs: kinds.iter().enumerate().map(job).collect(),
            arrivals,
            scale_ins: Arc::default(),
            end: None,
            overuse: Some(Arc::default()),
            seed: 0,
        }
    }
}

impl Pool {
    pub fn plain(name: &str, registered: Resources, zones: u32) -> Self {
        let group = Group {
            name: name.to_owned(),
            max: MOST_INSTANCES,
            zones: (0..zones).map(|zone| format!("zone-{zone}")).collect(),
            controls: Some(Controls::default()),
            ..Group::default()
        };
        Self { group, kinds: vec![Instance { registered, ..Instance::default() }], ..Self::default() }
    }

    pub fn has_managed_scaling(&self) -> bool {
        self.group.controls.as_ref().is_some_and(|controls| controls.managed_scaling)
    }
}

impl Job {
    /// They are all of one family, since only their sizes tell them apart here.
    pub fn standalone(size: Resources) -> Self {
        Self { definition: Arc::new(definition("(standalone)", size)), service: None }
    }

    /// At 100/200, with no need but its size.
    pub fn plain_service(name: &str, size: Resources, placement: Placement) -> Self {
        let definition = definition(name, size);
        let service = Service {
            name: name.to_owned(),
            rollouts: vec![Rollout { definition: definition.name.clone(), ..Rollout::default() }],
            minimum_percent: Some(100),
            maximum_percent: Some(200),
            steady: true,
            binpack: (placement == Placement::Binpack).then_some(Binpack::Memory),
            tags: Some(BTreeMap::new()),
            ..Service::default()
        };
        Self { definition: Arc::new(definition), service: Some(service) }
    }
}

fn definition(family: &str, size: Resources) -> Definition {
    let gpus = (size.gpus > 0).then(|| ContainerSize { gpus: Some(Gpus::Count(size.gpus)), ..Default::default() });
    let sizes = Sizes {
        cpu: Some(size.cpu).filter(|&cpu| cpu > 0),
        memory: Some(size.memory),
        containers: gpus.into_iter().collect(),
    };
    Definition { name: format!("{family}:1"), sizes, ..Definition::default() }
}
