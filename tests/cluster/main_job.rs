//! The main job, with kubectl alone: a tenant, its environments, their defaults, and refusals with
//! the numbers.

use serde_json::json;

use crate::harness::{Cluster, wait_until_eq};

fn namespace(name: &str, annotations: &str) -> String {
    format!(
        "{{apiVersion: v1, kind: Namespace, metadata: {{name: {name}, labels: \
         {{allot.dev/tenant: main}}, annotations: {annotations}}}}}"
    )
}

fn tenant(cpus: u32) -> String {
    format!(
        "{{apiVersion: allot.dev/v1, kind: Tenant, metadata: {{name: main}}, spec: {{budget: \
         {{limits.cpu: {cpus}, limits.memory: 20Gi}}}}}}"
    )
}

#[test]
fn a_budget_is_given_out_and_never_overdrawn() {
    let admin = Cluster::shared().admin();
    let apply = |documents: &[&str]| {
        admin.kubectl_with("apply -f -", &format!("---\n{}", documents.join("\n---\n")))
    };

    let pod = "{apiVersion: v1, kind: Pod, metadata: {name: web, namespace: main-a}, spec: \
             {containers: [{name: web, image: web}]}}";
    apply(&[
        &tenant(10),
        &namespace(
            "main-a",
            "{allot.dev/quota: 'limits.cpu=4,limits.memory=8Gi'}",
        ),
        pod,
    ])
    .ok();
    let quota = admin.get("namespaces/main-a/resourcequotas/allot").ok();
    let hard = &quota["status"]["hard"];
    assert_eq!(
        json!([
            hard["limits.cpu"],
            hard["requests.cpu"],
            hard["limits.memory"],
            hard["pods"]
        ]),
        json!(["4", "4", "8Gi", "5120"])
    );
    assert_eq!(
        admin.get("namespaces/main-a/pods/web").ok()["spec"]["containers"][0]["resources"],
        json!({
            "limits": {"cpu": "500m", "memory": "1Gi"}, "requests": {"cpu": "10m", "memory": "10Mi"}
        })
    );

    let second = namespace(
        "main-b",
        "{allot.dev/quota: 'limits.cpu=7,limits.memory=8Gi'}",
    );
    apply(&[&second]).fails(
        "tenant \"main\" has too little left: limits.cpu needs 7 more, 6 left of 10 (largest \
         holders: main-a 4). At most limits.cpu=6 would fit.",
    );
    let upside_down = "{allot.dev/limit-range: '[{type: Container, defaultRequest: {cpu: 600m}}]'}";
    apply(&[&namespace("main-c", upside_down)]).fails("namespace \"main-c\" is invalid");

    apply(&[&tenant(12), &second]).ok();
    let row = || {
        admin
            .kubectl("get tenant main --no-headers")
            .ok()
            .split_whitespace()
            .take(9)
            .collect::<Vec<_>>()
            .join(" ")
    };
    wait_until_eq("main 12 11 1 20Gi 16Gi 4Gi 2 True", row);
}
