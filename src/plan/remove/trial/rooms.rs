//! The room that is left as instances are given up, against the room to keep.

use std::cell::RefCell;

use rustc_hash::FxHashMap;

use super::likely::{Landing, LikelyPlacement};
use crate::plan::hold::RemovalHold;
use crate::plan::remove::candidate::Candidate;
use crate::plan::target::Target;
use crate::room::placement::Space;
use crate::room::projection::ProjectedHost;
use crate::room::workload::{KindId, ShapeId, Workload};

/// For each of the target's shapes, and then for each deployment that room is kept for.
type Amounts = Vec<u64>;

#[derive(Clone)]
pub struct Rooms<'r> {
    workload: &'r Workload<'r>,
    target: &'r Target<'r>,
    left: Amounts,
    /// What an idle instance adds. They are nearly all alike, and there can be thousands of both them and shapes.
    of_idle: RefCell<FxHashMap<(KindId, Space), Amounts>>,
}

impl<'r> Rooms<'r> {
    pub fn new(workload: &'r Workload<'r>, target: &'r Target<'r>, likely: &LikelyPlacement) -> Self {
        let room_for = |shape| likely.projection.rooms_for(shape).map(|(_, room)| u64::from(room)).sum();
        let for_rollouts = target.rollouts.standing.iter().map(|room| room_for(room.shape));
        let sums = likely.projection.rooms(&target.calculator).into_iter().chain(for_rollouts).collect();
        let rooms = Self { workload, target, left: Vec::new(), of_idle: RefCell::default() };
        Self { left: rooms.within_addresses(sums, likely, None), ..rooms }
    }

    pub fn has_headroom(&self) -> bool {
        self.left.iter().zip(&self.target.headroom).all(|(left, wanted)| left >= wanted)
    }

    pub fn add(&mut self, likely: &LikelyPlacement, at: usize) {
        let sums = self.with(self.left.clone(), &likely.projection.hosts()[at], u64::saturating_add);
        self.left = self.within_addresses(sums, likely, None);
    }

    pub fn set(&mut self, left: Amounts) {
        self.left = left;
    }

    /// What is left once one instance is `gone`, and its tasks have landed on others.
    pub fn after<'l>(&self, likely: &LikelyPlacement<'l>, gone: Option<usize>, landing: &Landing<'l>) -> Amounts {
        let changes = likely.changes(landing);
        let added =
            changes.iter().fold(self.left.clone(), |left, [_, after]| self.with(left, after, u64::saturating_add));
        let lost = changes.iter().map(|[before, _]| *before).chain(gone.map(|at| &likely.projection.hosts()[at]));
        self.within_addresses(
            lost.fold(added, |left, before| self.with(left, before, u64::saturating_sub)),
            likely,
            gone,
        )
    }

    /// Where a subnet has too few addresses for a deployment, its room is no sum over instances, and is counted again.
    fn within_addresses(&self, mut sums: Amounts, likely: &LikelyPlacement, gone: Option<usize>) -> Amounts {
        for (sum, room) in sums[self.target.headroom.len()..].iter_mut().zip(&self.target.rollouts.standing) {
            let subnets = self.workload.shapes[room.shape].subnets.as_ref();
            if subnets.is_some_and(|subnets| likely.projection.addresses.may_run_out(subnets, room.tasks.into())) {
                *sum = likely.room_for(room.shape, gone);
            }
        }
        sums
    }

    /// The weightiest need that has lost room and now falls short. A broken instance goes whatever that does to them.
    /// `on_paper`, only the headroom itself counts.
    pub fn shortfall(&self, candidate: &Candidate, after: &Amounts, on_paper: bool) -> Option<RemovalHold> {
        if candidate.why.is_repair() {
            return None;
        }
        let Target { calculator, headroom, rollouts, .. } = self.target;
        let name = |shape: ShapeId| self.workload.shapes[shape].name().to_owned();
        let is_short = |at: usize, wanted: u64| after[at] < self.left[at] && after[at] < wanted;
        let mut standing = (headroom.len()..).zip(&rollouts.standing);
        if let Some((_, room)) = standing.find(|(at, room)| is_short(*at, room.tasks.into())) {
            return Some(RemovalHold::RolloutRoom { service: name(room.shape) });
        }
        let first_short = |extra: u64| (0..headroom.len()).find(|&at| is_short(at, headroom[at] + extra));
        match first_short(0) {
            Some(at) => Some(RemovalHold::Headroom { task: name(calculator.shapes[at]) }),
            None if on_paper => None,
            None => RemovalHold::first_of([
                (first_short(self.target.needed_soon(candidate.group)).is_some(), RemovalHold::NeededSoon),
                (first_short(self.target.spare(candidate.group)).is_some(), RemovalHold::Flapped),
            ]),
        }
    }

    /// Adds an instance's room to some amounts, or takes it off.
    fn with(&self, mut left: Amounts, host: &ProjectedHost, apply: impl Fn(u64, u64) -> u64) -> Amounts {
        if self.target.rollouts.standing.is_empty() && !self.target.calculator.has_slot(host.kind, &host.space) {
            return left;
        }
        let measure = || {
            let fits = |shape| self.workload.kinds.room_for(host.kind, &host.space, shape).into();
            let for_rollouts = self.target.rollouts.standing.iter().map(move |room| fits(room.shape));
            host.rooms(&self.target.calculator).chain(for_rollouts)
        };
        if host.used || host.usable().is_none_or(|id| self.workload.hosts[id].busy) {
            left.iter_mut().zip(measure()).for_each(|(left, room)| *left = apply(*left, room));
        } else {
            let mut known = self.of_idle.borrow_mut();
            let rooms = known.entry((host.kind, Space::clone(&host.space))).or_insert_with(|| measure().collect());
            left.iter_mut().zip(rooms).for_each(|(left, room)| *left = apply(*left, *room));
        }
        left
    }
}
