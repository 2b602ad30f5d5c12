//! The state of one run, and what happens in the account besides our own calls.

use std::collections::VecDeque;
use std::rc::Rc;

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use tokio::time::Instant;

use super::load::{Loads, fleet};
use super::managed;
use super::referee::{Attempt, Referee};
use super::scenario::{Scenario, Weather, chance, pick};
use crate::fakes::standin::scheduler::{self, Request};
use crate::fakes::standin::*;
use crate::fakes::world::{Trouble, World, is_daemon, next_request};

/// How far behind a stale read can be.
const STALEST: SignedDuration = SignedDuration::from_secs(5);

pub struct Sim {
    pub account: Account,
    pub world: World,
    pub weather: Weather,
    pub loads: Loads,
    pub jobs: Vec<Definition>,
    pub moves: bool,
    pub rng: Rng,
    pub referee: Referee,
    /// Calls take time, so that invocations interleave.
    pub crowded: bool,
    /// Kept only when a failed seed is run again.
    pub trace: Option<Vec<String>>,
    /// The groups that managed scaling grows, and whether its target is below 100.
    managed: (Vec<String>, bool),
    /// The account as it was until each of these times.
    past: VecDeque<(Timestamp, Rc<Account>)>,
    /// The groups under an emergency stop, and the `aot_scaling` that they had.
    stopped: Vec<(String, String)>,
    began: (Instant, Timestamp),
}

impl Sim {
    pub fn new(seed: u64, traced: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        let Scenario { account, world, weather, loads, jobs, moves, managed } = Scenario::new(&mut rng);
        let (managed, crowded) = ((managed, chance(&mut rng, 30)), false);
        let (began, trace) = ((Instant::now(), account.now), traced.then(Vec::new));
        let (referee, past, stopped) = (Referee::default(), VecDeque::new(), Vec::new());
        Self {
            account,
            world,
            weather,
            loads,
            jobs,
            moves,
            rng,
            referee,
            crowded,
            trace,
            managed,
            past,
            stopped,
            began,
        }
    }

    /// Brings the account's clock up to tokio's paused one.
    pub fn now(&mut self) -> Timestamp {
        let now = self.began.1 + self.began.0.elapsed();
        self.loads.record(&self.account, now);
        self.account.now = now;
        now
    }

    pub fn note(&mut self, line: impl FnOnce() -> String) {
        if let Some(trace) = &mut self.trace {
            trace.push(format!("{:9.3} {}", self.began.0.elapsed().as_secs_f64(), line()));
        }
    }

    /// Call before each change that a stale read may miss.
    pub fn keep_view(&mut self) {
        if self.weather.stale > 0 {
            self.past.push_back((self.account.now, Rc::new(self.account.clone())));
        }
    }

    pub fn stale_view(&mut self) -> Option<Rc<Account>> {
        while self.past.pop_front_if(|(until, _)| *until + STALEST < self.account.now).is_some() {}
        let stale = !self.past.is_empty() && chance(&mut self.rng, self.weather.stale);
        self.referee.has_raced |= stale;
        stale.then(|| self.past[self.rng.usize(..self.past.len())].1.clone())
    }

    pub fn react(&mut self) {
        self.world.react(&mut self.account);
        if managed::scale_out(&mut self.account, &self.managed.0, self.managed.1) {
            self.note(|| "managed scaling adds an instance".into());
            self.world.react(&mut self.account);
        }
        self.referee.note_drained_arrivals(&self.account, &self.world);
        for harm in std::mem::take(&mut self.world.harm) {
            self.note(|| format!("{harm:?}"));
            self.referee.judge_harm(&harm);
        }
        self.referee.observe(&self.account);
    }

    /// AWS answers a write sometimes at once, and sometimes after the pass.
    pub fn maybe_react(&mut self) {
        if chance(&mut self.rng, self.weather.races) {
            self.referee.has_raced = true;
            self.react();
        }
    }

