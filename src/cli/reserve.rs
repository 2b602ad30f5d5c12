//! `reserve`: holds room for a batch, and can wait until it is there.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::account::{Account, TIME_LIMIT};
use super::exit::Exit;
use super::output::{BAD, GOOD, Output, Page, WARNING};
use super::progress;
use crate::cluster::settings::TaskName;
use crate::ops::Engine;
use crate::ops::reserve::{DEFAULT_MINUTES, Request, Reserved};
use crate::text::plural;

const FIRST_PAUSE: Duration = Duration::from_secs(1);
/// Each look reads the whole cluster, and an instance takes minutes to join.
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

const EXAMPLES: &str = "\
It needs ALLOW_SCALING=true, and aot_scaling=out or auto on a group.

Examples:
  ecs-headroom reserve prod etl --count 200 --id nightly --wait && ./batch
  ecs-headroom reserve prod service:api --definition api:8 --id deploy --wait
  ecs-headroom reserve prod 1024/4096 --count 50 --id test --dry-run";

/// Hold room for a batch or a deployment, and grow for it at once
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A name or ARN
    cluster: String,
    /// A family, family:7, service:NAME, an ARN, or a size such as 512/2048
    task: String,
    /// The revision that the service is about to deploy
    #[arg(long, value_name = "FAMILY:N")]
    definition: Option<String>,
    /// How many tasks run at once [default for a service: a rollout's surge]
    #[arg(long, value_name = "N")]
    count: Option<u32>,
    /// Names the reservation; the same id renews it
    #[arg(long)]
    id: String,
    /// How long it lasts
    #[arg(long, value_name = "N", default_value_t = DEFAULT_MINUTES)]
    minutes: u32,
    /// Wait for the room; exit 1 if it is blocked or late
    #[arg(long)]
    wait: bool,
    /// How long to wait
    #[arg(long, value_name = "SECONDS", default_value_t = 900, requires = "wait")]
    timeout: u32,
    /// Store nothing and grow nothing
    #[arg(long, conflicts_with = "wait")]
    dry_run: bool,
    #[command(flatten)]
    account: Account,
}

pub async fn run(args: Args, output: Output) -> Result<Exit, String> {
    let Args { cluster, count, id, minutes, dry_run, .. } = args;
    let request = Request {
        cluster,
        task: TaskName::parse_with(&args.task, args.definition.as_deref())?,
        count,
        id,
        minutes,
        dry_run,
    };
    request.check()?;
    let patience = Duration::from_secs(if args.wait { args.timeout.into() } else { 0 });
    let answer = reserve(&args.account.engine().await?, &request, patience).await?;
    output.show(&answer, |page| describe(page, &answer, args.wait.then_some(args.timeout)))?;
    Ok(if args.wait && !answer.ready { Exit::No } else { Exit::Yes })
}

/// Asks again until there is room, there can be none, or `patience` is over. The answer has the actions of every call.
async fn reserve(engine: &Engine, request: &Request, patience: Duration) -> Result<Reserved, String> {
    let progress = progress::bar(&format!("Reading {}", request.cluster), request.count.unwrap_or(0).into());
    let (deadline, mut pause, mut actions) = (Instant::now() + patience, FIRST_PAUSE, Vec::new());
    loop {
        let mut answer = engine.reserve(request, TIME_LIMIT).await?;
        actions.append(&mut answer.actions);
        if answer.ready || answer.blocked.is_some() || Instant::now() >= deadline {
            return Ok(Reserved { actions, ..answer });
        }
        progress.set_length(answer.count.into());
        progress.set_position(u64::from(answer.running) + answer.fits);
        progress.set_message(format!("Waiting for {}", plural(answer.coming, "instance")));
        sleep_until(deadline.min(Instant::now() + pause)).await;
        pause = LONGEST_PAUSE.min(2 * pause);
    }
}

fn describe(page: &mut Page, answer: &Reserved, waited: Option<u32>) {
    let Reserved { cluster, id, count, fits, running, .. } = answer;
    match (&answer.blocked, waited) {
        _ if answer.ready => page.styled(GOOD, &format!("Reservation {id} is ready.")),
        (Some(why), _) => page.styled(BAD, &format!("Reservation {id} is blocked: {why}.")),
        (None, Some(seconds)) => {
            page.styled(BAD, &format!("Reservation {id} is not ready after {}.", plural(seconds, "second")))
        }
        (None, None) => page.styled(WARNING, &format!("Reservation {id} is not ready yet.")),
    }
    let coming = if answer.coming > 0 {
        format!(", with {} on the way", plural(answer.coming, "instance"))
    } else {
        String::new()
    };
    page.paragraph(&format!(
        "Of {}, {cluster} runs {running} and has room for {fits}{coming}.",
        plural(*count, "task")
    ));
    page.paragraph(&match answer.until {
        Some(until) => format!("It lasts until {until}, or until it is released."),
        None => "No room is held.".to_owned(),
    });
    page.list("Scaling", answer.actions.iter().map(|action| &action.message));
    page.list("Warnings", &answer.warnings);
}
