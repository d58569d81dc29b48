//! What this replica knows of the pods that are on their way into each elastic environment.
//!
//! It decides whether a review can be answered from memory, and when a quota is quiet enough to be
//! changed. No claim rests on it. It holds no pods, and forgets an environment that is at rest.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use smol_str::SmolStr;
use tokio::sync::Notify;

use super::single_flight::SingleFlight;
use crate::{
    cluster::{Clock, Error, timeout},
    grant::Elastic,
    kubernetes::ResourceList,
    ledger::{AccountId, Shortage},
    quota::ManagedQuota,
};

/// Kubernetes recounts a quota from a cache at each change of its amounts, and loses the pods that
/// are not in that yet. This long after the last pod, they all are.
const QUIET_TIME: Duration = Duration::from_millis(250);
/// A pod that was let through and has not been charged by now was refused by something else.
const FLIGHT_TIME: Duration = Duration::from_millis(750);
/// The API server checks pods against a cache of quotas, which may be this far behind our watch.
const API_SERVER_LAG: Duration = Duration::from_millis(20);
/// The longest that pods which fit are held for a recount.
const RECOUNT_TIME: Duration = Duration::from_secs(1);
/// How long pods that another replica let through are remembered. After this long with no news at
/// all, so is nothing else.
const RETENTION_TIME: Duration = Duration::from_secs(5);
/// A replica takes one of this many shares of the room at a time, in case others let pods through.
pub(super) const SHARES: u32 = 3;
/// The most reviews that one tenant keeps waiting, so that it cannot take all of a replica's.
const MAX_QUEUED_REVIEWS: usize = 128;

/// The longest that a round waits for a quiet moment, which pods from other replicas may put off.
pub(super) const QUIESCENCE_TIMEOUT: Duration = Duration::from_secs(1);

/// What a pod, a claim or a resize finds in an elastic environment.
#[derive(Clone, Debug)]
pub enum ScaleOutcome {
    /// The quota has room for it, or is not Allotment's to raise.
    Fits,
    /// The quota would have to grow to the first amounts, and has the second as its ceiling.
    AtCeiling(ResourceList, ResourceList),
    /// It would have to grow to these amounts, and the tenant cannot give them. Nor could it
    /// borrow them from that account.
    TenantShort(ResourceList, Option<Shortage>, Option<AccountId>),
    /// Something else keeps the quota from being raised, and says this.
    Blocked(String),
    /// This tenant's `spec.suspend` does.
    Suspended(SmolStr),
}

/// The flows of all environments that have one.
#[derive(Default)]
pub struct InFlightTracker(Mutex<TrackedNamespaces>);

#[derive(Default)]
struct TrackedNamespaces {
    by_namespace: BTreeMap<SmolStr, Arc<NamespaceAdmissionState>>,
    /// Each review that waits has a clone of its tenant's.
    seats: BTreeMap<SmolStr, Weak<()>>,
    sweep_at: Duration,
}

/// The traffic into one environment.
pub(super) struct NamespaceAdmissionState {
    state: Mutex<InFlightState>,
    changed: Notify,
    /// One raise for all the reviews that wait.
    pub raising: SingleFlight<Result<(), Error>>,
    /// One reclaim for all who need its extra.
    pub reclaiming: SingleFlight<Result<bool, Error>>,
}

/// Times are uptimes.
#[derive(Default)]
struct InFlightState {
    quota: Arc<ManagedQuota>,
    /// What was let through, and has not been seen charged.
    in_flight: ResourceList,
    in_flight_until: Duration,
    /// What was let through since all of it was last known to be charged. A charge does not say whose
    /// pod it is for, so beside other replicas any of this may still be on its way.
    passed: ResourceList,
    quiet_from: Duration,
    recounted_by: Duration,
    shared_until: Duration,
    remembered_until: Duration,
    /// Usage fell in a recount that a change of the amounts set off, so pods may have been lost.
    is_doubted: bool,
    waiting: Vec<Weak<Waiter>>,
}

/// A review that waits for room.
pub(super) struct Waiter {
    pub cost: ResourceList,
    pub admission: OnceLock<ScaleOutcome>,
    _seat: Arc<()>,
}

/// A moment in a flow that is worth waiting for.
#[derive(Clone, Copy)]
pub(super) enum QuotaCondition {
    /// All that this replica let through is charged, and no recount is under way.
    Charged,
    /// Besides, a recount would lose no pod.
    Quiet,
    /// Kubernetes enforces the quota's amounts.
    Enforced,
}

impl InFlightTracker {
    /// Takes a change to an elastic environment's quota. Every one must be told, in order.
    pub fn record_change(&self, old: &Arc<ManagedQuota>, new: &Arc<ManagedQuota>, now: Duration) {
        if new.meta.version < old.meta.version {
            return self.remove_namespace(&old.meta.namespace);
        }
        self.get_or_create_state(old, now).observe(new, now);
    }

