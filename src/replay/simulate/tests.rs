use proptest::prelude::*;

use super::world::Change;
use super::*;

const HOST: Resources = Resources { cpu: 2048, memory: 8000, gpus: 0 };
const WEB: Resources = Resources { cpu: 512, memory: 2000, gpus: 0 };
const HALF: Resources = Resources { cpu: 1024, memory: 4000, gpus: 0 };
const HOUR: u32 = 3600;

fn setup(placement: Placement) -> Setup {
    Setup::new(HOST, placement)
}

/// From rows of how many, their start, their duration and their size.
fn tasks(rows: &[(usize, u32, u32, Resources)]) -> Vec<Task> {
    rows.iter()
        .flat_map(|&(count, start, duration, need)| {
            vec![Task { start, duration, need, family: 0, service: false }; count]
        })
        .collect()
}

fn trace(tasks: Vec<Task>) -> Trace {
    Trace { tasks, families: vec!["web".into()], origin: Origin::Undated(SignedDuration::ZERO), notes: Vec::new() }
}

fn slots(headrooms: &[u32]) -> Vec<Headroom> {
    headrooms.iter().copied().map(Headroom::Slots).collect()
}

fn report(tasks: Vec<Task>, headrooms: &[u32]) -> Report {
    run(trace(tasks), setup(Placement::Binpack), &slots(headrooms), &[100, 90], &|| ()).unwrap()
}

/// Does what it is told at the first pass, and nothing after.
struct Once<F>(F, Vec<Change>);

impl<F: FnMut(&mut World) -> Result<(), String>> Policy for Once<F> {
    fn pass(&mut self, world: &mut World) -> Result<(), String> {
        self.1.extend(world.take_changes().iter().map(|change| change.1));
        if world.now() == 0 { self.0(world) } else { Ok(()) }
    }
}

fn under(policy: &mut dyn Policy, tasks: &[Task], setup: &Setup) -> Result<Record, String> {
    world::replay(&Scene::of_trace(tasks, setup, Timestamp::UNIX_EPOCH), &mut [policy], |_| ())
}

fn with_launches(count: u32, tasks: &[Task], placement: Placement) -> (Record, Vec<Change>) {
    let launch = |world: &mut World| {
        world.launch(0, count);
        Ok(())
    };
    let mut policy = Once(launch, Vec::new());
    (under(&mut policy, tasks, &setup(placement)).unwrap(), policy.1)
}

fn under_provider(target: u32, tasks: &[Task]) -> Record {
    under(&mut CapacityProvider::new(0, target), tasks, &setup(Placement::Binpack)).unwrap()
}

#[test]
fn tasks_of_the_first_instant_are_already_running() {
    let (record, _) = with_launches(0, &tasks(&[(9, 0, HOUR, WEB)]), Placement::Spread);
    assert_eq!(record, Record { waits: vec![], instances: vec![(0, 3.0)], launches: 0, moves: 0, end: HOUR });
}

#[test]
fn an_instance_is_billed_from_launch_and_takes_tasks_once_booted() {
    let (record, _) = with_launches(1, &tasks(&[(1, 0, 200, HOST), (1, 10, 1000, WEB)]), Placement::Binpack);
    assert_eq!(record, Record { waits: vec![140], instances: vec![(0, 2.0)], launches: 1, moves: 0, end: 1150 });
}

#[test]
fn the_oldest_task_that_fits_goes_first() {
    let running = [(1, 0, 1000, HALF), (1, 0, 100, HALF)];
    let waiting = [(1, 10, 5, HOST), (1, 20, 50, HALF), (1, 30, 5, WEB)];
    let (record, _) = with_launches(0, &tasks(&[&running[..], &waiting].concat()), Placement::Binpack);
    assert_eq!(record.waits, [100 - 20, 150 - 30, 1000 - 10]);
}

#[test]
fn binpack_fills_an_instance_and_spread_takes_the_emptiest() {
    let tasks = tasks(&[(1, 0, HOUR, WEB), (1, 200, HOUR, WEB)]);
    assert!(with_launches(1, &tasks, Placement::Binpack).1.contains(&Change::Started(1, 0)));
    assert!(with_launches(1, &tasks, Placement::Spread).1.contains(&Change::Started(1, 1)));
}

