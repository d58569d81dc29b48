//! A budget that is lowered, or that names a new key, must cover what its children have.

use std::sync::Arc;

use super::{BudgetCut, Projection, Refusal, RetryReason, recompute_grant};
use crate::{
    api::ShortagePolicy,
    environment::{Namespace, cost},
    grant::{Layer, TenantTerms},
    kubernetes::{ResourceList, ResourceName},
    ledger::{Account, Child, ChildId, Full, Ledger, Stamp},
};

/// How a new budget is tighter than a tenant's present one.
pub struct BudgetTightening<'a> {
    tenant: &'a Account,
    /// The new terms, with the keys that its supply restricts.
    terms: TenantTerms,
    /// The keys of the budget that fall. Grants must fit these.
    lowered: ResourceList,
    /// The keys of which it may hold less in all, borrowing included.
    capped: ResourceList,
    added: ResourceList,
}

/// What must be read afresh to judge a [`BudgetTightening`].
#[derive(Default)]
pub struct BudgetFacts {
    /// The tenant once all has settled, if it [cuts into its claims](BudgetTightening::cuts_claims).
    pub projection: Option<Projection>,
    /// Its children, if it [adds keys](BudgetTightening::adds_keys).
    pub children: Vec<(ChildId, Child)>,
    /// Its namespaces, likewise.
    pub namespaces: Vec<Arc<Namespace>>,
    /// The tenants below it, likewise.
    pub tenants: Vec<Arc<Account>>,
}

/// What stands against a new budget.
#[derive(Debug, Default)]
pub struct BudgetCheckResult {
    /// For good.
    pub refusals: Vec<Refusal>,
    /// Until the controller has caught up.
    pub delay: Option<RetryReason>,
    /// The cuts that are admitted under `shortagePolicy: Wait`, and wait for the claims to fall.
    pub pending_cuts: Vec<BudgetCut>,
}

impl<'a> BudgetTightening<'a> {
    /// `None` if the budget in `spec` is no tighter.
    pub fn compare(tenant: &'a Account, spec: &TenantTerms) -> Option<Self> {
        let terms = spec.with_restricted(tenant.restricted());
        // Only `Wait` keeps a pending cut pending. Any other policy makes that cut now.
        let stored = tenant.budget().cloned().unwrap_or_default();
        let present = match terms.shortage_policy {
            ShortagePolicy::Wait => stored.clone(),
            _ => tenant.get_budget_in_force().unwrap_or_default(),
        };
        let lowered = terms
            .budget
            .filter(|key, amount| present.get(key).is_some_and(|had| amount < had));
        let added = terms.budget.filter(|key, _| !present.contains(key));
        let most = tenant
            .tenant_terms()
            .map(TenantTerms::most)
            .unwrap_or_default()
            .max(&present.filter(|key, amount| amount > stored.amount(key)));
        let capped = terms
            .most()
            .filter(|key, amount| most.get(key).is_some_and(|had| amount < had));
        if lowered.is_empty() && capped.is_empty() && added.is_empty() {
            return None;
        }
        Some(Self {
            tenant,
            terms,
            lowered,
            capped,
            added,
        })
    }

    /// Whether nothing can be said until the tenant has been counted.
    pub fn must_wait(&self) -> bool {
        self.tenant.spec.is_ok() && self.tenant.ledger().is_none()
    }

    /// Whether it goes below the claims as they stand.
    pub fn cuts_claims(&self) -> bool {
        self.tenant
            .ledger()
            .is_some_and(|ledger| !self.find_cuts_in(ledger).is_empty())
    }

    /// How much must come back before the claims fit.
    pub fn compute_excess(&self) -> ResourceList {
        self.tenant
            .allocated()
            .filter(|key, _| self.capped.contains(key))
            .saturating_sub(&self.capped)
    }

    /// The lowered keys that are below a ledger's claims.
    fn find_cuts_in(&self, ledger: &Ledger) -> Vec<BudgetCut> {
        let mut found = find_cuts(ledger, ledger.allocated(), &self.capped);
        let rest = self
            .lowered
            .filter(|key, _| found.iter().all(|cut| cut.name != *key));
        found.extend(find_cuts(
            ledger,
            &ledger.allocated().minus(ledger.extra()),
            &rest,
        ));
        found
    }

