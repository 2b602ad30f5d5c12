//! Retries, pacing, and clusters too large for one pass.

use std::time::Duration;

use super::*;

/// A cluster of seven that also has a host in no group and one in a warm pool, so that it takes every read call.
fn needs_every_call() -> Lambda {
    let mut account = clusters_of_seven(&[PROD]);
    account.lone_host(PROD, h());
    let warm = account.add_host("prod-hosts");
    account.move_to_warm_pool(warm);
    Lambda::new(account)
}

fn assert_each_call_survives(fault: Fault) {
    let mut ops: Vec<_> = needs_every_call().pass().calls.iter().map(|call| call.op).collect();
    ops.sort();
    ops.dedup();
    assert!(CLUSTER_READS.iter().chain(&[Op::DescribeAutoScalingGroups, Op::PutMetricData]).all(|op| ops.contains(op)));
    let mut lambda = needs_every_call();
    ops.iter().for_each(|&op| lambda.aws.fail(When::call(op).times(2), fault.clone()));
    let outcome = lambda.pass();
    outcome.answer();
    assert_eq!((outcome.count(), outcome.failed_clusters()), (11, 0));
    assert!(ops.iter().all(|&op| outcome.calls_to(op) > 2));
}

#[test]
fn throttling_is_retried_on_every_call() {
    assert_each_call_survives(Refusal::Throttled.into());
}

#[test]
fn a_server_error_is_retried_on_every_call() {
    assert_each_call_survives(Refusal::ServerError.into());
}

#[test]
fn a_dropped_connection_is_retried_on_every_call() {
    assert_each_call_survives(Fault::Drop);
}

#[test]
fn an_answer_that_breaks_off_is_retried() {
    let mut lambda = needs_every_call();
    for op in CLUSTER_READS.into_iter().chain([Op::DescribeAutoScalingGroups, Op::DescribeTaskDefinition]) {
        lambda.aws.fail(When::call(op).once(), Fault::CutAnswer);
    }
    assert_eq!(lambda.pass().count(), 11);
}

#[test]
fn an_attempt_that_hangs_is_given_up_and_made_again() {
    let mut lambda = two_clusters();
    lambda.timeout = Duration::from_secs(14);
    lambda.aws.fail(When::call(Op::DescribeContainerInstances).on(PROD).once(), Fault::Hang);
    let outcome = lambda.pass();
    assert_eq!((outcome.count(), outcome.failed_clusters()), (7, 0));
}

#[test]
fn endless_throttling_backs_off_and_ends_inside_the_deadline() {
    let mut lambda = two_clusters();
    lambda.timeout = Duration::from_secs(8);
    lambda.aws.fail(When::call(Op::ListTasks).on(PROD), Refusal::Throttled);
    let outcome = lambda.pass();
    assert_only_prod_failed(&outcome, &[PROD, "ListTasks", "Throttling"]);
    let attempts = outcome.calls.iter().filter(|call| call.refused.is_some()).count();
    assert!((2..=15).contains(&attempts), "{attempts} attempts");
}

#[test]
fn however_much_there_is_to_read_the_default_pace_stays_within_our_share() {
    let mut account = Account::new();
    account.paging = Paging::Full;
    for name in (0..200).map(|n| format!("cluster-{n}")) {
        let [] = account.hosts(Group::new(&name, h()).in_cluster(&name));
    }
    let mut lambda = Lambda::with(account, &[("ECS_CALLS_PER_SECOND", "")]);
    lambda.timeout = Duration::from_secs(7);
    lambda.aws.limit_rates();
    let outcome = lambda.pass();
    // It wants 400 calls, and may make a burst of 75 and then 15 a second.
    let calls = outcome.calls.iter().filter(|call| call.op.bucket() == Some(Bucket::TasksAndInstances)).count();
    assert!((1..=75 + 15 * 7).contains(&calls), "{calls} calls");
    assert!(outcome.calls.iter().all(|call| call.refused.is_none()));
    assert!((1..200).contains(&outcome.failed_clusters()), "what was read in time is published");
}

/// `PROD` with `tasks` tiny tasks on one vast host, which has room for 50 more.
fn add_huge_cluster(account: &mut Account, tasks: u32) {
    account.paging = Paging::Full;
    let [host] = account.hosts(Group::new("huge", Host::new(tasks + 50, 1_000_000)));
    account.serve(Service::new(task("tiny", 1, 4)), &vec![host; tasks as usize]);
}

#[test]
fn a_huge_cluster_does_not_starve_a_small_one() {
    let mut account = clusters_of_seven(&["stage"]);
    add_huge_cluster(&mut account, 5000);
    // A burst of 10 and 2 a second allow under 30 calls. The huge cluster needs 102.
    let mut lambda = Lambda::with(account, &[("ECS_CALLS_PER_SECOND", "2")]);
    lambda.timeout = Duration::from_secs(10);
    assert_only_prod_failed(&lambda.pass(), &[PROD, "deadline"]);
}

#[test]
fn a_cluster_too_large_for_one_pass_gets_its_count_from_what_earlier_passes_kept() {
    let mut account = Account::new();
    add_huge_cluster(&mut account, 1000);
    let mut lambda = Lambda::new(account);
    lambda.timeout = Duration::from_secs(7);
    lambda.aws.fail(When::call(Op::DescribeTasks).after(6), Fault::Hang);
    let first = lambda.pass();
    assert_eq!((first.count_of(PROD), first.failed_clusters()), (None, 1));

    lambda.aws.heal();
    lambda.timeout = Duration::from_secs(120);
    let second = lambda.pass();
    assert_eq!((second.count(), second.items_in(Op::DescribeTasks)), (50, 400));
}
