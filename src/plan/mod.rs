//! Scaling. `plan` is one pure function from a cluster to what each of its groups needs, and `execute` carries that out.
//!
//! Each step of planning reads what the steps before it returned, and changes none of it.
//! A plan leaves acting no choice but to stop: `confirm` judges a fresh read before each write that matters.

mod action;
mod asked;
pub mod check;
pub mod confirm;
mod demand;
#[cfg(test)]
mod fixture;
mod flaps;
mod followers;
mod grow;
mod hold;
mod input;
pub mod learn;
mod learning;
mod movable;
mod outdated;
mod output;
mod permissions;
mod preview;
mod remaining;
mod removal;
mod remove;
pub mod replicas;
mod rollouts;
mod series;
mod sizes;
mod supply;
mod target;
mod timers;
mod untagged;
mod writes;

pub use action::{Action, ActionRecord, moving};
pub use demand::Demand;
pub use flaps::REMEMBERED as FLAP_REMEMBERED;
pub use hold::{Barred, GrowthHold, Hold, RemovalHold};
pub use movable::tasks_to_prove;
pub use output::{Basis, GroupPlan, Growth, Plan, StateWrites, Tags};
pub use permissions::switch;
pub use preview::Preview;
pub use removal::{Removal, Verdict};

use crate::cluster::model::{Group, LaunchType, Service};
use crate::cluster::settings::Mode;
use crate::cluster::settings::headroom::Headroom;
use crate::cluster::{Cluster, ScalerReads};
use crate::room::workload::Workload;
use grow::{GroupGrowth, GrowthDecision};
use input::{GroupInput, Input};
use remove::GroupRemovals;
use target::Target;

/// `allow_scaling` is the variable `ALLOW_SCALING`. Without it, every group is planned for as if it said `plan`.
pub fn plan(workload: &Workload, reads: &ScalerReads, allow_scaling: bool) -> Plan {
    decide(workload, reads, allow_scaling, false)
}

/// The plan as `explain` shows it: with the variable set, and with what consolidation could do whatever the tags say.
pub fn plan_with_preview(workload: &Workload, reads: &ScalerReads) -> Plan {
    if !workload.groups.is_empty() {
        return decide(workload, reads, true, true);
    }
    let cluster = untagged::as_if_tagged(workload);
    let Plan { consolidation, tasks_to_check, needs_cluster_use, .. } =
        decide(&Workload::new(&cluster, None), reads, true, true);
    Plan { consolidation, tasks_to_check, needs_cluster_use, ..plan(workload, reads, true) }
}

/// Whether consolidation could move a service's tasks, going by the service's own settings.
pub fn may_ever_move(service: &Service, definition: &crate::cluster::model::Definition) -> bool {
    let would_go_down = service.desired() == 1 && movable::would_go_down(service, 0).is_some();
    movable::objection(service).is_none() && movable::local_volume(service, definition).is_none() && !would_go_down
}

fn decide(workload: &Workload, reads: &ScalerReads, allow_scaling: bool, is_preview: bool) -> Plan {
    let unseen = run_task_would_fail_unseen(workload).then_some(GrowthHold::RunTaskUnseen);
    if workload.groups.is_empty() {
        let mut plan = Plan::default();
        plan.holds.extend(unseen);
        return plan;
    }
    let input = Input::new(workload, reads, allow_scaling, is_preview);
    let target = Target::new(&input);
    let mut growth = grow::decide(&input, &target);
    let removals = remove::decide(&input, &target, &growth);
    for (growth, removals) in growth.groups.iter_mut().zip(&removals.groups) {
        let Some((count, reason)) = removals.buy.clone() else { continue };
        growth.add += count;
        growth.causes.insert("instances to replace".to_owned(), count);
        growth.reason.get_or_insert(reason);
    }

    let is_stuck = |group: &GroupInput| group.supply.is_stuck(growth.groups[group.id].add);
    let blocked = growth.blocked || removals.blocked || !workload.bad.is_empty() || input.groups.iter().any(is_stuck);
    let slack = slack(&input, &target, &growth);
    let decisions = input.groups.iter().zip(growth.groups).zip(removals.groups);
    let mut holds: hold::Holds = [&removals.holds, &growth.holds].into_iter().collect();
    holds.extend(unseen);
    Plan {
        blocked: workload.settings.scaling_asked.then_some(blocked),
        groups: decisions
            .map(|((group, growth), removals)| group_plan(&input, &target, group, growth, removals))
            .collect(),
        holds,
        consolidation: removals.preview,
        tasks_to_check: removals.tasks_to_check,
        records_to_check: removals.records_to_check,
        needs_cluster_use: removals.needs_cluster_use,
        unmet: growth.unmet,
        load: target.load.as_ref().filter(|_| workload.settings.learns()).map(|load| load.sample),
        sample: target.sample,
        forecast: target.forecast,
        slack,
        basis: basis(&input),
    }
}

