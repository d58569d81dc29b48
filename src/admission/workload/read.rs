//! A workload out of its object, as someone wrote it or as Kubernetes stores it.
//!
//! A field that was left out has the value that Kubernetes would give it.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use serde_json::Value;
use smol_str::SmolStr;

use super::{
    Rollout, Workload,
    kind::{Kind, find_controller_reference, has_finished},
    placement::Placement,
};
use crate::{
    input::{Field, Problem},
    kubernetes::{pod::Pod, volume::VolumeClaim},
};

/// The most containers, amounts and claim templates in one workload. Real ones have a few dozen.
pub(super) const MAX_PARTS: usize = 1000;

pub(super) fn describe_too_many_parts() -> String {
    format!("it has more than {MAX_PARTS} containers, amounts and volume claims")
}

impl Workload {
    /// Reads a whole object of this kind. `None` if a controller has made it, since its owner is
    /// judged instead.
    pub fn parse(kind: Kind, object: &Value) -> Result<Option<Self>, Problem> {
        // `kubectl create job --from` names the CronJob as the controller.
        let is_manual =
            object["metadata"]["annotations"]["cronjob.kubernetes.io/instantiate"] == "manual";
        if find_controller_reference(object).is_some() && !is_manual {
            return Ok(None);
        }
        Self::parse_ignoring_owner(kind, object).map(Some)
    }

    /// The same, whoever has made it.
    pub fn parse_ignoring_owner(kind: Kind, object: &Value) -> Result<Self, Problem> {
        let root = Field::root(object);
        let (own_spec, status) = (root.at("spec"), root.at("status"));
        let spec = if kind == Kind::CronJob {
            own_spec.at("jobTemplate").at("spec")
        } else {
            root.at("spec")
        };
        let template = spec.at("template");
        let pod_spec = template.at("spec");
        let pod: Pod = pod_spec
            .read()?
            .ok_or_else(|| Problem::new(&pod_spec.path, "it is missing: add a pod spec"))?;
        let claims: Vec<VolumeClaim> = spec.at("volumeClaimTemplates").read()?.unwrap_or_default();
        if pod.size() + claims.len() > MAX_PARTS {
            return Err(Problem::new(&pod_spec.path, describe_too_many_parts()));
        }

        let count = |name| Ok::<u32, Problem>(status.at(name).read()?.unwrap_or(0));
        let alike = |all, updated| {
            Ok::<_, Problem>(Some(count(all)?).filter(|all| count(updated) == Ok(*all)))
        };
        let (replicas, settled) = match kind {
            Kind::Job | Kind::CronJob => (
                count_job_pods(&own_spec, &spec, &status)?,
                Some(count("active")?),
            ),
            Kind::DaemonSet => (
                count("desiredNumberScheduled")?.max(1),
                alike("currentNumberScheduled", "updatedNumberScheduled")?,
            ),
            Kind::Deployment | Kind::StatefulSet => (
                spec.at("replicas").read()?.unwrap_or(1),
                alike("replicas", "updatedReplicas")?,
            ),
            Kind::ReplicaSet | Kind::ReplicationController => (
                spec.at("replicas").read()?.unwrap_or(1),
                Some(count("replicas")?),
            ),
        };
        Ok(Self {
            kind,
            custom_kind: None,
            maker: parse_parent_workload(object),
            name: root.at("metadata").at("name").read()?.unwrap_or_default(),
            replicas,
            pod,
            selector: parse_selector(kind, &own_spec.at("selector"))?,
            revision: BuildHasherDefault::<DefaultHasher>::default().hash_one(template.value),
            rollout: parse_rollout(kind, spec.value, replicas),
            settled,
            claims,
            first_ordinal: spec.at("ordinals").at("start").read()?.unwrap_or(0),
            placement: if kind == Kind::DaemonSet {
                Placement::read(pod_spec.value)
            } else {
                Placement::default()
            },
        })
    }

    /// Reads a stored object whose template may yet create pods, at any number of replicas. `None`
    /// if it is retired or unreadable, or if its Deployment or CronJob stands for it.
    pub fn parse_template(kind: Kind, object: &Value) -> Option<Self> {
        if kind.is_retired(object) || parse_parent_workload(object).is_some() {
            return None;
        }
        Self::parse_ignoring_owner(kind, object).ok()
    }

