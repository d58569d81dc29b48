//! The error type of this module's functions.

use std::fmt::Display;

use crate::cluster;

/// Why an analysis or an edit failed.
#[derive(Debug, thiserror::Error)]
pub enum AnalysisError {
    /// An option is invalid, and nothing was written.
    #[error("{0}")]
    InvalidInput(String),
    /// A request was refused or failed, or its result cannot be used.
    #[error("{0}")]
    Failed(String),
}

impl AnalysisError {
    pub fn new(cause: impl Display) -> Self {
        Self::Failed(cause.to_string())
    }

    pub fn invalid_input(cause: impl Display) -> Self {
        Self::InvalidInput(cause.to_string())
    }
}

impl From<cluster::Error> for AnalysisError {
    fn from(error: cluster::Error) -> Self {
        Self::new(error)
    }
}
