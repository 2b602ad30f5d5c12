//! The room that can be promised to each of a set of shapes.
//!
//! An instance's slots are measured in the largest task that may land on it. So whichever task is placed, and wherever,
//! each shape's room falls by at most one. That is why a room of N means that any N tasks will place.

use std::cell::{LazyCell, OnceCell};
use std::rc::Rc;

use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashMap;

use crate::cluster::model::{MOST_STATIC_PORTS, Port, Resources};
use crate::room::placement::{Addresses, Lack, Shape, Space};
use crate::room::workload::{KindId, ShapeId, Workload};

pub struct RoomCalculator<'a> {
    workload: &'a Workload<'a>,
    pub shapes: Vec<ShapeId>,
    /// For each kind, the most of each resource that one of the shapes may take there.
    largest: IndexVec<KindId, OnceCell<Largest>>,
    /// For each kind and shape, whether it suits and needs nothing but a slot and perhaps a network interface.
    is_plain: IndexVec<KindId, OnceCell<Vec<bool>>>,
}

#[derive(Clone, Copy, Default)]
struct Largest {
    resources: Resources,
    /// MiB on a shared GPU.
    gpu_share: u32,
}

/// What caps a shape's room on an instance besides the slots.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Caps {
    interfaces: bool,
    gpus: bool,
    gpu_share: bool,
    one: bool,
}

impl Caps {
    fn of(shape: &Shape) -> Self {
        Self {
            interfaces: shape.definition.interface,
            gpus: shape.needs_gpus() && shape.gpu_share() == 0,
            gpu_share: shape.gpu_share() > 0,
            one: shape.one_per_instance().is_some(),
        }
    }
}

impl<'a> RoomCalculator<'a> {
    pub fn new(workload: &'a Workload<'a>, shapes: Vec<ShapeId>) -> Self {
        let kinds = workload.kinds.len();
        Self {
            workload,
            shapes,
            largest: index_vec![OnceCell::new(); kinds],
            is_plain: index_vec![OnceCell::new(); kinds],
        }
    }

    /// The most of each resource that one of the shapes may take on an instance of this kind.
    pub fn largest(&self, kind: KindId) -> Resources {
        self.largest_needs(kind).resources
    }

    fn largest_needs(&self, kind: KindId) -> Largest {
        *self.largest[kind].get_or_init(|| {
            let gpus = self.workload.kinds[kind].bare.registered.gpus;
            let mut largest = Largest::default();
            for &id in self.shapes.iter().filter(|&&shape| self.workload.kinds.may_land(kind, shape)) {
                let shape = &self.workload.shapes[id];
                let needs = Resources { cpu: shape.cpu, memory: shape.memory, gpus: shape.gpus_of(gpus) };
                largest.resources = largest.resources.zip(needs, u32::max);
                largest.gpu_share = largest.gpu_share.max(shape.gpu_share());
            }
            largest
        })
    }

    /// What one instance adds to a shape's room.
    pub fn room_on(&self, kind: KindId, space: &Space, shape: ShapeId) -> u32 {
        let takes_one = self.workload.kinds.takes(kind, space, shape);
        if takes_one { self.capped(kind, space, Caps::of(&self.workload.shapes[shape])) } else { 0 }
    }

    /// Most busy instances have no whole slot left, and then no shape has room.
    pub fn has_slot(&self, kind: KindId, space: &Space) -> bool {
        space.free.holds(Resources { gpus: 0, ..self.largest(kind) })
    }

    /// `room_on` for each of the shapes.
    pub fn rooms_on(&self, kind: KindId, space: &Space) -> impl Iterator<Item = u64> {
        let slots = self.capped(kind, space, Caps::default());
        let is_plain = |&id: &ShapeId| {
            let shape = &self.workload.shapes[id];
            let is_special = shape.needs_gpus() || shape.minds_co_tenants() || shape.one_per_instance().is_some();
            !is_special && self.workload.kinds.suits(kind, id)
        };
        let has_slot = self.has_slot(kind, space);
        let plain = has_slot.then(|| self.is_plain[kind].get_or_init(|| self.shapes.iter().map(is_plain).collect()));
        self.shapes.iter().enumerate().map(move |(at, &shape)| match plain {
            None => 0,
            Some(plain) if !plain[at] || slots == 0 => self.room_on(kind, space, shape).into(),
            Some(_) if self.workload.shapes[shape].definition.interface => slots.min(space.interfaces).into(),
            Some(_) => slots.into(),
        })
    }

    /// Why that is no more.
    pub fn bound_on(&self, kind: KindId, space: &Space, shape: ShapeId) -> Lack {
        self.workload.refusal(kind, space, shape).unwrap_or_else(|| {
            let shape = &self.workload.shapes[shape];
            let lacks = [Lack::Interfaces, Lack::Gpus, Lack::Memory, Lack::Cpu].into_iter();
            let limits = self.limits(kind, space, Caps::of(shape)).into_iter().zip(lacks);
            let limits = limits.chain(shape.one_per_instance().map(|lack| (Some(1), lack)));
            limits.filter_map(|(limit, lack)| Some((limit?, lack))).min().map_or(Lack::Memory, |(_, lack)| lack)
        })
    }

