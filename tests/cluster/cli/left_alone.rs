//! When `allot adopt` leaves a namespace alone, and what `--force` does.

use super::fit::{ONE_CPU, adopt, candidate};
use super::{admin, running::Running, tenant};
use serde_json::Value;

/// The plan and the real run say the same, and neither touches the namespace.
#[track_caller]
fn is_left_alone(namespace: &Running<'_>, flags: &str, why: &str) {
    let planned = adopt(namespace, &format!("{flags} --dry-run"));
    let real = adopt(namespace, flags);
    assert_eq!((planned.code, &planned.stderr), (1, &real.stderr));
    assert!(
        real.code == 1 && real.stderr.contains(why) && real.stderr.contains("is left alone"),
        "{real:?}"
    );
    assert_eq!(namespace.annotation("allot.dev/grant"), Value::Null);
}

#[test]
fn no_running_container_gets_a_deadly_limit_that_nobody_chose() {
    let web = candidate("fit-bare", "", "");
    web.pod("cache", "{}");
    let unchosen = "nobody chose the memory limit of 1Gi that these would get at their next restart: \
             container \"app\" of pod \"cache\"";
    is_left_alone(&web, "", unchosen);
    adopt(&web, "--limit-range Container.default.memory=3Gi").ok();
    web.hard();
    admin().delete(&web.path("pods/cache")).ok();
    web.pod("cache", "{}");
    assert_eq!(
        web.list("pods")[0]["spec"]["containers"][0]["resources"]["limits"]["memory"],
        "3Gi"
    );

    let scratch = candidate("fit-scratch", "limits.ephemeral-storage: 100Gi,", "");
    scratch.pod("build", ONE_CPU);
    is_left_alone(
        &scratch,
        "",
        "nobody chose the ephemeral-storage limit of 1Gi",
    );
    let forced = adopt(&scratch, "--force");
    assert!(
        forced.stderr.contains("with --force: nobody chose"),
        "{forced:?}"
    );
    forced.ok();
    assert_eq!(scratch.hard()["limits.ephemeral-storage"], "1280Mi");
    assert_eq!(
        scratch.annotation("allot.dev/limit-range"),
        r#"[{"type":"Container","default":{"ephemeral-storage":"1Gi"}}]"#
    );

    let chosen = candidate(
        "fit-chosen",
        "",
        "defaults: {limitRange: [{type: Container, default: {memory: 2Gi}}]},",
    );
    adopt(chosen.pod("cache", "{}"), "").ok();
}

#[test]
fn a_namespace_in_which_no_pod_could_start_is_left_alone() {
    let empty = candidate("fit-empty", "", "");
    is_left_alone(&empty, "", "no pod could start");
    assert_eq!(
        adopt(&empty, "--force").ok(),
        "namespace/fit-empty adopted\n"
    );
}

#[test]
fn force_asks_for_no_limit_range_where_none_fits() {
    let ratio = "defaults: {limitRange: [{type: Container, maxLimitRequestRatio: {cpu: 4}}]},";
    let web = candidate("fit-none", "", ratio);
    let resources = "{requests: {cpu: 0}, limits: {cpu: 1, memory: 1Gi}}";
    web.pod("idle", resources);
    is_left_alone(
        &web,
        "",
        "no LimitRange fits (pod \"idle\" would be rejected",
    );
    assert!(adopt(&web, "--force").ok().ends_with(",limit-range=none\n"));
    web.hard();
    admin().delete(&web.path("pods/idle")).ok();
    web.pod("idle", resources);
}

#[test]
fn force_stops_at_the_tenants_max() {
    let web = candidate("fit-max", "", "defaults: {max: {limits.cpu: 4}},");
    web.deployment("web", "", ONE_CPU)
        .autoscaler("Deployment", "web", 8)
        .wait_for_pods(1);
    is_left_alone(&web, "", "more than the tenant's max");
    adopt(&web, "--force").ok();
    assert_eq!(web.hard()["limits.cpu"], "4");
}

#[test]
fn a_limit_of_zero_joins_only_a_tenant_that_does_not_budget_it() {
    let web = candidate("fit-zero", "", "");
    let resources = "{requests: {memory: 1Gi, cpu: 0}, limits: {cpu: 0, memory: 1Gi}}";
    web.pod("free", resources).add(
        "resourcequotas",
        "old",
        "{hard: {limits.cpu: 8, requests.cpu: 2}}",
    );
    is_left_alone(
        &web,
        "--force",
        "has a cpu limit of 0, which means no limit",
    );

    tenant(
        "fit-zero-requests",
        "{budget: {requests.cpu: 8, limits.memory: 8Gi}}",
    );
    admin()
        .allot("adopt fit-zero --tenant fit-zero-requests")
        .ok();
    assert_eq!(web.hard()["limits.cpu"], Value::Null);
}
