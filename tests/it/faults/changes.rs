//! An account that changes during a pass or between two, and answers from an ECS newer than the SDK.

use serde_json::json;

use super::*;

/// Two hosts and one `web`: a count of 7.
fn seven() -> (Lambda, [Id; 2]) {
    let mut account = Account::new();
    let hosts = add_cluster_of_seven(&mut account, PROD);
    (Lambda::new(account), hosts)
}

#[test]
fn a_task_that_vanishes_between_list_and_describe_is_no_error() {
    for vanish in [Account::stop, |account: &mut Account, task| _ = account.cluster(PROD).tasks.remove(&task)] {
        let (mut lambda, [_, second]) = seven();
        let doomed = lambda.aws.account().run(task("large", 2048, 8000), second);
        lambda.aws.before(When::call(Op::DescribeTasks).once(), move |account| vanish(account, doomed));
        let outcome = lambda.pass();
        assert!([3, 7].contains(&outcome.count()), "the host was read before or after, not {}", outcome.count());
        assert_eq!((outcome.failed_clusters(), lambda.pass().count()), (0, 7));
    }
}

#[test]
fn a_service_that_vanishes_between_list_and_describe_is_no_error() {
    let (mut lambda, _) = seven();
    lambda.aws.account().serve(Service::new(task("large", 2048, 8000)).wants(1), &[]);
    lambda.aws.before(When::call(Op::DescribeServices).on(PROD), |account| {
        _ = account.cluster(PROD).services.remove("large")
    });
    let outcome = lambda.pass();
    assert_eq!((outcome.count(), outcome.waiting(), outcome.failed_clusters()), (7, 0, 0));
}

#[test]
fn an_instance_that_vanishes_between_list_and_describe_is_no_error_even_with_tasks_on_it() {
    let (mut lambda, [_, second]) = seven();
    lambda.aws.account().run(web(), second);
    let describe = When::call(Op::DescribeContainerInstances);
    lambda.aws.before(describe, move |account| _ = account.cluster(PROD).instances.remove(&second));
    let outcome = lambda.pass();
    assert_eq!((outcome.count(), outcome.failed_clusters()), (3, 0));
}

#[test]
fn a_task_that_ecs_lists_before_it_can_describe_it_is_asked_for_again() {
    let (mut lambda, [_, second]) = seven();
    assert_eq!(lambda.pass().count(), 7);
    let young = lambda.aws.account().run(task("large", 1024, 4000), second);
    let missing = json!({"tasks": [], "failures": [{"arn": hex_id(young), "reason": "MISSING"}]});
    lambda.aws.fail(When::call(Op::DescribeTasks).once(), Fault::edit(move |answer| *answer = missing.clone()));
    assert_eq!(lambda.pass().failed_clusters(), 0);
    assert_eq!(lambda.pass().count(), 2);
}

#[test]
fn fields_that_the_sdk_does_not_know_change_nothing() {
    let (mut lambda, _) = seven();
    for op in CLUSTER_READS.into_iter().chain([Op::DescribeTaskDefinition]) {
        let add_fields = Fault::edit(|answer| {
            let lists = answer.as_object_mut().unwrap().values_mut().filter_map(|value| value.as_array_mut());
            for record in lists.flatten().filter(|record| record.is_object()) {
                record["newInTheFuture"] = json!({"cpu": ["1", {"memory": null}]});
            }
            answer["newInTheFuture"] = json!([{"nextToken": "x"}]);
        });
        lambda.aws.fail(When::call(op), add_fields);
    }
    assert_eq!(lambda.pass().count(), 7);
}

#[test]
fn a_task_in_an_unknown_state_or_of_an_unknown_launch_type_still_gives_its_shape() {
    for change in [|task: &mut Task| task.last_status = "HIBERNATING", |task: &mut Task| task.launch_type = "QUANTUM"] {
        let (mut lambda, [_, second]) = seven();
        let odd = lambda.aws.account().run(task("odd", 1024, 4000), second);
        change(lambda.aws.account().task(odd));
        assert_eq!(lambda.pass().count(), 2);
    }
}

#[test]
fn a_need_that_the_sdk_does_not_know_is_named_and_lowers_the_count() {
    let (definition, service) = (Op::DescribeTaskDefinition, Op::DescribeServices);
    let accelerator = json!([{"type": "Quantum", "value": "1"}]);
    for (op, pointer, key, value) in [
        (definition, "/taskDefinition", "networkMode", json!("Quantum")),
        (definition, "/taskDefinition/containerDefinitions/0", "resourceRequirements", accelerator),
        (service, "/services/0", "placementConstraints", json!([{"type": "Quantum"}])),
    ] {
        let (mut lambda, _) = seven();
        lambda
            .aws
            .fail(When::call(op), Fault::edit(move |answer| answer.pointer_mut(pointer).unwrap()[key] = value.clone()));
        let outcome = lambda.pass();
        assert!(outcome.count() <= 3, "{key}: nothing shows that the second host would do, yet {}", outcome.count());
        outcome.assert_mentions(&["Quantum"]);
    }
}

