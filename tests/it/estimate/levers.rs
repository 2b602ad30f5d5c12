//! What each lever finds.

use super::*;

/// Eight hosts of 2048/8000, full by CPU with services that use little of their memory.
fn hungry_for_cpu() -> Account {
    let mut account = Account::at(Timestamp::now());
    let hosts: [Id; 8] = account.hosts(main_group().untagged());
    for name in ["web", "api"] {
        account.serve(Service::new(Definition::new(name, 1024, 1024)), &hosts);
        publish(&mut account, "LiveTaskCount", Some(name), |_| Some(8.0));
    }
    account.products = vec![product("m5.large", 2, 8, 0.096)];
    account
}

/// The same, where they use a fifth of that CPU.
fn reserving_too_much() -> Account {
    let mut account = hungry_for_cpu();
    for name in ["web", "api"] {
        publish(&mut account, "CPUUtilization", Some(name), |_| Some(20.0));
        publish(&mut account, "MemoryUtilization", Some(name), |_| Some(80.0));
    }
    account
}

fn saved(answer: &Value, name: &str) -> f64 {
    number(&lever(answer, name)["money_saved_a_month"])
}

#[test]
fn an_idle_cluster_that_min_size_holds_up_is_told_to_lower_it() {
    let mut account = Account::at(Timestamp::now());
    account.hosts::<4>(main_group().untagged().sizes(4, 4));
    let answer = estimate_with(account, &["--days", "2", "--price", "0.5"]);
    assert_eq!((saved(&answer, "scaling"), saved(&answer, "min_size")), (0.0, 4.0 * 365.0), "{answer}");
    assert_eq!(lever(&answer, "min_size")["change"], "Lower MinSize of main from 4 to 0.");
}

#[test]
fn min_size_is_lowered_as_far_as_the_later_levers_need() {
    let left_at = |min: u32| {
        let mut account = reserving_too_much();
        account.group("main").min = min;
        let answer = estimate(account);
        (number(&answer["total"]["money_saved_a_month"]), lever(&answer, "min_size")["change"].to_string())
    };
    let (unheld, change) = left_at(0);
    assert!(unheld > 0.0 && change.contains("None"), "{change}");
    for min in [7, 8] {
        let (total, change) = left_at(min);
        assert!(
            total == unheld && change.contains(&format!("of main from {min} to 3.")),
            "{total}, {unheld}: {change}"
        );
    }
}

#[test]
fn a_cluster_that_would_cost_more_is_left_as_it_is() {
    let (aws, folder) = (StandIn::start(hungry_for_cpu()), tempfile::tempdir().unwrap());
    let report = folder.path().join("report.html");
    let output = aws.command().args(["estimate", "--days", "2", "--json", "--report"]).arg(&report).output().unwrap();
    let answer: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(saved(&answer["clusters"][0], "scaling") < 0.0 && answer["money_saved_a_month"] == 0.0, "{answer}");
    let page = std::fs::read_to_string(report).unwrap();
    assert!(page.contains("leave it as it is") && !page.contains("To begin") && !page.contains("save -"), "{page}");
}

#[test]
fn mixed_sizes_count_by_their_sizes_with_one_price_or_none() {
    let figures = |options: &[&str]| {
        let mut account = usual();
        account.hosts::<1>(Group::new("large", Host::new(8192, 32_000)).untagged().sizes(1, 1));
        account.group("main").max = 4;
        estimate_with(account, &[&["--days", "2"], options].concat())["figures"].clone()
    };
    let (hours, money) = (figures(&[]), figures(&["--price", "2"]));
    assert_eq!(
        (&hours["actual"]["hours_a_month"], &money["actual"]["money_a_month"]),
        (&json!(3650.0), &json!(7300.0))
    );
    // The four small instances go, and they are half of the capacity.
    assert_eq!([&hours, &money].map(|figures| number(&figures["saved_percent"]).round()), [50.0; 2], "{hours}");
    assert_eq!(number(&hours["hours_saved_a_month"]), 1825.0);
}

