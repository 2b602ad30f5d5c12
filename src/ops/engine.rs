//! What lives from one operation to the next, and reading a cluster by its name.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::errors::{checked_cluster_name, cluster_failure, unknown_cluster};
use super::hold_log::HoldLog;
use super::wake_budget::WakeBudget;
use super::workers::{self, Spawn, Workers};
use crate::cloud::aws::{Called, Cloud, FaultKind, Pacer, Session};
use crate::cloud::collect::{self, Cache, Histories, UsageReader};
use crate::cloud::execute::Executor;
use crate::cloud::sinks::Datadog;
use crate::cluster::Cluster;
use crate::cluster::settings::{TaskName, Variables};

/// Kept back from reading, so that what was read gets published.
const TO_PUBLISH: Duration = Duration::from_secs(2);
/// Kept back from everything, so that the caller hears from us rather than of a timeout.
const TO_ANSWER: Duration = Duration::from_millis(200);

pub type Clock = Rc<dyn Fn() -> Timestamp>;

/// Lives as long as the process, and so carries the cache and the rate limits from one pass to the next.
pub struct Engine {
    pub variables: Variables,
    cloud: Rc<dyn Cloud>,
    clock: Clock,
    pub(super) pacer: Pacer,
    pub(super) cache: Cache,
    pub(super) histories: Histories,
    pub(super) usage: UsageReader,
    pub(super) workers: Workers,
    pub(super) hold_log: HoldLog,
    pub(super) datadog: Option<Datadog>,
    pub(super) wake_budget: RefCell<WakeBudget>,
}

/// One operation's time: reading ends early enough to write.
#[derive(Clone, Copy)]
pub struct Sessions<'a> {
    pub reading: Session<'a>,
    pub writing: Session<'a>,
}

impl Engine {
    pub fn new(cloud: Rc<dyn Cloud>, variables: Variables, clock: Clock) -> Self {
        let (pacer, workers) = (Pacer::new(variables.calls_per_second), Workers::new(Rc::new(workers::on_a_thread)));
        Self {
            datadog: variables.datadog.clone().map(Datadog::new),
            variables,
            cloud,
            clock,
            pacer,
            cache: Cache::default(),
            histories: Histories::default(),
            usage: UsageReader::default(),
            workers,
            hold_log: HoldLog::default(),
            wake_budget: RefCell::default(),
        }
    }

    /// For tests, which need work that repeats exactly, or that goes wrong.
    pub fn with_spawn(self, spawn: Spawn) -> Self {
        Self { workers: Workers::new(spawn), ..self }
    }

    pub fn now(&self) -> Timestamp {
        (self.clock)()
    }

    /// Begins an operation.
    pub fn sessions(&self, time_left: Duration) -> Sessions<'_> {
        self.cache.begin_operation();
        let until = |kept: Duration| {
            Session::new(&*self.cloud, &self.pacer, Instant::now() + (time_left - kept.min(time_left / 2)))
        };
        Sessions { reading: until(TO_PUBLISH), writing: until(TO_ANSWER) }
    }

    pub(super) fn executor<'a>(&'a self, session: Session<'a>, dry_run: bool) -> Executor<'a> {
        Executor { session, clock: &*self.clock, dry_run, failed_to_resize: false.into() }
    }

    /// Fills in a cluster that has only its name and groups.
    pub async fn read(&self, session: Session<'_>, cluster: &mut Cluster, asked: Option<&TaskName>) -> Called<()> {
        collect::read(session, &self.cache, cluster, asked, self.now()).await
    }

    /// Reads the cluster that a caller named, tagged or not, and the definition of the task that it asks about.
    pub async fn read_named(
        &self,
        session: Session<'_>,
        name: &str,
        asked: Option<&TaskName>,
    ) -> Result<Cluster, String> {
        let name = checked_cluster_name(name)?;
        let mut found = collect::discover(session).await.map_err(|error| error.to_string())?;
        let untagged = || Cluster { name: name.to_owned(), ..Cluster::default() };
        let mut cluster = found.clusters.remove(name).unwrap_or_else(untagged);
        match self.read(session, &mut cluster, asked).await {
            Ok(()) => Ok(cluster),
            Err(error) if error.fault.kind == FaultKind::UnknownCluster && cluster.groups.is_empty() => {
                Err(unknown_cluster(session, name, found.clusters.keys().map(String::as_str).collect()).await)
            }
            Err(error) => Err(cluster_failure(&cluster, &error)),
        }
    }

    pub async fn read_latest_revisions(&self, session: Session<'_>, cluster: &mut Cluster) -> Called<()> {
        collect::add_latest_revisions(session, &self.cache, cluster).await
    }
}