    /// A StatefulSet's `volumeClaimTemplates`.
    pub fn get_claim_templates(&self) -> &[VolumeClaim] {
        &self.claims
    }

    /// Whether [`Self::parse`] gave up at a limit of Allotment's, on a workload that Kubernetes may
    /// well take.
    pub fn is_too_large(problem: &Problem) -> bool {
        problem.message == describe_too_many_parts()
    }

    /// The same workload, scaled.
    pub fn with_replicas(&self, replicas: u32) -> Self {
        Self {
            replicas,
            ..self.clone()
        }
    }
}

fn parse_parent_workload(object: &Value) -> Option<(Kind, SmolStr)> {
    let owner = find_controller_reference(object)?;
    let kind = [Kind::Deployment, Kind::CronJob]
        .into_iter()
        .find(|it| owner["kind"] == it.as_str())?;
    Some((kind, owner["name"].as_str()?.into()))
}

/// How many pods a Job, or each Job of a CronJob, has yet to run at one time.
fn count_job_pods(
    own_spec: &Field<'_>,
    spec: &Field<'_>,
    status: &Field<'_>,
) -> Result<u32, Problem> {
    if has_finished(status.value)
        || own_spec.value["suspend"] == true
        || spec.value["suspend"] == true
    {
        return Ok(0);
    }
    let succeeded: u32 = status.at("succeeded").read()?.unwrap_or(0);
    let remaining = match spec.at("completions").read::<u32>()? {
        Some(all) => all.saturating_sub(succeeded),
        // A work queue starts no pod after the first has succeeded.
        None if succeeded > 0 => status.at("active").read()?.unwrap_or(0),
        None => u32::MAX,
    };
    Ok(spec.at("parallelism").read()?.unwrap_or(1).min(remaining))
}

fn parse_selector(kind: Kind, field: &Field<'_>) -> Result<Option<Selector>, Problem> {
    let selector = match kind {
        Kind::ReplicationController => Some(LabelSelector {
            match_labels: field.read()?,
            match_expressions: None,
        }),
        _ => field.read::<LabelSelector>()?,
    };
    let selector = selector.map(Selector::try_from).transpose();
    let selector = selector.map_err(|error| Problem::new(&field.path, error.to_string()))?;
    Ok(selector.filter(|selector| !selector.selects_all()))
}

fn parse_rollout(kind: Kind, spec: &Value, replicas: u32) -> Rollout {
    let strategy = &spec[if kind == Kind::Deployment {
        "strategy"
    } else {
        "updateStrategy"
    }];
    let rolling = &strategy["rollingUpdate"];
    // Whether a number, or a percentage of the replicas, comes to no pod.
    let is_none = |field: &str, default_percent: u64, rounds_up: bool| {
        let percent = match &rolling[field] {
            Value::Null => Some(default_percent),
            Value::String(text) => text
                .strip_suffix('%')
                .and_then(|number| number.parse().ok()),
            number => return *number == 0,
        };
        percent.is_some_and(|percent| {
            percent.saturating_mul(replicas.into()) < if rounds_up { 1 } else { 100 }
        })
    };
    match (kind, strategy["type"].as_str()) {
        (Kind::Deployment, Some("Recreate")) => Rollout::Replace,
        (Kind::Deployment, _)
            if is_none("maxUnavailable", 25, false) && !is_none("maxSurge", 25, true) =>
        {
            Rollout::Surge
        }
        (_, Some("OnDelete")) => Rollout::Keep,
        (Kind::DaemonSet, _) if !is_none("maxSurge", 0, true) => Rollout::Surge,
        // A partition keeps some pods and replaces others, and keeping all is the estimate that
        // refuses least.
        (Kind::StatefulSet, _) if !is_none("partition", 0, true) => Rollout::Keep,
        (Kind::Deployment | Kind::DaemonSet | Kind::StatefulSet, _) => Rollout::Replace,
        _ => Rollout::Keep,
    }
}
