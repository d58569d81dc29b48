//! No route turns `elastic` off, or lowers its ceiling, under pods that need the extra.

use serde_json::{Value, json};

use super::cpus;
use crate::{
    harness::{wait_until, wait_until_eq},
    team::{Team, decided},
};

const SHORTAGE: &str = "limits.cpu would be 1, and what runs needs 4";

/// A spec that grants 1 CPU, with these `elastic` values in its defaults and its profile `db`.
fn build_spec(in_defaults: bool, in_profile: bool) -> String {
    let spec = json!({
        "budget": {"limits.cpu": 20, "limits.memory": "9Gi"}, "poolName": "none",
        "defaults": {"elastic": in_defaults, "quota": {"limits.cpu": 1, "limits.memory": "1Gi"}},
        "profiles": [
            {"name": "db", "elastic": in_profile},
            {"name": "fixed", "elastic": false},
            {"name": "small", "elastic": true, "max": {"limits.cpu": 2}},
        ],
    });
    spec.to_string()
}

/// Starts the pods `web` of 1 CPU and `db` of 3 CPUs in a new elastic environment.
fn start_above_grant(team: &Team<'_>, environment: &str, profile: Option<&str>) {
    team.open(&[environment]);
    team.edit(
        environment,
        &json!({"labels": {"allot.dev/profile": profile}}),
    )
    .ok();
    team.start(environment, "web", "1").ok();
    team.start(environment, "db", "3").ok();
}

fn get_elastic_label(team: &Team<'_>, environment: &str) -> Value {
    team.metadata(environment)["labels"]["allot.dev/elastic"].take()
}

#[test]
fn a_change_of_the_defaults_or_of_a_profile_is_held_back_until_the_grant_covers_the_pods() {
    let team = Team::shared("unstretch", &build_spec(true, true));
    start_above_grant(&team, "plain", None);
    start_above_grant(&team, "profiled", Some("db"));
    team.open(&["idle"]);

    team.apply(&build_spec(false, true))
        .warns("what runs in unstretch-plain, which will keep");
    team.apply(&build_spec(false, false))
        .warns("unstretch-profiled");
    wait_until_eq(Value::Null, || get_elastic_label(&team, "idle"));
    for environment in ["plain", "profiled"] {
        let status = team.wait_for_status(environment, "WouldBreak");
        assert!(
            status["message"].as_str().unwrap().contains(SHORTAGE),
            "{status}"
        );
        team.user.delete(&team.at(environment, "/pods/db")).ok();
        wait_until("the deleted pod is created again", || {
            team.start(environment, "db", "3").try_ok()
        });
        assert_eq!(get_elastic_label(&team, environment), "true");
    }

    // An ask would bring the held change in, so it must cover the pods.
    team.ask("plain", "pods=50").refused(403, SHORTAGE);
    team.ask("plain", "limits.cpu=3")
        .refused(403, "limits.cpu would be 3, and what runs needs 4");
    team.ask("plain", "limits.cpu=4").ok();
    team.wait_for_quota("plain", "4");
    assert_eq!(get_elastic_label(&team, "plain"), Value::Null);

    team.stop("profiled", "db", "1");
    wait_until_eq(Value::Null, || get_elastic_label(&team, "profiled"));
    team.wait_for_quota("profiled", "1");
    team.wait_for_allocated("6");
}

#[test]
fn a_namespace_cannot_leave_the_extra_that_its_pods_use() {
    let team = Team::shared("stretched", &build_spec(true, true));
    let fixed = Team::shared("stretched-fixed", &build_spec(false, false));
    start_above_grant(&team, "a", None);
    let set_label = |key: &str, value: Value| team.edit("a", &json!({"labels": {key: value}}));

    set_label("allot.dev/profile", json!("fixed")).refused(403, SHORTAGE);
    set_label("allot.dev/profile", json!("small"))
        .refused(403, "limits.cpu would be 2, and what runs needs 4");
    set_label("allot.dev/tenant", json!(fixed.name)).refused(
        403,
        "already uses limits.cpu=4,requests.cpu=4, and would be granted only limits.cpu=1",
    );
    set_label("allot.dev/elastic", Value::Null).ok();
    assert_eq!(get_elastic_label(&team, "a"), "true");
    // A lower grant costs the pods nothing while the quota is elastic.
    team.ask("a", "limits.cpu=0").ok();

    let covering = json!({
        "labels": {"allot.dev/profile": "fixed"}, "annotations": {"allot.dev/quota": "limits.cpu=4"}
    });
    team.edit("a", &covering).ok();
    team.wait_for_quota("a", "4");
    team.wait_for_figure("extra", &Value::Null);
}

