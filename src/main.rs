//! The Lambda handler where Lambda starts it, and a command line everywhere else.

use std::env;
use std::process::ExitCode;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    if env::var_os("AWS_LAMBDA_RUNTIME_API").is_some() && env::args_os().len() <= 1 {
        ecs_headroom::serve().await
    } else {
        ecs_headroom::command_line().await
    }
}
