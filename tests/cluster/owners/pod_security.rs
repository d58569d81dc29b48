//! The Pod Security label of environments that have owners.

use allotment::kubernetes::pod_security::Level;
use serde_json::{Value, json};

use super::{
    ENFORCE, build_tenant_spec, build_workload, get_shared_cluster, open, owned_by,
    wait_for_permission,
};
use crate::{
    harness::{ControlPlane, wait_until, wait_until_eq},
    team::{Team, decided},
};

#[test]
fn a_new_environment_with_owners_refuses_a_host_pod() {
    let cluster = get_shared_cluster();
    let owner = cluster.user("node-owner");
    let team = Team::create(cluster, "node", &build_tenant_spec(&owned_by("node-owner")));
    assert_eq!(
        open(&owner, "node-web")["metadata"]["labels"][ENFORCE],
        "baseline"
    );
    let host = json!({"hostPID": true, "volumes": [{"name": "root", "hostPath": {"path": "/"}}]});
    wait_until("the gate is open", || {
        owner
            .create(build_workload("Pod", "node-web", &json!({})))
            .try_ok()
    });
    owner
        .dry_run()
        .create(build_workload("Pod", "node-web", &host))
        .refused(403, "violates PodSecurity \"baseline:latest\"");

    team.ask("by-admin", "").ok();
    wait_for_permission(&owner, true, "create pods -n node-by-admin");
    assert_eq!(team.metadata("by-admin")["labels"][ENFORCE], "baseline");
    team.edit("by-admin", &json!({"labels": {ENFORCE: null}}))
        .ok();
    wait_until_eq("baseline", || {
        team.metadata("by-admin")["labels"][ENFORCE].take()
    });
}

#[test]
fn an_existing_environment_is_labelled_only_if_its_workloads_can_restart() {
    let cluster = get_shared_cluster();
    let (admin, owner) = (cluster.admin(), cluster.user("old-owner"));
    let team = Team::create(cluster, "old", &build_tenant_spec(""));
    let kinds = [
        "Pod",
        "Deployment",
        "StatefulSet",
        "ReplicaSet",
        "DaemonSet",
        "Job",
        "CronJob",
    ];
    let populate = |environment: &str, kind, spec: Value| {
        team.ask(environment, "").ok();
        let workload = build_workload(kind, &team.namespace(environment), &spec);
        wait_until("the gate is open", || admin.create(&workload).try_ok());
    };
    for kind in kinds {
        populate(&kind.to_lowercase(), kind, json!({"hostNetwork": true}));
    }
    populate("clean", "Deployment", json!({}));
    populate("exempt", "Deployment", json!({}));
    team.edit("exempt", &json!({"labels": {ENFORCE: "privileged"}}))
        .ok();
    let get_level = |environment: &str| team.metadata(environment)["labels"][ENFORCE].take();
    assert_eq!(get_level("clean"), Value::Null);

    team.apply(&build_tenant_spec(&owned_by("old-owner"))).ok();
    wait_for_permission(&owner, true, "create pods -n old-clean");
    assert_eq!(get_level("clean"), "baseline");
    for kind in kinds {
        let environment = kind.to_lowercase();
        assert_eq!(
            team.wait_for_event(&environment, "PodSecurityNotEnforced"),
            format!(
                "the label {ENFORCE}=baseline was not set: {kind} \"app\" violates that level in the field hostNetwork"
            )
        );
        assert_eq!(get_level(&environment), Value::Null);
    }
    wait_for_permission(&owner, true, "create pods -n old-exempt");
    assert_eq!(get_level("exempt"), "privileged");
    admin
        .kubectl("scale deployment app -n old-deployment --replicas 1")
        .ok();
    wait_until_eq(1, || {
        admin.get("namespaces/old-deployment/pods").ok()["items"]
            .as_array()
            .unwrap()
            .len()
    });

    // A change of the owners triggers the check, which otherwise repeats on a timer.
    admin.delete("namespaces/old-cronjob/cronjobs/app").ok();
    team.apply(&build_tenant_spec(&owned_by("old-successor")))
        .ok();
    wait_until_eq("baseline", || get_level("cronjob"));
}

#[test]
fn finished_pods_and_jobs_do_not_block_the_label() {
    let cluster = get_shared_cluster();
    let admin = cluster.admin();
    let team = Team::create(cluster, "done", &build_tenant_spec(""));
    team.ask("a", "").ok();
    let create_host_workload = |kind, name: &str, spec: Value| {
        let mut workload = build_workload(kind, "done-a", &json!({"hostPID": true}));
        let patch = json!({"metadata": {"name": name}, "spec": spec});
        json_patch::merge(&mut workload, &patch);
        wait_until("the gate is open", || admin.create(&workload).try_ok());
    };
    for phase in ["Succeeded", "Failed"] {
        let name = phase.to_lowercase();
        create_host_workload("Pod", &name, json!({}));
        let path = team.at("a", &format!("/pods/{name}/status"));
        admin.patch(&path, json!({"status": {"phase": phase}})).ok();
    }
    for (condition, spec) in [
        ("Complete", json!({"suspend": false, "completions": 0})),
        (
            "Failed",
            json!({"suspend": false, "parallelism": 0, "activeDeadlineSeconds": 1}),
        ),
    ] {
        let name = condition.to_lowercase();
        create_host_workload("Job", &name, spec);
        admin
            .kubectl(&format!(
                "wait job/{name} -n done-a --for condition={condition}"
            ))
            .ok();
    }
    assert_eq!(team.metadata("a")["labels"][ENFORCE], Value::Null);

    team.apply(&build_tenant_spec(&owned_by("done-owner"))).ok();
    wait_until_eq("baseline", || team.metadata("a")["labels"][ENFORCE].take());
}

