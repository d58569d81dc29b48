//! The cap: what bounds a waiting environment in the budgeted keys that no grant in force bounds.
//!
//! A quota on cpu or memory rejects a pod that does not state the value. Where such pods run, the
//! cap bounds the requests and the number of pods instead.

use super::{Spec, Step};
use crate::{
    admission::{EnvironmentState, inventory::NamespaceContents},
    api::EnvironmentStatus,
    environment::{Environment, ManagementState, cost},
    kubernetes::{LimitItem, LimitRange, LimitType, ResourceList, ResourceName},
    ledger::Account,
    quantity::Quantity,
};

impl Environment {
    /// The budgeted keys that nothing bounds while the environment is in this state, and that its
    /// cap still lacks.
    pub fn uncapped(&self, state: &EnvironmentState) -> Vec<ResourceName> {
        let Some(budget) = self.tenant.as_ref().and_then(|tenant| tenant.budget()) else {
            return Vec::new();
        };
        let bounded = match (state, &self.namespace.grant) {
            (
                EnvironmentState::Configured
                | EnvironmentState::Configuring
                | EnvironmentState::Suspended(_)
                | EnvironmentState::WriteRefused(_),
                _,
            ) => return Vec::new(),
            _ if self.namespace.is_joining() => ResourceList::default(),
            (
                EnvironmentState::WouldBreak(_)
                | EnvironmentState::InvalidGrant(_)
                | EnvironmentState::OverMax(_),
                Some(kept),
            ) if self.namespace.is_running() => kept.quota.clone(),
            _ => return Vec::new(),
        };
        let cap = self.namespace.cap();
        let has_substitute = |key: &ResourceName| {
            must_be_stated(key)
                && cap.contains(&ResourceName::PODS)
                && (self.namespace.is_running() || cap.contains(&key.requests_key()))
        };
        let keys = budget
            .names()
            .filter(|key| **key != ResourceName::NAMESPACES);
        // Kubernetes counts only the requests of an extended resource.
        let keys = keys.map(|key| {
            if key.is_extended() {
                key.requests_key()
            } else {
                key.clone()
            }
        });
        keys.filter(|key| !bounded.contains(key) && !cap.contains(key) && !has_substitute(key))
            .collect()
    }

    /// Adds `keys` to the cap in `status`, each at what runs plus one more pod, so that a rolling
    /// update can proceed.
    pub fn extend_cap(
        &self,
        status: &mut EnvironmentStatus,
        keys: &[ResourceName],
        contents: &NamespaceContents,
    ) {
        let contents = contents.include_missing_pods(self);
        let inventory = &contents.inventory;
        let mut limit_ranges = contents.own.clone();
        limit_ranges.extend(self.limits.as_ref().and_then(|limits| limits.items.clone()));
        let needs = inventory
            .compute_required_quota(&limit_ranges)
            .max(inventory.used());
        let surge = inventory
            .compute_max_pod_usage(&limit_ranges)
            .filter(|key, _| !key.is_extended());
        let amounts = self.add_surge(&needs, &surge, keys);
        let one_pod = ResourceList::from_iter([(ResourceName::PODS, Quantity::from(1))]);
        let pod_count = needs.plus(&one_pod).amount(&ResourceName::PODS);

        let mut added = ResourceList::default();
        let mut default_requests = ResourceList::from_amounts(&status.default_requests);
        for key in keys {
            if !inventory.has_pod_without_key(key, &limit_ranges) {
                added.insert(key.clone(), amounts.amount(key));
                continue;
            }
            added.insert(ResourceName::PODS, pod_count);
            // Every grant bounds the requests, so only a joining namespace lacks that bound.
            if self.namespace.is_joining() {
                let requests = key.requests_key();
                if inventory.has_pod_without_key(&requests, &limit_ranges) {
                    default_requests.insert(ResourceName::verbatim(key.resource()), Quantity::ZERO);
                }
                added.insert(requests.clone(), amounts.amount(&requests));
            }
        }
        status.cap = added.with_defaults(&self.namespace.cap()).to_amounts();
        status.default_requests = default_requests.to_amounts();
    }

