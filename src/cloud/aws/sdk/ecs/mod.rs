//! ECS's answers, as our records. Environments, commands and secrets stop here.

mod service;
mod volumes;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

use aws_sdk_ecs::types as sdk;
use jiff::Timestamp;

use super::fault::unreadable;
use super::{count, text, timestamp};
use crate::cloud::aws::{Answer, Provider};
use crate::cluster::model::*;
use crate::cluster::settings::size;
use service::launch;
pub use service::service;

/// The sets of capabilities that instances still in memory share.
#[derive(Default)]
pub struct Capabilities(Vec<Weak<BTreeSet<String>>>);

impl Capabilities {
    /// A fleet has one set for each machine image. Past this many, searching costs more than sharing saves.
    const MOST: usize = 64;

    fn share(&mut self, set: BTreeSet<String>) -> Arc<BTreeSet<String>> {
        self.0.retain(|known| known.strong_count() > 0);
        self.0.iter().filter_map(Weak::upgrade).find(|known| **known == set).unwrap_or_else(|| {
            let set = Arc::new(set);
            self.0.truncate(Self::MOST - 1);
            self.0.push(Arc::downgrade(&set));
            set
        })
    }
}

/// `None` for a record that was deregistered since it was listed.
pub fn instance(mut record: sdk::ContainerInstance, shared: &mut Capabilities) -> Option<Instance> {
    let status = match record.status() {
        Some("ACTIVE") => Status::Active,
        Some("DRAINING") => Status::Draining,
        Some("INACTIVE") => return None,
        _ => Status::Other,
    };
    let (mut attributes, mut capabilities) = (BTreeMap::new(), Vec::new());
    for attribute in record.attributes.take().unwrap_or_default() {
        match attribute.value {
            Some(value) => drop(attributes.insert(attribute.name, value)),
            None => capabilities.push(attribute.name),
        }
    }
    let registered = resources(record.registered_resources(), 0);
    // Where free GPUs are not listed, the tasks' own needs are all there is to go by.
    let mut free = resources(record.remaining_resources(), registered.gpus).zip(registered, u32::min);
    let gpus = record.gpu_devices();
    let in_mode = |mode: sdk::GpuSharingMode| gpus.iter().filter(move |gpu| gpu.sharing_mode() == Some(&mode));
    if !gpus.is_empty() {
        free.gpus = free.gpus.min(in_mode(sdk::GpuSharingMode::Idle).count() as u32);
    }
    let health = record.health_status().and_then(|health| health.overall_status());
    let id = short_name(record.container_instance_arn()?).to_owned();
    Some(Instance {
        ec2_id: record.ec2_instance_id().unwrap_or(&id).to_owned(),
        id,
        status,
        connected: record.agent_connected,
        version: record.version,
        registered_at: timestamp(record.registered_at()),
        agent_version: record.version_info().and_then(|info| info.agent_version.clone()),
        provider: record.capacity_provider_name.clone().filter(|name| !name.is_empty()),
        registered,
        free,
        gpu_memory: gpus.iter().map(|gpu| gpu.total_memory_in_mib.map_or(0, count)).min().unwrap_or(0),
        shared_gpus: in_mode(sdk::GpuSharingMode::NvidiaMps)
            .map(|gpu| gpu.remaining_memory_in_mib.map_or(0, count))
            .collect(),
        impaired: health == Some(&sdk::InstanceHealthCheckState::Impaired),
        pending_count: count(record.pending_tasks_count),
        agent_ports: ports(record.registered_resources()),
        ports: ports(record.remaining_resources()),
        task_count: count(record.running_tasks_count) + count(record.pending_tasks_count),
        attributes,
        capabilities: shared.share(capabilities.into_iter().collect()),
    })
}

fn resource<'a>(list: &'a [sdk::Resource], name: &str) -> Option<&'a sdk::Resource> {
    list.iter().find(|resource| resource.name() == Some(name))
}

fn resources(list: &[sdk::Resource], gpus_if_unlisted: u32) -> Resources {
    let amount = |name| resource(list, name).map_or(0, |resource| count(resource.integer_value));
    let gpus = resource(list, "GPU").map_or(gpus_if_unlisted, |resource| resource.string_set_value().len() as u32);
    Resources { cpu: amount("CPU"), memory: amount("MEMORY"), gpus }
}

fn ports(list: &[sdk::Resource]) -> Vec<Port> {
    let of = |name, protocol| {
        let numbers = resource(list, name).map(sdk::Resource::string_set_value).unwrap_or_default();
        numbers.iter().filter_map(move |number| Some(Port(number.parse().ok()?, protocol)))
    };
    of("PORTS", Protocol::Tcp).chain(of("PORTS_UDP", Protocol::Udp)).collect()
}

