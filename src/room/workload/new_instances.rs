//! The instance that each group would launch.

use std::sync::Arc;

use jiff::Timestamp;
use rustc_hash::FxHashSet;

use super::hosts::Hosts;
use super::shown;
use super::sorter::KindSorter;
use super::{GroupId, Groups, HostId, KindId, Kinds, ShapeId, TaggedGroup};
use crate::cluster::Cluster;
use crate::cluster::model::Instance;
use crate::cluster::state::Remembered;
use crate::room::placement::{Lack, Machine, Verdict, interfaces};

/// What a group would launch.
pub struct NewInstance {
    pub name: String,
    /// `None` where no group is tagged.
    pub group: Option<GroupId>,
    /// The kind to expect in each of the group's zones: like its newest host, and in a mixed group as small as any.
    /// Empty if the new instance is not known.
    pub zones: Vec<(String, KindId)>,
    /// The host that it is modelled on. None if it is remembered or not known.
    pub source: Option<HostId>,
    /// What else the group has shown, and so may launch. The smallest comes first.
    pub others: Vec<OtherKind>,
    /// An instance of the group's launch template has been seen, for all that can be told.
    pub has_seen_template: bool,
}

pub struct OtherKind {
    /// For each of the zones.
    pub kinds: Vec<KindId>,
    /// The group is known to launch it again and again.
    pub is_usual: bool,
}

impl NewInstance {
    pub fn expected(&self) -> impl Iterator<Item = KindId> {
        self.zones.iter().map(|&(_, kind)| kind)
    }

    /// Every kind that it may turn out to be.
    pub fn kinds(&self) -> impl Iterator<Item = KindId> {
        self.expected().chain(self.others.iter().flat_map(|other| &other.kinds).copied())
    }

    /// The same, in one zone.
    pub fn kinds_in(&self, zone: &str) -> impl Iterator<Item = KindId> {
        let place = self.zones.iter().position(|(name, _)| name == zone).into_iter();
        place.flat_map(|at| self.others.iter().map(move |other| other.kinds[at]).chain([self.zones[at].1]))
    }

    fn unknown(name: String, group: Option<GroupId>) -> Self {
        Self { name, group, zones: Vec::new(), source: None, others: Vec::new(), has_seen_template: true }
    }
}

pub fn find(cluster: &Cluster, groups: &Groups, hosts: &Hosts, sorter: &mut KindSorter) -> Vec<NewInstance> {
    if groups.is_empty() {
        return of_each_kind(cluster, hosts, sorter);
    }
    groups.iter_enumerated().map(|(id, tagged)| of_group(id, tagged, hosts, cluster.taken_at, sorter)).collect()
}

/// Why no new instance can run the shape. `None` if one might, or if none is known.
pub fn unrunnable(new_instances: &[NewInstance], kinds: &Kinds, shape: ShapeId) -> Option<Lack> {
    let new_kinds = || new_instances.iter().flat_map(NewInstance::kinds);
    if new_kinds().any(|kind| kinds.may_start(kind, shape)) {
        return None;
    }
    let lacks = new_kinds().filter_map(|kind| match kinds.verdict(kind, shape) {
        Verdict::No(lack) | Verdict::BesideOthers(lack) => Some(lack),
        Verdict::Yes | Verdict::Unsure(_) => None,
    });
    lacks.min()
}

