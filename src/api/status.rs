//! What Allotment publishes on a namespace whose grant is not in force.

use serde::{Deserialize, Serialize};

use super::{Amounts, State};

/// Why an environment is Waiting or Failed. Anyone who can read the namespace can read it, so it
/// has none of the tenant's numbers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EnvironmentStatus {
    /// Waiting or Failed; Configuring once it has ceased to be, until its grant is in force.
    pub state: State,

    /// The cause in one word, such as `WouldBreak`.
    pub reason: String,

    /// The cause, and what to do.
    pub message: String,

    /// The namespace's `resourceVersion` when it began to wait. It orders those that were created
    /// in the same second.
    #[serde(default)]
    pub order: u64,

    /// With `WouldBreak`: a digest of the grant that was held back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held_back: Option<String>,

    /// The budgeted keys that no grant in force bounds, each held at what the namespace used when
    /// it began to wait.
    #[serde(default, skip_serializing_if = "Amounts::is_empty")]
    pub cap: Amounts,

    /// The default requests that a joining namespace's containers get while it waits. Each is 0,
    /// which reserves nothing, and lets `cap` bound requests that some containers do not state.
    #[serde(default, skip_serializing_if = "Amounts::is_empty")]
    pub default_requests: Amounts,
}
