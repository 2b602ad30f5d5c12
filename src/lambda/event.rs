//! Does what an invocation asks for, and answers.

use std::time::Duration;

use lambda_runtime::Diagnostic;
use serde::Serialize;
use serde_json::{Value, json};

use super::fields::Fields;
use super::wake_event;
use crate::cluster::state::Reservation;
use crate::ops::answer::Outcome;
use crate::ops::{Engine, fit, pass, reserve};
use crate::text::{quoted, shortened};

/// In bytes. Lambda refuses an answer over 6 MB.
const LARGEST_ANSWER: usize = 5_000_000;
/// In characters. Every failure is also in the log, in full.
const LONGEST_FAILURE: usize = 50_000;

/// Why an invocation failed.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The event can never work.
    #[error("{0}")]
    BadEvent(String),
    /// It may work if it is sent again.
    #[error("{0}")]
    Failed(String),
}

impl From<Failure> for Diagnostic {
    fn from(failure: Failure) -> Self {
        let (kind, error_message) = match failure {
            Failure::BadEvent(message) => ("BadEvent", message),
            Failure::Failed(message) => ("Failed", message),
        };
        Self { error_type: kind.to_owned(), error_message }
    }
}

/// The answer, or why the work failed.
type Answer = Result<Value, String>;

impl Engine {
    pub async fn handle(&self, event: Value, time_left: Duration) -> Result<Value, Failure> {
        // EventBridge Scheduler sends its input as a string. A dry run asked for that way must not become a real one.
        let event = event.as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or(event);
        let answer = self.act_on(Fields(event), time_left).await.map_err(Failure::BadEvent)?;
        answer.map_err(|message| Failure::Failed(shortened(&message, LONGEST_FAILURE)))
    }

    /// The outer error is what is wrong with the event, and comes before any call.
    async fn act_on(&self, fields: Fields, time_left: Duration) -> Result<Answer, String> {
        let Some(action) = fields.get("action") else { return self.without_action(fields, time_left).await };
        Ok(match action.as_str() {
            Some("fit") => {
                let (cluster, task, rollout) = (fields.text("cluster")?, fields.task()?, fields.flag("rollout")?);
                let cluster = self.read_named(self.sessions(time_left).writing, &cluster, Some(&task)).await;
                cluster.and_then(|cluster| fit::fit(&cluster, &task, rollout)).and_then(answer)
            }
            Some("reserve") => {
                let request = reserve::Request {
                    cluster: fields.text("cluster")?,
                    task: fields.task()?,
                    count: fields.number("count")?,
                    id: fields.text("id")?,
                    minutes: fields.number("minutes")?.unwrap_or(reserve::DEFAULT_MINUTES),
                    dry_run: fields.dry_run()?,
                };
                request.check()?;
                self.reserve(&request, time_left).await.and_then(answer)
            }
            Some("release") => {
                let id = fields.text("id")?;
                Reservation::key(&id)?;
                self.release(&fields.text("cluster")?, &id, fields.dry_run()?, time_left).await.and_then(answer)
            }
            Some("wake") => {
                let woken = self.wake(&wake_event::single(&fields)?, time_left).await;
                fail_on(&woken.outcome.failures).and_then(|()| answer(woken))
            }
            other => {
                let action = quoted(other.unwrap_or(&action.to_string()));
                return Err(format!(
                    "unknown action {action}; use fit, reserve, release, wake, or no action for a pass"
                ));
            }
        })
    }

    /// Anything but a queue's batch of wakes is a pass, whatever a scheduler chose to send.
    async fn without_action(&self, fields: Fields, time_left: Duration) -> Result<Answer, String> {
        let Some((request, dropped)) = wake_event::batch(&fields) else {
            let request = pass::Request { clusters: fields.clusters()?, dry_run: fields.dry_run()? };
            return Ok(pass_answer(self.pass(&request, time_left).await));
        };
        for warning in &dropped {
            tracing::warn!("{warning}");
        }
        let mut woken = self.wake(&request, time_left).await;
        woken.warnings.extend(dropped);
        // If this failed, the queue would send the batch again, and its refusals would count twice.
        Ok(answer(woken))
    }
}

fn answer(answer: impl Serialize) -> Answer {
    serde_json::to_value(answer).map_err(|error| error.to_string())
}

fn fail_on(failures: &[String]) -> Result<(), String> {
    if failures.is_empty() { Ok(()) } else { Err(failures.join("\n")) }
}

fn pass_answer(outcome: Outcome) -> Answer {
    fail_on(&outcome.failures)?;
    if serde_json::to_vec(&outcome).is_ok_and(|text| text.len() <= LARGEST_ANSWER) {
        return answer(outcome);
    }
    let reports = outcome.clusters.iter().map(|cluster| &cluster.report);
    let counts =
        reports.map(|report| json!({"name": report.name, "schedulable_containers": report.schedulable_containers}));
    Ok(json!({"clusters": counts.collect::<Vec<_>>(), "dry_run": outcome.dry_run, "shortened": true}))
}