    /// What may happen just before one of our calls arrives. It aims at what a write is about.
    pub fn race(&mut self, acting: bool, attempt: Option<&Attempt<'_>>) {
        self.now();
        if !chance(&mut self.rng, if acting { self.weather.races } else { self.weather.races / 8 }) {
            return;
        }
        self.referee.has_raced = true;
        self.keep_view();
        let instances = &self.account.clusters[PROD].instances;
        let marked = instances.values().filter(|instance| instance.host.attributes.contains_key("aot_state_drain"));
        let target = match attempt {
            Some(Attempt::Resize { group, .. }) => return self.raise(group),
            Some(Attempt::Drain(instance) | Attempt::Activate(instance)) => Some(*instance),
            Some(Attempt::Attribute { on, .. }) => self.rng.choice(on).copied(),
            Some(Attempt::Terminate(ec2_id)) => instances.values().rfind(|one| one.ec2_id == *ec2_id).map(|one| one.id),
            _ => self.rng.choice(marked.map(|instance| instance.id).collect::<Vec<_>>()),
        };
        match (self.rng.u8(..8), target) {
            (0..5, Some(instance)) => self.land_on(instance),
            (5, Some(_)) if self.weather.mishaps > 0 && chance(&mut self.rng, 20) => {
                let group = self.any_group();
                self.emergency_stop(&group);
                self.referee.was_stopped_meanwhile = true;
            }
            (5, _) => self.change_work(),
            (6, _) if self.weather.mishaps > 0 && chance(&mut self.rng, 20) => self.lose_machine(),
            (6, _) => {
                let group = self.any_group();
                self.raise(&group);
            }
            _ => self.react(),
        }
        self.referee.observe(&self.account);
    }

    /// What happens while no invocation runs. Only the last of it can be missed by a stale read.
    pub fn between_passes(&mut self) {
        self.referee.cleared_marks.clear();
        self.now();
        self.past.clear();
        (self.referee.has_raced, self.referee.was_stopped_meanwhile) = (false, false);
        if self.moves && chance(&mut self.rng, 12) {
            self.change_template();
        }
        for service in self.loads.services.values_mut() {
            if chance(&mut self.rng, 15) {
                service.load = pick(&mut self.rng, [30.0, 150.0, 400.0]);
                service.peak = service.peak.max(service.load);
            }
        }
        if chance(&mut self.rng, self.weather.mishaps) {
            self.mishap();
        }
        if self.moves && chance(&mut self.rng, 15) {
            self.hamper_moves();
        }
        self.react();
        if chance(&mut self.rng, if self.moves { 20 } else { 45 }) {
            self.keep_view();
            self.change_work();
            self.react();
        }
    }

    pub fn end_weather(&mut self) {
        (self.weather, self.crowded) = (Weather::default(), false);
        (self.referee.has_raced, self.referee.was_stopped_meanwhile) = (false, false);
    }

    /// Ends every fault, and has the operator undo what only an operator can.
    pub fn calm(&mut self) {
        self.end_weather();
        self.managed.1 = false;
        self.world.sick_hosts.clear();
        self.world.trouble.clear();
        self.world.sick.clear();
        self.world.dead.clear();
        self.lift_emergency_stops();
        let instances = &mut self.account.clusters.get_mut(PROD).unwrap().instances;
        let newest: std::collections::BTreeMap<_, _> =
            instances.values().map(|one| (one.ec2_id.clone(), one.id)).collect();
        for instance in instances.values_mut() {
            (instance.connected, instance.impaired) = (newest[&instance.ec2_id] == instance.id, false);
            if self.referee.drained_by_others.remove(&instance.id) {
                (instance.status, instance.version) = ("ACTIVE", instance.version + 1);
            }
        }
        self.note(|| "faults stop".into());
    }

    fn any_group(&mut self) -> String {
        self.rng.choice(self.account.groups.keys()).unwrap().clone()
    }

    fn any_service(&mut self) -> Option<String> {
        let replicas = self.account.clusters[PROD].services.values().filter(|service| !service.daemon);
        self.rng.choice(replicas.map(|service| &service.name).collect::<Vec<_>>()).cloned()
    }

    /// The newest record of some machine that is in service.
    fn any_host(&mut self) -> Option<Id> {
        self.rng.choice(fleet(&self.account).map(|instance| instance.id).collect::<Vec<_>>())
    }

    fn any_job(&mut self) -> Request {
        let definition = self.rng.choice(&self.jobs).unwrap();
        Request::standalone(PROD, self.account.definitions[&(definition.family.clone(), 1)].clone())
    }

