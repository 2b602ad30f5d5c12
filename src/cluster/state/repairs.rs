//! What repair must remember of a group: its latest replacements, and which instances have ever joined.

use jiff::Timestamp;

use super::record::{Record, Stored, Unreadable, Writer};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Repairs {
    /// The EC2 id of one instance that has not joined, and since when we have watched it.
    pub suspect: Option<(String, Timestamp)>,
    pub streak: Option<Streak>,
}

/// Replacements after which no sound instance has come yet.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Streak {
    /// A checksum of the launch template.
    pub template: u32,
    /// An instance that registered after this may be one of the replacements.
    pub since: Timestamp,
    pub last: Timestamp,
    pub count: u32,
}

impl Stored for Repairs {
    const TAG: &str = "aot_state_repairs";

    fn encode(&self) -> String {
        let mut writer = Writer::new();
        if let Some((id, since)) = &self.suspect {
            writer = writer.put("suspect", id).time("watched", *since);
        }
        if let Some(Streak { template, since, last, count }) = self.streak {
            writer = writer.put("template", template).time("since", since).time("last", last).put("count", count);
        }
        writer.finish()
    }

    fn decode(record: &Record) -> Result<Self, Unreadable> {
        let streak = |count| {
            Ok(Streak {
                template: record.required("template")?,
                since: record.time("since")?,
                last: record.time("last")?,
                count,
            })
        };
        Ok(Self {
            suspect: record.optional("suspect")?.zip(record.optional_time("watched")?),
            streak: record.optional("count")?.map(streak).transpose()?,
        })
    }

    fn past_times(&mut self) -> impl Iterator<Item = &mut Timestamp> {
        let streak = self.streak.iter_mut().flat_map(|streak| [&mut streak.since, &mut streak.last]);
        self.suspect.iter_mut().map(|(_, at)| at).chain(streak)
    }
}

/// The group's instances that have been seen in a cluster. Their ids would not fit in a tag, so this is a Bloom filter:
/// it may take an instance for one that has joined, which only keeps it, but never forgets one.
#[derive(Clone, Debug, PartialEq)]
pub struct Joined([u8; Self::DIGITS]);

impl Default for Joined {
    fn default() -> Self {
        Self([0; Self::DIGITS])
    }
}

impl Joined {
    /// Hexadecimal ones, so four bits each.
    const DIGITS: usize = 240;

    pub fn add(&mut self, ec2_id: &str) {
        for bit in Self::bits(ec2_id) {
            self.0[bit / 4] |= 1 << (bit % 4);
        }
    }

    pub fn may_have(&self, ec2_id: &str) -> bool {
        Self::bits(ec2_id).into_iter().all(|bit| self.0[bit / 4] & (1 << (bit % 4)) != 0)
    }

    fn bits(ec2_id: &str) -> [usize; 3] {
        let (sum, size) = (crc32fast::hash(ec2_id.as_bytes()) as usize, 4 * Self::DIGITS);
        [sum % size, sum / size % size, sum / size / size % size]
    }
}

impl Stored for Joined {
    const TAG: &str = "aot_state_joined";

    fn encode(&self) -> String {
        Writer::new().put("bits", self.0.iter().map(|digit| format!("{digit:x}")).collect::<String>()).finish()
    }

    fn decode(record: &Record) -> Result<Self, Unreadable> {
        let text: String = record.required("bits")?;
        let digits: Option<Vec<u8>> = text.chars().map(|digit| Some(digit.to_digit(16)? as u8)).collect();
        digits.and_then(|digits| digits.try_into().ok()).map(Self).ok_or(Unreadable)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::state::LONGEST_TAG_VALUE;

    #[test]
    fn every_instance_that_joined_is_known_and_in_a_group_of_fifty_few_others_are() {
        let (mut joined, id) =
            (Joined::default(), |n: u64| format!("i-{:017x}", n.wrapping_mul(0x9e37_79b9_7f4a_7c15)));
        (0..50).for_each(|n| joined.add(&id(n)));
        assert!(joined.encode().len() <= LONGEST_TAG_VALUE);
        let joined = Joined::decode(&Record::parse(&joined.encode()).unwrap()).unwrap();
        assert!((0..50).all(|n| joined.may_have(&id(n))));
        assert!((50..10_050).filter(|&n| joined.may_have(&id(n))).count() < 100);
    }
}
