//! The verdict on a Tenant or a CapacityPool that is created, changed or deleted.
//!
//! A tenant needs a valid spec, a budget that covers what it has allocated, and room in its
//! suppliers. A pool may always shrink, so what an edit does to others is only a warning.

use std::sync::Arc;

use jiff::Timestamp;
use smol_str::SmolStr;

use super::{
    AdmissionDecision, BudgetCut, Refusal, ReservationMode, ReservationRequest, RetryReason,
    StoredAmounts, TenantRelatives, Verdict, Warning, inventory::Stranded, recompute_grant,
};
use crate::{
    api::ShortagePolicy,
    environment::Namespace,
    grant::TenantTerms,
    ledger::{
        Account, AccountId, Devices, Fit, Limit, Node, Part, PoolTerms, ValidatedSpec,
        add_implied_requests,
    },
};

/// The state of the override annotation in a request on a Tenant.
#[derive(Debug, Default)]
pub enum TenantOverride {
    /// It has no override.
    #[default]
    Absent,
    /// Its override is active.
    Active,
    /// Its override expired at this time.
    Expired(Timestamp),
    /// Its user lacks the verb.
    Denied(Refusal),
}

/// What the judge must be told of an account that exists already, and of a pool's surroundings.
#[derive(Default)]
pub struct AccountFacts<'a> {
    /// The account as it is stored.
    pub old: Option<&'a Account>,
    /// The tenants above and below it.
    pub family: TenantRelatives,
    /// The RBAC verbs that the user lacks.
    pub denials: Vec<Refusal>,
    /// Whether Allotment is known to keep no roles for owners.
    pub ignores_owners: bool,
    /// The state of the request's override.
    pub glass: TenantOverride,
    /// What [`super::budget`] has against a tenant's new budget.
    pub budget_refusals: Vec<Refusal>,
    /// The cuts that it lets wait.
    pub pending_cuts: Vec<BudgetCut>,
    /// A tenant's environments.
    pub environments: Vec<Arc<Namespace>>,
    /// Those in which its new terms are known to strand what runs.
    pub stranded: Vec<(SmolStr, Stranded)>,
    /// Every pool.
    pub pools: Vec<Arc<Account>>,
    /// The tenants of a pool that have environments.
    pub active_tenants: Vec<Arc<Account>>,
    /// Every node.
    pub nodes: Vec<Arc<Node>>,
}

/// Judges an account as a request would leave it. It has no status of its own.
pub fn evaluate_account(new: &Account, facts: AccountFacts<'_>) -> AdmissionDecision {
    match &new.spec {
        Ok(ValidatedSpec::Tenant(terms)) => evaluate_tenant(new, terms, facts),
        Ok(ValidatedSpec::Pool(terms)) => evaluate_pool(new, terms, &facts).into(),
        Err(problems) => Verdict::from(Refusal::Invalid {
            kind: new.id.kind(),
            name: new.name().clone(),
            problems: problems.clone(),
        })
        .into(),
    }
}

/// What draws on an account that is to be deleted.
#[derive(Default)]
pub struct AccountDependents {
    /// The tenants that name it, or that it still pays for.
    pub tenants: Vec<Arc<Account>>,
    /// Its environments.
    pub namespaces: Vec<Arc<Namespace>>,
    /// Its loans that have not ended, or that pods still hold.
    pub loans: Vec<SmolStr>,
    /// Whether it pays for the quota of a namespace that has moved to another tenant.
    pub has_movers: bool,
}

