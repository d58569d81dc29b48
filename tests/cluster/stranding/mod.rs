//! No change keeps a running pod or a volume claim from being created again, unless someone chose
//! that.

mod built_in_limits;
mod zero_replicas;

use serde_json::{Value, json};

use crate::{
    harness::{Cluster, Reply, wait_until, wait_until_eq},
    team::{Team, claim_of, pod_with},
};

const BUDGET: &str = "budget: {limits.cpu: 40, limits.memory: 100Gi, requests.storage: 100Gi}";
const ASK: &str = "limits.cpu=8,limits.memory=20Gi,requests.storage=50Gi";
const LARGE: &str = "{limits: {cpu: 1, memory: 8Gi}}";
const MAX_4GI: &str = "[{type: Container, max: {memory: 4Gi}}]";

fn running(name: &str) -> Team<'static> {
    let team = Team::shared(name, &format!("{{{BUDGET}}}"));
    team.ask("db", ASK).ok();
    team.wait_for_quota("db", "8");
    team
}

fn ask_limits(team: &Team<'_>, limit_range: &str) -> Reply {
    team.edit(
        "db",
        &json!({"annotations": {"allot.dev/limit-range": limit_range}}),
    )
}

fn max_memory(team: &Team<'_>) -> Value {
    team.user.get(&team.at("db", "/limitranges/allot")).object["spec"]["limits"][0]["max"]["memory"]
        .take()
}

#[test]
fn an_ask_or_a_profile_that_would_reject_a_running_pod_or_claim_is_refused() {
    let team = running("strand-ask");
    team.put("db", "db-0", &pod_with(LARGE));
    team.put("db", "defaulted", &pod_with("{}"));
    team.put("db", "data", &claim_of("20Gi"));

    ask_limits(&team, MAX_4GI).refused(
        403,
        "pod \"db-0\" would be rejected: container \"app\" has a memory limit of 8Gi",
    );
    ask_limits(
        &team,
        "[{type: PersistentVolumeClaim, max: {storage: 10Gi}}]",
    )
    .refused(403, "volume claim \"data\"");
    ask_limits(&team, "none").refused(403, "pod \"defaulted\" would be rejected");
    team.apply(&format!(
        "{{{BUDGET}, profiles: [{{name: small, limitRange: {MAX_4GI}}}]}}"
    ))
    .ok();
    team.edit("db", &json!({"labels": {"allot.dev/profile": "small"}}))
        .refused(403, "would strand what runs");

    // The other pod got its 1Gi from the LimitRange, and would get the new default instead.
    team.user.delete(&team.at("db", "/pods/db-0")).ok();
    ask_limits(&team, "[{type: Container, max: {memory: 256Mi}}]").ok();
    team.edit(
        "db",
        &json!({
            "annotations": {
                "allot.dev/quota": "limits.cpu=100m,limits.memory=1Gi,requests.storage=50Gi"
            }
        }),
    )
    .warns("limits.cpu=500m");
}

#[test]
fn a_join_is_refused_if_a_pod_could_not_come_back() {
    let team = Team::shared("strand-join", &format!("{{{BUDGET}}}"));
    team.plain_namespace("db");
    team.put("db", "operated", &pod_with("{requests: {cpu: 2}}"));
    team.ask("db", ASK)
        .refused(403, "cpu request of 2, above its cpu limit of 500m");

    let mut namespace = team.environment("db", "limits.cpu=1,limits.memory=20Gi");
    namespace["metadata"]["annotations"]["allot.dev/limit-range"] =
        "[{type: Container, default: {cpu: 2, memory: 1Gi}}]".into();
    team.user.apply(&namespace).refused(403, "limits.cpu=2");
    namespace["metadata"]["annotations"]["allot.dev/quota"] = ASK.into();
    team.user.apply(&namespace).ok();
    team.wait_for_quota("db", "8");
    team.put("db", "again", &pod_with("{requests: {cpu: 2}}"));
}

#[test]
fn two_limit_ranges_that_conflict_are_refused_in_either_order() {
    let own = "apiVersion: v1, kind: LimitRange, spec: {limits: [{type: Container, min: {memory: \
             500Mi}, max: {memory: 1Gi}}]}";
    let team = running("strand-order");
    team.try_put("db", "own", own)
        .refused(422, "a pod that relies on the defaults would be rejected");

    team.plain_namespace("later");
    team.put("later", "own", own);
    team.ask("later", ASK)
        .refused(403, "a pod that relies on the defaults would be rejected");
}

