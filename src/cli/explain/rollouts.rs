//! What can deploy now.

use anstyle::Style;
use indexmap::IndexMap;

use crate::cli::output::Page;
use crate::cli::table::Column::{Number, Text};
use crate::room::explain::Surge;
use crate::text::some_of;

const MOST_ROWS: usize = 5;
const MOST_NAMES: usize = 2;

pub fn describe(page: &mut Page, surges: &[Surge]) {
    if surges.is_empty() {
        return;
    }
    page.heading("What can deploy now?");
    let (ready, held): (Vec<&Surge>, Vec<&Surge>) = surges.iter().partition(|one| one.ready);
    if !held.is_empty() {
        table(page, &held);
    }
    if !ready.is_empty() {
        page.indented(Style::new(), &format!("Ready, each on its own: {}.", names(&ready, 2 * MOST_NAMES)));
    }
}

/// Services that are stopped by the same thing, and as badly, share a row.
fn table(page: &mut Page, held: &[&Surge]) {
    let mut rows: IndexMap<_, Vec<&Surge>> = IndexMap::new();
    for &one in held {
        rows.entry((one.fits == 0, one.stops_first > 0, one.cause())).or_default().push(one);
    }
    let shown = rows.iter().take(MOST_ROWS).map(|((_, stops_first, cause), alike)| {
        let cause = cause.clone().unwrap_or_default() + if *stops_first { "; it can stop old tasks first" } else { "" };
        [names(alike, MOST_NAMES), range(alike, |one| one.surge), range(alike, |one| one.fits), cause]
    });
    page.table(&[Text("Service"), Number("Surge"), Number("Fits"), Text("Limited by")], shown);
    page.more(rows.values().skip(MOST_ROWS).map(Vec::len).sum(), "service");
}

fn names(surges: &[&Surge], most: usize) -> String {
    some_of(&surges.iter().map(|one| &*one.service).collect::<Vec<_>>(), most)
}

fn range(surges: &[&Surge], figure: fn(&Surge) -> u32) -> String {
    let figures = || surges.iter().map(|one| figure(one));
    let (least, most) = (figures().min().unwrap_or(0), figures().max().unwrap_or(0));
    if least == most { least.to_string() } else { format!("{least}-{most}") }
}
