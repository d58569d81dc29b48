//! Lowers an elastic quota, which needs no funds. Settle then frees the claim.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use smol_str::SmolStr;

use super::{
    QuotaChange,
    account_writer::AccountWriter,
    api_client::ApiClient,
    in_flight::{InFlightTracker, NamespaceAdmissionState, QUIESCENCE_TIMEOUT, QuotaCondition},
    quota_writer::QuotaWriter,
};
use crate::{
    cluster::{Error, RequeueReason},
    environment::{Environment, Namespace, cost},
    kubernetes::ResourceList,
    ledger::Account,
    plan::ElasticQuota,
    quota::ManagedQuota,
    snapshot::MAX_CONCURRENT_RECLAIMS,
};

/// How often a quota is read while it is not enforced, in case the watch is behind.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// Kubernetes takes milliseconds to enforce a quota, unless its controller manager is down.
const MAX_POLL_COUNT: usize = 8;

/// Lowers elastic quotas.
pub struct QuotaShrinker {
    pub(super) api: Arc<ApiClient>,
    pub(super) accounts: Arc<AccountWriter>,
    pub(super) quotas: Arc<QuotaWriter>,
    pub(super) in_flight: Arc<InFlightTracker>,
}

impl QuotaShrinker {
    /// The flow of an environment that the cache has as elastic.
    pub(super) fn get_admission_state(
        &self,
        name: &SmolStr,
    ) -> Option<Arc<NamespaceAdmissionState>> {
        let environment = self.api.cache.read().environment(name)?;
        environment.as_elastic_quota()?;
        let (quota, now) = (environment.quota?, self.api.clock.uptime());
        let admission_state = self.in_flight.get_or_create_state(&quota, now);
        admission_state.observe(&quota, now);
        Some(admission_state)
    }

    /// Lowers the quota to what is in use or to be kept, in a quiet moment if one comes. It says
    /// whether there was anything to lower.
    pub async fn shrink_quota(&self, name: &SmolStr, keep: &ResourceList) -> Result<bool, Error> {
        let Some(admission_state) = self.get_admission_state(name) else {
            return Ok(false);
        };
        let seen = admission_state.quota();
        admission_state
            .wait_for(
                QuotaCondition::Quiet,
                &*self.api.clock,
                self.api.clock.uptime() + QUIESCENCE_TIMEOUT,
            )
            .await;
        // The namespace is read after the quota, so that an older grant never goes over a newer.
        let quota = self
            .api
            .fetch_managed::<ManagedQuota>(name)
            .await?
            .ok_or(Error::CONFLICT)?;
        let namespace = self
            .api
            .fetch_namespace(name)
            .await?
            .ok_or(Error::CONFLICT)?;
        let is_as_seen =
            quota.hard == seen.hard && admission_state.quota().used.covers(&quota.used);
        admission_state.observe(&quota, self.api.clock.uptime());
        if !is_as_seen {
            return Err(Error::CONFLICT);
        }
        let tenant = self.fetch_funder(&namespace).await?;
        let environment = Environment {
            tenant,
            ..Environment::new(namespace, Some(Arc::clone(&quota)))
        };
        let Some(elastic_quota) = environment.as_elastic_quota() else {
            return Ok(false);
        };
        let is_lowered = self
            .lower_quota(
                elastic_quota,
                elastic_quota.size_shrink(keep),
                &admission_state,
            )
            .await?;
        self.await_enforcement(&admission_state, &quota).await?;
        Ok(is_lowered)
    }

    /// Lowers some of a tenant's quotas that have idle extra, in keys that it does not budget too.
    pub async fn shrink_idle_quotas(&self, tenant: &SmolStr) {
        let nothing = ResourceList::default();
        let names: Vec<_> = {
            let objects = self.api.cache.read();
            let has_idle = |namespace: &&Arc<Namespace>| {
                let environment = objects.environment_of(Arc::clone(namespace));
                environment
                    .as_elastic_quota()
                    .is_some_and(|it| it.size_shrink(&nothing) != it.quota.hard)
            };
            objects
                .environments(tenant)
                .filter(has_idle)
                .take(MAX_CONCURRENT_RECLAIMS)
                .map(|it| it.name().clone())
                .collect()
        };
        // The caller looks again, and finds any that failed.
        join_all(names.iter().map(|name| self.shrink_quota(name, &nothing))).await;
    }

    /// The namespace's tenant afresh, unless the cache shows its whole grant to be funded.
    async fn fetch_funder(&self, namespace: &Namespace) -> Result<Option<Arc<Account>>, Error> {
        let (Some(id), Some(grant)) = (namespace.account(), &namespace.grant) else {
            return Ok(None);
        };
        let cached = self.api.cache.read().account(&id).cloned();
        if cached.is_some_and(|tenant| tenant.covers(&namespace.as_child(), &cost(&grant.quota))) {
            return Ok(None);
        }
        self.accounts.refresh_account(&id).await
    }

    /// Counts the pods of a quota whose usage may have lost some. The room that Kubernetes wrongly
    /// takes for free is cut off, which also makes it count again.
    pub(super) async fn check_usage(
        &self,
        elastic_quota: ElasticQuota<'_>,
        admission_state: &NamespaceAdmissionState,
    ) -> Result<(), Error> {
        let name = &elastic_quota.quota.meta.namespace;
        let counted = self.api.cluster.usage(name).await?;
        let missed =
            elastic_quota.to_elastic_demand(&elastic_quota.quota.get_missed_usage(&counted));
        if missed.is_empty() {
            admission_state.mark_usage_verified();
            return Ok(());
        }
        let namespace = self
            .api
            .fetch_namespace(name)
            .await?
            .ok_or(Error::CONFLICT)?;
        if namespace.grant.as_ref() != Some(elastic_quota.grant) {
            return Err(Error::CONFLICT);
        }
        let hard = elastic_quota.shrink_to(
            &elastic_quota
                .quota
                .hard
                .minus(&missed)
                .max(&elastic_quota.grant.quota),
        );
        if !self
            .lower_quota(elastic_quota, hard, admission_state)
            .await?
        {
            admission_state.mark_usage_verified();
        }
        Ok(())
    }

    async fn lower_quota(
        &self,
        elastic_quota: ElasticQuota<'_>,
        hard: ResourceList,
        admission_state: &NamespaceAdmissionState,
    ) -> Result<bool, Error> {
        if hard == elastic_quota.quota.hard {
            return Ok(false);
        }
        let change = QuotaChange::Lower(elastic_quota.get_resized_meta(&hard), hard);
        let written = self.quotas.apply(elastic_quota.quota, change).await?;
        self.api.metrics.count_resize("down");
        self.await_enforcement(admission_state, &written).await?;
        Ok(true)
    }

    /// Returns once Kubernetes enforces the amounts of this version of the quota, or a later one.
    pub(super) async fn await_enforcement(
        &self,
        admission_state: &NamespaceAdmissionState,
        quota: &Arc<ManagedQuota>,
    ) -> Result<(), Error> {
        admission_state.observe(quota, self.api.clock.uptime());
        for _ in 0..MAX_POLL_COUNT {
            if admission_state
                .wait_for(
                    QuotaCondition::Enforced,
                    &*self.api.clock,
                    self.api.clock.uptime() + POLL_INTERVAL,
                )
                .await
            {
                return Ok(());
            }
            let read = self
                .api
                .fetch_managed(&quota.meta.namespace)
                .await?
                .ok_or(Error::CONFLICT)?;
            admission_state.observe(&read, self.api.clock.uptime());
        }
        Err(RequeueReason::NotEnforced.into())
    }
}
