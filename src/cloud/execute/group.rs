//! Resizes one group and writes its state.

use std::cell::Cell;
use std::slice;

use jiff::Timestamp;

use crate::cloud::aws::{Called, Session};
use crate::cluster::settings::Mode;
use crate::cluster::state::HostTimer;
use crate::log::detail;
use crate::plan::{Action, ActionRecord, Basis, GroupPlan, Growth, Tags, confirm};

pub struct GroupExecutor<'a> {
    pub session: Session<'a>,
    pub clock: &'a dyn Fn() -> Timestamp,
    pub dry_run: bool,
    pub failed_to_resize: &'a Cell<bool>,
    pub basis: &'a Basis,
    pub plan: &'a GroupPlan,
    pub records: Vec<ActionRecord>,
}

impl GroupExecutor<'_> {
    /// Logs at once, so that the line survives whatever happens next.
    pub fn note(&mut self, instance: Option<&str>, action: Action) {
        let record = ActionRecord::new(&self.basis.cluster, &self.plan.name, instance, action);
        // A failure is logged with the pass's others.
        if record.failure().is_none() {
            tracing::info!(detail = detail(&record), "{}", record.message);
        }
        self.records.push(record);
    }

    pub fn note_failure(&mut self, instance: Option<&str>, outcome: Called<()>) {
        if let Err(error) = outcome {
            self.note(instance, Action::Failed { error: error.to_string() });
        }
    }

    pub async fn grow(&mut self) {
        match &self.plan.grow {
            Some(growth) if growth.add > 0 => self.resize(growth, self.plan.writes.tags.clone()).await,
            _ => self.put_tags(&self.plan.writes.tags).await,
        }
    }

    /// Growth that only serves a removal waits until all that a removal needs has been read. `earlier` is what the pass
    /// had planned before that.
    pub async fn grow_for_removal(&mut self, earlier: Option<&Growth>) {
        let is_new = |growth: &&Growth| growth.add == 0 || earlier.is_none_or(|earlier| growth.add > earlier.add);
        if let Some(growth) = self.plan.grow.as_ref().filter(is_new).filter(|_| self.plan.mode != Mode::Off) {
            self.resize(growth, Tags::new()).await;
        }
    }

    /// Then writes `tags`, and those that record the growth.
    async fn resize(&mut self, growth: &Growth, mut tags: Tags) {
        if self.dry_run || !self.plan.may_grow {
            return self.note(None, Action::WouldGrow { to: growth.to, why: growth.reason.clone() });
        }
        match self.set_desired(growth).await {
            // Someone else is at work on the group, and what we would store may be out of date.
            Ok(held @ Action::Held(_)) => return self.note(None, held),
            Ok(grew) => {
                self.note(None, grew);
                tags.extend(self.plan.writes.tags_once_grown.clone());
            }
            Err(error) => {
                self.failed_to_resize.set(true);
                self.note_failure(None, Err(error));
            }
        }
        self.put_tags(&tags).await;
    }

    /// AWS has no compare-and-set, so nothing comes between this read and the write.
    async fn set_desired(&self, growth: &Growth) -> Called<Action> {
        let fresh = self.session.group(&self.plan.name).await?;
        let to = match confirm::growth(self.basis, fresh.as_ref(), growth.to) {
            Ok(to) => to,
            Err(hold) => return Ok(Action::Held(hold.into())),
        };
        self.session.set_desired(&self.plan.name, to).await?;
        let added = to.saturating_sub(fresh.map_or(0, |fresh| fresh.size()));
        Ok(Action::Grew { to, added, flap: growth.flap, why: growth.reason.clone() })
    }

    pub async fn put_tags(&mut self, tags: &Tags) {
        if !self.dry_run {
            let written = self.session.put_tags(&self.plan.name, &Vec::from_iter(tags.clone())).await;
            self.note_failure(None, written);
        }
    }

    /// Leaves out those that are `written` already.
    pub async fn write_timers(&mut self, written: &[(String, Option<HostTimer>)]) {
        if self.dry_run || self.plan.writes.timers == written {
            return;
        }
        let (mut set, mut cleared) = (Vec::new(), Vec::new());
        for (record, timer) in self.plan.writes.timers.iter().filter(|change| !written.contains(change)) {
            match timer {
                Some(timer) => set.push((record.clone(), timer.encode())),
                None => cleared.push(record.clone()),
            }
        }
        let (session, cluster) = (self.session, &self.basis.cluster);
        self.note_failure(None, session.delete_attribute(cluster, HostTimer::ATTRIBUTE, &cleared).await);
        self.note_failure(None, session.put_attribute(cluster, HostTimer::ATTRIBUTE, &set).await);
    }

    pub async fn delete_dead_claims(&mut self) {
        if self.dry_run {
            return;
        }
        for (record, attribute) in &self.plan.writes.dead_claims {
            let deleted = self.session.delete_attribute(&self.basis.cluster, attribute, slice::from_ref(record)).await;
            self.note_failure(None, deleted);
        }
    }

    pub async fn write_reservations(&mut self) {
        if !self.dry_run && !self.plan.writes.reservations.is_empty() {
            let written = self.write_unchanged_reservations().await;
            self.note_failure(None, written);
        }
    }

    /// One that was renewed since the pass read it stays as it is.
    async fn write_unchanged_reservations(&self) -> Called<()> {
        let name = &self.plan.name;
        let planned = self.basis.groups.iter().find(|planned| planned.name == *name);
        let Some((planned, fresh)) = planned.zip(self.session.group(name).await?) else { return Ok(()) };
        let (mut corrected, mut expired) = (Vec::new(), Vec::new());
        for (key, value) in &self.plan.writes.reservations {
            match value {
                _ if fresh.tags.get(key) != planned.tags.get(key) => {}
                Some(value) => corrected.push((key.clone(), value.clone())),
                None => expired.push(key.clone()),
            }
        }
        self.session.delete_tags(name, &expired).await?;
        self.session.put_tags(name, &corrected).await
    }
}
