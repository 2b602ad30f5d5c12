//! Tasks and task definitions, reduced to what decides placement.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Port;
use super::defaults::is_default;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub id: String,
    /// `family:revision`.
    pub definition: String,
    /// `service:NAME`, or `family:NAME` unless RunTask named another.
    pub group: String,
    /// The id of its container instance, once it has one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub instance: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub launch: LaunchType,
    #[serde(default, skip_serializing_if = "is_default")]
    pub provider: Option<String>,
    /// For a service's task, its deployment or task set.
    #[serde(default, skip_serializing_if = "is_default")]
    pub started_by: Option<String>,
    pub created_at: Timestamp,
    /// When it began to run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Timestamp>,
    /// Whether its containers' health checks pass. `None` without any, and until they have a result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub health: Option<bool>,
    /// ECS wants it stopped. It may still be running, for hours.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ending: bool,
    /// Set once it has stopped for good.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stopped_at: Option<Timestamp>,
    /// As the task shows them, overrides applied. What is absent comes from the definition.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sizes: Sizes,
    /// Where its network interface is, if it has one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub subnet: Option<Box<Subnet>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subnet {
    pub id: String,
    pub zone: String,
}

impl Task {
    pub fn service(&self) -> Option<&str> {
        self.group.strip_prefix("service:")
    }

    pub fn family(&self) -> &str {
        family_of(&self.definition)
    }

    pub fn needed_definition(&self) -> Option<&str> {
        (self.launch == LaunchType::Ec2).then_some(&self.definition)
    }
}

/// The family of `family` or `family:revision`.
pub fn family_of(definition: &str) -> &str {
    definition.split_once(':').map_or(definition, |(family, _)| family)
}

/// Where a task or service runs. Whatever does not say otherwise is taken to need our instances.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LaunchType {
    #[default]
    Ec2,
    Fargate,
    External,
    ManagedInstances,
}

/// A size of 0 is stored as absent, since ECS uses both for "not set".
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Sizes {
    #[serde(skip_serializing_if = "is_default")]
    pub cpu: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub memory: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub containers: Vec<ContainerSize>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct ContainerSize {
    pub name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub cpu: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub memory: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub memory_reservation: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub gpus: Option<Gpus>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Gpus {
    Count(u32),
    /// Every GPU of the instance.
    All,
    /// The slice of a GPU that some instance types have, in thousandths.
    Fraction(u32),
    /// MiB on one GPU that it shares with other tasks.
    Share(u32),
}

impl Gpus {
    pub const NONE: Self = Self::Count(0);

    /// What two containers of a task need together. ECS allows no mix, so one is taken to need the most.
    pub fn plus(self, other: Self) -> Self {
        match (self, other) {
            (Self::NONE, only) | (only, Self::NONE) => only,
            (Self::Count(a), Self::Count(b)) => Self::Count(a.saturating_add(b)),
            (Self::Fraction(a), Self::Fraction(b)) => Self::Fraction(a.saturating_add(b)),
            (Self::Share(a), Self::Share(b)) => Self::Share(a.saturating_add(b)),
            _ => Self::All,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    /// `family:revision`.
    pub name: String,
    pub sizes: Sizes,
    /// The network mode is `awsvpc`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub interface: bool,
    /// Static host ports.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ports: Vec<Port>,
    /// `memberOf` expressions.
    #[serde(default, skip_serializing_if = "is_default")]
    pub constraints: Vec<String>,
    /// Attributes that an instance must have, each perhaps with a value.
    #[serde(default, skip_serializing_if = "is_default")]
    pub requires: Vec<(String, Option<String>)>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub architecture: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub os_family: Option<String>,
    /// Needs that we cannot count, such as Neuron devices, by the name that ECS gives them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unknown_needs: Vec<String>,
    /// The longest `stopTimeout` that one of its containers sets.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stop_seconds: Option<u32>,
    /// An essential container has a health check.
    #[serde(default, skip_serializing_if = "is_default")]
    pub health_check: bool,
    /// The volumes in which its tasks keep data on their instance, by name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub local_volumes: Vec<String>,
}

impl Definition {
    pub fn is_windows(&self) -> bool {
        self.os_family.as_ref().is_some_and(|family| family.starts_with("WINDOWS"))
    }

    /// Whether its tasks can use more than they reserve: of CPU, and of memory. On Linux a container's CPU is a share.
    /// On Windows it is a limit, and only the containers' sizes are enforced.
    pub fn can_exceed(&self) -> [bool; 2] {
        let Sizes { cpu, memory, containers } = &self.sizes;
        if self.is_windows() {
            let lacks =
                |limit: fn(&ContainerSize) -> Option<u32>| containers.iter().any(|one| limit(one).unwrap_or(0) == 0);
            return [lacks(|one| one.cpu), lacks(|one| one.memory)];
        }
        let is_soft = |one: &ContainerSize| one.memory.is_none_or(|hard| one.memory_reservation.unwrap_or(hard) < hard);
        [cpu.is_none(), memory.is_none() && containers.iter().any(is_soft)]
    }
}
