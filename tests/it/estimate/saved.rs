//! The files that `--save` writes, today's and those of earlier releases.

use super::*;

const VERSION_1: &str = include_str!("../../fixtures/history-v1.json");
const VERSION_2: &str = include_str!("../../fixtures/history-v2.json");

fn from(text: &str, options: &[&str]) -> Output {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    offline_command().args(["estimate", "--from"]).arg(file.path()).args(options).output().unwrap()
}

fn edited(text: &str, edit: impl Fn(&mut Value)) -> String {
    let mut json = serde_json::from_str(text).unwrap();
    edit(&mut json);
    json.to_string()
}

#[test]
fn what_is_saved_gives_the_same_answer_with_no_account() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let live = run(usual(), &["estimate", PROD, "--days", "2", "--save", file.path().to_str().unwrap()]);
    let saved = std::fs::read_to_string(file).unwrap();
    assert!(live.status.success() && from(&saved, &[]).stdout == live.stdout && !saved.contains(SECRET), "{live:?}");
}

#[test]
fn version_1_still_opens_and_the_json_keeps_its_keys() {
    let answer: Value = serde_json::from_slice(&from(VERSION_1, &["--price", "0.192", "--json"]).stdout).unwrap();
    let figures = &answer["figures"];
    let actual =
        json!({"instance_hours": 640.2, "peak_instances": 11, "hours_a_month": 6491.0, "money_a_month": 1246.0});
    assert_eq!(
        (&figures["actual"], &figures["tasks"], &figures["groups"]),
        (&actual, &json!(210), &json!(["general"]))
    );
    assert!(number(&figures["money_saved_a_month"]) > 0.0 && answer["assumptions"].to_string().contains("made up"));
    let keys = "instance placement boot_seconds zones price keep_room_for consolidate idle_minutes schedule timezone \
                start_percent spare_percent replayed hours_saved_a_month waited_percent wait_median_seconds moves tags";
    assert!(keys.split(' ').all(|key| figures.get(key).is_some()), "{figures}");
}

#[test]
fn version_2_opens_whole_and_is_drawn() {
    let folder = tempfile::tempdir().unwrap();
    let chart = folder.path().join("chart.svg");
    let output = from(VERSION_2, &["--json", "--chart", chart.to_str().unwrap()]);
    let answer: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    assert_eq!(answer["figures"]["actual"]["instance_hours"], 192.0);
    assert!(number(&lever(&answer, "instance_type")["saved_percent"]) > 0.0, "{answer}");
    let right_size = lever(&answer, "right_size");
    assert!(right_size["change"].to_string().contains("later levers count on it"), "{answer}");
    assert_eq!((&right_size["saved_percent"], &right_size["services"][0]["to"]["cpu"]), (&json!(0.0), &json!(256)));
    assert!(std::fs::read_to_string(chart).unwrap().contains(">With scaling<"));
}

#[test]
fn a_file_with_no_task_is_answered_and_one_with_millions_is_refused() {
    let with_counts = |count: u32| {
        edited(VERSION_1, |json| {
            json["services"].as_array_mut().unwrap().iter_mut().for_each(|one| one["tasks"] = json!([[0, count]]))
        })
    };
    let idle: Value = serde_json::from_slice(&from(&with_counts(0), &["--json"]).stdout).unwrap();
    assert_eq!(idle["figures"]["saved_percent"], 100.0);
    let huge = from(&with_counts(19_000_000), &[]);
    assert!(huge.status.code() == Some(1) && String::from_utf8_lossy(&huge.stdout).contains("50000"), "{huge:?}");
}

#[test]
fn a_damaged_file_gets_an_error_that_names_the_fix() {
    let with = |pointer: &'static str, value: Value| {
        edited(VERSION_2, |json| *json.pointer_mut(pointer).unwrap() = value.clone())
    };
    for (damaged, cause) in [
        (with("/minutes", json!(9)), "save it again"),
        (with("/version", json!(3)), "upgrade"),
        (with("/from", json!("1970-01-01T00:00:00Z")), "save it again"),
        (with("/fleet/groups/0/pool/hosts/0/kind", json!(7)), "save it again"),
        (with("/fleet/groups/0/pool/group/zones", json!([])), "save it again"),
        (with("/fleet/groups/0/kinds/0/price", json!(-1)), "save it again"),
        (edited(VERSION_1, |json| json["minutes"] = json!(0)), "save it again"),
        (VERSION_2[..50].to_owned(), "not what `estimate --save` writes"),
    ] {
        let output = from(&damaged, &[]);
        assert!(
            output.status.code() == Some(2) && String::from_utf8_lossy(&output.stderr).contains(cause),
            "{output:?}"
        );
    }
}
