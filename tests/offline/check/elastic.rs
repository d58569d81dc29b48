//! Elastic environments share what their tenant has left, and what it may borrow.

use serde_json::Value;

use super::{assert_check, deployment, environment, pool, tenant};
use crate::support::TempDirectory;

/// A tenant with 4 CPUs, and its empty elastic environments `a` and `b`.
fn four_cpus(spec: &str, defaults: &str) -> Vec<String> {
    let budget = "budget: {limits.cpu: 4, limits.memory: 99Gi}, workloadPolicy: Refuse";
    let spec = format!("{budget}, defaults: {{elastic: true, {defaults}}}, {spec}");
    vec![
        tenant("t", &spec),
        environment("a", "limits.cpu=0"),
        environment("b", "limits.cpu=0"),
    ]
}

/// Adds, on lines 4 and 5, this many pods of 500m to each environment.
fn with_pods(mut objects: Vec<String>, in_a: u32, in_b: u32) -> Vec<String> {
    objects.push(deployment("web", in_a));
    objects.push(deployment("api", in_b).replace("namespace: a", "namespace: b"));
    objects
}

const API_DOES_NOT_FIT: &str = "5: error: deployment/api";

#[test]
fn two_environments_fill_one_budget_and_no_more() {
    assert_check(&with_pods(four_cpus("", ""), 5, 3), 0, &[]);
    assert_check(&with_pods(four_cpus("", ""), 5, 4), 1, &[API_DOES_NOT_FIT]);
}

#[test]
fn an_environment_stops_at_its_ceiling() {
    let objects = || four_cpus("", "max: {limits.cpu: 1}");
    assert_check(&with_pods(objects(), 2, 2), 0, &[]);
    assert_check(&with_pods(objects(), 2, 3), 1, &[API_DOES_NOT_FIT]);
}

#[test]
fn a_tenant_borrows_up_to_its_max_and_what_its_pool_has_left() {
    let objects = |cpus, in_b| {
        let mut objects = with_pods(four_cpus("max: {limits.cpu: 6}", ""), 8, in_b);
        let spec = format!("shortagePolicy: Refuse, capacity: {{limits.cpu: {cpus}}}");
        objects.push(pool("default", &spec));
        objects
    };
    assert_check(&objects("9", 5), 1, &[API_DOES_NOT_FIT]);
    assert_check(&objects("5", 3), 1, &[API_DOES_NOT_FIT]);

    let folder = TempDirectory::new();
    folder.write("f.yaml", objects("9", 4).concat());
    let report: Value =
        serde_json::from_str(&folder.allot("check -f f.yaml -o json").stdout).unwrap();
    assert_eq!(report["passed"], true, "{report:#}");
    let cpus = |figure: &str| &report["tenants"][0][figure]["limits.cpu"];
    assert_eq!(
        ["allocated", "extra", "borrowed", "left"].map(cpus),
        ["6", "6", "2", "0"]
    );
}
