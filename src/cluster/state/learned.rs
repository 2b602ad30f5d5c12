//! What a group has learned for `aot_headroom=auto` and `aot_schedule`: its boot time, and what arrives there.

use jiff::Timestamp;

use super::record::{Parts, Record, Stored, Unreadable, Writer};
use crate::cluster::settings::size::Size;

/// A weekly batch is seen twice in this time.
const REMEMBERED_DAYS: u32 = 15;
/// As many as surely fit in a tag.
const MOST_DAYS: usize = 7;
const LONGEST_BOOT_SECONDS: u32 = 3600;
/// More than any instance has, and short enough for the tag.
const LARGEST_AMOUNT: u32 = 99_999_999;
/// A burst counts for half after this, so that a weekly one is still well remembered.
const BURST_HALVES_IN_DAYS: f64 = 7.0;
/// A burst is stored only if it is this much larger, or the tag would be written on every pass.
const BURST_STEP: f64 = 1.25;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Learned {
    /// From ordering an instance until it registers.
    pub boot_seconds: Option<u32>,
    /// Days since 1970, each with the most CPU and the most memory that a task which arrived on it took.
    days: Vec<(u32, Size)>,
    /// Noted only beside other groups.
    burst: Option<Burst>,
}

/// The most that has lately arrived at once.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Burst {
    day: u32,
    memory: u32,
    /// Some of its tasks asked for the group's capacity provider, so room elsewhere would not have served them.
    names_provider: bool,
}

impl Learned {
    /// The size to keep room for: the largest that has arrived on two days, so that a one-off does not count.
    pub fn size(&self, now: Timestamp) -> Option<Size> {
        let second_largest = |of: fn(Size) -> u32| {
            let mut amounts: Vec<u32> = self.remembered(now).map(|(_, size)| of(size)).collect();
            amounts.sort_unstable();
            amounts.get(amounts.len().saturating_sub(2)).copied()
        };
        Some(Size { cpu: second_largest(|size| size.cpu)?, memory: second_largest(|size| size.memory)? })
    }

    pub fn note_arrival(&mut self, size: Size, now: Timestamp) {
        let size = Size { cpu: size.cpu.min(LARGEST_AMOUNT), memory: size.memory.min(LARGEST_AMOUNT) };
        self.days = self.remembered(now).collect();
        match self.days.iter_mut().find(|(day, _)| *day == day_of(now)) {
            Some((_, most)) => *most = Size { cpu: most.cpu.max(size.cpu), memory: most.memory.max(size.memory) },
            None => {
                if self.days.len() >= MOST_DAYS {
                    let smallest = self.days.iter().map(|&(day, size)| (size.memory, size.cpu, day)).min();
                    self.days.retain(|&(day, size)| Some((size.memory, size.cpu, day)) != smallest);
                }
                self.days.push((day_of(now), size));
            }
        }
    }

    /// In MiB, and less the longer ago it was.
    pub fn burst_memory(&self, now: Timestamp) -> f64 {
        let aged = |burst: Burst| {
            let days = day_of(now).checked_sub(burst.day)?;
            Some(f64::from(burst.memory) * 0.5f64.powf(f64::from(days) / BURST_HALVES_IN_DAYS))
        };
        self.burst.and_then(aged).unwrap_or(0.0)
    }

    pub fn names_provider(&self) -> bool {
        self.burst.is_some_and(|burst| burst.names_provider)
    }

    pub fn note_burst(&mut self, memory: f64, names_provider: bool, now: Timestamp) {
        if memory > BURST_STEP * self.burst_memory(now) {
            self.burst = Some(Burst { day: day_of(now), memory: memory.ceil() as u32, names_provider });
        }
    }

    /// A slow boot counts for more than a quick one, since launching too late is the worse mistake.
    pub fn note_boot(&mut self, seconds: u32) {
        let seconds = seconds.min(LONGEST_BOOT_SECONDS);
        self.boot_seconds = Some(match self.boot_seconds {
            None => seconds,
            Some(usual) if seconds > usual => (usual + seconds) / 2,
            Some(usual) => usual - (usual - seconds) / 8,
        });
    }

    /// Days that lie ahead come from a wrong clock, and are left out too.
    fn remembered(&self, now: Timestamp) -> impl Iterator<Item = (u32, Size)> {
        let is_recent = move |day| day_of(now).checked_sub(day).is_some_and(|age| age <= REMEMBERED_DAYS);
        self.days.iter().copied().filter(move |&(day, _)| is_recent(day))
    }
}