#[test]
fn a_size_in_an_unknown_form_gives_no_count() {
    let mut lambda = two_clusters();
    lambda.aws.fail(
        When::call(Op::DescribeTasks).on(PROD),
        Fault::edit(|answer| answer["tasks"][0]["memory"] = "plenty".into()),
    );
    assert_only_prod_failed(&lambda.pass(), &[PROD, "DescribeTasks", "size"]);
}

#[test]
fn a_warm_pass_sees_every_change_since_the_last_one() {
    let (mut lambda, [first, second]) = seven();
    let newest = |account: &Account| *account.clusters[PROD].tasks.last_key_value().unwrap().0;
    type Change<'a> = &'a dyn Fn(&mut Account);
    let changes: [(&str, Change, (u32, u32)); 13] = [
        ("nothing", &|_| {}, (7, 0)),
        ("a task queues", &|account| _ = account.queue(task("job", 1024, 4000)), (3, 1)),
        (
            "it is placed",
            &|account| {
                let job = newest(account);
                (account.task(job).instance, account.task(job).last_status) = (Some(second), "RUNNING");
            },
            (2, 0),
        ),
        ("it is told to stop", &|account| account.begin_stop(newest(account)), (7, 0)),
        ("the service wants more", &|account| account.service("web").desired = 3, (7, 2)),
        ("a host drains", &|account| account.instance(first).status = "DRAINING", (4, 3)),
        ("it is back", &|account| account.instance(first).status = "ACTIVE", (7, 2)),
        ("a host goes on standby", &|account| account.member(second).state = "Standby", (3, 2)),
        ("a host joins", &|account| _ = account.add_host("prod-hosts"), (7, 2)),
        ("the service gets a constraint", &|account| account.service("web").distinct = true, (1, 2)),
        (
            "a tag names a family instead",
            &|account| {
                account.group("prod-hosts").set_tag("aot_ignore", "web");
                account.group("prod-hosts").set_tag("aot_tasks", "job");
            },
            (3, 2),
        ),
        ("that family gets a revision", &|account| _ = account.define(task("job", 128, 1000).revision(2)), (14, 2)),
        ("a host disconnects", &|account| account.instance(first).connected = false, (8, 2)),
    ];
    for (what, change, expected) in changes {
        change(&mut lambda.aws.account());
        let warm = lambda.pass();
        assert_eq!((warm.count(), warm.waiting()), expected, "after {what}");
        let cold = Lambda::new(lambda.aws.account().clone()).pass();
        assert_eq!(warm.published, cold.published, "after {what}");
    }
}

#[test]
fn a_warm_pass_describes_only_new_tasks_and_each_definition_once() {
    let mut lambda = two_clusters();
    assert_eq!(lambda.pass().calls_to(Op::DescribeTaskDefinition), 1, "the clusters share `web`");
    let steady = lambda.pass();
    assert_eq!((steady.calls_to(Op::DescribeTasks), steady.calls_to(Op::DescribeTaskDefinition)), (0, 0));
    let host = lambda.aws.account().add_host("prod-hosts");
    lambda.aws.account().run(web(), host);
    let changed = lambda.pass();
    assert_eq!((changed.items_in(Op::DescribeTasks), changed.calls_to(Op::DescribeTaskDefinition)), (1, 0));
}

#[test]
fn what_is_gone_is_forgotten_within_a_dozen_passes() {
    let (mut lambda, _) = seven();
    let whole = lambda.aws.account().clone();
    let mut emptied = whole.clone();
    emptied.cluster(PROD).tasks.clear();
    emptied.cluster(PROD).services.clear();
    let mut untagged = whole.clone();
    untagged.groups.clear();
    lambda.pass();
    for meanwhile in [emptied, untagged] {
        *lambda.aws.account() = meanwhile;
        (0..12).for_each(|_| _ = lambda.pass());
        // Nothing really comes back, but if it does and is read again, it was not kept.
        *lambda.aws.account() = whole.clone();
        let again = lambda.pass();
        assert_eq!((again.calls_to(Op::DescribeTasks), again.calls_to(Op::DescribeTaskDefinition)), (1, 1));
    }
}
