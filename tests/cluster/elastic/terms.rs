//! The elastic label, joining and moving, and what a Tenant may say.

use serde_json::{Value, json};

use super::{cpus, elastic};
use crate::{
    harness::{Cluster, wait_until, wait_until_eq},
    team::Team,
};

#[test]
fn a_spec_that_makes_no_sense_is_refused_with_its_field() {
    let team = Team::named(Cluster::shared(), "nonsense");
    for (spec, words) in [
        (
            "{defaults: {elastic: true}}",
            "spec.defaults.elastic: nothing could grow",
        ),
        (
            "{budget: {count/secrets: 5}, profiles: [{name: p, elastic: true}]}",
            "spec.profiles[0].elastic: nothing could grow",
        ),
        (
            "{budget: {limits.cpu: 4}, max: {limits.cpu: 3}}",
            "spec.max: limits.cpu=3 is below the budget of 4",
        ),
        (
            "{budget: {limits.cpu: 4}, max: {pods: 3}}",
            "spec.max: pods is not in spec.budget",
        ),
        (
            "{budget: {count/secrets: 4}, max: {count/secrets: 9}}",
            "spec.max: count/secrets cannot be borrowed",
        ),
    ] {
        team.apply(spec).refused(422, words);
    }
}

#[test]
fn the_label_follows_the_grant_whatever_people_write() {
    let team = Team::shared(
        "label",
        &elastic(4, "profiles: [{name: prod, elastic: false}]"),
    );
    team.open(&["a"]);
    let edit = |labels: Value| {
        team.edit("a", &json!({"labels": labels})).ok()["metadata"]["labels"]["allot.dev/elastic"]
            .take()
    };
    assert_eq!(edit(json!({"allot.dev/elastic": null})), "true");
    assert_eq!(edit(json!({"allot.dev/elastic": "false"})), "true");
    assert_eq!(edit(json!({"allot.dev/profile": "prod"})), Value::Null);
    assert_eq!(edit(json!({"allot.dev/elastic": "true"})), Value::Null);
    assert_eq!(edit(json!({"allot.dev/profile": null})), "true");
    assert_eq!(edit(json!({"allot.dev/tenant": null})), Value::Null);
}

#[test]
fn a_lower_ceiling_is_held_back_from_pods_that_need_more() {
    let spec = |max| {
        format!(
            "{{budget: {{limits.cpu: 9, limits.memory: 9Gi}}, poolName: none, \
         defaults: {{elastic: true, max: {{limits.cpu: {max}}}}}}}"
        )
    };
    let team = Team::shared("topped", &spec(8));
    team.open(&["a"]);
    team.start("a", "p", "6").ok();
    team.apply(&spec(4))
        .warns("limits.cpu would be 4, and what runs needs 6");
    team.wait_for_unready("a", "WouldBreak");
    team.stop("a", "p", "0");
    wait_until("the ceiling applies", || cpus(&team.hard("a")) <= 4);
}

#[test]
fn a_namespace_joins_and_moves_only_where_there_is_room_for_what_it_runs() {
    let small = Team::shared("arrive-small", &elastic(2, ""));
    let large = Team::shared("arrive", &elastic(8, ""));
    let other = Team::shared("arrive-other", &elastic(3, ""));
    large.plain_namespace("a");
    large.run_pod("a", "p", "3");
    let go_to =
        |team: &Team<'_>| large.edit("a", &json!({"labels": {"allot.dev/tenant": team.name}}));

    go_to(&small).refused(403, "limits.cpu needs 3 more, 2 left of 2");
    go_to(&large).ok();
    // So that its pod could come back while Allotment is down.
    large.wait_for_quota("a", "3");
    large.wait_for_figure("extra", &json!("3"));

    go_to(&small).refused(403, "limits.cpu needs 3 more, 2 left of 2");
    go_to(&other).ok();
    other.wait_for_figure("extra", &json!("3"));
    large.wait_for_allocated("0");
    large.wait_for_quota("a", "3");
    wait_until_eq(Value::Null, || other.status()["holds"].take());
}

#[test]
fn of_two_namespaces_that_were_labelled_before_their_tenant_only_one_that_fits_joins() {
    let team = Team::named(Cluster::shared(), "early-birds");
    for name in ["a", "b"] {
        team.plain_namespace(name);
        team.run_pod(name, "p", "8");
        team.edit(name, &json!({"labels": {"allot.dev/tenant": team.name}}))
            .warns("does not exist");
    }
    team.apply(&elastic(10, "")).ok();
    wait_until("one has joined, and the other waits", || {
        let status = team.status();
        let waits = status["unready"]
            .as_array()
            .is_some_and(|it| it.len() == 1 && it[0]["reason"] == "WouldBreak");
        if waits && status["allocated"]["limits.cpu"] == "8" {
            Ok(())
        } else {
            Err(status)
        }
    });
}

#[test]
fn a_tenant_with_no_budget_borrows_for_what_a_namespace_brings() {
    let [first, second] = ["brings", "brings-too"]
        .map(|name| Team::shared(name, &elastic(0, "max: {limits.cpu: 5}")));
    first.plain_namespace("a");
    first.run_pod("a", "p", "3");
    for team in [&first, &second] {
        first
            .edit("a", &json!({"labels": {"allot.dev/tenant": team.name}}))
            .ok();
        team.wait_for_figure("borrowed", &json!("3"));
        wait_until_eq(team.name.clone(), || {
            first.quota("a").object["metadata"]["annotations"]["allot.dev/payer"].take()
        });
        first.wait_until_open("a");
    }
    first.wait_for_allocated("0");
}

#[test]
fn a_grant_that_waits_keeps_no_idle_extra() {
    let team = Team::shared("greedy", &elastic(8, "shortagePolicy: Wait"));
    team.open(&["a", "b"]);
    team.start("a", "p", "8").ok();
    team.ask("a", "limits.cpu=100").warns("The grant waits");
    team.stop("a", "p", "0");
    team.start("b", "p", "8").ok();
}

#[test]
fn idle_extra_gives_way_to_a_key_that_is_newly_budgeted() {
    let spec = |more| {
        format!(
            "{{budget: {{limits.cpu: 20, limits.memory: 9Gi{more}}}, poolName: none, \
         defaults: {{elastic: true, quota: {{requests.cpu: 0, limits.cpu: 0}}}}}}"
        )
    };
    let team = Team::shared("new-key", &spec(""));
    team.open(&["a"]);
    team.start("a", "p", "4").ok();
    team.apply(&spec(", requests.cpu: 5")).ok();
    wait_until_eq("4", || team.status()["allocated"]["requests.cpu"].take());
}
