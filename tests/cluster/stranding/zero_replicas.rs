//! A workload that has no pod now is tried against a new LimitRange, and needs no quota.

use serde_json::{Value, json};

use super::{ASK, BUDGET, MAX_4GI, ask_limits, max_memory, running};
use crate::{harness::wait_until_eq, team::Team};

/// A workload named `idle` in `db` that wants no pod. Its template has a memory limit of 8Gi.
fn build_idle_workload(team: &Team<'_>, kind: &str) -> Value {
    let labels = json!({"app": "idle"});
    let container = json!({"name": "app", "image": "app", "resources": {"limits": {"cpu": 1, "memory": "8Gi"}}});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
    let job_template = json!({"spec": {"restartPolicy": "Never", "containers": [container]}});
    let selector = json!({"matchLabels": labels});
    let (api_version, spec) = match kind {
        "Job" => (
            "batch/v1",
            json!({"suspend": true, "template": job_template}),
        ),
        "CronJob" => (
            "batch/v1",
            json!({"suspend": true, "schedule": "* * * * *", "jobTemplate": {"spec": {"template": job_template}}}),
        ),
        "ReplicationController" => ("v1", json!({"replicas": 0, "template": template})),
        "DaemonSet" => (
            "apps/v1",
            json!({"selector": selector, "template": template}),
        ),
        _ => (
            "apps/v1",
            json!({"replicas": 0, "selector": selector, "template": template}),
        ),
    };
    let metadata = json!({"name": "idle", "namespace": team.namespace("db")});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
}

#[test]
fn every_kind_is_tried_against_an_ask_and_an_own_limit_range() {
    let team = running("zero-kinds");
    let own = format!("apiVersion: v1, kind: LimitRange, spec: {{limits: {MAX_4GI}}}");
    for kind in [
        "Deployment",
        "StatefulSet",
        "DaemonSet",
        "ReplicaSet",
        "ReplicationController",
        "Job",
        "CronJob",
    ] {
        team.user.create(build_idle_workload(&team, kind)).ok();
        let expected = format!(
            "a pod of {kind} \"idle\" would be rejected: container \"app\" has a memory limit of 8Gi"
        );
        ask_limits(&team, MAX_4GI).refused(403, &expected);
        team.try_put("db", "own", &own).refused(422, &expected);
        team.user
            .kubectl(&format!(
                "delete {kind} idle -n zero-kinds-db --cascade=foreground"
            ))
            .ok();
    }
    ask_limits(&team, MAX_4GI).ok();
}

#[test]
fn a_change_to_the_tenant_is_held_back_so_that_it_can_scale_up() {
    let team = running("zero-tenant");
    team.user
        .create(build_idle_workload(&team, "Deployment"))
        .ok();
    team.apply(&format!(
        "{{{BUDGET}, defaults: {{limitRange: {MAX_4GI}}}}}"
    ))
    .warns("a pod of Deployment \"idle\" would be rejected");
    team.wait_for_status("db", "WouldBreak");
    team.user
        .kubectl("scale deployment idle --replicas 1 -n zero-tenant-db")
        .ok();
    wait_until_eq(1, || team.pods("db"));
    assert_eq!(max_memory(&team), "48Gi");
}

#[test]
fn a_join_tries_its_claim_templates_and_asks_no_quota_for_it() {
    let team = Team::shared("zero-join", &format!("{{{BUDGET}}}"));
    team.plain_namespace("db");
    let mut set = build_idle_workload(&team, "StatefulSet");
    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "2Ti"}}});
    set["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": claim}]);
    team.user.create(set).ok();
    team.ask("db", ASK).refused(
        403,
        "a volume claim of StatefulSet \"idle\" would be rejected",
    );

    let mut namespace = team.environment("db", "limits.cpu=500m,limits.memory=1Gi");
    namespace["metadata"]["annotations"]["allot.dev/limit-range"] =
        "[{type: PersistentVolumeClaim, max: {storage: 2Ti}}]".into();
    team.user.apply(&namespace).ok();
    team.wait_for_quota("db", "500m");
}

#[test]
fn earlier_revisions_and_finished_jobs_are_not_tried() {
    let team = running("zero-retired");
    let owner = team.put("db", "operator", "apiVersion: v1, kind: ConfigMap");
    let mut revision = build_idle_workload(&team, "ReplicaSet");
    revision["metadata"]["ownerReferences"] = json!([{
        "apiVersion": "v1", "kind": "ConfigMap", "name": "operator", "uid": owner["metadata"]["uid"], "controller": true
    }]);
    team.user.create(revision).ok();
    let mut job = build_idle_workload(&team, "Job");
    (job["spec"]["suspend"], job["spec"]["completions"]) = (json!(false), json!(0));
    team.user.create(job).ok();
    team.user
        .kubectl("wait job idle --for condition=Complete -n zero-retired-db --timeout 2m")
        .ok();
    ask_limits(&team, MAX_4GI).ok();
}
