//! Warnings about namespaces, tenants and pools, and their wording.

use std::fmt;

use jiff::Timestamp;
use smol_str::SmolStr;

use super::text::{format_names, format_suggestion};
use crate::{
    admission::{BudgetCut, EnvironmentState, Refusal},
    api::annotation,
    kubernetes::{ResourceList, ResourceName},
    ledger::{AccountId, ChildId, Shortage},
};

/// Something that is admitted, and that the user should know of.
#[derive(Debug)]
#[expect(missing_docs, reason = "each variant's wording shows its fields")]
pub enum Warning {
    /// The namespace's Tenant does not exist.
    NoTenant {
        tenant: SmolStr,
        nearest: Option<SmolStr>,
    },
    /// The namespace has the label `allot.dev/owners-withheld`.
    OwnersWithheld,
    /// A tenant above the Tenant does not exist.
    NoParent {
        parent: SmolStr,
        nearest: Option<SmolStr>,
    },
    /// A Loan's lender does not exist.
    NoLender {
        lender: AccountId,
        nearest: Option<SmolStr>,
    },
    /// A Loan's lender does not budget this side of a pair.
    NotLent(AccountId, ResourceName),
    /// A new Loan has this `spec.end`, which is in the past.
    LoanEndInPast(Timestamp),
    /// A Loan that has ended keeps its stored `spec.end`.
    LoanStaysEnded {
        stored: Timestamp,
        requested: Timestamp,
    },
    /// The environment is suspended, by this tenant.
    Suspended(SmolStr),
    /// The Tenant has owners, and Allotment may not bind roles.
    NoSelfService,
    /// The Tenant's pool does not exist.
    NoPool {
        pool: SmolStr,
        nearest: Option<SmolStr>,
    },
    /// The Tenant's pool is invalid.
    PoolInvalid { pool: SmolStr },
    /// Growth does not fit, and is charged all the same.
    Tolerated(Shortage),
    /// Growth would have been refused so, and waits instead.
    Waits(ChildId, Refusal),
    /// A budget is lowered below what is allocated, and falls as the claims do.
    CutWaits(Vec<BudgetCut>),
    /// The request would have been refused so, but for an override.
    Overridden(Refusal),
    /// A quota is lowered below its usage.
    BelowUsage {
        granted: ResourceList,
        used: ResourceList,
    },
    /// A grant is lowered below its usage, for which loans make up.
    RunsOnLoans {
        granted: ResourceList,
        used: ResourceList,
    },
    /// An elastic quota would have to pass its ceiling in these keys.
    AtCeiling {
        needs: ResourceList,
        max: ResourceList,
    },
    /// An elastic quota's tenant has too little of these keys. The numbers are for those who may
    /// use the tenant.
    NoExtra {
        tenant: SmolStr,
        keys: Vec<ResourceName>,
        shortage: Option<Shortage>,
        /// The account above it that has too little to lend, if it may borrow.
        lender: Option<AccountId>,
    },
    /// Something else keeps an elastic quota from being raised, and says this.
    RaiseBlocked(String),
    /// An elastic quota would have to grow, and the request is a dry run.
    DryRun,
    /// The namespace has this LimitRange besides Allotment's.
    SecondLimitRange(SmolStr),
    /// New terms give these environments no grant, the first for this reason.
    NoGrant {
        environments: Vec<SmolStr>,
        why: String,
    },
    /// New terms are held back from these environments, the first for this reason.
    HeldBack {
        environments: Vec<SmolStr>,
        why: String,
        forced: bool,
    },
    /// The namespace joins a tenant that does not exist.
    Unlimited,
    /// The namespace joins, and its grant is not funded.
    Capped,
    /// A pool restricts a key that these tenants' environments may use now.
    Restricts {
        key: ResourceName,
        tenants: Vec<SmolStr>,
    },
    /// A pool takes nodes that this other one needs.
    TakesNodes { pool: SmolStr, taken: u32, had: u32 },
}

