//! When to fund and settle, and keeping statuses up to date.
//!
//! Every replica runs this, and none is the leader. The cache says what may need doing, and
//! [`crate::ledger`] does it safely however many replicas try. To avoid conflicts, the replica that
//! last wrote a claim acts on it at once, and the others after a delay, if the work is still
//! there. A settled cluster causes no API call.
//!
//! Each reconciler has the same three parts: `handle_trigger` maps a `Trigger` to its tasks,
//! `schedule` decides from the cache whether, when and in which lane a task runs, and `reconcile`
//! does the work. This file only dispatches to them.

mod account;
mod backlog;
mod blocked;
mod claim;
mod elastic;
mod environment;
mod loan;
mod owners;
mod queue;
mod resync;
mod scheduler;
mod status;
mod suspension;
mod task;
#[cfg(test)]
mod tests;
mod trigger;

use std::{pin::pin, sync::Arc, time::Duration};

use futures::{
    FutureExt, StreamExt,
    future::{BoxFuture, OptionFuture},
    stream::FuturesUnordered,
};
use smol_str::SmolStr;

use self::{
    account::AccountReconciler,
    blocked::BlockedReconciler,
    claim::ClaimReconciler,
    elastic::ElasticReconciler,
    environment::EnvironmentReconciler,
    loan::LoanReconciler,
    owners::OwnersReconciler,
    queue::Schedule,
    resync::{BATCH_SIZE, Resync},
    scheduler::Scheduler,
    status::StatusReconciler,
    suspension::SuspensionReconciler,
    task::{Outcome, Task},
    trigger::Trigger,
};
use crate::{kubernetes::pod_security::Level, protocol::Context, snapshot::ObjectStore};

/// The value of [`Settings::resync_interval`] in `allot serve`.
pub const RESYNC_INTERVAL: Duration = Duration::from_mins(10);

/// What an install has chosen.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Whether to create the pool `default` whenever it is absent.
    pub default_pool: bool,
    /// The ClusterRoles that owners have in their environments. With `None`, no role or binding is
    /// kept at all.
    pub owner_roles: Option<Arc<[SmolStr]>>,
    /// The Pod Security level of environments that have owners.
    pub owner_pod_security: Level,
    /// The time between two passes over every cached object. With `None`, there is no resync.
    pub resync_interval: Option<Duration>,
}

/// Runs the controller for as long as it is polled. The cache must have been filled.
pub async fn run(context: Arc<Context>, settings: Settings) {
    let (cache, clock) = (&context.cache, &context.clock);
    let mut resync = settings
        .resync_interval
        .map(|interval| Resync::new(interval, clock.uptime()));
    let mut controller = Controller::new(&context, settings);
    controller.schedule_all_objects(&context);
    let mut running = FuturesUnordered::new();
    loop {
        let now = clock.uptime();
        let changes = cache
            .take_changes()
            .into_iter()
            .filter_map(|it| Trigger::from_change(&it));
        let refusals = cache.take_refusals().into_iter().map(Trigger::PodRefused);
        let batch = resync.as_mut().map(|it| it.take_batch(&cache.read(), now));
        let resynced = batch.into_iter().flatten().map(Trigger::Resync);
        controller.update_queue(&context, changes.chain(refusals).chain(resynced), now);
        while let Some(task) = controller.scheduler.pop_ready(now) {
            let work = controller.start_task(&context, task.clone());
            running.push(work.map(|outcome| (task, outcome)));
        }

        let wake_times = [
            controller.scheduler.queue.next_time(),
            resync.as_ref().map(|it| it.next_time),
        ];
        let next_time = wake_times.into_iter().flatten().min();
        let mut timer =
            OptionFuture::from(next_time.map(|at| clock.sleep(at.saturating_sub(now)).fuse()));
        let mut notified = pin!(cache.changed().fuse());
        futures::select_biased! {
            (task, outcome) = running.select_next_some() => {
                let scheduler = &mut controller.scheduler;
                controller.environments.record_outcome(scheduler, &task, &outcome);
                scheduler.finish_task(task, &outcome);
            }
            () = notified => {}
            _ = timer => {}
        }
    }
}

/// The scheduler, and the reconcilers that have state.
struct Controller {
    scheduler: Scheduler,
    accounts: AccountReconciler,
    environments: EnvironmentReconciler,
    elastic: ElasticReconciler,
    loans: LoanReconciler,
    blocked: BlockedReconciler,
    owners: OwnersReconciler,
}

impl Controller {
    fn new(context: &Arc<Context>, settings: Settings) -> Self {
        Self {
            scheduler: Scheduler::new(Arc::clone(context)),
            accounts: AccountReconciler::new(settings.default_pool),
            environments: EnvironmentReconciler::default(),
            elastic: ElasticReconciler::default(),
            loans: LoanReconciler::default(),
            blocked: BlockedReconciler::default(),
            owners: OwnersReconciler {
                roles: settings.owner_roles,
                pod_security: settings.owner_pod_security,
            },
        }
    }

