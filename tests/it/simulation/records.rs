//! The account's data as the product's records, as the SDK layer would read them off the wire.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use ecs_headroom::testing::aws::{self, FaultKind};
use ecs_headroom::testing::model;

use crate::fakes::standin::*;

pub fn page<T, U>(page: Page<T>, convert: impl FnMut(T) -> Option<U>) -> aws::Page<U> {
    aws::Page { items: page.items.into_iter().filter_map(convert).collect(), next: page.next }
}

pub fn short(arn: String) -> Option<String> {
    Some(name_in(&arn).to_owned())
}

pub fn fault(refusal: Refusal) -> aws::Fault {
    let kind = match refusal {
        Refusal::Throttled => FaultKind::Throttled,
        Refusal::ServerError => FaultKind::Transient,
        Refusal::ClusterNotFound => FaultKind::UnknownCluster,
        Refusal::DefinitionNotFound => FaultKind::UnknownDefinition,
        _ => FaultKind::Refused,
    };
    aws::Fault::new(kind, format!("{refusal:?}"))
}

pub fn group(group: &Group) -> model::Group {
    let ours = group.tags.iter().filter(|(key, _)| key.starts_with("aot_") || *key == "cluster_name");
    let tags: BTreeMap<_, _> = ours.map(|(key, tag)| (key.clone(), tag.value.clone())).collect();
    let member = |member: &Member| model::Member {
        id: member.ec2_id.clone(),
        zone: member.zone.clone(),
        lifecycle: model::Lifecycle(member.state.into()),
        protected: member.protected,
        template: format!("lt-{}:{}", group.name, member.template_version),
    };
    model::Group {
        name: group.name.clone(),
        other_tags: group.tags.len() - tags.len(),
        tags,
        min: group.min,
        max: group.max,
        desired: group.desired,
        zones: group.zones.clone(),
        members: group.members.iter().map(member).collect(),
        template: format!("lt-{}:{}", group.name, group.template_version),
        max_lifetime_seconds: Some(group.lifetime_seconds).filter(|&seconds| seconds > 0),
        on_demand: group.on_demand_base.map(|base| model::OnDemand { base, percent: 0 }),
        mixed: !group.overrides.is_empty(),
        types: group.overrides.iter().map(|(name, _)| (*name).to_owned()).collect(),
        suspended: group.suspended.iter().map(|&process| process.into()).collect(),
        protects_new: group.protects_new_instances,
        ..model::Group::default()
    }
}

pub fn outsider(group: &str, member: &Member) -> Option<(String, model::Outsider)> {
    let outsider = model::Outsider { group: group.into(), lifecycle: model::Lifecycle(member.state.into()) };
    Some((member.ec2_id.clone(), outsider))
}

pub fn activity(activity: &Activity) -> Option<model::Activity> {
    let (at, message) = (activity.started_at, activity.message.clone().unwrap_or_default());
    let launch = match activity.status {
        "Successful" => Some(Ok(())),
        "Failed" => Some(Err(model::LaunchFailure { at, message })),
        _ => None,
    };
    Some(model::Activity { at, in_progress: activity.is_in_progress(), change: None, launch })
}

pub fn provider(provider: &Provider) -> Option<aws::Provider> {
    let group = name_in(provider.group.as_ref()?).into();
    Some(aws::Provider {
        name: provider.name.clone(),
        group,
        managed_scaling: provider.managed_scaling,
        target: 100,
        never_unprotects: false,
    })
}

fn port((protocol, number): (Protocol, u16)) -> model::Port {
    model::Port(number, if protocol == Protocol::Udp { model::Protocol::Udp } else { model::Protocol::Tcp })
}