/// Judges the deletion of an account.
pub fn evaluate_deletion(
    account: &Account,
    dependants: AccountDependents,
    glass: TenantOverride,
) -> Verdict {
    let AccountDependents {
        tenants,
        namespaces,
        loans,
        has_movers,
    } = dependants;
    let name = account.name().clone();
    let names = |tenant: &Arc<Account>| tenant.name().clone();
    let mut refusals = Vec::new();
    if !loans.is_empty() {
        refusals.push(Refusal::HasLoans {
            account: account.id.clone(),
            loans,
        });
    }
    if matches!(account.id, AccountId::Pool(_)) && !tenants.is_empty() {
        let tenants = tenants.iter().map(names).collect();
        refusals.push(Refusal::HasTenants {
            pool: name,
            tenants,
        });
        return Verdict {
            refusals,
            warnings: Vec::new(),
        };
    }
    let children = tenants.iter().filter(|it| it.parent() == Some(&name));
    let children: Vec<_> = children.map(names).collect();
    if !children.is_empty() {
        refusals.push(Refusal::HasChildren {
            tenant: name.clone(),
            children,
        });
    }
    // A parent would give a child's budget to another while pods still run on it.
    let is_child = account.parent().is_some() || account.is_leaving_parent();
    let counted = namespaces.iter().filter(|it| is_child || !it.deleting);
    let environments: Vec<_> = counted.map(|it| it.name().clone()).collect();
    if !environments.is_empty() {
        refusals.push(Refusal::HasEnvironments {
            tenant: name,
            environments,
        });
    }
    let lends = account.ledger().is_some_and(|it| !it.lent().is_empty());
    let still_pays =
        !tenants.is_empty() || lends || has_movers || (is_child && !account.allocated().is_empty());
    if refusals.is_empty() && still_pays && !matches!(glass, TenantOverride::Active) {
        refusals.push(Refusal::Undecided(RetryReason::Emptying(
            account.id.clone(),
        )));
    }
    let mut verdict = Verdict::default();
    glass.apply_to_verdict(refusals, &mut verdict);
    verdict
}

fn evaluate_tenant(
    new: &Account,
    terms: &TenantTerms,
    facts: AccountFacts<'_>,
) -> AdmissionDecision {
    // Someone who may not use the parent is told nothing else about it.
    if !facts.denials.is_empty() {
        return Verdict {
            refusals: facts.denials,
            warnings: Vec::new(),
        }
        .into();
    }
    let mut verdict = Verdict {
        refusals: Vec::new(),
        warnings: terms.warnings(),
    };
    if new.parent().is_some() && new.parent() != facts.old.and_then(Account::parent) {
        facts.family.check_parent(new, &mut verdict);
        if verdict.is_refused() {
            return verdict.into();
        }
    }
    if facts.ignores_owners && !terms.owners.is_empty() {
        verdict.warn(&Warning::NoSelfService);
    }
    let forced = matches!(facts.glass, TenantOverride::Active);
    facts
        .glass
        .apply_to_verdict(facts.budget_refusals, &mut verdict);

    if !facts.pending_cuts.is_empty() {
        verdict.warn(&Warning::CutWaits(facts.pending_cuts));
    }

    if let Some((_, first)) = facts.stranded.first() {
        let environments = facts
            .stranded
            .iter()
            .map(|(name, _)| name.clone())
            .collect();
        verdict.warn(&Warning::HeldBack {
            environments,
            why: first.to_string(),
            forced,
        });
    }
    let living = facts
        .environments
        .iter()
        .filter(|namespace| !namespace.deleting);
    let failed: Vec<_> = living
        .filter_map(|it| Some((it.name().clone(), recompute_grant(terms, it).fault?)))
        .collect();
    if let Some((_, first)) = failed.first() {
        let environments = failed.iter().map(|(name, _)| name.clone()).collect();
        verdict.warn(&Warning::NoGrant {
            environments,
            why: first.format_message(new.name()),
        });
    }

    let mut judgement = AdmissionDecision::from(verdict);
    reserve_in_suppliers(new, facts.old, &facts.family, &mut judgement);
    judgement
}

/// Reserves the budget in each supplier in which it grows.
fn reserve_in_suppliers(
    new: &Account,
    old: Option<&Account>,
    family: &TenantRelatives,
    judgement: &mut AdmissionDecision,
) {
    let Some(child) = new.id.as_child() else {
        return;
    };
    let parent = family.lineage.ancestors.first();
    let policy = parent.and_then(|it| Some(it.tenant_spec()?.shortage_policy));
    // One that has never been funded has nothing that runs, and may correct its parent's name.
    let moves = old.is_some_and(|old| old.parent() != new.parent() && old.has_sources());
    let need = if judgement.verdict.is_refused() {
        ReservationMode::Informative
    } else if moves {
        ReservationMode::Immediate
    } else if policy == Some(ShortagePolicy::Wait) {
        ReservationMode::MayWait { joins: false }
    } else {
        ReservationMode::Required
    };
    let before = old.map(Account::desired_sources).unwrap_or_default();
    let edited = old.map(|old| old.with_spec(new.spec.clone()));

    for source in new.desired_sources() {
        let stored = before
            .iter()
            .find(|old| old.account == source.account)
            .map(|old| add_implied_requests(&old.amounts));
        if stored
            .as_ref()
            .is_some_and(|stored| stored.covers(&add_implied_requests(&source.amounts)))
        {
            continue;
        }
        // A new supplier must have room for what is allocated already.
        let tenant = edited.as_ref().unwrap_or(new);
        let amounts = tenant
            .as_child_of(&source.account)
            .desired
            .unwrap_or_default();
        // A parent that only warns would take a subtree that does not fit.
        if let (Some(parent), true) = (parent, moves)
            && let Fit::Tolerated(shortage) = parent.check_fit(&child, &amounts)
        {
            return judgement.verdict.refusals.push(Refusal::Short(shortage));
        }
        judgement.reserves.push(ReservationRequest {
            account: source.account,
            child: child.clone(),
            part: Part::Base,
            amounts,
            stored,
            need,
        });
    }
    for source in before {
        if judgement
            .reserves
            .iter()
            .all(|reserve| reserve.account != source.account)
        {
            judgement.landed.push(StoredAmounts {
                account: source.account,
                child: child.clone(),
                amounts: add_implied_requests(&source.amounts),
            });
        }
    }
}

