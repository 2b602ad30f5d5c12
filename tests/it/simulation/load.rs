//! What tasks really use, and what CloudWatch shows of it. It is worked out when asked for, which keeps a seed cheap.

use std::collections::{BTreeMap, VecDeque};

use ecs_headroom::testing::aws::{MetricQuery, Readings};
use jiff::Timestamp;

use crate::fakes::standin::*;
use crate::fakes::world::is_serving;

pub const TARGET: f64 = 60.0;
/// Longer than any window that the product reads of a service.
const KEPT_MINUTES: i64 = 70;
const BURNS_FOR_SECONDS: i64 = 240;

/// The CPU of a service that has `aot_replicas`.
pub struct ServiceLoad {
    /// In percent of one task. All its tasks share it evenly.
    pub load: f64,
    /// The most that it has been.
    pub peak: f64,
    /// What a task uses instead while it starts.
    burn: f64,
    /// Each task's use, by the minute since 1970.
    minutes: VecDeque<(i64, Vec<f64>)>,
}

#[derive(Default)]
pub struct Loads {
    pub services: BTreeMap<String, ServiceLoad>,
    /// The CPU units that the whole cluster uses, where some tasks reserve none. CloudWatch may have no data on that.
    pub cluster_cpu: Option<u32>,
}

impl ServiceLoad {
    pub fn new(load: f64, burn: f64) -> Self {
        Self { load, peak: load, burn, minutes: VecDeque::new() }
    }

    /// The most tasks that ran in one of the minutes that tell of a reset.
    pub fn ran_lately(&self) -> u32 {
        self.minutes.iter().rev().take(20).map(|(_, tasks)| tasks.len() as u32).max().unwrap_or(0)
    }
}

impl Loads {
    /// Call before the account's clock moves on to `until`. Nothing has changed since it last moved.
    pub fn record(&mut self, account: &Account, until: Timestamp) {
        let (from, until) = (account.now.as_second() / 60, until.as_second() / 60);
        for (name, service) in self.services.iter_mut().filter(|_| from < until) {
            let is_own = |task: &&Task| task.group.strip_prefix("service:") == Some(name) && task.is_wanted();
            let tasks = account.clusters[PROD].tasks.values().filter(is_own);
            let starts: Vec<i64> = tasks.map(|task| task.created_at.as_second()).collect();
            for minute in from.max(until - KEPT_MINUTES)..until {
                let is_starting = |start: i64| 60 * minute - start < BURNS_FOR_SECONDS;
                let used = |&start| if is_starting(start) { service.burn } else { service.load / starts.len() as f64 };
                service.minutes.push_back((minute, starts.iter().map(used).collect()));
            }
            service.minutes.retain(|(minute, tasks)| *minute >= until - KEPT_MINUTES && !tasks.is_empty());
        }
    }

    pub fn readings(&self, account: &Account, query: &MetricQuery, (start, end): (Timestamp, Timestamp)) -> Readings {
        let Some((_, name)) = query.dimensions.iter().find(|(key, _)| *key == "ServiceName") else {
            let amount = match (query.name, query.statistic) {
                ("CPUUtilization", "Average") => self.cluster_cpu,
                ("CPUReservation", _) => Some(reserved_cpu(account)),
                _ => None,
            };
            let registered: u32 = fleet(account).map(|instance| instance.host.cpu).sum();
            let minute = Timestamp::constant(end.as_second() / 60 * 60 - 60, 0);
            return Vec::from_iter(
                amount.map(|amount| (minute, 100.0 * f64::from(amount) / f64::from(registered.max(1)))),
            );
        };
        let reading = |(minute, tasks): &(i64, Vec<f64>)| {
            let value = match (query.name, query.statistic) {
                ("LiveTaskCount", _) | (_, "SampleCount") => tasks.len() as f64,
                (_, "Maximum") => tasks.iter().copied().fold(0.0, f64::max),
                _ => tasks.iter().sum::<f64>() / tasks.len() as f64,
            };
            (Timestamp::constant(60 * minute, 0), value)
        };
        self.services[name].minutes.iter().map(reading).filter(|(at, _)| (start..end).contains(at)).collect()
    }
}

/// The newest record of each machine that is in service.
pub fn fleet(account: &Account) -> impl Iterator<Item = &Instance> {
    let members = account.groups.values().flat_map(|group| &group.members).filter(|member| is_serving(member));
    members.filter_map(|member| account.clusters[PROD].instances.values().rfind(|one| one.ec2_id == member.ec2_id))
}

pub fn reserved_cpu(account: &Account) -> u32 {
    let placed = account.clusters[PROD].tasks.values().filter(|task| task.is_wanted() && task.instance.is_some());
    placed.map(|task| task.definition.reserved_cpu()).sum()
}
