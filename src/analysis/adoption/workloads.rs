//! The most pods that each workload has at one time: at its autoscaler's maximum, and in the middle
//! of a rollout.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::Value;

use super::devices::DeviceUsage;
use crate::{
    admission::{
        inventory::Inventory,
        workload::{Kind as WorkloadKind, Workload},
    },
    analysis::{
        error::AnalysisError,
        object::{ApiKind, get_name, read_part},
    },
    input::quoted,
    kubernetes::{
        LimitRange, ResourceList, ResourceName, ServerVersion,
        pod::{LivePod, Pod},
        volume::VolumeClaim,
    },
    quantity::Quantity,
};

/// The kinds that make pods.
pub const KINDS: [(ApiKind, WorkloadKind); 7] = [
    (
        ApiKind::new("apps/v1", "Deployment", "deployments"),
        WorkloadKind::Deployment,
    ),
    (
        ApiKind::new("apps/v1", "StatefulSet", "statefulsets"),
        WorkloadKind::StatefulSet,
    ),
    (
        ApiKind::new("apps/v1", "DaemonSet", "daemonsets"),
        WorkloadKind::DaemonSet,
    ),
    (
        ApiKind::new("apps/v1", "ReplicaSet", "replicasets"),
        WorkloadKind::ReplicaSet,
    ),
    (
        ApiKind::new("v1", "ReplicationController", "replicationcontrollers"),
        WorkloadKind::ReplicationController,
    ),
    (ApiKind::new("batch/v1", "Job", "jobs"), WorkloadKind::Job),
    (
        ApiKind::new("batch/v1", "CronJob", "cronjobs"),
        WorkloadKind::CronJob,
    ),
];

/// An object in the namespace, as an owner reference or an autoscaler names it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct OwnerKey {
    kind: String,
    name: String,
}

impl OwnerKey {
    fn new(kind: &str, name: &str) -> Self {
        Self {
            kind: kind.to_owned(),
            name: name.to_owned(),
        }
    }

    fn read(reference: &Value) -> Option<Self> {
        Some(Self::new(
            reference["kind"].as_str()?,
            reference["name"].as_str()?,
        ))
    }

    fn controller_of(object: &Value) -> Option<Self> {
        let owners = object["metadata"]["ownerReferences"].as_array()?;
        Self::read(owners.iter().find(|owner| owner["controller"] == true)?)
    }
}

/// A workload and its pods, or one pod that has no workload that we know.
#[derive(Default)]
pub struct PodGroup {
    /// As a message names it.
    pub name: String,
    /// Its template and its pods, which cost more than that if a webhook adds a sidecar.
    specs: Inventory,
    template: Option<Pod>,
    claim_templates: Vec<VolumeClaim>,
    running: u32,
    most_pods: u32,
    /// How many of those a rollout adds.
    surge: u32,
    /// What else it has yet to make: volume claims, a ReplicaSet, Jobs.
    more_objects: ResourceList,
}

impl PodGroup {
    fn new(reference: &OwnerKey, server_version: ServerVersion) -> Self {
        Self {
            name: format!("{} {}", reference.kind, quoted(&reference.name)),
            specs: Inventory::new(server_version),
            ..Self::default()
        }
    }

    /// The most that one of its pods is charged.
    pub fn pod_cost(&self, limit_ranges: &[LimitRange]) -> ResourceList {
        self.specs.compute_max_pod_usage(limit_ranges)
    }

    /// What a rollout is charged on top of its replicas.
    pub fn rollout(&self, limit_ranges: &[LimitRange]) -> ResourceList {
        self.pod_cost(limit_ranges).times(self.surge)
    }

    /// What it is charged at its peak, without the objects that it has made already.
    pub fn peak(&self, limit_ranges: &[LimitRange], devices: &DeviceUsage) -> ResourceList {
        let mut peak = self
            .pod_cost(limit_ranges)
            .times(self.most_pods.max(self.running));
        if let Some(template) = &self.template {
            let claims = template
                .ephemeral_claims()
                .fold(devices.of_pod(template), |sum, it| sum.plus(&it.usage()));
            peak.add(&claims.times(self.most_pods.saturating_sub(self.running)));
        }
        peak.plus(&self.more_objects)
    }
}

