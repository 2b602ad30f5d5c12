//! Scaling out: places waiting and reserved tasks, then adds instances until they all fit and each shape has its headroom.

mod evidence;
mod guard;
mod known_kinds;
mod options;
#[cfg(test)]
mod tests;
mod zones;

use std::cmp::Reverse;

use index_vec::IndexVec;
use jiff::SignedDuration;
use rustc_hash::FxHashMap;

pub use options::GroupGrowth;
pub use zones::Zones;

use super::hold::{GrowthHold, Holds};
use super::input::{GroupInput, Input};
use super::target::Target;
use super::{followers, permissions, supply};
use crate::cluster::model::MOST_INSTANCES;
use crate::cluster::settings::Mode;
use crate::cluster::state::RemovalReason;
use crate::plan::hold::Barred;
use crate::room::projection::{Presence, ProjectedHost, Projection};
use crate::room::workload::{GroupId, Host, HostId, HostStatus, ShapeId, Workload};
use crate::text::plural;
use guard::PurchaseGuard;
use known_kinds::KnownKinds;
use options::{GrowthOption, GrowthOptions, Outlook, Purpose, RoomWanted};

const JUST_JOINED: SignedDuration = SignedDuration::from_mins(3);
/// However much is asked for, planning ends here.
const MOST_PROJECTED: u32 = 2 * MOST_INSTANCES;

pub struct GrowthDecision<'a> {
    pub groups: IndexVec<GroupId, GroupGrowth>,
    /// Capacity is needed and cannot be had.
    pub blocked: bool,
    /// Why tasks get no capacity from any group.
    pub holds: Holds,
    /// For each reservation, why it cannot be met.
    pub unmet: Vec<Option<GrowthHold>>,
    /// The hosts that we were draining, and want again.
    pub taken_back: Vec<HostId>,
    /// All the tasks that were given a place.
    pub demands: Vec<(ShapeId, u32)>,
    /// The least room that a shape has beyond its headroom, unless one has too little.
    pub slack: Option<u64>,
    /// The cluster with all that is coming or bought, and the waiting and reserved tasks in their places.
    pub projection: Projection<'a>,
}

pub fn decide<'a>(input: &Input<'a>, target: &Target<'a>) -> GrowthDecision<'a> {
    let mut taken_back = Vec::new();
    loop {
        let mut grower = Grower::new(input, target, &taken_back);
        grower.place_tasks();
        grower.keep_rollout_room();
        grower.keep_headroom();
        if !grower.is_outdated {
            grower.record_purchases();
            return grower.decision;
        }
        taken_back = grower.decision.taken_back;
    }
}

/// Its tasks may have moved and still be stopping. They hold their network interfaces until then.
fn is_being_emptied(host: &Host) -> bool {
    host.busy || host.our_drain().is_some_and(|mark| mark.why.moves_by_choice())
}

enum Bought {
    /// They are in the projection now.
    Instances,
    /// What the group launches has to be seen first. The hold says why even that will not happen.
    Later(Option<GrowthHold>),
    Nothing(GrowthHold),
}

/// Builds the decision.
struct Grower<'g, 'a> {
    workload: &'a Workload<'a>,
    input: &'g Input<'a>,
    target: &'g Target<'a>,
    choices: GrowthOptions<'g>,
    decision: GrowthDecision<'a>,
    /// Why each unobtainable instance is so, by its place in the projection.
    unobtainable: FxHashMap<usize, GrowthHold>,
    /// The hosts that we are draining and could still take back, those with the fewest tasks first. Those whose tasks
    /// go to a preferred group come last, since room was bought for them.
    draining: Vec<HostId>,
    /// A host was taken back with tasks that have been placed elsewhere already, so all must be worked out again.
    is_outdated: bool,
}

