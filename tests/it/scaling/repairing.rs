//! `aot_repair`: instances that never joined, lost their agent or fail their health check.

use super::rig::*;
use crate::fakes::standin::*;
use crate::fakes::world::Trouble;

/// Two full hosts, the first with a dead agent.
fn with_dead_host(group: Group) -> (Rig, Id) {
    let (mut rig, [host, _]) = rig(group, 2, 8);
    kill_agent(&mut rig, host);
    (rig, host)
}

/// One full host, and a member that ECS has never heard of, which takes the group to MaxSize.
fn with_stranger(group: Group) -> (Rig, String) {
    let (rig, [_]) = rig(group.sizes(0, 2), 1, 6);
    let ec2_id = rig.account().launch("main");
    rig.account().group("main").desired = 2;
    (rig, ec2_id)
}

#[test]
fn a_dead_host_goes_after_half_an_hour_once_its_services_are_whole_elsewhere() {
    let (mut rig, host) = with_dead_host(repairing());
    rig.world.warm_up = 120;
    rig.run(6, 5);
    assert_eq!((rig.drains(), rig.resizes()), (0, vec![]));
    rig.after(6).assert_keeps(host, "room_first");
    assert_eq!((rig.drains(), rig.resizes()), (0, vec![3]));
    let replaced: u32 = (0..10).map(|_| rig.after(1).group_metric("InstancesReplaced", "main")).sum();
    assert_eq!((rig.status(host), rig.desired("main"), rig.running("web"), replaced), ("GONE", 2, 8, 1));
}

#[test]
fn an_impaired_host_is_replaced_too_but_not_without_the_tag() {
    for (group, status) in [(repairing(), "GONE"), (tight(), "ACTIVE")] {
        let (mut rig, [host, _]) = rig(group, 2, 8);
        rig.account().instance(host).impaired = true;
        rig.run(18, 3);
        assert_eq!((rig.status(host), rig.running("web")), (status, 8));
    }
}

#[test]
fn a_dead_host_stays_while_its_replacements_are_not_healthy() {
    let (mut rig, host) = with_dead_host(repairing());
    rig.wait(1);
    let now = rig.account().now;
    rig.world.sick.insert("web".into(), now);
    rig.run(14, 5);
    assert_eq!((rig.drains(), rig.terminations(), rig.status(host)), (1, 0, "ACTIVE"));
}

#[test]
fn a_dead_host_stays_while_a_service_that_ecs_has_taken_off_it_is_short() {
    let (mut rig, host) = with_dead_host(repairing().sizes(0, 3));
    rig.world.warm_up = 300;
    rig.run(10, 4);
    rig.after(4);
    assert_eq!(rig.status(host), "DRAINING");
    rig.wait(6);
    rig.account().service("web").desired = 9;
    rig.run(2, 1);
    rig.after(1).assert_keeps(host, "not_whole");
    assert_eq!(rig.terminations(), 0);
}

#[test]
fn an_agent_that_comes_back_calls_the_repair_off() {
    let (mut rig, host) = with_dead_host(repairing());
    rig.world.warm_up = 600;
    rig.run(11, 4);
    assert_eq!(rig.status(host), "DRAINING");
    rig.account().instance(host).connected = true;
    rig.after(1).assert_keeps(host, "recovered");
    assert_eq!(rig.status(host), "ACTIVE");
}

#[test]
fn another_agent_that_drops_out_for_a_moment_does_not() {
    let (mut rig, [dead, sound, _]) = rig(repairing(), 3, 12);
    kill_agent(&mut rig, dead);
    rig.world.warm_up = 600;
    rig.run(11, 4);
    assert_eq!(rig.status(dead), "DRAINING");
    rig.account().instance(sound).connected = false;
    rig.pass().answer();
    rig.account().instance(sound).connected = true;
    rig.run(6, 3);
    assert_eq!((rig.status(dead), rig.drains()), ("GONE", 1));
}

#[test]
fn an_impaired_host_keeps_the_only_task_of_a_service_that_would_stop_it_first() {
    for (tasks, status) in [(1, "ACTIVE"), (2, "GONE")] {
        let mut account = Account::new();
        let hosts: [Id; 2] = account.hosts(repairing().sizes(2, 4));
        account.serve(Service::new(web()).percents(0, 100), &hosts[..tasks]);
        account.instance(hosts[0]).impaired = true;
        let mut rig = Rig::new(account);
        rig.run(16, 3);
        assert_eq!((rig.status(hosts[0]), rig.drains()), (status, tasks - 1));
    }
}

#[test]
fn no_room_is_bought_for_a_dead_host_that_a_task_which_ecs_has_given_up_keeps() {
    let (mut rig, host) = with_dead_host(repairing());
    let task = rig.account().run(Definition::new("job", 0, 0), host);
    rig.account().begin_stop(task);
    rig.run(8, 10);
    rig.after(1).assert_keeps(host, "standalone");
    assert_eq!((rig.resizes(), rig.drains()), (vec![], 0));
}

#[test]
fn a_service_that_other_drains_could_not_move_holds_no_repair() {
    let (mut rig, host) = with_dead_host(repairing());
    let setback = format!("v1 stuck:{:x}/{}/4", crc32fast::hash(b"web"), rig.account().now.as_second());
    rig.account().group("main").set_tag("aot_state_setbacks", &setback);
    rig.run(16, 3);
    assert_eq!(rig.status(host), "GONE");
}

