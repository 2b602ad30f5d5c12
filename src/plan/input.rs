//! What the planner knows before it decides anything.

use index_vec::IndexVec;

use super::demand::Demand;
use super::hold::{Barred, GrowthHold};
use super::movable::Services;
use super::outdated::Outdated;
use super::permissions::Permissions;
use super::supply::Supply;
use crate::cluster::ScalerReads;
use crate::cluster::model::{Group, Resources};
use crate::cluster::settings::{GroupSettings, Mode};
use crate::cluster::state::{Drain, GroupState};
use crate::room::workload::{GroupId, HostStatus, NewInstance, Workload};

pub struct Input<'a> {
    pub workload: &'a Workload<'a>,
    pub reads: &'a ScalerReads,
    pub demand: Demand,
    pub groups: IndexVec<GroupId, GroupInput<'a>>,
    /// Show what consolidation could do, whatever the tags say.
    pub is_preview: bool,
    pub services: Services<'a>,
}

pub struct GroupInput<'a> {
    pub id: GroupId,
    pub group: &'a Group,
    pub settings: &'a GroupSettings,
    pub state: &'a GroupState,
    pub new_instance: &'a NewInstance,
    pub permissions: Permissions,
    pub supply: Supply,
    pub preference: Preference,
    pub outdated: Outdated<'a>,
}

/// Lower grows first and shrinks last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Preference {
    priority: u32,
    is_retiring: bool,
    size_unknown: bool,
    /// GPUs, CPU and the class of its memory: the smaller instance first.
    size: (u32, u32, u32),
}

impl<'a> Input<'a> {
    pub fn new(workload: &'a Workload<'a>, reads: &'a ScalerReads, allow_scaling: bool, is_preview: bool) -> Self {
        Self {
            reads,
            demand: Demand::of(workload),
            is_preview,
            services: Services::of(workload, reads),
            workload,
            groups: workload.groups.indices().map(|id| GroupInput::new(workload, reads, id, allow_scaling)).collect(),
        }
    }

    /// Whether tasks wait that room would help. One that nothing can run may wait for months.
    pub fn has_new_demand(&self) -> bool {
        self.workload.waiting.iter().any(|&(shape, _)| self.workload.hopeless(shape).is_none())
    }

    /// Whether to work out which of the group's busy instances could go.
    pub fn surveys(&self, group: &GroupInput) -> bool {
        self.is_preview || group.consolidates() || group.settings.mode == Mode::Plan
    }
}

impl<'a> GroupInput<'a> {
    fn new(workload: &'a Workload<'a>, reads: &ScalerReads, id: GroupId, allow_scaling: bool) -> Self {
        let (tagged, new_instance) = (&workload.groups[id], workload.new_instance(id));
        let permissions = Permissions::of(workload, reads, tagged, allow_scaling);
        let size = new_instance.expected().next().map(|kind| workload.kinds[kind].bare.registered);
        let Resources { gpus, cpu, memory } = size.unwrap_or_default();
        let outdated = Outdated::of(tagged.group, reads, workload.now());
        let mut supply = Supply::of(workload, id, permissions.keeps_state);
        // Renewal notes when what the group launches has changed.
        let is_known = tagged.settings.renew && permissions.may_shrink && reads.is_whole_for_removal();
        if let Some((key, since)) = tagged.state.renewal.image.filter(|_| is_known) {
            supply.allow_for_change(if key == outdated.image_key { since } else { workload.now() });
        }
        Self {
            id,
            group: tagged.group,
            settings: tagged.settings,
            state: &tagged.state,
            new_instance,
            supply,
            permissions,
            outdated,
            preference: Preference {
                priority: tagged.settings.priority,
                is_retiring: is_retiring(workload, id),
                size_unknown: size.is_none(),
                size: (gpus, cpu, size_class(memory)),
            },
        }
    }

    /// Under `plan` it only says so.
    pub fn consolidates(&self) -> bool {
        self.settings.consolidation.is_on && self.settings.mode.removes()
    }

    /// Likewise.
    pub fn repairs(&self) -> bool {
        self.settings.repair && self.settings.mode.removes()
    }

    /// Likewise.
    pub fn renews(&self) -> bool {
        self.settings.renew && self.settings.mode.removes()
    }

    /// Stands for its launch template and version in stored state.
    pub fn template_key(&self) -> u32 {
        crc32fast::hash(self.group.template.as_bytes())
    }

    /// Says so if these tags are not there, and do not fit beside those that scaling needs.
    pub fn no_room_for(&self, tags: &[&str]) -> Option<Barred> {
        let missing: Vec<_> = tags.iter().filter(|tag| !self.group.tags.contains_key(**tag)).collect();
        let tag = missing.first()?.to_string();
        (self.group.free_tags() < self.tags_missing() + missing.len()).then_some(Barred::NoRoomForTag { tag })
    }

    /// How many of the tags that scaling keeps the group does not have yet.
    pub fn tags_missing(&self) -> usize {
        GroupState::SCALING_TAGS.into_iter().filter(|tag| !self.group.tags.contains_key(*tag)).count()
    }

    /// Under `in` it buys none, whatever room MaxSize leaves.
    pub fn renewal_can_buy(&self, count: u32) -> bool {
        self.settings.mode != Mode::In && self.cannot_buy(count).is_none()
    }

    /// Why so many instances cannot be added.
    pub fn cannot_buy(&self, count: u32) -> Option<GrowthHold> {
        let size = if self.group.weighted { self.group.desired } else { self.group.size() };
        match &self.supply.trouble {
            Some(trouble) if count > trouble.allowed => Some(trouble.hold.clone()),
            _ if size.saturating_add(count) > self.group.max => Some(GrowthHold::MaxSize { max: self.group.max }),
            _ => None,
        }
    }
}

/// Whether someone has drained all of the group's instances.
fn is_retiring(workload: &Workload, id: GroupId) -> bool {
    let mut staying = workload
        .hosts_of(id)
        .filter(|host| !matches!(host.status, HostStatus::OutOfService | HostStatus::Warm))
        .peekable();
    staying.peek().is_some()
        && staying.all(|host| host.status == HostStatus::Draining && !host.instance.has(Drain::ATTRIBUTE))
}

/// Instances of one nominal size register slightly different amounts. There are two classes to each doubling.
fn size_class(memory: u32) -> u32 {
    (2.0 * f64::from(memory).log2()).round() as u32
}
