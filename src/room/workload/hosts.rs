//! An instance with its records and tasks: its kind, and what is left on it.

use std::collections::BTreeSet;
use std::sync::Arc;

use index_vec::IndexVec;

use super::roster::Entry;
use super::sorter::KindSorter;
use super::{GroupId, Groups, HostId, HostStatus, KindId, Role, ShapeId};
use crate::cluster::model::{Instance, Status, Task};
use crate::cluster::state::Drain;
use crate::room::placement::{Lack, Machine, Space, interfaces};
use crate::text::{quoted, some_of};

pub struct Host<'a> {
    /// Its newest record.
    pub instance: &'a Arc<Instance>,
    /// An agent that loses its state registers again, and the earlier records linger.
    pub older: Vec<&'a Instance>,
    pub group: Option<GroupId>,
    pub status: HostStatus,
    pub kind: KindId,
    pub space: Space,
    /// Daemons' too.
    pub tasks: Vec<(&'a Task, ShapeId)>,
    /// The daemons that are about to start on it.
    pub starting: Vec<ShapeId>,
    /// The daemons that belong on it and have no room, with what they lack.
    pub crowded_out: Vec<(ShapeId, Lack)>,
    /// Tasks that it counts and that were not listed, most likely because they landed in between.
    pub unseen: u32,
    /// Some record of it holds a task that is not a daemon's, or one that we did not get to see.
    pub busy: bool,
}

pub type Hosts<'a> = IndexVec<HostId, Host<'a>>;

pub fn measure<'a>(
    entries: IndexVec<HostId, Entry<'a>>,
    placed: IndexVec<HostId, Vec<(&'a Task, ShapeId)>>,
    roles: &IndexVec<ShapeId, Role>,
    groups: &Groups,
    sorter: &mut KindSorter,
) -> Hosts<'a> {
    entries.into_iter().zip(placed).map(|(entry, tasks)| Host::new(entry, tasks, roles, groups, sorter)).collect()
}

impl<'a> Host<'a> {
    pub fn is_usable(&self) -> bool {
        self.status == HostStatus::Usable
    }

    /// The mark of the drain, if it is draining because of us.
    pub fn our_drain(&self) -> Option<Drain> {
        if self.instance.status == Status::Draining { Drain::read(self.instance).ok()? } else { None }
    }

    fn new(
        Entry { instance, older, group, status, stopping_interfaces }: Entry<'a>,
        tasks: Vec<(&'a Task, ShapeId)>,
        roles: &IndexVec<ShapeId, Role>,
        groups: &Groups,
        sorter: &mut KindSorter,
    ) -> Self {
        let limit = sorter.interface_limit(instance, group.map(|group| groups[group].settings));
        let interfaces = limit.unwrap_or(interfaces::CAUTIOUS_LIMIT);
        let machine = Machine { instance: instance.clone(), interfaces, remembered: None };

        let mut space = Space::empty(&machine);
        let mut daemons = Vec::new();
        space.groups.reserve(tasks.len());
        for &(task, id) in tasks.iter().filter(|(task, _)| task.instance.as_ref() == Some(&instance.id)) {
            let shape = &sorter.shapes[id];
            space.take(shape, 1);
            if shape.service.is_none() && *task.group != *shape.group {
                space.join(&task.group.as_str().into());
            }
            if roles[id] == Role::Daemon {
                daemons.push(id);
            }
        }
        let unseen = instance.task_count.saturating_sub(space.tasks);
        correct_by_record(&mut space, instance, unseen);
        space.interfaces = space.interfaces.saturating_sub(stopping_interfaces);

        let (bare, due) = sorter.with_daemons(&machine, daemons);
        let (starting, crowded_out) = make_room_for(due, &mut space, &machine, sorter);

        let in_records = older.iter().fold(instance.task_count, |sum, older| sum.saturating_add(older.task_count));
        let has_unlisted = unseen > 0 || in_records as usize > tasks.len();
        let busy = has_unlisted || tasks.iter().any(|&(_, shape)| roles[shape] != Role::Daemon);
        Self {
            instance,
            older,
            group,
            status,
            kind: sorter.sort(machine, bare),
            space,
            tasks,
            starting,
            crowded_out,
            unseen,
            busy,
        }
    }
}

/// The record is read after its tasks, so it knows best. Each task that we missed may hold an interface.
fn correct_by_record(space: &mut Space, instance: &Instance, unseen: u32) {
    (space.free.cpu, space.free.memory) = (instance.free.cpu, instance.free.memory);
    space.free.gpus = space.free.gpus.min(instance.free.gpus);
    space.shared_gpus.clone_from(&instance.shared_gpus);
    space.interfaces = space.interfaces.saturating_sub(unseen);
    space.tasks += unseen;
    space.ports.extend(&instance.ports);
    space.ports.sort_unstable();
    space.ports.dedup();
}

/// A daemon takes its room at once, but is no company for other tasks until it has started. Returns those that fit,
/// and those that do not.
fn make_room_for(
    due: Vec<(ShapeId, Option<Lack>)>,
    space: &mut Space,
    machine: &Machine,
    sorter: &KindSorter,
) -> (Vec<ShapeId>, Vec<(ShapeId, Lack)>) {
    let (mut starting, mut crowded_out) = (Vec::new(), Vec::new());
    if due.is_empty() {
        return (starting, crowded_out);
    }
    let present = space.groups.clone();
    for (daemon, lack) in due {
        let shape = &sorter.shapes[daemon];
        if let Some(lack) = lack.or_else(|| space.short_of(shape)) {
            crowded_out.push((daemon, lack));
        } else if space.fill(shape, machine, 1) == 1 {
            starting.push(daemon);
        }
    }
    space.groups = present;
    (starting, crowded_out)
}

pub fn unknown_types_warning(hosts: &Hosts, groups: &Groups, sorter: &KindSorter) -> Option<String> {
    let mut types = BTreeSet::new();
    for host in hosts.iter().filter(|host| host.is_usable()) {
        if sorter.interface_limit(host.instance, host.group.map(|group| groups[group].settings)).is_none() {
            types.insert(quoted(host.instance.attribute(Instance::TYPE).unwrap_or("unnamed")));
        }
    }
    if types.is_empty() {
        return None;
    }
    Some(format!(
        "instance type {} is not known, so it is taken to hold {} awsvpc task; set the tag aot_eni_limit on its group",
        some_of(&Vec::from_iter(types), 5),
        interfaces::CAUTIOUS_LIMIT,
    ))
}
