//! Scaling one cluster that has been counted: read what growth needs, plan and grow; then the same for removal.

use super::engine::Engine;
use super::inspect::{self, Inspected};
use super::workers::{Work, WorkError};
use crate::cloud::aws::{Called, FaultKind, Session};
use crate::cloud::collect;
use crate::cloud::execute::Executor;
use crate::cluster::Observed;
use crate::cluster::model::minute_of;
use crate::plan::{self, ActionRecord, Plan};
use crate::room::workload::Workload;

/// Each round can rule instances out and so bring others up. Any that is left unasked is asked before it is touched.
const MOST_ROUNDS: usize = 6;

/// How much a pass does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    Whole,
    /// It only grows, and sends no heartbeat. Wakes come at any rate, and what goes by the pass must not speed up.
    Wake,
}

/// A cluster, and the plan for all that has been read of it so far.
pub struct Planned {
    pub observed: Observed,
    pub plan: Plan,
}

#[derive(Default)]
pub struct Scaled {
    pub plan: Plan,
    pub actions: Vec<ActionRecord>,
    pub failures: Vec<String>,
}

impl Engine {
    /// `on_plan` is told the final plan before any instance is touched. Without a plan, it gets an empty one.
    pub(super) async fn scale(
        &self,
        session: Session<'_>,
        observed: Observed,
        scope: Scope,
        dry_run: bool,
        on_plan: impl FnOnce(&Plan),
    ) -> Scaled {
        let (name, minute) = (observed.cluster.name.clone(), minute_of(observed.cluster.taken_at));
        let (executor, mut scaled) = (self.executor(session, dry_run), Scaled::default());
        let counted = format!("cluster {name} was counted");
        let planned = match self.grow(session, &executor, observed, &mut scaled).await {
            Ok(planned) if scope == Scope::Whole => {
                self.plan_removal(session, planned, self.variables.allow_scaling).await.map(Some)
            }
            grown => grown.map(|_| None),
        };
        let for_removal = planned.unwrap_or_else(|error| {
            scaled.failures.push(format!("{counted} but not scaled: the plan {error}"));
            None
        });
        match for_removal {
            Some(Planned { observed, mut plan }) => {
                let fault = observed.reads.removal_fault;
                scaled.failures.extend(fault.map(|cause| format!("{counted} but nothing was removed: {cause}")));
                plan.blocked = plan.blocked.max(scaled.plan.blocked);
                on_plan(&plan);
                scaled.actions.extend(executor.shrink(&plan, &scaled.plan).await);
                scaled.plan = plan;
                // Room for a repair or a renewal is bought only in this step.
                scaled.plan.blocked = scaled.plan.blocked.max(executor.failed_to_resize.get().then_some(true));
            }
            None => {
                scaled.plan = scaled.plan.without_removals();
                on_plan(&scaled.plan);
            }
        }
        if let Some(sample) = scaled.plan.sample.filter(|_| !dry_run) {
            self.histories.record(&name, minute, sample);
        }
        scaled.failures.extend(scaled.actions.iter().filter_map(ActionRecord::failure));
        scaled
    }

    /// Plans, grows and stores the groups' state. It waits for nothing that only removal needs.
    async fn grow(
        &self,
        session: Session<'_>,
        executor: &Executor<'_>,
        observed: Observed,
        scaled: &mut Scaled,
    ) -> Result<Planned, WorkError> {
        let counted = format!("cluster {} was counted", observed.cluster.name);
        // Until there is a plan, nothing gets the cluster its capacity.
        scaled.plan.blocked = observed.cluster.settings().scaling_asked.then_some(true);
        let planned = self.plan_growth(session, observed, self.variables.allow_scaling).await?;
        let reads = &planned.observed.reads;
        scaled.failures.extend(reads.scaling_fault.iter().map(|cause| format!("{counted} but not scaled: {cause}")));
        if let Some(cause) = &reads.history_fault {
            scaled.failures.push(format!("{counted}, but its history was not read: {cause}"));
        }
        scaled.actions = executor.grow(&planned.plan).await;
        scaled.actions.extend(executor.keep_state(&planned.plan).await);
        scaled.plan = planned.plan.clone();
        scaled.plan.blocked = scaled.plan.blocked.max(executor.failed_to_resize.get().then_some(true));
        Ok(planned)
    }

