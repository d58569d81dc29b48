//! `allot why` names each rule, and its one command starts all the pods.

use serde_json::{Value, json};

use super::{cpus, run, team};
use crate::{
    harness::{Cluster, User, wait_until, wait_until_eq},
    team::Team,
    tree::root,
};

/// One who has only this role, in the environment `a`.
pub fn member(team: &Team<'_>, role: &str) -> User {
    let name = format!("{}-{role}", team.name);
    let namespace = team.namespace("a");
    team.user
        .kubectl(&format!(
            "create rolebinding {role} --clusterrole {role} --user {name} -n {namespace}"
        ))
        .ok();
    let user = Cluster::shared().user(&name);
    wait_until("the role applies", || {
        user.get(&team.at("a", "/pods")).try_ok()
    });
    user
}

#[test]
fn one_command_starts_three_workloads_that_three_rules_stop() {
    let limits = "defaults: {limitRange: [{type: Container, max: {cpu: 2}}]}";
    let team = team("three", &root(20, limits), "1");
    team.deploy("Deployment", "web", 4, "400m").ok();
    team.deploy("StatefulSet", "db", 1, "3").ok();
    let above_default = json!({"requests": {"cpu": "1"}, "limits": {"memory": "16Mi"}});
    team.user
        .apply(team.workload("Job", "import", 2, above_default))
        .ok();
    team.reach_pods(2);
    team.wait_for_blocked(&["Deployment/web", "Job/import", "StatefulSet/db"]);

    let command = "allot unblock three-a limits.cpu=6600m requests.cpu=6600m Container.default.cpu=1 Container.max.cpu=3";
    let text = team.user.allot("why -n three-a").ok();
    for words in [
        "Deployment/web lacks 2 pods\n  quota: limits.cpu needs 800m more, 200m left of 1\n    from the ask\n",
        "Job/import lacks 2 pods\n  LimitRange: container \"app\" has a cpu request of 1, above its cpu limit of 500m",
        "to at least 1\n    from built-in\n",
        "above the LimitRange's Container max cpu=2: lower resources.limits.cpu\n    from the tenant's defaults\n",
        "Short: environment \"three-a\"\n",
    ] {
        assert!(text.contains(words), "{words:?} is not in:\n{text}");
    }
    assert!(
        text.ends_with(&format!("To make room for them all, run:\n  {command}\n")),
        "{text}"
    );

    let viewer = member(&team, "view");
    let answer = team.as_user(&viewer).why();
    assert_eq!(answer["command"], command);
    assert_eq!(
        answer["who"],
        "someone who may edit the namespace and use tenant \"three\""
    );
    assert_eq!(answer["workloads"][0]["rules"][0]["layer"], "the ask");
    assert_eq!(
        answer["workloads"][2]["rules"][0]["layer"],
        "the tenant's defaults, or the built-in ones"
    );

    run(team.user, command);
    team.reach_pods(7);
    team.wait_until_clear();
    assert_eq!(
        viewer.allot("why -n three-a").ok(),
        "No quota or LimitRange is refusing pods in three-a.\n"
    );
}

#[test]
fn a_rollout_that_has_no_room_to_surge_gets_it() {
    let team = team("surging", &root(20, ""), "2");
    team.deploy("Deployment", "web", 2, "1").ok();
    team.reach_pods(2);
    team.deploy("Deployment", "web", 2, "1500m").ok();
    let answer = team.why_after(1);
    assert_eq!(
        answer["command"],
        "allot unblock surging-a limits.cpu=4 requests.cpu=4"
    );
    run(team.user, answer["command"].as_str().unwrap());
    team.reach_pods(3);
    // The new pod is not ready, and no quota is to blame for that.
    wait_until_eq(json!([]), || team.why()["workloads"].take());
}

