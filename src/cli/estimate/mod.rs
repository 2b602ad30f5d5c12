//! `estimate`: what a cluster or the whole account costs, and what each change would save.

mod chart;
mod report;
mod text;

use std::io::Read;
use std::path::{Path, PathBuf};

use clap::value_parser;

use super::Exit;
use super::account::{Account, TIME_LIMIT};
use super::output::Output;
use super::progress;
use super::simulate::{price, svg_path};
use crate::input;
use crate::ops::PriceLists;
use crate::replay::estimate::saved::{self, Saved};
use crate::replay::estimate::{self, AccountEstimate, Estimate, LEVERS, MOST_BILLED_DAYS, MOST_DAYS, Pricing};
use crate::text::printable;

const MOST_MIB: u64 = 256;

const EXAMPLES: &str = "\
It writes nothing to AWS, and needs no tag. It exits with 1 where it can give no fair figure.

Examples:
  ecs-headroom estimate --report savings.html
  ecs-headroom estimate prod --days 42 --discount 28
  ecs-headroom estimate --from examples/history.json";

/// Say what clusters cost, and what each change would save
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The cluster's name or ARN; without it, every cluster on EC2 in the Region
    cluster: Option<String>,
    /// How far to look back. The last 14 days are replayed, and all are billed
    #[arg(long, value_name = "N", default_value_t = MOST_DAYS, value_parser = value_parser!(u32).range(2..=i64::from(MOST_BILLED_DAYS)))]
    days: u32,
    /// Of one instance for one hour, in any currency, in place of the list prices. For mixed types, their mean
    #[arg(long, value_name = "AMOUNT", value_parser = price)]
    price: Option<f64>,
    /// What a savings plan takes off the instances that are not Spot
    #[arg(long, value_name = "PERCENT", value_parser = discount)]
    discount: Option<f64>,
    /// Also write a page to show, which needs no network, into this HTML file
    #[arg(long, value_name = "FILE", value_parser = html_path)]
    report: Option<PathBuf>,
    /// Also draw one cluster's days, as they ran and as replayed, into this SVG file
    #[arg(long, value_name = "FILE", value_parser = svg_path)]
    chart: Option<PathBuf>,
    /// Keep what was read in this file, for --from
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Read this file, or - for standard input, instead of AWS
    #[arg(long, value_name = "FILE", conflicts_with_all = ["cluster", "days", "save"])]
    from: Option<PathBuf>,
    #[command(flatten)]
    account: Account,
}

pub async fn run(args: Args, output: Output) -> Result<Exit, String> {
    const ONE_CHART: &str = "--chart draws one cluster; name one, or use --report";
    if args.chart.is_some() && args.cluster.is_none() && args.from.is_none() {
        return Err(ONE_CHART.into());
    }
    let mut unread = Vec::new();
    let saved = match &args.from {
        Some(path) => read_file(path).map_err(|cause| format!("{}: {cause}", input::name(path)))?,
        None => read_account(&args, &mut unread).await?,
    };
    let pasts = saved.pasts();
    let failures: Vec<String> = unread.iter().flat_map(|one| one.obstacles.clone()).collect();
    let account = {
        let progress = progress::bar("Replaying each lever", (LEVERS.len() * pasts.len()) as u64);
        let pricing = Pricing { price: args.price, discount_percent: args.discount.unwrap_or(0.0) };
        let estimates = estimate::in_parallel(pasts, |past| estimate::estimate(past, pricing, &|| progress.inc(1)));
        AccountEstimate::new(estimates.into_iter().chain(unread).collect())
    };
    // A long run's figures are not lost to a file that cannot be written.
    match saved {
        Saved::One(_) => output.show(&account.clusters[0], |page| text::cluster(page, &account.clusters[0]))?,
        Saved::Account(_) => output.show(&account, |page| text::account(page, &account))?,
    }
    if let Some(path) = &args.save {
        write(path, &(serde_json::to_string(&saved).map_err(|error| error.to_string())? + "\n"))?;
    }
    if let Some(path) = &args.report {
        write(path, &report::html(&account))?;
    }
    match (&args.chart, &account.clusters[..]) {
        (Some(path), [Estimate { figures: Some(figures), from, .. }]) => write(path, &chart::svg(figures, *from))?,
        (Some(_), [_, _, ..]) => return Err(ONE_CHART.into()),
        _ => {}
    }
    let has_figure = account.clusters.iter().any(|one| one.figures.is_some());
    Ok(if has_figure || !failures.is_empty() { Exit::after(&failures) } else { Exit::No })
}

fn read_file(path: &Path) -> Result<Saved, String> {
    let mut text = Vec::new();
    input::open(path, MOST_MIB).and_then(|mut file| file.read_to_end(&mut text)).map_err(|error| error.to_string())?;
    saved::parse(&text)
}

/// Of a whole account, the clusters that could not be read go to `unread`.
async fn read_account(args: &Args, unread: &mut Vec<Estimate>) -> Result<Saved, String> {
    let (engine, mut lists) = (args.account.engine().await?, PriceLists::default());
    let session = || engine.sessions(TIME_LIMIT).reading;
    if let Some(name) = &args.cluster {
        let _progress = progress::spinner("Reading the cluster, its history and its prices");
        return Ok(Saved::One(engine.past(session(), name, args.days, &mut lists).await?.into()));
    }
    let names =
        session().cluster_names().await.map_err(|error| format!("the clusters could not be listed: {error}"))?;
    let (progress, mut pasts) = (progress::bar("Reading", names.len() as u64), Vec::new());
    for name in &names {
        progress.set_message(format!("Reading {}", printable(name)));
        match engine.past(session(), name, args.days, &mut lists).await {
            Ok(past) => pasts.extend((past.fleet.is_some() || !past.obstacles.is_empty()).then_some(past)),
            Err(failure) => unread.push(Estimate::refused(name, failure)),
        }
        progress.inc(1);
    }
    Ok(Saved::Account(pasts))
}

fn write(path: &Path, text: &str) -> Result<(), String> {
    std::fs::write(path, text).map_err(|error| format!("cannot write {}: {error}", input::name(path)))
}

fn discount(text: &str) -> Result<f64, String> {
    let percent = text.trim().trim_end_matches('%').parse().ok().filter(|percent| (0.0..100.0).contains(percent));
    percent.ok_or_else(|| "write a percentage below 100, such as 28".into())
}

/// Also keeps a slip of the arguments from overwriting a saved history.
fn html_path(text: &str) -> Result<PathBuf, String> {
    let is_html = [".html", ".htm"].iter().any(|ending| text.to_lowercase().ends_with(ending));
    if is_html { Ok(text.into()) } else { Err("the report is HTML, so give a name that ends in .html".into()) }
}
