//! An estimate as one HTML file, with no script and nothing to fetch.

use super::{chart, text};
use crate::cli::table::Column;
use crate::replay::estimate::{AccountEstimate, Estimate, Figures};
use crate::text::printable;

const TEMPLATE: &str = include_str!("report.html");
/// The sections of the others are folded.
const MOST_OPEN: usize = 3;

pub fn html(account: &AccountEstimate) -> String {
    let mut body = format!("<h1>{}</h1>\n", escaped(&text::headline(account)));
    body += &format!("<p class=\"prices\">{}</p>\n", escaped(&Vec::from_iter(text::prices(account)).join(" ")));
    if account.clusters.len() > 1 {
        body += &table(text::RANKING, account.clusters.iter().map(text::rank), true);
    }
    for (at, estimate) in account.clusters.iter().enumerate() {
        let details = match &estimate.figures {
            Some(figures) => cluster(estimate, figures),
            None => format!("<p>No fair figure can be given.</p>{}", list(&estimate.obstacles)),
        };
        let (name, open) = (escaped(&estimate.cluster), if at < MOST_OPEN { " open" } else { "" });
        let saves = match (estimate.gain(), estimate.total) {
            (Some(gain), _) => format!("could save {} a month", text::saved(gain)),
            (None, Some(_)) => "would save nothing".into(),
            (None, None) => String::new(),
        };
        body += &format!(
            "<details class=\"cluster\"{open}><summary><h2>{name}</h2> {saves}</summary><div id=\"c{at}\">{details}</div></details>\n"
        );
    }
    TEMPLATE.replace("<!-- body -->", &body)
}

fn cluster(estimate: &Estimate, figures: &Figures) -> String {
    let advice = estimate.gain().map(|_| advice(estimate, figures));
    format!(
        "<p>{}</p><div class=\"pair\"><div>{}</div><figure>{}</figure></div>{}{}<h3>What this assumes</h3>{}",
        escaped(&text::bill(estimate, figures)),
        waterfall(estimate, figures),
        chart::svg(figures, estimate.from),
        advice.unwrap_or_else(|| format!("<p>{}</p>", escaped(&text::total(estimate)))),
        table(text::WEEKS, text::weeks(estimate), false),
        list(&estimate.assumptions),
    )
}

fn advice(estimate: &Estimate, figures: &Figures) -> String {
    let changes = estimate.levers.iter().filter(|lever| lever.is_advised).map(|lever| {
        let waits = format!("{:.1}% of tasks would wait.", lever.waited_percent);
        format!("<dt>{}</dt><dd>{} <span>{waits}</span></dd>", lever.name, escaped(&lever.change))
    });
    format!(
        "<h3>The changes, in order</h3><dl>{}</dl>{}<p>{}</p>\
         <p>To begin, deploy the function and set the tags <code>{}</code>. {}</p>",
        changes.collect::<String>(),
        table(text::RESIZED, text::resized(estimate), false),
        escaped(&text::scaling(figures)),
        escaped(&figures.tags.join(" ")),
        escaped(&text::next_steps(estimate, figures).replace('`', "")),
    )
}

/// A bar for the bill, one for what each lever takes off it, and one for what is left. All are in percent of the bill.
fn waterfall(estimate: &Estimate, Figures { actual, .. }: &Figures) -> String {
    let (mut left, mut widest) = (100.0f64, 100.0f64);
    let mut bars = vec![("As it ran", "bill", 0.0, left, text::amount(actual.money_a_month, actual.hours_a_month))];
    for lever in &estimate.levers {
        let after = left - lever.saving.saved_percent;
        bars.push((
            lever.name,
            if after > left { "loss" } else { "gain" },
            after.min(left),
            after.max(left),
            text::saved(lever.saving),
        ));
        (left, widest) = (after, widest.max(after));
    }
    let total = estimate.total.unwrap_or_default();
    let money = actual.money_a_month.zip(total.money_saved_a_month).map(|(bill, saved)| bill - saved);
    bars.push(("With all", "bill", 0.0, left, text::amount(money, actual.hours_a_month - total.hours_saved_a_month)));
    let bar = |(name, class, from, to, label): (&str, &str, f64, f64, String)| {
        let [from, width] = [from, to - from].map(|percent| 100.0 * percent / widest);
        format!(
            "<div class=\"{class}\"><span>{name}</span><span><i style=\"margin-left:{from:.1}%;width:{width:.1}%\"></i></span><span>{label}</span></div>"
        )
    };
    format!("<div class=\"waterfall\">{}</div>", bars.into_iter().map(bar).collect::<String>())
}

/// Nothing without rows. With `links`, each row's first cell leads to the section of that number.
fn table<const N: usize>(columns: [Column; N], rows: impl Iterator<Item = [String; N]>, links: bool) -> String {
    let cell = |tag: &str, column: &Column, content: &str| match column {
        Column::Text(_) => format!("<{tag}>{content}</{tag}>"),
        Column::Number(_) => format!("<{tag} class=\"n\">{content}</{tag}>"),
    };
    let row = |(at, cells): (usize, [String; N])| {
        let mut cells = cells.map(|content| escaped(&content));
        if links {
            cells[0] = format!("<a href=\"#c{at}\">{}</a>", cells[0]);
        }
        format!(
            "<tr>{}</tr>",
            columns.iter().zip(&cells).map(|(column, content)| cell("td", column, content)).collect::<String>()
        )
    };
    let head: String =
        columns.iter().map(|column @ (Column::Text(name) | Column::Number(name))| cell("th", column, name)).collect();
    match rows.enumerate().map(row).collect::<String>() {
        none if none.is_empty() => none,
        rows => format!("<div class=\"scroll\"><table><tr>{head}</tr>{rows}</table></div>\n"),
    }
}

fn list(items: &[String]) -> String {
    format!("<ul>{}</ul>", items.iter().map(|item| format!("<li>{}</li>", escaped(item))).collect::<String>())
}

fn escaped(text: &str) -> String {
    quick_xml::escape::escape(printable(text)).into_owned()
}
