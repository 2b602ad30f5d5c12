//! `aot_headroom` as `auto` and as a percentage, and `aot_schedule`, in the closed loop.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::rig::*;
use crate::fakes::standin::*;
use crate::harness::Outcome;

const DAY: i64 = 1440;
const LEARNED: &str = "aot_state_learned";

fn learning() -> Group {
    auto().tag("aot_headroom", "auto")
}

/// As earlier passes would have published it. `tasks` of `web` ran so many minutes from now, which is below zero.
fn remember(account: &mut Account, days: i64, tasks: impl Fn(i64) -> u32) {
    let now = account.now;
    for (name, each) in [("DemandCpu", 512), ("DemandMemory", 2000), ("DemandStarts", 0), ("DemandWaiting", 0)] {
        let point = |minute| (now + SignedDuration::from_mins(minute), f64::from(each * tasks(minute)));
        account.history.push(Series::new("ECS/Headroom", name, &[("ClusterName", PROD)], (-days * DAY..0).map(point)));
    }
}

/// `base` tasks, and eight more for an hour that begins half an hour from now, on each day.
fn daily_batch(base: u32) -> impl Fn(i64) -> u32 {
    move |minute| if (30..90).contains(&minute.rem_euclid(DAY)) { base + 8 } else { base }
}

/// One pass of a function that stays warm.
fn warm_pass(rig: &mut Rig, handler: &ecs_headroom::testing::Engine, minutes: i64) -> Outcome {
    rig.wait(minutes);
    let result = rig.block_on(handler.handle(json!({}), Duration::from_secs(120)));
    rig.outcome(result.map_err(|failure| failure.to_string()))
}

fn time_of_day(time: Timestamp, minutes: i64) -> String {
    (time + SignedDuration::from_mins(minutes)).strftime("%R").to_string()
}

#[test]
fn a_daily_batch_finds_its_room_ready_and_the_room_goes_afterwards() {
    let (mut account, [_, _]) = fleet(learning(), 2, 8);
    remember(&mut account, 3, daily_batch(8));
    let opens = time_of_day(account.now, 30);
    let mut rig = Rig::new(account);
    let handler = rig.handler();
    for _ in 0..25 {
        assert_eq!(warm_pass(&mut rig, &handler, 1).metric("LearnedHeadroom"), 0);
    }
    let ahead = warm_pass(&mut rig, &handler, 1);
    assert_eq!((ahead.metric("LearnedHeadroom"), rig.resizes()), (8, vec![4]));
    ahead.assert_mentions(&[&format!("keeping 8: 8 for what starts at {opens} on most days, 0 as a margin")]);

    (0..3).for_each(|_| _ = warm_pass(&mut rig, &handler, 1));
    rig.account().service("web").desired = 16;
    assert_eq!((warm_pass(&mut rig, &handler, 1).waiting(), rig.running("web"), rig.resizes()), (0, 16, vec![4]));
}

/// The most instances that `main` has in the half hour after an event, which follows three flat days of 22 tasks.
fn peak_after(headroom: &str, event: fn(&mut Account, [Id; 6])) -> u32 {
    let (mut account, hosts) = fleet::<6>(auto().tag("aot_headroom", headroom), 0, 22);
    remember(&mut account, 3, |_| 22);
    let mut rig = Rig::new(account);
    rig.world.warm_up = 60;
    rig.wait(0);
    let handler = rig.handler();
    warm_pass(&mut rig, &handler, 1);
    event(&mut rig.account(), hosts);
    // With this tag, the rig lets a drain move tasks.
    rig.account().group("main").set_tag("aot_repair", "no");
    (0..30).for_each(|_| _ = warm_pass(&mut rig, &handler, 1).answer());
    rig.resizes().into_iter().max().unwrap()
}

#[test]
fn one_deployment_is_not_a_pattern() {
    let peaks = ["auto", "2"].map(|headroom| {
        peak_after(headroom, |account, _| {
            account.group("main").set_tag("aot_rollouts", "grow");
            account.deploy("web", web().revision(2));
        })
    });
    assert!(peaks[0] <= peaks[1] + 1 && peaks[1] >= 11, "{peaks:?}");
}

