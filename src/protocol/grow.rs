//! Grows an elastic quota just in time for what is about to be charged to it.
//!
//! A review that does not surely fit waits in line. One round at a time serves the line: it waits
//! for a quiet moment, funds a raise for all who wait, and lets them go once Kubernetes enforces
//! it.

use std::{sync::Arc, time::Duration};

use smol_str::SmolStr;

use super::{
    api_client::ApiClient,
    api_reader::ApiReader,
    fund::Funder,
    in_flight::{
        InFlightTracker, NamespaceAdmissionState, QUIESCENCE_TIMEOUT, QuotaCondition, SHARES,
        ScaleOutcome,
    },
    shrink::QuotaShrinker,
    sizing::size_raise_for_waiters,
};
use crate::{
    api::State,
    cluster::{Backoff, Error, RequeueReason},
    environment::Environment,
    kubernetes::ResourceList,
    ledger::Account,
    plan::{ElasticQuota, Spec},
};

/// What takes the last of a quota's room waits for about this long, in which the watch shows
/// whether another replica has just let something else have it.
const LAST_SLOT_DELAY: Duration = Duration::from_millis(20);
/// A pod that was deleted one line earlier has left its quota's usage by then.
const RECHECK_DELAY: Duration = Duration::from_millis(150);

/// How a round goes on.
enum RoundAction {
    Done,
    Repeat,
    /// Again, after fresh reads.
    Refetch,
}

/// What a round has done so far.
struct RaiseRound {
    environment: Environment,
    quiet_by: Duration,
    has_raised: bool,
    /// How many of its raises were refused or cut. After the first, it asks for nothing to spare.
    failed_attempt_count: u8,
    has_looked_twice: bool,
}

/// Raises elastic quotas for the reviews that need room.
pub struct ElasticScaler {
    pub(super) api: Arc<ApiClient>,
    pub(super) reader: Arc<ApiReader>,
    pub(super) shrinker: Arc<QuotaShrinker>,
    pub(super) funder: Arc<Funder>,
    pub(super) in_flight: Arc<InFlightTracker>,
}

impl ElasticScaler {
    /// Returns once the environment's quota has room for `cost`, or cannot get it. After an error
    /// it may yet.
    pub async fn grow_for(
        self: &Arc<Self>,
        name: &SmolStr,
        cost: &ResourceList,
    ) -> Result<ScaleOutcome, Error> {
        let Some(environment) = self.wait_until_elastic(name, cost).await? else {
            return Ok(ScaleOutcome::Fits);
        };
        let (Some(elastic_quota), Some(quota), Some(tenant)) = (
            environment.as_elastic_quota(),
            &environment.quota,
            &environment.namespace.tenant,
        ) else {
            return Ok(ScaleOutcome::Fits);
        };
        if let Some(by) = &quota.suspended_by {
            return Ok(ScaleOutcome::Suspended(by.clone()));
        }
        let now = self.api.clock.uptime();
        let admission_state = self.in_flight.get_or_create_state(quota, now);
        if admission_state.try_admit(cost, elastic_quota.elastic, SHARES, now) {
            return Ok(ScaleOutcome::Fits);
        }
        admission_state.observe(quota, now);
        if quota
            .enforced
            .saturating_sub(&quota.lent())
            .covers(&elastic_quota.get_required_amounts(&elastic_quota.to_elastic_demand(cost)))
        {
            self.api
                .clock
                .sleep(self.api.add_jitter(LAST_SLOT_DELAY))
                .await;
            if admission_state.try_admit(cost, elastic_quota.elastic, 1, self.api.clock.uptime()) {
                return Ok(ScaleOutcome::Fits);
            }
        }
        let waiter = self
            .in_flight
            .enqueue_review(&admission_state, tenant, cost.clone())
            .ok_or(RequeueReason::QueueFull)?;
        loop {
            let round = || {
                Arc::clone(self).process_waiters(environment.clone(), Arc::clone(&admission_state))
            };
            let outcome = admission_state.raising.join(round).await;
            if let Some(admission) = waiter.admission.get() {
                return Ok(admission.clone());
            }
            outcome?;
        }
    }

