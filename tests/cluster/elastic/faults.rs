//! Elastic environments while Allotment is down, hung or killed.

use std::thread;

use serde_json::json;

use super::{cpus, elastic};
use crate::{
    harness::{Cluster, wait_until, wait_until_eq},
    team::Team,
};

#[test]
fn with_allotment_hung_or_down_the_quota_holds_as_it_stands() {
    let cluster = Cluster::private(1);
    let team = Team::create(&cluster, "outage", &elastic(20, ""));
    team.ask("a", "limits.memory=1Gi").ok();
    team.wait_until_open("a");
    team.start("a", "first", "2").ok();
    assert_eq!(cpus(&team.hard("a")), 4);

    cluster.replicas()[0].process.signal("STOP");
    team.start("a", "hung", "1").ok();
    cluster.kill_replica();
    team.start("a", "down", "1").ok();
    team.start("a", "more", "1")
        .refused(403, "limited: limits.cpu=4");

    cluster.start_replicas(1);
    team.start("a", "more", "1").ok();
}

#[test]
fn a_replica_that_is_killed_between_the_claim_and_the_quota_leaks_nothing() {
    let cluster = Cluster::private(1);
    let team = Team::create(&cluster, "killed", &elastic(20, ""));
    team.open(&["a"]);
    // It takes connections and never answers, so the write of the quota hangs.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let webhook = json!({
        "name": "hangs.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "timeoutSeconds": 5,
        "clientConfig": {"url": format!("https://{}/", silent.local_addr().unwrap())},
        "rules": [{
            "apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"],
            "resources": ["resourcequotas"]
        }],
    });
    team.user.create(json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "hangs"}, "webhooks": [webhook]
    })).ok();
    wait_until("the webhook is in force", || {
        let path = team.at("a", "/resourcequotas/allot");
        team.user
            .dry_run()
            .patch(&path, "{}")
            .try_refused(500, "hangs.example.com")
    });

    thread::scope(|scope| {
        scope.spawn(|| team.user.create(team.pod("a", "p", "3")));
        team.wait_for_allocated("6");
        cluster.kill_replica();
    });
    team.user
        .delete("validatingwebhookconfigurations/hangs")
        .ok();
    cluster.start_replicas(1);
    wait_until_eq(cpus(&team.hard("a")), || cpus(&team.status()["allocated"]));
    assert_eq!((cpus(&team.hard("a")), team.pods("a")), (0, 0));
}

#[test]
fn room_whose_pods_kubernetes_has_lost_count_of_is_not_waited_for() {
    let spec = elastic(4, "profiles: [{name: fixed, elastic: true}]");
    let team = Team::shared("lost", &spec);
    team.open(&["a", "b"]);
    team.start("a", "p", "4").ok();
    team.edit("a", &json!({"labels": {"allot.dev/profile": "fixed"}}))
        .ok();
    let force_fixed = json!({
        "metadata": {"annotations": {"allot.dev/override": "drill"}},
        "spec": {"profiles": [{"name": "fixed", "elastic": false}]}
    });
    team.user.patch(&team.path(), force_fixed).ok();
    team.wait_for_quota("a", "0");
    // As a recount leaves it that ran before the pod was in the controller manager's cache.
    let lost = json!({"status": {"used": {"limits.cpu": "0", "requests.cpu": "0"}}});
    team.user
        .patch(&team.at("a", "/resourcequotas/allot/status"), lost)
        .ok();

    let refused = team.start("b", "p", "1");
    assert!(
        refused.warnings.concat().contains("0 left of 4"),
        "{refused:?}"
    );
    refused.refused(403, "exceeded quota: allot");
    team.ask("c", "limits.cpu=1")
        .refused(403, "limits.cpu needs 1 more, 0 left of 4");

    team.stop("a", "p", "0");
    wait_until("the room is free", || team.start("b", "p", "4").try_ok());
}

