//! What the instances that ran cost, in all and by the week.

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::past::{Amounts, Fleet, Past, amounts, each_minute, rounded, weight};
use super::types;
use crate::cluster::model::Resources;

const WEEK_HOURS: usize = 168;
const LISTED: &str = "Prices are AWS's list prices for the instances alone, in US dollars (yuan in China)";

/// What the user says of prices.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pricing {
    /// The mean for an hour of the instances that ran.
    pub price: Option<f64>,
    /// Off what is not Spot.
    pub discount_percent: f64,
}

/// One hour as it ran.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hour {
    pub instances: f64,
    pub cost: f64,
    pub paid_for: Amounts,
    pub reserved: Option<Amounts>,
    pub used: Option<Amounts>,
}

#[derive(Debug, Serialize)]
pub struct Week {
    pub from: Timestamp,
    /// The oldest may be short.
    pub days: f64,
    pub instance_hours: f64,
    pub money: Option<f64>,
    pub reserved_vcpu_hours: Option<f64>,
    pub money_a_reserved_vcpu_hour: Option<f64>,
}

/// A service that could reserve less.
#[derive(Debug, Serialize)]
pub struct Resized {
    pub name: String,
    pub from: Resources,
    pub to: Resources,
    /// Its part of the lever's saving, by the room that it frees.
    pub money_saved_a_month: Option<f64>,
    #[serde(skip)]
    pub job: usize,
    #[serde(skip)]
    pub freed: f64,
}

impl Pricing {
    /// Gives each kind and offer the price to reckon with, and says whether that is money. If not, an hour of the mean
    /// instance costs 1.
    pub fn apply(self, fleet: &mut Fleet) -> bool {
        let is_listed = fleet.groups.iter().flat_map(|group| &group.kinds).all(|kind| kind.price.is_some());
        let (mut cost, mut hours) = (0.0, 0.0);
        for group in &mut fleet.groups {
            for (kind, record) in group.kinds.iter_mut().zip(&group.pool.kinds) {
                let price = kind.price.filter(|_| is_listed).unwrap_or(weight(record.registered.plus(kind.daemons)));
                let ran: f64 = kind.hours.iter().skip(fleet.earlier_hours).sum();
                (kind.price, cost, hours) = (Some(price), cost + ran * price, hours + ran);
            }
        }
        // Each type costs as much more or less than the mean as the list says, or else its size.
        let mean = self.price.or((!is_listed).then_some(1.0));
        let scale = mean.map_or(1.0, |mean| mean * hours / cost.max(1e-9));
        let is_money = is_listed || self.price.is_some();
        let off = |spot: bool| if spot || !is_money { 1.0 } else { 1.0 - self.discount_percent / 100.0 };
        fleet.offers.retain(|_| is_listed);
        for offer in &mut fleet.offers {
            (offer.on_demand, offer.spot) =
                (offer.on_demand * scale * off(false), offer.spot.map(|price| price * scale));
        }
        for kind in fleet.groups.iter_mut().flat_map(|group| &mut group.kinds) {
            kind.price = kind.price.map(|price| price * scale * off(kind.spot));
        }
        is_money
    }

    pub fn assumption(self, is_money: bool, fleet: &Fleet) -> String {
        let mut kinds = fleet.groups.iter().flat_map(|group| group.kinds.iter().zip(&group.pool.kinds));
        let (is_mixed, has_spot) = (kinds.clone().count() > 1, kinds.clone().any(|(kind, _)| kind.spot));
        let has_types = kinds.all(|(_, record)| types::offer_of(record, &fleet.offers).is_some());
        let prices = match self.price {
            _ if !is_money => {
                let hours = if is_mixed { "hours of today's mean size" } else { "hours" };
                return format!(
                    "No list price is known for some instances, so there are only {hours}; --price gives money."
                );
            }
            Some(price) if is_mixed => {
                let by = if has_types { "list price" } else { "size" };
                format!("An instance costs {price} an hour on average, and each type more or less by its {by}")
            }
            Some(price) if has_types => {
                format!("An instance costs {price} an hour, and other types more or less as their list prices do")
            }
            Some(price) => format!("An instance costs {price} an hour"),
            None if has_spot => format!("{LISTED}, with Spot at its mean over these days"),
            None => LISTED.into(),
        };
        match self.discount_percent {
            0.0 => format!("{prices}."),
            percent => format!("{prices}, less {percent}% on what is not Spot."),
        }
    }
}

