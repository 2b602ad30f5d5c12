//! Instances whose tasks fit on the others. All that could go are found; which go now is a matter of time.

use std::cmp::Reverse;

use index_vec::{IndexVec, index_vec};
use jiff::Timestamp;

use super::candidate::Candidate;
use super::remover::{Remover, Tried};
use super::trial::Onto;
use crate::cluster::settings::Headroom;
use crate::cluster::state::{RemovalReason, SpareRecord, Stored};
use crate::plan::hold::RemovalHold;
use crate::plan::input::GroupInput;
use crate::plan::preview::Preview;
use crate::room::workload::GroupId;

/// In times `aot_consolidate_minutes`: two hours by default.
const WAITS_AFTER_A_SHORTAGE: i32 = 6;

/// `lately_idle` are empty, but have not been so for long enough to go as idle.
pub fn remove<'r>(remover: &mut Remover<'r>, lately_idle: Vec<Candidate<'r>>) {
    let input = remover.input;
    if !input.groups.iter().any(|group| input.surveys(group)) {
        return;
    }
    let going_anyway = remover.decision.groups.iter().map(|removals| removals.removable as usize).sum::<usize>()
        - remover.decision.groups.iter().map(|removals| removals.draining as usize).sum::<usize>();
    let Tried { could_go, stay, .. } = survey(remover, lately_idle);
    let moves = could_go.iter().map(|one| input.services.work(one.host).count() as u32);
    let moves: Vec<u32> = moves.chain(std::iter::repeat_n(0, going_anyway)).collect();
    let busy = stay.iter().filter(|(one, _)| one.host.busy);
    let causes: Vec<_> = busy.clone().map(|(one, hold)| (one.ec2_id(), hold.clone())).collect();
    remover.decision.preview = Some(Preview::of(input.workload, input.reads, &moves, &causes));
    for (candidate, hold) in busy.clone().filter(|(one, _)| one.group.consolidates()) {
        remover.hold(candidate, hold.clone());
    }
    // Where one task is protected others may be, and asking round by round would not get past them.
    let may_be_protected = busy.map(|(one, _)| one).filter(|_| !input.reads.protected_tasks.is_empty());
    for candidate in could_go.iter().chain(may_be_protected) {
        if candidate.group.consolidates() || input.is_preview {
            remover.check_protection(candidate);
        }
    }
    let mut ripe = note_spare_room(remover, &could_go, stay);
    for candidate in could_go.iter().filter(|one| one.group.consolidates()) {
        match candidate.not_yet.clone().or((ripe[candidate.group.id] == 0).then_some(RemovalHold::NotSpareLongEnough)) {
            Some(hold) if candidate.host.busy => remover.hold(candidate, hold),
            // It has been named as idle.
            Some(_) => {}
            None => {
                ripe[candidate.group.id] -= 1;
                remover.let_go(candidate);
            }
        }
    }
}

fn survey<'r>(remover: &mut Remover<'r>, lately_idle: Vec<Candidate<'r>>) -> Tried<'r> {
    let input = remover.input;
    let busy = remover.candidates(RemovalReason::Consolidation).filter(|one| one.host.busy && input.surveys(one.group));
    let empty = lately_idle.into_iter().map(|one| Candidate { why: RemovalReason::Consolidation, ..one });
    let mut line: Vec<_> = empty.chain(busy).map(|one| Candidate { not_yet: not_yet(remover, &one), ..one }).collect();
    // No task is moved onto an instance that is empty. After those, the cheapest to move goes first.
    line.sort_by_cached_key(|one @ Candidate { group, host, .. }| {
        let reserved = host.space.registered.minus(host.space.free);
        let cost = (input.services.work(host).count(), reserved.memory, Reverse(group.preference));
        let is_current = !group.outdated.has(one.ec2_id());
        (host.busy, is_current, Reverse(group.settings.priority), cost, host.instance.registered_at)
    });
    // Those that can go now must not depend on others that cannot, whether for room or for the balance of zones.
    let is_real = |group: &GroupInput| group.consolidates() && !remover.is_beside_real(group);
    let (now, later): (Vec<_>, Vec<_>) =
        line.into_iter().partition(|one| !one.host.busy || one.not_yet.is_none() && is_real(one.group));
    let mut tried = Tried::default();
    remover.try_each(now, &mut tried);
    let waiting = tried.wait_for_zone.drain(..).map(|one| Candidate { not_yet: Some(RemovalHold::Zone), ..one });
    let line = waiting.chain(later).collect();
    remover.try_each(line, &mut tried);
    tried.stay.extend(tried.wait_for_zone.drain(..).map(|one| (one, RemovalHold::Zone)));
    tried
}

