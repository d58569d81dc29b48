//! The node constraints of a DaemonSet.

use serde_json::{Map, Value};

use crate::ledger::Node;

/// Which nodes a DaemonSet runs on.
#[derive(Clone, Debug, Default)]
pub(super) struct Placement {
    labels: Map<String, Value>,
    has_affinity: bool,
}

impl Placement {
    pub(super) fn read(pod: &Value) -> Self {
        Self {
            labels: pod["nodeSelector"].as_object().cloned().unwrap_or_default(),
            has_affinity:
                !pod["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
                    .is_null(),
        }
    }

    /// Node affinity is not evaluated, so with it no node is certain.
    pub(super) fn is_known_to_match(&self, node: &Node) -> bool {
        let labels = self
            .labels
            .iter()
            .map(|(key, value)| (key.as_str(), value.as_str().unwrap_or_default()));
        !self.has_affinity && node.takes_pods_with(labels)
    }
}
