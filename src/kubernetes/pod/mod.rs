//! What a pod asks for, what a quota charges for it, and whether Kubernetes admits it.

mod defaults;
mod faults;
mod live;
#[cfg(test)]
mod version_tests;

use serde::Deserialize;
use smol_str::SmolStr;

pub use self::live::LivePod;
use super::{
    ResourceList, ResourceName, ServerVersion,
    device::PodClaim,
    or_default,
    volume::{VolumeClaim, VolumeClaimSpec},
};
use crate::quantity::Quantity;

/// The parts of a pod's spec that decide its cost.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Pod {
    #[serde(deserialize_with = "or_default")]
    containers: Vec<Container>,
    #[serde(deserialize_with = "or_default")]
    init_containers: Vec<Container>,
    /// Pod-level resources, which the containers share.
    #[serde(deserialize_with = "or_default")]
    resources: Requirements,
    /// What the runtime itself takes. Kubernetes copies it from the RuntimeClass when it creates
    /// the pod.
    pub overhead: ResourceList,
    pub runtime_class_name: Option<SmolStr>,
    #[serde(deserialize_with = "or_default")]
    volumes: Vec<Volume>,
    #[serde(deserialize_with = "or_default")]
    resource_claims: Vec<PodClaim>,
    /// The release whose defaults it gets.
    #[serde(skip)]
    server_version: ServerVersion,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
struct Volume {
    ephemeral: Option<EphemeralVolume>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "camelCase")]
struct EphemeralVolume {
    volume_claim_template: VolumeClaim,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: SmolStr,
    #[serde(deserialize_with = "or_default")]
    resources: Requirements,
    /// What `resources` was before any LimitRange filled it in.
    #[serde(skip)]
    stated: Requirements,
    restart_policy: Option<SmolStr>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub(super) struct Requirements {
    pub requests: ResourceList,
    pub limits: ResourceList,
}

impl Container {
    /// Whether this init container goes on running beside the others.
    fn is_sidecar(&self) -> bool {
        self.restart_policy.as_deref() == Some("Always")
    }
}

impl Pod {
    /// A pod of one container that states nothing.
    pub fn of_one_container() -> Self {
        Self {
            containers: vec![Container::default()],
            ..Self::default()
        }
    }

    /// The same template, to be defaulted as this release does.
    #[must_use]
    pub fn with_server_version(self, server_version: ServerVersion) -> Self {
        Self {
            server_version,
            ..self
        }
    }

    /// What a quota is charged for this pod as it stands, by canonical key.
    pub fn usage(&self) -> ResourceList {
        let Requirements { requests, limits } = self.total();
        // Overhead does not put a limit on a pod that has none.
        let limits = limits.plus(
            &self
                .overhead
                .filter(|name, _| !limits.amount(name).is_zero()),
        );
        let requests = requests.plus(&self.overhead);

        let requests = requests
            .iter()
            .filter(|(name, _)| name.node_resource().is_some());
        let limits = limits.iter().filter(|(name, _)| name.is_compute());
        [ResourceName::PODS, ResourceName::COUNT_PODS]
            .into_iter()
            .map(|count| (count, Quantity::from(1)))
            .chain(requests.map(|(name, amount)| (name.requests_key(), amount)))
            .chain(limits.map(|(name, amount)| (name.limits_key(), amount)))
            .collect()
    }

    /// The volume claims that Kubernetes makes for this pod, and deletes with it.
    pub fn ephemeral_claims(&self) -> impl Iterator<Item = &VolumeClaimSpec> {
        self.volumes
            .iter()
            .filter_map(|volume| Some(&volume.ephemeral.as_ref()?.volume_claim_template.spec))
    }

    /// The ResourceClaimTemplates from each of which Kubernetes makes a claim for this pod.
    pub fn claim_templates(&self) -> impl Iterator<Item = &SmolStr> {
        self.resource_claims
            .iter()
            .filter_map(|claim| claim.resource_claim_template_name.as_ref())
    }

    /// The existing ResourceClaims that it uses. It is charged nothing for those.
    pub fn get_shared_claim_names(&self) -> impl Iterator<Item = &SmolStr> {
        self.resource_claims
            .iter()
            .filter_map(|claim| claim.resource_claim_name.as_ref())
    }

    /// The devices that it asks for as `deviceclass.resource.kubernetes.io/CLASS`, by the key of
    /// their class. They are charged to a claim that the scheduler makes.
    pub fn implied_devices(&self) -> ResourceList {
        let requests = self.total().requests;
        requests
            .iter()
            .filter_map(|(name, amount)| Some((name.implied_device_class()?, amount)))
            .collect()
    }

    /// How many containers, amounts and ephemeral claims there are. The work of costing a pod grows
    /// with its square.
    pub fn size(&self) -> usize {
        let amounts = |of: &Requirements| of.requests.len() + of.limits.len();
        let containers: usize = self
            .all_containers()
            .map(|container| 1 + amounts(&container.resources))
            .sum();
        containers
            + amounts(&self.resources)
            + self.ephemeral_claims().count()
            + self.resource_claims.len()
    }

    fn all_containers(&self) -> impl Iterator<Item = &Container> {
        self.init_containers.iter().chain(&self.containers)
    }

    /// The pod's requests and limits without overhead: its own where it has them, or else its
    /// containers'.
    fn total(&self) -> Requirements {
        Requirements {
            requests: self
                .resources
                .requests
                .with_defaults(&self.peak(|of| &of.requests)),
            limits: self
                .resources
                .limits
                .with_defaults(&self.peak(|of| &of.limits)),
        }
    }

    /// The most that the containers need at one time. Init containers run in turn, each beside the
    /// sidecars that were started before it; then the sidecars run beside the other containers.
    fn peak(&self, side: fn(&Requirements) -> &ResourceList) -> ResourceList {
        let (mut sidecars, mut starting) = (ResourceList::default(), ResourceList::default());
        for container in &self.init_containers {
            let running = sidecars.plus(side(&container.resources));
            starting = starting.max(&running);
            if container.is_sidecar() {
                sidecars = running;
            }
        }
        self.containers
            .iter()
            .fold(sidecars, |sum, container| {
                sum.plus(side(&container.resources))
            })
            .max(&starting)
    }
}
