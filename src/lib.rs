//! The workings of the `ecs-headroom` binary.
