//! The errors that end a review before it has a verdict.

use crate::{
    admission::{Refusal, RetryReason},
    cluster,
    input::{Problem, quoted},
};

/// Why a review reached no verdict.
#[derive(Debug, thiserror::Error)]
pub(super) enum ReviewError {
    #[error(transparent)]
    Cluster(#[from] cluster::Error),
    #[error(transparent)]
    Object(#[from] serde_json::Error),
}

impl ReviewError {
    /// What the sender of this object is told.
    pub(super) fn into_refusal(self, kind: &'static str, name: &str) -> Refusal {
        match self {
            Self::Object(error) => {
                let problems = Problem::new("object", quoted(&error.to_string())).into();
                Refusal::Invalid {
                    kind,
                    name: name.into(),
                    problems,
                }
            }
            Self::Cluster(error @ cluster::Error::Refused(_)) => {
                Refusal::ApiRejected(error.to_string())
            }
            Self::Cluster(error) => Refusal::Undecided(RetryReason::Unreachable(error.to_string())),
        }
    }
}
