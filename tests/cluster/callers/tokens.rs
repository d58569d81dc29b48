//! The gauges that name a tenant need a token, whatever the scraper's address.

use super::{Connection, assert_has, environment, run_pod};
use crate::{
    chart::rendered,
    harness::{Cluster, NAMESPACE, wait_until},
};

const GAUGE: &str = r#"allot_tenant_budget{tenant="token""#;

fn create_token(cluster: &Cluster, namespace: &str, account: &str) -> String {
    let command = format!("create token {account} --namespace {namespace}");
    cluster.admin().kubectl(&command).ok().trim().to_owned()
}

/// A token of the ServiceAccount whose Secret the ServiceMonitor sends for `scope=cluster`.
fn create_service_monitor_token(cluster: &Cluster) -> String {
    let flags = "--set serviceMonitor.enabled=true";
    let monitor = rendered("ServiceMonitor", flags).unwrap();
    let endpoint = &monitor["spec"]["endpoints"][1];
    assert_eq!(endpoint["params"]["scope"][0], "cluster");
    let secret = rendered("Secret", flags).unwrap();
    assert_eq!(
        endpoint["authorization"]["credentials"]["name"],
        secret["metadata"]["name"]
    );
    let account = &secret["metadata"]["annotations"]["kubernetes.io/service-account.name"];
    create_token(cluster, NAMESPACE, account.as_str().unwrap())
}

#[test]
fn only_an_authorized_token_reads_the_gauges_of_tenants() {
    let cluster = Cluster::builder()
        .helm_flags("--set serviceMonitor.sendToken=true")
        .start(1);
    let namespace = environment(&cluster, "token");
    run_pod(&cluster, &namespace, "prometheus", "127.0.0.50");
    run_pod(&cluster, "default", "ingress", "127.0.0.51");
    let authorized_token = create_service_monitor_token(&cluster);
    let forbidden_token = create_token(&cluster, &namespace, "default");

    // A pod in an environment, a pod outside, no pod, and the replica's own network namespace.
    for address in ["127.0.0.50", "127.0.0.51", "127.0.0.52", "127.0.0.1"] {
        let mut connection = Connection::ops(&cluster, address);
        assert_has(connection.scrape_with(&authorized_token), GAUGE);
        connection
            .get("/metrics?scope=cluster")
            .refused(401, "need a bearer token");
        for path in ["/metrics", "/metrics?scope=replica"] {
            let reply = connection.get(path);
            assert!(!reply.message.contains("tenant=\""), "{}", reply.message);
            assert_has(reply, "allot_ready 1");
        }
        connection
            .scrape_with(&forbidden_token)
            .refused(403, r#"lacks the verb "get""#);
        for invalid_token in ["junk", &"long".repeat(2000)] {
            connection
                .scrape_with(invalid_token)
                .refused(401, "does not accept this bearer token");
        }
    }
    assert!(cluster.metric("allot_rejections_total", &[r#"reason="token""#]) >= 20.0);

    // Without TokenReviews, a cached token still works and an unknown one fails closed.
    let mut connection = Connection::ops(&cluster, "127.0.0.51");
    cluster.admin().delete("clusterrolebindings/allot").ok();
    let request = hyper::Request::get("/metrics").header("authorization", "Bearer junk");
    let request = request.body(String::new()).unwrap();
    wait_until("token reviews fail", || {
        connection
            .send(request.clone())
            .try_refused(429, "cannot review this bearer token")
    });
    assert_has(connection.scrape_with(&authorized_token), GAUGE);
}
