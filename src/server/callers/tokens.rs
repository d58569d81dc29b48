//! Authorizes a bearer token to read the gauges that name tenants.

use std::{collections::HashMap, time::Duration};

use axum::http::StatusCode;
use k8s_openapi::api::{
    authentication::v1::{TokenReview, TokenReviewSpec},
    authorization::v1::{NonResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec},
};
use kube::{Api, Client, api::PostParams};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use super::api::{Error, Lookups};

/// How long an authorized token is accepted without a new review.
const CACHE_TTL: Duration = Duration::from_mins(1);

/// How long an authorized token is accepted while reviews fail, so that scrapes outlast a restart
/// of the API server.
const STALE_CACHE_TTL: Duration = Duration::from_mins(5);

/// Below Prometheus' default scrape timeout of 10 s. Above the longest wait in `Lookups`' queue,
/// which holds at most one review for each connection to the ops port.
const REVIEW_TIMEOUT: Duration = Duration::from_secs(5);

/// Past this, the token with the oldest review is evicted.
const MAX_CACHED_TOKENS: usize = 64;

/// A ServiceAccount's token takes about 1 KiB.
const MAX_TOKEN_BYTES: usize = 4096;

/// Why a scrape does not get the cluster's gauges.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TokenError {
    #[error(
        "the gauges of tenants need a bearer token whose user has the verb \"get\" on the \
         non-resource URL /metrics; /metrics?scope=replica needs none"
    )]
    Missing,
    #[error("the API server does not accept this bearer token")]
    Invalid,
    #[error("this bearer token's user lacks the verb \"get\" on the non-resource URL /metrics")]
    Forbidden,
    #[error("cannot review this bearer token: the API server failed or timed out; try again")]
    ReviewFailed,
}

impl TokenError {
    pub fn status_code(self) -> StatusCode {
        match self {
            Self::Missing | Self::Invalid => StatusCode::UNAUTHORIZED,
            Self::Forbidden => StatusCode::FORBIDDEN,
            Self::ReviewFailed => StatusCode::TOO_MANY_REQUESTS,
        }
    }
}

/// Reviews tokens with the API server, and caches those that it authorizes.
pub struct TokenAuthorizer {
    /// Not shared with `Callers`, so that invalid tokens cannot delay admission reviews.
    lookups: Lookups,
    authorized_at: Mutex<HashMap<String, Instant>>,
}

impl TokenAuthorizer {
    pub fn new(client: Client) -> Self {
        Self {
            lookups: Lookups::new(client),
            authorized_at: Mutex::default(),
        }
    }

    /// Succeeds if the user of `token` has the verb `get` on the non-resource URL `/metrics`.
    pub async fn authorize(&self, token: Option<&str>) -> Result<(), TokenError> {
        let token = token.ok_or(TokenError::Missing)?;
        if token.is_empty() || token.len() > MAX_TOKEN_BYTES {
            return Err(TokenError::Invalid);
        }
        if self.is_cached(token, CACHE_TTL) {
            return Ok(());
        }
        let review = Box::pin(review_token(&self.lookups.client, token));
        match timeout(REVIEW_TIMEOUT, self.lookups.run(review)).await {
            Ok(Some(Ok(()))) => {
                self.cache_token(token);
                Ok(())
            }
            Ok(Some(Err(denial))) => {
                self.authorized_at.lock().remove(token);
                Err(denial)
            }
            Ok(None) | Err(_) if self.is_cached(token, STALE_CACHE_TTL) => Ok(()),
            Ok(None) | Err(_) => Err(TokenError::ReviewFailed),
        }
    }

    fn is_cached(&self, token: &str, ttl: Duration) -> bool {
        let cache = self.authorized_at.lock();
        cache.get(token).is_some_and(|time| time.elapsed() < ttl)
    }

    fn cache_token(&self, token: &str) {
        let mut cache = self.authorized_at.lock();
        cache.insert(token.to_owned(), Instant::now());
        if cache.len() > MAX_CACHED_TOKENS {
            let oldest = cache.values().min().copied();
            cache.retain(|_, time| Some(*time) != oldest);
        }
    }
}

/// The outer error is a failed API call, and the inner one the API server's denial.
async fn review_token(client: &Client, token: &str) -> Result<Result<(), TokenError>, Error> {
    let params = PostParams::default();
    let spec = TokenReviewSpec {
        token: Some(token.to_owned()),
        audiences: None,
    };
    let review = Api::all(client.clone())
        .create(
            &params,
            &TokenReview {
                spec,
                ..TokenReview::default()
            },
        )
        .await?;
    let status = review.status.unwrap_or_default();
    let (Some(true), Some(user)) = (status.authenticated, status.user) else {
        return Ok(Err(TokenError::Invalid));
    };

    let metrics = NonResourceAttributes {
        path: Some("/metrics".to_owned()),
        verb: Some("get".to_owned()),
    };
    let spec = SubjectAccessReviewSpec {
        user: user.username,
        uid: user.uid,
        groups: user.groups,
        extra: user.extra,
        non_resource_attributes: Some(metrics),
        resource_attributes: None,
    };
    let review = SubjectAccessReview {
        spec,
        ..SubjectAccessReview::default()
    };
    let review = Api::all(client.clone()).create(&params, &review).await?;
    let is_allowed = review.status.is_some_and(|status| status.allowed);
    Ok(is_allowed.then_some(()).ok_or(TokenError::Forbidden))
}
