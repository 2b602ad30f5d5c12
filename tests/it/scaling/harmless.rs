//! A task is more than its reservation, clocks follow the work, and in trouble nothing moves.

use jiff::SignedDuration;

use super::rig::*;
use crate::fakes::standin::scheduler::Strategy;
use crate::fakes::standin::*;
use crate::harness::task;

/// Six hosts whose tasks reserve no CPU. `used` is the cluster's use over the last day, if CloudWatch has it.
fn unreserved(used: Option<f64>) -> (Rig, [Id; 6]) {
    using(Service::new(task("api", 0, 500)), used)
}

fn using(service: Service, used: Option<f64>) -> (Rig, [Id; 6]) {
    let (rig, hosts) = one_on_each(consolidating().provider("main"), service);
    let now = rig.account().now;
    for (name, percent) in used.into_iter().flat_map(|used| [("CPUUtilization", used), ("CPUReservation", 0.0)]) {
        let samples = (1..280).map(|at| (now - SignedDuration::from_mins(5 * at), percent));
        rig.account().history.push(Series::new("AWS/ECS", name, &[("ClusterName", PROD)], samples));
    }
    (rig, hosts)
}

#[test]
fn real_use_beyond_the_reservations_stays_under_80_percent() {
    for (used, left, reason) in [(Some(70.0), 6, "real_use"), (Some(22.0), 2, "real_use"), (None, 6, "use_unknown")] {
        let (mut rig, hosts) = unreserved(used);
        rig.run(24, 3);
        assert_eq!(rig.left_of(&hosts), left, "{used:?}");
        rig.after(1).assert_mentions(&[reason]);
    }
}

#[test]
fn instances_that_the_tasks_cannot_run_on_take_none_of_their_use() {
    // Six instances at 70% are 35% of twelve.
    let (mut rig, hosts) = using(Service::new(task("api", 0, 500)).provider("main", 0, 1), Some(35.0));
    rig.account().hosts::<6>(Group { name: "other".into(), ..tight() }.sizes(6, 6).provider("other"));
    rig.run(12, 3);
    rig.after(1).assert_keeps(hosts[0], "real_use");
    assert_eq!(rig.drains(), 0);
}

#[test]
fn a_small_group_in_a_busy_cluster_is_renewed_one_for_one() {
    let (mut rig, hosts) = using(Service::new(task("api", 0, 500)).provider("main", 0, 1), Some(50.0));
    rig.account().hosts::<20>(Group { name: "other".into(), ..tight() }.sizes(20, 20).provider("other"));
    rig.account().group("main").set_tag("aot_renew", "yes");
    rig.account().group("main").template_version = "2".into();
    rig.world.strategy = Strategy::Spread;
    let sizes = rig.run(20, 4);
    assert!(rig.left_of(&hosts) < 5 && sizes.iter().all(|size| (6..=7).contains(size)), "{sizes:?}");
}

#[test]
fn on_windows_only_the_containers_sizes_are_limits() {
    let reads_use = |container: Container| {
        let mut account = Account::new();
        let hosts: [Id; 3] = account.hosts(Group { host: Host { os: "windows", ..h() }, ..consolidating() });
        let os = Some("WINDOWS_SERVER_2022_CORE");
        account.serve(Service::new(Definition { os, containers: vec![container], ..web() }), &hosts);
        Rig::new(account).after(0).calls_to(Op::GetMetricData) > 0
    };
    let limited = Container { cpu: 512, hard: Some(2000), ..Container::default() };
    assert_eq!([Container { cpu: 0, ..limited.clone() }, limited].map(reads_use), [true, false]);
}

#[test]
fn a_peak_counts_as_the_amount_that_it_was_on_a_larger_fleet() {
    for by_samples in [true, false] {
        let (mut rig, hosts) = unreserved(Some(10.0));
        let (then, lately) = [600, 1].map(|minutes| rig.account().now - SignedDuration::from_mins(minutes)).into();
        let series = |name, samples: Vec<_>| Series::new("AWS/ECS", name, &[("ClusterName", PROD)], samples);
        // Ten hours ago, a fleet of three times the size was at 25%.
        let history = &mut rig.account().history.split_off(0);
        history[0].samples.retain(|(at, _)| *at != then);
        history.push(series("CPUUtilization", vec![(then, 25.0); if by_samples { 3 } else { 1 }]));
        history.extend((!by_samples).then(|| series("MemoryReservation", vec![(then, 2.0), (lately, 6.0)])));
        rig.account().history.append(history);
        rig.run(8, 5);
        assert_eq!(rig.left_of(&hosts), 6, "{by_samples}");
    }
}

#[test]
fn use_is_not_read_where_tasks_cannot_exceed_their_reservations() {
    let (mut rig, _) = one_on_each::<3>(consolidating(), Service::new(web()));
    assert_eq!(rig.after(0).calls_to(Op::GetMetricData), 0);
}

