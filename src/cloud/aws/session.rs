//! Calls as a good neighbour makes them: paced, retried with back-off, paged, and over by a deadline.

use std::cell::Cell;
use std::collections::HashSet;
use std::fmt;
use std::time::Duration;

use futures::future::LocalBoxFuture;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::pace::{Pacer, Priority};
use super::{Answer, Call, Cloud, Fault, FaultKind, Page};

const LONGEST_ATTEMPT: Duration = Duration::from_secs(8);
const SHORTEST_ATTEMPT: Duration = Duration::from_millis(500);
const FIRST_BACK_OFF: Duration = Duration::from_millis(50);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(2);
const ATTEMPTS: u32 = 6;
/// Throttling passes by itself, so it earns more patience than an error does.
const THROTTLED_ATTEMPTS: u32 = 20;

pub type Called<T> = Result<T, CallError>;
/// What each method of `Cloud` gives.
type Attempt<'f, T> = LocalBoxFuture<'f, Answer<T>>;

/// A call that failed for good.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub struct CallError {
    pub call: Call,
    pub fault: Fault,
}

impl fmt::Display for CallError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.call, self.fault.message.trim_end_matches('.'))?;
        match self.fault.kind {
            FaultKind::Denied => write!(f, "; allow the IAM action {}:{}", self.call.service(), self.call),
            FaultKind::Throttled if self.call.service() == "ecs" => {
                write!(f, "; if this goes on, lower ECS_CALLS_PER_SECOND")
            }
            FaultKind::Credentials => write!(f, "; sign in (`aws sso login` or `aws configure`), or pass --profile"),
            _ => Ok(()),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Session<'a> {
    pub(super) cloud: &'a dyn Cloud,
    pacer: &'a Pacer,
    priority: Priority,
    deadline: Instant,
    attempt_limit: Duration,
    is_write_denied: Option<&'a Cell<Option<bool>>>,
}

impl<'a> Session<'a> {
    pub fn new(cloud: &'a dyn Cloud, pacer: &'a Pacer, deadline: Instant) -> Self {
        // A hung attempt should leave time for another.
        let share = deadline.saturating_duration_since(Instant::now()) / 3;
        let attempt_limit = share.clamp(SHORTEST_ATTEMPT, LONGEST_ATTEMPT);
        Self { cloud, pacer, priority: Priority::Count, deadline, attempt_limit, is_write_denied: None }
    }

    /// The same session, for calls that must not delay any cluster's count.
    pub fn for_scaling(self) -> Self {
        Self { priority: Priority::Scaling, ..self }
    }

    /// The same session, which notes whether any write is denied. The cell stays `None` until a write succeeds or is.
    pub fn noting_writes(self, is_denied: &'a Cell<Option<bool>>) -> Self {
        Self { is_write_denied: Some(is_denied), ..self }
    }

    pub fn time_left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    /// The same session, over in `time` at the latest.
    pub fn within(self, time: Duration) -> Self {
        Self { deadline: self.deadline.min(Instant::now() + time), ..self }
    }

    pub(super) async fn call<'f, T>(&self, call: Call, attempt: impl Fn() -> Attempt<'f, T>) -> Called<T> {
        let mut last: Option<Fault> = None;
        let attempts = async {
            let mut made = 0;
            loop {
                let in_flight = self.pacer.wait(call, self.priority).await;
                // A timeout polls once before it looks at the time, which would let a write out after the deadline.
                if self.time_left().is_zero() {
                    return None;
                }
                made += 1;
                let fault = match timeout(self.attempt_limit, attempt()).await {
                    Ok(Ok(answer)) => return Some(Ok(answer)),
                    Ok(Err(fault)) => fault,
                    Err(_) => Fault::new(FaultKind::Transient, format!("no answer in {:.1?}", self.attempt_limit)),
                };
                drop(in_flight);
                let allowed = match fault.kind {
                    FaultKind::Throttled if call.may_repeat() => THROTTLED_ATTEMPTS,
                    FaultKind::Transient if call.may_repeat() => ATTEMPTS,
                    _ => 1,
                };
                if made >= allowed {
                    return Some(Err(fault));
                }
                tracing::debug!("{call} will be tried again: {}", fault.message);
                last = Some(fault);
                sleep(back_off(made)).await;
            }
        };
        let outcome = timeout_at(self.deadline, attempts).await.ok().flatten();
        if let Some((noted, answer)) = self.is_write_denied.zip(outcome.as_ref()).filter(|_| call.is_write()) {
            let denial = |fault: &Fault| (fault.kind == FaultKind::Denied).then_some(true);
            noted.set(noted.get().max(answer.as_ref().map_or_else(denial, |_| Some(false))));
        }
        let out_of_time = || {
            let cause = last.map(|fault| format!(" (last attempt: {})", fault.message)).unwrap_or_default();
            Err(Fault::new(FaultKind::OutOfTime, format!("ran out of time before the deadline{cause}")))
        };
        outcome.unwrap_or_else(out_of_time).map_err(|fault| CallError { call, fault })
    }

    /// The items of a list. Each page is fetched once those before it have been taken.
    pub(super) fn list<'f, T: 'f>(
        self,
        call: Call,
        page: impl Fn(Option<String>) -> Attempt<'f, Page<T>> + Copy,
    ) -> impl Stream<Item = Called<T>> {
        let pages = stream::try_unfold((Some(None), HashSet::new()), move |(token, mut seen)| async move {
            let Some(token) = token else { return Ok(None) };
            let Page { items, next } = self.call(call, || page(Option::clone(&token))).await?;
            let next = next.filter(|next| !next.is_empty());
            if next.clone().is_some_and(|next| !seen.insert(next)) {
                let fault = Fault::new(FaultKind::Refused, "a page token was repeated, so the list would never end");
                return Err(CallError { call, fault });
            }
            Ok(Some((stream::iter(items).map(Ok), (next.map(Some), seen))))
        });
        pages.try_flatten()
    }

    /// Reads a list to its end.
    pub(super) async fn all<'f, T: 'f>(
        self,
        call: Call,
        page: impl Fn(Option<String>) -> Attempt<'f, Page<T>> + Copy,
    ) -> Called<Vec<T>> {
        self.list(call, page).try_collect().await
    }
}

/// Doubles with each attempt; the jitter keeps concurrent calls from coming back together.
fn back_off(attempts_made: u32) -> Duration {
    let ceiling = (FIRST_BACK_OFF * (1 << attempts_made.min(10))).min(LONGEST_BACK_OFF);
    ceiling.mul_f64(0.5 + fastrand::f64() / 2.0)
}
