//! What a cluster costs and what each change would save: its own past, replayed and set beside what really ran.

mod bill;
mod figures;
mod fleet;
mod levers;
mod load;
mod parallel;
mod past;
mod ran;
pub mod readings;
pub mod saved;
pub mod services;
mod survey;
mod trial;
pub mod types;

use jiff::SignedDuration;

pub use bill::{Hour, Pricing};
pub use figures::{AccountEstimate, Estimate, Figures, Lever, Saving};
pub use levers::NAMES as LEVERS;
pub use parallel::in_parallel;
pub use past::{MOST_BILLED_DAYS, MOST_DAYS, Past};
pub use survey::survey;

use crate::cluster::settings::tags::{CLUSTER_NAME, SCHEDULABLE};
use crate::replay::simulate::Setup;
use crate::text::duration;
use figures::Cost;
use levers::Levers;
use past::{Fleet, HOURS_IN_A_MONTH, rounded};
use trial::Outcome;

/// Two days, since the first is spent learning. CloudWatch may lack the latest minutes of them.
const LEAST_MINUTES: u32 = 47 * 60;
/// Of the bill: the error that the replay is tested to stay within. A range includes it.
const ERROR: f64 = 0.05;

/// `progress` is told of each of the [`LEVERS`].
pub fn estimate(past: &Past, pricing: Pricing, progress: &(dyn Fn() + Sync)) -> Estimate {
    let mut estimate = Estimate {
        cluster: past.cluster.clone(),
        from: past.from,
        span_seconds: past.minutes * 60,
        obstacles: past.obstacles.clone(),
        assumptions: past.notes.clone(),
        ..Estimate::default()
    };
    if estimate.obstacles.is_empty() {
        let outcome = fill_in(&mut estimate, past, pricing, progress);
        estimate.obstacles.extend(outcome.err());
    }
    estimate
}

fn fill_in(estimate: &mut Estimate, past: &Past, pricing: Pricing, progress: &(dyn Fn() + Sync)) -> Result<(), String> {
    let mut fleet =
        past.fleet.clone().ok_or("it has no EC2 instance, and no group that shows what one would be like")?;
    if past.minutes < LEAST_MINUTES {
        let covered = duration(i64::from(past.minutes) * 60);
        return Err(format!("CloudWatch's history covers {covered}, and an estimate needs 2 days"));
    }
    let is_money = pricing.apply(&mut fleet);
    let all = bill::hours(&fleet);
    let first = past.from - SignedDuration::from_hours(fleet.earlier_hours as i64);
    estimate.weeks = bill::weeks(&all[..fleet.earlier_hours + past.minutes as usize / 60], first, is_money);
    let ledger = Ledger::new(&all[fleet.earlier_hours..], past.minutes, &fleet, is_money);
    if ledger.actual.instance_hours == 0.0 {
        return Err("no instance ran in these days".into());
    }

    let levers = levers::pull(past, &fleet, &ledger.actual, progress)?;
    let figures = ledger.figures(past, &fleet, &levers)?;
    let (mut before, mut waited_percent) = (&ledger.actual, 0.0);
    for (name, step) in LEVERS.into_iter().zip(&levers.steps) {
        let after = step.as_ref().map_or(before, |step| &step.outcome);
        waited_percent = step.as_ref().map_or(waited_percent, |_| rounded(after.waited_percent, 2));
        let (saving, is_sizing) = (ledger.saving(before, after), name == "right_size" && step.is_some());
        let mut services = if is_sizing { bill::resized(past) } else { Vec::new() };
        let freed: f64 = services.iter().map(|one| one.freed).sum();
        for one in &mut services {
            one.money_saved_a_month = saving.money_saved_a_month.map(|money| (money * one.freed / freed).round());
        }
        let change = step.as_ref().map_or_else(|| no_change(name, past, &fleet).into(), |step| step.change.clone());
        estimate.levers.push(Lever { name, saving, waited_percent, change, services, is_advised: step.is_some() });
        before = after;
    }
    estimate.total = Some(ledger.saving(&ledger.actual, before));
    estimate.figures = Some(figures);
    estimate.assumptions.extend([
        pricing.assumption(is_money, &fleet),
        format!(
            "An instance takes tasks {} s after its launch. No launch fails, and no task is protected.",
            fleet.boot_seconds
        ),
        "A deployment shows only as a rise in its service's count.".into(),
    ]);
    let is_shortened = levers.steps.iter().flatten().any(|step| step.outcome.first_week.is_some());
    estimate
        .assumptions
        .extend(is_shortened.then(|| "The levers after scaling are replayed over the first week.".into()));
    Ok(())
}

fn no_change(lever: &str, past: &Past, fleet: &Fleet) -> &'static str {
    match lever {
        "instance_type" | "graviton" if fleet.offers.is_empty() => "Not tried, for lack of list prices.",
        "instance_type" | "graviton" => "None found that suits the cluster and saves anything.",
        "right_size" if past.services.iter().all(|one| one.smaller.is_none()) => {
            "None: no service is seen to reserve too much."
        }
        _ => "None that would save anything.",
    }
}

/// Sets replays beside the hours that ran.
struct Ledger<'a> {
    hours: &'a [Hour],
    /// How many such spans make a month.
    spans_a_month: f64,
    actual: Outcome,
    is_money: bool,
}

