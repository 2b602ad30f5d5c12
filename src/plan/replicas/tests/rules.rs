use super::*;

#[test]
fn it_grows_to_the_need_in_one_step_and_no_further_than_the_limit() {
    Case::of(4).ran(5, 4, 90.0).gives(6, &[]);
    Case::of(4).ran(5, 4, 91.0).gives(7, &[]);
    Case::of(4).ran(5, 4, 90.0).tag("aot_replicas", "2-5").gives(5, &["capped"]);
    Case::of(5).ran(5, 5, 90.0).tag("aot_replicas", "2-5").gives(5, &["capped"]);
}

#[test]
fn growth_takes_two_minutes_above_the_target_by_more_than_a_tenth() {
    Case::of(10).ran(20, 10, 66.0).gives(10, &[]);
    Case::of(10).ran(20, 10, 60.0).ran(1, 10, 200.0).gives(10, &[]);
    Case::of(10).ran(20, 10, 60.0).ran(2, 10, 67.0).gives(12, &[]);
}

#[test]
fn it_shrinks_to_the_highest_need_of_a_quarter_of_an_hour_and_by_at_most_half() {
    Case::of(8).ran(20, 8, 15.0).gives(4, &[]);
    Case::of(3).ran(20, 3, 0.0).gives(2, &[]);
    Case::of(8).ran(10, 8, 15.0).ran(1, 8, 45.0).ran(9, 8, 15.0).gives(6, &[]);
    Case::of(8).ran(10, 8, 15.0).ran(1, 8, 60.0).ran(9, 8, 15.0).gives(8, &["not_low_long_enough"]);
    Case::of(8).ran(1, 8, 60.0).ran(15, 8, 15.0).gives(4, &[]);
}

#[test]
fn the_larger_need_wins() {
    let both = |tasks, cpu| Case::of(tasks).ran(20, tasks, cpu).tag("aot_target_memory", "40");
    both(8, 15.0).gives(6, &[]);
    both(8, 90.0).gives(12, &[]);
    both(8, 90.0).each_minute(|minute| minute.memory = Some(80.0)).gives(16, &[]);
}

#[test]
fn missing_or_stale_data_is_not_zero() {
    Case::of(8).gives(8, &["no_data"]);
    Case::of(8).ran(14, 8, 15.0).gives(8, &["not_low_long_enough"]);
    Case::of(8).ran(20, 8, 15.0).with(|case| _ = case.minutes().remove(12)).gives(8, &["not_low_long_enough"]);
    for cpu in [15.0, 90.0] {
        Case::of(8).ran(20, 8, cpu).with(|case| case.0.taken_at = minute(4)).gives(8, &["no_data"]);
    }
    let without_memory =
        |cpu| Case::of(8).ran(20, 8, cpu).tag("aot_target_memory", "75").each_minute(|m| m.memory = None);
    without_memory(15.0).gives(8, &["no_data"]);
    without_memory(90.0).gives(12, &["no_data"]);
}

#[test]
fn the_need_goes_by_the_tasks_that_ran_when_the_data_was_taken() {
    Case::of(6).ran(20, 4, 90.0).gives(6, &["tasks_coming"]);
    Case::of(6).ran(20, 4, 150.0).gives(10, &[]);
    Case::of(4).ran(20, 8, 45.0).gives(4, &[]);
}

#[test]
fn without_a_count_of_tasks_the_samples_and_the_service_bound_it() {
    let sampled = |case: Case, per_minute| case.each_minute(|m| (m.tasks, m.samples) = (None, Some(per_minute)));
    for samples in [1.0, 4.0, 12.0] {
        sampled(Case::of(4).ran(5, 4, 90.0), samples).gives(6, &[]);
    }
    sampled(Case::of(6).ran(5, 4, 90.0), 4.0).gives(6, &["tasks_coming"]);
    sampled(Case::of(8).ran(20, 8, 15.0), 1.0).gives(4, &[]);
    sampled(Case::of(4).ran(20, 8, 45.0), 8.0).gives(4, &[]);
}