fn healthy(rig: &Rig) -> usize {
    let account = rig.account();
    account.clusters[PROD]
        .tasks
        .values()
        .filter(|task| task.is_wanted() && rig.world.is_healthy(&account, task))
        .count()
}

#[test]
fn a_service_that_stops_first_keeps_a_task_that_has_proved_itself() {
    for health_check in [false, true] {
        let mut account = Account::new();
        let [first, second, kept] = account.hosts(consolidating());
        account.serve(Service::new(Definition { health_check, ..web() }).percents(0, 100), &[first, second]);
        account.run(task("job", 128, 3000), kept);
        account.advance(SignedDuration::from_hours(1));
        let mut rig = Rig::new(account);
        // Without a health check, only the ten minutes can tell.
        rig.world.warm_up = if health_check { 840 } else { 360 };
        for _ in 0..35 {
            let terminations = rig.terminations();
            rig.after(2);
            assert!(healthy(&rig) >= 2 + usize::from(rig.terminations() > terminations), "the job counts as one");
        }
        assert_eq!(rig.left_of(&[first, second]), 0);
    }
}

#[test]
fn a_task_that_is_young_for_any_cause_does_not_count_as_elsewhere() {
    let (mut rig, [first, second]) = one_on_each(consolidating(), Service::new(web()).percents(0, 100));
    rig.set_attribute(second, "aot_keep", "yes");
    rig.run(4, 5);
    let now = rig.account().now;
    let other = rig.account().clusters[PROD].tasks_on(second).next().unwrap().id;
    rig.account().task(other).created_at = now;
    rig.after(6).assert_keeps(first, "unproved");
    rig.after(5);
    assert_eq!(rig.drains(), 1);
}

#[test]
fn only_a_daemon_behind_a_load_balancer_is_waited_for() {
    for (load_balanced, status) in [(true, "DRAINING"), (false, "GONE")] {
        let (mut rig, [_, idle]) = rig(tight(), 1, 0);
        rig.account().serve(Service { load_balanced, ..Service::daemon(task("proxy", 0, 0)) }, &[]);
        rig.world.exit = 300..=300;
        rig.idle();
        rig.run(4, 1);
        assert_eq!(rig.status(idle), status);
        rig.run(5, 1);
        assert_eq!((rig.left_of(&[idle]), rig.drains()), (0, 1));
    }
}

#[test]
fn the_on_demand_base_stays() {
    let group = Group { on_demand_base: Some(1), overrides: vec![("m5.large", None)], ..tight() };
    let mut account = Account::new();
    let [base, busy, idle] = account.hosts(group);
    account.serve(Service::new(web()), &[busy]);
    let mut rig = Rig::new(account);
    rig.run(3, 11);
    rig.after(1).assert_keeps(base, "on_demand_base");
    assert_eq!([base, idle].map(|host| rig.left_of(&[host])), [1, 0]);
}

#[test]
fn a_service_with_one_stable_task_set_is_moved() {
    let (mut rig, hosts) =
        one_on_each::<2>(consolidating(), Service { controller: "CODE_DEPLOY", ..Service::new(web()) });
    rig.run(12, 3);
    assert_eq!(rig.left_of(&hosts), 1);
}

#[test]
fn a_drain_waits_for_a_long_deregistration_and_for_a_long_grace_period() {
    for (exit, warm_up, grace_seconds) in [(1800, 0, 0), (0, 1200, 1500)] {
        let (mut rig, hosts) = one_on_each::<2>(consolidating(), Service { grace_seconds, ..Service::new(web()) });
        (rig.world.exit, rig.world.warm_up) = (exit..=exit, warm_up);
        rig.run(23, 3);
        assert_eq!((rig.left_of(&hosts), rig.drains()), (1, 1), "{exit}");
    }
}

#[test]
fn a_replacement_that_starts_only_after_a_long_deregistration_gets_its_time_to_prove_itself() {
    let (mut rig, hosts) = one_on_each::<2>(consolidating(), Service::new(web()).percents(50, 100));
    rig.world.exit = 1800..=1800;
    while rig.drains() == 0 {
        rig.after(3);
    }
    for _ in 0..20 {
        rig.wait(3);
        // Until the old task has exited, its replacement is always new.
        let mut account = rig.account();
        let now = account.now;
        let tasks = &mut account.cluster(PROD).tasks;
        if tasks.values().any(|task| !task.is_wanted() && task.last_status != "STOPPED") {
            tasks.values_mut().next_back().into_iter().for_each(|task| task.created_at = now);
        }
        drop(account);
        rig.pass().answer();
    }
    assert_eq!((rig.left_of(&hosts), rig.drains()), (1, 1));
}

#[test]
fn instances_that_are_slow_to_join_are_not_taken_for_broken() {
    let (mut rig, [_]) = rig(repairing(), 1, 8);
    rig.world.boot = 1080..=1080;
    rig.run(20, 1);
    assert_eq!((rig.running("web"), rig.terminations(), rig.resizes()), (8, 0, vec![2]));
}

