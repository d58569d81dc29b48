//! The calls that callers can make us send to the API server, bounded in rate, number, time and
//! size.

use std::time::Duration;

use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::Request;
use kube::{Client, core::Status};
use serde::de::DeserializeOwned;
use tokio::{
    sync::{Mutex, Semaphore},
    time::{Interval, MissedTickBehavior, interval, timeout},
};
use tower::BoxError;

/// Between the starts of two lookups, whoever causes them.
const GAP: Duration = Duration::from_millis(50);
const AT_ONCE: usize = 2;

/// Longer than a caller waits: a late answer still serves its next call.
const TIMEOUT: Duration = Duration::from_secs(20);

/// The most that one reply may take.
const MAX_REPLY: usize = 8 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the reply is larger than {} MiB", MAX_REPLY >> 20)]
    TooLarge,
    #[error("the API server refused: {0}")]
    Refused(String),
    #[error("the API server did not answer within {TIMEOUT:?}")]
    Timeout,
    #[error(transparent)]
    Client(#[from] kube::Error),
    #[error("the reply is unreadable: {0}")]
    Unreadable(BoxError),
}

pub struct Lookups {
    pub client: Client,
    starts: Mutex<Interval>,
    running: Semaphore,
}

impl Lookups {
    pub fn new(client: Client) -> Self {
        let mut starts = interval(GAP);
        starts.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self {
            client,
            starts: Mutex::new(starts),
            running: Semaphore::new(AT_ONCE),
        }
    }

    /// Runs a lookup when its turn comes, and logs why if it fails.
    pub async fn run<T>(&self, lookup: impl Future<Output = Result<T, Error>>) -> Option<T> {
        let _turn = self.running.acquire().await.ok()?;
        self.starts.lock().await.tick().await;
        match timeout(TIMEOUT, lookup)
            .await
            .unwrap_or(Err(Error::Timeout))
        {
            Ok(value) => Some(value),
            Err(error) => {
                tracing::warn!(%error, "cannot find out who a caller is");
                None
            }
        }
    }
}

/// Sends one request, and reads a reply of bounded size.
pub async fn send<T: DeserializeOwned>(
    client: &Client,
    request: Request<Vec<u8>>,
) -> Result<T, Error> {
    let (head, body) = client.send(request.map(Into::into)).await?.into_parts();
    let body = match Limited::new(body, MAX_REPLY).collect().await {
        Ok(body) => body.to_bytes(),
        Err(error) if error.is::<LengthLimitError>() => return Err(Error::TooLarge),
        Err(error) => return Err(Error::Unreadable(error)),
    };
    if !head.status.is_success() {
        let status = serde_json::from_slice::<Status>(&body);
        return Err(Error::Refused(
            status.map_or_else(|_| head.status.to_string(), |status| status.message),
        ));
    }
    serde_json::from_slice(&body).map_err(|error| Error::Unreadable(error.into()))
}
