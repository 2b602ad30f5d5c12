//! The road that every candidate takes: what keeps it, the trial, the budget, and the room to buy first.

use index_vec::IndexVec;
use rustc_hash::{FxHashMap, FxHashSet};

use super::budget::Budget;
use super::canary::Canary;
use super::candidate::Candidate;
use super::decision::{GroupRemovals, RemovalDecision};
use super::outage::Outage;
use super::trial::{Onto, Trial};
use crate::cluster::model::Group;
use crate::cluster::settings::Mode;
use crate::cluster::state::{Drain, RemovalReason, Subject};
use crate::plan::grow::{GrowthDecision, Zones};
use crate::plan::hold::{Barred, RemovalHold};
use crate::plan::input::{GroupInput, Input};
use crate::plan::movable;
use crate::plan::remaining::{self, RemainingGroup};
use crate::plan::target::Target;
use crate::room::workload::{GroupId, HostId};

/// So that one instance can go. More would not be the lack of room, but something that new instances do not mend.
const MOST_BOUGHT: u32 = 6;

pub struct Remover<'r> {
    pub input: &'r Input<'r>,
    pub growth: &'r GrowthDecision<'r>,
    pub outage: Option<Outage>,
    pub canaries: IndexVec<GroupId, Option<Canary>>,
    pub remaining: IndexVec<GroupId, RemainingGroup<'r>>,
    pub budget: Budget,
    /// Hosts that an earlier step needs where they are.
    pub needed: FxHashMap<HostId, RemovalHold>,
    pub decision: RemovalDecision,
    target: &'r Target<'r>,
    /// Why nothing at all may go from a group.
    freezes: IndexVec<GroupId, Option<RemovalHold>>,
    /// The services that stop first and have a task that has yet to prove itself, with the hosts of such tasks.
    unproved: FxHashMap<&'r str, FxHashSet<HostId>>,
    /// Made for the first candidate, since most passes have none.
    trial: Option<Trial<'r>>,
}

/// The outcome of trying several candidates, each without those before it.
#[derive(Default)]
pub struct Tried<'r> {
    pub could_go: Vec<Candidate<'r>>,
    pub stay: Vec<(Candidate<'r>, RemovalHold)>,
    /// Only the balance of zones keeps these.
    pub wait_for_zone: Vec<Candidate<'r>>,
}

/// How a reason gets the room for its candidates' tasks.
pub struct RoomFirst<'a> {
    pub onto: Onto<'a>,
    /// The groups to buy from, the preferred one first.
    pub sellers: Vec<&'a GroupInput<'a>>,
}

impl<'r> Remover<'r> {
    pub fn new(input: &'r Input<'r>, target: &'r Target<'r>, growth: &'r GrowthDecision<'r>) -> Self {
        let remaining = |group: &'r GroupInput| RemainingGroup::of(group.group).knowing(&input.reads.ec2_instances);
        let groups = input.groups.iter().map(GroupRemovals::none).collect();
        Self {
            input,
            growth,
            target,
            outage: Outage::of(input),
            canaries: input.groups.iter().map(|group| Canary::of(input, group)).collect(),
            remaining: input.groups.iter().map(remaining).collect(),
            budget: Budget::default(),
            needed: FxHashMap::default(),
            decision: RemovalDecision { groups, ..RemovalDecision::default() },
            freezes: input.groups.iter().map(|group| freeze(input, group)).collect(),
            unproved: if input.reads.for_growth_only { FxHashMap::default() } else { unproved(input) },
            trial: None,
        }
    }

    pub fn finish(mut self) -> RemovalDecision {
        if let Some(trial) = self.trial.filter(|trial| trial.has_asked_for_use) {
            self.decision.needs_cluster_use = true;
            self.decision.groups.iter_mut().for_each(|removals| removals.peaks = trial.real_use.peaks);
        }
        self.decision
    }

