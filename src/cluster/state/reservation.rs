//! Room held for a batch. Each has a tag of its own, so that two callers never overwrite each other.

use jiff::Timestamp;

use super::LONGEST_TAG_VALUE;
use super::record::{Record, Unreadable, Writer};
use crate::cluster::settings::TaskName;
use crate::text::quoted;

const TAG_PREFIX: &str = "aot_state_reserve_";

#[derive(Clone, Debug, PartialEq)]
pub struct Reservation {
    pub id: String,
    pub task: TaskName,
    pub count: u32,
    /// When it was first made. Older reservations are served first.
    pub since: Timestamp,
    pub until: Timestamp,
}

impl Reservation {
    pub const LONGEST_ID: usize = 100;
    pub const MOST_TASKS: u32 = 100_000;
    pub const MOST_MINUTES: u32 = 1440;

    /// The key of the tag that holds the reservation with this id.
    pub fn key(id: &str) -> Result<String, String> {
        let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.:+@/=".contains(c);
        if !(1..=Self::LONGEST_ID).contains(&id.len()) || !id.chars().all(allowed) {
            let most = Self::LONGEST_ID;
            return Err(format!("the id {} must be 1 to {most} letters, digits or -_.:+@/=", quoted(id)));
        }
        Ok(format!("{TAG_PREFIX}{id}"))
    }

    pub fn encode(&self) -> Result<(String, String), String> {
        let writer = Writer::new().put("task", &self.task).put("count", self.count);
        let writer = writer.put_all("definition", self.task.service().and(self.task.definition()));
        let value = writer.time("since", self.since).time("until", self.until).finish();
        if value.len() > LONGEST_TAG_VALUE {
            return Err(format!("the task {} is too long for a tag; reserve by size", quoted(&self.task.to_string())));
        }
        Ok((Self::key(&self.id)?, value))
    }

    pub(super) fn decode(key: &str, text: &str) -> Result<Self, Unreadable> {
        let id = key.strip_prefix(TAG_PREFIX).filter(|id| Self::key(id).is_ok()).ok_or(Unreadable)?;
        let record = Record::parse(text)?;
        Ok(Self {
            id: id.to_owned(),
            task: TaskName::parse_with(
                &record.required::<String>("task")?,
                record.optional::<String>("definition")?.as_deref(),
            )
            .map_err(|_| Unreadable)?,
            count: Some(record.required("count")?).filter(|&count| count <= Self::MOST_TASKS).ok_or(Unreadable)?,
            since: record.time("since")?,
            until: record.time("until")?,
        })
    }
}
