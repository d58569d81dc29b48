//! Tenants in tenants, and tenants in several pools.

mod borrowing;
mod commands;
mod cuts;
mod moves;
mod order;
mod pools;
pub mod rights;

use serde_json::json;

use crate::{
    harness::{Cluster, Reply, wait_until, wait_until_eq},
    team::{Team, decided, race},
};

/// The spec of a tenant with this many CPUs, and no pool to limit it.
pub fn root(cpus: u32, more: &str) -> String {
    format!("{{budget: {{limits.cpu: {cpus}, limits.memory: 100Gi}}, poolName: none, {more}}}")
}

/// The same for a child.
pub fn child(parent: &str, cpus: u32, more: &str) -> String {
    format!("{{budget: {{limits.cpu: {cpus}, limits.memory: 1Gi}}, parentName: {parent}, {more}}}")
}

/// A tenant in the shared cluster that does not exist yet.
fn absent(name: &str) -> Team<'static> {
    Team::named(Cluster::shared(), name)
}

#[test]
fn children_and_environments_share_a_budget_and_a_refusal_names_the_level() {
    let unit = Team::shared("unit", &root(10, ""));
    let shop = Team::shared("unit-shop", &child("unit", 6, ""));
    unit.settle_at("own", "3");
    absent("unit-web").apply(&child("unit", 2, "")).refused(
        403,
        "tenant \"unit\" has too little left: limits.cpu needs 2 more, 1 left of 10 (largest \
         holders: unit-shop 6, unit-own 3)",
    );
    shop.ask("a", "limits.cpu=7").refused(
        403,
        "tenant \"unit-shop\" has too little left: limits.cpu needs 7 more",
    );
    unit.apply(&root(8, ""))
        .refused(403, "limits.cpu would be 8, and 9 is allocated");

    // A cut of a child one line earlier counts.
    shop.apply(&child("unit", 4, "")).ok();
    unit.ask("own", "limits.cpu=6").ok();
    assert_eq!(shop.status()["root"], "unit");

    shop.ask("a", "limits.cpu=4,limits.memory=1Gi").ok();
    shop.run_pod("a", "p", "2");
    unit.wait_for_figure("used", &json!("2"));
}

#[test]
fn twelve_racing_children_get_exactly_what_the_parent_has() {
    let cluster = Cluster::private(3);
    let unit = Team::create(&cluster, "unit", &root(24, ""));
    let replies = race(12, |n| {
        Team::named(&cluster, &format!("team-{n}")).apply(&child("unit", 4, ""))
    });
    let (admitted, refused): (Vec<_>, Vec<_>) = replies.into_iter().partition(Reply::is_ok);
    assert_eq!(admitted.len(), 6);
    for reply in refused {
        reply.refused(403, "limits.cpu needs 4 more, 0 left of 24");
    }
    for reply in admitted {
        let name = reply.object["metadata"]["name"].as_str().unwrap();
        Team::named(&cluster, name).wait_for_condition("Ready", "True");
    }
    unit.wait_for_allocated("24");
}

#[test]
fn a_key_that_the_parent_budgets_is_zero_in_a_child_that_does_not_name_it() {
    let budget = |more: &str| {
        format!(
            "{{poolName: none, budget: {{limits.cpu: 8, requests.cpu: 4, limits.memory: 9Gi, {more}}}}}"
        )
    };
    let unit = Team::shared(
        "inherit",
        &budget("services.loadbalancers: 2, nvidia.com/gpu: 2"),
    );
    let shop = Team::shared("inherit-shop", &child("inherit", 3, ""));
    assert_eq!(shop.status()["budget"]["services.loadbalancers"], "0");
    shop.ask("a", "services.loadbalancers=1")
        .refused(403, "services.loadbalancers needs 1 more, 0 left of 0");
    // Limits pay for as many requests.
    shop.settle_at("a", "3");
    assert_eq!(unit.status()["allocated"]["requests.cpu"], "3");

    let by_requests = "{parentName: inherit, budget: {requests.nvidia.com/gpu: 3}}";
    absent("inherit-gpu")
        .apply(by_requests)
        .refused(403, "nvidia.com/gpu needs 3 more, 2 left of 2");

    let with_secrets = budget("services.loadbalancers: 2, nvidia.com/gpu: 2, count/secrets: 9000");
    unit.apply(&with_secrets).refused(
        403,
        "budgeting count/secrets would set it to 0 in tenants below that may use it now (inherit-shop)",
    );
    shop.user
        .patch(
            &shop.path(),
            "{spec: {defaults: {quota: {count/secrets: 10}}, budget: {count/secrets: 6000}}}",
        )
        .ok();
    unit.apply(&with_secrets).ok();
    wait_until_eq("6k", || unit.status()["allocated"]["count/secrets"].take());
}

