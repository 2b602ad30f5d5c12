//! The workings of the `ecs-headroom` binary. This crate offers no Rust API.

mod cli;
mod cloud;
mod cluster;
mod input;
mod lambda;
mod log;
mod ops;
mod plan;
mod replay;
mod room;
mod text;

#[doc(hidden)]
pub use {cli::main as command_line, lambda::serve};

/// What the tests need to run the real code against a stand-in for AWS.
#[doc(hidden)]
pub mod testing {
    pub use crate::cloud::aws::{Cloud, Sdk};
    pub use crate::cluster::settings::Variables;
    pub use crate::cluster::snapshot::Snapshot;
    pub use crate::lambda::Failure;
    pub use crate::ops::{Engine, Job, on_a_thread};

    /// For a `Cloud` in memory.
    pub mod aws {
        pub use crate::cloud::aws::cloud::*;
    }

    pub mod model {
        pub use crate::cluster::Cluster;
        pub use crate::cluster::model::*;
    }
}
