//! Any order of apply, and what becomes of a claim as its environment shrinks, moves, goes and
//! returns.

use serde_json::{Value, json};

use crate::{
    harness::{Cluster, NAMESPACE, wait_until, wait_until_eq},
    team::{Team, file},
};

const TEN_CPUS: &str = "{budget: {limits.cpu: 10, limits.memory: 20Gi}}";
const TEN_CPUS_WAIT: &str = "{budget: {limits.cpu: 10, limits.memory: 20Gi}, shortagePolicy: Wait}";

fn volume(namespace: &str) -> String {
    format!(
        "{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: data, namespace: \
         {namespace}}}, spec: {{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: \
         1Gi}}}}}}}}"
    )
}

/// The `allot` quota of a backup, or of someone who hopes that it will be believed.
fn planted(team: &Team<'_>, environment: &str, spec: &Value) -> Value {
    let annotations = json!({"allot.dev/payer": team.name, "allot.dev/override": "mine"});
    let metadata = json!({
        "name": "allot", "namespace": team.namespace(environment), "annotations": annotations
    });
    json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": spec})
}

#[test]
fn a_namespace_may_come_before_its_tenant() {
    Team::shared("earlier", TEN_CPUS);
    let team = Team::named(Cluster::shared(), "earlyer");
    wait_until("the replica knows the other tenant", || {
        let warnings = team
            .user
            .dry_run()
            .create(team.environment("a", ""))
            .warnings;
        warnings
            == [
                "tenant \"earlyer\" does not exist (did you mean \"earlier\"?): this namespace \
                 gets no grant until it does",
            ]
    });
    team.ask("a", "limits.cpu=two").refused(422, "two");
    team.ask("a", "limits.cpu=4,limits.memory=1Gi")
        .warns("does not exist");

    let gate = "namespace \"earlyer-a\" has no quota yet: tenant \"earlyer\" does not exist";
    wait_until("the gate says why", || {
        team.user
            .create(team.pod("a", "app", "1"))
            .try_refused(403, gate)
    });
    team.user.create(volume("earlyer-a")).ok();
    assert!(
        team.wait_for_event("a", "TenantMissing")
            .contains("does not exist")
    );
    assert_eq!(team.quota("a").code, 404);

    team.user
        .kubectl_with(
            "apply -f -",
            &file(&[&team.manifest(TEN_CPUS), &team.pod("a", "app", "1")]),
        )
        .ok();
    team.wait_for_quota("a", "4");
}

#[test]
fn with_wait_the_oldest_that_fits_is_funded_and_one_that_does_not_blocks_nobody() {
    let team = Team::shared("wait", TEN_CPUS_WAIT);
    team.settle_at("first", "10");
    for (environment, cpus) in [
        ("z-huge", 20),
        ("y-older", 6),
        ("x-newer", 6),
        ("w-small", 4),
    ] {
        team.ask(environment, &format!("limits.cpu={cpus}"))
            .warns("would fit. The grant waits, and is funded once it fits.");
    }
    let entry = team.wait_for_unready("w-small", "BudgetShort");
    assert!(
        entry["state"] == "Waiting" && entry["lastUpdateTime"].is_string(),
        "{entry}"
    );
    wait_until("the gate holds", || {
        team.user
            .create(volume("wait-z-huge"))
            .try_refused(403, "too little left of limits.cpu")
    });

    team.ask("first", "limits.cpu=0").ok();
    team.wait_for_quota("y-older", "6");
    team.wait_for_quota("w-small", "4");
    let names = || {
        team.status()["unready"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|e| e["name"].clone())
            .collect::<Vec<_>>()
    };
    wait_until_eq(["wait-z-huge", "wait-x-newer"], names);

    team.ask("y-older", "limits.cpu=7").warns("The grant waits");
    team.wait_for_unready("y-older", "BudgetShort");
    team.wait_for_quota("y-older", "6");
    team.apply("{budget: {limits.cpu: 37, limits.memory: 20Gi}, shortagePolicy: Wait}")
        .ok();
    team.wait_for_quota("z-huge", "20");
    team.wait_for_allocated("37");
}

