//! Checks the new spec of an existing Tenant against its ledger and its environments.

use std::{cmp::Reverse, sync::Arc, time::Duration};

use smol_str::SmolStr;

use crate::{
    admission::{
        Refusal,
        account::TenantOverride,
        budget::{
            BudgetCheckResult, BudgetTightening, {self},
        },
        inventory::Stranded,
        recompute_grant,
    },
    cluster::{Backoff, Error, Query, timeout},
    environment::Namespace,
    grant::TenantTerms,
    kubernetes::ResourceName,
    ledger::Account,
    protocol::Context,
};

/// Timeout for the reads of `find_stranded_environments`, which then returns a partial result.
const STRANDING_CHECK_TIMEOUT: Duration = Duration::from_secs(2);

/// Finds the objections to a tighter budget, and what new terms would strand.
pub(super) struct BudgetValidator {
    pub context: Arc<Context>,
}

impl BudgetValidator {
    /// Why the tenant may not have the budget in `spec`. A request with an active override
    /// does not wait.
    ///
    /// A cut needs no reservation. The ledger is in the object under admission, so a claim that is
    /// raised meanwhile makes the API server send the review again. For the same reason this writes
    /// nothing of its own, and only waits for claims to come down.
    pub(super) async fn check_budget(
        &self,
        stored: &Account,
        spec: &TenantTerms,
        glass: &TenantOverride,
        dry_run: bool,
    ) -> Result<BudgetCheckResult, Error> {
        // The review's `oldObject` may be stale, so its ledger can admit but not refuse.
        let Some(tightening) = BudgetTightening::compare(stored, spec) else {
            return Ok(BudgetCheckResult::default());
        };
        if !tightening.must_wait() && !tightening.cuts_claims() {
            let objections =
                tightening.evaluate(&self.fetch_budget_facts(stored, &tightening).await?);
            if objections.delay.is_none() {
                return Ok(objections);
            }
        }
        let mut backoff = Backoff::new(&*self.context.clock);
        loop {
            let Some(tenant) = self.context.api.fetch_account(&stored.id).await? else {
                return Ok(BudgetCheckResult::default());
            };
            let Some(tightening) = BudgetTightening::compare(&tenant, spec) else {
                return Ok(BudgetCheckResult::default());
            };
            let mut objections =
                tightening.evaluate(&self.fetch_budget_facts(&tenant, &tightening).await?);
            let is_final =
                matches!(glass, TenantOverride::Active) || !objections.refusals.is_empty();
            let (Some(delay), false) = (objections.delay.take(), is_final) else {
                return Ok(objections);
            };
            if tenant
                .ledger()
                .is_some_and(|ledger| !ledger.extra().is_empty())
            {
                // Idle extra would not come back by itself in time, and a dry run leaves it alone.
                if dry_run {
                    return Ok(BudgetCheckResult::default());
                }
                self.context
                    .claims
                    .reclaim_in(&tenant, &tightening.compute_excess())
                    .await?;
                if tightening.adds_keys() {
                    self.context
                        .shrinker
                        .shrink_idle_quotas(tenant.name())
                        .await;
                }
            }
            if !backoff.wait().await {
                objections.refusals.push(Refusal::Undecided(delay));
                return Ok(objections);
            }
        }
    }

    async fn fetch_budget_facts(
        &self,
        tenant: &Account,
        tightening: &BudgetTightening<'_>,
    ) -> Result<budget::BudgetFacts, Error> {
        let mut facts = budget::BudgetFacts::default();
        if tightening.cuts_claims() {
            facts.projection = Some(self.context.projector.project_account(tenant).await?);
        }
        if tightening.adds_keys() && !tightening.must_wait() {
            facts.namespaces = self
                .context
                .api
                .list(Query::Environments(tenant.name().clone()))
                .await?;
            facts.tenants = self.context.reader.list_child_tenants(tenant).await?;
            facts.children = self
                .context
                .claimants
                .list_claimants_with(tenant, &facts.tenants)
                .await?
                .into_iter()
                .map(|it| (it.id, it.child))
                .collect();
        }
        Ok(facts)
    }

    /// The environments in which new terms would strand what runs, as far as that can be told at
    /// once. The controller tries them all.
    pub(super) async fn find_stranded_environments(
        &self,
        namespaces: &[Arc<Namespace>],
        terms: &TenantTerms,
    ) -> Vec<(SmolStr, Stranded)> {
        let mut narrowed = Vec::new();
        for namespace in namespaces.iter().filter(|namespace| !namespace.deleting) {
            let environment = self
                .context
                .cache
                .read()
                .environment_of(Arc::clone(namespace));
            if let (Some(grant), Some(in_force)) = (
                recompute_grant(terms, namespace).grant,
                environment.in_force(),
            ) && grant.may_narrow(&in_force)
            {
                narrowed.push((environment, grant));
            }
        }
        // Those that run the most pods are the likeliest to have one that does not fit.
        narrowed.sort_by_key(|(it, _)| {
            Reverse(
                it.quota
                    .as_ref()
                    .map(|quota| quota.used.amount(&ResourceName::PODS)),
            )
        });

        let mut found = Vec::new();
        let try_each = async {
            for (environment, grant) in narrowed {
                let name = environment.namespace.name();
                let Ok(contents) = self
                    .context
                    .api
                    .fetch_contents(name, environment.quota.as_deref())
                    .await
                else {
                    break;
                };
                let resolved = terms.resolve(&environment.namespace.ask).ok();
                let stranded = contents.try_grant(&environment, &grant, resolved.as_ref());
                if !stranded.is_empty() {
                    found.push((name.clone(), stranded));
                }
            }
        };
        timeout(&*self.context.clock, STRANDING_CHECK_TIMEOUT, try_each).await;
        found
    }
}
