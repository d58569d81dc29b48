//! `/healthz`, `/readyz` and `/metrics`.
//!
//! Neither probe asks the API server. A replica that cannot reach it still gives a refusal that
//! says so, and restarting it would mend nothing.

use std::{fmt, io, mem, sync::Arc, time::Duration};

use axum::{
    Router,
    body::Body,
    extract::{Query, State},
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
    routing::get,
};
use futures::stream;
use tokio::sync::{Semaphore, mpsc, watch};
use tokio_util::sync::CancellationToken;

use super::{
    callers::{TokenAuthorizer, TokenError},
    certificates::Tls,
    listener::Limits,
};
use crate::telemetry::{Metrics, Scope};

/// The callers are a kubelet and a few scrapers, which reconnect when they must.
pub const CONNECTIONS: Limits = Limits {
    connections: 64,
    first_request: Duration::from_secs(10),
    idle: Duration::from_secs(30),
};

/// Writing the cluster's gauges takes time and memory that grow with the cluster, so further
/// scrapes wait their turn.
const LARGE_PAGES: usize = 2;

/// Such a page runs to megabytes, and only about this much of it is in memory at once.
const CHUNK: usize = 32 << 10;

const STILL_READING: &str = "still reading the cluster\n";

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub struct Probes {
    metrics: Arc<Metrics>,
    /// `None` if standalone, where no API server can review a token.
    authorizer: Option<TokenAuthorizer>,
    tls: Arc<Tls>,
    ready: watch::Receiver<bool>,
    draining: CancellationToken,
    pages: Arc<Semaphore>,
}

impl Probes {
    pub fn new(
        metrics: Arc<Metrics>,
        authorizer: Option<TokenAuthorizer>,
        tls: Arc<Tls>,
        ready: watch::Receiver<bool>,
        draining: CancellationToken,
    ) -> Self {
        Self {
            metrics,
            authorizer,
            tls,
            ready,
            draining,
            pages: Arc::new(Semaphore::new(LARGE_PAGES)),
        }
    }

    pub fn routes(self) -> Router {
        Router::new()
            .route("/healthz", get(async || "ok\n"))
            .route("/readyz", get(readyz))
            .route("/metrics", get(metrics))
            .fallback(async || {
                (
                    StatusCode::NOT_FOUND,
                    "this port serves /healthz, /readyz and /metrics\n",
                )
            })
            .with_state(Arc::new(self))
    }

    fn unready(&self) -> Option<&'static str> {
        if self.draining.is_cancelled() {
            Some("shutting down\n")
        } else if !*self.ready.borrow() {
            Some(STILL_READING)
        } else if self.tls.expiries().is_empty() {
            Some("no certificate yet: the log says why\n")
        } else {
            None
        }
    }
}

async fn readyz(State(probes): State<Arc<Probes>>) -> (StatusCode, &'static str) {
    probes.unready().map_or((StatusCode::OK, "ok\n"), |why| {
        (StatusCode::SERVICE_UNAVAILABLE, why)
    })
}

#[derive(serde::Deserialize)]
struct Scrape {
    scope: Option<Scope>,
}

/// Passes a page on in chunks, and waits while the scraper has yet to take the last one.
struct Chunks {
    text: String,
    sender: mpsc::Sender<io::Result<String>>,
}

impl Chunks {
    fn flush(&mut self) -> fmt::Result {
        self.sender
            .blocking_send(Ok(mem::take(&mut self.text)))
            .map_err(|_| fmt::Error)
    }
}

impl fmt::Write for Chunks {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.text.push_str(text);
        if self.text.len() < CHUNK {
            Ok(())
        } else {
            self.flush()
        }
    }
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers
        .get(header::AUTHORIZATION)?
        .to_str()
        .ok()?
        .split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

fn refuse(error: TokenError) -> Response {
    let challenge = [(header::WWW_AUTHENTICATE, "Bearer")];
    (error.status_code(), challenge, format!("{error}\n")).into_response()
}

async fn metrics(
    State(probes): State<Arc<Probes>>,
    Query(Scrape { mut scope }): Query<Scrape>,
    headers: HeaderMap,
) -> Response {
    if !*probes.ready.borrow() {
        // A cache that is still filling would report figures that are too low.
        if scope == Some(Scope::Cluster) {
            return (StatusCode::SERVICE_UNAVAILABLE, STILL_READING).into_response();
        }
        scope = Some(Scope::Replica);
    }
    if scope != Some(Scope::Replica)
        && let Some(authorizer) = &probes.authorizer
        && let Err(error) = authorizer.authorize(bearer_token(&headers)).await
    {
        probes.metrics.count_rejection("token");
        tracing::debug!(%error, "scrape of the cluster's gauges refused");
        if scope.is_some() || error != TokenError::Missing {
            return refuse(error);
        }
        // The replica's own metrics name no tenant. They keep the alerts working, including the
        // one that reports this rejection.
        scope = Some(Scope::Replica);
    }
    probes.metrics.set_ready(probes.unready().is_none());
    for (certificate, at) in probes.tls.expiries() {
        probes
            .metrics
            .set_certificate_expiry(certificate, at.as_second());
    }
    let turn = if scope == Some(Scope::Replica) {
        None
    } else {
        probes.pages.clone().acquire_owned().await.ok()
    };
    let (sender, mut receiver) = mpsc::channel(1);
    // On a thread of its own, so that reviews do not wait for a large page.
    tokio::task::spawn_blocking(move || {
        let mut chunks = Chunks {
            text: String::new(),
            sender,
        };
        if let Err(error) = probes
            .metrics
            .encode(scope, &mut chunks)
            .and_then(|()| chunks.flush())
        {
            // This breaks the connection, so that half a page does not pass for a whole one.
            let _ = chunks.sender.blocking_send(Err(io::Error::other(error)));
        }
        drop(turn);
    });
    let body = Body::from_stream(stream::poll_fn(move |context| receiver.poll_recv(context)));
    ([(header::CONTENT_TYPE, OPEN_METRICS)], body).into_response()
}
