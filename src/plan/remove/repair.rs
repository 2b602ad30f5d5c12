//! Instances that never joined, or have been disconnected or impaired for long. At most one is replaced at a time.

use jiff::{SignedDuration, Timestamp};
use rustc_hash::FxHashSet;

use super::candidate::Candidate;
use super::outage::PROVEN_AFTER;
use super::remover::{Remover, RoomFirst};
use super::trial::Onto;
use crate::cluster::state::{BackOff, Joined, RemovalReason, Repairs, Setbacks, Stored, Streak, whole_seconds};
use crate::plan::hold::RemovalHold;
use crate::plan::input::{GroupInput, Input};
use crate::plan::removal::Removal;
use crate::plan::{movable, timers};
use crate::room::workload::{Host, HostId, HostStatus, Workload};

/// Replacements in a row that may fail to help before the next has to wait, and how long it then waits.
const MOST_IN_VAIN: u32 = 3;
const FIRST_WAIT: SignedDuration = SignedDuration::from_hours(6);
/// Each takes a call, and only the first that passes is repaired.
const MOST_CHECKED: usize = 10;

pub fn replace(remover: &mut Remover) {
    let (input, workload) = (remover.input, remover.input.workload);
    // A canary that never joins has to make way for the next.
    let watched =
        || input.groups.iter().filter(|group| group.repairs() || group.renews() && !group.outdated.members.is_empty());
    if watched().next().is_none() {
        return;
    }
    let recorded: FxHashSet<&str> = workload.cluster.instances.iter().map(|record| &*record.ec2_id).collect();
    for group in watched().filter(|group| group.permissions.may_shrink) {
        remover.decision.groups[group.id].repairs = Some(up_to_date(workload, group, &recorded));
    }
    let mut line: Vec<_> = workload.hosts.indices().filter_map(|id| broken(remover, id)).collect();
    line.sort_by_key(|one| (!one.group.permissions.may_shrink, timers::down_since(one.host, workload.now())));
    let next =
        line.iter().filter(|one| one.not_yet.is_none() && remover.delay(one).or(remover.must_keep(one)).is_none());
    remover.decision.records_to_check = next.take(MOST_CHECKED).flat_map(|one| one.removal(input).records).collect();
    let mut sellers: Vec<_> = input.groups.iter().collect();
    sellers.sort_by_key(|group| group.preference);
    // A dead agent's containers may still be serving, so the room for its tasks comes first.
    for (candidate, _) in remover.make_room_and_let_go(line, &RoomFirst { onto: Onto::Any, sellers }) {
        let group = candidate.group;
        let first = input.services.work(candidate.host).next().map(|(_, shape)| workload.shapes[shape].name());
        remover.hold(&candidate, RemovalHold::RoomFirst { task: first.unwrap_or_default().to_owned() });
        remover.decision.groups[group.id].holds.extend(group.cannot_buy(1));
        remover.decision.blocked |= group.permissions.may_shrink && group.permissions.may_grow;
    }
    for group in watched() {
        replace_stranger(remover, group);
        expect_repair(remover, group);
    }
}

fn broken<'r>(remover: &Remover<'r>, id: HostId) -> Option<Candidate<'r>> {
    let (input, host) = (remover.input, &remover.input.workload.hosts[id]);
    let why = match host.status {
        HostStatus::Disconnected => RemovalReason::Disconnected,
        HostStatus::Impaired => RemovalReason::Impaired,
        _ => return None,
    };
    let candidate = Candidate::new(input, id, why).filter(|one| one.group.repairs())?;
    let is_long = timers::is_long_broken(host, input.workload.now()) || !candidate.group.permissions.keeps_state;
    let not_yet = || {
        (still_at_work(input, host).or_else(|| serves_alone(input, host)))
            .or_else(|| pause(remover, candidate.group, Some(host)))
    };
    is_long.then(not_yet).map(|not_yet| Candidate { not_yet, ..candidate })
}

/// A dead agent cannot stop a task, so one that ECS has given up may well be running still.
fn still_at_work(input: &Input, host: &Host) -> Option<RemovalHold> {
    timers::stopping_on(&input.services, host).find_map(|task| match task.service() {
        Some(_) => movable::keeps_data(&input.services.local_data, task),
        None => Some(RemovalHold::Standalone { task: task.family().to_owned() }),
    })
}

/// An agent that is connected stops its tasks when told to, and a service at a minimum of 0 may have no other.
fn serves_alone(input: &Input, host: &Host) -> Option<RemovalHold> {
    let services = &input.services;
    let mut serving = services.work(host).filter(|(task, _)| host.instance.connected && task.health != Some(false));
    serving.find_map(|(task, shape)| {
        let mut elsewhere = input.workload.usable().flat_map(|other| services.work(other));
        let hold = movable::would_go_down(services.of_shape(shape)?, 0)?;
        let has_another =
            elsewhere.any(|(other, shape)| other.group == task.group && services.has_proved_itself(other, shape));
        (!has_another).then_some(hold)
    })
}

