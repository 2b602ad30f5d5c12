//! The drains that earlier passes began: whether each may go on, and what one that fails teaches.

use jiff::{SignedDuration, Timestamp};

use super::candidate::Candidate;
use super::remover::Remover;
use crate::cluster::model::{Status, Task};
use crate::cluster::settings::Mode;
use crate::cluster::state::{Drain, RemovalReason, Subject, in_the_past};
use crate::plan::hold::{Barred, RemovalHold};
use crate::plan::input::{GroupInput, Input};
use crate::plan::removal::{Marked, Removal, Verdict};
use crate::plan::{movable, remaining, timers};
use crate::room::workload::{Host, HostStatus};

/// Growth so near to the taking back of a drain makes up for room that the drain cost.
const BOUGHT_WITHIN: SignedDuration = SignedDuration::from_mins(10);

/// Also names the hosts that are left alone.
pub fn see_to(remover: &mut Remover) {
    let (input, mut line) = (remover.input, Vec::new());
    for one in input.workload.hosts.indices().filter_map(|id| Candidate::new(input, id, RemovalReason::Idle)) {
        let (host, is_draining) = (one.host, one.host.instance.status == Status::Draining);
        let hold = match Drain::read(host.instance) {
            _ if remover.remaining[one.group.id].is_terminating(one.ec2_id()) => continue,
            Ok(Some(mark)) if one.group.permissions.may_take_back => {
                line.push((Candidate { why: mark.why, ..one }, mark));
                continue;
            }
            Ok(Some(_)) if is_draining => RemovalHold::DrainStranded,
            Err(_) if is_draining => Barred::UnreadableState.into(),
            _ if is_draining => RemovalHold::DrainedByOthers,
            _ if one.group.repairs() && timers::is_long_broken(host, input.workload.now()) => continue,
            _ if host.status == HostStatus::Disconnected => RemovalHold::Disconnected,
            _ if host.status == HostStatus::Impaired => RemovalHold::Impaired,
            _ => continue,
        };
        remover.hold(&one, hold);
    }
    let held_by_zone = remaining::in_rounds(line, |(drained, mark)| {
        let objection = objection(remover, &drained, mark);
        if objection.is_none() && remover.remaining[drained.group.id].waits_for_zone(mark.why, drained.ec2_id()) {
            return Some((drained, mark));
        }
        pass_on(remover, &drained, mark, objection);
        None
    });
    for (drained, mark) in held_by_zone {
        pass_on(remover, &drained, mark, Some(RemovalHold::Zone));
    }
    if let Some(outage) = &remover.outage {
        remover.decision.holds.add(outage.hold.clone());
    }
}

fn objection(remover: &Remover, drained: &Candidate, mark: Drain) -> Option<RemovalHold> {
    let Candidate { group, host, id, .. } = *drained;
    let stuck = stuck_services(remover.input, drained, mark);
    let failure = remover.canaries[group.id].as_ref().and_then(|canary| canary.failure.clone());
    (remover.growth.taken_back.contains(&id).then_some(RemovalHold::RoomWanted))
        .or_else(|| group.permissions.bars_removal())
        .or_else(|| switched_off(group, mark.why))
        .or_else(|| has_lost_its_reason(remover.input, drained).then_some(RemovalHold::Recovered))
        .or_else(|| (!stuck.is_empty()).then(|| RemovalHold::TimedOut { services: stuck.join(", ") }))
        .or_else(|| remover.input.services.objection(host, mark.why).filter(|_| mark.why != RemovalReason::Idle))
        .or_else(|| remover.stop(group, mark.why))
        .or(failure.filter(|_| mark.why == RemovalReason::Outdated))
        .or_else(|| remover.remaining[group.id].must_keep(mark.why, host.instance))
}

fn switched_off(group: &GroupInput, why: RemovalReason) -> Option<RemovalHold> {
    let (tag, is_on) = match why {
        RemovalReason::Idle => return None,
        RemovalReason::Consolidation | RemovalReason::PreferredGroup => ("aot_consolidate", group.consolidates()),
        RemovalReason::Outdated => ("aot_renew", group.renews()),
        RemovalReason::Disconnected | RemovalReason::Impaired | RemovalReason::NeverJoined => {
            ("aot_repair", group.repairs())
        }
    };
    (!is_on).then_some(RemovalHold::SwitchedOff { tag })
}

/// Its agent is back, or the launch template has been rolled back.
fn has_lost_its_reason(input: &Input, drained: &Candidate) -> bool {
    let is_read = input.reads.is_whole_for_removal();
    drained.why.is_repair() && drained.host.instance.is_sound()
        || drained.why == RemovalReason::Outdated && is_read && !drained.group.outdated.has(drained.ec2_id())
}

