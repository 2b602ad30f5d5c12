//! For how long a group could have done with fewer instances.

use jiff::{SignedDuration, Timestamp};

use super::record::{Record, Stored, Unreadable, Writer, whole_seconds};

/// As many as surely fit in a tag.
const MOST_LEVELS: usize = 8;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SpareRecord {
    /// Each is a time, and a size that would have been enough at every pass since. The oldest and largest comes first.
    pub levels: Vec<(Timestamp, u32)>,
}

impl SpareRecord {
    /// The record once `needed` instances are enough. It forgets what is of no use to a wait of `window`.
    pub fn after(&self, needed: u32, now: Timestamp, window: SignedDuration) -> Self {
        let mut levels: Vec<_> = self.levels.iter().map(|&(since, size)| (since, size.max(needed))).collect();
        levels.push((whole_seconds(now), needed));
        levels.dedup_by_key(|(_, size)| *size);
        let ripe = levels.iter().rposition(|&(since, _)| now.duration_since(since) >= window);
        levels.drain(..ripe.unwrap_or(0));
        levels.truncate(MOST_LEVELS);
        Self { levels }
    }

    /// The smallest size that has been enough for all of `window`.
    pub fn enough(&self, now: Timestamp, window: SignedDuration) -> Option<u32> {
        self.levels.iter().rfind(|&&(since, _)| now.duration_since(since) >= window).map(|&(_, size)| size)
    }
}

impl Stored for SpareRecord {
    const TAG: &str = "aot_state_spare";

    fn encode(&self) -> String {
        let levels = self.levels.iter().map(|(since, size)| format!("{}/{size}", since.as_second()));
        Writer::new().put_all("enough", levels).finish()
    }

    fn decode(record: &Record) -> Result<Self, Unreadable> {
        Ok(Self { levels: record.each("enough", |parts| parts.time().zip(parts.value()))? })
    }

    fn past_times(&mut self) -> impl Iterator<Item = &mut Timestamp> {
        self.levels.iter_mut().map(|(at, _)| at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WINDOW: SignedDuration = SignedDuration::from_mins(20);

    /// What is enough after each of these needs, five minutes apart.
    fn enough(needs: &[u32]) -> Vec<Option<u32>> {
        let mut record = SpareRecord::default();
        let after = |(step, &needed): (i64, &u32)| {
            let now = Timestamp::from_second(300 * step).unwrap();
            record = SpareRecord::decode(&Record::parse(&record.after(needed, now, WINDOW).encode()).unwrap()).unwrap();
            record.enough(now, WINDOW)
        };
        (0..).zip(needs).map(after).collect()
    }

    #[test]
    fn what_is_enough_is_the_highest_need_of_the_window() {
        let expected = [None, None, None, None, Some(9), Some(8), Some(8), Some(8), Some(5), Some(7)];
        assert_eq!(enough(&[9, 6, 5, 8, 5, 5, 5, 5, 5, 7]), expected);
    }
}
