//! No running container gets a built-in memory or ephemeral-storage limit at its next start.

use serde_json::{Value, json};

use super::{ASK, BUDGET, LARGE, ask_limits, running};
use crate::{
    harness::{Cluster, wait_until, wait_until_eq},
    team::{Team, pod_with},
};

const UNCHOSEN_MEMORY: &str = "nobody chose the memory limit of 1Gi that these would get at their \
     next restart: container \"app\" of pod \"cache\"";
const DEFAULT_4GI: &str = "[{type: Container, default: {memory: 4Gi}}]";

fn get_default_limits(team: &Team<'_>, environment: &str) -> Value {
    let path = team.at(environment, "/limitranges/allot");
    team.user.get(&path).object["spec"]["limits"][0]["default"].clone()
}

/// Waits until a dry run of a pod with `resources` in the environment `a` gets 403 with `message`.
fn wait_for_refusal(team: &Team<'_>, resources: &str, message: &str) {
    let dry_run = team.user.dry_run();
    wait_until("the pod is refused", || {
        team.as_user(&dry_run)
            .try_put("a", "probe", &pod_with(resources))
            .try_refused(403, message)
    });
}

#[test]
fn a_join_that_waits_for_budget_is_bounded_in_requests() {
    let team = Team::named(Cluster::shared(), "unchosen-short");
    team.plain_namespace("a");
    team.put("a", "cache", &pod_with("{}"));
    team.ask("a", ASK).warns("does not exist");
    team.apply(&format!("{{{}}}", BUDGET.replace("40", "4")))
        .ok();
    team.wait_for_status("a", "BudgetShort");
    wait_for_refusal(&team, "{limits: {cpu: 1}}", "limited: requests.cpu=0");
    team.put("a", "successor", &pod_with("{}"));
}

#[test]
fn a_held_back_limits_key_caps_the_pods_and_leaves_room_for_a_rollout() {
    let build_spec = |budget: &str, quota: &str| {
        format!(
            "{{poolName: none, budget: {{requests.cpu: 20, requests.memory: 40Gi, {budget}}}, \
             defaults: {{quota: {{requests.cpu: 10, requests.memory: 20Gi, {quota}}}}}}}"
        )
    };
    let team = Team::shared("unchosen-key", &build_spec("", ""));
    team.ask("a", "").ok();
    let pod = pod_with("{limits: {cpu: 1}}");
    team.put("a", "cache", &pod);
    team.put("a", "web", &pod);
    team.apply(&build_spec(
        "limits.cpu: 20, limits.memory: 40Gi",
        "limits.cpu: 10, limits.memory: 20Gi",
    ))
    .warns(UNCHOSEN_MEMORY);
    team.wait_for_status("a", "WouldBreak");
    assert_eq!(team.wait_for_quota("a", "3")["spec"]["hard"]["pods"], "3");
    team.wait_for_allocated("3");
    wait_for_refusal(
        &team,
        "{limits: {cpu: 1, memory: 500Gi}}",
        "requests.memory=20Gi",
    );
    let successor = team.put("a", "successor", &pod);
    assert_eq!(
        successor["spec"]["containers"][0]["resources"]["limits"],
        json!({"cpu": "1"})
    );
    wait_for_refusal(&team, "{limits: {cpu: 10m}}", "pods=3");

    let defaults = json!({"annotations": {"allot.dev/limit-range": DEFAULT_4GI}});
    team.edit("a", &defaults).ok();
    assert_eq!(
        team.wait_for_quota("a", "10")["spec"]["hard"]["pods"],
        "5120"
    );
}

#[test]
fn a_join_is_refused_for_a_template_that_has_no_pod() {
    let team = Team::shared("unchosen-idle", &format!("{{{BUDGET}}}"));
    let containers = "containers: [{name: app, image: app}]";
    let cron_job = format!(
        "apiVersion: batch/v1, kind: CronJob, spec: {{schedule: '0 0 29 2 *', jobTemplate: {{spec: \
         {{template: {{spec: {{restartPolicy: Never, {containers}}}}}}}}}}}"
    );
    let deployment = format!(
        "apiVersion: apps/v1, kind: Deployment, spec: {{replicas: 0, selector: {{matchLabels: \
         {{app: idle}}}}, template: {{metadata: {{labels: {{app: idle}}}}, spec: {{{containers}}}}}}}"
    );
    for (kind, workload) in [("CronJob", cron_job), ("Deployment", deployment)] {
        let environment = kind.to_lowercase();
        team.plain_namespace(&environment);
        team.put(&environment, "idle", &workload);
        let message = UNCHOSEN_MEMORY.replace("pod \"cache\"", &format!("{kind} \"idle\""));
        team.ask(&environment, ASK).refused(403, &message);
        let adopt = format!(
            "adopt {} --tenant {}",
            team.namespace(&environment),
            team.name
        );
        team.user
            .allot(&adopt)
            .fails("nobody chose the memory limit");
        team.user.allot(&format!("{adopt} --force")).ok();
    }
}