    /// Whether it names keys that the ledger does not record.
    pub fn adds_keys(&self) -> bool {
        !self.added.is_empty()
    }

    /// Judges it.
    pub fn evaluate(&self, facts: &BudgetFacts) -> BudgetCheckResult {
        let account = self.tenant.id.clone();
        if self.must_wait() {
            return BudgetCheckResult {
                delay: Some(RetryReason::CatchingUp(account)),
                ..BudgetCheckResult::default()
            };
        }
        let (eventual, present) = self.count_added(facts);
        let mut below = find_cuts(&eventual, eventual.allocated(), &self.added);
        let mut held_for = Vec::new();
        if let Some(projection) = &facts.projection {
            below.extend(self.find_firm_cuts(projection));
            held_for.extend(
                projection
                    .holding
                    .iter()
                    .map(|holder| holder.name().clone()),
            );
        }
        below.sort_by(|a, b| a.name.cmp(&b.name));

        let (pending_cuts, below): (Vec<_>, Vec<_>) = below
            .into_iter()
            .partition(|cut| self.can_defer(cut, facts));
        let is_unsettled = |cut: &BudgetCut| pending_cuts.iter().all(|it| it.name != cut.name);
        let present_cuts = self.tenant.ledger().map(|ledger| self.find_cuts_in(ledger));
        let has_unsettled_cut = present_cuts.iter().flatten().any(is_unsettled);

        let mut objections = BudgetCheckResult {
            pending_cuts,
            ..BudgetCheckResult::default()
        };
        if !below.is_empty() {
            objections.refusals.push(Refusal::BelowAllocated {
                tenant: account.name().clone(),
                cuts: below,
            });
        }
        objections.refusals.extend(
            self.added
                .names()
                .filter_map(|key| self.check_added_key(&facts.namespaces, key)),
        );
        let added = self.added.names();
        objections
            .refusals
            .extend(added.filter_map(|key| check_added_key_in_children(&facts.tenants, key)));
        objections
            .refusals
            .extend(self.check_ledger_size(&eventual).map(|full| Refusal::Full {
                account: account.clone(),
                full,
            }));
        if has_unsettled_cut || !find_cuts(&present, present.allocated(), &self.added).is_empty() {
            objections.delay = Some(RetryReason::Settling { account, held_for });
        }
        objections
    }

    /// Whether `cut` may wait: the new policy is `Wait`, the budget in force covers the claims, and
    /// no extra that is in use depends on the amount that is cut. Extra is taken back when its pod
    /// is deleted, so the pod's replacement would be refused.
    fn can_defer(&self, cut: &BudgetCut, facts: &BudgetFacts) -> bool {
        let in_force = self.tenant.get_budget_in_force().unwrap_or_default();
        let settled = facts.projection.as_ref().and_then(|it| it.firm.ledger());
        let cuts_used_extra = settled.is_some_and(|ledger| {
            let allocated = ledger.allocated().amount(&cut.name);
            !ledger.extra().amount(&cut.name).is_zero()
                && self.capped.get(&cut.name).is_some_and(|it| it < allocated)
        });
        self.terms.shortage_policy == ShortagePolicy::Wait
            && cut.allocated <= in_force.amount(&cut.name)
            && !cuts_used_extra
    }

    /// Why the ledger could not record these claims on the added keys too, if it could not.
    fn check_ledger_size(&self, added: &Ledger) -> Option<Full> {
        let mut ledger = self.tenant.ledger()?.clone();
        ledger.record_only(self.terms.budget.names().cloned().collect());
        for (child, claim) in added
            .claims()
            .filter(|(_, claim)| !claim.amounts.is_empty())
        {
            if let Some(full) = ledger.is_full_for(child, &claim.amounts) {
                return Some(full);
            }
            ledger.raise(child, &claim.amounts, claim.stamp);
        }
        None
    }

