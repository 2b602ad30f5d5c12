//! Whether an instance's tasks may be moved at all, going by what they are and by their services.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::iter::repeat_n;

use index_vec::{IndexVec, index_vec};
use jiff::SignedDuration;
use rustc_hash::FxHashMap;

use super::hold::RemovalHold;
use super::outdated::Outdated;
use super::removal::Move;
use crate::cluster::model::{Definition, Service, Task};
use crate::cluster::settings::tags;
use crate::cluster::state::{LONGEST_DRAIN, RemovalReason, Subject};
use crate::cluster::{Cluster, ScalerReads};
use crate::room::workload::{Host, Replicas, Role, ShapeId, Workload};

/// For the replacements to start and become healthy, beyond their grace period.
pub const TIME_TO_MOVE: SignedDuration = SignedDuration::from_mins(15);
/// By this age, a task that fails its load balancer's checks has been stopped.
pub const TIME_TO_PROVE: SignedDuration = SignedDuration::from_mins(10);
/// ECS's, where no container sets a `stopTimeout`.
const DEFAULT_STOP_SECONDS: u32 = 30;

/// The cluster's services, by the shapes of their tasks.
pub struct Services<'a> {
    pub workload: &'a Workload<'a>,
    pub reads: &'a ScalerReads,
    /// By service, the volume in which its tasks keep data that must not be lost.
    pub local_data: BTreeMap<String, String>,
    /// Each service's place among the cluster's.
    places: IndexVec<ShapeId, Option<usize>>,
    /// What keeps all of a shape's tasks where they are.
    objections: IndexVec<ShapeId, OnceCell<Option<RemovalHold>>>,
    /// Those that divide their tasks among capacity providers.
    divided: FxHashMap<&'a str, &'a Replicas<'a>>,
}

impl<'a> Services<'a> {
    pub fn of(workload: &'a Workload<'a>, reads: &'a ScalerReads) -> Self {
        let (services, shapes) = (&workload.cluster.services, &workload.shapes);
        let by_name: FxHashMap<&str, usize> = services.iter().map(|service| &*service.name).zip(0..).collect();
        let places: IndexVec<ShapeId, _> =
            shapes.iter().map(|shape| by_name.get(shape.service.as_deref()?).copied()).collect();
        let with_data = shapes.iter_enumerated().filter_map(|(id, shape)| {
            let service = &services[places[id].filter(|_| workload.roles[id] != Role::Daemon)?];
            local_volume(service, &shape.definition).map(|volume| (service.name.clone(), volume.to_owned()))
        });
        let divided = workload.replicas.iter().filter(|replicas| replicas.split.shapes().count() > 1);
        let divided = divided.map(|replicas| (&*replicas.service.name, replicas)).collect();
        let objections = index_vec![OnceCell::new(); shapes.len()];
        Self { workload, reads, local_data: with_data.collect(), places, objections, divided }
    }

    pub fn place_of(&self, shape: ShapeId) -> Option<usize> {
        self.places[shape]
    }

