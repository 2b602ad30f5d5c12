//! `check`: whether the set-up is sound for what the tags ask.

use super::account::{Account, TIME_LIMIT};
use super::exit::Exit;
use super::output::{BAD, GOOD, Output, Page};
use super::progress;
use crate::ops::check::CheckAnswer;
use crate::plan::check::Checked;
use crate::text::plural;

const EXAMPLES: &str = "\
It only reads. It exits with 1 on a mistake, and with 0 if there are only warnings.

Examples:
  ecs-headroom check
  ecs-headroom check prod --json";

/// Say whether the set-up is sound for what the tags ask
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A name or ARN, tagged or not [default: every tagged cluster]
    cluster: Option<String>,
    #[command(flatten)]
    account: Account,
}

pub async fn run(args: Args, output: Output) -> Result<Exit, String> {
    let engine = args.account.engine().await?;
    let (session, progress) = (engine.sessions(TIME_LIMIT).reading, progress::spinner("Checking"));
    let answer = match &args.cluster {
        Some(name) => {
            let checked = engine.check_one(session, engine.read_named(session, name, None).await?).await?;
            CheckAnswer { clusters: vec![checked], ..CheckAnswer::default() }
        }
        None => engine.check_tagged(session).await?,
    };
    drop(progress);
    output.show(&answer, |page| {
        answer.clusters.iter().for_each(|checked| describe(page, checked));
        page.findings("Mistakes outside any cluster", &answer.mistakes);
    })?;
    let is_sound = answer.mistakes.is_empty() && answer.clusters.iter().all(|checked| checked.sound);
    Ok(match Exit::after(&answer.failures) {
        Exit::Yes if !is_sound => Exit::No,
        exit => exit,
    })
}

fn describe(page: &mut Page, Checked { name, findings, .. }: &Checked) {
    page.gap();
    match findings.mistakes.len() {
        0 => page.styled(GOOD, &format!("{name} is set up soundly for what its tags ask.")),
        count => page.styled(BAD, &format!("{name} has {} in its set-up.", plural(count, "mistake"))),
    }
    page.findings("Mistakes", &findings.mistakes);
    page.findings("Warnings", &findings.warnings);
}
