//! Carries out a plan, and says what was done. This is the only part of scaling that calls AWS.

mod group;
mod remove;
pub mod replicas;
mod unjoined;

use std::cell::Cell;

use futures::{StreamExt, stream};
use jiff::Timestamp;

use crate::cloud::aws::{AT_ONCE, Session};
use crate::cluster::settings::Mode;
use crate::plan::{ActionRecord, GroupPlan, Plan};
use group::GroupExecutor;

pub struct Executor<'a> {
    pub session: Session<'a>,
    pub clock: &'a dyn Fn() -> Timestamp,
    /// Only say what would be done.
    pub dry_run: bool,
    /// Set once a resize has failed, whichever step wanted it.
    pub failed_to_resize: Cell<bool>,
}

impl Executor<'_> {
    /// Adds instances, and writes the groups' tags.
    pub async fn grow(&self, plan: &Plan) -> Vec<ActionRecord> {
        let grow = async |group| {
            let mut group = self.on(plan, group);
            group.grow().await;
            group.records
        };
        stream::iter(plan.groups.iter().filter(|group| group.mode != Mode::Off))
            .map(grow)
            .buffered(AT_ONCE)
            .concat()
            .await
    }

    /// Writes the instances' timers, and ends the reservations that have run out.
    pub async fn keep_state(&self, plan: &Plan) -> Vec<ActionRecord> {
        let mut records = Vec::new();
        for group in plan.groups.iter().filter(|group| group.mode != Mode::Off) {
            let mut group = self.on(plan, group);
            group.write_timers(&[]).await;
            group.write_reservations().await;
            records.append(&mut group.records);
        }
        records
    }

    /// Removes instances, one after another. `earlier` is the plan whose state was kept.
    pub async fn shrink(&self, plan: &Plan, earlier: &Plan) -> Vec<ActionRecord> {
        let mut records = Vec::new();
        for (group, earlier) in plan.groups.iter().zip(&earlier.groups) {
            let mut group = self.on(plan, group);
            group.write_timers(&earlier.writes.timers).await;
            group.delete_dead_claims().await;
            group.put_tags(&group.plan.writes.tags_for_removal).await;
            group.grow_for_removal(earlier.grow.as_ref()).await;
            group.shrink().await;
            records.append(&mut group.records);
        }
        records
    }

    fn on<'a>(&'a self, plan: &'a Plan, group: &'a GroupPlan) -> GroupExecutor<'a> {
        let Self { session, clock, dry_run, ref failed_to_resize } = *self;
        let basis = &plan.basis;
        GroupExecutor { session, clock, dry_run, failed_to_resize, basis, plan: group, records: Vec::new() }
    }
}
