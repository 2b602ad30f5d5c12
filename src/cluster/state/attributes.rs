//! The state in a container instance's attributes. Each thing has its own, so that writing a clock can never wipe
//! out the mark of a drain.

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::ahead::{at_most, in_the_past};
use super::record::{Record, Unreadable, Writer};
use crate::cluster::model::Instance;

/// A mark or a claim this old belongs to no pass that is still at work, with room for clocks that disagree.
pub const LEASE: SignedDuration = SignedDuration::from_mins(3);
/// Elastic Load Balancing's limit.
const LONGEST_DEREGISTRATION: SignedDuration = SignedDuration::from_hours(1);
/// No drain is given longer, whatever its tasks' `stopTimeout`.
pub const LONGEST_DRAIN: SignedDuration = SignedDuration::from_hours(24);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HostTimer {
    /// With the instance's `version` when it was first seen idle.
    IdleSince(Timestamp, Option<i64>),
    /// Disconnected or impaired.
    DisconnectedSince(Timestamp),
}

impl HostTimer {
    pub const ATTRIBUTE: &str = "aot_state_clock";

    pub fn encode(self) -> String {
        match self {
            Self::IdleSince(at, version) => Writer::new().time("idle", at).put_all("version", version).finish(),
            Self::DisconnectedSince(at) => Writer::new().time("down", at).finish(),
        }
    }

