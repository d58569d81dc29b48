//! The tree of accounts: pools at the roots, tenants below them, and environments at the leaves.
//!
//! An [`Account`] is a limit, and one claim for each child. A pool and a tenant differ only in
//! data: where their [`Supply`] comes from, and the kinds of their children. An account can stand
//! for any stored object: an invalid spec or a ledger that cannot be read is a state of the
//! account, not a failure to read it.
//!
//! This module has the arithmetic and the stored form. *When* a claim may change is the business of
//! `protocol`.

mod borrowing;
mod capacity;
mod claim;
mod claims;
mod device_keys;
mod draw;
mod fit;
#[cfg(test)]
pub(crate) mod fixtures;
mod format;
mod funding;
mod id;
mod lineage;
mod listing;
mod loan;
mod model;
mod previous_ends;
mod report;
mod shortage;
mod status;
mod supply;
mod tenant_override;
#[cfg(test)]
mod tests;

pub use self::{
    borrowing::{Borrower, Credit, FundsVersion},
    capacity::{DeviceClass, Devices, Node, PoolTerms, ResourceSlice, Survey, survey},
    claim::{Child, Claim, Enforced, Growth, HOLD_DURATION, Hold, LoanExpiry, Part, Stamp},
    claims::{Full, Ledger, MAX_BYTES, MAX_CLAIMS, MAX_HOLDS},
    device_keys::DeviceKeys,
    draw::add_implied_requests,
    fit::Fit,
    format::{FORMAT, LedgerDecodeStatus, Stored},
    id::{AccountId, ChildId, Identity, LoanId},
    lineage::{Lineage, LineageFault, MAX_LEVELS},
    listing::{EnvironmentStates, parse_states},
    loan::{Loan, LoanTerms},
    model::{Account, ValidatedSpec},
    previous_ends::PreviousEnds,
    report::{FundingFailure, MAX_MESSAGE_LENGTH, Report},
    shortage::{Holders, Limit, Shortage, Shortfall},
    status::{format_environments, prepare_write, update_report},
    supply::{Capacity, Funds, Source, Supply},
    tenant_override::OverrideAnnotation,
};
