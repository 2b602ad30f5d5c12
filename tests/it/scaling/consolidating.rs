//! `aot_consolidate`: which busy instances are drained, and how a drain ends.

use serde_json::json;

use super::rig::*;
use crate::fakes::standin::scheduler::Strategy;
use crate::fakes::standin::*;
use crate::harness::{main_group, task};

/// One task of `api` on the first host and two of `web` on the second, so that the first is the one to go.
fn two_hosts(group: Group, api: impl FnOnce(Service) -> Service) -> (Rig, Id) {
    let mut account = Account::new();
    let [light, heavy] = account.hosts(group);
    account.serve(api(Service::new(task("api", 512, 2000))), &[light]);
    account.serve(Service::new(web()), &[heavy; 2]);
    account.instance(heavy).host.attributes.insert("aot_keep".into(), Some("yes".into()));
    (Rig::new(account), light)
}

/// The next pass drains the host. A replacement takes five minutes to get healthy.
fn about_to_drain() -> (Rig, Id) {
    let (mut rig, host) = two_hosts(consolidating(), |api| api);
    rig.world.warm_up = 300;
    rig.run(4, 5);
    rig.wait(6);
    assert_eq!(rig.drains(), 0);
    (rig, host)
}

fn draining() -> (Rig, Id) {
    let (mut rig, host) = about_to_drain();
    rig.pass().assert_mentions(&["drained", "moving 1 of api"]);
    assert_eq!((rig.status(host), rig.running("api")), ("DRAINING", 2));
    (rig, host)
}

fn task_on(account: &mut Account, host: Id) -> &mut Task {
    let id = account.clusters[PROD].tasks_on(host).next().unwrap().id;
    account.task(id)
}

#[track_caller]
fn assert_stays(rig: &mut Rig, host: Id, reason: &str) {
    rig.run(5, 10);
    let outcome = rig.after(10);
    outcome.assert_keeps(host, reason);
    // The plan itself must keep it, and not only the read before a drain.
    assert_eq!((rig.drains(), &outcome.answer()["clusters"][0]["actions"]), (0, &json!([])), "{reason}");
}

#[test]
fn ten_hosts_with_a_small_task_each_become_one() {
    let mut account = Account::new();
    let group = Group { host: Host::new(8192, 31_400), ..auto() }.tag("aot_consolidate", "yes");
    let hosts: [Id; 10] = account.hosts(group);
    account.serve(Service::new(task("api", 256, 512)).percents(100, 200), &hosts);
    let mut rig = Rig::new(account);
    (rig.world.strategy, rig.world.warm_up) = (Strategy::Spread, 60);
    let mut minutes = 0;
    while rig.desired("main") > 1 {
        minutes += 2;
        let outcome = rig.after(2);
        assert!(rig.running("api") >= 10 && minutes <= 240, "after {minutes} minutes: {}", outcome.text());
    }
    println!("{minutes} minutes, {} moves", rig.moved);
    assert!(rig.moved <= 25 && rig.resizes().is_empty(), "{} moves", rig.moved);
}

#[test]
fn once_tasks_have_waited_in_spite_of_a_headroom_none_is_moved_for_two_hours() {
    let after_a_burst_of = |tasks: u32, headroom: &str| {
        let mut account = Account::new();
        let group = Group { host: Host::new(4096, 15_500), ..auto() };
        let hosts: [Id; 3] = account.hosts(group.tag("aot_consolidate", "yes").tag("aot_headroom", headroom));
        account.serve(Service::new(task("api", 1024, 2048)), &hosts);
        let mut rig = Rig::new(account);
        rig.account().service("api").desired = tasks;
        rig.run(8, 1);
        assert_eq!((rig.running("api"), rig.desired("main")), (tasks as usize, 4));
        rig.account().service("api").desired = 3;
        rig.run(20, 4);
        (rig, hosts)
    };
    let (mut rig, hosts) = after_a_burst_of(14, "1");
    rig.after(25).assert_keeps(hosts[0], "tasks_waited");
    assert_eq!((rig.desired("main"), rig.moved), (3, 0), "the idle instance goes all the same");
    rig.run(15, 4);
    assert_eq!(rig.desired("main"), 1);

    let (mut rig, _) = after_a_burst_of(14, "1");
    rig.account().group("main").set_tag("aot_schedule", "00:00-24:00 headroom=0");
    rig.run(5, 2);
    assert!(rig.moved > 0, "a window's headroom is the one that counts");

    // Twelve tasks fit, so that group grew only for its headroom.
    for (tasks, headroom) in [(12, "1"), (14, "0"), (14, "0%")] {
        assert_eq!(after_a_burst_of(tasks, headroom).0.desired("main"), 1, "{tasks} tasks at headroom {headroom}");
    }
}

