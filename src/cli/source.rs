//! Where the commands that only look get their clusters: from the account, or from a snapshot of it.

use std::path::PathBuf;

use futures::{StreamExt, stream};

use super::account::{Account, TIME_LIMIT};
use super::progress;
use crate::cloud::aws::Session;
use crate::cluster::settings::TaskName;
use crate::cluster::snapshot::Snapshot;
use crate::cluster::{Cluster, Observed};
use crate::input;
use crate::ops::{CLUSTERS_AT_ONCE, Engine, checked_cluster_name, cluster_failure, clusters_to_suggest};
use crate::text::{nearest, some_of};

#[derive(clap::Args)]
pub struct Source {
    /// Read this snapshot, or - for standard input, instead of AWS
    #[arg(long, value_name = "FILE")]
    snapshot: Option<PathBuf>,
    #[command(flatten)]
    account: Account,
}

/// What is read besides what the count needs.
#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    /// That task's definition.
    Fit(&'a TaskName),
    /// What a pass reads for scaling.
    Explain,
    /// That, and whatever `fit` may be asked later.
    Snapshot,
}

pub struct Reading {
    pub snapshot: Snapshot,
    /// What to do if there is no cluster and no failure.
    pub advice: Option<String>,
}

impl Source {
    pub fn is_snapshot(&self) -> bool {
        self.snapshot.is_some()
    }

    /// The named cluster, or else all.
    pub async fn read(&self, name: Option<&str>, purpose: Purpose<'_>) -> Result<Reading, String> {
        let name = name.map(checked_cluster_name).transpose()?;
        let Some(path) = &self.snapshot else { return live(&self.account, name, purpose).await };
        let mut snapshot = Snapshot::read(path)?;
        let file = input::name(path);
        if let Some(name) = name {
            let Some(at) = snapshot.clusters.iter().position(|each| each.cluster.name == name) else {
                let names = nearest(name, snapshot.clusters.iter().map(|each| &*each.cluster.name)).join(", ");
                let hint =
                    if names.is_empty() { "it has none".to_owned() } else { format!("the nearest are: {names}") };
                return Err(format!("there is no cluster {name} in {file}; {hint}"));
            };
            snapshot = Snapshot { clusters: vec![snapshot.clusters.swap_remove(at)], failures: Vec::new() };
        }
        let advice = (snapshot == Snapshot::default()).then(|| format!("there is no cluster in {file}"));
        Ok(Reading { snapshot, advice })
    }
}

pub async fn live(account: &Account, name: Option<&str>, purpose: Purpose<'_>) -> Result<Reading, String> {
    let engine = account.engine().await?;
    let session = engine.sessions(TIME_LIMIT).reading;
    let snapshot = match name {
        Some(name) => Snapshot { clusters: vec![named(&engine, session, name, purpose).await?], failures: Vec::new() },
        None => tagged(&engine, session, purpose).await,
    };
    let mut advice = None;
    if snapshot == Snapshot::default() {
        let names = clusters_to_suggest(session).await;
        let list = if names.is_empty() { String::new() } else { format!(": {}", some_of(&names, 10)) };
        let within = if engine.variables.clusters.is_some() { " that CLUSTERS matches" } else { "" };
        advice = Some(format!(
            "no cluster{within} has a group tagged aot_schedulable=yes in this Region; name one, tagged or not{list}"
        ));
    }
    Ok(Reading { snapshot, advice })
}

async fn named(engine: &Engine, session: Session<'_>, name: &str, purpose: Purpose<'_>) -> Result<Observed, String> {
    let _progress = progress::spinner(&format!("Reading {name}"));
    let asked = if let Purpose::Fit(task) = purpose { Some(task) } else { None };
    complete(engine, session, engine.read_named(session, name, asked).await?, purpose).await
}

async fn tagged(engine: &Engine, session: Session<'_>, purpose: Purpose<'_>) -> Snapshot {
    let selection = {
        let _progress = progress::spinner("Finding the tagged groups");
        engine.select_clusters(session, None).await
    };
    let progress = progress::bar("Reading clusters", selection.clusters.len() as u64);
    let read = async |mut cluster: Cluster| {
        engine.read(session, &mut cluster, None).await.map_err(|error| cluster_failure(&cluster, &error))?;
        complete(engine, session, cluster, purpose).await
    };
    let mut snapshot = Snapshot { clusters: Vec::new(), failures: selection.failures };
    let mut reads = stream::iter(selection.clusters).map(read).buffer_unordered(CLUSTERS_AT_ONCE);
    while let Some(read) = reads.next().await {
        progress.inc(1);
        match read {
            Ok(cluster) => snapshot.clusters.push(cluster),
            Err(failure) => snapshot.failures.push(failure),
        }
    }
    snapshot.clusters.sort_by(|a, b| a.cluster.name.cmp(&b.cluster.name));
    snapshot.failures.sort();
    snapshot
}

async fn complete(
    engine: &Engine,
    session: Session<'_>,
    cluster: Cluster,
    purpose: Purpose<'_>,
) -> Result<Observed, String> {
    let mut observed = match purpose {
        Purpose::Explain | Purpose::Snapshot => engine.read_for_scaling(session, cluster.into()).await?,
        Purpose::Fit(_) => cluster.into(),
    };
    if let Purpose::Snapshot = purpose {
        let read = engine.read_latest_revisions(session, &mut observed.cluster).await;
        read.map_err(|error| cluster_failure(&observed.cluster, &error))?;
    }
    Ok(observed)
}
