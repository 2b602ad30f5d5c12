//! The most that a cluster has lately used, as amounts. CloudWatch keeps only percentages of a fleet that we change.

use jiff::Timestamp;

use super::record::{Record, Stored, Unreadable, Writer};

/// Of CPU and of memory: when, and how much.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Peaks(pub [Option<(Timestamp, u64)>; 2]);

const KEYS: [(&str, &str); 2] = [("cpu_at", "cpu"), ("memory_at", "memory")];

impl Stored for Peaks {
    const TAG: &str = "aot_state_peak";

    fn encode(&self) -> String {
        let put = |writer: Writer, ((when, what), peak): ((&str, &str), Option<(Timestamp, u64)>)| {
            let (at, amount) = peak.unzip();
            writer.time(when, at).put_all(what, amount)
        };
        KEYS.into_iter().zip(self.0).fold(Writer::new(), put).finish()
    }

    fn decode(record: &Record) -> Result<Self, Unreadable> {
        let [cpu, memory] = KEYS.map(|(when, what)| Ok(record.optional_time(when)?.zip(record.optional(what)?)));
        Ok(Self([cpu?, memory?]))
    }

    fn past_times(&mut self) -> impl Iterator<Item = &mut Timestamp> {
        self.0.iter_mut().flatten().map(|(at, _)| at)
    }
}