#[test]
fn with_warn_growth_is_admitted_charged_and_reported() {
    let team = Team::shared("warn", "{budget: {limits.cpu: 10}, shortagePolicy: Warn}");
    team.ask("a", "limits.cpu=12").warns(
        "needs 12 more, 10 left of 10. At most limits.cpu=10 would fit. Admitted and charged",
    );
    team.wait_for_quota("a", "12");
    team.wait_for_condition("Overdrawn", "True");
}

#[test]
fn a_change_one_line_earlier_counts() {
    let team = Team::named(Cluster::shared(), "line");
    let ask = |environment, cpus| team.environment(environment, &format!("limits.cpu={cpus}"));
    let raised = team.manifest("{budget: {limits.cpu: 12}}");
    let lines = file(&[
        &team.manifest(TEN_CPUS),
        &ask("a", 10),
        &ask("a", 2),
        &ask("b", 8),
        &raised,
        &ask("c", 2),
    ]);
    team.user
        .kubectl_with("apply --server-side -f -", &lines)
        .ok();
    for (environment, cpus) in [("a", "2"), ("b", "8"), ("c", "2")] {
        team.wait_for_quota(environment, cpus);
    }
}

#[test]
fn shrinking_a_busy_environment_frees_only_what_is_not_in_use() {
    let team = Team::shared("busy", TEN_CPUS);
    team.ask("a", "limits.cpu=10,limits.memory=1Gi").ok();
    team.run_pod("a", "app", "6");
    team.ask("a", "limits.cpu=1,limits.memory=1Gi").ok();
    team.ask("b", "limits.cpu=9").refused(
        403,
        "needs 9 more, 4 left of 10 (largest holders: busy-a 6)",
    );
    team.user.delete(&team.at("a", "/pods/app")).ok();
    team.wait_for_allocated("1");
    team.settle_at("b", "9");
}

#[test]
fn a_namespace_keeps_its_claim_until_it_is_gone_and_can_be_made_again() {
    let team = Team::shared("again", TEN_CPUS);
    team.settle_at("a", "10");
    team.edit("a", &json!({"finalizers": ["example.com/slow"]}))
        .ok();
    team.user.delete(&team.at("a", "")).ok();
    team.ask("b", "limits.cpu=1").refused(
        403,
        "0 left of 10 (largest holders: again-a 10 until its deletion ends)",
    );

    team.edit("a", &json!({"finalizers": null})).ok();
    wait_until_eq(404, || team.user.get(&team.at("a", "")).code);
    team.settle_at("a", "3");
    team.settle_at("b", "7");
}

#[test]
fn an_environment_moves_only_to_a_tenant_that_can_fund_it_at_once() {
    let (from, to) = (
        Team::shared("from", TEN_CPUS),
        Team::shared("to", "{budget: {limits.cpu: 4}, shortagePolicy: Wait}"),
    );
    from.settle_at("a", "8");
    let to_tenant = |tenant: &str, ask: &str| {
        json!({
            "labels": {"allot.dev/tenant": tenant}, "annotations": {"allot.dev/quota": ask}
        })
    };
    from.edit("a", &to_tenant("to", "limits.cpu=8")).refused(
        403,
        "tenant \"to\" has too little left: limits.cpu needs 8 more",
    );
    from.edit("a", &to_tenant("nowhere", "limits.cpu=8"))
        .refused(
            403,
            "tenant \"nowhere\" does not exist, and an environment moves only",
        );

    from.edit("a", &to_tenant("to", "limits.cpu=4")).ok();
    wait_until_eq("to", || {
        from.wait_for_quota("a", "4")["metadata"]["annotations"]["allot.dev/payer"].take()
    });
    from.wait_for_allocated("0");
    to.wait_for_allocated("4");
}

