//! The command line: arguments in, text or JSON out. Each command has a file with its `Args` and its `run`.

mod account;
mod advise;
mod check;
mod cleanup;
mod completions;
mod estimate;
mod exit;
mod explain;
mod fit;
mod output;
mod overview;
mod progress;
mod release;
mod reserve;
mod run;
mod simulate;
mod snapshot;
mod source;
mod table;
mod trace;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use tracing::level_filters::LevelFilter;

use crate::log;
use crate::text::printable;
use exit::Exit;
use output::Output;

const EXAMPLES: &str = "\
Examples:
  ecs-headroom explain                    A line for each tagged cluster
  ecs-headroom explain prod               The count, why, and what raises it
  ecs-headroom fit prod web --at-least 4  Will four more of web fit?
  ecs-headroom check prod                 Is it set up as its tags need?
  ecs-headroom estimate prod              What would scaling have saved?
  ecs-headroom snapshot prod > prod.json  Keep it, for --snapshot prod.json

Exit codes: 0 for success, 1 for \"no\", 2 for an error.";

/// How many more tasks an Amazon ECS cluster on EC2 can take, and why
#[derive(Parser)]
#[command(name = "ecs-headroom", version, after_help = EXAMPLES, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Write JSON, and nothing else, to standard output
    #[arg(long, global = true, display_order = 100)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    Explain(explain::Args),
    Fit(fit::Args),
    Check(check::Args),
    Snapshot(snapshot::Args),
    Run(run::Args),
    Reserve(reserve::Args),
    Release(release::Args),
    Cleanup(cleanup::Args),
    Estimate(estimate::Args),
    Trace(trace::Args),
    Simulate(simulate::Args),
    Advise(advise::Args),
    Completions(completions::Args),
}

pub async fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return usage(error),
    };
    let level = if matches!(cli.command, Command::Run(_)) { LevelFilter::INFO } else { LevelFilter::OFF };
    log::start(if cli.json { log::Format::Json } else { log::Format::Text }, level);
    let output = Output { json: cli.json };
    let ended = match cli.command {
        Command::Explain(args) => explain::run(args, output).await,
        Command::Fit(args) => fit::run(args, output).await,
        Command::Check(args) => check::run(args, output).await,
        Command::Snapshot(args) => snapshot::run(args).await,
        Command::Run(args) => run::run(args, output).await,
        Command::Reserve(args) => reserve::run(args, output).await,
        Command::Release(args) => release::run(args, output).await,
        Command::Cleanup(args) => cleanup::run(args, output).await,
        Command::Estimate(args) => estimate::run(args, output).await,
        Command::Trace(args) => trace::run(args, output).await,
        Command::Simulate(args) => simulate::run(args, output),
        Command::Advise(args) => advise::run(args, output).await,
        Command::Completions(args) => completions::run(args, Cli::command()),
    };
    let exit = ended.unwrap_or_else(|message| {
        output::error(&message);
        Exit::Failed
    });
    ExitCode::from(exit as u8)
}

/// Prints help, the version, or what is wrong with the arguments.
fn usage(error: clap::Error) -> ExitCode {
    // clap quotes a bad argument as it came, so it is asked again about one that is safe to show.
    let safe = std::env::args_os().map(|argument| printable(&argument.to_string_lossy()));
    let error = Cli::try_parse_from(safe).err().unwrap_or(error);
    // Nobody is left to tell of a closed pipe.
    let _ = error.print();
    ExitCode::from(if error.use_stderr() { Exit::Failed } else { Exit::Yes } as u8)
}