#[test]
fn a_drained_instance_goes_once_its_tasks_run_elsewhere_and_raises_no_alarm_meanwhile() {
    let (mut rig, host) = draining();
    let outcome = rig.after(1);
    outcome.assert_keeps(host, "moving");
    assert_eq!(["WaitingTasks", "UnusableInstances"].map(|name| outcome.metric(name)), [0, 0]);
    rig.run(8, 1);
    assert_eq!((rig.status(host), rig.desired("main"), rig.moved, rig.running("api")), ("GONE", 1, 1, 1));
}

#[test]
fn moved_tasks_are_counted_at_the_detailed_level() {
    let (mut rig, _) = about_to_drain();
    assert_eq!(rig.pass().group_metric("TasksMoved", "main"), 1);
}

#[test]
fn nothing_busy_goes_without_both_tags() {
    for group in [tight(), consolidating().tag("aot_scaling", "out"), consolidating().tag("aot_scaling", "plan")] {
        let (mut rig, _) = two_hosts(group, |api| api);
        rig.run(6, 10);
        assert_eq!(rig.drains(), 0);
    }
}

#[test]
fn plan_says_what_could_go_and_why_the_rest_stays() {
    let (mut rig, _) = two_hosts(main_group().tag("aot_scaling", "plan").tag("aot_headroom", "0"), |api| api);
    rig.account().cluster(PROD).services.values_mut().for_each(|service| service.placement.clear());
    let outcome = rig.after(0);
    outcome.assert_mentions(&["1 of 2 instances could go, by moving 1 task", "aot_keep", "binpack"]);
    assert_eq!(outcome.writes(), []);
}

#[test]
fn a_service_that_cannot_be_drained_safely_keeps_its_instance() {
    let kept = |mut api: Service| {
        api.tags.insert("aot_keep".into(), "yes".into());
        api
    };
    type Edit = fn(Service) -> Service;
    let cases: [(Edit, &str); 3] = [
        (|api| api.percents(100, 100), "never_drains"),
        (|api| api.percents(0, 200), "would_go_down"),
        (kept, "service_kept"),
    ];
    for (api, reason) in cases {
        let (mut rig, host) = two_hosts(consolidating(), api);
        assert_stays(&mut rig, host, reason);
    }
}

#[test]
fn a_task_that_keeps_data_on_its_instance_stays_unless_its_service_says_otherwise() {
    let with = |volume| Service::new(task("api", 512, 2000).mounts(volume));
    for volume in [Volume::Docker("shared"), Volume::HostPath("/data"), Volume::HostPath("/devices/../run")] {
        let (mut rig, host) = two_hosts(consolidating(), |_| with(volume));
        assert_stays(&mut rig, host, "local_data");
        rig.after(1).assert_mentions(&["in the volume data"]);
        rig.account().service("api").tags.insert("aot_keep".into(), "no".into());
        rig.run(10, 5);
        assert_eq!(rig.status(host), "GONE");
    }
    let harmless = ["/var/run/docker.sock", "/proc", "/sys/fs/cgroup/", "/opt/agent.sock"].map(Volume::HostPath);
    let others = [Volume::Docker("task"), Volume::ReadOnlyHostPath("/data"), Volume::Scratch, Volume::Efs];
    for volume in harmless.into_iter().chain(others) {
        let (mut rig, host) = two_hosts(consolidating(), |_| with(volume));
        rig.account().serve(Service::daemon(task("logs", 0, 0).mounts(Volume::HostPath("/var/log"))), &[]);
        rig.run(10, 5);
        assert_eq!(rig.status(host), "GONE", "{volume:?}");
    }
}