impl fmt::Display for Warning {
    #[expect(clippy::too_many_lines, reason = "it has one arm for each variant")]
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sentence = |refusal: &Refusal| refusal.to_string().trim_end_matches('.').to_owned();
        match self {
            Self::NoTenant { tenant, nearest } => write!(
                f,
                "tenant \"{tenant}\" does not exist{}: this namespace gets no grant until it does",
                format_suggestion(nearest.as_ref())
            ),
            Self::OwnersWithheld => f.write_str(
                "you may not bind the owners' roles in this namespace, so no owner gets them until \
                 a user who may removes the label allot.dev/owners-withheld",
            ),
            Self::NoParent { parent, nearest } => write!(
                f,
                "tenant \"{parent}\" does not exist{}: this tenant gives out nothing until it does",
                format_suggestion(nearest.as_ref())
            ),
            Self::NoLender { lender, nearest } => write!(
                f,
                "{lender} does not exist{}: this loan waits until it does",
                format_suggestion(nearest.as_ref())
            ),
            Self::NotLent(lender, key) => {
                write!(f, "{key} is not raised, since {lender} does not budget it")
            }
            Self::Suspended(by) => {
                f.write_str(&EnvironmentState::Suspended(by.clone()).format_public_message(by))
            }
            Self::NoSelfService => f.write_str(
                "spec.owners gives nobody any right, since Allotment is installed without the \
                 chart value selfService=true",
            ),
            Self::NoPool { pool, nearest } => write!(
                f,
                "pool \"{pool}\" does not exist{}: nothing limits this tenant until it does",
                format_suggestion(nearest.as_ref())
            ),
            Self::PoolInvalid { pool } => {
                write!(
                    f,
                    "pool \"{pool}\" limits nothing until its spec is mended: see `kubectl \
                     describe capacitypool {pool}`"
                )
            }
            Self::LoanEndInPast(end) => write!(
                f,
                "spec.end: {end} is in the past, so the Loan is only a record, and lends nothing"
            ),
            Self::LoanStaysEnded { stored, requested } => write!(
                f,
                "the Loan ended at {stored}, and spec.end={requested} does not restart it: to lend \
                 again, give a future spec.end that it has not had, or run `allot loan extend`"
            ),
            Self::Tolerated(shortage) => {
                write!(
                    f,
                    "{shortage} Admitted and charged, since its shortagePolicy is Warn."
                )
            }
            Self::Waits(child, refusal) => {
                let what = match child {
                    ChildId::Environment(_) => "grant",
                    ChildId::Tenant(_) => "budget",
                    ChildId::Loan(_) => "loan",
                };
                match refusal {
                    Refusal::Undecided(delay) => {
                        write!(f, "{delay}. The {what} is funded once it fits.")
                    }
                    _ => write!(
                        f,
                        "{}. The {what} waits, and is funded once it fits.",
                        sentence(refusal)
                    ),
                }
            }
            Self::CutWaits(cuts) => {
                let cuts: Vec<_> = cuts.iter().map(ToString::to_string).collect();
                write!(
                    f,
                    "{}. The cut waits until the asks, child budgets and loans fit, and those \
                     cannot grow meanwhile.",
                    cuts.join("; ")
                )
            }
            Self::Overridden(refusal) => write!(f, "admitted by override: {refusal:#}"),
            Self::BelowUsage { granted, used } => write!(
                f,
                "the quota goes down to {}, and {} is in use: nothing is evicted, \
                 nothing new starts, and the tenant gets the difference back once it is no \
                 longer used",
                granted.readable_beside(used),
                used.readable_beside(granted)
            ),
            Self::RunsOnLoans { granted, used } => write!(
                f,
                "the grant goes down to {}, and {} is in use: only loans make up for that, and once \
                 they end, pods above the grant cannot be created again",
                granted.readable_beside(used),
                used.readable_beside(granted)
            ),
            Self::AtCeiling { needs, max } => write!(
                f,
                "the quota cannot grow to {}, since this environment's max is {}: free \
                 some here, or have the max in the Tenant raised",
                needs.readable_beside(max),
                max.readable_beside(needs)
            ),
            Self::NoExtra {
                shortage: Some(shortage),
                lender: Some(lender),
                ..
            } => write!(
                f,
                "the quota cannot grow, since {shortage} It may borrow, but {lender} has too little \
                 to lend."
            ),
            Self::NoExtra {
                shortage: Some(shortage),
                ..
            } => write!(
                f,
                "the quota cannot grow, since {shortage} Free some in another environment, or have \
                 the budget raised."
            ),
            Self::NoExtra { tenant, keys, .. } => {
                let keys: Vec<_> = keys.iter().map(ResourceName::as_str).collect();
                write!(
                    f,
                    "the quota cannot grow, since tenant \"{tenant}\" has too little left of {}; \
                     for details, see `kubectl describe tenant {tenant}`",
                    keys.join(", ")
                )
            }
            Self::RaiseBlocked(why) => write!(f, "the quota cannot grow, since {why}"),
            Self::DryRun => f.write_str(
                "this environment's quota grows as it is needed, but not for a dry run: Kubernetes \
                 may refuse this where the real request would pass",
            ),
            Self::SecondLimitRange(name) => write!(
                f,
                "the namespace also has LimitRange \"{name}\": both apply, and whose defaults a \
                 pod gets varies. Delete it, or set the annotation {} to `none`",
                annotation::LIMIT_RANGE
            ),
            Self::NoGrant { environments, why } => {
                write!(
                    f,
                    "these terms give no grant to {}, whose quota stays as it is: {why}",
                    format_names(environments)
                )
            }
            Self::HeldBack {
                environments,
                why,
                forced: false,
            } => write!(
                f,
                "these terms would strand what runs in {}, which will keep the present grant \
                 and wait: {why}",
                format_names(environments)
            ),
            Self::HeldBack {
                environments,
                why,
                forced: true,
            } => {
                write!(
                    f,
                    "the override forces these terms, which strand what runs in {}: {why}",
                    format_names(environments)
                )
            }
            Self::Capped => f.write_str(
                "until its grant is funded this namespace is held to what it uses now, \
                         and one more pod",
            ),
            Self::Unlimited => f.write_str(
                "until then this namespace has no quota, and nothing limits its pods or \
                         holds them back",
            ),
            Self::Restricts { key, tenants } => write!(
                f,
                "spec.restricted: {key} becomes 0 for tenants that have environments and do not \
                 budget it ({}): what exists stays, and they get no more until their budgets \
                 name it",
                format_names(tenants)
            ),
            Self::TakesNodes { pool, taken, had } => write!(
                f,
                "spec.nodeSelector: it takes {taken} of the {had} nodes of pool \"{pool}\", \
                 which has tenants that need them. A node belongs to one pool, and no selector \
                 means every node"
            ),
        }
    }
}
