//! `allot why` names the level that is short, and who has to act there.

use serde_json::{Value, json};

use super::{run, team, why::member};
use crate::{
    harness::wait_until_eq,
    team::{Team, create_pool},
    tree::{child, root},
};

#[test]
fn a_short_tenant_is_raised_from_as_far_up_as_it_takes() {
    Team::shared("levels", &root(20, ""));
    Team::shared("levels-unit", &child("levels", 4, ""));
    let team = team("levels-shop", &child("levels-unit", 3, ""), "2");
    team.deploy("Deployment", "web", 3, "2").ok();
    team.reach_pods(1);

    let answer = team.why_after(1);
    let message = "tenant \"levels-unit\": limits.cpu needs 3 more, 1 left";
    assert_eq!(
        answer["short"],
        json!({"level": "tenant", "name": "levels-unit", "message": message})
    );
    assert!(
        answer["who"]
            .as_str()
            .unwrap()
            .starts_with("whoever sets the budget of tenant \"levels-unit\"")
    );
    let command = "allot set tenant levels-unit limits.cpu=6 --overwrite && allot set tenant levels-shop limits.cpu=6 --overwrite && allot unblock levels-shop-a limits.cpu=6 requests.cpu=6";
    assert_eq!(answer["command"], command);
    run(team.user, command);
    team.reach_pods(3);
}

#[test]
fn a_max_and_a_pool_are_named_with_their_numbers() {
    create_pool("levels-small", 5);
    let spec = |max| {
        format!(
            "{{budget: {{limits.cpu: 4, limits.memory: 9Gi}}, poolName: levels-small, defaults: {{max: {{limits.cpu: {max}}}}}}}"
        )
    };
    let team = team("levels-top", &spec(3), "2");
    team.deploy("Deployment", "web", 3, "2").ok();
    team.reach_pods(1);
    let answer = team.why_after(1);
    assert_eq!(answer["short"]["level"], "max");
    assert_eq!(
        answer["who"],
        "whoever may edit tenant \"levels-top\", by raising that max to limits.cpu=6"
    );

    team.apply(&spec(6)).ok();
    let message = "pool \"levels-small\": limits.cpu needs 2 more, 1 left";
    assert_eq!(
        team.why()["short"],
        json!({"level": "pool", "name": "levels-small", "message": message})
    );
}

#[test]
fn an_elastic_environment_needs_room_in_its_tenant_and_then_only_another_try() {
    let spec = |cpus| root(cpus, "defaults: {elastic: true}");
    let team = team("levels-elastic", &spec(3), "0");
    team.deploy("Deployment", "web", 2, "2").ok();
    team.reach_pods(1);
    let answer = team.why_after(1);
    assert_eq!(
        answer["command"],
        "allot set tenant levels-elastic limits.cpu=4 --overwrite && allot unblock levels-elastic-a"
    );
    let developer = member(&team, "edit");
    let answer = team.as_user(&developer).why();
    assert_eq!(
        (&answer["short"]["level"], &answer["command"]),
        (&json!("tenant"), &json!("allot unblock levels-elastic-a"))
    );

    team.apply(&spec(4)).ok();
    run(&developer, "allot unblock levels-elastic-a");
    team.reach_pods(2);
}

#[test]
fn a_suspension_is_no_blockage_and_why_says_who_lifts_it() {
    let team = team("levels-frozen", &root(4, ""), "2");
    team.deploy("Deployment", "web", 2, "2").ok();
    team.wait_for_blocked(&["Deployment/web"]);
    team.user.allot("suspend levels-frozen").ok();
    team.wait_until_clear();

    let answer = team.why();
    assert_eq!(
        answer["who"],
        "whoever sets the budget of tenant \"levels-frozen\""
    );
    let command =
        "allot resume levels-frozen && allot unblock levels-frozen-a limits.cpu=4 requests.cpu=4";
    assert_eq!(answer["command"], command);
    run(team.user, command);
    team.reach_pods(2);
    assert_eq!(team.why()["short"], Value::Null);
}

#[test]
fn an_environment_that_waits_for_its_first_grant_is_explained() {
    let team = Team::shared("levels-gated", &root(2, "shortagePolicy: Wait"));
    team.ask("a", "limits.cpu=3,limits.memory=1Gi").ok();
    team.wait_for_status("a", "BudgetShort");
    team.deploy("Deployment", "web", 1, "1").ok();
    let answer = crate::harness::wait_until("the gate has refused a pod", || {
        let answer = team.why();
        if answer["workloads"][0]["rules"][0]["rule"] == "NoQuota" {
            Ok(answer)
        } else {
            Err(answer)
        }
    });
    assert_eq!(
        answer["command"],
        "allot set tenant levels-gated limits.cpu=3 --overwrite && allot unblock levels-gated-a"
    );
    run(team.user, answer["command"].as_str().unwrap());
    team.reach_pods(1);
}

#[test]
fn a_siblings_extra_counts_as_left_once_it_is_idle() {
    let team = team("levels-idle", &root(4, "defaults: {elastic: true}"), "0");
    team.grant("b", "0");
    team.run_pod("b", "batch", "4");
    let refusal = "pods \"db-1\" is forbidden: exceeded quota: allot, requested: limits.cpu=2, \
                   used: limits.cpu=0, limited: limits.cpu=0";
    team.complain("db", refusal);
    let unblock = "allot unblock levels-idle-a";
    let raise = format!("allot set tenant levels-idle limits.cpu=6 --overwrite && {unblock}");
    wait_until_eq(json!(raise), || team.why()["command"].take());

    team.user.delete(&team.at("b", "/pods/batch")).ok();
    wait_until_eq(json!(unblock), || team.why()["command"].take());
    assert_eq!(team.why()["short"], Value::Null);
    // The extra has not been returned yet.
    assert_eq!(team.status()["left"]["limits.cpu"], "0");
}
