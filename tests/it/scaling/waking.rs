//! The `wake` event: a pass over one cluster, refused RunTask calls as demand, and storms.

use std::time::Duration;

use ecs_headroom::testing::Engine;
use jiff::SignedDuration;
use serde_json::{Value, json};

use super::rig::*;
use crate::fakes::standin::scheduler::Request;
use crate::fakes::standin::*;
use crate::harness::{Outcome, add_cluster_of_seven};

const TAG: &str = "aot_state_refused_runner";
const ARN: &str = "arn:aws:ecs:us-east-1:123456789012";

fn wake() -> Value {
    json!({"action": "wake", "cluster": PROD})
}

fn refused(count: u32) -> Value {
    json!({"action": "wake", "cluster": PROD, "task": "runner", "count": count})
}

fn batch(bodies: impl IntoIterator<Item = Value>) -> Value {
    let record = |body: Value| json!({"eventSource": "aws:sqs", "messageId": "m", "body": body.to_string()});
    json!({"Records": bodies.into_iter().map(record).collect::<Vec<_>>()})
}

/// Four fit an instance of `ci`.
fn runner() -> Definition {
    Definition::new("runner", 2048, 7000)
}

/// A CI cluster at zero. If it has had an instance, its size is remembered.
fn ci(has_had_an_instance: bool) -> Rig {
    let group = Group::new("main", Host::new(8192, 31_400)).sizes(0, 100);
    let mut account = Account::new();
    account.many_hosts(group.tag("aot_scaling", "auto").tag("aot_headroom", "0"), has_had_an_instance.into());
    account.define(runner());
    let mut rig = Rig::new(account);
    rig.settle();
    assert_eq!(rig.desired("main"), 0);
    rig
}

impl Rig {
    fn wait_seconds(&mut self, seconds: i64) {
        self.account().advance(SignedDuration::from_secs(seconds));
        self.wait(0);
    }

    /// RunTask, which says whether it found room.
    fn run_task(&mut self) -> bool {
        let account = &mut *self.aws.account();
        let request = Request::standalone(PROD, account.define(runner()));
        self.world.place(account, &request).is_some()
    }

    fn send_warm(&mut self, handler: &Engine, event: Value) -> Outcome {
        let result = self.block_on(handler.handle(event, Duration::from_secs(55)));
        self.outcome(result.map_err(|failure| failure.to_string()))
    }

    fn tag(&self, key: &str) -> Option<String> {
        self.account().group("main").tag_value(key).map(str::to_owned)
    }
}

/// Callers try every so many seconds, spread evenly, until each has its task. Gives the seconds that took.
fn retry_until_all_run(rig: &mut Rig, callers: usize, every: usize, queued: bool) -> usize {
    const STEP: usize = 10;
    let mut waiting: Vec<usize> = (0..callers).collect();
    for second in (0..1800).step_by(STEP) {
        let is_due = |caller: usize| caller % (every / STEP) == second % every / STEP;
        let due = waiting.iter().filter(|&&caller| is_due(caller)).count();
        let started = waiting.extract_if(.., |caller| is_due(*caller) && rig.run_task()).count();
        let events = vec![refused(1); due - started];
        for event in if queued && !events.is_empty() { vec![batch(events)] } else { events } {
            rig.send(event).answer();
        }
        if waiting.is_empty() {
            return second;
        } else if second % 60 == 30 {
            rig.pass().answer();
        }
        rig.wait_seconds(STEP as i64);
    }
    panic!("{} never start", waiting.len());
}

#[test]
fn twenty_four_agents_that_retry_once_a_minute_start_from_zero_on_the_six_instances_that_they_need() {
    for (size_is_known, queued) in [(true, false), (false, true)] {
        let mut rig = ci(size_is_known);
        rig.world.boot = 180..=180;
        let seconds = retry_until_all_run(&mut rig, 24, 60, queued);
        assert!(seconds <= 600, "{seconds} s");
        rig.run(6, 1);
        assert_eq!((rig.running("runner"), rig.resizes().into_iter().max()), (24, Some(6)));
        assert_eq!((rig.pass().waiting(), rig.tag(TAG)), (0, None));
    }
}

