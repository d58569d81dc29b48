//! The steps that change a ledger: reserve, fund, settle and rebuild.
//!
//! They keep one thing true: **what a child can consume is never more than its claim**, and claims
//! are raised only within the limit. So a claim goes up before what is enforced for the child does
//! (`fund`), and comes down after it (`settle`). Every write is a compare-and-swap, and a step may
//! run on any replica, twice at once, or stop between any two calls.
//!
//! The steps are the same for every account, and `claimant_reader` says how each kind of child is
//! read. Each step is one type, and [`Context`] shows which depends on which.

mod absorb;
mod account_writer;
mod api_client;
mod api_reader;
mod claim_writer;
mod claimant_reader;
mod context;
mod fund;
mod grow;
mod in_flight;
mod lend;
mod loan_reader;
mod projection;
mod quota_writer;
mod rebuild;
mod reserve;
mod settle;
mod shrink;
mod single_flight;
mod sizing;
mod usage_count;

pub use account_writer::AccountTransaction;
pub use claim_writer::ClaimReceipt;
pub use context::Context;
pub use in_flight::ScaleOutcome;
pub use loan_reader::ClaimantEntry;
pub use quota_writer::{QuotaChange, QuotaWriter};
pub use reserve::Reservation;
pub use usage_count::STORE_TIME;
