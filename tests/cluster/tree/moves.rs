//! A subtree moves only to where it fits at once, and its quotas stay in force.

use serde_json::Value;

use super::{child, root};
use crate::{harness::wait_until_eq, team::Team};

#[test]
fn a_subtree_moves_with_its_quotas_in_force_or_not_at_all() {
    let old = Team::shared("origin", &root(8, ""));
    let new = Team::shared("into", &root(5, "shortagePolicy: Wait"));
    let shop = Team::shared("origin-shop", &child("origin", 6, ""));
    let cart = Team::shared("origin-cart", &child("origin-shop", 4, ""));
    cart.settle_at("a", "3");
    let before = cart.quota("a").ok();
    assert_eq!(
        before["metadata"]["annotations"]["allot.dev/root"],
        "origin"
    );

    shop.apply(&child("into", 6, "")).refused(
        403,
        "tenant \"into\" has too little left: limits.cpu needs 6 more",
    );
    shop.apply(&child("imto", 6, "")).refused(
        403,
        "tenant \"imto\" does not exist (did you mean \"into\"?)",
    );
    new.apply(&root(5, "shortagePolicy: Warn")).ok();
    shop.apply(&child("into", 6, ""))
        .refused(403, "limits.cpu needs 6 more");
    new.apply(&root(6, "")).ok();
    shop.apply(&child("into", 6, "")).ok();
    old.apply(&root(0, "")).ok();

    wait_until_eq("into", || {
        cart.quota("a").ok()["metadata"]["annotations"]["allot.dev/root"].take()
    });
    let after = cart.quota("a").ok();
    let kept = |quota: &Value| {
        let metadata = &quota["metadata"];
        [
            &metadata["uid"],
            &metadata["annotations"]["allot.dev/stamp"],
            &quota["status"]["hard"],
        ]
        .map(Value::clone)
    };
    assert_eq!(kept(&after), kept(&before));
    new.wait_for_allocated("6");

    shop.apply(&root(6, "")).ok();
    wait_until_eq("origin-shop", || cart.status()["root"].take());
    new.wait_for_allocated("0");
}

#[test]
fn a_move_is_refused_if_a_key_of_the_new_parent_would_cut_off_what_runs() {
    Team::shared(
        "strict",
        "{poolName: none, budget: {limits.cpu: 9, limits.memory: 9Gi, pods: 50}}",
    );
    let shop = Team::shared("strict-shop", &root(2, ""));
    shop.settle_at("a", "2");
    shop.apply(&child("strict", 2, ""))
        .refused(403, "pods would be 0, and 5120 is allocated");

    let unit = Team::shared("strict-unit", &root(2, ""));
    Team::shared("strict-web", &child("strict-unit", 2, "")).settle_at("a", "2");
    unit.apply(&child("strict", 2, ""))
        .refused(403, "budgeting pods would set it to 0 in tenants below");
}
