//! A question to the API server that many callers share, and that none of them can make us ask more
//! often.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::Mutex as AsyncMutex,
    time::{Instant, sleep_until},
};

/// What the API server said, which was true at some moment after `asked`.
pub struct Answer<T> {
    pub asked: Instant,
    pub value: T,
}

/// Asks one question at a time, and at most once in each `gap`.
pub struct Paced<T> {
    gap: Duration,
    /// When the question may next be asked. It is locked while it is being asked.
    next: Arc<AsyncMutex<Instant>>,
    latest: Arc<Mutex<Option<Arc<Answer<T>>>>>,
}

impl<T: Send + Sync + 'static> Paced<T> {
    pub fn new(gap: Duration) -> Self {
        Self {
            gap,
            next: Arc::new(AsyncMutex::new(Instant::now())),
            latest: Arc::default(),
        }
    }

    /// The last answer, unless it is older than `age`.
    pub fn within(&self, age: Duration) -> Option<Arc<Answer<T>>> {
        self.latest
            .lock()
            .clone()
            .filter(|answer| answer.asked.elapsed() < age)
    }

    /// An answer to a question that was asked after `moment`, or `None` if `ask` fails.
    pub async fn since(
        &self,
        moment: Instant,
        ask: impl Future<Output = Option<T>> + Send + 'static,
    ) -> Option<Arc<Answer<T>>> {
        if let Some(answer) = self.asked_since(moment) {
            return Some(answer);
        }
        let mut next = self.next.clone().lock_owned().await;
        if let Some(answer) = self.asked_since(moment) {
            return Some(answer);
        }
        sleep_until(*next).await;
        let asked = Instant::now();
        *next = asked + self.gap;
        let latest = self.latest.clone();
        // In a task of its own, or a caller who hangs up would cancel the question that others wait
        // for.
        let task = tokio::spawn(async move {
            let answer = Arc::new(Answer {
                asked,
                value: ask.await?,
            });
            *latest.lock() = Some(answer.clone());
            drop(next);
            Some(answer)
        });
        task.await.ok()?
    }

    fn asked_since(&self, moment: Instant) -> Option<Arc<Answer<T>>> {
        self.latest
            .lock()
            .clone()
            .filter(|answer| answer.asked >= moment)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use futures::future::join_all;

    use super::*;

    #[tokio::test]
    async fn callers_share_a_question_but_never_get_an_answer_from_before_they_came() {
        let paced = Paced::new(Duration::from_millis(1));
        let questions = Arc::new(AtomicUsize::new(0));
        let ask = || {
            let questions = questions.clone();
            async move { Some(questions.fetch_add(1, Ordering::Relaxed)) }
        };

        let start = Instant::now();
        let answers = join_all((0..100).map(|_| paced.since(start, ask()))).await;
        assert!(
            answers
                .iter()
                .all(|answer| answer.as_ref().unwrap().value == 0)
        );
        assert_eq!(paced.since(Instant::now(), ask()).await.unwrap().value, 1);
    }
}