#[test]
fn other_types_suit_the_tasks_and_are_neither_burstable_nor_older_and_the_levers_add_up() {
    let mut account = hungry_for_cpu();
    account.products.extend([
        product("c5a.large", 2, 4, 0.077),
        product("c6a.large", 2, 4, 0.0765),
        product("c7g.large", 2, 4, 0.06),
        product("t3.large", 2, 8, 0.01),
        product("c7i-flex.large", 2, 4, 0.01),
        product("c4.large", 2, 4, 0.01),
        // No task fits beside its operating system.
        product("c6a.medium", 1, 1, 0.001),
    ]);
    let answer = estimate(account);
    assert_eq!(
        lever(&answer, "instance_type")["change"],
        "Run main on c6a.large (with c5a.large to fall back on).",
        "{answer}"
    );
    assert_eq!(lever(&answer, "graviton")["change"], "Build the images for arm64, and run main on c7g.large.");
    let hours = number(&answer["figures"]["replayed"]["hours_a_month"]);
    assert!((saved(&answer, "instance_type") - hours * (0.096 - 0.0765)).abs() < 2.0, "{answer}");
    let names = ["scaling", "min_size", "binpack", "right_size", "instance_type", "graviton"];
    assert_eq!(answer["total"]["money_saved_a_month"], names.iter().map(|name| saved(&answer, name)).sum::<f64>());
}

#[test]
fn a_type_without_the_interfaces_is_not_offered() {
    let mut account = Account::at(Timestamp::now());
    let hosts: [Id; 8] = account.hosts(main_group().untagged());
    account.serve(Service::new(Definition::new("web", 256, 512).network(Network::Awsvpc)), &hosts.repeat(2));
    publish(&mut account, "LiveTaskCount", Some("web"), |_| Some(16.0));
    // By CPU and memory, one of these would hold all sixteen tasks. By interfaces it holds three.
    account.products = vec![product("m5.large", 2, 8, 0.096), product("c6a.2xlarge", 8, 16, 0.306)];
    let answer = estimate(account);
    assert_eq!(saved(&answer, "instance_type"), 0.0, "{answer}");
}

#[test]
fn reservations_shrink_to_the_peak_but_not_where_a_service_scales_on_its_use() {
    let mut account = reserving_too_much();
    account.scalable_targets.insert(format!("service/{PROD}/api"));
    let answer = estimate(account);
    let lever = lever(&answer, "right_size");
    assert_eq!(lever["change"], "Lower the reservations (CPU/memory) of web from 1024/1024 to 256/1024.", "{answer}");
    assert!(
        number(&lever["saved_percent"]) > 20.0
            && lever["services"][0]["money_saved_a_month"] == lever["money_saved_a_month"]
    );
    assert!(answer["assumptions"].to_string().contains("only scale out: api"), "{answer}");
}

#[test]
fn packing_frees_the_instances_that_spread_tasks_hold() {
    let mut account = Account::at(Timestamp::now());
    let hosts: [Id; 8] = account.hosts(main_group().untagged());
    let spread =
        |name| Service { placement: vec![("spread", "instanceId")], ..Service::new(Definition::new(name, 512, 1500)) };
    for name in ["web", "api"] {
        account.serve(spread(name).percents(100, 100), &hosts[..2]);
    }
    // Each takes over from the other while both are at their peak, and nothing may be moved.
    publish(&mut account, "LiveTaskCount", Some("web"), |minute| {
        Some(if minute.rem_euclid(480) < 40 { 28.0 } else { 2.0 })
    });
    publish(&mut account, "LiveTaskCount", Some("api"), |minute| {
        Some(if (minute - 20).rem_euclid(480) < 400 { 6.0 } else { 1.0 })
    });
    let answer = estimate_with(account, &["--days", "2", "--price", "1"]);
    assert!(saved(&answer, "binpack") > 0.0, "{answer}");
    assert!(lever(&answer, "binpack")["change"].as_str().unwrap().ends_with("and then binpack on cpu."));
}