#[test]
fn demand_beyond_what_is_believed_at_first_is_met_once_the_room_is_used() {
    let mut rig = ci(true);
    retry_until_all_run(&mut rig, 100, 60, true);
    rig.run(6, 1);
    let most = rig.resizes().into_iter().max().unwrap();
    assert!((25..=30).contains(&most), "{:?}", rig.resizes());
}

#[test]
fn one_caller_that_retries_without_a_pause_buys_room_for_25_and_no_more() {
    let mut rig = ci(true);
    while !rig.run_task() {
        assert_eq!(rig.send(batch(vec![refused(1); 250])).waiting(), 25);
        rig.wait_seconds(30);
    }
    rig.run(6, 1);
    assert_eq!(rig.resizes(), [7]);
}

#[test]
fn refused_tasks_wait_for_five_minutes_across_cold_starts_or_until_they_start() {
    let mut rig = ci(true);
    let woken = rig.send(refused(40));
    assert_eq!((woken.waiting(), rig.desired("main")), (40, 10));
    assert_eq!(woken.answer()["clusters"][0]["refused"], json!([{"task": "runner", "waiting": 40}]));
    assert_eq!(rig.after(2).waiting(), 40);
    assert!((0..15).all(|_| rig.run_task()));
    assert_eq!(rig.after(2).waiting(), 25);
    assert_eq!((rig.after(1).waiting(), rig.tag(TAG), rig.resizes()), (0, None, vec![10]));
}

#[test]
fn retries_that_a_queue_held_back_count_in_the_minutes_when_they_were_sent() {
    let mut rig = ci(true);
    let (now, mut event) = (rig.account().now.as_millisecond(), batch(vec![refused(4); 4]));
    for (record, minutes_ago) in event["Records"].as_array_mut().unwrap().iter_mut().zip([1, 3, 2, -60]) {
        record["attributes"] = json!({"SentTimestamp": (now - 60_000 * minutes_ago).to_string()});
    }
    assert_eq!(rig.send(event).waiting(), 4);
}

#[test]
fn refused_tasks_of_a_reserved_batch_are_not_bought_twice() {
    let mut rig = ci(true);
    rig.reserve("nightly", "runner", 12).answer();
    assert_eq!(rig.send(refused(10)).waiting(), 10);
    assert_eq!(rig.resizes(), [3]);
}

#[test]
fn without_the_switches_or_in_a_dry_run_refusals_count_in_that_pass_and_nothing_is_written() {
    for (mode, allowed, dry_run) in [("plan", "true", false), ("auto", "false", false), ("auto", "true", true)] {
        let mut rig = ci(true);
        rig.account().group("main").set_tag("aot_scaling", mode);
        rig.variables.insert(0, ("ALLOW_SCALING", allowed));
        let mut event = refused(8);
        event["dry_run"] = dry_run.into();
        let woken = rig.send(event);
        assert_eq!(woken.answer()["clusters"][0]["waiting_tasks"], 8);
        assert_eq!((woken.writes(), woken.published.is_empty()), (vec![], dry_run));
        assert_eq!(rig.pass().waiting(), 0);
    }
}

#[test]
fn what_cannot_be_stored_still_counts_now_and_says_why() {
    let mut rig = ci(true);
    let sized = |memory| json!({"action": "wake", "cluster": PROD, "task": format!("256/{memory}"), "count": 1});
    let woken = rig.send(batch((1001..=1011).map(sized)));
    woken.assert_mentions(&["256/1011", "ten other tasks are stored already"]);
    assert_eq!((woken.waiting(), rig.pass().waiting()), (11, 10));

    let woken = rig.send(batch((1001..=1051).map(sized)));
    woken.assert_mentions(&["of 51 different refused tasks, only 50 count"]);

    rig.after(5);
    rig.account().group("main").set_tag(TAG, "v2 newer");
    rig.send(refused(1)).assert_mentions(&["from a newer release"]);
    assert_eq!(rig.tag(TAG).unwrap(), "v2 newer");

    let long = "x".repeat(200);
    rig.account().define(Definition::new(&long, 256, 512));
    let woken = rig.send(json!({"action": "wake", "cluster": PROD, "task": long}));
    woken.assert_mentions(&["too long for a tag"]);
    assert_eq!(woken.waiting(), 1);

    rig.aws.fail(When::call(Op::CreateOrUpdateTags), Refusal::Denied);
    assert!(rig.send(sized(1)).failure().contains("could not be stored"));
}

