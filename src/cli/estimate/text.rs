//! An estimate in words and rows, for the terminal and for the report.

use std::collections::BTreeSet;

use crate::cli::output::{Page, STRONG};
use crate::cli::table::Column::{self, Number, Text};
use crate::replay::estimate::{AccountEstimate, Estimate, Figures, Saving};
use crate::text::{duration, plural, some_of};

pub const RANKING: [Column; 6] = [
    Text("Cluster"),
    Number("A month"),
    Number("Reserved"),
    Number("Used"),
    Number("Could save"),
    Text("Largest lever"),
];
pub const WEEKS: [Column; 5] =
    [Text("Week from"), Number("Days"), Number("Instance hours"), Number("Cost"), Number("Per reserved vCPU hour")];
pub const RESIZED: [Column; 4] =
    [Text("Service"), Number("Reserves"), Number("Could reserve"), Number("Saves a month")];
const MOST_RESIZED_SHOWN: usize = 10;

pub fn cluster(page: &mut Page, estimate: &Estimate) {
    let Some(figures) = &estimate.figures else {
        page.styled(STRONG, &format!("No fair figure can be given for {}:", estimate.cluster));
        estimate.obstacles.iter().for_each(|obstacle| page.bullet(&format!("{obstacle}.")));
        page.gap();
        return page.paragraph("You can still replay a trace with `simulate`, from `trace` or from recorded events.");
    };
    page.paragraph(&bill(estimate, figures));
    page.styled(STRONG, &total(estimate));
    let levers = estimate.levers.iter().map(|lever| {
        [lever.name.into(), saved(lever.saving), format!("{:.1}%", lever.waited_percent), lever.change.clone()]
    });
    table(page, [Text("Lever"), Number("Saves a month"), Number("Tasks wait"), Text("Change")], levers);
    page.gap();
    page.paragraph(&scaling(figures));
    table(page, RESIZED, resized(estimate).take(MOST_RESIZED_SHOWN));
    page.more(resized(estimate).count().saturating_sub(MOST_RESIZED_SHOWN), "service");
    table(page, WEEKS, weeks(estimate));
    page.list("What this assumes", &estimate.assumptions);
    if estimate.gain().is_some() && !figures.groups.is_empty() {
        page.heading(&format!("To begin, deploy the function and tag {}", some_of(&figures.groups, 5)));
        figures.tags.iter().for_each(|tag| page.unwrapped(tag));
        page.gap();
        page.paragraph(&next_steps(estimate, figures));
    }
}

pub fn account(page: &mut Page, account: &AccountEstimate) {
    page.styled(STRONG, &headline(account));
    table(page, RANKING, account.clusters.iter().map(rank));
    let refused =
        account.clusters.iter().flat_map(|one| one.obstacles.iter().map(|why| format!("{}: {why}.", one.cluster)));
    page.list("No fair figure can be given", refused);
    page.list("Prices", prices(account));
    page.gap();
    page.paragraph("For the changes to make, add --report FILE.html.");
}

fn table<const N: usize>(page: &mut Page, columns: [Column; N], rows: impl Iterator<Item = [String; N]>) {
    let mut rows = rows.peekable();
    if rows.peek().is_some() {
        page.gap();
        page.table(&columns, rows);
    }
}

/// What the clusters' assumptions say of prices, each once.
pub fn prices(account: &AccountEstimate) -> BTreeSet<&str> {
    let lines = account.clusters.iter().flat_map(|one| &one.assumptions).map(String::as_str);
    let openings = ["Prices", "No list price", "An instance costs"];
    lines.filter(|line| openings.iter().any(|opening| line.starts_with(opening))).collect()
}

pub fn headline(account: &AccountEstimate) -> String {
    let known = account.clusters.iter().filter(|one| one.figures.is_some()).count();
    match account.money_a_month.zip(account.money_saved_a_month) {
        Some((bill, saved)) => format!(
            "{} cost{} {} a month, and could save {} ({:.0}%).",
            plural(known, "cluster"),
            if known == 1 { "s" } else { "" },
            number(bill),
            number(saved),
            100.0 * saved / bill.max(1.0)
        ),
        None if account.clusters.is_empty() => "No cluster in this Region has EC2 instances.".into(),
        None => format!("There are figures for {}. Those marked h are instance hours.", plural(known, "cluster")),
    }
}

