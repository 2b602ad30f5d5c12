//! Which of a group's launches are still coming, and whether more may be bought from it.

use jiff::{SignedDuration, Timestamp};
use rustc_hash::FxHashSet;

use super::hold::{GrowthHold, Holds};
use super::timers;
use crate::cluster::model::{Group, MOST_INSTANCES};
use crate::cluster::state::{BackOff, Stored};
use crate::cluster::state::{Drain, Launches, at_most, whole_seconds};
use crate::room::workload::{GroupId, Host, HostStatus, ShapeId, Workload};

/// A healthy agent drops its connection for a moment several times an hour.
const BRIEF_DISCONNECT: SignedDuration = SignedDuration::from_mins(5);
/// Auto Scaling goes on trying for about a day, ever less often, so a failure that old may still be the latest word.
const LONGEST_RETRYING: SignedDuration = SignedDuration::from_hours(24);

pub struct Supply {
    /// Instances that exist or can be expected to.
    pub there: u32,
    /// Those of them that have yet to join ECS, and are not late.
    pub coming: u32,
    /// The zones of the ones that have been launched.
    pub coming_zones: Vec<String>,
    pub trouble: Option<Trouble>,
    /// Brought up to date, before any growth in this plan.
    pub launches: Launches,
    pub holds: Holds,
    newest: Option<Timestamp>,
}

/// Why at most so many instances may be bought.
pub struct Trouble {
    pub hold: GrowthHold,
    pub allowed: u32,
}

impl Supply {
    pub fn of(workload: &Workload, id: GroupId, keeps_state: bool) -> Self {
        let (tagged, now) = (&workload.groups[id], workload.now());
        let (group, state, boot) = (tagged.group, &tagged.state, tagged.settings.boot);
        let is_spoilt = |host: &Host| keeps_state && came_spoilt(host, &state.launches);
        let joined: Vec<_> =
            workload.hosts_of(id).filter(|host| has_joined(host, boot, now, keeps_state) && !is_spoilt(host)).collect();
        let joined_ids: FxHashSet<&str> = joined.iter().map(|host| host.instance.ec2_id.as_str()).collect();
        let booting: Vec<_> = group.serving().filter(|member| !joined_ids.contains(&*member.id)).collect();
        let serving = group.serving().count() as u32;
        let unlaunched = if group.weighted { 0 } else { group.desired.saturating_sub(serving).min(MOST_INSTANCES) };
        let failing = if unlaunched > 0 { failing(group, now) } else { None };
        let ordered = if failing.is_some() { 0 } else { unlaunched };
        let outstanding = booting.len() as u32 + ordered;

        let registrations = || joined.iter().map(|host| whole_seconds(host.instance.registered_at));
        let newest = registrations().max();
        let has_tag_space = group.tags.contains_key(Launches::TAG) || group.free_tags() > 0;
        let mut launches = if keeps_state && has_tag_space && !state.unreadable.iter().any(|key| key == Launches::TAG) {
            let joins = registrations().filter(|&at| Some(at) > state.launches.seen).count() as u32;
            having_seen(reconciled(state.launches.clone(), outstanding, joins, boot, whole_seconds(now)), newest)
        } else {
            // Without a record to go by, every launch counts as coming until the group has been still for a boot.
            let is_still = group.last_activity.is_some_and(|at| now.duration_since(at) > boot);
            Launches { late: if is_still { booting.len() as u32 } else { 0 }, ..Launches::default() }
        };
        let coming = outstanding - launches.late;
        let is_for_it = |&(shape, _): &(ShapeId, u32)| workload.new_instance_may_run(workload.new_instance(id), shape);
        if coming > 0 && tagged.settings.consolidation.is_on && workload.waiting.iter().any(is_for_it) {
            launches.behind = launches.grew;
        }
        let trouble = match (failing, launches.retry) {
            (Some(hold), _) => Some(Trouble { hold, allowed: 0 }),
            (None, Some(retry)) => Some(Trouble {
                hold: GrowthHold::LateLaunch { retry },
                allowed: u32::from(now >= retry && coming == 0),
            }),
            (None, None) => None,
        };
        let mut holds = Holds::default();
        if launches.late > 0 {
            for member in &booting {
                holds.add_for(&member.id, GrowthHold::NotJoined);
            }
        }
        holds.extend(trouble.as_ref().map(|trouble| trouble.hold.clone()));
        let coming_zones = booting.iter().map(|member| member.zone.clone()).collect();
        Self { there: serving + ordered, coming, coming_zones, trouble, launches, holds, newest }
    }

    /// Launches that were late say nothing against a launch template that has changed since.
    pub fn allow_for_change(&mut self, at: Timestamp) {
        if let Some(Trouble { hold: GrowthHold::LateLaunch { .. }, allowed }) = &mut self.trouble
            && self.launches.grew < Some(whole_seconds(at))
        {
            *allowed = u32::from(self.coming == 0);
        }
    }