#[test]
fn a_refused_task_that_ecs_does_not_know_buys_nothing() {
    let mut rig = ci(true);
    let woken = rig.send(json!({"action": "wake", "cluster": PROD, "task": "typo", "count": 5}));
    woken.assert_mentions(&["ECS knows no task definition typo"]);
    assert_eq!((woken.waiting(), rig.resizes()), (0, vec![]));
}

#[test]
fn a_wake_is_a_pass_over_that_cluster_alone_with_no_heartbeat_and_repeats_buy_nothing() {
    let by_arn = json!({"action": "wake", "cluster": format!("{ARN}:cluster/{PROD}")});
    let by_service = json!({"action": "wake", "service": format!("{ARN}:service/{PROD}/web")});
    let (mut rig, [_]) = rig(tight(), 1, 12);
    add_cluster_of_seven(&mut rig.account(), "other");
    for event in [wake(), by_arn, by_service, batch([wake(), wake()])] {
        let woken = rig.send(event);
        assert_eq!((woken.waiting(), woken.count_of("other")), (8, None));
        assert!(woken.published.iter().all(|datum| datum.name != "FailedClusters"));
        assert_eq!(rig.resizes(), [3]);
    }
}

#[test]
fn a_wake_removes_nothing() {
    let (mut rig, _) = about_to_shrink();
    let woken = rig.send(wake());
    assert_eq!(woken.answer()["clusters"][0]["scaling"]["groups"][0]["remove"], json!([]));
    assert_eq!(rig.drains(), 0);
    rig.pass();
    assert_eq!(rig.terminations(), 1);
}

#[test]
fn a_cluster_that_is_not_ours_is_left_quietly_and_ecs_is_not_read() {
    let (mut rig, [_]) = rig(tight(), 1, 12);
    add_cluster_of_seven(&mut rig.account(), "theirs");
    rig.variables.push(("CLUSTERS", "prod|untagged"));
    for (event, reason, calls) in [
        (json!({"action": "wake", "cluster": "untagged", "task": "web", "count": 2}), "not_ours", 1),
        (json!({"action": "wake", "cluster": "theirs"}), "not_ours", 0),
        (json!({"action": "wake", "service": format!("{ARN}:service/web")}), "no_cluster_in_arn", 0),
    ] {
        let woken = rig.send(event);
        assert_eq!(woken.answer()["clusters"], json!([]));
        assert_eq!(woken.answer()["skipped"][0]["reason"], reason);
        assert_eq!((woken.calls.len(), woken.calls_to(Op::DescribeAutoScalingGroups)), (calls, calls));
    }
}

#[test]
fn a_storm_of_500_events_in_a_minute_makes_few_passes_and_leaves_the_scheduled_one_whole() {
    let (mut rig, [_]) = rig(tight(), 1, 12);
    let (handler, mut passes, mut calls) = (rig.handler(), 0, 0);
    for _ in 0..500 {
        let woken = rig.send_warm(&handler, wake());
        passes += woken.answer()["clusters"].as_array().unwrap().len();
        calls += woken.calls.len();
        rig.account().advance(SignedDuration::from_millis(120));
    }
    assert!((2..=9).contains(&passes) && calls <= 150, "{passes} passes, {calls} calls");
    assert_eq!((rig.send_warm(&handler, json!({})).failed_clusters(), rig.resizes()), (0, vec![3]));
}

#[test]
fn a_storm_over_many_clusters_keeps_to_its_share_of_the_rate_limit() {
    let (mut rig, [_]) = rig(tight(), 1, 0);
    let names: Vec<String> = (0..25).map(|number| format!("c{number}")).collect();
    for name in &names {
        add_cluster_of_seven(&mut rig.account(), name);
    }
    rig.variables.insert(0, ("ECS_CALLS_PER_SECOND", "15"));
    let (handler, mut listed) = (rig.handler(), 0);
    for _ in 0..12 {
        let woken = rig.send_warm(&handler, batch(names.iter().map(|name| json!({"action": "wake", "cluster": name}))));
        assert!(woken.answer()["clusters"].as_array().unwrap().len() <= 10);
        listed += woken.calls_to(Op::ListTasks);
        rig.account().advance(SignedDuration::from_secs(5));
    }
    // A pass over one of them takes five calls of ECS or more, and a minute allows wakes 450.
    assert!((10..=90).contains(&listed), "{listed}");
}

