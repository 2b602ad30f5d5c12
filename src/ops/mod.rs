//! What the Lambda and the command line both offer. Each operation collects, decides in plain code, then acts.

pub mod advise;
pub mod answer;
pub mod check;
pub mod cleanup;
mod engine;
mod errors;
pub mod fit;
mod hold_log;
mod inspect;
mod measure;
mod outbox;
pub mod pass;
mod past;
mod replicas;
pub mod reserve;
mod scaling;
mod select;
mod state_home;
mod turns;
pub mod wake;
mod wake_budget;
mod workers;

pub use engine::Engine;
pub use errors::{checked_cluster_name, cluster_failure, clusters_to_suggest};
pub use past::PriceLists;
pub use turns::CLUSTERS_AT_ONCE;
pub use workers::{Job, on_a_thread};
