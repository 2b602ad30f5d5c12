//! The tags on a cluster's groups. A bad value falls back to the default and is reported.

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use regex::Regex;
use serde::Serialize;

use super::headroom::{self, Headroom};
use super::pattern::service_pattern;
use super::reader::{Reader, one_of};
use super::rollouts::Rollouts;
use super::schedule::{self, Schedule};
use super::{TaskName, cluster_name, yes_or_no};
use crate::cluster::model::{Group, Service};
use crate::text::{nearest, quoted, shell_word};

pub const SCHEDULABLE: &str = "aot_schedulable";
pub const CLUSTER_NAME: &str = "cluster_name";
/// As an instance's attribute or a service's tag, it keeps us from draining.
pub const KEEP: &str = "aot_keep";
/// Starts the name of each tag and attribute in which we keep state.
pub const STATE_PREFIX: &str = "aot_state_";
/// A week.
pub const MOST_IDLE_MINUTES: u32 = 10_080;
/// A tag's 256 characters hold at most 128.
const MOST_TASKS: usize = 200;

/// Includes keys in the wrong letter case, so that they get a warning.
pub fn is_ours(key: &str) -> bool {
    key.eq_ignore_ascii_case(CLUSTER_NAME) || key.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("aot_"))
}

/// What a service's `aot_keep` says, if it has one. In doubt it keeps.
pub fn keeps(service: &Service) -> Option<bool> {
    service.tag(KEEP).map(|value| yes_or_no(value) != Some(false))
}

/// The cluster that a group has opted in to, or nothing if it has opted out.
pub fn cluster_of(group: &Group) -> Result<Option<&str>, String> {
    let Some(value) = group.tags.get(SCHEDULABLE) else { return Ok(None) };
    if !switch(value).map_err(|allowed| bad_tag(group, SCHEDULABLE, value, &allowed))? {
        return Ok(None);
    }
    match group.tags.get(CLUSTER_NAME).filter(|value| !value.trim().is_empty()) {
        Some(value) => match cluster_name(value) {
            Some(name) => Ok(Some(name)),
            None => Err(bad_tag(group, CLUSTER_NAME, value, "the name or ARN of an ECS cluster")),
        },
        None => Err(format!(
            "group {} has no {CLUSTER_NAME} tag; add it with: {}",
            group.name,
            tag_command(&group.name, CLUSTER_NAME, "YOUR_CLUSTER")
        )),
    }
}

/// The shell command that sets a tag.
pub fn tag_command(group: &str, key: &str, value: &str) -> String {
    tags_command(group, &[(key, value)])
}

/// The shell command that sets both tags of a group that is to be counted.
pub fn opt_in_command(group: &str, cluster: &str) -> String {
    tags_command(group, &[(SCHEDULABLE, "yes"), (CLUSTER_NAME, cluster)])
}

/// Text that a shell or the AWS CLI's shorthand would act on goes as quoted JSON.
fn tags_command(group: &str, tags: &[(&str, &str)]) -> String {
    let is_plain = |text: &str| shell_word(text) == text;
    let words = if is_plain(group) && tags.iter().all(|(key, value)| is_plain(key) && is_plain(value)) {
        let word = |(key, value): &(&str, &str)| {
            format!(
                "ResourceId={group},ResourceType=auto-scaling-group,Key={key},Value={value},PropagateAtLaunch=false"
            )
        };
        tags.iter().map(word).collect::<Vec<_>>().join(" ")
    } else {
        let json = |(key, value): &(&str, &str)| {
            serde_json::json!({
                "ResourceId": group, "ResourceType": "auto-scaling-group", "Key": key, "Value": value, "PropagateAtLaunch": false,
            })
        };
        shell_word(&serde_json::Value::from_iter(tags.iter().map(json)).to_string())
    };
    format!("aws autoscaling create-or-update-tags --tags {words}")
}

fn bad_tag(group: &Group, key: &str, value: &str, allowed: &str) -> String {
    format!("group {}: tag {key} is {}, but must be {allowed}", group.name, quoted(value))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Off,
    Plan,
    Out,
    /// We take instances out, and something else grows the group.
    In,
    Auto,
}