    /// Adds `surge` to `needs`. A running environment is charged for its cap, so it gets no more
    /// than its tenant has left, or than its held-back grant has.
    fn add_surge(
        &self,
        needs: &ResourceList,
        surge: &ResourceList,
        keys: &[ResourceName],
    ) -> ResourceList {
        let total = needs.plus(surge);
        if self.namespace.is_joining() {
            return total;
        }
        let affordable = self.tenant.as_ref().and_then(|tenant| {
            let resolved = tenant.tenant_terms()?.resolve(&self.namespace.ask).ok()?;
            let granted = total.min(&resolved.grant.quota);
            let granted = granted.filter(|key, _| keys.contains(key));
            let fits = tenant.allows_claim(&self.namespace.as_child(), &cost(&granted));
            fits.then_some(granted)
        });
        needs.max(&affordable.unwrap_or_default())
    }

    /// `hard` with the cap of a running environment: the budgeted keys that it lacks, and a lower
    /// number of pods while that stands in for one of those.
    pub(super) fn apply_cap(&self, tenant: &Account, hard: &ResourceList) -> ResourceList {
        let Some(terms) = tenant.tenant_terms() else {
            return hard.clone();
        };
        let cap = self.namespace.cap();
        let capped = hard
            .with_defaults(&cap.filter(|key, _| terms.budgets(key) || *key == ResourceName::PODS));
        let mut budgeted = terms.budget.names();
        let has_unbounded_key = budgeted.any(|key| must_be_stated(key) && !capped.contains(key));
        // An elastic number of pods is bounded by the budget, and would grow again.
        let has_elastic_pods =
            (self.namespace.elastic()).is_some_and(|it| it.keys.contains(&ResourceName::PODS));
        if has_unbounded_key && !has_elastic_pods {
            capped.bounded_by(&cap.filter(|key, _| *key == ResourceName::PODS))
        } else {
            capped
        }
    }

    /// A namespace that joins may be serving, so while it waits it is neither gated nor left
    /// unlimited: it keeps what it has. That quota is not funded, and the namespace stays pending.
    pub(super) fn cap_joining(&self, tenant: &Account) -> Option<Step> {
        let mut cap = self.namespace.cap();
        if cap.is_empty() {
            return None;
        }
        if let Some(limit_range) = self.build_cap_limit_range() {
            return Some(Step::WriteCapLimits(limit_range));
        }
        // Containers that are given limits request more, so a rollout needs the granted requests.
        if let Some(grant) = &self.namespace.grant
            && cap.contains(&ResourceName::PODS)
            && tenant.covers(&self.namespace.as_child(), &cost(&grant.quota))
        {
            let is_substitute = |key: &ResourceName, _| {
                must_be_stated(key) && cap.contains(key) && !cap.contains(&key.limits_key())
            };
            cap = cap.max(&grant.quota.filter(is_substitute));
        }
        match &self.quota {
            Some(_) if self.management_state() == Some(ManagementState::Invalid) => {
                Some(Step::DeleteQuota)
            }
            Some(quota) if quota.meta.payer != self.namespace.tenant => Some(Step::Open),
            Some(quota) if cap.is_stored_as(&quota.hard, &quota.meta) => None,
            Some(_) => Some(Step::Cap(cap)),
            None => Some(Step::Open),
        }
    }

    /// The `allot` LimitRange with the cap's default requests added; `None` if it has them all.
    fn build_cap_limit_range(&self) -> Option<LimitRange> {
        let required =
            ResourceList::from_amounts(&self.namespace.status.as_ref()?.default_requests);
        let stored = self.limits.as_ref().and_then(|it| it.items.clone());
        let stored = stored.unwrap_or_default();
        let mut container = (stored.item(&LimitType::Container).cloned())
            .unwrap_or_else(|| LimitItem::new(LimitType::Container));
        if required
            .names()
            .all(|it| container.default_request.contains(it))
        {
            return None;
        }
        container.default_request = container.default_request.with_defaults(&required);
        let others = stored.items().iter();
        let others = others.filter(|it| it.kind != LimitType::Container).cloned();
        Some([container].into_iter().chain(others).collect())
    }
}

/// Whether a quota with this key makes every container state the value.
fn must_be_stated(key: &ResourceName) -> bool {
    matches!(key.resource(), "cpu" | "memory")
}