#[test]
fn a_policy_cannot_remove_a_busy_instance_or_leave_tasks_waiting_for_ever() {
    let (tasks, setup) = (tasks(&[(1, 0, 10, WEB), (1, 100, 10, WEB)]), setup(Placement::Binpack));
    let error = under(&mut Once(|world: &mut World| world.remove(0), Vec::new()), &tasks, &setup);
    assert!(error.unwrap_err().contains("busy"));

    struct Miser;
    impl Policy for Miser {
        fn pass(&mut self, world: &mut World) -> Result<(), String> {
            if world.now() == 60 { world.remove(0) } else { Ok(()) }
        }
    }
    assert!(under(&mut Miser, &tasks, &setup).unwrap_err().contains("never made room"));
}

fn as_services(tasks: Vec<Task>) -> Vec<Task> {
    tasks.into_iter().map(|task| Task { service: true, ..task }).collect()
}

#[test]
fn a_drain_replaces_a_services_task_once_there_is_room_and_leaves_any_other() {
    let tasks = [as_services(tasks(&[(1, 0, HOUR, HALF)])), tasks(&[(1, 0, HOUR, WEB), (1, 400, 60, WEB)])].concat();
    let drain = |world: &mut World| {
        world.launch(0, 1);
        world.drain(0);
        Ok(())
    };
    let mut policy = Once(drain, Vec::new());
    let record = under(&mut policy, &tasks, &Setup { consolidate: true, ..setup(Placement::Binpack) }).unwrap();
    let after_boot = [
        Change::Joined(1),
        Change::Replacing(0, 1),
        Change::Replaced(0, 0),
        Change::Started(2, 1),
        Change::Stopped(2, 1),
    ];
    assert!(policy.1.ends_with(&after_boot), "{:?}", policy.1);
    assert_eq!((record.moves, record.waits, record.end), (1, vec![], HOUR));
}

#[test]
fn ten_hosts_with_a_small_task_each_become_one_within_four_hours() {
    let (host, small) =
        (Resources { cpu: 8192, memory: 31_400, gpus: 0 }, Resources { cpu: 256, memory: 512, gpus: 0 });
    // The first ten tasks hold a host each, until the small ones have spread over them.
    let large = Resources { cpu: 7000, ..small };
    let tasks = [tasks(&[(10, 0, 30, large)]), as_services(tasks(&[(10, 10, 6 * HOUR, small)]))].concat();
    let with =
        |consolidate| under_planner(2, &tasks, &Setup { consolidate, ..Setup::new(host, Placement::Spread) }, true);
    assert_eq!(with(false).instances.last().unwrap().1, 10.0);
    let Record { instances, moves, waits, .. } = with(true);
    let &(since, hosts) = instances.last().unwrap();
    assert!(hosts == 1.0 && since <= 4 * HOUR && moves <= 25 && waits.is_empty(), "{instances:?}, {moves} moves");
}

#[test]
fn the_provider_buys_the_whole_backlog_and_removes_after_fifteen_low_minutes() {
    let record = under_provider(100, &tasks(&[(4, 0, 2 * HOUR, WEB), (5, 30, 390, WEB)]));
    assert_eq!(record.waits, [180; 5]);
    // Empty from 600 on, which is the first of fifteen points; then under half of the group each minute.
    assert_eq!(record.instances, [(0, 1.0), (60, 3.0), (1440, 2.0), (1500, 1.0)]);
}

#[test]
fn the_provider_waits_out_the_warm_up_before_it_buys_again() {
    let record = under_provider(100, &tasks(&[(1, 0, HOUR, HOST), (1, 30, HOUR, HOST), (1, 90, HOUR, HOST)]));
    assert_eq!(record.instances[..3], [(0, 1.0), (60, 2.0), (360, 3.0)]);
}

#[test]
fn the_provider_starts_two_from_zero_whatever_waits() {
    for count in [1, 30] {
        let record = under_provider(100, &tasks(&[(1, 0, 60, WEB), (count, HOUR, HOUR, WEB)]));
        assert_eq!(record.instances[..3], [(0, 1.0), (900, 0.0), (HOUR, 2.0)]);
    }
}