impl<'g, 'a> Grower<'g, 'a> {
    fn new(input: &'g Input<'a>, target: &'g Target<'a>, taken_back: &[HostId]) -> Self {
        let workload = input.workload;
        let decision = GrowthDecision {
            groups: input.groups.iter().map(|group| GroupGrowth::none(workload, group)).collect(),
            blocked: false,
            holds: Holds::default(),
            unmet: Vec::new(),
            taken_back: Vec::new(),
            demands: Vec::new(),
            slack: None,
            projection: Projection::soon(workload),
        };
        let can_come_back = |host: &Host| {
            let Some((mark, group)) = host.our_drain().zip(host.group.map(|id| &input.groups[id])) else {
                return false;
            };
            // One that is being replaced is wanted again only where no other can be had.
            let can_buy = group.permissions.may_grow && group.cannot_buy(1).is_none();
            let is_replaced = mark.why.is_repair() || mark.why.is_replacement() && can_buy;
            group.permissions.may_take_back
                && !is_replaced
                && host.status == HostStatus::Draining
                && host.instance.is_sound()
        };
        let mut draining: Vec<HostId> =
            workload.hosts.indices().filter(|&id| can_come_back(&workload.hosts[id])).collect();
        let goes_back = |host: &Host| host.our_drain().is_some_and(|mark| mark.why == RemovalReason::PreferredGroup);
        draining.sort_by_key(|&id| (goes_back(&workload.hosts[id]), workload.hosts[id].tasks.len()));
        let choices = GrowthOptions { input, target, guard: PurchaseGuard::new(input, target) };
        let mut grower = Self {
            workload,
            input,
            target,
            choices,
            decision,
            unobtainable: FxHashMap::default(),
            draining,
            is_outdated: false,
        };
        for &id in taken_back {
            grower.take_back(id);
        }
        for group in &input.groups {
            grower.expect_coming(group);
        }
        grower
    }

    fn take_back(&mut self, id: HostId) {
        let host = &self.workload.hosts[id];
        self.draining.retain(|&other| other != id);
        self.decision.taken_back.push(id);
        // Where all its tasks have a replacement already, ECS stops one of each pair, and that frees as much again.
        let is_still_to_move = |&(shape, _): &(ShapeId, u32)| {
            host.tasks.iter().any(|(task, _)| *task.group == *self.workload.shapes[shape].group)
        };
        let has_standalone = self.input.services.work(host).any(|(task, _)| task.service().is_none());
        if is_being_emptied(host) && !has_standalone && !self.workload.moving.iter().any(is_still_to_move) {
            self.decision.projection.add_new(host.kind, Presence::Coming);
        } else {
            self.decision.projection.add_returning(host);
        }
        if let Some(group) = host.group {
            self.decision.groups[group].taken_back += 1;
        }
    }

    /// A drain that would meet the need if it were undone: one that is moving this very task, or else one with room.
    fn drain_to_undo(&self, need: RoomWanted) -> Option<HostId> {
        let (workload, wanted) = (self.workload, &self.workload.shapes[need.shape]);
        let is_service_task = need.is_for_tasks() && wanted.service.is_some();
        let is_moving_it =
            |host: &Host| is_service_task && host.tasks.iter().any(|(task, _)| *task.group == *wanted.group);
        let has_room = |host: &Host| {
            // What is moving off it takes room elsewhere.
            let space = if is_being_emptied(host) { &workload.kinds[host.kind].bare } else { &host.space };
            self.target.has_room(host.kind, space, need.shape, need.is_for_tasks())
        };
        let find = |helps: &dyn Fn(&Host) -> bool| self.draining.iter().copied().find(|&id| helps(&workload.hosts[id]));
        find(&is_moving_it).or_else(|| find(&has_room))
    }

    fn expect_coming(&mut self, group: &GroupInput) {
        for host in self.workload.hosts_of(group.id) {
            if group.permissions.keeps_state && supply::is_returning(host, group.settings.boot, self.workload.now()) {
                self.decision.projection.add_returning(host);
            }
        }
        for coming in 0..group.supply.coming as usize {
            let zone = group.supply.coming_zones.get(coming);
            match group.new_instance.zones.iter().find(|(name, _)| Some(name) == zone) {
                Some(&(_, kind)) => self.decision.projection.add_new(kind, Presence::Coming),
                None => self.launch(group.id, Outlook::Sure, None),
            }
        }
    }

