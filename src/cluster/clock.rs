//! Time, as an argument.

use std::{
    pin::pin,
    time::{Duration, Instant},
};

use futures::future::{BoxFuture, Either, select};
use jiff::Timestamp;

/// The only source of time for the ledger, the reviews and the controller.
pub trait Clock: Send + Sync {
    /// The time of day, for what is stored. It may jump, and differs between replicas.
    fn now(&self) -> Timestamp;

    /// The time since some fixed moment, for delays. It never goes back.
    fn uptime(&self) -> Duration;

    /// Waits.
    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()>;
}

/// The machine's clock, and tokio's timers.
#[derive(Debug)]
pub struct SystemClock(Instant);

impl Default for SystemClock {
    fn default() -> Self {
        Self(Instant::now())
    }
}

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    fn uptime(&self) -> Duration {
        self.0.elapsed()
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        Box::pin(tokio::time::sleep(duration))
    }
}

/// The future's output, or `None` if it takes longer than `limit`.
pub async fn timeout<T>(
    clock: &dyn Clock,
    limit: Duration,
    future: impl Future<Output = T>,
) -> Option<T> {
    match select(pin!(future), clock.sleep(limit)).await {
        Either::Left((output, _)) => Some(output),
        Either::Right(_) => None,
    }
}

/// An uptime at which to stop waiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Deadline(Duration);

impl Deadline {
    /// `timeout` from now.
    pub fn after(clock: &dyn Clock, timeout: Duration) -> Self {
        Self(clock.uptime() + timeout)
    }

    /// The time until it expires.
    pub fn get_remaining(self, clock: &dyn Clock) -> Duration {
        self.0.saturating_sub(clock.uptime())
    }

    /// The future's output, or `None` if the deadline expires first.
    pub async fn run<T>(self, clock: &dyn Clock, future: impl Future<Output = T>) -> Option<T> {
        timeout(clock, self.get_remaining(clock), future).await
    }
}

/// Exponentially growing delays between polls, while a request waits for the controller.
pub struct Backoff<'a> {
    clock: &'a dyn Clock,
    deadline: Deadline,
    delay: Duration,
}

impl<'a> Backoff<'a> {
    /// After this long, a review tells its client to retry.
    const TIMEOUT: Duration = Duration::from_secs(2);
    const MIN_DELAY: Duration = Duration::from_millis(10);
    const MAX_DELAY: Duration = Duration::from_millis(250);

    /// Starts the timeout now.
    pub fn new(clock: &'a dyn Clock) -> Self {
        Self {
            clock,
            deadline: Deadline::after(clock, Self::TIMEOUT),
            delay: Self::MIN_DELAY,
        }
    }

    /// Whether the timeout has passed.
    pub fn is_expired(&self) -> bool {
        self.deadline.get_remaining(self.clock).is_zero()
    }

    /// Sleeps for the next delay. Returns false at once if the timeout has passed.
    pub async fn wait(&mut self) -> bool {
        let remaining = self.deadline.get_remaining(self.clock);
        if remaining.is_zero() {
            return false;
        }
        self.clock.sleep(self.delay.min(remaining)).await;
        self.delay = Self::MAX_DELAY.min(self.delay * 2);
        true
    }
}
