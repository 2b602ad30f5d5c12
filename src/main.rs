//! The Lambda handler.

use std::process::ExitCode;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    ecs_headroom::lambda::serve().await
}
