//! One tenant and its environments, as tests of the engine speak of them.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::harness::{Cluster, Reply, User, wait_until, wait_until_eq};

/// A tenant. Its environments are named after it, so that tests can share a cluster.
#[derive(Clone)]
pub struct Team<'a> {
    pub name: String,
    pub user: &'a User,
}

impl Team<'static> {
    /// Creates a tenant in the shared cluster.
    pub fn shared(name: &str, spec: &str) -> Self {
        static NAMES: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
        let is_new = NAMES.lock().insert(name.to_owned());
        assert!(is_new, "another test has the tenant {name}");
        Team::create(Cluster::shared(), name, spec)
    }
}

impl<'a> Team<'a> {
    /// A tenant that does not exist yet.
    pub fn named(cluster: &'a Cluster, name: &str) -> Self {
        Self {
            name: name.to_owned(),
            user: cluster.admin(),
        }
    }

    pub fn create(cluster: &'a Cluster, name: &str, spec: &str) -> Self {
        let team = Self::named(cluster, name);
        team.apply(spec).ok();
        team.wait_for_condition("Ready", "True");
        team
    }

    pub fn as_user<'u>(&self, user: &'u User) -> Team<'u> {
        Team {
            name: self.name.clone(),
            user,
        }
    }

    pub fn manifest(&self, spec: &str) -> String {
        format!(
            "{{apiVersion: allot.dev/v1, kind: Tenant, metadata: {{name: {}}}, spec: {spec}}}",
            self.name
        )
    }

    pub fn apply(&self, spec: &str) -> Reply {
        decided(|| self.user.apply(self.manifest(spec)))
    }

    pub fn path(&self) -> String {
        format!("tenants/{}", self.name)
    }

    pub fn status(&self) -> Value {
        self.user.get(&self.path()).ok()["status"].take()
    }

    pub fn wait_for_allocated(&self, cpus: &str) {
        wait_until_eq(cpus, || self.status()["allocated"]["limits.cpu"].take());
    }

    pub fn wait_for_condition(&self, kind: &str, status: &str) -> Value {
        wait_for_condition(self.user, &self.path(), kind, status)
    }

    /// The entry in `status.unready`, once it has this reason.
    pub fn wait_for_unready(&self, environment: &str, reason: &str) -> Value {
        wait_until(&format!("{environment} is unready for {reason}"), || {
            let unready = self.status()["unready"].take();
            let is_it = |entry: &&Value| {
                entry["name"] == self.namespace(environment) && entry["reason"] == reason
            };
            unready
                .as_array()
                .into_iter()
                .flatten()
                .find(is_it)
                .cloned()
                .ok_or(unready)
        })
    }

    pub fn namespace(&self, environment: &str) -> String {
        format!("{}-{environment}", self.name)
    }

    /// The path of an environment's namespace, or of something in it.
    pub fn at(&self, environment: &str, rest: &str) -> String {
        format!("namespaces/{}{rest}", self.namespace(environment))
    }

    /// An environment's manifest. An empty ask is left out.
    pub fn environment(&self, environment: &str, ask: &str) -> Value {
        let mut metadata =
            json!({"name": self.namespace(environment), "labels": {"allot.dev/tenant": self.name}});
        if !ask.is_empty() {
            metadata["annotations"] = json!({"allot.dev/quota": ask});
        }
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
    }

    /// Creates an environment, or changes its ask.
    pub fn ask(&self, environment: &str, ask: &str) -> Reply {
        decided(|| self.user.apply(self.environment(environment, ask)))
    }

    /// Asks for CPUs, and waits until they are enforced.
    pub fn settle_at(&self, environment: &str, cpus: &str) {
        self.ask(environment, &format!("limits.cpu={cpus},limits.memory=0"))
            .ok();
        self.wait_for_quota(environment, cpus);
    }

    /// Changes an environment's `metadata`.
    pub fn edit(&self, environment: &str, metadata: &Value) -> Reply {
        decided(|| {
            self.user
                .patch(&self.at(environment, ""), json!({"metadata": metadata}))
        })
    }

    pub fn metadata(&self, environment: &str) -> Value {
        self.user.get(&self.at(environment, "")).ok()["metadata"].take()
    }

    pub fn quota(&self, environment: &str) -> Reply {
        self.user
            .get(&self.at(environment, "/resourcequotas/allot"))
    }

    /// Waits until the environment is not pending and has this many CPUs enforced, and returns its
    /// quota.
    pub fn wait_for_quota(&self, environment: &str, cpus: &str) -> Value {
        wait_until(
            &format!("{} has {cpus} CPUs", self.namespace(environment)),
            || {
                let pending = self.metadata(environment)["labels"]["allot.dev/pending"].take();
                let quota = self.quota(environment).object;
                let ready = pending.is_null() && quota["status"]["hard"]["limits.cpu"] == cpus;
                if ready && quota["spec"]["hard"] == quota["status"]["hard"] {
                    Ok(quota)
                } else {
                    Err((pending, quota))
                }
            },
        )
    }

    /// A pod that is charged these CPUs and next to no memory.
    pub fn pod(&self, environment: &str, name: &str, cpus: &str) -> Value {
        let container = json!({
            "name": "app", "image": "app", "resources": {"limits": {"cpu": cpus, "memory": "16Mi"}}
        });
        let metadata = json!({"name": name, "namespace": self.namespace(environment)});
        json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": metadata,
            "spec": {"containers": [container]}
        })
    }

    /// Starts a pod, once the namespace has its ServiceAccount and the gate is open.
    pub fn run_pod(&self, environment: &str, name: &str, cpus: &str) {
        wait_until("the pod is admitted", || {
            self.user.create(self.pod(environment, name, cpus)).try_ok()
        });
    }

    /// The annotation `allot.dev/status`, once it has this reason.
    pub fn wait_for_status(&self, environment: &str, reason: &str) -> Value {
        wait_until(&format!("{environment} is published as {reason}"), || {
            let text = self.metadata(environment)["annotations"]["allot.dev/status"].take();
            let status: Value = serde_json::from_str(text.as_str().unwrap_or("null")).unwrap();
            if status["reason"] == reason {
                Ok(status)
            } else {
                Err(status)
            }
        })
    }

    /// Creates a namespace that has no tenant.
    pub fn plain_namespace(&self, environment: &str) {
        let metadata = json!({"name": self.namespace(environment)});
        self.user
            .create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))
            .ok();
    }

    /// Creates an object from YAML without its `metadata`, once the namespace is ready for it.
    pub fn put(&self, environment: &str, name: &str, rest: &str) -> Value {
        wait_until(&format!("{name} is admitted"), || {
            self.try_put(environment, name, rest).try_ok()
        })
    }

    pub fn try_put(&self, environment: &str, name: &str, rest: &str) -> Reply {
        let mut object: Value = serde_saphyr::from_str(&format!("{{{rest}}}")).unwrap();
        object["metadata"]["name"] = name.into();
        object["metadata"]["namespace"] = self.namespace(environment).into();
        self.user.create(object)
    }

    /// The message of the environment's Event with this reason, once there is one.
    pub fn wait_for_event(&self, environment: &str, reason: &str) -> String {
        wait_for_event(
            self.user,
            &self.namespace(environment),
            &self.namespace(environment),
            reason,
        )
    }
}

