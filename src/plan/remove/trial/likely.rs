//! Where ECS is likely to put the tasks of an instance that goes, by their services' strategies.

use std::cell::Cell;
use std::cmp::Reverse;

use indexmap::IndexSet;

use crate::cluster::model::Binpack;
use crate::plan::hold::RemovalHold;
use crate::plan::movable::{self, Services};
use crate::room::projection::{Presence, ProjectedHost, Projection};
use crate::room::workload::{HostId, KindId, ShapeId};

/// Where the tasks of an instance that goes may be placed.
#[derive(Clone, Copy)]
pub enum Onto<'o> {
    Any,
    /// Only on these, or on instances that are yet to come.
    Only(&'o dyn Fn(HostId) -> bool),
    /// As tightly as they go. That shows room to be spare, but not that a drain is safe.
    Paper,
}

#[derive(Clone)]
pub struct LikelyPlacement<'l> {
    services: &'l Services<'l>,
    pub projection: Projection<'l>,
    /// For each of its instances.
    hosts: Vec<Slot>,
    zones: IndexSet<&'l str>,
    /// In the order of the cluster's services. Worked out when the first task is to move.
    spreads: Vec<Spread>,
}

#[derive(Clone, Default)]
struct Slot {
    zone: usize,
    is_gone: bool,
    /// The tasks that have been given a place here. They need another if this instance goes too.
    landed: Vec<ShapeId>,
}

/// Where a service's tasks are.
#[derive(Clone, Default)]
struct Spread {
    /// By zone, with those that have been given a place.
    tasks: Vec<u32>,
    /// Those that run now and stay.
    running: u32,
}

impl Spread {
    fn in_zone(&self, zone: usize) -> u32 {
        self.tasks.get(zone).copied().unwrap_or(0)
    }

    fn zones(&self) -> usize {
        self.tasks.iter().filter(|&&tasks| tasks > 0).count()
    }
}

/// One instance's going, which has yet to be kept or undone.
pub struct Landing<'l> {
    from: Option<usize>,
    tasks: Vec<(usize, ShapeId)>,
    /// The instances that got tasks, as they were.
    before: Vec<(usize, ProjectedHost<'l>)>,
    /// Each service that moves, by its place, with the number of zones that it was in.
    services: Vec<(usize, usize)>,
}

impl<'l> LikelyPlacement<'l> {
    pub fn new(services: &'l Services<'l>, projection: Projection<'l>) -> Self {
        let mut placement =
            Self { services, projection, hosts: Vec::new(), zones: IndexSet::new(), spreads: Vec::new() };
        for id in placement.projection.hosts().iter().filter_map(ProjectedHost::usable) {
            let zone = services.workload.hosts[id].instance.zone();
            placement.hosts.push(Slot { zone: placement.zones.insert_full(zone).0, ..Slot::default() });
        }
        placement
    }

    /// Gives its place.
    pub fn add_new(&mut self, kind: KindId, zone: &'l str) -> usize {
        self.projection.add_new(kind, Presence::Coming);
        self.hosts.push(Slot { zone: self.zones.insert_full(zone).0, ..Slot::default() });
        self.hosts.len() - 1
    }

    pub fn is_gone(&self, at: usize) -> bool {
        self.hosts[at].is_gone
    }