#[test]
fn a_tenant_is_deleted_only_after_all_below_it() {
    let unit = Team::shared("gone", &root(4, ""));
    let shop = Team::shared("gone-shop", &child("gone", 4, ""));
    let admin = unit.user;
    admin
        .patch(
            &unit.path(),
            "{metadata: {annotations: {allot.dev/override: drill}}}",
        )
        .ok();
    admin
        .delete(&unit.path())
        .refused(403, "still has tenants below it (gone-shop)");

    shop.settle_at("a", "4");
    shop.put(
        "a",
        "kept",
        "apiVersion: v1, kind: ConfigMap, metadata: {finalizers: [example.com/keep]}",
    );
    admin.delete(&shop.at("a", "")).ok();
    admin
        .delete(&shop.path())
        .refused(403, "still has environments (gone-shop-a)");
    admin
        .patch(
            &shop.at("a", "/configmaps/kept"),
            "{metadata: {finalizers: null}}",
        )
        .ok();
    wait_until("the child goes", || admin.delete(&shop.path()).try_ok());
    decided(|| admin.delete(&unit.path())).ok();
}

#[test]
fn a_wrong_place_is_refused_with_the_field_and_the_fix() {
    let top = Team::shared("deep1", &root(4, ""));
    for level in 2..=5 {
        Team::shared(
            &format!("deep{level}"),
            &child(&format!("deep{}", level - 1), 1, ""),
        );
    }
    absent("deep6").apply(&child("deep5", 0, "")).refused(
        422,
        "spec.parentName: that makes more than 5 levels of tenants (deep6 in deep5 in deep4 in deep3 \
         in deep2 in deep1): choose a parent nearer the top",
    );
    Team::shared("deep0", &root(9, ""));
    top.apply(&child("deep0", 4, ""))
        .refused(403, "(deep5 in deep4 in deep3 in deep2 in deep1 in deep0)");
    top.apply(&child("deep3", 0, "")).refused(
        403,
        "spec.parentName: the parents make a cycle (deep1 in deep3 in deep2 in deep1): give one",
    );
    absent("deep-self")
        .apply(&child("deep-self", 0, ""))
        .refused(422, "a cycle (deep-self in deep-self)");
    absent("deep-both").apply(&child("deep1", 0, "pools: [{name: gpu, keys: [limits.cpu]}]")).refused(
        422,
        "spec.pools: a tenant with spec.parentName draws all of its budget from its parent: remove",
    );
}

#[test]
fn a_child_that_a_finalizer_keeps_gives_out_nothing() {
    Team::shared("kept", &root(4, ""));
    let shop = Team::shared("kept-shop", &child("kept", 4, ""));
    shop.user
        .patch(&shop.path(), "{metadata: {finalizers: [example.com/keep]}}")
        .ok();
    shop.user.delete(&shop.path()).ok();
    shop.ask("a", "limits.cpu=4")
        .refused(403, "tenant \"kept-shop\" is being deleted");
    absent("kept-web")
        .apply(&child("kept-shop", 1, ""))
        .refused(403, "is being deleted");
}
