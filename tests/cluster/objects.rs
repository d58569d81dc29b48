//! The CustomResourceDefinitions by themselves: what an API server stores, refuses and shows.

use std::sync::LazyLock;

use allotment::api::Tenant;
use serde_json::json;

use crate::harness::{ControlPlane, User, repository, wait_until};

/// An admin of a control plane that has the definitions, and no webhook to mask what they do.
static ADMIN: LazyLock<&User> = LazyLock::new(|| {
    let admin = ControlPlane::shared().admin();
    for (plural, kind) in [("tenants", "Tenant"), ("capacitypools", "CapacityPool")] {
        let file = repository(&format!("manifests/chart/templates/crd-{plural}.yaml"));
        let reply = admin.apply(std::fs::read_to_string(file).unwrap());
        assert_eq!(reply.warnings, [""; 0]);
        reply.ok();
        let probe =
            json!({"apiVersion": "allot.dev/v1", "kind": kind, "metadata": {"name": "probe"}});
        wait_until("the kind is served", || {
            admin.dry_run().create(&probe).try_ok()
        });
    }
    admin
});

fn tenant(name: &str, rest: &str) -> String {
    // kubectl 1.30 takes any text that starts with a brace for JSON.
    format!("---\n{{apiVersion: allot.dev/v1, kind: Tenant, metadata: {{name: {name}}}, {rest}}}")
}

fn words(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn amounts_are_stored_as_written() {
    let spec = json!({
        "budget": {"limits.cpu": 0.5, "requests.cpu": "1000m", "pods": 10},
        "profiles": [{
            "name": "dev", "max": {"cpu": 0.25},
            "limitRange": [{"type": "Container", "max": {"cpu": 1.5}}]
        }],
    });
    ADMIN
        .kubectl_with(
            "apply -f -",
            &tenant("as-written", &format!("spec: {spec}")),
        )
        .ok();
    let stored = ADMIN.get("tenants/as-written").ok();
    assert_eq!(stored["spec"], spec);

    let typed: Tenant = serde_json::from_value(stored).unwrap();
    assert_eq!(json!(typed.spec), spec);
    assert_eq!(typed.spec.budget["limits.cpu"].quantity(), "500m".parse());
}

#[test]
fn a_spec_may_be_empty_or_absent() {
    for rest in ["", "spec: {}", "spec: null", "spec: {budget: null}"] {
        let stored = ADMIN.dry_run().create(tenant("empty", rest)).ok();
        assert_eq!(stored["spec"], json!({}), "{rest}");
    }
    let pool = ADMIN
        .dry_run()
        .create("{apiVersion: allot.dev/v1, kind: CapacityPool, metadata: {name: empty}}")
        .ok();
    assert_eq!(pool["spec"], json!({}));
}

#[test]
fn the_schema_refuses_unknown_fields_and_values() {
    for (spec, message) in [
        ("budgets: {}", r#"unknown field "spec.budgets""#),
        (
            "profiles: [{name: a, limits: []}]",
            r#"unknown field "spec.profiles[0].limits""#,
        ),
        (
            "shortagePolicy: Queue",
            r#"spec.shortagePolicy: Unsupported value: "Queue": supported values: "Refuse", "#,
        ),
        (
            "profiles: [{name: a}, {name: a}]",
            "spec.profiles[1]: Duplicate value",
        ),
    ] {
        ADMIN
            .kubectl_with(
                "create -f -",
                &tenant("refused", &format!("spec: {{{spec}}}")),
            )
            .fails(message);
    }
}

#[test]
fn kubectl_get_shows_limits_or_else_requests() {
    let ready = json!([
        {
            "type": "Ready", "status": "True", "reason": "Ready", "message": "",
            "lastTransitionTime": "2026-01-01T00:00:00Z"
        }
    ]);
    let amounts = |cpu: &str, memory: &str| {
        json!({
            "limits.cpu": cpu, "requests.cpu": "1", "requests.memory": memory
        })
    };
    let (whole, allocated, left) = (
        amounts("32", "64Gi"),
        amounts("18", "60Gi"),
        amounts("14", "4Gi"),
    );

    ADMIN.create(tenant("columns", "")).ok();
    let status = json!({
        "budget": whole, "allocated": allocated, "left": left, "environmentCount": 3,
        "conditions": ready
    });
    ADMIN
        .patch("tenants/columns/status", json!({"status": status}))
        .ok();
    let table = words(&ADMIN.kubectl("get tenant columns").ok());
    let expected = "NAME CPU-BUDGET CPU-ALLOCATED CPU-LEFT MEM-BUDGET MEM-ALLOCATED MEM-LEFT ENVS \
             READY AGE columns 32 18 14 64Gi 60Gi 4Gi 3 True ";
    assert!(table.starts_with(expected), "{table}");

    ADMIN
        .create("{apiVersion: allot.dev/v1, kind: CapacityPool, metadata: {name: columns}}")
        .ok();
    let status = json!({
        "capacity": whole, "allocated": allocated, "left": left, "nodes": {"counted": 9},
        "conditions": ready
    });
    ADMIN
        .patch("capacitypools/columns/status", json!({"status": status}))
        .ok();
    let table = words(&ADMIN.kubectl("get capacitypool columns").ok());
    let expected = "NAME CPU-CAPACITY CPU-ALLOCATED CPU-LEFT MEM-CAPACITY MEM-ALLOCATED MEM-LEFT NODES \
             READY AGE columns 32 18 14 64Gi 60Gi 4Gi 9 True ";
    assert!(table.starts_with(expected), "{table}");
}

#[test]
fn kubectl_explains_every_field() {
    for (path, expected) in [
        (
            "tenant.spec",
            "budget <map[string]Object> The most that the quotas of all environments may add up to",
        ),
        (
            "tenant.spec.profiles",
            "max <map[string]Object> The most that one environment's quota may be",
        ),
        (
            "tenant.spec.defaults.limitRange",
            "The limit of a container that states none",
        ),
        (
            "tenant.status",
            "environmentCount <integer> The number of environments.",
        ),
        (
            "capacitypool.spec",
            "A factor above 0 on the nodes' allocatable",
        ),
        (
            "capacitypool.status.nodes",
            "How many of the counted nodes are cordoned.",
        ),
    ] {
        let text = wait_until("the schema is published", || {
            Some(words(&ADMIN.kubectl(&format!("explain {path}")).stdout))
                .filter(|text| !text.is_empty())
        });
        assert!(
            text.contains(expected) && !text.contains("<no description>"),
            "{text}"
        );
    }
}