#[test]
fn releasing_a_namespace_removes_what_allotment_added_and_nothing_else() {
    let team = Team::shared("release", TEN_CPUS);
    team.ask("a", "limits.cpu=4,limits.memory=1Gi").ok();
    team.run_pod("a", "app", "1");
    team.user
        .create(
            "{apiVersion: v1, kind: ResourceQuota, metadata: {name: own, namespace: release-a}, \
             spec: {hard: {pods: 9}}}",
        )
        .ok();

    let released = team
        .edit("a", &json!({"labels": {"allot.dev/tenant": null}}))
        .ok();
    assert_eq!(
        released["metadata"]["annotations"],
        json!({"allot.dev/quota": "limits.cpu=4,limits.memory=1Gi"})
    );
    wait_until_eq([404, 404], || {
        [
            team.quota("a").code,
            team.user.get(&team.at("a", "/limitranges/allot")).code,
        ]
    });
    team.wait_for_allocated("0");
    team.user.get(&team.at("a", "/resourcequotas/own")).ok();
    team.user.get(&team.at("a", "/pods/app")).ok();
}

#[test]
fn a_restored_or_planted_quota_proves_nothing() {
    let team = Team::named(Cluster::shared(), "restore");
    let hard = json!({"limits.cpu": "100"});
    for (environment, cpus, spec) in [
        ("plain", 4, json!({"hard": hard})),
        (
            "scoped",
            4,
            json!({"hard": hard, "scopes": ["Terminating"]}),
        ),
        ("unfunded", 100, json!({"hard": hard})),
    ] {
        team.ask(environment, &format!("limits.cpu={cpus}")).ok();
        team.user.create(planted(&team, environment, &spec)).ok();
    }
    team.apply(TEN_CPUS).ok();

    for environment in ["plain", "scoped"] {
        let quota = team.wait_for_quota(environment, "4");
        assert_eq!(
            (
                &quota["spec"]["scopes"],
                &quota["metadata"]["annotations"]["allot.dev/override"]
            ),
            (&Value::Null, &Value::Null)
        );
    }
    team.wait_for_unready("unfunded", "BudgetShort");
    wait_until_eq(json!({"hard": {"limits.cpu": "0"}}), || {
        team.quota("unfunded").ok()["spec"].take()
    });
    team.user
        .create(team.pod("unfunded", "app", "1"))
        .refused(403, "has no quota yet");
    team.wait_for_allocated("8");
}

