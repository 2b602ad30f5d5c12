//! Where something else grows the group: whether it only buys back what we remove.

use super::remover::Remover;
use crate::cluster::settings::Mode;
use crate::cluster::state::Subject;
use crate::plan::flaps;

pub fn watch(remover: &mut Remover) {
    let (input, now) = (remover.input, remover.input.workload.now());
    for group in input.groups.iter().filter(|group| group.settings.mode == Mode::In) {
        let (record, desired) = (&group.state.flaps, group.group.desired);
        let Some(lowest) = record.lowest.filter(|_| flaps::is_flap(record, now)) else { continue };
        if desired <= lowest {
            remover.decision.groups[group.id].flaps.lowest = Some(desired);
            continue;
        }
        let was_needed = input.has_new_demand() || !remover.trial().has_headroom();
        let removals = &mut remover.decision.groups[group.id];
        removals.flaps = flaps::after_flap(now);
        if !was_needed {
            removals.setbacks.strike(Subject::BoughtBack, now);
        }
    }
}