#[test]
fn the_provider_at_ninety_keeps_a_tenth_of_its_instances_empty() {
    assert_eq!(under_provider(90, &tasks(&[(18, 0, HOUR, HOST)])).instances, [(0, 20.0)]);
}

fn under_planner(headroom: u32, tasks: &[Task], setup: &Setup, may_rest: bool) -> Record {
    with_planner(Headroom::Slots(headroom), tasks, setup, |planner| planner.may_rest = may_rest)
}

fn with_planner(headroom: Headroom, tasks: &[Task], setup: &Setup, adjust: impl Fn(&mut Planner)) -> Record {
    let mut scene = Scene::of_trace(tasks, setup, Timestamp::UNIX_EPOCH);
    scene.pools[0].group.tags.extend(setup.tags(headroom));
    let mut policy = Planner::new(&scene).unwrap();
    adjust(&mut policy);
    world::replay(&scene, &mut [&mut policy], |_| ()).unwrap()
}

#[test]
fn the_planner_keeps_room_ahead_of_time_and_gives_back_what_has_idled() {
    let tasks = tasks(&[(8, 0, 3 * HOUR, WEB), (4, 1000, 990, WEB)]);
    let with = |headroom| under_planner(headroom, &tasks, &setup(Placement::Binpack), true);
    assert_eq!((with(2).waits, with(2).instances), (vec![], vec![(0, 3.0), (1020, 4.0), (2040, 3.0)]));
    // Idle from 2160, when the tasks that waited end, for ten minutes.
    assert_eq!((with(0).waits, with(0).instances), (vec![170; 4], vec![(0, 2.0), (1020, 3.0), (2760, 2.0)]));
}

#[test]
fn the_planner_remembers_its_instance_at_zero_and_obeys_the_other_tags() {
    let tasks = tasks(&[(1, 0, 60, WEB), (12, HOUR, 60, WEB)]);
    let with = |setup| under_planner(2, &tasks, &setup, true).instances;
    let usual = || setup(Placement::Binpack);
    assert_eq!(with(usual()), [(0, 1.0), (660, 0.0), (HOUR, 4.0)]);
    assert_eq!(with(Setup { idle_minutes: Some(3), ..usual() }), [(0, 1.0), (240, 0.0), (HOUR, 4.0)]);
    assert_eq!(with(Setup { keep_room_for: vec![WEB], ..usual() }), [(0, 1.0), (HOUR, 4.0)]);
    assert_eq!(with(Setup { boot_seconds: HOUR, ..usual() }), [(0, 1.0), (660, 0.0), (HOUR, 4.0)]);
}

#[test]
fn a_mixed_group_launches_spot_above_its_on_demand_base_and_keeps_the_base() {
    let tasks = as_services(tasks(&[(1, 0, 5 * HOUR, WEB), (23, HOUR, HOUR, WEB)]));
    let setup = Setup { consolidate: true, ..setup(Placement::Spread) };
    let mut scene = Scene::of_trace(&tasks, &setup, Timestamp::UNIX_EPOCH);
    let pool = &mut scene.pools[0];
    pool.kinds.push(pool.kinds[0].clone());
    (pool.spot, pool.group.on_demand) = (vec![1], Some(crate::cluster::model::OnDemand { base: 1, percent: 0 }));
    pool.hosts = [0, 1].map(|kind| super::scene::FirstHost { kind, ..Default::default() }).into();
    pool.group.tags.extend(setup.tags(Headroom::Slots(0)));
    let mut fleets = Vec::new();
    let count = |world: &World, kind| world.hosts().values().filter(|host| host.model.kind == kind).count();
    play(&scene, |world| fleets.push([0, 1].map(|kind| count(world, kind)))).unwrap();
    assert!(fleets.iter().all(|[on_demand, _]| *on_demand == 1), "{fleets:?}");
    assert_eq!((fleets.iter().max(), fleets.last()), (Some(&[1, 5]), Some(&[1, 0])));
}

