//! Instances that have run nothing but daemons for long enough.

use std::cmp::Reverse;

use index_vec::IndexVec;
use jiff::Timestamp;

use super::candidate::Candidate;
use super::remover::{Remover, Tried};
use crate::cluster::state::RemovalReason;
use crate::plan::hold::RemovalHold;
use crate::plan::timers;
use crate::room::workload::GroupId;

/// Returns the empty instances that have to wait, since they may yet go by consolidation.
pub fn remove<'r>(remover: &mut Remover<'r>) -> Vec<Candidate<'r>> {
    let empty = remover.candidates(RemovalReason::Idle).filter(|candidate| !candidate.host.busy);
    let empty = empty.map(|candidate| Candidate { not_yet: not_yet(remover, &candidate), ..candidate });
    let (ready, waiting): (Vec<_>, Vec<_>) = empty.partition(|candidate| candidate.not_yet.is_none());
    let mut tried = Tried::default();
    remover.try_each(in_order(remover, ready), &mut tried);
    for candidate in tried.could_go {
        remover.decision.groups[candidate.group.id].removable += 1;
        remover.let_go(&candidate);
    }
    let by_zone = tried.wait_for_zone.into_iter().map(|candidate| (candidate, RemovalHold::Zone));
    for (candidate, hold) in tried.stay.into_iter().chain(by_zone) {
        remover.hold(&candidate, hold);
    }
    for candidate in &waiting {
        let is_needed = remover.trial().is_used(candidate.id).then_some(RemovalHold::Needed);
        let stop = remover.stop(candidate.group, candidate.why).or_else(|| candidate.pin(remover.input));
        stop.or(is_needed).or(candidate.not_yet.clone()).into_iter().for_each(|hold| remover.hold(candidate, hold));
    }
    waiting
}

fn not_yet(remover: &Remover, candidate: &Candidate) -> Option<RemovalHold> {
    let (input, group) = (remover.input, candidate.group);
    let is_recent = |at: Timestamp| {
        group.permissions.times_idleness && input.workload.now().duration_since(at) < group.settings.idle
    };
    let Some(since) = timers::idleness(&input.services, candidate.host).since() else {
        return Some(RemovalHold::Stopping);
    };
    let has_grown = remover.to_add(group) > 0 || group.supply.launches.grew.is_some_and(is_recent);
    (remover.delay(candidate)).or(RemovalHold::first_of([
        (is_recent(since), RemovalHold::NotIdleLongEnough),
        (has_grown, RemovalHold::GrewLately),
    ]))
}

/// Within a group the outdated go first, then the oldest. Alike groups take turns, the largest first, so that groups
/// for one zone each stay level.
fn in_order<'r>(remover: &Remover, mut line: Vec<Candidate<'r>>) -> Vec<Candidate<'r>> {
    line.sort_by_key(|one| (!one.group.outdated.has(one.ec2_id()), one.host.instance.registered_at));
    let mut sizes: IndexVec<GroupId, u32> = remover.input.groups.iter().map(|group| group.group.size()).collect();
    let mut ranked = Vec::new();
    for candidate in line {
        let group = candidate.group;
        // Instances that only look removable, in groups that will keep them, must not use up the spare room first.
        let rank = (!group.permissions.may_shrink, Reverse((group.preference, sizes[group.id], &group.group.name)));
        sizes[group.id] = sizes[group.id].saturating_sub(1);
        ranked.push((rank, candidate));
    }
    ranked.sort_by_key(|&(rank, _)| rank);
    ranked.into_iter().map(|(_, candidate)| candidate).collect()
}
