use std::thread;

use serde_json::json;

use super::{admin, ask, configured, environment, quota, tenant, user_with};
use crate::{
    harness::{Cluster, ControlPlane},
    team::Team,
};

#[test]
fn a_budget_and_an_ask_are_edited_through_admission() {
    tenant("set-a", "{budget: {limits.cpu: 4000m, limits.memory: 8Gi}}");
    environment("set-a", "set-a1", "limits.memory=1024Mi,limits.cpu=2");

    admin()
        .allot("set ns set-a1 limits.cpu=6")
        .fails("limits.cpu is already 2: pass --overwrite");
    let refusal = "error: namespace/set-a1: tenant \"set-a\" has too little left: limits.cpu needs 4 \
             more, 2 left of 4";
    admin()
        .allot("set ns set-a1 limits.cpu=6 --overwrite --dry-run=server")
        .fails(refusal);
    admin()
        .allot("set ns set-a1 limits.cpu=6 --overwrite")
        .fails(refusal);
    admin()
        .allot("set ns set-a1 limits.cpu=6 --overwrite --dry-run=client")
        .ok();
    let tried = admin()
        .allot("set ns set-a1 limits.cpu=3 --overwrite --dry-run=server")
        .ok();
    assert_eq!(
        tried,
        "namespace/set-a1 updated (server dry run): limits.cpu 2 -> 3\n"
    );
    assert_eq!(ask("set-a1"), "limits.memory=1024Mi,limits.cpu=2");

    let raised = admin()
        .allot("set tenant set-a limits.cpu=6 --overwrite --field-manager=ticket-7")
        .ok();
    assert_eq!(
        raised,
        "tenant.allot.dev/set-a updated: limits.cpu 4 -> 6\n"
    );
    let stored = admin().get("tenants/set-a").ok();
    let ours = stored["metadata"]["managedFields"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["manager"] == "ticket-7");
    assert_eq!(
        ours.unwrap()["fieldsV1"],
        json!({"f:spec": {"f:budget": {"f:limits.cpu": {}}}})
    );

    admin().allot("set ns set-a1 limits.cpu=6 --overwrite").ok();
    configured("set-a1");
    assert_eq!(quota("set-a1")["hard"]["limits.cpu"], "6");
    assert_eq!(
        admin().allot("set ns set-a1 --list").ok(),
        "limits.memory=1024Mi\nlimits.cpu=6\n"
    );

    let warned = admin().allot("set ns set-a1 count/deploymnets.apps=1");
    assert!(
        warned.code == 0 && warned.stderr.starts_with("warning: namespace/set-a1: "),
        "{warned:?}"
    );
    admin()
        .allot("set ns set-a1 limits.cpu- limits.memory- count/deploymnets.apps-")
        .ok();
    assert_eq!(ask("set-a1"), json!(null));
}

#[test]
fn racing_edits_of_one_ask_all_land() {
    tenant("set-b", "{}");
    environment("set-b", "set-b1", "");
    let mut keys = [
        "configmaps",
        "pods",
        "replicationcontrollers",
        "secrets",
        "services",
        "services.nodeports",
    ];
    thread::scope(|scope| {
        for key in keys {
            scope.spawn(move || admin().allot(&format!("set namespace set-b1 {key}=7")).ok());
        }
    });
    let ask = ask("set-b1");
    let mut found: Vec<_> = ask
        .as_str()
        .unwrap()
        .split(',')
        .map(|pair| pair.strip_suffix("=7").unwrap())
        .collect();
    found.sort_unstable();
    keys.sort_unstable();
    assert_eq!(found, keys);
}