#[test]
fn with_several_zones_the_planner_keeps_an_idle_instance_outside_the_fullest() {
    // Of three instances over two zones, the second is alone in its zone.
    let tasks = tasks(&[(1, 0, HOUR, HOST), (1, 0, 60, HOST), (1, 0, HOUR, HOST)]);
    let with = |zones| under_planner(0, &tasks, &Setup { zones, ..setup(Placement::Binpack) }, true).instances;
    assert_eq!((with(1), with(2)), (vec![(0, 3.0), (660, 2.0)], vec![(0, 3.0)]));
}

#[test]
fn the_planner_buys_for_gpus() {
    let setup = Setup { instance: Resources { gpus: 1, ..HOST }, ..setup(Placement::Binpack) };
    assert_eq!(
        under_planner(2, &tasks(&[(1, 0, 600, Resources { gpus: 1, ..WEB })]), &setup, true).instances,
        [(0, 3.0)]
    );
}

#[test]
fn a_score_holds_the_waits_of_those_that_waited_and_the_cost() {
    let record = Record {
        waits: (1..=200).rev().collect(),
        instances: vec![(0, 2.0), (1800, 5.0)],
        launches: 3,
        moves: 0,
        end: HOUR,
    };
    let score = Score::new(
        Contender::Headroom(Headroom::Slots(2)),
        800,
        record,
        &Setup { price: Some(0.5), ..setup(Placement::Binpack) },
    );
    assert_eq!((score.wait_median_seconds, score.wait_p99_seconds, score.wait_max_seconds), (100, 198, 200));
    assert_eq!(
        (score.waited_percent(), score.instance_hours, score.cost, score.peak_instances),
        (25.0, 3.5, Some(1.75), 5)
    );
}

#[test]
fn the_floors_count_work_and_whole_instances() {
    let report = report(tasks(&[(5, 0, 2 * HOUR, WEB), (1, 4 * HOUR, HOUR, HALF)]), &[0]);
    assert_eq!((report.least_instance_hours, report.least_instance_hours_without_waiting), (3.0, 5.0));
}

#[test]
fn the_recommendation_trades_a_percent_of_hours_for_a_percent_of_tasks() {
    let score = |contender, waited, hours: u32| {
        let record =
            Record { waits: vec![1; waited], instances: vec![(0, hours.into())], launches: 0, moves: 0, end: HOUR };
        Score::new(contender, 100, record, &setup(Placement::Binpack))
    };
    let ours = [(0, 20, 100), (2, 5, 104), (4, 2, 110)]
        .map(|(h, waited, hours)| score(Contender::Headroom(Headroom::Slots(h)), waited, hours));
    let best = &ours[compare::best(&ours).unwrap()];
    let against = |hours| compare::recommendation(best, Some(&score(Contender::CapacityProvider(90), 4, hours)));
    let choice = "Set aot_headroom=2, where 5.0% of tasks wait for 104.0 instance hours.";
    let win = "To wait as little, the capacity-provider model needs a target of 90: 4.0% for 120.0 hours.";
    let loss = "Or use a capacity provider, whose model does better here at 90: 4.0% for 100.0 hours.";
    assert_eq!([against(120), against(100)], [format!("{choice} {win}"), format!("{choice} {loss}")]);
}

#[test]
fn the_model_is_compared_at_the_highest_target_that_waits_as_little() {
    // For the four late tasks to start at once, the model must keep 4 instances beside 16: 16 / 0.84 is over 19.
    let report = report(tasks(&[(16, 0, 2 * HOUR, HOST), (4, HOUR, 600, HOST)]), &[4]);
    let equal = report.equal_waiting.unwrap();
    assert_eq!((report.results[0].tasks_waited, equal.tasks_waited), (0, 0));
    assert_eq!(equal.contender, Contender::CapacityProvider(84));
}