fn of_group(id: GroupId, tagged: &TaggedGroup, hosts: &Hosts, now: Timestamp, sorter: &mut KindSorter) -> NewInstance {
    let group = tagged.group;
    let unknown = NewInstance::unknown(group.name.clone(), Some(id));
    let samples = shown::samples(id, group, hosts);
    let newest = samples.first().map(|host| &**host.instance);
    let remembered = tagged.state.remembered.as_ref().filter(|remembered| remembered.template == group.template);
    let (model, has_seen_template) = match (newest, remembered) {
        // Once the newest instance is removed, going back to an older one would undo what it taught us.
        (Some(older), Some(newest)) if newest.instance.registered_at > older.registered_at => {
            (&newest.applied_to(older), true)
        }
        (Some(newest), _) => {
            (newest, group.member(&newest.ec2_id).is_none_or(|member| !group.launched_from_other_template(member)))
        }
        (None, Some(remembered)) => (&remembered.instance, true),
        (None, None) => return unknown,
    };

    let mut models: Vec<(Instance, bool)> = Vec::new();
    let shown = shown::kinds(group, &samples, sorter);
    if shown.len() > 1 || newest.is_some_and(|newest| !std::ptr::eq(newest, model)) {
        models.extend(shown.into_iter().map(|kind| (kind.record.clone(), kind.is_usual)));
    }
    if group.mixed
        && let Some(remembered) = remembered
    {
        let types = remembered.types.iter().filter(|known| group.may_launch(&known.name));
        models.extend(types.map(|known| (known.applied_to(model), true)));
    }
    models.sort_by_key(|(model, _)| (model.registered.gpus, model.registered.cpu, model.registered.memory));

    let limit = |sorter: &KindSorter, instance: &Instance| {
        sorter.interface_limit(instance, Some(tagged.settings)).unwrap_or(interfaces::CAUTIOUS_LIMIT)
    };
    let (mut least, mut interfaces) = (model.clone(), limit(sorter, model));
    if group.mixed {
        for host in &samples {
            least.registered = least.registered.zip(host.instance.registered, u32::min);
            interfaces = interfaces.min(limit(sorter, host.instance));
        }
    }
    let own_zone = [model.zone().to_owned()];
    let zones = if group.zones.is_empty() { &own_zone[..] } else { &group.zones };
    let only_remembered = if newest.is_none() { remembered } else { None };
    let members = || hosts.iter().filter(|host| shown::is_sample(host, id)).map(|host| &**host.instance);
    let in_each_zone = |model: &Instance, interfaces, sorter: &mut KindSorter| -> Vec<KindId> {
        let placed = zones.iter().map(|zone| in_zone(model, zone, members()));
        placed.map(|instance| launch(instance, interfaces, only_remembered, now, sorter)).collect()
    };
    let expected = in_each_zone(&least, interfaces, sorter);
    let mut others: Vec<OtherKind> = Vec::new();
    for (model, is_usual) in models {
        let kinds = in_each_zone(&model, limit(sorter, &model), sorter);
        match others.iter_mut().find(|other| other.kinds == kinds) {
            Some(twin) => twin.is_usual = true,
            None if kinds != expected => others.push(OtherKind { kinds, is_usual }),
            None => {}
        }
    }
    let source = hosts.position(|host| shown::is_sample(host, id));
    NewInstance { zones: zones.iter().cloned().zip(expected).collect(), source, others, has_seen_template, ..unknown }
}

/// It gets the subnet that the group's other instances have there.
fn in_zone<'a>(model: &Instance, zone: &str, mut members: impl Iterator<Item = &'a Instance>) -> Instance {
    let mut instance = model.clone();
    instance.attributes.insert(Instance::ZONE.to_owned(), zone.to_owned());
    instance.attributes.remove(Instance::SUBNET);
    let neighbour = members.find(|member| member.attribute(Instance::ZONE) == Some(zone));
    let subnet = neighbour.and_then(|neighbour| neighbour.attribute(Instance::SUBNET));
    instance.attributes.extend(subnet.map(|subnet| (Instance::SUBNET.to_owned(), subnet.to_owned())));
    instance
}

/// Where no group is tagged, every kind of instance stands for a new one.
fn of_each_kind(cluster: &Cluster, hosts: &Hosts, sorter: &mut KindSorter) -> Vec<NewInstance> {
    let (mut host_kinds, mut new_kinds) = (FxHashSet::default(), FxHashSet::default());
    let mut new_instances = Vec::new();
    for (id, host) in hosts.iter_enumerated() {
        if !host_kinds.insert(host.kind) {
            continue;
        }
        let instance: &Instance = host.instance;
        let interfaces = sorter.interface_limit(instance, None).unwrap_or(interfaces::CAUTIOUS_LIMIT);
        let kind = launch(instance.clone(), interfaces, None, cluster.taken_at, sorter);
        if new_kinds.insert(kind) {
            let group = cluster.outsiders.get(&instance.ec2_id).map(|outsider| outsider.group.as_str());
            let name = group.or(instance.attribute(Instance::TYPE)).unwrap_or(&instance.ec2_id).to_owned();
            let zone = instance.zone().to_owned();
            new_instances.push(NewInstance {
                zones: vec![(zone, kind)],
                source: Some(id),
                ..NewInstance::unknown(name, None)
            });
        }
    }
    new_instances
}

/// The kind of a machine that is like `model`, but new.
fn launch(
    model: Instance,
    interfaces: u32,
    remembered: Option<&Remembered>,
    now: Timestamp,
    sorter: &mut KindSorter,
) -> KindId {
    let instance = Instance { ec2_id: "i-new".to_owned(), registered_at: now, ..model };
    let remembered = remembered.map(|remembered| remembered.lacks.clone());
    let machine = Machine { instance: Arc::new(instance), interfaces, remembered };
    let (bare, _) = sorter.with_daemons(&machine, Vec::new());
    sorter.sort(machine, bare)
}
