//! Reads what `estimate --save` wrote, in this version or the one before.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::past::*;
use crate::cluster::model::{MOST_INSTANCES, Resources};
use crate::replay::simulate::scene::{FirstHost, Pool};
use crate::replay::simulate::{DEFAULT_BOOT_SECONDS, Placement, REPLAYED_SECONDS};

/// Of one group.
const MOST_ZONES_OR_KINDS: usize = 100;

/// One cluster, or every cluster of an account.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Saved {
    One(Box<Past>),
    Account(Vec<Past>),
}

impl Saved {
    pub fn pasts(&self) -> &[Past] {
        match self {
            Self::One(past) => std::slice::from_ref(past),
            Self::Account(pasts) => pasts,
        }
    }
}

#[derive(Deserialize)]
struct Head {
    version: u32,
}

/// Version 1 has all groups as one, of one kind of instance.
#[derive(Deserialize)]
struct Fleet1 {
    groups: Vec<String>,
    instance: Resources,
    zones: u32,
    min_size: u32,
    placement: Placement,
    instances: Counts,
    standalone: Vec<Resources>,
    assumptions: Vec<String>,
}

pub fn parse(text: &[u8]) -> Result<Saved, String> {
    let is_account = text.trim_ascii_start().starts_with(b"[");
    let heads: Vec<Head> = if is_account { read(text)? } else { vec![read(text)?] };
    let saved = match heads.iter().map(|head| head.version).find(|&version| version != VERSION) {
        Some(1) if !is_account => Saved::One(from_version_1(read(text)?).ok_or(UNSOUND)?.into()),
        Some(version) => {
            return Err(format!("it has version {version}, and this release reads up to {VERSION}; upgrade"));
        }
        None if is_account => Saved::Account(read(text)?),
        None => Saved::One(read(text)?),
    };
    if saved.pasts().iter().all(is_sound) { Ok(saved) } else { Err(UNSOUND.into()) }
}

const UNSOUND: &str = "its counts are out of order or past a limit; save it again";

fn read<T: DeserializeOwned>(text: &[u8]) -> Result<T, String> {
    serde_json::from_slice(text).map_err(|error| format!("this is not what `estimate --save` writes: {error}"))
}

fn from_version_1(old: Past<Fleet1>) -> Option<Past> {
    let Past { cluster, from, minutes, services, notes, fleet, obstacles, .. } = old;
    let mut past = Past { obstacles, ..Past::new(&cluster, from, minutes, services, notes) };
    let Some(fleet) = fleet else { return Some(past) };
    let peak_instances = fleet.instances.iter().map(|step| step.1).max().unwrap_or(0);
    let is_bounded = peak_instances <= MOST_INSTANCES && (1..=MOST_ZONES_OR_KINDS as u32).contains(&fleet.zones);
    (is_bounded && is_sound(&past) && is_in_order(&fleet.instances, minutes)).then_some(())?;

    let ran: Vec<f64> = each_minute(&fleet.instances, minutes).map(f64::from).collect();
    let mut pool = Pool::plain(&fleet.groups.join(", "), fleet.instance, fleet.zones);
    let host = |at: usize| FirstHost { zone: at % fleet.zones as usize, ..FirstHost::default() };
    (pool.group.min, pool.hosts) = (fleet.min_size, (0..ran[0] as usize).map(host).collect());
    let kinds = vec![KindPast { hours: hourly(&ran), ..KindPast::default() }];
    past.notes.extend(fleet.assumptions);
    past.fleet = Some(Fleet {
        reserved: vec![None; kinds[0].hours.len()],
        used: vec![None; kinds[0].hours.len()],
        groups: vec![GroupPast { pool, kinds, unsure_hours: 0.0 }],
        placement: fleet.placement,
        boot_seconds: DEFAULT_BOOT_SECONDS,
        peak_instances,
        standalone: fleet.standalone.iter().map(|&size| TaskPast::new("", size, vec![(0, 1)])).collect(),
        earlier_hours: 0,
        overuse: None,
        offers: Vec::new(),
        is_guessed: false,
    });
    Some(past)
}

fn is_in_order(counts: &Counts, minutes: u32) -> bool {
    counts.is_sorted_by(|a, b| a.0 < b.0) && counts.last().is_none_or(|last| last.0 < minutes)
}

fn is_sound(past: &Past) -> bool {
    let is_work = |work: &TaskPast| {
        is_in_order(&work.tasks, past.minutes) && work.smaller.iter().chain([&work.size]).all(|size| size.memory > 0)
    };
    (1..=MOST_DAYS * 1440).contains(&past.minutes)
        && REPLAYED_SECONDS.contains(&(past.from.as_second() - 86_400))
        && past.work().all(is_work)
        && past.fleet.iter().all(|fleet| is_sound_fleet(fleet, past.minutes))
}

fn is_sound_fleet(fleet: &Fleet, minutes: u32) -> bool {
    let hours = fleet.earlier_hours.saturating_add(minutes.div_ceil(60) as usize);
    let is_amount = |amount: &f64| (0.0..1e12).contains(amount);
    let is_group = |GroupPast { pool: Pool { group, kinds: records, hosts, .. }, kinds, unsure_hours }: &GroupPast| {
        let is_kind =
            |kind: &KindPast| kind.hours.len() == hours && kind.hours.iter().chain(&kind.price).all(is_amount);
        [group.zones.len(), kinds.len()].iter().all(|count| (1..=MOST_ZONES_OR_KINDS).contains(count))
            && kinds.len() == records.len()
            && kinds.iter().all(is_kind)
            && records.iter().all(|record| record.registered.memory > 0)
            && hosts.iter().all(|host| host.kind < kinds.len() && host.zone < group.zones.len())
            && is_amount(unsure_hours)
    };
    let at_first = fleet.groups.iter().map(|one| one.pool.hosts.len().max(one.pool.group.min as usize));
    hours <= 24 * MOST_BILLED_DAYS as usize + 1
        && [&fleet.reserved, &fleet.used]
            .iter()
            .all(|load| load.len() == hours && load.iter().flatten().flatten().all(is_amount))
        && fleet.offers.iter().all(|offer| offer.spot.iter().chain([&offer.on_demand]).all(is_amount))
        && fleet.boot_seconds <= 3600
        && !fleet.groups.is_empty()
        && fleet.groups.iter().all(is_group)
        && at_first.sum::<usize>() <= MOST_INSTANCES as usize
}