#[test]
fn a_model_that_runs_away_is_marked_and_neither_compared_with_nor_drawn_to_scale() {
    // Under spread each of these small tasks takes an empty instance, which makes the model buy the next.
    let small = Resources { cpu: 64, memory: 250, gpus: 0 };
    let rows: Vec<_> = (0..120).map(|task| (1, task * 600, 20 * HOUR, small)).collect();
    let mut report = run(trace(tasks(&rows)), setup(Placement::Spread), &slots(&[2]), &[100, 90], &|| ()).unwrap();
    assert_eq!(report.results.iter().map(|score| score.runaway).collect::<Vec<_>>(), [false, false, true]);
    assert!(report.results[2].peak_instances > 100 && report.results[0].peak_instances < 10);
    assert!(report.equal_waiting.as_ref().is_none_or(|equal| !equal.runaway));
    assert!(report.recommendation.ends_with("waits more at every target at which it is stable."));
    let axis_reaches_100 = |report: &Report| {
        chart::svg(report, "trace").unwrap().split_once("Waiting against hours").unwrap().0.contains("\n100\n")
    };
    assert!(!axis_reaches_100(&report));
    report.results[2].runaway = false;
    assert!(axis_reaches_100(&report));
}

#[test]
fn a_task_that_no_instance_holds_is_reported_and_left_out() {
    let (huge, gpu) = (Resources { memory: 8001, ..WEB }, Resources { gpus: 1, ..WEB });
    let report = report(tasks(&[(2, 0, 60, huge), (1, 10, 60, gpu), (1, 20, 60, WEB)]), &[0]);
    let kind = |need, tasks| TooLarge { family: "web".into(), need, tasks };
    assert_eq!(report.too_large, [kind(huge, 2), kind(gpu, 1)]);
    assert!(report.results.iter().all(|score| (score.tasks, score.tasks_waited) == (1, 0)));
}

#[test]
fn a_trace_that_no_cluster_could_run_is_refused() {
    let refusal = |rows| run(trace(tasks(&[rows])), setup(Placement::Binpack), &slots(&[0]), &[], &|| ()).unwrap_err();
    assert!(refusal((1, 0, 60, HOST.plus(WEB))).starts_with("no task fits an instance of 2048/8000"));
    assert!(refusal((5001, 0, 60, HOST)).contains("fills 5001 instances"));
    let refusal = run(trace(tasks(&[(2, 0, HOUR, HOST)])), setup(Placement::Binpack), &slots(&[10_000]), &[], &|| ());
    assert!(refusal.unwrap_err().starts_with("with a headroom of 10000 the trace takes 10002 instances"));
}

#[test]
fn progress_reaches_a_hundred_for_each_headroom() {
    let ticks = std::sync::atomic::AtomicU32::new(0);
    let tick = || _ = ticks.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
    run(trace(tasks(&[(1, 0, 4321, WEB)])), setup(Placement::Binpack), &slots(&[0, 2]), &[90], &tick).unwrap();
    assert_eq!(ticks.into_inner(), 200);
}

#[test]
fn a_name_stays_text_in_the_chart() {
    let svg = chart::svg(&report(tasks(&[(1, 0, 1, WEB)]), &[0, 2]), "<script>&\x1b.csv").unwrap();
    assert!(svg.contains("&lt;script&gt;&amp;\\u{1b}.csv") && !svg.contains("<script"), "{svg}");
    assert_eq!(svg.matches("capacity-provider 90 (a model)").count(), 2);
}

/// Four tasks that run throughout, and eight more for half an hour at 09:00 on each day.
fn mornings(days: u32) -> Vec<Task> {
    let batches = (0..days).map(|day| (8, (24 * day + 9) * HOUR + 20, HOUR / 2, WEB));
    tasks(&[(4, 0, (24 * days - 14) * HOUR, WEB)].into_iter().chain(batches).collect::<Vec<_>>())
}

#[test]
fn auto_is_ready_for_a_daily_batch_from_its_third_day_and_keeps_nothing_between() {
    let report =
        run(trace(mornings(3)), setup(Placement::Binpack), &[Headroom::Slots(8), Headroom::Auto], &[], &|| ()).unwrap();
    let [fixed, auto] = &report.results[..] else { panic!() };
    // The first day's cautious two slots are an instance, which holds four. On the second, one batch is no pattern yet.
    assert_eq!((fixed.tasks_waited, auto.tasks_waited), (0, 4 + 8));
    assert_eq!(score::area(&auto.instances, 36 * HOUR, 56 * HOUR), f64::from(20 * HOUR));
    assert!(auto.instance_hours < 0.6 * fixed.instance_hours);
}

