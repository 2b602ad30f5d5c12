//! One line for each event: JSON for Lambda and machines, text for people.
//!
//! Only our own events pass, at every level. The SDK's would show response bodies, and so containers' secrets.

use std::fmt::Debug;
use std::io::Write;

use serde::Serialize;
use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::text::printable;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    /// On standard output, as Lambda's JSON log format asks.
    Lambda,
    /// On standard error.
    Json,
    /// On standard error, without the details.
    Text,
}

/// `AWS_LAMBDA_LOG_LEVEL`, or else `RUST_LOG`, can name another level than `default`.
pub fn start(format: Format, default: LevelFilter) {
    let named = ["AWS_LAMBDA_LOG_LEVEL", "RUST_LOG"].into_iter().find_map(|name| {
        let level = std::env::var(name).ok().filter(|level| !level.is_empty())?;
        if level.eq_ignore_ascii_case("fatal") { Some(LevelFilter::OFF) } else { level.parse().ok() }
    });
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), named.unwrap_or(default));
    // It fails only if logging has been started already.
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(ours).with(Lines(format)));
}

/// The value for an event's `detail` field: an object whose keys join those of the line.
pub fn detail(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

/// Why the process ends. No level hides it.
pub fn fatal(format: Format, message: &str) {
    let mut line = Line::new("FATAL");
    line.0.insert("message".into(), message.into());
    line.write(format);
}

struct Lines(Format);

impl<S: Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut line = Line::new(event.metadata().level().as_str());
        event.record(&mut line);
        line.write(self.0);
    }
}

struct Line(Map<String, Value>);

impl Line {
    fn new(level: &str) -> Self {
        let timestamp = format!("{:.3}", jiff::Timestamp::now());
        Self(Map::from_iter([("timestamp".into(), timestamp.into()), ("level".into(), level.into())]))
    }

    fn write(self, format: Format) {
        let text = |key| printable(self.0.get(key).and_then(Value::as_str).unwrap_or_default());
        let line = match format {
            Format::Text => format!("{} {:<5} {}\n", text("timestamp"), text("level"), text("message")),
            Format::Lambda | Format::Json => format!("{}\n", Value::Object(self.0)),
        };
        // A log that cannot be written has nowhere to say so.
        let _ = match format {
            Format::Lambda => std::io::stdout().write_all(line.as_bytes()),
            Format::Json | Format::Text => std::io::stderr().write_all(line.as_bytes()),
        };
    }
}

impl Visit for Line {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.0.insert(field.name().into(), format!("{value:?}").into());
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        if field.name() == "detail" {
            for (key, value) in serde_json::from_str::<Map<String, Value>>(value).unwrap_or_default() {
                self.0.entry(key).or_insert(value);
            }
        } else {
            self.0.insert(field.name().into(), value.into());
        }
    }
}
