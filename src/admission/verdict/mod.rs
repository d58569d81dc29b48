//! Verdicts. A refusal is a value with its numbers, and is worded here and nowhere else.

mod cause;
mod delay;
mod refusal;
pub(super) mod text;
mod warning;

pub use cause::StatusCause;
pub use delay::RetryReason;
pub use refusal::{BudgetCut, RETRYABLE_PREFIX, Refusal};
pub use warning::Warning;

/// What a review found. With no refusal, the request is admitted.
#[derive(Debug, Default)]
pub struct Verdict {
    /// Every reason to refuse, in the order found.
    pub refusals: Vec<Refusal>,
    /// What the user should know either way.
    pub warnings: Vec<String>,
}

impl Verdict {
    /// Whether the request is refused.
    pub fn is_refused(&self) -> bool {
        !self.refusals.is_empty()
    }

    /// Adds a warning.
    pub fn warn(&mut self, warning: &Warning) {
        self.warnings.push(warning.to_string());
    }

    /// The HTTP code of the refusal, if it is one. Wrong content comes first, since no wait or
    /// budget would mend it.
    pub fn code(&self) -> Option<u16> {
        [422, 403, 500, 429]
            .into_iter()
            .find(|&code| self.refusals.iter().any(|refusal| refusal.code() == code))
    }

    /// The code for a request that updates an object. `kubectl apply --force` and Flux take 422 to
    /// mean that a field is immutable, and then delete the object in order to create it anew.
    pub fn code_for_update(&self) -> Option<u16> {
        self.code().map(|code| if code == 422 { 403 } else { code })
    }

    /// Every reason to refuse, on one line.
    pub fn format_message(&self) -> String {
        let sentences = self.refusals.iter().map(ToString::to_string);
        sentences
            .reduce(|all, next| format!("{}. Also, {next}", all.trim_end_matches('.')))
            .unwrap_or_default()
    }

    /// Seconds after which the client should try again, if it should.
    pub fn retry_after(&self) -> Option<u32> {
        let seconds = |refusal: &Refusal| match refusal {
            // Clients try 11 times. With the 2 s that each review waits, that outlasts a hold whose
            // write never lands.
            Refusal::Undecided(RetryReason::Settling { .. } | RetryReason::TooManyHolds(_)) => {
                Some(3)
            }
            // A quota mostly takes under a second. Where it is slow, the same 11 tries are spread
            // over half a minute.
            Refusal::Undecided(RetryReason::Gate { waited, .. }) => {
                u32::try_from((waited / 2).clamp(1, 8)).ok()
            }
            Refusal::Undecided(_) => Some(1),
            _ => None,
        };
        self.refusals
            .iter()
            .map(seconds)
            .reduce(|a, b| Some(a?.max(b?)))
            .flatten()
    }
}

impl From<Refusal> for Verdict {
    fn from(refusal: Refusal) -> Self {
        Self {
            refusals: vec![refusal],
            warnings: Vec::new(),
        }
    }
}
