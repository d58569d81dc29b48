//! When each task runs. Time is an argument.
//!
//! Tasks wait in lanes, three for each account, and the lanes take turns. So a tenant with
//! thousands of tasks, or whose writes hang, delays nobody else, and its own routine work does not
//! delay its own new environments.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::task::Task;
use crate::ledger::AccountId;

/// The backoff after a run, which lets the watches bring in what it wrote. It doubles with each run
/// that makes no progress.
const MIN_BACKOFF: Duration = Duration::from_millis(20);
const MAX_BACKOFF: Duration = Duration::from_secs(10);

/// How long an idle task keeps its backoff, so that a writer that keeps reverting it is rate limited.
const BACKOFF_RETENTION: Duration = Duration::from_secs(30);

/// With this many tasks running, only a lane that runs none starts another. It bounds the load
/// on the API server.
const THROTTLE_THRESHOLD: usize = 48;

/// The maximum number of concurrent tasks.
const MAX_RUNNING: usize = 128;

/// Whether a task has work.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) enum Schedule {
    /// None until the next trigger.
    #[default]
    Idle,
    /// None now, but check again after this delay even without a trigger.
    RecheckAfter(Duration),
    /// Run in this lane once it has had work for this delay.
    RunAfter(Duration, Lane),
}

/// Who waits for a task, highest priority first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Priority {
    /// Someone who has just created or resized an environment.
    Admitted,
    /// Perhaps a review, for a claim or a status.
    Ledger,
    /// Nobody in particular, as when a tenant's defaults roll out.
    #[default]
    Routine,
}

impl Priority {
    /// The lane of this priority for `account`.
    pub(super) fn lane(self, account: impl Into<Option<AccountId>>) -> Lane {
        Lane {
            priority: self,
            account: account.into(),
        }
    }

    /// How many tasks of one tenant run at once. The urgent ones are enough for their claims to
    /// share writes.
    fn max_concurrency(self) -> usize {
        match self {
            Self::Admitted | Self::Ledger => 24,
            Self::Routine => 3,
        }
    }
}

/// The tasks of one priority for one account.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Lane {
    pub priority: Priority,
    pub account: Option<AccountId>,
}

#[derive(Debug, Default)]
struct LaneState {
    ready: BTreeSet<(Duration, Task)>,
    running: usize,
}

#[derive(Debug, Default)]
struct Entry {
    /// Since when it has had work.
    since: Option<Duration>,
    not_before: Duration,
    failed_attempt_count: u32,
    state: EntryState,
}

#[derive(Debug, Default)]
enum EntryState {
    #[default]
    Idle,
    AwaitingRecheck(Duration),
    Ready(Lane, Duration),
    Running(Lane),
}

/// The tasks that have work, or will. One never runs twice at once.
#[derive(Debug, Default)]
pub(super) struct Queue {
    entries: BTreeMap<Task, Entry>,
    lanes: BTreeMap<Lane, LaneState>,
    rechecks: BTreeSet<(Duration, Task)>,
    /// When to remove idle tasks that have only a backoff.
    expirations: BTreeSet<(Duration, Task)>,
    running: usize,
}

impl Queue {
    /// Replaces the schedule of `task`, unless it is running.
    pub(super) fn set_schedule(&mut self, task: &Task, schedule: Schedule, now: Duration) {
        self.remove_expired(now);
        let mut entry = self.entries.remove(task).unwrap_or_default();
        match &entry.state {
            EntryState::Running(_) => {
                self.entries.insert(task.clone(), entry);
                return;
            }
            EntryState::Ready(lane, at) => {
                self.update_lane(lane, |state| _ = state.ready.remove(&(*at, task.clone())));
            }
            EntryState::AwaitingRecheck(at) => _ = self.rechecks.remove(&(*at, task.clone())),
            EntryState::Idle => {}
        }
        match schedule {
            Schedule::Idle if entry.failed_attempt_count == 0 => return,
            Schedule::Idle => {
                entry = Entry {
                    since: None,
                    state: EntryState::Idle,
                    ..entry
                };
                self.expirations
                    .insert((entry.not_before + BACKOFF_RETENTION, task.clone()));
            }
            Schedule::RecheckAfter(time) => {
                entry = Entry {
                    state: EntryState::AwaitingRecheck(now + time),
                    ..Entry::default()
                };
                self.rechecks.insert((now + time, task.clone()));
            }
            Schedule::RunAfter(delay, lane) => {
                let at = entry
                    .not_before
                    .max(*entry.since.get_or_insert(now) + delay);
                self.update_lane(&lane, |state| _ = state.ready.insert((at, task.clone())));
                entry.state = EntryState::Ready(lane, at);
            }
        }
        self.entries.insert(task.clone(), entry);
    }