#[test]
fn data_from_before_a_step_or_from_starting_tasks_does_not_repeat_it() {
    let grown = |minutes_ago| Case::of(6).stepped(minutes_ago, "from:4 to:6");
    grown(1).ran(5, 4, 90.0).each_minute(|minute| minute.tasks = None).gives(6, &["settling"]);
    grown(12).ran(10, 4, 90.0).ran(6, 6, 130.0).gives(6, &["settling"]);
    grown(12).ran(10, 4, 90.0).ran(7, 6, 130.0).gives(13, &[]);
    Case::of(4).stepped(1, "from:8 to:4").ran(20, 4, 15.0).gives(4, &["not_low_long_enough"]);
}

#[test]
fn a_long_overload_that_starting_tasks_can_explain_is_none() {
    let task = Task { group: "service:web".into(), started_at: Some(minute(-3)), ..Task::default() };
    let with_young = |young| Case::of(4).ran(10, 4, 70.0).with(|case| case.0.tasks = vec![task.clone().into(); young]);
    with_young(0).gives(5, &[]);
    with_young(2).gives(4, &["settling"]);
}

#[test]
fn an_idle_set_holds_memory_so_the_serving_one_is_not_taken_to_use_twice_the_average() {
    let second_set = |case: &mut Case| {
        let service = case.service();
        service.rollouts.push(service.rollouts[0].clone());
        service.running = 8;
    };
    Case::of(4).tag("aot_target_memory", "40").ran(20, 8, 30.0).with(second_set).gives(4, &[]);
    // Nor can it use more CPU than its busiest task.
    Case::of(4).ran(20, 8, 35.0).each_minute(|minute| minute.highest_cpu = Some(60.0)).with(second_set).gives(4, &[]);
}

#[test]
fn tasks_that_keep_being_replaced_do_not_stop_growth() {
    Case::of(6).stepped(40, "from:4 to:6").ran(10, 6, 120.0).ran(1, 5, 120.0).ran(1, 6, 120.0).gives(10, &[]);
}

#[test]
fn a_step_that_did_not_lower_the_use_is_not_followed_by_another() {
    let after = |cpu| Case::of(6).stepped(30, "from:4 to:6 cpu:80").ran(20, 6, cpu);
    after(79.0).gives(6, &["no_effect"]);
    after(70.0).gives(7, &[]);
    after(90.0).gives(9, &[]);
}

#[test]
fn saturated_tasks_cannot_show_a_fall_and_so_go_on_growing() {
    Case::of(7).stepped(30, "from:4 to:7 cpu:100").ran(20, 7, 100.0).gives(12, &[]);
}

#[test]
fn a_raise_by_hand_stands_for_a_quarter_of_an_hour() {
    Case::of(10).ran(20, 4, 30.0).gives(10, &["not_low_long_enough"]);
    Case::of(10).stepped(90, "from:2 to:4").ran(6, 4, 30.0).ran(14, 10, 12.0).gives(10, &["not_low_long_enough"]);
    Case::of(10).ran(5, 4, 30.0).ran(15, 10, 12.0).gives(5, &[]);
}

#[test]
fn tasks_that_we_asked_for_and_never_got_are_given_up_when_the_load_has_gone() {
    Case::of(10).stepped(30, "from:4 to:10 cpu:150").ran(20, 4, 30.0).gives(5, &[]);
}

#[test]
fn a_deployment_stops_shrinking_but_not_growth() {
    let deploying = |case: Case| case.with(|case| case.service().steady = false);
    deploying(Case::of(8).ran(20, 8, 15.0)).gives(8, &["deploying"]);
    deploying(Case::of(30).ran(20, 30, 60.0)).gives(30, &["deploying"]);
    deploying(Case::of(4).ran(20, 8, 90.0)).gives(6, &[]);
}

#[test]
fn a_count_outside_the_limits_is_brought_inside_without_a_flap() {
    Case::of(1).gives(2, &["no_data"]);
    let lowered = Case::of(30).stepped(10, "from:20 to:30").ran(5, 30, 60.0);
    lowered.gives(20, &[]);
    assert!(!lowered.plan().step.unwrap().flap);
}

#[test]
fn a_reversal_within_half_an_hour_is_a_flap() {
    let is_flap = |case: Case| case.plan().step.unwrap().flap;
    assert!(is_flap(Case::of(4).stepped(30, "from:8 to:4").ran(5, 4, 90.0)));
    assert!(is_flap(Case::of(8).stepped(25, "from:4 to:8").ran(20, 8, 15.0)));
    assert!(!is_flap(Case::of(4).stepped(31, "from:8 to:4").ran(5, 4, 90.0)));
    assert!(!is_flap(Case::of(4).stepped(10, "from:2 to:4").ran(5, 4, 90.0)));
}

