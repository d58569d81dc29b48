//! `POST /mutate` and `POST /validate`: from a request to the bytes of a review, within bounds of
//! memory and time.

use std::{sync::Arc, time::Duration};

use axum::{
    Extension, Router,
    body::{Body, HttpBody},
    extract::{Request, State},
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
    routing::post,
};
use http_body_util::{BodyExt, Limited};
use jiff::SignedDuration;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::{Instant, timeout, timeout_at},
};
use tokio_util::sync::CancellationToken;

use super::{
    callers::{Callers, Peer, Refusal, echo, has_proxy_header},
    listener::{Activity, Limits},
};
use crate::{
    telemetry::Metrics,
    webhook::{MalformedReview, Phase, Webhook},
};

/// The API server drops an idle connection after 90 s. Were we first, it could send a review into a
/// closing one.
pub const CONNECTIONS: Limits = Limits {
    connections: 2 * MAX_IN_FLIGHT,
    first_request: DEFAULT_TIMEOUT,
    idle: Duration::from_mins(2),
};

/// An API server runs 200 writes at once by default.
pub const MAX_IN_FLIGHT: usize = 512;

/// The API server takes objects of up to 3 MiB, and a review holds the old one and the new.
pub const MAX_REVIEW: usize = 8 << 20;

/// An ordinary review is far smaller. It draws on no shared memory, so large ones cannot starve it.
const SMALL_REVIEW: usize = 64 << 10;

/// What all larger reviews may hold together.
pub const LARGE_REVIEWS: usize = 4 * MAX_REVIEW;

/// Kubernetes' default and greatest `timeoutSeconds`.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_TIMEOUT: Duration = Duration::from_secs(30);

/// The API server rounds the time that it has left up to whole seconds.
const ROUNDING: Duration = Duration::from_secs(1);

/// How long the body of a rejected request is read and dropped. Closing on unread data could reset
/// the reply away.
const LINGER: Duration = Duration::from_millis(500);

/// Why a request gets no review.
#[derive(Debug, thiserror::Error)]
enum Rejection {
    #[error(transparent)]
    Caller(#[from] Refusal),
    #[error(transparent)]
    Malformed(#[from] MalformedReview),
    #[error("the query parameter timeout must be a positive duration, such as timeout=10s")]
    Timeout,
    #[error("cannot read the body: {0}")]
    Unreadable(axum::Error),
    #[error("the body did not arrive within {0:?}")]
    Slow(Duration),
    #[error("the review is larger than the limit of {} MiB", MAX_REVIEW >> 20)]
    TooLarge,
    #[
        error(
            "large reviews already take the {} MiB set aside for them; try again",
            LARGE_REVIEWS >> 20
        )
    ]
    Memory,
    #[error("{MAX_IN_FLIGHT} reviews are in flight already; try again")]
    InFlight,
    #[error("the review was not decided within {0:?}; try again")]
    Undecided(Duration),
}

impl Rejection {
    /// The status, and the `reason` in the metrics.
    fn class(&self) -> (StatusCode, &'static str) {
        match self {
            Self::Caller(refusal) => (refusal.status(), refusal.reason()),
            Self::Malformed(_) | Self::Timeout | Self::Unreadable(_) => {
                (StatusCode::BAD_REQUEST, "malformed")
            }
            Self::Slow(_) => (StatusCode::REQUEST_TIMEOUT, "slow"),
            Self::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, "size"),
            Self::Memory => (StatusCode::TOO_MANY_REQUESTS, "memory"),
            Self::InFlight => (StatusCode::TOO_MANY_REQUESTS, "in_flight"),
            Self::Undecided(_) => (StatusCode::SERVICE_UNAVAILABLE, "deadline"),
        }
    }
}

pub struct Reviews {
    webhook: Arc<dyn Webhook>,
    /// `None` if whoever completes a handshake is answered.
    callers: Option<Arc<Callers>>,
    metrics: Arc<Metrics>,
    draining: CancellationToken,
    in_flight: Semaphore,
    /// One permit for each byte.
    memory: Semaphore,
}

impl Reviews {
    pub fn new(
        webhook: Arc<dyn Webhook>,
        callers: Option<Arc<Callers>>,
        metrics: Arc<Metrics>,
        draining: CancellationToken,
    ) -> Self {
        let in_flight = Semaphore::new(MAX_IN_FLIGHT);
        let memory = Semaphore::new(LARGE_REVIEWS);
        Self {
            webhook,
            callers,
            metrics,
            draining,
            in_flight,
            memory,
        }
    }

    pub fn routes(self) -> Router {
        let review = |phase| {
            post(
                move |State(reviews): State<Arc<Self>>,
                      Extension(peer): Extension<Arc<Peer>>,
                      Extension(connection),
                      request| async move {
                    reviews.respond(phase, request, &peer, &connection).await
                },
            )
        };
        let echo = async |State(reviews): State<Arc<Self>>,
                          Extension(peer): Extension<Arc<Peer>>,
                          request| reviews.echo(request, &peer).await;
        Router::new()
            .route("/mutate", review(Phase::Mutate))
            .route("/validate", review(Phase::Validate))
            .route(echo::ROUTE, post(echo))
            .fallback(async || {
                (
                    StatusCode::NOT_FOUND,
                    "this port serves POST /mutate and POST /validate\n",
                )
            })
            .with_state(Arc::new(self))
    }

