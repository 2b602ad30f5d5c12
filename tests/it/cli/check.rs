//! What `check` finds, from what a real pass has published.

use jiff::{SignedDuration, Timestamp};

use super::*;
use crate::fakes::standin::*;
use crate::harness::{main_group, task};

/// Two protected instances of a provider's group, and one task.
fn set_up(mode: &str) -> Account {
    let mut account = Account::at(Timestamp::now());
    let group = Group { protects_new_instances: true, ..main_group().provider("ours").tag("aot_scaling", mode) };
    let [host, _] = account.hosts(group);
    account.serve(Service::new(web()), &[host]);
    account
}

fn manage(account: &mut Account) {
    account.providers.get_mut("ours").unwrap().managed_scaling = true;
    account.group("main").policies.push(("ECSManagedAutoScalingPolicy-1f2e".into(), true));
}

/// Runs a pass, whose metrics can then be read back.
fn pass(aws: &StandIn, variables: &[(&str, &str)]) {
    finish(command(aws, "run").envs(variables.iter().copied()), b"");
    let account = &mut *aws.account();
    for Datum { namespace, name, dimensions, value, at, .. } in std::mem::take(&mut account.published) {
        account.history.push(Series { namespace, name, dimensions, samples: vec![(at.unwrap(), value)] });
    }
}

fn measured(account: Account) -> StandIn {
    let aws = StandIn::start(account);
    pass(&aws, &[("ALLOW_SCALING", "true")]);
    aws
}

