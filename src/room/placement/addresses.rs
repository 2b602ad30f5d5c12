//! The addresses that awsvpc tasks take from their subnets. All instances of a zone share them, and so do all services
//! that name a subnet.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::{Lack, Machine, Shape, Subnets};
use crate::cluster::model::{Instance, SubnetRoom};

/// What a trial placement has taken from each subnet. The default is the subnets as they were read.
#[derive(Clone, Default)]
pub struct Addresses(FxHashMap<Rc<str>, u32>);

impl Addresses {
    /// For tasks of the shape in the machine's zone. `u32::MAX` where nothing is known to limit them.
    pub fn left(&self, shape: &Shape, machine: &Machine) -> u32 {
        shape.subnets.as_ref().map_or(u32::MAX, |subnets| self.left_in(subnets, machine.instance.zone()))
    }

    /// The same in all zones together.
    pub fn left_anywhere(&self, shape: &Shape) -> u32 {
        let subnets = shape.subnets.as_ref().filter(|subnets| subnets.is_complete);
        subnets.map_or(u32::MAX, |subnets| self.sum(subnets.known.iter()))
    }

    /// The same as `left`, once the machine has been launched.
    pub fn left_after_launch(&self, shape: &Shape, machine: &Machine) -> u32 {
        if shape.subnets.is_none() {
            return u32::MAX;
        }
        let mut after = self.clone();
        after.take_for_instance(machine);
        after.left(shape, machine)
    }

    pub fn take(&mut self, shape: &Shape, machine: &Machine, mut count: u32) {
        for subnet in shape.subnets.iter().flat_map(|subnets| subnets.in_zone(machine.instance.zone())) {
            let taken = count.min(self.free(subnet));
            *self.0.entry(subnet.0.clone()).or_default() += taken;
            count -= taken;
        }
    }

    /// A new instance takes one, and another for its trunk interface.
    pub fn take_for_instance(&mut self, machine: &Machine) {
        if let Some(subnet) = machine.instance.attribute(Instance::SUBNET) {
            let taken = self.0.entry(subnet.into()).or_default();
            *taken = taken.saturating_add(1 + u32::from(machine.instance.has(Instance::TRUNK)));
        }
    }

    /// Whether so many tasks could use up one of the subnets.
    pub fn may_run_out(&self, subnets: &Subnets, tasks: u64) -> bool {
        subnets.known.iter().any(|subnet| u64::from(self.free(subnet)) < tasks)
    }

    /// The sum of a shape's rooms on some machines, with each zone's part cut to its addresses. One task takes at most
    /// one address and one slot, both in one zone, so this sum too falls by at most one.
    pub fn cap<'m>(&self, shape: &Shape, rooms: impl Iterator<Item = (&'m Machine, u32)>) -> u64 {
        let Some(subnets) = &shape.subnets else { return rooms.map(|(_, room)| u64::from(room)).sum() };
        let mut by_zone: FxHashMap<&str, u64> = FxHashMap::default();
        for (machine, room) in rooms {
            *by_zone.entry(machine.instance.zone()).or_default() += u64::from(room);
        }
        by_zone.into_iter().map(|(zone, room)| room.min(self.left_in(subnets, zone).into())).sum()
    }

    /// Says so if it is addresses that bound those rooms.
    pub fn lack<'m>(&self, shape: &Shape, rooms: impl Iterator<Item = (&'m Machine, u32)> + Clone) -> Option<Lack> {
        let subnets = shape.subnets.as_ref()?;
        let uncapped: u64 = rooms.clone().map(|(_, room)| u64::from(room)).sum();
        (self.left_anywhere(shape) == 0 || self.cap(shape, rooms) < uncapped).then(|| subnets.lack())
    }

    fn left_in(&self, subnets: &Subnets, zone: &str) -> u32 {
        let there = subnets.in_zone(zone);
        if subnets.is_complete || there.clone().next().is_some() { self.sum(there) } else { u32::MAX }
    }

    fn sum<'s>(&self, subnets: impl Iterator<Item = &'s (Rc<str>, SubnetRoom)>) -> u32 {
        subnets.fold(0, |sum, subnet| sum.saturating_add(self.free(subnet)))
    }

    fn free(&self, (id, subnet): &(Rc<str>, SubnetRoom)) -> u32 {
        subnet.free_addresses.saturating_sub(self.0.get(id).copied().unwrap_or(0))
    }
}
