//! Replays a trace under several policies: the product's own planner, and a model of ECS managed scaling.

pub mod chart;
mod headroom;
mod provider;
mod score;
#[cfg(test)]
mod tests;
pub mod trace;
mod world;

use std::collections::BTreeMap;
use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use self::headroom::Headroom;
use self::provider::CapacityProvider;
pub use self::score::Score;
use self::trace::{Task, Trace};
use self::world::{PASS_SECONDS, Policy};
use crate::model::{MOST_INSTANCES, Resources};

const PROVIDER_TARGETS: [u32; 2] = [100, 90];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Placement {
    Binpack,
    Spread,
}

#[derive(Debug, Clone, Serialize)]
pub struct Setup {
    pub instance: Resources,
    pub placement: Placement,
    pub boot_seconds: u32,
    /// They play no part in placement, but the planner removes only from a fullest one.
    pub zones: u32,
    /// Of one instance for one hour.
    pub price: Option<f64>,
    /// `aot_idle_minutes`, where it is not left at its default.
    pub idle_minutes: Option<u32>,
    /// `aot_tasks`: sizes to keep room for even while none runs.
    pub keep_room_for: Vec<Resources>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(tag = "policy", content = "setting", rename_all = "kebab-case")]
pub enum Contender {
    Headroom(u32),
    CapacityProvider(u32),
}

/// Tasks of one family and size that no instance could hold. They are left out of the replay.
#[derive(Debug, PartialEq, Serialize)]
pub struct TooLarge {
    pub family: String,
    #[serde(flatten)]
    pub need: Resources,
    pub tasks: usize,
}

#[derive(Debug, Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub setup: Setup,
    pub start: Option<Timestamp>,
    pub span_seconds: u32,
    pub results: Vec<Score>,
    pub least_instance_hours: f64,
    pub least_instance_hours_without_waiting: f64,
    pub too_large: Vec<TooLarge>,
    pub notes: Vec<String>,
    pub recommended_headroom: u32,
    pub recommendation: String,
    #[serde(skip)]
    demand: Vec<(u32, f64)>,
}

/// Runs every policy, each on a thread of its own. `progress` is told each percent that one of them finishes.
pub fn run(trace: Trace, setup: Setup, headrooms: &[u32], progress: &(dyn Fn() + Sync)) -> Result<Report, String> {
    let Trace { mut tasks, families, origin, notes } = trace;
    if let Some(size) = setup.keep_room_for.iter().find(|&&size| !setup.instance.holds(size)) {
        return Err(format!("--tasks names {size}, which does not fit an instance of {}", setup.instance));
    }
    let too_large = set_aside_too_large(&mut tasks, &families, setup.instance)?;
    // The clock starts with the first task that is replayed.
    let skipped = tasks[0].start;
    tasks.iter_mut().for_each(|task| task.start -= skipped);
    let demand = score::demand(&tasks, setup.instance);
    let (peak, span) = (score::peak(&demand).ceil(), demand.last().map_or(0, |step| step.0));
    if peak > f64::from(MOST_INSTANCES) {
        return Err(format!(
            "at its peak the trace fills {peak} instances, and a cluster holds {MOST_INSTANCES}; give a larger --instance"
        ));
    }

    let play = |contender| {
        let mut policy: Box<dyn Policy> = match contender {
            Contender::Headroom(headroom) => Box::new(Headroom::new(headroom, &tasks, &setup)?),
            Contender::CapacityProvider(target) => Box::new(CapacityProvider::new(target, setup.instance)),
        };
        let percent = |time: u32| (u64::from(time) * 100 / u64::from(span)).min(100);
        let on_pass = |time| (percent(time)..percent(time + PASS_SECONDS)).for_each(|_| progress());
        let record =
            world::replay(&tasks, &setup, &mut *policy, on_pass).map_err(|cause| format!("{contender}: {cause}"))?;
        Ok(Score::new(contender, tasks.len(), record, &setup))
    };
    let results = std::thread::scope(|scope| {
        let threads: Vec<_> = contenders(headrooms).into_iter().map(|one| scope.spawn(move || play(one))).collect();
        let results = threads.into_iter().map(|thread| thread.join().unwrap_or_else(|p| std::panic::resume_unwind(p)));
        results.collect::<Result<Vec<Score>, String>>()
    })?;

    let (recommended_headroom, recommendation) = score::recommend(&results).ok_or("give at least one headroom")?;
    Ok(Report {
        start: origin.and_then(|origin| origin.checked_add(SignedDuration::from_secs(skipped.into())).ok()),
        span_seconds: span,
        results,
        least_instance_hours: score::least_hours(&tasks, setup.instance),
        least_instance_hours_without_waiting: score::least_hours_without_waiting(&demand),
        too_large,
        notes,
        recommended_headroom,
        recommendation,
        demand,
        setup,
    })
}

/// The policies that [`run`] plays, in the order of its results.
pub fn contenders(headrooms: &[u32]) -> Vec<Contender> {
    let ours =
        headrooms.iter().copied().collect::<std::collections::BTreeSet<_>>().into_iter().map(Contender::Headroom);
    ours.chain(PROVIDER_TARGETS.map(Contender::CapacityProvider)).collect()
}

fn set_aside_too_large(
    tasks: &mut Vec<Task>,
    families: &[String],
    instance: Resources,
) -> Result<Vec<TooLarge>, String> {
    let mut kinds = BTreeMap::new();
    for task in tasks.extract_if(.., |task| !instance.holds(task.need)) {
        *kinds.entry((task.need, task.family)).or_default() += 1;
    }
    if let Some(((smallest, _), _)) = kinds.first_key_value().filter(|_| tasks.is_empty()) {
        return Err(format!(
            "no task fits an instance of {instance}, not even the smallest, {smallest}; \
             --instance takes CPU units and MiB, as in 4096/15500, and --gpus gives it GPUs"
        ));
    }
    let kinds = kinds.into_iter().rev();
    Ok(kinds
        .map(|((need, family), tasks)| TooLarge { family: families[family as usize].clone(), need, tasks })
        .collect())
}

impl Contender {
    pub fn setting(self) -> u32 {
        let (Self::Headroom(setting) | Self::CapacityProvider(setting)) = self;
        setting
    }
}

impl fmt::Display for Placement {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if *self == Self::Binpack { "binpack" } else { "spread" })
    }
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Headroom(headroom) => write!(f, "headroom {headroom}"),
            Self::CapacityProvider(target) => write!(f, "capacity-provider {target}"),
        }
    }
}
