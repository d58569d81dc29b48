//! An override on a Tenant takes its verb, lasts an hour, and is never out of sight.

use serde_json::json;

use crate::{
    harness::{Cluster, wait_until, wait_until_eq},
    team::Team,
};

const SPEC: &str = "{budget: {limits.cpu: 10, limits.memory: 20Gi}}";

#[test]
fn an_override_on_a_tenant_expires_after_an_hour_and_a_new_reason_arms_it_again() {
    let team = Team::shared("forgotten", SPEC);
    team.settle_at("dev", "2");
    let set = |reason: &str| {
        team.user
            .patch(
                &team.path(),
                json!({"metadata": {"annotations": {"allot.dev/override": reason}}}),
            )
            .ok()
    };
    let metric = || {
        Cluster::shared().replicas()[0].metric(
            "allot_override",
            &["tenant=\"forgotten\"", "kind=\"Tenant\""],
        )
    };
    let expiration = || {
        team.status()["override"]["expirationTime"]
            .as_str()?
            .parse::<jiff::Timestamp>()
            .ok()
    };

    set("migration");
    let left = wait_until("it is recorded", expiration).duration_since(jiff::Timestamp::now());
    assert!((50..=60).contains(&left.as_mins()), "{left}");
    wait_until_eq(1.0, metric);
    team.user
        .dry_run()
        .delete(&team.path())
        .warns("admitted by override");

    let aged = "{status: {override: {reason: migration, expirationTime: '2020-01-01T00:00:00Z'}}}";
    team.user
        .patch(&format!("{}/status", team.path()), aged)
        .ok();
    team.user
        .delete(&team.path())
        .refused(403, "expired at 2020-01-01T00:00:00Z");
    team.user
        .patch(&team.path(), "{spec: {budget: {limits.cpu: 1}}}")
        .refused(403, "expired at");
    wait_until_eq(0.0, metric);

    set("migration, second day");
    team.user
        .dry_run()
        .delete(&team.path())
        .warns("admitted by override");
}

#[test]
fn an_override_that_was_set_long_before_any_replica_saw_it_is_not_armed() {
    let team = Team::shared("long-ago", SPEC);
    team.settle_at("dev", "2");
    let mut managers = team
        .user
        .patch(
            &team.path(),
            "{metadata: {annotations: {allot.dev/override: old}}}",
        )
        .ok()["metadata"]["managedFields"]
        .take();
    for manager in managers.as_array_mut().unwrap() {
        // The API server ignores a change of the times alone.
        manager["manager"] = format!("{}-long-ago", manager["manager"].as_str().unwrap()).into();
        manager["time"] = "2020-01-01T00:00:00Z".into();
    }
    team.user
        .patch(
            &team.path(),
            json!({"metadata": {"managedFields": managers}}),
        )
        .ok();
    team.user
        .delete(&team.path())
        .refused(403, "expired at 2020-01-01T01:00:00Z");
}

#[test]
fn setting_an_override_on_a_tenant_takes_the_verb() {
    let team = Team::shared("editor", SPEC);
    team.user
        .kubectl(
            "create clusterrole editor-of-tenant --verb get,patch --resource tenants.allot.dev",
        )
        .ok();
    team.user
        .kubectl(
            "create clusterrolebinding editor-of-tenant --clusterrole editor-of-tenant \
                 --user tenant-editor",
        )
        .ok();
    let editor = team.user.impersonate("tenant-editor", &[]);
    wait_until("the role is in force", || {
        editor
            .patch(&team.path(), "{metadata: {annotations: {note: x}}}")
            .try_ok()
    });
    editor
        .patch(
            &team.path(),
            "{metadata: {annotations: {allot.dev/override: x}}}",
        )
        .refused(403, "RBAC verb \"override\"");
}

#[test]
fn an_override_on_a_quota_is_counted_and_each_return_to_the_grant_gets_an_event() {
    let team = Team::shared("twice", SPEC);
    team.settle_at("dev", "2");
    let path = team.at("dev", "/resourcequotas/allot");
    let events = || {
        let query = team.at("dev", "/events?fieldSelector=reason%3DConfigured");
        team.user.get(&query).ok()["items"]
            .as_array()
            .unwrap()
            .len()
    };
    for round in 1..=2 {
        wait_until_eq(round, events);
        team.user
            .patch(
                &path,
                "{metadata: {annotations: {allot.dev/override: outage}}, spec: {hard: \
                     {limits.cpu: 5}}}",
            )
            .ok();
        team.wait_for_status("dev", "Overridden");
        let labels = ["namespace=\"twice-dev\"", "kind=\"ResourceQuota\""];
        wait_until_eq(1.0, || {
            Cluster::shared().replicas()[0].metric("allot_override", &labels)
        });
        team.user
            .patch(
                &path,
                "{metadata: {annotations: {allot.dev/override: null}}}",
            )
            .ok();
        team.wait_for_quota("dev", "2");
    }
    wait_until_eq(3, events);
}
