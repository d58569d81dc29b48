//! Suspends and resumes a tenant.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{analysis::object::get_name, api::Suspension};

/// The merge patch that sets or removes `spec.suspend`.
pub fn plan_suspension(suspend: bool) -> Value {
    json!({"spec": {"suspend": suspend.then_some(true)}})
}

/// Why `spec.suspend` of `tenant` is not yet in force as `suspend`; `None` once it is.
pub fn describe_pending_suspension(tenant: &Value, suspend: bool) -> Option<String> {
    let is_observed = tenant["status"]["observedGeneration"] == tenant["metadata"]["generation"];
    let (is_its_own, pending) = match read_suspension(tenant) {
        Some(Suspension { by, pending }) => (by.as_deref() == Some(get_name(tenant)), pending),
        None => (false, 0),
    };
    if !is_observed || is_its_own != suspend {
        return Some("Allotment has not yet acted on it".to_owned());
    }
    (pending > 0).then(|| format!("{pending} of the quotas have yet to follow"))
}

pub fn read_suspension(tenant: &Value) -> Option<Suspension> {
    Suspension::deserialize(&tenant["status"]["suspension"]).ok()
}
