//! Each refusal and warning for a Tenant, its status, and changes of its terms.

use serde_json::{Value, json};

use crate::{
    harness::{Cluster, wait_until, wait_until_eq},
    team::{Team, decided, file, wait_for_event},
};

#[test]
fn an_invalid_spec_is_refused_with_every_problem() {
    let team = Team::named(Cluster::shared(), "invalid");
    let message = team
        .apply("{budget: {limits.cpu: ten, limits.memroy: 1Gi}}")
        .refused(422, "tenant \"invalid\" is invalid");
    assert!(
        message.contains("\"ten\"") && message.contains("limits.memory"),
        "{message}"
    );
    team.apply(
        "{defaults: {limitRange: [{type: Container, default: {cpu: 1}, defaultRequest: \
             {cpu: 2}}]}}",
    )
    .refused(422, "defaultRequest");
    team.apply("{budget: {limits.cpu: 1}, defaults: {quota: {limits.cpu: 2}}}")
        .warns("limits.cpu");
}

#[test]
fn the_status_tells_the_budget_what_is_allocated_and_what_is_used() {
    let team = Team::shared(
        "status",
        "{budget: {cpu: 4000m, limits.cpu: 10, limits.memory: 8Gi, count/namespaces: 5}}",
    );
    team.ask("a", "limits.cpu=4,cpu=2,limits.memory=2Gi").ok();
    team.run_pod("a", "app", "1500m");
    let amounts = |cpu, requests, memory, namespaces| {
        json!({
            "limits.cpu": cpu, "requests.cpu": requests, "limits.memory": memory,
            "count/namespaces": namespaces,
            "requests.storage": "0", "limits.nvidia.com/gpu": "0", "requests.nvidia.com/gpu": "0",
        })
    };
    let expected = json!({
        "budget": amounts("10", "4", "8Gi", "5"), "allocated": amounts("4", "2", "2Gi", "1"),
        "left": amounts("6", "2", "6Gi", "4"), "used": amounts("1500m", "1500m", "16Mi", "1"),
        "environmentCount": 1,
        "observedGeneration": 1,
    });
    wait_until_eq(expected, || {
        let mut status = team.status();
        status
            .as_object_mut()
            .unwrap()
            .retain(|key, _| !["claims", "conditions", "environments"].contains(&key.as_str()));
        status
    });
    team.wait_for_condition("Overdrawn", "False");
    assert_eq!(
        team.wait_for_event("a", "Configured"),
        "the quota and the LimitRange are in force"
    );
}

#[test]
fn a_budget_cannot_be_cut_below_what_is_allocated_but_a_shrink_one_line_earlier_counts() {
    let team = Team::shared("cut", "{budget: {limits.cpu: 10}}");
    team.settle_at("a", "8");
    team.apply("{budget: {limits.cpu: 5}}").refused(
        403,
        "tenant \"cut\" has allocated more than this budget: limits.cpu would be 5, and 8 is \
         allocated (largest holders: cut-a 8). Shrink its environments first, or annotate",
    );
    let manifests = file(&[
        &team.environment("a", "limits.cpu=5"),
        &team.manifest("{budget: {limits.cpu: 5}}"),
    ]);
    team.user
        .kubectl_with("apply --server-side --force-conflicts -f -", &manifests)
        .ok();
    wait_until_eq("0", || team.status()["left"]["limits.cpu"].take());
}

#[test]
fn a_new_key_must_cover_what_environments_have_and_cut_nobody_off() {
    let team = Team::shared("keys", "{budget: {limits.cpu: 10}}");
    team.ask("a", "limits.cpu=1,services.nodeports=3").ok();
    team.settle_at("b", "1");
    team.wait_for_quota("a", "1");

    let spec = |budget, defaults| {
        format!(
            "{{budget: {{limits.cpu: 10, services.nodeports: {budget}}}, defaults: {{quota: \
             {defaults}}}}}"
        )
    };
    team.apply(&spec(5, "{}")).refused(
        403,
        "budgeting services.nodeports would set it to 0 in environments that may use it \
                 now (keys-b)",
    );
    team.apply(&spec(3, "{services.nodeports: 1}"))
        .refused(403, "services.nodeports would be 3, and 4 is allocated");
    team.apply(&spec(4, "{services.nodeports: 1}")).ok();
    team.ask("c", "")
        .refused(403, "services.nodeports needs 1 more, 0 left of 4");
    wait_until_eq("1", || {
        team.quota("b").ok()["status"]["hard"]["services.nodeports"].take()
    });
}

