//! One cluster as it was read: what the count needs, and apart from that what only scaling does.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::model::{
    ClusterUse, Definition, Ec2Instance, FunctionStatus, Group, History, Instance, LaunchType, Outsider, Rollout,
    Service, SubnetRoom, Task, TemplateVersion, Usage,
};
use super::settings::Settings;

/// One cluster and the tagged groups that name it, read whole.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cluster {
    pub name: String,
    pub taken_at: Timestamp,
    pub groups: Vec<Group>,
    /// What is wrong with each group that names this cluster but neither opts in nor out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bad_groups: Vec<String>,
    pub instances: Vec<Arc<Instance>>,
    /// What Auto Scaling says of machines that no tagged group lists, by EC2 id. Absent: in no group.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub outsiders: BTreeMap<String, Outsider>,
    /// Tasks that ECS wants running.
    pub tasks: Vec<Arc<Task>>,
    pub services: Vec<Service>,
    /// By `family:revision`.
    pub definitions: BTreeMap<String, Arc<Definition>>,
    /// The `family:revision` that a bare family stood for. Absent: ECS did not know it, or it was not asked.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub latest: BTreeMap<String, String>,
    /// Its providers of Managed Instances. Read only where a service names a provider that no instance of ours shows.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub managed_providers: Vec<String>,
    /// By id, those of its awsvpc tasks. One that no longer exists has no zone and no address.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub subnets: BTreeMap<String, SubnetRoom>,
    /// By container instance id, the network interfaces that stopping tasks still hold.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub stopping_interfaces: BTreeMap<String, u32>,
    /// What could not be read, though the count stands without it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub parsed: ParsedOnce,
}

impl Cluster {
    /// What its groups' tags ask. They are parsed at the first call.
    pub fn settings(&self) -> &Settings {
        self.parsed.0.get_or_init(|| Settings::read(&self.groups))
    }

    /// The definition that `family` or `family:revision` names.
    pub fn definition(&self, name: &str) -> Option<&Arc<Definition>> {
        self.definitions.get(self.latest.get(name).map_or(name, String::as_str))
    }

    /// The standalone awsvpc tasks on our instances, each with its subnet's id.
    pub fn standalone_subnets(&self) -> impl Iterator<Item = (&Task, &str)> {
        let standalone = self.tasks.iter().filter(|task| task.launch == LaunchType::Ec2 && task.service().is_none());
        standalone.filter_map(|task| Some((&**task, &*task.subnet.as_ref()?.id)))
    }

    /// Whether it is known how each service deploys. An early snapshot does not say, and ECS's defaults are assumed.
    pub fn has_deployment_limits(&self) -> bool {
        self.services.iter().all(|service| service.maximum_percent.is_some())
    }

    /// Says what a snapshot from an earlier release lacks. A cluster that was read just now lacks nothing.
    pub fn missing_from_snapshot(&self) -> Option<String> {
        let mut rollouts = self.services.iter().flat_map(Service::wanted);
        let parts = [
            (!self.has_deployment_limits(), "the services' deployment limits and subnets"),
            (self.services.iter().any(|service| service.tags.is_none()), "the services' tags"),
            (
                self.subnets.is_empty() && rollouts.any(|rollout| self.is_in_subnets(rollout)),
                "the subnets' free addresses and the stopping tasks",
            ),
        ];
        let missing: Vec<&str> =
            parts.into_iter().filter_map(|(is_missing, part)| is_missing.then_some(part)).collect();
        (!missing.is_empty()).then(|| format!("this snapshot lacks {}; take a new one", missing.join(", and ")))
    }

    /// Whether its tasks are known to take addresses from the subnets that it names.
    pub fn is_in_subnets(&self, rollout: &Rollout) -> bool {
        !rollout.needs.subnets.is_empty() && self.definition(&rollout.definition).is_some_and(|known| known.interface)
    }

    /// A definition that the count needs and the record lacks. A cluster read from AWS has none.
    pub fn missing_definition(&self) -> Option<&str> {
        let of_tasks = self.tasks.iter().filter_map(|task| task.needed_definition());
        let mut needed = of_tasks.chain(self.services.iter().flat_map(Service::needed_definitions));
        needed.find(|name| !self.definitions.contains_key(*name))
    }
}

/// A copy of a cluster may be given other groups, so it parses their tags anew.
#[derive(Debug, Default)]
pub struct ParsedOnce(OnceLock<Settings>);

impl Clone for ParsedOnce {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl PartialEq for ParsedOnce {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// What is read only where scaling is asked for, after the count has been published.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ScalerReads {
    /// Tasks that are stopping or stopped lately. Read only for instances that might be removed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stopped: Vec<Arc<Task>>,
    /// Why what only scaling needs could not be read. The count stands without it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scaling_fault: Option<String>,
    /// Read only where a group has `aot_headroom=auto`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub history: Option<Arc<History>>,
    /// Why that could not be read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub history_fault: Option<String>,
    /// The ids of those that are protected from scale-in. Read only for tasks that might be moved.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub protected_tasks: BTreeSet<String>,
    /// By id. Read only for groups that renew, keep an On-Demand base, or hide which instances are outdated.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub ec2_instances: BTreeMap<String, Ec2Instance>,
    /// By launch template and version, as a group names them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub templates: BTreeMap<String, TemplateVersion>,
    /// Read only where tasks that can use more than they reserve might be moved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster_use: Option<ClusterUse>,
    /// Why something that only removal needs could not be read.
    #[serde(default, alias = "protection_fault", skip_serializing_if = "Option::is_none")]
    pub removal_fault: Option<String>,
    /// Nothing that only removal needs has been read yet, so the plan moves no task and buys no room for a move.
    #[serde(skip)]
    pub for_growth_only: bool,
    /// By service, for those whose replicas we scale.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub usage: BTreeMap<String, Usage>,
    /// Why that could not be read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage_fault: Option<String>,
    /// Read only by the command line.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub function: Option<FunctionStatus>,
}

impl ScalerReads {
    /// Whether what only removal needs has been read.
    pub fn is_whole_for_removal(&self) -> bool {
        !self.for_growth_only && self.removal_fault.is_none()
    }
}

/// A snapshot has both parts in one record.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Observed {
    #[serde(flatten)]
    pub cluster: Cluster,
    #[serde(flatten)]
    pub reads: ScalerReads,
}

impl From<Cluster> for Observed {
    fn from(cluster: Cluster) -> Self {
        Self { cluster, reads: ScalerReads::default() }
    }
}
