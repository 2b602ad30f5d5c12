//! ECS's schedulers for `PROD`: services, daemons, draining, waiting tasks, and tasks that take time to exit.

use super::*;
use crate::fakes::standin::scheduler::{self, Request};

/// How long ECS goes on showing a stopped task.
const SHOWN: SignedDuration = SignedDuration::from_hours(1);

impl World {
    pub(super) fn run_cluster(&mut self, account: &mut Account) {
        scheduler::start_daemons(account, PROD);
        let replicas = account.clusters[PROD].services.values().filter(|service| !service.daemon);
        for name in replicas.map(|service| service.name.clone()).collect::<Vec<_>>() {
            self.run_service(account, &name);
        }
        self.place_waiting(account);
        self.stop_drained_daemons(account);
        self.check_health(account);

        let now = account.now;
        let is_on_dead = |task: &Id| {
            account.clusters[PROD]
                .tasks
                .get(task)
                .and_then(|task| task.instance)
                .is_some_and(|on| self.dead.contains(&on))
        };
        for (task, _) in self.exits.extract_if(.., |task, at| *at <= now && !is_on_dead(task)).collect::<Vec<_>>() {
            if account.clusters[PROD].tasks.contains_key(&task) {
                account.stop(task);
            }
        }
        account.cluster(PROD).tasks.retain(|_, task| task.stopped_at.is_none_or(|at| now.duration_since(at) < SHOWN));
    }

    /// Starts a task, if it fits anywhere.
    pub fn place(&mut self, account: &mut Account, request: &Request) -> Option<Id> {
        scheduler::place(account, request, self.next_strategy())
    }

    /// Tells a task to stop. It exits in its own time.
    pub fn stop(&mut self, account: &mut Account, task: Id) {
        account.begin_stop(task);
        let exits = self.after(account.now, self.exit.clone());
        self.exits.insert(task, exits);
    }

    pub fn is_healthy(&self, account: &Account, task: &Task) -> bool {
        let sick_since = task.group.strip_prefix("service:").and_then(|name| self.sick.get(name));
        account.now.duration_since(task.created_at).as_secs() >= self.warm_up
            && sick_since.is_none_or(|since| task.created_at < *since)
            && task.instance.is_none_or(|on| !self.sick_hosts.contains(&on))
    }

    fn check_health(&self, account: &mut Account) {
        let checked = account.clusters[PROD].tasks.values().filter(|task| task.definition.health_check);
        let results: Vec<_> = checked.map(|task| (task.id, self.is_healthy(account, task))).collect();
        for (task, is_healthy) in results {
            account.task(task).health = if is_healthy { "HEALTHY" } else { "UNKNOWN" };
        }
    }

    fn next_strategy(&mut self) -> Strategy {
        match self.strategy {
            Strategy::Random(_) => Strategy::Random(self.rng.usize(..)),
            fixed => fixed,
        }
    }

    /// One round: starts what `maximumPercent` allows, then stops what `minimumHealthyPercent` does.
    fn run_service(&mut self, account: &mut Account, name: &str) {
        let cluster = &account.clusters[PROD];
        let service = cluster.services[name].clone();
        let is_rolling = service.controller == "ECS" && service.rollout == "ROLLING";
        let sets = if is_rolling { &service.sets[..] } else { &service.sets[..1] };
        let (mut staying, mut outgoing) = (Vec::new(), Vec::new());
        for task in cluster.tasks.values().filter(|task| task.is_wanted()) {
            let drained_from = task.instance.filter(|&on| is_draining(cluster, on));
            match sets.iter().position(|set| Some(set.id) == task.set) {
                Some(0) if drained_from.is_none() => staying.push(task.id),
                Some(_) => outgoing.push((task.id, drained_from)),
                None => {}
            }
        }
        let (desired, failed) = (service.desired as usize, service.sets[0].failed);
        while !failed && staying.len() < desired && staying.len() + outgoing.len() < service.most_tasks() {
            let Some(task) = next_request(account, name).and_then(|request| self.place(account, &request)) else {
                break;
            };
            staying.push(task);
        }
        // A task that is to go runs on until another is healthy in its place, unless no other can start before it goes.
        let to_keep = if staying.len() < desired && !failed { service.fewest_tasks().min(desired) } else { desired };
        let healthy =
            staying.iter().filter(|task| self.is_healthy(account, &account.clusters[PROD].tasks[task])).count();
        for &(task, drained_from) in outgoing.iter().skip(to_keep.saturating_sub(healthy)) {
            self.harm.extend(drained_from.map(|instance| Harm::Replaced { task, instance }));
            self.stop(account, task);
        }
        while staying.len() > desired {
            let task = staying.remove(next_to_stop(account, &service, &staying));
            self.stop(account, task);
        }
        if is_rolling && outgoing.is_empty() && healthy >= desired {
            account.service(name).sets.truncate(1);
        }
    }