    pub fn trial(&mut self) -> &mut Trial<'r> {
        self.trial.get_or_insert_with(|| Trial::new(self.input, self.target, &self.growth.demands))
    }

    /// The usable hosts that no step has let go yet.
    pub fn candidates(&self, why: RemovalReason) -> impl Iterator<Item = Candidate<'r>> {
        let usable = self.input.workload.usable_busy_first().map(|(id, _)| id);
        let there = usable.filter(|&id| self.trial.as_ref().is_none_or(|trial| !trial.is_given_up(id)));
        let is_going =
            |one: &Candidate| self.decision.groups[one.group.id].remove.iter().any(|it| it.ec2_id == one.ec2_id());
        there.filter_map(move |id| Candidate::new(self.input, id, why)).filter(move |one| !is_going(one))
    }

    /// Its removals are only reported, beside a group whose removals are real.
    pub fn is_beside_real(&self, group: &GroupInput) -> bool {
        !group.permissions.may_shrink && self.input.groups.iter().any(|other| other.permissions.may_shrink)
    }

    /// Why no drain of this kind may begin or go on in the group.
    pub fn stop(&self, group: &GroupInput, why: RemovalReason) -> Option<RemovalHold> {
        let outage = self
            .outage
            .as_ref()
            .filter(|outage| why.moves_by_choice() || why.is_repair() && outage.unrepaired.contains(&group.id));
        self.freezes[group.id].clone().or(outage.map(|outage| outage.hold.clone()))
    }

    /// Why the candidate's drain may not begin yet, whatever its reason.
    pub fn delay(&self, candidate: &Candidate) -> Option<RemovalHold> {
        let Candidate { group, host, why, .. } = *candidate;
        let until = |subject| self.decision.groups[group.id].setbacks.until(subject, self.input.workload.now());
        let bought_back = until(Subject::BoughtBack).filter(|_| !why.is_replacement());
        let taken_back = until(candidate.subject()).max(until(Subject::Moves).filter(|_| why.moves_by_choice()));
        let is_settling = group.permissions.keeps_state && host.instance.has(Drain::ATTRIBUTE);
        (self.stop(group, why))
            .or(is_settling.then_some(RemovalHold::Settling))
            .or(bought_back.map(|until| RemovalHold::BoughtBack { until }))
            .or(taken_back.map(|until| RemovalHold::BackingOff { until }))
            .or_else(|| self.relies_on_unproved(candidate))
    }

    /// While one of its tasks is replaced, a service that stops first has only its others.
    fn relies_on_unproved(&self, candidate: &Candidate) -> Option<RemovalHold> {
        let mut services = self.input.services.on(candidate.host).map(|service| &*service.name);
        let is_elsewhere = |hosts: &FxHashSet<HostId>| hosts.iter().any(|&id| id != candidate.id);
        let service = services.find(|name| self.unproved.get(name).is_some_and(is_elsewhere))?;
        candidate.why.moves_by_choice().then(|| RemovalHold::Unproved { service: service.to_owned() })
    }

    /// Why the candidate stays, whatever the trial would say.
    pub fn must_keep(&self, candidate: &Candidate) -> Option<RemovalHold> {
        (candidate.pin(self.input))
            .or_else(|| self.needed.get(&candidate.id).cloned())
            .or_else(|| self.remaining[candidate.group.id].must_keep(candidate.why, candidate.host.instance))
    }

    /// For the reasons that shrink a group. Gives up on paper all that can go together.
    pub fn try_each(&mut self, line: Vec<Candidate<'r>>, tried: &mut Tried<'r>) {
        tried.wait_for_zone = remaining::in_rounds(line, |candidate| {
            let outcome = match self.must_keep(&candidate) {
                Some(hold) => Err(hold),
                None if self.remaining[candidate.group.id].waits_for_zone(candidate.why, candidate.ec2_id()) => {
                    return Some(candidate);
                }
                None => self.trial().give_up(&candidate, Onto::Any),
            };
            match outcome {
                Ok(()) => {
                    self.remaining[candidate.group.id].take(candidate.ec2_id());
                    tried.could_go.push(candidate);
                }
                Err(hold) => tried.stay.push((candidate, hold)),
            }
            None
        });
    }

    /// For the reasons that may need new instances first. Lets go those that have room, then buys for the next ones.
    /// Returns those that have no room and can get none.
    pub fn make_room_and_let_go(
        &mut self,
        line: Vec<Candidate<'r>>,
        room: &RoomFirst,
    ) -> Vec<(Candidate<'r>, RemovalHold)> {
        let (reported, real): (Vec<_>, Vec<_>) = line.into_iter().partition(|one| self.is_beside_real(one.group));
        let mut hopeless = self.let_go_or_buy(real, room);
        if !reported.is_empty() {
            // What will never happen must cost no other group its room or its turn.
            let (mut trial, budget, needed) = (self.trial().clone(), self.budget.clone(), self.needed.clone());
            hopeless.extend(self.let_go_or_buy(reported, room));
            trial.has_asked_for_use = self.trial().has_asked_for_use;
            (self.trial, self.budget, self.needed) = (Some(trial), budget, needed);
        }
        hopeless
    }

    fn let_go_or_buy(&mut self, line: Vec<Candidate<'r>>, room: &RoomFirst) -> Vec<(Candidate<'r>, RemovalHold)> {
        let mut lacking = Vec::new();
        for candidate in line {
            let waits_for_zone = self.remaining[candidate.group.id].waits_for_zone(candidate.why, candidate.ec2_id());
            let hold = (self.must_keep(&candidate).or_else(|| self.delay(&candidate)).or(candidate.not_yet.clone()))
                .or(waits_for_zone.then_some(RemovalHold::Zone))
                .or((!self.budget.allows(candidate.group, candidate.why)).then_some(RemovalHold::Pace));
            if let Some(hold) = hold {
                self.hold(&candidate, hold);
                continue;
            }
            self.check_protection(&candidate);
            match self.give_up(&candidate, room.onto) {
                Ok(()) => self.let_go(&candidate),
                Err(hold) => lacking.push((candidate, hold)),
            }
        }
        if lacking.is_empty() { lacking } else { self.buy_for(lacking, room) }
    }

    /// An instance with no task to move still needs a successor among those that are wanted.
    fn give_up(&mut self, candidate: &Candidate, onto: Onto) -> Result<(), RemovalHold> {
        match onto {
            Onto::Only(wanted) if !self.input.workload.usable_busy_first().any(|(id, _)| wanted(id)) => {
                Err(RemovalHold::Canary)
            }
            _ => self.trial().give_up(candidate, onto),
        }
    }

    fn buy_for(
        &mut self,
        lacking: Vec<(Candidate<'r>, RemovalHold)>,
        room: &RoomFirst,
    ) -> Vec<(Candidate<'r>, RemovalHold)> {
        let (mut soon, mut budget) = (self.trial().clone(), self.budget.clone());
        let mut zones: IndexVec<GroupId, Zones> = self.input.groups.iter().map(Zones::of).collect();
        let (mut coming, is_real) = (0, lacking.iter().any(|(one, _)| one.group.permissions.may_shrink));
        for seller in &room.sellers {
            let ordered = if is_real && !seller.permissions.may_grow { 0 } else { self.to_add(seller) };
            for _ in 0..seller.supply.coming + ordered {
                coming += u32::from(add_new(&mut soon, &self.input.groups[seller.id], &mut zones[seller.id]));
            }
        }
        let mut hopeless = Vec::new();
        for (candidate, hold) in lacking {
            if !budget.allows(candidate.group, candidate.why) {
                self.hold(&candidate, RemovalHold::Pace);
            } else if coming > 0 && soon.give_up(&candidate, room.onto).is_ok()
                || room.sellers.iter().any(|seller| self.buy(&candidate, seller.id, room.onto, &mut soon, &mut zones))
            {
                budget.spend(candidate.group, candidate.why);
                let first = self.input.services.work(candidate.host).next();
                let task = first.map_or("the headroom", |(_, shape)| self.input.workload.shapes[shape].name());
                self.hold(&candidate, RemovalHold::RoomFirst { task: task.to_owned() });
            } else {
                hopeless.push((candidate, hold));
            }
        }
        let used = self.input.workload.usable_busy_first().filter(|&(id, host)| !host.busy && soon.is_used(id));
        self.needed.extend(used.map(|(id, _)| (id, RemovalHold::Needed)));
        self.trial().has_asked_for_use |= soon.has_asked_for_use;
        hopeless
    }

    /// Buys the fewest instances with which the candidate could go, and says whether there are such.
    fn buy(
        &mut self,
        candidate: &Candidate,
        seller: GroupId,
        onto: Onto,
        soon: &mut Trial<'r>,
        zones: &mut IndexVec<GroupId, Zones>,
    ) -> bool {
        let seller = &self.input.groups[seller];
        // A group that only reports causes no purchase in another, and one that is not ours to grow makes none.
        let is_real = candidate.group.permissions.may_shrink;
        if seller.permissions.may_grow != is_real || seller.settings.mode == Mode::In {
            return false;
        }
        let (mut trial, mut its_zones, so_far) = (soon.clone(), zones[seller.id].clone(), self.to_add(seller));
        let idle = self.input.workload.hosts_of(seller.id).filter(|host| host.is_usable() && !host.busy);
        let unused = idle.filter(|host| !seller.outdated.has(&host.instance.ec2_id)).count() as u32;
        for count in
            (1..=MOST_BOUGHT.saturating_sub(unused)).take_while(|count| seller.cannot_buy(so_far + count).is_none())
        {
            // Where its new instance is not known, one has to come before the rest can be worked out.
            let is_known = add_new(&mut trial, seller, &mut its_zones);
            if !is_known && seller.id != candidate.group.id {
                break;
            } else if !is_known && seller.supply.coming + so_far > 0 {
                return true;
            } else if !is_known || trial.give_up(candidate, onto).is_ok() {
                let reason = || format!("room for the tasks of {}, since {}", candidate.ec2_id(), candidate.why);
                self.decision.groups[seller.id].buy.get_or_insert_with(|| (0, reason())).0 += count;
                (*soon, zones[seller.id]) = (trial, its_zones);
                return true;
            }
        }
        soon.has_asked_for_use |= trial.has_asked_for_use;
        false
    }

    /// How many instances this plan adds to the group so far.
    pub fn to_add(&self, group: &GroupInput) -> u32 {
        self.growth.groups[group.id].add + self.decision.groups[group.id].bought()
    }

    pub fn check_protection(&mut self, candidate: &Candidate) {
        let tasks = self.input.services.work(candidate.host).filter(|(task, _)| task.service().is_some());
        self.decision.tasks_to_check.extend(tasks.map(|(task, _)| task.id.clone()));
    }

    /// It goes in this pass if the switches and the budget allow.
    pub fn let_go(&mut self, candidate: &Candidate) {
        let Candidate { group, why, .. } = *candidate;
        if group.settings.mode == Mode::Out {
            self.hold(candidate, RemovalHold::OutOnly);
        } else if self.budget.allows(group, why) {
            self.budget.spend(group, why);
            self.decision.groups[group.id].remove.push(candidate.removal(self.input));
            if why == RemovalReason::PreferredGroup {
                self.remaining[group.id].take(candidate.ec2_id());
            }
        } else {
            self.hold(candidate, RemovalHold::Pace);
        }
    }

    pub fn hold(&mut self, candidate: &Candidate, hold: RemovalHold) {
        let (group, removals) = (candidate.group, &mut self.decision.groups[candidate.group.id]);
        let may_realign = group.permissions.may_grow && group.permissions.may_shrink && !candidate.host.busy;
        removals.realign |= may_realign && matches!(hold, RemovalHold::MinSize { .. }) && is_held_up(group.group);
        removals.holds.add_for(candidate.ec2_id(), hold);
    }
}