/// Why the group replaces no further instance now. `host` is `None` for one that never joined.
fn pause(remover: &Remover, group: &GroupInput, host: Option<&Host>) -> Option<RemovalHold> {
    let now = remover.input.workload.now();
    if let Some(full) = group.no_room_for(&[Repairs::TAG, Joined::TAG, Setbacks::TAG]) {
        return Some(full.into());
    }
    let streak = remover.decision.groups[group.id].repairs.as_ref()?.0.streak?;
    let back_off = BackOff { at: streak.last, strikes: streak.count }.forgiving(MOST_IN_VAIN - 1);
    let is_in_vain = now < back_off.until(FIRST_WAIT) && may_be_a_replacement(host, streak);
    let is_awaited = group.supply.coming > 0 && now.duration_since(streak.last) < group.settings.boot;
    RemovalHold::first_of([
        (is_in_vain, RemovalHold::RepairsDidNotHelp { replaced: streak.count }),
        (is_awaited, RemovalHold::Pace),
    ])
}

fn may_be_a_replacement(host: Option<&Host>, streak: Streak) -> bool {
    host.is_none_or(|host| host.instance.registered_at >= streak.since)
}

/// One that is only slow to boot gets twice the time that a launch is waited for.
fn replace_stranger(remover: &mut Remover, group: &GroupInput) {
    let (why, now) = (RemovalReason::NeverJoined, remover.input.workload.now());
    let suspect = remover.decision.groups[group.id].repairs.as_ref().and_then(|(record, _)| record.suspect.clone());
    let Some((id, _)) = suspect.filter(|(_, since)| now.duration_since(*since) > 2 * group.settings.boot) else {
        return;
    };
    let hold = (remover.stop(group, why).or_else(|| remover.remaining[group.id].keeps_by_choice(&id, None)))
        .or_else(|| pause(remover, group, None))
        .or((!remover.budget.allows(group, why)).then_some(RemovalHold::Pace));
    match hold {
        Some(hold) => remover.decision.groups[group.id].holds.add_for(&id, hold),
        None => {
            remover.budget.spend(group, why);
            remover.decision.groups[group.id].remove.push(Removal::new(&id, why));
        }
    }
}

/// Works out the record to store once the repair that is planned or under way has been made.
fn expect_repair(remover: &mut Remover, group: &GroupInput) {
    let (workload, removals) = (remover.input.workload, &mut remover.decision.groups[group.id]);
    let mut planned = removals.remove.iter().chain(removals.marked.iter().map(|marked| &marked.removal));
    let Some(((record, _), removal)) = removals.repairs.as_ref().zip(planned.find(|it| it.why.is_repair())) else {
        return;
    };
    let host = workload.hosts_of(group.id).find(|host| host.instance.ec2_id == removal.ec2_id);
    let last: Timestamp = whole_seconds(workload.now());
    let streak = match record.streak {
        Some(streak) => {
            Streak { last, count: streak.count.saturating_add(may_be_a_replacement(host, streak).into()), ..streak }
        }
        // Its room was bought before it went.
        None => Streak { template: group.outdated.image_key, since: last - timers::BROKEN_FOR, last, count: 1 },
    };
    let suspect = record.suspect.clone().filter(|(id, _)| *id != removal.ec2_id);
    removals.repairs_once_done = Some(Repairs { suspect, streak: Some(streak) });
}

fn up_to_date(workload: &Workload, group: &GroupInput, recorded: &FxHashSet<&str>) -> (Repairs, Joined) {
    let (stored, now) = (group.state, workload.now());
    let mut joined = Joined::default();
    let mut strangers = Vec::new();
    for member in &group.group.members {
        if recorded.contains(&*member.id) || stored.joined.may_have(&member.id) {
            joined.add(&member.id);
        } else if member.lifecycle.is_serving() {
            strangers.push(member);
        }
    }
    // One that must stay anyway would keep the others from being watched.
    strangers.sort_by_key(|member| member.protected && !group.group.protects_new);
    let watched = stored.repairs.suspect.clone().filter(|(id, _)| {
        strangers
            .first()
            .is_some_and(|first| strangers.iter().any(|member| member.id == *id && member.protected <= first.protected))
    });
    let suspect = watched.or_else(|| strangers.first().map(|member| (member.id.clone(), whole_seconds(now))));
    let is_over = |streak: &Streak| {
        let is_proof = |host: &Host| {
            let born = host.instance.registered_at;
            host.is_usable() && born >= streak.since && now.duration_since(born) >= PROVEN_AFTER
        };
        streak.template != group.outdated.image_key || workload.hosts_of(group.id).any(is_proof)
    };
    (Repairs { suspect, streak: stored.repairs.streak.filter(|streak| !is_over(streak)) }, joined)
}