#[test]
fn refusals_are_stored_even_when_no_pass_is_due() {
    let mut rig = ci(true);
    let handler = rig.handler();
    let last = (0..12).map(|_| rig.send_warm(&handler, refused(1))).last().unwrap();
    assert_eq!(last.answer()["skipped"][0]["reason"], "woken_lately");
    assert_eq!(
        last.calls.iter().map(|call| call.op).collect::<Vec<_>>(),
        [Op::DescribeAutoScalingGroups, Op::CreateOrUpdateTags]
    );
    assert_eq!((rig.pass().waiting(), rig.desired("main")), (12, 3));
}

#[test]
fn a_cluster_too_large_to_read_in_a_wake_is_left_to_the_schedule() {
    let mut account = Account::new();
    account.many_hosts(tight(), 1001);
    let woken = Rig::new(account).send(wake());
    assert_eq!((&woken.answer()["skipped"][0]["reason"], woken.calls.len()), (&json!("too_large"), 1));
}

#[test]
fn a_batch_never_fails_since_the_queue_would_send_its_refusals_again() {
    let mut rig = ci(true);
    let mut event = batch([json!({"action": "wake"}), json!("noise"), refused(3)]);
    assert_eq!(rig.send(event.clone()).answer()["warnings"].as_array().unwrap().len(), 2);
    rig.aws.fail(When::call(Op::ListTasks), Refusal::Denied);
    assert!(rig.send(event.clone()).answer()["failures"][0].as_str().unwrap().contains("ecs:ListTasks"));
    assert!(rig.send(wake()).failure().contains("ecs:ListTasks"));

    rig.aws.heal();
    event["Records"] = json!([event["Records"][1]]);
    assert_eq!(rig.send(event).failed_clusters(), 0, "a batch with no wake in it is a scheduled pass");
}

#[test]
fn a_bad_wake_is_refused_with_the_cause_before_any_call() {
    let mut rig = ci(false);
    for (fields, cause) in [
        (json!({}), r#"needs "cluster""#),
        (json!({"cluster": "no such"}), "not the name or ARN"),
        (json!({"service": "web"}), "must be a service's ARN"),
        (json!({"cluster": PROD, "count": 2}), r#"needs "task""#),
        (json!({"cluster": PROD, "task": "service:web"}), "service"),
        (json!({"cluster": PROD, "task": "runner", "count": 0}), "from 1 to 1000"),
        (json!({"cluster": PROD, "task": "runner", "count": 1001}), "use reserve"),
        (json!({"cluster": PROD, "task": "runner", "count": "many"}), "whole number"),
    ] {
        let mut event = fields;
        event["action"] = "wake".into();
        let outcome = rig.send(event);
        assert!(outcome.failure().contains(cause) && outcome.calls.is_empty(), "{}", outcome.text());
    }
}

#[test]
fn explain_shows_refused_tasks_from_the_account_and_from_a_snapshot() {
    let mut rig = ci(true);
    rig.account().now = jiff::Timestamp::now();
    rig.send(refused(8));
    let run =
        |arguments: &[&str]| String::from_utf8(rig.aws.command().args(arguments).output().unwrap().stdout).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, run(&["snapshot", PROD])).unwrap();
    for text in [run(&["explain", PROD]), run(&["explain", PROD, "--snapshot", file.path().to_str().unwrap()])] {
        assert!(text.contains("8 of runner (2048/7000), which RunTask refused: none fits"), "{text}");
    }
}

#[test]
fn a_plan_says_when_a_run_task_would_fail_unseen() {
    let says_so = |rig: &mut Rig| rig.pass().text().contains(r#""reason":"run_task_unseen""#);
    let mut bare = ci(true);
    bare.account().group("main").set_tag("aot_scaling", "plan");
    bare.account().serve(Service::daemon(Definition::new("logs", 128, 256)), &[]);
    assert!(says_so(&mut bare));
    bare.pass().assert_mentions(&["aot_tasks", "WakeOnEvents"]);

    bare.account().group("main").set_tag("aot_tasks", "runner");
    assert!(!says_so(&mut bare));
    assert!(!says_so(&mut rig::<1>(tight(), 1, 0).0));
}
