//! Instances that are outdated. New ones come first, and the first of them is a canary.

use rustc_hash::FxHashSet;

use super::canary::Canary;
use super::candidate::Candidate;
use super::remover::{Remover, RoomFirst};
use super::trial::Onto;
use crate::cluster::settings::Mode;
use crate::cluster::state::{RemovalReason, Renewal, Stored};
use crate::plan::hold::RemovalHold;
use crate::plan::input::{GroupInput, Input};
use crate::room::workload::HostId;

pub fn replace(remover: &mut Remover) {
    let input = remover.input;
    for group in input.groups.iter().filter(|group| group.renews() && input.reads.removal_fault.is_none()) {
        let (canary, removals) = (remover.canaries[group.id].clone(), &mut remover.decision.groups[group.id]);
        removals.renewal = canary.as_ref().map(|canary| canary.record.clone()).unwrap_or_default();
        let Some(canary) = canary else { continue };
        let is_under_way = removals.marked.iter().any(|marked| marked.removal.why == RemovalReason::Outdated);
        remover.decision.blocked |= canary.failure.is_some() || canary.record.failures.is_some();
        let own = remover.candidates(RemovalReason::Outdated).filter(|one| one.group.id == group.id);
        let own = own.filter(|one| !canary.bystanders.iter().any(|id| id == one.ec2_id()));
        let (old, new): (Vec<_>, Vec<_>) = own.partition(|one| group.outdated.has(one.ec2_id()));
        // What has worked stays while its successor is in doubt, and so does a canary that may yet succeed.
        let is_in_doubt = !canary.has_proved_itself && (canary.is_on_trial || is_under_way);
        let kept: Vec<_> = match &canary.failure {
            Some(failure) => old.iter().map(|one| (one.id, failure.clone())).collect(),
            None => old.iter().chain(&new).filter(|_| is_in_doubt).map(|one| (one.id, RemovalHold::Canary)).collect(),
        };
        renew(remover, group, &canary, is_under_way, old, &new);
        // The new instances are the proof that a drained one waits for.
        let begins = remover.decision.groups[group.id].remove.iter().any(|one| one.why == RemovalReason::Outdated);
        let proof = new.iter().filter(|_| is_under_way || begins).map(|one| (one.id, RemovalHold::Needed));
        remover.needed.extend(proof.chain(kept));
    }
}

fn renew<'r>(
    remover: &mut Remover<'r>,
    group: &'r GroupInput<'r>,
    canary: &Canary,
    is_under_way: bool,
    mut line: Vec<Candidate<'r>>,
    new: &[Candidate<'r>],
) {
    let input = remover.input;
    // One has gone first, so no other is drained before there is a new instance to try.
    let awaits_canary = canary.record.first.is_some() && new.is_empty();
    let is_outside = !group.settings.may_renew_at(input.workload.now());
    // An empty instance gives a canary no task. Until another has been drained, it might wait for the proof in vain.
    let goes_first = new.is_empty() && !group.renewal_can_buy(1);
    let spares_empty = canary.awaits_a_task && !goes_first && !is_under_way;
    sort(input, group, &mut line, new);
    for candidate in &mut line {
        candidate.not_yet = (canary.failure.clone().or(is_outside.then_some(RemovalHold::OutsideWindow)))
            .or((spares_empty && !candidate.host.busy).then_some(RemovalHold::Canary))
            .or_else(|| candidate.not_ready_to_move(input, &[Renewal::TAG]));
    }
    if !canary.has_proved_itself {
        remover.budget.move_one_at_a_time(group);
    }
    let new: FxHashSet<HostId> = new.iter().map(|one| one.id).collect();
    let is_new = |id: HostId| new.contains(&id);
    let room = RoomFirst { onto: Onto::Only(&is_new), sellers: vec![group] };
    let mut hopeless = remover.make_room_and_let_go(line, &room);
    let can_buy = group.renewal_can_buy(remover.to_add(group) + 1);
    if !can_buy && !awaits_canary && group.supply.coming + remover.decision.groups[group.id].bought() == 0 {
        let line = hopeless.into_iter().map(|(candidate, _)| candidate).collect();
        hopeless = remover.make_room_and_let_go(line, &RoomFirst { onto: Onto::Any, sellers: Vec::new() });
    }
    for (candidate, hold) in hopeless {
        let is_capped = !can_buy && group.supply.coming == 0;
        let lacks_room = matches!(hold, RemovalHold::NoRoomElsewhere { .. } | RemovalHold::Headroom { .. });
        let capped = RemovalHold::NoRoomToReplace {
            why: match group.settings.mode {
                Mode::In => "aot_scaling=in buys none; add an instance, or set auto".into(),
                _ => format!("the group is at MaxSize {}; raise that", group.group.max),
            },
        };
        remover.hold(&candidate, if is_capped && lacks_room { capped } else { hold });
    }
}

/// ECS cannot cordon an instance, so tasks may land on one that is drained later. Fewest do if the drain is in a zone
/// that has an empty new instance, and takes the emptiest old one. But the last to go must be in the fullest zone,
/// or the extra instance could never be taken off again.
fn sort<'r>(input: &Input, group: &GroupInput, line: &mut [Candidate<'r>], new: &[Candidate<'r>]) {
    let zone_of = |one: &Candidate<'r>| one.host.instance.zone();
    let old_in = |zone: &str| group.group.serving().filter(|it| it.zone == zone && group.outdated.has(&it.id)).count();
    let zones: Vec<_> =
        group.group.zones.iter().map(|zone| (&**zone, group.group.serving_in(zone), old_in(zone))).collect();
    let most = zones.iter().map(|&(_, size, _)| size).max();
    let with_room: FxHashSet<&str> = new.iter().filter(|one| !one.host.busy).map(zone_of).collect();
    line.sort_by_cached_key(|one| {
        let is_in_fullest = zones.iter().any(|&(zone, size, _)| zone == zone_of(one) && Some(size) == most);
        let leaves_a_zone_new = zones.iter().any(|&(zone, _, old)| old <= usize::from(zone == zone_of(one)));
        let tasks = input.services.work(one.host).count();
        (is_in_fullest && leaves_a_zone_new, !with_room.contains(zone_of(one)), tasks, one.host.instance.registered_at)
    });
}
