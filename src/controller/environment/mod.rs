//! Keeps each environment's grant, quota, LimitRange, pending label and published status up to date.

pub(super) mod publish;
mod steps;

use std::time::Duration;

use futures::future::BoxFuture;
use smol_str::SmolStr;

use super::{
    backlog::{Backlog, BacklogEntry},
    queue::{Priority, Schedule},
    scheduler::Scheduler,
    task::{Outcome, Task},
    trigger::Trigger,
};
use crate::{
    admission::EnvironmentState,
    cluster::Error,
    environment::{Environment, Limits, Namespace},
    ledger::{AccountId, ChildId},
    plan::{Plan, Step},
    protocol::Context,
    quota::ManagedQuota,
    snapshot::{Object, ObjectStore},
};

/// From a quota and LimitRange being in force until the gate opens. The API server's admission
/// plugins read both from caches of their own, and a LimitRange that appears in the middle of a
/// pod's admission refuses that pod.
const GATE_DELAY: Duration = Duration::from_millis(500);

/// A state that ends sooner than this, as within one apply, is not published.
const PUBLISH_DELAY: Duration = Duration::from_secs(1);

/// Delay from a change of the namespace's usage to the retry of a grant that is held back.
const RETRY_DELAY: Duration = Duration::from_secs(1);

/// The minimum interval of periodic retries, since no watch reports a workload's new template. It
/// grows to one second for each environment in the backlog.
const MIN_RETRY_INTERVAL: Duration = Duration::from_secs(30);

/// The tasks that depend on an environment's plan.
const DEPENDENT_TASKS: [fn(SmolStr) -> Task; 3] = [Task::Ungate, Task::Publish, Task::Retry];

/// Owns [`Task::Environment`], [`Task::Ungate`], [`Task::Publish`] and [`Task::Retry`].
#[derive(Default)]
pub(super) struct EnvironmentReconciler {
    /// Other reconcilers only read it.
    pub backlog: Backlog,
}

impl EnvironmentReconciler {
    pub(super) fn handle_trigger(
        scheduler: &mut Scheduler,
        objects: &ObjectStore,
        trigger: &Trigger,
    ) {
        match trigger {
            Trigger::Namespace(name, versions) => {
                if versions.differ_in(|it| (&it.id.uid, &it.tenant, &it.grant)) {
                    scheduler.emit(Trigger::EnvironmentSpec(name.clone()));
                }
                let tenants = versions.iter().filter_map(Namespace::account);
                handle_object_change(scheduler, objects, name, tenants);
            }
            Trigger::ManagedObject(name, quota) => {
                if quota.differ_in(|it| &it.used) {
                    scheduler.mark_dirty(Task::Retry(name.clone()));
                }
                let payers = quota.iter().filter_map(|it| it.meta.payer.clone());
                handle_object_change(scheduler, objects, name, payers.map(AccountId::Tenant));
            }
            Trigger::UnmanagedLimitRange(name) => scheduler.mark_dirty(Task::Retry(name.clone())),
            Trigger::Account(AccountId::Tenant(tenant), versions)
                if versions.differ_in(|it| (it.generation, &it.overridden)) =>
            {
                for namespace in objects.environments(tenant) {
                    scheduler.emit(Trigger::EnvironmentSpec(namespace.name().clone()));
                    scheduler.mark_dirty(Task::Retry(namespace.name().clone()));
                }
            }
            Trigger::EnvironmentSpec(name) => {
                scheduler.enqueue_without_backoff(Task::Environment(name.clone()));
                for task in DEPENDENT_TASKS {
                    scheduler.enqueue_without_backoff(task(name.clone()));
                }
            }
            Trigger::EnvironmentPlanned(name) => {
                for task in DEPENDENT_TASKS {
                    scheduler.enqueue(task(name.clone()));
                }
            }
            Trigger::Claim(_, ChildId::Environment(name)) => {
                scheduler.enqueue(Task::Environment(name.clone()));
            }
            Trigger::Resync(Object::Namespace(namespace)) => {
                scheduler.enqueue(Task::Environment(namespace.name().clone()));
            }
            _ => {}
        }
    }

    /// Also updates the backlog.
    pub(super) fn schedule(
        &mut self,
        scheduler: &mut Scheduler,
        objects: &ObjectStore,
        name: &SmolStr,
    ) -> Option<Schedule> {
        scheduler.emit(Trigger::EnvironmentPlanned(name.clone()));
        let Some(environment) = objects.environment(name) else {
            self.backlog.refused_writes.remove(name);
            self.update_backlog(scheduler, name, None);
            return schedule_release(scheduler, objects, name);
        };
        let plan = environment.plan();
        if plan.step.is_none() {
            self.backlog.refused_writes.remove(name);
        }
        let state = self
            .get_state(&environment, &plan)
            .filter(|it| *it != EnvironmentState::Configured);
        let now = scheduler.context.clock.uptime();
        let entry = state
            .zip(environment.namespace.account())
            .map(|(state, tenant)| BacklogEntry {
                tenant,
                state: state.to_state(),
                reason: state.reason(),
                missing_claim: plan.wants,
                since: self.backlog.get(name).map_or(now, |entry| entry.since),
            });
        self.update_backlog(scheduler, name, entry);
        let step = plan.step.filter(|step| *step != Step::Ungate)?;
        Some(scheduler.schedule_environment_write(&environment, Some(&step)))
    }