/// When the drain's time is up: the services that still have a task on the host, or are not whole elsewhere.
fn stuck_services<'s>(input: &'s Input, drained: &Candidate<'s>, mark: Drain) -> Vec<&'s str> {
    let (services, host) = (&input.services, drained.host);
    // A dead agent never reports that a task has stopped.
    let stopping: Vec<&Task> = timers::stopping_on(services, host).filter(|_| host.instance.connected).collect();
    let is_at_work = !stopping.is_empty() || has_only_just_exited(input, drained, mark);
    if mark.undo || !mark.is_overdue(input.workload.now(), is_at_work) {
        return Vec::new();
    }
    let stopping = stopping.into_iter().filter(|_| !mark.why.is_repair());
    let tasks = services.work(host).map(|(task, _)| task).chain(stopping);
    // A later drain that moves the same service answers for its newest tasks.
    let later = || input.workload.hosts.iter().filter_map(Host::our_drain).filter(|it| it.idle_since > mark.idle_since);
    let awaited = awaited(input, mark).filter(|name| !later().any(|other| other.awaited.may_have(name)));
    let mut names: Vec<&str> = tasks.filter_map(Task::service).chain(awaited).collect();
    names.sort_unstable();
    names.dedup();
    names
}

/// A service that stops first may start a replacement only once its task has exited, and that must then prove itself.
fn has_only_just_exited(input: &Input, drained: &Candidate, mark: Drain) -> bool {
    timers::ended_on(&input.services, drained.host).any(|task| {
        let mut services = input.workload.cluster.services.iter();
        let service =
            services.find(|service| task.service() == Some(&service.name) && mark.awaited.may_have(&service.name));
        service.zip(task.stopped_at).is_some_and(|(service, at)| {
            input.workload.now().duration_since(at) < movable::TIME_TO_MOVE + movable::time_to_prove(service)
        })
    })
}

/// The services that stopped a task for this drain, and have none in its place that has proved itself.
fn awaited<'s>(input: &'s Input, mark: Drain) -> impl Iterator<Item = &'s str> {
    let stopping_first = input.workload.replicas.iter().filter(|set| movable::stops_first(set.service));
    let moved = stopping_first.filter(move |set| mark.awaited.may_have(&set.service.name));
    let is_in_doubt = move |&(task, shape): &(&Task, _)| {
        task.created_at >= mark.idle_since && !input.services.has_proved_itself(task, shape)
    };
    let unfinished =
        moved.filter(move |set| set.service.running < set.service.desired() || set.tasks.iter().any(is_in_doubt));
    unfinished.map(|set| &*set.service.name)
}

fn pass_on(remover: &mut Remover, drained: &Candidate, mark: Drain, objection: Option<RemovalHold>) {
    let (input, group, now) = (remover.input, drained.group, remover.input.workload.now());
    let is_draining = drained.host.instance.status == Status::Draining && !mark.undo;
    let verdict = match objection {
        // Its tasks go on moving meanwhile, and another zone may lose an instance before they are gone.
        Some(RemovalHold::Zone) if mark.why != RemovalReason::Idle && !mark.is_overdue(now, false) => {
            Verdict::Wait(RemovalHold::Zone)
        }
        Some(hold) => Verdict::TakeBack(hold),
        None => match wait(remover, drained, mark) {
            // No task may ever land on a new instance.
            Some(hold) if mark.is_overdue(now, true) => Verdict::TakeBack(hold),
            hold => hold.map_or(Verdict::Finish, Verdict::Wait),
        },
    };
    if is_draining {
        remover.check_protection(drained);
    }
    match &verdict {
        _ if mark.undo => note_taken_back(remover, drained),
        Verdict::TakeBack(hold) if is_draining => note_cause(remover, drained, mark, hold),
        Verdict::Finish | Verdict::Wait(_) if is_draining => count_as_going(remover, drained, mark, &verdict),
        _ => {}
    }
    // Where nothing else would launch a new instance, the group must not shrink before the last old one goes.
    let needs_successor =
        mark.why == RemovalReason::Outdated && group.settings.mode == Mode::In && group.outdated.members.len() > 1;
    let removal = Removal {
        moves: Vec::new(),
        until: mark.until,
        idle_since: in_the_past(mark.idle_since, now),
        idle_version: mark.idle_version,
        awaited: mark.awaited,
        replace: needs_successor
            || mark.why.is_replacement() && remover.remaining[group.id].must_replace(drained.ec2_id()),
        ..drained.removal(input)
    };
    // A later read of this pass may still list it.
    if mark.why.is_replacement() && !removal.replace && is_draining && mark.empty && verdict == Verdict::Finish {
        remover.remaining[group.id].take(drained.ec2_id());
    }
    remover.decision.groups[group.id].marked.push(Marked { removal, verdict, is_overdue: mark.is_overdue(now, false) });
}

