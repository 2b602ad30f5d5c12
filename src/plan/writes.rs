//! The writes that keep a group's stored state in step.

use std::collections::BTreeSet;

use super::flaps;
use super::grow::GroupGrowth;
use super::hold::{Barred, Holds};
use super::input::{GroupInput, Input};
use super::learning;
use super::output::{StateWrites, Tags};
use super::remove::GroupRemovals;
use super::timers::{self, Idleness};
use crate::cluster::state::{
    Claim, Drain, FlapRecord, HostTimer, Launches, Purchases, Remembered, RemovalReason, Reservation, ShownType, Stored,
};
use crate::plan::learn::Load;
use crate::room::placement::Lack;
use crate::room::workload::{Host, HostStatus, MOST_KINDS, Workload};

const MOST_LACKS: usize = 8;

/// Also says what there was no room for.
pub fn decide(
    input: &Input,
    group: &GroupInput,
    growth: &GroupGrowth,
    removals: &GroupRemovals,
    load: Option<&Load>,
) -> (StateWrites, Holds) {
    let (workload, mut writes) = (input.workload, StateWrites::default());
    if group.permissions.keeps_state {
        writes.reservations = reservation_changes(workload, group);
        let lapsed = group.state.refusals.iter().filter(|refusals| refusals.have_lapsed(workload.now()));
        writes.reservations.extend(lapsed.map(|refusals| (refusals.key(), None)));
        writes.dead_claims = workload.hosts_of(group.id).flat_map(|host| dead_claims(workload, host)).collect();
    }
    // A group that something else scales gets no new state.
    if !group.permissions.may_grow && !group.permissions.may_shrink {
        return (writes, Holds::default());
    }
    writes.timers = workload.hosts_of(group.id).filter_map(|host| timer_change(input, group, host)).collect();

    let (state, now, added) = (group.state, workload.now(), growth.add);
    let mut space = TagSpace { group, claimed: BTreeSet::new(), holds: Holds::default() };
    if group.supply.launches != state.launches || state.was_corrected(Launches::TAG) {
        writes.tags.extend(space.put(&group.supply.launches));
    }
    if state.was_corrected(FlapRecord::TAG) {
        writes.tags.extend(space.put(&state.flaps));
    }
    if added > 0 || removals.realign {
        writes.tags_once_grown.extend(space.put(&group.supply.with_order(added, now)));
    }
    if added > 0 && flaps::is_flap(&state.flaps, now) {
        writes.tags_once_grown.extend(space.put(&flaps::after_flap(now)));
    }
    if let Some(remembered) = to_remember(workload, group) {
        writes.tags.extend(space.claim(remembered.encode()));
    }
    if growth.purchases_before != state.purchases || state.was_corrected(Purchases::TAG) {
        writes.tags.extend(space.put(&growth.purchases_before));
    }
    if growth.purchases_after != growth.purchases_before {
        writes.tags_once_grown.extend(space.put(&growth.purchases_after));
    }
    if group.permissions.may_shrink && (removals.removable > 0 || !removals.remove.is_empty()) {
        let lowest = (!group.permissions.may_grow).then(|| group.group.desired.saturating_sub(1));
        writes.tags_once_shrunk = space.put(&flaps::after_shrinking(&removals.flaps, lowest, now));
    }
    if let Some(learned) = learning::update(input, group, load) {
        writes.tags.extend(space.put(&learned));
    }
    if group.permissions.may_shrink {
        for_moves(workload, group, removals, &mut space, &mut writes);
    }
    (writes, space.holds)
}

/// The state that only taking instances out needs.
fn for_moves(
    workload: &Workload,
    group: &GroupInput,
    removals: &GroupRemovals,
    space: &mut TagSpace,
    writes: &mut StateWrites,
) {
    let state = group.state;
    writes.tags_for_removal.extend(space.update(&state.setbacks, &removals.setbacks));
    writes.tags_for_removal.extend(space.update(&state.spare, &removals.spare));
    writes.tags_for_removal.extend(space.update(&state.renewal, &removals.renewal));
    writes.tags_for_removal.extend(space.update(&state.peaks, &removals.peaks));
    if removals.flaps != state.flaps {
        writes.tags_for_removal.extend(space.update(&state.flaps, &removals.flaps));
    }
    let Some((repairs, joined)) = &removals.repairs else { return };
    writes.tags_for_removal.extend(space.update(&state.joined, joined));
    writes.tags_for_removal.extend(space.update(&state.repairs, repairs));
    if let Some(done) = &removals.repairs_once_done {
        writes.tags_once_repaired.extend(space.update(repairs, done));
    }
    for removal in removals.remove.iter().filter(|removal| removal.why == RemovalReason::NeverJoined) {
        let mut with_it = joined.clone();
        with_it.add(&removal.ec2_id);
        writes.tags_if_joined = space.update(joined, &with_it);
        let launches = group.supply.with_replacement(workload.now());
        writes.tags_once_repaired.extend(space.update(&group.supply.launches, &launches));
    }
}

/// The tags that a group has room for.
struct TagSpace<'a> {
    group: &'a GroupInput<'a>,
    /// The new keys so far.
    claimed: BTreeSet<String>,
    holds: Holds,
}

