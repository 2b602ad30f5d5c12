//! The workings of the `ecs-headroom` binary. This crate offers no Rust API.
#![doc(hidden)]

pub mod aws;
pub mod input;
pub mod model;
pub mod settings;
pub mod text;
