//! The `allot` commands, as an admin and as a team lead.

mod adopt;
mod fit;
mod left_alone;
mod recipes;
mod restart;
mod reverts;
mod running;
mod set;
mod status;
mod transfer;

use serde_json::{Value, json};

use crate::harness::{Cluster, User, wait_until, wait_until_eq};

fn admin() -> &'static User {
    Cluster::shared().admin()
}

fn tenant(name: &str, spec: &str) {
    admin()
        .create(format!(
            "{{apiVersion: allot.dev/v1, kind: Tenant, metadata: {{name: {name}}}, spec: {spec}}}"
        ))
        .ok();
    admin()
        .allot(&format!("wait tenant {name} --timeout 2m"))
        .ok();
}

/// Creates an environment, which may have to wait.
fn ask_for(tenant: &str, name: &str, ask: &str) {
    let metadata = json!({
        "name": name, "labels": {"allot.dev/tenant": tenant},
        "annotations": {"allot.dev/quota": ask}
    });
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
    wait_until("the namespace is admitted", || {
        admin().create(&namespace).try_ok()
    });
}

fn environment(tenant: &str, name: &str, ask: &str) {
    ask_for(tenant, name, ask);
    configured(name);
}

fn configured(name: &str) {
    admin()
        .allot(&format!("wait namespace {name} --timeout 2m"))
        .ok();
}

fn ask(namespace: &str) -> Value {
    admin().get(
        &format!("namespaces/{namespace}")
    ).ok()["metadata"]["annotations"]["allot.dev/quota"].take()
}

fn quota(namespace: &str) -> Value {
    admin()
        .get(&format!("namespaces/{namespace}/resourcequotas/allot"))
        .ok()["status"]
        .take()
}

fn pod(namespace: &str, name: &str, resources: &str) {
    let spec = format!("{{containers: [{{name: app, image: app, resources: {resources}}}]}}");
    let pod = format!(
        "{{apiVersion: v1, kind: Pod, metadata: {{name: {name}, namespace: {namespace}}}, spec: \
         {spec}}}"
    );
    wait_until("the pod is admitted", || admin().create(&pod).try_ok());
}

/// Runs a pod with this CPU limit in an empty environment.
fn use_cpu(namespace: &str, cpu: &str) {
    pod(
        namespace,
        "busy",
        &format!("{{limits: {{cpu: {cpu}, memory: 1Gi}}}}"),
    );
    wait_until_eq(cpu, || quota(namespace)["used"]["limits.cpu"].take());
}

/// A user with these RBAC rules, once `probe` can be read.
fn user_with(name: &str, rules: &str, probe: &str) -> User {
    let head = format!("apiVersion: rbac.authorization.k8s.io/v1, metadata: {{name: {name}}}");
    admin()
        .create(format!("{{{head}, kind: ClusterRole, rules: [{rules}]}}"))
        .ok();
    let binding = format!(
        "roleRef: {{kind: ClusterRole, name: {name}}}, subjects: [{{kind: User, name: {name}}}]"
    );
    admin()
        .create(format!("{{{head}, kind: ClusterRoleBinding, {binding}}}"))
        .ok();
    let user = Cluster::shared().user(name);
    wait_until("the role applies", || user.get(probe).try_ok());
    user
}
