//! An instance that has a reason to go, and what keeps any such instance.

use crate::cluster::model::Task;
use crate::cluster::state::{Drain, HostTimer, RemovalReason, ServiceSet, Setbacks, Stored, Subject, whole_seconds};
use crate::plan::hold::{Barred, RemovalHold};
use crate::plan::input::{GroupInput, Input};
use crate::plan::removal::Removal;
use crate::plan::{movable, timers};
use crate::room::workload::{Host, HostId};

/// The timer, the mark and a claim.
const OUR_ATTRIBUTES: usize = 3;

pub struct Candidate<'c> {
    pub group: &'c GroupInput<'c>,
    pub id: HostId,
    pub host: &'c Host<'c>,
    pub why: RemovalReason,
    /// What time will mend.
    pub not_yet: Option<RemovalHold>,
}

impl<'c> Candidate<'c> {
    /// `None` for a host that is in no tagged group.
    pub fn new(input: &'c Input<'c>, id: HostId, why: RemovalReason) -> Option<Self> {
        let host = &input.workload.hosts[id];
        Some(Self { group: &input.groups[host.group?], id, host, why, not_yet: None })
    }

    pub fn ec2_id(&self) -> &'c str {
        &self.host.instance.ec2_id
    }

    /// Under this name its drains are remembered if they are taken back.
    pub fn subject(&self) -> Subject<'c> {
        let is_idle = self.why == RemovalReason::Idle;
        if is_idle { Subject::IdleInstance(self.ec2_id()) } else { Subject::Instance(self.ec2_id()) }
    }

    /// What keeps it for good, however much room there is elsewhere.
    pub fn pin(&self, input: &Input) -> Option<RemovalHold> {
        let record = self.host.instance;
        let is_unreadable = Drain::read(record).is_err() || HostTimer::read(record).is_err();
        input.services.objection(self.host, self.why).or(RemovalHold::first_of([
            (is_unreadable, Barred::UnreadableState.into()),
            (!timers::has_room_for_attributes(record, OUR_ATTRIBUTES), RemovalHold::NoRoomForAttribute),
        ]))
    }

    /// Why its tasks may not be moved by choice just now. `tags` are those that its reason keeps state in.
    pub fn not_ready_to_move(&self, input: &Input, tags: &[&str]) -> Option<RemovalHold> {
        let untracked = self.group.no_room_for(&[tags, &[Setbacks::TAG]].concat());
        // A drain moves only the tasks of the newest record.
        let is_stranded = |(task, _): (&Task, _)| task.instance.as_ref() != Some(&self.host.instance.id);
        (input.services.unsteady(self.host).or(untracked.map(Into::into))).or_else(|| {
            RemovalHold::first_of([
                (self.host.unseen > 0 || input.services.work(self.host).any(is_stranded), RemovalHold::Unconfirmed),
                (timers::stopping_on(&input.services, self.host).next().is_some(), RemovalHold::Stopping),
            ])
        })
    }

    pub fn removal(&self, input: &Input) -> Removal {
        let (host, services, now) = (self.host, &input.services, whole_seconds(input.workload.now()));
        let records = [&**host.instance].into_iter().chain(host.older.iter().copied()).map(|record| record.id.clone());
        let removal = Removal { records: records.collect(), idle_since: now, ..Removal::new(self.ec2_id(), self.why) };
        if self.why == RemovalReason::Idle {
            let idle_since = timers::idleness(services, host).since().unwrap_or(now);
            return Removal { idle_since, idle_version: Some(timers::idle_version(host.instance)), ..removal };
        }
        let awaited = services.on(host).filter(|service| self.why.moves_by_choice() && movable::stops_first(service));
        Removal {
            moves: services.moves(host),
            until: Some(now + services.time_allowed(host)),
            awaited: awaited.fold(ServiceSet::default(), |set, service| set.with(&service.name)),
            ..removal
        }
    }
}
