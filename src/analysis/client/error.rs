//! A request that did not succeed, and what a command may conclude from it.

use hyper::StatusCode;

use crate::analysis::error::AnalysisError;

/// Stands for the 500 that tells of a webhook that did not answer. Unlike others, it means that
/// nothing was stored.
pub(super) const NO_WEBHOOK: StatusCode = StatusCode::FAILED_DEPENDENCY;

/// Stands for the 404 that tells of a kind which the cluster does not have, and not of one missing
/// object.
pub(super) const NOT_SERVED: StatusCode = StatusCode::NOT_IMPLEMENTED;

/// Why a request did not succeed.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    /// The server's answer, if there was one.
    pub(super) code: Option<StatusCode>,
    pub(super) message: String,
    /// The reason of each entry of `details.causes`.
    pub(super) causes: Vec<String>,
}

impl ApiError {
    pub(super) fn without_response(message: String) -> Self {
        Self {
            code: None,
            message,
            causes: Vec::new(),
        }
    }

    pub fn is_forbidden(&self) -> bool {
        self.code == Some(StatusCode::FORBIDDEN)
    }

    /// Whether it is a refusal for this reason, and for no other.
    pub fn has_only_cause(&self, reason: &str) -> bool {
        !self.causes.is_empty() && self.causes.iter().all(|cause| cause == reason)
    }

    pub fn is_not_found(&self) -> bool {
        self.code == Some(StatusCode::NOT_FOUND)
    }

    pub fn is_conflict(&self) -> bool {
        self.code == Some(StatusCode::CONFLICT)
    }

    /// Whether any other request would fail in the same way.
    pub fn is_about_cluster(&self) -> bool {
        self.code
            .is_none_or(|code| code == StatusCode::UNAUTHORIZED || code == NOT_SERVED)
    }

    /// Whether the cluster has no such kind, at that version.
    pub fn is_not_served(&self) -> bool {
        self.code == Some(NOT_SERVED)
    }

    /// Whether the server said no. After any other error a write may have been stored all the same.
    pub fn is_refusal(&self) -> bool {
        self.code.is_some_and(|code| code.is_client_error())
    }
}

impl From<ApiError> for AnalysisError {
    fn from(error: ApiError) -> Self {
        Self::Failed(error.message)
    }
}

/// `None` for what the user may not read.
pub fn ignore_forbidden<T>(result: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match result {
        Err(error) if error.is_forbidden() => Ok(None),
        other => other.map(Some),
    }
}
