//! Edits of budgets, asks, loans and suspensions: each is planned as a merge patch, and written
//! through admission with the user's rights.

pub mod amounts;
pub mod change;
pub mod editor;
pub mod gitops;
pub mod loan;
pub mod suspension;
pub mod unblock;
pub mod wake;

use std::time::Duration;

use kube::api::PatchParams;
use serde_json::Value;

use self::gitops::predict_revert;
use super::{
    client::{self, ApiClient, WriteResponse},
    error::AnalysisError,
    object::{ApiKind, get_name},
    retry::{MIN_POLL_INTERVAL, poll_until, retry_on_conflict},
};

/// An owner's RBAC rights on an object arrive within this time after it is created.
const RBAC_PROPAGATION_TIME: Duration = Duration::from_secs(3);

/// `patch` with the precondition that `object` is unchanged.
pub fn with_resource_version(mut patch: Value, object: &Value) -> Value {
    patch["metadata"]["resourceVersion"] = object["metadata"]["resourceVersion"].clone();
    patch
}

/// Sends `patch` for `object`, and returns `None` on a conflict. The warnings also say if a GitOps
/// tool will revert it.
async fn try_patch(
    client: &ApiClient,
    kind: ApiKind,
    object: &Value,
    patch: &Value,
    params: &PatchParams,
) -> Result<Option<WriteResponse>, client::ApiError> {
    let mut patched = match client
        .patch_object(kind, get_name(object), patch, params)
        .await
    {
        Err(error) if error.is_conflict() => return Ok(None),
        result => result?,
    };
    patched.warnings.extend(predict_revert(object, patch));
    Ok(Some(patched))
}

/// Reads an object and writes the patch that `plan` returns for it, again after each conflict.
/// Returns `None` if `plan` does. `subject` names the object in the error after the last conflict.
pub async fn update_object(
    client: &ApiClient,
    (kind, name): (ApiKind, &str),
    subject: &str,
    plan: impl Fn(&Value) -> Result<Option<Value>, AnalysisError>,
) -> Result<Option<WriteResponse>, AnalysisError> {
    retry_on_conflict(subject, async || {
        let object = client.get_object(kind, name).await?;
        let Some(patch) = plan(&object)? else {
            return Ok(Some(None));
        };
        let (patch, params) = (
            with_resource_version(patch, &object),
            client::patch_params(false),
        );
        Ok(try_patch(client, kind, &object, &patch, &params)
            .await?
            .map(Some))
    })
    .await
}

/// Polls the stored `object` until `describe_pending` returns `None` for it, or the user turns out
/// to have no right to read it.
pub async fn wait_for_effect(
    client: &ApiClient,
    kind: ApiKind,
    mut object: Value,
    timeout: Duration,
    describe_pending: impl Fn(&Value) -> Option<String>,
) -> Result<Value, AnalysisError> {
    let name = get_name(&object).to_owned();
    let mut pending = None;
    let probe = async |elapsed| {
        if pending.is_some() {
            match client.get_object(kind, &name).await {
                Ok(stored) => object = stored,
                Err(error) if error.is_forbidden() => return Ok(elapsed >= RBAC_PROPAGATION_TIME),
                Err(error) => return Err(error),
            }
        }
        pending = describe_pending(&object);
        Ok(pending.is_none())
    };
    if poll_until(timeout, MIN_POLL_INTERVAL, probe).await? {
        return Ok(object);
    }
    Err(AnalysisError::new(format!(
        "{} is stored, and has not taken effect yet: {}",
        kind.format_name(&name),
        pending.unwrap_or_default()
    )))
}