    async fn respond(
        &self,
        phase: Phase,
        mut request: Request,
        peer: &Peer,
        connection: &Activity,
    ) -> Response {
        let mut response = match self.answer(phase, &mut request, peer, connection).await {
            Ok(review) => ([(header::CONTENT_TYPE, "application/json")], review).into_response(),
            Err(rejection) => self.reject(&rejection, request.into_body()).await,
        };
        // The client then takes its next review to another replica, and never finds this connection
        // closed under it.
        if self.draining.is_cancelled() {
            response
                .headers_mut()
                .insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }

    async fn answer(
        &self,
        phase: Phase,
        request: &mut Request,
        peer: &Peer,
        connection: &Activity,
    ) -> Result<Vec<u8>, Rejection> {
        let allowed = time_allowed(request.uri().query()).ok_or(Rejection::Timeout)?;
        let deadline = Instant::now() + allowed;
        // Before the body is read, so that a caller who is refused takes no memory.
        if let Some(callers) = &self.callers {
            timeout_at(deadline, callers.admit_review(peer, request.headers()))
                .await
                .unwrap_or(Err(Refusal::LookupFailed))?;
        }
        let read = timeout_at(deadline, self.read(request.body_mut())).await;
        let (body, _memory) = read.unwrap_or(Err(Rejection::Slow(allowed)))?;

        // Taken only now, so that slow senders hold no place.
        let _place = self
            .in_flight
            .try_acquire()
            .map_err(|_| Rejection::InFlight)?;
        let time_left = deadline
            .saturating_duration_since(Instant::now())
            .saturating_sub(ROUNDING.min(allowed / 2));
        let outcome = connection
            .decide(timeout_at(
                deadline,
                self.webhook.review(phase, &body, time_left),
            ))
            .await;
        match outcome {
            Ok(answer) => Ok(answer?),
            Err(_) => Err(Rejection::Undecided(allowed)),
        }
    }

    /// Tells any caller its own address.
    async fn echo(&self, request: Request, peer: &Peer) -> Response {
        let origin = echo::Origin {
            address: peer.address,
            is_relayed: has_proxy_header(request.headers()),
        };
        let body = request.into_body();
        let rejection =
            match timeout(DEFAULT_TIMEOUT, Limited::new(body, SMALL_REVIEW).collect()).await {
                Ok(Ok(review)) => match echo::answer(&review.to_bytes(), origin) {
                    Ok(response) => return response,
                    Err(error) => MalformedReview(error.to_string()).into(),
                },
                Ok(Err(error)) => Rejection::Unreadable(axum::Error::new(error)),
                Err(_) => Rejection::Slow(DEFAULT_TIMEOUT),
            };
        self.reject(&rejection, Body::empty()).await
    }

    /// Reads a body. Memory is charged as bytes arrive, so that announcing a large one takes none
    /// from others.
    async fn read(&self, body: &mut Body) -> Result<(Vec<u8>, SemaphorePermit<'_>), Rejection> {
        let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        if announced > MAX_REVIEW {
            return Err(Rejection::TooLarge);
        }
        let charge = |bytes: usize| {
            let permits = u32::try_from(bytes)
                .ok()
                .and_then(|bytes| self.memory.try_acquire_many(bytes).ok());
            permits.ok_or(Rejection::Memory)
        };
        let (mut bytes, mut held) = (Vec::with_capacity(announced.min(SMALL_REVIEW)), charge(0)?);
        while let Some(frame) = body.frame().await {
            let Ok(chunk) = frame.map_err(Rejection::Unreadable)?.into_data() else {
                continue;
            };
            let length = bytes.len() + chunk.len();
            if length > MAX_REVIEW {
                return Err(Rejection::TooLarge);
            }
            if length > SMALL_REVIEW {
                held.merge(charge(length - held.num_permits())?);
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok((bytes, held))
    }

    async fn reject(&self, rejection: &Rejection, mut body: Body) -> Response {
        let (status, reason) = rejection.class();
        self.metrics.count_rejection(reason);
        tracing::debug!(%rejection, "request rejected");
        let _ = timeout(LINGER, async {
            while let Some(Ok(_)) = body.frame().await {}
        })
        .await;
        // With this header the API server tries again by itself, within the webhook's timeout.
        let retry =
            (status == StatusCode::TOO_MANY_REQUESTS).then_some([(header::RETRY_AFTER, "1")]);
        (status, retry, format!("{rejection}\n")).into_response()
    }
}

/// The time that the caller will wait, from `?timeout=10s`. `None` if that is no positive duration.
fn time_allowed(query: Option<&str>) -> Option<Duration> {
    let Some(value) = query.and_then(|query| {
        query
            .split('&')
            .find_map(|pair| pair.strip_prefix("timeout="))
    }) else {
        return Some(DEFAULT_TIMEOUT);
    };
    let allowed = value
        .parse::<SignedDuration>()
        .ok()
        .filter(SignedDuration::is_positive)?;
    Some(allowed.unsigned_abs().min(MAX_TIMEOUT))
}
