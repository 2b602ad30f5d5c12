//! A scale-out soon after a scale-in is a flap. For a while after one, the group is slower to remove.

use jiff::{SignedDuration, Timestamp};

use crate::cluster::state::{BackOff, FlapRecord, whole_seconds};

/// A scale-out this soon after a scale-in shows that the scale-in was a mistake.
const SOON: SignedDuration = SignedDuration::from_mins(30);
/// How long a flap is held against the group. The spare slot can be a whole instance, so this bounds what one costs.
pub const REMEMBERED: SignedDuration = SignedDuration::from_hours(2);
/// A second slot saves few launches for its hours.
const SPARE_SLOTS: u32 = 1;

/// The room beyond the headroom that must be left once an instance is gone.
pub fn spare(record: &FlapRecord, now: Timestamp) -> u32 {
    if record.flapped.is_some_and(|flapped| now < BackOff::once(flapped).until(REMEMBERED)) { SPARE_SLOTS } else { 0 }
}

/// Whether a scale-out now would be one.
pub fn is_flap(record: &FlapRecord, now: Timestamp) -> bool {
    record.shrank.is_some_and(|shrank| now.duration_since(shrank) <= SOON)
}

pub fn after_flap(now: Timestamp) -> FlapRecord {
    FlapRecord { flapped: Some(whole_seconds(now)), ..FlapRecord::default() }
}

/// `lowest` is set where something else grows the group.
pub fn after_shrinking(record: &FlapRecord, lowest: Option<u32>, now: Timestamp) -> FlapRecord {
    FlapRecord { shrank: Some(whole_seconds(now)), lowest, ..record.clone() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn minute(number: i64) -> Timestamp {
        Timestamp::from_second(60 * number).unwrap()
    }

    #[test]
    fn growing_within_half_an_hour_of_shrinking_keeps_one_slot_spare_for_two_hours() {
        let shrunk = after_shrinking(&FlapRecord::default(), None, minute(0));
        assert_eq!((is_flap(&shrunk, minute(30)), is_flap(&shrunk, minute(31))), (true, false));
        assert_eq!(spare(&shrunk, minute(31)), 0);

        let flapped = after_flap(minute(30));
        assert_eq!((spare(&flapped, minute(149)), spare(&flapped, minute(150))), (1, 0));
    }

    #[test]
    fn one_scale_in_makes_at_most_one_flap() {
        assert!(!is_flap(&after_flap(minute(1)), minute(2)));
    }
}