    fn place_tasks(&mut self) {
        let workload = self.workload;
        // Tasks rush onto an instance that has just joined. Those that landed while the cluster was being read have
        // taken their room, but still seem to wait.
        let is_new = |host: &&Host| workload.now().duration_since(host.instance.registered_at) < JUST_JOINED;
        let mut landed = workload.usable().filter(is_new).fold(0u32, |sum, host| sum.saturating_add(host.unseen));
        let mut less_landed = |count: u32| {
            let credit = landed.min(count);
            landed -= credit;
            count - credit
        };
        let moving = workload.moving_without(&self.decision.taken_back);
        let lists = [
            (&workload.waiting[..], Some("waiting tasks")),
            (&moving, Some("tasks that are moving")),
            (&self.target.rollouts.surges, None),
        ];
        let mut waiting = Vec::new();
        for (tasks, cause) in lists {
            for &(shape, count) in tasks {
                let is_stuck = workload.stuck.iter().any(|&(stuck, _)| stuck == shape);
                let deployment = || format!("{}'s deployment", workload.shapes[shape].name());
                waiting.push((shape, count, cause.filter(|_| !is_stuck).map_or_else(deployment, str::to_owned)));
            }
        }
        // The hardest to place go first, and the small ones fill the gaps.
        waiting.sort_by_cached_key(|&(shape, ..)| {
            (self.groups_for(shape), Reverse((workload.shapes[shape].memory, workload.shapes[shape].cpu)))
        });
        for (shape, count, cause) in waiting {
            self.place(shape, less_landed(count), &cause);
        }
        // In the order in which `reserve` serves them, or one could be short of room that the plan sees no need to buy.
        for active in &self.input.demand.reservations {
            let (mut unmet, cause) = (None, format!("the reservation {}", active.reservation.id));
            for &(shape, count) in &active.outstanding {
                unmet = unmet.or(self.place(shape, less_landed(count), &cause));
            }
            self.decision.unmet.push(unmet);
        }
    }

    /// Buys until they all have a place. Says why not all of them will really get one, if so.
    fn place(&mut self, shape: ShapeId, mut left: u32, cause: &str) -> Option<GrowthHold> {
        self.decision.demands.push((shape, left));
        let (mut tried, mut why_not) = (0, None);
        let mut only_obtainable = self.has_unobtainable();
        loop {
            let projection = &mut self.decision.projection;
            while left > 0 && tried < projection.hosts().len() {
                if !only_obtainable || projection.hosts()[tried].is_obtainable() {
                    let placed = projection.place_with_addresses_on(tried, shape, left);
                    left -= placed;
                    if placed > 0 && why_not.is_none() {
                        why_not = self.unobtainable.get(&tried).cloned();
                    }
                }
                tried += 1;
            }
            if left == 0 {
                return why_not;
            }
            let need = RoomWanted { shape, purpose: Purpose::Tasks(left) };
            if only_obtainable && !self.can_deliver(need) {
                (tried, only_obtainable) = (0, false);
                continue;
            }
            match self.buy(need, cause) {
                Bought::Instances => {}
                Bought::Later(hold) => return why_not.or(hold),
                Bought::Nothing(hold) => {
                    self.schedule_trials(shape);
                    self.block(hold.clone());
                    return why_not.or(Some(hold));
                }
            }
        }
    }

    /// Nothing is placed, so the services share this room with each other and with the headroom.
    fn keep_rollout_room(&mut self) {
        let mut standing: Vec<_> = self.target.rollouts.standing.iter().filter(|room| !room.in_use).collect();
        standing.sort_by_cached_key(|room| self.groups_for(room.shape));
        for room in standing {
            loop {
                let short = room.tasks - self.decision.projection.room_for(room.shape, room.tasks);
                if short == 0 {
                    break;
                }
                let need = RoomWanted { shape: room.shape, purpose: Purpose::Rollout(short) };
                let Bought::Instances = self.buy(need, "room to deploy") else { break };
            }
        }
    }

    fn keep_headroom(&mut self) {
        let Target { calculator, headroom, started_at_boot, .. } = self.target;
        for &shape in started_at_boot {
            self.decision.holds.add(GrowthHold::StartedAtBoot { task: self.workload.shapes[shape].name().to_owned() });
        }
        let headroom = self.within_addresses(headroom);
        let mut rooms = self.decision.projection.rooms(calculator);
        let mut obtainable = if self.has_unobtainable() {
            self.decision.projection.only(|host| host.is_obtainable()).rooms(calculator)
        } else {
            rooms.clone()
        };
        self.decision.slack =
            obtainable.iter().zip(&headroom).map(|(room, kept)| room.checked_sub(*kept)).min().flatten();
        let mut below_headroom: Vec<usize> = (0..rooms.len()).filter(|&at| obtainable[at] < headroom[at]).collect();
        // What is bought for a shape that few groups can run often serves the others too.
        below_headroom.sort_by_cached_key(|&at| self.groups_for(calculator.shapes[at]));
        for at in below_headroom {
            let need = |room| RoomWanted { shape: calculator.shapes[at], purpose: Purpose::Headroom(room) };
            loop {
                let more_can_be_had = obtainable[at] < rooms[at] && self.can_deliver(need(obtainable[at]));
                let room = if more_can_be_had { obtainable[at] } else { rooms[at] };
                let before = self.hosts().len();
                if room >= headroom[at] {
                    break;
                }
                let Bought::Instances = self.buy(need(room), "headroom") else { break };
                for host in &self.hosts()[before..] {
                    for (at, more) in host.rooms(calculator).enumerate() {
                        rooms[at] += more;
                        obtainable[at] += if host.is_obtainable() { more } else { 0 };
                    }
                }
            }
        }
    }

