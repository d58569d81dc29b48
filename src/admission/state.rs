//! An environment's state, with its reason and its message.

use smol_str::SmolStr;

use super::{inventory::Stranded, verdict::text::describe_full_ledger};
use crate::{
    api::{State, annotation},
    input::{Problems, one_line},
    ledger::{AccountId, Full, FundingFailure, Shortage},
};

/// A cause is stored on the namespace, and with 19 others in the Tenant's status.
const MAX_CAUSE_LENGTH: usize = 1_000;

/// Why an environment is in its state.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EnvironmentState {
    /// Its grant is enforced.
    Configured,
    /// Its grant is on the way.
    Configuring,
    /// Its Tenant does not exist.
    TenantMissing,
    /// Its Tenant's spec is invalid.
    TenantInvalid,
    /// Its Tenant's budget is not funded.
    Unfunded(FundingFailure),
    /// Its Tenant has too little left.
    BudgetShort(Shortage),
    /// Its Tenant's ledger has reached a size limit.
    TenantFull(Full),
    /// Its new grant is held back, since it would strand what runs. This is the message.
    WouldBreak(String),
    /// Its Tenant has an active override, with this reason.
    Overridden(String),
    /// This tenant's `spec.suspend` stops it.
    Suspended(SmolStr),
    /// Its ask and its Tenant's terms no longer make a valid grant.
    InvalidGrant(Problems),
    /// Its grant exceeds a `max`.
    OverMax(String),
    /// The API server refused one of the controller's writes.
    WriteRefused(String),
}

impl EnvironmentState {
    /// For a grant that is held back.
    pub fn would_break(stranded: &Stranded) -> Self {
        let cause = one_line(&stranded.to_string(), MAX_CAUSE_LENGTH);
        Self::WouldBreak(format!(
            "the new grant is held back, since it would strand what runs: {cause}. Change the \
             workload or the ask, or force the grant with {} on the Tenant",
            annotation::OVERRIDE
        ))
    }

    /// For a write that the API server refused, or that was not stored as it was sent.
    pub fn write_refused(why: &str) -> Self {
        Self::WriteRefused(one_line(why, MAX_CAUSE_LENGTH))
    }

    /// The state that it amounts to.
    pub fn to_state(&self) -> State {
        match self {
            Self::Configured => State::Configured,
            Self::Configuring => State::Configuring,
            Self::TenantMissing
            | Self::Unfunded(_)
            | Self::BudgetShort(_)
            | Self::TenantFull(_)
            | Self::WouldBreak(_)
            | Self::Overridden(_)
            | Self::Suspended(_) => State::Waiting,
            Self::TenantInvalid
            | Self::InvalidGrant(_)
            | Self::OverMax(_)
            | Self::WriteRefused(_) => State::Failed,
        }
    }

    /// One word for programs.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Configured => "Configured",
            Self::Configuring => "Configuring",
            Self::TenantMissing => "TenantMissing",
            Self::TenantInvalid => "TenantInvalid",
            Self::Unfunded(cause) => cause.reason(),
            Self::BudgetShort(_) => "BudgetShort",
            Self::TenantFull(_) => "TenantFull",
            Self::WouldBreak(_) => "WouldBreak",
            Self::Overridden(_) => "Overridden",
            Self::Suspended(_) => "Suspended",
            Self::InvalidGrant(_) => "InvalidGrant",
            Self::OverMax(_) => "OverMax",
            Self::WriteRefused(_) => "WriteRefused",
        }
    }

    /// What limits a namespace that has never had a grant, while it is in this state.
    pub fn consequence_for_joining(&self) -> Option<&'static str> {
        match self {
            Self::TenantMissing | Self::TenantInvalid => {
                Some("Until then nothing limits this namespace")
            }
            Self::Unfunded(_)
            | Self::BudgetShort(_)
            | Self::TenantFull(_)
            | Self::InvalidGrant(_)
            | Self::OverMax(_)
            | Self::WouldBreak(_) => {
                Some("Until then this namespace is held to what it used, and one more pod")
            }
            Self::Configured
            | Self::Configuring
            | Self::Overridden(_)
            | Self::Suspended(_)
            | Self::WriteRefused(_) => None,
        }
    }

    /// The message for those who may see the tenant's numbers.
    pub fn format_message(&self, tenant: &str) -> String {
        match self {
            Self::BudgetShort(shortage) => shortage.to_string(),
            Self::InvalidGrant(problems) => problems.to_string(),
            Self::OverMax(message) => message.clone(),
            _ => self.format_public_message(tenant),
        }
    }

    /// The message for anyone who works in the namespace. It has none of the tenant's numbers.
    pub fn format_public_message(&self, tenant: &str) -> String {
        let see = format!("for details, see `kubectl describe tenant {tenant}`");
        match self {
            Self::Configured => "the quota and the LimitRange are in force".into(),
            Self::Configuring => "the quota and the LimitRange are on the way".into(),
            Self::TenantMissing => {
                format!("tenant \"{tenant}\" does not exist; create it, or correct the label")
            }
            Self::TenantInvalid => format!("the spec of tenant \"{tenant}\" is invalid; {see}"),
            Self::Unfunded(FundingFailure::PoolShort) => {
                format!("the pool of tenant \"{tenant}\" cannot fund its budget; {see}")
            }
            Self::Unfunded(FundingFailure::TenantDeleting) => {
                format!("tenant \"{tenant}\" is being deleted, and gives out nothing more")
            }
            Self::Unfunded(FundingFailure::ParentMissing) => {
                format!("a tenant above \"{tenant}\" does not exist; {see}")
            }
            Self::Unfunded(FundingFailure::ParentShort | FundingFailure::ParentInvalid) => {
                format!("the parent of tenant \"{tenant}\" cannot fund its budget; {see}")
            }
            Self::BudgetShort(shortage) => {
                let names: Vec<_> = shortage
                    .shortfalls
                    .iter()
                    .map(|short| short.name.as_str())
                    .collect();
                format!(
                    "tenant \"{tenant}\" has too little left of {}; {see}",
                    names.join(", ")
                )
            }
            Self::TenantFull(full) => {
                describe_full_ledger(&AccountId::Tenant(tenant.into()), *full)
            }
            Self::Overridden(reason) => {
                format!(
                    "edited by hand ({reason}); remove the annotation {} to restore the grant",
                    annotation::OVERRIDE
                )
            }
            Self::Suspended(by) => format!(
                "tenant \"{by}\" is suspended, so no new pod, Job or claim starts here. Whoever sets its \
                 budget can lift that with `allot resume {by}`"
            ),
            Self::InvalidGrant(_) => {
                format!("the ask makes no valid grant under tenant \"{tenant}\"; {see}")
            }
            Self::OverMax(_) => format!("the grant exceeds a max of tenant \"{tenant}\"; {see}"),
            Self::WouldBreak(message) | Self::WriteRefused(message) => message.clone(),
        }
    }
}
