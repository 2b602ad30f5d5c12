//! Talking to AWS. Only `sdk` names the SDK's types; the rest works through the `Cloud` trait.

mod call;
pub mod cloud;
mod https;
mod pace;
mod requests;
mod sdk;
mod session;

use call::Call;
pub use cloud::*;
pub use https::Https;
pub use pace::Pacer;
pub use requests::{AT_ONCE, SERVICES_PER_CALL, TASKS_PER_CALL, distinct};
pub use sdk::Sdk;
pub use session::{CallError, Called, Session};