impl Mode {
    /// Whether instances are taken out. `plan` only says which would be.
    pub fn removes(self) -> bool {
        matches!(self, Self::Plan | Self::In | Self::Auto)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct GroupSettings {
    pub headroom: Headroom,
    pub start_percent: f32,
    pub spare_percent: u32,
    pub schedule: Schedule,
    pub eni_limit: Option<u32>,
    pub mode: Mode,
    pub idle: SignedDuration,
    pub boot: SignedDuration,
    pub priority: u32,
    pub rollouts: Rollouts,
    pub consolidation: Consolidation,
    pub repair: bool,
    /// At some time, by the tag or by a window.
    pub renew: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Consolidation {
    /// At some time, by the tag or by a window.
    pub is_on: bool,
    /// For so long the room must have been spare, the group not have grown, and the tasks have run.
    pub wait: SignedDuration,
    /// Of the group, at once.
    pub percent: u32,
}

impl GroupSettings {
    pub fn may_consolidate_at(&self, time: Timestamp) -> bool {
        self.consolidation.is_on && self.schedule.allows(time, |window| window.consolidate)
    }

    pub fn may_renew_at(&self, time: Timestamp) -> bool {
        self.renew && self.schedule.allows(time, |window| window.renew)
    }
    /// Whether its headroom is `auto` at some time.
    pub fn learns(&self) -> bool {
        self.headrooms().any(|headroom| headroom == Headroom::Auto)
    }

    /// Whether it is at all times.
    pub fn only_learns(&self) -> bool {
        self.headrooms().all(|headroom| headroom == Headroom::Auto)
    }

    /// The tag's, and each window's.
    pub fn headrooms(&self) -> impl Iterator<Item = Headroom> {
        [self.headroom].into_iter().chain(self.schedule.windows.iter().filter_map(|window| window.headroom))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct BadSetting {
    pub message: String,
    /// A good value could have given another count.
    pub changes_count: bool,
    /// Otherwise it only names a task that is gone, and other tasks still get their room.
    pub stops_growth: bool,
}

/// The settings of one cluster.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// In the order of the cluster's groups.
    pub groups: Vec<GroupSettings>,
    /// Each with the group that names it.
    pub tasks: Vec<(TaskName, String)>,
    pub ignore: Vec<Regex>,
    pub daemons: Vec<Regex>,
    /// What those two say of `service:NAME`.
    ignored_services: Vec<Regex>,
    daemon_services: Vec<Regex>,
    /// Some group asks for scaling, or tries to.
    pub scaling_asked: bool,
    pub bad: Vec<BadSetting>,
    pub warnings: Vec<String>,
}

impl Settings {
    pub fn read(groups: &[Group]) -> Self {
        let mut settings = Self::default();
        for group in groups {
            settings.read_group(group);
        }
        settings
    }

    /// Whether the cluster's history is kept and read.
    pub fn learns(&self) -> bool {
        self.groups.iter().any(GroupSettings::learns)
    }

    /// Whether planning needs more than the count does.
    pub fn needs_more_reads(&self) -> bool {
        self.scaling_asked || self.learns()
    }

    pub fn ignores(&self, name: &str) -> bool {
        self.ignore.iter().any(|pattern| pattern.is_match(name))
    }

    pub fn is_daemon(&self, family: &str) -> bool {
        self.daemons.iter().any(|pattern| pattern.is_match(family))
    }

    /// By its name, or as `service:NAME`.
    pub fn ignores_service(&self, name: &str) -> bool {
        self.ignores(name) || self.ignored_services.iter().any(|pattern| pattern.is_match(&format!("service:{name}")))
    }

    /// A daemon service, or one that stands in for a daemon.
    pub fn is_daemon_service(&self, service: &Service) -> bool {
        service.daemon || self.daemon_services.iter().any(|named| named.is_match(&format!("service:{}", service.name)))
    }

    fn read_group(&mut self, group: &Group) {
        let get = |key: &str| group.tags.get(key).cloned();
        let mut tags = Reader::new("tag", &get);
        self.ignore.extend(tags.pattern("aot_ignore"));
        self.daemons.extend(tags.pattern("aot_daemons"));
        self.ignored_services.extend(tags.text("aot_ignore").as_deref().and_then(service_pattern));
        self.daemon_services.extend(tags.text("aot_daemons").as_deref().and_then(service_pattern));
        let tasks = tags.read("aot_tasks", task_list).unwrap_or_default();
        self.tasks.extend(tasks.into_iter().map(|task| (task, group.name.clone())));
        let minutes = |minutes: u32| SignedDuration::from_mins(minutes.into());
        let schedule = Schedule {
            windows: tags.read("aot_schedule", schedule::windows).unwrap_or_default(),
            zone: tags.read("aot_timezone", schedule::zone).unwrap_or(TimeZone::UTC),
        };
        let headroom = tags.read("aot_headroom", Headroom::parse).unwrap_or_default();
        // A group that keeps no room on purpose gives spare room up as soon as it would an idle instance.
        let spare_minutes = if headroom.slots() == Some(0) { 10 } else { 20 };
        self.groups.push(GroupSettings {
            headroom,
            start_percent: tags.read("aot_start_percent", headroom::start_percent).unwrap_or(99.0),
            spare_percent: tags.read("aot_spare_percent", headroom::spare_percent).unwrap_or(50),
            eni_limit: tags.number("aot_eni_limit", 0..=1000),
            mode: tags.read("aot_scaling", mode).unwrap_or(Mode::Off),
            idle: minutes(tags.number("aot_idle_minutes", 0..=MOST_IDLE_MINUTES).unwrap_or(10)),
            boot: minutes(tags.number("aot_boot_minutes", 1..=1440).unwrap_or(15)),
            priority: tags.number("aot_priority", 0..=1_000_000).unwrap_or(100),
            rollouts: tags.read("aot_rollouts", Rollouts::parse).unwrap_or(Rollouts::Wait),
            consolidation: Consolidation {
                is_on: tags.read("aot_consolidate", switch) == Some(true)
                    || schedule.ever_allows(|window| window.consolidate),
                wait: minutes(tags.number("aot_consolidate_minutes", 0..=MOST_IDLE_MINUTES).unwrap_or(spare_minutes)),
                percent: tags.number("aot_consolidate_percent", 0..=100).unwrap_or(10),
            },
            repair: tags.read("aot_repair", switch) == Some(true),
            renew: tags.read("aot_renew", switch) == Some(true) || schedule.ever_allows(|window| window.renew),
            schedule,
        });
        self.scaling_asked |= tags.text("aot_scaling").is_some_and(|text| mode(&text) != Ok(Mode::Off));
        self.bad.extend(tags.errors.into_iter().map(|(key, error)| BadSetting {
            message: format!("group {}: {error}", group.name),
            changes_count: matches!(key, "aot_tasks" | "aot_ignore" | "aot_daemons" | "aot_eni_limit"),
            stops_growth: true,
        }));
        tags.known.extend([SCHEDULABLE, CLUSTER_NAME]);
        let is_known = |key: &str| tags.known.contains(&key) || key.starts_with(STATE_PREFIX);
        for key in group.tags.keys().filter(|key| is_ours(key) && !is_known(key)) {
            let like = nearest(key, tags.known.iter().copied())[0];
            self.warnings.push(format!("group {}: unknown tag {}; the nearest is {like}", group.name, quoted(key)));
        }
    }
}

fn switch(text: &str) -> Result<bool, String> {
    yes_or_no(text).ok_or("yes, true, no or false".into())
}

fn mode(text: &str) -> Result<Mode, String> {
    use Mode::*;
    one_of(text, &[("off", Off), ("plan", Plan), ("in", In), ("out", Out), ("auto", Auto)])
}

fn task_list(text: &str) -> Result<Vec<TaskName>, String> {
    let items = || text.split(',').filter(|item| !item.trim().is_empty());
    if items().nth(MOST_TASKS).is_some() {
        return Err(format!("a list of at most {MOST_TASKS} tasks"));
    }
    items().map(TaskName::parse).collect::<Result<_, _>>().map_err(|why| format!("tasks separated by commas: {why}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn group(name: &str, tags: &[(&str, &str)]) -> Group {
        let tags = tags.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
        Group { name: name.into(), tags, ..Group::default() }
    }

    #[test]
    fn a_bad_value_names_the_group_the_tag_and_what_is_allowed() {
        let settings = Settings::read(&[group("spot", &[("aot_headroom", "-1"), ("aot_ignore", "(")])]);
        let bad: Vec<_> = settings.bad.iter().map(|bad| (bad.message.as_str(), bad.changes_count)).collect();
        assert_eq!(
            bad,
            [
                (r#"group spot: tag aot_ignore is "(", but must be a regular expression (unclosed group)"#, true),
                (
                    r#"group spot: tag aot_headroom is "-1", but must be a whole number from 0 to 10000, a whole percentage up to 1000%, or auto"#,
                    false
                ),
            ]
        );
        assert_eq!(settings.groups[0].headroom, Headroom::Slots(2));
    }

    #[test]
    fn a_misspelt_key_gets_a_warning_with_the_nearest_one() {
        let settings = Settings::read(&[group("spot", &[("AOT_Headroom", "4"), ("aot_state_x", "")])]);
        assert_eq!(settings.warnings, [r#"group spot: unknown tag "AOT_Headroom"; the nearest is aot_headroom"#]);
    }

    #[test]
    fn patterns_and_lists_past_their_limits_are_refused() {
        let (long, deep, many) = ("a".repeat(5000), "(".repeat(200) + &")".repeat(200), "a,".repeat(201));
        for (key, value, cause) in [
            ("aot_ignore", &*long, "longer than 4096"),
            ("aot_ignore", &deep, "nested"),
            ("aot_daemons", "(a{1000}){1000}", "size limit"),
            ("aot_tasks", &many, "at most 200"),
        ] {
            let message = &Settings::read(&[group("g", &[(key, value)])]).bad[0].message;
            assert!(message.contains(cause) && message.len() < 400, "{message}");
        }
    }

    #[test]
    fn a_group_name_stays_text_in_the_command_that_tags_it() {
        let message = cluster_of(&group("it's $(here)", &[(SCHEDULABLE, " YES ")])).unwrap_err();
        assert!(message.contains(r#"--tags '[{"ResourceId":"it'\''s $(here)","#), "{message}");
    }
}
