//! What CloudWatch's history says about a cluster's settings. Missing data is never read as zero.

mod history;
mod room;
mod services;
#[cfg(test)]
mod tests;

use serde::Serialize;

pub use history::{History, MOST_DAYS, Series, USAGE_PERIOD_SECONDS, Window};
pub use room::{Change, Room, Spells, Verdict};
pub use services::{MARGIN_PERCENT, ServiceUse, Use};

use crate::count::Count;
use crate::model::Cluster;
use crate::settings::tags::{DEFAULT_HEADROOM, tag_command};
use crate::settings::{Mode, Settings};
use crate::workload::Workload;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Advice {
    pub cluster: String,
    /// Where the count's history was looked for.
    pub namespace: String,
    #[serde(flatten)]
    pub window: Window,
    /// The largest `aot_headroom` among the cluster's groups, as it is now.
    pub headroom: u32,
    /// Whether some group's `aot_scaling` lets us grow it.
    pub scaling: bool,
    pub room: Room,
    pub advice: Verdict,
    /// The shell commands that follow the advice.
    pub commands: Vec<String>,
    /// The count now.
    pub schedulable_containers: u64,
    pub services: Vec<ServiceUse>,
    pub count_if_all_smaller: Option<u64>,
    pub warnings: Vec<String>,
}

impl Advice {
    pub fn new(cluster: &Cluster, namespace: &str, history: &History, window: Window) -> Self {
        let settings = Settings::read(&cluster.groups);
        let workload = Workload::new(cluster, &settings, None);
        let headroom = settings.groups.iter().map(|group| group.headroom).max().unwrap_or(DEFAULT_HEADROOM);
        let room = Room::new(history, &window);
        let advice = room.verdict(headroom);
        // The largest value rules, so a group that keeps less on purpose is left alone.
        let command = |new: u32| {
            let groups = cluster.groups.iter().zip(&settings.groups);
            let ruling = groups.filter(move |(_, own)| own.headroom == headroom || own.headroom > new);
            ruling.map(move |(group, _)| tag_command(&group.name, "aot_headroom", &new.to_string()))
        };
        let (services, count_if_all_smaller) = services::review(cluster, &settings, history, &window);
        Self {
            cluster: cluster.name.clone(),
            namespace: namespace.to_owned(),
            window,
            headroom,
            scaling: settings.groups.iter().any(|group| group.mode >= Mode::Out),
            commands: advice.headroom.into_iter().flat_map(command).collect(),
            room,
            advice,
            schedulable_containers: Count::of_cluster(&workload).value,
            services,
            count_if_all_smaller,
            warnings: workload.bad.iter().map(|bad| bad.message.clone()).collect(),
        }
    }
}
