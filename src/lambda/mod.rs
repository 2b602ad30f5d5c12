//! The Lambda: events in, answers out.

mod dry_run;
mod event;
mod fields;
mod wake_event;

use std::process::ExitCode;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use lambda_runtime::{Diagnostic, LambdaEvent, service_fn};
use serde::Serialize;
use serde_json::{Value, json};
use tracing::level_filters::LevelFilter;

use crate::cloud::aws::{Cloud, Sdk};
use crate::cluster::settings::Variables;
use crate::log::{self, Format};
use crate::ops::answer::Outcome;
use crate::ops::{Clock, Engine, fit};
use crate::text::shortened;
use event::Event;

/// In bytes. Lambda refuses an answer over 6 MB.
const LARGEST_ANSWER: usize = 5_000_000;
/// In characters. Every failure is also in the log, in full.
const LONGEST_FAILURE: usize = 50_000;
/// Lambda's longest timeout. Local emulators send deadlines that are far off, or none.
const LONGEST_RUN: Duration = Duration::from_secs(900);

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

impl Failure {
    fn failed(message: String) -> Self {
        Self::Failed(shortened(&message, LONGEST_FAILURE))
    }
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

pub struct Handler(Engine);

impl Handler {
    pub fn new(cloud: Rc<dyn Cloud>, variables: Variables, clock: Clock) -> Self {
        Self(Engine::new(cloud, variables, clock))
    }

    pub fn of(engine: Engine) -> Self {
        Self(engine)
    }

    pub async fn handle(&self, event: Value, time_left: Duration) -> Result<Value, Failure> {
        let engine = &self.0;
        match Event::parse(event).map_err(Failure::BadEvent)? {
            Event::Pass(request) => pass_answer(engine.pass(&request, time_left).await),
            Event::Fit { cluster, task, rollout } => {
                let cluster = engine.read_named(engine.sessions(time_left).writing, &cluster, Some(&task)).await;
                answer(cluster.and_then(|cluster| fit::fit(&cluster, &task, rollout)))
            }
            Event::Reserve(request) => answer(engine.reserve(&request, time_left).await),
            Event::Release { cluster, id, dry_run } => answer(engine.release(&cluster, &id, dry_run, time_left).await),
            Event::Wake(request) => {
                let woken = engine.wake(&request, time_left).await;
                fail_on(&woken.outcome.failures)?;
                answer(Ok(woken))
            }
            // If this failed, the queue would send the batch again, and its refusals would count twice.
            Event::Wakes(request, dropped) => {
                for warning in &dropped {
                    tracing::warn!("{warning}");
                }
                let mut woken = engine.wake(&request, time_left).await;
                woken.warnings.extend(dropped);
                answer(Ok(woken))
            }
        }
    }
}

fn answer(result: Result<impl Serialize, String>) -> Result<Value, Failure> {
    result.and_then(|answer| serde_json::to_value(answer).map_err(|error| error.to_string())).map_err(Failure::failed)
}

fn fail_on(failures: &[String]) -> Result<(), Failure> {
    if failures.is_empty() { Ok(()) } else { Err(Failure::failed(failures.join("\n"))) }
}

fn pass_answer(outcome: Outcome) -> Result<Value, Failure> {
    fail_on(&outcome.failures)?;
    if serde_json::to_vec(&outcome).is_ok_and(|text| text.len() <= LARGEST_ANSWER) {
        return answer(Ok(outcome));
    }
    let reports = outcome.clusters.iter().map(|cluster| &cluster.report);
    let counts =
        reports.map(|report| json!({"name": report.name, "schedulable_containers": report.schedulable_containers}));
    Ok(json!({"clusters": counts.collect::<Vec<_>>(), "dry_run": outcome.dry_run, "shortened": true}))
}

/// The runtime library panics without these. Lambda sets them, but someone trying the binary by hand may not.
fn check_runtime() -> Result<(), String> {
    let get = |name| std::env::var(name).ok();
    let memory = get("AWS_LAMBDA_FUNCTION_MEMORY_SIZE").and_then(|size| size.parse::<i32>().ok());
    memory.and(get("AWS_LAMBDA_FUNCTION_NAME")).and(get("AWS_LAMBDA_FUNCTION_VERSION")).map(drop).ok_or_else(|| {
        "with AWS_LAMBDA_RUNTIME_API set, so must be AWS_LAMBDA_FUNCTION_NAME, AWS_LAMBDA_FUNCTION_VERSION and \
         AWS_LAMBDA_FUNCTION_MEMORY_SIZE; unset it to use the command line"
            .to_owned()
    })
}

/// Serves invocations until Lambda ends the process.
pub async fn serve() -> ExitCode {
    log::start(Format::Lambda, LevelFilter::INFO);
    let variables = match Variables::from_env().and_then(|variables| check_runtime().map(|()| variables)) {
        Ok(variables) => variables,
        Err(message) => {
            log::fatal(Format::Lambda, &message);
            return ExitCode::from(2);
        }
    };
    let sdk = Sdk::new(&aws_config::load_from_env().await);
    let handler = &Handler::new(Rc::new(sdk), variables, Rc::new(jiff::Timestamp::now));
    let invoke = |event: LambdaEvent<Value>| async move {
        let time_left = event.context.deadline().duration_since(SystemTime::now()).unwrap_or(LONGEST_RUN);
        handler.handle(event.payload, time_left.min(LONGEST_RUN)).await
    };
    match lambda_runtime::run(service_fn(invoke)).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            log::fatal(Format::Lambda, &format!("the Lambda runtime failed: {error}"));
            ExitCode::FAILURE
        }
    }
}
