//! The verdict on a namespace that is created, joins, moves, leaves or asks.

mod request;
mod resolved_grant;

use std::sync::Arc;

use smol_str::SmolStr;

pub use self::{
    request::{NamespaceChange, NamespaceRequest, check_tenant_name},
    resolved_grant::ResolvedGrant,
};
use super::{
    AdmissionDecision, Refusal, ReservationMode, ReservationRequest, StoredAmounts, Verdict,
    Warning,
    inventory::{NamespaceContents, QuotaShortfall},
    loan, raises_resource,
};
use crate::{
    api::{MANAGED_NAME, ShortagePolicy},
    environment::{Environment, Limits, cost},
    grant::{Grant, TenantTerms},
    kubernetes::{ResourceList, is_label_name},
    ledger::{Account, AccountId, Fit, Part},
};

/// What the judge must be told. [`NamespaceRequest::is_barred`], [`NamespaceRequest::needs_contents`] and
/// [`NamespaceRequest::needs_projection`] say which facts are worth gathering.
#[derive(Default)]
pub struct NamespaceFacts<'a> {
    /// Allotment's own namespace.
    pub home: &'a str,
    /// The RBAC verbs that the user lacks.
    pub denials: Vec<Refusal>,
    /// The tenant that the request names, if it exists.
    pub tenant: Option<&'a Account>,
    /// If it does not, the one that was most likely meant.
    pub nearest_tenant: Option<SmolStr>,
    /// What the ask comes to under that tenant. Many namespaces share an ask, so a caller may keep
    /// it.
    pub offer: Option<&'a ResolvedGrant>,
    /// What the namespace runs.
    pub contents: Option<&'a NamespaceContents>,
    /// The tenant once all has settled.
    pub projected: Option<&'a Account>,
    /// The namespace's LimitRanges.
    pub limit_ranges: Vec<Arc<Limits>>,
    /// The most that its loans will add to its quota at one time.
    pub lent: ResourceList,
}

/// Judges a namespace.
pub fn evaluate_namespace(
    request: NamespaceRequest<'_>,
    facts: NamespaceFacts<'_>,
) -> AdmissionDecision {
    let change = request.classify_change();
    if change == NamespaceChange::Nothing {
        return AdmissionDecision::default();
    }
    // Someone who may not use a tenant is told nothing else about it.
    let mut bars = request.list_unconditional_refusals(facts.home);
    if !(bars.is_empty() && facts.denials.is_empty()) {
        bars.extend(facts.denials);
        return Verdict {
            refusals: bars,
            warnings: Vec::new(),
        }
        .into();
    }
    let mut judgement = match (request.tenant, facts.tenant) {
        (None, _) => AdmissionDecision::default(),
        (Some(tenant), None) => {
            evaluate_without_tenant(request, tenant, facts.nearest_tenant).into()
        }
        (Some(_), Some(tenant)) => evaluate_in_tenant(request, tenant, &facts),
    };
    if let (Some(left), Some(grant)) = (
        request.get_previous_tenant(),
        request.old.and_then(|old| old.namespace.grant.as_ref()),
    ) && is_label_name(left)
    {
        let account = AccountId::Tenant(left.clone());
        judgement.landed.push(StoredAmounts {
            account,
            child: request.child(),
            amounts: cost(&grant.quota),
        });
    }
    judgement
}

/// Tools apply namespaces before custom resources, so a new one is admitted, and waits.
fn evaluate_without_tenant(
    request: NamespaceRequest<'_>,
    tenant: &SmolStr,
    nearest: Option<SmolStr>,
) -> Verdict {
    let mut verdict = Verdict::default();
    if let Err(problems) = request.ask.problems().or(()) {
        verdict.refusals.push(request.invalid(problems));
    }
    if request.classify_change() == NamespaceChange::Moves {
        verdict.refusals.push(Refusal::NowhereToMove {
            tenant: tenant.clone(),
            nearest,
        });
        return verdict;
    }
    verdict.warn(&Warning::NoTenant {
        tenant: tenant.clone(),
        nearest,
    });
    if request.is_open() {
        verdict.warn(&Warning::Unlimited);
    }
    verdict
}

