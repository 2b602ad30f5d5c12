//! Shows on standard error that work goes on, if that is a terminal. A bar clears its line when it is dropped.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use crate::text::printable;

/// For work of unknown length.
pub fn spinner(message: &str) -> ProgressBar {
    start(ProgressBar::new_spinner(), "{spinner} {elapsed} {wide_msg}", message)
}

pub fn bar(message: &str, steps: u64) -> ProgressBar {
    start(ProgressBar::new(steps), "{bar:20} {pos}/{len} {elapsed} {wide_msg}", message)
}

fn start(bar: ProgressBar, template: &str, message: &str) -> ProgressBar {
    if !bar.is_hidden() {
        bar.set_style(ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner()));
        bar.enable_steady_tick(Duration::from_millis(100));
    }
    bar.set_message(printable(message));
    bar
}
