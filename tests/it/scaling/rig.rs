//! A closed loop: the real handler, cold each time, over HTTP against an account whose world answers what it does.

use std::rc::Rc;
use std::sync::MutexGuard;
use std::time::Duration;

use ecs_headroom::testing::{Engine, Sdk, Variables};
use jiff::SignedDuration;
use serde_json::{Value, json};

use crate::fakes::standin::*;
use crate::fakes::world::{Harm, World, is_daemon, is_serving};
use crate::harness::{Outcome, main_group, sdk_config};

pub const MARK: &str = "aot_state_drain";
pub const CLOCK: &str = "aot_state_clock";

/// Something that happens to an instance.
pub type Change = fn(&mut Account, Id);

pub struct Rig {
    pub aws: StandIn,
    pub world: World,
    /// The first of a name counts.
    pub variables: Vec<(&'static str, &'static str)>,
    /// The tasks that ECS has stopped because of a drain.
    pub moved: usize,
    sdk: Rc<Sdk>,
    runtime: tokio::runtime::Runtime,
}

impl Rig {
    pub fn new(mut account: Account) -> Self {
        account.paging = Paging::Full;
        let aws = StandIn::start(account);
        let variables = vec![("ALLOW_SCALING", "true"), ("ECS_CALLS_PER_SECOND", "100000"), ("METRICS", "detailed")];
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        Self { sdk: Rc::new(Sdk::new(&sdk_config(&aws))), aws, world: World::new(0), variables, moved: 0, runtime }
    }

