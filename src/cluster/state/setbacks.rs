//! What has lately come to nothing, and for how long the like is not tried again.

use jiff::{SignedDuration, Timestamp};

use super::back_off::BackOff;
use super::record::{Parts, Record, Stored, Unreadable, Writer, whole_seconds};

const AN_HOUR: SignedDuration = SignedDuration::from_hours(1);
/// Strikes count as in a row unless so long passes without one, once the wait is over.
const FORGOTTEN_AFTER: SignedDuration = SignedDuration::from_hours(6);
/// As many as surely fit in a tag.
const MOST_ENTRIES: usize = 8;
const MOVES_KEY: u32 = 0;

#[derive(Clone, Copy)]
pub enum Subject<'a> {
    /// A drain could not move this service's task.
    Service(&'a str),
    /// This instance was drained to move its tasks, and taken back.
    Instance(&'a str),
    /// The same, where it had none.
    IdleInstance(&'a str),
    /// Drains were taken back, of whichever instances, and none has finished since.
    Moves,
    /// Another scaler bought back what we had removed.
    BoughtBack,
    /// This preferred group failed to launch, or lost an instance.
    Unreliable(&'a str),
}

impl Subject<'_> {
    /// A checksum, since a name may not fit.
    fn key(self) -> u32 {
        let (kind, name) = match self {
            Self::Moves => return MOVES_KEY,
            Self::Service(name) => ("", name),
            Self::Instance(id) => ("instance ", id),
            Self::IdleInstance(id) => ("idle ", id),
            Self::BoughtBack => ("bought back", ""),
            Self::Unreliable(group) => ("group ", group),
        };
        let mut key = crc32fast::Hasher::new();
        [kind, name].into_iter().for_each(|part| key.update(part.as_bytes()));
        key.finalize()
    }

    fn until(self, back_off: BackOff) -> Timestamp {
        match self {
            Self::Service(_) | Self::Instance(_) | Self::BoughtBack => back_off.until(AN_HOUR),
            Self::IdleInstance(_) => back_off.until(SignedDuration::from_mins(10)),
            Self::Unreliable(_) => back_off.until(SignedDuration::from_mins(20)),
            // One instance that is stuck must not hold up the others.
            Self::Moves => back_off.forgiving(1).until(SignedDuration::from_mins(40)),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Setbacks(Vec<(u32, BackOff)>);

impl Setbacks {
    /// Until when the subject is left alone, if it is.
    pub fn until(&self, subject: Subject, now: Timestamp) -> Option<Timestamp> {
        Some(subject.until(self.of(subject)?)).filter(|&until| until > now)
    }

    pub fn last_strike(&self, subject: Subject) -> Option<Timestamp> {
        self.of(subject).map(|back_off| back_off.at)
    }

    fn of(&self, subject: Subject) -> Option<BackOff> {
        let wanted = std::cell::LazyCell::new(|| subject.key());
        self.0.iter().find(|(key, _)| *key == *wanted).map(|&(_, back_off)| back_off)
    }

    /// Says whether that is news. While the subject is left alone, another strike changes nothing.
    pub fn strike(&mut self, subject: Subject, now: Timestamp) -> bool {
        if self.until(subject, now).is_some() {
            return false;
        }
        self.0.retain(|(_, back_off)| now.duration_since(back_off.until(AN_HOUR)) < FORGOTTEN_AFTER);
        let strikes = self.forgive(subject).saturating_add(1);
        self.0.sort_by_key(|&(key, back_off)| (key != MOVES_KEY, std::cmp::Reverse(back_off.until(AN_HOUR))));
        self.0.truncate(MOST_ENTRIES - 1);
        self.0.push((subject.key(), BackOff { at: whole_seconds(now), strikes }));
        true
    }

    /// For trouble that lasts: the wait runs from the last time that it was seen, give or take five minutes.
    pub fn strike_or_prolong(&mut self, subject: Subject, now: Timestamp) {
        self.strike(subject, now);
        for (_, back_off) in self.0.iter_mut().filter(|(key, _)| *key == subject.key()) {
            if now.duration_since(back_off.at) >= SignedDuration::from_mins(5) {
                back_off.at = whole_seconds(now);
            }
        }
    }

    /// Returns the strikes that the subject had.
    pub fn forgive(&mut self, subject: Subject) -> u32 {
        self.0.extract_if(.., |(key, _)| *key == subject.key()).map(|(_, back_off)| back_off.strikes).max().unwrap_or(0)
    }
}

impl Stored for Setbacks {
    const TAG: &str = "aot_state_setbacks";

    fn encode(&self) -> String {
        let entries =
            self.0.iter().map(|(key, BackOff { at, strikes })| format!("{key:x}/{}/{strikes}", at.as_second()));
        Writer::new().put_all("stuck", entries).finish()
    }

    fn decode(record: &Record) -> Result<Self, Unreadable> {
        let entry =
            |parts: &mut Parts| Some((parts.checksum()?, BackOff { at: parts.time()?, strikes: parts.value()? }));
        // Release 0.1 kept the last drain that was taken back for its room apart, as `back:TIME/TASKS`.
        let taken_back = |parts: &mut Parts| {
            let (at, _tasks): (_, u32) = (parts.time()?, parts.value()?);
            Some((MOVES_KEY, BackOff::once(at)))
        };
        Ok(Self([record.each("stuck", entry)?, record.each("back", taken_back)?].concat()))
    }

    fn past_times(&mut self) -> impl Iterator<Item = &mut Timestamp> {
        self.0.iter_mut().map(|(_, back_off)| &mut back_off.at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::constant(1_750_000_000, 0);

    #[test]
    fn the_wait_doubles_while_strikes_come_in_a_row_and_starts_again_after_a_quiet_spell() {
        let (mut setbacks, web, mut now) = (Setbacks::default(), Subject::Service("web"), NOW);
        let mut waits = Vec::new();
        for quiet_hours in [0, 0, 0, 7] {
            now += SignedDuration::from_hours(quiet_hours);
            assert!(setbacks.strike(web, now) && !setbacks.strike(web, now));
            let until = setbacks.until(web, now).unwrap();
            waits.push(until.duration_since(now).as_hours());
            now = until;
        }
        assert_eq!(waits, [1, 2, 4, 1]);
    }

    #[test]
    fn any_number_of_strikes_fits_in_a_tag() {
        let mut setbacks = Setbacks::default();
        for name in (0..50).map(|number| number.to_string()) {
            setbacks.strike(Subject::Service(&name), NOW);
            setbacks.0.iter_mut().for_each(|(_, back_off)| back_off.strikes = 100);
            assert!(setbacks.encode().len() <= 256 && setbacks.until(Subject::Service(&name), NOW).is_some());
        }
    }

    #[test]
    fn what_the_first_release_stored_still_holds() {
        let web = crc32fast::hash(b"web");
        let text = format!("v1 stuck:{web:x}/1750000000/2 back:1750000000/12");
        let mut setbacks = Setbacks::decode(&Record::parse(&text).unwrap()).unwrap();
        assert_eq!(setbacks.until(Subject::Service("web"), NOW), Some(NOW + 2 * AN_HOUR));
        assert_eq!(setbacks.forgive(Subject::Moves), 1);
    }
}