#[test]
fn nor_are_instances_that_someone_drains() {
    let drain = |account: &mut Account, hosts: [Id; 6]| {
        hosts[..3].iter().for_each(|&host| account.instance(host).status = "DRAINING");
    };
    let peaks = ["auto", "2"].map(|headroom| peak_after(headroom, drain));
    assert!(peaks[0] <= peaks[1] + 1 && peaks[1] >= 9, "{peaks:?}");
}

#[test]
fn deployments_that_come_every_day_are_a_pattern_though_their_minute_varies() {
    let (mut account, [_, _, _, _, _, _]) = fleet(learning(), 6, 24);
    let is_deploying = |minute: i64| (minute + 15 * minute.div_euclid(DAY) + 30).rem_euclid(DAY) / 5 == 8;
    remember(&mut account, 5, |minute| if is_deploying(minute) { 32 } else { 24 });
    let mut rig = Rig::new(account);
    rig.account().group("main").set_tag("aot_start_percent", "99.9");
    assert!(rig.after(40).metric("LearnedHeadroom") >= 8);
}

/// `web` fills two on-demand instances, and `batch`, of the same size, one on Spot. Each names its provider.
fn on_demand_and_spot(tasks: impl Fn(i64) -> u32) -> Rig {
    let mut account = Account::new();
    let on_demand: [Id; 2] = account.hosts(learning().provider("main").tag("aot_priority", "1"));
    let spot = Group::new("spot", h()).provider("spot").tag("aot_scaling", "auto").tag("aot_headroom", "auto");
    let [spot] = account.hosts(spot);
    account.serve(Service::new(web()).provider("main", 0, 1), &on_demand.repeat(3));
    account.serve(Service::new(Definition::new("batch", 512, 2000)).provider("spot", 0, 1), &[spot; 2]);
    account.advance(SignedDuration::from_hours(1));
    remember(&mut account, 3, tasks);
    Rig::new(account)
}

#[test]
fn tasks_that_wait_for_spot_buy_nothing_in_a_group_that_they_cannot_use() {
    let mut rig = on_demand_and_spot(|_| 8);
    rig.world.trouble.insert("spot".into(), crate::fakes::world::Trouble::LaunchesFail);
    let handler = rig.handler();
    for minute in 0..45 {
        rig.account().service("batch").desired = 2 + 12 * (1 + minute / 15);
        warm_pass(&mut rig, &handler, 1).answer();
    }
    assert_eq!(rig.desired("main"), 2);
}

#[test]
fn room_for_a_daily_batch_is_bought_where_the_batch_lands() {
    let mut rig = on_demand_and_spot(daily_batch(8));
    rig.account().service("batch").desired = 4;
    let handler = rig.handler();
    (0..27).for_each(|_| _ = warm_pass(&mut rig, &handler, 1).answer());
    assert_eq!((rig.desired("main"), rig.desired("spot")), (2, 3));
}

#[test]
fn an_idle_instance_is_kept_if_it_is_about_to_be_needed() {
    let (mut account, [_, _, idle]) = fleet(learning(), 2, 8);
    remember(&mut account, 3, daily_batch(8));
    let mut rig = Rig::new(account);
    rig.after(1);
    rig.after(18).assert_keeps(idle, "needed_soon");

    let (mut account, [_, _, idle]) = fleet(learning(), 2, 8);
    remember(&mut account, 3, |_| 8);
    let mut rig = Rig::new(account);
    rig.after(1);
    rig.after(11);
    assert_eq!(rig.status(idle), "GONE");
}

