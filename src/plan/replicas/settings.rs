//! The tags on a service, as checked values.

use crate::cluster::model::{Resource, Service};
use crate::cluster::settings::Reader;
use crate::text::{nearest, quoted};

const REPLICAS: &str = "aot_replicas";
const TARGET_CPU: &str = "aot_target_cpu";
const TARGET_MEMORY: &str = "aot_target_memory";
const KNOWN: [&str; 3] = [REPLICAS, TARGET_CPU, TARGET_MEMORY];
/// ECS's quota for one service.
const MOST_TASKS: u32 = 5000;
/// Tasks without a hard limit may use more than they reserve.
const MOST_PERCENT: f64 = 10_000.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Target {
    pub resource: Resource,
    pub percent: f64,
}

impl Target {
    /// The use at which a task is taken to be at its limit. A target above 100 shows that the limit is not the reservation.
    pub fn ceiling(self) -> f64 {
        if self.percent > 100.0 { 1.5 * self.percent } else { 100.0 }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ServiceSettings {
    pub min: u32,
    pub max: u32,
    /// At least one.
    pub targets: Vec<Target>,
}

/// Whether it opts in, or tries to. A target alone does not, so that removing `aot_replicas` is enough to opt out.
pub fn is_tagged(service: &Service) -> bool {
    tags(service).any(|(key, _)| key.to_lowercase().starts_with("aot_replica"))
}

/// An empty value counts as not set: templates write one for a parameter left blank.
fn tags(service: &Service) -> impl Iterator<Item = (&str, &str)> {
    let all = service.tags.iter().flatten().map(|(key, value)| (key.as_str(), value.trim()));
    all.filter(|(_, value)| !value.is_empty())
}

impl ServiceSettings {
    /// The error names every bad tag.
    pub fn read(service: &Service) -> Result<Self, String> {
        let get = |key: &str| service.tag(key).map(str::to_owned);
        let mut reader = Reader::new("tag", &get);
        let limits = reader.read(REPLICAS, range);
        let cpu = reader.read(TARGET_CPU, |text| target(Resource::Cpu, text));
        let memory = reader.read(TARGET_MEMORY, |text| target(Resource::Memory, text));
        let targets: Vec<Target> = cpu.into_iter().chain(memory).collect();
        for (key, _) in tags(service).filter(|(key, _)| !KNOWN.contains(key) && is_misspelt(key)) {
            let like = nearest(key, KNOWN)[0];
            reader.errors.push((like, format!("unknown tag {}, of which the nearest is {like}", quoted(key))));
        }
        reader.finish()?;
        match limits {
            Some((min, max)) if !targets.is_empty() => Ok(Self { min, max, targets }),
            _ => Err(format!("{REPLICAS} needs {TARGET_CPU} or {TARGET_MEMORY}, such as {TARGET_CPU}=60")),
        }
    }
}

/// To overlook a target could shrink a service that needs its tasks.
fn is_misspelt(key: &str) -> bool {
    let key = key.to_lowercase();
    let is_near = |known: &&str| strsim::osa_distance(&key, known) <= 2;
    key.starts_with("aot_replica") || key.starts_with("aot_target") || KNOWN.iter().any(is_near)
}

fn range(text: &str) -> Result<(u32, u32), String> {
    let number = |text: &str| text.trim().parse::<u32>().ok();
    let limits = text.split_once('-').and_then(|(min, max)| number(min).zip(number(max)));
    limits
        .filter(|&(min, max)| 1 <= min && min <= max && max <= MOST_TASKS)
        .ok_or_else(|| format!("the least and the most tasks, from 1 to {MOST_TASKS}, such as 2-20"))
}

fn target(resource: Resource, text: &str) -> Result<Target, String> {
    match text.parse() {
        Ok(percent @ 1.0..=MOST_PERCENT) => Ok(Target { resource, percent }),
        _ => Err(format!("a percent from 1 to {MOST_PERCENT}, such as 60")),
    }
}