#[test]
fn a_deployment_that_does_not_end_keeps_the_instance() {
    let (mut rig, host) = two_hosts(consolidating(), |api| api);
    let now = rig.account().now;
    rig.world.sick.insert("api".into(), now + jiff::SignedDuration::from_secs(1));
    rig.wait(1);
    rig.account().deploy("api", task("api", 128, 256).revision(2));
    assert_stays(&mut rig, host, "unsteady");
}

#[test]
fn a_standalone_or_protected_task_keeps_its_instance() {
    let (mut rig, host) = two_hosts(consolidating(), |api| api);
    rig.account().run(job(), host);
    assert_stays(&mut rig, host, "standalone");

    let (mut rig, host) = two_hosts(consolidating(), |api| api);
    task_on(&mut rig.account(), host).protected = true;
    assert_stays(&mut rig, host, "task_protected");
}

#[test]
fn the_rules_of_removal_hold_too() {
    let (mut rig, host) = two_hosts(consolidating().sizes(2, 5), |api| api);
    assert_stays(&mut rig, host, "min_size");

    let (mut rig, host) = two_hosts(consolidating(), |api| api);
    rig.account().member(host).protected = true;
    assert_stays(&mut rig, host, "protected");

    let (mut rig, host) = two_hosts(consolidating(), |api| api);
    rig.set_attribute(host, "aot_keep", "yes");
    assert_stays(&mut rig, host, "kept");

    let (mut rig, host) = two_hosts(consolidating(), |api| api);
    rig.account().group("main").refreshes.push("InProgress");
    assert_stays(&mut rig, host, "refreshing");
}

#[test]
fn the_headroom_reservations_and_rollout_room_survive() {
    let (mut rig, host) = two_hosts(consolidating().tag("aot_rollouts", "ready"), |api| api);
    assert_stays(&mut rig, host, "rollout_room");

    let (mut rig, host) = two_hosts(consolidating().tag("aot_headroom", "2"), |api| api);
    assert_stays(&mut rig, host, "headroom");

    let (mut rig, _) = two_hosts(consolidating().tag("aot_headroom", "1"), |api| api);
    assert_eq!(rig.run(20, 2).last(), Some(&1));

    let (mut rig, _) = two_hosts(consolidating(), |api| api);
    rig.send(json!({"action": "reserve", "cluster": PROD, "id": "x", "task": "512/2000", "count": 2, "minutes": 120}))
        .answer();
    rig.run(6, 10);
    assert_eq!(rig.drains(), 0);
}

#[test]
fn a_task_that_no_other_instance_takes_keeps_its_own() {
    let (mut rig, host) = two_hosts(consolidating(), |api| api.member_of(Rule::Is("disk", "ssd")));
    rig.set_attribute(host, "disk", "ssd");
    assert_stays(&mut rig, host, "no_room_elsewhere");
}

#[test]
fn a_task_that_stops_first_must_fit_wherever_ecs_puts_the_others() {
    let mut account = Account::new();
    let [host, roomy, narrow] = account.hosts(consolidating());
    let pinned = account.add_host("main");
    account.run(task("job", 128, 5000), pinned);
    account.serve(Service::new(task("large", 128, 3000)).percents(50, 200), &[host, pinned]);
    account.serve(Service::new(task("small", 128, 1000)), &[host]);
    // The small task on the roomy instance would leave the large one no place.
    for (other, memory) in [(roomy, 5000), (narrow, 7000)] {
        account.run(task(&format!("job{memory}"), 128, memory), other);
    }
    assert_stays(&mut Rig::new(account), host, "no_room_elsewhere");
}

