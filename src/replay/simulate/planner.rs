//! The product's own planner and drain protocol as a policy. This file decides nothing: it does what they say.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;

use super::mirror::Mirror;
use super::scene::Scene;
use super::world::{Change, HostId, PASS_SECONDS, Policy, World};
use crate::cluster::model::{Sample, Status, minute_of};
use crate::cluster::state::{Drain, FlapRecord, HostTimer, Launches, Purchases, Remembered, SpareRecord, Stored};
use crate::plan::confirm::{self, Drained, Step};
use crate::plan::learn::{self, Forecast, Question};
use crate::plan::{self, Basis, GroupPlan, GrowthHold, Hold, Removal, RemovalHold, StateWrites};
use crate::room::placement::Shape;
use crate::room::workload::Workload;

/// The function surveys in every pass which busy instances could go, and that is most of its work. A replay does so
/// this often, and as soon as one has gone. An instance must be spare for several times as long before it is drained.
const SURVEY_SECONDS: u32 = 300;

pub struct Planner<'a> {
    mirror: Mirror<'a>,
    /// The last plan did nothing, so the next will be the same until something changes or one of the alarms rings.
    at_rest: bool,
    /// When an instance will have idled for long enough, or a group's growth or flap will no longer be recent.
    alarms: BTreeSet<Timestamp>,
    /// What that plan learned from the history, which can change by itself.
    forecast: Option<(Question, Forecast)>,
    /// What is left of its slack.
    slack: Option<u64>,
    /// For each shape, whether a task had it then. `None` where any task that starts or stops calls for a plan.
    shapes: Option<Vec<bool>>,
    /// Nothing has happened since a survey that was at rest.
    is_surveyed: bool,
    next_survey: u32,
    consolidates: bool,
    /// Tests turn these off, to show what they change.
    pub may_rest: bool,
    pub surveys_seldom: bool,
}

impl<'a> Planner<'a> {
    /// It goes by the tags of the scene's groups.
    pub fn new(scene: &'a Scene) -> Result<Self, String> {
        let mut mirror = Mirror::new(scene);
        let settings = mirror.cluster.settings();
        if let Some(bad) = settings.bad.first() {
            return Err(bad.message.clone());
        }
        let may_rest = settings.groups.iter().all(|group| group.schedule.windows.is_empty());
        let consolidates = settings.groups.iter().any(|group| group.consolidation.is_on);
        mirror.reads.history = settings.learns().then(Arc::default);
        Ok(Self {
            mirror,
            at_rest: false,
            alarms: BTreeSet::new(),
            forecast: None,
            slack: None,
            shapes: None,
            is_surveyed: false,
            next_survey: 0,
            may_rest,
            consolidates,
            surveys_seldom: consolidates,
        })
    }

    /// Does for a pass that could not act, and says whether this is one. Our number is a promise, so a task that starts
    /// takes at most one slot of the slack.
    fn rest(&mut self, world: &World, changes: &[(u32, Change)], moves: bool, has_empty: bool) -> bool {
        let starts = changes.iter().filter(|(_, change)| matches!(change, Change::Started(..))).count() as u32;
        let is_routine = |(_, change): &(u32, Change)| matches!(change, Change::Started(..) | Change::Stopped(..));
        let is_as_before = |shapes: &Vec<bool>| world.wanted().map(|(_, count)| count > 0).eq(shapes.iter().copied());
        self.slack = self.slack.and_then(|slack| slack.checked_sub(starts.into()));
        let may_pass =
            || !has_empty && changes.iter().all(is_routine) && self.shapes.as_ref().is_some_and(is_as_before);
        if !changes.is_empty() && (self.slack.is_none() || !may_pass()) {
            return false;
        }
        let (Some((asked, old)), Some(history)) = (&mut self.forecast, &self.mirror.reads.history) else { return true };
        (asked.now, asked.demand.starts) = (minute_of(self.mirror.cluster.taken_at), starts);
        if !changes.is_empty() {
            let sum = |of: fn(&Shape) -> u32| {
                world.wanted().fold(0u32, |sum, (shape, count)| sum.saturating_add(of(shape).saturating_mul(count)))
            };
            (asked.demand.cpu, asked.demand.memory) = (sum(|shape| shape.cpu), sum(|shape| shape.memory));
        }
        let new = learn::forecast(history, asked);
        let is_same = (new.room, new.keep) == (old.room, old.keep);
        self.is_surveyed &= is_same;
        // Beside other groups, a slot of the forecast may be several of theirs.
        let slack = self.slack.filter(|_| self.mirror.cluster.groups.len() == 1).unwrap_or(0);
        let may_remove = moves || has_empty && (new.room < old.room || new.keep < old.keep);
        let rests = is_same || !may_remove && u64::from(new.room.saturating_sub(old.room)) <= slack;
        let sample = Sample { learned: new.room, ..asked.demand };
        self.record(rests.then_some(sample));
        rests
    }