#[test]
fn budgeting_a_key_that_only_a_max_named_cuts_nobody_off() {
    let team = Team::shared(
        "maxed",
        "{budget: {limits.cpu: 10}, defaults: {max: {services.nodeports: 2}}}",
    );
    team.settle_at("a", "1");
    team.apply(
        "{budget: {limits.cpu: 10, services.nodeports: 9}, defaults: {max: \
             {services.nodeports: 2}}}",
    )
    .refused(
        403,
        "budgeting services.nodeports would set it to 0 in environments that may use it \
                 now (maxed-a)",
    );
}

#[test]
fn changed_defaults_reach_every_environment_that_they_fit() {
    let spec = |budget, cpus| {
        format!("{{budget: {{limits.cpu: {budget}}}, defaults: {{quota: {{limits.cpu: {cpus}}}}}}}")
    };
    let team = Team::shared("rollout", &spec(5, 2));
    for environment in ["a", "b"] {
        team.ask(environment, "").ok();
        team.wait_for_quota(environment, "2");
    }
    team.apply(&spec(5, 3)).ok();
    let waiting = wait_until("one waits", || {
        team.status()["unready"]
            .as_array()?
            .iter()
            .find(|e| e["state"] == "Waiting")
            .cloned()
    });
    assert!(
        waiting["message"]
            .as_str()
            .unwrap()
            .contains("limits.cpu needs 1 more, 0 left of 5"),
        "{waiting}"
    );
    let (waits, grew) = if waiting["name"] == "rollout-a" {
        ("a", "b")
    } else {
        ("b", "a")
    };
    team.wait_for_quota(grew, "3");
    team.wait_for_quota(waits, "2");

    team.apply(&spec(6, 3)).ok();
    team.wait_for_quota(waits, "3");
}

#[test]
fn an_environment_whose_profile_is_removed_keeps_its_quota_and_is_reported() {
    let team = Team::shared(
        "profile",
        "{budget: {limits.cpu: 10}, profiles: [{name: big, quota: {limits.cpu: 6}}]}",
    );
    let mut namespace = team.environment("a", "");
    namespace["metadata"]["labels"]["allot.dev/profile"] = "big".into();
    team.user.create(namespace).ok();
    team.wait_for_quota("a", "6");

    team.apply("{budget: {limits.cpu: 10}}")
        .warns("these terms give no grant to profile-a, whose quota stays as it is");
    let entry = team.wait_for_unready("a", "InvalidGrant");
    assert!(
        entry["state"] == "Failed" && entry["message"].as_str().unwrap().contains("big"),
        "{entry}"
    );
    assert!(
        team.wait_for_event("a", "InvalidGrant")
            .contains("kubectl describe tenant profile")
    );
    team.edit("a", &json!({"labels": {"owner": "someone"}}))
        .ok();
    team.wait_for_quota("a", "6");
}

#[test]
fn a_tenant_is_deleted_only_once_its_environments_are_going() {
    let team = Team::shared("delete", "{budget: {limits.cpu: 10}}");
    team.settle_at("a", "1");
    team.user.delete(&team.path()).refused(
        403,
        "tenant \"delete\" still has environments (delete-a): delete, move or release",
    );
    team.user.delete(&team.at("a", "")).ok();
    team.user.delete(&team.path()).ok();
}