#[test]
fn no_task_is_moved_by_choice_while_a_zone_is_down() {
    let (mut rig, hosts) = one_on_each::<6>(consolidating().zones("abc"), Service::new(task("api", 128, 256)));
    [hosts[2], hosts[5]].into_iter().for_each(|host| kill_agent(&mut rig, host));
    rig.account().group("main").suspended.push("AZRebalance");
    rig.run(20, 10);
    rig.after(1).assert_mentions(&["2 of 6 instances are broken and they share the zone us-east-1c"]);
    assert_eq!(rig.drains(), 0);
}

#[test]
fn repair_goes_on_once_a_new_instance_has_been_sound_for_an_hour_or_after_three() {
    for (headroom, minutes) in [("2", 70), ("0", 180)] {
        let (mut rig, hosts) = rig::<4>(repairing().tag("aot_headroom", headroom), 4, 16);
        hosts[..2].iter().for_each(|&host| kill_agent(&mut rig, host));
        rig.run(minutes / 10 - 1, 10);
        assert_eq!(rig.drains(), 0);
        rig.run(14, 4);
        assert_eq!((rig.left_of(&hosts[..2]), rig.running("web")), (0, 16), "{headroom}");
    }
}

#[test]
fn a_group_at_plan_causes_no_write_in_another() {
    let mut account = Account::new();
    let [dead] = account.hosts(Group { name: "planned".into(), ..repairing() }.tag("aot_scaling", "plan"));
    let [full] = account.hosts(tight());
    account.serve(Service::new(web()), &[[dead; 4], [full; 4]].concat());
    let mut rig = Rig::new(account);
    kill_agent(&mut rig, dead);
    rig.run(6, 10);
    assert_eq!((rig.resizes(), rig.drains()), (vec![], 0));
}

#[test]
fn a_repair_that_is_only_planned_does_not_take_the_turn_of_a_real_one() {
    let mut account = Account::new();
    let [planned] = account.hosts(Group { name: "planned".into(), ..repairing() }.tag("aot_scaling", "plan"));
    let [broken, sound] = account.hosts(repairing());
    // There is room for the one task of `planned`, and not for the four of `broken`.
    account.serve(Service::new(web()), &[broken, broken, broken, broken, sound, sound, sound, planned]);
    [planned, broken].into_iter().for_each(|host| account.instance(host).impaired = true);
    let mut rig = Rig::new(account);
    rig.run(16, 4);
    assert_eq!((rig.status(broken), rig.status(planned), rig.resizes()), ("GONE", "ACTIVE", vec![3]));
}

#[test]
fn a_repair_that_is_only_planned_makes_no_renewal_buy() {
    let mut account = Account::new();
    let [planned] = account.hosts(Group { name: "planned".into(), ..repairing() }.tag("aot_scaling", "plan"));
    let [old] = account.hosts(tight().tag("aot_renew", "yes"));
    account.serve(Service::new(web()), &[old, planned].repeat(4));
    account.instance(planned).impaired = true;
    account.group("main").template_version = "2".into();
    account.add_host("main");
    let mut rig = Rig::new(account);
    rig.after(0);
    assert_eq!((rig.status(old), rig.resizes()), ("DRAINING", vec![]));
}

#[test]
fn local_data_holds_every_reason_that_moves_tasks() {
    for tag in ["aot_repair", "aot_renew"] {
        let (mut rig, [host, _]) =
            one_on_each(tight().tag(tag, "yes"), Service::new(web().mounts(Volume::HostPath("/data"))));
        rig.account().instance(host).impaired = tag == "aot_repair";
        rig.account().group("main").template_version = "2".into();
        rig.run(5, 10);
        rig.after(1).assert_keeps(host, "local_data");
        assert_eq!((rig.drains(), rig.resizes()), (0, vec![]));
    }
}

#[test]
fn a_task_with_local_data_that_slips_in_takes_the_drain_back() {
    let (mut rig, hosts) = one_on_each::<2>(consolidating(), Service::new(web()));
    rig.account().serve(Service::new(task("db", 128, 256).mounts(Volume::HostPath("/data"))).wants(1), &[hosts[1]]);
    rig.world.strategy = Strategy::Spread;
    rig.aws.before(at_drain(), move |account| _ = account.start_for("db", Some(hosts[0])));
    let said = (0..6).map(|_| rig.after(5).text()).filter(|text| text.contains("reactivated: db keeps data on it"));
    assert_eq!(said.count(), 1);
}

#[test]
fn no_drain_starts_outside_its_window_and_one_that_has_begun_finishes() {
    // The account's time starts at 12:00.
    let (mut rig, hosts) =
        one_on_each::<3>(tight().tag("aot_schedule", "13:00-13:04 consolidate=yes"), Service::new(web()));
    rig.world.warm_up = 600;
    rig.run(10, 5);
    rig.after(5).assert_keeps(hosts[0], "outside_window");
    assert_eq!(rig.drains(), 0);
    rig.run(12, 5);
    assert_eq!((rig.drains(), rig.left_of(&hosts)), (1, 2));
}
