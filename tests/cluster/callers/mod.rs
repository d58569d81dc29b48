//! The API server gets verdicts, and neither a pod in an environment nor a proxy does. The gauges
//! of tenants need a token.
//!
//! With no kubelet, a pod here is an object whose status has a loopback address, and a client bound
//! to that address.

mod connection;
mod ipv6;
mod proxies;
mod tokens;

use std::thread;

use hyper::Request;
use serde_json::{Value, json};

use self::connection::Connection;
use crate::{
    harness::{Cluster, NAMESPACE, Reply, sum_of, wait_until},
    team::Team,
};

const IN_ENVIRONMENT: &str = "does not answer pods in environments";

/// Creates the environment `TENANT-app`, which every replica knows of once it has a quota.
fn environment(cluster: &Cluster, tenant: &str) -> String {
    let team = Team::create(
        cluster,
        tenant,
        "{budget: {limits.cpu: 20, limits.memory: 20Gi}}",
    );
    team.ask("app", "limits.cpu=10,limits.memory=10Gi").ok();
    team.wait_for_quota("app", "10");
    team.namespace("app")
}

/// Creates a pod that is on a node and has no address yet, and returns its path.
fn start_pod(cluster: &Cluster, namespace: &str, name: &str, more_spec: &Value) -> String {
    // A namespace cannot join a tenant while a container in it has no memory limit.
    let container =
        json!({"name": "app", "image": "app", "resources": {"limits": {"memory": "64Mi"}}});
    let mut spec = json!({"nodeName": "callers", "containers": [container]});
    json_patch::merge(&mut spec, more_spec);
    let metadata = json!({"name": name, "namespace": namespace});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
    wait_until("the pod is admitted", || {
        cluster.admin().create(&pod).try_ok()
    });
    format!("namespaces/{namespace}/pods/{name}")
}

fn publish(cluster: &Cluster, pod: &str, phase: &str, addresses: &[&str]) {
    let all: Vec<_> = addresses.iter().map(|ip| json!({"ip": ip})).collect();
    let status = json!({"status": {"phase": phase, "podIP": addresses[0], "podIPs": all}});
    cluster.admin().patch(&format!("{pod}/status"), status).ok();
}

fn run_pod(cluster: &Cluster, namespace: &str, name: &str, address: &str) -> String {
    let pod = start_pod(cluster, namespace, name, &json!({}));
    publish(cluster, &pod, "Running", &[address]);
    pod
}

fn with_post_start_hook() -> Value {
    json!({
        "containers": [{
            "name": "app", "image": "app", "lifecycle": {"postStart": {"exec": {"command": ["a"]}}}
        }]
    })
}

#[track_caller]
fn assert_has(reply: Reply, words: &str) {
    let body = reply.message.clone();
    reply.ok();
    assert!(body.contains(words), "{body}");
}

#[track_caller]
fn assert_answered(cluster: &Cluster, from: &str) {
    assert_has(
        Connection::https(cluster, from).review(),
        r#""allowed":true"#,
    );
}

#[track_caller]
fn assert_refused(cluster: &Cluster, from: &str, code: u16, words: &str) {
    Connection::https(cluster, from)
        .review()
        .refused(code, words);
    Connection::ops(cluster, from).get("/readyz").ok();
    Connection::ops(cluster, from).get("/healthz").ok();
}

#[track_caller]
fn assert_api_server_is_answered_from(cluster: &Cluster, address: &str) {
    cluster.call_webhooks_from(address);
    // The first may find its connection just closed.
    wait_until(
        &format!("the API server is answered from {address}"),
        || cluster.probe(),
    );
    cluster.probe().unwrap();
}

