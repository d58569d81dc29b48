//! A refusal as programs read it: `details.causes`, with a reason in one word and the field that it
//! is about.

use serde::{Deserialize, Serialize};

use crate::{
    admission::{Refusal, Verdict},
    api::{annotation, label},
    ledger::AccountId,
};

/// One entry of `details.causes`. For a 422, kubectl prints these in place of the message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StatusCause {
    /// One word.
    pub reason: String,
    /// What is wrong, and the fix.
    pub message: String,
    /// The path of a field, or the key of a label or annotation.
    pub field: String,
}

impl Verdict {
    /// One cause for each refusal, or for each of its problems. `kind` is that of the object under
    /// review.
    pub fn list_causes(&self, kind: &str) -> Vec<StatusCause> {
        let mut causes = Vec::new();
        for refusal in &self.refusals {
            let cause = |field: &str, message| StatusCause {
                reason: refusal.reason().into(),
                message,
                field: field.into(),
            };
            match refusal {
                Refusal::Invalid { problems, .. } => {
                    causes.extend(
                        problems
                            .shown()
                            .map(|problem| cause(&problem.field, problem.message.clone())),
                    );
                }
                _ => causes.push(cause(refusal.field(kind), refusal.to_string())),
            }
        }
        causes
    }
}

impl Refusal {
    fn reason(&self) -> &'static str {
        match self {
            Self::Invalid { .. } | Self::Unworkable(_) => "FieldValueInvalid",
            Self::Denied { .. }
            | Self::BindDenied { .. }
            | Self::NameReserved { .. }
            | Self::NeitherSide { .. } => "Denied",
            Self::LenderSuspended { .. } => "Suspended",
            Self::Protected { .. } => "Protected",
            Self::Short(_) | Self::OnlyOverridden(_) => "BudgetShort",
            Self::Full { .. } | Self::TooManyLoans(..) => "AccountFull",
            Self::OverMax(_) | Self::LentOverMax { .. } => "OverMax",
            Self::InUse { .. } => "InUse",
            Self::WouldStrand { .. } => "WouldBreak",
            Self::OverrideExpired { .. } => "OverrideExpired",
            Self::ApiRejected(_) => "InternalError",
            Self::NowhereToMove { .. } => "TenantMissing",
            Self::TenantInvalid { .. } => "TenantInvalid",
            Self::Unfunded { cause, .. } => cause.reason(),
            Self::BelowAllocated { .. } => "BelowAllocated",
            Self::WouldCutOff { .. } | Self::WouldCutOffChildren { .. } => "WouldCutOff",
            Self::HasEnvironments { .. }
            | Self::HasChildren { .. }
            | Self::HasTenants { .. }
            | Self::HasLoans { .. } => "NotEmpty",
            Self::Gated { state, .. } => state.reason(),
            Self::InsufficientQuota(_) => "QuotaShort",
            Self::Undecided(_) => "Undecided",
        }
    }

    fn field(&self, kind: &str) -> &'static str {
        match self {
            Self::Short(_) | Self::LentOverMax { .. } if kind == "Loan" => "spec.amounts",
            _ if kind == "Loan" => "spec.lender",
            Self::Denied {
                account: AccountId::Pool(_),
                ..
            } => "spec.suspend",
            Self::OverrideExpired { .. }
            | Self::Denied {
                verb: "override", ..
            } => annotation::OVERRIDE,
            Self::Denied { .. } | Self::NowhereToMove { .. } | Self::Unfunded { .. }
                if kind == "Tenant" =>
            {
                "spec.parentName"
            }
            Self::Denied { .. }
            | Self::BindDenied { .. }
            | Self::Protected { .. }
            | Self::NowhereToMove { .. }
            | Self::TenantInvalid { .. } => label::TENANT,
            Self::HasEnvironments { .. }
            | Self::HasChildren { .. }
            | Self::HasTenants { .. }
            | Self::NameReserved { .. }
            | Self::HasLoans { .. } => "metadata.name",
            Self::WouldStrand { stranded, .. } if !stranded.rejected.is_empty() => {
                annotation::LIMIT_RANGE
            }
            _ if kind == "Namespace" => annotation::QUOTA,
            _ if kind == "Tenant" => "spec.budget",
            _ => "spec",
        }
    }
}
