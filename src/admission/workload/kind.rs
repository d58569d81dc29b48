//! The kinds of workload.

use serde_json::Value;

/// A kind of object that makes pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Deployment,
    StatefulSet,
    ReplicaSet,
    ReplicationController,
    DaemonSet,
    Job,
    CronJob,
}

impl Kind {
    /// Every kind.
    pub const ALL: [Self; 7] = [
        Self::Deployment,
        Self::StatefulSet,
        Self::ReplicaSet,
        Self::ReplicationController,
        Self::DaemonSet,
        Self::Job,
        Self::CronJob,
    ];

    /// The kind that has this API group, and this name (`Deployment`) or plural (`deployments`).
    pub fn from_group_and_name(group: &str, name: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|kind| kind.group() == group && (kind.as_str() == name || kind.plural() == name))
    }

    /// Whether `object`, of this kind, creates no more pods: it is a finished Job, or the empty
    /// ReplicaSet or ReplicationController that a controller keeps of an earlier revision.
    pub fn is_retired(self, object: &Value) -> bool {
        match self {
            Self::Job => has_finished(&object["status"]),
            Self::ReplicaSet | Self::ReplicationController => {
                find_controller_reference(object).is_some() && object["spec"]["replicas"] == 0
            }
            _ => false,
        }
    }

    /// As an object's `kind` has it.
    pub fn as_str(self) -> &'static str {
        self.names().1
    }

    /// Its API group.
    pub fn group(self) -> &'static str {
        self.names().0
    }

    /// As a URL has it.
    pub fn plural(self) -> &'static str {
        self.names().2
    }

    /// Whether its spec says how many pods it needs now. A DaemonSet's depend on the nodes, and a
    /// CronJob's come later.
    pub fn has_replicas(self) -> bool {
        !matches!(self, Self::DaemonSet | Self::CronJob)
    }

    fn names(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Deployment => ("apps", "Deployment", "deployments"),
            Self::StatefulSet => ("apps", "StatefulSet", "statefulsets"),
            Self::ReplicaSet => ("apps", "ReplicaSet", "replicasets"),
            Self::ReplicationController => ("", "ReplicationController", "replicationcontrollers"),
            Self::DaemonSet => ("apps", "DaemonSet", "daemonsets"),
            Self::Job => ("batch", "Job", "jobs"),
            Self::CronJob => ("batch", "CronJob", "cronjobs"),
        }
    }
}

/// The entry of an object's `ownerReferences` that names its controller.
pub fn find_controller_reference(object: &Value) -> Option<&Value> {
    let owners = object["metadata"]["ownerReferences"].as_array()?;
    owners.iter().find(|owner| owner["controller"] == true)
}

/// Whether a Job's `status` says that it has completed or failed.
pub(super) fn has_finished(status: &Value) -> bool {
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    conditions
        .any(|it| (it["type"] == "Complete" || it["type"] == "Failed") && it["status"] == "True")
}