#[test]
fn a_join_by_label_is_refused_until_someone_chooses_the_default() {
    let team = Team::shared("unchosen", &format!("{{{BUDGET}}}"));
    for environment in ["asked", "inherited", "stated", "finished"] {
        team.plain_namespace(environment);
        let resources = if environment == "stated" {
            "{limits: {memory: 2Gi}}"
        } else {
            "{}"
        };
        team.put(environment, "cache", &pod_with(resources));
    }
    let status_path = team.at("finished", "/pods/cache/status");
    team.user
        .patch(&status_path, "{status: {phase: Succeeded}}")
        .ok();
    // A default CPU limit only throttles, and a finished pod does not start again.
    team.ask("stated", "limits.cpu=1,limits.memory=2Gi").ok();
    team.ask("finished", "").ok();

    let message = team.ask("asked", ASK).refused(403, UNCHOSEN_MEMORY);
    assert!(
        message.contains("default for memory in the annotation allot.dev/limit-range"),
        "{message}"
    );
    let mut namespace = team.environment("asked", ASK);
    namespace["metadata"]["annotations"]["allot.dev/limit-range"] =
        "[{type: Container, default: {memory: 1Gi}}]".into();
    team.user.apply(&namespace).ok();
    team.wait_for_quota("asked", "8");
    // Its pod predates the LimitRange, and does not hold up later changes.
    let later =
        json!({"annotations": {"allot.dev/limit-range": "[{type: Container, max: {cpu: 4}}]"}});
    team.edit("asked", &later).ok();

    team.ask("inherited", ASK).refused(403, UNCHOSEN_MEMORY);
    team.apply(&format!(
        "{{{BUDGET}, profiles: [{{name: big, limitRange: {DEFAULT_4GI}}}]}}"
    ))
    .ok();
    let join = json!({
        "labels": {"allot.dev/tenant": team.name, "allot.dev/profile": "big"},
        "annotations": {"allot.dev/quota": ASK}
    });
    team.edit("inherited", &join).ok();
    wait_until_eq("4Gi", || {
        get_default_limits(&team, "inherited")["memory"].take()
    });
}

#[test]
fn a_join_is_refused_if_the_built_in_limit_would_compete_with_a_higher_default() {
    let team = Team::shared("unchosen-own", &format!("{{{BUDGET}}}"));
    team.plain_namespace("a");
    team.put(
        "a",
        "own",
        &format!("apiVersion: v1, kind: LimitRange, spec: {{limits: {DEFAULT_4GI}}}"),
    );
    team.put("a", "cache", &pod_with("{requests: {memory: 10Mi}}"));
    team.ask("a", ASK).refused(403, UNCHOSEN_MEMORY);
    team.user
        .allot("adopt unchosen-own-a --tenant unchosen-own")
        .ok();
}

#[test]
fn a_move_or_an_ask_does_not_replace_a_higher_default_with_the_built_in_one() {
    let team = Team::shared(
        "unchosen-from",
        &format!("{{{BUDGET}, defaults: {{limitRange: {DEFAULT_4GI}}}}}"),
    );
    let other = Team::shared("unchosen-to", &format!("{{{BUDGET}}}"));
    team.ask("db", ASK).ok();
    team.put("db", "cache", &pod_with("{}"));
    let move_to_other = json!({"labels": {"allot.dev/tenant": other.name}});
    team.edit("db", &move_to_other)
        .refused(403, UNCHOSEN_MEMORY);

    ask_limits(&team, DEFAULT_4GI).ok();
    team.edit("db", &move_to_other).ok();
    ask_limits(&team, "[]").refused(403, UNCHOSEN_MEMORY);
}

