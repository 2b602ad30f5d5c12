//! `ScalingBlocked` is 1 whenever tasks wait for capacity that nothing is getting them.

use jiff::SignedDuration;

use super::rig::*;
use crate::fakes::standin::*;
use crate::harness::main_group;

fn planning() -> Group {
    main_group().tag("aot_scaling", "plan")
}

#[test]
fn a_resize_that_fails_blocks() {
    for refusal in [Refusal::Denied, Refusal::ServerError] {
        let (mut rig, [_, _]) = rig(auto(), 2, 42);
        rig.aws.fail(When::call(Op::SetDesiredCapacity), refusal.clone());
        let outcome = rig.pass();
        assert_eq!((outcome.waiting(), outcome.metric("ScalingBlocked")), (34, 1));
        assert_eq!(outcome.metric("WriteDenied"), u32::from(refusal == Refusal::Denied));
        rig.aws.heal();
        let outcome = rig.after(1);
        assert_eq!((outcome.metric("ScalingBlocked"), outcome.metric("WriteDenied")), (0, 0));
    }
}

#[test]
fn a_failed_purchase_for_renewal_blocks_too() {
    let renewing = Group { protects_new_instances: true, ..auto() }.tag("aot_renew", "yes").zones("a");
    let (mut rig, [_]) = one_on_each(renewing, Service::new(web()));
    rig.run(2, 11);
    assert_eq!((rig.pass().metric("ScalingBlocked"), rig.resizes()), (0, vec![]));
    rig.account().group("main").template_version = "2".into();
    rig.aws.fail(When::call(Op::SetDesiredCapacity), Refusal::ServerError);
    let mut passes = (0..5).map(|_| {
        rig.wait(2);
        rig.pass()
    });
    let outcome = passes.find(|outcome| outcome.writes().contains(&Op::SetDesiredCapacity)).unwrap();
    assert_eq!(outcome.metric("ScalingBlocked"), 1);
}

#[test]
fn a_group_at_plan_is_blocked_only_if_tasks_wait_and_nothing_gets_them_capacity() {
    let blocked = |group: Group, wants, managed_scaling| {
        let (mut rig, [_, _]) = rig(group.provider("ours"), 2, wants);
        rig.account().providers.get_mut("ours").unwrap().managed_scaling = managed_scaling;
        rig.pass().metric("ScalingBlocked")
    };
    let with_policy = Group { policies: vec![("out".into(), true)], ..planning() };
    assert_eq!([blocked(planning(), 12, true), blocked(with_policy, 12, false), blocked(planning(), 8, false)], [0; 3]);
    assert_eq!([blocked(planning(), 12, false), blocked(planning().sizes(0, 2), 12, true)], [1; 2]);
}

#[test]
fn a_function_that_may_not_scale_blocks_and_says_so() {
    let (mut rig, [_, _]) = rig(auto(), 2, 12);
    rig.variables.insert(0, ("ALLOW_SCALING", "false"));
    let outcome = rig.pass();
    assert_eq!((outcome.metric("ScalingBlocked"), outcome.metric("ScalingAllowed")), (1, 0));
}

/// One instance with both its interfaces in use, and a service that wants 20 tasks.
fn short_of_addresses(free: u32) -> Rig {
    let (mut account, [host]) = crate::harness::cluster(auto());
    let service = Service::new(web().network(Network::Awsvpc)).wants(20);
    account.serve(Service { subnet_zones: vec!["us-east-1a"], ..service }, &[host; 2]);
    account.addresses.insert("us-east-1a".into(), Some(2 + free));
    Rig::new(account)
}

#[test]
fn instances_are_bought_only_for_the_tasks_that_have_addresses() {
    // Each instance takes an address too.
    for (free, resizes) in [(0, vec![]), (1, vec![]), (6, vec![3])] {
        let mut rig = short_of_addresses(free);
        let outcome = rig.pass();
        outcome.assert_holds("no_addresses");
        assert_eq!((outcome.metric("ScalingBlocked"), rig.resizes()), (1, resizes), "{free}");
    }
}

