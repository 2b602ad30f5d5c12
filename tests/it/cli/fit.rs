//! `fit`, as a pipeline uses it.

use insta::assert_snapshot;

use super::*;
use crate::harness::{clusters_of_seven, task};

#[test]
fn every_way_to_name_a_task_gives_the_exact_number() {
    let mut account = clusters_of_seven(&["prod"]);
    account.define(task("small", 128, 1000));
    let aws = StandIn::start(account);
    let arn = "arn:aws:ecs:us-east-1:123456789012:task-definition/small:1";
    for name in ["small", "small:1", arn, "128/1000", "0.125 vCPU/1000 MiB"] {
        assert_eq!(finish(command(&aws, "fit prod --json").arg(name), b"").json()["fits"], 14, "{name}");
    }
}

#[test]
fn at_least_exits_1_and_says_what_is_short() {
    assert_eq!(from_file(EXAMPLE, "fit shop worker --at-least 3").code, 0);
    let short = from_file(EXAMPLE, "fit shop worker --at-least 4");
    assert_eq!(short.code, 1);
    assert_snapshot!(short.out);
    let json = from_file(EXAMPLE, "fit shop edge --at-least 2 --json");
    assert_eq!(json.code, 1);
    assert_snapshot!("fit_json", json.out);
}

#[test]
fn no_room_is_no_failure_unless_some_was_asked_for() {
    assert!(from_file(EXAMPLE, "fit shop edge").text().contains("room for 0"));
}

#[test]
fn an_unknown_task_gets_the_nearest_names() {
    live(&StandIn::start(clusters_of_seven(&["prod"])), "fit prod wbe").assert_error(&["wbe", "nearest in use: web"]);
    from_file(EXAMPLE, "fit shop wroker").assert_error(&["nearest in use: worker", "A snapshot has only"]);
    from_file(EXAMPLE, "fit shop web:latest").assert_error(&["is not a task", "512/2048"]);
}