#[test]
fn a_change_to_the_tenant_waits_for_an_environment_that_it_would_break() {
    let team = running("strand-tenant");
    team.ask("idle", ASK).ok();
    team.put("db", "db-0", &pod_with(LARGE));
    team.apply(&format!(
        "{{{BUDGET}, defaults: {{limitRange: {MAX_4GI}}}}}"
    ))
    .warns("strand-tenant-db, which will keep");

    let entry = team.wait_for_unready("db", "WouldBreak");
    let message = entry["message"].as_str().unwrap();
    assert!(
        message.contains("pod \"db-0\"") && message.contains("Container max memory=4Gi"),
        "{message}"
    );
    assert_eq!(
        (&entry["state"], max_memory(&team)),
        (&json!("Waiting"), json!("48Gi"))
    );
    assert!(team.wait_for_event("db", "WouldBreak").contains("db-0"));
    wait_until("the other one has it", || {
        team.try_put("idle", "db-0", &pod_with(LARGE))
            .try_refused(403, "4Gi")
    });

    // What was published cannot be edited away, and the pod comes back.
    team.edit("db", &json!({"annotations": {"allot.dev/status": null}}))
        .ok();
    assert!(team.metadata("db")["annotations"]["allot.dev/status"].is_string());
    team.user.delete(&team.at("db", "/pods/db-0")).ok();
    team.try_put("db", "db-0", &pod_with(LARGE)).ok();

    team.user.delete(&team.at("db", "/pods/db-0")).ok();
    wait_until_eq("4Gi", || max_memory(&team));
    wait_until_eq(Value::Null, || {
        team.metadata("db")["annotations"]["allot.dev/status"].take()
    });
}

#[test]
fn a_lower_default_quota_waits_for_usage_and_an_override_forces_it() {
    let spec = |cpus| {
        format!("{{{BUDGET}, defaults: {{quota: {{limits.cpu: {cpus}, limits.memory: 8Gi}}}}}}")
    };
    let team = Team::shared("strand-quota", &spec(4));
    team.ask("db", "").ok();
    team.run_pod("db", "web", "3");
    team.apply(&spec(2))
        .warns("limits.cpu would be 2, and what runs needs 3");
    team.wait_for_status("db", "WouldBreak");
    team.wait_for_quota("db", "4");
    // The room is not about to be free, and no other ask lets the change in by the way.
    team.ask("other", "limits.cpu=37")
        .refused(403, "36 left of 40");
    team.ask("db", "pods=50")
        .refused(403, "limits.cpu would be 2");

    team.user
        .patch(
            &team.path(),
            "{metadata: {annotations: {allot.dev/override: rollout}}}",
        )
        .ok();
    team.wait_for_quota("db", "2");
}

#[test]
fn a_cron_job_between_its_runs_counts() {
    let team = running("strand-cron");
    let pod = format!(
        "{{restartPolicy: Never, containers: [{{name: app, image: app, resources: {LARGE}}}]}}"
    );
    let spec =
        format!("{{schedule: '0 0 29 2 *', jobTemplate: {{spec: {{template: {{spec: {pod}}}}}}}}}");
    team.put(
        "db",
        "report",
        &format!("apiVersion: batch/v1, kind: CronJob, spec: {spec}"),
    );
    ask_limits(&team, MAX_4GI).refused(403, "a pod of CronJob \"report\" would be rejected");
}

#[test]
fn a_namespace_that_joined_before_its_tenant_existed_is_tried_too() {
    let team = Team::named(Cluster::shared(), "strand-early");
    team.plain_namespace("db");
    team.put("db", "db-0", &pod_with(LARGE));
    team.ask("db", ASK).warns("nothing limits");
    team.apply(&format!(
        "{{{BUDGET}, defaults: {{limitRange: {MAX_4GI}}}}}"
    ))
    .ok();

    team.wait_for_status("db", "WouldBreak");
    wait_until_eq("16Gi", || {
        team.quota("db").object["status"]["hard"]["limits.memory"].clone()
    });
    team.put("db", "db-1", &pod_with(LARGE));
}

#[test]
fn a_copy_of_the_quota_in_a_namespace_that_was_never_an_environment_stays() {
    let team = running("copied");
    team.plain_namespace("copy");
    let copy = |kind: &str| {
        let mut object = team
            .user
            .get(&team.at("db", &format!("/{kind}/allot")))
            .ok();
        let metadata = object["metadata"].take();
        let (labels, annotations) = (&metadata["labels"], &metadata["annotations"]);
        object["metadata"] = json!({
            "name": "allot", "namespace": team.namespace("copy"), "labels": labels,
            "annotations": annotations
        });
        team.user.create(object).ok()["metadata"]["uid"].take()
    };
    let copies = ["resourcequotas", "limitranges"].map(|kind| (kind, copy(kind)));

    // The controller takes changes in order, so it has seen the copies by the time that it has
    // removed the originals.
    team.edit("db", &json!({"labels": {"allot.dev/tenant": null}}))
        .ok();
    team.wait_for_allocated("0");
    for (kind, uid) in copies {
        wait_until_eq(404, || {
            team.user
                .get(&team.at("db", &format!("/{kind}/allot")))
                .code
        });
        assert_eq!(
            team.user
                .get(&team.at("copy", &format!("/{kind}/allot")))
                .ok()["metadata"]["uid"],
            uid
        );
    }
}
