//! Where ECS is likely to put the tasks of an instance that goes, by their services' strategies.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::BTreeMap;

use indexmap::IndexSet;
use rustc_hash::FxHashMap;

use crate::cluster::model::{Binpack, Service};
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
    /// By service. Worked out when the first task is to move.
    spreads: FxHashMap<&'l str, Spread>,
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
    tasks: BTreeMap<usize, u32>,
    /// Those that run now and stay.
    running: u32,
}

/// One instance's going, which has yet to be kept or undone.
pub struct Landing<'l> {
    from: Option<usize>,
    tasks: Vec<(usize, ShapeId)>,
    /// The instances that got tasks, as they were.
    before: BTreeMap<usize, ProjectedHost<'l>>,
    /// By name: each service that moves, in how many zones it was, and where it is now.
    services: BTreeMap<&'l str, (&'l Service, usize, Spread)>,
}

impl<'l> LikelyPlacement<'l> {
    pub fn new(services: &'l Services<'l>, projection: Projection<'l>) -> Self {
        let mut placement =
            Self { services, projection, hosts: Vec::new(), zones: IndexSet::new(), spreads: FxHashMap::default() };
        for id in placement.projection.hosts().iter().filter_map(ProjectedHost::usable) {
            let zone = services.workload.hosts[id].instance.zone();
            placement.hosts.push(Slot { zone: placement.zones.insert_full(zone).0, ..Slot::default() });
        }
        placement
    }

    pub fn add_new(&mut self, kind: KindId, zone: &'l str) -> &ProjectedHost<'l> {
        self.projection.add_new(kind, Presence::Coming);
        self.hosts.push(Slot { zone: self.zones.insert_full(zone).0, ..Slot::default() });
        &self.projection.hosts()[self.hosts.len() - 1]
    }

    pub fn is_gone(&self, at: usize) -> bool {
        self.hosts[at].is_gone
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
            landing.before.entry(at).or_insert_with(|| self.projection.hosts()[at].clone());
            landing.tasks.push((at, shape));
            self.projection.place_on(at, shape, 1);
            if let Some((_, _, spread)) =
                shapes[shape].service.as_deref().and_then(|name| landing.services.get_mut(name))
            {
                *spread.tasks.entry(self.hosts[at].zone).or_default() += 1;
            }
        }
        Ok(landing)
    }

    /// Each instance that got tasks, before and after.
    pub fn changes<'c>(&'c self, landing: &'c Landing<'l>) -> Vec<[&'c ProjectedHost<'l>; 2]> {
        landing.before.iter().map(|(&at, before)| [before, &self.projection.hosts()[at]]).collect()
    }

    pub fn undo(&mut self, landing: Landing<'l>) {
        landing.before.into_iter().for_each(|(at, host)| self.projection.restore(at, host));
    }

    pub fn keep(&mut self, landing: Landing<'l>) {
        landing.from.into_iter().for_each(|from| self.hosts[from].is_gone = true);
        landing.tasks.into_iter().for_each(|(at, shape)| self.hosts[at].landed.push(shape));
        self.spreads.extend(landing.services.into_iter().map(|(name, (_, _, spread))| (name, spread)));
    }

    /// Takes the instance's tasks out of their services' spreads.
    fn leave(&mut self, from: Option<usize>, line: &[ShapeId]) -> Landing<'l> {
        let mut services = BTreeMap::new();
        for service in line.iter().filter_map(|&shape| self.services.of_shape(shape)) {
            if self.spreads.is_empty() {
                self.spreads = self.all_spreads();
            }
            let spread = self.spreads.get(&*service.name).cloned().unwrap_or_default();
            services.entry(&*service.name).or_insert((service, spread.tasks.len(), spread));
        }
        for (name, is_running) in from.iter().flat_map(|&from| self.tasks_on(from)) {
            let (Some((_, _, spread)), Some(from)) = (services.get_mut(name), from) else { continue };
            spread.running -= u32::from(is_running);
            spread.tasks.entry(self.hosts[from].zone).and_modify(|tasks| *tasks -= 1);
            spread.tasks.retain(|_, tasks| *tasks > 0);
        }
        Landing { from, tasks: Vec::new(), before: BTreeMap::new(), services }
    }

    fn all_spreads(&self) -> FxHashMap<&'l str, Spread> {
        let mut spreads: FxHashMap<&str, Spread> = FxHashMap::default();
        for (at, slot) in self.hosts.iter().enumerate().filter(|(_, slot)| !slot.is_gone) {
            for (name, is_running) in self.tasks_on(at) {
                let spread = spreads.entry(name).or_default();
                spread.running += u32::from(is_running);
                *spread.tasks.entry(slot.zone).or_default() += 1;
            }
        }
        spreads
    }

    /// The service of each task there, and whether it runs or has only been given a place.
    fn tasks_on(&self, at: usize) -> impl Iterator<Item = (&'l str, bool)> {
        let (services, workload) = (self.services, self.services.workload);
        let host = self.projection.hosts()[at].usable().map(|id| &workload.hosts[id]);
        let running = host.into_iter().flat_map(move |host| services.work(host)).map(|(_, shape)| (shape, true));
        let all = running.chain(self.hosts[at].landed.iter().map(|&shape| (shape, false)));
        all.filter_map(move |(shape, is_running)| Some((workload.shapes[shape].service.as_deref()?, is_running)))
    }

    fn choose(&self, shape: ShapeId, landing: &Landing, onto: Onto) -> Option<usize> {
        let moved = self.services.workload.shapes[shape].service.as_deref().and_then(|name| landing.services.get(name));
        let (binpack, spread) = match (onto, moved) {
            (Onto::Paper, _) | (_, None) => (Some(Binpack::Memory), None),
            (_, Some((service, _, spread))) => (service.binpack, Some(spread).filter(|_| service.spreads_over_zones)),
        };
        let is_open = |&at: &usize| {
            let is_wanted = |wanted: &dyn Fn(_) -> bool| self.projection.hosts()[at].usable().is_none_or(wanted);
            self.projection.takes(at, shape)
                && !self.hosts[at].is_gone
                && Some(at) != landing.from
                && if let Onto::Only(wanted) = onto { is_wanted(wanted) } else { true }
        };
        (0..self.hosts.len()).filter(is_open).min_by_key(|&at| {
            let free = self.projection.hosts()[at].space.free;
            let in_zone = spread.and_then(|spread| spread.tasks.get(&self.hosts[at].zone));
            let rank = match binpack {
                Some(Binpack::Cpu) => free.cpu,
                Some(Binpack::Memory) => free.memory,
                None => u32::MAX - free.memory,
            };
            (in_zone, rank)
        })
    }
}

impl Landing<'_> {
    /// A service that would have no task for a while or, if `minds_zones`, would be left in fewer zones.
    pub fn harm(&self, minds_zones: bool) -> Option<RemovalHold> {
        self.services.values().find_map(|&(service, zones, ref spread)| {
            let leaves_zone = minds_zones && service.spreads_over_zones && spread.tasks.len() < zones;
            (movable::would_go_down(service, spread.running))
                .or_else(|| leaves_zone.then(|| RemovalHold::WouldLeaveZone { service: service.name.clone() }))
        })
    }
}
