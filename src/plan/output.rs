//! What the planner returns. What it serialises is part of a pass's answer.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::asked::Asked;
use super::hold::{GrowthHold, Holds};
use super::learn::{Forecast, Question};
use super::outdated::OutdatedCount;
use super::preview::Preview;
use super::removal::{Marked, Removal};
use crate::cluster::model::{Group, Sample};
use crate::cluster::settings::Mode;
use crate::cluster::state::HostTimer;
use crate::room::workload::Daemons;

pub type Tags = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Plan {
    /// Capacity is needed and cannot be had, or a setting is bad. Nothing where no group asks for scaling.
    pub blocked: Option<bool>,
    /// In the order of the cluster's groups.
    pub groups: Vec<GroupPlan>,
    /// Why tasks get no capacity from any group.
    pub holds: Holds,
    /// What consolidation could do. Only under `plan`, where it is on, and in `explain`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub consolidation: Option<Preview>,
    /// The tasks whose protection would change this plan.
    #[serde(skip)]
    pub tasks_to_check: Vec<String>,
    /// The records whose stopping tasks would, although no drain begins there yet.
    #[serde(skip)]
    pub records_to_check: Vec<String>,
    /// The cluster's real use would change it.
    #[serde(skip)]
    pub needs_cluster_use: bool,
    /// For each reservation in force, why it cannot be met.
    #[serde(skip)]
    pub unmet: Vec<Option<GrowthHold>>,
    /// What the tasks ask for now, where a group learns its headroom.
    #[serde(skip)]
    pub load: Option<Sample>,
    /// What this pass adds to the history, where that was read.
    #[serde(skip)]
    pub sample: Option<Sample>,
    /// What was asked of that history, and its answer.
    #[serde(skip)]
    pub forecast: Option<(Question, Forecast)>,
    /// How many more tasks like those that run could start before a group would grow, where that is known.
    #[serde(skip)]
    pub slack: Option<u64>,
    #[serde(skip)]
    pub basis: Basis,
}

impl Plan {
    pub fn without_removals(mut self) -> Self {
        for group in &mut self.groups {
            group.remove.clear();
            group.grow.take_if(|growth| growth.add == 0);
        }
        self
    }
}

/// What a plan rests on, to hold a fresh read against.
#[derive(Clone, Debug, Default)]
pub struct Basis {
    pub cluster: String,
    /// Without their members. Left empty where nothing may be written.
    pub groups: Vec<Group>,
    pub daemons: Daemons,
    /// The services that have fewer tasks than they want, not counting those on draining instances.
    pub short_services: BTreeSet<String>,
    /// The daemon services whose tasks go on serving while they deregister.
    pub serving_daemons: BTreeSet<String>,
    /// By service, the volume in which its tasks keep data that must not be lost.
    pub local_data: BTreeMap<String, String>,
}

impl Basis {
    pub fn group_names(&self) -> Vec<String> {
        self.groups.iter().map(|group| group.name.clone()).collect()
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct GroupPlan {
    pub name: String,
    pub mode: Mode,
    /// Whether `grow` is carried out, or only shown.
    pub may_grow: bool,
    /// The same for `remove`.
    pub may_shrink: bool,
    pub desired: u32,
    /// Launched or ordered, and expected to join; or draining, and about to be taken back.
    pub coming: u32,
    /// Nothing where the headroom is the plain number in its tag.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub headroom: Option<Asked>,
    /// Nothing where capacity is not counted in instances.
    pub capacity_needed_percent: Option<f64>,
    pub grow: Option<Growth>,
    /// Instances that are needed beyond that, and cannot be had.
    pub short: u32,
    pub remove: Vec<Removal>,
    /// `None` where it is not known which instances are outdated.
    #[serde(skip_serializing_if = "OutdatedCount::is_none")]
    pub outdated: Option<OutdatedCount>,
    pub holds: Holds,
    /// Instances that bear our drain's mark from an earlier pass.
    #[serde(skip)]
    pub marked: Vec<Marked>,
    /// An instance refresh would change this plan.
    #[serde(skip)]
    pub could_shrink: bool,
    #[serde(skip)]
    pub writes: StateWrites,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Growth {
    /// The new desired capacity.
    pub to: u32,
    /// 0 where desired capacity is only raised to the instances that are there, so that some can be removed.
    pub add: u32,
    pub reason: String,
    /// It comes soon after a scale-in.
    pub flap: bool,
}

/// What keeps the stored state in step with the group. Only what has changed is here.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StateWrites {
    pub tags: Tags,
    pub tags_once_grown: Tags,
    /// These depend on what is read for removal, and are written before any instance is touched.
    pub tags_for_removal: Tags,
    /// For when an instance has been terminated.
    pub tags_once_shrunk: Tags,
    /// For when a broken one has.
    pub tags_once_repaired: Tags,
    /// For when one that seemed never to have joined turns up in some cluster.
    pub tags_if_joined: Tags,
    /// Reservations and refusals that have run out, which get no value, or whose times were wrong. A caller may renew
    /// one at any moment, so each is written only if it has not changed.
    pub reservations: Vec<(String, Option<String>)>,
    /// By record id. `None` clears the timer.
    pub timers: Vec<(String, Option<HostTimer>)>,
    /// Each is a record's id and an attribute that a pass left behind when it died.
    pub dead_claims: Vec<(String, String)>,
}
