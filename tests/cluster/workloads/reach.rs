//! What the check costs a cluster: which requests reach Allotment, what it reads, and what happens
//! without it.

use serde_json::json;

use super::{Environment, cpus, silent};
use crate::harness::{Cluster, wait_until, wait_until_eq};

/// How many requests for these resources the API server has answered with one of these verbs.
fn served(cluster: &Cluster, verbs: &[&str], resources: &[&str]) -> u64 {
    let metrics = cluster.admin().get("/metrics").ok();
    let has = |line: &str, label, values: &[&str]| {
        values
            .iter()
            .any(|value| line.contains(&format!(",{label}=\"{value}\"")))
    };
    let lines = metrics
        .as_str()
        .unwrap()
        .lines()
        .filter(|line| line.starts_with("apiserver_request_total{"));
    let counted = lines.filter(|line| has(line, "verb", verbs) && has(line, "resource", resources));
    counted
        .map(|line| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap())
        .sum()
}

#[test]
#[expect(clippy::float_cmp, reason = "the metric counts whole reviews")]
fn the_check_stays_off_the_pod_path_and_fails_open() {
    let cluster = Cluster::private(1);
    let shop = Environment::new(
        &cluster,
        "shop",
        "limits.cpu=4",
        json!({"workloadPolicy": "Refuse"}),
    );
    let reviews = || cluster.metric("allot_reviews_total", &[]);
    let reads = || {
        served(
            &cluster,
            &["GET", "LIST"],
            &["pods", "limitranges", "persistentvolumeclaims"],
        )
    };
    let dry_run = shop.admin.dry_run();

    // A Deployment is one review, however many ReplicaSets and pods come of it.
    let before = reviews();
    silent(shop.admin.create(shop.deployment(3, "1")));
    wait_until_eq(3, || {
        shop.admin.get(&shop.path("deployments/web")).ok()["status"]["updatedReplicas"].take()
    });
    assert_eq!(reviews() - before, 1.0);

    // What fits is answered from the cache, a new workload or a grown one. What does not is read
    // afresh.
    let job = shop.workload("Job", &cpus("1"), json!({}));
    let (reads_before, before) = (reads(), reviews());
    silent(dry_run.create(&job));
    silent(dry_run.apply(shop.deployment(4, "1")));
    assert_eq!((reads() - reads_before, reviews() - before), (0, 2.0));
    dry_run
        .apply(shop.deployment(5, "1"))
        .refused(403, "1 left of 4");
    assert!(reads() > reads_before);

    // Each of these would be refused or warned of, if it were reviewed.
    let before = reviews();
    let mut owned = shop.workload("ReplicaSet", &cpus("30"), json!({}));
    owned["metadata"]["ownerReferences"] = json!([{
        "apiVersion": "example.com/v1", "kind": "App", "name": "a", "uid": "1", "controller": true
    }]);
    silent(dry_run.create(owned));
    let autoscaler = "system:serviceaccount:kube-system:horizontal-pod-autoscaler";
    let scale = json!({"metadata": {"name": "web", "namespace": "shop"}, "spec": {"replicas": 50}});
    silent(
        cluster
            .user(autoscaler)
            .put(&shop.path("deployments/web/scale"), scale),
    );
    silent(shop.admin.patch(
        &shop.path("deployments/web"),
        json!({"metadata": {"labels": {"a": "b"}}}),
    ));
    silent(shop.admin.patch(
        &shop.path("deployments/web/scale"),
        json!({"spec": {"replicas": 40}}),
    ));
    silent(
        dry_run.create(
            Environment {
                name: "default",
                ..shop
            }
            .deployment(1, "0"),
        ),
    );
    assert_eq!(reviews() - before, 0.0);

    // A refusal rests on fresh reads, so without them there is none.
    shop.admin.delete("clusterrolebindings/allot").ok();
    let unchecked = "Deployment \"web\" was not checked: the API server refused";
    wait_until("it is admitted", || {
        dry_run
            .apply(shop.deployment(60, "1"))
            .warnings
            .concat()
            .contains(unchecked)
    });

    cluster.kill_replica();
    silent(shop.admin.apply(shop.deployment(60, "1")));
    let quota = json!({"metadata": {"name": "team"}, "spec": {"hard": {"limits.cpu": 99}}});
    silent(shop.admin.post(&shop.path("resourcequotas"), quota));
}
