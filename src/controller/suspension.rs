//! Stops the quotas of a suspended tenant, and of the tenants below it.
//!
//! No claim changes, and so to lift it needs no funds.

use std::sync::Arc;

use smol_str::SmolStr;

use super::{
    queue::Schedule,
    scheduler::Scheduler,
    task::{Outcome, Task},
    trigger::Trigger,
};
use crate::{
    api::Suspension,
    environment::Environment,
    ledger::Account,
    protocol::{Context, QuotaChange},
    quota::ManagedQuota,
    snapshot::ObjectStore,
};

/// Owns [`Task::Suspend`].
pub(super) struct SuspensionReconciler;

impl SuspensionReconciler {
    pub(super) fn handle_trigger(
        scheduler: &mut Scheduler,
        objects: &ObjectStore,
        trigger: &Trigger,
    ) {
        match trigger {
            Trigger::EnvironmentPlanned(name) => scheduler.enqueue(Task::Suspend(name.clone())),
            Trigger::EnvironmentSpec(name) => {
                scheduler.enqueue_without_backoff(Task::Suspend(name.clone()));
            }
            Trigger::Lineage(tenant) => {
                for namespace in objects.environments(tenant.name()) {
                    scheduler.enqueue_without_backoff(Task::Suspend(namespace.name().clone()));
                }
            }
            _ => {}
        }
    }

    pub(super) fn schedule(
        scheduler: &Scheduler,
        objects: &ObjectStore,
        name: &SmolStr,
    ) -> Option<Schedule> {
        let environment = objects
            .environment(name)
            .filter(|it| is_stale(objects, it))?;
        Some(scheduler.schedule_environment_write(&environment, environment.plan().step.as_ref()))
    }

    /// The tenants are read after the quota, so an older spec never goes over a newer.
    pub(super) async fn reconcile(context: &Context, name: SmolStr) -> Outcome {
        let Some(environment) = context.reader.fetch_quota_then_namespace(&name).await? else {
            return Ok(false);
        };
        let (Some(quota), Some(tenant)) = (
            get_suspendable_quota(&environment),
            environment.namespace.account(),
        ) else {
            return Ok(false);
        };
        let Some(tenant) = context.accounts.refresh_account(&tenant).await? else {
            return Ok(false);
        };
        let lineage = context.reader.fetch_lineage(&tenant).await?;
        let suspended_by = lineage.suspender(&tenant, quota.suspended_by.as_ref());
        if suspended_by == quota.suspended_by && !quota.suspension_omits_jobs {
            return Ok(false);
        }
        context
            .quotas
            .apply(quota, QuotaChange::Suspend(suspended_by))
            .await?;
        Ok(true)
    }
}

/// The quota, if a suspension applies to it.
fn get_suspendable_quota(environment: &Environment) -> Option<&Arc<ManagedQuota>> {
    if !environment.management_state()?.allows_suspension() {
        return None;
    }
    environment.quota.as_ref()
}

/// Whether the environment's quota must be suspended or resumed, according to `objects`.
pub(super) fn is_stale(objects: &ObjectStore, environment: &Environment) -> bool {
    get_suspendable_quota(environment).is_some_and(|quota| {
        quota.suspension_omits_jobs || quota.suspended_by != objects.suspender(environment)
    })
}

/// A tenant's `status.suspension`.
pub(super) fn build_status(objects: &ObjectStore, tenant: &Account) -> Option<Suspension> {
    let published = tenant.report.suspension.as_ref();
    let present = published.and_then(|it| it.by.as_deref()).map(SmolStr::new);
    let by = objects.lineage(tenant).suspender(tenant, present.as_ref());
    if by.is_none() && published.is_none() {
        return None;
    }
    let environments = objects.environments_below(tenant.name());
    let pending = environments
        .map(|namespace| objects.environment_of(namespace.clone()))
        .filter(|it| {
            is_stale(objects, it)
                || get_suspendable_quota(it).is_some_and(|quota| quota.awaits_suspension())
        });
    let pending = pending.count().try_into().unwrap_or(u32::MAX);
    (by.is_some() || pending > 0).then(|| Suspension {
        by: by.map(String::from),
        pending,
    })
}
