//! Something to say about a location in a file.

use std::fmt::Display;

use serde::Serialize;

use crate::{
    admission::{Findings, Refusal, Verdict},
    manifest::{
        Object, Source, {self},
    },
};

/// Whether a cluster would refuse it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// It would be refused, or cannot be read.
    Error,
    /// It would be admitted.
    Warning,
}

/// One error or warning.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CheckFinding {
    /// Where the object starts, or where the file cannot be read.
    pub at: Source,
    /// How bad it is.
    pub severity: Severity,
    /// The object as kubectl names it, such as `namespace/payments-dev`.
    pub object: Option<String>,
    /// What is wrong, and the fix.
    pub message: String,
}

impl From<manifest::Error> for CheckFinding {
    fn from(error: manifest::Error) -> Self {
        Self {
            at: error.at,
            severity: Severity::Error,
            object: None,
            message: error.message,
        }
    }
}

/// The findings so far.
#[derive(Default)]
pub(super) struct FindingLog(pub(super) Vec<CheckFinding>);

impl FindingLog {
    pub(super) fn add(&mut self, severity: Severity, object: &Object, message: impl Display) {
        let kind = object.kind().to_lowercase();
        let name = object
            .name()
            .or(object.value["metadata"]["generateName"].as_str());
        let named = name.map_or_else(|| kind.clone(), |name| format!("{kind}/{name}"));
        self.0.push(CheckFinding {
            at: object.source.clone(),
            severity,
            object: Some(named),
            message: message.to_string(),
        });
    }

    pub(super) fn add_errors(
        &mut self,
        object: &Object,
        messages: impl IntoIterator<Item = impl Display>,
    ) {
        for message in messages {
            self.add(Severity::Error, object, message);
        }
    }

    pub(super) fn add_warnings(
        &mut self,
        object: &Object,
        messages: impl IntoIterator<Item = impl Display>,
    ) {
        for message in messages {
            self.add(Severity::Warning, object, message);
        }
    }

    /// Each problem of an invalid object gets a line of its own.
    pub(super) fn add_verdict(&mut self, object: &Object, verdict: &Verdict) {
        for refusal in &verdict.refusals {
            match refusal {
                Refusal::Invalid { problems, .. } => self.add_errors(object, problems),
                _ => self.add_errors(object, [refusal]),
            }
        }
        self.add_warnings(object, &verdict.warnings);
    }

    pub(super) fn add_findings(&mut self, object: &Object, findings: Findings) {
        self.add_errors(object, findings.invalid.into_iter().chain(findings.short));
        self.add_warnings(object, findings.warnings);
    }
}
