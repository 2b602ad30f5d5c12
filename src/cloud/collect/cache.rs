//! What is kept between reads: what cannot change (a definition's revision, a placed task), and for one operation,
//! what is the same for all its clusters.
//!
//! Entries go in as they are read, so a pass that runs out of time still brings the next one closer. Each cluster is
//! thinned by its own reads, so no mix of events makes the cache grow, or makes one cluster push out another.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::rc::{Rc, Weak};
use std::sync::Arc;

use tokio::sync::OnceCell;

use crate::cloud::aws::{Called, Policy, Provider, distinct};
use crate::cluster::model::{Definition, Task};

/// How many reads of its cluster an entry outlives its last use. A read that runs out of time does not reach them all.
const READS_KEPT: u64 = 10;

/// In a cell, so that all who want one at the same time share a call.
type DefinitionCell = OnceCell<Arc<Definition>>;

#[derive(Default)]
pub struct Cache {
    clusters: RefCell<HashMap<String, ClusterCache>>,
    /// Those that some cluster holds, since clusters often run the same ones.
    definitions: RefCell<HashMap<String, Weak<DefinitionCell>>>,
    account: RefCell<Rc<AccountReads>>,
}

/// Each entry has the number of the read that last used it.
#[derive(Default)]
struct ClusterCache {
    reads: u64,
    tasks: HashMap<String, (Arc<Task>, u64)>,
    definitions: HashMap<String, (Rc<DefinitionCell>, u64)>,
    /// The ids of the tasks that ECS still lists as stopped, and that hold no network interface.
    over: HashSet<String>,
}

/// Shared by the clusters of one operation, failures included.
#[derive(Default)]
pub(super) struct AccountReads {
    pub providers: OnceCell<Called<Rc<Vec<Provider>>>>,
    pub policies: OnceCell<Called<Vec<Policy>>>,
    /// How many groups' policies have been wanted.
    pub groups_asked: Cell<usize>,
}

impl Cache {
    /// Forgets what may have changed since the last operation.
    pub fn begin_operation(&self) {
        self.account.take();
        self.definitions.borrow_mut().retain(|_, cell| cell.strong_count() > 0);
    }

    pub fn keep_only_clusters(&self, is_kept: impl Fn(&str) -> bool) {
        self.clusters.borrow_mut().retain(|name, _| is_kept(name));
    }

    /// Forgets what the cluster's latest reads did not use.
    pub(super) fn end_read(&self, cluster: &str) {
        let is_empty = self.of(cluster, |cache| {
            cache.reads += 1;
            let is_recent = |used: u64| cache.reads - used <= READS_KEPT;
            cache.tasks.retain(|_, (_, used)| is_recent(*used));
            cache.definitions.retain(|_, (_, used)| is_recent(*used));
            cache.tasks.is_empty() && cache.definitions.is_empty()
        });
        if is_empty {
            self.clusters.borrow_mut().remove(cluster);
        }
    }

    pub(super) fn task(&self, cluster: &str, id: &str) -> Option<Arc<Task>> {
        self.of(cluster, |cache| {
            let (task, used) = cache.tasks.get_mut(id)?;
            *used = cache.reads;
            Some(task.clone())
        })
    }

    /// A task that has yet to start is not kept: its instance and the time of its start are still to come.
    pub(super) fn keep_tasks(&self, cluster: &str, tasks: &[Arc<Task>]) {
        let started = tasks.iter().filter(|task| task.started_at.is_some());
        self.of(cluster, |cache| {
            cache.tasks.extend(started.map(|task| (task.id.clone(), (task.clone(), cache.reads))))
        });
    }

    /// For when a cluster's list of tasks was read to its end.
    pub(super) fn keep_only_tasks(&self, cluster: &str, listed: &HashSet<String>) {
        self.of(cluster, |cache| cache.tasks.retain(|id, _| listed.contains(id)));
    }

    /// Takes all the tasks that ECS lists as stopped, and forgets any other.
    pub(super) fn not_known_to_be_over(&self, cluster: &str, listed: HashSet<String>) -> Vec<String> {
        self.of(cluster, |cache| {
            cache.over.retain(|id| listed.contains(id));
            distinct(listed.into_iter().filter(|id| !cache.over.contains(id)).collect())
        })
    }

    pub(super) fn note_over(&self, cluster: &str, id: String) {
        self.of(cluster, |cache| cache.over.insert(id));
    }

    pub(super) fn definition(&self, cluster: &str, revision: &str) -> Rc<DefinitionCell> {
        self.of(cluster, |cache| {
            let (cell, used) =
                cache.definitions.entry(revision.to_owned()).or_insert_with(|| (self.shared_definition(revision), 0));
            *used = cache.reads;
            cell.clone()
        })
    }

    pub(super) fn account(&self) -> Rc<AccountReads> {
        self.account.borrow().clone()
    }

    fn shared_definition(&self, revision: &str) -> Rc<DefinitionCell> {
        let mut definitions = self.definitions.borrow_mut();
        let cell = definitions.get(revision).and_then(Weak::upgrade).unwrap_or_default();
        definitions.insert(revision.to_owned(), Rc::downgrade(&cell));
        cell
    }

    fn of<T>(&self, cluster: &str, work: impl FnOnce(&mut ClusterCache) -> T) -> T {
        let mut clusters = self.clusters.borrow_mut();
        match clusters.get_mut(cluster) {
            Some(cache) => work(cache),
            None => work(clusters.entry(cluster.to_owned()).or_default()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(cache: &Cache, cluster: &str, revision: &str) {
        cache.begin_operation();
        cache.definition(cluster, revision);
        cache.end_read(cluster);
    }

    #[test]
    fn reading_one_cluster_again_and_again_thins_its_entries_and_no_others() {
        let cache = Cache::default();
        read(&cache, "stage", "api:1");
        for revision in 1..=100 {
            read(&cache, "prod", &format!("web:{revision}"));
        }
        cache.begin_operation();
        assert_eq!(cache.definitions.borrow().len() as u64, READS_KEPT + 1);
        assert!(cache.definitions.borrow().contains_key("api:1"));
    }

    #[test]
    fn a_cluster_that_is_gone_takes_its_entries_with_it() {
        let cache = Cache::default();
        read(&cache, "stage", "api:1");
        cache.keep_only_clusters(|name| name == "prod");
        cache.begin_operation();
        assert!(cache.definitions.borrow().is_empty());
    }
}