#[test]
fn an_owner_replaces_a_namespace_with_its_unchanged_manifest() {
    let cluster = get_shared_cluster();
    let owner = cluster.user("replace-owner");
    let spec = build_tenant_spec(&owned_by("replace-owner"));
    let team = Team::create(cluster, "replace", &spec);
    open(&owner, "replace-web");
    for level in ["baseline", "restricted"] {
        team.edit("web", &json!({"labels": {ENFORCE: level}})).ok();
        let replaced = decided(|| owner.put(&team.at("web", ""), team.environment("web", "")));
        assert_eq!(replaced.ok()["metadata"]["labels"][ENFORCE], level);
    }
}

#[test]
fn the_levels_agree_with_the_api_server() {
    let admin = ControlPlane::shared().admin();
    let restricted_pod =
        json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}});
    let restricted_container =
        json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    let container_patches = [
        json!({}),
        json!({"ports": [{"containerPort": 80}]}),
        json!({"ports": [{"containerPort": 80, "hostPort": 80}]}),
        json!({"securityContext": {"allowPrivilegeEscalation": null}}),
        json!({"securityContext": {"capabilities": {"drop": ["KILL"]}}}),
        json!({"securityContext": {"capabilities": {"add": ["NET_BIND_SERVICE"]}}}),
        json!({"securityContext": {"capabilities": {"add": ["CHOWN"]}}}),
        json!({"securityContext": {"capabilities": {"add": ["NET_RAW"]}}}),
        json!({"securityContext": {"runAsUser": 0}}),
        json!({"securityContext": {"runAsNonRoot": false}}),
        json!({"securityContext": {"seccompProfile": {"type": "Unconfined"}}}),
        json!({"securityContext": {"appArmorProfile": {"type": "Unconfined"}}}),
        json!({"securityContext": {"seLinuxOptions": {"type": "spc_t"}}}),
        json!({"securityContext": {"seLinuxOptions": {"type": "container_t", "level": "s0"}}}),
    ];
    let spec_patches = [
        json!({"hostPID": true}),
        json!({"hostIPC": true}),
        json!({"hostNetwork": true}),
        json!({"volumes": [{"name": "a", "hostPath": {"path": "/"}}]}),
        json!({"volumes": [{"name": "a", "nfs": {"server": "nfs.invalid", "path": "/"}}]}),
        json!({"volumes": [{"name": "a", "emptyDir": {}}]}),
        json!({"initContainers": [{"name": "init", "image": "app"}]}),
        json!({"securityContext": {"runAsNonRoot": null}}),
        json!({"securityContext": {"seccompProfile": null}}),
        json!({"securityContext": {"seLinuxOptions": {"user": "root"}}}),
        json!({"securityContext": {"sysctls": [{"name": "net.ipv4.tcp_syncookies", "value": "1"}]}}),
        json!({"securityContext": {"sysctls": [{"name": "net.core.somaxconn", "value": "1"}]}}),
    ];
    let build_spec = |spec_patch: &Value, container_patch: &Value| {
        let mut container =
            json!({"name": "app", "image": "app", "securityContext": restricted_container});
        json_patch::merge(&mut container, container_patch);
        let mut spec = json!({"securityContext": restricted_pod, "containers": [container]});
        json_patch::merge(&mut spec, spec_patch);
        spec
    };
    let specs: Vec<_> = container_patches
        .iter()
        .map(|patch| build_spec(&json!({}), patch))
        .chain(
            spec_patches
                .iter()
                .map(|patch| build_spec(patch, &json!({}))),
        )
        .collect();
    // This API server refuses a privileged container before Pod Security sees it.
    let privileged = build_spec(
        &json!({}),
        &json!({"securityContext": {"privileged": true}}),
    );
    assert_eq!(
        Level::Baseline.find_violation(&json!({"spec": privileged})),
        Some("privileged")
    );
    for level in [Level::Baseline, Level::Restricted] {
        let namespace = format!("level-{}", level.as_str());
        let metadata = json!({"name": namespace, "labels": {ENFORCE: level.as_str()}});
        admin
            .create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))
            .ok();
        wait_until("the namespace admits pods", || {
            admin
                .dry_run()
                .create(build_workload("Pod", &namespace, &specs[0]))
                .try_ok()
        });
        for spec in &specs {
            let pod = build_workload("Pod", &namespace, spec);
            let reply = admin.dry_run().create(&pod);
            let violation = level.find_violation(&pod);
            assert_eq!(
                reply.is_ok(),
                violation.is_none(),
                "{level:?} {spec}: {}",
                reply.message
            );
            if violation.is_some() {
                reply.refused(403, "violates PodSecurity");
            }
        }
    }
}
