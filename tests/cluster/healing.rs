//! Faults that come from outside either heal or are reported. None goes round and round in silence.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use serde_json::{Value, json};

use crate::{
    harness::{self, Cluster, wait_until, wait_until_eq},
    team::Team,
};

const SPEC: &str = "{budget: {limits.cpu: 10, limits.memory: 20Gi}}";

/// Has a webhook apply `patch` to the team's `allot` objects of this resource, and returns the
/// number of writes that it has seen.
fn meddle(team: &Team<'_>, resource: &str, patch: &Value) -> Arc<AtomicUsize> {
    let calls = harness::meddle(team.user, &team.name, resource, patch);
    let managed = team.at("dev", &format!("/{resource}/allot"));
    wait_until("the webhook is in force", || {
        let _ = team.user.dry_run().patch(&managed, "{}");
        calls.swap(0, Ordering::Relaxed) > 0
    });
    calls
}

fn ask_max(team: &Team<'_>, cpus: u32, limit_range: &str) {
    let annotations = json!({
        "allot.dev/quota": format!("limits.cpu={cpus}"), "allot.dev/limit-range": limit_range
    });
    team.edit("dev", &json!({"annotations": annotations})).ok();
    team.wait_for_quota("dev", &cpus.to_string());
}

#[test]
fn what_another_webhook_adds_is_accepted_and_hides_no_later_change() {
    let team = Team::shared("added-to", SPEC);
    team.settle_at("dev", "2");
    meddle(
        &team,
        "limitranges",
        &json!([{"op": "add", "path": "/spec/limits/2/min/example.com~1iops", "value": "0"}]),
    );
    meddle(
        &team,
        "resourcequotas",
        &json!([{"op": "add", "path": "/spec/hard/count~1endpoints", "value": "9"}]),
    );
    let stored = |kind: &str| {
        team.user
            .get(&team.at("dev", &format!("/{kind}/allot")))
            .ok()
    };

    ask_max(
        &team,
        3,
        "[{type: Container, maxLimitRequestRatio: {cpu: 100}}]",
    );
    for kind in ["limitranges", "resourcequotas"] {
        wait_until("the addition is accepted", || {
            stored(kind)["metadata"]["annotations"]["allot.dev/amended"].is_string()
        });
    }
    assert_eq!(
        stored("resourcequotas")["spec"]["hard"]["count/endpoints"],
        "9"
    );
    wait_until_eq(Value::Null, || team.status()["unready"].take());

    ask_max(&team, 3, "[]");
    wait_until_eq(Value::Null, || {
        stored("limitranges")["spec"]["limits"][0]["maxLimitRequestRatio"].take()
    });
}

#[test]
fn a_webhook_that_loosens_the_limit_range_is_reported_and_not_fought() {
    let team = Team::shared("loosened", SPEC);
    team.settle_at("dev", "2");
    let calls = meddle(
        &team,
        "limitranges",
        &json!([{"op": "add", "path": "/spec/limits/0/max/cpu", "value": "99"}]),
    );
    ask_max(&team, 2, "[{type: Container, max: {cpu: 1}}]");

    let entry = team.wait_for_unready("dev", "WriteRefused");
    assert!(
        entry["message"]
            .as_str()
            .unwrap()
            .contains("Container max cpu=1 became 99"),
        "{entry}"
    );
    team.wait_for_status("dev", "WriteRefused");
    for replica in 0..2 {
        let failed = || {
            Cluster::shared().replicas()[replica]
                .metric("allot_environments", &["\"loosened\"", "\"Failed\""])
        };
        wait_until_eq(1.0, failed);
    }
    // With pauses that double up to 10 s, two replicas need longer for this many than any test may
    // take.
    assert!(calls.load(Ordering::Relaxed) < 50, "{calls:?} writes");

    team.user
        .delete("mutatingwebhookconfigurations/loosened-limitranges")
        .ok();
    wait_until_eq(Value::Null, || team.status()["unready"].take());
}

#[test]
fn a_fault_that_will_not_pass_is_not_answered_with_try_again() {
    let cluster = Cluster::private(1);
    let team = Team::named(&cluster, "gone");
    team.user
        .kubectl("delete customresourcedefinition tenants.allot.dev")
        .ok();
    wait_until("the cause is named", || {
        let reply = team
            .user
            .dry_run()
            .create(team.environment("dev", "limits.cpu=1"));
        reply.try_refused(
            500,
            "the CustomResourceDefinition tenants.allot.dev is gone",
        )
    });

    let name = "x".repeat(20_000);
    let _ = team
        .user
        .impersonate(&name, &["system:masters"])
        .create(team.environment("dev", ""));
    let log = cluster.replicas()[0].process.log();
    assert!(log.contains(&format!("\"{}…\"", &name[..80])) && !log.contains(&name[..81]));
}

#[test]
fn a_providers_ceiling_is_admitted_and_a_quota_of_thousands_of_keys_is_not_examined() {
    let team = Team::shared(
        "ceiling",
        "{budget: {limits.cpu: 10, pods: 200}, defaults: {quota: {pods: 20}}}",
    );
    team.settle_at("dev", "2");
    let quota = |hard: &str| format!("apiVersion: v1, kind: ResourceQuota, spec: {{hard: {hard}}}");
    team.try_put(
        "dev",
        "provider",
        &quota("{pods: 1500, services: 500, count/jobs.batch: 5000}"),
    )
    .ok();
    team.try_put("dev", "wishful", &quota("{limits.cpu: 50}"))
        .refused(403, "at most 10 could be had");

    let keys: serde_json::Map<_, _> = (0..9000)
        .map(|n| (format!("count/kind{n}s.example.com"), json!(1)))
        .collect();
    let metadata = json!({"name": "wide", "namespace": team.namespace("dev")});
    let wide = json!({
        "apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": keys}
    });
    team.user.dry_run().create(wide).warns("more than 256 keys");
}
