//! A loan's state, with its reason and its message. Both sides read those, so they have none of the
//! lender's numbers.

use std::fmt;

use jiff::Timestamp;
use smol_str::SmolStr;

use crate::{
    api::{LoanState, annotation},
    kubernetes::{ResourceList, ResourceName},
    ledger::AccountId,
};

/// Why a loan is in its state. A name is that of its namespace.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each variant's wording says what it is")]
pub enum LoanProgress {
    InvalidSpec(String),
    NoEnvironment(SmolStr),
    LenderMissing(AccountId),
    LenderClosed(AccountId),
    LenderShort(AccountId, Vec<ResourceName>),
    NothingToLend(SmolStr),
    EnvironmentPending(SmolStr),
    Overridden(SmolStr),
    Reserving,
    Scheduled(Timestamp),
    Starting,
    Active {
        namespace: SmolStr,
        lent: ResourceList,
        end: Timestamp,
    },
    Ending,
    InUse {
        namespace: SmolStr,
        held: ResourceList,
    },
    HeldByOverride(SmolStr),
    NamespaceDeleting(SmolStr),
    Ended,
}

impl LoanProgress {
    /// The reasons that last only a moment.
    pub const TRANSIENT_REASONS: [&str; 3] = ["Reserving", "Starting", "Ending"];

    /// The state that it amounts to, given the one before, and whether the environment has some of
    /// the loan.
    pub fn state(&self, before: Option<LoanState>, is_outstanding: bool) -> LoanState {
        match self {
            Self::Scheduled(_) => LoanState::Scheduled,
            Self::Active { .. } => LoanState::Active,
            Self::InUse { .. } | Self::HeldByOverride(_) | Self::NamespaceDeleting(_) => {
                LoanState::Overdue
            }
            Self::Ended => LoanState::Ended,
            Self::Ending => before.unwrap_or(LoanState::Scheduled),
            // What it has stays while a raise waits.
            _ if is_outstanding && before == Some(LoanState::Active) => LoanState::Active,
            Self::Starting => LoanState::Scheduled,
            _ => LoanState::Waiting,
        }
    }

    /// Whether all is as the spec says.
    pub fn is_ready(&self) -> bool {
        matches!(self, Self::Scheduled(_) | Self::Active { .. } | Self::Ended)
    }

    /// Whether it lasts only a moment.
    pub fn is_transient(&self) -> bool {
        Self::TRANSIENT_REASONS.contains(&self.reason())
    }

    /// When the lender gets `held` back. Only pods go by themselves.
    pub fn describe_repayment(held: &ResourceList) -> &'static str {
        let is_pod_key =
            |key: &ResourceName| key.node_resource().is_some() || *key == ResourceName::COUNT_PODS;
        if held.names().all(is_pod_key) {
            "as the pods go"
        } else {
            "once the objects that use it are deleted"
        }
    }

    /// One word for programs.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::InvalidSpec(_) => "InvalidSpec",
            Self::NoEnvironment(_) => "NoEnvironment",
            Self::LenderMissing(_) => "LenderMissing",
            Self::LenderClosed(_) => "LenderClosed",
            Self::LenderShort(..) => "LenderShort",
            Self::NothingToLend(_) => "NothingToLend",
            Self::EnvironmentPending(_) => "EnvironmentPending",
            Self::Overridden(_) => "Overridden",
            Self::Reserving => "Reserving",
            Self::Scheduled(_) => "Scheduled",
            Self::Starting => "Starting",
            Self::Active { .. } => "Active",
            Self::Ending => "Ending",
            Self::InUse { .. } => "InUse",
            Self::HeldByOverride(_) => "HeldByOverride",
            Self::NamespaceDeleting(_) => "NamespaceDeleting",
            Self::Ended => "Ended",
        }
    }
}

impl fmt::Display for LoanProgress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::InvalidSpec(problems) => f.write_str(problems),
            Self::NoEnvironment(namespace) => write!(
                f,
                "namespace \"{namespace}\" is no environment: the loan is funded if it becomes one \
                 before the end"
            ),
            Self::LenderMissing(lender) => write!(f, "{lender} does not exist"),
            Self::LenderClosed(lender) => {
                write!(f, "{lender} gives out nothing at present: see its status")
            }
            Self::LenderShort(lender, keys) => {
                let keys: Vec<_> = keys.iter().map(ResourceName::as_str).collect();
                write!(
                    f,
                    "{lender} has too little left of {}: the loan is funded once it fits",
                    keys.join(", ")
                )
            }
            Self::NothingToLend(namespace) => write!(
                f,
                "none of its keys is both in the lender's budget and in the quota of namespace \
                 \"{namespace}\""
            ),
            Self::EnvironmentPending(namespace) => {
                write!(f, "namespace \"{namespace}\" has no quota yet")
            }
            Self::Overridden(namespace) | Self::HeldByOverride(namespace) => write!(
                f,
                "the quota of namespace \"{namespace}\" was edited by hand, and stays as it is until \
                 the annotation {} is removed",
                annotation::OVERRIDE
            ),
            Self::Reserving => f.write_str("the lender is about to be charged"),
            Self::Scheduled(start) => {
                write!(f, "the lender is charged, and the quota rises at {start}")
            }
            Self::Starting => f.write_str("the quota is about to rise"),
            Self::Active {
                namespace,
                lent,
                end,
            } => {
                write!(
                    f,
                    "namespace \"{namespace}\" has {} more until {end}",
                    lent.readable()
                )
            }
            Self::Ending => f.write_str("it has ended, and the lender is about to get it back"),
            Self::InUse { namespace, held } => write!(
                f,
                "it has ended, and namespace \"{namespace}\" still uses {} of it: the lender gets \
                 that back {}",
                held.readable(),
                Self::describe_repayment(held)
            ),
            Self::NamespaceDeleting(namespace) => write!(
                f,
                "it has ended, and the lender gets it back once namespace \"{namespace}\" is gone"
            ),
            Self::Ended => f.write_str("it has ended, and the lender has all of it back"),
        }
    }
}
