//! Adds the Pod Security label to an environment that has owners and lacks one, unless the level
//! would refuse a pod or a pod template in it. That is reported in an Event instead.

use std::sync::Arc;

use serde_json::Value;

use super::rbac::list_environment_owners;
use crate::{
    admission::workload::Kind,
    cluster::{Error, Event, Lookup, Write},
    controller::task::Outcome,
    environment::Namespace,
    input::quoted,
    kubernetes::pod_security::{ENFORCE_LABEL, Level},
    ledger::ChildId,
    protocol::Context,
    snapshot::ObjectStore,
};

/// The namespace of `subject`, if that is an environment that has owners and lacks the label for `level`.
pub(super) fn find_unlabelled<'a>(
    objects: &'a ObjectStore,
    subject: &ChildId,
    level: Level,
) -> Option<&'a Arc<Namespace>> {
    let ChildId::Environment(name) = subject else {
        return None;
    };
    objects.named::<Namespace>(name).filter(|namespace| {
        level != Level::Privileged
            && !namespace.has_pod_security_label
            && !namespace.deleting
            && !list_environment_owners(objects, namespace).is_empty()
    })
}

/// Labels the namespace of `subject` with `level`, or reports the object that violates it.
pub(super) async fn reconcile_label(context: &Context, subject: &ChildId, level: Level) -> Outcome {
    let Some(namespace) = find_unlabelled(&context.cache.read(), subject, level).cloned() else {
        return Ok(false);
    };
    let name = namespace.name();
    let reason = if let Some(violation) = find_violation(context, name, level).await? {
        violation
    } else {
        let write = Write::PodSecurityLabel(namespace.id.clone(), level);
        match context.api.write::<Namespace>(write).await {
            Err(error @ Error::Refused(_)) => error.to_string(),
            result => return result.map(|_| true),
        }
    };
    let message = format!(
        "the label {ENFORCE_LABEL}={} was not set: {reason}",
        level.as_str()
    );
    tracing::warn!(namespace = %name, "{message}");
    let event = Event::PodSecurityNotEnforced(namespace.id.clone(), message);
    context.api.record_event(event).await;
    Ok(false)
}

/// Describes the first pod or workload in `namespace` that `level` would refuse. Workloads at 0
/// replicas and suspended ones count, since they can create pods later.
async fn find_violation(
    context: &Context,
    namespace: &str,
    level: Level,
) -> Result<Option<String>, Error> {
    let selector = "";
    let workloads = Kind::ALL.map(|kind| {
        (
            kind.as_str(),
            Lookup::Workloads {
                kind,
                namespace,
                selector,
            },
        )
    });
    let pods = (
        "Pod",
        Lookup::Pods {
            namespace,
            selector,
        },
    );
    for (kind, lookup) in std::iter::once(pods).chain(workloads) {
        let mut violation = None;
        let mut check_object = |json: &str| {
            if violation.is_none() {
                violation = describe_violation(kind, &serde_json::from_str(json)?, level);
            }
            Ok(())
        };
        context.cluster.look_up(lookup, &mut check_object).await?;
        if violation.is_some() {
            return Ok(violation);
        }
    }
    Ok(None)
}

/// Whether `object` is a pod or a Job in a terminal state, which starts no more containers.
fn is_finished(kind: &str, object: &Value) -> bool {
    let status = &object["status"];
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    match kind {
        "Pod" => matches!(status["phase"].as_str(), Some("Succeeded" | "Failed")),
        "Job" => conditions.any(|condition| {
            matches!(condition["type"].as_str(), Some("Complete" | "Failed"))
                && condition["status"] == "True"
        }),
        _ => false,
    }
}

fn describe_violation(kind: &str, object: &Value, level: Level) -> Option<String> {
    if is_finished(kind, object) {
        return None;
    }
    let (metadata, spec) = (&object["metadata"], &object["spec"]);
    let pod = match kind {
        "Pod" => object,
        "CronJob" => &spec["jobTemplate"]["spec"]["template"],
        // An old revision of a Deployment, whose current template is checked.
        "ReplicaSet"
            if spec["replicas"] == 0 && metadata["ownerReferences"][0]["kind"] == "Deployment" =>
        {
            return None;
        }
        _ => &spec["template"],
    };
    let field = level.find_violation(pod)?;
    let name = quoted(metadata["name"].as_str().unwrap_or_default());
    Some(format!(
        "{kind} {name} violates that level in the field {field}"
    ))
}
