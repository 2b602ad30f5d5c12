//! RunTask calls that found no room. ECS keeps no trace of them, so each task has a tag that does.

use jiff::{SignedDuration, Timestamp};

use super::ahead::in_the_past;
use super::record::{Parts, Record, Unreadable, Writer, whole_seconds};
use crate::cluster::settings::TaskName;

/// Auto Scaling's limit.
const LONGEST_KEY: usize = 128;
const MINUTE: SignedDuration = SignedDuration::from_mins(1);
/// As many as surely fit in a tag.
const MOST_MINUTES: usize = 6;

#[derive(Clone, Debug, PartialEq)]
pub struct Refusals {
    pub task: TaskName,
    /// The oldest first.
    minutes: Vec<RefusedMinute>,
}

/// A minute that begins with a refusal. A task that is retried once a minute is in each just once.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RefusedMinute {
    pub start: Timestamp,
    /// The tasks of all its calls.
    pub total: u32,
    /// The tasks of its largest call. No task is among these twice.
    pub largest: u32,
}

impl Refusals {
    pub const TAG_PREFIX: &str = "aot_state_refused_";
    /// How long they count: long enough for a boot, and for a caller's next try.
    pub const LASTS: SignedDuration = SignedDuration::from_mins(5);
    pub const MOST_IN_A_CALL: u32 = 1000;

    pub fn new(task: TaskName) -> Self {
        Self { task, minutes: Vec::new() }
    }

    pub fn recent(&self, now: Timestamp) -> impl Iterator<Item = RefusedMinute> {
        let is_recent = move |start| in_the_past(start, now) == start && now.duration_since(start) < Self::LASTS;
        self.minutes.iter().copied().filter(move |minute| is_recent(minute.start))
    }

    pub fn have_lapsed(&self, now: Timestamp) -> bool {
        self.recent(now).next().is_none()
    }

    pub fn add(&mut self, at: Timestamp, count: u32, now: Timestamp) {
        let at = whole_seconds(at);
        match self.minutes.iter_mut().find(|minute| (minute.start..minute.start + MINUTE).contains(&at)) {
            Some(minute) => {
                (minute.total, minute.largest) = (minute.total.saturating_add(count), minute.largest.max(count))
            }
            None => self.minutes.push(RefusedMinute { start: at, total: count, largest: count }),
        }
        let mut minutes: Vec<_> = self.recent(now).collect();
        minutes.sort_by_key(|minute| minute.start);
        self.minutes = minutes.split_off(minutes.len().saturating_sub(MOST_MINUTES));
    }

    pub fn key(&self) -> String {
        format!("{}{}", Self::TAG_PREFIX, self.task)
    }

    pub fn fits_a_tag(&self) -> bool {
        self.key().len() <= LONGEST_KEY
    }

    pub fn encode(&self) -> String {
        let minute = |RefusedMinute { start, total, largest }: &_| format!("{}/{total}/{largest}", start.as_second());
        Writer::new().put_all("minute", self.minutes.iter().map(minute)).finish()
    }

    pub(super) fn decode(key: &str, text: &str) -> Result<Self, Unreadable> {
        let task = key.strip_prefix(Self::TAG_PREFIX).and_then(|task| TaskName::parse(task).ok()).ok_or(Unreadable)?;
        let minute = |parts: &mut Parts| {
            let minute = RefusedMinute { start: parts.time()?, total: parts.value()?, largest: parts.value()? };
            (minute.largest <= Self::MOST_IN_A_CALL).then_some(minute)
        };
        let refusals = Self { task, minutes: Record::parse(text)?.each("minute", minute)? };
        // Under another spelling of its task, the tag would never be found again to be deleted.
        if refusals.key() == key { Ok(refusals) } else { Err(Unreadable) }
    }
}

#[cfg(test)]
mod tests {
    use super::super::LONGEST_TAG_VALUE;
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(1_800_000_000 + second).unwrap()
    }

    fn refusals(calls: impl IntoIterator<Item = (i64, u32)>) -> Refusals {
        let mut refusals = Refusals::new(TaskName::parse("agent:7").unwrap());
        for (second, count) in calls {
            refusals.add(at(second), count, at(second));
        }
        refusals
    }

    #[test]
    fn calls_add_up_within_a_minute_of_the_first() {
        let found: Vec<_> = refusals([(50, 1), (70, 10), (109, 2), (110, 3)]).recent(at(110)).collect();
        let minute = |start, total, largest| RefusedMinute { start: at(start), total, largest };
        assert_eq!(found, [minute(50, 13, 10), minute(110, 3, 3)]);
    }

    #[test]
    fn a_minute_lapses_after_five_and_one_that_lies_far_ahead_never_counts() {
        let once = refusals([(0, 1)]);
        assert_eq!([299, 300, -3600].map(|second| once.have_lapsed(at(second))), [false, true, true]);
    }

    #[test]
    fn whatever_was_added_fits_a_tag_and_reads_back() {
        let mut crowded = refusals([]);
        // Late calls each open a minute of their own.
        for second in (0..200).rev() {
            crowded.add(at(second), Refusals::MOST_IN_A_CALL, at(200));
        }
        crowded.minutes.iter_mut().for_each(|minute| minute.total = u32::MAX);
        assert!(crowded.encode().len() <= LONGEST_TAG_VALUE);
        assert_eq!(Refusals::decode(&crowded.key(), &crowded.encode()), Ok(crowded));
    }

    #[test]
    fn damage_is_noticed() {
        for (task, text) in
            [("agent", "v1 minute:1/2"), ("agent", "v1 minute:1/2/5000"), ("agent:07", "v1"), ("", "v1")]
        {
            assert_eq!(Refusals::decode(&format!("{}{task}", Refusals::TAG_PREFIX), text), Err(Unreadable), "{text}");
        }
    }
}
