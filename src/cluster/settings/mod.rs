//! Tags and variables, turned into checked values.

mod datadog;
pub mod headroom;
mod pattern;
mod reader;
mod rollouts;
pub mod schedule;
pub mod size;
pub mod tags;
mod task_name;
mod variables;

pub use datadog::{ApiKey, DatadogSettings, KeySource};
pub use headroom::{DEFAULT_HEADROOM, Headroom, MOST_HEADROOM};
pub use pattern::{pattern, whole_name_pattern};
pub use reader::Reader;
pub use rollouts::Rollouts;
pub use tags::{GroupSettings, Mode, Settings};
pub use task_name::TaskName;
pub use variables::{Level, Variables};

/// The name in a cluster's name or ARN.
pub fn cluster_name(text: &str) -> Option<&str> {
    let text = text.trim();
    let name = if text.starts_with("arn:") { text.split_once(":cluster/")?.1 } else { text };
    is_ecs_name(name).then_some(name)
}

/// ECS's rule for the names of clusters, services and families.
fn is_ecs_name(name: &str) -> bool {
    (1..=255).contains(&name.len()) && name.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'-' || c == b'_')
}

fn yes_or_no(text: &str) -> Option<bool> {
    match text.trim().to_lowercase().as_str() {
        "yes" | "true" => Some(true),
        "no" | "false" => Some(false),
        _ => None,
    }
}
