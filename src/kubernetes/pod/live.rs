//! A pod that exists: what a quota is charged for it now, and what its successor would be made
//! from.

mod remedy;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use smol_str::SmolStr;

use super::{Container, Pod, Requirements};
use crate::{
    kubernetes::{ResourceList, ResourceName, ServerVersion, or_default},
    quantity::Quantity,
};

/// A stored Pod. It deserializes from the whole object.
#[derive(Debug, Deserialize)]
pub struct LivePod {
    metadata: Metadata,
    /// Its spec, with all the defaults that it got when it was created.
    pub spec: Pod,
    #[serde(default, deserialize_with = "or_default")]
    status: Status,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: SmolStr,
    deletion_timestamp: Option<Timestamp>,
    deletion_grace_period_seconds: Option<i64>,
    #[serde(deserialize_with = "or_default")]
    annotations: Annotations,
    #[serde(deserialize_with = "or_default")]
    owner_references: Vec<OwnerReference>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct OwnerReference {
    api_version: SmolStr,
    kind: SmolStr,
    controller: Option<bool>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Annotations {
    /// Which values a LimitRange supplied, as in `LimitRanger plugin set: cpu, memory request for
    /// container app; cpu limit for init container setup`.
    #[serde(rename = "kubernetes.io/limit-ranger")]
    limit_ranger: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: Option<SmolStr>,
    #[serde(deserialize_with = "or_default")]
    conditions: Vec<Condition>,
    #[serde(deserialize_with = "or_default")]
    container_statuses: Vec<ContainerStatus>,
    #[serde(deserialize_with = "or_default")]
    init_container_statuses: Vec<ContainerStatus>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: SmolStr,
    reason: Option<SmolStr>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    name: SmolStr,
    resources: Option<Requirements>,
    allocated_resources: ResourceList,
}

/// A container whose author stated no limit for a resource, so that its successor gets the default.
#[derive(Debug)]
pub struct UnlimitedContainer {
    pub name: SmolStr,
    /// The limit that it runs with, from a LimitRange or from its pod.
    pub running_limit: Option<Quantity>,
    /// Whether its author stated a request for the resource.
    pub has_request: bool,
}

impl Pod {
    /// Lists the containers of this spec that state no limit for `resource` in `template`: its
    /// [`LivePod::template`], or the spec itself if it is a workload's.
    pub fn list_unlimited_containers(
        &self,
        template: &Self,
        resource: &ResourceName,
    ) -> Vec<UnlimitedContainer> {
        let pod_limit = self.resources.limits.get(resource);
        let containers = template.all_containers().zip(self.all_containers());
        containers
            .filter(|(stated, _)| !stated.resources.limits.contains(resource))
            .map(|(stated, running)| UnlimitedContainer {
                name: stated.name.clone(),
                running_limit: running.resources.limits.get(resource).or(pod_limit),
                has_request: stated.resources.requests.contains(resource),
            })
            .collect()
    }
}

impl LivePod {
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    /// The API group and the kind of its controller.
    pub fn get_controller_kind(&self) -> Option<(&str, &str)> {
        let mut owners = self.metadata.owner_references.iter();
        let owner = owners.find(|it| it.controller == Some(true))?;
        let (group, _) = owner.api_version.split_once('/').unwrap_or_default();
        Some((group, &owner.kind))
    }

    /// Whether it has run to its end.
    pub fn is_finished(&self) -> bool {
        matches!(self.status.phase.as_deref(), Some("Succeeded" | "Failed"))
    }

    /// Whether it is being deleted.
    pub fn is_terminating(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    /// Whether a quota is charged for its resources. Kubernetes gives up on a pod that is still
    /// there one grace period after its `deletionTimestamp`, as on a lost node.
    pub fn is_charged(&self, now: Timestamp) -> bool {
        let Metadata {
            deletion_timestamp,
            deletion_grace_period_seconds,
            ..
        } = self.metadata;
        let abandoned = match (deletion_timestamp, deletion_grace_period_seconds) {
            (Some(deleted), Some(grace)) => {
                now.duration_since(deleted) > SignedDuration::from_secs(grace)
            }
            _ => false,
        };
        !self.is_finished() && !abandoned
    }

    /// What a quota is charged for it, by canonical key.
    pub fn usage(&self, now: Timestamp, server_version: ServerVersion) -> ResourceList {
        if !self.is_charged(now) {
            ResourceList::from_iter([(ResourceName::COUNT_PODS, Quantity::from(1))])
        } else if server_version.charges_resizes_by_sums() {
            self.compute_largest_sum()
        } else {
            self.as_resized().usage()
        }
    }

    /// The spec as its author sent it, without what LimitRanges filled in. Its successor gets the
    /// defaults of its day.
    pub fn template(&self) -> Pod {
        let mut pod = self.spec.clone();
        let filled = self
            .metadata
            .annotations
            .limit_ranger
            .strip_prefix("LimitRanger plugin set: ");
        for entry in filled.unwrap_or_default().split("; ") {
            let Some((values, container)) = entry.split_once(" for ") else {
                continue;
            };
            let Some((resources, side)) = values.rsplit_once(' ') else {
                continue;
            };
            let name = container.rsplit(' ').next().unwrap_or_default();
            let mut containers = pod.init_containers.iter_mut().chain(&mut pod.containers);
            let Some(container) = containers.find(|container| container.name == name) else {
                continue;
            };
            let list = if side == "limit" {
                &mut container.resources.limits
            } else {
                &mut container.resources.requests
            };
            for resource in resources.split(", ") {
                list.remove(&ResourceName::verbatim(resource));
            }
        }
        pod
    }

    /// Up to Kubernetes 1.36, a container that is being resized is charged the larger of what it has
    /// and what it is to get.
    fn as_resized(&self) -> Pod {
        let mut pod = self.spec.clone();
        let sidecars = pod
            .init_containers
            .iter_mut()
            .filter(|container| container.is_sidecar());
        for container in sidecars.chain(&mut pod.containers) {
            let Some(found) = self.find_status(container) else {
                continue;
            };
            let Some(actual) = &found.resources else {
                continue;
            };
            let desired = self.get_feasible_resources(container);
            container.resources = Requirements {
                requests: desired
                    .requests
                    .max(&actual.requests)
                    .max(&found.allocated_resources),
                limits: desired.limits.max(&actual.limits),
            };
        }
        pod
    }

    /// From Kubernetes 1.37, the largest of three totals: desired, allocated by the node, and
    /// actuated. Where a container's status lacks one, the one before it stands in.
    fn compute_largest_sum(&self) -> ResourceList {
        let mut pod = self.spec.clone();
        for container in pod.init_containers.iter_mut().chain(&mut pod.containers) {
            container.resources = self.get_feasible_resources(container);
        }
        let desired = pod.usage();
        let mut overlay_status = |select: fn(&ContainerStatus) -> Requirements| {
            for container in pod.init_containers.iter_mut().chain(&mut pod.containers) {
                let reported = self.find_status(container).map(select).unwrap_or_default();
                if !reported.requests.is_empty() {
                    container.resources.requests = reported.requests;
                }
                if !reported.limits.is_empty() {
                    container.resources.limits = reported.limits;
                }
            }
            pod.usage()
        };
        let allocated = overlay_status(|status| Requirements {
            requests: status.allocated_resources.clone(),
            limits: ResourceList::default(),
        });
        let actuated = overlay_status(|status| status.resources.clone().unwrap_or_default());
        desired.max(&allocated).max(&actuated)
    }

    fn find_status(&self, container: &Container) -> Option<&ContainerStatus> {
        let mut statuses =
            (self.status.container_statuses.iter()).chain(&self.status.init_container_statuses);
        statuses.find(|status| status.name == container.name)
    }

    /// The resources in the container's spec, or none if the node has declared the resize infeasible.
    fn get_feasible_resources(&self, container: &Container) -> Requirements {
        let is_infeasible = |it: &Condition| {
            it.r#type == "PodResizePending" && it.reason.as_deref() == Some("Infeasible")
        };
        if self.status.conditions.iter().any(is_infeasible) {
            Requirements::default()
        } else {
            container.resources.clone()
        }
    }
}
