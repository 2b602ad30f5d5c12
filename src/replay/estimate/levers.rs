//! The changes that could lower a cluster's bill. Each is replayed on top of those before it that did.

use std::sync::Arc;

use super::parallel::in_parallel;
use super::past::{Fleet, KindPast, Past, amounts};
use super::trial::{Outcome, Trial};
use super::types::{self, Choice, Search};
use crate::cluster::model::{Binpack, Group, MOST_INSTANCES};
use crate::replay::simulate::Placement;
use crate::text::some_of;

pub const NAMES: [&str; 6] = ["scaling", "min_size", "binpack", "right_size", "instance_type", "graviton"];
const MIN_SIZE: usize = 1;
const RIGHT_SIZE: usize = 3;
/// A lever must gain this share of the bill. Two replays of one cluster differ by as much.
const LEAST_GAIN: f64 = 0.005;
/// Of the sizes that arithmetic favours, so many are replayed for each architecture.
const SIZES_REPLAYED: usize = 2;

/// The cluster with one more change.
#[derive(Clone)]
pub struct Step {
    pub trial: Trial,
    pub outcome: Outcome,
    pub change: String,
    /// It gains nothing by itself, and is kept for the levers after it.
    is_a_means: bool,
}

pub struct Levers {
    /// In the order of [`NAMES`]. `None` for one that would gain nothing, which `scaling` never is.
    pub steps: Vec<Option<Step>>,
    pub mode: &'static str,
    pub headroom: &'static str,
    /// What `scaling` costs a month if what had to be guessed was otherwise.
    pub otherwise: Option<f64>,
}

/// A trial, and the words for its change once its outcome is known.
type Idea = (Trial, Box<dyn Fn(&Outcome) -> String + Send + Sync>);

/// `progress` is told of each lever that is done.
pub fn pull(past: &Past, fleet: &Fleet, actual: &Outcome, progress: &(dyn Fn() + Sync)) -> Result<Levers, String> {
    let (mut scaling, mode, headroom) = scaling(Trial::of(past, fleet)?, fleet, actual)?;
    scaling.trial.shorten(&scaling.outcome);
    let mut guess = scaling.trial.clone();
    guess.scene.placement = if fleet.placement == Placement::Spread { Placement::Binpack } else { Placement::Spread };
    guess.scene.seed += 1;
    for (pool, (fewest, _)) in scaling.trial.scene.pools.iter_mut().zip(&scaling.outcome.sizes) {
        // A MinSize that holds nothing up yet may hold up a later lever.
        pool.group.min = if *fewest > pool.group.min { 0 } else { pool.group.min };
    }
    progress();
    let (otherwise, steps) = std::thread::scope(|scope| {
        let otherwise = fleet.is_guessed.then(|| scope.spawn(|| guess.play()));
        let mut steps = vec![Some(scaling)];
        settings(&mut steps, past, fleet);
        (1..steps.len()).for_each(|_| progress());
        hardware(&mut steps, fleet);
        (0..2).for_each(|_| progress());
        keep_only_means_that_are_used(&mut steps, fleet);
        (otherwise.and_then(|thread| thread.join().ok()?.ok()), steps)
    });
    Ok(Levers { steps, mode, headroom, otherwise: otherwise.map(|outcome| outcome.cost_a_month) })
}

/// As in `simulate`, one percent of the bill is worth one percent of the tasks not waiting.
fn regret(outcome: &Outcome, bill: f64) -> f64 {
    outcome.cost_a_month / bill.max(1e-9) + outcome.waited_percent / 100.0
}

fn gains(step: &Step, before: &Step) -> bool {
    let bill = before.outcome.cost_a_month;
    step.outcome.cost_a_month < bill * (1.0 - LEAST_GAIN) && regret(&step.outcome, bill) < regret(&before.outcome, bill)
}

/// The step, if it gains. One that `may_help` later levers need only do no harm.
fn worth_taking(step: Step, before: &Step, may_help: bool) -> Option<Step> {
    let Outcome { cost_a_month, instance_hours, .. } = before.outcome;
    if gains(&step, before) {
        return Some(step);
    }
    let is_harmless = regret(&step.outcome, cost_a_month) <= regret(&before.outcome, cost_a_month) + LEAST_GAIN;
    let outcome = Outcome { cost_a_month, instance_hours, ..step.outcome };
    (may_help && is_harmless).then_some(Step { outcome, is_a_means: true, ..step })
}

