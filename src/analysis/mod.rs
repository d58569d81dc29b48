//! What the commands know: views of a cluster, of manifests and of metrics, and typed edits.
//!
//! Its functions take plain options and return serializable views. Nothing here parses flags or
//! prints: warnings are part of a result, and progress goes to a callback. It reads only what the
//! API publishes, with the caller's rights, and never a ledger.

pub mod adoption;
pub mod billing;
pub mod check;
pub mod client;
pub mod diagnosis;
pub mod edit;
pub mod error;
pub mod limit_ask;
pub mod object;
pub mod overview;
pub mod progress;
pub mod prometheus;
pub mod published_tenant;
pub mod retry;
pub mod rightsizing;
pub mod selector;
mod snapshot;
pub mod text;
pub mod transfer;

/// Where the chart is installed unless the user chooses otherwise.
pub const HOME_NAMESPACE: &str = "allot-system";