#[test]
fn a_pod_that_fits_starts_while_allotment_cannot_reach_the_api_server() {
    let cluster = Cluster::private(1);
    let team = Team::create(&cluster, "fits", &elastic(200, ""));
    team.ask("a", "limits.cpu=20,limits.memory=9Gi").ok();
    team.wait_until_open("a");
    let version = team.quota("a").ok()["metadata"]["annotations"]["allot.dev/stamp"].take();
    team.user.delete("clusterrolebindings/allot").ok();
    let account = cluster.service_account(crate::harness::NAMESPACE, "allot");
    wait_until("Allotment has no rights", || {
        account.get("tenants").try_refused(403, "forbidden")
    });
    for number in 0..5 {
        let started = team.user.create(team.pod("a", &format!("p{number}"), "1"));
        assert!(
            started.is_ok() && started.warnings.is_empty(),
            "{started:?}"
        );
    }
    assert_eq!(
        team.quota("a").ok()["metadata"]["annotations"]["allot.dev/stamp"],
        version
    );
    let large = team.user.create(team.pod("a", "large", "20"));
    assert!(
        large.warnings.concat().contains("the quota cannot grow"),
        "{large:?}"
    );
    large.refused(403, "exceeded quota");
}

#[test]
fn a_policy_that_caps_quotas_gets_an_exact_raise_and_is_named_past_its_cap() {
    let team = Team::shared("policed", &elastic(90, ""));
    team.open(&["a"]);
    let (version, metadata) = (
        "admissionregistration.k8s.io/v1",
        json!({"name": "policed"}),
    );
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["resourcequotas"]});
    let selector = json!({"matchLabels": {"allot.dev/tenant": "policed"}});
    let check =
        json!({"expression": "int(object.spec.hard['limits.cpu']) <= 10", "message": "at most 10"});
    let policy = json!({"matchConstraints": {"namespaceSelector": selector, "resourceRules": [rule]}, "validations": [check]});
    let binding = json!({"policyName": "policed", "validationActions": ["Deny"]});
    for (kind, spec) in [
        ("ValidatingAdmissionPolicy", policy),
        ("ValidatingAdmissionPolicyBinding", binding),
    ] {
        team.user
            .create(
                json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}),
            )
            .ok();
    }
    wait_until("the policy is in force", || {
        let edit = json!({"metadata": {"annotations": {"allot.dev/override": "probe"}}, "spec": {"hard": {"limits.cpu": 11}}});
        team.user
            .dry_run()
            .patch(&team.at("a", "/resourcequotas/allot"), edit)
            .try_refused(422, "at most 10")
    });

    team.start("a", "p", "6").ok();
    let refused = team.start("a", "q", "5");
    assert!(
        refused.warnings.concat().contains("at most 10"),
        "{refused:?}"
    );
    refused.refused(403, "exceeded quota");
    team.wait_for_allocated("6");
}

#[test]
fn room_that_an_environment_cannot_take_along_to_another_tenant_is_not_waited_for() {
    let cluster = Cluster::private(1);
    let old = Team::create(&cluster, "old", &elastic(4, ""));
    Team::create(&cluster, "new", &elastic(1, ""));
    old.open(&["a", "b"]);
    old.start("a", "p", "4").ok();
    // As pods leave it that start between the review of a move and its funding.
    cluster.stop_replica();
    for kind in ["mutating", "validating"] {
        old.user
            .delete(&format!("{kind}webhookconfigurations/allot"))
            .ok();
    }
    let relabel = json!({"metadata": {"labels": {"allot.dev/tenant": "new"}}});
    wait_until("the move gets in", || {
        old.user.patch(&old.at("a", ""), &relabel).try_ok()
    });
    cluster.install("");
    cluster.start_replicas(1);
    old.wait_for_status("a", "BudgetShort");

    old.ask("b", "limits.cpu=1")
        .refused(403, "limits.cpu needs 1 more, 0 left of 4");
    old.start("b", "p", "1")
        .refused(403, "exceeded quota: allot");
}
