//! One seed: a stretch of bad weather, then calm until the account is at rest.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use ecs_headroom::testing::{Engine, Job, Variables};
use futures::future::join_all;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::cloud::{Connection, Doom};
use super::load::fleet;
use super::referee::{Referee, STOPPED, Seen, is_our_drain};
use super::scenario::{chance, pick};
use super::settled;
use super::sim::Sim;
use crate::fakes::standin::*;
use crate::fakes::world::Trouble;

/// The function's timeout, and so the longest that an invocation lasts.
const TIMEOUT: Duration = Duration::from_secs(60);
/// In minutes: the waits after a pass that changed something, and after each that then did not. The last outlasts
/// every back-off and reservation, but not the day after which a group at zero is tried again for a hopeless task.
const PAUSES: [u64; 3] = [3, 20, 6 * 60];
const MOST_CALM_PASSES: usize = 400;

/// A Lambda execution environment. It stays warm until it crashes.
struct Process {
    connection: Rc<Connection>,
    handler: Engine,
}

impl Process {
    fn new(name: char, sim: &Rc<RefCell<Sim>>) -> Self {
        let set = [
            ("ALLOW_SCALING", "true"),
            ("ALLOW_SERVICE_SCALING", "true"),
            ("ECS_CALLS_PER_SECOND", "1e9"),
            ("METRICS", "minimal"),
        ];
        let variables = Variables::read(|name| set.iter().find(|pair| pair.0 == name).map(|pair| pair.1.into()));
        let (connection, sim) = (Rc::new(Connection::new(name, sim.clone())), sim.clone());
        let engine = Engine::new(connection.clone(), variables.unwrap(), Rc::new(move || sim.borrow_mut().now()));
        // Without threads, so that a seed always tells the same story.
        let handler = engine.with_spawn(Rc::new(|_, job: Job| {
            job();
            Ok(())
        }));
        Self { connection, handler }
    }

    /// Says whether the invocation succeeded.
    async fn invoke(&mut self, sim: &Rc<RefCell<Sim>>, event: Value, doom: Option<Doom>) -> bool {
        let name = self.connection.name;
        self.connection.seen.replace(Seen::default());
        if event["action"] == "wake" || event["Records"].is_array() {
            self.connection.seen.borrow_mut().is_wake = true;
            sim.borrow_mut().referee.count("wakes");
        }
        self.connection.doom.set(doom);
        sim.borrow_mut().note(|| format!("{name}: starts on {event}"));
        sim.borrow_mut().referee.count("invocations");
        let result = tokio::select! {
            biased;
            result = self.handler.handle(event, TIMEOUT) => Some(result),
            () = self.connection.died.notified() => None,
        };
        sim.borrow_mut().note(|| match &result {
            Some(Ok(answer)) => {
                format!("{name}: ends with {}", outline(answer))
            }
            Some(Err(failure)) => format!("{name}: fails with {failure}"),
            None => format!("{name}: dies"),
        });
        if result.is_none() {
            sim.borrow_mut().referee.count("crashes");
            *self = Self::new(name, sim);
        }
        matches!(result, Some(Ok(_)))
    }
}

/// Gives the verdict, and the story if it is asked for.
pub fn run(seed: u64, traced: bool) -> (Referee, Vec<String>) {
    // The product draws the jitter of its retries from here.
    fastrand::seed(seed);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let sim = Rc::new(RefCell::new(Sim::new(seed, traced)));
        let mut processes = ['A', 'B', 'C'].map(|name| Process::new(name, &sim));
        describe(&mut sim.borrow_mut(), true);
        let steps = sim.borrow_mut().rng.usize(6..18);
        for _ in 0..steps {
            if sim.borrow().referee.broken.is_empty() {
                step(&sim, &mut processes).await;
            }
            let is_draining = sim.borrow().account.clusters[PROD].instances.values().any(is_our_drain);
            if is_draining && chance(&mut sim.borrow_mut().rng, 5) {
                stop_in_mid_drain(&sim, &mut processes[0]).await;
            }
        }
        if sim.borrow().referee.broken.is_empty() && chance(&mut sim.borrow_mut().rng, 10) {
            buy_in_vain(&sim, &mut processes[0]).await;
        }
        if sim.borrow().referee.broken.is_empty() {
            settle(&sim, &mut processes[0]).await;
        }
        let sim = &mut *sim.borrow_mut();
        describe(sim, false);
        (std::mem::take(&mut sim.referee), sim.trace.take().unwrap_or_default())
    })
}