fn evaluate_in_tenant(
    request: NamespaceRequest<'_>,
    tenant: &Account,
    facts: &NamespaceFacts<'_>,
) -> AdmissionDecision {
    let (Some(terms), Some(offer)) = (tenant.tenant_terms(), facts.offer) else {
        let problems = tenant.spec.as_ref().err().cloned().unwrap_or_default();
        return Verdict::from(Refusal::TenantInvalid {
            tenant: tenant.name().clone(),
            problems,
        })
        .into();
    };
    let verdict = match &offer.grant {
        Ok(grant) => check_grant(request, terms, offer, grant, facts),
        Err(rejected) => request.invalid(rejected.problems.clone()).into(),
    };
    let mut judgement = AdmissionDecision::from(verdict);
    if let Some(amounts) = &offer.cost {
        check_budget(request, tenant, amounts.clone(), facts, &mut judgement);
        let brought =
            get_initial_usage(request, offer, facts).filter(|key, _| terms.budget.contains(key));
        if let Some(grant) = judgement.reserves.first()
            && !amounts.covers(&brought)
        {
            let extra = ReservationRequest {
                part: Part::Extra,
                amounts: amounts.max(&brought),
                ..grant.clone()
            };
            judgement.reserves.insert(0, extra);
        }
    }
    if let Some(granted) = request.granted()
        && judgement.reserves.is_empty()
    {
        judgement.landed.push(StoredAmounts {
            account: tenant.id.clone(),
            child: request.child(),
            amounts: cost(&granted.quota),
        });
    }
    judgement
}

/// What a namespace that comes to a tenant as an elastic one uses. The tenant needs room for that,
/// however small the grant.
fn get_initial_usage(
    request: NamespaceRequest<'_>,
    offer: &ResolvedGrant,
    facts: &NamespaceFacts<'_>,
) -> ResourceList {
    if let (Ok(grant), Some(contents)) = (&offer.grant, facts.contents)
        && let Some(elastic) = &grant.elastic
        && request.classify_change() != NamespaceChange::Asks
    {
        let owed = request
            .old
            .map(|old| old.handed_over().owed())
            .unwrap_or_default();
        return cost(&elastic.part_of(&contents.inventory.used().saturating_sub(&owed)));
    }
    ResourceList::default()
}

/// All that is to be said of a valid grant without the ledger.
fn check_grant(
    request: NamespaceRequest<'_>,
    terms: &TenantTerms,
    offer: &ResolvedGrant,
    grant: &Grant,
    facts: &NamespaceFacts<'_>,
) -> Verdict {
    let mut verdict = Verdict {
        refusals: Vec::new(),
        warnings: offer.warnings.clone(),
    };
    let granted = request.granted();

    // An environment that a lowered max has overtaken may still shrink towards it.
    let over: Vec<_> = offer
        .over_max
        .iter()
        .filter(|over| raises_resource(granted, grant, &over.name))
        .cloned()
        .collect();
    if !over.is_empty() {
        verdict.refusals.push(Refusal::OverMax(over));
    } else if !facts.lent.is_empty() {
        let max = terms
            .max_for(request.ask)
            .filter(|key, _| raises_resource(granted, grant, key));
        verdict.refusals.extend(loan::check_lent_against_max(
            request.name,
            &grant.quota,
            &facts.lent,
            &max,
        ));
    }
    if let (Some(old), Some(contents)) = (request.old, facts.contents) {
        check_contents(request, terms, old, grant, contents, &mut verdict);
    }
    let differs = |limits: &&Arc<Limits>| {
        limits.meta.name != MANAGED_NAME
            && limits
                .items
                .as_ref()
                .is_none_or(|own| own.defaults_differ_from(&grant.limit_range))
    };
    if let Some(other) = facts.limit_ranges.iter().find(differs)
        && !grant.limit_range.is_empty()
        && granted.is_none_or(|granted| granted.limit_range != grant.limit_range)
    {
        verdict.warn(&Warning::SecondLimitRange(other.meta.name.clone()));
    }
    verdict
}

