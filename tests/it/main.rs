//! Every integration test, in one binary because the AWS SDK is slow to link.

mod harness;
mod standin;
mod standin_contract;