impl<'a> Ledger<'a> {
    fn new(hours: &'a [Hour], minutes: u32, fleet: &Fleet, is_money: bool) -> Self {
        let spans_a_month = HOURS_IN_A_MONTH * 60.0 / f64::from(minutes);
        let actual = Outcome {
            cost_a_month: spans_a_month * hours.iter().map(|hour| hour.cost).sum::<f64>(),
            instance_hours: hours.iter().map(|hour| hour.instances).sum(),
            peak_instances: fleet.peak_instances,
            ..Outcome::default()
        };
        Self { hours, spans_a_month, actual, is_money }
    }

    fn cost(&self, outcome: &Outcome) -> Cost {
        // Without prices, the cost is in hours of the mean instance.
        let hours_a_month =
            if self.is_money { outcome.instance_hours * self.spans_a_month } else { outcome.cost_a_month };
        Cost {
            instance_hours: rounded(outcome.instance_hours, 1),
            peak_instances: outcome.peak_instances,
            hours_a_month: hours_a_month.round(),
            money_a_month: self.is_money.then(|| outcome.cost_a_month.round()),
        }
    }

    /// From rounded costs, so that the savings add up.
    fn saving(&self, before: &Outcome, after: &Outcome) -> Saving {
        let (old, new) = (self.cost(before), self.cost(after));
        Saving {
            hours_saved_a_month: old.hours_a_month - new.hours_a_month,
            money_saved_a_month: old.money_a_month.zip(new.money_a_month).map(|(old, new)| old - new),
            saved_percent: rounded(
                100.0 * (before.cost_a_month - after.cost_a_month) / self.actual.cost_a_month.max(1e-9),
                1,
            ),
        }
    }

    /// What `scaling` saves if each guess was as wrong as it can be. The error is for a range that says nothing.
    fn range(&self, fleet: &Fleet, replayed: &Outcome, otherwise: f64) -> Result<[Saving; 2], String> {
        let ([less, more], bill) =
            (bill::doubt(fleet).map(|doubt| doubt * self.spans_a_month), self.actual.cost_a_month);
        let most = replayed.cost_a_month.max(otherwise) + less + ERROR * bill;
        let least = (replayed.cost_a_month.min(otherwise) - more - ERROR * bill).max(0.0);
        let range = [most, least].map(|cost_a_month| {
            let instance_hours = replayed.instance_hours
                + self.actual.instance_hours * (cost_a_month - replayed.cost_a_month) / bill.max(1e-9);
            self.saving(&self.actual, &Outcome { cost_a_month, instance_hours, ..Outcome::default() })
        });
        let [low, high] = range.map(|saving| saving.saved_percent);
        if low < 0.0 && high - low > 100.0 {
            return Err(format!("too much has to be guessed: scaling would save between {low:.0}% and {high:.0}%"));
        }
        Ok(range)
    }

    fn figures(&self, past: &Past, fleet: &Fleet, levers: &Levers) -> Result<Figures, String> {
        let scaling = levers.steps[0].as_ref().ok_or("nothing was replayed")?;
        let (replayed, whole) = (&scaling.outcome, &self.hours[..past.minutes as usize / 60]);
        let share = |load: fn(&Hour) -> Option<past::Amounts>, at: usize| {
            let known = whole.iter().filter_map(|hour| Some((load(hour)?[at], hour.paid_for[at])));
            let (part, all) = known.fold((0.0, 0.0), |sum, hour| (sum.0 + hour.0, sum.1 + hour.1));
            (all > 0.0).then(|| rounded(100.0 * part / all, 1))
        };
        let at = usize::from(share(|hour| hour.reserved, 1) > share(|hour| hour.reserved, 0));
        let kinds = fleet.groups.iter().flat_map(|group| group.kinds.iter().zip(&group.pool.kinds));
        let commonest =
            kinds.max_by_key(|(kind, _)| kind.hours.iter().sum::<f64>() as u64).map(|kind| kind.1.registered);
        let groups = || fleet.groups.iter().map(|group| &group.pool.group);
        let tags = [
            (SCHEDULABLE, "yes"),
            (CLUSTER_NAME, &past.cluster),
            ("aot_headroom", levers.headroom),
            ("aot_consolidate", "yes"),
            ("aot_scaling", "plan"),
        ];
        Ok(Figures {
            setup: Setup {
                boot_seconds: fleet.boot_seconds,
                zones: groups().map(|group| group.zones.len() as u32).max().unwrap_or(1),
                consolidate: true,
                price: self
                    .is_money
                    .then(|| rounded(self.actual.cost_a_month / self.spans_a_month / self.actual.instance_hours, 6)),
                ..Setup::new(commonest.unwrap_or_default(), fleet.placement)
            },
            tasks: scaling.trial.scene.arrivals.len(),
            actual: self.cost(&self.actual),
            replayed: self.cost(replayed),
            saving: self.saving(&self.actual, replayed),
            range: levers.otherwise.map(|otherwise| self.range(fleet, replayed, otherwise)).transpose()?,
            scarcer: ["cpu", "memory"][at],
            reserved_percent: share(|hour| hour.reserved, at),
            used_percent: share(|hour| hour.used, at),
            waited_percent: rounded(replayed.waited_percent, 2),
            wait_median_seconds: replayed.wait_median_seconds,
            moves: replayed.moves,
            groups: groups().map(|group| group.name.clone()).filter(|name| !name.is_empty()).collect(),
            tags: tags.map(|(key, value)| format!("{key}={value}")).into(),
            mode: levers.mode,
            hours: whole.iter().copied().zip(replayed.paid_for.iter().copied()).collect(),
        })
    }
}
