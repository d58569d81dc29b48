//! How a command ends when it does not succeed.

use std::{fmt::Display, process::ExitCode};

use super::output;
use crate::analysis::error::AnalysisError;

/// Why a command did not succeed.
#[derive(Debug, thiserror::Error)]
pub enum CommandError {
    #[error(transparent)]
    Analysis(AnalysisError),
    /// The command has already said what went wrong.
    #[error("see the errors above")]
    Reported,
}

impl CommandError {
    /// A refusal, or something that broke.
    pub fn new(cause: impl Display) -> Self {
        AnalysisError::new(cause).into()
    }

    /// Wrong usage that clap cannot see.
    pub fn usage(cause: impl Display) -> Self {
        AnalysisError::invalid_input(cause).into()
    }

    pub(super) fn report(&self) {
        if !matches!(self, Self::Reported) {
            output::error(self);
        }
    }

    pub(super) fn exit_code(&self) -> ExitCode {
        match self {
            Self::Analysis(AnalysisError::InvalidInput(_)) => ExitCode::from(2),
            _ => ExitCode::FAILURE,
        }
    }
}

impl<E: Into<AnalysisError>> From<E> for CommandError {
    fn from(error: E) -> Self {
        Self::Analysis(error.into())
    }
}
