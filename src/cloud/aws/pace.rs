//! Keeps our calls within our share of each rate limit, so that deployments keep theirs, and lets counting go first.

use std::cell::Cell;
use std::collections::HashMap;
use std::num::NonZeroU32;
use std::time::Duration;

use governor::clock::Clock;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use tokio::sync::{Mutex, Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep};

use super::call::{Bucket, Call, LIMITS};

/// The calls a second that ECS allows an account in each bucket that a count reads from.
const ECS_RATE: f64 = 20.0;
/// Auto Scaling's limit is not published, and is no smaller for those who share ECS's among several functions.
const LEAST_AUTO_SCALING_SHARE: f64 = 0.75;
/// A count that has left a bucket alone for this long is waiting for something else.
const QUIET: Duration = Duration::from_secs(1);
const LOOK_AGAIN: Duration = Duration::from_millis(50);
/// In each bucket. Every call in flight takes one of a Lambda's 1,024 file descriptors.
const MOST_SCALING_CALLS: usize = 32;

/// What a call is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Priority {
    Count,
    /// It waits while a count is drawing on its bucket.
    Scaling,
}

pub struct Pacer {
    lanes: HashMap<Bucket, Lane>,
    /// The clusters that are being read for their count.
    counting: Cell<usize>,
    ecs_calls: Cell<u64>,
}

struct Lane {
    /// Behind a lock because tokio's is fair: a cluster with thousands of calls cannot overtake one with three.
    limiter: Mutex<DefaultDirectRateLimiter>,
    /// Between two calls, once the burst is spent.
    period: Duration,
    last_count_call: Cell<Option<Instant>>,
    scaling_calls: Semaphore,
    /// Scaling calls line up here, so that at most one of them is ever ahead of a count's.
    scaling_queue: Mutex<()>,
}

/// Counts go first for as long as this is held.
pub struct Counting<'a>(&'a Pacer);

impl Drop for Counting<'_> {
    fn drop(&mut self) {
        self.0.counting.update(|clusters| clusters - 1);
    }
}

impl Pacer {
    /// `calls_per_second` is for a count's buckets. We take the same share of every other.
    pub fn new(calls_per_second: f64) -> Self {
        let share = calls_per_second / ECS_RATE;
        let lane = |(bucket, burst, rate): (Bucket, f64, f64)| {
            let share = if bucket == Bucket::AutoScaling { share.max(LEAST_AUTO_SCALING_SHARE) } else { share };
            (bucket, Lane::new(share * burst, share * rate))
        };
        Self { lanes: LIMITS.map(lane).into(), counting: Cell::new(0), ecs_calls: Cell::new(0) }
    }

    /// How many the process has made.
    pub fn ecs_calls(&self) -> u64 {
        self.ecs_calls.get()
    }

    pub fn counting(&self) -> Counting<'_> {
        self.counting.update(|clusters| clusters + 1);
        Counting(self)
    }

    /// Whether some count's call is waiting for its share.
    pub fn is_busy(&self) -> bool {
        self.lanes.values().any(|lane| lane.limiter.try_lock().is_err() && lane.is_used_by_count())
    }

    /// Returns once `call` may be made. The permit is to be held until it is answered.
    pub async fn wait(&self, call: Call, priority: Priority) -> Option<SemaphorePermit<'_>> {
        let lane = &self.lanes[&call.bucket()?];
        self.ecs_calls.update(|calls| calls + u64::from(call.service() == "ecs"));
        if priority == Priority::Count {
            lane.last_count_call.set(Some(Instant::now()));
            lane.take_share().await;
            lane.last_count_call.set(Some(Instant::now()));
            return None;
        }
        // These follow a fresh read, which must not go stale in a queue.
        if !call.may_repeat() {
            lane.take_share().await;
            return None;
        }
        let permit = lane.scaling_calls.acquire().await.ok();
        let _first_in_line = lane.scaling_queue.lock().await;
        while self.counting.get() > 0 && lane.is_used_by_count() {
            sleep(LOOK_AGAIN).await;
        }
        lane.take_share().await;
        permit
    }
}

impl Lane {
    fn new(burst: f64, rate: f64) -> Self {
        let period = Duration::from_secs_f64((1.0 / rate).clamp(1e-7, 86_400.0));
        let quota = Quota::with_period(period).unwrap_or(Quota::per_second(NonZeroU32::MAX));
        let quota = quota.allow_burst(NonZeroU32::new(burst as u32).unwrap_or(NonZeroU32::MIN));
        Self {
            limiter: Mutex::new(RateLimiter::direct(quota)),
            last_count_call: Cell::new(None),
            scaling_calls: Semaphore::new(MOST_SCALING_CALLS),
            scaling_queue: Mutex::new(()),
            period,
        }
    }

    fn is_used_by_count(&self) -> bool {
        self.last_count_call.get().is_some_and(|at| at.elapsed() < QUIET + self.period)
    }

    async fn take_share(&self) {
        let limiter = self.limiter.lock().await;
        while let Err(not_until) = limiter.check() {
            sleep(not_until.wait_time_from(limiter.clock().now())).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn may_go(pacer: &Pacer, call: Call, priority: Priority) -> bool {
        pacer.wait(call, priority).now_or_never().is_some()
    }

    #[tokio::test(start_paused = true)]
    async fn scaling_waits_while_a_count_draws_on_the_same_bucket() {
        let pacer = Pacer::new(15.0);
        let counting = pacer.counting();
        assert!(may_go(&pacer, Call::ListTasks, Priority::Count));
        assert!(!may_go(&pacer, Call::DescribeTasks, Priority::Scaling));
        assert!(may_go(&pacer, Call::DescribePolicies, Priority::Scaling));
        drop(counting);
        assert!(may_go(&pacer, Call::DescribeTasks, Priority::Scaling));
    }

    #[tokio::test(start_paused = true)]
    async fn a_count_that_hangs_does_not_hold_scaling_up() {
        let pacer = Pacer::new(15.0);
        let _counting = pacer.counting();
        assert!(may_go(&pacer, Call::ListTasks, Priority::Count));
        sleep(2 * QUIET).await;
        assert!(may_go(&pacer, Call::ListTasks, Priority::Scaling));
    }

    #[tokio::test]
    async fn each_bucket_is_paced_at_our_share_of_its_own_rate() {
        let pacer = Pacer::new(15.0);
        for (call, burst, rate) in [(Call::TagResource, 15, 7.5), (Call::UpdateService, 37, 3.75)] {
            let made = (0..1000).take_while(|_| may_go(&pacer, call, Priority::Scaling)).count();
            assert!((burst..burst + 5).contains(&made), "{call}: {made}");
            assert_eq!(pacer.lanes[&call.bucket().unwrap()].period, Duration::from_secs_f64(1.0 / rate));
        }
    }

    #[tokio::test]
    async fn auto_scaling_is_paced_too() {
        let pacer = Pacer::new(15.0);
        let made = (0..100_000).take_while(|_| may_go(&pacer, Call::DescribeWarmPool, Priority::Count)).count();
        assert!((75..100_000).contains(&made), "{made}");
    }
}