    fn record(&mut self, sample: Option<Sample>) {
        if let (Some(history), Some(sample)) = (&mut self.mirror.reads.history, sample) {
            Arc::make_mut(history).record(minute_of(self.mirror.cluster.taken_at), sample);
        }
    }

    /// As the function carries out one group's plan. No instance breaks here, no caller reserves, and no other pass
    /// runs, so the writes that are only for those never come.
    fn apply(&mut self, world: &mut World, basis: &Basis, pool: usize, plan: &GroupPlan) -> Result<(), String> {
        let StateWrites { tags, tags_once_grown, tags_for_removal, tags_once_shrunk, timers, .. } = &plan.writes;
        let (now, idle) = (self.mirror.cluster.taken_at, self.mirror.cluster.settings().groups[pool].idle);
        for (_, timer) in timers {
            self.alarms.extend(if let Some(HostTimer::IdleSince(since, _)) = timer {
                Some(*since + idle)
            } else {
                None
            });
        }
        // A launch is written down with its time, whoever ordered it.
        if tags.keys().chain(tags_once_grown.keys()).any(|key| key == Launches::TAG) {
            self.alarms.insert(now + idle);
        }
        if tags_once_grown.contains_key(FlapRecord::TAG) || tags_for_removal.contains_key(FlapRecord::TAG) {
            self.alarms.insert(now + plan::FLAP_REMEMBERED);
        }
        let stored = &mut self.mirror.cluster.groups[pool].tags;
        stored.extend(tags.clone());
        if let Some(growth) = plan.grow.as_ref().filter(|_| plan.may_grow) {
            world.launch(pool, growth.add);
            stored.extend(tags_once_grown.clone());
        }
        stored.extend(tags_for_removal.clone());
        for (id, timer) in timers {
            let attributes = &mut self.mirror.instance(host_id(id)?).attributes;
            match timer {
                Some(timer) => attributes.insert(HostTimer::ATTRIBUTE.to_owned(), timer.encode()),
                None => attributes.remove(HostTimer::ATTRIBUTE),
            };
        }
        let before = world.size(pool);
        for marked in &plan.marked {
            self.finish(world, basis, plan, &marked.removal, Drained::Earlier(&marked.verdict))?;
        }
        for removal in plan.remove.iter().filter(|_| plan.may_shrink) {
            let desired = plan.desired.saturating_sub(before - world.size(pool));
            self.drain(world, basis, plan, removal, desired)?;
        }
        if world.size(pool) < before {
            self.next_survey = world.now() + PASS_SECONDS;
            self.mirror.cluster.groups[pool].tags.extend(tags_once_shrunk.clone());
        }
        Ok(())
    }

    fn drain(
        &mut self,
        world: &mut World,
        basis: &Basis,
        plan: &GroupPlan,
        removal: &Removal,
        desired: u32,
    ) -> Result<(), String> {
        self.catch_up(world);
        let (read, host) = (self.mirror.look(removal), host_id(&removal.ec2_id)?);
        let Ok(before) = confirm::before_drain(basis, &plan.name, desired, removal, &read) else { return Ok(()) };
        self.mark(host, removal.mark(self.mirror.cluster.taken_at));
        let version = self.set_status(host, Status::Draining);
        world.drain(host);
        self.finish(world, basis, plan, removal, Drained::JustNow { before, version })
    }

    /// With no other pass about, every claim would succeed, so none is written.
    fn finish(
        &mut self,
        world: &mut World,
        basis: &Basis,
        plan: &GroupPlan,
        removal: &Removal,
        drained: Drained,
    ) -> Result<(), String> {
        self.catch_up(world);
        let (host, mark) = (host_id(&removal.ec2_id)?, removal.mark(self.mirror.cluster.taken_at));
        match confirm::after_drain(basis, &plan.name, removal, drained, &self.mirror.look(removal)) {
            Step::Terminate => world.remove(host)?,
            Step::Replace => return Err("the plan replaces an instance, and none breaks in a replay".into()),
            Step::TakeBack(_) | Step::Reactivate(_) => {
                self.mark(host, Drain { undo: true, ..mark });
                self.set_status(host, Status::Active);
                world.reactivate(host);
            }
            Step::NoteEmpty => self.mark(host, Drain { empty: true, ..mark }),
            Step::Restamp(mark) => self.mark(host, mark),
            Step::ClearMark(_) => _ = self.mirror.instance(host).attributes.remove(Drain::ATTRIBUTE),
            Step::Leave(_) => {}
        }
        Ok(())
    }