fn evaluate_pool(new: &Account, terms: &PoolTerms, facts: &AccountFacts<'_>) -> Verdict {
    let mut verdict = Verdict {
        refusals: Vec::new(),
        warnings: terms.warnings(),
    };
    for key in &terms.restricted {
        let loses =
            |tenant: &&Arc<Account>| tenant.tenant_terms().is_some_and(|terms| !terms.draws(key));
        let tenants: Vec<_> = facts
            .active_tenants
            .iter()
            .filter(loses)
            .map(|tenant| tenant.name().clone())
            .collect();
        if !tenants.is_empty() {
            verdict.warn(&Warning::Restricts {
                key: key.clone(),
                tenants,
            });
        }
    }
    for other in facts
        .pools
        .iter()
        .filter(|other| other.id != new.id && !other.allocated().is_empty())
    {
        if let Some(warning) = warn_of_lost_nodes(new, other, facts) {
            verdict.warn(&warning);
        }
    }
    verdict
}

/// The warning, if `other` would lose nodes, and so be left with none or with less than its tenants
/// have.
fn warn_of_lost_nodes(new: &Account, other: &Account, facts: &AccountFacts<'_>) -> Option<Warning> {
    let pools = || facts.pools.iter().map(Arc::as_ref);
    let nodes = || facts.nodes.iter().map(Arc::as_ref);
    let devices = Devices::default();
    let (before, nodes_before) = other.compute_capacity(pools(), nodes(), &devices)?;
    let (after, nodes_after) = other.compute_capacity(
        pools().filter(|pool| pool.id != new.id).chain([new]),
        nodes(),
        &devices,
    )?;

    let was_left = Limit::Capacity(before.amounts).left(&other.allocated());
    let is_left = Limit::Capacity(after.amounts).left(&other.allocated());
    let falls_short = is_left
        .iter()
        .any(|(key, left)| left.is_negative() && left < was_left.amount(key));
    let taken = nodes_before.counted.saturating_sub(nodes_after.counted);
    if taken == 0 || !(falls_short || nodes_after.counted == 0) {
        return None;
    }
    Some(Warning::TakesNodes {
        pool: other.name().clone(),
        taken,
        had: nodes_before.counted,
    })
}

impl TenantOverride {
    /// Adds the refusals to the verdict, as warnings where an override lifts them.
    fn apply_to_verdict(self, refusals: Vec<Refusal>, verdict: &mut Verdict) {
        let is_liftable = |it: &Refusal| {
            matches!(
                it,
                Refusal::BelowAllocated { .. }
                    | Refusal::HasEnvironments { .. }
                    | Refusal::HasLoans { .. }
            )
        };
        let (liftable, firm): (Vec<_>, Vec<_>) = refusals.into_iter().partition(is_liftable);
        match self {
            _ if liftable.is_empty() => {}
            Self::Absent => verdict.refusals.extend(liftable),
            Self::Expired(at) => verdict.refusals.extend(
                liftable
                    .into_iter()
                    .chain([Refusal::OverrideExpired { at }]),
            ),
            Self::Denied(denial) => verdict
                .refusals
                .extend(liftable.into_iter().chain([denial])),
            Self::Active => liftable
                .into_iter()
                .for_each(|refusal| verdict.warn(&Warning::Overridden(refusal))),
        }
        verdict.refusals.extend(firm);
    }
}
