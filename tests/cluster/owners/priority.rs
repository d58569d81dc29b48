//! The PriorityClasses that would preempt other tenants' pods.

use serde_json::json;

use super::{build_tenant_spec, build_workload, grant_rules};
use crate::{
    harness::{Cluster, NAMESPACE, wait_until, wait_until_eq},
    team::Team,
};

const RESERVED: &str = "priorityClassName \"allot\" is reserved for Allotment's replicas";

#[test]
fn reserved_classes_are_refused_and_workloads_that_have_one_keep_running() {
    let cluster = Cluster::private(1);
    let admin = cluster.admin();
    Team::create(&cluster, "shop", &build_tenant_spec(""))
        .ask("web", "")
        .ok();
    let rules = json!([{"apiGroups": ["", "apps", "batch"], "resources": ["*"], "verbs": ["*"]}]);
    let developer = grant_rules(&cluster, "developer", &rules);
    // The chart creates its class only if it runs pods.
    admin
        .kubectl("create priorityclass allot --value 1000000000")
        .ok();
    admin.kubectl("create priorityclass batch --value 10").ok();
    let build = |kind, namespace, class: &str| {
        build_workload(kind, namespace, &json!({"priorityClassName": class}))
    };
    let try_create =
        |kind, namespace, class| developer.dry_run().create(build(kind, namespace, class));
    wait_until("the gate is open", || {
        try_create("Pod", "shop-web", "batch").try_ok()
    });

    for kind in [
        "Pod",
        "Deployment",
        "StatefulSet",
        "ReplicaSet",
        "ReplicationController",
        "DaemonSet",
        "Job",
        "CronJob",
    ] {
        for namespace in ["shop-web", "default"] {
            try_create(kind, namespace, "allot").refused(403, RESERVED);
        }
        try_create(kind, NAMESPACE, "allot").ok();
        try_create(kind, "shop-web", "batch").ok();
        for class in ["system-cluster-critical", "system-node-critical"] {
            try_create(kind, "shop-web", class)
                .refused(403, "needs the RBAC verb \"use\" on that PriorityClass");
            try_create(kind, "default", class).ok();
            admin.dry_run().create(build(kind, "shop-web", class)).ok();
        }
    }
    developer
        .create(build("StatefulSet", "shop-web", "batch"))
        .ok();
    developer
        .patch(
            "namespaces/shop-web/statefulsets/app",
            "{spec: {template: {spec: {priorityClassName: allot}}}}",
        )
        .refused(403, RESERVED);

    // As before an upgrade, when the policy did not exist.
    admin
        .delete("validatingadmissionpolicybindings/allot-priority")
        .ok();
    wait_until("the policy is out of force", || {
        developer
            .create(build("Deployment", "shop-web", "allot"))
            .try_ok()
    });
    developer.create(build("Pod", "shop-web", "allot")).ok();
    cluster.install("");
    wait_until("the policy is in force", || {
        try_create("Job", "shop-web", "allot").try_refused(403, RESERVED)
    });
    developer
        .patch(
            "namespaces/shop-web/pods/app",
            "{metadata: {labels: {a: b}}}",
        )
        .ok();
    let rollout = "{spec: {replicas: 2, template: {metadata: {annotations: {revision: two}}}}}";
    developer
        .patch("namespaces/shop-web/deployments/app", rollout)
        .ok();
    wait_until_eq(2, || {
        let pods = admin
            .get("namespaces/shop-web/pods?labelSelector=kind=Deployment")
            .ok();
        pods["items"].as_array().unwrap().len()
    });
}
