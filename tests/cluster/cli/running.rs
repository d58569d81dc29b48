//! Builds namespaces that run something before they are adopted.

use std::fmt::Display;

use serde_json::{Value, json};

use crate::harness::{User, wait_until, wait_until_eq};

/// A plain namespace.
pub struct Running<'a> {
    pub admin: &'a User,
    pub name: String,
}

/// A pod's spec with one container.
pub fn spec(resources: &str) -> String {
    format!(
        "{{containers: [{{name: app, image: app, resources: {resources}}}], tolerations: \
         [{{operator: Exists}}]}}"
    )
}

/// The spec of a volume claim.
pub fn storage(amount: &str) -> String {
    format!("{{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: {amount}}}}}}}")
}

impl<'a> Running<'a> {
    pub fn new(admin: &'a User, name: &str) -> Self {
        admin
            .create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}))
            .ok();
        wait_until("pods can start", || {
            admin
                .get(&format!("namespaces/{name}/serviceaccounts/default"))
                .try_ok()
        });
        Self {
            admin,
            name: name.to_owned(),
        }
    }

    pub fn path(&self, rest: &str) -> String {
        format!("namespaces/{}/{rest}", self.name)
    }

    pub fn add(&self, plural: &str, name: &str, spec: impl Display) -> &Self {
        let object = format!("{{metadata: {{name: {name}}}, spec: {spec}}}");
        wait_until("it is admitted", || {
            self.admin.post(&self.path(plural), &object).try_ok()
        });
        self
    }

    pub fn pod(&self, name: &str, resources: &str) -> &Self {
        self.add("pods", name, spec(resources))
    }

    /// A Deployment, StatefulSet or DaemonSet. `fields` are more of its spec.
    pub fn workload(&self, plural: &str, name: &str, fields: &str, pod: &str) -> &Self {
        let template = format!("{{metadata: {{labels: {{app: {name}}}}}, spec: {pod}}}");
        self.add(
            plural,
            name,
            format!(
                "{{selector: {{matchLabels: {{app: {name}}}}}, template: {template}, {fields}}}"
            ),
        )
    }

    pub fn deployment(&self, name: &str, fields: &str, resources: &str) -> &Self {
        self.workload("deployments", name, fields, &spec(resources))
    }

    /// A CronJob that never comes due.
    pub fn cron_job(&self, name: &str, policy: &str, parallelism: u32, resources: &str) -> &Self {
        let pod = spec(resources).replacen('{', "{restartPolicy: Never, ", 1);
        let job = format!("{{spec: {{parallelism: {parallelism}, template: {{spec: {pod}}}}}}}");
        self.add(
            "cronjobs",
            name,
            format!("{{schedule: '0 0 31 2 *', concurrencyPolicy: {policy}, jobTemplate: {job}}}"),
        )
    }

    pub fn autoscaler(&self, kind: &str, name: &str, most: u32) -> &Self {
        let target = json!({"apiVersion": "apps/v1", "kind": kind, "name": name});
        let autoscaler = json!({
            "metadata": {"name": name}, "spec": {"scaleTargetRef": target, "maxReplicas": most}
        });
        self.admin
            .post(
                &format!(
                    "/apis/autoscaling/v2/{}",
                    self.path("horizontalpodautoscalers")
                ),
                autoscaler,
            )
            .ok();
        self
    }

    pub fn list(&self, plural: &str) -> Vec<Value> {
        self.admin.get(&self.path(plural)).ok()["items"]
            .as_array()
            .unwrap()
            .clone()
    }

    pub fn wait_for_pods(&self, count: usize) -> &Self {
        wait_until_eq(count, || self.list("pods").len());
        self
    }

    pub fn annotation(&self, key: &str) -> Value {
        self.admin.get(&format!("namespaces/{}", self.name)).ok()["metadata"]["annotations"][key]
            .take()
    }

    /// The quota in force, once it is an environment.
    pub fn hard(&self) -> Value {
        self.admin
            .allot(&format!("wait namespace {} --timeout 2m", self.name))
            .ok();
        self.admin.get(&self.path("resourcequotas/allot")).ok()["status"]["hard"].take()
    }

    /// The resources that a new container gets.
    pub fn try_pod(&self, resources: &str) -> Value {
        let pod = format!("{{metadata: {{name: trial}}, spec: {}}}", spec(resources));
        self.admin.dry_run().post(
            &self.path("pods"), pod
        ).ok()["spec"]["containers"][0]["resources"].take()
    }
}