    /// ECS puts a task on this very instance, if it may. Some end at once.
    fn land_on(&mut self, instance: Id) {
        let service = self.any_service().filter(|_| self.rng.bool());
        let request =
            service.as_ref().and_then(|name| next_request(&self.account, name)).unwrap_or_else(|| self.any_job());
        let cluster = &self.account.clusters[PROD];
        if !cluster.instances.get(&instance).is_some_and(|instance| scheduler::fits(cluster, instance, &request)) {
            return;
        }
        let task = self.account.start(&request, Some(instance));
        self.note(|| format!("task {task} of {} lands on {instance}", request.group));
        if let Some(name) = service {
            self.account.service(&name).desired += 1;
        } else if chance(&mut self.rng, 30) {
            self.referee.observe(&self.account);
            self.keep_view();
            self.world.stop(&mut self.account, task);
            self.note(|| format!("task {task} is told to stop"));
        }
    }

    fn change_work(&mut self) {
        match (self.rng.u8(..6), self.any_service()) {
            (5, Some(name)) => {
                let definition = &self.account.service(&name).sets[0].definition;
                let next = Definition::clone(definition).revision(definition.revision + 1);
                self.account.deploy(&name, next);
                self.note(|| format!("service {name} is deployed"));
            }
            (0 | 1, Some(name)) => {
                let desired = pick(&mut self.rng, [0, 0, 1, 2, 4, 9]);
                self.account.service(&name).desired = desired;
                self.note(|| format!("service {name} wants {desired}"));
            }
            (0 | 2, _) => {
                let (request, count, waits) = (self.any_job(), self.rng.u8(1..6), self.rng.bool());
                for _ in 0..count {
                    if self.world.place(&mut self.account, &request).is_none() && waits {
                        self.account.start(&request, None);
                    }
                }
                self.note(|| format!("{count} of {} are started", request.group));
            }
            _ => {
                let (cluster, share) = (&self.account.clusters[PROD], pick(&mut self.rng, [50, 100]));
                let jobs = cluster.tasks.values().filter(|task| task.set.is_none() && task.is_wanted());
                let jobs = jobs.filter(|task| !is_daemon(cluster, task) && chance(&mut self.rng, share));
                for task in jobs.map(|task| task.id).collect::<Vec<_>>() {
                    self.world.stop(&mut self.account, task);
                    self.note(|| format!("task {task} is told to stop"));
                }
            }
        }
    }

    fn raise(&mut self, name: &str) {
        let group = self.account.group(name);
        group.desired = group.max.min(group.desired + self.rng.u32(1..5));
        let desired = group.desired;
        self.note(|| format!("someone raises {name} to {desired}"));
    }

    /// Spot takes a machine back, with its tasks.
    fn lose_machine(&mut self) {
        let Some(instance) = self.any_host() else { return };
        let ec2_id = self.account.instance(instance).ec2_id.clone();
        self.account.retire(&ec2_id);
        self.note(|| format!("{ec2_id} is lost"));
    }

    pub fn emergency_stop(&mut self, name: &str) {
        let group = self.account.group(name);
        if group.tag_value("aot_scaling") != Some("off") {
            self.stopped.push((name.to_owned(), group.tag_value("aot_scaling").unwrap().into()));
            group.set_tag("aot_scaling", "off");
            self.note(|| format!("emergency stop of {name}"));
        }
    }

    /// A new version of a launch template, whose image may be bad.
    fn change_template(&mut self) {
        let name = self.any_group();
        let group = self.account.group(&name);
        group.latest_version = (group.latest_version.parse::<u32>().unwrap() + 1).to_string();
        if !group.template_version.starts_with('$') {
            group.template_version = group.latest_version.clone();
        }
        let trouble = pick(&mut self.rng, [None, None, Some(Trouble::NeverJoins), Some(Trouble::TasksFail)]);
        let services = self.account.clusters[PROD].services.values().filter(|service| !service.daemon);
        let would_show = services.into_iter().all(|service| service.sets[0].definition.health_check);
        self.world.trouble.remove(&name);
        self.world.trouble.extend(trouble.filter(|_| would_show).map(|trouble| (name.clone(), trouble)));
        self.referee.gone_untried.remove(&name);
        self.note(|| format!("the template of {name} changes: {:?}", trouble.filter(|_| would_show)));
    }

