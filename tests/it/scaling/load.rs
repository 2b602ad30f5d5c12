//! Replicas follow load, and nothing else: closed loops in which each task reports its own use.

use jiff::{SignedDuration, Timestamp};

use super::replicas::counts;
use super::rig::*;
use crate::fakes::standin::*;

/// `web` on hosts that hold all that it may ask for. Its data comes a minute late.
struct Loop {
    rig: Rig,
    hosts: [Id; 2],
    /// Each task's sample is its own. Otherwise all show the average, and CloudWatch's Maximum says nothing.
    tells_tasks_apart: bool,
    minutes_between_passes: usize,
    unsent: Option<(Timestamp, Vec<f64>)>,
}

/// One running task, in one minute.
struct Seen {
    /// In minutes.
    age: f64,
    /// How many tasks its service runs.
    among: f64,
    is_of_newest_set: bool,
}

/// `load` is in percent of one task, and a task burns `burn` instead for its first `minutes`.
fn burning(load: f64, burn: f64, minutes: f64) -> impl Fn(Seen) -> f64 {
    move |task| if task.age < minutes { burn } else { load / task.among }
}

fn serving(load: f64) -> impl Fn(Seen) -> f64 {
    burning(load, 0.0, 0.0)
}

impl Loop {
    fn new(tasks: usize, target: (&str, &str)) -> Self {
        let mut account = Account::new();
        let hosts = account.hosts(Group::new("main", Host::new(32_768, 128_000)).tag("aot_scaling", "out"));
        let mut service = Service::new(web());
        service.tags.extend([("aot_replicas".into(), "2-20".into()), (target.0.into(), target.1.into())]);
        account.serve(service, &hosts.repeat(tasks / 2));
        account.advance(SignedDuration::from_hours(24));
        let mut rig = Rig::new(account);
        rig.variables.push(("ALLOW_SERVICE_SCALING", "true"));
        Self { rig, hosts, tells_tasks_apart: true, minutes_between_passes: 1, unsent: None }
    }

    /// With ten minutes at its CPU target of 60 behind it.
    fn steady(tasks: usize) -> Self {
        let mut web = Self::new(tasks, ("aot_target_cpu", "60"));
        web.minutes_between_passes = 10;
        web.run(10, serving(60.0 * tasks as f64));
        Self { minutes_between_passes: 1, ..web }
    }

    /// Gives every count that was written so far.
    fn run(&mut self, minutes: usize, percent: impl Fn(Seen) -> f64) -> Vec<u32> {
        for minute in 1..=minutes {
            {
                let account = &mut *self.rig.aws.account();
                let (now, cluster) = (account.now, &account.clusters[PROD]);
                let tasks: Vec<_> = cluster.tasks.values().filter(|task| task.is_wanted()).collect();
                let seen = |task: &&Task| Seen {
                    age: now.duration_since(task.created_at).as_mins() as f64,
                    among: tasks.len() as f64,
                    is_of_newest_set: task.set == Some(cluster.services["web"].sets[0].id),
                };
                let mut used: Vec<f64> = tasks.iter().map(seen).map(&percent).collect();
                if !self.tells_tasks_apart {
                    used = vec![(used.iter().sum::<f64>() / used.len() as f64).round(); used.len()];
                }
                if let Some((at, used)) = self.unsent.replace((now, used)) {
                    account.report_each((PROD, "web"), at, &used, &used);
                }
            }
            self.rig.wait(1);
            if minute % self.minutes_between_passes == 0 {
                self.rig.pass().answer();
            }
        }
        counts(&self.rig)
    }

    fn change(&mut self, change: impl FnOnce(&mut Service)) {
        change(self.rig.account().service("web"));
    }

    fn deploy(&mut self, revision: u32) {
        self.rig.account().deploy("web", web().revision(revision));
        self.rig.wait(0);
    }

    fn replace_newest_task(&mut self) {
        let newest = *self.rig.account().cluster(PROD).tasks.keys().last().unwrap();
        self.rig.account().stop(newest);
        self.rig.wait(0);
    }
}

const NO_STEP: [u32; 0] = [];

#[test]
fn tasks_that_burn_cpu_as_a_deployment_starts_them_are_no_load() {
    for (tells_tasks_apart, burn) in [(true, 100.0), (false, 300.0)] {
        let mut web = Loop { tells_tasks_apart, ..Loop::steady(4) };
        web.rig.world.warm_up = 120;
        web.deploy(2);
        assert_eq!(web.run(12, burning(240.0, burn, 5.0)), NO_STEP);
    }
}

#[test]
fn nor_are_they_where_one_deployment_follows_another_and_all_tasks_burn_alike() {
    let mut web = Loop::steady(4);
    for revision in 2..6 {
        web.deploy(revision);
        assert_eq!(web.run(3, burning(240.0, 300.0, 5.0)), NO_STEP, "revision {revision}");
    }
}

#[test]
fn nor_are_those_of_a_long_deployment_or_of_one_that_is_rolled_back() {
    let mut web = Loop::steady(8);
    web.change(|service| service.maximum_percent = 125);
    web.rig.world.warm_up = 240;
    web.deploy(2);
    assert_eq!(web.run(26, burning(480.0, 300.0, 5.0)), NO_STEP);

    web.rig.world.warm_up = 3600;
    web.deploy(3);
    web.run(4, burning(480.0, 300.0, 5.0));
    web.change(|service| service.sets.swap(0, 1));
    web.rig.world.warm_up = 0;
    web.rig.wait(0);
    assert_eq!(web.run(5, burning(480.0, 300.0, 5.0)), NO_STEP);
}

