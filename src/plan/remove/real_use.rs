//! Tasks that can use more than they reserve must not be packed until they starve.

use jiff::SignedDuration;

use super::candidate::Candidate;
use crate::cluster::model::{ClusterUse, Resources};
use crate::cluster::state::{Peaks, whole_seconds};
use crate::plan::hold::RemovalHold;
use crate::plan::input::Input;
use crate::room::placement::Shape;
use crate::room::projection::ProjectedHost;
use crate::room::workload::{HostStatus, KindId, Workload};

const MOST_PERCENT: u64 = 80;
const REMEMBERED: SignedDuration = SignedDuration::from_hours(24);
const NAMES: [&str; 2] = ["CPU", "memory"];

/// Each pair is of CPU and of memory.
#[derive(Clone, Copy)]
pub struct RealUse {
    /// Some task can use more than it reserves.
    at_risk: [bool; 2],
    is_known: [bool; 2],
    pub peaks: Peaks,
}

impl RealUse {
    pub fn of(input: &Input) -> Self {
        let (workload, mut at_risk) = (input.workload, [false; 2]);
        for (_, shape) in workload.usable().flat_map(|host| input.services.work(host)) {
            let [cpu, memory] = workload.shapes[shape].definition.can_exceed();
            at_risk = [at_risk[0] | cpu, at_risk[1] | memory];
        }
        let ClusterUse { cpu, memory } = input.reads.cluster_use.unwrap_or_default();
        let in_fleet = workload.hosts.iter().filter(|host| host.status <= HostStatus::Draining);
        let registered = total(in_fleet.map(|host| host.space.registered));
        let peak = |at: usize| {
            let read = [cpu, memory][at]
                .map(|peak| (whole_seconds(peak.at), (peak.percent / 100.0 * registered[at] as f64) as u64));
            let stored = input.groups.iter().filter_map(|group| group.state.peaks.0[at]);
            let known = read.into_iter().chain(stored);
            let recent = known.filter(|&(at, amount)| amount > 0 && workload.now().duration_since(at) < REMEMBERED);
            recent.max_by_key(|&(_, amount)| amount)
        };
        Self { at_risk, is_known: [cpu.is_some(), memory.is_some()], peaks: Peaks([0, 1].map(peak)) }
    }

    pub fn matters(&self) -> bool {
        self.at_risk.contains(&true)
    }

    /// Why the host may not go. Nothing shows which tasks made the peak, so it must fit on the instances that stay, and
    /// on those of them that each of the host's services can run on, unless an empty one of those takes its place.
    pub fn objection<'s>(
        &self,
        input: &Input,
        &Candidate { host, why, .. }: &Candidate,
        staying: impl Iterator<Item = &'s ProjectedHost<'s>> + Clone,
    ) -> Option<RemovalHold> {
        let Workload { shapes, kinds, hosts, .. } = input.workload;
        (0..2).filter(|&at| self.at_risk[at]).find_map(|at| {
            let work = input.services.work(host).map(|(_, shape)| &shapes[shape]);
            let mut at_risk = work.filter(|shape| shape.definition.can_exceed()[at]).peekable();
            if let Some(shape) = at_risk.peek().filter(|_| !self.is_known[at]) {
                return Some(RemovalHold::UseUnknown { task: shape.name().to_owned() });
            }
            let (_, peak) = self.peaks.0[at]?;
            let is_over = |counts: &dyn Fn(KindId) -> bool| {
                let sizes = staying.clone().filter(|other| counts(other.kind)).map(|other| other.space.registered);
                peak > total(sizes)[at] * MOST_PERCENT / 100
            };
            let is_over_for = |shape: &Shape| {
                // A service has a shape for each of its capacity providers.
                let alike: Vec<_> = shapes.indices().filter(|&id| shapes[id].group == shape.group).collect();
                let suits = |kind| alike.iter().any(|&id| kinds.suits(kind, id));
                let mut empty = staying.clone().filter(|other| other.usable().is_none_or(|id| !hosts[id].busy));
                is_over(&suits) && !(why.is_replacement() && empty.any(|other| suits(other.kind)))
            };
            (is_over(&|_| true) || at_risk.any(is_over_for)).then_some(RemovalHold::RealUse { resource: NAMES[at] })
        })
    }
}

fn total(sizes: impl Iterator<Item = Resources>) -> [u64; 2] {
    sizes.fold([0, 0], |[cpu, memory], size| [cpu + u64::from(size.cpu), memory + u64::from(size.memory)])
}