pub fn rank(estimate: &Estimate) -> [String; 6] {
    let (figures, unknown) = (estimate.figures.as_ref(), || "-".to_owned());
    let percent = |share: Option<f64>| share.map_or_else(unknown, |share| format!("{share:.0}%"));
    [
        estimate.cluster.clone(),
        figures.map_or_else(unknown, |figures| amount(figures.actual.money_a_month, figures.actual.hours_a_month)),
        percent(figures.and_then(|figures| figures.reserved_percent)),
        percent(figures.and_then(|figures| figures.used_percent)),
        figures.map_or_else(unknown, |_| estimate.gain().map_or("nothing".into(), saved)),
        estimate.largest_lever().map_or_else(unknown, |lever| lever.name.into()),
    ]
}

pub fn bill(estimate: &Estimate, Figures { actual, scarcer, reserved_percent, used_percent, .. }: &Figures) -> String {
    let money = actual.money_a_month.map(|money| format!(", which cost {}", number(money))).unwrap_or_default();
    let used = used_percent.map(|used| format!(", and used {used:.0}%")).unwrap_or_default();
    let resource = if *scarcer == "cpu" { "CPU" } else { scarcer };
    let shares = reserved_percent.map(|reserved| format!(" Tasks reserved {reserved:.0}% of their {resource}{used}."));
    format!(
        "Going by {}, {} runs {} instance hours a month{money}.{}",
        duration(estimate.span_seconds.into()),
        estimate.cluster,
        number(actual.hours_a_month),
        shares.unwrap_or_default()
    )
}

pub fn total(estimate: &Estimate) -> String {
    match estimate.gain() {
        Some(total) => format!("All levers together would save {} a month.", saved(total)),
        None => "No lever would lower that. For the bill, leave it as it is.".into(),
    }
}

/// What the first lever alone does.
pub fn scaling(figures: &Figures) -> String {
    let waits = match figures.wait_median_seconds {
        0 => "no task would wait for an instance".to_owned(),
        median => format!("a task that waits for an instance would typically wait {}", duration(median.into())),
    };
    let range = figures
        .range
        .map(|[low, high]| format!(" As some things are guessed, it may save from {} to {}.", saved(low), saved(high)));
    let (moves, hours) = (plural(figures.moves, "move"), number(figures.replayed.hours_a_month));
    format!(
        "With scaling alone it would run {hours} instance hours a month, {waits}, and these days would have seen {moves}.{}",
        range.unwrap_or_default()
    )
}

pub fn next_steps(estimate: &Estimate, figures: &Figures) -> String {
    let others = if figures.mode == "in" { "" } else { " turn off managed scaling and any scaling policy," };
    format!(
        "plan changes nothing. Once you trust what `explain` shows, deploy with AllowScaling=true,{others} set \
         aot_scaling={}, and run `ecs-headroom check {}`.",
        figures.mode, estimate.cluster
    )
}

pub fn resized(estimate: &Estimate) -> impl Iterator<Item = [String; 4]> {
    let services = estimate.levers.iter().flat_map(|lever| &lever.services);
    services.map(|one| {
        [one.name.clone(), one.from.to_string(), one.to.to_string(), one.money_saved_a_month.map_or("-".into(), number)]
    })
}

pub fn weeks(estimate: &Estimate) -> impl Iterator<Item = [String; 5]> {
    estimate.weeks.iter().map(|week| {
        let each = week.money_a_reserved_vcpu_hour.map_or("-".into(), |each| format!("{each:.4}"));
        [
            week.from.strftime("%F").to_string(),
            week.days.to_string(),
            number(week.instance_hours),
            week.money.map_or("-".into(), number),
            each,
        ]
    })
}

/// "1,240 (19%)".
pub fn saved(saving: Saving) -> String {
    format!(
        "{} ({:.0}%)",
        amount(saving.money_saved_a_month, saving.hours_saved_a_month),
        saving.saved_percent.round() + 0.0
    )
}

pub fn amount(money: Option<f64>, hours: f64) -> String {
    money.map_or_else(|| format!("{} h", number(hours)), number)
}

/// Whole, with its thousands grouped.
pub fn number(value: f64) -> String {
    let digits = format!("{:.0}", value.abs());
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    format!("{}{}", if value <= -0.5 { "-" } else { "" }, groups.join(","))
}
