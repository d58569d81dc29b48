//! DeviceClasses, ResourceSlices and ResourceClaims, and clusters without them.

use allotment::{
    cluster::{Cluster as _, Kube},
    kubernetes::ServerVersion,
};
use serde_json::{Value, json};

use super::{COMPUTE, ROOMY, node, wait_for_enforced};
use crate::{
    harness::{Cluster, ControlPlane, User, block_on, wait_until, wait_until_eq},
    team::{Team, decided},
};

pub(super) const API: &str = "/apis/resource.k8s.io/v1";
pub(super) const GPUS: &str = "gpu.example.com.deviceclass.resource.k8s.io/devices";

/// Whether the release has `resource.k8s.io/v1`. One that has not must say so in the way that
/// Allotment expects.
pub(super) fn has_device_api(plane: &ControlPlane) -> bool {
    let is_new = plane.minor_version() >= 34;
    assert_eq!(
        plane.admin().get(&format!("{API}/deviceclasses")).code,
        if is_new { 200 } else { 404 }
    );
    is_new
}

pub(super) fn object(kind: &str, metadata: &Value, spec: &Value) -> Value {
    json!({"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": metadata, "spec": spec})
}

fn create_class(admin: &User, name: &str, expression: &str) {
    let spec = json!({"selectors": [{"cel": {"expression": expression}}]});
    admin
        .post(
            &format!("{API}/deviceclasses"),
            object("DeviceClass", &json!({"name": name}), &spec),
        )
        .ok();
}

/// The devices of one node, each of this type.
pub(super) fn create_slice(admin: &User, node: &str, types: &[&str]) {
    let device =
        |(at, kind)| json!({"name": format!("d{at}"), "attributes": {"type": {"string": kind}}});
    let devices: Vec<_> = types.iter().enumerate().map(device).collect();
    let pool = json!({"name": node, "generation": 1, "resourceSliceCount": 1});
    let spec =
        json!({"driver": "gpu.example.com", "nodeName": node, "pool": pool, "devices": devices});
    admin
        .create(object("ResourceSlice", &json!({"name": node}), &spec))
        .ok();
}

pub(super) fn gpus(count: u32) -> Value {
    json!({
        "devices": {
            "requests": [{
                "name": "r", "exactly": {"deviceClassName": "gpu.example.com", "count": count}
            }]
        }
    })
}

pub(super) fn claim(namespace: &str, name: &str, spec: &Value) -> Value {
    object(
        "ResourceClaim",
        &json!({"name": name, "namespace": namespace}),
        spec,
    )
}

#[test]
fn a_device_class_is_zero_unless_budgeted_and_no_claim_slips_in_before_the_quota() {
    let cluster = Cluster::private(1);
    let admin = cluster.admin();
    let plain = Team::create(&cluster, "plain", &format!("{{budget: {{{COMPUTE}}}}}"));
    plain.settle_at("a", "1");

    // The extended resource that a class has by its name is the same key, with or without the API.
    let implied = "requests.deviceclass.resource.kubernetes.io/gpu.example.com";
    let ml = Team::create(&cluster, "ml", &format!("{{budget: {{{implied}: 4}}}}"));
    let asked = ml.ask("a", &format!("{GPUS}=3"));
    assert!(
        asked.is_ok() && !asked.warnings.concat().contains("enforces nothing"),
        "{asked:?}"
    );
    wait_for_enforced(&ml, GPUS, "3");
    ml.ask("b", &format!("{GPUS}=2"))
        .refused(403, &format!("{GPUS} needs 2 more, 1 left of 4"));
    assert_eq!(plain.quota("a").ok()["spec"]["hard"].get(GPUS), None);
    if !has_device_api(&cluster) {
        return;
    }

    create_class(
        admin,
        "gpu.example.com",
        "device.driver == 'gpu.example.com'",
    );
    let none = format!("limited: {GPUS}=0");
    wait_until("the claim is refused", || {
        admin
            .dry_run()
            .create(claim("plain-a", "c", &gpus(8)))
            .try_refused(403, &none)
    });

    // The first answer that a new environment's claim gets is the quota's.
    plain.ask("b", "").ok();
    let reply = wait_until("the quota answers", || {
        let reply = decided(|| admin.create(claim("plain-b", "c", &gpus(8))));
        if reply.message.contains("status unknown for quota") {
            Err(reply)
        } else {
            Ok(reply)
        }
    });
    reply.refused(403, &none);
    Team::named(&cluster, "absent").ask("a", "").ok();
    wait_until("the gate refuses", || {
        admin
            .dry_run()
            .create(claim("absent-a", "c", &gpus(8)))
            .try_refused(403, "gate.allot.dev")
    });

    plain
        .ask("a", &format!("{implied}=1"))
        .refused(403, &format!("{GPUS} needs 1 more, 0 left of 0"));
    wait_until("three are admitted", || {
        admin.create(claim("ml-a", "three", &gpus(3))).try_ok()
    });
    admin
        .create(claim("ml-a", "fourth", &gpus(1)))
        .refused(403, &format!("limited: {GPUS}=3"));
}