    /// Adds all that a pass would read for scaling, as `explain` and a snapshot need it.
    pub async fn read_for_scaling(&self, session: Session<'_>, mut observed: Observed) -> Result<Observed, String> {
        self.read_usage(session, &mut observed, false).await;
        if observed.cluster.settings().needs_more_reads() {
            let name = observed.cluster.name.clone();
            let planned =
                async { self.plan_removal(session, self.plan_growth(session, observed, true).await?, true).await };
            observed = planned.await.map_err(|error| format!("cluster {name}: the plan {error}"))?.observed;
        }
        self.read_signs_of_trouble(session, &mut observed).await;
        if let Err(error) = read_for_preview(session, &mut observed).await {
            observed.reads.removal_fault.get_or_insert(error.to_string());
        }
        Ok(observed)
    }

    /// A read that fails is noted, and holds scaling.
    async fn plan_growth(
        &self,
        session: Session<'_>,
        mut observed: Observed,
        allow: bool,
    ) -> Result<Planned, WorkError> {
        observed.reads.for_growth_only = inspect::moves_tasks(&observed);
        let Observed { cluster, reads } = &mut observed;
        if let Err(error) = collect::add_controls(session, &self.cache, cluster).await {
            reads.scaling_fault = Some(error.to_string());
        }
        if cluster.settings().learns() {
            // Growth can go ahead without it, and needs time too.
            let (session, now) = (session.within(session.time_left() / 2), minute_of(cluster.taken_at));
            match self.histories.read(session, &self.variables.namespace, &cluster.name, now).await {
                Ok(history) => reads.history = Some(history),
                Err(error) => reads.history_fault = Some(error.to_string()),
            }
        }
        self.plan(session, observed, allow).await
    }

    /// Reads what only removal needs, for just the instances that are about to go, and plans again where that tells
    /// something new. A read that fails is noted, and holds removal.
    async fn plan_removal(
        &self,
        session: Session<'_>,
        mut planned: Planned,
        allow: bool,
    ) -> Result<Planned, WorkError> {
        let mut inspected = Inspected::default();
        for _ in 0..MOST_ROUNDS {
            let Planned { observed, plan } = &mut planned;
            if observed.reads.scaling_fault.is_some() || observed.reads.removal_fault.is_some() {
                break;
            }
            let has_news = if std::mem::take(&mut observed.reads.for_growth_only) {
                inspect::read_first(session, observed).await.map(|()| true)
            } else {
                inspected.read_more(session, observed, plan).await
            };
            match has_news {
                Ok(true) => {}
                // With no time left, nothing will be removed anyway.
                Err(error) if error.fault.kind == FaultKind::OutOfTime => break,
                Ok(false) => break,
                Err(error) => observed.reads.removal_fault = Some(error.to_string()),
            }
            planned = self.plan(session, planned.observed, allow).await?;
        }
        Ok(planned)
    }

    pub(super) async fn plan(
        &self,
        session: Session<'_>,
        observed: Observed,
        allow: bool,
    ) -> Result<Planned, WorkError> {
        let name = observed.cluster.name.clone();
        let work = move || {
            let plan = plan::plan(&Workload::new(&observed.cluster, None), &observed.reads, allow);
            Planned { observed, plan }
        };
        self.workers.run(&name, Work::Plan, session.time_left(), work).await
    }
}

/// What it takes to say which instances are outdated and which could go, whatever the tags say.
async fn read_for_preview(session: Session<'_>, observed: &mut Observed) -> Called<()> {
    observed.reads.for_growth_only = false;
    collect::add_ec2(session, observed, true).await?;
    let mut inspected = Inspected::default();
    for _ in 0..MOST_ROUNDS {
        let plan = plan::plan_with_preview(&Workload::new(&observed.cluster, None), &observed.reads);
        if !inspected.read_for_moves(session, observed, &plan).await? {
            break;
        }
    }
    Ok(())
}