    /// The instances that have not gone, less one more.
    pub fn staying(&self, without: Option<usize>) -> impl Iterator<Item = &ProjectedHost<'l>> + Clone {
        let hosts = self.projection.hosts().iter().enumerate();
        hosts.filter(move |&(at, _)| !self.is_gone(at) && Some(at) != without).map(|(_, host)| host)
    }

    /// On those, within the free addresses.
    pub fn room_for(&self, shape: ShapeId, without: Option<usize>) -> u64 {
        let (kinds, shapes) = (&self.services.workload.kinds, &self.services.workload.shapes);
        let rooms = self
            .staying(without)
            .map(|host| (&kinds[host.kind].machine, kinds.room_for(host.kind, &host.space, shape)));
        self.projection.addresses.cap(&shapes[shape], rooms)
    }

    /// As growth places the tasks that wait. Says how many went in.
    pub fn place_first_fit(&mut self, shape: ShapeId, count: u32) -> u32 {
        let mut left = count;
        for (at, slot) in self.hosts.iter_mut().enumerate() {
            if left == 0 {
                break;
            }
            let placed = self.projection.place_on(at, shape, left);
            slot.landed.extend(std::iter::repeat_n(shape, placed as usize));
            left -= placed;
        }
        count - left
    }

    /// Places an instance's tasks elsewhere, the largest first. One that is not usable has no place to come `from`.
    pub fn empty(
        &mut self,
        from: Option<usize>,
        moving: &[ShapeId],
        onto: Onto,
        work: &Cell<u64>,
    ) -> Result<Landing<'l>, RemovalHold> {
        let shapes = &self.services.workload.shapes;
        let mut line = [moving, from.map_or(&[], |from| &self.hosts[from].landed)].concat();
        line.sort_by_key(|&shape| Reverse((shapes[shape].memory, shapes[shape].cpu)));
        let mut landing = self.leave(from, &line);
        for shape in line {
            work.update(|work| work + self.hosts.len() as u64);
            let Some(at) = self.choose(shape, &landing, onto) else {
                self.undo(landing);
                return Err(RemovalHold::NoRoomElsewhere { task: shapes[shape].name().to_owned() });
            };
            if landing.before.iter().all(|(known, _)| *known != at) {
                landing.before.push((at, self.projection.hosts()[at].clone()));
            }
            landing.tasks.push((at, shape));
            self.projection.place_on(at, shape, 1);
            self.count_task(at, shape, false, 1);
        }
        Ok(landing)
    }

    /// Each instance that got tasks, before and after.
    pub fn changes<'c>(&'c self, landing: &'c Landing<'l>) -> Vec<[&'c ProjectedHost<'l>; 2]> {
        landing.before.iter().map(|(at, before)| [before, &self.projection.hosts()[*at]]).collect()
    }

    /// A service that would have no task for a while or, if `minds_zones`, would be left in fewer zones.
    pub fn harm(&self, landing: &Landing, minds_zones: bool) -> Option<RemovalHold> {
        landing.services.iter().find_map(|&(place, zones)| {
            let (service, spread) = (&self.services.workload.cluster.services[place], &self.spreads[place]);
            let leaves_zone = minds_zones && service.spreads_over_zones && spread.zones() < zones;
            (movable::would_go_down(service, spread.running))
                .or_else(|| leaves_zone.then(|| RemovalHold::WouldLeaveZone { service: service.name.clone() }))
        })
    }

    pub fn undo(&mut self, landing: Landing<'l>) {
        landing.before.into_iter().for_each(|(at, host)| self.projection.restore(at, host));
        landing.tasks.into_iter().for_each(|(at, shape)| self.count_task(at, shape, false, -1));
        landing.from.into_iter().for_each(|from| self.count_host(from, 1));
    }

    pub fn keep(&mut self, landing: Landing<'l>) {
        landing.from.into_iter().for_each(|from| self.hosts[from].is_gone = true);
        landing.tasks.into_iter().for_each(|(at, shape)| self.hosts[at].landed.push(shape));
    }

    /// Takes the instance's tasks out of their services' spreads.
    fn leave(&mut self, from: Option<usize>, line: &[ShapeId]) -> Landing<'l> {
        let mut places: Vec<usize> = line.iter().filter_map(|&shape| self.services.place_of(shape)).collect();
        places.sort_unstable();
        places.dedup();
        if self.spreads.is_empty() && !places.is_empty() {
            self.spreads.resize(self.services.workload.cluster.services.len(), Spread::default());
            for at in 0..self.hosts.len() {
                self.count_host(at, (!self.hosts[at].is_gone).into());
            }
        }
        let services = places.into_iter().map(|place| (place, self.spreads[place].zones())).collect();
        from.into_iter().for_each(|from| self.count_host(from, -1));
        Landing { from, tasks: Vec::with_capacity(line.len()), before: Vec::with_capacity(line.len()), services }
    }

    /// Both the tasks that run there and those that have been given a place.
    fn count_host(&mut self, at: usize, times: i32) {
        let services = self.services;
        let host = self.projection.hosts()[at].usable().map(|id| &services.workload.hosts[id]);
        for (_, shape) in host.into_iter().flat_map(|host| services.work(host)) {
            self.count_task(at, shape, true, times);
        }
        for nth in 0..self.hosts[at].landed.len() {
            self.count_task(at, self.hosts[at].landed[nth], false, times);
        }
    }

    fn count_task(&mut self, at: usize, shape: ShapeId, is_running: bool, times: i32) {
        let Some(spread) = self.services.place_of(shape).and_then(|place| self.spreads.get_mut(place)) else { return };
        spread.tasks.resize(self.zones.len(), 0);
        let in_zone = &mut spread.tasks[self.hosts[at].zone];
        *in_zone = in_zone.saturating_add_signed(times);
        spread.running = spread.running.saturating_add_signed(if is_running { times } else { 0 });
    }

    fn choose(&self, shape: ShapeId, landing: &Landing, onto: Onto) -> Option<usize> {
        let (binpack, spread) = match (onto, self.services.place_of(shape)) {
            (Onto::Paper, _) | (_, None) => (Some(Binpack::Memory), None),
            (_, Some(place)) => {
                let service = &self.services.workload.cluster.services[place];
                (service.binpack, service.spreads_over_zones.then(|| &self.spreads[place]))
            }
        };
        let (needs, mut best) = (&self.services.workload.shapes[shape], None);
        for (at, (slot, host)) in self.hosts.iter().zip(self.projection.hosts()).enumerate() {
            let within_zone = match binpack {
                Some(Binpack::Cpu) => host.space.free.cpu,
                Some(Binpack::Memory) => host.space.free.memory,
                // Spreading takes no notice of free room. So an empty instance, which come last, or else the oldest.
                None => u32::MAX - at as u32,
            };
            let rank = (spread.map_or(0, |spread| spread.in_zone(slot.zone)), within_zone);
            // Whether it takes the task is the dear question, so that comes last.
            if host.space.free.cpu >= needs.cpu
                && host.space.free.memory >= needs.memory
                && best.is_none_or(|(_, best)| rank < best)
                && !slot.is_gone
                && Some(at) != landing.from
                && !matches!(onto, Onto::Only(wanted) if !host.usable().is_none_or(wanted))
                && self.projection.takes(at, shape)
            {
                best = Some((at, rank));
            }
        }
        best.map(|(at, _)| at)
    }
}
