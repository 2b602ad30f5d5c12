//! Instances whose tasks could run in a group that `aot_priority` prefers, as after a fall-back from Spot.

use super::candidate::Candidate;
use super::remover::{Remover, RoomFirst};
use super::trial::Onto;
use crate::cluster::state::{Drain, RemovalReason, Subject};
use crate::plan::hold::RemovalHold;
use crate::plan::input::{GroupInput, Input};
use crate::room::workload::{HostId, HostStatus};

pub fn move_back(remover: &mut Remover) {
    let (input, now) = (remover.input, remover.input.workload.now());
    for group in input.groups.iter().filter(|group| group.consolidates()) {
        let mut better: Vec<_> =
            input.groups.iter().filter(|other| other.settings.priority < group.settings.priority).collect();
        // A move that is only reported must not keep an instance that would really go.
        better.retain(|other| group.permissions.may_shrink || !other.permissions.may_shrink);
        if better.is_empty() {
            continue;
        }
        better.sort_by_key(|other| other.preference);
        let (setbacks, mut unreliable) = (&mut remover.decision.groups[group.id].setbacks, None);
        let mut sellers = Vec::new();
        for &other in &better {
            let subject = Subject::Unreliable(&other.group.name);
            if is_in_trouble(input, other) {
                setbacks.strike_or_prolong(subject, now);
            }
            match setbacks.until(subject, now) {
                Some(until) => {
                    unreliable = Some(RemovalHold::PreferredUnreliable { group: other.group.name.clone(), until })
                }
                None => sellers.push(other),
            }
        }
        let own = remover.candidates(RemovalReason::PreferredGroup).filter(|one| one.group.id == group.id);
        let mut line: Vec<_> = own.filter(|one| one.host.busy && could_run_in(input, one, &better)).collect();
        for candidate in &mut line {
            candidate.not_yet = (unreliable.clone().filter(|_| !could_run_in(input, candidate, &sellers)))
                .or((!group.settings.may_consolidate_at(now)).then_some(RemovalHold::OutsideWindow))
                .or_else(|| candidate.not_ready_to_move(input, &[]));
        }
        line.sort_by_key(|one| one.host.tasks.len());
        let is_wanted = |id: HostId| sellers.iter().any(|seller| input.workload.hosts[id].group == Some(seller.id));
        let room = RoomFirst { onto: Onto::Only(&is_wanted), sellers: sellers.clone() };
        // Those that get no room there are left to consolidation, which says why they stay.
        remover.make_room_and_let_go(line, &room);
    }
}

/// Its launches fail, or an instance is being taken away, as a Spot interruption does.
fn is_in_trouble(input: &Input, group: &GroupInput) -> bool {
    let mut draining = input.workload.hosts_of(group.id).filter(|host| host.status == HostStatus::Draining);
    group.supply.trouble.is_some() || draining.any(|host| !host.instance.has(Drain::ATTRIBUTE) && host.busy)
}

fn could_run_in(input: &Input, candidate: &Candidate, groups: &[&GroupInput]) -> bool {
    input.services.work(candidate.host).all(|(_, shape)| {
        groups.iter().any(|group| group.new_instance.expected().any(|kind| input.workload.kinds.suits(kind, shape)))
    })
}
