//! The `wake` event, alone or in a queue's batch.

use jiff::Timestamp;
use serde_json::Value;

use super::fields::Fields;
use crate::cluster::settings::TaskName;
use crate::cluster::state::Refusals;
use crate::ops::checked_cluster_name;
use crate::ops::wake::{RefusedCall, Request};
use crate::text::quoted;

pub fn single(fields: &Fields) -> Result<Request, String> {
    let mut request = Request { dry_run: fields.dry_run()?, ..Request::default() };
    add(&mut request, fields, None)?;
    Ok(request)
}

/// Nothing unless some message is a wake, since a queue may also serve as a schedule. A bad message costs only itself.
pub fn batch(fields: &Fields) -> Option<(Request, Vec<String>)> {
    let records = fields.get("Records")?.as_array()?;
    let wakes: Vec<Option<Fields>> = records.iter().map(wake_in).collect();
    if wakes.iter().all(Option::is_none) {
        return None;
    }
    let (mut request, mut warnings) = (Request::default(), Vec::new());
    for (record, wake) in records.iter().zip(wakes) {
        let added = match wake {
            None => Err("it is no wake event".to_owned()),
            Some(wake) if wake.dry_run() != Ok(false) => Err("nobody would see the answer to a dry run".to_owned()),
            Some(wake) => add(&mut request, &wake, sent_at(record)),
        };
        let id = quoted(record["messageId"].as_str().unwrap_or_default());
        warnings.extend(added.err().map(|why| format!("message {id} was dropped: {why}")));
    }
    Some((request, warnings))
}

fn wake_in(record: &Value) -> Option<Fields> {
    let fields = Fields(serde_json::from_str(record["body"].as_str()?).ok()?);
    (fields.get("action")? == "wake").then_some(fields)
}

/// Retries that a queue has held back must not look as if they all came in one minute.
fn sent_at(record: &Value) -> Option<Timestamp> {
    Timestamp::from_millisecond(record["attributes"]["SentTimestamp"].as_str()?.parse().ok()?).ok()
}

fn add(request: &mut Request, fields: &Fields, at: Option<Timestamp>) -> Result<(), String> {
    let refused = refused_call(fields, at)?;
    let cluster = match (fields.get("cluster"), fields.get("service")) {
        // As for RunTask itself.
        (Some(cluster), _) if cluster == "" && refused.is_some() => "default".to_owned(),
        (Some(_), _) => fields.text("cluster")?,
        (None, Some(_)) => {
            let service = fields.text("service")?;
            let Some(cluster) = cluster_of_service(&service)? else {
                request.lone_services.insert(service);
                return Ok(());
            };
            cluster.to_owned()
        }
        (None, None) => return Err("the event needs \"cluster\", a name or ARN, or \"service\", an ARN".into()),
    };
    request.clusters.entry(checked_cluster_name(&cluster)?.to_owned()).or_default().extend(refused);
    Ok(())
}

/// Nothing for an ARN of the old form.
fn cluster_of_service(arn: &str) -> Result<Option<&str>, String> {
    match arn.trim().split_once(":service/") {
        Some((start, path)) if start.starts_with("arn:") => Ok(path.split_once('/').map(|(cluster, _)| cluster)),
        _ => Err(format!("\"service\" is {}, but must be a service's ARN; or give \"cluster\"", quoted(arn))),
    }
}

fn refused_call(fields: &Fields, at: Option<Timestamp>) -> Result<Option<RefusedCall>, String> {
    // An input transformer gives one of these where the caller left the count out.
    let left_out = fields.get("count").is_some_and(|count| count == "" || count == "null");
    let count = if left_out { None } else { fields.number("count")? };
    if fields.get("task").is_none() && count.is_none() {
        return Ok(None);
    }
    let task = TaskName::parse(&fields.text("task")?)?;
    if task.service().is_some() {
        return Err(format!("{task} is not a task that RunTask starts; name a task definition or a size"));
    }
    match count.unwrap_or(1) {
        count @ 1..=Refusals::MOST_IN_A_CALL => Ok(Some(RefusedCall { task, count, at })),
        count => {
            Err(format!("count is {count}, but must be from 1 to {}; for more, use reserve", Refusals::MOST_IN_A_CALL))
        }
    }
}