#[test]
fn for_six_hours_after_a_flap_shrinking_takes_an_hour() {
    let flapped = |ago: i64| Case::of(8).stepped(ago, &format!("from:4 to:8 flapped:{}", minute(-ago).as_second()));
    flapped(100).ran(1, 8, 60.0).ran(59, 8, 15.0).gives(8, &["flapped"]);
    flapped(100).ran(1, 8, 60.0).ran(60, 8, 15.0).gives(4, &[]);
    flapped(360).ran(1, 8, 60.0).ran(15, 8, 15.0).gives(4, &[]);
}

#[test]
fn a_service_that_is_not_ours_to_scale_says_why() {
    let busy = |change: fn(&mut Case)| Case::of(4).ran(5, 4, 90.0).with(change);
    busy(|case| case.service().daemon = true).gives(4, &["daemon"]);
    busy(|case| case.service().external = true).gives(4, &["external_controller"]);
    busy(|case| case.service().rollouts[0].desired = 0).gives(0, &["stopped"]);
    busy(|case| case.1.usage.get_mut("web").unwrap().scaled_elsewhere = true).gives(4, &["scalable_target"]);
    busy(|case| case.1.usage.clear()).gives(4, &["unread"]);
}

#[test]
fn a_bad_tag_says_what_is_allowed() {
    for (key, value, words) in [
        ("aot_replicas", "0-5", "from 1 to 5000, such as 2-20"),
        ("aot_replicas", "9-2", "the least and the most"),
        ("aot_replicas", "4", r#"aot_replicas is "4""#),
        ("aot_replicas", "1-99999999999", "from 1 to 5000"),
        ("aot_target_cpu", "0.6", "a percent from 1 to 10000"),
        ("aot_target_cpu", "NaN", "a percent from 1 to 10000"),
        ("aot_target_cpu", " ", "needs aot_target_cpu or aot_target_memory"),
        ("aot_target_mem", "75", "unknown tag \"aot_target_mem\""),
        ("aot_traget_memory", "75", "the nearest is aot_target_memory"),
        ("AOT_Replicas", "2-5", "the nearest is aot_replicas"),
    ] {
        let case = Case::of(4).ran(5, 4, 90.0).tag(key, value);
        case.gives(4, &["bad_setting"]);
        assert!(case.plan().holds[0].to_string().contains(words), "{}", case.plan().holds[0]);
    }
    Case::of(4).ran(5, 4, 90.0).tag("aot_replicas", " 2 - 20 ").tag("aot_target_cpu", "62.5").gives(6, &[]);
}

#[test]
fn a_target_alone_does_not_opt_in() {
    assert!(plan(&Case::of(4).tag("aot_replicas", "").0, &ScalerReads::default(), true).is_empty());
}

#[test]
fn a_reset_is_undone_as_far_as_a_need_that_outlasted_a_start() {
    let reset = || Case::of(2).stepped(600, "from:8 to:16");
    reset().ran(20, 16, 60.0).gives(16, &[]);
    reset().ran(17, 16, 30.0).ran(3, 16, 60.0).gives(8, &[]);
}

#[test]
fn a_lower_count_that_was_left_to_stand_is_no_reset_when_a_deployment_later_doubles_it() {
    let lowered = Case::of(8).stepped(600, "from:8 to:16").ran(20, 8, 60.0);
    let noted = lowered.plan().basis.state.unwrap();
    Case::of(8).tag(STATE_TAG, &noted).ran(18, 8, 60.0).ran(2, 16, 80.0).gives(8, &["settling"]);
}

#[test]
fn a_target_above_100_does_not_make_every_use_a_saturated_one() {
    let after = |cpu| Case::of(6).tag("aot_target_cpu", "300").stepped(30, &format!("from:4 to:6 cpu:{cpu}"));
    after(400).ran(20, 6, 400.0).gives(6, &["no_effect"]);
    after(500).ran(20, 6, 500.0).gives(10, &[]);
}