fn last(steps: &[Option<Step>]) -> &Step {
    steps.iter().flatten().next_back().expect("scaling is always a step")
}

fn play((trial, words): &Idea) -> Option<Step> {
    let outcome = trial.play().ok()?;
    Some(Step { trial: trial.clone(), change: words(&outcome), outcome, is_a_means: false })
}

fn scaling(mut today: Trial, fleet: &Fleet, actual: &Outcome) -> Result<(Step, &'static str, &'static str), String> {
    let ours = || fleet.groups.iter().map(|group| &group.pool).filter(|pool| !pool.group.name.is_empty());
    let is_managed = ours().count() > 0 && ours().all(|pool| pool.has_managed_scaling());
    // Only managed scaling queues a standalone task that finds no room.
    let has_batches = fleet.standalone.iter().any(|work| work.starts() > 2 * u64::from(work.peak()));
    if is_managed && has_batches {
        today.calibrate(actual.cost_a_month, actual.instance_hours)?;
    }
    let settings: &[_] = match (is_managed, has_batches) {
        (true, true) => &[("in", "1"), ("in", "0")],
        (true, false) => &[("in", "1"), ("auto", "auto")],
        (false, _) => &[("auto", "auto"), ("auto", "2")],
    };
    let played = in_parallel(settings, |&(mode, headroom)| {
        let mut trial = today.clone();
        for group in trial.scene.pools.iter_mut().map(|pool| &mut pool.group).filter(|group| !group.name.is_empty()) {
            let boot = (fleet.boot_seconds / 60 + 5).max(15).to_string();
            let tags = [
                ("aot_scaling", mode),
                ("aot_headroom", headroom),
                ("aot_consolidate", "yes"),
                ("aot_boot_minutes", &boot),
            ];
            group.tags.extend(tags.map(|(key, value)| (key.into(), value.into())));
            group.controls.get_or_insert_default().managed_scaling = mode == "in";
        }
        let groups = some_of(&Vec::from_iter(ours().map(|pool| &pool.group.name)), 5);
        let others =
            if mode == "in" { "keep managed scaling, at a target of 100" } else { "turn off what else scales it" };
        let change = match ours().count() {
            0 => "None: its instances are in no Auto Scaling group, and scaling needs one.".into(),
            _ => format!(
                "Tag {groups} with aot_scaling={mode} aot_headroom={headroom} aot_consolidate=yes, and {others}."
            ),
        };
        trial.play().map(|outcome| (Step { trial, outcome, change, is_a_means: false }, mode, headroom))
    });
    let played = played.into_iter().collect::<Result<Vec<_>, _>>()?;
    let bill = played[0].0.outcome.cost_a_month;
    let best = played.into_iter().min_by(|a, b| regret(&a.0.outcome, bill).total_cmp(&regret(&b.0.outcome, bill)));
    best.ok_or_else(|| "no setting was tried".into())
}

/// They are replayed at once, each as if those before it gain. After one that does not, the rest are replayed again.
fn settings(steps: &mut Vec<Option<Step>>, past: &Past, fleet: &Fleet) {
    type Lever<'l> = &'l dyn Fn(&Trial) -> Option<Idea>;
    let levers: [Lever; 3] = [&min_size, &|trial| binpack(trial, past, fleet), &|trial| right_size(trial, past)];
    while steps.len() <= levers.len() {
        let (mut trial, mut ideas) = (last(steps).trial.clone(), Vec::new());
        for lever in &levers[steps.len() - 1..] {
            ideas.push(lever(&trial));
            trial = ideas.iter().flatten().next_back().map_or(trial, |idea| idea.0.clone());
        }
        for played in in_parallel(&ideas, |idea| idea.as_ref().map(play)) {
            let (was_tried, may_help) = (played.is_some(), [MIN_SIZE, RIGHT_SIZE].contains(&steps.len()));
            steps.push(played.flatten().and_then(|step| worth_taking(step, last(steps), may_help)));
            if was_tried && steps[steps.len() - 1].is_none() {
                break;
            }
        }
    }
}

