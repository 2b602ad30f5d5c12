//! The product's own planner and drain protocol as a policy. This file decides nothing: it does what they say.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;

use super::mirror::Mirror;
use super::scene::Scene;
use super::world::{HostId, PASS_SECONDS, Policy, World};
use crate::cluster::model::{Sample, Status, minute_of};
use crate::cluster::state::{Drain, HostTimer, Launches, Stored};
use crate::plan::confirm::{self, Drained, Step};
use crate::plan::learn::{self, Forecast, Question};
use crate::plan::{self, Basis, GroupPlan, GrowthHold, Hold, Removal, RemovalHold, StateWrites};
use crate::room::workload::Workload;

/// The function surveys in every pass which busy instances could go, and that is most of its work. A replay does so
/// this often, and as soon as one has gone. An instance must be spare for several times as long before it is drained.
const SURVEY_SECONDS: u32 = 300;

pub struct Planner<'a> {
    mirror: Mirror<'a>,
    /// The last plan did nothing, so the next will be the same until something changes or one of the alarms rings.
    at_rest: bool,
    /// When an instance will have idled for long enough, or a group's growth will no longer be recent.
    alarms: BTreeSet<Timestamp>,
    /// What that plan learned from the history, which can change by itself.
    forecast: Option<(Question, Forecast)>,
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
            is_surveyed: false,
            next_survey: 0,
            may_rest,
            consolidates,
            surveys_seldom: consolidates,
        })
    }

    /// What a pass would add to the history, if its forecast is still the one that the last plan had.
    fn unchanged_forecast(&self, (asked, old): (Question, Forecast)) -> Option<Sample> {
        let (now, demand) = (minute_of(self.mirror.cluster.taken_at), Sample { starts: 0, ..asked.demand });
        let new = learn::forecast(self.mirror.reads.history.as_deref()?, &Question { now, demand, ..asked });
        ((new.room, new.keep) == (old.room, old.keep)).then_some(Sample { learned: new.room, ..demand })
    }

    /// What was learned fades by the day, so midnight is one too.
    fn has_alarm_rung(&mut self) -> bool {
        let now = self.mirror.cluster.taken_at;
        self.alarms.extract_if(..=now, |_| true).count() > 0 || minute_of(now) % 1440 == 0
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

    /// Says whether anything had happened.
    fn catch_up(&mut self, world: &mut World) -> bool {
        let changes = world.take_changes();
        self.mirror.follow(world, &changes);
        !changes.is_empty()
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
        let (has_changed, now) = (self.catch_up(world), world.now());
        self.is_surveyed &= !has_changed;
        let surveys = !self.surveys_seldom || now % SURVEY_SECONDS == 0 || now == self.next_survey;
        let is_due =
            self.has_alarm_rung() || !self.at_rest || has_changed || surveys && self.consolidates && !self.is_surveyed;
        if self.may_rest && !is_due {
            let sample = self.forecast.map(|forecast| self.unchanged_forecast(forecast));
            if sample != Some(None) {
                self.record(sample.flatten());
                return Ok(());
            }
        }
        self.mirror.read_use(now);
        self.mirror.reads.for_growth_only = !surveys;
        let plan = plan::plan(&Workload::new(&self.mirror.cluster, None), &self.mirror.reads, true);
        self.record(plan.sample);
        let holds = || plan.groups.iter().flat_map(|group| group.holds.iter()).map(|entry| &entry.hold);
        let is_still = !plan.groups.iter().any(acts);
        self.at_rest = is_still && holds().all(|hold| is_timeless(hold) || ends_unwatched(hold));
        (self.forecast, self.is_surveyed) = (plan.forecast, surveys && is_still && holds().all(is_timeless));
        plan.groups.iter().enumerate().try_for_each(|(pool, group)| self.apply(world, &plan.basis, pool, group))
    }
}

fn acts(plan: &GroupPlan) -> bool {
    let StateWrites { tags, tags_for_removal, timers, .. } = &plan.writes;
    let writes = !tags.is_empty() || !tags_for_removal.is_empty() || !timers.is_empty();
    writes || plan.grow.is_some() && plan.may_grow || !plan.remove.is_empty() || !plan.marked.is_empty()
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
    matches!(hold, Hold::Removal(NotIdleLongEnough | GrewLately | NotSpareLongEnough | TasksTooYoung | RealUse { .. }))
}

fn host_id(id: &str) -> Result<HostId, String> {
    id.parse().map_err(|_| format!("the plan names an unknown instance, {id}"))
}
