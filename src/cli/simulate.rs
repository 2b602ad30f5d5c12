//! `simulate`: what each headroom would have cost and saved on a recorded workload.

use std::path::{Path, PathBuf};

use clap::value_parser;

use super::exit::Exit;
use super::output::{FAINT, Output, Page, STRONG};
use super::progress;
use super::table::Column::{Number, Text};
use crate::cluster::model::Resources;
use crate::cluster::settings::size::Size;
use crate::cluster::settings::tags::MOST_IDLE_MINUTES;
use crate::cluster::settings::{Headroom, headroom, schedule};
use crate::input;
use crate::replay::simulate::{
    self, Contender, DEFAULT_BOOT_SECONDS, Placement, Report, Score, Setup, TooLarge, chart, trace,
};
use crate::text::{duration, plural};

/// Of headrooms, and of targets. Each is a row of the chart.
const MOST_RUNS: usize = 12;
const MOST_TOO_LARGE_SHOWN: usize = 5;

const EXAMPLES: &str = "\
It needs no account. A trace is CSV with the columns start, duration (or stop), cpu and memory, and optionally gpus, \
family and service; or ECS Task State Change events, also as CloudWatch Logs exports them.

Examples:
  ecs-headroom simulate examples/trace.csv --instance 8192/31000
  ecs-headroom simulate tasks.jsonl --instance '4 vCPU/15 GB' \\
      --headroom 2,20%,auto --consolidate --price 0.19 --chart chart.svg";

/// Replay a workload under several headrooms, to choose one
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The workload, or - for standard input
    trace: PathBuf,
    /// What one instance registers with ECS, less its daemons
    #[arg(long, value_name = "CPU/MEMORY", value_parser = instance)]
    instance: Size,
    /// The GPUs of one instance
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = value_parser!(u32).range(..=1024))]
    gpus: u32,
    /// The values of aot_headroom to try: slots, a percentage such as 20%, or auto
    #[arg(long, value_name = "VALUE,...", default_value = "0,2,4", value_delimiter = ',')]
    #[arg(value_parser = as_tag(Headroom::parse))]
    headroom: Vec<Headroom>,
    /// The targets at which to play the model of ECS managed scaling
    #[arg(long, value_name = "PERCENT,...", default_value = "100,90", value_delimiter = ',')]
    #[arg(value_parser = value_parser!(u32).range(1..=100))]
    targets: Vec<u32>,
    /// Where a task goes: to the least free memory, or the fewest tasks
    #[arg(long, value_enum, ignore_case = true, default_value_t = Placement::Binpack)]
    placement: Placement,
    /// From an instance's launch until it takes tasks
    #[arg(long, value_name = "N", default_value_t = DEFAULT_BOOT_SECONDS, value_parser = value_parser!(u32).range(..=3600))]
    boot_seconds: u32,
    /// The zones that scale-in must keep balanced
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=6))]
    zones: u32,
    /// As the tag aot_consolidate: move services' tasks to empty instances
    #[arg(long)]
    consolidate: bool,
    /// As the tag aot_schedule, such as 'Mon-Fri 08:00-18:00 headroom=10'
    #[arg(long, value_name = "WINDOWS", value_parser = as_tag(|text| schedule::windows(text).map(|_| text.to_owned())))]
    schedule: Option<String>,
    /// As the tag aot_timezone; a trace without a zone is read in it too
    #[arg(long, value_name = "NAME", value_parser = as_tag(|text| schedule::zone(text).map(|_| text.to_owned())))]
    timezone: Option<String>,
    /// As the tag aot_start_percent
    #[arg(long, value_name = "PERCENT", value_parser = as_tag(headroom::start_percent))]
    start_percent: Option<f32>,
    /// As the tag aot_spare_percent
    #[arg(long, value_name = "PERCENT", value_parser = as_tag(headroom::spare_percent))]
    spare_percent: Option<u32>,
    /// As the tag aot_idle_minutes
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(..=i64::from(MOST_IDLE_MINUTES)))]
    idle_minutes: Option<u32>,
    /// As the tag aot_tasks: sizes to keep room for while none runs
    #[arg(long, value_name = "CPU/MEMORY,...", value_delimiter = ',', value_parser = Size::parse)]
    tasks: Vec<Size>,
    /// Of one instance for one hour, in any currency
    #[arg(long, value_name = "AMOUNT", value_parser = price)]
    price: Option<f64>,
    /// The cluster to replay, if the events come from several
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    /// Also draw the runs into this SVG file
    #[arg(long, value_name = "FILE", value_parser = svg_path)]
    chart: Option<PathBuf>,
}

