//! The usable instances in a few rows, and the capacity on them that no slot can use.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use crate::cluster::model::{Instance, Resources};
use crate::room::count::Count;
use crate::room::placement::Lack;
use crate::room::workload::{Host, ShapeId, Workload};

/// With more rows than this, instances are told apart less finely.
pub const FEW_ROWS: usize = 12;

/// Instances of one group that are about as full, and stop for the same reason. Every figure is their sum.
#[derive(Clone, Debug, Serialize)]
pub struct Alike {
    /// `None` for instances in no Auto Scaling group.
    pub group: Option<String>,
    /// `None` if they differ or do not say.
    pub instance_type: Option<String>,
    pub registered: Amount,
    pub free: Amount,
    pub slots: u64,
    /// What they add to the limiting task's room. With no counted task, how many run only daemons.
    pub room: u64,
    /// What bounds that room.
    pub resource: Option<&'static str>,
    pub detail: Option<String>,
    /// The limiting task could not run there even if they were empty.
    pub ruled_out: bool,
    pub ec2_ids: Vec<String>,
}

/// What is free in one group beyond its slots.
#[derive(Clone, Debug, Serialize)]
pub struct Stranded {
    pub group: Option<String>,
    #[serde(flatten)]
    pub amount: Amount,
    pub registered: Amount,
    /// The slots that it would make if it were all in one place.
    pub slots: u64,
}

/// CPU units and MiB, over many instances.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Amount {
    pub cpu: u64,
    pub memory: u64,
}

impl Amount {
    fn of(resources: Resources) -> Self {
        Self { cpu: resources.cpu.into(), memory: resources.memory.into() }
    }

    fn plus(self, other: Self) -> Self {
        Self { cpu: self.cpu + other.cpu, memory: self.memory + other.memory }
    }

    fn slots(self, slot: Resources) -> u64 {
        let limits = [self.cpu.checked_div(slot.cpu.into()), self.memory.checked_div(slot.memory.into())];
        limits.into_iter().flatten().min().unwrap_or(0)
    }
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum RowDetail {
    Reason,
    Type,
    Load,
}

pub fn alike(workload: &Workload, count: &Count, limiting: Option<ShapeId>) -> Vec<Alike> {
    let alone = |host: &&Host| {
        let (calculator, free) = (&count.calculator, Amount::of(host.space.free));
        let lack = limiting.map(|shape| calculator.bound_on(host.kind, &host.space, shape));
        let row = Alike {
            group: group_of(workload, host).map(str::to_owned),
            instance_type: host.instance.attribute(Instance::TYPE).map(str::to_owned),
            registered: Amount::of(host.space.registered),
            free,
            slots: free.slots(calculator.largest(host.kind)),
            room: limiting.map_or(!host.busy as u32, |shape| calculator.room_on(host.kind, &host.space, shape)).into(),
            resource: lack.as_ref().map(Lack::resource),
            detail: lack.as_ref().map(Lack::to_string),
            ruled_out: limiting.is_some_and(|shape| !workload.kinds.suits(host.kind, shape)),
            ec2_ids: vec![host.instance.ec2_id.clone()],
        };
        (row, lack)
    };
    let each: Vec<_> = count.hosts.iter().map(alone).collect();
    let mut fine = [RowDetail::Load, RowDetail::Type].into_iter().map(|detail| sort(&each, detail));
    let mut rows = fine.find(|rows| rows.len() <= FEW_ROWS).unwrap_or_else(|| sort(&each, RowDetail::Reason));
    rows.iter_mut().for_each(|row| row.ec2_ids.sort_unstable());
    // The groups that matter most to the limiting task come first.
    let mut weights: BTreeMap<&Option<String>, usize> = BTreeMap::new();
    each.iter().for_each(|(one, _)| *weights.entry(&one.group).or_default() += usize::from(!one.ruled_out));
    rows.sort_by_key(|row| {
        (Reverse(weights[&row.group]), row.group.clone(), row.ruled_out, Reverse(row.ec2_ids.len()))
    });
    rows
}

/// `each` has a row for each instance, with what bounds its room.
fn sort(each: &[(Alike, Option<Lack>)], detail: RowDetail) -> Vec<Alike> {
    merged(each.iter().map(|(one, lack)| {
        let eighths = |free: u64, all: u64| (8 * free).checked_div(all);
        let free = (eighths(one.free.cpu, one.registered.cpu), eighths(one.free.memory, one.registered.memory));
        let load = (detail == RowDetail::Load).then_some((one.room, one.slots, free));
        let instance_type = one.instance_type.as_ref().filter(|_| detail >= RowDetail::Type);
        ((&one.group, instance_type, one.room > 0, lack, one.ruled_out, load), one)
    }))
}

/// The rows with their groups merged, so that only the reasons are told apart.
pub fn across_groups(rows: &[Alike]) -> Vec<Alike> {
    let mut rows = merged(rows.iter().map(|row| ((row.ruled_out, row.room > 0, &row.detail), row)));
    rows.iter_mut().for_each(|row| row.group = None);
    rows.sort_by_key(|row| (row.ruled_out, Reverse(row.ec2_ids.len())));
    rows
}

/// One row for each key, in the order of the keys.
fn merged<'a>(rows: impl Iterator<Item = (impl Ord, &'a Alike)>) -> Vec<Alike> {
    let mut merged = BTreeMap::new();
    for (key, row) in rows {
        let add = |sum: &mut Alike| {
            sum.instance_type.take_if(|kind| Some(&*kind) != row.instance_type.as_ref());
            (sum.registered, sum.free) = (sum.registered.plus(row.registered), sum.free.plus(row.free));
            (sum.slots, sum.room) = (sum.slots + row.slots, sum.room + row.room);
            sum.ec2_ids.extend_from_slice(&row.ec2_ids);
        };
        merged.entry(key).and_modify(add).or_insert_with(|| row.clone());
    }
    merged.into_values().collect()
}