/// Sorts pods into [`PodGroup`]s.
#[derive(Default)]
pub struct PodGrouper {
    groups: BTreeMap<OwnerKey, PodGroup>,
    /// The Deployment of each ReplicaSet, and the CronJob of each Job.
    parents: HashMap<OwnerKey, OwnerKey>,
    /// The `maxReplicas` of each object that has an autoscaler.
    maxima: HashMap<OwnerKey, u32>,
    /// A warning for each workload that is left out.
    pub unreadable: Vec<String>,
    server_version: ServerVersion,
}

impl PodGrouper {
    pub fn new(
        objects: &[(ApiKind, Value)],
        autoscalers: &[Value],
        claims: &[Value],
        server_version: ServerVersion,
    ) -> Result<Self, AnalysisError> {
        let mut workloads = Self {
            server_version,
            ..Self::default()
        };
        for autoscaler in autoscalers {
            let Some(target) = OwnerKey::read(&autoscaler["spec"]["scaleTargetRef"]) else {
                continue;
            };
            let most = workloads.maxima.entry(target).or_default();
            *most = read_count(&autoscaler["spec"]["maxReplicas"]).max(*most);
        }
        let listed: HashSet<_> = objects
            .iter()
            .map(|(kind, object)| OwnerKey::new(kind.name, get_name(object)))
            .collect();
        let claims: Vec<_> = claims.iter().map(get_name).collect();
        for (kind, object) in objects {
            let reference = OwnerKey::new(kind.name, get_name(object));
            match OwnerKey::controller_of(object) {
                Some(parent) if listed.contains(&parent) => {
                    drop(workloads.parents.insert(reference, parent));
                }
                _ if find_workload_kind(*kind).is_some_and(|it| it.is_retired(object)) => {}
                _ => workloads.add_workload(*kind, object, &claims)?,
            }
        }
        Ok(workloads)
    }

    fn add_workload(
        &mut self,
        kind: ApiKind,
        object: &Value,
        claims: &[&str],
    ) -> Result<(), AnalysisError> {
        let reference = OwnerKey::new(kind.name, get_name(object));
        let mut group = PodGroup::new(&reference, self.server_version);
        let workload = match read_workload(kind, object) {
            Ok(workload) => workload,
            Err(cause) => {
                self.unreadable.push(format!(
                    "{} counts only with the pods that it has: {cause}",
                    group.name
                ));
                return Ok(());
            }
        };
        // An autoscaler may scale the operator's object that owns this one.
        let targets = [Some(reference.clone()), OwnerKey::controller_of(object)];
        let maxima = targets
            .iter()
            .flatten()
            .filter_map(|target| self.maxima.get(target));
        let replicas = maxima.copied().fold(workload.replicas, u32::max);

        let spec = &object["spec"];
        group.most_pods = replicas;
        match workload.kind {
            WorkloadKind::Deployment => {
                group.surge = compute_surge(&spec["strategy"], replicas);
                group.most_pods = replicas.saturating_add(group.surge);
                group.more_objects = objects("count/replicasets.apps", 1);
            }
            WorkloadKind::DaemonSet => {
                group.surge = compute_surge(&spec["updateStrategy"], replicas);
                group.most_pods = replicas.saturating_add(group.surge);
            }
            WorkloadKind::CronJob => {
                let runs = runs_at_once(object);
                group.most_pods = replicas.saturating_mul(runs);
                group.more_objects = objects("count/jobs.batch", runs);
            }
            WorkloadKind::StatefulSet => {
                let templates: Option<_> = read_part(kind, object, "/spec/volumeClaimTemplates")?;
                group.claim_templates = templates.unwrap_or_default();
                for template in &group.claim_templates {
                    let missing = missing_claims(object, template, replicas, claims);
                    group
                        .more_objects
                        .add(&template.spec.usage().times(missing));
                }
            }
            WorkloadKind::ReplicaSet | WorkloadKind::ReplicationController | WorkloadKind::Job => {}
        }
        group
            .specs
            .add_template(String::new(), workload.pod.clone());
        group.template = Some(workload.pod);
        self.groups.insert(reference, group);
        Ok(())
    }

