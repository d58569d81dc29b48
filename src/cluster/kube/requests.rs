//! The body and the verb of each write.

use std::collections::BTreeMap;

use hyper::header::{ACCEPT, HeaderValue};
use jiff::Timestamp;
use kube::core::{
    Request,
    params::{DeleteParams, Patch, PatchParams, PostParams, Preconditions},
    request::Error,
};
use serde_json::{Value, json};
use smol_str::SmolStr;

use super::{HttpRequest, get_collection_path, quota_patch};
use crate::{
    admission::RetryReason,
    api::{State, annotation, label},
    cluster::{Event, User, Write, default_pool_spec},
    kubernetes::pod_security::ENFORCE_LABEL,
    quota::{ManagedObjectMeta, QuotaUpdate},
    snapshot::{
        Id, Kind,
        rbac::{DesiredRbac, OWNER_ROLE},
    },
};

/// Names Allotment in `managedFields`, in Events and in the label `app.kubernetes.io/managed-by`.
const MANAGER: &str = "allot";

/// The API server then does not send the whole ledger back.
const METADATA_ONLY: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

impl Write {
    /// The request that the client sends for it. The simulation's API server executes these too.
    pub fn to_request(&self) -> Result<HttpRequest, Error> {
        write(self)
    }
}

pub(super) fn write(write: &Write) -> Result<HttpRequest, Error> {
    let (id, version) = write.target();
    let at = Request::new(get_collection_path(id.kind, &id.namespace));
    let merge = |metadata| merge(&id, version, metadata);
    match write {
        Write::Account(account) => {
            let mut request = status(&at, &id, version, account.encode_status())?;
            request
                .headers_mut()
                .insert(ACCEPT, HeaderValue::from_static(METADATA_ONLY));
            Ok(request)
        }
        Write::LoanStatus(_, loan) => status(&at, &id, version, serde_json::to_value(loan)),
        Write::LabelEnded(_, ended) => {
            merge(json!({"labels": {label::ENDED: ended.then_some("true")}}))
        }
        Write::DefaultPool => put(
            &at,
            &id,
            version,
            json!({"metadata": {}, "spec": default_pool_spec()}),
        ),
        Write::Regrant(_, grant) => {
            let elastic = grant.elastic.is_some().then_some("true");
            let grant = serde_json::to_string(grant).map_err(Error::SerializeBody)?;
            merge(json!({
                "labels": {label::ELASTIC: elastic}, "annotations": {annotation::GRANT: grant}
            }))
        }
        Write::Ungate(_) => merge(
            json!({"labels": {label::PENDING: null}, "annotations": {annotation::STATUS: null}}),
        ),
        Write::PodSecurityLabel(_, level) => {
            merge(json!({"labels": {ENFORCE_LABEL: level.as_str()}}))
        }
        Write::Publish(_, status) => {
            let status = status
                .as_ref()
                .map(serde_json::to_string)
                .transpose()
                .map_err(Error::SerializeBody)?;
            merge(json!({"annotations": {annotation::STATUS: status}}))
        }
        Write::MarkLimits(meta) => {
            merge(json!({"annotations": BTreeMap::from(get_corrected_annotations(meta))}))
        }
        Write::Quota(write) => match &write.update {
            QuotaUpdate::Replace(quota) if version == 0 => put(
                &at,
                &id,
                0,
                quota_patch::render_quota(quota).map_err(Error::SerializeBody)?,
            ),
            _ => {
                let patch = quota_patch::build_patch(write).map_err(Error::SerializeBody)?;
                at.patch(&id.name, &patch_params(), &Patch::<()>::Json(patch))
            }
        },
        Write::Limits(limits) => put(
            &at,
            &id,
            version,
            json!({"metadata": render_meta(&limits.meta), "spec": {"limits": limits.items}}),
        ),
        Write::Rbac(desired, _) => put(&at, &id, version, role_or_binding(desired)),
        Write::Delete(..) => {
            let preconditions = Preconditions {
                resource_version: Some(version.to_string()),
                uid: None,
            };
            at.delete(
                &id.name,
                &DeleteParams::default().preconditions(preconditions),
            )
        }
    }
}

/// Lets a deletion end. Otherwise anyone could keep a claim alive, and the controller busy, with a
/// finalizer.
pub(super) fn finalize(id: &Id, version: u64) -> Result<HttpRequest, Error> {
    merge(id, version, json!({"finalizers": null}))
}

/// Changes some of an object's metadata.
fn merge(id: &Id, version: u64, mut metadata: Value) -> Result<HttpRequest, Error> {
    metadata["resourceVersion"] = version.to_string().into();
    let patch = Patch::Merge(json!({"metadata": metadata}));
    Request::new(get_collection_path(id.kind, &id.namespace)).patch(
        &id.name,
        &patch_params(),
        &patch,
    )
}

/// The payer is a label too, so that a rebuild can list one tenant's quotas.
pub(super) fn render_meta(meta: &ManagedObjectMeta) -> Value {
    let mut metadata = json!({
        "labels": {label::TENANT: meta.payer, "app.kubernetes.io/managed-by": MANAGER},
        "annotations": {
            annotation::PAYER: meta.payer, annotation::NAMESPACE_UID: meta.namespace_uid
        },
    });
    if let Some(root) = &meta.root {
        metadata["annotations"][annotation::ROOT] = json!(root);
    }
    metadata
}