/// The groups that lose the most slots come first.
pub fn stranded(workload: &Workload, count: &Count) -> Vec<Stranded> {
    // Pieces add up to a slot only among instances whose slots have one size.
    let mut pools: BTreeMap<(Option<&str>, Resources), (Amount, Amount)> = BTreeMap::new();
    for host in &count.hosts {
        let (free, slot) = (host.space.free, Resources { gpus: 0, ..count.calculator.largest(host.kind) });
        if slot != Resources::default() {
            let slots = Amount::of(free).slots(slot) as u32;
            let (left, registered) = pools.entry((group_of(workload, host), slot)).or_default();
            // Where no task reserves a resource, none of it is lost.
            *left = left.plus(Amount::of(free.zip(slot, |free, need| if need == 0 { 0 } else { free - need * slots })));
            *registered = registered.plus(Amount::of(host.space.registered));
        }
    }
    let mut groups: BTreeMap<Option<&str>, Stranded> = BTreeMap::new();
    for ((group, slot), (left, registered)) in pools {
        let (amount, slots) = (Amount::default(), 0);
        let empty = || Stranded { group: group.map(str::to_owned), amount, registered: amount, slots };
        let sum = groups.entry(group).or_insert_with(empty);
        (sum.amount, sum.registered) = (sum.amount.plus(left), sum.registered.plus(registered));
        sum.slots += left.slots(slot);
    }
    let mut groups: Vec<Stranded> = groups.into_values().collect();
    groups.sort_by_key(|group| Reverse(group.slots));
    groups
}

/// Its Auto Scaling group, tagged or not.
fn group_of<'a>(workload: &'a Workload, host: &Host) -> Option<&'a str> {
    let outsider = || workload.cluster.outsiders.get(&host.instance.ec2_id).map(|outsider| &*outsider.group);
    host.group.map(|group| &*workload.groups[group].group.name).or_else(outsider)
}
