//! A container instance: one record of an EC2 instance in ECS.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::defaults::is_default;

/// On one instance. The agent's own ports are among them.
pub const MOST_STATIC_PORTS: usize = 100;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Instance {
    /// The last part of the container instance's ARN.
    pub id: String,
    pub ec2_id: String,
    pub status: Status,
    pub connected: bool,
    /// ECS's health check of it fails.
    #[serde(default, skip_serializing_if = "is_default")]
    pub impaired: bool,
    /// Rises with each change, so it tells a stale read from a fresh one.
    pub version: i64,
    pub registered_at: Timestamp,
    #[serde(default, skip_serializing_if = "is_default")]
    pub agent_version: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub provider: Option<String>,
    pub registered: Resources,
    pub free: Resources,
    /// The MiB that tasks can share on each of its GPUs. 0 if it cannot share them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub gpu_memory: u32,
    /// The MiB that are free on each GPU that tasks share now. Those GPUs are not among the free ones.
    #[serde(default, skip_serializing_if = "is_default")]
    pub shared_gpus: Vec<u32>,
    /// The host ports that the agent keeps for itself.
    #[serde(default, skip_serializing_if = "is_default")]
    pub agent_ports: Vec<Port>,
    /// The host ports in use.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ports: Vec<Port>,
    /// Running and pending tasks, as the instance counts them. Stopping tasks are not among them.
    pub task_count: u32,
    /// Those of them that have yet to start.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pending_count: u32,
    pub attributes: BTreeMap<String, String>,
    /// Attributes without a value. There are dozens, the same on most instances, hence shared.
    #[serde(default, skip_serializing_if = "is_default")]
    pub capabilities: Arc<BTreeSet<String>>,
}

impl Instance {
    pub const ZONE: &str = "ecs.availability-zone";
    pub const SUBNET: &str = "ecs.subnet-id";
    pub const TYPE: &str = "ecs.instance-type";
    pub const ARCHITECTURE: &str = "ecs.cpu-architecture";
    pub const OS_TYPE: &str = "ecs.os-type";
    pub const OS_FAMILY: &str = "ecs.os-family";
    pub const TRUNK: &str = "ecs.awsvpc-trunk-id";
    pub const EXTERNAL: &str = "ecs.capability.external";

    pub fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes.get(name).map(String::as_str)
    }

    /// Empty where the record does not say.
    pub fn zone(&self) -> &str {
        self.attribute(Self::ZONE).unwrap_or_default()
    }

    /// Connected, and not impaired.
    pub fn is_sound(&self) -> bool {
        self.connected && !self.impaired
    }

    pub fn has(&self, name: &str) -> bool {
        self.attributes.contains_key(name) || self.capabilities.contains(name)
    }

    /// Whether an attribute was set by someone other than ECS. Only ten such fit on an instance.
    pub fn is_custom(name: &str) -> bool {
        !name.starts_with("ecs.") && !name.starts_with("com.amazonaws.")
    }

    pub fn custom_attributes(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        let valued = self.attributes.iter().map(|(name, value)| (name.as_str(), Some(value.as_str())));
        let bare = self.capabilities.iter().map(|name| (name.as_str(), None));
        valued.chain(bare).filter(|(name, _)| Self::is_custom(name))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Active,
    Draining,
    /// Registering, deregistering, or a state that we do not know.
    #[default]
    Other,
}

/// CPU in ECS units (1024 to a vCPU), memory in MiB.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Resources {
    pub cpu: u32,
    pub memory: u32,
    #[serde(default)]
    pub gpus: u32,
}

impl Resources {
    /// Combines the two, one resource at a time.
    pub fn zip(self, other: Self, with: impl Fn(u32, u32) -> u32) -> Self {
        Self {
            cpu: with(self.cpu, other.cpu),
            memory: with(self.memory, other.memory),
            gpus: with(self.gpus, other.gpus),
        }
    }

    pub fn holds(self, need: Self) -> bool {
        self.cpu >= need.cpu && self.memory >= need.memory && self.gpus >= need.gpus
    }

    pub fn plus(self, other: Self) -> Self {
        self.zip(other, u32::saturating_add)
    }

    pub fn minus(self, other: Self) -> Self {
        self.zip(other, u32::saturating_sub)
    }
}

impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.cpu, self.memory)?;
        match self.gpus {
            0 => Ok(()),
            1 => write!(f, " with 1 GPU"),
            gpus => write!(f, " with {gpus} GPUs"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Protocol {
    Tcp,
    Udp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Port(pub u16, pub Protocol);

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.0, if self.1 == Protocol::Tcp { "tcp" } else { "udp" })
    }
}
