//! Tags and variables, turned into checked values.

pub mod size;
pub mod tags;
mod task_name;
mod variables;

use regex::{Regex, RegexBuilder};

pub use tags::{GroupSettings, Mode, Settings};
pub use task_name::TaskName;
pub use variables::{Level, Variables};

/// In characters. A tag's value holds 256, and a constraint 2,000.
pub const LONGEST_PATTERN: usize = 4096;
const DEEPEST_PATTERN: u32 = 128;
const LARGEST_COMPILED_PATTERN: usize = 2 << 20;

/// Compiles someone else's regular expression, within limits. The error is one line.
pub fn pattern(text: &str) -> Result<Regex, String> {
    if text.chars().count() > LONGEST_PATTERN {
        return Err(format!("it is longer than {LONGEST_PATTERN} characters"));
    }
    let compiled = RegexBuilder::new(text).nest_limit(DEEPEST_PATTERN).size_limit(LARGEST_COMPILED_PATTERN).build();
    compiled.map_err(|error| error.to_string().lines().last().unwrap_or_default().replace("error: ", ""))
}

/// A regular expression that must match the whole of a name.
pub fn whole_name_pattern(text: &str) -> Result<Regex, String> {
    // Alone first: `a)|(b` would pass once wrapped, and match more than whole names.
    pattern(text)?;
    pattern(&format!("^(?:{text})$"))
}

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