    /// Slots beyond a shape's addresses would be of no use to it.
    fn within_addresses(&mut self, headroom: &[u64]) -> Vec<u64> {
        let mut headroom = headroom.to_vec();
        for (wanted, &id) in headroom.iter_mut().zip(&self.target.calculator.shapes) {
            let shape = &self.workload.shapes[id];
            let left = u64::from(self.decision.projection.addresses.left_anywhere(shape));
            if let Some(subnets) = shape.subnets.as_ref().filter(|_| left < *wanted) {
                *wanted = left;
                self.block(GrowthHold::NoAddresses { task: shape.to_string(), lack: subnets.lack().to_string() });
            }
        }
        headroom
    }

    fn block(&mut self, hold: GrowthHold) {
        self.decision.blocked = true;
        self.decision.holds.add(hold);
    }

    /// Takes from the first group that helps and can deliver. If none can, the first that helps is marked as short.
    fn buy(&mut self, need: RoomWanted, cause: &str) -> Bought {
        if let Some(hold) = followers::wants_every_instance(self.workload, need.shape) {
            return Bought::Nothing(hold);
        }
        if self.is_outdated {
            return Bought::Later(None);
        } else if let Some(id) = self.drain_to_undo(need) {
            self.take_back(id);
            self.is_outdated = self.workload.hosts[id].busy;
            return Bought::Instances;
        }
        let (options, groups) = (self.options(need), &self.input.groups);
        let Some(first) = options.first() else {
            if let Some(hold) = options::no_addresses(self.workload, &self.decision.projection.addresses, need.shape) {
                self.block(hold.clone());
                return Bought::Nothing(hold);
            }
            return Bought::Nothing(options::no_group_helps(self.workload, need.shape));
        };
        let chosen = options.iter().find(|option| option.refusal.is_none()).unwrap_or(first);
        for passed_over in options.iter().take_while(|option| option.refusal.is_some()) {
            self.decision.groups[passed_over.group].holds.extend(passed_over.refusal.clone());
        }
        // Where the need ends up with a group that is not resized, the cause is what stopped the preferred one.
        let barred = groups[chosen.group].permissions.barred().map(GrowthHold::from);
        let why_not = chosen.refusal.clone().or(barred.map(|barred| first.refusal.clone().unwrap_or(barred)));
        let is_asked = options.iter().any(|option| groups[option.group].settings.mode != Mode::Off);
        self.decision.blocked |=
            is_asked && why_not.as_ref().is_some_and(|why_not| self.is_blocked(need, chosen, why_not));
        if self.hosts().len() as u32 + chosen.count > MOST_PROJECTED {
            return Bought::Later(why_not.or(Some(GrowthHold::MaxSize { max: MOST_INSTANCES })));
        }

        let (growth, shape) = (&mut self.decision.groups[chosen.group], &self.workload.shapes[need.shape]);
        match chosen.refusal {
            Some(_) => growth.short += chosen.count,
            None => growth.add += chosen.count,
        }
        if chosen.refusal.is_none() && chosen.count > 0 {
            *growth.causes.entry(cause.to_owned()).or_default() += chosen.count;
        }
        growth.reason.get_or_insert_with(|| match need.purpose {
            Purpose::Tasks(left) => format!("no room for {} of {shape}", plural(left, "task")),
            Purpose::Rollout(short) => format!("a rollout of {shape} would be {} short", plural(short, "task")),
            Purpose::Headroom(room) => format!("room for {room} of {shape} is below the headroom"),
        });
        let is_bought = chosen.refusal.is_none() && chosen.count > 0;
        match chosen.outlook {
            Outlook::Learning => growth.holds.add(GrowthHold::Learning),
            Outlook::Trial => {
                growth.holds.add(GrowthHold::Trial { task: shape.to_string() });
                if is_bought {
                    growth.trial = Some(known_kinds::trial_after(self.workload, &groups[chosen.group], guard::A_DAY));
                }
            }
            Outlook::Possible(_) if chosen.count == 0 => {
                growth.holds.add(GrowthHold::SeeingWhatComes { task: shape.to_string() })
            }
            Outlook::Sure | Outlook::Possible(_) => {
                if is_bought {
                    growth.note_purchase(need, chosen.count);
                }
                for _ in 0..chosen.count {
                    self.launch(chosen.group, chosen.outlook, why_not.clone());
                }
                return Bought::Instances;
            }
        }
        Bought::Later(why_not)
    }

