//! `trace`: a cluster's last days as a CSV trace, from the task counts that CloudWatch already holds.

use clap::value_parser;

use super::Exit;
use super::account::{Account, TIME_LIMIT};
use super::output::{self, Output};
use super::progress;
use crate::replay::estimate::MOST_DAYS;

const EXAMPLES: &str = "\
It writes nothing to AWS, and needs no tag. Notes on what the trace lacks go to standard error.

Examples:
  ecs-headroom trace prod > prod.csv
  ecs-headroom trace prod --days 7 | ecs-headroom simulate - --instance 8192/31000";

/// Write the last days of a cluster's services as a trace for simulate
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The cluster's name or ARN
    cluster: String,
    /// How far to look back
    #[arg(long, value_name = "N", default_value_t = MOST_DAYS, value_parser = value_parser!(u32).range(1..=i64::from(MOST_DAYS)))]
    days: u32,
    #[command(flatten)]
    account: Account,
}

pub async fn run(args: Args, output: Output) -> Result<Exit, String> {
    let engine = args.account.engine().await?;
    let past = {
        let _progress = progress::spinner("Reading the cluster and its history");
        engine.past_tasks(engine.sessions(TIME_LIMIT).reading, &args.cluster, args.days).await?
    };
    if past.services.is_empty() {
        return Err(format!(
            "CloudWatch shows no task of a service on the instances of {}; for standalone tasks, record ECS's events instead",
            past.cluster
        ));
    }
    if output.json {
        output.show(&past, |_| ())?;
    } else {
        output::verbatim(&past.csv()?)?;
        past.notes.iter().for_each(|note| output::note(note));
        output::note("CloudWatch does not count standalone tasks, or those of services that were deleted.");
    }
    Ok(Exit::Yes)
}
