//! The polling loop and the retry loop of every operation.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::error::AnalysisError;

/// The most attempts of a read-modify-write.
const MAX_ATTEMPTS: u64 = 20;

/// The usual minimum interval between two probes.
pub const MIN_POLL_INTERVAL: Duration = Duration::from_millis(50);
pub const MAX_POLL_INTERVAL: Duration = Duration::from_secs(2);

/// Calls `probe` with the elapsed time until it returns true, and at least once. Returns false if
/// `timeout` expires first. The interval is a tenth of the elapsed time, from `min_interval` to
/// [`MAX_POLL_INTERVAL`].
///
/// A watch would need more than the `get` that a team lead has.
pub async fn poll_until<E>(
    timeout: Duration,
    min_interval: Duration,
    mut probe: impl AsyncFnMut(Duration) -> Result<bool, E>,
) -> Result<bool, E> {
    let start = Instant::now();
    while !probe(start.elapsed()).await? {
        let Some(remaining) = timeout.checked_sub(start.elapsed()) else {
            return Ok(false);
        };
        let interval = (start.elapsed() / 10).clamp(min_interval, MAX_POLL_INTERVAL);
        sleep(interval.min(remaining)).await;
    }
    Ok(true)
}

/// Calls `attempt` until it returns `Some`; `None` stands for a `resourceVersion` conflict. The
/// backoff is random and grows, so that concurrent writers desynchronize. `subject` names the object
/// in the error after [`MAX_ATTEMPTS`].
pub async fn retry_on_conflict<T, E: From<AnalysisError>>(
    subject: &str,
    mut attempt: impl AsyncFnMut() -> Result<Option<T>, E>,
) -> Result<T, E> {
    for attempt_count in 1..=MAX_ATTEMPTS {
        if let Some(result) = attempt().await? {
            return Ok(result);
        }
        sleep(Duration::from_millis(fastrand::u64(..20 * attempt_count))).await;
    }
    Err(AnalysisError::new(format!(
        "{subject} was changed by others during each of {MAX_ATTEMPTS} attempts; try again"
    ))
    .into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn polling_probes_once_with_no_timeout_and_stops_at_the_first_success() {
        for (timeout, expected) in [(Duration::ZERO, (false, 1)), (Duration::MAX, (true, 3))] {
            let mut probe_count = 0;
            let probe = async |_| {
                probe_count += 1;
                Ok::<_, AnalysisError>(probe_count == 3)
            };
            let is_done = poll_until(timeout, Duration::ZERO, probe).await.unwrap();
            assert_eq!((is_done, probe_count), expected);
        }
    }

    #[tokio::test]
    async fn a_conflict_is_retried_and_an_error_is_not() {
        let mut results = vec![Ok(Some(1)), Err(AnalysisError::new("refused")), Ok(None)];
        let error = retry_on_conflict("it", async || results.pop().unwrap()).await;
        assert_eq!(error.unwrap_err().to_string(), "refused");
        assert_eq!(results.len(), 1);
    }
}
