//! What a workload has in its environment already, which its quota's usage includes.
//!
//! Pods are summed as they are read, and only of those with ResourceClaims is anything kept.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, de::IgnoredAny};
use smol_str::SmolStr;

use crate::kubernetes::{ResourceList, device::DeviceClaim, or_default, pod::Pod};

/// The sum of a workload's own pods, and the volume claims that it need not make again.
#[derive(Clone, Debug, Default)]
pub struct RunningUsage {
    /// How many pods are neither finished nor being deleted.
    pub(super) pods: u32,
    /// What those are charged.
    pub(super) usage: ResourceList,
    /// The most that one of those is charged.
    pub(super) largest: ResourceList,
    /// And the least.
    pub(super) smallest: ResourceList,
    /// What is charged for the pods that are being deleted, and is about to be free.
    pub(super) leaving: ResourceList,
    /// The names of the namespace's volume claims. Without them, each pod is taken to have its
    /// claims, and no other.
    pub claims: Option<Vec<SmolStr>>,
    /// The pods that may own ResourceClaims, by UID, and whether each is being deleted.
    pub(super) claim_owners: HashMap<SmolStr, bool>,
}

/// A ResourceClaim as [`RunningUsage`] needs it. It deserializes from the whole object.
#[derive(Debug, Deserialize)]
pub struct StoredDeviceClaim {
    metadata: PodMetadata,
    #[serde(default)]
    pub(super) spec: DeviceClaim,
}

/// A Pod as [`RunningUsage`] needs it. It deserializes from the whole object.
#[derive(Debug, Deserialize)]
pub struct StoredPod {
    metadata: PodMetadata,
    spec: Pod,
    #[serde(default)]
    status: PodStatus,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct PodMetadata {
    #[serde(default)]
    uid: SmolStr,
    #[serde(default, deserialize_with = "or_default")]
    labels: BTreeMap<String, String>,
    deletion_timestamp: Option<IgnoredAny>,
    #[serde(default, deserialize_with = "or_default")]
    owner_references: Vec<OwnerReference>,
}

#[derive(Debug, Deserialize)]
struct OwnerReference {
    uid: SmolStr,
}

#[derive(Debug, Default, Deserialize)]
struct PodStatus {
    phase: Option<SmolStr>,
    #[serde(rename = "extendedResourceClaimStatus")]
    schedulers_claim: Option<IgnoredAny>,
}

impl StoredPod {
    pub(super) fn labels(&self) -> &BTreeMap<String, String> {
        &self.metadata.labels
    }
}

impl RunningUsage {
    /// Counts one of the workload's pods.
    pub fn add_pod(&mut self, pod: &StoredPod) {
        if matches!(pod.status.phase.as_deref(), Some("Succeeded" | "Failed")) {
            return;
        }
        let is_leaving = pod.metadata.deletion_timestamp.is_some();
        if pod.spec.claim_templates().next().is_some() || pod.status.schedulers_claim.is_some() {
            self.claim_owners
                .insert(pod.metadata.uid.clone(), is_leaving);
        }
        if is_leaving {
            self.leaving = self.leaving.plus(&cost(&pod.spec));
        } else {
            self.pods = self.pods.saturating_add(1);
            let cost = cost(&pod.spec);
            self.usage.add(&cost);
            self.largest = self.largest.max(&cost);
            self.smallest = if self.pods == 1 {
                cost
            } else {
                self.smallest.min(&cost)
            };
        }
    }

    /// Whether any of the pods may own a ResourceClaim.
    pub fn has_device_claims(&self) -> bool {
        !self.claim_owners.is_empty()
    }

    /// Counts a ResourceClaim, if it was made for one of the pods that have been added.
    pub fn add_device_claim(&mut self, claim: &StoredDeviceClaim) {
        let owner = claim
            .metadata
            .owner_references
            .iter()
            .find_map(|owner| self.claim_owners.get(&owner.uid));
        match owner {
            Some(true) => self.leaving.add(&claim.spec.usage()),
            Some(false) => self.usage.add(&claim.spec.usage()),
            None => {}
        }
    }

    /// So many pods that each cost the same.
    pub(super) fn assumed(pods: u32, each: &ResourceList) -> Self {
        Self {
            pods,
            usage: each.times(pods),
            ..Self::default()
        }
    }
}

/// What is charged for a pod as it stands, and for the claims that come and go with it.
pub(super) fn cost(pod: &Pod) -> ResourceList {
    pod.ephemeral_claims()
        .fold(pod.usage(), |sum, claim| sum.plus(&claim.usage()))
}
