//! Traffic through the webhooks while a test does something that must not disturb it.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    thread,
    time::Duration,
};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{Cluster, wait_until};

const CLIENTS: usize = 4;

/// Between one client's requests, so that other tests get some of the machine.
const PAUSE: Duration = Duration::from_millis(20);

impl Cluster {
    /// Sends reviews from before `action` until after it, and asserts that none failed.
    #[track_caller]
    pub fn under_load(&self, action: impl FnOnce()) {
        let (sent, failures, done) = (
            AtomicUsize::new(0),
            Mutex::new(Vec::new()),
            CancellationToken::new(),
        );
        let some_more = || {
            let target = sent.load(Ordering::Relaxed) + 5 * CLIENTS;
            wait_until("the load runs", || sent.load(Ordering::Relaxed) >= target);
        };
        thread::scope(|scope| {
            let _stop_even_on_panic = done.drop_guard_ref();
            for _ in 0..CLIENTS {
                scope.spawn(|| {
                    while !done.is_cancelled() {
                        let failure = self.probe().err();
                        failures.lock().extend(failure);
                        sent.fetch_add(1, Ordering::Relaxed);
                        thread::sleep(PAUSE);
                    }
                });
            }
            some_more();
            action();
            some_more();
        });
        let failures = failures.into_inner();
        assert!(
            failures.is_empty(),
            "{} of {sent:?} requests failed; the first: {}",
            failures.len(),
            failures[0]
        );
    }
}