#[test]
fn an_override_cuts_a_budget_and_deletes_a_tenant_and_takes_nothing_away() {
    let team = Team::shared("glass", "{budget: {limits.cpu: 10}}");
    team.settle_at("a", "8");
    let cut = json!({
        "metadata": {"annotations": {"allot.dev/override": "reorganisation"}},
        "spec": {"budget": {"limits.cpu": 5}}
    });
    team.user
        .patch(&team.path(), cut)
        .warns("admitted by override: tenant \"glass\" has allocated more than this budget");
    assert_eq!(
        team.wait_for_condition("Overdrawn", "True")["message"],
        "more is allocated than there is, by limits.cpu=3"
    );
    assert_eq!(team.status()["left"]["limits.cpu"], "-3");
    team.ask("a", "limits.cpu=9")
        .refused(403, "needs 1 more, 0 left of 5, overdrawn by 3");
    team.settle_at("a", "7");

    team.user
        .delete(&team.path())
        .warns("admitted by override: tenant \"glass\" still has environments (glass-a)");
    team.ask("a", "limits.cpu=9")
        .warns("tenant \"glass\" does not exist");
    team.wait_for_quota("a", "7");

    let heir = Team::shared("glass-heir", "{budget: {limits.cpu: 10}}");
    team.edit("a", &json!({"labels": {"allot.dev/tenant": "glass-heir"}}))
        .ok();
    team.wait_for_quota("a", "9");
    heir.wait_for_allocated("9");
}

#[test]
fn a_hand_edit_under_override_is_charged_reported_and_then_reverted() {
    let team = Team::shared("hand", "{budget: {limits.cpu: 10}}");
    team.settle_at("a", "4");
    let path = team.at("a", "/resourcequotas/allot");
    let edit = json!({
        "metadata": {"annotations": {"allot.dev/override": "outage"}},
        "spec": {"hard": {"limits.cpu": "12"}}
    });
    team.user.patch(&path, &edit).ok();

    team.wait_for_allocated("12");
    team.wait_for_condition("Overdrawn", "True");
    assert!(
        team.wait_for_unready("a", "Overridden")["message"]
            .as_str()
            .unwrap()
            .starts_with("edited by hand (\"outage\")")
    );
    team.wait_for_quota("a", "12");
    let message = team
        .ask("a", "limits.cpu=12")
        .refused(403, "limits.cpu needs 8 more, 6 left of 10");
    assert!(message.ends_with(
        "What this namespace has past its grant, as by an override, does not count as granted."
    ));
    team.ask("a", "limits.cpu=5").ok();

    team.user
        .patch(
            &path,
            json!({"metadata": {"annotations": {"allot.dev/override": null}}}),
        )
        .ok();
    team.wait_for_quota("a", "5");
    team.wait_for_allocated("5");

    team.apply("{budget: {limits.cpu: 10}, shortagePolicy: Warn}")
        .ok();
    team.user.patch(&path, &edit).ok();
    team.wait_for_allocated("12");
    team.ask("a", "limits.cpu=11")
        .warns("limits.cpu needs 6 more, 5 left of 10");
}

#[test]
fn a_ledger_that_is_lost_damaged_or_stale_is_rebuilt_from_the_quotas() {
    let team = Team::shared("damage", "{budget: {limits.cpu: 10}}");
    let empty = team.status()["claims"].take();
    team.settle_at("a", "6");
    let set_claims = |claims: Value| {
        team.user
            .patch(
                &format!("{}/status", team.path()),
                json!({"status": {"claims": claims}}),
            )
            .ok()
    };

    for claims in [Value::Null, json!({"entries": "damage-a 1 six"})] {
        set_claims(claims);
        decided(|| team.user.create(team.environment("b", "limits.cpu=5")))
            .refused(403, "needs 5 more, 4 left of 10");
    }
    assert!(
        wait_for_event(team.user, "default", "damage", "LedgerDamaged")
            .contains("\"damage-a 1 six\" is not a claim")
    );

    set_claims(empty);
    wait_until("the quota is charged again", || {
        team.status()["claims"]["entries"]
            .as_str()
            .unwrap()
            .contains("damage-a")
    });
    team.ask("b", "limits.cpu=5")
        .refused(403, "needs 5 more, 4 left of 10");
}