/// `web` divides three tasks between two providers, and has them all on `main`. The other is at MaxSize, and `job` fills it or not.
fn two_providers(other: Group, jobs: usize) -> (Rig, Id) {
    let mut account = Account::new();
    let [light, heavy] = account.hosts(consolidating().provider("main"));
    let [elsewhere] = account.hosts(Group { name: "other".into(), ..other }.sizes(1, 1).provider("other"));
    account.serve(Service::new(web()).provider("main", 0, 1).provider("other", 0, 1), &[light, heavy, heavy]);
    (0..jobs).for_each(|_| _ = account.run(job(), elsewhere));
    (Rig::new(account), light)
}

#[test]
fn a_replacement_needs_room_on_the_provider_that_is_behind() {
    let (mut rig, host) = two_providers(tight(), 8);
    rig.run(5, 10);
    rig.after(10).assert_keeps(host, "no_room_elsewhere");

    let (mut rig, host) = two_providers(tight(), 0);
    rig.run(12, 5);
    assert_eq!(rig.status(host), "GONE");
}

#[test]
fn headroom_that_another_provider_lacks_takes_no_drain_back() {
    let (mut rig, host) = two_providers(auto().tag("aot_headroom", "9"), 0);
    // So that the replacement stays with its provider.
    rig.account().service("web").strategy[0].base = 3;
    rig.world.warm_up = 600;
    rig.run(12, 5);
    assert_eq!(rig.status(host), "GONE");
}

#[test]
fn a_service_that_spreads_over_zones_keeps_them() {
    let mut account = Account::new();
    let hosts: [Id; 2] = account.hosts(consolidating().zones("ab"));
    account.serve(Service { placement: vec![], ..Service::new(web()) }, &hosts);
    assert_stays(&mut Rig::new(account), hosts[0], "would_leave_zone");
}

#[test]
fn spare_room_is_given_up_after_20_minutes_or_at_a_headroom_of_0_after_10() {
    let minutes_until_drain = |headroom| {
        let (mut rig, _) = two_hosts(auto().tag("aot_consolidate", "yes").tag("aot_headroom", headroom), |api| api);
        rig.after(30);
        (1..10).map(|pass| 5 * pass).find(|_| rig.after(5).text().contains("drained"))
    };
    assert_eq!(["0", "1"].map(minutes_until_drain), [Some(10), Some(20)]);
}

#[test]
fn young_tasks_are_not_moved() {
    let (mut rig, host) = about_to_drain();
    let now = rig.account().now;
    task_on(&mut rig.account(), host).created_at = now;
    rig.after(1).assert_keeps(host, "tasks_too_young");
}

#[test]
fn a_group_that_has_just_grown_moves_nothing() {
    let (mut rig, host) = about_to_drain();
    let now = rig.account().now.as_second();
    rig.account().group("main").set_tag("aot_state_launches", &format!("v1 grew:{now} late:0 strikes:0"));
    rig.after(1).assert_keeps(host, "grew_lately");
}

#[test]
fn a_drained_instance_must_be_seen_empty_twice() {
    let (mut rig, host) = draining();
    rig.wait(6);
    rig.wait(0);
    for _ in 0..2 {
        rig.pass().assert_keeps(host, "unconfirmed");
    }
    rig.after(1);
    assert_eq!(rig.status(host), "GONE");
}

#[test]
fn protection_that_appears_after_the_plan_is_seen_by_the_read_during_a_drain() {
    let (mut rig, host) = about_to_drain();
    rig.aws.before(at_drain(), move |account| task_on(account, host).protected = true);
    rig.pass().assert_keeps(host, "task_protected");
    assert_eq!(rig.status(host), "ACTIVE");
}

#[test]
fn room_that_has_only_just_come_free_is_not_given_up() {
    let (mut rig, host) = two_hosts(consolidating(), |api| api);
    rig.account().service("web").desired = 4;
    rig.run(3, 10);
    rig.account().service("web").desired = 2;
    rig.run(3, 5);
    rig.after(5).assert_keeps(host, "not_spare_long_enough");
    rig.run(2, 5);
    assert_eq!(rig.drains(), 1);
}