    pub(super) fn schedule_ungate(
        scheduler: &Scheduler,
        objects: &ObjectStore,
        name: &SmolStr,
    ) -> Option<Schedule> {
        let environment = objects
            .environment(name)
            .filter(|it| it.namespace.pending.is_some() && it.plan().step == Some(Step::Ungate))?;
        let delay = GATE_DELAY + scheduler.get_environment_delay(&environment);
        Some(Schedule::RunAfter(
            delay,
            Priority::Admitted.lane(environment.namespace.account()),
        ))
    }

    pub(super) fn schedule_publish(
        &self,
        scheduler: &Scheduler,
        objects: &ObjectStore,
        name: &SmolStr,
    ) -> Option<Schedule> {
        let environment = objects
            .environment(name)
            .filter(|it| self.backlog.get(name).is_some() || it.namespace.status.is_some())?;
        let state = self.get_state(&environment, &environment.plan())?;
        let delay = match state {
            EnvironmentState::Configured => Duration::ZERO,
            _ => PUBLISH_DELAY,
        };
        environment
            .is_status_stale(&state)
            .then(|| schedule_routine(scheduler, &environment, delay))
    }

    pub(super) fn schedule_retry(
        &self,
        scheduler: &Scheduler,
        objects: &ObjectStore,
        name: &SmolStr,
    ) -> Option<Schedule> {
        let environment = objects.environment(name)?;
        if environment.namespace.status.as_ref()?.held_back.is_none()
            || environment.plan().held_back.is_none()
        {
            return None;
        }
        let delay = if scheduler.is_dirty(&Task::Retry(name.clone())) {
            RETRY_DELAY
        } else {
            MIN_RETRY_INTERVAL.max(Duration::from_secs(self.backlog.len() as u64))
        };
        Some(schedule_routine(scheduler, &environment, delay))
    }

    pub(super) async fn reconcile(context: &Context, name: SmolStr) -> Outcome {
        steps::apply_plan(context, &name).await
    }

    pub(super) async fn remove_gate(context: &Context, name: SmolStr) -> Outcome {
        steps::remove_gate(context, &name).await
    }

    pub(super) fn publish_status<'a>(
        &self,
        context: &'a Context,
        name: SmolStr,
    ) -> BoxFuture<'a, Outcome> {
        let refused = self.backlog.refused_writes.get(&name).cloned();
        Box::pin(async move { publish::update_status(context, &name, refused).await })
    }

    pub(super) async fn retry_grant(context: &Context, name: SmolStr) -> Outcome {
        publish::retry_grant(context, &name).await
    }

    /// Records whether the API server refused a write, which changes the environment's state.
    pub(super) fn record_outcome(
        &mut self,
        scheduler: &mut Scheduler,
        task: &Task,
        outcome: &Outcome,
    ) {
        if let Task::Environment(name) | Task::Ungate(name) = task {
            let refused = &mut self.backlog.refused_writes;
            match outcome {
                Err(error @ Error::Refused(_)) => {
                    _ = refused.insert(name.clone(), error.to_string());
                }
                Ok(true) => _ = refused.remove(name),
                _ => {}
            }
            scheduler.enqueue(Task::Environment(name.clone()));
        }
    }

    fn get_state(&self, environment: &Environment, plan: &Plan) -> Option<EnvironmentState> {
        let refused = self
            .backlog
            .refused_writes
            .get(environment.namespace.name());
        publish::get_state(environment, plan, refused.map(String::as_str))
    }

    fn update_backlog(
        &mut self,
        scheduler: &mut Scheduler,
        name: &SmolStr,
        entry: Option<BacklogEntry>,
    ) {
        let previous = self.backlog.set(name, entry.clone());
        if previous != entry {
            for BacklogEntry { tenant, .. } in previous.into_iter().chain(entry) {
                scheduler.emit(Trigger::Backlog(tenant));
            }
        }
    }
}

/// `tenants` are those that the changed object in namespace `name` named before and after.
fn handle_object_change(
    scheduler: &mut Scheduler,
    objects: &ObjectStore,
    name: &SmolStr,
    tenants: impl Iterator<Item = AccountId>,
) {
    let namespace = objects.named::<Namespace>(name);
    match namespace {
        Some(_) => scheduler.enqueue(Task::Environment(name.clone())),
        None => scheduler.mark_dirty(Task::Environment(name.clone())),
    }
    let current = namespace.and_then(|it| it.account());
    for tenant in tenants.chain(current).chain(objects.payer(name)) {
        scheduler.emit(Trigger::EnvironmentObject(tenant, name.clone()));
    }
}

/// The cache has only environments. One fresh read tells a released namespace from one with copies
/// of another's objects.
fn schedule_release(
    scheduler: &Scheduler,
    objects: &ObjectStore,
    name: &SmolStr,
) -> Option<Schedule> {
    let quota = objects.managed::<ManagedQuota>(name);
    let has_payer = quota.is_some_and(|it| it.meta.payer.is_some())
        || objects
            .managed::<Limits>(name)
            .is_some_and(|it| it.meta.payer.is_some());
    let delay = scheduler.get_writer_delay(quota.and_then(|it| it.stamp).unwrap_or_default());
    (has_payer && scheduler.is_dirty(&Task::Environment(name.clone())))
        .then(|| Schedule::RunAfter(delay, Priority::Admitted.lane(objects.payer(name))))
}

fn schedule_routine(scheduler: &Scheduler, environment: &Environment, delay: Duration) -> Schedule {
    let lane = Priority::Routine.lane(environment.namespace.account());
    Schedule::RunAfter(delay + scheduler.get_environment_delay(environment), lane)
}
