//! A cluster as it is today, in the form that a replay takes: its groups, their instances, and the rules of its tasks.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use super::past::{GroupPast, KindPast, TaskPast};
use super::readings::{Prices, Span};
use super::services::size;
use super::types;
use crate::cluster::model::{Definition, Group, Instance, Resources, Rollout, Service};
use crate::cluster::settings::tags::KEEP;
use crate::replay::simulate::scene::{FirstHost, Job, JobId, Pool};
use crate::room::placement::{Constraint, Lack, Shape};
use crate::room::workload::{GroupId, Host, HostStatus, KindId, Replicas, Role, Workload};

/// A group, with the place among its kinds of each instance that it has now, by EC2 id.
pub type Surveyed<'w> = (GroupPast, BTreeMap<&'w str, usize>);

/// What decides where a service's tasks run and whether they move, with nothing that names a subnet or a deployment.
pub fn rules(workload: &Workload, replicas: &Replicas) -> Job {
    let shape = &workload.shapes[replicas.split.first_shape()];
    let mut definition = Definition { constraints: Vec::new(), ..Definition::clone(&shape.definition) };
    definition.unknown_needs.clear();
    // Dozens of these hold everywhere, and each would be checked on every instance in every pass.
    definition.requires.retain(|need| workload.usable().any(|host| !workload.kinds[host.kind].machine.provides(need)));
    let expression = |constraint: &Rc<Constraint>| match constraint.lack() {
        Lack::Constraint(text) => Some(text.to_string()),
        _ => None,
    };
    let subnets = shape.subnets.iter().filter(|subnets| subnets.is_complete).flat_map(|subnets| &subnets.known);
    let zones = Vec::from_iter(subnets.map(|(_, subnet)| subnet.zone.as_str()));
    let mut all_zones = workload.cluster.groups.iter().flat_map(|group| &group.zones);
    let is_narrow = !zones.is_empty() && all_zones.any(|zone| !zones.contains(&zone.as_str()));
    let in_zones = is_narrow.then(|| format!("attribute:{} in [{}]", Instance::ZONE, zones.join(", ")));
    let real = replicas.service;
    let service = Service {
        distinct_instance: real.distinct_instance,
        constraints: shape.constraints.iter().filter_map(expression).chain(in_zones).collect(),
        rollouts: vec![Rollout { providers: replicas.rollout.providers.clone(), ..Rollout::default() }],
        minimum_percent: real.minimum_percent,
        maximum_percent: real.maximum_percent,
        steady: true,
        grace_seconds: real.grace_seconds,
        spreads_over_zones: real.spreads_over_zones,
        binpack: real.binpack,
        tags: Some(real.tag(KEEP).map(|value| (KEEP.to_owned(), value.to_owned())).into_iter().collect()),
        ..Service::default()
    };
    Job { definition: Arc::new(definition), service: Some(service) }
}

/// The standalone tasks that run now, by size. Each counts from its start, or from the span's if `throughout`.
pub fn standalone(workload: &Workload, span: Span, throughout: bool) -> Vec<TaskPast> {
    let mut starts: BTreeMap<Resources, Vec<u32>> = BTreeMap::new();
    for &(task, shape) in workload.hosts.iter().flat_map(|host| &host.tasks) {
        if task.service().is_none() && workload.roles[shape] != Role::Daemon {
            let minute = if throughout { 0 } else { span.minute(task.created_at) as u32 };
            starts.entry(size(&workload.shapes[shape])).or_default().push(minute);
        }
    }
    let past = |(size, starts): (Resources, Vec<u32>)| {
        let running = (0..span.minutes).map(|minute| starts.iter().filter(|&&start| start <= minute).count() as u32);
        TaskPast::new("", size, super::past::changes(running))
    };
    starts.into_iter().map(past).collect()
}

/// One of the cluster's groups, or with `None` the instances that are in no group. `work` is in the order of the jobs.
/// It has no kind if nothing shows what it launches.
pub fn group<'w>(workload: &'w Workload, id: Option<GroupId>, work: &[&TaskPast], prices: &Prices) -> Surveyed<'w> {
    let is_there = |host: &&Host| host.group == id && !matches!(host.status, HostStatus::Warm | HostStatus::Inactive);
    let hosts: Vec<&Host> = workload.hosts.iter().filter(is_there).collect();
    let real = id.map_or_else(Group::default, |id| workload.groups[id].group.clone());
    let mut past = GroupPast {
        pool: Pool { group: replayed(&real, &hosts), ..Pool::default() },
        kinds: Vec::new(),
        unsure_hours: 0.0,
    };
    let mut kinds = BTreeMap::new();
    for host in hosts {
        let record = host.instance;
        let kind = add_kind(&mut past, workload, host.kind, record, prices.spot.contains(&record.ec2_id));
        kinds.insert(record.ec2_id.as_str(), kind);
        let job = |shape: &Shape| {
            let is_its = |one: &&TaskPast| {
                shape.service.as_deref().map_or(one.name.is_empty() && one.size == size(shape), |name| one.name == name)
            };
            work.iter().position(is_its).map(|at| at as JobId)
        };
        let (zones, zone) = (&mut past.pool.group.zones, record.zone());
        zones.extend((!zones.iter().any(|known| known == zone)).then(|| zone.to_owned()));
        past.pool.hosts.push(FirstHost {
            kind,
            zone: zones.iter().position(|known| known == zone).unwrap_or(0),
            kept: record.has(KEEP)
                || real.member(&record.ec2_id).is_some_and(|member| member.protected && !real.protects_new),
            jobs: host.tasks.iter().filter_map(|&(_, shape)| job(&workload.shapes[shape])).collect(),
        });
    }
    if let Some(id) = id.filter(|_| past.kinds.is_empty()) {
        add_kinds_of_empty(&mut past, workload, id, prices);
    }
    for (kind, record) in past.kinds.iter_mut().zip(&past.pool.kinds) {
        kind.price = types::offer_of(record, &prices.offers).and_then(|offer| types::price(offer, kind.spot));
    }
    (past, kinds)
}

