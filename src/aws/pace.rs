//! Keeps our calls within our share of each ECS rate limit, so that deployments keep theirs.

use std::num::NonZeroU32;
use std::time::Duration;

use governor::clock::Clock;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use tokio::sync::Mutex;

use super::call::{Bucket, Call};

/// The calls a second that ECS allows an account in each bucket that we read from.
const ECS_RATE: f64 = 20.0;

pub struct Pacer {
    /// Behind a lock because tokio's is fair: a cluster with thousands of calls cannot overtake one with three.
    limiters: [Mutex<DefaultDirectRateLimiter>; Bucket::ALL.len()],
}

impl Pacer {
    pub fn new(calls_per_second: f64) -> Self {
        let period = Duration::from_secs_f64((1.0 / calls_per_second).clamp(1e-7, 86_400.0));
        let limiter = |bucket: Bucket| {
            let burst = (f64::from(bucket.burst()) * calls_per_second / ECS_RATE) as u32;
            let quota = Quota::with_period(period).unwrap_or(Quota::per_second(NonZeroU32::MAX));
            Mutex::new(RateLimiter::direct(quota.allow_burst(NonZeroU32::new(burst).unwrap_or(NonZeroU32::MIN))))
        };
        Self { limiters: Bucket::ALL.map(limiter) }
    }

    /// Whether some call is waiting for its share.
    pub fn is_busy(&self) -> bool {
        self.limiters.iter().any(|limiter| limiter.try_lock().is_err())
    }

    /// Returns once `call` may be made.
    pub async fn wait(&self, call: Call) {
        let Some(bucket) = call.bucket() else { return };
        let limiter = self.limiters[bucket as usize].lock().await;
        while let Err(not_until) = limiter.check() {
            tokio::time::sleep(not_until.wait_time_from(limiter.clock().now())).await;
        }
    }
}