    pub fn lift_emergency_stops(&mut self) {
        for (group, mode) in self.stopped.drain(..) {
            self.account.group(&group).set_tag("aot_scaling", &mode);
        }
    }

    fn hamper_moves(&mut self) {
        let (service, host) = (self.any_service(), self.any_host());
        let (Some(service), Some(host)) = (service, host) else { return };
        let Self { account, world, rng, .. } = self;
        let what = match rng.u8(..6) {
            0 => {
                world.sick.entry(service.clone()).or_insert(account.now);
                "new tasks never get healthy"
            }
            1 => {
                let cluster = &account.clusters[PROD];
                let draining = cluster.instances.values().find(|instance| instance.status == "DRAINING");
                let tasks = cluster.tasks_on(draining.map_or(host, |instance| instance.id));
                for task in tasks.filter(|task| task.set.is_some()).map(|task| task.id).collect::<Vec<_>>() {
                    account.task(task).protected = true;
                }
                "tasks are protected"
            }
            2 => {
                account.instance(host).impaired = true;
                "it is impaired"
            }
            3 => {
                let zone = account.instance(host).zone.clone();
                for instance in account.cluster(PROD).instances.values_mut().filter(|one| one.zone == zone) {
                    (instance.connected, instance.version) = (false, instance.version + 1);
                    world.dead.insert(instance.id);
                }
                "its whole zone is cut off"
            }
            _ => {
                let instance = account.instance(host);
                (instance.connected, instance.version) = (false, instance.version + 1);
                world.dead.insert(host);
                "its agent dies"
            }
        };
        self.note(|| format!("{what} (service {service}, instance {host})"));
    }

    fn mishap(&mut self) {
        let (name, host) = (self.any_group(), self.any_host());
        let Self { account, world, rng, referee, .. } = self;
        let what = match (rng.u8(..13), host) {
            (0, _) => return self.lose_machine(),
            (1 | 2, _) => {
                if world.trouble.remove(&name).is_none() {
                    world.trouble.insert(name.clone(), pick(rng, [Trouble::LaunchesFail, Trouble::NeverJoins]));
                }
                "launches break or mend"
            }
            (3, Some(host)) => {
                let instance = account.instance(host);
                (instance.connected, instance.version) = (!instance.connected, instance.version + 1);
                "the agent drops out or is back"
            }
            (4, Some(host)) => {
                let instance = account.instance(host);
                (instance.connected, instance.version) = (false, instance.version + 1);
                let ec2_id = instance.ec2_id.clone();
                let owns = |group: &&Group| group.members.iter().any(|member| member.ec2_id == ec2_id);
                let group = account.groups.values().find(owns).unwrap().name.clone();
                account.join(&group, &ec2_id);
                "the agent registers again"
            }
            (5, Some(host)) => {
                account.instance(host).host.attributes.insert("aot_keep".into(), Some("yes".into()));
                "aot_keep is set"
            }
            (6, Some(host)) => {
                account.member(host).protected = true;
                "it is protected"
            }
            // Nothing could tell this drain from ours if our mark were on the instance.
            (7, Some(host)) if !account.instance(host).host.attributes.contains_key("aot_state_drain") => {
                let instance = account.instance(host);
                (instance.status, instance.version) = ("DRAINING", instance.version + 1);
                referee.drained_by_others.insert(host);
                "someone drains it"
            }
            (8, _) => {
                let group = account.group(&name);
                group.desired = rng.u32(group.min..=group.desired);
                referee.lowered.insert(name.clone());
                "a stack update lowers desired capacity"
            }
            (9, _) => {
                let group = account.group(&name);
                group.min = rng.u32(..=group.desired);
                "MinSize changes"
            }
            (10, _) => {
                account.group(&name).tags.retain(|key, _| !key.starts_with("aot_state_"));
                referee.gone_untried.remove(&name);
                "the state in the tags is lost"
            }
            (11, _) if self.stopped.is_empty() => return self.emergency_stop(&name),
            _ => {
                self.lift_emergency_stops();
                "emergency stops are lifted"
            }
        };
        self.note(|| format!("{what} (group {name}, instance {host:?})"));
    }
}
