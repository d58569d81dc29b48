//! Each reason to refuse, as a value with its numbers, and its wording.

use std::fmt;

use jiff::Timestamp;
use smol_str::SmolStr;

use super::{
    RetryReason,
    text::{describe_full_ledger, format_names, format_suggestion},
};
use crate::{
    admission::{EnvironmentState, inventory::Stranded},
    api::{State, annotation, label},
    grant::OverMax,
    input::{Problems, quoted},
    kubernetes::{ResourceList, ResourceName},
    ledger::{AccountId, Full, FundingFailure, Holders, Shortage},
    quantity::Quantity,
};

/// Starts a 403 that the same request may later pass. Job runners retry only on Kubernetes' own
/// words: Tekton and Argo Workflows match `exceeded quota`, and Jenkins `is forbidden: exceeded quota`.
pub const RETRYABLE_PREFIX: &str = "the request is forbidden: exceeded quota: ";

/// One reason to refuse a request.
#[derive(Debug)]
#[expect(missing_docs, reason = "each variant's wording shows its fields")]
pub enum Refusal {
    /// The object's content is wrong.
    Invalid {
        kind: &'static str,
        name: SmolStr,
        problems: Problems,
    },
    /// The user lacks an RBAC verb on a Tenant or a CapacityPool.
    Denied {
        user: String,
        verb: &'static str,
        account: AccountId,
    },
    /// The user may not bind the owners' roles in a namespace that would join a tenant with owners.
    BindDenied {
        user: String,
        namespace: SmolStr,
        tenant: SmolStr,
        roles: Vec<SmolStr>,
    },
    /// A new namespace or child would have the name prefix of a tenant that the user may not use.
    NameReserved { name: SmolStr, tenant: SmolStr },
    /// The user may use neither side of a loan.
    NeitherSide { user: String, sides: Vec<AccountId> },
    /// With its loans, an environment's quota would exceed a `max`.
    LentOverMax {
        namespace: SmolStr,
        total: ResourceList,
        lent: ResourceList,
        max: ResourceList,
    },
    /// This lender or environment has as many loans as one can.
    TooManyLoans(String, usize),
    /// The lender is suspended, and the environment is not its own.
    LenderSuspended { lender: AccountId, by: SmolStr },
    /// An account that lends would be deleted.
    HasLoans {
        account: AccountId,
        loans: Vec<SmolStr>,
    },
    /// The namespace is Kubernetes' or Allotment's own.
    Protected { namespace: SmolStr },
    /// Growth does not fit.
    Short(Shortage),
    /// Growth would fit only within what was charged past the grant, as after an override.
    OnlyOverridden(Shortage),
    /// The account's ledger has reached a size limit.
    Full { account: AccountId, full: Full },
    /// The grant exceeds a `max`.
    OverMax(Vec<OverMax>),
    /// The namespace would join with more in use than its grant.
    InUse {
        namespace: SmolStr,
        used: ResourceList,
        granted: ResourceList,
    },
    /// The namespace's new grant would keep what runs there from being created again.
    WouldStrand {
        namespace: SmolStr,
        stranded: Stranded,
    },
    /// The Tenant's override would have allowed this, had it not expired.
    OverrideExpired { at: Timestamp },
    /// Allotment cannot decide, and trying again will not help.
    ApiRejected(String),
    /// A running environment, or a Tenant, would move to a tenant that does not exist.
    NowhereToMove {
        tenant: SmolStr,
        nearest: Option<SmolStr>,
    },
    /// The tenant's spec is invalid.
    TenantInvalid { tenant: SmolStr, problems: Problems },
    /// The tenant's supplier does not fund it.
    Unfunded {
        tenant: SmolStr,
        cause: FundingFailure,
    },
    /// A newly budgeted key would be 0 for these tenants below, which may use it now.
    WouldCutOffChildren {
        name: ResourceName,
        children: Vec<SmolStr>,
    },
    /// A Tenant that has tenants below it would be deleted.
    HasChildren {
        tenant: SmolStr,
        children: Vec<SmolStr>,
    },
    /// A budget would be below what is allocated.
    BelowAllocated {
        tenant: SmolStr,
        cuts: Vec<BudgetCut>,
    },
    /// A newly budgeted key would be 0 for running environments that may use it now.
    WouldCutOff {
        name: ResourceName,
        environments: Vec<SmolStr>,
    },
    /// A Tenant that has environments would be deleted.
    HasEnvironments {
        tenant: SmolStr,
        environments: Vec<SmolStr>,
    },
    /// A pool that has tenants would be deleted.
    HasTenants {
        pool: SmolStr,
        tenants: Vec<SmolStr>,
    },
    /// The environment has no quota, and none is on the way.
    Gated {
        namespace: SmolStr,
        tenant: SmolStr,
        state: EnvironmentState,
    },
    /// The [`invalid`](crate::admission::Findings::invalid) of something inside an environment.
    Unworkable(String),
    /// The [`short`](crate::admission::Findings::short) of something inside an environment.
    InsufficientQuota(String),
    /// Nothing is decided, and the same request may pass shortly.
    Undecided(RetryReason),
}

