//! `allot check` beside a cluster: the same verdicts in the same words, also on what kubectl
//! prints.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::{
    harness::{Cluster, wait_until_eq},
    team::{decided, wait_for_condition},
};

fn messages(output: &str) -> Vec<String> {
    let result: Value = serde_json::from_str(output).unwrap();
    result["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["message"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn a_dump_of_a_cluster_passes() {
    let admin = Cluster::shared().admin();
    let tenant = json!({
        "apiVersion": "allot.dev/v1", "kind": "Tenant", "metadata": {"name": "offline"},
        "spec": {
            "budget": {"limits.cpu": 10, "limits.memory": "64Gi"},
            "defaults": {"quota": {"limits.memory": "2Gi"}, "max": {"limits.memory": "4Gi"}},
        },
    });
    let namespace = |name: &str, annotations: Value| {
        let metadata = json!({
            "name": name, "labels": {"allot.dev/tenant": "offline"}, "annotations": annotations
        });
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
    };
    let first = namespace("offline-a", json!({"allot.dev/quota": "limits.cpu=4"}));
    admin.create(&tenant).ok();
    admin.create(&first).ok();
    wait_until_eq("4", || {
        admin
            .get("namespaces/offline-a/resourcequotas/allot")
            .object["status"]["hard"]["limits.cpu"]
            .clone()
    });
    let dump = [
        admin
            .kubectl("get tenant/offline namespace/offline-a -o yaml")
            .ok(),
        admin
            .kubectl("get quota,limitrange --namespace offline-a -o yaml")
            .ok(),
    ]
    .join("---\n");
    assert_eq!(
        messages(&admin.allot_with("check -f - -o json", &dump).ok()),
        [""; 0]
    );
}

/// A tenant's spec, and namespaces for it in the order in which `check` takes them. Many are wrong
/// in some way.
fn generate(tenant: &str, random: &mut Rng) -> Vec<Value> {
    let mut pick = |choices: &[&'static str]| random.choice(choices).copied().unwrap();
    let spec = json!({
        "budget": {
            "limits.cpu": pick(&["4", "10"]), "limits.memory": "24Gi",
            "count/namespaces": pick(&["3", "20"])
        },
        "shortagePolicy": pick(&["Refuse", "Wait", "Warn"]),
        "defaults": {
            "quota": {"limits.cpu": "1", "limits.memory": "2Gi"},
            "max": {"limits.memory": pick(&["4Gi", "16Gi"])}
        },
        "profiles": [{"name": "big", "quota": {"limits.cpu": "3"}}],
    });
    let mut objects = vec![json!({
        "apiVersion": "allot.dev/v1", "kind": "Tenant", "metadata": {"name": tenant},
        "spec": spec
    })];
    for index in 0..10 {
        let label = pick(&[
            "=",
            "=",
            "=",
            "=",
            "=",
            "=",
            "=",
            "=",
            "Shop",
            "my_team",
            "",
            "nobody-by-that-name",
        ]);
        let mut metadata = json!({
            "name": format!("{tenant}-{index}"),
            "labels": {"allot.dev/tenant": label.replace('=', tenant)}
        });
        let asks = [
            "limits.cpu=100m",
            "limits.cpu=2",
            "limits.cpu: 7",
            "limits.memory=5Gi",
            "cpu=3,limits.cpu=2",
            "limit.cpu=1",
            "memory=8GB",
            "",
            "",
        ];
        let ranges = [
            "none",
            "[{type: Container, defaultRequest: {cpu: 600m}}]",
            "[{type: Container, max: {cpu: 2}}]",
            "",
            "",
            "",
            "",
            "",
        ];
        for (map, key, value) in [
            (
                "labels",
                "allot.dev/profile",
                pick(&["big", "bgi", "", "", "", "", "", ""]),
            ),
            ("annotations", "allot.dev/quota", pick(&asks)),
            ("annotations", "allot.dev/limit-range", pick(&ranges)),
            (
                "annotations",
                "allot.dev/qouta",
                pick(&["pods=1", "", "", "", "", "", "", ""]),
            ),
        ] {
            if !value.is_empty() {
                metadata[map][key] = value.into();
            }
        }
        objects.push(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
    }
    objects
}

#[test]
fn check_says_what_the_webhook_says_of_generated_namespaces() {
    let admin = Cluster::shared().admin();
    let mut outcomes = BTreeSet::new();
    for seed in 0..12 {
        let objects = generate(&format!("parity{seed}"), &mut Rng::with_seed(seed));
        let lines: Vec<_> = objects
            .iter()
            .map(|object| format!("---\n{object}\n"))
            .collect();
        let checked: Value = serde_json::from_str(
            &admin
                .allot_with("check -f - -o json", &lines.concat())
                .stdout,
        )
        .unwrap();
        admin.create(&objects[0]).ok();
        wait_for_condition(admin, &format!("tenants/parity{seed}"), "Ready", "True");

        for namespace in &objects[1..] {
            let object = format!(
                "namespace/{}",
                namespace["metadata"]["name"].as_str().unwrap()
            );
            let found = |severity: &str| -> BTreeSet<_> {
                let findings = checked["findings"].as_array().unwrap().iter();
                let its =
                    findings.filter(|it| it["object"] == object && it["severity"] == severity);
                its.map(|it| it["message"].as_str().unwrap().to_owned())
                    .collect()
            };
            let reply = decided(|| admin.create(namespace));
            let causes = reply.object["details"]["causes"]
                .as_array()
                .into_iter()
                .flatten();
            let refusals = causes.map(|cause| match cause["reason"].as_str() {
                Some("FieldValueInvalid") => format!(
                    "{}: {}",
                    cause["field"].as_str().unwrap(),
                    cause["message"].as_str().unwrap()
                ),
                _ => cause["message"].as_str().unwrap().to_owned(),
            });
            assert_eq!(
                found("error"),
                refusals.collect(),
                "seed {seed}: {namespace}"
            );
            assert_eq!(
                found("error").is_empty(),
                reply.is_ok(),
                "seed {seed}: {reply:?}"
            );
            assert_eq!(
                found("warning"),
                reply.warnings.iter().cloned().collect(),
                "seed {seed}: {namespace}"
            );
            outcomes.insert((reply.code, reply.warnings.is_empty()));
        }
    }
    assert!(
        outcomes.is_superset(&[(201, true), (201, false), (403, true), (422, true)].into()),
        "{outcomes:?}"
    );
}