/// A pod of one container with these resources, for [`Team::put`].
pub fn pod_with(resources: &str) -> String {
    format!(
        "apiVersion: v1, kind: Pod, spec: {{containers: [{{name: app, image: app, resources: \
         {resources}}}]}}"
    )
}

/// A volume claim of this size, for [`Team::put`].
pub fn claim_of(size: &str) -> String {
    let spec =
        format!("{{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: {size}}}}}}}");
    format!("apiVersion: v1, kind: PersistentVolumeClaim, spec: {spec}")
}

/// Repeats a request while the answer is "not decided yet", as clients do, or a starved machine
/// gave none in time.
pub fn decided(request: impl Fn() -> Reply) -> Reply {
    wait_until("the request is decided", || {
        let reply = request();
        if reply.code == 429 || reply.timed_out() {
            Err(reply)
        } else {
            Ok(reply)
        }
    })
}

/// An account's condition, once it has this status for the present generation.
pub fn wait_for_condition(user: &User, path: &str, kind: &str, status: &str) -> Value {
    wait_until(&format!("{path} has {kind}={status}"), || {
        let object = user.get(path).object;
        let generation = &object["metadata"]["generation"];
        let is_it = |c: &&Value| {
            c["type"] == kind && c["status"] == status && c["observedGeneration"] == *generation
        };
        object["status"]["conditions"]
            .as_array()
            .into_iter()
            .flatten()
            .find(is_it)
            .cloned()
            .ok_or(object.clone())
    })
}

pub fn wait_for_event(user: &User, namespace: &str, about: &str, reason: &str) -> String {
    let path = format!(
        "namespaces/{namespace}/events?fieldSelector=involvedObject.name%3D{about},reason%3D{reason}"
    );
    wait_until(&format!("{about} has an Event {reason}"), || {
        user.get(&path).ok()["items"][0]["message"]
            .as_str()
            .map(str::to_owned)
    })
}

/// Runs `count` requests at once.
pub fn race(count: usize, request: impl Fn(usize) -> Reply + Sync) -> Vec<Reply> {
    let start = std::sync::Barrier::new(count);
    std::thread::scope(|scope| {
        let (start, request) = (&start, &request);
        let run = |index| {
            scope.spawn(move || {
                start.wait();
                request(index)
            })
        };
        (0..count)
            .map(run)
            .collect::<Vec<_>>()
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .collect()
    })
}

/// A file of these documents.
pub fn file(documents: &[&dyn std::fmt::Display]) -> String {
    documents.iter().fold(String::new(), |file, document| {
        format!("{file}---\n{document}\n")
    })
}

/// A pool with no nodes, that carries this many CPUs.
pub fn create_pool(name: &str, cpus: u32) {
    let capacity = json!({
        "limits.cpu": cpus, "requests.cpu": cpus, "limits.memory": "1Ti", "requests.memory": "1Ti"
    });
    let selector = json!({"matchLabels": {"pool": name}});
    let pool = json!({
        "apiVersion": "allot.dev/v1", "kind": "CapacityPool", "metadata": {"name": name},
        "spec": {"capacity": capacity, "nodeSelector": selector, "shortagePolicy": "Refuse"}
    });
    let admin = Cluster::shared().admin();
    admin.create(pool).ok();
    wait_for_condition(admin, &format!("capacitypools/{name}"), "Ready", "True");
}