#[test]
fn a_pool_has_the_devices_of_its_nodes_and_a_class_that_cannot_be_counted_is_not_limited() {
    let cluster = Cluster::private(1);
    let admin = cluster.admin();
    let spec =
        json!({"nodeSelector": {"matchLabels": {"rack": "one"}}, "shortagePolicy": "Refuse"});
    let pool = json!({
        "apiVersion": "allot.dev/v1", "kind": "CapacityPool", "metadata": {"name": "gpu"},
        "spec": spec
    });
    admin.create(pool).ok();
    for name in ["one", "two"] {
        admin.create(node(name, &json!({"cpu": "8"}))).ok();
    }
    let get_status =
        |pool: &str| admin.get(&format!("capacitypools/{pool}")).object["status"].take();
    wait_until_eq("8", || get_status("gpu")["capacity"]["limits.cpu"].take());

    // A key whose class does not exist is not limited, as on a release without the API.
    let early = Team::create(
        &cluster,
        "early",
        &format!("{{poolName: gpu, budget: {{{GPUS}: 99}}}}"),
    );
    wait_until_eq("99", || get_status("gpu")["allocated"][GPUS].take());
    assert_eq!(get_status("gpu")["capacity"].get(GPUS), None);
    if !has_device_api(&cluster) {
        return;
    }
    decided(|| admin.delete(&early.path())).ok();

    let whole =
        "device.driver == 'gpu.example.com' && device.attributes['gpu.example.com'].type == 'gpu'";
    create_class(admin, "gpu.example.com", whole);
    create_class(admin, "odd", "device.driver.startsWith('gpu.')");
    for (name, types) in [
        ("one", &["gpu", "gpu", "gpu", "mig"][..]),
        ("two", &["gpu"]),
    ] {
        create_slice(admin, name, types);
    }
    let capacity = |pool| get_status(pool)["capacity"][GPUS].take();
    wait_until_eq(["3", "1"], || [capacity("gpu"), capacity("default")]);

    let ml = Team::named(&cluster, "ml");
    let budget = |count| {
        format!(
            "{{poolName: gpu, budget: {{{GPUS}: {count}, \
             odd.deviceclass.resource.k8s.io/devices: 9}}}}"
        )
    };
    ml.apply(&budget(4))
        .refused(403, &format!("{GPUS} needs 4 more, 3 left of 3"));
    ml.apply(&budget(3)).ok();
    admin.delete(&format!("{API}/resourceslices/one")).ok();
    wait_until_eq("0", || capacity("gpu"));
}

#[test]
fn a_workload_is_charged_the_claims_that_its_pods_will_get() {
    let cluster = Cluster::private(1);
    let admin = cluster.admin();
    let ml = Team::create(
        &cluster,
        "ml",
        &format!("{{workloadPolicy: Refuse, budget: {{{COMPUTE}, {GPUS}: 9}}}}"),
    );
    ml.ask("a", &format!("{ROOMY},{GPUS}=4")).ok();
    ml.wait_for_quota("a", "10");

    // A class that a pod asks for as an extended resource needs no template, and so no API.
    let resources = json!({"limits": {"deviceclass.resource.kubernetes.io/gpu.example.com": 5}});
    let containers = json!([{"name": "app", "image": "app", "resources": resources}]);
    let job = json!({
        "apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "j", "namespace": "ml-a"},
        "spec": {"template": {"spec": {"restartPolicy": "Never", "containers": containers}}}
    });
    admin
        .dry_run()
        .create(job)
        .refused(403, &format!("{GPUS} needs 5 more, 4 left of 4"));
    if !has_device_api(&cluster) {
        return;
    }

    for (name, count) in [("pair", 2), ("three", 3)] {
        let metadata = json!({"name": name, "namespace": "ml-a"});
        admin
            .create(object(
                "ResourceClaimTemplate",
                &metadata,
                &json!({"spec": gpus(count)}),
            ))
            .ok();
    }
    let deployment = |replicas: u32, template: &str| {
        let claims = json!([{"name": "gpus", "resourceClaimTemplateName": template}]);
        let pod =
            json!({"containers": [{"name": "app", "image": "app"}], "resourceClaims": claims});
        let labels = json!({"app": "train"});
        let spec = json!({
            "replicas": replicas, "strategy": {"type": "Recreate"},
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        });
        let metadata = json!({"name": "train", "namespace": "ml-a"});
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec})
    };
    let short = format!("{GPUS} needs 6 more, 4 left of 4. 2 of 3 replicas would fit");
    admin.apply(deployment(3, "pair")).refused(403, &short);
    admin.apply(deployment(1, "pair")).ok();

    // As the controller for claims would, which does not run here.
    let pod = wait_until("there is a pod", || {
        admin.get("namespaces/ml-a/pods").ok()["items"]
            .get(0)
            .cloned()
    });
    let mut owned = claim("ml-a", "owned", &gpus(2));
    let (name, uid) = (&pod["metadata"]["name"], &pod["metadata"]["uid"]);
    owned["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "v1", "kind": "Pod", "name": name, "uid": uid}]);
    wait_until("its claim is admitted", || admin.create(&owned).try_ok());

    // What its own pod gives back counts, and what another claim holds does not.
    let larger = deployment(1, "three");
    admin.dry_run().apply(&larger).ok();
    admin.create(claim("ml-a", "other", &gpus(2))).ok();
    let short = format!("{GPUS} needs 1 more, 0 left of 4");
    wait_until("the larger one is refused", || {
        admin.dry_run().apply(&larger).try_refused(403, &short)
    });
}

