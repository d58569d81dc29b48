//! The check of workloads, and of users' own quotas and LimitRanges, through the real API server.

mod applications;
mod reach;
mod retries;
mod unmanaged;
mod verdicts;

use serde_json::{Value, json};

use crate::harness::{Cluster, Reply, User, wait_until, wait_until_eq};

/// An environment, alone in a tenant of the same name that has 10 CPUs.
struct Environment<'a> {
    admin: &'a User,
    name: &'a str,
}

impl<'a> Environment<'a> {
    /// One in the shared cluster whose tenant refuses workloads.
    fn refusing(name: &'a str, ask: &str) -> Self {
        Self::new(
            Cluster::shared(),
            name,
            ask,
            json!({"workloadPolicy": "Refuse"}),
        )
    }

    /// `terms` is the tenant's spec without its budget. Memory is plentiful unless `ask` says
    /// otherwise.
    fn new(cluster: &'a Cluster, name: &'a str, ask: &str, terms: Value) -> Self {
        let admin = cluster.admin();
        admin.create(tenant(name, terms)).ok();
        wait_until("the tenant is set up", || {
            admin.create(namespace(name, ask)).try_ok()
        });
        wait_until("the environment is ready", || {
            let labels = &admin.get(&format!("namespaces/{name}")).ok()["metadata"]["labels"];
            labels.get("allot.dev/pending").is_none()
        });
        Self { admin, name }
    }

    fn path(&self, rest: &str) -> String {
        format!("namespaces/{}/{rest}", self.name)
    }

    /// A workload named `web`, with one container. `spec` holds whatever else its kind needs.
    fn workload(&self, kind: &str, resources: &Value, mut spec: Value) -> Value {
        let labels = json!({"app": kind});
        let pod =
            json!({"containers": [{"name": "app", "image": "app:1", "resources": resources}]});
        spec["template"] = json!({"metadata": {"labels": labels}, "spec": pod});
        let api_version = match kind {
            "Job" | "CronJob" => {
                spec["template"]["spec"]["restartPolicy"] = "Never".into();
                "batch/v1"
            }
            "ReplicationController" => "v1",
            _ => {
                spec["selector"] = json!({"matchLabels": labels});
                "apps/v1"
            }
        };
        if kind == "CronJob" {
            spec = json!({"schedule": "0 0 29 2 *", "jobTemplate": {"spec": spec}});
        }
        json!({
            "apiVersion": api_version, "kind": kind,
            "metadata": {"name": "web", "namespace": self.name}, "spec": spec
        })
    }

    fn deployment(&self, replicas: u32, cpu: &str) -> Value {
        self.workload("Deployment", &cpus(cpu), json!({"replicas": replicas}))
    }

    /// Waits until the `allot` quota reports this usage.
    #[track_caller]
    fn uses(&self, key: &str, amount: &str) {
        wait_until_eq(amount, || {
            self.admin.get(&self.path("resourcequotas/allot")).ok()["status"]["used"][key].take()
        });
    }

    /// Waits until a controller reports that Kubernetes rejected its pod with these words.
    #[track_caller]
    fn fails_to_create(&self, words: &str) {
        wait_until(&format!("a pod is rejected with {words:?}"), || {
            self.admin
                .get(&self.path("events?fieldSelector=reason=FailedCreate"))
                .ok()
                .to_string()
                .contains(words)
        });
    }
}

fn tenant(name: &str, mut spec: Value) -> Value {
    spec["budget"] = json!({
        "limits.cpu": 10, "limits.memory": "1Ti", "requests.storage": "1Ti",
        "limits.nvidia.com/gpu": 8
    });
    spec["defaults"] = json!({"quota": {"limits.cpu": 1, "limits.memory": "100Gi"}});
    spec["poolName"] = "unlimited".into();
    json!({
        "apiVersion": "allot.dev/v1", "kind": "Tenant", "metadata": {"name": name}, "spec": spec
    })
}

fn namespace(name: &str, ask: &str) -> Value {
    let metadata = json!({
        "name": name, "labels": {"allot.dev/tenant": name}, "annotations": {"allot.dev/quota": ask}
    });
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
}

fn cpus(amount: &str) -> Value {
    json!({"limits": {"cpu": amount}})
}

/// Asserts that a request was admitted with no warning.
#[track_caller]
fn silent(reply: Reply) {
    assert_eq!(reply.warnings, [""; 0]);
    reply.ok();
}
