//! Keeps each account's status up to date.

mod report;

use std::time::Duration;

use futures::future::BoxFuture;
use smol_str::SmolStr;

use self::report::BacklogSnapshot;
use super::{
    backlog::Backlog,
    queue::{Priority, Schedule},
    scheduler::Scheduler,
    task::{Outcome, Task},
    trigger::{Trigger, Versions},
};
use crate::{
    api::State,
    environment::Namespace,
    ledger::{Account, AccountId, ChildId, LedgerDecodeStatus},
    protocol::Context,
    quota::ManagedQuota,
    snapshot::{Object, ObjectStore},
};

/// Changes within this time share one write of a status.
const STATUS_DEBOUNCE: Duration = Duration::from_millis(250);

/// `status.used` changes with every pod, and is written at most this often.
const USAGE_DEBOUNCE: Duration = Duration::from_secs(5);

/// An environment is listed as Configuring only after this long. Most get their quota sooner.
const CONFIGURING_GRACE_PERIOD: Duration = Duration::from_secs(2);

/// Owns [`Task::Report`] and [`Task::Usage`].
pub(super) struct StatusReconciler;

impl StatusReconciler {
    pub(super) fn handle_trigger(
        scheduler: &mut Scheduler,
        objects: &ObjectStore,
        trigger: &Trigger,
    ) {
        match trigger {
            Trigger::Account(id @ AccountId::Tenant(_), versions) => {
                handle_tenant_change(scheduler, id, versions);
            }
            Trigger::Account(pool, Versions { new: Some(new), .. })
                if new.readability != LedgerDecodeStatus::Current =>
            {
                scheduler.mark_dirty(Task::Report(pool.clone()));
            }
            Trigger::Namespace(_, versions) => {
                for tenant in versions.iter().filter_map(Namespace::account) {
                    scheduler.mark_dirty_without_backoff(Task::Report(tenant));
                }
            }
            Trigger::ManagedObject(name, quota) => {
                handle_quota_change(scheduler, objects, name, quota);
            }
            Trigger::Claim(_, ChildId::Tenant(name)) => {
                scheduler.mark_dirty_without_backoff(Task::Report(AccountId::Tenant(name.clone())));
            }
            Trigger::Lineage(id) | Trigger::Backlog(id) => {
                scheduler.mark_dirty_without_backoff(Task::Report(id.clone()));
            }
            Trigger::EnvironmentObject(id, _) => {
                scheduler.mark_dirty_without_backoff(Task::Usage(id.clone()));
            }
            // It compares the whole status with the cache before any API call.
            Trigger::Resync(Object::Account(account)) if !account.has_newer_format() => {
                scheduler.mark_dirty(Task::Usage(account.id.clone()));
            }
            _ => {}
        }
    }

    pub(super) fn schedule(
        scheduler: &Scheduler,
        objects: &ObjectStore,
        id: &AccountId,
    ) -> Option<Schedule> {
        let account = objects.account(id)?;
        // A removed override is cleared at once. Otherwise one that is set again with the same
        // reason would be taken for the expired one.
        let delay = if account.overridden.is_none() && account.report.overridden.is_some() {
            Duration::ZERO
        } else {
            STATUS_DEBOUNCE + scheduler.get_writer_delay(account.stored.stamp) * 2
        };
        scheduler
            .is_dirty(&Task::Report(id.clone()))
            .then(|| Schedule::RunAfter(delay, Priority::Ledger.lane(id.clone())))
    }

    pub(super) fn schedule_usage(
        scheduler: &Scheduler,
        objects: &ObjectStore,
        id: &AccountId,
    ) -> Option<Schedule> {
        let delay =
            USAGE_DEBOUNCE + scheduler.get_writer_delay(objects.account(id)?.stored.stamp) * 2;
        scheduler
            .is_dirty(&Task::Usage(id.clone()))
            .then(|| Schedule::RunAfter(delay, Priority::Routine.lane(id.clone())))
    }

    /// With `includes_usage`, a change of `status.used` alone causes a write. If an environment is
    /// omitted for its grace period, the report runs again.
    pub(super) fn reconcile<'a>(
        context: &'a Context,
        scheduler: &mut Scheduler,
        backlog: &Backlog,
        id: AccountId,
        includes_usage: bool,
    ) -> BoxFuture<'a, Outcome> {
        let now = context.clock.uptime();
        let mut backlog_snapshot = BacklogSnapshot::default();
        for (name, entry) in backlog.list_oldest_first(&context.cache.read(), &id) {
            if entry.state == State::Configuring && now < entry.since + CONFIGURING_GRACE_PERIOD {
                scheduler.mark_dirty_without_backoff(Task::Report(id.clone()));
                continue;
            }
            backlog_snapshot.unready.push((name.clone(), entry.state));
            if let Some(message) = backlog.refused_writes.get(name) {
                backlog_snapshot
                    .refused
                    .insert(name.clone(), message.clone());
            }
        }
        Box::pin(async move {
            report::update_status(context, &id, backlog_snapshot, includes_usage).await
        })
    }
}

fn handle_tenant_change(scheduler: &mut Scheduler, id: &AccountId, versions: &Versions<Account>) {
    if versions.differ_in(|it| {
        (
            &it.meta.uid,
            it.generation,
            &it.overridden,
            &it.report.allocated,
        )
    }) {
        scheduler.mark_dirty_without_backoff(Task::Report(id.clone()));
    } else {
        scheduler.mark_dirty(Task::Report(id.clone()));
    }
    // `status.used` has the keys of the budget, and includes the tenants below.
    if versions.differ_in(|it| (&it.report.used, &it.report.limit)) {
        scheduler.mark_dirty(Task::Usage(id.clone()));
    }
    if versions.differ_in(|it| (&it.report.used, it.parent())) {
        for parent in versions.iter().filter_map(Account::parent) {
            scheduler.mark_dirty_without_backoff(Task::Usage(AccountId::Tenant(parent.clone())));
        }
    }
}

fn handle_quota_change(
    scheduler: &mut Scheduler,
    objects: &ObjectStore,
    name: &SmolStr,
    quota: &Versions<ManagedQuota>,
) {
    let namespace = objects.named::<Namespace>(name);
    let Some(tenant) = namespace.and_then(|it| objects.account(&it.account()?)) else {
        return;
    };
    if quota.iter().any(|it| it.blocked.is_some()) && quota.differ_in(|it| &it.blocked) {
        scheduler.mark_dirty_without_backoff(Task::Report(tenant.id.clone()));
    }
    let has_overlay = |it: &ManagedQuota| {
        !it.loans.is_empty() || it.suspended_by.is_some() || it.awaits_suspension()
    };
    if quota.iter().any(has_overlay)
        && quota.differ_in(|it| (&it.loans, &it.suspended_by, it.awaits_suspension()))
    {
        for name in objects.lineage(tenant).names().chain([tenant.name()]) {
            scheduler.mark_dirty_without_backoff(Task::Report(AccountId::Tenant(name.clone())));
        }
    }
}