#[test]
fn several_objects_are_each_tried_and_each_reported() {
    tenant("set-c", "{}");
    environment("set-c", "set-c1", "pods=1");
    environment("set-c", "set-c2", "");
    let outcome = admin().allot("set namespace set-c1 set-c22 default set-c2 pods=2");
    assert_eq!(
        (outcome.code, &*outcome.stdout),
        (1, "namespace/set-c2 updated: pods 5120 -> 2\n")
    );
    let errors: Vec<_> = outcome
        .stderr
        .lines()
        .filter(|line| line.starts_with("error: "))
        .collect();
    assert!(
        errors.len() == 3 && errors[1].ends_with("did you mean \"set-c2\"?"),
        "{errors:#?}"
    );
    assert!(
        errors[2].contains("default belongs to no tenant"),
        "{errors:#?}"
    );

    let selected = "set ns -l allot.dev/tenant=set-c --field-selector metadata.name!=set-c1 pods=3 \
             --overwrite -o name";
    assert_eq!(admin().allot(selected).ok(), "namespace/set-c2\n");
    assert_eq!([ask("set-c1"), ask("set-c2")], ["pods=1", "pods=3"]);
    let all = admin().allot("set ns --all --list").stdout;
    assert!(
        all.contains("namespace/set-c2:\n  pods=3\n") && !all.contains("namespace/default:"),
        "{all}"
    );
    admin()
        .allot("set ns -l allot.dev/tenant=nobody pods=1")
        .fails("no namespace is selected");

    admin()
        .allot("set ns set-c1 secrets=1 --resource-version 1")
        .fails("it has changed");
    let version = admin().get("namespaces/set-c1").ok()["metadata"]["resourceVersion"].take();
    admin()
        .allot(&format!(
            "set ns set-c1 secrets=1 --resource-version {version}"
        ))
        .ok();
    admin()
        .allot_with(
            "set -f - secrets-",
            "{apiVersion: v1, kind: Namespace, metadata: {name: set-c1}}",
        )
        .ok();
    assert_eq!(ask("set-c1"), "pods=1");
}

#[test]
fn a_pools_fixed_capacity_is_set() {
    let spec = "{nodeSelector: {matchLabels: {pool: set-d}}}";
    admin()
        .create(format!(
            "{{apiVersion: allot.dev/v1, kind: CapacityPool, metadata: {{name: set-d}}, \
                 spec: {spec}}}"
        ))
        .ok();
    assert_eq!(
        admin().allot("set pool set-d requests.storage=20Ti").ok(),
        "capacitypool.allot.dev/set-d updated: requests.storage unset -> 20Ti\n"
    );
    assert_eq!(
        admin().get("capacitypools/set-d").ok()["spec"]["capacity"],
        json!({"requests.storage": "20Ti"})
    );
}

#[test]
fn a_write_is_made_as_the_user() {
    tenant("set-e", "{}");
    environment("set-e", "set-e1", "pods=1");
    user_with(
        "set-e",
        "{apiGroups: [''], resources: [namespaces], verbs: [get, patch]}",
        "namespaces/set-e1",
    );
    admin()
        .allot("--as set-e set ns set-e1 pods=2 --overwrite")
        .fails("user \"set-e\" may not use tenant \"set-e\"");
    admin()
        .allot("set tenant set-e pods=2 --as set-e")
        .fails("User \"set-e\" cannot get resource \"tenants\"");
    assert_eq!(ask("set-e1"), "pods=1");
}

#[test]
fn a_cluster_without_allotment_is_said_to_be_one() {
    // Other tests put the CRDs on the shared one.
    let plane = ControlPlane::private(&[]);
    for command in ["set tenant a b pods=1", "status"] {
        plane
            .admin()
            .allot(command)
            .fails("has no tenants: is Allotment installed?\n");
    }
}

#[test]
fn an_allotment_that_is_down_is_said_to_be() {
    let cluster = Cluster::private(1);
    Team::create(&cluster, "down", "{budget: {limits.cpu: 1}}");
    cluster.kill_replica();
    cluster
        .admin()
        .allot("set tenant down limits.cpu=2 --overwrite")
        .fails("Allotment is not answering the API server (");
}