pub fn task(task: &sdk::Task) -> Answer<Task> {
    let definition = short_name(task.task_definition_arn().ok_or_else(|| unreadable("a task without a definition"))?);
    let overrides = task.overrides();
    let mut containers = task.containers().iter().map(container).collect::<Answer<Vec<_>>>()?;
    for change in overrides.map(|overrides| overrides.container_overrides()).unwrap_or_default() {
        let name = text(change.name());
        let shown = containers.iter().position(|container| container.name == name);
        let shown = shown.map(|at| containers.remove(at)).unwrap_or_default();
        containers.push(ContainerSize {
            name,
            cpu: positive(change.cpu).or(shown.cpu),
            memory: positive(change.memory).or(shown.memory),
            memory_reservation: positive(change.memory_reservation).or(shown.memory_reservation),
            gpus: gpus(change.resource_requirements())?.or(shown.gpus),
        });
    }
    // ECS lists containers in any order, and tasks of one size must compare equal.
    containers.sort_by(|a, b| a.name.cmp(&b.name));
    containers.shrink_to_fit();
    let has_stopped = matches!(task.last_status(), Some("STOPPED" | "DELETED"));
    Ok(Task {
        id: short_name(task.task_arn().unwrap_or_default()).to_owned(),
        definition: definition.to_owned(),
        group: task.group.clone().unwrap_or_else(|| format!("family:{}", family_of(definition))),
        instance: task.container_instance_arn().map(|arn| short_name(arn).to_owned()).filter(|id| !id.is_empty()),
        launch: launch(task.launch_type(), task.capacity_provider_name()),
        provider: task.capacity_provider_name.clone().filter(|name| !name.is_empty()),
        started_by: task.started_by.clone(),
        created_at: timestamp(task.created_at()),
        started_at: task.started_at().map(|at| timestamp(Some(at))),
        health: match task.health_status() {
            Some(sdk::HealthStatus::Healthy) => Some(true),
            Some(sdk::HealthStatus::Unhealthy) => Some(false),
            _ => None,
        },
        ending: has_stopped || task.desired_status() == Some("STOPPED"),
        stopped_at: has_stopped.then(|| stop_time(task)),
        sizes: Sizes {
            cpu: amount(overrides.and_then(|overrides| overrides.cpu()), size::cpu)?.or(amount(task.cpu(), size::cpu)?),
            memory: amount(overrides.and_then(|overrides| overrides.memory()), size::memory)?
                .or(amount(task.memory(), size::memory)?),
            containers,
        },
        subnet: subnet(task).map(Box::new),
    })
}

fn subnet(task: &sdk::Task) -> Option<Subnet> {
    let mut details = task.attachments().iter().flat_map(|attachment| attachment.details());
    let id = details.find(|detail| detail.name() == Some("subnetId"))?.value()?;
    Some(Subnet { id: id.to_owned(), zone: task.availability_zone()?.to_owned() })
}

fn stop_time(task: &sdk::Task) -> Timestamp {
    timestamp(task.stopped_at().or(task.execution_stopped_at()).or(task.stopping_at()).or(task.created_at()))
}

fn container(container: &sdk::Container) -> Answer<ContainerSize> {
    Ok(ContainerSize {
        name: text(container.name()),
        cpu: amount(container.cpu(), size::cpu)?,
        memory: amount(container.memory(), size::memory)?,
        memory_reservation: amount(container.memory_reservation(), size::memory)?,
        // The ids in `gpuIds` may be shared ones, so only the definition or an override says what is reserved.
        gpus: None,
    })
}

fn amount(text: Option<&str>, parse: fn(&str) -> Result<u32, String>) -> Answer<Option<u32>> {
    let amount = text.filter(|text| !text.is_empty()).map(parse).transpose();
    Ok(amount.map_err(|_| unreadable("a size in an unknown form"))?.filter(|&amount| amount > 0))
}

fn positive(value: Option<i32>) -> Option<u32> {
    value.map(count).filter(|&value| value > 0)
}

