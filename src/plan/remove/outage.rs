//! When so much is broken that the cause is unlikely to lie with single instances.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use crate::cluster::model::Instance;
use crate::plan::hold::RemovalHold;
use crate::plan::input::{GroupInput, Input};
use crate::plan::timers;
use crate::room::workload::{GroupId, Host, HostStatus};

/// A new instance that is usable at this age shows that the image and the network are sound.
pub const PROVEN_AFTER: SignedDuration = SignedDuration::from_hours(1);
/// By now the broken instances are not coming back.
const LONGEST_OUTAGE: SignedDuration = SignedDuration::from_hours(3);
/// An instance is timed from the first pass that sees it broken, which is a little after it broke.
const TIMER_LAG: SignedDuration = SignedDuration::from_mins(5);
const LONGEST_BLIP: SignedDuration = SignedDuration::from_mins(2);

#[derive(Clone)]
pub struct Outage {
    pub hold: RemovalHold,
    /// The groups in which not even repair goes on.
    pub unrepaired: Vec<GroupId>,
}

impl Outage {
    /// In one group, in one zone, or in the cluster as a whole.
    pub fn of(input: &Input) -> Option<Self> {
        let workload = input.workload;
        let hosts = || workload.hosts.iter().filter(|host| host.status <= HostStatus::Draining && host.group.is_some());
        let broken: Vec<&Host> = hosts().filter(|host| !host.instance.is_sound()).collect();
        // Those that came disconnected are late as well as broken.
        let strangers = |group: &GroupInput| match group.supply.launches.late as usize {
            0 => 0,
            late => late.min(group.group.serving().count().saturating_sub(workload.hosts_of(group.id).count())),
        };
        let affected = broken.len() + input.groups.iter().map(strangers).sum::<usize>();
        if affected < 2 {
            return None;
        }
        let size = input.groups.iter().map(|group| group.group.serving().count()).sum();
        let is_many = |affected: usize, size: usize| affected > 1 && 5 * affected > size;
        let struck = |broken: &[&Host]| -> Vec<GroupId> {
            let own = |group: &GroupInput| broken.iter().filter(|host| host.group == Some(group.id)).count();
            let is_struck = |group: &&GroupInput| is_many(own(group) + strangers(group), group.group.serving().count());
            input.groups.iter().filter(is_struck).map(|group| group.id).collect()
        };
        let lasting: Vec<&Host> = broken.iter().copied().filter(|host| !may_be_a_blip(input, host)).collect();
        let zones: BTreeSet<_> = broken.iter().map(|host| zone_of(host)).collect();
        let zone = zones.first().copied().flatten().filter(|_| zones.len() == 1 && broken.len() == affected);
        let zone = zone.filter(|&zone| hosts().any(|host| zone_of(host) != Some(zone)));
        let is_whole_zone = zone.is_some() && hosts().filter(|host| zone_of(host) == zone).count() == affected;
        (!struck(&broken).is_empty() || is_whole_zone || is_many(affected, size)).then(|| Self {
            hold: RemovalHold::Outage { affected, size, zone: zone.map(str::to_owned) },
            unrepaired: if has_passed(input, &lasting) { Vec::new() } else { struck(&lasting) },
        })
    }
}

/// A healthy agent drops its connection for a moment several times an hour. That must not call a repair off.
fn may_be_a_blip(input: &Input, host: &Host) -> bool {
    let (now, group) = (input.workload.now(), host.group.map(|id| &input.groups[id]));
    let is_timed = group.is_some_and(|group| group.permissions.may_shrink) && timers::can_be_timed(host);
    is_timed && !host.instance.connected && now.duration_since(timers::down_since(host, now)) < LONGEST_BLIP
}

fn has_passed(input: &Input, broken: &[&Host]) -> bool {
    let (workload, now) = (input.workload, input.workload.now());
    let watched = input.groups.iter().filter_map(|group| group.state.repairs.suspect.as_ref().map(|(_, since)| *since));
    let last_break: Timestamp =
        broken.iter().map(|host| timers::down_since(host, now)).chain(watched).max().unwrap_or(now);
    let is_proof = |host: &Host| {
        let born = host.instance.registered_at;
        last_break.duration_since(born) <= TIMER_LAG && now.duration_since(born.max(last_break)) >= PROVEN_AFTER
    };
    now.duration_since(last_break) >= LONGEST_OUTAGE || workload.usable().any(is_proof)
}

fn zone_of<'h>(host: &'h Host) -> Option<&'h str> {
    host.instance.attribute(Instance::ZONE)
}