    /// Each shape's room over these instances: the sums of `room_on`, without visiting every pair.
    pub fn rooms(&self, instances: &[(KindId, &Space)]) -> Vec<u64> {
        let mut alike: FxHashMap<_, Vec<usize>> = FxHashMap::default();
        for (at, &id) in self.shapes.iter().enumerate() {
            let shape = &self.workload.shapes[id];
            let on_co_tenants = shape.constraints.iter().filter(|constraint| constraint.minds_co_tenants);
            alike.entry((Caps::of(shape), Vec::from_iter(on_co_tenants.map(Rc::as_ptr)))).or_default().push(at);
        }
        let holders = LazyCell::new(|| Holders::of(instances));
        let mut rooms = vec![0; self.shapes.len()];
        for places in alike.into_values() {
            let slots = self.slots_on_each(instances, &self.workload.shapes[self.shapes[places[0]]]);
            let by_kind = self.sums_by_kind(instances, &slots);
            for at in places {
                let (id, shape) = (self.shapes[at], &self.workload.shapes[self.shapes[at]]);
                let suits = |kind| self.workload.kinds.suits(kind, id);
                rooms[at] = by_kind.iter().filter(|&&(kind, _)| suits(kind)).map(|(_, sum)| sum).sum();
                if shape.one_per_instance().is_none() {
                    continue;
                }
                for suspect in holders.suspects(shape) {
                    let (kind, space) = instances[suspect];
                    if suits(kind) && space.conflict(shape).is_some() {
                        rooms[at] -= u64::from(slots[suspect]);
                    }
                }
            }
        }
        rooms
    }

    /// `rooms`, as far as the shapes' subnets have addresses. These are no longer sums over instances.
    pub fn rooms_within(&self, instances: &[(KindId, &Space)], addresses: &Addresses) -> Vec<u64> {
        let mut rooms = self.rooms(instances);
        for (room, &id) in rooms.iter_mut().zip(&self.shapes) {
            let shape = &self.workload.shapes[id];
            if shape.subnets.as_ref().is_some_and(|subnets| addresses.may_run_out(subnets, *room)) {
                let room_on = |&(kind, space): &(KindId, &Space)| {
                    (&self.workload.kinds[kind].machine, self.room_on(kind, space, id))
                };
                *room = addresses.cap(shape, instances.iter().map(room_on));
            }
        }
        rooms
    }

    /// The same for all shapes with this one's caps and constraints on other tasks. Verdicts and conflicts aside.
    fn slots_on_each(&self, instances: &[(KindId, &Space)], shape: &Shape) -> Vec<u32> {
        let caps = Caps::of(shape);
        let slots_on = |&(kind, space): &(KindId, &Space)| {
            let slots = self.capped(kind, space, caps);
            let machine = &self.workload.kinds[kind].machine;
            if slots > 0 && space.unmet_constraint(shape, machine).is_none() { slots } else { 0 }
        };
        instances.iter().map(slots_on).collect()
    }

    fn sums_by_kind(&self, instances: &[(KindId, &Space)], slots: &[u32]) -> Vec<(KindId, u64)> {
        let mut sums: IndexVec<KindId, u64> = index_vec![0; self.workload.kinds.len()];
        for (&(kind, _), &slots) in instances.iter().zip(slots) {
            sums[kind] += u64::from(slots);
        }
        sums.into_iter_enumerated().filter(|&(_, sum)| sum > 0).collect()
    }

    fn capped(&self, kind: KindId, space: &Space, caps: Caps) -> u32 {
        self.limits(kind, space, caps).into_iter().flatten().chain(caps.one.then_some(1)).min().unwrap_or(0)
    }

    /// By interfaces, GPUs, memory and CPU. `None` where one sets no limit.
    fn limits(&self, kind: KindId, space: &Space, caps: Caps) -> [Option<u32>; 4] {
        let Largest { resources: largest, gpu_share } = self.largest_needs(kind);
        let gpus = match space.free.gpus.checked_div(largest.gpus) {
            whole if caps.gpus => whole,
            // One task that wants whole GPUs would take all the shares of the free ones with it.
            Some(whole) if caps.gpu_share && gpu_share > 0 => {
                let on_free = if space.gpu_memory >= gpu_share { whole } else { 0 };
                Some(on_free.saturating_add(space.shares_on_shared_gpus(gpu_share)))
            }
            None if caps.gpu_share => space.gpu_shares(gpu_share),
            _ => None,
        };
        [
            caps.interfaces.then_some(space.interfaces),
            gpus,
            space.free.memory.checked_div(largest.memory),
            space.free.cpu.checked_div(largest.cpu),
        ]
    }
}

/// Which instances hold each port and each task group.
#[derive(Default)]
struct Holders<'a> {
    ports: FxHashMap<Port, Vec<usize>>,
    groups: FxHashMap<&'a str, Vec<usize>>,
    /// With how many ports each holds, the most first.
    crowded: Vec<(usize, usize)>,
}

impl<'a> Holders<'a> {
    fn of(instances: &[(KindId, &'a Space)]) -> Self {
        let mut holders = Self::default();
        for (at, (_, space)) in instances.iter().enumerate() {
            space.ports.iter().for_each(|&port| holders.ports.entry(port).or_default().push(at));
            space.groups.iter().for_each(|group| holders.groups.entry(group).or_default().push(at));
            holders.crowded.push((space.ports.len(), at));
        }
        holders.crowded.sort_unstable_by(|a, b| b.cmp(a));
        holders
    }

    /// All the instances on which the shape could have a conflict.
    fn suspects(&self, shape: &Shape) -> Vec<usize> {
        let ports = &shape.definition.ports;
        let holding = ports.iter().filter_map(|port| self.ports.get(port));
        let holding = holding.chain(self.groups.get(&*shape.group).filter(|_| shape.distinct)).flatten().copied();
        let crowded = self.crowded.iter().take_while(|(held, _)| held + ports.len() > MOST_STATIC_PORTS);
        let mut suspects: Vec<usize> = holding.chain(crowded.map(|&(_, at)| at)).collect();
        suspects.sort_unstable();
        suspects.dedup();
        suspects
    }
}