    /// Whether someone should hear that we will not buy from this group, for the reason `why_not`.
    fn is_blocked(&self, need: RoomWanted, option: &GrowthOption, why_not: &GrowthHold) -> bool {
        let group = &self.input.groups[option.group];
        let tasks_wait = matches!(need.purpose, Purpose::Tasks(_))
            && self.workload.waiting.iter().any(|&(shape, _)| shape == need.shape);
        let has_scaler = permissions::other_scaler(group.group).is_some();
        match group.settings.mode {
            Mode::Out | Mode::Auto => true,
            // The other scaler is bound by MaxSize and by failing launches too.
            _ if has_scaler => tasks_wait && option.refusal.is_some(),
            _ => tasks_wait || !matches!(why_not, GrowthHold::Barred(Barred::PlanOnly | Barred::InOnly)),
        }
    }

    /// Starts the wait after which a group is tried for a task that its known instances cannot run.
    fn schedule_trials(&mut self, shape: ShapeId) {
        for (group, growth) in self.input.groups.iter().zip(&mut self.decision.groups) {
            if let KnownKinds::TrialPending(trial) = known_kinds::about(self.workload, group, shape) {
                growth.purchases_before.trial = Some(trial);
            }
        }
    }

    fn record_purchases(&mut self) {
        let guard = &self.choices.guard;
        for hold in guard.unused() {
            self.decision.blocked = true;
            self.decision.holds.add(hold);
        }
        for (group, growth) in self.input.groups.iter().zip(&mut self.decision.groups) {
            let (trial, on_order) = (growth.purchases_before.trial, group.supply.coming + growth.add);
            growth.purchases_before = guard.record(group, &[], 0, trial);
            growth.purchases_after = guard.record(group, &growth.bought, on_order, growth.trial.or(trial));
        }
    }

    /// `why_not` says why the instance will not really be there.
    fn launch(&mut self, group: GroupId, outlook: Outlook, why_not: Option<GrowthHold>) {
        let Some(zone) = self.decision.groups[group].zones.launch() else { return };
        let new = self.input.groups[group].new_instance;
        let kind =
            if let Outlook::Possible(other) = outlook { new.others[other].kinds[zone] } else { new.zones[zone].1 };
        let presence = if why_not.is_some() { Presence::Unobtainable } else { Presence::Coming };
        let at = self.hosts().len();
        self.unobtainable.extend(why_not.map(|why_not| (at, why_not)));
        self.decision.projection.addresses.take_for_instance(&self.workload.kinds[kind].machine);
        self.decision.projection.add_new(kind, presence);
    }

    fn hosts(&self) -> &[ProjectedHost<'_>] {
        self.decision.projection.hosts()
    }

    fn options(&self, need: RoomWanted) -> Vec<GrowthOption> {
        self.choices.options(&self.decision.groups, &self.decision.projection.addresses, need)
    }

    /// Room on an instance that will not really be there must not stand in for room that can be had.
    fn has_unobtainable(&self) -> bool {
        !self.unobtainable.is_empty() && self.input.groups.iter().any(|group| group.permissions.may_grow)
    }

    /// Whether `buy` would get a real instance.
    fn can_deliver(&self, need: RoomWanted) -> bool {
        let may_grow = |option: &GrowthOption| self.input.groups[option.group].permissions.may_grow;
        self.options(need).iter().any(|option| option.refusal.is_none() && may_grow(option))
    }

    fn groups_for(&self, shape: ShapeId) -> usize {
        self.workload.new_instances.iter().filter(|new| self.workload.new_instance_may_run(new, shape)).count()
    }
}