/// Refuses a grant under which what runs could not be created again. To lower one's own fixed quota
/// is only warned of.
fn check_contents(
    request: NamespaceRequest<'_>,
    terms: &TenantTerms,
    old: &Environment,
    grant: &Grant,
    contents: &NamespaceContents,
    verdict: &mut Verdict,
) {
    let in_force = old.in_force();
    let mut stranded = contents.try_grant(old, grant, terms.resolve(request.ask).ok().as_ref());
    let short = std::mem::take(&mut stranded.short);

    if request.classify_change() == NamespaceChange::Asks && in_force.is_some() {
        // A change of the Tenant's that is held back would come in with any new ask. That is not
        // the owner's choice.
        let unasked = terms
            .resolve(&old.namespace.ask)
            .map(|resolved| resolved.grant)
            .unwrap_or_default();
        let stored = old.namespace.grant.clone().unwrap_or_default();
        // Nor is the loss of extra that is in use: no ask has ever named that amount.
        let reach = stored.reach();
        let growing = stored.elastic.as_ref().map(|it| it.part_of(&reach));
        let growing = growing.unwrap_or_default();
        let is_held_back = |lack: &QuotaShortfall| {
            let loses_extra = growing
                .get(&lack.key)
                .is_some_and(|max| grant.reach().amount(&lack.key) < max);
            loses_extra
                || (unasked.quota.get(&lack.key) == Some(lack.granted)
                    && stored.quota.get(&lack.key) != Some(lack.granted))
        };
        stranded.short = short.into_iter().filter(is_held_back).collect();
        // An owner may choose to rely on a loan, even one that is idle.
        let mut chosen = contents
            .include_missing_pods(old)
            .find_stranded_with_lent(&old.owed(), in_force.as_ref(), grant)
            .short;
        chosen.retain(|lack| !is_held_back(lack));
        if !chosen.is_empty() {
            verdict.warn(&Warning::BelowUsage {
                granted: QuotaShortfall::collect_granted(&chosen),
                used: QuotaShortfall::collect_required(&chosen),
            });
        } else if !old.owed().is_empty() {
            let alone = contents.find_stranded(in_force.as_ref(), grant).short;
            if !alone.is_empty() {
                verdict.warn(&Warning::RunsOnLoans {
                    granted: QuotaShortfall::collect_granted(&alone),
                    used: QuotaShortfall::collect_required(&alone),
                });
            }
        }
    } else {
        // A new tenant pays for all that is in use, whatever the old one granted.
        let short = contents
            .find_stranded_with_loans(&old.handed_over(), None, grant)
            .short;
        if !short.is_empty() {
            let (used, granted) = (
                QuotaShortfall::collect_required(&short),
                QuotaShortfall::collect_granted(&short),
            );
            verdict.refusals.push(Refusal::InUse {
                namespace: request.name.clone(),
                used,
                granted,
            });
        }
    }
    if !stranded.is_empty() {
        verdict.refusals.push(Refusal::WouldStrand {
            namespace: request.name.clone(),
            stranded,
        });
    }
}

/// Decides what to reserve, and how much the request depends on it.
fn check_budget(
    request: NamespaceRequest<'_>,
    tenant: &Account,
    amounts: ResourceList,
    facts: &NamespaceFacts<'_>,
    judgement: &mut AdmissionDecision,
) {
    let verdict = &mut judgement.verdict;
    let child = request.child();
    let stored = request.granted().map(|granted| cost(&granted.quota));
    let raises = stored
        .as_ref()
        .is_none_or(|stored| !stored.covers(&amounts));
    let is_covered = tenant.covers(&child, &amounts);

    if raises && let (Some(stored), Some(projected)) = (&stored, facts.projected) {
        match projected
            .with_claim(&child, stored)
            .check_fit(&child, &amounts)
        {
            Fit::Short(shortage) => {
                return verdict.refusals.push(Refusal::OnlyOverridden(shortage));
            }
            // Past the claim, the reservation tells of it.
            Fit::Tolerated(shortage) if is_covered => verdict.warn(&Warning::Tolerated(shortage)),
            _ => {}
        }
    }

    let may_wait = request.classify_change() != NamespaceChange::Moves
        && tenant
            .tenant_terms()
            .is_some_and(|terms| terms.shortage_policy == ShortagePolicy::Wait);
    let need = match (raises, verdict.is_refused()) {
        (false, false) if !is_covered => ReservationMode::Incidental,
        (true, false) if may_wait => ReservationMode::MayWait {
            joins: request.is_open(),
        },
        (true, false) if request.classify_change() == NamespaceChange::Moves => {
            ReservationMode::Immediate
        }
        (true, false) => ReservationMode::Required,
        (true, true) if !may_wait => ReservationMode::Informative,
        _ => return,
    };
    judgement.reserves.push(ReservationRequest {
        account: tenant.id.clone(),
        child,
        part: Part::Base,
        amounts,
        stored,
        need,
    });
}