/// It gets its words once it is known how far the later levers go down.
fn min_size(before: &Trial) -> Option<Idea> {
    let mut trial = before.clone();
    let groups = trial.scene.pools.iter_mut().map(|pool| &mut pool.group).filter(|group| !group.name.is_empty());
    let lifted: u32 = groups.map(|group| std::mem::take(&mut group.min)).sum();
    (lifted > 0).then(|| (trial, Box::new(|_: &Outcome| String::new()) as _))
}

/// A change that saves nothing alone is named only if a later one counts on it.
fn keep_only_means_that_are_used(steps: &mut [Option<Step>], fleet: &Fleet) {
    if steps[RIGHT_SIZE + 1..].iter().all(Option::is_none) {
        steps[RIGHT_SIZE].take_if(|step| step.is_a_means);
    }
    let lowered = fleet.groups.iter().enumerate().filter_map(|(at, past)| {
        let Group { name, min, .. } = &past.pool.group;
        let fewest = steps.iter().flatten().map(|step| step.outcome.sizes[at].0).min()?;
        (fewest < *min).then(|| format!("of {name} from {min} to {fewest}"))
    });
    let lowered: Vec<String> = lowered.collect();
    let step = steps[MIN_SIZE].take().unwrap_or_else(|| Step { is_a_means: true, ..last(&steps[..MIN_SIZE]).clone() });
    let change = format!("Lower MinSize {}.", lowered.join(", and "));
    steps[MIN_SIZE] = (!lowered.is_empty()).then_some(Step { change, ..step });
    for step in steps.iter_mut().flatten().filter(|step| step.is_a_means) {
        step.change += " Alone that saves nothing, but the later levers count on it.";
    }
}

fn binpack(before: &Trial, past: &Past, fleet: &Fleet) -> Option<Idea> {
    let instance = amounts(fleet.groups[0].pool.kinds[0].registered);
    let filled = |at: usize| {
        past.services.iter().map(|one| f64::from(one.peak()) * amounts(one.size)[at] / instance[at]).sum::<f64>()
    };
    let (by, field) = if filled(0) > filled(1) { (Binpack::Cpu, "cpu") } else { (Binpack::Memory, "memory") };
    let (mut trial, mut names) = (before.clone(), Vec::new());
    for job in 0..trial.scene.jobs.len() {
        let Some(service) = trial.scene.jobs[job].service.as_mut().filter(|one| one.binpack.is_none()) else {
            continue;
        };
        (service.binpack, service.spreads_over_zones) = (Some(by), true);
        names.push(service.name.clone());
        // A service that nothing may move is not one to deploy for the sake of packing.
        if past.services[job].movable {
            trial.redeploy(job);
        }
    }
    let change = format!(
        "Give each service that does not pack ({}) the placement strategy of a spread over zones, and then binpack on {field}.",
        some_of(&names, 8)
    );
    (!names.is_empty()).then(|| (trial, Box::new(move |_: &Outcome| change.clone()) as _))
}

fn right_size(before: &Trial, past: &Past) -> Option<Idea> {
    let (mut trial, resized) = (before.clone(), super::bill::resized(past));
    resized.iter().for_each(|one| trial.resize(one.job, one.to));
    let parts: Vec<_> = resized.iter().map(|one| format!("{} from {} to {}", one.name, one.from, one.to)).collect();
    let change = format!("Lower the reservations (CPU/memory) of {}.", some_of(&parts, 5));
    (!parts.is_empty()).then(|| (trial, Box::new(move |_: &Outcome| change.clone()) as _))
}

