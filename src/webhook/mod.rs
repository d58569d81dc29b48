//! Gathers the facts of a review, asks the judge, and commits its decision. [`AdmissionHandler`] dispatches
//! each review to the handler of its kind.
//!
//! A review never guesses. It refuses only on fresh reads, and when the API server does not answer
//! before the deadline it says so, with a code that clients retry.

mod account;
mod authorizer;
mod budget;
mod charge;
mod commit;
mod constraints;
mod error;
mod fail_open;
mod handler;
mod loan;
mod lookup;
mod namespace;
mod ownership;
mod patch;
mod pod;
mod review;
mod standalone;
mod ttl_cache;
mod unmanaged;
mod workload;

pub use handler::AdmissionHandler;
pub use review::{MalformedReview, Phase, Webhook};
pub use standalone::StandaloneWebhook;