#[test]
fn no_more_than_the_share_drains_at_once_and_the_cheapest_goes_first() {
    for (percent, at_once) in [("10", 1), ("50", 3)] {
        let mut account = Account::new();
        let hosts: [Id; 6] = account.hosts(consolidating().tag("aot_consolidate_percent", percent));
        account.serve(Service::new(task("api", 128, 256)), &[&hosts[..], &hosts[..5]].concat());
        let mut rig = Rig::new(account);
        rig.world.warm_up = 600;
        rig.run(6, 5);
        assert_eq!((rig.drains(), rig.status(hosts[5])), (at_once, "DRAINING"));
    }
}

#[test]
fn what_changes_between_the_plan_and_the_drain_stops_it() {
    let changes: [(Change, &str); 4] = [
        (|account, host| task_on(account, host).protected = true, "task_protected"),
        (|account, host| _ = account.run(job(), host), "task_landed"),
        (|account, _| account.service("api").desired = 2, "unsteady"),
        (|account, _| account.service("api").minimum_percent = 0, "would_go_down"),
    ];
    for (change, reason) in changes {
        let (mut rig, host) = about_to_drain();
        rig.aws
            .before(When::call(Op::DescribeContainerInstances).after(1).once(), move |account| change(account, host));
        rig.pass().assert_keeps(host, reason);
        assert_eq!(rig.drains(), 0);
    }
}

#[test]
fn protection_that_appears_calls_the_drain_off_at_the_next_pass() {
    let (mut rig, host) = draining();
    task_on(&mut rig.account(), host).protected = true;
    rig.after(1).assert_keeps(host, "task_protected");
    assert_eq!((rig.status(host), rig.moved), ("ACTIVE", 0));
}

#[test]
fn a_standalone_task_that_slips_in_calls_the_drain_off() {
    let (mut rig, host) = about_to_drain();
    rig.aws.before(at_drain(), move |account| _ = account.run(job(), host));
    rig.pass().assert_keeps(host, "standalone");
    assert_eq!(rig.status(host), "ACTIVE");
}

#[test]
fn room_that_is_wanted_again_is_taken_back_rather_than_bought() {
    let (mut rig, host) = draining();
    rig.account().service("web").desired = 5;
    rig.after(1).assert_keeps(host, "room_wanted");
    rig.run(2, 1);
    assert_eq!((rig.status(host), rig.resizes(), rig.running("web")), ("ACTIVE", vec![], 5));
}

#[test]
fn so_is_one_whose_tasks_have_moved_and_hold_their_interfaces_while_they_stop() {
    let mut account = Account::new();
    let group = Group { host: Host::new(4096, 16_000).of_type("m5.xlarge", 3), ..consolidating() };
    let [light, heavy] = account.hosts(group);
    account.serve(Service::new(task("api", 256, 512).network(Network::Awsvpc)), &[light; 3]);
    account.serve(Service::new(web()), &[heavy]);
    account.instance(heavy).host.attributes.insert("aot_keep".into(), Some("yes".into()));
    let mut rig = Rig::new(account);
    rig.world.exit = 1800..=1800;
    rig.run(6, 5);
    assert_eq!((rig.status(light), rig.moved), ("DRAINING", 3));
    rig.account().group("main").set_tag("aot_headroom", "1");
    rig.after(1).assert_keeps(light, "room_wanted");
    assert_eq!((rig.status(light), rig.resizes()), ("ACTIVE", vec![]));
}

#[test]
fn an_instance_with_a_task_on_an_earlier_record_is_not_drained_in_vain() {
    let (mut rig, host) = two_hosts(consolidating(), |api| api);
    kill_agent(&mut rig, host);
    let ec2_id = rig.account().instance(host).ec2_id.clone();
    rig.account().join("main", &ec2_id);
    assert_stays(&mut rig, host, "unconfirmed");
}