    fn place_waiting(&mut self, account: &mut Account) {
        let waiting = account.clusters[PROD].tasks.values().filter(|task| task.instance.is_none() && task.is_wanted());
        for (id, definition) in waiting.map(|task| (task.id, task.definition.clone())).collect::<Vec<_>>() {
            let request = Request::standalone(PROD, definition);
            if let Some(instance) = scheduler::choose(&account.clusters[PROD], &request, self.next_strategy()) {
                let task = account.task(id);
                (task.instance, task.last_status) = (Some(instance), "RUNNING");
                account.instance(instance).version += 1;
            }
        }
    }

    /// A daemon service's task leaves a draining instance last.
    fn stop_drained_daemons(&mut self, account: &mut Account) {
        let cluster = &account.clusters[PROD];
        let mut last = Vec::new();
        for instance in cluster.instances.values().filter(|instance| instance.status == "DRAINING") {
            let of_services = || cluster.tasks_on(instance.id).filter(|task| task.set.is_some() && task.is_wanted());
            if of_services().all(|task| is_daemon(cluster, task)) {
                last.extend(of_services().map(|task| task.id));
            }
        }
        last.into_iter().for_each(|task| self.stop(account, task));
    }
}

/// Its place among `tasks`: the newest of the capacity provider that is furthest ahead of its base and weight.
fn next_to_stop(account: &Account, service: &Service, tasks: &[Id]) -> usize {
    let provider = |task: &Id| account.clusters[PROD].tasks[task].provider.as_ref();
    let lead = |task: &Id| {
        let Some(share) = service.strategy.iter().find(|share| Some(&share.provider) == provider(task)) else {
            return u32::MAX;
        };
        let has = tasks.iter().filter(|other| provider(other) == provider(task)).count() as u32;
        ((2 * has.saturating_sub(share.base)).saturating_sub(1) * 1000)
            .checked_div(share.weight)
            .unwrap_or(if has > share.base { u32::MAX } else { 0 })
    };
    (0..tasks.len()).max_by_key(|&at| lead(&tasks[at])).unwrap()
}

fn is_draining(cluster: &Cluster, instance: Id) -> bool {
    cluster.instances[&instance].status == "DRAINING"
}

/// The service's next task. Of its capacity providers, one that is below its base gets it, or else the one that is
/// furthest behind its weight; if that one is full, ECS does not try another.
pub fn next_request(account: &Account, name: &str) -> Option<Request> {
    let cluster = &account.clusters[PROD];
    let service = &cluster.services[name];
    let mut request = Request::of(service, 0);
    let has = |share: &Share| {
        let own = cluster.tasks.values().filter(|task| task.set == request.set && task.is_wanted());
        let staying = own.filter(|task| !task.instance.is_some_and(|on| is_draining(cluster, on)));
        staying.filter(|task| task.provider.as_ref() == Some(&share.provider)).count() as u32
    };
    if !service.strategy.is_empty() {
        let below_base = service.strategy.iter().find(|share| has(share) < share.base);
        let weighted = service.strategy.iter().filter(|share| share.weight > 0);
        let behind = || weighted.min_by_key(|share| (2 * (has(share) - share.base) + 1) * 1000 / share.weight);
        request.provider = Some(below_base.or_else(behind)?.provider.clone());
    }
    Some(request)
}