/// It is known where the room to keep does not follow the tasks, and each of them takes at most a slot.
fn slack(input: &Input, target: &Target, growth: &GrowthDecision) -> Option<u64> {
    let is_percent = |group: &GroupInput| matches!(group.settings.headroom, Headroom::Percent(_));
    let is_fixed = target.rollouts.standing.is_empty() && !input.groups.iter().any(is_percent);
    let is_known =
        is_fixed && growth.demands.is_empty() && target.calculator.shapes.len() == input.workload.shapes.len();
    let may_grow = input.groups.iter().any(|group| group.permissions.may_grow);
    if may_grow { growth.slack } else { Some(u64::MAX) }.filter(|_| is_known)
}

/// Once such a cluster's last task has ended, nothing shows that another is wanted. Only managed scaling queues one.
fn run_task_would_fail_unseen(workload: &Workload) -> bool {
    let Cluster { services, groups, .. } = workload.cluster;
    let mut replicas = services.iter().filter(|service| !service.daemon).flat_map(|service| &service.rollouts);
    let mut controls = groups.iter().filter_map(|group| group.controls.as_ref());
    !replicas.any(|rollout| rollout.launch == LaunchType::Ec2)
        && !controls.any(|controls| controls.managed_scaling)
        && workload.settings.tasks.is_empty()
        && workload.named.reservations.is_empty()
        && workload.named.refused.is_empty()
}

fn group_plan(
    whole: &Input,
    target: &Target,
    input: &GroupInput,
    growth: GroupGrowth,
    removals: GroupRemovals,
) -> GroupPlan {
    const REALIGN: &str = "desired capacity is below the protected instances, which keeps idle ones from going";
    let (workload, group, permissions) = (whole.workload, input.group, &input.permissions);
    let (writes, unwritten) = writes::decide(whole, input, &growth, &removals, target.load.as_ref());
    let needed = (input.supply.there + growth.add + growth.short).saturating_sub(removals.removable);
    let resize = |reason: String| Growth {
        // A weighted group's desired capacity is in other units, so its figure is in instances too.
        to: if group.weighted { input.supply.there } else { group.size() } + growth.add,
        add: growth.add,
        reason,
        flap: growth.add > 0 && permissions.keeps_state && flaps::is_flap(&input.state.flaps, workload.now()),
    };
    let mut barred = hold::Holds::default();
    barred.extend(permissions.holds.iter().cloned());
    GroupPlan {
        name: group.name.clone(),
        mode: input.settings.mode,
        may_grow: permissions.may_grow,
        may_shrink: permissions.may_shrink,
        desired: group.desired,
        coming: input.supply.coming + growth.taken_back,
        headroom: Some(target.asked[input.id].clone()).filter(|asked| !asked.reason.is_empty()),
        capacity_needed_percent: capacity_needed_percent(group, needed),
        grow: match growth.why() {
            _ if input.settings.mode == Mode::In => None,
            Some(reason) if growth.add > 0 => Some(resize(reason)),
            _ if removals.realign => Some(resize(REALIGN.to_owned())),
            _ => None,
        },
        short: growth.short,
        could_shrink: removals.removable > 0
            || removals.realign
            || removals.buy.is_some()
            || !removals.marked.is_empty()
            || !removals.remove.is_empty(),
        remove: removals.remove,
        outdated: input.outdated.count(group, input.renews()),
        marked: removals.marked,
        holds: [&barred, &input.supply.holds, &growth.holds, &removals.holds, &unwritten].into_iter().collect(),
        writes,
    }
}

fn capacity_needed_percent(group: &Group, needed: u32) -> Option<f64> {
    match group.desired {
        _ if group.weighted => None,
        0 if needed > 0 => Some(200.0),
        0 => Some(100.0),
        desired => Some(100.0 * f64::from(needed) / f64::from(desired)),
    }
}

fn basis(input: &Input) -> Basis {
    let cluster = input.workload.cluster;
    let mut groups = Vec::new();
    if input.groups.iter().any(|group| group.permissions.may_take_back) {
        groups.extend(cluster.groups.iter().map(|group| Group { members: Vec::new(), ..group.clone() }));
    }
    let workload = input.workload;
    let short = workload
        .waiting
        .iter()
        .chain(&workload.moving)
        .filter_map(|&(shape, _)| workload.shapes[shape].service.as_deref());
    let is_serving = |service: &&Service| service.load_balanced && workload.settings.is_daemon_service(service);
    let serving_daemons = cluster.services.iter().filter(is_serving);
    Basis {
        cluster: cluster.name.clone(),
        groups,
        daemons: workload.daemons.clone(),
        short_services: short.map(str::to_owned).collect(),
        serving_daemons: serving_daemons.map(|service| service.name.clone()).collect(),
        local_data: input.services.local_data.clone(),
    }
}
