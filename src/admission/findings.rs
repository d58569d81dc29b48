//! What a check of something inside an environment found: a workload, or a user's own ResourceQuota
//! or LimitRange.

use super::verdict::{RETRYABLE_PREFIX, Refusal, Verdict};

/// Grounds for refusal, and warnings. Each is one line that names the object.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Findings {
    /// Its content could never work: 422.
    pub invalid: Option<String>,
    /// It needs more than is left: 403.
    pub short: Option<String>,
    /// What is probably not meant.
    pub warnings: Vec<String>,
}

impl Findings {
    /// Nothing but this warning.
    pub fn from_warning(warning: String) -> Self {
        Self {
            warnings: vec![warning],
            ..Self::default()
        }
    }

    /// Whether there is nothing to say.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Every ground for refusal on one line, if there is any.
    pub fn format_refusal(&self) -> Option<String> {
        match (&self.invalid, &self.short) {
            (Some(invalid), Some(short)) => Some(format!("{invalid}. Also, {short}")),
            (invalid, short) => invalid.clone().or_else(|| short.clone()),
        }
    }

    /// Words a shortage so that job runners retry, unless `invalid` would refuse the retry too.
    pub fn mark_shortage_retryable(&mut self) {
        if let (None, Some(short)) = (&self.invalid, &mut self.short) {
            short.insert_str(0, RETRYABLE_PREFIX);
        }
    }

    /// The same findings, with each ground for refusal as a warning.
    pub fn downgrade_to_warnings(self) -> Self {
        Self {
            warnings: self
                .invalid
                .into_iter()
                .chain(self.short)
                .chain(self.warnings)
                .collect(),
            ..Self::default()
        }
    }
}

impl From<Findings> for Verdict {
    fn from(
        Findings {
            invalid,
            short,
            warnings,
        }: Findings,
    ) -> Self {
        Self {
            refusals: invalid
                .map(Refusal::Unworkable)
                .into_iter()
                .chain(short.map(Refusal::InsufficientQuota))
                .collect(),
            warnings,
        }
    }
}