/// The annotations that change when a quota's or a LimitRange's marks are corrected.
pub(super) fn get_corrected_annotations(
    meta: &ManagedObjectMeta,
) -> [(&'static str, Option<&SmolStr>); 3] {
    [
        (annotation::NAMESPACE_UID, meta.namespace_uid.as_ref()),
        (annotation::ROOT, meta.root.as_ref()),
        (annotation::AMENDED, meta.amended.as_ref()),
    ]
}

fn role_or_binding(desired: &DesiredRbac) -> Value {
    let mut object = json!(desired.rights);
    object["metadata"] = json!({
        "labels": {label::OWNERS: "true", "app.kubernetes.io/managed-by": MANAGER},
        "ownerReferences": [{
            "apiVersion": Kind::ClusterRole.api_version(), "kind": Kind::ClusterRole.as_str(),
            "name": OWNER_ROLE, "uid": desired.anchor,
        }],
    });
    object
}

/// Creates or replaces a whole object.
fn put(at: &Request, id: &Id, version: u64, mut object: Value) -> Result<HttpRequest, Error> {
    object["apiVersion"] = id.kind.api_version().into();
    object["kind"] = id.kind.as_str().into();
    object["metadata"]["name"] = id.name.as_str().into();
    if version == 0 {
        return at.create(&post_params(), object.to_string().into());
    }
    object["metadata"]["resourceVersion"] = version.to_string().into();
    at.replace(&id.name, &post_params(), object.to_string().into())
}

/// Replaces a status. A PUT would have to carry the metadata too, or it would change who manages
/// the labels.
fn status(
    at: &Request,
    id: &Id,
    version: u64,
    status: Result<Value, serde_json::Error>,
) -> Result<HttpRequest, Error> {
    let mut patch = json!([
        {"op": "replace", "path": "/metadata/resourceVersion", "value": version.to_string()},
        {"op": "add", "path": "/status"},
    ]);
    patch[1]["value"] = status.map_err(Error::SerializeBody)?;
    let patch = Patch::<()>::Json(serde_json::from_value(patch).map_err(Error::SerializeBody)?);
    // A review waits for this write, and nobody would read a warning of an unknown field.
    at.patch_subresource(
        "status",
        &id.name,
        &patch_params().validation_ignore(),
        &patch,
    )
}

pub(super) fn access_review(user: &User, attributes: &Value) -> Result<HttpRequest, Error> {
    let review = json!({
        "apiVersion": "authorization.k8s.io/v1",
        "kind": "SubjectAccessReview",
        "spec": {
            "user": user.username, "uid": user.uid, "groups": user.groups, "extra": user.extra,
            "resourceAttributes": attributes,
        },
    });
    Request::new("/apis/authorization.k8s.io/v1/subjectaccessreviews")
        .create(&post_params(), review.to_string().into())
}

pub(super) fn event(event: &Event) -> Result<HttpRequest, Error> {
    let (kind, id, namespace, normal, reason, message) = match event {
        // In the environment itself, where those who work there can read it.
        Event::Environment(id, state, message) => {
            let normal = matches!(state.to_state(), State::Configuring | State::Configured);
            (
                Kind::Namespace,
                id,
                Some(id.name.as_str()),
                normal,
                state.reason(),
                message.clone(),
            )
        }
        Event::PodSecurityNotEnforced(id, message) => (
            Kind::Namespace,
            id,
            Some(id.name.as_str()),
            false,
            "PodSecurityNotEnforced",
            message.clone(),
        ),
        Event::Loan(id, progress) => (
            Kind::Loan,
            id,
            None,
            progress.is_ready(),
            progress.reason(),
            progress.to_string(),
        ),
        Event::LoanTo(id, loan, progress) => (
            Kind::Namespace,
            id,
            Some(id.name.as_str()),
            progress.is_ready(),
            "Loan",
            format!("loan \"{loan}\": {progress}"),
        ),
        Event::LedgerDamaged(account, damage) => {
            let message = format!("the ledger was damaged, and is rebuilt: {damage}");
            (
                Id::account(&account.id).kind,
                &account.meta,
                None,
                false,
                "LedgerDamaged",
                message,
            )
        }
        Event::LedgerNewer(account, version) => {
            let message = RetryReason::NewerLedger(account.id.clone(), *version).to_string();
            (
                Id::account(&account.id).kind,
                &account.meta,
                None,
                false,
                "LedgerNewer",
                message,
            )
        }
    };
    let now = format!("{:.0}", Timestamp::now());
    // Replicas that tell of the same thing choose the same name, so it is recorded once.
    let event = json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": format!("{}.{}.{}", id.name, id.version, reason.to_ascii_lowercase())},
        "involvedObject": {
            "apiVersion": kind.api_version(), "kind": kind.as_str(), "namespace": namespace,
            "name": id.name, "uid": id.uid,
        },
        "type": if normal { "Normal" } else { "Warning" },
        "reason": reason,
        "message": message,
        "source": {"component": MANAGER},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    });
    // Kubernetes keeps the Events of cluster-scoped objects in `default`.
    let path = format!(
        "/api/v1/namespaces/{}/events",
        namespace.unwrap_or("default")
    );
    Request::new(path).create(&post_params(), event.to_string().into())
}

fn post_params() -> PostParams {
    PostParams {
        field_manager: Some(MANAGER.into()),
        ..PostParams::default()
    }
}

fn patch_params() -> PatchParams {
    PatchParams {
        field_manager: Some(MANAGER.into()),
        ..PatchParams::default()
    }
}