    /// Resets the backoff of a task that has a new cause. The task must be passed to [`Self::set_schedule`]
    /// again.
    pub(super) fn reset_backoff(&mut self, task: &Task) {
        if let Some(entry) = self.entries.get_mut(task) {
            entry.failed_attempt_count = 0;
            entry.not_before = Duration::ZERO;
        }
    }

    fn remove_expired(&mut self, now: Duration) {
        while let Some(task) = pop_due(&mut self.expirations, now) {
            let is_stale = |entry: &Entry| {
                matches!(entry.state, EntryState::Idle)
                    && entry.not_before + BACKOFF_RETENTION <= now
            };
            if self.entries.get(&task).is_some_and(is_stale) {
                self.entries.remove(&task);
            }
        }
    }

    /// A task whose recheck is due at `now`.
    pub(super) fn pop_due_recheck(&mut self, now: Duration) -> Option<Task> {
        pop_due(&mut self.rechecks, now)
    }

    /// The next task to start, which from now on counts as running.
    pub(super) fn pop_ready(&mut self, now: Duration) -> Option<Task> {
        let due = self.iter_startable_lanes().filter(|(_, _, at)| *at <= now);
        let (lane, ..) = due.min_by_key(|(lane, running, at)| (lane.priority, *running, *at))?;
        let lane = lane.clone();
        let state = self.lanes.get_mut(&lane)?;
        let (_, task) = state.ready.pop_first()?;
        state.running += 1;
        self.running += 1;
        self.entries.get_mut(&task)?.state = EntryState::Running(lane);
        Some(task)
    }

    /// The lanes that may start a task, each with how many it runs and when its next is due.
    fn iter_startable_lanes(&self) -> impl Iterator<Item = (&Lane, usize, Duration)> {
        self.lanes.iter().filter_map(|(lane, state)| {
            let max_concurrency = match self.running {
                MAX_RUNNING.. => 0,
                THROTTLE_THRESHOLD.. => 1,
                _ => lane.priority.max_concurrency(),
            };
            let (at, _) = state.ready.first()?;
            (state.running < max_concurrency).then_some((lane, state.running, *at))
        })
    }

    /// When there is next something to pop.
    pub(super) fn next_time(&self) -> Option<Duration> {
        self.iter_startable_lanes()
            .map(|(_, _, at)| at)
            .chain(self.rechecks.first().map(|(at, _)| *at))
            .min()
    }

    /// Ends a run. The task must be passed to [`Self::set_schedule`] again.
    pub(super) fn finish_run(&mut self, task: &Task, made_progress: bool, now: Duration) {
        let Some(entry) = self.entries.remove(task) else {
            return;
        };
        if let EntryState::Running(lane) = &entry.state {
            self.update_lane(lane, |state| state.running -= 1);
            self.running -= 1;
        }
        let failed_attempt_count = if made_progress {
            0
        } else {
            entry.failed_attempt_count + 1
        };
        let backoff = MAX_BACKOFF.min(MIN_BACKOFF * 2_u32.pow(failed_attempt_count.min(16)));
        self.entries.insert(
            task.clone(),
            Entry {
                not_before: now + backoff,
                failed_attempt_count,
                ..Entry::default()
            },
        );
    }

