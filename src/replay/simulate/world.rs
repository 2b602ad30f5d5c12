//! The world that a policy lives in: groups of instances, and the tasks that ECS starts and stops on them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, VecDeque};

use fastrand::Rng;

use super::rules::{Model, Rules, ShapeId};
use super::scene::{JobId, Scene};
use super::setup::Placement;
use super::trace::MOST_DAYS;
use crate::cluster::model::{Binpack, MOST_INSTANCES};
use crate::room::placement::{Shape, Space};

/// Rises with each launch.
pub type HostId = u32;
/// An index into the arrivals, so a lower id is an older task.
pub type TaskId = u32;

pub const PASS_SECONDS: u32 = 60;
/// From a replacement's start until it is healthy and the task that it replaces has exited.
const MOVE_SECONDS: u32 = 120;

/// Decides once a minute how many instances there are.
pub trait Policy {
    fn pass(&mut self, world: &mut World) -> Result<(), String>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Launched(HostId),
    Joined(HostId),
    Removed(HostId),
    Waits(TaskId),
    /// It is no longer wanted, and never started.
    Withdrawn(TaskId),
    Started(TaskId, HostId),
    Stopped(TaskId, HostId),
    /// The replacement of a task on a draining host starts on this one.
    Replacing(TaskId, HostId),
    /// The task that it replaces stops on that one.
    Replaced(TaskId, HostId),
}

pub struct Host<'a> {
    pub model: &'a Model,
    pub joined: bool,
    pub draining: bool,
    pub space: Space,
    pub tasks: BTreeMap<TaskId, Run>,
    /// How many of those have each shape.
    pub shapes: BTreeMap<ShapeId, u32>,
}

/// A task on one host. While it is being moved, it runs on two.
#[derive(Debug, Clone, Copy)]
pub struct Run {
    ends: u32,
    is_replaced: bool,
}

/// What a run leaves behind, to be scored.
#[derive(Debug, Default, PartialEq)]
pub struct Record {
    /// The seconds that each task waited, of those that did.
    pub waits: Vec<u32>,
    /// From each time on, this many instances are billed.
    pub instances: Vec<(u32, f64)>,
    pub launches: u32,
    pub moves: u32,
    /// When the last task stopped.
    pub end: u32,
}

pub struct World<'a> {
    pub scene: &'a Scene,
    pub rules: &'a Rules,
    now: u32,
    rng: Rng,
    /// By task, for those that have arrived.
    shapes: Vec<u32>,
    /// By shape: the tasks that run or wait.
    wanted: Vec<u32>,
    next_scale_in: usize,
    /// By host, for all that were ever launched.
    models: Vec<&'a Model>,
    hosts: BTreeMap<HostId, Host<'a>>,
    /// By group and zone.
    sizes: Vec<Vec<u32>>,
    booting: VecDeque<(u32, HostId)>,
    /// The hosts that take tasks, in the order that the scene's placement prefers them.
    preferred: BTreeSet<(u32, HostId)>,
    /// By the time at which each ends.
    running: BTreeSet<(u32, TaskId, HostId)>,
    draining: BTreeSet<HostId>,
    /// Oldest first within each shape: if the first of a shape does not fit, none of them does.
    waiting: BTreeMap<ShapeId, VecDeque<TaskId>>,
    changes: Vec<(u32, Change)>,
    record: Record,
}

/// Each job must be able to run on some instance. `on_pass` is shown the world after each pass.
pub fn replay(
    scene: &Scene,
    policies: &mut [&mut dyn Policy],
    mut on_pass: impl FnMut(&World),
) -> Result<Record, String> {
    let rules = Rules::of(scene);
    let mut world = World::new(scene, &rules)?;
    let give_up = scene.arrivals.last().map_or(0, |task| task.start) + 2 * MOST_DAYS * 86_400;
    for time in (0..give_up).step_by(PASS_SECONDS as usize) {
        world.advance(time);
        let is_done =
            world.shapes.len() == scene.arrivals.len() && world.running.is_empty() && world.waiting.is_empty();
        if scene.end.map_or(is_done, |end| time >= end) {
            let left = world.waiting.values().flatten();
            world.record.waits.extend(left.map(|&task| time - scene.arrivals[task as usize].start));
            return Ok(world.record);
        }
        policies.iter_mut().try_for_each(|policy| policy.pass(&mut world))?;
        // What no policy asked for would pile up.
        world.changes.retain(|&(at, _)| at >= time);
        on_pass(&world);
    }
    Err("the policy never made room for some tasks".into())
}

