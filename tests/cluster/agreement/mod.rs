//! Generated cases, judged both by Allotment and by the real API server. No disagreement is
//! allowed.
//!
//! Each test also counts its outcomes, so that a generator which only makes trivial cases fails.

mod generate;
mod limit_ranges;
mod pods;
mod quotas;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::harness::{ControlPlane, User, wait_until};

/// Makes a namespace in which pods can be created.
fn namespace(name: &str) -> &'static User {
    let admin = ControlPlane::shared().admin();
    admin
        .create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}))
        .ok();
    wait_until("it has its ServiceAccount", || {
        admin
            .get(&format!("namespaces/{name}/serviceaccounts/default"))
            .is_ok()
    });
    admin
}

fn object(kind: &str, namespace: &str, name: &str, spec: &Value) -> Value {
    json!({
        "apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": namespace},
        "spec": spec
    })
}

fn read<T: DeserializeOwned>(value: &Value) -> T {
    T::deserialize(value).unwrap_or_else(|error| panic!("{error} in {value}"))
}