async fn step(sim: &Rc<RefCell<Sim>>, processes: &mut [Process]) {
    let pause = pick(&mut sim.borrow_mut().rng, [6, 60, 60, 60, 120, 240, 400]);
    // A repair takes half an hour.
    let stretch = if sim.borrow().moves { pick(&mut sim.borrow_mut().rng, [1, 1, 6]) } else { 1 };
    sleep(Duration::from_secs(pause * stretch)).await;
    let invocations = {
        let sim = &mut *sim.borrow_mut();
        sim.between_passes();
        describe(sim, false);
        sim.account.writes.clear();
        sim.crowded = chance(&mut sim.rng, sim.weather.overlaps);
        let count = if sim.crowded { pick(&mut sim.rng, [2, 2, 3]) } else { 1 };
        (0..count).map(|_| invocation(sim)).collect::<Vec<_>>()
    };
    let running = processes.iter_mut().zip(invocations).map(async |(process, (delay, event, doom))| {
        if delay > 0 {
            sleep(Duration::from_millis(delay)).await;
        }
        process.invoke(sim, event, doom).await
    });
    join_all(running).await;
    sim.borrow_mut().react();
}

/// When it starts, in milliseconds; its event; and whether it dies.
fn invocation(sim: &mut Sim) -> (u64, Value, Option<Doom>) {
    let Sim { rng, weather, crowded, .. } = sim;
    let latest = if *crowded { pick(rng, [0, 300, 3000]) } else { 0 };
    let id = pick(rng, ["x", "y"]);
    let event = match rng.u8(..25) {
        0 => {
            let (task, count, minutes) = (pick(rng, ["job", "512/2000"]), rng.u32(1..10), rng.u32(1..15));
            json!({"action": "reserve", "cluster": PROD, "task": task, "count": count, "id": id, "minutes": minutes})
        }
        1 if rng.bool() => json!({"action": "release", "cluster": PROD, "id": id}),
        2 | 3 => json!({"action": "wake", "cluster": PROD}),
        4 | 5 => {
            let refused = json!({"action": "wake", "cluster": PROD, "task": pick(rng, ["job", "512/2000"]), "count": rng.u32(1..=10)});
            json!({"Records": vec![json!({"body": refused.to_string()}); pick(rng, [1, 3, 50])]})
        }
        _ => json!({}),
    };
    let doom = chance(rng, weather.crashes).then(|| {
        let only_writes = chance(rng, 70);
        Doom { moments: rng.u32(..if only_writes { 12 } else { 50 }), only_writes }
    });
    (rng.u64(..=latest), event, doom)
}

/// Every group is switched off. A pass that died may have left a claim, which takes a second pass to lapse.
async fn stop_in_mid_drain(sim: &Rc<RefCell<Sim>>, process: &mut Process) {
    let weather = sim.borrow().weather;
    sim.borrow_mut().end_weather();
    let groups: Vec<String> = sim.borrow().account.groups.keys().cloned().collect();
    groups.iter().for_each(|name| sim.borrow_mut().emergency_stop(name));
    for seconds in [60, 200] {
        sleep(Duration::from_secs(seconds)).await;
        sim.borrow_mut().now();
        sim.borrow_mut().react();
        process.invoke(sim, json!({}), None).await;
    }
    let sim = &mut *sim.borrow_mut();
    let left = fleet(&sim.account).find(|instance| is_our_drain(instance)).map(|instance| instance.id);
    sim.referee.require(left.is_none(), "the emergency stop takes our drains back", left);
    sim.referee.count(STOPPED);
    sim.lift_emergency_stops();
    sim.weather = weather;
}

/// For 48 minutes the demand is steady, MaxSize is far away, and no launch is of any use.
async fn buy_in_vain(sim: &Rc<RefCell<Sim>>, process: &mut Process) {
    {
        let sim = &mut *sim.borrow_mut();
        sim.end_weather();
        let trouble = pick(&mut sim.rng, [Trouble::NeverJoins, Trouble::JoinsDrained]);
        for group in sim.account.groups.values_mut() {
            group.max = 100;
            sim.world.trouble.insert(group.name.clone(), trouble);
        }
        sim.account.serve(Service::new(Definition::new("crowd", 512, 2000)).wants(24), &[]);
        sim.account.writes.clear();
        sim.note(|| format!("from now on a launch {trouble:?}"));
    }
    for _ in 0..12 {
        sleep(Duration::from_secs(240)).await;
        sim.borrow_mut().now();
        sim.borrow_mut().react();
        process.invoke(sim, json!({}), None).await;
        sim.borrow_mut().react();
    }
    let Sim { account, referee, .. } = &mut *sim.borrow_mut();
    for name in account.groups.keys() {
        let order = |write: &Write| match write {
            Write::DesiredCapacity { group, from, to } if group == name => Some(to - from),
            _ => None,
        };
        let orders: Vec<u32> = account.writes.iter().filter_map(order).collect();
        let is_bounded = orders.len() <= 6 && orders.iter().filter(|&&size| size > 1).count() <= 3;
        referee.require(is_bounded, "buying that does not help is bounded", (name, &orders));
        orders.iter().for_each(|_| referee.count("orders in vain"));
    }
    // What never joined stays for ever without repair, until the operator steps in.
    let joined: Vec<String> = account.clusters[PROD].instances.values().map(|one| one.ec2_id.clone()).collect();
    let members = account.groups.values().flat_map(|group| &group.members).map(|member| member.ec2_id.clone());
    members.filter(|id| !joined.contains(id)).collect::<Vec<_>>().iter().for_each(|id| account.retire(id));
}