    /// Whether the cache shows room for `cost` in the quota that is enforced.
    pub fn fits_at_present(&self, name: &SmolStr, cost: &ResourceList) -> bool {
        let environment = self.api.cache.read().environment(name);
        let Some(quota) = environment.and_then(|environment| environment.quota) else {
            return true;
        };
        let bounded = cost.filter(|key, amount| !amount.is_zero() && quota.enforced.contains(key));
        quota.enforced.minus(&quota.used).covers(&bounded)
    }

    /// The environment, once its quota can be raised; `None` if that is not about to be so.
    async fn wait_until_elastic(
        &self,
        name: &SmolStr,
        cost: &ResourceList,
    ) -> Result<Option<Environment>, Error> {
        let cached = self.api.cache.read().environment(name);
        if cached
            .as_ref()
            .is_some_and(|it| it.as_elastic_quota().is_some())
        {
            return Ok(cached);
        }
        let mut backoff = Backoff::new(&*self.api.clock);
        // It may have become elastic just now, or be about to get its quota. The API server calls only
        // for a namespace with the label, so a cache that lacks that is no guide to what fits.
        let is_behind = cached.as_ref().is_none_or(|it| {
            !it.namespace.has_elastic_label || it.quota.as_ref().is_none_or(|it| !it.is_enforced())
        });
        while is_behind || !self.fits_at_present(name, cost) {
            let Some(environment) = self.reader.fetch_environment(name).await? else {
                return Ok(None);
            };
            if environment.as_elastic_quota().is_some() {
                return Ok(Some(environment));
            }
            let is_on_the_way = environment
                .state()
                .is_some_and(|state| state.to_state() == State::Configuring);
            if !is_on_the_way || environment.namespace.elastic().is_none() {
                break;
            }
            if !backoff.wait().await {
                return Err(RequeueReason::Timeout.into());
            }
        }
        Ok(None)
    }

    /// One round. The cache may lead to a raise, whose writes prove it current; that there is no
    /// room rests on fresh reads.
    async fn process_waiters(
        self: Arc<Self>,
        environment: Environment,
        admission_state: Arc<NamespaceAdmissionState>,
    ) -> Result<(), Error> {
        let mut backoff = Backoff::new(&*self.api.clock);
        let name = environment.namespace.name().clone();
        let mut round = RaiseRound {
            environment,
            quiet_by: self.api.clock.uptime() + QUIESCENCE_TIMEOUT,
            has_raised: false,
            failed_attempt_count: 0,
            has_looked_twice: false,
        };
        loop {
            admission_state
                .wait_for(QuotaCondition::Charged, &*self.api.clock, round.quiet_by)
                .await;
            self.update_from_cache(&mut round.environment, &admission_state);
            match self.run_step(&mut round, &admission_state).await {
                Ok(RoundAction::Done) => return Ok(()),
                Ok(RoundAction::Repeat) => continue,
                Ok(RoundAction::Refetch) | Err(Error::Requeue(_)) => {}
                Err(error) => return Err(error),
            }
            if !backoff.wait().await {
                return Err(RequeueReason::Timeout.into());
            }
            round.environment = self
                .reader
                .fetch_environment(&name)
                .await?
                .ok_or(Error::CONFLICT)?;
            admission_state.observe(
                round.environment.quota.as_ref().ok_or(Error::CONFLICT)?,
                self.api.clock.uptime(),
            );
        }
    }

    /// Brings an environment up to the latest versions that this replica has seen.
    fn update_from_cache(
        &self,
        environment: &mut Environment,
        admission_state: &NamespaceAdmissionState,
    ) {
        environment.quota = Some(admission_state.quota());
        let cached = self
            .api
            .cache
            .read()
            .environment(environment.namespace.name());
        if let Some(cached) = cached
            && cached.namespace.id.version >= environment.namespace.id.version
        {
            environment.namespace = cached.namespace;
            environment.tenant = cached.tenant.or(environment.tenant.take());
        }
    }

