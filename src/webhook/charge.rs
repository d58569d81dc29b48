//! What a quota is charged for a pod, a volume claim or a device claim.

use jiff::Timestamp;

use super::review::{Operation, Review};
use crate::kubernetes::{
    DevicePairs, ResourceList, ServerVersion, device::DeviceClaimObject, pod::LivePod,
    volume::VolumeClaim,
};

/// The most containers, amounts or device requests in an object that is costed. Real ones have a
/// few dozen, and the work grows with the square.
const MAX_PARTS: usize = 1_000;

/// The kinds that an elastic quota grows for.
#[derive(Clone, Copy, Debug)]
pub(super) enum ChargedKind {
    Pod,
    VolumeClaim,
    DeviceClaim,
}

/// What a charge depends on besides the object.
#[derive(Default)]
pub(super) struct ChargeRules {
    pub server_version: ServerVersion,
    /// The pairs whose extended resource is charged for a ResourceClaim.
    pub charged_pairs: DevicePairs,
}

impl ChargedKind {
    pub(super) fn from_group_kind(group: &str, kind: &str) -> Option<Self> {
        match (group, kind) {
            ("", "Pod") => Some(Self::Pod),
            ("", "PersistentVolumeClaim") => Some(Self::VolumeClaim),
            ("resource.k8s.io", "ResourceClaim") => Some(Self::DeviceClaim),
            _ => None,
        }
    }

    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Pod => "Pod",
            Self::VolumeClaim => "PersistentVolumeClaim",
            Self::DeviceClaim => "ResourceClaim",
        }
    }

    /// What a quota is charged for one; `None` if it cannot be read, or is too large to cost.
    pub(super) fn compute_usage(
        self,
        json: &str,
        now: Timestamp,
        rules: &ChargeRules,
    ) -> Option<ResourceList> {
        match self {
            Self::Pod => {
                let pod: LivePod = serde_json::from_str(json).ok()?;
                (pod.spec.size() <= MAX_PARTS).then(|| pod.usage(now, rules.server_version))
            }
            Self::VolumeClaim => Some(serde_json::from_str::<VolumeClaim>(json).ok()?.spec.usage()),
            Self::DeviceClaim => {
                let claim: DeviceClaimObject = serde_json::from_str(json).ok()?;
                (claim.spec.size() <= MAX_PARTS).then(|| claim.compute_usage(&rules.charged_pairs))
            }
        }
    }

    /// How much more the request would charge.
    pub(super) fn compute_growth(
        self,
        review: &Review<'_>,
        now: Timestamp,
        rules: &ChargeRules,
    ) -> Option<ResourceList> {
        if review.operation == Operation::Delete {
            return None;
        }
        let new = self.compute_usage(review.get_object().ok()?, now, rules)?;
        Some(match review.get_old_object() {
            Some(old) => new.saturating_sub(&self.compute_usage(old, now, rules)?),
            None => new,
        })
    }
}