    /// Forgets an environment whose quota is gone, or was restored to an earlier version.
    pub fn remove_namespace(&self, namespace: &SmolStr) {
        self.0.lock().by_namespace.remove(namespace);
    }

    /// The flow of this quota's environment. A new one starts from it.
    pub(super) fn get_or_create_state(
        &self,
        quota: &Arc<ManagedQuota>,
        now: Duration,
    ) -> Arc<NamespaceAdmissionState> {
        let mut flows = self.0.lock();
        if now >= flows.sweep_at {
            flows.sweep_at = now + RETENTION_TIME;
            flows.by_namespace.retain(|_, admission_state| {
                Arc::strong_count(admission_state) > 1 || admission_state.is_retained(now)
            });
            flows.seats.retain(|_, seat| seat.strong_count() > 0);
        }
        let admission_state = flows.by_namespace.entry(quota.meta.namespace.clone());
        Arc::clone(admission_state.or_insert_with(|| Arc::new(NamespaceAdmissionState::new(quota))))
    }

    /// Puts a review in line, unless its tenant has too many that wait.
    pub(super) fn enqueue_review(
        &self,
        admission_state: &NamespaceAdmissionState,
        tenant: &SmolStr,
        cost: ResourceList,
    ) -> Option<Arc<Waiter>> {
        let mut flows = self.0.lock();
        let seats = flows.seats.entry(tenant.clone()).or_default();
        if seats.strong_count() >= MAX_QUEUED_REVIEWS {
            return None;
        }
        let seat = seats.upgrade().unwrap_or_default();
        *seats = Arc::downgrade(&seat);
        let waiter = Arc::new(Waiter {
            cost,
            admission: OnceLock::new(),
            _seat: seat,
        });
        admission_state
            .state
            .lock()
            .waiting
            .push(Arc::downgrade(&waiter));
        Some(waiter)
    }
}

impl NamespaceAdmissionState {
    fn new(quota: &Arc<ManagedQuota>) -> Self {
        Self {
            state: Mutex::new(InFlightState {
                quota: Arc::clone(quota),
                ..InFlightState::default()
            }),
            changed: Notify::new(),
            raising: SingleFlight::default(),
            reclaiming: SingleFlight::default(),
        }
    }

    fn is_retained(&self, now: Duration) -> bool {
        let state = self.state.lock();
        state.is_doubted || now < state.remembered_until
    }

    /// The latest version of the quota that it has been told of.
    pub(super) fn quota(&self) -> Arc<ManagedQuota> {
        Arc::clone(&self.state.lock().quota)
    }

    /// Takes a version of the quota, unless it has a later one.
    pub(super) fn observe(&self, new: &Arc<ManagedQuota>, now: Duration) {
        let mut state = self.state.lock();
        if new.meta.version <= state.quota.meta.version {
            return;
        }
        state.clear_charged(now);
        let old = std::mem::replace(&mut state.quota, Arc::clone(new));
        let charged = new
            .used
            .saturating_sub(&old.used)
            .filter(|key, _| key.follows_workloads());
        if !charged.is_empty() {
            if !state.in_flight.covers(&charged) {
                state.shared_until = now + RETENTION_TIME;
            }
            state.in_flight = state.in_flight.saturating_sub(&charged);
            state.quiet_from = now + QUIET_TIME;
        }
        if new.enforced != old.enforced {
            let fallen = old.used.saturating_sub(&new.used);
            state.is_doubted |= fallen
                .names()
                .any(|key| key.follows_workloads() && new.hard.contains(key));
            // The pods for which it was raised are about to come.
            state.quiet_from = now + QUIET_TIME;
            state.recounted_by = now + API_SERVER_LAG;
        }
        if new.render_spec() != old.render_spec() && !new.is_enforced() {
            state.recounted_by = now + RECOUNT_TIME;
        }
        state.remembered_until = now + RETENTION_TIME;
        self.changed.notify_waiters();
    }

    /// Lets a pod through if nobody waits and it fits `times` over, or more often where other
    /// replicas may let pods through too. It says whether it did.
    pub(super) fn try_admit(
        &self,
        cost: &ResourceList,
        elastic: &Elastic,
        times: u32,
        now: Duration,
    ) -> bool {
        let mut state = self.state.lock();
        let is_open = !state.is_doubted && now >= state.recounted_by && state.waiters().is_empty();
        // Pods that come together are likely to reach other replicas too.
        let is_burst = now < state.get_charged_time();
        let shares = if is_burst {
            SHARES
        } else {
            state.shares(now).max(times)
        };
        let passes = is_open && state.add_in_flight(cost, elastic, shares, now);
        if is_burst && !passes {
            state.shared_until = now + RETENTION_TIME;
        }
        passes
    }