#[test]
fn an_override_forces_it_off_and_the_extra_is_freed_as_pods_go() {
    let team = Team::shared("switch", &build_spec(false, false));
    team.ask("a", "").ok();
    team.run_pod("a", "first", "1");
    team.apply(&build_spec(true, false)).ok();
    team.wait_until_open("a");
    team.start("a", "second", "2").ok();
    team.start("a", "third", "3").ok();

    team.apply(&build_spec(false, false))
        .warns("limits.cpu would be 1, and what runs needs 6");
    team.wait_for_status("a", "WouldBreak");
    let force = "{metadata: {annotations: {allot.dev/override: rollout}}}";
    team.user.patch(&team.path(), force).ok();
    team.wait_for_quota("a", "1");
    team.wait_for_allocated("6");
    assert_eq!((team.pods("a"), cpus(&team.status()["extra"])), (3, 5));
    team.start("a", "fourth", "1")
        .refused(403, "exceeded quota");
    team.stop("a", "third", "3");
    team.wait_for_allocated("3");
    team.stop("a", "second", "1");
    team.wait_for_figure("extra", &Value::Null);
}

#[test]
fn an_idle_loan_does_not_stand_in_for_extra_or_for_a_default_quota() {
    let lender = Team::shared("idle-lender", &build_spec(false, false));
    let team = Team::shared("idle-loan", &build_spec(true, true));
    start_above_grant(&team, "a", None);
    let loan = team.loan("loan", "a", 4).from(&lender).start();
    let set_profile = |name: &str| team.edit("a", &json!({"labels": {"allot.dev/profile": name}}));
    set_profile("fixed").refused(403, SHORTAGE);
    team.apply(&build_spec(false, false)).warns(SHORTAGE);
    team.wait_for_status("a", "WouldBreak");
    loan.end();
    loan.wait_for("Ended", "Ended");
    team.stop("a", "db", "1");
    wait_until("the deleted pod is created again", || {
        team.start("a", "db", "3").try_ok()
    });

    let build_fixed_spec = |cpus: u32| {
        format!(
            "{{budget: {{limits.cpu: 20, limits.memory: 9Gi}}, poolName: none, \
             defaults: {{quota: {{limits.cpu: {cpus}, limits.memory: 1Gi}}}}}}"
        )
    };
    let fixed = Team::shared("idle-loan-fixed", &build_fixed_spec(4));
    fixed.ask("a", "").ok();
    fixed.run_pod("a", "db", "4");
    fixed.loan("loan", "a", 4).from(&lender).start();
    fixed.apply(&build_fixed_spec(1)).warns(SHORTAGE);
    fixed.wait_for_status("a", "WouldBreak");
    fixed.wait_for_quota("a", "8");
}

#[test]
fn replicas_that_are_lost_in_a_suspension_hold_the_change_back() {
    let team = Team::shared("lost-replicas", &build_spec(true, true));
    team.open(&["a"]);
    team.put(
        "a",
        "web",
        "apiVersion: apps/v1, kind: Deployment, spec: {replicas: 4, selector: {matchLabels: {app: \
         web}}, template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: \
         app, resources: {limits: {cpu: 1, memory: 16Mi}}}]}}}",
    );
    wait_until_eq(4, || team.pods("a"));
    team.user.allot("suspend lost-replicas").ok();
    wait_until("pods are refused", || {
        let pod = team.pod("a", "probe", "10m");
        team.user.dry_run().create(pod).try_refused(403, "pods=0")
    });
    team.user.delete(&team.at("a", "/pods")).ok();
    wait_until_eq(0, || team.pods("a"));

    let disable = "{spec: {defaults: {elastic: false}}}";
    decided(|| team.user.patch(&team.path(), disable)).warns(SHORTAGE);
    team.wait_for_status("a", "WouldBreak");
    team.user.allot("resume lost-replicas").ok();
    wait_until_eq(4, || team.pods("a"));
    assert_eq!(get_elastic_label(&team, "a"), "true");
}
