//! The one answer to "can this instance go?": its tasks find a place on the others, and the room to keep is left.
//!
//! A likely placement is enough for a service that starts a replacement first: if that finds no room, the old task runs
//! on and the drain is taken back. Every other task must be sure to fit, wherever ECS puts the rest.

mod likely;
mod rooms;

use std::cell::Cell;

use index_vec::{IndexVec, index_vec};

use super::candidate::Candidate;
use super::real_use::RealUse;
use crate::cluster::model::Group;
use crate::cluster::settings::Mode;
use crate::plan::hold::RemovalHold;
use crate::plan::input::Input;
use crate::plan::movable;
use crate::plan::target::Target;
use crate::room::projection::{Arrivals, Presence, ProjectedHost, Projection, WorstCase};
use crate::room::workload::{HostId, KindId, ShapeId};
pub use likely::Onto;
use likely::{Landing, LikelyPlacement};
use rooms::Rooms;

/// In instances looked at; about a tenth of a second. What is left is looked at once these have gone.
const MOST_WORK: u64 = 10_000_000;

/// The cluster less the instances that have been given up so far.
#[derive(Clone)]
pub struct Trial<'t> {
    input: &'t Input<'t>,
    /// With no task placed. `likely` has the same instances in the same order.
    unplaced: Projection<'t>,
    likely: LikelyPlacement<'t>,
    places: IndexVec<HostId, Option<usize>>,
    /// All the tasks that wait, are reserved or are to move.
    arrivals: Arrivals,
    rooms: Rooms<'t>,
    pub real_use: RealUse,
    /// Some instance could go but for that.
    pub has_asked_for_use: bool,
    work: Cell<u64>,
}

impl<'t> Trial<'t> {
    /// `demands` need a place already. Coming instances may never come, so they do not make up for one that goes.
    pub fn new(input: &'t Input<'t>, target: &'t Target<'t>, demands: &[(ShapeId, u32)]) -> Self {
        let unplaced = Projection::soon(input.workload);
        let mut places = index_vec![None; input.workload.hosts.len()];
        for (at, id) in unplaced.hosts().iter().filter_map(ProjectedHost::usable).enumerate() {
            places[id] = Some(at);
        }
        let (mut likely, mut arrivals) = (LikelyPlacement::new(&input.services, unplaced.clone()), Arrivals::new());
        for &(shape, count) in demands {
            let placed = likely.place_first_fit(shape, count);
            if placed > 0 {
                *arrivals.entry(shape).or_default() += placed;
            }
        }
        Self {
            rooms: Rooms::new(input.workload, target, &likely),
            real_use: RealUse::of(input),
            has_asked_for_use: false,
            work: Cell::new(0),
            input,
            unplaced,
            likely,
            places,
            arrivals,
        }
    }

    /// Counts on an instance that is not there yet.
    pub fn add_new(&mut self, kind: KindId, zone: &'t str) {
        self.unplaced.add_new(kind, Presence::Coming);
        let at = self.likely.add_new(kind, zone);
        self.rooms.add(&self.likely, at);
    }

    pub fn is_given_up(&self, id: HostId) -> bool {
        self.places[id].is_some_and(|at| self.likely.is_gone(at))
    }

    /// Whether some task has been given a place on the host.
    pub fn is_used(&self, id: HostId) -> bool {
        self.places[id].is_some_and(|at| self.likely.projection.hosts()[at].used)
    }

    /// Whether the instances that are there have all the room that is to be kept.
    pub fn has_headroom(&self) -> bool {
        self.rooms.has_headroom()
    }

    /// Gives the host up, unless something would be lost by that.
    pub fn give_up(&mut self, candidate: &Candidate, onto: Onto) -> Result<(), RemovalHold> {
        let (host, at) = (candidate.host, self.places[candidate.id]);
        let moving = self.input.services.replacements(host);
        if !moving.is_empty() && self.work.get() > MOST_WORK {
            return Err(RemovalHold::NotLookedAt);
        } else if !host.busy && self.is_used(candidate.id) {
            return Err(RemovalHold::Needed);
        }
        let landing = self.likely.empty(at, &moving, onto, &self.work)?;
        let rooms = self.rooms.after(&self.likely, at, &landing);
        let objection = (self.harm_to_services(candidate, &landing, onto))
            .or_else(|| self.doubt(candidate, &moving, onto))
            .or_else(|| self.rooms.shortfall(candidate, &rooms, matches!(onto, Onto::Paper)))
            .or_else(|| self.overload(candidate));
        if let Some(hold) = objection {
            self.likely.undo(landing);
            return Err(hold);
        }
        self.likely.keep(landing);
        self.rooms.set(rooms);
        add_arrivals(&mut self.arrivals, &moving);
        Ok(())
    }

    /// A broken instance's tasks are as good as lost, so moving them harms no service.
    fn harm_to_services(&self, candidate: &Candidate, landing: &Landing, onto: Onto) -> Option<RemovalHold> {
        let harm = || self.likely.harm(landing, !matches!(onto, Onto::Paper));
        candidate.why.moves_by_choice().then(harm).flatten()
    }

    /// A task that must be sure of a place, and would not be.
    fn doubt(&self, candidate: &Candidate, moving: &[ShapeId], onto: Onto) -> Option<RemovalHold> {
        let needs_proof = |&shape: &ShapeId| self.needs_proof(shape);
        if moving.is_empty()
            || matches!(onto, Onto::Paper)
            || !moving.iter().chain(self.arrivals.keys()).any(needs_proof)
        {
            return None;
        }
        let (workload, host, mut arrivals) = (self.input.workload, candidate.host, self.arrivals.clone());
        add_arrivals(&mut arrivals, moving);
        let mut needing_proof = arrivals.keys().copied().filter(needs_proof);
        let stays = |other: &ProjectedHost| other.usable().is_none_or(|id| id != candidate.id && !self.is_given_up(id));
        let worst = WorstCase::new(&self.unplaced, stays, &self.work);
        let is_touched = |shape: ShapeId| {
            workload.kinds.takes(host.kind, &host.space, shape)
                || moving.iter().any(|&other| other == shape || worst.may_meet(other, shape))
        };
        let shape = needing_proof.find(|&shape| is_touched(shape) && !worst.is_sure_to_fit(shape, &arrivals))?;
        let task = workload.shapes[shape].name().to_owned();
        let is_a_service = workload.shapes[shape].service.is_some();
        Some(if is_a_service { RemovalHold::NoRoomElsewhere { task } } else { RemovalHold::Needed })
    }

    /// Another scaler would buy an instance for any replacement that finds no room.
    fn needs_proof(&self, shape: ShapeId) -> bool {
        let Input { groups, demand, services, .. } = self.input;
        let is_managed = |group: &Group| group.controls.iter().any(|its| its.managed_scaling);
        groups.iter().any(|group| group.settings.mode == Mode::In || is_managed(group.group))
            || services.of_shape(shape).is_none_or(movable::stops_first)
            || demand.reservations.iter().flat_map(|active| &active.outstanding).any(|&(other, _)| other == shape)
    }

    fn overload(&mut self, candidate: &Candidate) -> Option<RemovalHold> {
        if !candidate.why.moves_by_choice() || !self.real_use.matters() {
            return None;
        }
        self.has_asked_for_use = true;
        self.real_use.objection(self.input, candidate, self.likely.staying(self.places[candidate.id]))
    }
}

fn add_arrivals(arrivals: &mut Arrivals, tasks: &[ShapeId]) {
    tasks.iter().for_each(|&shape| *arrivals.entry(shape).or_default() += 1);
}