    pub fn add_pod(&mut self, object: &Value, pod: &LivePod) {
        let controller = OwnerKey::controller_of(object);
        let owner = controller.map(|owner| self.parents.get(&owner).cloned().unwrap_or(owner));
        let reference = match owner {
            Some(owner) if self.groups.contains_key(&owner) || self.maxima.contains_key(&owner) => {
                owner
            }
            _ => OwnerKey::new("pod", pod.name()),
        };
        let most_pods = self.maxima.get(&reference).copied().unwrap_or_default();
        let group = self
            .groups
            .entry(reference)
            .or_insert_with_key(|key| PodGroup {
                most_pods,
                ..PodGroup::new(key, self.server_version)
            });
        group.specs.add_template(String::new(), pod.template());
        if !pod.is_terminating() {
            group.running += 1;
        }
    }

    /// The groups, whose templates also go into `inventory`.
    pub fn into_groups(self, inventory: &mut Inventory) -> Vec<PodGroup> {
        for group in self.groups.values() {
            if let Some(template) = &group.template {
                inventory.add_template(group.name.clone(), template.clone());
            }
            for claim in &group.claim_templates {
                inventory.add_claim_template(group.name.clone(), &claim.spec);
            }
        }
        self.groups.into_values().collect()
    }
}

/// Reads a workload even if an operator owns it.
fn read_workload(kind: ApiKind, object: &Value) -> Result<Workload, String> {
    let mut object = object.clone();
    if let Some(owners) = object.pointer_mut("/metadata/ownerReferences") {
        owners.take();
    }
    let read = find_workload_kind(kind).map_or(Ok(None), |kind| Workload::parse(kind, &object));
    read.map_err(|problem| problem.to_string())?
        .ok_or_else(|| "it is no workload".to_owned())
}

fn find_workload_kind(kind: ApiKind) -> Option<WorkloadKind> {
    let known = KINDS.into_iter().find(|(known, _)| *known == kind);
    known.map(|(_, workload_kind)| workload_kind)
}

fn read_count(number: &Value) -> u32 {
    u32::try_from(number.as_u64().unwrap_or(0)).unwrap_or(u32::MAX)
}

fn objects(key: &'static str, count: u32) -> ResourceList {
    ResourceList::from_iter([(
        ResourceName::new_static(key),
        Quantity::from(i64::from(count)),
    )])
}

/// The pods that a rollout adds before it stops any. The API server has filled in the strategy's
/// defaults, and Kubernetes rounds a percentage up.
fn compute_surge(strategy: &Value, replicas: u32) -> u32 {
    if strategy["type"] != "RollingUpdate" {
        return 0;
    }
    let most = &strategy["rollingUpdate"]["maxSurge"];
    let surge = match most
        .as_str()
        .and_then(|text| text.strip_suffix('%')?.parse::<u32>().ok())
    {
        Some(percent) => replicas.saturating_mul(percent).div_ceil(100),
        None => read_count(most),
    };
    // It never starts more new pods than it wants in the end.
    surge.min(replicas)
}

/// Under `Allow` a run may start before the last has ended, so there is room for two, or for as
/// many as overlap now.
fn runs_at_once(cron_job: &Value) -> u32 {
    if cron_job["spec"]["concurrencyPolicy"] != "Allow" {
        return 1;
    }
    let active = cron_job["status"]["active"].as_array().map_or(0, Vec::len);
    u32::try_from(active).unwrap_or(u32::MAX).max(2)
}

/// How many claims a StatefulSet has yet to make from a template. It finds them by name:
/// `TEMPLATE-SET-ORDINAL`.
fn missing_claims(set: &Value, template: &VolumeClaim, replicas: u32, claims: &[&str]) -> u32 {
    let prefix = format!("{}-{}-", template.name(), get_name(set));
    let first = read_count(&set["spec"]["ordinals"]["start"]);
    let requested = first..first.saturating_add(replicas);
    let ordinals = claims
        .iter()
        .filter_map(|name| name.strip_prefix(&prefix)?.parse::<u32>().ok());
    let found = ordinals
        .filter(|ordinal| requested.contains(ordinal))
        .count();
    replicas.saturating_sub(u32::try_from(found).unwrap_or(u32::MAX))
}
