//! What can deploy now: whether the tasks that a deployment starts at once have room.

use std::cmp::Reverse;

use serde::Serialize;

use super::deployments::is_under_way;
use crate::cluster::model::Service;
use crate::room::placement::Lack;
use crate::room::projection::{Fit, Projection};
use crate::room::workload::{Replicas, ShapeId, Split, Workload};

#[derive(Clone, Debug, Serialize)]
pub struct Surge {
    pub service: String,
    pub definition: String,
    /// How many tasks a deployment starts before it stops any.
    pub surge: u32,
    /// How many of those fit.
    pub fits: u32,
    /// They all do, and nothing else stands in the way.
    pub ready: bool,
    /// How many old tasks ECS may stop first instead.
    pub stops_first: u32,
    /// The provider that is short, and what stops the rest there.
    pub provider: Option<String>,
    pub resource: Option<&'static str>,
    pub detail: Option<String>,
}

impl Surge {
    /// `split` has no task started.
    pub fn of(workload: &Workload, projection: &Projection, service: &Service, split: &Split) -> Self {
        let surge = service.surge();
        let short = |(shape, due)| (shape, due - projection.room_for(shape, due));
        let short: Vec<(ShapeId, u32)> =
            split.next(surge).into_iter().map(short).filter(|&(_, short)| short > 0).collect();
        let has_no_home = |&shape: &ShapeId| !workload.usable().any(|host| workload.kinds.suits(host.kind, shape));
        let stops_first = service.stoppable_before_surge();
        let stopped = match short.iter().max_by_key(|&&(_, short)| short) {
            Some(&(shape, _)) => Some(shape),
            // One that only ever replaces a task that it has stopped still needs an instance that could run the new one.
            None if surge == 0 && stops_first > 0 => split.shapes().find(has_no_home),
            None => None,
        };
        let cause = match stopped {
            Some(shape) => Some(Lack::describe(Fit::of(projection, shape).lack.as_ref())),
            None if surge == 0 && stops_first == 0 && service.desired() > 0 => Some((
                "limits",
                "its minimum and maximum percent, which let it neither start nor stop a task".to_owned(),
            )),
            None => None,
        };
        let (resource, detail) = cause.unzip();
        Self {
            service: service.name.clone(),
            definition: workload.shapes[split.first_shape()].definition.name.clone(),
            surge,
            fits: surge - short.iter().map(|(_, short)| short).sum::<u32>(),
            ready: resource.is_none(),
            stops_first,
            provider: stopped.and_then(|shape| workload.shapes[shape].provider.clone()),
            resource,
            detail,
        }
    }

    /// "CPU on the provider spot".
    pub fn cause(&self) -> Option<String> {
        Some(on_provider(self.detail.as_deref()?, self.resource?, self.provider.as_deref()))
    }
}

/// Adds the provider to a cause that does not name it.
pub fn on_provider(detail: &str, resource: &str, provider: Option<&str>) -> String {
    match provider {
        Some(provider) if resource != "capacity_provider" => format!("{detail} on the provider {provider}"),
        _ => detail.to_owned(),
    }
}

/// For each replica service, the worst first.
pub fn all(workload: &Workload) -> Vec<Surge> {
    let projection = Projection::now(workload);
    let newest_sets = workload.replicas.chunk_by(|a, b| a.service.name == b.service.name).map(|sets| &sets[0]);
    let surge = |set: &Replicas| match Surge::of(workload, &projection, set.service, &set.split) {
        // A failed deployment stands in nobody's way: the next one is what mends it.
        surge if surge.ready && is_under_way(set) && !set.rollout.failed => {
            let detail = Some("the deployment that is under way".to_owned());
            Surge { ready: false, resource: Some("deployment"), detail, ..surge }
        }
        surge => surge,
    };
    let mut surges: Vec<Surge> = newest_sets.map(surge).collect();
    surges.sort_by_key(|one| {
        let per_mille_that_fit = 1000 * u64::from(one.fits) / u64::from(one.surge.max(1));
        (one.ready, one.stops_first > 0, per_mille_that_fit, Reverse(one.surge - one.fits))
    });
    surges
}