impl<'a> World<'a> {
    /// Starts with the scene's first hosts, and the tasks of the first instant running: where the scene has them as
    /// far as they fit, and otherwise on as many more instances as that takes.
    fn new(scene: &'a Scene, rules: &'a Rules) -> Result<Self, String> {
        let mut world = Self {
            scene,
            rules,
            now: 0,
            rng: Rng::with_seed(scene.seed),
            shapes: Vec::new(),
            wanted: vec![0; rules.shapes.len()],
            next_scale_in: 0,
            models: Vec::new(),
            hosts: BTreeMap::new(),
            sizes: scene.pools.iter().map(|pool| vec![0; pool.group.zones.len()]).collect(),
            booting: VecDeque::new(),
            preferred: BTreeSet::new(),
            running: BTreeSet::new(),
            draining: BTreeSet::new(),
            waiting: BTreeMap::new(),
            changes: Vec::new(),
            record: Record::default(),
        };
        let mut places: BTreeMap<JobId, Vec<HostId>> = BTreeMap::new();
        for (at, pool) in scene.pools.iter().enumerate() {
            for first in &pool.hosts {
                let host = world.add_host(world.model(at, first.kind, first.zone));
                world.join(host);
                first.jobs.iter().for_each(|&job| places.entry(job).or_default().push(host));
            }
        }
        let mut unplaced = Vec::new();
        while let Some(task) = world.arrival() {
            let (shape, job) = (world.shape_of(task), scene.arrivals[task as usize].job);
            let places = places.entry(job).or_default();
            match places.iter().rposition(|host| world.takes(&world.hosts[host], shape)) {
                Some(at) => world.start_new(task, places.swap_remove(at)),
                None => unplaced.push(task),
            }
        }
        for task in unplaced {
            while !world.place(task) {
                let able = rules.models.iter().filter(|model| rules.takes(model, &model.bare, world.shape_of(task)));
                let model = able.min_by_key(|model| (model.pool, world.sizes[model.pool][model.zone_in_group]));
                let model = model.filter(|_| world.hosts.len() < MOST_INSTANCES as usize);
                let host = world.add_host(model.ok_or("the first tasks need more instances than a cluster holds")?);
                world.join(host);
            }
        }
        for (at, pool) in scene.pools.iter().enumerate() {
            while world.size(at) < pool.group.min {
                let model = world.next_model(at);
                let host = world.add_host(model);
                world.join(host);
            }
        }
        Ok(world)
    }

    pub fn now(&self) -> u32 {
        self.now
    }

    /// What has happened since the last call, and when.
    pub fn take_changes(&mut self) -> Vec<(u32, Change)> {
        std::mem::take(&mut self.changes)
    }