/// How often the API server has listed the pods of all namespaces.
fn pod_lists(cluster: &Cluster) -> f64 {
    let metrics = cluster.admin().get("/metrics").ok();
    let labels = [r#"resource="pods""#, r#"scope="cluster""#, r#"verb="LIST""#];
    sum_of(
        metrics.as_str().unwrap().lines(),
        "apiserver_request_total",
        &labels,
    )
}

#[test]
fn an_address_is_judged_by_the_pod_that_has_it_now() {
    let cluster = Cluster::shared();
    let environment = environment(cluster, "callers-reuse");
    cluster
        .admin()
        .create("{apiVersion: v1, kind: Namespace, metadata: {name: callers-plain}}")
        .ok();

    let prometheus = run_pod(cluster, "callers-plain", "prometheus", "127.0.0.7");
    wait_until("the replica has the tenant", || {
        cluster.replicas()[0]
            .scrape_metrics()
            .contains("callers-reuse-app")
    });
    assert_answered(cluster, "127.0.0.7");

    publish(cluster, &prometheus, "Succeeded", &["127.0.0.7"]);
    let tenants = run_pod(cluster, &environment, "app", "127.0.0.7");
    assert_refused(cluster, "127.0.0.7", 403, IN_ENVIRONMENT);

    publish(cluster, &tenants, "Failed", &["127.0.0.7"]);
    run_pod(cluster, "callers-plain", "next", "127.0.0.7");
    let mut kept = Connection::https(cluster, "127.0.0.7");
    wait_until("the address is free of its last pod", || {
        kept.review().try_ok()
    });

    let ask = json!({"allot.dev/quota": "limits.cpu=500m,limits.memory=1Gi"});
    let join =
        json!({"metadata": {"labels": {"allot.dev/tenant": "callers-reuse"}, "annotations": ask}});
    wait_until("the namespace joins", || {
        cluster
            .admin()
            .patch("namespaces/callers-plain", &join)
            .try_ok()
    });
    wait_until("its open connection is refused", || {
        kept.review().try_refused(403, IN_ENVIRONMENT)
    });
}

#[test]
fn a_pod_is_refused_before_its_address_is_published_and_at_its_second_one() {
    let cluster = Cluster::private(1);
    let environment = environment(&cluster, "first");
    run_pod(&cluster, "default", "prometheus", "127.0.0.20");
    assert_answered(&cluster, "127.0.0.8");

    // The address is published only once the replica has looked for it in vain.
    for (name, phase, address) in [
        ("runs", "Running", "127.0.0.8"),
        ("ends", "Succeeded", "127.0.0.9"),
    ] {
        let pod = start_pod(&cluster, &environment, name, &with_post_start_hook());
        let before = pod_lists(&cluster);
        thread::scope(|scope| {
            let call = scope.spawn(|| Connection::https(&cluster, address).review());
            wait_until("the replica has looked", || {
                pod_lists(&cluster) >= before + 4.0
            });
            publish(&cluster, &pod, phase, &[address]);
            call.join().unwrap().refused(403, IN_ENVIRONMENT);
        });
    }

    // A pod that is stuck, and cannot be running, keeps nobody out.
    start_pod(&cluster, &environment, "stuck", &json!({}));
    assert_answered(&cluster, "127.0.0.10");

    let hiding = start_pod(&cluster, &environment, "hiding", &with_post_start_hook());
    assert_refused(&cluster, "127.0.0.11", 429, "has not published its own yet");
    assert_answered(&cluster, "127.0.0.20");
    assert_api_server_is_answered_from(&cluster, "127.0.0.12");

    publish(&cluster, &hiding, "Running", &["fd00::11", "127.0.0.11"]);
    assert_refused(&cluster, "127.0.0.11", 403, IN_ENVIRONMENT);

    // With no dry run answered, the API server is not taken for a hiding pod.
    start_pod(
        &cluster,
        &environment,
        "hiding-too",
        &with_post_start_hook(),
    );
    let without = r#"'{"webhooks": [{"name": "callers.allot.dev", "$patch": "delete"}]}'"#;
    cluster
        .admin()
        .kubectl(&format!(
            "patch validatingwebhookconfiguration allot --patch {without}"
        ))
        .ok();
    assert_api_server_is_answered_from(&cluster, "127.0.0.13");
}

#[test]
fn the_api_server_is_answered_from_any_address_and_when_lookups_fail() {
    let cluster = Cluster::private(2);
    let environment = environment(&cluster, "any");
    for (name, address) in [("on-its-node", "127.0.0.30"), ("on-another", "127.0.0.31")] {
        let pod = start_pod(&cluster, &environment, name, &json!({"hostNetwork": true}));
        publish(&cluster, &pod, "Running", &[address]);
    }
    run_pod(&cluster, &environment, "wrong-status", "127.0.0.32");
    run_pod(&cluster, "kube-system", "konnectivity-agent", "127.0.0.33");
    for address in ["127.0.0.30", "127.0.0.32", "127.0.0.33", "127.0.0.34"] {
        assert_api_server_is_answered_from(&cluster, address);
    }
    assert_refused(&cluster, "127.0.0.31", 429, "shares this address");

    run_pod(&cluster, "default", "prometheus", "127.0.0.35");
    run_pod(&cluster, &environment, "unseen", "127.0.0.36");
    assert_answered(&cluster, "127.0.0.35");
    let mut role = cluster.admin().get("clusterroles/allot").ok();
    let rules = role["rules"].as_array_mut().unwrap();
    rules.retain(|rule| {
        !rule["resources"]
            .as_array()
            .unwrap()
            .contains(&json!("pods"))
    });
    cluster.admin().put("clusterroles/allot", role).ok();
    let replica = cluster.service_account(NAMESPACE, "allot");
    wait_until("the right is gone", || {
        replica.get("pods").try_refused(403, "cannot list")
    });

    let review = Request::post("/mutate").body(String::new()).unwrap();
    Connection::https(&cluster, "127.0.0.36")
        .send(review)
        .refused(429, "cannot find out whose address this is");
    assert_answered(&cluster, "127.0.0.35");
    assert_api_server_is_answered_from(&cluster, "127.0.0.37");
}

#[test]
fn neither_a_kept_connection_nor_a_refused_pod_causes_a_lookup_for_each_call() {
    let cluster = Cluster::private(1);
    run_pod(
        &cluster,
        &environment(&cluster, "count"),
        "app",
        "127.0.0.40",
    );
    run_pod(&cluster, "kube-system", "konnectivity-agent", "127.0.0.41");
    let mut kept = Connection::https(&cluster, "127.0.0.41");
    kept.review().ok();
    wait_until("the API server has counted that lookup", || {
        pod_lists(&cluster) > 0.0
    });

    let before = pod_lists(&cluster);
    for _ in 0..50 {
        kept.review().ok();
    }
    assert!(pod_lists(&cluster) <= before);

    for _ in 0..200 {
        Connection::https(&cluster, "127.0.0.40")
            .review()
            .refused(403, IN_ENVIRONMENT);
    }
    let lookups = pod_lists(&cluster) - before;
    assert!(lookups < 20.0, "{lookups} lookups");
    assert!(cluster.metric("allot_rejections_total", &[r#"reason="environment""#]) >= 200.0);
}
