//! The one trial: the cluster on paper, with instances added or taken away and tasks placed, and the room that leaves.
//!
//! It borrows each host's space until a task is placed there, so making one or cloning it is cheap.

mod fit;
mod worst_case;

use std::borrow::Cow;

pub use fit::Fit;
pub use worst_case::{Arrivals, WorstCase};

use crate::room::count::RoomCalculator;
use crate::room::placement::{Addresses, Machine, Space};
use crate::room::workload::{Host, HostId, KindId, ShapeId, Workload};

#[derive(Clone)]
pub struct Projection<'a> {
    workload: &'a Workload<'a>,
    /// In the order in which tasks are placed: busy hosts first, so that idle ones stay free to go.
    hosts: Vec<ProjectedHost<'a>>,
    pub addresses: Addresses,
}

#[derive(Clone)]
pub struct ProjectedHost<'a> {
    pub kind: KindId,
    pub space: Cow<'a, Space>,
    pub presence: Presence,
    /// A task was placed on it in this trial.
    pub used: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Presence {
    Usable(HostId),
    /// It is on its way, or about to be ordered.
    Coming,
    /// It is needed, but will not really be there.
    Unobtainable,
}

impl<'a> ProjectedHost<'a> {
    pub fn usable(&self) -> Option<HostId> {
        match self.presence {
            Presence::Usable(id) => Some(id),
            Presence::Coming | Presence::Unobtainable => None,
        }
    }

    pub fn is_obtainable(&self) -> bool {
        self.presence != Presence::Unobtainable
    }

    /// What it adds to the room of each of the calculator's shapes.
    pub fn rooms<'r>(&'r self, calculator: &'r RoomCalculator) -> impl Iterator<Item = u64> {
        calculator.rooms_on(self.kind, &self.space)
    }

    fn of(host: &'a Host, presence: Presence) -> Self {
        Self { kind: host.kind, space: Cow::Borrowed(&host.space), presence, used: false }
    }

    /// Tasks that wait for a daemon to start need no other instance.
    fn start_daemons(&mut self, workload: &Workload, host: &Host) {
        for &daemon in &host.starting {
            self.space.to_mut().join(&workload.shapes[daemon].group);
        }
    }
}

impl<'a> Projection<'a> {
    /// The usable instances, as they are.
    pub fn now(workload: &'a Workload<'a>) -> Self {
        let hosts = workload.usable_busy_first().map(|(id, host)| ProjectedHost::of(host, Presence::Usable(id)));
        Self { workload, hosts: hosts.collect(), addresses: Addresses::default() }
    }

    /// The same once the daemons that are due have started.
    pub fn soon(workload: &'a Workload<'a>) -> Self {
        let mut projection = Self::now(workload);
        for (projected, (_, host)) in projection.hosts.iter_mut().zip(workload.usable_busy_first()) {
            projected.start_daemons(workload, host);
        }
        projection
    }

    pub fn hosts(&self) -> &[ProjectedHost<'a>] {
        &self.hosts
    }

    /// Adds a host that is not usable now, but is expected back.
    pub fn add_returning(&mut self, host: &'a Host) {
        let mut projected = ProjectedHost::of(host, Presence::Coming);
        projected.start_daemons(self.workload, host);
        self.hosts.push(projected);
    }

    /// Adds an instance that runs only its daemons.
    pub fn add_new(&mut self, kind: KindId, presence: Presence) {
        let space = Cow::Borrowed(&self.workload.kinds[kind].bare);
        self.hosts.push(ProjectedHost { kind, space, presence, used: false });
    }

    /// The same, with only some of the instances.
    pub fn only(&self, stays: impl Fn(&ProjectedHost) -> bool) -> Self {
        let mut hosts = Vec::with_capacity(self.hosts.len());
        hosts.extend(self.hosts.iter().filter(|host| stays(host)).cloned());
        Self { workload: self.workload, hosts, addresses: self.addresses.clone() }
    }

    /// Places up to `count` tasks, each on the first instance with room, and says how many went in.
    pub fn place(&mut self, shape: ShapeId, count: u32) -> u32 {
        let mut placed = 0;
        for at in 0..self.hosts.len() {
            if placed == count {
                break;
            }
            placed += self.place_with_addresses_on(at, shape, count - placed);
        }
        placed
    }

    /// The same on one instance, by its place in `hosts`.
    pub fn place_with_addresses_on(&mut self, at: usize, shape: ShapeId, count: u32) -> u32 {
        let (needs, machine) = (&self.workload.shapes[shape], &self.workload.kinds[self.hosts[at].kind].machine);
        let placed = self.place_on(at, shape, count.min(self.addresses.left(needs, machine)));
        if placed > 0 {
            self.addresses.take(needs, machine, placed);
        }
        placed
    }

    /// For a task that moves, which needs a free address but then gives its old one back.
    pub fn place_on(&mut self, at: usize, shape: ShapeId, count: u32) -> u32 {
        if count == 0 || !self.takes(at, shape) {
            return 0;
        }
        let host = &mut self.hosts[at];
        host.used = true;
        self.workload.fill(host.kind, host.space.to_mut(), shape, count)
    }

    /// Undoes what was placed on an instance, given its earlier self.
    pub fn restore(&mut self, at: usize, host: ProjectedHost<'a>) {
        self.hosts[at] = host;
    }

    pub fn takes(&self, at: usize, shape: ShapeId) -> bool {
        let (host, needs) = (&self.hosts[at], &self.workload.shapes[shape]);
        // Under a large backlog each shape passes thousands of full instances, so those are ruled out cheaply.
        let is_large_enough = host.space.free.cpu >= needs.cpu && host.space.free.memory >= needs.memory;
        is_large_enough && self.workload.kinds.takes(host.kind, &host.space, shape)
    }

    /// How many `place` would place, if no other task came.
    pub fn room_for(&self, shape: ShapeId, count: u32) -> u32 {
        if self.workload.shapes[shape].subnets.is_some() {
            let rooms = self.rooms_for(shape);
            return self.addresses.cap(&self.workload.shapes[shape], rooms).min(count.into()) as u32;
        }
        let mut room = 0u32;
        for host in &self.hosts {
            if room >= count {
                break;
            }
            room = room.saturating_add(self.workload.kinds.room_for(host.kind, &host.space, shape));
        }
        room.min(count)
    }

    /// How many of a shape each instance would take, addresses aside.
    pub fn rooms_for(&self, shape: ShapeId) -> impl Iterator<Item = (&Machine, u32)> + Clone {
        let kinds = &self.workload.kinds;
        self.hosts.iter().map(move |host| (&kinds[host.kind].machine, kinds.room_for(host.kind, &host.space, shape)))
    }

    /// The room of each of the calculator's shapes. A zone with no free address gives none, and any other all it has.
    pub fn rooms(&self, calculator: &RoomCalculator) -> Vec<u64> {
        calculator.rooms(&self.hosts.iter().map(|host| (host.kind, &*host.space)).collect::<Vec<_>>())
    }
}
