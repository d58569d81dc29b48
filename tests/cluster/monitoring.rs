//! The metrics, the ServiceMonitor, the dashboard and the alerts, against a real Prometheus.

use std::{
    collections::BTreeSet,
    fmt::Write,
    fs,
    net::{Ipv4Addr, SocketAddr},
};

use serde_json::{Value, json};

use crate::team::Team;
use crate::{
    chart::rendered,
    harness::{
        Cluster, Process, Replica, free_port, http_get, repository, tool, wait_until, wait_until_eq,
    },
};

fn read(path: &str) -> String {
    fs::read_to_string(repository(path)).unwrap()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn alerts() -> Vec<Value> {
    items(
        &rendered("PrometheusRule", "--set prometheusRule.enabled=true").unwrap()["spec"]["groups"]
            [0]["rules"],
    )
    .to_vec()
}

/// The names of our metrics in a text.
fn metrics_in(text: &str) -> BTreeSet<&str> {
    let words = text
        .split(|c: char| !c.is_ascii_lowercase() && c != '_')
        .filter(|word| word.starts_with("allot_"));
    words
        .map(|name| {
            name.trim_end_matches("_bucket")
                .trim_end_matches("_sum")
                .trim_end_matches("_count")
        })
        .collect()
}

struct Prometheus {
    address: SocketAddr,
    _process: Process,
}

impl Prometheus {
    /// Scrapes as the Prometheus Operator would for the chart's ServiceMonitor. One replica stands
    /// in for the Service.
    fn start(cluster: &Cluster) -> Self {
        let replicas: Vec<_> = cluster
            .replicas()
            .iter()
            .map(|replica| replica.ops_address.to_string())
            .collect();
        let pods = replicas.iter().map(
            |pod| json!({"targets": [pod], "labels": {"namespace": "allot-system", "pod": pod}}),
        );
        let monitor = rendered("ServiceMonitor", "--set serviceMonitor.enabled=true").unwrap();
        let jobs = items(&monitor["spec"]["endpoints"]).iter().map(|endpoint| {
            let relabelings = Value::from(items(&endpoint["relabelings"])).to_string();
            let relabelings = relabelings
                .replace("targetLabel", "target_label")
                .replace("allot.allot-system.svc:8081", &replicas[0]);
            let mut job = json!({
                "job_name": endpoint["params"]["scope"][0],
                "params": endpoint["params"],
                "static_configs": pods.clone().collect::<Value>(),
                "relabel_configs": serde_json::from_str::<Value>(&relabelings).unwrap(),
            });
            if endpoint["authorization"].is_object() {
                job["bearer_token"] = cluster.admin_token.clone().into();
            }
            job
        });
        let config = json!({
            "global": {
                "scrape_interval": "2s", "evaluation_interval": "1s"
            }, "rule_files": [repository("manifests/chart/files/alerts.yaml")], "scrape_configs": jobs.collect::<Value>()
        });
        fs::write(cluster.folder().join("prometheus.yml"), config.to_string()).unwrap();

        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, free_port()));
        let mut command = tool("prometheus");
        command
            .current_dir(cluster.folder())
            .arg(format!("--web.listen-address={address}"));
        let mut process = Process::spawn(&mut command, cluster.log_file("prometheus"));
        process.wait_until(|| http_get(address, "/-/ready").is_some_and(|(code, _)| code == 200));
        Self {
            address,
            _process: process,
        }
    }

    /// The value of each series that the query gives now.
    fn query(&self, query: &str) -> Vec<String> {
        let mut path = String::from("/api/v1/query?query=");
        query
            .bytes()
            .for_each(|byte| write!(path, "%{byte:02X}").unwrap());
        let (code, body) = http_get(self.address, &path).unwrap();
        assert_eq!(code, 200, "{query}: {body}");
        let reply: Value = serde_json::from_str(&body).unwrap();
        items(&reply["data"]["result"])
            .iter()
            .map(|series| series["value"][1].as_str().unwrap().to_owned())
            .collect()
    }
}

#[test]
fn every_alert_has_a_case_for_promtool_and_a_runbook_entry() {
    let (cases, runbook) = (read("tests/alerts.yaml"), read("docs/runbook.md"));
    for alert in alerts() {
        let name = alert["alert"].as_str().unwrap();
        assert!(
            cases.contains(&format!("- alertname: {name}\n")),
            "{name} has no test"
        );
        assert!(
            runbook.contains(&format!("\n## {name}\n")),
            "{name} has no entry in the runbook"
        );
        assert_eq!(
            alert["annotations"]["runbook"],
            format!("docs/runbook.md#{}", name.to_lowercase())
        );
    }
}

fn wait_for_dashboard_data(prometheus: &Prometheus) {
    let config_map = rendered("ConfigMap", "--set dashboard.enabled=true").unwrap();
    let dashboard: Value =
        serde_json::from_str(config_map["data"]["allotment.json"].as_str().unwrap()).unwrap();
    for target in items(&dashboard["panels"])
        .iter()
        .flat_map(|panel| items(&panel["targets"]))
    {
        let query = target["expr"]
            .as_str()
            .unwrap()
            .replace("$tenant", ".*")
            .replace("$resource", "limits.cpu");
        let query = query.replace("$__rate_interval", "1m");
        wait_until(&format!("{query} has data"), || {
            !prometheus.query(&query).is_empty()
        });
    }
}