#[test]
fn nothing_is_bought_for_the_room_that_a_task_and_its_replacement_hold_twice() {
    let (mut rig, host) = draining();
    // With the one of api, that is all that two hosts hold.
    rig.account().service("web").desired = 7;
    rig.after(1).assert_keeps(host, "room_wanted");
    assert_eq!((rig.status(host), rig.resizes()), ("ACTIVE", vec![]));
}

#[test]
fn an_idle_drain_whose_termination_keeps_failing_is_taken_back_for_waiting_tasks() {
    let (mut rig, host) = about_to_shrink();
    rig.aws.fail(When::call(Op::TerminateInstanceInAutoScalingGroup), Refusal::Denied);
    rig.pass().failure();
    rig.account().service("web").desired = 6;
    rig.run(4, 1);
    assert_eq!((rig.status(host), rig.resizes(), rig.running("web")), ("ACTIVE", vec![], 6));
}

#[test]
fn a_drain_that_does_not_finish_is_called_off_and_its_service_left_alone_for_longer_each_time() {
    let (mut rig, host) = about_to_drain();
    let now = rig.account().now;
    rig.world.sick.insert("api".into(), now);
    let mut drained_at = Vec::new();
    for minute in (0..280).step_by(4) {
        let (before, outcome) = (rig.drains(), rig.after(4));
        drained_at.extend((rig.drains() > before).then_some(minute));
        if minute == 16 {
            outcome.assert_keeps(host, "timed_out");
            assert_eq!(rig.status(host), "ACTIVE");
        }
    }
    let gaps: Vec<_> = drained_at.windows(2).map(|pair| pair[1] - pair[0] - 16).collect();
    assert!(matches!(gaps[..], [60..=90, 120..=150]), "{drained_at:?}");
    assert_eq!((rig.moved, rig.terminations()), (0, 0));
}

#[test]
fn a_long_stop_timeout_gives_a_drain_more_time() {
    let mut slow = task("api", 512, 2000);
    slow.containers[0].stop_timeout = Some(1200);
    let (mut rig, host) = two_hosts(consolidating(), |_| Service::new(slow));
    rig.world.exit = 1200..=1200;
    rig.run(30, 2);
    assert_eq!((rig.status(host), rig.drains()), ("GONE", 1));
}

#[test]
fn the_emergency_stop_takes_a_drain_back_and_writes_nothing_else() {
    for mode in ["off", "plan"] {
        let (mut rig, host) = draining();
        rig.account().group("main").set_tag("aot_scaling", mode);
        let mut writes = rig.after(1).writes();
        assert_eq!(rig.status(host), "ACTIVE");
        writes.extend(rig.after(5).writes());
        let takes_back = [Op::PutAttributes, Op::DeleteAttributes, Op::UpdateContainerInstancesState];
        assert!(writes.iter().all(|op| takes_back.contains(op)), "{writes:?}");
        assert_eq!((rig.attribute(host, MARK), rig.after(5).writes()), (None, vec![]));
    }
}

#[test]
fn a_group_that_would_grow_if_it_could_moves_nothing() {
    let group = consolidating().sizes(0, 2).tag("aot_headroom", "1").tag("aot_tasks", "2048/8000");
    let (mut rig, host) = two_hosts(group, |api| api);
    assert_stays(&mut rig, host, "room_wanted");
}

#[test]
fn taking_the_tag_off_takes_the_drain_back() {
    let (mut rig, host) = draining();
    rig.account().group("main").set_tag("aot_consolidate", "no");
    rig.after(1).assert_keeps(host, "switched_off");
    assert_eq!(rig.status(host), "ACTIVE");
}

#[test]
fn while_protection_cannot_be_read_nothing_moves_and_a_drain_is_taken_back() {
    for start in [about_to_drain, draining] {
        let (mut rig, host) = start();
        rig.aws.fail(When::call(Op::GetTaskProtection), Refusal::Denied);
        assert!(rig.pass().failure().contains("ecs:GetTaskProtection"));
        assert_eq!(rig.status(host), "ACTIVE");
    }
}
