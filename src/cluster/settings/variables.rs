//! The environment variables, which hold for every cluster.

use regex::Regex;

use super::datadog::DatadogSettings;
use super::reader::{Reader, one_of};
use super::yes_or_no;

/// How many metrics a pass publishes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Minimal,
    Standard,
    Detailed,
}

#[derive(Clone, Debug)]
pub struct Variables {
    pub namespace: String,
    pub level: Level,
    pub clusters: Option<Regex>,
    pub calls_per_second: f64,
    pub allow_scaling: bool,
    pub allow_service_scaling: bool,
    /// Events are routed to the function. It only passes that on, for `check`.
    pub wake_on_events: bool,
    /// Nothing unless `SINKS` names it.
    pub datadog: Option<DatadogSettings>,
    /// The dimension of the heartbeat.
    pub function_name: String,
}

impl Variables {
    pub fn from_env() -> Result<Self, String> {
        Self::read(|name| std::env::var_os(name).map(|value| value.to_string_lossy().into_owned()))
    }

    /// An empty variable counts as not set. The error names every bad one.
    pub fn read(get: impl Fn(&str) -> Option<String>) -> Result<Self, String> {
        let mut reader = Reader::new("variable", &get);
        let variables = Self {
            namespace: reader.read("METRIC_NAMESPACE", namespace).unwrap_or_else(|| "ECS/Headroom".to_owned()),
            level: reader.read("METRICS", level).unwrap_or(Level::Standard),
            clusters: reader.pattern("CLUSTERS"),
            calls_per_second: reader.read("ECS_CALLS_PER_SECOND", rate).unwrap_or(15.0),
            allow_scaling: reader.read("ALLOW_SCALING", switch) == Some(true),
            allow_service_scaling: reader.read("ALLOW_SERVICE_SCALING", switch) == Some(true),
            wake_on_events: reader.read("WAKE_ON_EVENTS", switch) == Some(true),
            datadog: DatadogSettings::read(&mut reader),
            function_name: get("AWS_LAMBDA_FUNCTION_NAME").filter(|name| !name.is_empty()).unwrap_or("cli".into()),
        };
        reader.finish().map(|()| variables)
    }

    pub fn covers(&self, cluster: &str) -> bool {
        self.clusters.as_ref().is_none_or(|pattern| pattern.is_match(cluster))
    }
}

fn namespace(text: &str) -> Result<String, String> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || ".-_/#: ".contains(c);
    if text.starts_with("AWS/") {
        Err("outside AWS/, which CloudWatch reserves; the default is ECS/Headroom".into())
    } else if text.len() > 255 || text.starts_with(':') || !text.chars().all(allowed) {
        Err("up to 255 letters, digits, spaces and .-_/#: that do not start with a colon".into())
    } else {
        Ok(text.to_owned())
    }
}

fn level(text: &str) -> Result<Level, String> {
    one_of(text, &[("minimal", Level::Minimal), ("standard", Level::Standard), ("detailed", Level::Detailed)])
}

fn switch(text: &str) -> Result<bool, String> {
    yes_or_no(text).ok_or("true or false".into())
}

fn rate(text: &str) -> Result<f64, String> {
    text.parse().ok().filter(|rate: &f64| rate.is_finite() && *rate > 0.0).ok_or("a positive number, such as 15".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(set: &[(&str, &str)]) -> Result<Variables, String> {
        Variables::read(|name| set.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string()))
    }

    #[test]
    fn all_bad_variables_are_reported_together() {
        let bad = [
            ("METRIC_NAMESPACE", "AWS/ECS"),
            ("METRICS", "all"),
            ("CLUSTERS", "a)|(b"),
            ("ECS_CALLS_PER_SECOND", "NaN"),
            ("ALLOW_SCALING", "on"),
            ("ALLOW_SERVICE_SCALING", "1"),
        ];
        let message = read(&bad).unwrap_err();
        for (name, value) in bad {
            assert!(message.contains(&format!("{name} is \"{value}\", but must be")), "{message}");
        }
    }

    #[test]
    fn the_cluster_pattern_matches_whole_names_and_an_empty_one_matches_all() {
        let variables = read(&[("CLUSTERS", "prod|stage-.*")]).unwrap();
        assert!(variables.covers("prod") && variables.covers("stage-1") && !variables.covers("prod-2"));
        assert!(read(&[("CLUSTERS", " ")]).unwrap().covers("anything"));
    }
}
