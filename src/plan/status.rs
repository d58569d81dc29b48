//! What an environment's annotation `allot.dev/status` should say.

use crate::{
    admission::{EnvironmentState, inventory::Stranded},
    api::{EnvironmentStatus, State},
    environment::Environment,
    grant::{Grant, digest},
};

impl Environment {
    /// The status to publish for this state. Its cap is the one that is published already.
    pub fn status(&self, state: &EnvironmentState) -> Option<EnvironmentStatus> {
        let published = self.namespace.status.as_deref();
        let is_counted = self
            .tenant
            .as_ref()
            .is_none_or(|tenant| tenant.ledger().is_some());
        match state.to_state() {
            State::Configured => return None,
            // While the tenant is being counted nothing is known, and a grant that was held back
            // still is.
            State::Configuring if published.is_none() || !is_counted => return published.cloned(),
            _ => {}
        }
        Some(EnvironmentStatus {
            state: state.to_state(),
            reason: state.reason().to_owned(),
            message: self.with_consequence(
                state,
                &state.format_public_message(self.namespace.tenant.as_ref()?),
            ),
            order: published.map_or(self.namespace.id.version, |published| published.order),
            held_back: match state {
                EnvironmentState::WouldBreak(_) => {
                    published.and_then(|published| published.held_back.clone())
                }
                _ => None,
            },
            cap: published
                .map(|published| published.cap.clone())
                .unwrap_or_default(),
            default_requests: published
                .map(|published| published.default_requests.clone())
                .unwrap_or_default(),
        })
    }

    /// The status that holds `grant` back.
    pub fn status_holding(&self, grant: &Grant, stranded: &Stranded) -> Option<EnvironmentStatus> {
        let status = self.status(&EnvironmentState::would_break(stranded))?;
        Some(EnvironmentStatus {
            held_back: Some(digest(grant)),
            ..status
        })
    }

    /// Whether the published status is out of date.
    pub fn is_status_stale(&self, state: &EnvironmentState) -> bool {
        self.status(state).as_ref() != self.namespace.status.as_deref()
            || !self.uncapped(state).is_empty()
    }

    /// The message, followed by what limits a namespace that has never had a grant.
    pub fn with_consequence(&self, state: &EnvironmentState, message: &str) -> String {
        match state.consequence_for_joining() {
            // A message that was read back from the annotation has it already.
            Some(consequence) if self.namespace.is_joining() && !message.ends_with(consequence) => {
                format!("{}. {consequence}", message.trim_end_matches('.'))
            }
            _ => message.to_owned(),
        }
    }
}