#[test]
fn nor_are_those_that_our_own_drain_starts() {
    let mut web = Loop::steady(8);
    for (key, value) in [("aot_scaling", "auto"), ("aot_consolidate", "yes"), ("aot_consolidate_minutes", "1")] {
        web.rig.account().group("main").set_tag(key, value);
    }
    assert_eq!(web.run(20, burning(480.0, 200.0, 4.0)), NO_STEP);
    assert_eq!((web.rig.moved, web.hosts.map(|host| web.rig.status(host)).contains(&"GONE")), (4, true));
}

#[test]
fn a_start_lasts_for_the_grace_period_where_that_is_longer() {
    let counts = |grace_seconds| {
        let mut web = Loop { minutes_between_passes: 2, ..Loop::steady(4) };
        web.change(|service| service.grace_seconds = grace_seconds);
        web.deploy(2);
        web.run(24, burning(240.0, 100.0, 20.0)).first().copied()
    };
    assert_eq!([1200, 0].map(counts), [None, Some(7)]);
}

#[test]
fn an_overload_that_outlasts_the_start_is_met() {
    let mut web = Loop::steady(4);
    web.deploy(2);
    assert_eq!(web.run(7, burning(360.0, 100.0, 5.0)), NO_STEP);
    assert_eq!(web.run(1, burning(360.0, 100.0, 5.0)), [6]);
}

#[test]
fn a_task_that_keeps_crashing_neither_is_load_nor_hides_it() {
    let counts = |load| {
        let mut web = Loop::steady(4);
        for _ in 0..4 {
            web.replace_newest_task();
            web.run(3, burning(load, 250.0, 5.0));
        }
        counts(&web.rig)
    };
    assert_eq!([240.0, 360.0].map(counts), [vec![], vec![6]]);
}

#[test]
fn memory_that_fills_without_load_costs_one_step_however_often_it_is_deployed() {
    for (tells_tasks_apart, fills_for, deploys_first) in
        [(true, 60.0, true), (false, 60.0, false), (true, 100.0, false)]
    {
        let web = Loop::new(4, ("aot_target_memory", "60"));
        let mut web = Loop { tells_tasks_apart, minutes_between_passes: 6, ..web };
        for revision in 2..6 {
            if deploys_first || revision > 2 {
                web.deploy(revision);
            }
            web.run(120, |task| 20.0 + 70.0 * (task.age / fills_for).min(1.0));
        }
        assert_eq!(counts(&web.rig), [6], "{tells_tasks_apart} {fills_for}");
    }
}

#[test]
fn memory_that_a_rising_load_takes_is_followed_all_the_way() {
    let mut web = Loop { minutes_between_passes: 2, ..Loop::new(4, ("aot_target_memory", "60")) };
    for step in 0..40 {
        let load = 240.0 + 8.0 * f64::from(step);
        web.run(2, |task| load / task.among * if task.age < 100.0 { 0.98 } else { 1.02 });
        assert!(load / (web.rig.running("web") as f64) < 75.0, "{load}: {:?}", counts(&web.rig));
    }
}

#[test]
fn in_a_blue_green_deployment_it_goes_by_the_set_that_serves() {
    let counts = |load: f64| {
        let mut web = Loop::steady(4);
        web.change(|service| service.rollout = "BLUE_GREEN");
        web.deploy(2);
        web.run(8, |task| if task.is_of_newest_set { 1.0 } else { 60.0 });
        web.run(3, |task| if task.is_of_newest_set { 0.0 } else { load / 4.0 })
    };
    assert_eq!([240.0, 360.0].map(counts), [vec![], vec![6]]);
}

#[test]
fn a_lull_takes_at_most_half_of_the_tasks() {
    assert_eq!(Loop::steady(16).run(20, serving(60.0)), [8]);
}

#[test]
fn a_count_that_a_stack_update_resets_is_back_at_the_recent_need_at_once() {
    for deploys in [false, true] {
        let mut web = Loop::steady(16);
        web.change(|service| service.desired = 2);
        if deploys {
            web.deploy(2);
        }
        web.rig.wait(0);
        assert_eq!(web.run(1, |_| 100.0), [16]);
        assert_eq!(web.run(12, serving(960.0)), [16]);
    }
    let mut web = Loop::steady(8);
    assert_eq!(web.run(12, serving(960.0)), [16]);
    web.change(|service| service.desired = 10);
    assert_eq!(web.run(1, serving(960.0)), [16, 16]);
}

#[test]
fn a_count_that_is_lowered_by_hand_stands_where_the_load_allows_it() {
    let mut web = Loop::new(16, ("aot_target_cpu", "60"));
    web.run(5, serving(240.0));
    web.change(|service| service.desired = 4);
    assert_eq!(web.run(5, serving(240.0)), NO_STEP);
}

#[test]
fn a_target_may_be_above_what_tasks_reserve() {
    assert_eq!(Loop::new(4, ("aot_target_cpu", "300")).run(14, serving(1800.0)), [6]);
}