    fn update_lane(&mut self, lane: &Lane, change: impl FnOnce(&mut LaneState)) {
        let state = self.lanes.entry(lane.clone()).or_default();
        change(state);
        if state.ready.is_empty() && state.running == 0 {
            self.lanes.remove(lane);
        }
    }
}

fn pop_due(times: &mut BTreeSet<(Duration, Task)>, now: Duration) -> Option<Task> {
    let (at, _) = times.first()?;
    if *at > now {
        return None;
    }
    times.pop_first().map(|(_, task)| task)
}

#[cfg(test)]
mod tests {
    use std::iter;

    use super::*;

    const TASK: Task = Task::DefaultPool;

    fn ms(millis: u64) -> Duration {
        Duration::from_millis(millis)
    }

    fn run_after(delay: Duration) -> Schedule {
        Schedule::RunAfter(delay, Lane::default())
    }

    #[test]
    fn a_delay_counts_from_when_the_work_was_first_seen() {
        let mut queue = Queue::default();
        queue.set_schedule(&TASK, run_after(ms(500)), ms(0));
        queue.set_schedule(&TASK, run_after(ms(500)), ms(400));
        assert_eq!(
            (queue.pop_ready(ms(499)), queue.pop_ready(ms(500))),
            (None, Some(TASK))
        );
    }

    #[test]
    fn work_that_another_replica_did_is_dropped() {
        let mut queue = Queue::default();
        queue.set_schedule(&TASK, run_after(ms(200)), ms(0));
        queue.set_schedule(&TASK, Schedule::Idle, ms(10));
        assert_eq!((queue.next_time(), queue.entries.len()), (None, 0));
    }

    #[test]
    fn a_task_runs_once_at_a_time_and_backs_off_while_it_fails_even_if_it_is_idle_in_between() {
        let mut queue = Queue::default();
        let (mut now, mut backoffs) = (ms(0), Vec::new());
        queue.set_schedule(&TASK, run_after(ms(0)), now);
        for made_progress in [false, false, false, true] {
            assert_eq!(queue.pop_ready(now), Some(TASK));
            queue.set_schedule(&TASK, run_after(ms(0)), now);
            assert_eq!(queue.next_time(), None);
            queue.finish_run(&TASK, made_progress, now);
            if !made_progress {
                queue.set_schedule(&TASK, Schedule::Idle, now);
            }
            queue.set_schedule(&TASK, run_after(ms(0)), now);
            let next = queue.next_time().unwrap();
            backoffs.push(next.saturating_sub(std::mem::replace(&mut now, next)));
        }
        assert_eq!(backoffs, [ms(40), ms(80), ms(160), ms(20)]);
    }

    #[test]
    fn a_tenant_whose_tasks_never_end_keeps_nobody_else_waiting() {
        let mut queue = Queue::default();
        let add = |queue: &mut Queue, name: String, tenant: &str, priority| {
            let lane = Priority::lane(priority, AccountId::Tenant(tenant.into()));
            queue.set_schedule(
                &Task::Environment(name.into()),
                Schedule::RunAfter(ms(0), lane),
                ms(0),
            );
        };
        for priority in [Priority::Admitted, Priority::Ledger, Priority::Routine] {
            (0..400).for_each(|number| {
                add(
                    &mut queue,
                    format!("{priority:?}-{number}"),
                    "stuck",
                    priority,
                );
            });
        }
        assert_eq!(
            iter::from_fn(|| queue.pop_ready(ms(0))).count(),
            THROTTLE_THRESHOLD + 1
        );

        add(&mut queue, "a-routine".into(), "other", Priority::Routine);
        add(&mut queue, "b-new".into(), "other", Priority::Admitted);
        let started: Vec<_> = iter::from_fn(|| queue.pop_ready(ms(0))).collect();
        assert_eq!(
            started,
            ["b-new", "a-routine"].map(|name| Task::Environment(name.into()))
        );
    }
}