#[test]
fn a_cluster_at_zero_is_ready_for_the_size_that_it_remembers() {
    let (mut account, [host]) = crate::harness::cluster(learning());
    remember(&mut account, 3, |minute| if (120..600).contains(&minute.rem_euclid(DAY)) { 8 } else { 0 });
    let job = account.run(web(), host);
    let mut rig = Rig::new(account);
    rig.after(0);
    rig.account().stop(job);
    assert_eq!(rig.run(10, 11).last(), Some(&0));
    assert_eq!(rig.run(1, 7), [2]);
}

#[test]
fn a_large_task_that_only_keeps_running_does_not_set_the_slot() {
    let (mut account, [first, second]) = crate::harness::cluster(learning());
    account.run(Definition::new("database", 2000, 7000), first);
    account.advance(SignedDuration::from_hours(1));
    account.run(job(), second);
    let mut rig = Rig::new(account);
    // The first pass has yet to learn the size, so it is made one that cannot buy.
    rig.account().group("main").max = 2;
    rig.after(0);
    rig.account().group("main").max = 10;
    assert_eq!(rig.run(2, 1), [2, 2]);
}

#[test]
fn history_is_published_at_every_level_and_read_only_when_minutes_were_missed() {
    let (mut rig, [_]) = rig(learning().tag("aot_scaling", "plan"), 1, 5);
    rig.variables.insert(0, ("METRICS", "minimal"));
    let handler = rig.handler();
    let first = warm_pass(&mut rig, &handler, 0);
    let series = ["DemandCpu", "DemandMemory", "DemandStarts", "DemandWaiting", "LearnedHeadroom"];
    assert_eq!(series.map(|name| first.metric(name)), [2560, 10_000, 4, 1, 2]);
    first.assert_mentions(&["with less than a day of history"]);
    let reads = [1, 1, 10, 1].map(|minutes| warm_pass(&mut rig, &handler, minutes).calls_to(Op::GetMetricData));
    assert_eq!((first.calls_to(Op::GetMetricData), reads), (1, [0, 0, 1, 0]));
    assert!(rig.account().writes.is_empty());
}

#[test]
fn a_plain_headroom_neither_reads_nor_publishes_history() {
    let (mut rig, [_]) = rig(auto(), 1, 4);
    let outcome = rig.after(0);
    assert_eq!((outcome.calls_to(Op::GetMetricData), outcome.series("DemandCpu", &[("ClusterName", PROD)])), (0, None));
    rig.settle();
    assert_eq!(rig.account().group("main").tag_value(LEARNED), None);
}

#[test]
fn without_its_history_it_counts_grows_for_two_and_removes_nothing() {
    let (mut rig, [_, _, _]) = rig(learning(), 1, 4);
    rig.aws.fail(When::call(Op::GetMetricData), Refusal::Denied);
    for _ in 0..3 {
        let outcome = rig.pass();
        assert!(outcome.failure().contains("allow the IAM action cloudwatch:GetMetricData"), "{}", outcome.failure());
        assert_eq!((outcome.count(), outcome.metric("DemandCpu"), rig.drains()), (8, 2048, 0));
        rig.wait(11);
    }
    rig.account().service("web").desired = 11;
    rig.wait(1);
    rig.pass().failure();
    assert_eq!(rig.resizes(), [4]);
}

#[test]
fn a_query_that_fails_inside_a_successful_answer_is_a_failed_read_and_is_not_kept() {
    for status in ["InternalError", "Forbidden", "PartialData"] {
        let (mut rig, [_, _, _]) = rig(learning(), 1, 4);
        rig.account().query_status = status;
        let handler = rig.handler();
        for minutes in [0, 25] {
            let outcome = warm_pass(&mut rig, &handler, minutes);
            assert!(outcome.failure().contains(&format!("CloudWatch answered {status}")), "{}", outcome.failure());
            assert_eq!((outcome.count(), rig.drains()), (8, 0));
        }
        rig.account().query_status = "Complete";
        assert!(warm_pass(&mut rig, &handler, 1).result.is_ok());
    }
}