/// From the fleet's first hour on.
pub fn hours(fleet: &Fleet) -> Vec<Hour> {
    let loads = fleet.reserved.iter().zip(&fleet.used);
    let mut hours: Vec<Hour> = loads.map(|(&reserved, &used)| Hour { reserved, used, ..Hour::default() }).collect();
    for (kind, size) in fleet.groups.iter().flat_map(|group| group.sizes()) {
        for (hour, ran) in hours.iter_mut().zip(&kind.hours) {
            hour.instances += ran;
            hour.cost += ran * kind.price.unwrap_or(0.0);
            hour.paid_for = [0, 1].map(|at| hour.paid_for[at] + ran * amounts(size)[at]);
        }
    }
    hours
}

/// How much less and how much more the bill would be, had the instances of unknown kind been the cheapest or the dearest.
pub fn doubt(fleet: &Fleet) -> [f64; 2] {
    fleet.groups.iter().fold([0.0; 2], |[less, more], group| {
        let prices = || group.kinds.iter().filter_map(|kind| kind.price);
        let mean = prices().sum::<f64>() / group.kinds.len() as f64;
        let (least, most) = (prices().fold(mean, f64::min), prices().fold(mean, f64::max));
        [less + group.unsure_hours * (mean - least), more + group.unsure_hours * (most - mean)]
    })
}

/// Counted back from the end, the oldest first. `hours` are whole ones, and begin at `from`.
pub fn weeks(hours: &[Hour], from: Timestamp, is_money: bool) -> Vec<Week> {
    let (mut weeks, mut from) = (Vec::new(), from);
    for week in hours.rchunks(WEEK_HOURS).rev() {
        let (instance_hours, cost) =
            week.iter().fold((0.0, 0.0), |sum, hour| (sum.0 + hour.instances, sum.1 + hour.cost));
        let known = || week.iter().filter_map(|hour| Some((hour.cost, hour.reserved?[0] / 1024.0)));
        let reserved = Some(known().map(|hour| hour.1).sum::<f64>()).filter(|&reserved| reserved > 0.0);
        let each = reserved.map(|reserved| known().map(|hour| hour.0).sum::<f64>() / reserved);
        if week.len() >= 24 && (instance_hours > 0.0 || !weeks.is_empty()) {
            weeks.push(Week {
                from,
                days: rounded(week.len() as f64 / 24.0, 1),
                instance_hours: rounded(instance_hours, 1),
                money: is_money.then(|| rounded(cost, 2)),
                reserved_vcpu_hours: reserved.map(|reserved| rounded(reserved, 1)),
                money_a_reserved_vcpu_hour: each.filter(|_| is_money).map(|each| rounded(each, 4)),
            });
        }
        from += SignedDuration::from_hours(week.len() as i64);
    }
    weeks
}

/// Those that would free most come first.
pub fn resized(past: &Past) -> Vec<Resized> {
    let resized = past.services.iter().enumerate().filter_map(|(job, service)| {
        let (to, minutes) = (service.smaller?, each_minute(&service.tasks, past.minutes).map(f64::from).sum::<f64>());
        let freed = minutes * weight(service.size.minus(to));
        Some(Resized { name: service.name.clone(), from: service.size, to, money_saved_a_month: None, job, freed })
    });
    let mut resized: Vec<Resized> = resized.filter(|one| one.freed > 0.0).collect();
    resized.sort_by(|a, b| b.freed.total_cmp(&a.freed));
    resized
}
