//! What a group's latest instances were bought for, so that a later pass can tell whether they helped.

use jiff::Timestamp;

use super::record::{Parts, Record, Stored, Unreadable, Writer};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Purchases {
    /// At most one for each task.
    pub rounds: Vec<Round>,
    pub trial: Option<Trial>,
}

/// Instances that were bought for one task.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Round {
    /// A checksum of the task and the launch template, since their names may not fit.
    pub key: u32,
    /// When they were ordered; or, once they have failed, when that was seen.
    pub at: Timestamp,
    /// How many instances were then on order.
    pub count: u32,
    /// They were for tasks without a place, not for headroom.
    pub for_tasks: bool,
    /// How many of the task were running or waiting then.
    pub demand: u32,
    pub waiting: u32,
    /// By how many its demand exceeded the instances that could run it.
    pub lead: u32,
    /// How many rounds in a row have failed.
    pub strikes: u32,
    pub failure: Option<RoundFailure>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RoundFailure {
    /// The instances could not take the task.
    NoRoom,
    /// The task's count followed the number of instances.
    FollowsInstanceCount,
}

/// One launch, made to see whether the group launches something else by now.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Trial {
    /// A checksum of the launch template.
    pub key: u32,
    /// There is no other before this.
    pub next: Timestamp,
}

impl Purchases {
    /// As many as surely fit in a tag.
    pub const MOST_ROUNDS: usize = 3;
}

impl Stored for Purchases {
    const TAG: &str = "aot_state_purchases";

    fn encode(&self) -> String {
        let trial = self.trial.map(|Trial { key, next }| format!("{key:x}/{}", next.as_second()));
        Writer::new().put_all("trial", trial).put_all("round", self.rounds.iter().map(Round::encode)).finish()
    }

    fn decode(record: &Record) -> Result<Self, Unreadable> {
        let trials = record.each("trial", |parts| Some(Trial { key: parts.checksum()?, next: parts.time()? }))?;
        Ok(Self { rounds: record.each("round", Round::decode)?, trial: trials.first().copied() })
    }

    fn past_times(&mut self) -> impl Iterator<Item = &mut Timestamp> {
        self.rounds.iter_mut().map(|round| &mut round.at)
    }
}

impl Round {
    fn encode(&self) -> String {
        let Self { key, at, count, demand, waiting, lead, strikes, .. } = self;
        let purpose = if self.for_tasks { "t" } else { "h" };
        let failure = match self.failure {
            None => "-",
            Some(RoundFailure::NoRoom) => "n",
            Some(RoundFailure::FollowsInstanceCount) => "s",
        };
        format!("{key:x}/{}/{count}/{purpose}/{demand}/{waiting}/{lead}/{strikes}/{failure}", at.as_second())
    }

    fn decode(parts: &mut Parts) -> Option<Self> {
        Some(Self {
            key: parts.checksum()?,
            at: parts.time()?,
            count: parts.value()?,
            for_tasks: parts.value::<String>()? == "t",
            demand: parts.value()?,
            waiting: parts.value()?,
            lead: parts.value()?,
            strikes: parts.value()?,
            failure: match parts.value::<String>()?.as_str() {
                "-" => None,
                "n" => Some(RoundFailure::NoRoom),
                "s" => Some(RoundFailure::FollowsInstanceCount),
                _ => return None,
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::state::LONGEST_TAG_VALUE;

    #[test]
    fn the_fullest_record_fits_in_a_tag_and_reads_back() {
        let (at, most, failure) =
            (Timestamp::constant(1_790_000_000, 0), u32::MAX, Some(RoundFailure::FollowsInstanceCount));
        let round = Round {
            key: most,
            at,
            count: 10_000,
            for_tasks: true,
            demand: most,
            waiting: most,
            lead: most,
            strikes: 99,
            failure,
        };
        let purchases =
            Purchases { rounds: vec![round; Purchases::MOST_ROUNDS], trial: Some(Trial { key: most, next: at }) };
        assert!(purchases.encode().len() <= LONGEST_TAG_VALUE, "{}", purchases.encode().len());
        assert_eq!(Purchases::decode(&Record::parse(&purchases.encode()).unwrap()), Ok(purchases));
    }
}
