//! A refusal must never cause a deletion, and every client must be able to show it.

use serde_json::json;

use crate::team::Team;

const SPEC: &str = "{budget: {limits.cpu: 10, limits.memory: 20Gi}, workloadPolicy: Refuse}";

#[test]
fn a_forced_apply_of_an_invalid_ask_deletes_nothing() {
    let team = Team::shared("forced-ask", SPEC);
    team.settle_at("dev", "2");
    let before = team.metadata("dev");

    let typo = team.environment("dev", "limits.cpu=2,limits.memory=8GB");
    team.user
        .kubectl_with("apply --force -f -", &typo.to_string())
        .fails("(Forbidden)");
    let after = team.metadata("dev");
    assert_eq!(
        (&after["uid"], &after["deletionTimestamp"]),
        (&before["uid"], &json!(null))
    );

    let reply = team.ask("dev", "limits.memory=8GB");
    let cause = reply.object["details"]["causes"][0].clone();
    reply.refused(403, "8GB");
    assert_eq!(
        (&cause["field"], &cause["reason"]),
        (&json!("allot.dev/quota"), &json!("FieldValueInvalid"))
    );
    team.ask("new", "limits.memory=8GB").refused(422, "8GB");
}

#[test]
fn an_invalid_update_of_any_kind_gets_403() {
    let team = Team::shared("forced-kinds", SPEC);
    // The first is the webhook's to find, and the others would be the schema's.
    for (spec, words) in [
        ("{budget: {limits.cpu: ten}}", "limits.cpu"),
        ("{shortagePolicy: Wiat}", "did you mean \"Wait\""),
        ("{poolName: 7}", "7 is not a string"),
        ("{profiles: [{name: a}, {name: a}]}", "two profiles"),
    ] {
        team.user
            .patch(&team.path(), format!("{{spec: {spec}}}"))
            .refused(403, words);
    }
    let pool = "{apiVersion: allot.dev/v1, kind: CapacityPool, metadata: {name: forced-kinds}, \
                spec: {nodeSelector: {matchLabels: {no: nodes}}}}";
    team.user.create(pool.replace("no:", "\"no\":")).ok();
    team.user
        .patch(
            "capacitypools/forced-kinds",
            "{spec: {shortagePolicy: Wait}}",
        )
        .refused(403, "unknown value");

    team.ask("dev", "limits.cpu=4,limits.memory=8Gi").ok();
    team.wait_for_quota("dev", "4");
    let template = |resources: &str| {
        format!(
            "{{metadata: {{labels: {{app: web}}}}, spec: {{containers: [{{name: app, image: \
             app, resources: {resources}}}]}}}}"
        )
    };
    let deployment = format!(
        "apiVersion: apps/v1, kind: Deployment, spec: {{selector: {{matchLabels: {{app: \
         web}}}}, template: {}}}",
        template("{}")
    );
    team.put("dev", "web", &deployment);
    let broken = format!(
        "{{spec: {{template: {}}}}}",
        template("{requests: {cpu: 700m}}")
    );
    team.user
        .patch(&team.at("dev", "/deployments/web"), broken)
        .refused(403, "cannot start its pods");

    team.put(
        "dev",
        "own",
        "apiVersion: v1, kind: LimitRange, spec: {limits: [{type: Pod, max: {cpu: 4}}]}",
    );
    let narrow = "{spec: {limits: [{type: Pod, max: {cpu: 100m}}]}}";
    team.user
        .patch(&team.at("dev", "/limitranges/own"), narrow)
        .refused(403, "LimitRange \"own\"");
}

#[test]
fn every_refusal_has_causes() {
    let team = Team::shared("causes", SPEC);
    team.settle_at("dev", "2");
    for (reply, reason) in [
        (team.ask("big", "limits.cpu=50"), "BudgetShort"),
        (team.apply("{budget: {limits.cpu: 1}}"), "BelowAllocated"),
        (team.user.delete(&team.path()), "NotEmpty"),
    ] {
        let cause = reply.object["details"]["causes"][0].clone();
        assert_eq!(cause["reason"], reason);
        reply.refused(403, cause["message"].as_str().unwrap());
    }
}

#[test]
fn the_guard_admits_an_update_that_changes_nothing_but_managed_fields() {
    let team = Team::shared("rewritten", SPEC);
    team.settle_at("dev", "2");
    for kind in ["resourcequotas", "limitranges"] {
        let path = team.at("dev", &format!("/{kind}/allot"));
        team.user
            .patch(&path, "{metadata: {managedFields: [{}]}}")
            .ok();
        team.user.put(&path, team.user.get(&path).ok()).ok();
        team.user
            .patch(&path, "{metadata: {finalizers: [example.com/keep]}}")
            .refused(403, "Allotment manages");
        let owner =
            "{metadata: {ownerReferences: [{apiVersion: v1, kind: Pod, name: gone, uid: gone}]}}";
        team.user
            .patch(&path, owner)
            .refused(403, "Allotment manages");
    }
}