/// Why a drain that may go on must not end yet.
fn wait(remover: &mut Remover, drained: &Candidate, mark: Drain) -> Option<RemovalHold> {
    if let Some(service) = awaited(remover.input, mark).next() {
        return Some(RemovalHold::Unproved { service: service.to_owned() });
    }
    let group = drained.group;
    let canary = remover.canaries[group.id].as_mut().filter(|_| mark.why == RemovalReason::Outdated && !mark.undo)?;
    let has_no_new = group.group.serving().count() == group.outdated.members.len() + canary.bystanders.len();
    if has_no_new && !group.renewal_can_buy(1) && group.supply.coming == 0 {
        canary.record.first.get_or_insert_with(|| drained.ec2_id().to_owned());
    }
    let goes_first = canary.record.first.as_deref() == Some(drained.ec2_id());
    (!canary.has_proved_itself && !goes_first).then_some(RemovalHold::Canary)
}

fn count_as_going(remover: &mut Remover, drained: &Candidate, mark: Drain, verdict: &Verdict) {
    let (group, removals) = (drained.group, &mut remover.decision.groups[drained.group.id]);
    if !mark.why.is_replacement() {
        remover.remaining[group.id].take(drained.ec2_id());
        removals.removable += 1;
        removals.draining += 1;
    }
    if mark.empty && mark.why.moves_by_choice() && *verdict == Verdict::Finish {
        // Giving back what was bought for a drain that failed shows nothing.
        let mut grew = remover.input.groups.iter().filter_map(|group| group.supply.launches.grew);
        let is_for_it = |struck: Timestamp| grew.any(|grew| grew.duration_until(struck).abs() <= BOUGHT_WITHIN);
        if !group.state.setbacks.last_strike(Subject::Moves).is_some_and(is_for_it) {
            removals.setbacks.forgive(Subject::Moves);
        }
        // A task that its load balancer rejects can look sound. Only a drain that ends shows that ECS accepted it.
        let canary = remover.canaries[group.id].as_mut().filter(|canary| canary.has_proved_itself);
        canary
            .filter(|_| mark.why == RemovalReason::Outdated)
            .into_iter()
            .for_each(|canary| canary.record.failures = None);
    }
    // If its tasks all landed on other old instances, the next drain is the canary's chance.
    let has_spared_canary = *verdict == Verdict::Wait(RemovalHold::Canary)
        && !drained.host.busy
        && remover.canaries[group.id].as_ref().is_some_and(|canary| !canary.is_on_trial);
    if mark.why != RemovalReason::Idle && !has_spared_canary {
        remover.budget.note_under_way(group, mark.why);
    }
}

/// Leaves alone what made the drain fail.
fn note_cause(remover: &mut Remover, drained: &Candidate, mark: Drain, hold: &RemovalHold) {
    let (input, id, now) = (remover.input, drained.group.id, remover.input.workload.now());
    let stuck = stuck_services(input, drained, mark);
    let canary =
        remover.canaries[id].as_mut().filter(|canary| mark.why == RemovalReason::Outdated && !canary.has_proved_itself);
    let setbacks = &mut remover.decision.groups[id].setbacks;
    match (hold, canary) {
        (RemovalHold::TimedOut { .. } | RemovalHold::Canary, Some(canary)) => canary.fail(input),
        (RemovalHold::TimedOut { .. }, None) => {
            stuck.into_iter().for_each(|name| _ = setbacks.strike(Subject::Service(name), now))
        }
        (RemovalHold::TaskProtected { service }, _) => _ = setbacks.strike(Subject::Service(service), now),
        _ => {}
    }
}

/// Whoever took the drain back, and for whatever cause, the mark says so until it is cleared.
fn note_taken_back(remover: &mut Remover, drained: &Candidate) {
    let (input, id, now) = (remover.input, drained.group.id, remover.input.workload.now());
    // A bad image has its own back-off, which ends when the launch template changes.
    let is_image_at_fault = remover.canaries[id].as_ref().is_some_and(|canary| canary.failure.is_some());
    if drained.why == RemovalReason::Outdated && is_image_at_fault {
        return;
    }
    let setbacks = &mut remover.decision.groups[id].setbacks;
    // Room that new demand wanted says nothing against the next drain.
    let deploying = input.workload.replicas.iter().filter(|set| set.deploying).flat_map(|set| &set.tasks);
    let mut starts = deploying.map(|(task, _)| task.created_at);
    let is_calm = !input.has_new_demand() && !starts.any(|at| now.duration_since(at) < movable::TIME_TO_MOVE);
    if setbacks.strike(drained.subject(), now) && drained.why.moves_by_choice() && is_calm {
        setbacks.strike(Subject::Moves, now);
    }
}