    pub fn read(instance: &Instance) -> Result<Option<Self>, Unreadable> {
        read(instance, Self::ATTRIBUTE, |record| match record.optional_time("idle")? {
            Some(since) => Ok(Self::IdleSince(since, record.optional("version")?)),
            None => record.time("down").map(Self::DisconnectedSince),
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum RemovalReason {
    #[error("it is idle and not needed")]
    Idle,
    #[error("its tasks fit on the other instances")]
    Consolidation,
    #[error("its agent has been disconnected for long")]
    Disconnected,
    #[error("it has been impaired for long")]
    Impaired,
    #[error("it never joined")]
    NeverJoined,
    #[error("it is outdated")]
    Outdated,
    #[error("its tasks can run in a preferred group")]
    PreferredGroup,
}

impl RemovalReason {
    /// As a mark spells them. That of an idle instance names none.
    const WORDS: [(Self, &str); 5] = [
        (Self::Consolidation, "move"),
        (Self::Disconnected, "down"),
        (Self::Impaired, "ill"),
        (Self::Outdated, "old"),
        (Self::PreferredGroup, "back"),
    ];

    /// Another instance takes its place, so it goes whatever that does to its group's size.
    pub fn is_replacement(self) -> bool {
        self.is_repair() || self == Self::Outdated
    }

    /// It is sound, and its tasks could have stayed.
    pub fn moves_by_choice(self) -> bool {
        self != Self::Idle && !self.is_repair()
    }

    pub fn is_repair(self) -> bool {
        matches!(self, Self::Disconnected | Self::Impaired | Self::NeverJoined)
    }
}

/// Some services, in few enough characters for an attribute. It may seem to hold one that was not added.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ServiceSet(u64);

impl ServiceSet {
    pub fn with(self, service: &str) -> Self {
        let hash = crc32fast::hash(service.as_bytes());
        Self([0, 6, 12].into_iter().fold(self.0, |bits, shift| bits | 1 << ((hash >> shift) % u64::BITS)))
    }

    pub fn may_have(self, service: &str) -> bool {
        self.with(service) == self
    }
}

/// Says that a drain is ours. ECS does not record who drained an instance.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Drain {
    /// When the mark was last written.
    pub at: Timestamp,
    pub why: RemovalReason,
    /// Where tasks have to move: when the drain is called off if they have not.
    pub until: Option<Timestamp>,
    /// On an idle instance, any task that ran after this has slipped in.
    pub idle_since: Timestamp,
    /// The instance's `version` when it was first seen idle.
    pub idle_version: Option<i64>,
    /// The services whose new tasks must prove themselves before the instance goes.
    pub awaited: ServiceSet,
    /// It was seen drained and empty at `at`.
    pub empty: bool,
    /// The removal is called off: no pass may terminate the instance, and a later one reactivates it.
    pub undo: bool,
}

impl Drain {
    pub const ATTRIBUTE: &str = "aot_state_drain";

    pub fn encode(self) -> String {
        let writer = Writer::new().time("at", self.at).time("idle", self.idle_since);
        let writer = writer.put_all("version", self.idle_version).put("empty", self.empty).put("undo", self.undo);
        let why = RemovalReason::WORDS.into_iter().find(|(why, _)| *why == self.why);
        let writer = writer.put_all("why", why.map(|(_, word)| word)).time("until", self.until);
        writer.put_all("awaited", Some(self.awaited.0).filter(|&bits| bits != 0)).finish()
    }

    /// A task that `is_stopping` may be deregistering from a load balancer, and gets time for that on top.
    pub fn is_overdue(&self, now: Timestamp, is_stopping: bool) -> bool {
        let extra = if is_stopping { LONGEST_DEREGISTRATION } else { SignedDuration::ZERO };
        self.until.is_some_and(|until| now.duration_since(until) > extra)
    }

    /// The same mark as of now, if it is dated ahead.
    pub fn corrected(self, now: Timestamp) -> Option<Self> {
        let (at, idle_since) = (in_the_past(self.at, now), in_the_past(self.idle_since, now));
        let corrected =
            Self { at, idle_since, until: self.until.map(|until| at_most(until, now, LONGEST_DRAIN)), ..self };
        (corrected != self).then_some(corrected)
    }

    pub fn read(instance: &Instance) -> Result<Option<Self>, Unreadable> {
        read(instance, Self::ATTRIBUTE, |record| {
            let why = match record.optional::<String>("why")? {
                Some(stored) => RemovalReason::WORDS.into_iter().find(|(_, word)| *word == stored).ok_or(Unreadable)?.0,
                None => RemovalReason::Idle,
            };
            Ok(Self {
                why,
                until: record.optional_time("until")?,
                at: record.time("at")?,
                idle_since: record.time("idle")?,
                idle_version: record.optional("version")?,
                awaited: ServiceSet(record.optional("awaited")?.unwrap_or(0)),
                empty: record.optional("empty")? == Some(true),
                undo: record.required("undo")?,
            })
        })
    }
}

/// One pass's notice that it is about to terminate or reactivate the instance, or to clear its mark.
/// Each has a name of its own, so none hides another.
#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    pub attribute: String,
    /// `None` if it cannot be read.
    pub at: Option<Timestamp>,
}

impl Claim {
    const PREFIX: &str = "aot_state_claim_";

    pub fn new(nonce: u64, at: Timestamp) -> Self {
        Self { attribute: format!("{}{nonce:016x}", Self::PREFIX), at: Some(at) }
    }

    pub fn encode(&self) -> String {
        Writer::new().time("at", self.at).finish()
    }

    /// An older claim belongs to a pass that has ended.
    pub fn is_live(&self, now: Timestamp) -> bool {
        self.at.is_none_or(|at| now.duration_since(at) <= LEASE)
    }

    /// The same claim as of now, if it is dated ahead.
    pub fn corrected(&self, now: Timestamp) -> Option<Self> {
        let at = self.at.map(|at| in_the_past(at, now));
        (at != self.at).then(|| Self { attribute: self.attribute.clone(), at })
    }

    pub fn all_on(instance: &Instance) -> impl Iterator<Item = Self> {
        let names = instance.custom_attributes().map(|(name, _)| name).filter(|name| name.starts_with(Self::PREFIX));
        names.map(|name| Self {
            attribute: name.to_owned(),
            at: read(instance, name, |record| record.time("at")).ok().flatten(),
        })
    }
}

fn read<T>(
    instance: &Instance,
    name: &str,
    decode: impl Fn(Record<'_>) -> Result<T, Unreadable>,
) -> Result<Option<T>, Unreadable> {
    instance.has(name).then(|| decode(Record::parse(instance.attribute(name).unwrap_or_default())?)).transpose()
}
