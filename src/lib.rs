//! The workings of the `ecs-headroom` binary. This crate offers no Rust API.
#![doc(hidden)]

pub mod advise;
pub mod aws;
pub mod cli;
pub mod count;
pub mod explain;
pub mod input;
pub mod lambda;
pub mod log;
pub mod model;
pub mod ops;
pub mod placement;
pub mod plan;
pub mod settings;
pub mod simulate;
pub mod snapshot;
pub mod state;
pub mod text;
pub mod workload;

/// What the tests need to run the real handler against a stand-in for AWS.
pub mod testing {
    pub use crate::aws::{Cloud, Sdk};
    pub use crate::lambda::{Failure, Handler};
    pub use crate::settings::Variables;
}
