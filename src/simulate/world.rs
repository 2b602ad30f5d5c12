//! The small world that a policy lives in: one group of like instances, and the tasks that come and go on them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, VecDeque};

use super::trace::{MOST_DAYS, Task};
use super::{Placement, Setup};
use crate::model::Resources;

/// Rises with each launch.
pub type HostId = u32;
/// An index into the tasks, so a lower id is an older task.
pub type TaskId = u32;

pub const PASS_SECONDS: u32 = 60;

/// Decides once a minute how many instances there are.
pub trait Policy {
    /// `changes` is what has happened since the last pass and when, that pass's own launches and removals included.
    fn pass(&mut self, world: &mut World, changes: &[(u32, Change)]) -> Result<(), String>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Launched(HostId),
    Joined(HostId),
    Removed(HostId),
    Waits(TaskId),
    Started(TaskId, HostId),
    Stopped(TaskId, HostId),
}

#[derive(Debug)]
pub struct Host {
    pub joined: bool,
    pub free: Resources,
    pub tasks: u32,
}

/// What a run leaves behind, to be scored.
#[derive(Debug, Default, PartialEq)]
pub struct Record {
    /// The seconds that each task waited, of those that did.
    pub waits: Vec<u32>,
    /// From each time on, this many instances are billed.
    pub instances: Vec<(u32, f64)>,
    pub launches: u32,
    /// When the last task stopped.
    pub end: u32,
}

pub struct World<'a> {
    setup: &'a Setup,
    tasks: &'a [Task],
    now: u32,
    next_task: TaskId,
    next_host: HostId,
    hosts: BTreeMap<HostId, Host>,
    booting: VecDeque<(u32, HostId)>,
    /// The joined hosts, in the order that the placement strategy prefers them.
    preferred: BTreeSet<(u32, HostId)>,
    running: BinaryHeap<Reverse<(u32, TaskId, HostId)>>,
    /// Oldest first within each size: if the first of a size does not fit, none of them does.
    waiting: BTreeMap<Resources, VecDeque<TaskId>>,
    changes: Vec<(u32, Change)>,
    record: Record,
}

/// Replays tasks that are sorted by start, and each small enough for an instance. `on_pass` is told each pass's time.
pub fn replay(tasks: &[Task], setup: &Setup, policy: &mut dyn Policy, on_pass: impl Fn(u32)) -> Result<Record, String> {
    let mut world = World::new(tasks, setup);
    let give_up = tasks.last().map_or(0, |task| task.start) + 2 * MOST_DAYS * 86_400;
    for time in (0..give_up).step_by(PASS_SECONDS as usize) {
        world.advance(time);
        if world.next_task as usize == tasks.len() && world.running.is_empty() && world.waiting.is_empty() {
            return Ok(world.record);
        }
        let changes = std::mem::take(&mut world.changes);
        policy.pass(&mut world, &changes)?;
        on_pass(time);
    }
    Err("the policy never made room for some tasks".into())
}

impl<'a> World<'a> {
    /// Starts with the tasks of the first instant running, on as many instances as that takes.
    fn new(tasks: &'a [Task], setup: &'a Setup) -> Self {
        let mut world = Self {
            setup,
            tasks,
            now: 0,
            next_task: 0,
            next_host: 0,
            hosts: BTreeMap::new(),
            booting: VecDeque::new(),
            preferred: BTreeSet::new(),
            running: BinaryHeap::new(),
            waiting: BTreeMap::new(),
            changes: Vec::new(),
            record: Record::default(),
        };
        while let Some(task) = world.arrival() {
            while !world.place(task) {
                let host = world.add_host();
                world.join(host);
            }
        }
        world
    }

    pub fn now(&self) -> u32 {
        self.now
    }

    /// Every billed instance, joined or still booting, oldest first.
    pub fn hosts(&self) -> &BTreeMap<HostId, Host> {
        &self.hosts
    }

    /// Each size that waits and how many tasks have it, smallest first.
    pub fn waiting(&self) -> impl DoubleEndedIterator<Item = (Resources, usize)> {
        self.waiting.iter().map(|(need, queue)| (*need, queue.len()))
    }

    pub fn launch(&mut self, count: u32) {
        for _ in 0..count {
            let host = self.add_host();
            self.booting.push_back((self.now + self.setup.boot_seconds, host));
        }
        self.record.launches += count;
    }

