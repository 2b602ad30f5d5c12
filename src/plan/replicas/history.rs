//! A service's minutes, read as one resource's use and the tasks that shared it.

use jiff::{SignedDuration, Timestamp};

use super::settings::Target;
use crate::cluster::model::{Resource, Service, UsageMinute};

const MINUTE: SignedDuration = SignedDuration::from_mins(1);
/// Data arrives a minute or two after its minute has ended. A minute that began this long ago is too old to act on.
pub const STALE: SignedDuration = SignedDuration::from_mins(6);

/// A task's first minutes say little: it may burn CPU to start, or get no traffic yet.
const LEAST_START_MINUTES: u32 = 5;
/// A longer grace period only turns the health checks off.
const MOST_START_MINUTES: u32 = 60;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    pub at: Timestamp,
    /// The average. In a blue/green deployment, that of the set which serves.
    pub percent: f64,
    /// Some task may have been starting.
    pub is_starting: bool,
    /// The least that the other tasks can have used, on average.
    pub settled_percent: f64,
    /// The busiest task's use, where the data tells the tasks apart.
    pub highest: Option<f64>,
    /// How many tasks ran, where the data says.
    pub counted: Option<f64>,
    /// The fewest that may have run. Growth goes by this.
    pub fewest: f64,
    /// The most. Shrinking goes by this.
    pub most: f64,
}

pub struct Input<'a> {
    pub service: &'a Service,
    pub minutes: &'a [UsageMinute],
    /// When each of its running tasks started, oldest first.
    pub starts: &'a [Timestamp],
    pub now: Timestamp,
}

/// For how long a task's use is not load.
pub fn start_minutes(service: &Service) -> u32 {
    service.grace_seconds.div_ceil(60).clamp(LEAST_START_MINUTES, MOST_START_MINUTES)
}

/// The newest minutes with data that follow one another without a gap, oldest first. None if they are stale.
pub fn unbroken(input: &Input, target: Target) -> Vec<Sample> {
    let mut samples: Vec<Sample> = Vec::new();
    for sample in input.minutes.iter().rev().filter_map(|minute| sample(minute, target, input)) {
        let follows = match samples.last() {
            Some(later) => later.at.duration_since(sample.at) == MINUTE,
            None => is_fresh(sample.at, input.now),
        };
        if !follows {
            break;
        }
        samples.push(sample);
    }
    samples.reverse();
    samples
}

/// The newest minute with any use, or an empty one if that is stale.
pub fn newest(minutes: &[UsageMinute], now: Timestamp) -> UsageMinute {
    let with_use = minutes.iter().rfind(|minute| minute.cpu.or(minute.memory).is_some());
    with_use.filter(|minute| is_fresh(minute.at, now)).copied().unwrap_or_default()
}

/// The last `count` of them, if there are as many.
pub fn last(samples: &[Sample], count: usize) -> Option<&[Sample]> {
    samples.get(samples.len().checked_sub(count)?..)
}

/// The tasks that would bring the use to the target.
pub fn need(tasks: f64, percent: f64, target: Target) -> u32 {
    // An average that is off in its last digits must not cost a task.
    (tasks * percent / target.percent - 1e-6).ceil() as u32
}

fn is_fresh(at: Timestamp, now: Timestamp) -> bool {
    now.duration_since(at) < STALE
}

fn sample(minute: &UsageMinute, target: Target, &Input { service, starts, .. }: &Input) -> Option<Sample> {
    let (average, highest) = match target.resource {
        Resource::Cpu => (minute.cpu, minute.highest_cpu),
        Resource::Memory => (minute.memory, minute.highest_memory),
    };
    let average = average.filter(|percent| *percent >= 0.0)?;
    let highest = highest.filter(|&highest| highest > average);
    let (running, desired) = (f64::from(service.running), f64::from(service.desired()));
    // Each task is said to send one sample a minute. That is not certain, so the service's own counts bound it.
    let (counted, fewest, most) = match (minute.tasks, minute.samples) {
        (Some(tasks @ 1.0..), _) => (Some(tasks), tasks, tasks),
        (_, Some(samples @ 2.0..)) => (Some(samples), samples.min(running), samples.max(desired)),
        _ => (None, running, running.max(desired)),
    };
    // The average is over both sets of a blue/green deployment. The idle one uses no CPU, but it does hold memory.
    let sets = if service.rollouts.len() > 1 { (fewest / desired).max(1.0) } else { 1.0 };
    let percent = match target.resource {
        Resource::Cpu => (average * sets).min(highest.unwrap_or(f64::MAX)),
        Resource::Memory => (average * sets).min(highest.unwrap_or(average)),
    };
    // Only the tasks that still run are known. One that has stopped since may have been starting too.
    let start = MINUTE * start_minutes(service) as i32;
    let young = starts.len() - starts.partition_point(|&started| minute.at.duration_since(started) >= start);
    let settled = (running - young as f64).clamp(0.0, fewest);
    let burnt = (fewest - settled) * highest.unwrap_or(average).max(target.ceiling());
    let settled_percent = (percent * fewest / sets - burnt).max(0.0) / settled.min(fewest / sets).max(1.0);
    Some(Sample {
        at: minute.at,
        percent,
        is_starting: settled < fewest,
        settled_percent: if settled < fewest { settled_percent.min(percent) } else { percent },
        highest,
        counted,
        fewest: fewest / sets,
        most: most / sets,
    })
}