#[test]
fn the_boot_time_is_measured() {
    let (mut rig, [_]) = rig(learning(), 1, 4);
    rig.world.boot = 420..=420;
    rig.run(9, 1);
    let learned = rig.account().group("main").tag_value(LEARNED).unwrap().to_owned();
    assert!(learned.starts_with("v1 boot:420 "), "{learned}");
}

#[test]
fn a_task_on_a_static_port_gets_only_its_share_of_the_learned_room() {
    let (mut account, [first, _, _, _]) = fleet(learning(), 0, 8);
    account.serve(Service::new(Definition::new("edge", 0, 100).host_port(443)), &[first]);
    remember(&mut account, 3, daily_batch(8));
    let mut rig = Rig::new(account);
    assert_eq!(rig.after(27).metric("LearnedHeadroom"), 8);
    assert!(rig.desired("main") <= 5, "{}", rig.desired("main"));
}

#[test]
fn a_percentage_is_of_what_tasks_reserve_and_rounds_up() {
    let desired = |headroom| {
        let (mut rig, [_, _, _, _, _]) = rig(auto().tag("aot_headroom", headroom), 5, 20);
        rig.after(0).assert_mentions(&[&format!("{headroom} of what tasks reserve")]);
        rig.desired("main")
    };
    assert_eq!(["0%", "20%", "21%"].map(desired), [5, 6, 7]);
}

#[test]
fn a_windows_room_is_there_when_it_opens_and_goes_once_it_has_closed() {
    let (mut account, [_]) = fleet(tight().tag("aot_timezone", "Asia/Kolkata"), 1, 4);
    let hours = [20, 40].map(|minutes| time_of_day(account.now, minutes + 330)).join("-");
    account.group("main").set_tag("aot_schedule", &format!("{hours} headroom=8"));
    let mut rig = Rig::new(account);
    assert_eq!(rig.run(13, 1).last(), Some(&1));
    rig.run(6, 1);
    let open = rig.after(1);
    assert_eq!(open.count(), 8);
    open.assert_mentions(&[&format!("keeping 8, for the window {hours}")]);
    assert_eq!(rig.run(25, 1)[18..], [3, 2, 1, 1, 1, 1, 1]);
}

#[test]
fn a_window_can_keep_room_for_a_rollout() {
    let (mut account, [_, _]) = fleet(tight(), 2, 8);
    let hours = [20, 60].map(|minutes| time_of_day(account.now, minutes)).join("-");
    account.group("main").set_tag("aot_schedule", &format!("{hours} rollouts=ready"));
    let mut rig = Rig::new(account);
    assert_eq!([rig.run(1, 10), rig.run(1, 5), rig.run(2, 20)].concat(), [2, 4, 4, 4]);
    assert_eq!(rig.run(3, 11).last(), Some(&2));
}

#[test]
fn a_bad_window_stops_scaling_and_names_its_fault() {
    let (mut rig, [_]) = rig(auto().tag("aot_schedule", "Mon-Fry 08:00-18:00 headroom=9"), 1, 8);
    let outcome = rig.pass();
    outcome.assert_mentions(&["aot_schedule", "Fry", "is not a day"]);
    assert_eq!((outcome.count(), rig.resizes()), (0, vec![]));
}

#[test]
fn explain_says_the_same_from_a_snapshot() {
    let mut account = Account::at(Timestamp::now());
    let hosts = account.hosts::<2>(learning());
    account.serve(Service::new(web()), &hosts.repeat(4));
    // Wide enough for the minute to turn while the test runs.
    remember(&mut account, 3, |minute| if (4..64).contains(&minute.rem_euclid(DAY)) { 16 } else { 8 });
    let aws = StandIn::start(account);
    let printed =
        |arguments: &[&str]| String::from_utf8(aws.command().args(arguments).output().unwrap().stdout).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, printed(&["snapshot", PROD])).unwrap();
    for text in [printed(&["explain", PROD]), printed(&["explain", PROD, "--snapshot", file.path().to_str().unwrap()])]
    {
        assert!(text.contains("main is keeping 8: 8 for what starts at"), "{text}");
    }
}