impl TagSpace<'_> {
    fn put<T: Stored>(&mut self, value: &T) -> Tags {
        self.claim(vec![(T::TAG.to_owned(), value.encode())])
    }

    /// Nothing if the tag would stay as it is.
    fn update<T: Stored>(&mut self, stored: &T, value: &T) -> Tags {
        let differs = value != stored && value.encode() != stored.encode();
        if differs || self.group.state.was_corrected(T::TAG) { self.put(value) } else { Tags::new() }
    }
    /// All the parts of a value or none. What could not be read is never overwritten.
    fn claim(&mut self, parts: Vec<(String, String)>) -> Tags {
        let keys = || parts.iter().map(|(key, _)| key);
        if keys().any(|key| self.group.state.unreadable.contains(key)) {
            return Tags::new();
        }
        let mut claimed = self.claimed.clone();
        claimed.extend(keys().filter(|key| !self.group.group.tags.contains_key(*key)).cloned());
        if claimed.len() > self.group.group.free_tags() {
            self.holds.extend(keys().next().map(|tag| Barred::NoRoomForTag { tag: tag.clone() }));
            return Tags::new();
        }
        self.claimed = claimed;
        parts.into_iter().collect()
    }
}

fn reservation_changes(workload: &Workload, group: &GroupInput) -> Vec<(String, Option<String>)> {
    let change = |reservation: &Reservation| {
        let key = Reservation::key(&reservation.id).ok()?;
        if reservation.until <= workload.now() {
            Some((key, None))
        } else if group.state.was_corrected(&key) {
            Some((key, Some(reservation.encode().ok()?.1)))
        } else {
            None
        }
    };
    group.state.reservations.iter().filter_map(change).collect()
}

/// Those on a marked instance go when its drain is seen to.
fn dead_claims(workload: &Workload, host: &Host) -> impl Iterator<Item = (String, String)> {
    let (record, now) = (host.instance, workload.now());
    let is_unmarked = host.is_usable() && !record.has(Drain::ATTRIBUTE);
    let dead = Claim::all_on(record).filter(move |claim| is_unmarked && !claim.is_live(now));
    dead.map(|claim| (record.id.clone(), claim.attribute))
}

fn timer_change(input: &Input, group: &GroupInput, host: &Host) -> Option<(String, Option<HostTimer>)> {
    let workload = input.workload;
    let stored = HostTimer::read(host.instance).ok()?;
    let wanted = match host.status {
        HostStatus::Disconnected | HostStatus::Impaired => {
            Some(HostTimer::DisconnectedSince(timers::down_since(host, workload.now())))
        }
        HostStatus::Usable if group.permissions.times_idleness => match timers::idleness(&input.services, host) {
            Idleness::Since(since) => Some(HostTimer::IdleSince(since, Some(timers::idle_version(host.instance)))),
            // The timer is left to run out, so that each pass looks at the task again, until it can count from its exit.
            Idleness::Stopping => stored,
            Idleness::Busy => None,
        },
        // It may be gone by the time of the write, which would fail the whole batch.
        HostStatus::OutOfService | HostStatus::Inactive => stored,
        HostStatus::Draining if !host.busy || !host.instance.is_sound() => stored,
        _ => None,
    };
    let can_write = wanted.is_none() || timers::can_be_timed(host);
    (wanted != stored && can_write).then(|| (host.instance.id.clone(), wanted))
}

/// The group's new instance, if that is not what is stored.
fn to_remember(workload: &Workload, group: &GroupInput) -> Option<Remembered> {
    let stored = group.state.remembered.as_ref();
    match learnt(workload, group).filter(|learnt| Some(learnt) != stored) {
        None if group.state.was_corrected(Remembered::TAG) => stored.cloned(),
        changed => changed,
    }
}

/// Nothing unless a host shows the group's new instance.
fn learnt(workload: &Workload, group: &GroupInput) -> Option<Remembered> {
    let (source, kind) = (workload.hosts[group.new_instance.source?].instance, group.new_instance.expected().next()?);
    let member = group.group.member(&source.ec2_id);
    let earlier_version =
        member.filter(|member| !group.group.mixed && group.group.launched_from_other_template(member));
    let mut fresh = Remembered::of(source, earlier_version.map_or(&group.group.template, |member| &member.template));
    fresh.instance.registered = workload.kinds[kind].bare.registered;
    if let Some(stored) = &group.state.remembered {
        // An instance that was there before the template changed says nothing about the new one.
        match fresh.instance.registered_at.cmp(&stored.instance.registered_at) {
            std::cmp::Ordering::Less => return None,
            std::cmp::Ordering::Equal => fresh.template.clone_from(&stored.template),
            std::cmp::Ordering::Greater => {}
        }
        fresh.lacks.extend(stored.lacks.iter().filter(|name| !source.has(name)).cloned());
    }
    if group.group.mixed {
        fresh.types = shown_types(workload, group, &fresh.template);
    }
    for shape in workload.shapes.indices() {
        if let Some(Lack::Attribute(name)) = workload.verdict(kind, shape).obstacle()
            && fresh.lacks.len() < MOST_LACKS
        {
            fresh.lacks.insert(name.clone());
        }
    }
    Some(fresh)
}

/// The types that a mixed group has instances of, then those that it had, by name.
fn shown_types(workload: &Workload, group: &GroupInput, template: &str) -> Vec<ShownType> {
    let stored =
        group.state.remembered.iter().filter(|stored| stored.template == template).flat_map(|stored| &stored.types);
    let live =
        workload.hosts_of(group.id).filter(|host| host.is_usable()).filter_map(|host| ShownType::of(host.instance));
    let mut types: Vec<ShownType> = Vec::new();
    for shown in live.chain(stored.cloned()) {
        let is_new = types.iter().all(|known| known.name != shown.name);
        if is_new && types.len() < MOST_KINDS && group.group.may_launch(&shown.name) {
            types.push(shown);
        }
    }
    types.sort_by(|a, b| a.name.cmp(&b.name));
    types
}
