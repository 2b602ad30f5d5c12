//! The Lambda: events in, answers out.

mod dry_run;
mod event;
mod fields;
mod wake_event;

use std::process::ExitCode;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use lambda_runtime::{LambdaEvent, service_fn};
use serde_json::Value;
use tracing::level_filters::LevelFilter;

use crate::cloud::aws::Sdk;
use crate::cluster::settings::Variables;
use crate::log::{self, Format};
use crate::ops::Engine;
pub use event::Failure;

/// Lambda's longest timeout. Local emulators send deadlines that are far off, or none.
const LONGEST_RUN: Duration = Duration::from_secs(900);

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
    let engine = &Engine::new(Rc::new(sdk), variables, Rc::new(jiff::Timestamp::now));
    let invoke = |event: LambdaEvent<Value>| async move {
        let time_left = event.context.deadline().duration_since(SystemTime::now()).unwrap_or(LONGEST_RUN);
        engine.handle(event.payload, time_left.min(LONGEST_RUN)).await
    };
    match lambda_runtime::run(service_fn(invoke)).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            log::fatal(Format::Lambda, &format!("the Lambda runtime failed: {error}"));
            ExitCode::FAILURE
        }
    }
}
