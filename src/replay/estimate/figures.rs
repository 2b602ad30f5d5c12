//! An estimate, as its JSON has it.

use jiff::Timestamp;
use serde::Serialize;

use super::bill::{Hour, Resized, Week};
use super::past::Amounts;
use crate::replay::simulate::Setup;

#[derive(Debug, Default, Serialize)]
pub struct Estimate {
    pub cluster: String,
    pub from: Timestamp,
    pub span_seconds: u32,
    /// `None` where no fair figure can be given.
    pub figures: Option<Figures>,
    /// Each on top of those before it.
    pub levers: Vec<Lever>,
    /// By all the levers.
    pub total: Option<Saving>,
    pub weeks: Vec<Week>,
    /// Why there is no figure.
    pub obstacles: Vec<String>,
    pub assumptions: Vec<String>,
}

/// The cluster as it ran, and with the lever `scaling` alone.
#[derive(Debug, Serialize)]
pub struct Figures {
    /// Its instance is the commonest, and its price the mean.
    #[serde(flatten)]
    pub setup: Setup,
    pub tasks: usize,
    pub actual: Cost,
    pub replayed: Cost,
    #[serde(flatten)]
    pub saving: Saving,
    /// The least and the most that `scaling` may save, where something had to be guessed.
    pub range: Option<[Saving; 2]>,
    /// `cpu` or `memory`: the one of which more was reserved. The two shares are of what was paid for.
    pub scarcer: &'static str,
    pub reserved_percent: Option<f64>,
    pub used_percent: Option<f64>,
    pub waited_percent: f64,
    pub wait_median_seconds: u32,
    pub moves: u32,
    /// The groups to tag, and the tags that the replay ran with, but with `aot_scaling=plan` in place of `mode`.
    pub groups: Vec<String>,
    pub tags: Vec<String>,
    pub mode: &'static str,
    /// Each whole hour as it ran, and what the replay paid for in it.
    #[serde(skip)]
    pub hours: Vec<(Hour, Amounts)>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Cost {
    pub instance_hours: f64,
    pub peak_instances: u32,
    /// Without prices, instances of mixed sizes count by their sizes.
    pub hours_a_month: f64,
    pub money_a_month: Option<f64>,
}

/// Below zero where the change takes more.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Saving {
    pub hours_saved_a_month: f64,
    pub money_saved_a_month: Option<f64>,
    /// Of the bill as it ran. Without prices, instances count by their sizes.
    pub saved_percent: f64,
}

#[derive(Debug, Serialize)]
pub struct Lever {
    pub name: &'static str,
    #[serde(flatten)]
    pub saving: Saving,
    /// With this lever and those before it.
    pub waited_percent: f64,
    pub change: String,
    /// For `right_size`, the largest saving first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub services: Vec<Resized>,
    /// Otherwise `change` only says why there is none.
    #[serde(skip)]
    pub is_advised: bool,
}

/// Every cluster on EC2.
#[derive(Debug, Serialize)]
pub struct AccountEstimate {
    /// Of the clusters that have a figure. `None` unless all of those have prices.
    pub money_a_month: Option<f64>,
    /// A cluster whose levers would cost more is left as it is.
    pub money_saved_a_month: Option<f64>,
    /// The largest saving first.
    pub clusters: Vec<Estimate>,
}

impl Estimate {
    pub fn refused(cluster: &str, obstacle: String) -> Self {
        Self { cluster: cluster.to_owned(), obstacles: vec![obstacle], ..Self::default() }
    }

    /// The total, unless the cluster is best left as it is.
    pub fn gain(&self) -> Option<Saving> {
        self.total.filter(|total| total.saved_percent > 0.0)
    }

    pub fn largest_lever(&self) -> Option<&Lever> {
        let gaining = self.levers.iter().filter(|lever| lever.saving.saved_percent > 0.0 && self.gain().is_some());
        gaining.max_by(|a, b| a.saving.saved_percent.total_cmp(&b.saving.saved_percent))
    }
}

impl AccountEstimate {
    pub fn new(mut clusters: Vec<Estimate>) -> Self {
        let rank = |one: &Estimate| one.total.map(|total| (total.money_saved_a_month, total.hours_saved_a_month));
        clusters.sort_by(|a, b| rank(b).partial_cmp(&rank(a)).unwrap_or(std::cmp::Ordering::Equal));
        let known = || clusters.iter().filter_map(|one| one.figures.as_ref().zip(one.total));
        Self {
            money_a_month: known().next().and(known().map(|(figures, _)| figures.actual.money_a_month).sum()),
            money_saved_a_month: known()
                .next()
                .and(known().map(|(_, total)| Some(total.money_saved_a_month?.max(0.0))).sum()),
            clusters,
        }
    }
}
