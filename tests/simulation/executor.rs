//! One thread and virtual time. A seed decides which ready task runs next, and time passes only
//! when none is ready.

use std::{
    collections::BTreeMap,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Wake, Waker},
    time::Duration,
};

use allotment::cluster::Clock;
use futures::future::BoxFuture;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;

/// The time of day at which every schedule starts.
const EPOCH: Timestamp = Timestamp::constant(1_800_000_000, 0);

/// The process that a task belongs to, and dies with.
pub type Process = usize;

/// Kubernetes and its users, which never crash.
pub const EXTERNAL_PROCESS: Process = usize::MAX;

/// When a timer fires, and a serial that keeps those of one moment in order.
type TimerKey = (Duration, u64);

enum Timer {
    Wake(Waker),
    Call(Box<dyn FnOnce() + Send>),
}

#[derive(Default)]
struct Scheduler {
    now: Duration,
    serial: u64,
    timers: BTreeMap<TimerKey, Timer>,
    spawned: Vec<(Process, BoxFuture<'static, ()>)>,
    killed: Vec<Process>,
}

impl Scheduler {
    fn set(&mut self, at: Duration, timer: Timer) -> TimerKey {
        self.serial += 1;
        self.timers.insert((at, self.serial), timer);
        (at, self.serial)
    }
}

/// What tasks can ask of their [`Executor`].
#[derive(Clone, Default)]
pub struct Handle(Arc<Mutex<Scheduler>>);

impl Handle {
    pub fn starting_at(now: Duration) -> Self {
        Self(Arc::new(Mutex::new(Scheduler {
            now,
            ..Scheduler::default()
        })))
    }

    /// The time since the schedule began.
    pub fn now(&self) -> Duration {
        self.0.lock().now
    }

    /// The true time of day.
    pub fn time_of_day(&self) -> Timestamp {
        EPOCH + self.now()
    }

    pub fn sleep(&self, duration: Duration) -> Sleep {
        Sleep {
            handle: self.clone(),
            until: self.now() + duration,
            slot: None,
        }
    }

    /// Calls for one moment are made in the order in which they were asked for.
    pub fn call_at(&self, at: Duration, call: impl FnOnce() + Send + 'static) {
        self.0.lock().set(at, Timer::Call(Box::new(call)));
    }

    pub fn spawn(&self, process: Process, task: impl Future<Output = ()> + Send + 'static) {
        self.0.lock().spawned.push((process, Box::pin(task)));
    }

    /// Drops all of a process's tasks, wherever they are waiting.
    pub fn kill(&self, process: Process) {
        self.0.lock().killed.push(process);
    }
}

pub struct Sleep {
    handle: Handle,
    until: Duration,
    slot: Option<TimerKey>,
}

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        let Self {
            handle,
            until,
            slot,
        } = &mut *self;
        let mut scheduler = handle.0.lock();
        if scheduler.now >= *until {
            return Poll::Ready(());
        }
        match slot.and_then(|slot| scheduler.timers.get_mut(&slot)) {
            Some(Timer::Wake(waker)) => waker.clone_from(context.waker()),
            _ => *slot = Some(scheduler.set(*until, Timer::Wake(context.waker().clone()))),
        }
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        // Dropped outside the lock: a waker may own a task, and so other timers.
        let timer = self
            .slot
            .and_then(|slot| self.handle.0.lock().timers.remove(&slot));
        drop(timer);
    }
}

/// One replica's clock, which is wrong by a fixed amount.
pub struct SkewedClock(pub Handle, pub SignedDuration);

impl Clock for SkewedClock {
    fn now(&self) -> Timestamp {
        self.0.time_of_day() + self.1
    }

    fn uptime(&self) -> Duration {
        self.0.now()
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        Box::pin(self.0.sleep(duration))
    }
}

type Ready = Arc<Mutex<Vec<usize>>>;

struct TaskWaker(usize, Ready);

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let mut ready = self.1.lock();
        if !ready.contains(&self.0) {
            ready.push(self.0);
        }
    }
}

struct Task {
    process: Process,
    future: BoxFuture<'static, ()>,
    waker: Waker,
}

pub struct Executor {
    handle: Handle,
    tasks: Vec<Option<Task>>,
    ready: Ready,
    random: fastrand::Rng,
}

impl Executor {
    pub fn new(handle: Handle, seed: u64) -> Self {
        Self {
            handle,
            tasks: Vec::new(),
            ready: Ready::default(),
            random: fastrand::Rng::with_seed(seed),
        }
    }

    /// Polls one task or fires one timer. False if nothing is left that could ever happen.
    pub fn step(&mut self) -> bool {
        self.take_requests();
        if let Some(index) = self.pick() {
            let poll = |task: &mut Task| {
                task.future
                    .as_mut()
                    .poll(&mut Context::from_waker(&task.waker))
                    .is_ready()
            };
            self.tasks[index].take_if(poll);
            return true;
        }
        let mut scheduler = self.handle.0.lock();
        let Some(((at, _), timer)) = scheduler.timers.pop_first() else {
            return false;
        };
        scheduler.now = at;
        drop(scheduler);
        match timer {
            Timer::Wake(waker) => waker.wake(),
            Timer::Call(call) => call(),
        }
        true
    }

    fn pick(&mut self) -> Option<usize> {
        let mut ready = self.ready.lock();
        let count = ready.len();
        (count > 0).then(|| ready.swap_remove(self.random.usize(..count)))
    }

    fn take_requests(&mut self) {
        let mut scheduler = self.handle.0.lock();
        let (spawned, killed) = (
            std::mem::take(&mut scheduler.spawned),
            std::mem::take(&mut scheduler.killed),
        );
        drop(scheduler);
        for (process, future) in spawned {
            let waker = Waker::from(Arc::new(TaskWaker(
                self.tasks.len(),
                Arc::clone(&self.ready),
            )));
            waker.wake_by_ref();
            self.tasks.push(Some(Task {
                process,
                future,
                waker,
            }));
        }
        for process in killed {
            for task in &mut self.tasks {
                task.take_if(|task| task.process == process);
            }
        }
    }
}

/// Timers and tasks hold handles, so they would otherwise keep each other alive.
impl Drop for Executor {
    fn drop(&mut self) {
        self.tasks.clear();
        let stopped = Scheduler {
            now: self.handle.now(),
            ..Scheduler::default()
        };
        let rest = std::mem::replace(&mut *self.handle.0.lock(), stopped);
        drop(rest);
    }
}