    /// Whether launches have been late, and none has joined since although some are wanted.
    pub fn is_stuck(&self, added: u32) -> bool {
        self.launches.strikes > 0 && self.launches.late + self.coming + added > 0
    }

    /// The record to store once a late instance has been terminated, and so another is on its way.
    pub fn with_replacement(&self, now: Timestamp) -> Launches {
        let late = self.launches.late.min(1);
        Launches { late: self.launches.late - late, ..self.with_order(late, now) }
    }

    /// The record to store once `count` more instances have been ordered.
    pub fn with_order(&self, count: u32, now: Timestamp) -> Launches {
        let mut launches = self.launches.clone();
        order(&mut launches, count, whole_seconds(now));
        having_seen(launches, self.newest)
    }
}

/// The newest registration matters only while a launch is waited for.
fn having_seen(launches: Launches, newest: Option<Timestamp>) -> Launches {
    Launches { seen: if launches.is_waiting() { launches.seen.max(newest) } else { None }, ..launches }
}

/// Whether a host has only just lost its connection. One whose absence cannot be timed would be waited for for ever.
pub fn is_returning(host: &Host, boot: SignedDuration, now: Timestamp) -> bool {
    host.status == HostStatus::Disconnected
        && has_joined(host, boot, now, true)
        && timers::can_be_timed(host)
        && now.duration_since(timers::down_since(host, now)) < BRIEF_DISCONNECT
}

/// A record in ECS is not enough: registering can take a while or fail, and an agent can register and never connect.
/// Were those taken for joins, each would be bought again, up to MaxSize.
fn has_joined(host: &Host, boot: SignedDuration, now: Timestamp, keeps_state: bool) -> bool {
    let down_since = timers::down_since(host, now);
    let down_from_birth = !host.busy && down_since.duration_since(host.instance.registered_at) < boot;
    match host.status {
        HostStatus::Inactive => false,
        HostStatus::Disconnected => !(keeps_state && down_from_birth),
        _ => true,
    }
}

/// Whether a host that we were waiting for was drained or impaired before any pass saw it usable.
fn came_spoilt(host: &Host, launches: &Launches) -> bool {
    let is_unusable = matches!(host.status, HostStatus::Draining | HostStatus::Impaired);
    let is_awaited = launches.is_waiting() && Some(whole_seconds(host.instance.registered_at)) > launches.seen;
    is_unusable && is_awaited && !host.busy && !host.instance.has(Drain::ATTRIBUTE)
}

fn failing(group: &Group, now: Timestamp) -> Option<GrowthHold> {
    let failure = group.controls.as_ref()?.launch_failure.as_ref()?;
    (now.duration_since(failure.at) < LONGEST_RETRYING)
        .then(|| GrowthHold::LaunchesFailing { cause: failure.message.clone() })
}

/// Makes the record agree with what AWS shows, whoever changed the group and whatever write was lost.
fn reconciled(mut launches: Launches, outstanding: u32, joins: u32, boot: SignedDuration, now: Timestamp) -> Launches {
    if joins > 0 {
        (launches.strikes, launches.retry) = (0, None);
        take_oldest(&mut launches, joins);
    }
    launches.late = launches.late.min(outstanding);
    let recorded = launches.coming.iter().fold(launches.late, |sum, (_, count)| sum.saturating_add(*count));
    let surplus = recorded.saturating_sub(outstanding);
    // What vanished without joining is more likely to be a late instance that someone terminated.
    let were_late = surplus.min(launches.late);
    launches.late -= were_late;
    take_oldest(&mut launches, surplus - were_late);
    order(&mut launches, outstanding.saturating_sub(recorded), now);

    let overdue = launches.coming.extract_if(.., |(at, _)| now.duration_since(*at) > boot);
    let newly_late = overdue.fold(0u32, |sum, (_, count)| sum.saturating_add(count));
    if newly_late > 0 {
        launches.late = launches.late.saturating_add(newly_late).min(outstanding);
        launches.strikes = launches.strikes.saturating_add(1);
        launches.retry = Some(BackOff { at: now, strikes: launches.strikes }.until(boot));
    }
    let longest_wait = BackOff { at: now, strikes: launches.strikes }.until(boot).duration_since(now);
    launches.retry = launches.retry.map(|retry| at_most(retry, now, longest_wait));
    launches
}

fn order(launches: &mut Launches, count: u32, now: Timestamp) {
    if count == 0 {
        return;
    }
    launches.grew = Some(now);
    // Where the tag is full, the latest order waits with this one. Calling a launch late too soon would cost money.
    let merged = if launches.coming.len() >= Launches::MOST_ORDERS { launches.coming.pop() } else { None };
    launches.coming.push((now, count.saturating_add(merged.map_or(0, |(_, count)| count))));
}

fn take_oldest(launches: &mut Launches, mut count: u32) {
    for (_, left) in &mut launches.coming {
        let taken = count.min(*left);
        (count, *left) = (count - taken, *left - taken);
    }
    launches.coming.retain(|&(_, left)| left > 0);
}