    /// Refuses a busy instance: a policy that stops tasks would otherwise score well.
    pub fn remove(&mut self, id: HostId) -> Result<(), String> {
        let empty = self.hosts.get(&id).filter(|host| host.tasks == 0);
        let host = empty.ok_or_else(|| format!("the policy tried to remove instance {id}, which is busy or gone"))?;
        self.preferred.remove(&(rank(host, self.setup.placement), id));
        self.booting.retain(|&(_, booting)| booting != id);
        self.hosts.remove(&id);
        self.changes.push((self.now, Change::Removed(id)));
        self.bill();
        Ok(())
    }

    /// Within one second, room is freed first, then given to those that wait, and then to those that arrive.
    fn advance(&mut self, until: u32) {
        while let Some(time) = self.next_event().filter(|&time| time <= until) {
            self.now = time;
            let mut opened = Vec::new();
            while let Some(&Reverse((_, task, host))) = self.running.peek().filter(|stop| stop.0.0 == time) {
                self.running.pop();
                self.stop(task, host);
                opened.push(host);
            }
            while let Some((_, host)) = self.booting.pop_front_if(|join| join.0 == time) {
                self.join(host);
                opened.push(host);
            }
            self.place_waiting(&opened);
            while let Some(task) = self.arrival() {
                let need = self.tasks[task as usize].need;
                if self.waiting.contains_key(&need) || !self.place(task) {
                    self.waiting.entry(need).or_default().push_back(task);
                    self.changes.push((self.now, Change::Waits(task)));
                }
            }
        }
        self.now = until;
    }

    fn next_event(&self) -> Option<u32> {
        let stop = self.running.peek().map(|stop| stop.0.0);
        let join = self.booting.front().map(|join| join.0);
        let arrival = self.tasks.get(self.next_task as usize).map(|task| task.start);
        [stop, join, arrival].into_iter().flatten().min()
    }

    fn arrival(&mut self) -> Option<TaskId> {
        self.tasks.get(self.next_task as usize).filter(|task| task.start == self.now)?;
        self.next_task += 1;
        Some(self.next_task - 1)
    }

    /// Oldest first. As in ECS, a task that does not fit holds up no smaller one behind it.
    fn place_waiting(&mut self, opened: &[HostId]) {
        let has_chance = |need: Resources| opened.iter().any(|host| self.hosts[host].free.holds(need));
        let mut oldest: BinaryHeap<_> =
            self.waiting.iter().filter(|(need, _)| has_chance(**need)).map(|(_, queue)| Reverse(queue[0])).collect();
        while let Some(Reverse(task)) = oldest.pop() {
            let need = self.tasks[task as usize].need;
            if self.place(task) {
                let queue = self.waiting.entry(need).or_default();
                queue.pop_front();
                match queue.front() {
                    Some(&next) => oldest.push(Reverse(next)),
                    None => drop(self.waiting.remove(&need)),
                }
            }
        }
    }

    fn place(&mut self, id: TaskId) -> bool {
        let task = self.tasks[id as usize];
        let least = if self.setup.placement == Placement::Binpack { task.need.memory } else { 0 };
        let mut candidates = self.preferred.range((least, 0)..).map(|&(_, host)| host);
        let Some(host) = candidates.find(|host| self.hosts[host].free.holds(task.need)) else { return false };
        self.update(host, |host| (host.free, host.tasks) = (host.free.minus(task.need), host.tasks + 1));
        self.running.push(Reverse((self.now + task.duration, id, host)));
        self.changes.push((self.now, Change::Started(id, host)));
        if self.now > task.start {
            self.record.waits.push(self.now - task.start);
        }
        true
    }

    fn stop(&mut self, task: TaskId, host: HostId) {
        let need = self.tasks[task as usize].need;
        self.update(host, |host| (host.free, host.tasks) = (host.free.plus(need), host.tasks - 1));
        self.changes.push((self.now, Change::Stopped(task, host)));
        self.record.end = self.now;
    }

    fn add_host(&mut self) -> HostId {
        let id = self.next_host;
        self.next_host += 1;
        self.hosts.insert(id, Host { joined: false, free: self.setup.instance, tasks: 0 });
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
        self.preferred.remove(&(rank(host, self.setup.placement), id));
        change(host);
        self.preferred.insert((rank(host, self.setup.placement), id));
    }

    fn bill(&mut self) {
        self.record.instances.pop_if(|step| step.0 == self.now);
        self.record.instances.push((self.now, self.hosts.len() as f64));
    }
}

fn rank(host: &Host, placement: Placement) -> u32 {
    match placement {
        Placement::Binpack => host.free.memory,
        Placement::Spread => host.tasks,
    }
}