    /// The lowered keys that will be too low even once all has settled, with the numbers that
    /// include the holds.
    fn find_firm_cuts(&self, projection: &Projection) -> Vec<BudgetCut> {
        let (Some(firm), Some(held)) = (projection.firm.ledger(), projection.held.ledger()) else {
            return Vec::new();
        };
        let too_low = self.find_cuts_in(firm);
        let mut cuts = self.find_cuts_in(held);
        cuts.retain(|cut| too_low.iter().any(|firm| firm.name == cut.name));
        for cut in &mut cuts {
            cut.holders.mark_leaving(&projection.leaving);
        }
        cuts
    }

    /// What funded environments hold of the added keys: once all has settled, under the present
    /// terms or the new; and as their quotas stand.
    fn count_added(&self, facts: &BudgetFacts) -> (Ledger, Ledger) {
        let mut eventual = Ledger::for_budget(&self.added);
        let mut present = Ledger::for_budget(&self.added);
        let stamp = Stamp::default();
        for (id, child) in &facts.children {
            let enforced = child.enforced.as_ref().filter(|enforced| enforced.proven);
            if enforced.is_some() || self.tenant.claim(id).is_some() {
                eventual.raise(id, &child.desired.clone().unwrap_or_default(), stamp);
            }
            if let Some(enforced) = enforced {
                eventual.raise(
                    id,
                    if enforced.frozen {
                        &enforced.consumable
                    } else {
                        &enforced.used
                    },
                    stamp,
                );
                present.raise(id, &enforced.consumable, stamp);
            }
        }
        for namespace in &facts.namespaces {
            if eventual.claim(&namespace.as_child()).is_some()
                && let Some(grant) = recompute_grant(&self.terms, namespace).grant
            {
                eventual.raise(&namespace.as_child(), &cost(&grant.quota), stamp);
            }
        }
        (eventual, present)
    }

    /// The refusal, if running environments may use `key` now, and nobody has said how much they
    /// may once it is budgeted.
    fn check_added_key(
        &self,
        namespaces: &[Arc<Namespace>],
        key: &ResourceName,
    ) -> Option<Refusal> {
        let is_cut_off = |namespace: &&Arc<Namespace>| {
            let Some(grant) = &namespace.grant else {
                return false;
            };
            let origin = self
                .terms
                .resolve(&namespace.ask)
                .ok()
                .and_then(|resolved| resolved.origin(key));
            match grant.quota.get(key) {
                None => matches!(origin, None | Some(Layer::Budget | Layer::BuiltIn)),
                // Such as one that it has only because a `max` names it.
                Some(amount) => !amount.is_zero() && origin == Some(Layer::Budget),
            }
        };
        let running = namespaces
            .iter()
            .filter(|namespace| namespace.is_running() && !namespace.deleting);
        let environments: Vec<_> = running
            .filter(is_cut_off)
            .map(|namespace| namespace.name().clone())
            .collect();
        if *key == ResourceName::NAMESPACES || environments.is_empty() {
            return None;
        }
        Some(Refusal::WouldCutOff {
            name: key.clone(),
            environments,
        })
    }
}

/// The refusal, if tenants below have given something out, and have not said how much of `key` they
/// need.
fn check_added_key_in_children(tenants: &[Arc<Account>], key: &ResourceName) -> Option<Refusal> {
    let is_cut_off = |child: &&Arc<Account>| {
        let has_claims = child.ledger().is_none_or(|it| it.claims().len() > 0);
        has_claims && child.tenant_terms().is_some_and(|terms| !terms.draws(key))
    };
    let children = tenants.iter().filter(is_cut_off);
    let children: Vec<_> = children.map(|child| child.name().clone()).collect();
    (!children.is_empty()).then(|| Refusal::WouldCutOffChildren {
        name: key.clone(),
        children,
    })
}

/// The keys of `budget` that are below this sum of the ledger's claims.
fn find_cuts(ledger: &Ledger, allocated: &ResourceList, budget: &ResourceList) -> Vec<BudgetCut> {
    let mut cuts = Vec::new();
    for (key, budget) in budget.iter() {
        let allocated = allocated.amount(key);
        if allocated > budget {
            cuts.push(BudgetCut {
                name: key.clone(),
                budget,
                allocated,
                holders: ledger.holders(key, None),
            });
        }
    }
    cuts
}