#[test]
fn a_relative_change_starts_from_the_amount_in_force() {
    tenant(
        "set-f",
        "{budget: {limits.cpu: 20}, defaults: {quota: {limits.cpu: 12}}}",
    );
    environment("set-f", "set-f1", "pods=7");
    let set = |words: &str| admin().allot(&format!("set {words}"));
    assert_eq!(
        set("ns set-f1 limits.cpu+=2 pods-=3").ok(),
        "namespace/set-f1 updated: limits.cpu 12 -> 14, pods 7 -> 4\n"
    );
    assert_eq!(ask("set-f1"), "pods=4,limits.cpu=14");
    assert_eq!(
        set("ns set-f1 limits.cpu-").ok(),
        "namespace/set-f1 updated: limits.cpu 14 -> 12\n"
    );
    set("ns set-f1 pods-=5").fails("pods is only 4");
    set("ns set-f1 services.nodeports+=1")
        .fails("no amount of services.nodeports is known to be in force");
    assert_eq!(
        set("tenant set-f limits.memory+=8Gi").ok(),
        "tenant.allot.dev/set-f updated: limits.memory 0 -> 8Gi\n"
    );

    thread::scope(|scope| {
        for _ in 0..5 {
            scope.spawn(|| set("ns set-f1 pods+=1").ok());
            scope.spawn(|| set("tenant set-f limits.cpu+=1 --overwrite").ok());
        }
    });
    assert_eq!(ask("set-f1"), "pods=9");
    assert_eq!(
        admin().get("tenants/set-f").ok()["spec"]["budget"]["limits.cpu"],
        "25"
    );
}

#[test]
fn a_limit_range_is_edited_one_value_at_a_time() {
    tenant("set-g", "{budget: {limits.cpu: 8, limits.memory: 8Gi}}");
    environment("set-g", "set-g1", "limits.cpu=4,limits.memory=4Gi");
    let written = "- type: Container\n  max: {cpu: 1, memory: 3Gi}\n  default: {memory: 2Gi}\n";
    admin()
        .patch(
            "namespaces/set-g1",
            json!({"metadata": {"annotations": {"allot.dev/limit-range": written}}}),
        )
        .ok();

    let set = |words: &str| admin().allot(&format!("set limit-range set-g1 {words}"));
    set("Container.max.cpu=2").fails("Container.max.cpu is already 1: pass --overwrite");
    set("Container.default.cpu=3").fails("is invalid");
    assert_eq!(
        set("Container.max.cpu=2 Container.default.memory- Pod.max.cpu-=8 --overwrite").ok(),
        "namespace/set-g1 updated: Container.max.cpu 1 -> 2, Container.default.memory 2Gi -> \
         1Gi, Pod.max.cpu 48 -> 40\n"
    );
    assert_eq!(
        set("--list").ok(),
        "Container.max.cpu=2\nContainer.max.memory=3Gi\nPod.max.cpu=40\n"
    );
    configured("set-g1");
    let container =
        admin().get("namespaces/set-g1/limitranges/allot").ok()["spec"]["limits"][0].take();
    assert_eq!(container["max"], json!({"cpu": "2", "memory": "3Gi"}));
    assert_eq!(ask("set-g1"), "limits.cpu=4,limits.memory=4Gi");
}

#[test]
fn an_override_that_keeps_a_change_from_taking_effect_is_named_with_the_way_out() {
    tenant("set-h", "{}");
    environment("set-h", "set-h1", "pods=1");
    for (kind, change) in [
        ("resourcequota", "ns set-h1 pods+=1"),
        ("limitrange", "limit-range set-h1 Pod.max.cpu=9"),
    ] {
        admin()
            .kubectl(&format!(
                "annotate {kind} allot --namespace set-h1 allot.dev/override=outage"
            ))
            .ok();
        let outcome = admin().allot(&format!("set {change}"));
        let (_, way_out) = outcome
            .stderr
            .split_once("is overridden (\"outage\"). To end that: kubectl ")
            .unwrap();
        admin().kubectl(way_out.trim_end()).ok();
        configured("set-h1");
    }
    assert_eq!(quota("set-h1")["hard"]["pods"], "2");
}