    /// Queues the tasks of every object before the first one starts, so that environments that
    /// wait are funded oldest first.
    fn schedule_all_objects(&mut self, context: &Context) {
        let mut changes = context.cache.take_changes();
        // An environment's objects trigger the same tasks, so they go into the same batch.
        changes.sort_by_cached_key(|change| {
            let id = change.new.as_ref()?.id();
            Some(if id.namespace.is_empty() {
                id.name
            } else {
                id.namespace
            })
        });
        for batch in changes.chunks(BATCH_SIZE) {
            let triggers = batch.iter().filter_map(Trigger::from_change);
            self.update_queue(context, triggers, context.clock.uptime());
        }
    }

    /// Delivers `triggers`, and then schedules each pending task. The cache is locked for one at a
    /// time, so that watches do not wait.
    fn update_queue(
        &mut self,
        context: &Context,
        triggers: impl Iterator<Item = Trigger>,
        now: Duration,
    ) {
        for trigger in triggers {
            self.scheduler.emit(trigger);
            self.deliver_triggers(&context.cache.read());
        }
        while let Some(task) = self.scheduler.pop_pending(now) {
            let objects = context.cache.read();
            let schedule = self.schedule_task(&objects, &task).unwrap_or_default();
            self.scheduler.set_schedule(&task, schedule, now);
            self.deliver_triggers(&objects);
        }
    }

    fn deliver_triggers(&mut self, objects: &ObjectStore) {
        let scheduler = &mut self.scheduler;
        while let Some(trigger) = &scheduler.triggers.pop() {
            self.accounts.handle_trigger(scheduler, objects, trigger);
            EnvironmentReconciler::handle_trigger(scheduler, objects, trigger);
            self.elastic.handle_trigger(scheduler, objects, trigger);
            self.loans.handle_trigger(scheduler, objects, trigger);
            SuspensionReconciler::handle_trigger(scheduler, objects, trigger);
            self.blocked.handle_trigger(scheduler, trigger);
            self.owners.handle_trigger(scheduler, objects, trigger);
            ClaimReconciler::handle_trigger(
                scheduler,
                objects,
                &self.environments.backlog,
                trigger,
            );
            StatusReconciler::handle_trigger(scheduler, objects, trigger);
        }
    }

    /// `None` if `task` has no work.
    fn schedule_task(&mut self, objects: &ObjectStore, task: &Task) -> Option<Schedule> {
        let (scheduler, environments) = (&mut self.scheduler, &mut self.environments);
        match task {
            Task::DefaultPool => self.accounts.schedule_default_pool(objects),
            Task::Account(id) => {
                AccountReconciler::schedule(scheduler, objects, &environments.backlog, id)
            }
            Task::Environment(name) => environments.schedule(scheduler, objects, name),
            Task::Ungate(name) => EnvironmentReconciler::schedule_ungate(scheduler, objects, name),
            Task::Publish(name) => environments.schedule_publish(scheduler, objects, name),
            Task::Retry(name) => environments.schedule_retry(scheduler, objects, name),
            Task::Shrink(name) => self.elastic.schedule(scheduler, objects, name),
            Task::Lend(name) => self.loans.schedule_lending(scheduler, objects, name),
            Task::Loan(name) => LoanReconciler::schedule_status(scheduler, objects, name),
            Task::Suspend(name) => SuspensionReconciler::schedule(scheduler, objects, name),
            Task::Blocked(name) => self.blocked.schedule(scheduler, objects, name),
            Task::Owners(subject) => self.owners.schedule(scheduler, objects, subject),
            Task::Settle(id, child) => ClaimReconciler::schedule(scheduler, objects, id, child),
            Task::Report(id) => StatusReconciler::schedule(scheduler, objects, id),
            Task::Usage(id) => StatusReconciler::schedule_usage(scheduler, objects, id),
        }
    }

    fn start_task<'a>(&mut self, context: &'a Context, task: Task) -> BoxFuture<'a, Outcome> {
        let (scheduler, backlog) = (&mut self.scheduler, &self.environments.backlog);
        match task {
            Task::DefaultPool => AccountReconciler::create_default_pool(context).boxed(),
            Task::Account(id) => AccountReconciler::reconcile(context, backlog, id),
            Task::Environment(name) => EnvironmentReconciler::reconcile(context, name).boxed(),
            Task::Ungate(name) => EnvironmentReconciler::remove_gate(context, name).boxed(),
            Task::Publish(name) => self.environments.publish_status(context, name),
            Task::Retry(name) => EnvironmentReconciler::retry_grant(context, name).boxed(),
            Task::Shrink(name) => self.elastic.reconcile(context, name),
            Task::Lend(name) => LoanReconciler::reconcile_lending(context, name).boxed(),
            Task::Loan(name) => LoanReconciler::reconcile_status(context, name).boxed(),
            Task::Suspend(name) => SuspensionReconciler::reconcile(context, name).boxed(),
            Task::Blocked(name) => BlockedReconciler::reconcile(context, name).boxed(),
            Task::Owners(subject) => self.owners.clone().reconcile(context, subject).boxed(),
            Task::Settle(id, child) => ClaimReconciler::reconcile(context, id, child).boxed(),
            Task::Report(id) => StatusReconciler::reconcile(context, scheduler, backlog, id, false),
            Task::Usage(id) => StatusReconciler::reconcile(context, scheduler, backlog, id, true),
        }
    }
}