/// Its mistakes and its warnings, as "a b | c".
#[track_caller]
fn findings(aws: &StandIn) -> String {
    let writes = aws.account().writes.len();
    aws.account().calls.clear();
    let ran = live(aws, "check prod --json");
    let checked = &ran.json()["clusters"][0];
    let reasons = |key: &str| {
        checked[key].as_array().unwrap().iter().map(|one| one["reason"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(ran.code, i32::from(!reasons("mistakes").is_empty()), "{ran:?}");
    let (policy, account) = (include_str!("../../../examples/iam/read-only.json"), aws.account());
    assert!(account.writes.len() == writes && account.calls.iter().all(|call| policy.contains(&call.op.iam_action())));
    format!("{} | {}", reasons("mistakes"), reasons("warnings")).trim().to_owned()
}

type Change = fn(&mut Account);

#[track_caller]
fn assert_findings(cases: &[(&str, Change, &str)]) {
    for (at, (mode, change, expected)) in cases.iter().enumerate() {
        let mut account = set_up(mode);
        change(&mut account);
        assert_eq!(findings(&measured(account)), *expected, "case {at}, under {mode}");
    }
}

#[test]
fn a_function_must_measure_the_cluster_and_be_allowed_to_scale() {
    let aws = StandIn::start(set_up("auto"));
    assert_eq!(findings(&aws), "no_function |");
    pass(&aws, &[("METRICS", "minimal")]);
    assert_eq!(findings(&aws), "function_unknown |");
    pass(&aws, &[]);
    assert_eq!(findings(&aws), "not_allowed |");
    pass(&aws, &[("ALLOW_SCALING", "true")]);
    assert_eq!(findings(&aws), "|");
    let samples = |account: &mut Account| {
        account.history.iter_mut().for_each(|series| series.samples[0].0 -= SignedDuration::from_hours(1))
    };
    samples(&mut aws.account());
    assert_eq!(findings(&aws), "no_function |");
}

#[test]
fn a_denied_write_is_a_mistake_and_explain_no_longer_says_that_the_group_will_grow() {
    let mut account = set_up("auto");
    account.service("web").desired = 35;
    let aws = StandIn::start(account);
    aws.fail(When::call(Op::SetDesiredCapacity), Refusal::Denied);
    pass(&aws, &[("ALLOW_SCALING", "true")]);
    assert_eq!(findings(&aws), "write_denied |");
    let page = live(&aws, "explain prod").page();
    assert!(
        page.contains("Wrong now\n  - the function's last write was denied") && page.contains("would grow"),
        "{page}"
    );
}

#[test]
fn exactly_one_thing_must_scale_a_group() {
    let policy: Change = |account| account.group("main").policies.push(("cpu".into(), true));
    let scheduled: Change = |account| account.group("main").scheduled = vec![("night", Some(1)), ("floor", None)];
    assert_findings(&[
        ("off", |_| {}, "| no_scaler"),
        ("off", manage, "|"),
        ("plan", |_| {}, "no_scaler |"),
        ("plan", manage, "| still_scaled"),
        ("auto", manage, "two_scalers |"),
        ("out", policy, "two_scalers |"),
        ("auto", scheduled, "two_scalers |"),
        ("in", |_| {}, "no_scaler |"),
        ("in", manage, "|"),
        ("in", policy, "two_scalers |"),
    ]);
}

#[test]
fn under_in_the_other_scaler_may_only_scale_out_and_must_not_buy_removals_back() {
    let mut account = set_up("in");
    (account.group("main").policies, account.group("main").disables_scale_in) = (vec![("cpu".into(), true)], true);
    assert_eq!(findings(&measured(account.clone())), "|");
    manage(&mut account);
    let aws = measured(account);
    assert_eq!(findings(&aws), "two_scalers |");
    aws.account().group("main").policies.remove(0);
    let lower = Fault::edit(|answer| {
        for provider in answer["capacityProviders"].as_array_mut().unwrap() {
            provider["autoScalingGroupProvider"]["managedScaling"]["targetCapacity"] = 80.into();
        }
    });
    aws.fail(When::call(Op::DescribeCapacityProviders), lower);
    assert_eq!(findings(&aws), "low_target |");
    let unprotecting = Fault::edit(|answer| {
        for provider in answer["capacityProviders"].as_array_mut().unwrap() {
            provider["autoScalingGroupProvider"]["managedTerminationProtection"] = "DISABLED".into();
        }
    });
    let aws = measured(aws.account().clone());
    aws.fail(When::call(Op::DescribeCapacityProviders), unprotecting);
    assert_eq!(findings(&aws), "| never_unprotects");
}

#[test]
fn a_groups_own_settings_must_suit_its_tags() {
    fn propagate(account: &mut Account, value: &str) {
        account.group("main").tags.insert("aot_headroom".into(), Tag { value: value.into(), propagate: true });
    }
    fn second(account: &mut Account, group: Group) {
        account.hosts::<1>(Group { name: "spot".into(), ..group.provider("spot") });
    }
    assert_findings(&[
        ("auto", |account| second(account, main_group().untagged()), "untagged_group |"),
        ("auto", |account| second(account, main_group().tag("aot_schedulable", "no")), "|"),
        ("auto", |account| account.group("main").members[1].protected = false, "unprotected |"),
        ("auto", |account| account.group("main").protects_new_instances = false, "unprotected |"),
        ("out", |account| account.group("main").set_tag("aot_consolidate", "yes"), "no_effect |"),
        ("out", |account| account.group("main").set_tag("aot_schedule", "01:00-05:00 renew=yes"), "no_effect |"),
        (
            "auto",
            |account| *account.group("main") = account.group("main").clone().sizes(0, 2).tag("aot_headroom", "9"),
            "max_size |",
        ),
        ("auto", |account| propagate(account, "20%"), "propagated_tag |"),
        ("auto", |account| propagate(account, "2"), "|"),
        ("auto", |account| account.group("main").set_tag("aot_headroom", "many"), "bad_setting |"),
        ("auto", |account| account.group("main").suspended.push("Launch"), "cannot_scale |"),
        ("auto", |account| account.group("main").capacity_rebalance = true, "| stopped_by_protection"),
    ]);
}

#[test]
fn callers_of_run_task_are_warned_unless_the_function_wakes() {
    let mut account = set_up("auto");
    let host = *account.cluster(PROD).instances.keys().next().unwrap();
    account.run(task("report", 128, 256), host);
    let aws = measured(account);
    assert_eq!(findings(&aws), "| run_task_unqueued");
    pass(&aws, &[("ALLOW_SCALING", "true"), ("WAKE_ON_EVENTS", "true")]);
    assert_eq!(findings(&aws), "|");
}

#[test]
fn each_mistake_is_printed_with_the_command_that_mends_it() {
    let mut account = set_up("auto");
    manage(&mut account);
    account.group("main").protects_new_instances = false;
    account.group("main").scheduled = vec![("it's night", Some(1))];
    account.hosts::<0>(Group::new("stray", h()).without_tag("cluster_name"));
    let ran = live(&measured(account), "check");
    assert_eq!(ran.code, 1);
    insta::assert_snapshot!(ran.out);
}

#[test]
fn a_read_that_fails_is_an_error_and_no_verdict() {
    let aws = measured(set_up("auto"));
    for op in [Op::DescribeScheduledActions, Op::GetMetricData, Op::DescribePolicies] {
        aws.fail(When::call(op), Refusal::Denied);
        live(&aws, "check prod").assert_error(&[&op.iam_action()]);
        aws.heal();
    }
}
