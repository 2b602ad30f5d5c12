//! The state in a group's tags.

use jiff::{SignedDuration, Timestamp};

use super::ahead::{at_most, in_the_past};
use super::learned::Learned;
use super::record::{Record, Stored, Unreadable, Writer};
use super::{Joined, Peaks, Purchases, Refusals, Remembered, Renewal, Repairs, Reservation, Setbacks, SpareRecord};
use crate::cluster::model::Group;
use crate::cluster::settings::tags::STATE_PREFIX;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct GroupState {
    pub launches: Launches,
    pub flaps: FlapRecord,
    pub purchases: Purchases,
    pub spare: SpareRecord,
    pub setbacks: Setbacks,
    pub repairs: Repairs,
    pub renewal: Renewal,
    pub peaks: Peaks,
    pub joined: Joined,
    pub learned: Learned,
    pub remembered: Option<Remembered>,
    /// Expired ones too.
    pub reservations: Vec<Reservation>,
    /// Lapsed ones too.
    pub refusals: Vec<Refusals>,
    /// The tags that could not be read. They are never overwritten: a newer release may need them.
    pub unreadable: Vec<String>,
    /// The tags with a time that lay ahead. It is corrected here, and has yet to be written back.
    pub corrected: Vec<String>,
}

impl GroupState {
    /// The tags that scaling cannot do without. Room is left for them.
    pub const SCALING_TAGS: [&str; 4] = [Launches::TAG, FlapRecord::TAG, Remembered::TAG, Purchases::TAG];

    pub fn read(group: &Group, now: Timestamp) -> Self {
        let mut state = Self::default();
        for (key, text) in group.tags.iter().filter(|(key, _)| key.starts_with(STATE_PREFIX)) {
            let read = match key.as_str() {
                Launches::TAG => state.load(text, now).map(|launches| state.launches = launches),
                FlapRecord::TAG => state.load(text, now).map(|flaps| state.flaps = flaps),
                Learned::TAG => state.load(text, now).map(|learned| state.learned = learned),
                Purchases::TAG => state.load(text, now).map(|purchases| state.purchases = purchases),
                SpareRecord::TAG => state.load(text, now).map(|spare| state.spare = spare),
                Setbacks::TAG => state.load(text, now).map(|setbacks| state.setbacks = setbacks),
                Repairs::TAG => state.load(text, now).map(|repairs| state.repairs = repairs),
                Renewal::TAG => state.load(text, now).map(|renewal| state.renewal = renewal),
                Peaks::TAG => state.load(text, now).map(|peaks| state.peaks = peaks),
                Joined::TAG => state.load(text, now).map(|joined| state.joined = joined),
                Remembered::TAG => Remembered::decode(&group.tags).map(|instance| state.remembered = Some(instance)),
                part if part.starts_with(Remembered::TAG) => Ok(()),
                key if key.starts_with(Refusals::TAG_PREFIX) => {
                    Refusals::decode(key, text).map(|refusals| state.refusals.push(refusals))
                }
                _ => Reservation::decode(key, text).map(|reservation| state.reservations.push(reservation)),
            };
            if read.is_err() {
                state.unreadable.push(key.clone());
            }
        }
        state.correct_times(now);
        state
    }

    pub fn was_corrected(&self, key: &str) -> bool {
        self.corrected.iter().any(|corrected| corrected == key)
    }

    fn load<T: Stored>(&mut self, text: &str, now: Timestamp) -> Result<T, Unreadable> {
        let mut value = T::decode(&Record::parse(text)?)?;
        for at in value.past_times().filter(|at| **at != in_the_past(**at, now)) {
            *at = in_the_past(*at, now);
            self.corrected.push(T::TAG.to_owned());
        }
        Ok(value)
    }