#[test]
fn what_holds_removal_holds_repair() {
    let cases: [(Change, &str); 4] = [
        (|account, host| _ = account.run(Definition::new("job", 0, 0), host), "standalone"),
        (|account, host| _ = account.instance(host).host.attributes.insert("aot_keep".into(), None), "kept"),
        (|account, host| account.member(host).protected = true, "protected"),
        (|account, _| account.group("main").refreshes.push("InProgress"), "refreshing"),
    ];
    for (change, reason) in cases {
        let (mut rig, host) = with_dead_host(repairing());
        change(&mut rig.account(), host);
        rig.run(5, 10);
        rig.after(10).assert_keeps(host, reason);
        assert_eq!(rig.status(host), "ACTIVE");
        assert!(reason == "refreshing" || rig.resizes().is_empty(), "no room is bought for one that stays");
    }
}

#[test]
fn many_broken_instances_are_an_outage_and_a_few_go_one_at_a_time() {
    let (mut rig, hosts @ [_, _, _, _]) = rig(repairing(), 4, 16);
    hosts[..2].iter().for_each(|&host| kill_agent(&mut rig, host));
    rig.run(5, 10);
    rig.after(10).assert_keeps(hosts[0], "outage");
    assert_eq!(rig.drains(), 0);

    let (mut rig, hosts) = super::rig::rig::<10>(repairing().sizes(0, 20), 10, 40);
    hosts[..2].iter().for_each(|&host| kill_agent(&mut rig, host));
    rig.world.warm_up = 600;
    for _ in 0..24 {
        rig.after(4);
        assert!(rig.drains() <= rig.terminations() + 1);
    }
    assert_eq!([rig.status(hosts[0]), rig.status(hosts[1])], ["GONE"; 2]);
}

#[test]
fn a_dead_host_at_min_size_is_replaced_without_lowering_it() {
    let (mut rig, [_, host]) = rig(repairing().sizes(2, 5), 1, 0);
    kill_agent(&mut rig, host);
    rig.run(16, 3);
    assert_eq!((rig.status(host), rig.desired("main"), rig.terminations()), ("GONE", 2, 1));
}

#[test]
fn an_instance_that_never_joined_frees_its_place_at_max_size() {
    let (mut rig, _) = with_stranger(repairing());
    rig.run(6, 5);
    assert_eq!((rig.terminations(), rig.running("web")), (0, 4));
    rig.run(4, 5);
    assert_eq!((rig.terminations(), rig.running("web"), rig.desired("main")), (1, 6, 2));
}

#[test]
fn an_instance_at_work_in_another_cluster_stays() {
    let (mut rig, ec2_id) = with_stranger(repairing());
    let record = rig.account().lone_host("other", h());
    rig.account().instance(record).ec2_id = ec2_id;
    let said = (0..11).map(|_| rig.after(5).text()).filter(|text| text.contains("the cluster other lists it"));
    assert_eq!((said.count(), rig.terminations()), (1, 0));
}

#[test]
fn an_instance_that_was_once_seen_in_the_cluster_is_not_taken_for_one_that_never_joined() {
    let (mut rig, [_, host]) = rig(repairing().sizes(2, 2), 1, 0);
    rig.after(0);
    rig.account().cluster(PROD).instances.remove(&host);
    rig.run(6, 10);
    assert_eq!(rig.terminations(), 0);
}

#[test]
fn an_instance_that_never_joined_stays_while_the_clusters_cannot_be_listed() {
    let (mut rig, _) = with_stranger(repairing());
    rig.aws.fail(When::call(Op::ListClusters), Refusal::Denied);
    rig.run(4, 10);
    rig.wait(10);
    assert!(rig.pass().failure().contains("ecs:ListClusters"));
    assert_eq!(rig.terminations(), 0);
}

#[test]
fn a_bad_image_is_replaced_three_times_and_again_once_the_template_changes() {
    let (mut rig, _) = with_stranger(repairing());
    rig.world.trouble.insert("main".into(), Trouble::NeverJoins);
    rig.run(20, 10);
    rig.after(10).assert_mentions(&["repairs_did_not_help"]);
    assert_eq!(rig.terminations(), 3);
    rig.world.trouble.clear();
    rig.account().group("main").template_version = "2".into();
    rig.run(3, 10);
    assert_eq!((rig.terminations(), rig.running("web")), (4, 6));
}

#[test]
fn a_read_that_lags_behind_a_repair_does_not_let_another_instance_go_from_the_same_zone() {
    let mut account = Account::new();
    let [a1, idle, a2, dead] = account.hosts(repairing().zones("ab"));
    account.serve(Service::new(web()), &[a1, a2]);
    let (mut rig, since) = (Rig::new(account.clone()), account.now.as_second());
    kill_agent(&mut rig, dead);
    for (host, why) in [(idle, ""), (dead, " why:down")] {
        rig.account().instance(host).status = "DRAINING";
        rig.set_attribute(host, MARK, &format!("v1 at:{since} idle:{since} empty:true undo:false{why}"));
    }
    rig.wait(1);
    rig.aws.before(When::call(Op::DescribeAutoScalingGroups), move |account| account.member(dead).state = "InService");
    rig.aws.before(When::call(Op::PutMetricData).after(1), move |account| account.member(dead).state = "Terminating");
    rig.pass().assert_keeps(idle, "zone");
    assert_eq!(rig.terminations(), 1);
}