/// Brings about the series that a quiet cluster does not have.
fn lend_block_and_suspend(cluster: &Cluster, prometheus: &Prometheus) {
    let admin = cluster.admin();
    let spec = "{budget: {limits.cpu: 8, limits.memory: 8Gi}, poolName: none}";
    let team = Team::create(cluster, "lender", spec);
    team.grant("a", "1");
    admin
        .allot("lend limits.cpu=2 --to lender-a --for 1h --name late")
        .ok();
    team.run_pod("a", "p", "3");
    admin.allot("loan end late").ok();
    admin
        .allot("lend limits.cpu=1 --to borrower-a --from pool/fixed --for 1h --name open")
        .ok();
    admin
        .kubectl("create deployment web --image app --namespace lender-a")
        .ok();
    Team::create(cluster, "frozen", "{poolName: none, suspend: true}");
    for (query, value) in [
        (
            r#"allot_loan_overdue{loan="late", lender="lender", resource="limits.cpu"}"#,
            "2",
        ),
        (
            r#"allot_tenant_lent{tenant="lender", resource="limits.cpu"}"#,
            "2",
        ),
        (
            r#"allot_pool_lent{pool="fixed", resource="limits.cpu"}"#,
            "1",
        ),
        (
            r#"allot_loan_outstanding{loan="open", lender="fixed", resource="limits.cpu"}"#,
            "1",
        ),
        (r#"allot_loans{state="Overdue"}"#, "1"),
        (
            "ceil((allot_loan_end_timestamp_seconds - time()) / 3600)",
            "1",
        ),
        (
            r#"ALERTS{alertname="AllotmentEnvironmentBlocked", namespace="lender-a"}"#,
            "1",
        ),
        (r#"allot_tenant_suspended{tenant="frozen"}"#, "1"),
    ] {
        wait_until_eq([value], || prometheus.query(query));
    }
}

#[test]
fn prometheus_counts_the_cluster_once_and_answers_every_query() {
    let cluster = Cluster::private(2);
    let (admin, prometheus) = (cluster.admin(), Prometheus::start(&cluster));
    admin
        .apply(
            "{apiVersion: allot.dev/v1, kind: CapacityPool, metadata: {name: fixed}, spec: \
             {capacity: {limits.cpu: 50, requests.cpu: 50}}}",
        )
        .ok();
    admin.kubectl("apply -f manifests/examples").ok();
    admin
        .kubectl("run app --image app --namespace payments-prod")
        .ok();
    admin
        .kubectl("annotate tenant payments allot.dev/override=drill")
        .ok();
    // Plain HTTP to the HTTPS port.
    assert_eq!(http_get(cluster.replicas()[0].address, "/"), None);

    for (query, value) in [
        ("sum(allot_ready)", "2"),
        (r#"sum(allot_tenant_budget{resource="limits.cpu"})"#, "32"),
        (
            r#"sum(allot_tenant_allocated{tenant="payments", resource="limits.memory"}) / 2^30"#,
            "42",
        ),
        (
            r#"sum(allot_pool_capacity{pool="fixed", resource="limits.cpu"})"#,
            "50",
        ),
        (
            r#"sum(allot_pool_allocated{pool="default", resource="limits.cpu"})"#,
            "32",
        ),
        (
            r#"sum(allot_environment_granted{tenant="payments", resource="limits.cpu"})"#,
            "21",
        ),
        (
            r#"allot_environment_used{namespace="payments-prod", resource="limits.cpu"}"#,
            "0.5",
        ),
        (
            r#"sum(allot_environments{tenant="payments", state="Configured"})"#,
            "3",
        ),
        (
            r#"sum(allot_override{tenant="payments", kind="Tenant"})"#,
            "1",
        ),
        (r#"sum(allot_rejections_total{reason="handshake"})"#, "1"),
        // The pool `default` has no nodes here.
        (
            r#"ALERTS{alertname="AllotmentPoolOverdrawn", pool="default", resource="limits.cpu"}"#,
            "1",
        ),
        (
            r#"round((min(allot_certificate_expiry_timestamp_seconds{certificate="ca"}) - time()) / 86400)"#,
            "365",
        ),
    ] {
        wait_until_eq([value], || prometheus.query(query));
    }

    let spec =
        "{poolName: none, max: {limits.cpu: 2, limits.memory: 1Gi}, defaults: {elastic: true}}";
    let borrower = Team::create(&cluster, "borrower", spec);
    borrower.ask("a", "").ok();
    borrower.run_pod("a", "p", "1");
    wait_for_dashboard_data(&prometheus);
    lend_block_and_suspend(&cluster, &prometheus);

    let pages: String = cluster
        .replicas()
        .iter()
        .map(Replica::scrape_metrics)
        .collect();
    let samples: Vec<_> = pages
        .lines()
        .filter(|line| !line.starts_with('#'))
        .collect();
    let samples = samples.join("\n");
    assert_eq!(
        metrics_in(&samples),
        metrics_in(&read("docs/metrics.md")),
        "the manual has every metric"
    );
    assert!(metrics_in(&Value::from(alerts()).to_string()).is_subset(&metrics_in(&samples)));

    admin.delete("namespaces/payments-dev").ok();
    wait_until_eq([""; 0], || {
        prometheus.query(r#"allot_environment_granted{namespace="payments-dev"}"#)
    });
}
