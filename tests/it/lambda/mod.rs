//! The function as its operator meets it: metrics, tags, variables, events, and the process itself.

mod events;
mod metrics;
mod process;
mod settings;