#[test]
fn a_claim_costs_what_kubernetes_charges() {
    let plane = ControlPlane::shared();
    let admin = plane.admin();
    let usage = || block_on(Kube::new(admin.client()).usage("claim-costs")).unwrap();
    admin
        .create("{apiVersion: v1, kind: Namespace, metadata: {name: claim-costs}}")
        .ok();
    assert!(usage().is_empty());
    assert_eq!(
        block_on(Kube::new(admin.client()).fetch_server_version()),
        ServerVersion::from_minor(plane.minor_version())
    );
    if !has_device_api(plane) {
        return;
    }
    let keys = [
        "a.deviceclass.resource.k8s.io/devices",
        "b.deviceclass.resource.k8s.io/devices",
    ];
    let hard = json!({keys[0]: 999, keys[1]: 999, "count/resourceclaims.resource.k8s.io": 999});
    let metadata = json!({"name": "q", "namespace": "claim-costs"});
    admin
        .create(json!({
            "apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata,
            "spec": {"hard": hard}
        }))
        .ok();
    let used =
        || admin.get("namespaces/claim-costs/resourcequotas/q").ok()["status"]["used"].take();
    wait_until_eq("0", || used()[keys[0]].take());

    let choices = json!([
        {"name": "x", "deviceClassName": "a", "count": 5},
        {"name": "y", "deviceClassName": "a", "count": 2},
        {"name": "z", "deviceClassName": "b"},
    ]);
    let claims = [
        json!([
            {"name": "r", "exactly": {"deviceClassName": "a"}},
            {"name": "s", "firstAvailable": choices}
        ]),
        json!([{"name": "r", "exactly": {"deviceClassName": "b", "allocationMode": "All"}}]),
    ];
    for (at, requests) in claims.iter().enumerate() {
        let claim = claim(
            "claim-costs",
            &format!("c{at}"),
            &json!({"devices": {"requests": requests}}),
        );
        wait_until("the claim is admitted", || admin.create(&claim).try_ok());
    }
    let expected =
        json!({keys[0]: "6", keys[1]: "33", "count/resourceclaims.resource.k8s.io": "2"});
    wait_until_eq(expected.clone(), used);
    assert_eq!(json!(usage()), expected);
}

#[test]
fn a_cluster_without_the_device_api_works_quietly_and_a_beta_of_it_is_found_later() {
    let mut off =
        Cluster::builder().api_server_flag("--feature-gates=DynamicResourceAllocation=false");
    // An API server refuses to turn off a version that it does not know.
    if has_device_api(Cluster::shared()) {
        off = off.api_server_flag("--runtime-config=resource.k8s.io/v1=false");
    }
    let cluster = off.start(1);
    let admin = cluster.admin();
    assert_eq!(admin.get(&format!("{API}/deviceclasses")).code, 404);
    let plain = Team::create(&cluster, "plain", &format!("{{budget: {{{COMPUTE}}}}}"));
    plain.settle_at("a", "1");
    assert!(
        block_on(Kube::new(admin.client()).usage("plain-a"))
            .unwrap()
            .is_empty()
    );
    let log = cluster.replicas()[0].process.log();
    assert_eq!(log.matches("DeviceClass").count(), 1, "{log}");

    // The API server's flags are fixed, so a custom resource stands in for the API.
    let definition = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
        metadata: {name: deviceclasses.resource.k8s.io, annotations: {api-approved.kubernetes.io: unapproved}},
        spec: {group: resource.k8s.io, scope: Cluster, names: {kind: DeviceClass, plural: deviceclasses},
          versions: [{name: v1beta1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}";
    admin.create(definition).ok();
    let class = "{apiVersion: resource.k8s.io/v1beta1, kind: DeviceClass, metadata: {name: \
             gpu.example.com}}";
    wait_until("the class is stored", || {
        admin
            .post("/apis/resource.k8s.io/v1beta1/deviceclasses", class)
            .try_ok()
    });
    cluster.restart_api_server(|| ());
    wait_until_eq("0", || plain.quota("a").object["spec"]["hard"][GPUS].take());
}