/// The group with its limits in instances, and without what would keep us from scaling it.
fn replayed(real: &Group, hosts: &[&Host]) -> Group {
    let count = hosts.len() as u32;
    let in_instances = |units: u32| match real.weighted {
        true => (f64::from(units) * f64::from(count.max(1)) / f64::from(real.desired.max(1))).round() as u32,
        false => units,
    };
    let (min, max) =
        if real.name.is_empty() { (count, count) } else { (in_instances(real.min), in_instances(real.max)) };
    let mut controls = real.controls.clone().unwrap_or_default();
    controls.provider = controls.provider.or_else(|| hosts.iter().find_map(|host| host.instance.provider.clone()));
    Group {
        name: real.name.clone(),
        tags: real
            .tags
            .get_key_value("aot_eni_limit")
            .map(|(key, value)| (key.clone(), value.clone()))
            .into_iter()
            .collect(),
        min,
        max,
        zones: real.zones.clone(),
        mixed: real.mixed,
        on_demand: real.on_demand,
        suspended: real.suspended.iter().filter(|process| *process == "AZRebalance").cloned().collect(),
        controls: Some(controls),
        ..Group::default()
    }
}

/// Gives its place among the group's kinds.
fn add_kind(past: &mut GroupPast, workload: &Workload, id: KindId, record: &Instance, spot: bool) -> usize {
    let (bare, machine) = (&workload.kinds[id].bare, &workload.kinds[id].machine);
    let shapes = || workload.shapes.iter();
    let matters = |name: &str| {
        [Instance::TYPE, Instance::ARCHITECTURE, Instance::OS_TYPE, Instance::OS_FAMILY].contains(&name)
            || name != Instance::ZONE
                && shapes().flat_map(|shape| &shape.constraints).any(|rule| rule.text.contains(name))
            || shapes().flat_map(|shape| &shape.definition.requires).any(|need| need.0 == name)
    };
    let mut kind = Instance {
        registered: Resources { memory: bare.free.memory.max(1), ..bare.free },
        provider: past.pool.group.controls.as_ref().and_then(|controls| controls.provider.clone()),
        gpu_memory: record.gpu_memory,
        agent_ports: bare.ports.clone(),
        attributes: record.attributes.clone().into_iter().filter(|(name, _)| matters(name)).collect(),
        capabilities: Arc::new(record.capabilities.iter().filter(|name| matters(name)).cloned().collect()),
        ..Instance::default()
    };
    kind.attributes.extend(record.has(Instance::TRUNK).then(|| (Instance::TRUNK.to_owned(), "trunk".to_owned())));
    // Instances of one type register slightly different amounts.
    let is_like = |known: &Instance| {
        known.registered.memory.abs_diff(kind.registered.memory) <= kind.registered.memory / 50
            && (known.registered.cpu, &known.attributes) == (kind.registered.cpu, &kind.attributes)
    };
    let found =
        past.pool.kinds.iter().zip(&past.kinds).position(|(record, known)| known.spot == spot && is_like(record));
    found.unwrap_or_else(|| {
        let (daemons, daemon_interfaces) = (bare.registered.minus(bare.free), machine.interfaces - bare.interfaces);
        past.kinds.push(KindPast { spot, daemons, daemon_interfaces, ..KindPast::default() });
        past.pool.kinds.push(kind);
        past.kinds.len() - 1
    })
}

/// What the group remembers, or else the types that it names at their listed sizes.
fn add_kinds_of_empty(past: &mut GroupPast, workload: &Workload, id: GroupId, prices: &Prices) {
    if let Some(kind) = workload.new_instance(id).expected().next() {
        add_kind(past, workload, kind, &workload.kinds[kind].machine.instance, false);
        return;
    }
    let daemons = workload.shapes.iter().zip(&workload.roles).filter(|(_, role)| **role == Role::Daemon);
    let daemons = daemons.fold(Resources::default(), |sum, (shape, _)| sum.plus(size(shape)));
    let provider = past.pool.group.controls.as_ref().and_then(|controls| controls.provider.clone());
    for offer in prices.offers.iter().filter(|offer| workload.groups[id].group.types.contains(&offer.name)) {
        let like = Instance { provider: provider.clone(), ..Instance::default() };
        past.pool.kinds.push(types::instance_of(offer, &like, types::USUALLY_REGISTERED, daemons));
        past.kinds.push(KindPast { daemons, ..KindPast::default() });
    }
}