/// One key of a budget that is below what is allocated.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BudgetCut {
    /// The resource.
    pub name: ResourceName,
    /// The new budget.
    pub budget: Quantity,
    /// What environments have.
    pub allocated: Quantity,
    /// Who has most of it.
    pub holders: Holders,
}

impl fmt::Display for BudgetCut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, holders, .. } = self;
        let [budget, allocated] = name.readable_all([self.budget, self.allocated]);
        write!(
            f,
            "{name} would be {budget}, and {allocated} is allocated{holders}"
        )
    }
}

impl Refusal {
    pub(super) fn code(&self) -> u16 {
        match self {
            Self::Invalid { .. } | Self::Unworkable(_) => 422,
            Self::Undecided(_) => 429,
            Self::ApiRejected(_) => 500,
            _ => 403,
        }
    }
}

/// The alternate form leaves out how to override the refusal.
impl fmt::Display for Refusal {
    #[expect(clippy::too_many_lines, reason = "it has one arm for each variant")]
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let glass = format_args!(
            "annotate the Tenant with {}=REASON, which needs the verb `override`",
            annotation::OVERRIDE
        );
        match self {
            Self::Invalid {
                kind,
                name,
                problems,
            } => write!(f, "{kind} {} is invalid: {problems}", quoted(name)),
            Self::Denied {
                user,
                verb,
                account,
            } => write!(
                f,
                "user {} may not {verb} {} {2}: that needs a ClusterRole with the verb `{verb}` on \
                 {3}.allot.dev named {2}",
                quoted(user),
                account.kind(),
                quoted(account.name()),
                account.plural()
            ),
            Self::BindDenied {
                user,
                namespace,
                tenant,
                roles,
            } => write!(
                f,
                "user {} may not bring namespace \"{namespace}\" into tenant \"{tenant}\", whose \
                 owners would get roles in it: that needs the right to bind these ClusterRoles \
                 there: {}",
                quoted(user),
                format_names(roles)
            ),
            Self::NameReserved { name, tenant } => write!(
                f,
                "the name {} is reserved for tenant \"{tenant}\": choose one that does not start \
                 with \"{tenant}\"",
                quoted(name)
            ),
            Self::NeitherSide { user, sides } => {
                let sides: Vec<_> = sides.iter().map(ToString::to_string).collect();
                write!(
                    f,
                    "user {} may not lower, end or delete this loan: that needs the verb `use` on {}",
                    quoted(user),
                    sides.join(" or ")
                )
            }
            Self::LentOverMax {
                namespace,
                total,
                lent,
                max,
            } => {
                let (total, lent, max) = (
                    total.readable_beside(max),
                    lent.readable(),
                    max.readable_beside(total),
                );
                write!(
                    f,
                    "namespace \"{namespace}\" would have {total} with loans of {lent}, and its max is {max}"
                )?;
                write_remedy(
                    f,
                    format_args!(
                        ": lend or ask for less, or have the max raised. A loan may pass it only if its user has the verb `override`"
                    ),
                )
            }
            Self::TooManyLoans(whose, most) => write!(
                f,
                "{whose} has {most} loans that have not ended, the most that one can: end some, or \
                 raise one in place of adding another"
            ),
            Self::LenderSuspended { lender, by } => write!(
                f,
                "{lender} lends to no other tenant while it is suspended: `allot resume {by}` lifts \
                 that"
            ),
            Self::HasLoans { account, loans } => {
                write!(f, "{account} still has loans ({})", format_names(loans))?;
                write_remedy(
                    f,
                    format_args!(": end them first, and let the pods that hold them go"),
                )
            }
            Self::Protected { namespace } => write!(
                f,
                "namespace \"{namespace}\" belongs to the control plane and cannot be an \
                 environment: leave out the label {}",
                label::TENANT
            ),
            Self::Short(shortage) => shortage.fmt(f),
            Self::OnlyOverridden(shortage) => {
                write!(
                    f,
                    "{shortage} What this namespace has past its grant, as by an override, does \
                     not count as granted."
                )
            }
            Self::Full { account, full } => f.write_str(&describe_full_ledger(account, *full)),
            Self::OverMax(over) => f.write_str(
                &over
                    .iter()
                    .map(ToString::to_string)
                    .collect::<Vec<_>>()
                    .join("; "),
            ),
            Self::InUse {
                namespace,
                used,
                granted,
            } => write!(
                f,
                "namespace \"{namespace}\" already uses {}, and would be granted only {}: ask for \
                 at least {} in the annotation {}, or run `allot adopt`",
                used.readable_beside(granted),
                granted.readable_beside(used),
                used.in_mebibytes(f64::ceil),
                annotation::QUOTA
            ),
            Self::WouldStrand {
                namespace,
                stranded,
            } => write!(
                f,
                "the new grant of namespace \"{namespace}\" would strand what runs there: \
                 {stranded}. Change that first, or ask for values that fit it"
            ),
            Self::OverrideExpired { at } => write!(
                f,
                "the annotation {} expired at {at}, an hour after it was set: give it a new \
                 reason to use it again",
                annotation::OVERRIDE
            ),
            Self::ApiRejected(why) => write!(
                f,
                "Allotment cannot decide this, and trying again will not help: {why}"
            ),
            Self::NowhereToMove { tenant, nearest } => {
                write!(
                    f,
                    "tenant \"{tenant}\" does not exist{}, ",
                    format_suggestion(nearest.as_ref())
                )?;
                f.write_str("and an environment moves only to a tenant that can fund it at once, as does a child")
            }
            Self::TenantInvalid { tenant, problems } => {
                write!(
                    f,
                    "tenant \"{tenant}\" grants nothing until its spec is mended: {problems}"
                )
            }
            Self::Unfunded { tenant, cause } => {
                f.write_str(&EnvironmentState::Unfunded(*cause).format_public_message(tenant))
            }
            Self::WouldCutOffChildren { name, children } => write!(
                f,
                "budgeting {name} would set it to 0 in tenants below that may use it now ({}): \
                 add it to their budgets first; 0 will do",
                format_names(children)
            ),
            Self::HasChildren { tenant, children } => write!(
                f,
                "tenant \"{tenant}\" still has tenants below it ({}): change their \
                 spec.parentName, or delete them, first",
                format_names(children)
            ),
            Self::BelowAllocated { tenant, cuts } => {
                let cuts: Vec<_> = cuts.iter().map(ToString::to_string).collect();
                write!(
                    f,
                    "tenant \"{tenant}\" has allocated more than this budget: {}",
                    cuts.join("; ")
                )?;
                write_remedy(
                    f,
                    format_args!(". Shrink its environments first, or {glass}."),
                )
            }
            Self::WouldCutOff { name, environments } => write!(
                f,
                "budgeting {name} would set it to 0 in environments that may use it now ({}): \
                 give it a value in spec.defaults.quota, a profile or each ask; 0 will do",
                format_names(environments)
            ),
            Self::HasEnvironments {
                tenant,
                environments,
            } => {
                write!(
                    f,
                    "tenant \"{tenant}\" still has environments ({})",
                    format_names(environments)
                )?;
                write_remedy(
                    f,
                    format_args!(": delete, move or release them first, or {glass}"),
                )
            }
            Self::HasTenants { pool, tenants } => write!(
                f,
                "pool \"{pool}\" still has tenants ({}): change their spec.poolName, or delete \
                 them, first",
                format_names(tenants)
            ),
            Self::Gated {
                namespace,
                tenant,
                state,
            } => {
                if state.to_state() == State::Waiting {
                    f.write_str(RETRYABLE_PREFIX)?;
                }
                write!(
                    f,
                    "namespace \"{namespace}\" has no quota yet: {}",
                    state.format_public_message(tenant)
                )
            }
            Self::Unworkable(message) | Self::InsufficientQuota(message) => f.write_str(message),
            Self::Undecided(delay) => write!(f, "not decided yet: {delay}; try again"),
        }
    }
}

fn write_remedy(f: &mut fmt::Formatter<'_>, remedy: fmt::Arguments<'_>) -> fmt::Result {
    if f.alternate() {
        Ok(())
    } else {
        f.write_fmt(remedy)
    }
}