pub fn instance(InstanceView { instance, load }: InstanceView) -> model::Instance {
    static SHARED: LazyLock<Arc<BTreeSet<String>>> = LazyLock::new(|| Arc::new(web().requires.into_iter().collect()));
    let registered =
        model::Resources { cpu: instance.host.cpu, memory: instance.host.memory, gpus: instance.host.gpus };
    let agent_ports = Instance::AGENT_PORTS.map(|number| port((Protocol::Tcp, number)));
    model::Instance {
        id: name_in(&instance.arn).into(),
        ec2_id: instance.ec2_id.clone(),
        status: if instance.status == "ACTIVE" { model::Status::Active } else { model::Status::Draining },
        connected: instance.connected,
        version: instance.version as i64,
        registered_at: instance.registered_at,
        agent_version: None,
        provider: instance.provider.clone(),
        registered,
        free: registered.minus(model::Resources { cpu: load.cpu, memory: load.memory, gpus: load.gpus }),
        agent_ports: agent_ports.into(),
        ports: agent_ports.into_iter().chain(load.ports.into_iter().map(port)).collect(),
        task_count: load.running + load.pending,
        attributes: instance.attributes().filter_map(|(name, value)| Some((name.into(), value?.into()))).collect(),
        capabilities: SHARED.clone(),
        impaired: instance.impaired,
        pending_count: load.pending,
        ..model::Instance::default()
    }
}

fn revision(definition: &Definition) -> String {
    format!("{}:{}", definition.family, definition.revision)
}

fn sizes(definition: &Definition) -> model::Sizes {
    let gpus = Some(definition.reserved_gpus(0)).filter(|&count| count > 0).map(model::Gpus::Count);
    let container = model::ContainerSize { name: "c0".into(), gpus, ..model::ContainerSize::default() };
    model::Sizes { cpu: definition.cpu, memory: definition.memory, containers: vec![container] }
}

pub fn task(task: &Task) -> model::Task {
    model::Task {
        id: name_in(&task.arn).into(),
        definition: revision(&task.definition),
        group: task.group.clone(),
        instance: task.instance.map(hex_id),
        launch: model::LaunchType::Ec2,
        provider: task.provider.clone(),
        started_by: task.started_by.clone(),
        created_at: task.created_at,
        started_at: (task.instance.is_some() && task.last_status != "PENDING").then_some(task.created_at),
        health: (task.definition.health_check && task.health == "HEALTHY").then_some(true),
        ending: !task.is_wanted(),
        stopped_at: task.stopped_at,
        sizes: sizes(&task.definition),
        subnet: None,
    }
}

pub fn has_local_volume(definition: &Definition) -> bool {
    matches!(definition.volume, Some(Volume::Docker("shared") | Volume::HostPath(_)))
}

pub fn definition(definition: &Definition) -> model::Definition {
    model::Definition {
        name: revision(definition),
        sizes: sizes(definition),
        interface: definition.takes_interface(),
        ports: definition.static_ports().map(port).collect(),
        constraints: definition.rules.iter().map(Rule::to_string).collect(),
        requires: definition.requires.iter().map(|name| (name.clone(), None)).collect(),
        stop_seconds: definition.containers.iter().filter_map(|container| container.stop_timeout).max(),
        health_check: definition.health_check,
        local_volumes: Vec::from_iter(has_local_volume(definition).then(|| "data".to_owned())),
        ..model::Definition::default()
    }
}

pub fn service(ServiceView { service, tallies }: ServiceView) -> model::Service {
    let share =
        |share: &Share| model::ProviderShare { name: share.provider.clone(), base: share.base, weight: share.weight };
    let rollout = model::Rollout {
        definition: revision(&service.sets[0].definition),
        desired: service.desired,
        providers: service.strategy.iter().map(share).collect(),
        failed: service.sets[0].failed,
        ..model::Rollout::default()
    };
    model::Service {
        name: service.name.clone(),
        daemon: service.daemon,
        distinct_instance: service.distinct,
        constraints: service.rules.iter().map(Rule::to_string).collect(),
        rollouts: vec![rollout],
        rolling: service.sets.len() > 1 && tallies[0].running + tallies[0].pending < service.desired,
        replaced: service.sets[1..].iter().map(Set::name).collect(),
        external: service.controller != "ECS",
        side_by_side: false,
        minimum_percent: Some(service.minimum_percent),
        maximum_percent: Some(service.maximum_percent),
        running: tallies.iter().map(|tally| tally.running).sum(),
        steady: service.sets.len() == 1 && !service.sets[0].failed,
        grace_seconds: service.grace_seconds,
        load_balanced: service.load_balanced,
        spreads_over_zones: service.placement.is_empty()
            || service.placement.iter().any(|step| step.1.ends_with("zone")),
        binpack: service.placement.contains(&("binpack", "memory")).then_some(model::Binpack::Memory),
        deployment: None,
        event: None,
        tags: Some(service.tags.clone()),
    }
}
