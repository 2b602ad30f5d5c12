//! An Auto Scaling group.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::defaults::is_default;

const MOST_TAGS: usize = 50;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Group {
    pub name: String,
    /// Only `cluster_name` and the `aot_` tags: the others are not our business.
    pub tags: BTreeMap<String, String>,
    /// How many other tags there are, since they share the limit with ours.
    #[serde(default, skip_serializing_if = "is_default")]
    pub other_tags: usize,
    /// The keys of those of our tags that go to its instances.
    #[serde(default, skip_serializing_if = "is_default")]
    pub propagated: Vec<String>,
    pub min: u32,
    pub max: u32,
    pub desired: u32,
    pub zones: Vec<String>,
    pub members: Vec<Member>,
    /// The launch template with its version, or the launch configuration.
    #[serde(default, skip_serializing_if = "is_default")]
    pub template: String,
    /// Those that its mixed instances policy names for some types, in the same form.
    #[serde(default, skip_serializing_if = "is_default")]
    pub other_templates: Vec<String>,
    /// The AMIs that it names for some types, in place of the template's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub other_images: Vec<String>,
    /// Set where it mixes On-Demand instances with Spot.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_demand: Option<OnDemand>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub warm_pool: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub mixed: bool,
    /// The instance types that its mixed instances policy names. None where it goes by attributes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub types: Vec<String>,
    /// Capacity is counted in weights, vCPUs or MiB, so one instance is not one unit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub weighted: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspended: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub protects_new: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub deleting: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub capacity_rebalance: bool,
    /// `MaxInstanceLifetime`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_lifetime_seconds: Option<u32>,
    /// Read only for groups that ask for scaling.
    #[serde(default, skip_serializing_if = "is_default")]
    pub controls: Option<Controls>,
    /// When its latest activity began. Read only where it keeps no state and has an instance that ECS does not list.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_activity: Option<Timestamp>,
}

impl Group {
    /// The members that count toward desired capacity.
    pub fn serving(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| member.lifecycle.is_serving())
    }

    /// How many of those are in a zone.
    pub fn serving_in(&self, zone: &str) -> u32 {
        self.serving().filter(|member| member.zone == zone).count() as u32
    }

    /// The capacity that is there or on order. Protected instances can keep it above desired capacity.
    pub fn size(&self) -> u32 {
        self.desired.max(self.serving().count() as u32)
    }

    /// How many more tags it can hold.
    pub fn free_tags(&self) -> usize {
        MOST_TAGS.saturating_sub(self.tags.len().saturating_add(self.other_tags))
    }

    pub fn member(&self, ec2_id: &str) -> Option<&Member> {
        self.members.iter().find(|member| member.id == ec2_id)
    }

    pub fn templates(&self) -> impl Iterator<Item = &String> {
        [&self.template].into_iter().chain(&self.other_templates)
    }

    /// `$Latest` and `$Default` can come to mean another version without any change to the group.
    pub fn hides_template_version(&self) -> bool {
        self.template.contains(":$")
    }

    /// Whether a member is known to come from something other than what the group launches now.
    pub fn launched_from_other_template(&self, member: &Member) -> bool {
        !self.hides_template_version() && !member.template.is_empty() && member.template != self.template
    }

    pub fn may_launch(&self, instance_type: &str) -> bool {
        self.types.is_empty() || self.types.iter().any(|name| name == instance_type)
    }

    pub fn suspends(&self, process: &str) -> bool {
        self.suspended.iter().any(|name| name == process)
    }
}

/// A launch template's id and version. `None` for a launch configuration.
pub fn split_template(template: &str) -> Option<(&str, &str)> {
    template.rsplit_once(':').map(|(id, version)| (id, if version.is_empty() { "$Default" } else { version }))
}

/// How many of a mixed group's instances Auto Scaling keeps On-Demand.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct OnDemand {
    pub base: u32,
    /// Of those above the base.
    pub percent: u32,
}

impl OnDemand {
    pub fn among(self, size: u32) -> u32 {
        self.base.min(size) + size.saturating_sub(self.base).saturating_mul(self.percent).div_ceil(100)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Member {
    /// The EC2 instance id.
    pub id: String,
    pub zone: String,
    pub lifecycle: Lifecycle,
    #[serde(default, skip_serializing_if = "is_default")]
    pub protected: bool,
    /// What it was launched from, in the form of the group's `template`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub template: String,
}

impl Member {
    /// Whether the two come from different versions of one launch template, or from different launch configurations.
    /// A mixed group can have a template for each instance type.
    pub fn has_other_version_than(&self, other: &Self) -> bool {
        let id = |template| split_template(template).map(|(id, _)| id);
        self.template != other.template && id(&self.template) == id(&other.template)
    }
}

/// Kept as text, since new states keep appearing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lifecycle(pub String);

impl Lifecycle {
    pub fn is_in_service(&self) -> bool {
        self.0 == "InService"
    }

    pub fn is_serving(&self) -> bool {
        self.is_in_service() || matches!(self.0.as_str(), "Pending" | "Pending:Wait" | "Pending:Proceed")
    }

    pub fn is_terminating(&self) -> bool {
        self.0.starts_with("Terminat")
    }

    pub fn is_warm(&self) -> bool {
        self.0.starts_with("Warmed")
    }
}

/// What else acts on a group, and how its launches fare.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Controls {
    pub provider: Option<String>,
    pub managed_scaling: bool,
    /// The enabled scaling policies, by name.
    pub policies: Vec<String>,
    /// Those of them that can lower desired capacity.
    #[serde(skip_serializing_if = "is_default")]
    pub scale_in_policies: Vec<String>,
    /// Managed scaling's `targetCapacity`, if that is below 100.
    #[serde(skip_serializing_if = "is_default")]
    pub low_target: Option<u32>,
    /// Managed scaling is on without its termination protection, so it unprotects no instance that it gives up.
    #[serde(skip_serializing_if = "is_default")]
    pub never_unprotects: bool,
    pub refreshing: bool,
    /// Set if the latest launch that has ended failed.
    pub launch_failure: Option<LaunchFailure>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LaunchFailure {
    pub at: Timestamp,
    pub message: String,
}

/// Something that Auto Scaling did to a group.
#[derive(Clone, Debug, PartialEq)]
pub struct Activity {
    pub at: Timestamp,
    pub in_progress: bool,
    /// Set if an instance came or went by it, with its EC2 id.
    pub change: Option<(String, Membership)>,
    /// How it went, if it is a launch that has ended.
    pub launch: Option<Result<(), LaunchFailure>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Membership {
    Began(Timestamp),
    Ended(Timestamp),
    /// It was launched, but not into service: into a warm pool, or in vain.
    Aside,
}