fn not_yet(remover: &Remover, candidate: &Candidate) -> Option<RemovalHold> {
    let (input, group, now) = (remover.input, candidate.group, remover.input.workload.now());
    let is_recent = |at: Timestamp| now.duration_since(at) < group.settings.consolidation.wait;
    let growth = &remover.growth.groups[group.id];
    let has_grown = group.supply.coming > 0 || group.supply.launches.grew.is_some_and(is_recent);
    let is_growing = remover.to_add(group) > 0 || !remover.growth.taken_back.is_empty();
    (remover.delay(candidate))
        .or(RemovalHold::first_of([
            (group.consolidates() && !group.settings.may_consolidate_at(now), RemovalHold::OutsideWindow),
            (is_growing, RemovalHold::GrewLately),
            // A group that would grow if it could would take the drain back at once.
            (growth.short > 0 || growth.holds.iter().next().is_some(), RemovalHold::RoomWanted),
        ]))
        .or_else(|| candidate.not_ready_to_move(input, &[SpareRecord::TAG]))
        .or_else(|| {
            RemovalHold::first_of([
                (
                    input.services.work(candidate.host).any(|(task, _)| is_recent(task.created_at)),
                    RemovalHold::TasksTooYoung,
                ),
                (group.permissions.times_idleness && has_grown, RemovalHold::GrewLately),
                (group.permissions.times_idleness && was_caught_short(group, now), RemovalHold::TasksWaited),
            ])
        })
}

/// Tasks have lately waited in spite of a headroom. Deployments and rises come in runs, so the next would wait too.
fn was_caught_short(group: &GroupInput, now: Timestamp) -> bool {
    let (settings, pause) = (group.settings, WAITS_AFTER_A_SHORTAGE * group.settings.consolidation.wait);
    let headroom = || settings.schedule.at(now).and_then(|window| window.headroom).unwrap_or(settings.headroom);
    group.supply.launches.behind.is_some_and(|at| now < at + pause)
        && !matches!(headroom(), Headroom::Slots(0) | Headroom::Percent(0))
}

/// Brings each group's record of spare room up to date, and says how many more instances it has been able to spare
/// for long enough.
fn note_spare_room<'r>(
    remover: &mut Remover<'r>,
    could_go: &[Candidate],
    stay: Vec<(Candidate<'r>, RemovalHold)>,
) -> IndexVec<GroupId, u32> {
    let (input, now) = (remover.input, remover.input.workload.now());
    let mut spare = index_vec![0; input.groups.len()];
    could_go.iter().for_each(|one| spare[one.group.id] += 1);
    let mut ripe = spare.clone();
    for (candidate, _) in stay.iter().filter(|(one, hold)| one.group.consolidates() && may_pass(hold)) {
        let remaining = &remover.remaining[candidate.group.id];
        let is_kept = remaining.must_keep(candidate.why, candidate.host.instance).is_some()
            || remaining.waits_for_zone(candidate.why, candidate.ec2_id());
        if !is_kept && remover.trial().give_up(candidate, Onto::Paper).is_ok() {
            remover.remaining[candidate.group.id].take(candidate.ec2_id());
            spare[candidate.group.id] += 1;
        }
    }
    for group in input.groups.iter().filter(|group| group.permissions.times_idleness) {
        let (removals, wait) = (&mut remover.decision.groups[group.id], group.settings.consolidation.wait);
        let staying = (group.group.serving().count() as u32).saturating_sub(removals.removable);
        let needed = staying.saturating_sub(spare[group.id]);
        let is_timed = group.consolidates() && spare[group.id] + removals.draining > 0;
        removals.spare = if is_timed { group.state.spare.after(needed, now, wait) } else { SpareRecord::default() };
        ripe[group.id] = removals.spare.enough(now, wait).map_or(0, |enough| staying.saturating_sub(enough));
    }
    ripe
}

/// These come and go with every task that starts. Timing the spare room by them would start the wait again and again,
/// so it is timed by whether the tasks would fit on fewer instances at all.
fn may_pass(hold: &RemovalHold) -> bool {
    use RemovalHold::*;
    matches!(
        hold,
        Headroom { .. } | NeededSoon | Flapped | NoRoomElsewhere { .. } | Standalone { .. } | TaskProtected { .. }
    )
}
