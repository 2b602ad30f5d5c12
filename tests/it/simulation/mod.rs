//! The real collecting, planning and acting code against random accounts in memory, while things go wrong.
//!
//! - `scenario`: a seed's groups, workload and rates of faults.
//! - `cloud`, `records`: the connection, with crashes, delays, lost messages and stale reads.
//! - `sim`: what else happens in the account, between passes and between any two calls.
//! - `load`: what tasks really use, as CloudWatch shows it.
//! - `managed`: the scaler that we work beside.
//! - `referee`, `settled`: what must hold at every write, and in the end.
//!
//! `SEEDS=17 cargo test --test it -- --ignored soak --nocapture` tells the story of one seed; `SEEDS=0..5000` runs
//! a range.

mod cloud;
mod load;
mod managed;
mod records;
mod referee;
mod run;
mod scenario;
mod settled;
mod sim;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use referee::{OVERWRITTEN, REPLACED, STOPPED, Tally};

/// Runs every seed, on so many threads, and then fails if any broke a rule.
fn simulate(seeds: Range<u64>, threads: usize) -> Tally {
    let (next, found) = (AtomicU64::new(seeds.start), Mutex::new((Tally::new(), BTreeMap::<_, Vec<u64>>::new())));
    let play = |seed| {
        let referee = std::panic::catch_unwind(|| run::run(seed, false).0);
        let (tally, broken) = &mut *found.lock().unwrap();
        let rule = referee.as_ref().map_or(Some("nothing panics"), |referee| referee.broken.first().map(|rule| rule.0));
        if let Some(rule) = rule {
            println!("seed {seed} breaks: {rule}");
            broken.entry(rule).or_default().push(seed);
        }
        for (what, count) in referee.into_iter().flat_map(|referee| referee.tally) {
            *tally.entry(what).or_default() += count;
        }
    };
    let take = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|seed| seeds.contains(seed));
    std::thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(|| std::iter::from_fn(take).for_each(play))));
    let (tally, broken) = found.into_inner().unwrap();
    tally.iter().for_each(|(what, count)| println!("{count:>10}  {what}"));
    let line = |(rule, seeds): (&&str, &Vec<u64>)| {
        format!("\n  {rule}: broken by {} seeds, first {:?}", seeds.len(), &seeds[..seeds.len().min(8)])
    };
    let lines: String = broken.iter().map(line).collect();
    assert!(broken.is_empty(), "{lines}\nfor a seed's story: SEEDS=<seed> make soak");
    tally
}

#[test]
fn scaling_is_safe_in_bad_weather_and_settles_afterwards() {
    let tally = simulate(0..200, 1);
    // A run in which nothing dangerous happened would prove nothing.
    let basic = ["resizes", "drains", "terminations", "reactivations", "crashes", "wakes", REPLACED, OVERWRITTEN];
    let opt_in = ["orders in vain", "tasks moved", "terminations after consolidating", "drains to repair"];
    let others = ["services grown", "services shrunk", "drains to renew", "drains beside managed scaling", STOPPED];
    for what in basic.into_iter().chain(opt_in).chain(others) {
        assert!(tally.get(what).is_some_and(|&count| count >= 3), "too few: {what}");
    }
}

/// Each of these holds a case that is too rare for the first seeds. A change to what a seed draws makes them others.
#[test]
fn rare_cases_break_no_rule() {
    let cases = [
        (925, "a renewal moves one service twice in a row"),
        (7341, "tasks that are sent to a preferred group land elsewhere"),
        (9896, "the other scaler buys back for a task that nothing can run"),
        (13_252, "a drain costs more room than its instance had"),
        (20_700, "drains are taken back beside a deployment that is stuck for good"),
        (46_069, "a drain fails beside one whose tasks have gone back to a preferred group"),
        (55_142, "a repair and an idle instance shrink one zone in one pass"),
        (62_750, "what was bought for drains that failed is given back as more fail"),
    ];
    for (seed, case) in cases {
        assert_eq!(run::run(seed, false).0.broken, [], "{case}");
    }
}

#[test]
fn a_seed_tells_the_same_story_each_time() {
    for seed in 0..10 {
        assert_eq!(run::run(seed, true).1, run::run(seed, true).1, "seed {seed}");
    }
}

#[test]
#[ignore = "takes minutes: run it with `make soak`"]
fn soak() {
    let seeds = std::env::var("SEEDS").unwrap_or("0..100000".into());
    let number = |text: &str| text.parse::<u64>().expect("SEEDS is a seed, such as 17, or a range, such as 0..5000");
    if let Some((first, end)) = seeds.split_once("..") {
        simulate(number(first)..number(end), std::thread::available_parallelism().map_or(1, usize::from));
    } else {
        let (referee, story) = run::run(number(&seeds), true);
        println!("{}", story.join("\n"));
        assert_eq!(referee.broken, []);
    }
}