    /// Every billed instance, joined or still booting, oldest first.
    pub fn hosts(&self) -> &BTreeMap<HostId, Host<'a>> {
        &self.hosts
    }

    /// How many of those a group has.
    pub fn size(&self, pool: usize) -> u32 {
        self.sizes[pool].iter().sum()
    }

    /// Also of a host that is gone.
    pub fn model_of(&self, host: HostId) -> &'a Model {
        self.models[host as usize]
    }

    pub fn shape_of(&self, task: TaskId) -> ShapeId {
        self.shapes[task as usize] as ShapeId
    }

    /// Each shape, and how many tasks that run or wait have it.
    pub fn wanted(&self) -> impl Iterator<Item = (&Shape, u32)> {
        self.rules.shapes.iter().map(|one| &one.shape).zip(self.wanted.iter().copied())
    }

    /// Each shape that waits, and how many tasks have it.
    pub fn waiting(&self) -> impl Iterator<Item = (ShapeId, u32)> {
        self.waiting.iter().map(|(shape, queue)| (*shape, queue.len() as u32))
    }

    pub fn launch(&mut self, pool: usize, count: u32) {
        for _ in 0..count {
            let model = self.next_model(pool);
            let host = self.add_host(model);
            self.booting.push_back((self.now + self.scene.boot_seconds, host));
        }
        self.record.launches += count;
    }

    /// Refuses a busy instance: a policy that stops tasks would otherwise score well.
    pub fn remove(&mut self, id: HostId) -> Result<(), String> {
        let empty = self.hosts.get(&id).filter(|host| host.tasks.is_empty());
        let host = empty.ok_or_else(|| format!("the policy tried to remove instance {id}, which is busy or gone"))?;
        self.sizes[host.model.pool][host.model.zone_in_group] -= 1;
        self.preferred.remove(&(rank(host, self.scene.placement), id));
        self.booting.retain(|&(_, booting)| booting != id);
        self.draining.remove(&id);
        self.hosts.remove(&id);
        self.changes.push((self.now, Change::Removed(id)));
        self.bill();
        Ok(())
    }

    /// As in ECS at 100/200: a service's task stays until its replacement is healthy, and any other stays for good.
    pub fn drain(&mut self, id: HostId) {
        self.update(id, |host| host.draining = true);
        self.draining.insert(id);
        self.start_replacements();
    }

    /// The moves that have begun are finished.
    pub fn reactivate(&mut self, id: HostId) {
        self.update(id, |host| host.draining = false);
        self.draining.remove(&id);
        self.place_waiting(&[id]);
        self.start_replacements();
    }

    /// Within one second, room is freed first, then given to those that wait, and then to those that arrive.
    fn advance(&mut self, until: u32) {
        while let Some(time) = self.next_event().filter(|&time| time <= until) {
            self.now = time;
            let mut opened = Vec::new();
            while let Some(&(_, task, host)) = self.running.first().filter(|stop| stop.0 == time) {
                self.stop(task, host);
                opened.push(host);
            }
            while let Some(&(_, job)) = self.scene.scale_ins.get(self.next_scale_in).filter(|next| next.0 == time) {
                self.next_scale_in += 1;
                opened.extend(self.scale_in(job));
            }
            while let Some((_, host)) = self.booting.pop_front_if(|join| join.0 == time) {
                self.join(host);
                opened.push(host);
            }
            self.place_waiting(&opened);
            self.start_replacements();
            while let Some(task) = self.arrival() {
                if self.waiting.contains_key(&self.shape_of(task)) || !self.place(task) {
                    self.waiting.entry(self.shape_of(task)).or_default().push_back(task);
                    self.changes.push((self.now, Change::Waits(task)));
                }
            }
        }
        self.now = until;
    }

    fn next_event(&self) -> Option<u32> {
        let stop = self.running.first().map(|stop| stop.0);
        let scale_in = self.scene.scale_ins.get(self.next_scale_in).map(|next| next.0);
        let join = self.booting.front().map(|join| join.0);
        let arrival = self.scene.arrivals.get(self.shapes.len()).map(|task| task.start);
        [stop, scale_in, join, arrival].into_iter().flatten().min()
    }

    fn arrival(&mut self) -> Option<TaskId> {
        let task = self.scene.arrivals.get(self.shapes.len()).filter(|task| task.start == self.now)?;
        let shape = self.rules.next_to_start(task.job, &self.wanted);
        self.wanted[shape] += 1;
        self.shapes.push(shape as u32);
        Some(self.shapes.len() as TaskId - 1)
    }

    /// Ends a task that waits, or else the one that the job's strategy would have placed last. Gives its host.
    fn scale_in(&mut self, job: JobId) -> Option<HostId> {
        let shape = self.rules.next_to_stop(job, &self.wanted)?;
        if let Some(task) = self.take_waiting(shape, VecDeque::pop_back) {
            self.wanted[shape] -= 1;
            self.record.waits.push(self.now - self.scene.arrivals[task as usize].start);
            self.changes.push((self.now, Change::Withdrawn(task)));
            return None;
        }
        let mut hosts = self.by_strategy(job, |host| host.shapes.contains_key(&shape));
        // Nothing says which of a batch's tasks ends first.
        if self.scene.jobs[job as usize].service.is_none() {
            self.rng.shuffle(&mut hosts);
        } else {
            hosts.sort_unstable();
        }
        let (task, host) = hosts.into_iter().rev().find_map(|(_, host)| {
            let mut tasks = self.hosts[&host].tasks.iter();
            tasks.rfind(|&(&task, run)| self.shape_of(task) == shape && !run.is_replaced).map(|(&task, _)| (task, host))
        })?;
        self.stop(task, host);
        Some(host)
    }

    /// Oldest first. As in ECS, a task that does not fit holds up no smaller one behind it.
    fn place_waiting(&mut self, opened: &[HostId]) {
        let has_chance = |shape: ShapeId| opened.iter().any(|host| self.takes(&self.hosts[host], shape));
        let mut oldest: BinaryHeap<_> =
            self.waiting.iter().filter(|(shape, _)| has_chance(**shape)).map(|(_, queue)| Reverse(queue[0])).collect();
        while let Some(Reverse(task)) = oldest.pop() {
            if self.place(task) {
                let shape = self.shape_of(task);
                self.take_waiting(shape, VecDeque::pop_front);
                oldest.extend(self.waiting.get(&shape).map(|queue| Reverse(queue[0])));
            }
        }
    }

    fn take_waiting(&mut self, shape: ShapeId, take: fn(&mut VecDeque<TaskId>) -> Option<TaskId>) -> Option<TaskId> {
        let queue = self.waiting.get_mut(&shape)?;
        let task = take(queue);
        if queue.is_empty() {
            self.waiting.remove(&shape);
        }
        task
    }

    fn place(&mut self, task: TaskId) -> bool {
        self.host_for(task).map(|host| self.start_new(task, host)).is_some()
    }

    fn start_new(&mut self, id: TaskId, host: HostId) {
        let task = self.scene.arrivals[id as usize];
        self.start(id, host, self.now.saturating_add(task.duration));
        self.changes.push((self.now, Change::Started(id, host)));
        if self.now > task.start {
            self.record.waits.push(self.now - task.start);
        }
    }

    /// For the tasks on draining hosts that have none yet, as far as there is room.
    fn start_replacements(&mut self) {
        let on_host = |&host: &HostId| self.hosts[&host].tasks.iter().map(move |(&task, &run)| (task, host, run));
        let is_service = |task: TaskId| self.rules.shapes[self.shape_of(task)].shape.service.is_some();
        let due = self.draining.iter().flat_map(on_host).filter(|&(task, _, run)| is_service(task) && !run.is_replaced);
        for (task, old, Run { ends, .. }) in due.collect::<Vec<_>>() {
            let Some(new) = self.host_for(task) else { continue };
            self.start(task, new, ends);
            let replaced = Run { ends: ends.min(self.now + MOVE_SECONDS), is_replaced: true };
            self.running.remove(&(ends, task, old));
            self.running.insert((replaced.ends, task, old));
            self.update(old, |host| _ = host.tasks.insert(task, replaced));
            self.changes.push((self.now, Change::Replacing(task, new)));
            self.record.moves += 1;
        }
    }

    fn takes(&self, host: &Host, shape: ShapeId) -> bool {
        host.joined && !host.draining && self.rules.takes(host.model, &host.space, shape)
    }

    fn host_for(&mut self, task: TaskId) -> Option<HostId> {
        let (shape, job) = (self.shape_of(task), self.scene.arrivals[task as usize].job);
        let (rules, (over_zones, binpack)) = (self.rules, self.strategy(job));
        let takes_it = |host: &Host| {
            host.joined
                && !host.draining
                && rules.takes(host.model, &host.space, shape)
                && !host.tasks.contains_key(&task)
        };
        // The usual order is kept ready, since a long trace places millions of tasks.
        let least = match (over_zones, binpack, self.scene.placement) {
            (false, Some(Binpack::Memory), Placement::Binpack) => rules.shapes[shape].shape.memory,
            (false, None, Placement::Spread) => 0,
            _ => return self.by_strategy(job, takes_it).into_iter().min().map(|(_, host)| host),
        };
        self.preferred.range((least, 0)..).map(|&(_, host)| host).find(|host| takes_it(&self.hosts[host]))
    }

    /// Whether a job spreads over zones first, and what it then packs by.
    fn strategy(&self, job: JobId) -> (bool, Option<Binpack>) {
        match &self.scene.jobs[job as usize].service {
            Some(service) => (service.spreads_over_zones, service.binpack),
            None => (false, (self.scene.placement == Placement::Binpack).then_some(Binpack::Memory)),
        }
    }

    /// Some of the hosts, each with its rank for the job. ECS starts a task on the lowest and stops one on the highest.
    fn by_strategy(&mut self, job: JobId, is_in: impl Fn(&Host) -> bool) -> Vec<([u32; 4], HostId)> {
        let ((over_zones, binpack), shapes) = (self.strategy(job), &self.rules.shapes_of[job as usize]);
        let own = |host: &Host| host.shapes.range(shapes.clone()).map(|(_, count)| count).sum::<u32>();
        let mut in_zone = vec![0; self.rules.zones];
        for host in self.hosts.values().filter(|host| over_zones && !host.draining) {
            in_zone[host.model.zone] += own(host);
        }
        let ranked = self.hosts.iter().filter(|(_, host)| is_in(host)).map(|(&id, host)| {
            let within = match binpack {
                Some(Binpack::Memory) => host.space.free.memory,
                Some(Binpack::Cpu) => host.space.free.cpu,
                None if over_zones => own(host),
                None => host.tasks.len() as u32,
            };
            ([host.draining.into(), in_zone[host.model.zone], within, self.rng.u32(..)], id)
        });
        ranked.collect()
    }

    fn start(&mut self, task: TaskId, host: HostId, ends: u32) {
        let (shape, rules) = (self.shape_of(task), self.rules);
        self.update(host, |host| {
            host.space.take(&rules.shapes[shape].shape, 1);
            host.tasks.insert(task, Run { ends, is_replaced: false });
            *host.shapes.entry(shape).or_default() += 1;
        });
        self.running.insert((ends, task, host));
    }

    fn stop(&mut self, task: TaskId, host: HostId) {
        let (shape, rules, run) = (self.shape_of(task), self.rules, self.hosts[&host].tasks[&task]);
        self.running.remove(&(run.ends, task, host));
        self.update(host, |host| {
            host.tasks.remove(&task);
            host.shapes.entry(shape).and_modify(|count| *count -= 1);
            host.shapes.retain(|_, count| *count > 0);
            host.space.clone_from(&host.model.bare);
            host.shapes.iter().for_each(|(&shape, &count)| host.space.take(&rules.shapes[shape].shape, count));
        });
        self.wanted[shape] -= u32::from(!run.is_replaced);
        let change = if run.is_replaced { Change::Replaced(task, host) } else { Change::Stopped(task, host) };
        self.changes.push((self.now, change));
        self.record.end = self.now;
    }

    /// Auto Scaling launches in the emptiest zone, and On-Demand only as far as the group's base and share ask.
    fn next_model(&mut self, at: usize) -> &'a Model {
        let pool = &self.scene.pools[at];
        let zone = (0..self.sizes[at].len()).min_by_key(|&zone| self.sizes[at][zone]).unwrap_or(0);
        let mut kinds: Vec<usize> = pool.hosts.iter().map(|host| host.kind).collect();
        if let Some(share) = pool.group.on_demand {
            let on_demand =
                self.hosts.values().filter(|host| host.model.pool == at && !pool.spot.contains(&host.model.kind));
            let is_spot = on_demand.count() as u32 >= share.among(self.size(at) + 1);
            if kinds.iter().any(|kind| pool.spot.contains(kind) == is_spot) {
                kinds.retain(|kind| pool.spot.contains(kind) == is_spot);
            }
        }
        let kind = self.rng.choice(kinds).or(self.rng.choice(0..pool.kinds.len()));
        self.model(at, kind.unwrap_or(0), zone)
    }

    fn model(&self, pool: usize, kind: usize, zone: usize) -> &'a Model {
        let mut models = self.rules.models.iter();
        let found = models.find(|model| (model.pool, model.kind, model.zone_in_group) == (pool, kind, zone));
        found.expect("each kind has a model in each zone of its group")
    }

    fn add_host(&mut self, model: &'a Model) -> HostId {
        let (id, tasks, shapes) = (self.models.len() as HostId, BTreeMap::new(), BTreeMap::new());
        self.models.push(model);
        self.sizes[model.pool][model.zone_in_group] += 1;
        self.hosts.insert(id, Host { model, joined: false, draining: false, space: model.bare.clone(), tasks, shapes });
        self.changes.push((self.now, Change::Launched(id)));
        self.bill();
        id
    }

    fn join(&mut self, id: HostId) {
        self.update(id, |host| host.joined = true);
        self.changes.push((self.now, Change::Joined(id)));
    }

    /// Changes a host, and keeps its place in the order of preference right.
    fn update(&mut self, id: HostId, change: impl FnOnce(&mut Host)) {
        let host = self.hosts.get_mut(&id).expect("only empty hosts are removed, with their pending join");
        self.preferred.remove(&(rank(host, self.scene.placement), id));
        change(host);
        if !host.draining {
            self.preferred.insert((rank(host, self.scene.placement), id));
        }
    }

    fn bill(&mut self) {
        self.record.instances.pop_if(|step| step.0 == self.now);
        self.record.instances.push((self.now, self.hosts.len() as f64));
    }
}

fn rank(host: &Host, placement: Placement) -> u32 {
    match placement {
        Placement::Binpack => host.space.free.memory,
        Placement::Spread => host.tasks.len() as u32,
    }
}