    /// Raises the quota, and says why if something refused that or stored less.
    async fn raise_quota(
        &self,
        tenant: &Account,
        elastic_quota: ElasticQuota<'_>,
        hard: ResourceList,
        admission_state: &NamespaceAdmissionState,
    ) -> Result<Option<String>, Error> {
        let raised = match self
            .funder
            .fund_extra(&tenant.id, elastic_quota, hard.clone())
            .await
        {
            Err(refusal @ Error::Refused(_)) => return Ok(Some(refusal.to_string())),
            written => written?,
        };
        self.api.metrics.count_resize("up");
        self.shrinker
            .await_enforcement(admission_state, &raised)
            .await?;
        let difference = hard.describe_difference(&raised.hard);
        Ok(difference
            .map(|changes| format!("another webhook changes the ResourceQuota: {changes}")))
    }

    async fn run_step(
        &self,
        round: &mut RaiseRound,
        admission_state: &NamespaceAdmissionState,
    ) -> Result<RoundAction, Error> {
        let (Some(elastic_quota), Some(tenant)) = (
            round.environment.as_elastic_quota(),
            &round.environment.tenant,
        ) else {
            admission_state.resolve_waiters(&ScaleOutcome::Fits);
            return Ok(RoundAction::Done);
        };
        if let Some(by) = &elastic_quota.quota.suspended_by {
            admission_state.resolve_waiters(&ScaleOutcome::Suspended(by.clone()));
            return Ok(RoundAction::Done);
        }
        if admission_state.is_usage_suspect() {
            self.shrinker
                .check_usage(elastic_quota, admission_state)
                .await?;
            return Ok(RoundAction::Repeat);
        }
        let now = self.api.clock.uptime();
        if round.has_raised {
            admission_state.admit_waiters(elastic_quota.elastic, now);
            return Ok(RoundAction::Done);
        }

        let mut sizing = self.api.with_tree(|tree| {
            size_raise_for_waiters(
                tree,
                tenant,
                elastic_quota,
                admission_state.waiters(),
                admission_state.shares(now),
            )
        });
        if round.failed_attempt_count > 0 {
            sizing.hard = elastic_quota
                .quota
                .hard
                .max(&elastic_quota.get_required_amounts(&sizing.demand));
        }
        if sizing.hard != elastic_quota.quota.hard {
            if now < round.quiet_by && !admission_state.has_condition(QuotaCondition::Quiet, now) {
                admission_state
                    .wait_for(QuotaCondition::Quiet, &*self.api.clock, round.quiet_by)
                    .await;
                return Ok(RoundAction::Repeat);
            }
            let Some(why) = self
                .raise_quota(tenant, elastic_quota, sizing.hard, admission_state)
                .await?
            else {
                round.has_raised = true;
                return Ok(RoundAction::Repeat);
            };
            round.failed_attempt_count += 1;
            if round.failed_attempt_count == 1 {
                return Ok(RoundAction::Repeat);
            }
            tracing::warn!(namespace = %elastic_quota.quota.meta.namespace, why, "a quota cannot be raised");
            admission_state.admit_waiters(elastic_quota.elastic, self.api.clock.uptime());
            admission_state.resolve_waiters(&ScaleOutcome::Blocked(why));
            return Ok(RoundAction::Done);
        }

        admission_state.admit_waiters(elastic_quota.elastic, now);
        if !sizing.demand.is_empty() && !elastic_quota.quota.is_enforced() {
            self.shrinker
                .await_enforcement(admission_state, &admission_state.quota())
                .await?;
        }
        if sizing.unfunded.is_empty() {
            return Ok(if admission_state.waiters().is_empty() {
                RoundAction::Done
            } else {
                RoundAction::Refetch
            });
        }
        if !round.has_looked_twice || tenant.is_catching_up() {
            self.api.clock.sleep(RECHECK_DELAY).await;
            round.has_looked_twice = true;
            return Ok(RoundAction::Refetch);
        }
        for (waiter, admission) in sizing.unfunded {
            waiter.admission.get_or_init(|| admission);
        }
        Ok(RoundAction::Done)
    }
}
