//! Refuses what no reading of AWS gives, and what would be counted wrongly without a word.

use jiff::SignedDuration;

use crate::cluster::Cluster;
use crate::cluster::model::{Group, Instance, Resources};
use crate::cluster::settings::cluster_name;
use crate::text::quoted;

/// AWS's figures are signed 32-bit numbers.
const LARGEST_FIGURE: u32 = i32::MAX as u32;
/// In CPU units, MiB or GPUs: more than any instance has.
const LARGEST_INSTANCE: u32 = 100_000_000;
/// Longer than anything is planned ahead.
const LONGEST_WAIT: SignedDuration = SignedDuration::from_hours(10 * 365 * 24);

pub fn clusters(clusters: &[Cluster]) -> Result<(), String> {
    if let Some(name) = repeated(clusters.iter().map(|cluster| &cluster.name)) {
        return Err(format!("it has the cluster {} twice", quoted(name)));
    }
    for cluster in clusters {
        let name = quoted(&cluster.name);
        if cluster_name(&cluster.name) != Some(&cluster.name) {
            return Err(format!("{name} is not the name of an ECS cluster"));
        }
        records(cluster).map_err(|fault| format!("cluster {name} {fault}"))?;
        figures(cluster).map_err(|fault| format!("in cluster {name}, {fault}"))?;
    }
    Ok(())
}

fn records(cluster: &Cluster) -> Result<(), String> {
    let twice = (repeated(cluster.groups.iter().map(|group| &group.name)))
        .or_else(|| repeated(cluster.instances.iter().map(|instance| &instance.id)))
        .or_else(|| repeated(cluster.tasks.iter().map(|task| &task.id)))
        .or_else(|| repeated(cluster.services.iter().map(|service| &service.name)));
    match (twice, cluster.missing_definition()) {
        (Some(name), _) => Err(format!("has {} twice", quoted(name))),
        (None, Some(name)) => Err(format!("lacks the task definition {}", quoted(name))),
        (None, None) => Ok(()),
    }
}

fn figures(cluster: &Cluster) -> Result<(), String> {
    if cluster.taken_at.checked_add(LONGEST_WAIT).is_err() {
        return Err(format!("taken_at is {}, which leaves no time after it", cluster.taken_at));
    }
    for &Group { ref name, min, max, desired, .. } in &cluster.groups {
        at_most(LARGEST_FIGURE, &[("min", min), ("max", max), ("desired", desired)])
            .map_err(|fault| format!("group {} has {fault}", quoted(name)))?;
    }
    for each in &cluster.instances {
        instance(each).map_err(|fault| format!("instance {} has {fault}", quoted(&each.ec2_id)))?;
    }
    for each in &cluster.services {
        at_most(LARGEST_FIGURE, &[("desired", each.desired())])
            .map_err(|fault| format!("service {} has {fault}", quoted(&each.name)))?;
    }
    Ok(())
}

fn instance(instance: &Instance) -> Result<(), String> {
    let Instance { free, registered, task_count, .. } = *instance;
    if !registered.holds(free) {
        return Err(format!("{free} free, which is more than the {registered} that it registered"));
    }
    if instance.shared_gpus.len() > registered.gpus as usize {
        return Err(format!("{} shared GPUs, which is more than it registered", instance.shared_gpus.len()));
    }
    let Resources { cpu, memory, gpus } = registered;
    let gpu_memory = instance.shared_gpus.iter().copied().fold(instance.gpu_memory, u32::max);
    at_most(LARGEST_INSTANCE, &[("cpu", cpu), ("memory", memory), ("gpus", gpus), ("gpu_memory", gpu_memory)])?;
    at_most(
        LARGEST_INSTANCE,
        &[("gpu_memory", instance.shared_gpus.iter().fold(instance.gpu_memory, |a, &b| a.max(b)))],
    )?;
    at_most(LARGEST_FIGURE, &[("task_count", task_count)])
}

fn at_most(most: u32, figures: &[(&str, u32)]) -> Result<(), String> {
    match figures.iter().find(|&&(_, value)| value > most) {
        Some((name, value)) => Err(format!("{name} {value}, which is more than AWS ever gives")),
        None => Ok(()),
    }
}

fn repeated<'a>(names: impl Iterator<Item = &'a String>) -> Option<&'a String> {
    let mut names = Vec::from_iter(names);
    names.sort_unstable();
    names.windows(2).find(|pair| pair[0] == pair[1]).map(|pair| pair[0])
}
