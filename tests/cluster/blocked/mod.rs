//! Workloads whose pods are refused: seen without being looked for, explained, and let go.

mod controllers;
mod hints;
mod levels;
mod wake;
mod why;

use serde_json::{Value, json};

use crate::{
    harness::{Cluster, Reply, User, wait_until, wait_until_eq},
    team::Team,
    tree::root,
};

/// A tenant with this spec, and its environment `a` with this many CPUs.
fn team(name: &str, spec: &str, cpus: &str) -> Team<'static> {
    let team = Team::shared(name, spec);
    team.grant("a", cpus);
    team
}

impl Team<'_> {
    /// A workload in `a` whose pods have these resources.
    fn workload(&self, kind: &str, name: &str, pods: u32, resources: Value) -> Value {
        let labels = json!({"app": name});
        let mut container = json!({"name": "app", "image": "app"});
        container["resources"] = resources;
        let mut spec = json!({"template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}}});
        let mut api_version = "apps/v1";
        match kind {
            "Job" => {
                api_version = "batch/v1";
                spec["template"]["spec"]["restartPolicy"] = "Never".into();
                spec["parallelism"] = pods.into();
            }
            "ReplicationController" => (api_version, spec["replicas"]) = ("v1", pods.into()),
            _ => {
                (spec["selector"], spec["replicas"]) =
                    (json!({"matchLabels": labels}), pods.into());
            }
        }
        if kind == "StatefulSet" {
            spec["podManagementPolicy"] = "Parallel".into();
        }
        let metadata = json!({"name": name, "namespace": self.namespace("a")});
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
    }

    fn deploy(&self, kind: &str, name: &str, pods: u32, cpu: &str) -> Reply {
        self.user.apply(self.workload(kind, name, pods, cpus(cpu)))
    }

    /// Waits for 14 refusals of the one controller in `a`. Its backoff starts at 5 ms and doubles,
    /// so its next retry is 41 s away.
    fn wait_for_long_backoff(&self) {
        wait_until("it has been refused 14 times", || {
            let path = self.at("a", "/events?fieldSelector=reason%3DFailedCreate");
            let events = self.user.get(&path).ok();
            let events = events["items"].as_array().unwrap().iter();
            events.filter_map(|it| it["count"].as_u64()).sum::<u64>() >= 14
        });
    }

    #[track_caller]
    fn reach_pods(&self, count: usize) {
        wait_until_eq(count, || self.pods("a"));
    }

    /// The entry in `status.blocked`, once it names these workloads.
    #[track_caller]
    fn wait_for_blocked(&self, workloads: &[&str]) -> Value {
        wait_until(&format!("{workloads:?} are blocked"), || {
            let entry = self.status()["blocked"][0].clone();
            if entry["workloads"] == json!(workloads) {
                Ok(entry)
            } else {
                Err(entry)
            }
        })
    }

    #[track_caller]
    fn wait_until_clear(&self) {
        wait_until_eq(Value::Null, || self.status()["blocked"].take());
    }

    /// Has a ConfigMap stand for an operator's object, and tells of a refusal as its operator would.
    fn complain(&self, name: &str, refusal: &str) -> Value {
        let object = self.put("a", name, "apiVersion: v1, kind: ConfigMap");
        let namespace = self.namespace("a");
        let about = json!({"apiVersion": "v1", "kind": "ConfigMap", "namespace": namespace, "name": name, "uid": object["metadata"]["uid"]});
        self.user.create(json!({
            "apiVersion": "events.k8s.io/v1", "kind": "Event", "metadata": {"name": name, "namespace": namespace},
            "type": "Warning", "reason": "ReconcileError", "action": "Reconcile", "regarding": about,
            "note": format!("cannot make the primary: {refusal}"), "eventTime": format!("{:.6}", jiff::Timestamp::now()),
            "reportingController": "example.com/operator", "reportingInstance": "operator-0",
        })).ok();
        object
    }

    fn why(&self) -> Value {
        serde_json::from_str(
            &self
                .user
                .allot(&format!("why -n {} -o json", self.namespace("a")))
                .ok(),
        )
        .unwrap()
    }

    /// The answer, once Kubernetes has refused this many controllers.
    #[track_caller]
    fn why_after(&self, refused: usize) -> Value {
        wait_until("the controllers were refused", || {
            let events = self
                .user
                .get(&self.at("a", "/events?fieldSelector=type%3DWarning"))
                .ok();
            let events = events["items"].as_array().unwrap().iter();
            let subjects = events.filter_map(|it| it["involvedObject"]["uid"].as_str());
            subjects.collect::<std::collections::BTreeSet<_>>().len() >= refused
        });
        self.why()
    }
}

fn cpus(amount: &str) -> Value {
    json!({"limits": {"cpu": amount, "memory": "16Mi"}})
}

/// Runs a suggested command, and returns what it printed.
#[track_caller]
fn run(user: &User, command: &str) -> String {
    let each = |part: &str| match part.split_once(' ').unwrap() {
        ("allot", rest) if rest.starts_with("unblock") => {
            user.allot(&format!("{rest} --timeout 2m")).ok()
        }
        ("allot", rest) => user.allot(rest).ok(),
        ("kubectl", rest) => user.kubectl(rest).ok(),
        other => panic!("{other:?} is no command"),
    };
    command.split(" && ").map(each).collect()
}

#[test]
fn a_refused_workload_shows_everywhere_until_its_pods_start() {
    let team = team("seen", &root(10, ""), "1");
    let (cluster, admin) = (Cluster::shared(), team.user);
    let blocked = || {
        cluster.metric(
            "allot_environment_blocked",
            &["namespace=\"seen-a\"", "tenant=\"seen\""],
        )
    };
    team.deploy("Deployment", "trainer", 1, "2")
        .warns("does not fit");

    let entry = team.wait_for_blocked(&["Deployment/trainer"]);
    let message = "Deployment/trainer cannot start pods: quota \"allot\" has no room for limits.cpu=2,requests.cpu=2";
    assert_eq!(
        (&entry["name"], &entry["reason"], &entry["message"]),
        (&json!("seen-a"), &json!("QuotaExceeded"), &json!(message))
    );
    wait_until("the metric is there", || blocked() > 0.0);
    let status = admin.allot("status seen --state Blocked").ok();
    assert!(
        status.contains(&format!(
            "environment seen-a is Blocked: {message}; see `allot why -n seen-a`"
        )),
        "{status}"
    );
    let overview: Value = serde_json::from_str(&admin.allot("status seen -o json").ok()).unwrap();
    assert_eq!(
        overview["environments"][0]["resources"]["limits.cpu"]["idle"],
        "0"
    );
    let report = admin.allot("report seen --output -").ok();
    let attention = report.split("</section>").next().unwrap();
    assert!(
        attention.contains("Deployment/trainer cannot start pods"),
        "{attention}"
    );
    assert_eq!(
        admin.allot("wait namespace seen-a").ok(),
        "namespace/seen-a is Configured\n"
    );

    // Room alone starts no pod, and a new quota keeps what the old one said.
    team.grant("a", "1500m");
    assert!(team.quota("a").ok()["metadata"]["annotations"]["allot.dev/blocked"].is_string());
    assert_eq!(
        team.wait_for_blocked(&["Deployment/trainer"])["since"],
        entry["since"]
    );
    assert!(
        run(admin, "allot unblock seen-a limits.cpu=2").starts_with("namespace/seen-a updated\n")
    );
    team.reach_pods(1);
    team.wait_until_clear();
    wait_until("the metric is gone", || blocked() == 0.0);
}

#[test]
fn every_kind_of_controller_is_seen_and_one_that_is_deleted_or_scaled_down_is_not() {
    let team = team("kinds-seen", &root(10, ""), "1");
    for kind in ["Job", "ReplicaSet", "ReplicationController", "StatefulSet"] {
        team.deploy(kind, &kind.to_lowercase(), 1, "30")
            .warns("cannot start its pods");
    }
    let all = [
        "Job/job",
        "ReplicaSet/replicaset",
        "ReplicationController/replicationcontroller",
        "StatefulSet/statefulset",
    ];
    let entry = team.wait_for_blocked(&all);
    assert_eq!(entry["reason"], "LimitRange");
    assert_eq!(
        entry["message"],
        "Job/job and 3 more cannot start pods: a LimitRange has Container max cpu=24, and it needs 30"
    );

    team.user
        .kubectl("delete job/job replicaset/replicaset -n kinds-seen-a")
        .ok();
    team.user
        .kubectl(
            "scale rc/replicationcontroller statefulset/statefulset --replicas 0 -n kinds-seen-a",
        )
        .ok();
    team.wait_until_clear();
}

#[test]
fn an_operator_is_seen_until_it_has_made_a_pod() {
    let team = team("operated", &root(10, ""), "1");
    team.run_pod("a", "first", "1m");
    let refusal = team
        .user
        .create(team.pod("a", "db-1", "3"))
        .refused(403, "exceeded quota");
    let object = team.complain("db", &refusal);
    team.complain(
        "unrelated",
        "secrets \"db\" is forbidden: User \"x\" cannot create resource",
    );
    team.wait_for_blocked(&["ConfigMap/db"]);

    let answer = team.why();
    assert_eq!(answer["workloads"][0]["lacksPods"], Value::Null);
    assert_eq!(
        answer["command"],
        "allot unblock operated-a limits.cpu=3001m requests.cpu=3001m"
    );
    // There is no operator to answer the change to its object.
    let unblock = team
        .user
        .allot("unblock operated-a limits.cpu=3001m --timeout 20s");
    unblock.fails("pods are still lacking in ConfigMap/db");
    let woken = team.user.get(&team.at("a", "/configmaps/db")).ok()["metadata"].take();
    assert_ne!(
        woken["resourceVersion"],
        object["metadata"]["resourceVersion"]
    );
    assert_eq!(woken["annotations"], Value::Null);

    let mut pod = team.pod("a", "db-2", "3");
    pod["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "db", "uid": woken["uid"]}]);
    wait_until("the pod is admitted", || team.user.create(&pod).try_ok());
    team.wait_until_clear();
}
