//! `advise`: how a cluster's headroom and its services' sizes did, from CloudWatch's history.

use anstyle::Style;
use clap::value_parser;

use super::account::{Account, TIME_LIMIT};
use super::exit::Exit;
use super::output::{FAINT, Output, Page, STRONG};
use super::progress;
use super::table::Column::{Number, Text};
use crate::ops::advise::advise;
use crate::replay::advise::{Advice, Change, MARGIN_PERCENT, MOST_DAYS, Room, Spells, Use};
use crate::text::{duration, plural};

const MOST_SPELLS_SHOWN: usize = 3;
const MOST_SERVICES_SHOWN: usize = 15;

const EXAMPLES: &str = "\
It writes nothing. It looks for the count in METRIC_NAMESPACE, by default ECS/Headroom.

Examples:
  ecs-headroom advise prod
  ecs-headroom advise prod --days 14 --json";

/// Say what CloudWatch's history shows about the settings
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The cluster's name or ARN
    cluster: String,
    /// How far to look back; up to 14 days are seen by the minute
    #[arg(long, value_name = "N", default_value_t = 7, value_parser = value_parser!(u32).range(1..=i64::from(MOST_DAYS)))]
    days: u32,
    #[command(flatten)]
    account: Account,
}

pub async fn run(args: Args, output: Output) -> Result<Exit, String> {
    let engine = args.account.engine().await?;
    let advice = {
        let _progress = progress::spinner("Reading the cluster and its history");
        advise(&engine, engine.sessions(TIME_LIMIT).reading, &args.cluster, args.days).await?
    };
    output.show(&advice, |page| {
        verdict(page, &advice);
        history(page, &advice);
        services(page, &advice);
        page.list("Bad settings", &advice.warnings);
    })?;
    Ok(Exit::Yes)
}

fn verdict(page: &mut Page, advice: &Advice) {
    let (now, new) = (advice.headroom, advice.advice.headroom.unwrap_or_default());
    let action = match advice.advice.change {
        Change::Raise => format!("Raise aot_headroom from {now} to {new}"),
        Change::Lower => format!("Lower aot_headroom from {now} to {new}"),
        Change::Keep => format!("Keep aot_headroom at {now}"),
        Change::TooLittleData => "No advice on aot_headroom".to_owned(),
    };
    page.styled(STRONG, &format!("{action}: {}.", advice.advice.reason));
    if advice.room.lowest.is_none() {
        page.paragraph(&format!(
            "The namespace {} holds no count for {}. Check that the function is deployed and covers the cluster, or set METRIC_NAMESPACE.",
            advice.namespace, advice.cluster
        ));
    } else if advice.advice.change == Change::TooLittleData {
        page.paragraph("Ask for fewer --days, or come back later.");
    } else if !advice.scaling {
        page.paragraph("aot_scaling is not on, so the tag moves only CapacityNeededPercent. If you scale by an alarm on the count, move its threshold instead.");
    }
    for command in &advice.commands {
        page.gap();
        page.unwrapped(command);
    }
}

fn history(page: &mut Page, advice: &Advice) {
    let room = &advice.room;
    let Some(lowest) = room.lowest else { return };
    page.heading(&format!("The last {} of {}", plural(advice.window.days, "day"), advice.cluster));
    page.bullet(&format!(
        "The count is known for {}% of the time, in steps of {}.",
        room.seen_percent,
        duration(room.step_seconds)
    ));
    // A step counts whole if any minute of it does.
    let about = if room.step_seconds > 60 { "up to " } else { "" };
    let spells = |page: &mut Page, what: &str, spells: &Spells| {
        let (time, count) = (duration(spells.seconds), spells.spells.len());
        let shown = if count > MOST_SPELLS_SHOWN { "; the longest" } else { "" };
        page.bullet(&format!("{what} for {about}{time} in {}{shown}:", plural(count, "spell")));
        for spell in spells.longest(MOST_SPELLS_SHOWN) {
            page.unwrapped(&format!(
                "    {}  {}",
                spell.from.to_zoned(advice.zone.clone()).strftime("%a %F %R %Z"),
                duration(spell.seconds)
            ));
        }
    };
    match lowest {
        0 => spells(page, "It was 0", &room.zero),
        lowest => page.bullet(&format!("It never fell below {lowest}.")),
    }
    match &room.waiting {
        None => page.bullet("WaitingTasks is not published; METRICS=standard adds it."),
        Some(waiting) => match waiting.spells.iter().filter_map(|spell| spell.most_waiting).max() {
            None => page.bullet("No task was seen waiting."),
            Some(most) => spells(page, &format!("Tasks waited, at most {most} at once,"), waiting),
        },
    }
    if let Some(blocked) = room.blocked.as_ref().filter(|blocked| blocked.seconds > 0) {
        spells(page, "Scaling was blocked", blocked);
    }
    match room.flaps {
        Some(flaps) if flaps > advice.window.days => {
            page.bullet(&format!("{flaps} flaps, more than one a day; a longer aot_idle_minutes makes fewer."));
        }
        Some(flaps) => page.bullet(&format!("{}.", plural(flaps, "flap"))),
        None if advice.scaling => page.bullet("Flaps is not published; METRICS=detailed adds it."),
        None => {}
    }
    by_hour(page, room, &advice.timezone);
}

fn by_hour(page: &mut Page, room: &Room, zone: &str) {
    page.heading(&format!("Lowest room by hour of the day ({zone})"));
    for (half, lowest) in room.lowest_by_hour.chunks(12).enumerate() {
        let hours: Vec<String> = (12 * half..12 * half + 12).map(|hour| format!("{hour:02}h")).collect();
        let rooms: Vec<String> =
            lowest.iter().map(|room| room.map_or("?".to_owned(), |room| room.to_string())).collect();
        page.table(&hours.iter().map(|hour| Number(hour)).collect::<Vec<_>>(), [rooms]);
    }
}

fn services(page: &mut Page, advice: &Advice) {
    if advice.services.is_empty() {
        return;
    }
    page.heading("Services, and their peak use of what they reserve");
    let columns = [
        Text("\nService"),
        Number("\nTasks"),
        Number("\nReserves"),
        Number("Peak\nCPU"),
        Number("Peak\nmemory"),
        Number("\nSeen"),
        Number("Could\nreserve"),
        Number("Count\nthen"),
    ];
    let peak = |of: &Use| of.peak_percent.map_or("?".to_owned(), |peak| format!("{peak:.0}%"));
    let rows = advice.services.iter().take(MOST_SERVICES_SHOWN).map(|service| {
        let (cpu, memory) = (&service.cpu, &service.memory);
        [
            service.name.clone(),
            service.tasks.to_string(),
            format!("{}/{}", cpu.reserved, memory.reserved),
            peak(cpu),
            peak(memory),
            format!("{:.0}%", memory.seen_percent.floor()),
            if service.could_shrink() { format!("{}/{}", cpu.advised(), memory.advised()) } else { "-".to_owned() },
            service.count_if_smaller.map_or("-".to_owned(), |count| count.to_string()),
        ]
    });
    page.table(&columns, rows);
    page.more(advice.services.len().saturating_sub(MOST_SERVICES_SHOWN), "service");
    if let Some(count) = advice.count_if_all_smaller {
        let now = advice.schedulable_containers;
        page.gap();
        page.indented(
            Style::new(),
            &format!("The count is {now} now, and would be {count} with every smaller reservation."),
        );
        page.indented(
            FAINT,
            &format!(
                "Those are the peak plus {MARGIN_PERCENT}%. A task is killed at a hard memory limit, so check that these days held your worst load."
            ),
        );
    }
}
