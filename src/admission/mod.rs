//! Facts and a request in, a verdict out, with its wording.
//!
//! Everything here is a pure function. The webhook gathers the facts from a cluster and commits
//! what a [`AdmissionDecision`] says to reserve; `allot check` folds the same functions over accounts in
//! memory. So the two cannot disagree.

pub mod account;
pub mod blocked;
pub mod budget;
mod findings;
pub mod inventory;
mod judgement;
pub mod loan;
mod loan_progress;
pub mod namespace;
pub mod overdue_claims;
mod projection;
mod regrant;
mod state;
#[cfg(test)]
mod tests;
mod tree;
mod typos;
pub mod unmanaged;
mod verb;
mod verdict;
pub mod workload;

pub use findings::Findings;
pub use judgement::{
    AdmissionDecision, ReservationMode, ReservationOutcome, ReservationRequest, StoredAmounts,
};
pub use loan_progress::LoanProgress;
pub use projection::Projection;
pub use regrant::{RecomputedGrant, raises_resource, recompute_grant};
pub use state::EnvironmentState;
pub use tree::TenantRelatives;
pub use typos::{MetadataKeyKind, resembles_group};
pub use verb::Verb;
pub use verdict::{BudgetCut, Refusal, RetryReason, StatusCause, Verdict, Warning};
