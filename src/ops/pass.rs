//! A pass: find the tagged groups, read their clusters, count, and publish.

use std::time::Duration;

use futures::{StreamExt, join, stream};
use serde::Serialize;

use super::metrics::{self, Series};
use super::{Engine, Sessions, cluster_failure, suggest_clusters};
use crate::aws::{Datum, Session, collect};
use crate::count::{Count, Report};
use crate::log;
use crate::model::Cluster;
use crate::settings::Settings;
use crate::settings::tags::{SCHEDULABLE, tag_command};
use crate::workload::Workload;

/// If more were read side by side than the rate limit can finish, none would get its count.
const CLUSTERS_AT_ONCE: usize = 16;
/// How long clusters that are done wait for the others, so as to share one PutMetricData call.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default)]
pub struct Request {
    /// Only these, by name.
    pub clusters: Option<Vec<String>>,
    /// Write nothing at all.
    pub dry_run: bool,
}

#[derive(Debug, Default, Serialize)]
pub struct Outcome {
    pub clusters: Vec<ClusterAnswer>,
    /// If there are any, the pass has failed, though `clusters` were published.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<String>,
    pub dry_run: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct ClusterAnswer {
    #[serde(flatten)]
    pub report: Report,
}

struct Measured {
    answer: ClusterAnswer,
    data: Vec<Datum>,
    /// A bad setting may have changed the count.
    doubtful: bool,
}

/// A failure names the cluster or group, the call and the cause.
type Measurement = Result<Measured, String>;

impl Engine {
    pub async fn pass(&self, request: &Request, time_left: Duration) -> Outcome {
        let sessions = self.sessions(time_left);
        let (mut clusters, failures) = self.choose(sessions.reading, request).await;
        clusters.sort_by_key(|cluster| cluster.groups.iter().map(|group| group.members.len()).sum::<usize>());
        let total = clusters.len();
        let measure = |cluster| self.measure(sessions.reading, cluster);
        let mut reads = stream::iter(clusters).map(measure).buffer_unordered(CLUSTERS_AT_ONCE);

        let patience = tokio::time::sleep(PATIENCE.min(time_left / 3));
        let mut done: Vec<Measurement> = reads.by_ref().take_until(patience).collect().await;
        let mut outcome = Outcome { dry_run: request.dry_run, ..Outcome::default() };
        let failed = |measured: &[Measurement]| {
            measured.iter().filter(|one| one.as_ref().map_or(true, |one| one.doubtful)).count()
        };
        let mut failed_so_far = 0;
        if done.len() < total {
            // A huge or hung cluster must not hold up the others.
            failed_so_far = failed(&done);
            (_, done) = join!(self.settle(sessions, done, None, &mut outcome), reads.collect());
        }
        done.extend(failures.into_iter().map(Err));
        let heartbeat = metrics::heartbeat(&self.variables.function_name, failed_so_far + failed(&done));
        self.settle(sessions, done, Some(heartbeat), &mut outcome).await;

        if request.clusters.is_none() {
            self.cache.end_pass();
        }
        outcome.clusters.sort_by(|a, b| a.report.name.cmp(&b.report.name));
        outcome.failures.sort();
        outcome.failures.iter().for_each(|failure| tracing::error!("{failure}"));
        outcome
    }

    /// The clusters to measure, and what is wrong with the groups or names that lead to none.
    pub async fn choose(&self, session: Session<'_>, request: &Request) -> (Vec<Cluster>, Vec<String>) {
        let mut found = match collect::discover(session).await {
            Ok(found) => found,
            Err(error) => return (Vec::new(), vec![format!("the tagged groups could not be listed: {error}")]),
        };
        if found.clusters.is_empty() && found.strays.is_empty() {
            let command = tag_command("YOUR_GROUP", SCHEDULABLE, "yes");
            tracing::warn!(
                "no group is tagged {SCHEDULABLE}=yes; opt one in with `{command}`, and tag it cluster_name too"
            );
        }
        found.clusters.retain(|name, _| self.variables.covers(name));
        let Some(names) = &request.clusters else {
            found.strays.retain(|stray| stray.cluster.as_ref().is_none_or(|name| self.variables.covers(name)));
            return (
                found.clusters.into_values().collect(),
                found.strays.into_iter().map(|stray| stray.message).collect(),
            );
        };
        let unknown = |name: &String| {
            let hint = suggest_clusters(name, found.clusters.keys().map(String::as_str));
            let why =
                if self.variables.covers(name) { "no group that opts in names it" } else { "CLUSTERS leaves it out" };
            format!("cluster {name}: {why}; {hint}")
        };
        let failures = names.iter().filter(|name| !found.clusters.contains_key(*name)).map(unknown).collect();
        (found.clusters.into_values().filter(|cluster| names.contains(&cluster.name)).collect(), failures)
    }

    async fn measure(&self, session: Session<'_>, mut cluster: Cluster) -> Measurement {
        self.read(session, &mut cluster, None).await.map_err(|error| cluster_failure(&cluster, &error))?;
        let settings = Settings::read(&cluster.groups);
        let workload = Workload::new(&cluster, &settings, None);
        let mut report = Report::new(&workload, &Count::of_cluster(&workload));
        let mut series = Series::new(&cluster.name, self.variables.level);
        series.count(&workload, &report);
        report.warnings.extend(metrics::drop_refused(&mut series.data));
        let doubtful = workload.bad.iter().any(|bad| bad.changes_count);
        Ok(Measured { answer: ClusterAnswer { report }, data: series.data, doubtful })
    }

    /// Logs and publishes what was measured.
    async fn settle(
        &self,
        sessions: Sessions<'_>,
        done: Vec<Measurement>,
        heartbeat: Option<Datum>,
        outcome: &mut Outcome,
    ) {
        let mut data = Vec::from_iter(heartbeat);
        for measurement in done {
            match measurement {
                Ok(mut measured) => {
                    let report = &measured.answer.report;
                    let detail = log::detail(&measured.answer);
                    if report.errors.is_empty() && report.warnings.is_empty() {
                        tracing::info!(detail, "{}", report.reason);
                    } else {
                        tracing::warn!(detail, "{}", report.reason);
                    }
                    data.append(&mut measured.data);
                    outcome.clusters.push(measured.answer);
                }
                Err(failure) => outcome.failures.push(failure),
            }
        }
        if !outcome.dry_run {
            let published = metrics::publish(sessions.writing, &self.variables.namespace, self.now(), &data).await;
            outcome
                .failures
                .extend(published.err().map(|error| format!("the metrics could not be published: {error}")));
        }
    }
}