/// Other types of the same architecture, and then arm64 in the groups that are not yet.
fn hardware(steps: &mut Vec<Option<Step>>, fleet: &Fleet) {
    let before = last(steps).clone();
    let mut on_arm = before.trial.clone();
    for job in &mut on_arm.scene.jobs {
        Arc::make_mut(&mut job.definition).architecture = None;
    }
    let ideas = |trial: &Trial, to_arm: bool| -> Vec<(bool, Idea)> {
        (0..SIZES_REPLAYED)
            .filter_map(|rank| Some((to_arm, other_types(trial, &before.outcome, fleet, to_arm, rank)?)))
            .collect()
    };
    let mut all = ideas(&before.trial, false);
    all.extend(ideas(&on_arm, true));
    let played = in_parallel(&all, |(to_arm, idea)| Some((*to_arm, play(idea)?)));
    for to_arm in [false, true] {
        let own = played.iter().flatten().filter(|one| one.0 == to_arm && gains(&one.1, last(steps)));
        let regret = |step: &Step| regret(&step.outcome, before.outcome.cost_a_month);
        steps.push(own.map(|one| &one.1).min_by(|a, b| regret(a).total_cmp(&regret(b))).cloned());
    }
}

/// Each group gets its choice of this rank. `None` if that changes no group, or with `to_arm` no architecture.
fn other_types(before: &Trial, outcome: &Outcome, fleet: &Fleet, to_arm: bool, rank: usize) -> Option<Idea> {
    let (mut trial, mut changed, mut is_news) = (before.clone(), Vec::new(), false);
    for (at, pool) in before.scene.pools.iter().enumerate().filter(|(_, pool)| !pool.group.name.is_empty()) {
        let search = Search {
            scene: &before.scene,
            pool: at,
            kinds: &before.kinds[at],
            offers: &fleet.offers,
            tasks: &outcome.tasks[at],
        };
        let was_arm = pool.kinds.iter().all(types::is_arm);
        let choices = Some(search.choices(was_arm || to_arm)).filter(|found| !found.is_empty());
        let choices = choices.unwrap_or_else(|| search.choices(was_arm));
        let Some(choice) = choices.get(rank).or(choices.first()) else { continue };
        is_news |= rank < choices.len() && (!to_arm || choice.offers[0].arm != was_arm);
        replace_kinds(&mut trial, &search, choice);
        changed.push((at, pool.group.clone(), type_names(&search, choice)));
    }
    let words = move |outcome: &Outcome| {
        let part = |(at, group, names): &(usize, Group, String)| {
            let peak = Some(outcome.sizes[*at].1).filter(|&peak| peak > group.max);
            let max = peak.map(|peak| format!(", with a MaxSize of {peak} or more")).unwrap_or_default();
            format!("{} on {names}{max}", group.name)
        };
        let first = if to_arm { "Build the images for arm64, and run" } else { "Run" };
        format!("{first} {}.", changed.iter().map(part).collect::<Vec<_>>().join("; and "))
    };
    is_news.then(|| (trial, Box::new(words) as _))
}

/// On-Demand, the saving is that of the first type alone.
fn type_names(search: &Search, choice: &Choice) -> String {
    let names = Vec::from_iter(choice.offers.iter().map(|offer| offer.name.as_str()));
    match &names[..] {
        [first, others @ ..] if !others.is_empty() && !search.kinds.iter().any(|kind| kind.spot) => {
            format!("{first} (with {} to fall back on)", others.join(" or "))
        }
        _ => names.join(" or "),
    }
}

/// On-Demand instances become the cheapest of the choice's types, and Spot instances each of them in turn.
fn replace_kinds(trial: &mut Trial, search: &Search, choice: &Choice) {
    let (pool, kinds) = (&mut trial.scene.pools[search.pool], &mut trial.kinds[search.pool]);
    let has = |spot| search.kinds.iter().any(|kind| kind.spot == spot);
    let on_demand = choice.offers.iter().take(has(false).into()).map(|offer| (offer, false));
    let on_spot = choice.offers.iter().filter(|_| has(true)).map(|offer| (offer, true));
    let kind = |(offer, spot): (&&_, bool)| {
        (search.instance(offer), KindPast { spot, price: types::price(offer, spot), ..search.kinds[0].clone() })
    };
    (pool.kinds, *kinds) = on_demand.chain(on_spot).map(kind).unzip();
    for (turn, host) in pool.hosts.iter_mut().enumerate() {
        host.kind = if search.kinds[host.kind].spot { usize::from(has(false)) + turn % choice.offers.len() } else { 0 };
    }
    (pool.group.max, pool.group.mixed) = (MOST_INSTANCES, pool.kinds.len() > 1);
    pool.group.tags.remove("aot_eni_limit");
    trial.describe_kinds(search.pool);
}