pub fn run(mut args: Args, output: Output) -> Result<Exit, String> {
    for (option, values) in [("--headroom", args.headroom.len()), ("--targets", args.targets.len())] {
        if values > MOST_RUNS {
            return Err(format!("{option} takes at most {MOST_RUNS} values; try the rest in another run"));
        }
    }
    args.headroom.sort_unstable();
    args.headroom.dedup();
    args.targets.sort_unstable_by(|a, b| b.cmp(a));
    args.targets.dedup();
    let resources = |Size { cpu, memory }, gpus| Resources { cpu, memory, gpus };
    let setup = Setup {
        instance: resources(args.instance, args.gpus),
        placement: args.placement,
        boot_seconds: args.boot_seconds,
        zones: args.zones,
        price: args.price,
        consolidate: args.consolidate,
        idle_minutes: args.idle_minutes,
        schedule: args.schedule,
        timezone: args.timezone,
        start_percent: args.start_percent,
        spare_percent: args.spare_percent,
        keep_room_for: args.tasks.iter().map(|&size| resources(size, 0)).collect(),
    };
    let name = input::name(&args.trace);
    let trace = {
        let _progress = progress::spinner(&format!("Reading {name}"));
        let text = input::open(&args.trace, trace::MOST_MIB).map_err(|error| error.to_string());
        text.and_then(|text| trace::read(text, args.cluster.as_deref())).map_err(|cause| format!("{name}: {cause}"))?
    };
    let report = {
        let progress = progress::bar("Replaying", 100 * args.headroom.len() as u64);
        simulate::run(trace, setup, &args.headroom, &args.targets, &|| progress.inc(1))?
    };
    // A long run's figures are not lost to a chart that cannot be written.
    output.show(&report, |page| describe(page, &report))?;
    if let Some(path) = &args.chart {
        let title = Path::new(&name).file_name().unwrap_or_default().to_string_lossy();
        write_chart(path, &chart::svg(&report, &title)?)?;
    }
    Ok(Exit::Yes)
}

fn write_chart(path: &Path, svg: &str) -> Result<(), String> {
    std::fs::write(path, svg).map_err(|error| format!("cannot write the chart to {}: {error}", input::name(path)))
}

fn describe(page: &mut Page, report: &Report) {
    let setup = &report.setup;
    page.paragraph(&format!(
        "{} over {}, on instances of {} that boot in {}s, placed by {}.",
        plural(report.results[0].tasks, "task"),
        duration(report.span_seconds.into()),
        setup.instance,
        setup.boot_seconds,
        setup.placement,
    ));
    page.gap();
    let waits = [Number("Tasks\nwaited"), Number("Their\nmedian"), Number("\np99"), Number("\nmax")];
    let mut columns =
        [&[Text("\nPolicy")][..], &waits, &[Number("\nHours"), Number("\nPeak"), Number("\nLaunches")]].concat();
    columns.extend(setup.consolidate.then_some(Number("\nMoves")));
    columns.extend(setup.price.map(|_| Number("\nCost")));
    let rows = report.results.iter().map(|score| {
        let wait = |seconds: u32| if seconds == 0 { "-".to_owned() } else { format!("{seconds}s") };
        let mut cells = vec![
            label(score),
            score.tasks_waited.to_string(),
            wait(score.wait_median_seconds),
            wait(score.wait_p99_seconds),
            wait(score.wait_max_seconds),
            format!("{:.1}", score.instance_hours),
            score.peak_instances.to_string(),
            score.launches.to_string(),
        ];
        cells.extend(setup.consolidate.then(|| score.moves.to_string()));
        cells.extend(score.cost.map(|cost| format!("{cost:.2}")));
        cells
    });
    page.table(&columns, rows);
    page.gap();
    page.styled(
        FAINT,
        "Hours and Peak count instances. provider is a model of a capacity provider's managed scaling at that \
         target, not a measurement.",
    );
    if report.results.iter().any(|score| score.runaway) {
        page.paragraph(
            "* The model runs away: each spare instance attracts a task, and so calls for another. Do not count on \
             saving those hours.",
        );
    }
    page.paragraph(&format!(
        "No policy could use fewer than {:.1} instance hours, or {:.1} if no task is to wait.",
        report.least_instance_hours, report.least_instance_hours_without_waiting
    ));

    let kind = |TooLarge { family, need, tasks }: &TooLarge| match family.as_str() {
        "" => format!("{} of {need}", plural(*tasks, "task")),
        family => format!("{} of {family} ({need})", plural(*tasks, "task")),
    };
    let kinds: Vec<String> = report.too_large.iter().map(kind).collect();
    page.short_list("Left out, because no instance could hold them", &kinds, MOST_TOO_LARGE_SHOWN);
    page.list("Notes on the trace", &report.notes);
    page.gap();
    page.styled(FAINT, "If 1% more hours is worth 1% of the tasks not waiting:");
    page.styled(STRONG, &report.recommendation);
}

fn label(score: &Score) -> String {
    match score.contender {
        Contender::Headroom(_) => score.contender.to_string(),
        Contender::CapacityProvider(target) => format!("provider {target}{}", if score.runaway { " *" } else { "" }),
    }
}

/// A tag's parser says what is allowed, which is only the end of a sentence.
fn as_tag<T>(parse: fn(&str) -> Result<T, String>) -> impl Fn(&str) -> Result<T, String> + Clone {
    move |text| parse(text).map_err(|allowed| format!("it must be {allowed}"))
}

fn instance(text: &str) -> Result<Size, String> {
    let size = Size::parse(text)?;
    if size.cpu == 0 { Err("an instance needs some CPU; 1024 is one vCPU".into()) } else { Ok(size) }
}

pub fn price(text: &str) -> Result<f64, String> {
    text.parse().ok().filter(|price| (0.0..1e9).contains(price)).ok_or_else(|| "write a number such as 0.192".into())
}

/// Also keeps a slip of the arguments from overwriting the trace.
pub fn svg_path(text: &str) -> Result<PathBuf, String> {
    let is_svg = Path::new(text).extension().is_some_and(|extension| extension.eq_ignore_ascii_case("svg"));
    if is_svg { Ok(text.into()) } else { Err("the chart is SVG, so give a name that ends in .svg".into()) }
}