async fn settle(sim: &Rc<RefCell<Sim>>, process: &mut Process) {
    sim.borrow_mut().calm();
    let mut quiet = 0;
    for _ in 0..MOST_CALM_PASSES {
        sleep(Duration::from_secs(60 * PAUSES[quiet])).await;
        {
            let sim = &mut *sim.borrow_mut();
            sim.now();
            sim.react();
            describe(sim, false);
            sim.account.writes.clear();
        }
        let succeeded = process.invoke(sim, json!({}), None).await;
        let sim = &mut *sim.borrow_mut();
        sim.referee.require(succeeded, "a pass succeeds once the faults have stopped", ());
        sim.react();
        // A back-off is prolonged for as long as a preferred group has an instance that never joined.
        let is_back_off = |write: &Write| matches!(write, Write::Tag { key, .. } if key == "aot_state_setbacks");
        quiet = if sim.account.writes.iter().all(is_back_off) && sim.world.is_at_rest() { quiet + 1 } else { 0 };
        // The account moves on only around a pass, so a long pause would use up a drain's time for nothing.
        if sim.account.clusters[PROD].instances.values().any(|one| one.connected && is_our_drain(one)) {
            quiet = quiet.min(1);
        }
        if quiet == PAUSES.len() {
            // Only what the least of its kinds can run is sure to be helped by a mixed group.
            for (name, kinds) in &sim.world.mixes {
                sim.account.group(name).host = kinds[0].clone();
            }
            return settled::judge(&sim.account, &mut sim.referee);
        } else if !sim.referee.broken.is_empty() {
            return;
        }
    }
    // A task that fits no instance may earn a trial launch each day, after which consolidation starts afresh.
    let sim = &mut *sim.borrow_mut();
    let is_tried = |group: &Group| group.tag_value("aot_state_purchases").is_some_and(|text| text.contains("trial:"));
    sim.referee.require(sim.account.groups.values().any(is_tried), "in the end another pass changes nothing", ());
}

/// Adds the account to the story.
fn describe(sim: &mut Sim, in_full: bool) {
    if sim.trace.is_none() {
        return;
    }
    let cluster = &sim.account.clusters[PROD];
    let mut lines = Vec::from_iter(
        in_full.then(|| format!("{:?}, {:?}, warm after {} s", sim.weather, sim.world.strategy, sim.world.warm_up)),
    );
    lines.extend(sim.account.definitions.values().filter(|_| in_full).map(|definition| format!("{definition:?}")));
    for service in cluster.services.values() {
        let Service { name, desired, distinct, strategy, minimum_percent: least, maximum_percent: most, tags, .. } =
            service;
        lines.push(format!(
            "service {name} wants {desired} at {least}/{most}, distinct {distinct}, {strategy:?} {tags:?}"
        ));
    }
    for group in sim.account.groups.values() {
        let Group { name, min, desired, max, host, zones, suspended, protects_new_instances, .. } = group;
        lines.push(format!("group {name}: {min} <= {desired} <= {max}"));
        if in_full {
            let tags: Vec<_> = group.tags.iter().map(|(key, tag)| format!("{key}={}", tag.value)).collect();
            lines.push(format!("  {host:?} {zones:?} {suspended:?} protects {protects_new_instances} {tags:?}"));
        }
        for Member { ec2_id, zone, state, protected, .. } in &group.members {
            let records = cluster.instances.values().filter(|instance| instance.ec2_id == *ec2_id).map(|instance| {
                let tasks = cluster.tasks_on(instance.id).map(|task| (task.id, &task.group, task.desired_status));
                let Instance { id, status, connected, host, .. } = instance;
                format!("{id} {status} connected {connected} {:?} {:?}", host.attributes, tasks.collect::<Vec<_>>())
            });
            let records = records.collect::<Vec<_>>().join(" | ");
            lines.push(format!("  {ec2_id} {zone} {state}{}: {records}", if *protected { " protected" } else { "" }));
        }
    }
    lines.into_iter().for_each(|line| sim.note(|| format!("    {line}")));
}

/// The sentences of an answer's holds and actions, or else all of it.
fn outline(answer: &Value) -> String {
    let Some(cluster) = answer.pointer("/clusters/0") else { return answer.to_string() };
    let groups = cluster["scaling"]["groups"].as_array().into_iter().flatten().map(|group| &group["holds"]);
    let lists = groups.chain([&cluster["scaling"]["holds"], &cluster["actions"]]).filter_map(Value::as_array);
    lists.flatten().map(|entry| format!("\n{:14}{}", "", entry["message"])).collect()
}
