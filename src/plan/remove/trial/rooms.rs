//! The room that is left as instances are given up, against the room to keep.

use std::cell::RefCell;

use rustc_hash::FxHashMap;

use crate::plan::hold::RemovalHold;
use crate::plan::remove::candidate::Candidate;
use crate::plan::target::Target;
use crate::room::placement::Space;
use crate::room::projection::{ProjectedHost, Projection};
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
    pub fn new(workload: &'r Workload<'r>, target: &'r Target<'r>, projection: &Projection) -> Self {
        // Like the slots, these are sums over instances, whatever addresses are left: an instance that goes frees its own.
        let room_for = |shape| projection.rooms_for(shape).map(|(_, room)| u64::from(room)).sum();
        let for_rollouts = target.rollouts.standing.iter().map(|room| room_for(room.shape));
        let left = projection.rooms(&target.calculator).into_iter().chain(for_rollouts).collect();
        Self { workload, target, left, of_idle: RefCell::default() }
    }

    pub fn has_headroom(&self) -> bool {
        self.left.iter().zip(&self.target.headroom).all(|(left, wanted)| left >= wanted)
    }

    pub fn add(&mut self, host: &ProjectedHost) {
        self.left = self.with(self.left.clone(), host, u64::saturating_add);
    }

    pub fn set(&mut self, left: Amounts) {
        self.left = left;
    }

    /// What is left once one instance is `gone`, and others have changed as given.
    pub fn after(&self, gone: Option<&ProjectedHost>, changes: &[[&ProjectedHost; 2]]) -> Amounts {
        let added =
            changes.iter().fold(self.left.clone(), |left, [_, after]| self.with(left, after, u64::saturating_add));
        let lost = changes.iter().map(|[before, _]| *before).chain(gone);
        lost.fold(added, |left, before| self.with(left, before, u64::saturating_sub))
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
