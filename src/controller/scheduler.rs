//! The state that all reconcilers share: which tasks to schedule again, and the delay that keeps
//! replicas from writing at the same time.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use super::{
    queue::{Priority, Queue, Schedule},
    task::{Outcome, Task},
    trigger::Trigger,
};
use crate::{
    cluster::Error, environment::Environment, ledger::Stamp, plan::Step, protocol::Context,
};

/// The mean of [`Scheduler::peer_delay`].
const MEAN_PEER_DELAY: Duration = Duration::from_millis(200);

/// Multiplies the delay for a new environment. The replica that admitted it is alive, and may have
/// a burst of them queued.
const BURST_DELAY_FACTOR: u32 = 5;

pub(super) struct Scheduler {
    pub context: Arc<Context>,
    /// How long this replica leaves a task to the replica that wrote last.
    pub peer_delay: Duration,
    pub queue: Queue,
    /// Triggers that the reconcilers have not received yet.
    pub triggers: Vec<Trigger>,
    /// The tasks whose schedule must be computed again.
    pending: BTreeSet<Task>,
    /// Triggered tasks that are too costly to check on each change, and so run unconditionally.
    dirty: BTreeSet<Task>,
}

impl Scheduler {
    pub(super) fn new(context: Arc<Context>) -> Self {
        Self {
            peer_delay: context.api.add_jitter(MEAN_PEER_DELAY),
            context,
            queue: Queue::default(),
            triggers: Vec::new(),
            pending: BTreeSet::from([Task::DefaultPool]),
            dirty: BTreeSet::new(),
        }
    }

    pub(super) fn emit(&mut self, trigger: Trigger) {
        self.triggers.push(trigger);
    }

    /// Has the schedule of `task` computed again.
    pub(super) fn enqueue(&mut self, task: Task) {
        self.pending.insert(task);
    }

    /// Enqueues a task that has a new cause, and resets its backoff.
    pub(super) fn enqueue_without_backoff(&mut self, task: Task) {
        self.queue.reset_backoff(&task);
        self.enqueue(task);
    }

    /// Enqueues `task`, and marks it dirty until it starts or has no work.
    pub(super) fn mark_dirty(&mut self, task: Task) {
        self.dirty.insert(task.clone());
        self.enqueue(task);
    }

    pub(super) fn mark_dirty_without_backoff(&mut self, task: Task) {
        self.queue.reset_backoff(&task);
        self.mark_dirty(task);
    }

    pub(super) fn is_dirty(&self, task: &Task) -> bool {
        self.dirty.contains(task)
    }

    /// The next task that was enqueued, or whose recheck is due.
    pub(super) fn pop_pending(&mut self, now: Duration) -> Option<Task> {
        self.pending
            .pop_first()
            .or_else(|| self.queue.pop_due_recheck(now))
    }

    pub(super) fn set_schedule(&mut self, task: &Task, schedule: Schedule, now: Duration) {
        if !matches!(schedule, Schedule::RunAfter(..)) {
            self.dirty.remove(task);
        }
        self.queue.set_schedule(task, schedule, now);
    }

    /// The next task to start, which from now on counts as running.
    pub(super) fn pop_ready(&mut self, now: Duration) -> Option<Task> {
        let task = self.queue.pop_ready(now)?;
        self.dirty.remove(&task);
        Some(task)
    }

    /// Records the outcome of a run, and enqueues `task` again.
    pub(super) fn finish_task(&mut self, task: Task, outcome: &Outcome) {
        let made_progress = *outcome == Ok(true) && !task.always_backs_off();
        self.queue
            .finish_run(&task, made_progress, self.context.clock.uptime());
        match outcome {
            Ok(_) => {}
            Err(Error::Requeue(reason)) => {
                self.context
                    .metrics
                    .count_requeue(task.as_str(), reason.as_str());
                tracing::debug!(?task, reason = reason.as_str(), "requeued: {reason}");
            }
            Err(error) => tracing::warn!(?task, %error, "task failed: retrying with backoff"),
        }
        if outcome.is_err() && !matches!(task, Task::Retry(_)) {
            self.dirty.insert(task.clone());
        }
        self.enqueue(task);
    }

    /// Zero if this replica wrote `stamp`, and otherwise `peer_delay`.
    pub(super) fn get_writer_delay(&self, stamp: Stamp) -> Duration {
        if self.context.api.is_own_stamp(stamp) {
            Duration::ZERO
        } else {
            self.peer_delay
        }
    }

    /// Schedules a write to `environment`, whose next step is `step`. A rollout of defaults is
    /// routine. Any other step follows from a user's change to this namespace.
    pub(super) fn schedule_environment_write(
        &self,
        environment: &Environment,
        step: Option<&Step>,
    ) -> Schedule {
        let priority = match (&environment.namespace.pending, step) {
            (None, Some(Step::Regrant(_) | Step::Mark)) => Priority::Routine,
            _ => Priority::Admitted,
        };
        Schedule::RunAfter(
            self.get_environment_delay(environment),
            priority.lane(environment.namespace.account()),
        )
    }

    /// The writer delay by the stamp of the environment's claim, or else of its tenant or its quota.
    pub(super) fn get_environment_delay(&self, environment: &Environment) -> Duration {
        let Some(tenant) = &environment.tenant else {
            let stamp = environment.quota.as_ref().and_then(|quota| quota.stamp);
            return self.get_writer_delay(stamp.unwrap_or_default());
        };
        match tenant.claim(&environment.namespace.as_child()) {
            Some(claim) if claim.hold.is_some() || environment.namespace.pending.is_some() => {
                self.get_writer_delay(claim.stamp) * BURST_DELAY_FACTOR
            }
            Some(claim) => self.get_writer_delay(claim.stamp),
            None => self.get_writer_delay(tenant.stored.stamp),
        }
    }
}
