//! Each of Kubernetes' controllers is refused in its own way, and pauses for its own time.

use serde_json::{Value, json};

use super::{cpus, run, team};
use crate::{harness::Cluster, team::Team, tree::root};

impl Team<'_> {
    fn allot_command(&self) -> String {
        self.why()["command"].as_str().unwrap().to_owned()
    }
}

#[test]
fn a_controller_that_has_paused_for_long_starts_its_pods_at_once() {
    let team = team("paused", &root(10, ""), "1");
    team.deploy("ReplicaSet", "web", 1, "2").ok();
    team.wait_for_long_backoff();
    let output = team
        .user
        .allot("unblock paused-a limits.cpu=2 --timeout 25s")
        .ok();
    assert_eq!(
        output,
        "namespace/paused-a updated\nReplicaSet/web has started its pods\n"
    );
    assert_eq!(team.pods("a"), 1);
}

#[test]
fn a_stateful_set_that_waits_for_a_pod_to_be_ready_is_not_blocked() {
    let team = team("ordered", &root(10, ""), "1");
    let mut db = team.workload("StatefulSet", "db", 3, cpus("2"));
    db["spec"]["podManagementPolicy"] = "OrderedReady".into();
    team.user.apply(db).ok();
    team.wait_for_blocked(&["StatefulSet/db"]);
    let command = team.allot_command();
    assert_eq!(
        command,
        "allot unblock ordered-a limits.cpu=6 requests.cpu=6"
    );
    run(team.user, &command);
    team.wait_until_clear();
    assert_eq!(
        (team.pods("a"), team.why()["command"].take()),
        (1, Value::Null)
    );
}

#[test]
fn a_refused_job_or_replica_set_blocks_the_cron_job_or_the_deployment_that_makes_it() {
    let team = Team::shared("counted-out", &root(10, ""));
    team.ask(
        "a",
        "limits.cpu=4,limits.memory=1Gi,count/jobs.batch=0,count/replicasets.apps=0",
    )
    .ok();
    team.wait_for_quota("a", "4");
    team.deploy("Deployment", "web", 1, "1").ok();
    let job = team.workload("Job", "often", 1, cpus("1"));
    let mut cron = job.clone();
    cron["kind"] = "CronJob".into();
    cron["spec"] = json!({"schedule": "* * * * *", "concurrencyPolicy": "Forbid", "jobTemplate": {"spec": job["spec"]}});
    team.user.apply(cron).ok();
    team.wait_for_blocked(&["CronJob/often", "Deployment/web"]);

    let command = team.allot_command();
    assert_eq!(
        command,
        "allot unblock counted-out-a count/jobs.batch=1 count/replicasets.apps=1"
    );
    run(team.user, &command);
    team.reach_pods(2);
    team.wait_until_clear();
}

#[test]
fn a_daemon_set_gets_room_for_every_node() {
    let cluster = Cluster::private(1);
    let team = Team::create(&cluster, "agents", &root(10, ""));
    team.grant("a", "1");
    for name in ["one", "two", "three"] {
        team.user
            .create(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}}))
            .ok();
    }
    let mut agent = team.workload("DaemonSet", "agent", 0, cpus("1"));
    agent["spec"].as_object_mut().unwrap().remove("replicas");
    agent["spec"]["template"]["spec"]["tolerations"] = json!([{"operator": "Exists"}]);
    team.user.apply(agent).ok();
    team.reach_pods(1);
    team.wait_for_blocked(&["DaemonSet/agent"]);

    let command = team.allot_command();
    assert_eq!(
        command,
        "allot unblock agents-a limits.cpu=3 requests.cpu=3"
    );
    run(team.user, &command);
    team.reach_pods(3);
    team.wait_until_clear();
}

#[test]
fn unblock_fails_if_something_else_refuses_the_pods_next() {
    let team = team("next-rule", &root(10, ""), "4");
    let restricted = json!({"labels": {"pod-security.kubernetes.io/enforce": "restricted"}});
    team.edit("a", &restricted).ok();
    // Kubernetes applies LimitRanges first.
    let mut web = team.workload("Deployment", "web", 1, cpus("1"));
    web["spec"]["template"]["spec"]["containers"][0]["resources"] =
        json!({"requests": {"cpu": "1"}});
    team.user.apply(web).ok();
    team.why_after(1);
    let output = team
        .user
        .allot("unblock next-rule-a Container.default.cpu=1 --timeout 20s");
    assert!(
        output.stderr.contains("violates PodSecurity") && !output.stdout.contains("started"),
        "{output:?}"
    );
    output.fails("pods are still lacking in Deployment/web");
}