/// Adds the group's next instance to a trial, and says whether it is known what that will be like.
fn add_new<'r>(trial: &mut Trial<'r>, group: &'r GroupInput, zones: &mut Zones) -> bool {
    let next = zones.launch().map(|at| &group.new_instance.zones[at]);
    next.map(|(zone, kind)| trial.add_new(*kind, zone)).is_some()
}

fn unproved<'r>(input: &'r Input<'r>) -> FxHashMap<&'r str, FxHashSet<HostId>> {
    let (services, mut unproved) = (&input.services, FxHashMap::<_, FxHashSet<_>>::default());
    if !input.workload.cluster.services.iter().any(|service| !service.daemon && movable::stops_first(service)) {
        return unproved;
    }
    for (id, host) in input.workload.usable_busy_first() {
        for (task, shape) in services.work(host) {
            let service = services.of_shape(shape).filter(|service| movable::stops_first(service));
            if let Some(service) = service.filter(|_| !services.has_proved_itself(task, shape)) {
                unproved.entry(&*service.name).or_default().insert(id);
            }
        }
    }
    unproved
}

/// Why nothing at all may go from a group.
fn freeze(input: &Input, group: &GroupInput) -> Option<RemovalHold> {
    let reads = input.reads;
    // What cannot be read may be a reservation.
    if input.groups.iter().any(|group| !group.state.unreadable.is_empty()) {
        return Some(Barred::UnreadableState.into());
    }
    if reads.history.is_none() && input.workload.settings.learns() {
        let cause = reads.history_fault.clone().unwrap_or_else(|| "it was not read".into());
        return Some(RemovalHold::NoHistory { cause });
    }
    // The room that a task which is gone was to keep is not known.
    if let Some(bad) = input.workload.bad.first() {
        return Some(Barred::BadSetting { setting: bad.message.clone() }.into());
    }
    let controls = group.group.controls.as_ref()?;
    match reads.removal_fault.as_ref().or(reads.scaling_fault.as_ref()) {
        Some(cause) => Some(RemovalHold::UnreadForRemoval { cause: cause.clone() }),
        None => controls.refreshing.then_some(RemovalHold::Refreshing),
    }
}

/// Whether only protection keeps instances that Auto Scaling no longer wants, as after a stack update.
fn is_held_up(group: &Group) -> bool {
    group.desired < group.size().min(group.max) && group.serving().all(|member| member.protected)
}