    pub fn of_shape(&self, shape: ShapeId) -> Option<&'a Service> {
        Some(&self.workload.cluster.services[self.places[shape]?])
    }

    /// The service of each of the host's tasks that has one, daemons aside.
    pub fn on(&self, host: &Host) -> impl Iterator<Item = &'a Service> {
        self.work(host).filter_map(|(_, shape)| self.of_shape(shape))
    }

    /// The host's tasks that are not daemons'.
    pub fn work<'h>(&self, host: &'h Host<'h>) -> impl Iterator<Item = (&'h Task, ShapeId)> {
        host.tasks.iter().copied().filter(|&(_, shape)| self.workload.roles[shape] != Role::Daemon)
    }

    /// A shape for each task that needs a place once the host is drained. Where a service's strategy would give a
    /// replacement to another provider than its task has, it needs one on both.
    pub fn replacements(&self, host: &Host) -> Vec<ShapeId> {
        let mut shapes: Vec<ShapeId> = self.work(host).map(|(_, shape)| shape).collect();
        let divided = self.on(host).filter_map(|service| self.divided.get_key_value(&*service.name));
        for replicas in BTreeMap::from_iter(divided).into_values() {
            let (here, staying): (Vec<_>, Vec<_>) =
                replicas.current_tasks().partition(|task| task.instance.as_ref() == Some(&host.instance.id));
            for (shape, due) in replicas.split.after(staying).next(here.len() as u32) {
                let have = shapes.iter().filter(|&&other| other == shape).count();
                shapes.extend(repeat_n(shape, (due as usize).saturating_sub(have)));
            }
        }
        shapes
    }

    /// What keeps one of the host's tasks where it is, however much room there is elsewhere. A repair is tried even for
    /// a service that other drains could not move.
    pub fn objection(&self, host: &Host, why: RemovalReason) -> Option<RemovalHold> {
        self.work(host).find_map(|(task, shape)| match self.of_shape(shape) {
            None => Some(RemovalHold::Standalone { task: task.family().to_owned() }),
            Some(service) if self.reads.protected_tasks.contains(&task.id) => {
                Some(RemovalHold::TaskProtected { service: service.name.clone() })
            }
            Some(service) => (self.objections[shape].get_or_init(|| self.keeps_in_place(service, task)).clone())
                .filter(|hold| !(why.is_repair() && matches!(hold, RemovalHold::Stuck { .. }))),
        })
    }

    fn keeps_in_place(&self, service: &Service, task: &Task) -> Option<RemovalHold> {
        let (now, setbacks) = (self.workload.now(), self.workload.groups.iter().map(|tagged| &tagged.state.setbacks));
        let until = setbacks.filter_map(|setbacks| setbacks.until(Subject::Service(&service.name), now)).max();
        (objection(service).or_else(|| keeps_data(&self.local_data, task)))
            .or(until.map(|until| RemovalHold::Stuck { service: service.name.clone(), until }))
    }

    /// A service of the host's that is deploying, or is not at its desired count.
    pub fn unsteady(&self, host: &Host) -> Option<RemovalHold> {
        let service = self.on(host).find(|service| !is_steady(service))?;
        Some(RemovalHold::Unsteady { service: service.name.clone() })
    }

    /// Whether a service's task has run for long enough to be relied on, and is healthy where that shows.
    pub fn has_proved_itself(&self, task: &Task, shape: ShapeId) -> bool {
        let wait = self.of_shape(shape).map_or(TIME_TO_PROVE, time_to_prove);
        let is_old = task.started_at.is_some_and(|at| self.workload.now().duration_since(at) >= wait);
        is_old && (task.health == Some(true) || !self.workload.shapes[shape].definition.health_check)
    }

    /// By service, in order.
    pub fn moves(&self, host: &Host) -> Vec<Move> {
        let mut moves: BTreeMap<&str, Move> = BTreeMap::new();
        for (task, shape) in self.work(host) {
            let Some(service) = self.of_shape(shape) else { continue };
            let none = || Move { service: service.name.clone(), task_ids: Vec::new(), desired: service.desired() };
            moves.entry(&service.name).or_insert_with(none).task_ids.push(task.id.clone());
        }
        moves.into_values().collect()
    }

    /// How long a drain of the host may take. A service whose limits are narrow replaces its tasks in several waves.
    pub fn time_allowed(&self, host: &Host) -> SignedDuration {
        let for_task = |(task, shape): (&Task, ShapeId)| {
            let service = self.of_shape(shape)?;
            let here = host.tasks.iter().filter(|(other, _)| other.group == task.group).count() as u32;
            let waves = here.div_ceil(service.most_tasks().saturating_sub(service.fewest_tasks()).max(1));
            let stop = self.workload.shapes[shape].definition.stop_seconds.unwrap_or(DEFAULT_STOP_SECONDS);
            let wave = SignedDuration::from_secs(i64::from(service.grace_seconds) + i64::from(stop));
            let proof = if stops_first(service) { TIME_TO_PROVE } else { SignedDuration::ZERO };
            Some(wave.saturating_mul(waves as i32).saturating_add(proof))
        };
        TIME_TO_MOVE.saturating_add(self.work(host).filter_map(for_task).max().unwrap_or_default()).min(LONGEST_DRAIN)
    }
}

/// The tasks whose start and health decide whether others may be moved. Those change, unlike the rest of a task.
pub fn tasks_to_prove(cluster: &Cluster, reads: &ScalerReads) -> Vec<String> {
    let mut groups = cluster.groups.iter().zip(&cluster.settings().groups);
    let is_renewing = groups
        .any(|(group, settings)| settings.renew && !Outdated::of(group, reads, cluster.taken_at).members.is_empty());
    let relied_on = cluster.services.iter().filter(|service| !service.daemon && (is_renewing || stops_first(service)));
    let names: BTreeSet<&str> = relied_on.map(|service| &*service.name).collect();
    let may_change = |task: &Task| {
        task.started_at.is_none() || cluster.definitions.get(&task.definition).is_some_and(|known| known.health_check)
    };
    let placed = cluster.tasks.iter().filter(|task| task.instance.is_some() && may_change(task));
    placed.filter(|task| task.service().is_some_and(|name| names.contains(name))).map(|task| task.id.clone()).collect()
}

pub fn is_steady(service: &Service) -> bool {
    service.steady && service.running == service.desired()
}

/// Whether a drain lets ECS stop a task before its replacement is healthy.
pub fn stops_first(service: &Service) -> bool {
    service.fewest_tasks() < service.desired()
}

pub fn time_to_prove(service: &Service) -> SignedDuration {
    TIME_TO_PROVE.max(SignedDuration::from_secs(service.grace_seconds.into()))
}

/// Why no task of the service may be moved.
pub fn objection(service: &Service) -> Option<RemovalHold> {
    let never_drains = service.desired() > 0 && !stops_first(service) && service.most_tasks() <= service.desired();
    if tags::keeps(service) == Some(true) {
        Some(RemovalHold::ServiceKept { service: service.name.clone() })
    } else {
        never_drains.then(|| RemovalHold::NeverDrains { service: service.name.clone() })
    }
}

/// Where a task of this definition has data on its instance, unless its service says that it may be lost.
pub fn local_volume<'d>(service: &Service, definition: &'d Definition) -> Option<&'d str> {
    definition.local_volumes.first().filter(|_| tags::keeps(service) != Some(false)).map(String::as_str)
}

/// `local_data` is that of `Services`.
pub fn keeps_data(local_data: &BTreeMap<String, String>, task: &Task) -> Option<RemovalHold> {
    let (service, volume) = local_data.get_key_value(task.service()?)?;
    Some(RemovalHold::LocalData { service: service.clone(), volume: volume.clone() })
}

/// At a minimum of 0, ECS may stop every task on a draining instance before it starts another.
pub fn would_go_down(service: &Service, tasks_that_stay: u32) -> Option<RemovalHold> {
    (service.fewest_tasks() == 0 && tasks_that_stay == 0)
        .then(|| RemovalHold::WouldGoDown { service: service.name.clone() })
}
