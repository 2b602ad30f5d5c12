//! How the renewal of a group to its present launch template has gone so far.

use jiff::Timestamp;

use super::back_off::BackOff;
use super::record::{Record, Stored, Unreadable, Writer};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Renewal {
    /// A checksum of what the group launches, and when we first saw that.
    pub image: Option<(u32, Timestamp)>,
    /// The one old instance that may go before a new one has proved itself.
    pub first: Option<String>,
    /// The new instances that did not prove themselves.
    pub failures: Option<BackOff>,
}

impl Stored for Renewal {
    const TAG: &str = "aot_state_renewal";

    fn encode(&self) -> String {
        let ((image, since), failures) = (self.image.unzip(), self.failures);
        let writer = Writer::new().put_all("image", image).time("since", since).put_all("first", self.first.as_ref());
        let (failed, strikes) = failures.map(|BackOff { at, strikes }| (at, strikes)).unzip();
        writer.time("failed", failed).put_all("strikes", strikes).finish()
    }

    fn decode(record: &Record) -> Result<Self, Unreadable> {
        let failures = record.optional_time("failed")?.zip(record.optional("strikes")?);
        Ok(Self {
            image: record.optional("image")?.zip(record.optional_time("since")?),
            first: record.optional("first")?,
            failures: failures.map(|(at, strikes)| BackOff { at, strikes }),
        })
    }

    fn past_times(&mut self) -> impl Iterator<Item = &mut Timestamp> {
        self.image.iter_mut().map(|(_, since)| since).chain(self.failures.iter_mut().map(|failures| &mut failures.at))
    }
}