    /// For the values that are spread over several tags.
    fn correct_times(&mut self, now: Timestamp) {
        let mut set = |key: &str, at: &mut Timestamp, right: Timestamp| {
            if *at != right {
                *at = right;
                self.corrected.push(key.to_owned());
            }
        };
        if let Some(Remembered { instance, .. }) = &mut self.remembered {
            let at = &mut instance.registered_at;
            set(Remembered::TAG, at, in_the_past(*at, now));
        }
        for Reservation { id, since, until, .. } in &mut self.reservations {
            let (key, longest) =
                (Reservation::key(id).unwrap_or_default(), SignedDuration::from_mins(Reservation::MOST_MINUTES.into()));
            set(&key, since, in_the_past(*since, now));
            set(&key, until, at_most(*until, now, longest));
        }
    }
}

/// Capacity that was ordered and has not joined ECS. Auto Scaling does not list launch times, so we keep them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Launches {
    /// When the group last grew.
    pub grew: Option<Timestamp>,
    /// When they were ordered and how many, oldest first.
    pub coming: Vec<(Timestamp, u32)>,
    /// Those that took longer than `aot_boot_minutes`.
    pub late: u32,
    /// The newest registration that these figures allow for.
    pub seen: Option<Timestamp>,
    /// How many times launches were late since one last joined.
    pub strikes: u32,
    /// When it last grew while tasks waited for it. Noted only where it consolidates.
    pub behind: Option<Timestamp>,
    /// Nothing is bought before this.
    pub retry: Option<Timestamp>,
}

impl Launches {
    /// As many entries of `coming` as surely fit in a tag.
    pub const MOST_ORDERS: usize = 6;

    /// Whether some launch is still hoped for.
    pub fn is_waiting(&self) -> bool {
        !self.coming.is_empty() || self.late > 0 || self.strikes > 0
    }
}

impl Stored for Launches {
    const TAG: &str = "aot_state_launches";

    fn encode(&self) -> String {
        let writer = Writer::new().time("grew", self.grew).time("seen", self.seen).time("retry", self.retry);
        let coming = self.coming.iter().map(|(at, count)| format!("{}/{count}", at.as_second()));
        let writer = writer.time("behind", self.behind);
        writer.put("late", self.late).put("strikes", self.strikes).put_all("coming", coming).finish()
    }

    fn decode(record: &Record) -> Result<Self, Unreadable> {
        Ok(Self {
            grew: record.optional_time("grew")?,
            coming: record.each("coming", |parts| parts.time().zip(parts.value()))?,
            late: record.required("late")?,
            seen: record.optional_time("seen")?,
            strikes: record.required("strikes")?,
            behind: record.optional_time("behind")?,
            retry: record.optional_time("retry")?,
        })
    }

    fn past_times(&mut self) -> impl Iterator<Item = &mut Timestamp> {
        self.grew
            .iter_mut()
            .chain(&mut self.seen)
            .chain(&mut self.behind)
            .chain(self.coming.iter_mut().map(|(at, _)| at))
    }
}

/// How a group's scale-ins have turned out lately.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FlapRecord {
    /// When the group last shrank, unless it has grown since.
    pub shrank: Option<Timestamp>,
    /// When it last flapped.
    pub flapped: Option<Timestamp>,
    /// Where something else grows the group: its lowest desired capacity since it shrank.
    pub lowest: Option<u32>,
}

impl Stored for FlapRecord {
    const TAG: &str = "aot_state_flaps";

    fn encode(&self) -> String {
        Writer::new().time("shrank", self.shrank).time("flapped", self.flapped).put_all("lowest", self.lowest).finish()
    }

    fn decode(record: &Record) -> Result<Self, Unreadable> {
        let (shrank, flapped) = (record.optional_time("shrank")?, record.optional_time("flapped")?);
        Ok(Self { shrank, flapped, lowest: record.optional("lowest")? })
    }

    fn past_times(&mut self) -> impl Iterator<Item = &mut Timestamp> {
        self.shrank.iter_mut().chain(&mut self.flapped)
    }
}