    pub fn account(&self) -> MutexGuard<'_, Account> {
        self.aws.account()
    }

    pub fn handler(&self) -> Engine {
        let variables = Variables::read(|name| self.variables.iter().find(|pair| pair.0 == name).map(|p| p.1.into()));
        Engine::new(self.sdk.clone(), variables.unwrap(), Rc::new(self.aws.clock()))
    }

    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.runtime.block_on(future)
    }

    /// One invocation, with no time passing.
    #[track_caller]
    pub fn send(&mut self, event: Value) -> Outcome {
        let result = self.block_on(self.handler().handle(event, Duration::from_secs(120)));
        self.outcome(result.map_err(|failure| failure.to_string()))
    }

    /// Whatever the test is about, no invocation may terminate a busy machine, nor cause a task to be stopped unless
    /// a group has opted in to that.
    #[track_caller]
    pub fn outcome(&mut self, result: Result<Value, String>) -> Outcome {
        let account = &mut *self.aws.account();
        let cluster = &account.clusters[PROD];
        let has = |tag: &str| account.groups.values().any(|group| group.tags.contains_key(tag));
        let (repairs, consolidates) =
            (has("aot_repair") || has("aot_renew"), has("aot_consolidate") || has("aot_schedule"));
        let is_given_up =
            |task: &Task| !task.is_wanted() && task.instance.is_some_and(|on| self.world.dead.contains(&on));
        for write in &account.writes {
            let Write::Terminate { tasks, decrement, .. } = write else { continue };
            let mut tasks = tasks.iter().filter_map(|id| cluster.tasks.get(id));
            assert!(tasks.all(|task| is_daemon(cluster, task) || is_given_up(task)), "{write:?}");
            assert!(*decrement || repairs, "{write:?}");
        }
        self.world.react(account);
        let is_move = |harm: &mut Harm| (repairs || consolidates) && matches!(harm, Harm::Replaced { .. });
        self.moved += self.world.harm.extract_if(.., is_move).count();
        assert_eq!(self.world.harm, []);
        Outcome::take(result, account)
    }

    #[track_caller]
    pub fn pass(&mut self) -> Outcome {
        self.send(json!({}))
    }

    pub fn wait(&mut self, minutes: i64) {
        let account = &mut *self.aws.account();
        account.advance(SignedDuration::from_mins(minutes));
        self.world.react(account);
    }

    /// Waits, then runs a pass that must succeed.
    #[track_caller]
    pub fn after(&mut self, minutes: i64) -> Outcome {
        self.wait(minutes);
        let outcome = self.pass();
        outcome.answer();
        outcome
    }

    /// Runs passes this many minutes apart, and gives the desired capacity of `main` after each.
    #[track_caller]
    pub fn run(&mut self, passes: usize, minutes: i64) -> Vec<u32> {
        let mut sizes = Vec::new();
        for _ in 0..passes {
            self.after(minutes);
            sizes.push(self.desired("main"));
        }
        sizes
    }

    /// Runs passes, each longer than the idle time after the last, until two in a row write nothing.
    #[track_caller]
    pub fn settle(&mut self) -> Outcome {
        let mut quiet = 0;
        for _ in 0..30 {
            let before = self.account().writes.len();
            let outcome = self.after(11);
            quiet = if self.account().writes.len() == before { quiet + 1 } else { 0 };
            if quiet == 2 {
                return outcome;
            }
        }
        panic!("it does not settle: {:?}", self.account().writes);
    }

    /// Starts the idle clocks and lets them run out, so that the next pass is the one that removes.
    #[track_caller]
    pub fn idle(&mut self) {
        self.after(0);
        self.wait(11);
    }

    #[track_caller]
    pub fn reserve(&mut self, id: &str, task: &str, count: u32) -> Outcome {
        self.send(json!({"action": "reserve", "cluster": PROD, "id": id, "task": task, "count": count}))
    }

    #[track_caller]
    pub fn release(&mut self, id: &str) -> Outcome {
        self.send(json!({"action": "release", "cluster": PROD, "id": id}))
    }

    pub fn desired(&self, group: &str) -> u32 {
        self.account().group(group).desired
    }

    /// Each desired capacity that was written, in order.
    pub fn resizes(&self) -> Vec<u32> {
        let resize = |write: &Write| if let Write::DesiredCapacity { to, .. } = write { Some(*to) } else { None };
        self.account().writes.iter().filter_map(resize).collect()
    }

    pub fn terminations(&self) -> usize {
        self.account().writes.iter().filter(|write| matches!(write, Write::Terminate { .. })).count()
    }

    pub fn drains(&self) -> usize {
        self.account().writes.iter().filter(|write| matches!(write, Write::Status { status: "DRAINING", .. })).count()
    }

    /// ECS's word for it, or `GONE` once its group has let go of it.
    pub fn status(&self, host: Id) -> &'static str {
        let account = &mut *self.account();
        let status = account.clusters[PROD].instances.get(&host).map(|instance| instance.status);
        status.filter(|_| is_serving(account.member(host))).unwrap_or("GONE")
    }

    /// How many of them are still there.
    pub fn left_of(&self, hosts: &[Id]) -> usize {
        let account = self.account();
        let is_there = |ec2_id: &String| {
            account
                .groups
                .values()
                .flat_map(|group| &group.members)
                .any(|member| member.ec2_id == *ec2_id && is_serving(member))
        };
        hosts
            .iter()
            .filter_map(|host| account.clusters[PROD].instances.get(host))
            .filter(|record| is_there(&record.ec2_id))
            .count()
    }

    pub fn attribute(&self, host: Id, name: &str) -> Option<String> {
        self.account().instance(host).host.attributes.get(name).cloned().flatten()
    }

    pub fn set_attribute(&self, host: Id, name: &str, value: &str) {
        self.account().instance(host).host.attributes.insert(name.into(), Some(value.into()));
    }

    /// The tasks of a family that have an instance and are not stopping.
    pub fn running(&self, family: &str) -> usize {
        let account = self.account();
        let placed = account.clusters[PROD].tasks.values().filter(|task| task.instance.is_some() && task.is_wanted());
        placed.filter(|task| task.definition.family == family).count()
    }
}

/// The usual group, free to grow and shrink.
pub fn auto() -> Group {
    main_group().tag("aot_scaling", "auto")
}

pub fn consolidating() -> Group {
    tight().tag("aot_consolidate", "yes").tag("aot_consolidate_minutes", "20")
}