    /// Lets through each review that waits and fits, oldest first.
    pub(super) fn admit_waiters(&self, elastic: &Elastic, now: Duration) {
        let mut state = self.state.lock();
        for waiter in state.waiters() {
            if state.add_in_flight(&waiter.cost, elastic, 1, now) {
                waiter.admission.get_or_init(|| ScaleOutcome::Fits);
            }
        }
    }

    /// Gives every review that still waits this answer.
    pub(super) fn resolve_waiters(&self, admission: &ScaleOutcome) {
        for waiter in self.waiters() {
            waiter.admission.get_or_init(|| admission.clone());
        }
    }

    /// The reviews that wait, oldest first.
    pub(super) fn waiters(&self) -> Vec<Arc<Waiter>> {
        self.state.lock().waiters()
    }

    /// How many times its cost a pod should find in room, for the pods of other replicas.
    pub(super) fn shares(&self, now: Duration) -> u32 {
        self.state.lock().shares(now)
    }

    /// Whether the quota's usage may have lost pods.
    pub(super) fn is_usage_suspect(&self) -> bool {
        self.state.lock().is_doubted
    }

    /// Takes note that a count has found the usage right.
    pub(super) fn mark_usage_verified(&self) {
        self.state.lock().is_doubted = false;
    }

    /// Whether the moment has come.
    pub(super) fn has_condition(&self, moment: QuotaCondition, now: Duration) -> bool {
        self.state.lock().get_condition_time(moment) <= now
    }

    /// Waits for a moment, or else until `deadline`, and says whether it came.
    pub(super) async fn wait_for(
        &self,
        moment: QuotaCondition,
        clock: &dyn Clock,
        deadline: Duration,
    ) -> bool {
        loop {
            let changed = self.changed.notified();
            let (at, now) = (self.state.lock().get_condition_time(moment), clock.uptime());
            if at.min(deadline) <= now {
                return at <= now;
            }
            timeout(clock, at.min(deadline).saturating_sub(now), changed).await;
        }
    }
}

impl InFlightState {
    fn waiters(&mut self) -> Vec<Arc<Waiter>> {
        self.waiting.retain(|waiter| {
            waiter
                .upgrade()
                .is_some_and(|it| it.admission.get().is_none())
        });
        self.waiting.iter().filter_map(Weak::upgrade).collect()
    }

    fn shares(&self, now: Duration) -> u32 {
        if now < self.shared_until { SHARES } else { 1 }
    }

    /// When all that this replica let through can be taken as charged.
    fn get_charged_time(&self) -> Duration {
        if !self.in_flight.is_empty() {
            self.in_flight_until
        } else if self.passed.is_empty() {
            Duration::ZERO
        } else {
            self.in_flight_until
                .min(self.quiet_from)
                .min(self.shared_until)
        }
    }

    fn clear_charged(&mut self, now: Duration) {
        if now >= self.get_charged_time() {
            self.in_flight = ResourceList::default();
            self.passed = ResourceList::default();
        }
    }

    fn get_condition_time(&self, moment: QuotaCondition) -> Duration {
        let landed = self.get_charged_time();
        match moment {
            QuotaCondition::Charged => landed.max(self.recounted_by),
            QuotaCondition::Quiet => landed.max(self.recounted_by).max(self.quiet_from),
            QuotaCondition::Enforced if self.quota.is_enforced() => self.recounted_by,
            QuotaCondition::Enforced => Duration::MAX,
        }
    }

    /// Counts a cost as in flight, if its elastic keys fit. Kubernetes alone judges the others.
    fn add_in_flight(
        &mut self,
        cost: &ResourceList,
        elastic: &Elastic,
        shares: u32,
        now: Duration,
    ) -> bool {
        self.clear_charged(now);
        let quota = &self.quota;
        let cost = cost.filter(|key, amount| !amount.is_zero() && quota.hard.contains(key));
        let unseen = if now < self.shared_until {
            &self.passed
        } else {
            &self.in_flight
        };
        let unseen = unseen.plus(&cost);
        let spec = quota.render_spec();
        let fits = |key| {
            let needs = unseen.amount(key).saturating_mul(shares);
            let hard = spec.amount(key).min(quota.enforced.amount(key));
            quota.used.amount(key).saturating_add(needs) <= hard
        };
        if !cost
            .names()
            .filter(|key| elastic.keys.contains(key))
            .all(fits)
        {
            return false;
        }
        self.in_flight.add(&cost);
        self.passed.add(&cost);
        self.in_flight_until = now + FLIGHT_TIME;
        self.remembered_until = now + RETENTION_TIME;
        true
    }
}

#[cfg(test)]
mod tests;