fn gpus(requirements: &[sdk::ResourceRequirement]) -> Answer<Option<Gpus>> {
    let Some(need) = requirements.iter().find(|need| need.r#type == sdk::ResourceType::Gpu) else { return Ok(None) };
    if let Some(memory) = gpu_share(need) {
        return Ok(Some(Gpus::Share(memory)));
    }
    match need.value.trim() {
        // A way of sharing that we do not know. `definition` notes it as a need that cannot be counted.
        "" => Ok(Some(Gpus::Count(1))),
        all if all.eq_ignore_ascii_case("ALL") => Ok(Some(Gpus::All)),
        number => match number.parse::<f64>() {
            Ok(part) if part > 0.0 && part < 1.0 => Ok(Some(Gpus::Fraction((1000.0 * part).ceil() as u32))),
            Ok(number) => Ok(Some(Gpus::Count(number.ceil() as u32))),
            Err(_) => Err(unreadable("a GPU count in an unknown form")),
        },
    }
}

fn gpu_share(need: &sdk::ResourceRequirement) -> Option<u32> {
    positive(Some(need.sharing_strategy()?.as_nvidia_mps().ok()?.memory))
}

/// Its name, if it is a need that we cannot count.
fn unknown_need(need: &sdk::ResourceRequirement) -> Option<String> {
    match need.r#type {
        sdk::ResourceType::Gpu if gpu_share(need).is_some() || !need.value.trim().is_empty() => None,
        sdk::ResourceType::Gpu => Some("GPU sharing strategy".to_owned()),
        _ => Some(need.r#type.to_string()),
    }
}

pub fn definition(definition: &sdk::TaskDefinition) -> Answer<Definition> {
    let containers = definition.container_definitions();
    let size = |container: &sdk::ContainerDefinition| {
        Ok(ContainerSize {
            name: text(container.name()),
            cpu: positive(Some(container.cpu)),
            memory: positive(container.memory),
            memory_reservation: positive(container.memory_reservation),
            gpus: gpus(container.resource_requirements())?,
        })
    };
    let mode = definition.network_mode().map_or("bridge", |mode| mode.as_str());
    let mappings = containers.iter().flat_map(|container| container.port_mappings());
    let ports: BTreeSet<Port> = mappings.filter_map(|mapping| static_port(mode, mapping)).collect();
    let needs = containers.iter().flat_map(|container| container.resource_requirements());
    let needs = needs.filter_map(unknown_need);
    let new_mode = !matches!(mode, "bridge" | "host" | "awsvpc" | "none" | "default" | "<default>");
    let platform = definition.runtime_platform();
    Ok(Definition {
        name: match definition.task_definition_arn() {
            Some(arn) => short_name(arn).to_owned(),
            None => format!("{}:{}", text(definition.family()), definition.revision),
        },
        sizes: Sizes {
            cpu: amount(definition.cpu(), size::cpu)?,
            memory: amount(definition.memory(), size::memory)?,
            containers: containers.iter().map(size).collect::<Answer<_>>()?,
        },
        interface: mode == "awsvpc",
        ports: ports.into_iter().collect(),
        constraints: definition.placement_constraints().iter().map(|rule| text(rule.expression())).collect(),
        requires: definition.requires_attributes().iter().map(|need| (need.name.clone(), need.value.clone())).collect(),
        architecture: platform.and_then(|platform| platform.cpu_architecture()).map(ToString::to_string),
        os_family: platform.and_then(|platform| platform.operating_system_family()).map(ToString::to_string),
        unknown_needs: needs.chain(new_mode.then(|| format!("network mode {mode}"))).collect(),
        stop_seconds: containers.iter().filter_map(|container| positive(container.stop_timeout)).max(),
        health_check: containers.iter().any(|each| each.essential != Some(false) && each.health_check.is_some()),
        local_volumes: volumes::with_local_data(definition),
    })
}

fn static_port(mode: &str, mapping: &sdk::PortMapping) -> Option<Port> {
    let number = match mode {
        "awsvpc" | "none" => None,
        "host" => mapping.container_port,
        _ => mapping.host_port,
    };
    let udp = mapping.protocol() == Some(&sdk::TransportProtocol::Udp);
    Some(Port(positive(number)?.try_into().ok()?, if udp { Protocol::Udp } else { Protocol::Tcp }))
}

pub fn provider(provider: &sdk::CapacityProvider) -> Option<Provider> {
    let backing = provider.auto_scaling_group_provider()?;
    let group = backing.auto_scaling_group_arn();
    let managed = backing.managed_scaling().and_then(|scaling| scaling.status());
    (provider.status() != Some(&sdk::CapacityProviderStatus::Inactive)).then(|| Provider {
        name: text(provider.name()),
        // A group's name may itself hold slashes.
        group: group.split_once(":autoScalingGroupName/").map_or(group, |(_, name)| name).to_owned(),
        target: backing.managed_scaling().and_then(|scaling| scaling.target_capacity()).map_or(100, count),
        managed_scaling: managed.is_some_and(|status| *status != sdk::ManagedScalingStatus::Disabled),
        never_unprotects: backing.managed_termination_protection()
            == Some(&sdk::ManagedTerminationProtection::Disabled),
    })
}

/// Its name, if ECS manages its instances itself.
pub fn managed_provider(provider: &sdk::CapacityProvider) -> Option<String> {
    (provider.r#type() == Some(&sdk::CapacityProviderType::ManagedInstances)).then(|| text(provider.name()))
}
