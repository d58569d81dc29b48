//! Work that is under way, and that others join rather than start again.

use futures::{
    FutureExt,
    future::{BoxFuture, Shared, WeakShared},
};
use parking_lot::Mutex;

/// At most one piece of work at a time. It goes on while anyone waits for it.
///
/// A lock that waiters took in turn would not do. Each would get its turn just before its review's
/// deadline, and take the work down with it, so that on a slow API server none would ever finish.
pub(super) struct SingleFlight<T>(Mutex<Option<WeakShared<BoxFuture<'static, T>>>>);

impl<T> Default for SingleFlight<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> SingleFlight<T> {
    /// The work under way or, if there is none, the work that `start` makes.
    pub(super) fn join<F>(&self, start: impl FnOnce() -> F) -> Shared<BoxFuture<'static, T>>
    where
        F: Future<Output = T> + Send + 'static,
    {
        let mut current = self.0.lock();
        current
            .as_ref()
            .and_then(WeakShared::upgrade)
            .filter(|work| work.peek().is_none())
            .unwrap_or_else(|| {
                let work = start().boxed().shared();
                *current = work.downgrade();
                work
            })
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use super::*;

    #[test]
    fn work_outlives_the_one_who_began_it_and_is_not_joined_once_done() {
        let (flight, (finish, finished)) =
            (SingleFlight::default(), tokio::sync::oneshot::channel());
        let mut first = flight.join(|| finished.map(Result::unwrap));
        assert_eq!((&mut first).now_or_never(), None);
        let second = flight.join(pending);
        drop(first);
        finish.send(1).unwrap();
        assert_eq!(second.clone().now_or_never(), Some(1));
        assert_eq!(flight.join(|| ready(2)).now_or_never(), Some(2));
    }
}
