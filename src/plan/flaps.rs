//! A scale-out soon after a scale-in is a flap. For a while after one, the group is slower to remove.

use jiff::{SignedDuration, Timestamp};

use crate::state::{FlapRecord, whole_seconds};

/// A scale-out this soon after a scale-in shows that the scale-in was a mistake.
const SOON: SignedDuration = SignedDuration::from_mins(30);
/// How long a flap is held against the group.
const REMEMBERED: SignedDuration = SignedDuration::from_hours(2);
const MOST_SPARE: u32 = 2;

/// The room beyond the headroom that must be left once an instance is gone.
pub fn spare(record: &FlapRecord, now: Timestamp) -> u32 {
    recent(record, now).min(MOST_SPARE)
}

/// The record after a scale-out, and whether that was a flap.
pub fn after_growing(record: &FlapRecord, now: Timestamp) -> (FlapRecord, bool) {
    if record.shrank.is_some_and(|shrank| now.duration_since(shrank) <= SOON) {
        let count = recent(record, now).saturating_add(1);
        (FlapRecord { shrank: None, flapped: Some(whole_seconds(now)), count }, true)
    } else {
        (record.clone(), false)
    }
}

pub fn after_shrinking(record: &FlapRecord, now: Timestamp) -> FlapRecord {
    FlapRecord { shrank: Some(whole_seconds(now)), ..record.clone() }
}

fn recent(record: &FlapRecord, now: Timestamp) -> u32 {
    if record.flapped.is_some_and(|flapped| now.duration_since(flapped) < REMEMBERED) { record.count } else { 0 }
}