    /// Gives what had happened.
    fn catch_up(&mut self, world: &mut World) -> Vec<(u32, Change)> {
        let changes = world.take_changes();
        self.mirror.follow(world, &changes);
        changes
    }

    fn mark(&mut self, host: HostId, mark: Drain) {
        self.mirror.instance(host).attributes.insert(Drain::ATTRIBUTE.to_owned(), mark.encode());
    }

    /// Gives the record's new version.
    fn set_status(&mut self, host: HostId, status: Status) -> i64 {
        let instance = self.mirror.instance(host);
        (instance.status, instance.version) = (status, instance.version + 1);
        instance.version
    }
}

impl Policy for Planner<'_> {
    fn pass(&mut self, world: &mut World) -> Result<(), String> {
        let (changes, now) = (self.catch_up(world), world.now());
        let has_rung = self.alarms.extract_if(..=self.mirror.cluster.taken_at, |_| true).count() > 0;
        self.is_surveyed &= changes.is_empty() && !has_rung;
        let surveys = !self.surveys_seldom || now % SURVEY_SECONDS == 0 || now == self.next_survey;
        let moves = surveys && self.consolidates;
        let has_empty = world.hosts().values().any(|host| host.joined && host.tasks.is_empty());
        // What was learned fades by the day.
        let is_midnight = minute_of(self.mirror.cluster.taken_at) % 1440 == 0;
        let is_due = !self.at_rest || is_midnight || has_rung && has_empty || moves && !self.is_surveyed;
        if self.may_rest && !is_due && self.rest(world, &changes, moves, has_empty) {
            return Ok(());
        }
        self.mirror.read_use(now);
        self.mirror.reads.for_growth_only = !surveys;
        let plan = plan::plan(&Workload::new(&self.mirror.cluster, None), &self.mirror.reads, true);
        self.record(plan.sample);
        // What arrives is learned by the next survey.
        let shapes = || world.wanted().map(|(_, count)| count > 0).collect();
        (self.slack, self.shapes) = (plan.slack, (self.surveys_seldom && !has_empty).then(shapes));
        let holds = || plan.groups.iter().flat_map(|group| group.holds.iter()).map(|entry| &entry.hold);
        self.at_rest = !plan.groups.iter().any(acts) && holds().all(|hold| is_timeless(hold) || ends_unwatched(hold));
        let is_still = self.at_rest && plan.groups.iter().all(|group| group.writes == StateWrites::default());
        (self.forecast, self.is_surveyed) = (plan.forecast, surveys && is_still && holds().all(is_timeless));
        plan.groups.iter().enumerate().try_for_each(|(pool, group)| self.apply(world, &plan.basis, pool, group))
    }
}

/// The other writes only store what the plan has gone by already.
fn acts(plan: &GroupPlan) -> bool {
    let is_noted = |key: &String| {
        [Launches::TAG, Purchases::TAG, SpareRecord::TAG].contains(&&**key) || key.starts_with(Remembered::TAG)
    };
    let learns = !plan.writes.tags.keys().chain(plan.writes.tags_for_removal.keys()).all(is_noted);
    learns || plan.grow.is_some() && plan.may_grow || !plan.remove.is_empty() || !plan.marked.is_empty()
}

/// Only a change in the cluster or in the forecast ends it.
fn is_timeless(hold: &Hold) -> bool {
    use RemovalHold::*;
    match hold {
        Hold::Removal(
            Headroom { .. } | NeededSoon | Needed | Zone | MinSize { .. } | Kept | NoRoomElsewhere { .. },
        ) => true,
        Hold::Removal(Standalone { .. } | ServiceKept { .. } | LocalData { .. } | NeverDrains { .. }) => true,
        Hold::Removal(WouldLeaveZone { .. } | WouldGoDown { .. } | UseUnknown { .. }) => true,
        Hold::Growth(GrowthHold::MaxSize { .. }) => true,
        other => matches!(other, Hold::Barred(plan::Barred::ScalingOff | plan::Barred::InOnly)),
    }
}

/// Time ends it, but no pass has to watch for that: there is an alarm for it, or it matters only to a survey.
fn ends_unwatched(hold: &Hold) -> bool {
    use RemovalHold::*;
    matches!(hold, Hold::Removal(NotIdleLongEnough | GrewLately | Flapped))
        || matches!(hold, Hold::Removal(NotSpareLongEnough | TasksTooYoung | TasksWaited | RealUse { .. }))
}

fn host_id(id: &str) -> Result<HostId, String> {
    id.parse().map_err(|_| format!("the plan names an unknown instance, {id}"))
}