#[test]
fn a_join_that_precedes_its_tenant_is_held_back() {
    let team = Team::named(Cluster::shared(), "unchosen-early");
    team.plain_namespace("a");
    team.put("a", "cache", &pod_with("{}"));
    team.ask("a", ASK).warns("does not exist");
    team.apply(&format!("{{{BUDGET}}}")).ok();
    let status = team.wait_for_status("a", "WouldBreak");
    assert!(
        status["message"]
            .as_str()
            .unwrap()
            .contains(UNCHOSEN_MEMORY),
        "{status}"
    );
    team.wait_for_allocated("8");
    wait_until_eq(json!(["2", "8", "20Gi"]), || {
        let hard = team.quota("a").object["status"]["hard"].clone();
        json!([hard["pods"], hard["requests.cpu"], hard["requests.memory"]])
    });
    assert_eq!(get_default_limits(&team, "a"), Value::Null);
    wait_for_refusal(&team, "{limits: {cpu: 1000}}", "limited: requests.cpu=8");
    wait_for_refusal(
        &team,
        "{limits: {memory: 500Gi}}",
        "limited: requests.memory=20Gi",
    );
    // A rollout may give the container limits, or leave it as it is.
    wait_until("a pod with limits is admitted", || {
        let dry_run = team.user.dry_run();
        let team = team.as_user(&dry_run);
        team.try_put("a", "limited", &pod_with(LARGE)).try_ok()
    });
    let successor = team.put("a", "successor", &pod_with("{}"));
    assert_eq!(
        successor["spec"]["containers"][0]["resources"],
        json!({"requests": {"cpu": "0", "memory": "0"}})
    );
    assert_eq!(successor["status"]["qosClass"], "BestEffort");
    wait_for_refusal(&team, "{}", "limited: pods=2");

    team.apply(&format!(
        "{{{BUDGET}, defaults: {{limitRange: {DEFAULT_4GI}}}}}"
    ))
    .ok();
    team.wait_for_quota("a", "8");
    assert_eq!(get_default_limits(&team, "a")["memory"], "4Gi");
}

#[test]
fn the_built_in_ephemeral_storage_limit_is_held_back_from_running_containers() {
    let unchosen = "nobody chose the ephemeral-storage limit of 1Gi that these would get at their \
         next restart: container \"app\" of pod \"db-0\"";
    let team = running("unchosen-disk");
    team.ask("idle", ASK).ok();
    team.put("db", "db-0", &pod_with(LARGE));
    team.ask("worker", "limits.cpu=8,limits.memory=20Gi").ok();
    team.put("worker", "db-0", &pod_with(LARGE));
    team.ask("db", &format!("{ASK},limits.ephemeral-storage=9Gi"))
        .refused(403, unchosen);

    let build_spec = |limit_range: &str| {
        format!(
            "{{budget: {{limits.cpu: 40, limits.memory: 100Gi, requests.storage: 100Gi, \
             limits.ephemeral-storage: 100Gi}}, defaults: {{quota: {{limits.ephemeral-storage: \
             9Gi}}, limitRange: {limit_range}}}}}"
        )
    };
    let get_limit =
        |environment| get_default_limits(&team, environment)["ephemeral-storage"].take();
    team.apply(&build_spec("[]")).warns(unchosen);
    team.wait_for_status("db", "WouldBreak");
    wait_until_eq("1Gi", || get_limit("idle"));
    let successor = team.put("db", "db-1", &pod_with(LARGE));
    assert_eq!(
        successor["spec"]["containers"][0]["resources"]["limits"],
        json!({"cpu": "1", "memory": "8Gi"})
    );

    team.wait_for_status("worker", "WouldBreak");
    let limit_range = "[{type: Container, default: {ephemeral-storage: 3Gi}}]";
    team.edit(
        "worker",
        &json!({"annotations": {"allot.dev/limit-range": limit_range}}),
    )
    .ok();
    wait_until_eq("3Gi", || get_limit("worker"));
    wait_until_eq("9Gi", || {
        team.hard("worker")["limits.ephemeral-storage"].take()
    });

    // The same amount goes through once a person has written it.
    team.apply(&build_spec(
        "[{type: Container, default: {ephemeral-storage: 1Gi}}]",
    ))
    .ok();
    wait_until_eq("1Gi", || get_limit("db"));
}
