//! Keeps the annotation `allot.dev/blocked` true, which is how replicas share what only a look at
//! a namespace's Events and workloads can tell.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use smol_str::SmolStr;

use super::{
    queue::{Priority, Schedule},
    scheduler::Scheduler,
    task::{Outcome, Task},
    trigger::Trigger,
};
use crate::{
    admission::blocked::summarize_blocked,
    api::Blocked,
    cluster::workloads,
    protocol::{Context, QuotaChange},
    quota::ManagedQuota,
    snapshot::{Object, ObjectStore},
};

/// The most environments that `status.blocked` lists.
const MAX_LISTED_BLOCKED: usize = 20;

/// A refusal that ends sooner than this, as in a rollout, is not published.
const INITIAL_DELAY: Duration = Duration::from_secs(5);
/// Delay from a change of a blocked environment's usage to its next check.
const USAGE_CHANGE_DELAY: Duration = Duration::from_secs(1);
/// The minimum interval of periodic checks, since no watch reports a deleted workload. It grows to
/// one second for each blocked environment.
const MIN_POLL_INTERVAL: Duration = Duration::from_secs(20);

/// Owns [`Task::Blocked`].
#[derive(Default)]
pub(super) struct BlockedReconciler {
    /// The environments in which pods are being refused.
    blocked: BTreeSet<SmolStr>,
}

impl BlockedReconciler {
    pub(super) fn handle_trigger(&mut self, scheduler: &mut Scheduler, trigger: &Trigger) {
        match trigger {
            Trigger::PodRefused(name) => scheduler.mark_dirty(Task::Blocked(name.clone())),
            Trigger::ManagedObject(name, quota) if quota.iter().next().is_some() => {
                let is_blocked = quota.new.as_ref().is_some_and(|it| it.blocked.is_some());
                if is_blocked {
                    self.blocked.insert(name.clone());
                } else {
                    self.blocked.remove(name);
                }
                if quota.old.is_none() && is_blocked {
                    // The annotation may be a copy, or from before a restart.
                    scheduler.enqueue(Task::Blocked(name.clone()));
                } else if quota.iter().count() == 2
                    && quota.differ_in(|it| {
                        (
                            &it.blocked,
                            &it.suspended_by,
                            is_blocked.then_some(&it.used),
                        )
                    })
                {
                    // Consecutive checks back off, so a busy namespace gets one in 10 s.
                    scheduler.mark_dirty(Task::Blocked(name.clone()));
                }
            }
            Trigger::Resync(Object::Namespace(namespace)) => {
                scheduler.enqueue(Task::Blocked(namespace.name().clone()));
            }
            _ => {}
        }
    }

    pub(super) fn schedule(
        &self,
        scheduler: &Scheduler,
        objects: &ObjectStore,
        name: &SmolStr,
    ) -> Option<Schedule> {
        let environment = objects
            .environment(name)
            .filter(|it| !it.namespace.deleting)?;
        let quota = environment.quota?;
        let delay = match (
            &quota.blocked,
            scheduler.is_dirty(&Task::Blocked(name.clone())),
        ) {
            (Some(_), true) => USAGE_CHANGE_DELAY,
            (Some(_), false) => {
                MIN_POLL_INTERVAL.max(Duration::from_secs(self.blocked.len() as u64))
            }
            (None, true) if quota.suspended_by.is_none() => INITIAL_DELAY,
            (None, _) => return None,
        };
        let delay = delay + scheduler.get_writer_delay(quota.stamp.unwrap_or_default());
        Some(Schedule::RunAfter(
            delay,
            Priority::Routine.lane(environment.namespace.account()),
        ))
    }

    /// Looks at a namespace, and publishes what is blocked there.
    pub(super) async fn reconcile(context: &Context, name: SmolStr) -> Outcome {
        let now = context.clock.now();
        let stopped = workloads::list_blocked_workloads(&*context.cluster, &name, &[], now).await?;
        // Every replica looks again after a change, so one that was overtaken is corrected.
        let Some(quota) = context.api.fetch_managed::<ManagedQuota>(&name).await? else {
            return Ok(false);
        };
        let blocked = match quota.suspended_by {
            // To refuse pods is what a suspension is for.
            Some(_) => None,
            None => summarize_blocked(&name, &stopped, quota.blocked.as_deref(), now),
        };
        if quota.meta.payer.is_none() || blocked.as_ref() == quota.blocked.as_deref() {
            return Ok(false);
        }
        let change = QuotaChange::SetBlocked(blocked.map(Arc::new));
        context.quotas.apply(&quota, change).await?;
        Ok(true)
    }
}

/// A tenant's `status.blocked`.
pub(super) fn build_status(objects: &ObjectStore, tenant: &SmolStr) -> Vec<Blocked> {
    // The quota of a pending namespace may have been planted.
    let running = objects.environments(tenant).filter(|it| it.is_running());
    let quotas = running.filter_map(|it| objects.managed::<ManagedQuota>(it.name()));
    let mut blocked: Vec<_> = quotas
        .filter_map(|quota| quota.blocked.as_deref())
        .collect();
    blocked.sort_by_key(|it| it.since.0);
    blocked
        .into_iter()
        .take(MAX_LISTED_BLOCKED)
        .cloned()
        .collect()
}
