//! Lowers each elastic quota to its recent peak usage.

use std::{collections::BTreeMap, time::Duration};

use futures::future::BoxFuture;
use smol_str::SmolStr;

use super::{
    queue::{Priority, Schedule},
    scheduler::Scheduler,
    task::{Outcome, Task},
    trigger::{Trigger, Versions},
};
use crate::{
    environment::{Environment, Namespace},
    kubernetes::ResourceList,
    protocol::Context,
    quota::ManagedQuota,
    snapshot::ObjectStore,
};

/// Extra that has been idle for this long is released. It outlasts a rollout and an autoscaler's
/// stabilization window, so that neither needs a second raise.
const IDLE_TIMEOUT: Duration = Duration::from_mins(5);
/// Peaks within this time are merged, which also bounds how often a quota is lowered.
const PEAK_WINDOW: Duration = Duration::from_secs(30);

/// Owns [`Task::Shrink`].
#[derive(Default)]
pub(super) struct ElasticReconciler {
    /// By namespace, oldest first.
    peaks: BTreeMap<SmolStr, Vec<Peak>>,
}

/// The maximum usage between the uptimes `start` and `end`.
struct Peak {
    start: Duration,
    end: Duration,
    amounts: ResourceList,
}

impl ElasticReconciler {
    pub(super) fn handle_trigger(
        &mut self,
        scheduler: &mut Scheduler,
        objects: &ObjectStore,
        trigger: &Trigger,
    ) {
        match trigger {
            Trigger::ManagedObject(name, quota) if quota.iter().next().is_some() => {
                self.track_usage(scheduler, objects, name, quota);
            }
            Trigger::EnvironmentPlanned(name) => scheduler.enqueue(Task::Shrink(name.clone())),
            _ => {}
        }
    }

    pub(super) fn schedule(
        &mut self,
        scheduler: &Scheduler,
        objects: &ObjectStore,
        name: &SmolStr,
    ) -> Option<Schedule> {
        // They stay removed unless the environment is elastic and its tenant is not overdrawn.
        let mut peaks = self.peaks.remove(name).unwrap_or_default();
        let environment = objects.environment(name)?;
        let elastic_quota = Environment::as_elastic_quota(&environment)?;
        let now = scheduler.context.clock.uptime();
        let is_overdrawn = environment
            .tenant
            .as_ref()
            .is_some_and(|it| it.is_overdrawn());
        peaks.retain(|peak| !is_overdrawn && now < peak.end + IDLE_TIMEOUT);
        let next_expiry = peaks
            .first()
            .map(|peak| (peak.end + IDLE_TIMEOUT).saturating_sub(now));
        if !peaks.is_empty() {
            self.peaks.insert(name.clone(), peaks);
        }
        if elastic_quota.size_shrink(&self.get_peak_usage(name)) == elastic_quota.quota.hard {
            return next_expiry.map(Schedule::RecheckAfter);
        }
        let lane = Priority::Routine.lane(environment.namespace.account());
        Some(Schedule::RunAfter(
            scheduler.get_environment_delay(&environment),
            lane,
        ))
    }

    pub(super) fn reconcile<'a>(
        &self,
        context: &'a Context,
        name: SmolStr,
    ) -> BoxFuture<'a, Outcome> {
        let peak_usage = self.get_peak_usage(&name);
        Box::pin(async move { context.shrinker.shrink_quota(&name, &peak_usage).await })
    }

    fn track_usage(
        &mut self,
        scheduler: &mut Scheduler,
        objects: &ObjectStore,
        name: &SmolStr,
        quota: &Versions<ManagedQuota>,
    ) {
        let namespace = objects
            .named::<Namespace>(name)
            .filter(|it| it.elastic().is_some());
        let (Some(new), Some(namespace)) = (&quota.new, namespace) else {
            return scheduler.context.in_flight.remove_namespace(name);
        };
        let (old, now) = (quota.old.as_ref(), scheduler.context.clock.uptime());
        if let Some(old) = old {
            scheduler.context.in_flight.record_change(old, new, now);
        }
        let granted = namespace.grant.as_ref().map(|grant| grant.quota.clone());
        if granted.unwrap_or_default().covers(&new.hard) {
            return;
        }
        // A raised `spec.hard` counts as a peak, as does that of a quota with no backlog_snapshot history.
        if old.is_none_or(|old| !old.hard.covers(&new.hard)) {
            self.add_peak(name, &new.hard, now);
        }
        if let Some(old) = old
            && !new.used.covers(&old.used)
        {
            self.add_peak(name, &old.own_usage().with_extended_limits(), now);
            scheduler
                .triggers
                .extend(namespace.account().map(Trigger::IdleExtra));
        }
    }

    /// Records that `amounts` were needed until `now`.
    fn add_peak(&mut self, name: &SmolStr, amounts: &ResourceList, now: Duration) {
        let peaks = self
            .peaks
            .entry(name.clone())
            .or_insert_with(|| Vec::with_capacity(1));
        match peaks.last_mut() {
            Some(peak) if now < peak.start + PEAK_WINDOW => {
                peak.end = now;
                peak.amounts = peak.amounts.max(amounts);
            }
            _ => peaks.push(Peak {
                start: now,
                end: now,
                amounts: amounts.clone(),
            }),
        }
    }

    fn get_peak_usage(&self, name: &SmolStr) -> ResourceList {
        let peaks = self.peaks.get(name).into_iter().flatten();
        peaks.fold(ResourceList::default(), |max, peak| max.max(&peak.amounts))
    }
}
