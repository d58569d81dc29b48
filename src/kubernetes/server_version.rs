//! The rules that differ between Kubernetes releases.

use serde_json::Value;

/// The minor version of an API server. The default is the oldest that Allotment supports, for files
/// and for a server that does not answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ServerVersion {
    /// That of its code.
    binary_minor: u32,
    /// That of `--emulated-version`, which the defaults of its feature gates follow.
    emulated_minor: u32,
}

impl Default for ServerVersion {
    fn default() -> Self {
        Self::from_minor(30)
    }
}

impl ServerVersion {
    /// Kubernetes 1.`minor`, with no emulation.
    pub fn from_minor(minor: u32) -> Self {
        Self {
            binary_minor: minor,
            emulated_minor: minor,
        }
    }

    /// Parses the body of `GET /version`. Managed clusters append `+` to the minor version.
    pub fn parse(json: &str) -> Option<Self> {
        let info: Value = serde_json::from_str(json).ok()?;
        let parse_field = |field| {
            info.get(field)?
                .as_str()?
                .trim_end_matches('+')
                .parse()
                .ok()
        };
        let binary_minor = parse_field("minor")?;
        Some(Self {
            binary_minor,
            emulated_minor: parse_field("emulationMinor").unwrap_or(binary_minor),
        })
    }

    /// Whether a ResourceClaim is also charged to the `extendedResourceName` of its class. A class has
    /// that field only where the feature gate `DRAExtendedResource` is on, as it is from 1.36.
    pub fn charges_claims_to_extended_resources(self) -> bool {
        self.binary_minor >= 35
    }

    /// Whether pod-level resources are defaulted after the LimitRanges have applied: the feature gate
    /// `PodLevelResourcesFixDefaulting`.
    pub(super) fn defaults_pod_level_resources_last(self) -> bool {
        self.emulated_minor >= 37
    }

    /// Whether a pod that is being resized is charged the largest of three sums over its containers,
    /// and not the sum of each container's largest amount.
    pub(super) fn charges_resizes_by_sums(self) -> bool {
        self.binary_minor >= 37
    }
}
