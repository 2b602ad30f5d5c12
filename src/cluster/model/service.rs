//! An ECS service.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::defaults::is_default;
use super::{LaunchType, Port};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Service {
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub daemon: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub distinct_instance: bool,
    /// `memberOf` expressions.
    #[serde(default, skip_serializing_if = "is_default")]
    pub constraints: Vec<String>,
    /// What it wants running: one entry, or one for each set where a deployment starts a whole second set.
    /// None while the service is being deleted.
    pub rollouts: Vec<Rollout>,
    /// A rolling deployment has yet to start some of its new tasks.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rolling: bool,
    /// The ids of the deployments that a rolling one is replacing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replaced: Vec<String>,
    /// A deployment starts a whole second set: blue/green, CodeDeploy or an external controller.
    #[serde(default, skip_serializing_if = "is_default")]
    pub side_by_side: bool,
    /// CodeDeploy or an external controller deploys it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub external: bool,
    /// `minimumHealthyPercent`. `None` in a snapshot from before it was recorded.
    #[serde(default, skip_serializing_if = "is_default")]
    pub minimum_percent: Option<u32>,
    /// `maximumPercent`, likewise.
    #[serde(default, skip_serializing_if = "is_default")]
    pub maximum_percent: Option<u32>,
    /// Its RUNNING tasks, as it counts them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub running: u32,
    /// It has one deployment, which is complete, or one task set, which is stable.
    #[serde(default, skip_serializing_if = "is_default")]
    pub steady: bool,
    /// `healthCheckGracePeriodSeconds`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub grace_seconds: u32,
    /// Its tasks go on serving while they deregister.
    #[serde(default, skip_serializing_if = "is_default")]
    pub load_balanced: bool,
    /// By its placement strategy, for the lack of one, or by zone rebalancing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spreads_over_zones: bool,
    /// Where its strategy is `binpack` from the first step, or from the step after a spread over zones.
    #[serde(default, skip_serializing_if = "is_default")]
    pub binpack: Option<Binpack>,
    /// Its newest deployment or task set.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deployment: Option<Deployment>,
    /// Its latest. An event can quote anything, such as a container's error, so no snapshot or log holds one.
    #[serde(skip)]
    pub event: Option<ServiceEvent>,
    /// Only the `aot_` tags. `None` in a snapshot from before they were recorded.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tags: Option<BTreeMap<String, String>>,
}

impl Service {
    /// Those that need our instances. A daemon wants none while there are no instances, but will on each new one.
    pub fn wanted(&self) -> impl Iterator<Item = &Rollout> {
        self.rollouts.iter().filter(|rollout| rollout.launch == LaunchType::Ec2 && (self.daemon || rollout.desired > 0))
    }

    pub fn tag(&self, key: &str) -> Option<&str> {
        self.tags.as_ref()?.get(key).map(String::as_str)
    }

    pub fn desired(&self) -> u32 {
        self.rollouts.iter().map(|rollout| rollout.desired).max().unwrap_or(0)
    }

    /// The fewest healthy tasks that a deployment or a drain leaves it.
    pub fn fewest_tasks(&self) -> u32 {
        capped((u64::from(self.desired()) * u64::from(self.minimum_percent.unwrap_or(100))).div_ceil(100))
    }

    /// The most tasks that it runs during a rolling deployment or a drain.
    pub fn most_tasks(&self) -> u32 {
        capped(u64::from(self.desired()) * u64::from(self.maximum_percent.unwrap_or(200)) / 100).max(self.desired())
    }

    /// How many tasks a deployment starts before it stops any.
    pub fn surge(&self) -> u32 {
        if self.side_by_side { self.desired() } else { self.desired().min(self.most_tasks() - self.desired()) }
    }

    /// How many old tasks a rolling deployment may stop before it starts any.
    pub fn stoppable_before_surge(&self) -> u32 {
        if self.side_by_side { 0 } else { self.desired().saturating_sub(self.fewest_tasks()) }
    }

    pub fn needed_definitions(&self) -> impl Iterator<Item = &str> {
        self.wanted().map(|rollout| rollout.definition.as_str())
    }
}

fn capped(count: u64) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Deployment {
    pub started_at: Timestamp,
    pub updated_at: Timestamp,
    /// Of its own tasks.
    pub running: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed_tasks: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ServiceEvent {
    pub at: Timestamp,
    pub message: String,
}

/// What a task's instance is to have least of.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Binpack {
    Cpu,
    Memory,
}

/// A number of tasks of one definition.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rollout {
    /// What its tasks may show as `started_by`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ids: Vec<String>,
    /// `family:revision`.
    pub definition: String,
    pub desired: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub launch: LaunchType,
    #[serde(default, skip_serializing_if = "is_default")]
    pub providers: Vec<ProviderShare>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub needs: ServiceNeeds,
    /// The circuit breaker or an alarm has failed it, so ECS starts no more of its tasks.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed: bool,
}

/// What a service's own settings add to the needs of its definition.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ServiceNeeds {
    /// Attributes for ECS Exec, Service Connect and managed EBS volumes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub capabilities: Vec<String>,
    /// Service Connect's `ingressPortOverride`s. Outside awsvpc mode they are static host ports.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ingress_ports: Vec<Port>,
    /// An awsvpc task lands only in the zone of one of these.
    #[serde(default, skip_serializing_if = "is_default")]
    pub subnets: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ProviderShare {
    pub name: String,
    pub base: u32,
    pub weight: u32,
}
