//! How long a host has been idle or disconnected, going by the timer that we keep on its record.

use jiff::{SignedDuration, Timestamp};

use super::movable::Services;
use crate::cluster::model::{Instance, Task};
use crate::cluster::settings::tags::STATE_PREFIX;
use crate::cluster::state::{HostTimer, in_the_past, whole_seconds};
use crate::room::workload::Host;

const MOST_CUSTOM_ATTRIBUTES: usize = 10;
/// After this long, an instance that is disconnected or impaired is taken for broken.
pub const BROKEN_FOR: SignedDuration = SignedDuration::from_mins(30);

pub fn has_room_for_attributes(record: &Instance, ours: usize) -> bool {
    let others = record.custom_attributes().filter(|(name, _)| !name.starts_with(STATE_PREFIX));
    others.count() + ours <= MOST_CUSTOM_ATTRIBUTES
}

pub enum Idleness {
    Busy,
    /// A task that is not a daemon's has been told to stop, and has not exited.
    Stopping,
    /// It has run nothing but daemons since then.
    Since(Timestamp),
}

impl Idleness {
    pub fn since(self) -> Option<Timestamp> {
        if let Self::Since(since) = self { Some(since) } else { None }
    }
}

pub fn idleness(services: &Services, host: &Host) -> Idleness {
    let workload = services.workload;
    if host.busy {
        return Idleness::Busy;
    }
    let mut since = match HostTimer::read(host.instance) {
        Ok(Some(HostTimer::IdleSince(since, _))) => in_the_past(since, workload.now()),
        _ => whole_seconds(workload.now()),
    };
    // A short task can come and go between two passes.
    for task in ended_on(services, host) {
        let rounded_up = task.stopped_at.and_then(|at| at.checked_add(SignedDuration::from_millis(999)).ok());
        let Some(stopped) = rounded_up else { return Idleness::Stopping };
        since = since.max(whole_seconds(stopped));
    }
    Idleness::Since(since)
}

/// The tasks other than daemons' that have been told to stop there and have not exited, if those were read.
pub fn stopping_on<'w>(services: &'w Services, host: &Host) -> impl Iterator<Item = &'w Task> {
    ended_on(services, host).filter(|task| task.stopped_at.is_none())
}

/// The same, with those that have exited lately.
pub fn ended_on<'w>(services: &'w Services, host: &Host) -> impl Iterator<Item = &'w Task> {
    let is_here = |id: &String| *id == host.instance.id || host.older.iter().any(|older| older.id == *id);
    let ended = services.reads.stopped.iter().map(|task| &**task);
    ended.filter(move |task| task.instance.as_ref().is_some_and(is_here) && !services.workload.daemons.own(task))
}

/// The version that an idle record had when its timer was started.
pub fn idle_version(record: &Instance) -> i64 {
    match HostTimer::read(record) {
        Ok(Some(HostTimer::IdleSince(_, Some(version)))) => version,
        _ => record.version,
    }
}

/// For a host that is disconnected or impaired. Without a timer, that began just now.
pub fn down_since(host: &Host, now: Timestamp) -> Timestamp {
    match HostTimer::read(host.instance) {
        Ok(Some(HostTimer::DisconnectedSince(since))) => in_the_past(since, now),
        _ => whole_seconds(now),
    }
}

pub fn is_long_broken(host: &Host, now: Timestamp) -> bool {
    now.duration_since(down_since(host, now)) >= BROKEN_FOR
}

/// Whether the host's timer can be read, and is there or has room.
pub fn can_be_timed(host: &Host) -> bool {
    HostTimer::read(host.instance).is_ok_and(|timer| timer.is_some() || has_room_for_attributes(host.instance, 1))
}
