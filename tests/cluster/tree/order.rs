//! Parents, children and namespaces converge in any order, and after a restore.

use super::{absent, child, root};
use crate::{
    harness::{Cluster, wait_until, wait_until_eq},
    team::{Team, wait_for_condition},
};

fn wait_for_reason(team: &Team<'_>, reason: &str) {
    wait_until_eq(reason, || team.status()["conditions"][0]["reason"].clone());
}

#[test]
fn a_unit_a_team_and_a_namespace_apply_in_every_order() {
    for order in ["utn", "unt", "tun", "tnu", "nut", "ntu"] {
        let unit = absent(order);
        let team = absent(&format!("{order}-team"));
        for step in order.chars() {
            match step {
                'u' => unit.apply(&root(8, "")),
                't' => team.apply(&child(order, 4, "")),
                _ => team.ask("a", "limits.cpu=3"),
            }
            .ok();
        }
        team.wait_for_quota("a", "3");
        unit.wait_for_allocated("4");
    }
}

#[test]
fn a_child_whose_parent_is_missing_gives_out_nothing() {
    let team = absent("orphan");
    team.apply(&child("orphanage", 4, ""))
        .warns("tenant \"orphanage\" does not exist: this tenant gives out nothing");
    wait_for_reason(&team, "ParentMissing");
    absent("orphan-web")
        .apply(&child("orphan", 1, ""))
        .warns("The budget waits");
    team.ask("a", "limits.cpu=1")
        .warns("a tenant above \"orphan\" does not exist");
    team.wait_for_status("a", "ParentMissing");
    team.quota("a").refused(404, "not found");

    absent("orphanage").apply(&root(3, "")).ok();
    wait_for_reason(&team, "ParentShort");
    wait_for_reason(&absent("orphan-web"), "ParentShort");
    team.ask("b", "limits.cpu=1").refused(
        403,
        "the parent of tenant \"orphan\" cannot fund its budget",
    );
    absent("orphanage").apply(&root(4, "")).ok();
    team.wait_for_quota("a", "1");
    absent("orphan-web").wait_for_condition("Ready", "True");
}

#[test]
fn a_tree_is_counted_again_after_a_restore_and_a_cycle_that_got_in_funds_nothing() {
    let cluster = Cluster::private(1);
    let admin = cluster.admin();
    let unit = Team::create(&cluster, "unit", &root(8, ""));
    let shop = Team::create(&cluster, "shop", &child("unit", 6, ""));
    let cart = Team::create(&cluster, "cart", &child("shop", 4, ""));
    cart.settle_at("a", "4");
    let quota = cart.quota("a").ok()["spec"].take();

    cluster.stop_replica();
    for team in [&unit, &shop, &cart] {
        admin
            .patch(&format!("{}/status", team.path()), "{status: null}")
            .ok();
    }
    cluster.start_replicas(1);
    for (team, cpus) in [(&unit, "6"), (&shop, "4"), (&cart, "4")] {
        team.wait_for_condition("Ready", "True");
        team.wait_for_allocated(cpus);
    }
    shop.ask("b", "limits.cpu=3").refused(403, "2 left of 6");

    admin.delete("validatingwebhookconfigurations/allot").ok();
    wait_until("the cycle gets in", || {
        unit.apply(&child("cart", 8, "")).try_ok()
    });
    for team in [&unit, &shop, &cart] {
        wait_for_reason(team, "ParentInvalid");
    }
    let ready = wait_for_condition(admin, &shop.path(), "Ready", "False");
    assert!(
        ready["message"]
            .as_str()
            .unwrap()
            .contains("a cycle (shop in unit in cart in shop)"),
        "{ready}"
    );
    assert_eq!(cart.quota("a").ok()["spec"], quota);
    assert_eq!(cart.status()["allocated"]["limits.cpu"], "4");
}

#[test]
fn after_a_restore_what_runs_keeps_its_room_and_its_parents_keys() {
    let cluster = Cluster::private(1);
    let admin = cluster.admin();
    let budget = "{limits.cpu: 10, limits.memory: 9Gi, services.loadbalancers: 1}";
    let unit = Team::create(
        &cluster,
        "unit",
        &format!("{{poolName: none, shortagePolicy: Wait, budget: {budget}}}"),
    );
    let waiter = Team::create(&cluster, "early", &child("unit", 0, ""));
    let shop = Team::create(&cluster, "shop", &child("unit", 6, ""));
    let cart = Team::create(&cluster, "cart", &child("shop", 6, ""));
    cart.settle_at("a", "6");
    waiter
        .apply(&child("unit", 6, ""))
        .warns("The budget waits");
    let quota = cart.quota("a").ok();
    assert_eq!(quota["spec"]["hard"]["services.loadbalancers"], "0");

    cluster.stop_replica();
    for team in [&unit, &waiter, &shop, &cart] {
        admin
            .patch(&format!("{}/status", team.path()), "{status: null}")
            .ok();
    }
    cluster.start_replicas(1);
    cart.wait_for_condition("Ready", "True");
    wait_for_reason(&waiter, "ParentShort");
    unit.wait_for_allocated("6");
    assert_eq!(
        cart.quota("a").ok()["metadata"]["annotations"],
        quota["metadata"]["annotations"]
    );
}