#[test]
fn volume_claims_count_and_a_quota_of_the_namespaces_own_is_raised_too() {
    let spec =
        "{budget: {limits.cpu: 9, limits.memory: 9Gi, requests.storage: 9Gi}, poolName: none}";
    let team = team("claiming", spec, "4");
    team.put(
        "a",
        "mine",
        "apiVersion: v1, kind: ResourceQuota, spec: {hard: {cpu: 1}}",
    );
    team.put(
        "a",
        "short-lived",
        "apiVersion: v1, kind: ResourceQuota, spec: {hard: {pods: 0}, scopes: [Terminating]}",
    );
    wait_until("the quotas are in force", || {
        let quotas = team.user.get(&team.at("a", "/resourcequotas")).ok()["items"].take();
        quotas
            .as_array()
            .unwrap()
            .iter()
            .all(|it| it["status"]["used"].is_object())
    });
    let mut db = team.workload("StatefulSet", "db", 2, cpus("1"));
    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1536Mi"}}});
    db["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": claim}]);
    team.user.apply(db).ok();
    let mut job = team.workload("Job", "once", 1, cpus("0.1"));
    job["spec"]["template"]["spec"]["activeDeadlineSeconds"] = 600.into();
    team.user.apply(job).ok();

    let answer = team.why_after(2);
    let patch = |name, hard| {
        format!(
            "kubectl patch quota {name} --namespace claiming-a --type merge --patch '{{\"spec\":{{\"hard\":{hard}}}}}'"
        )
    };
    let parts = [
        patch("mine", r#"{"cpu":"2100m"}"#),
        patch("short-lived", r#"{"pods":"1"}"#),
    ];
    assert_eq!(
        answer["command"],
        parts.join(" && ") + " && allot unblock claiming-a requests.storage=3Gi"
    );
    let developer = member(&team, "edit");
    assert_ne!(team.as_user(&developer).why()["who"], Value::Null);
    run(team.user, answer["command"].as_str().unwrap());
    team.reach_pods(3);
}

#[test]
fn a_workload_that_no_quota_would_help_is_left_to_its_owner() {
    let team = team("unhelped", &root(20, ""), "4");
    team.put(
        "a",
        "mine",
        "apiVersion: v1, kind: LimitRange, spec: {limits: [{type: Pod, max: {cpu: 1}}]}",
    );
    team.user
        .apply(team.workload("Deployment", "large", 1, cpus("2")))
        .ok();
    team.user
        .apply(team.workload("Deployment", "endless", 1, cpus("0")))
        .ok();
    team.wait_for_blocked(&["Deployment/endless", "Deployment/large"]);
    let answer = team.why();
    assert_eq!(answer["command"], Value::Null);
    assert_eq!(
        answer["workloads"][1]["rules"][0]["layer"],
        "the namespace's own LimitRange \"mine\""
    );
    let text = team.user.allot("why -n unhelped-a").ok();
    let last = "Who has to act: the owner of Deployment/endless, Deployment/large, since no more quota would help\n";
    assert!(
        text.contains("cpu limit of 0, which means no limit") && text.ends_with(last),
        "{text}"
    );
}

#[test]
fn a_wrong_name_or_amount_is_refused_and_no_quota_is_lowered() {
    let team = team("misnamed", &root(20, ""), "4");
    let admin = team.user;
    admin
        .allot("why -n misnamed-b")
        .fails("namespace \"misnamed-b\" does not exist; did you mean \"misnamed-a\"?");
    admin.allot("why").fails("default belongs to no tenant");
    admin
        .allot("unblock misnamed-a limits.cpu+=1")
        .fails("write limits.cpu=AMOUNT");
    admin
        .allot("unblock misnamed-a limits.cpu=21")
        .fails("limits.cpu needs 17 more, 16 left of 20");
    let lower = admin.allot("unblock misnamed-a limits.cpu=1 Container.max.cpu=1");
    assert_eq!(
        (lower.code, &*lower.stdout, &*lower.stderr),
        (0, "", "No workload in misnamed-a is waiting for room.\n")
    );
    assert_eq!(team.hard("a")["limits.cpu"], "4");
}