#[test]
fn a_write_that_the_api_server_refuses_is_reported_and_tried_again() {
    let team = Team::shared("blocked", TEN_CPUS);
    let (group, name) = (
        "admissionregistration.k8s.io/v1",
        json!({"name": "blocked"}),
    );
    let rule = json!({
        "apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"],
        "resources": ["limitranges"]
    });
    let validation = json!({
        "expression": "!request.namespace.startsWith('blocked-')", "message": "no LimitRanges here"
    });
    team.user
        .create(
            json!({"apiVersion": group, "kind": "ValidatingAdmissionPolicy", "metadata": name,
        "spec": {"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]}}),
        )
        .ok();
    team.user
        .create(json!({"apiVersion": group, "kind": "ValidatingAdmissionPolicyBinding", "metadata": name,
        "spec": {"policyName": "blocked", "validationActions": ["Deny"]}}))
        .ok();
    team.user
        .create("{apiVersion: v1, kind: Namespace, metadata: {name: blocked-probe}}")
        .ok();
    let probe =
        "{apiVersion: v1, kind: LimitRange, metadata: {name: probe, namespace: blocked-probe}}";
    wait_until("the policy applies", || {
        team.user
            .dry_run()
            .create(probe)
            .try_refused(422, "no LimitRanges here")
    });

    team.ask("a", "limits.cpu=1").ok();
    let entry = team.wait_for_unready("a", "WriteRefused");
    assert!(
        entry["state"] == "Failed"
            && entry["message"]
                .as_str()
                .unwrap()
                .contains("no LimitRanges here"),
        "{entry}"
    );
    wait_until("the gate says why", || {
        team.user
            .create(team.pod("a", "app", "1"))
            .try_refused(403, "no LimitRanges here")
    });

    team.user
        .delete("validatingadmissionpolicybindings/blocked")
        .ok();
    team.wait_for_quota("a", "1");
}

#[test]
fn a_namespace_that_is_being_deleted_frees_nothing_and_its_quota_cannot_be_edited() {
    let team = Team::shared("dying", TEN_CPUS);
    team.ask("a", "limits.cpu=10,limits.memory=1Gi").ok();
    team.run_pod("a", "app", "6");
    let hold = json!({"metadata": {"finalizers": ["example.com/slow"]}});
    team.user.patch(&team.at("a", "/pods/app"), &hold).ok();
    team.ask("a", "limits.cpu=0").ok();
    team.wait_for_allocated("6");

    let path = team.at("a", "/resourcequotas/allot");
    let account = Cluster::shared().service_account(NAMESPACE, "allot");
    account.patch(&path, &hold).ok();
    team.user.delete(&team.at("a", "")).ok();
    wait_until("the guard lets the quota be deleted", || {
        team.user.delete(&path).try_ok()
    });
    for edit in [
        json!({"spec": {"hard": {"limits.cpu": "99"}}}),
        json!({"metadata": {"annotations": {"allot.dev/payer": "other"}}}),
    ] {
        team.user
            .patch(&path, edit)
            .refused(403, "Allotment manages this ResourceQuota");
    }
    team.user
        .patch(&path, json!({"metadata": {"finalizers": null}}))
        .ok();
    assert_eq!(team.quota("a").code, 404);
    team.ask("b", "limits.cpu=5").refused(
        403,
        "4 left of 10 (largest holders: dying-a 6 until its deletion ends)",
    );
}

#[test]
fn an_environment_that_waits_is_never_unlimited_in_a_budgeted_key() {
    let team = Team::shared("gap", TEN_CPUS_WAIT);
    team.settle_at("a", "4");
    team.ask("a", "limits.cpu=99").warns("The grant waits");
    let budget = "budget: {limits.cpu: 10, limits.memory: 20Gi, services.nodeports: 2}";
    team.apply(&format!(
        "{{{budget}, defaults: {{quota: {{services.nodeports: 1}}}}, shortagePolicy: Wait}}"
    ))
    .ok();
    let ports = || team.wait_for_quota("a", "4")["status"]["hard"]["services.nodeports"].take();
    wait_until_eq("1", ports);

    let path = team.at("a", "/resourcequotas/allot");
    team.user
        .patch(
            &path,
            json!({"metadata": {"annotations": {"allot.dev/override": "by mistake"}}}),
        )
        .ok();
    team.user.delete(&path).ok();
    assert_eq!(ports(), "1");
}

#[test]
fn a_finalizer_does_not_keep_a_planted_quota_in_place() {
    let team = Team::named(Cluster::shared(), "clinging");
    team.ask("a", "limits.cpu=4").ok();
    let mut quota = planted(
        &team,
        "a",
        &json!({"hard": {"limits.cpu": "100"}, "scopes": ["Terminating"]}),
    );
    quota["metadata"]["finalizers"] = json!(["example.com/never"]);
    team.user.create(quota).ok();
    team.apply(TEN_CPUS).ok();
    assert_eq!(
        team.wait_for_quota("a", "4")["metadata"]["finalizers"],
        Value::Null
    );
}

#[test]
fn a_tenant_stays_while_it_pays_for_a_namespace_that_has_moved_away() {
    let (old, new) = (
        Team::shared("paying", TEN_CPUS),
        Team::shared("paying-next", TEN_CPUS),
    );
    old.grant("a", "2");
    // A quota that is edited by hand keeps its payer.
    let by_hand = |reason: Value| {
        let patch = json!({"metadata": {"annotations": {"allot.dev/override": reason}}});
        old.user
            .patch(&old.at("a", "/resourcequotas/allot"), patch)
            .ok();
    };
    by_hand("drill".into());
    old.edit("a", &json!({"labels": {"allot.dev/tenant": new.name}}))
        .ok();
    old.user
        .dry_run()
        .delete(&old.path())
        .refused(429, "still pays for something that is leaving it");
    by_hand(Value::Null);
    wait_until("it has nothing left to pay for", || {
        old.user.delete(&old.path()).try_ok()
    });
    new.wait_for_allocated("2");
}
