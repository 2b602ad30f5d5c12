//! Small helpers for the sentences that people read.

use std::error::Error;

/// Enough to recognise a value by, however long it was.
const LONGEST_QUOTE: usize = 100;

/// Someone else's text inside one of our messages: quoted, shortened, and on one line.
pub fn quoted(text: &str) -> String {
    format!("\"{}\"", printable(&shortened(text, LONGEST_QUOTE)))
}

/// Someone else's text as one word of a command that we print.
pub fn shell_word(text: &str) -> String {
    let is_plain = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
    if is_plain { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

pub fn shortened(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

/// Spells out whatever a terminal would obey: control characters, and marks that reorder text.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unprintable(c) {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe
}

pub fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// An error and what led to it, with the root cause last.
pub fn causes<'e>(error: &'e dyn Error) -> impl Iterator<Item = String> + 'e {
    std::iter::successors(Some(error), |&error| error.source().map(|cause| cause as &dyn Error))
        .map(ToString::to_string)
}

pub fn root_cause(error: impl Error) -> String {
    causes(&error).last().unwrap_or_default()
}

/// "1 task", "2 tasks".
pub fn plural(count: impl TryInto<u64>, noun: &str) -> String {
    let count = count.try_into().unwrap_or_default();
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// "45 s", "2 min 30 s", "3 days 4 h": the largest unit, and the next if it is not zero.
pub fn duration(seconds: i64) -> String {
    let (days, hours, minutes) = (seconds / 86_400, seconds / 3600 % 24, seconds / 60 % 60);
    let (large, small, unit) = match seconds {
        ..60 => return format!("{seconds} s"),
        60..3600 => (format!("{minutes} min"), seconds % 60, "s"),
        3600..86_400 => (format!("{hours} h"), minutes, "min"),
        _ => (plural(days, "day"), hours, "h"),
    };
    if small == 0 { large } else { format!("{large} {small} {unit}") }
}

/// "a, b, c and 4 more".
pub fn some_of<T: AsRef<str>>(names: &[T], most: usize) -> String {
    let shown: Vec<&str> = names.iter().take(most).map(AsRef::as_ref).collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        rest => format!("{} and {rest} more", shown.join(", ")),
    }
}

/// Up to three of `names`, the most like `wanted` first.
pub fn nearest<'a>(wanted: &str, names: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let mut names: Vec<&str> = names.into_iter().collect();
    let wanted = shortened(wanted, 255).to_lowercase();
    names.sort_by_cached_key(|name| (strsim::damerau_levenshtein(&wanted, &name.to_lowercase()), *name));
    names.dedup();
    names.truncate(3);
    names
}

/// Property tests that try the same cases on every run.
#[cfg(test)]
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