#[test]
fn headroom_without_addresses_blocks_and_is_never_bought() {
    let mut rig = short_of_addresses(0);
    rig.account().service("web").desired = 2;
    assert_eq!((rig.settle().metric("ScalingBlocked"), rig.resizes()), (1, vec![]));
}

#[test]
fn room_for_a_deployment_is_kept_in_the_zone_that_has_the_addresses() {
    let mut account = Account::new();
    let group = tight().zones("ab").tag("aot_rollouts", "ready").sizes(0, 10);
    let [a1, busy, a2, idle, a3, spare] = account.hosts(group);
    let service = Service::new(web().network(Network::Awsvpc));
    account.serve(Service { subnet_zones: vec!["us-east-1a", "us-east-1b"], ..service }, &[busy; 2]);
    account.addresses.insert("us-east-1a".into(), Some(1));
    let mut rig = Rig::new(account);
    rig.run(12, 11);
    assert_eq!((rig.left_of(&[a1, a2, a3]), rig.left_of(&[idle, spare]), rig.resizes()), (1, 1, vec![]));
}

/// ECS wants the third task on Spot, which is full. We guess on-demand, which has room.
fn split_otherwise() -> Rig {
    let mut account = Account::new();
    let [on_demand] = account.hosts(tight().provider("on-demand"));
    let [spot] = account.hosts(Group { name: "spot".into(), ..tight().provider("spot") });
    (0..3).for_each(|_| _ = account.run(web(), spot));
    let service = Service::new(web()).named("api").provider("on-demand", 1, 1).provider("spot", 0, 4).wants(3);
    account.serve(service, &[on_demand, spot]);
    let rig = Rig::new(account);
    // The stand-in splits 1:3 as we do, so it goes by another weight than the one that a pass sees.
    for (op, weight) in [(Op::DescribeServices, 3), (Op::PutMetricData, 4)] {
        rig.aws.before(When::call(op), move |account| account.service("api").strategy[1].weight = weight);
    }
    rig
}

#[test]
fn a_task_that_leaves_our_guess_of_its_provider_unused_is_bought_for_on_the_other() {
    let mut rig = split_otherwise();
    assert_eq!((rig.after(1).waiting(), rig.desired("spot")), (1, 1));
    rig.after(5);
    assert_eq!((rig.desired("main"), rig.desired("spot")), (1, 2));
    assert_eq!(rig.after(3).waiting(), 0);
}

#[test]
fn room_on_the_other_provider_is_bought_once_even_if_the_task_never_starts() {
    let mut rig = split_otherwise();
    rig.aws.before(When::call(Op::DescribeAutoScalingGroups), |account| {
        let of_api = account.clusters[PROD].tasks.values().filter(|task| task.group == "service:api");
        let third: Vec<Id> = of_api.skip(2).map(|task| task.id).collect();
        account.cluster(PROD).tasks.retain(|id, _| !third.contains(id));
    });
    rig.run(20, 4);
    assert_eq!((rig.resizes(), rig.terminations(), rig.pass().metric("ScalingBlocked")), (vec![2], 0, 1));
}

#[test]
fn an_old_activity_that_is_still_in_progress_is_not_taken_for_the_latest() {
    let (mut account, [_]) = fleet(planning().tag("aot_headroom", "0"), 1, 8);
    account.launch("main");
    let activity = |minutes_ago, status| Activity {
        started_at: account.now - SignedDuration::from_mins(minutes_ago),
        status,
        description: "Launching a new EC2 instance".into(),
        message: None,
    };
    let activities = vec![activity(600, "MidTerminatingLifecycleAction"), activity(1, "Successful")];
    (account.group("main").desired, account.group("main").activities) = (2, activities);
    let outcome = Rig::new(account).pass();
    assert_eq!(outcome.answer()["clusters"][0]["scaling"]["groups"][0]["coming"], 1);
}