impl Stored for Learned {
    const TAG: &str = "aot_state_learned";

    fn encode(&self) -> String {
        let days = self.days.iter().map(|(day, size)| format!("{day}/{size}"));
        let burst =
            self.burst.map(|burst| format!("{}/{}/{}", burst.day, burst.memory, u8::from(burst.names_provider)));
        Writer::new().put_all("boot", self.boot_seconds).put_all("day", days).put_all("burst", burst).finish()
    }

    fn decode(record: &Record) -> Result<Self, Unreadable> {
        let day = |parts: &mut Parts| {
            Some((parts.value()?, Size { cpu: parts.value()?, memory: parts.value().filter(|&memory| memory > 0)? }))
        };
        let burst = |parts: &mut Parts| {
            Some(Burst { day: parts.value()?, memory: parts.value()?, names_provider: parts.value::<u32>()? > 0 })
        };
        Ok(Self {
            boot_seconds: record.optional("boot")?.map(|seconds: u32| seconds.min(LONGEST_BOOT_SECONDS)),
            days: record.each("day", day)?,
            burst: record.each("burst", burst)?.first().copied(),
        })
    }
}

fn day_of(time: Timestamp) -> u32 {
    (time.as_second() / 86_400) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    fn day(number: i64) -> Timestamp {
        Timestamp::from_second((20_000 + number) * 86_400).unwrap()
    }

    /// The CPU that is kept room for on each of these days, after an arrival on each day up to it.
    fn kept<const N: usize>(cpu_on: impl Fn(i64) -> Option<u32>, days: [i64; N]) -> [Option<u32>; N] {
        days.map(|last| {
            let mut learned = Learned::default();
            for (number, cpu) in (0..=last).filter_map(|number| Some((number, cpu_on(number)?))) {
                learned.note_arrival(Size { cpu, memory: cpu }, day(number));
            }
            assert_eq!(Learned::decode(&Record::parse(&learned.encode()).unwrap()), Ok(learned.clone()));
            learned.size(day(last)).map(|size| size.cpu)
        })
    }

    #[test]
    fn a_one_off_is_not_kept_room_for_and_a_weekly_size_is() {
        assert_eq!(kept(|day| Some(if day == 3 { 8000 } else { 512 }), [0, 3, 4]), [Some(512); 3]);
        let weekly = kept(|day| Some(if day % 7 == 0 { 8000 } else { 512 }), [6, 7, 13, 20, 27]);
        assert_eq!(weekly.map(Option::unwrap), [512, 8000, 8000, 8000, 8000]);
    }

    #[test]
    fn a_size_is_remembered_for_fifteen_days_while_none_arrives() {
        assert_eq!(kept(|day| (day == 0).then_some(512), [15, 16]), [Some(512), None]);
    }

    #[test]
    fn the_largest_figures_fit_in_a_tag() {
        let mut learned = Learned::default();
        learned.note_boot(u32::MAX);
        learned.note_burst(f64::MAX, true, day(0));
        (0..30).for_each(|number| learned.note_arrival(Size { cpu: u32::MAX, memory: u32::MAX }, day(number)));
        assert!(learned.encode().len() <= 256, "{}", learned.encode());
    }

    #[test]
    fn a_burst_fades_and_gives_way_only_to_a_clearly_larger_one() {
        let mut learned = Learned::default();
        learned.note_burst(8000.0, true, day(0));
        learned.note_burst(4800.0, false, day(7));
        assert_eq!((learned.burst_memory(day(7)), learned.names_provider()), (4000.0, true));
        assert_eq!(Learned::decode(&Record::parse(&learned.encode()).unwrap()), Ok(learned.clone()));
        learned.note_burst(5100.0, false, day(7));
        assert_eq!((learned.burst_memory(day(7)), learned.names_provider()), (5100.0, false));
    }

    #[test]
    fn the_boot_time_rises_quickly_and_falls_slowly() {
        let mut learned = Learned::default();
        let after = [200, 400, 140].map(|seconds| {
            learned.note_boot(seconds);
            learned.boot_seconds.unwrap()
        });
        assert_eq!(after, [200, 300, 280]);
    }
}
