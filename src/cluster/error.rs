//! Why a call to the API server, or a step that is made of such calls, did not succeed.

/// A call or a step that did not succeed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The step can succeed later. Its last write was not made.
    #[error(transparent)]
    Requeue(#[from] RequeueReason),
    /// The API server said no, and would again. Nothing was written.
    #[error("the API server refused: {0}")]
    Refused(String),
    /// There was no usable answer. A write may have landed, or may yet.
    #[error("the API server did not answer: {0}")]
    Unavailable(String),
}

impl Error {
    /// An object is not as it was read: it changed, appeared or was deleted.
    pub const CONFLICT: Self = Self::Requeue(RequeueReason::VersionConflict);
}

/// Why a step must be repeated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's message describes it")]
pub enum RequeueReason {
    #[error("the object changed since it was read")]
    VersionConflict,
    #[error("the account or one of its suppliers has too little left")]
    InsufficientBudget,
    #[error("the quota's status.hard does not equal its spec.hard yet")]
    NotEnforced,
    #[error("the tenant has the maximum number of queued reviews")]
    QueueFull,
    #[error("the tenant's line of parents has a cycle or reaches no pool")]
    ParentCycle,
    #[error("a ledger that the step needs is being rebuilt")]
    LedgerRebuilding,
    #[error("timed out waiting for the controller")]
    Timeout,
}

impl RequeueReason {
    /// The value of the metric label `reason`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::VersionConflict => "VersionConflict",
            Self::InsufficientBudget => "InsufficientBudget",
            Self::NotEnforced => "NotEnforced",
            Self::QueueFull => "QueueFull",
            Self::ParentCycle => "ParentCycle",
            Self::LedgerRebuilding => "LedgerRebuilding",
            Self::Timeout => "Timeout",
        }
    }
}
