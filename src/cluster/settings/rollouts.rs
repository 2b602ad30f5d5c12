//! The values of `aot_rollouts`.

use serde::Serialize;

use super::reader::one_of;

/// What is bought for a rolling deployment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Rollouts {
    /// Room for one task, if it is stuck.
    Wait,
    /// Its whole surge, once it has begun.
    Grow,
    /// That, and room for the largest surge at all times.
    Ready,
}

impl Rollouts {
    /// The error says what is allowed.
    pub fn parse(text: &str) -> Result<Self, String> {
        one_of(text, &[("wait", Self::Wait), ("grow", Self::Grow), ("ready", Self::Ready)])
    }
}