pub fn repairing() -> Group {
    tight().tag("aot_repair", "yes")
}

pub fn kill_agent(rig: &mut Rig, host: Id) {
    rig.account().instance(host).connected = false;
    rig.world.dead.insert(host);
}

/// A group of `N` hosts, with one task of the service on each.
pub fn one_on_each<const N: usize>(group: Group, service: Service) -> (Rig, [Id; N]) {
    let mut account = Account::new();
    let hosts = account.hosts(group);
    account.serve(service, &hosts);
    (Rig::new(account), hosts)
}

/// The same, with no headroom to keep.
pub fn tight() -> Group {
    auto().tag("aot_headroom", "0")
}

/// A group of `N` hosts, the first `full` of them full of `web`, which wants at least that many.
pub fn fleet<const N: usize>(group: Group, full: usize, wants: u32) -> (Account, [Id; N]) {
    let mut account = Account::new();
    let hosts = account.hosts(group);
    account.serve(Service::new(web()).wants(wants), &hosts[..full].repeat(4));
    (account, hosts)
}

pub fn rig<const N: usize>(group: Group, full: usize, wants: u32) -> (Rig, [Id; N]) {
    let (account, hosts) = fleet(group, full, wants);
    (Rig::new(account), hosts)
}

/// One full host and one idle host that the next pass would remove, whose id is given.
pub fn about_to_shrink() -> (Rig, Id) {
    let (mut rig, [_, idle]) = rig(tight(), 1, 0);
    rig.idle();
    (rig, idle)
}

pub fn job() -> Definition {
    Definition::new("job", 256, 1000)
}

/// One full host and one idle host that a pass drained before it died, a minute ago.
pub fn left_draining() -> (Rig, Id) {
    let (mut rig, host) = about_to_shrink();
    rig.aws.fail(When::call(Op::DescribeContainerInstances).after(2), Refusal::Denied);
    rig.pass().failure();
    rig.aws.heal();
    rig.wait(1);
    assert_eq!(rig.status(host), "DRAINING");
    (rig, host)
}

/// The moment after a pass has read the cluster and before it acts.
pub fn once_planned() -> When {
    When::call(Op::PutMetricData).once()
}

/// The moment between the last look at an instance and its drain.
pub fn at_drain() -> When {
    When::call(Op::UpdateContainerInstancesState).once()
}

impl Outcome {
    /// The plan or an action gives this reason for a whole group or cluster.
    #[track_caller]
    pub fn assert_holds(&self, reason: &str) {
        let is_general = |entry: &Value| entry["instance"].is_null() && entry["instances"][0].is_null();
        let found = self.holds().any(|entry| entry["reason"] == reason && is_general(entry));
        assert!(found, "no {reason} for a group or cluster in {}", self.text());
    }

    /// The plan or an action gives this reason for this instance.
    #[track_caller]
    pub fn assert_keeps(&self, host: Id, reason: &str) {
        self.assert_names(&self.ec2_ids[&host], reason);
    }

    /// The same for an instance that may have no record.
    #[track_caller]
    pub fn assert_names(&self, ec2_id: &str, reason: &str) {
        let id = json!(ec2_id);
        let names_it = |entry: &Value| {
            entry["instance"] == id || entry["instances"].as_array().is_some_and(|ids| ids.contains(&id))
        };
        let found = self.holds().any(|entry| entry["reason"] == reason && names_it(entry));
        assert!(found, "no {reason} for {id} in {}", self.text());
    }

    #[track_caller]
    fn holds(&self) -> impl Iterator<Item = &Value> {
        let cluster = &self.answer()["clusters"][0];
        let of_groups = cluster["scaling"]["groups"].as_array().unwrap().iter().map(|group| &group["holds"]);
        of_groups.chain([&cluster["scaling"]["holds"], &cluster["actions"]]).flat_map(|list| list.as_array().unwrap())
    }

    pub fn writes(&self) -> Vec<Op> {
        self.calls.iter().map(|call| call.op).filter(|op| op.is_write()).collect()
    }
}
