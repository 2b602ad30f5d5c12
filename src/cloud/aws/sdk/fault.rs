//! Sorts the SDK's errors by what to do about them. A response's body never gets into a message: it may hold secrets.

use std::error::Error;

use aws_sdk_ecs::config::http::HttpResponse;
use aws_sdk_ecs::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_ecs::types::Failure;

use crate::cloud::aws::{Answer, Fault, FaultKind};
use crate::text::{causes, root_cause, shortened};

const LONGEST_MESSAGE: usize = 600;

impl<E: ProvideErrorMetadata + Error + 'static> From<SdkError<E, HttpResponse>> for Fault {
    fn from(error: SdkError<E, HttpResponse>) -> Self {
        match &error {
            SdkError::ServiceError(answer) => of_answer(
                answer.raw().status().as_u16(),
                answer.err().code(),
                answer.err().message().unwrap_or_default(),
            ),
            SdkError::ResponseError(_) => fault(FaultKind::Transient, "the answer broke off"),
            SdkError::TimeoutError(_) => fault(FaultKind::Transient, "no answer in time"),
            SdkError::DispatchFailure(failure) if failure.is_io() || failure.is_timeout() => {
                fault(FaultKind::Transient, &format!("the connection failed: {}", root_cause(&error)))
            }
            // The SDK reports missing credentials, like a connection closed under it, only as a chain of causes.
            _ if causes(&error).any(|cause| cause.contains("credential") || cause.contains("identity")) => {
                no_credentials(&error)
            }
            _ => fault(FaultKind::Transient, &format!("the request could not be sent: {}", root_cause(&error))),
        }
    }
}

fn fault(kind: FaultKind, message: &str) -> Fault {
    Fault::new(kind, shortened(message, LONGEST_MESSAGE))
}

/// For an answer that is an error, or that could not be read.
pub fn of_answer(status: u16, code: Option<&str>, message: &str) -> Fault {
    let kind = match code.unwrap_or_default() {
        code if code.starts_with("Throttl") || code == "RequestLimitExceeded" || status == 429 => FaultKind::Throttled,
        code if code.starts_with("AccessDenied") || code == "UnauthorizedOperation" => FaultKind::Denied,
        code if code.starts_with("ExpiredToken") => FaultKind::Credentials,
        "InvalidClientTokenId" | "UnrecognizedClientException" | "AuthFailure" | "RequestExpired" => {
            FaultKind::Credentials
        }
        "SignatureDoesNotMatch" | "InvalidSignatureException" => FaultKind::Credentials,
        "ClusterNotFoundException" => FaultKind::UnknownCluster,
        _ if message.starts_with("Unable to describe task definition") => FaultKind::UnknownDefinition,
        "RequestTimeout" | "RequestTimeoutException" | "ResourceContention" => FaultKind::Transient,
        // A success that does not parse was most likely cut short.
        _ if !(300..500).contains(&status) => FaultKind::Transient,
        _ => FaultKind::Refused,
    };
    let message = match code {
        Some(code) if message.is_empty() => code.to_owned(),
        Some(code) => format!("{code}: {message}"),
        None => format!("HTTP {status}, with an answer that could not be read"),
    };
    fault(kind, &message)
}

pub fn no_credentials(error: &dyn Error) -> Fault {
    let cause = root_cause(error);
    fault(FaultKind::Credentials, &format!("no usable AWS credentials ({})", cause.lines().next().unwrap_or_default()))
}

/// GetMetricData reports a query's failure inside a successful answer. `PartialData` is none while pages follow.
pub fn unless_complete(status: Option<&str>, pages_follow: bool, metric: &str) -> Answer<()> {
    let kind = match status {
        None | Some("Complete") => return Ok(()),
        Some("PartialData") if pages_follow => return Ok(()),
        Some("Forbidden") => FaultKind::Denied,
        Some(_) => FaultKind::Transient,
    };
    Err(fault(kind, &format!("CloudWatch answered {} for {metric}", status.unwrap_or_default())))
}

/// What vanished since it was listed is no error. Any other failure means that the read has a hole in it.
pub fn unless_missing(failures: &[Failure]) -> Answer<()> {
    match failures.iter().find(|failure| failure.reason() != Some("MISSING")) {
        Some(failure) => Err(refusal(Some(failure))),
        None => Ok(()),
    }
}

pub fn refusal(failure: Option<&Failure>) -> Fault {
    let reason = failure.and_then(Failure::reason).unwrap_or("no reason");
    let arn = failure.and_then(Failure::arn).unwrap_or("an item");
    Fault::new(FaultKind::Refused, format!("ECS reported {reason} for {arn}"))
}

pub fn unreadable(what: &str) -> Fault {
    Fault::new(FaultKind::Refused, format!("the answer has {what}, and a count built on it could be wrong"))
}
