//! The one owner of reading: it finds the tagged groups, and reads a cluster into plain data with as few calls as can
//! be trusted. It decides nothing.

mod cache;
mod cluster;
mod discovery;
mod function;
mod history;
mod network;
mod removal;
mod scaling;
mod usage;

pub use cache::Cache;
pub use cluster::{add_latest_revisions, outsiders, read};
pub use discovery::{Discovery, discover};
pub use function::function_status;
pub use history::Histories;
pub use removal::{
    add_cluster_use, add_ec2, add_protection, add_refreshes, add_stopped_tasks, refresh_tasks, tasks_on,
};
pub use scaling::{add_controls, add_more_controls, provider_controls, providers};
pub use usage::{UsageReader, read_usage};