#[test]
fn a_schedule_has_its_room_ready_in_the_zone_that_it_is_given() {
    let waited = |hours: &str, origin| {
        let (schedule, timezone) = (Some(format!("Mon {hours} headroom=8")), Some("Asia/Tokyo".into()));
        let setup = Setup { schedule, timezone, ..setup(Placement::Binpack) };
        run(Trace { origin, ..trace(mornings(2)) }, setup, &slots(&[0]), &[], &|| ()).unwrap().results[0].tasks_waited
    };
    let (undated, dated) =
        (Origin::Undated(SignedDuration::ZERO), Origin::Instant("2025-03-03T00:00Z".parse().unwrap()));
    assert_eq!(
        [waited("09:00-09:10", undated), waited("09:00-09:10", dated), waited("18:00-18:10", dated)],
        [8, 16, 8]
    );
}

#[test]
fn surveying_every_five_minutes_takes_about_the_hours_of_surveying_every_minute() {
    // Forty tasks come over ten hours and go over the next ten, in another order.
    let rows: Vec<_> = (0..40).map(|at| (1, at * 900 + 7, 10 * HOUR + (at * 17 % 40) * 900 - at * 900, WEB)).collect();
    let (tasks, setup) = (as_services(tasks(&rows)), Setup { consolidate: true, ..setup(Placement::Spread) });
    let [seldom, always] = [true, false].map(|seldom| {
        let record = with_planner(Headroom::Slots(1), &tasks, &setup, |planner| planner.surveys_seldom = seldom);
        assert!(record.moves > 10);
        score::area(&record.instances, 0, record.end)
    });
    assert!((seldom / always - 1.0).abs() < 0.01, "{seldom} against {always}");
}

fn any_tasks() -> impl Strategy<Value = Vec<Task>> {
    let size = prop::sample::select(vec![
        WEB,
        HALF,
        HOST,
        Resources { cpu: 0, memory: 700, gpus: 0 },
        Resources { cpu: 1500, ..WEB },
    ]);
    prop::collection::vec((1..7usize, 0..6 * HOUR, 1..HOUR, size), 1..20).prop_map(|mut rows| {
        rows.sort_by_key(|row| row.1);
        tasks(&rows)
    })
}

proptest! {
    #![proptest_config(crate::text::seeded(24))]

    #[test]
    fn skipping_the_passes_of_a_cluster_at_rest_changes_nothing(tasks in any_tasks(), headroom in 0..6u32, idle in 0..40u32, zones in 1..4u32) {
        let setup = Setup { idle_minutes: Some(idle), zones, ..setup(Placement::Binpack) };
        prop_assert_eq!(under_planner(headroom, &tasks, &setup, true), under_planner(headroom, &tasks, &setup, false));
    }

    #[test]
    fn nor_does_it_where_room_is_learned_and_tasks_move(tasks in any_tasks(), learns: bool, zones in 1..4u32) {
        let setup = Setup { consolidate: true, zones, ..setup(Placement::Spread) };
        let headroom = if learns { Headroom::Auto } else { Headroom::Slots(1) };
        let play = |may_rest| with_planner(headroom, &as_services(tasks.clone()), &setup, |it| it.may_rest = may_rest);
        prop_assert_eq!(play(true), play(false));
    }

    #[test]
    fn every_policy_repeats_itself_and_stays_above_the_floors(tasks in any_tasks(), spread: bool) {
        let placement = if spread { Placement::Spread } else { Placement::Binpack };
        let play = || run(trace(tasks.clone()), setup(placement), &slots(&[0, 3]), &[100, 90], &|| ()).unwrap();
        let report = play();
        prop_assert_eq!(&report.results, &play().results);
        for score in &report.results {
            prop_assert!(score.instance_hours >= report.least_instance_hours);
            prop_assert!(score.tasks_waited > 0 || score.instance_hours >= report.least_instance_hours_without_waiting);
        }
    }
}
