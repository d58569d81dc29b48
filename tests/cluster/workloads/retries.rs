//! A 403 for a temporary shortage contains the words on which job runners retry.

use serde_json::json;

use super::{Environment, cpus};
use crate::{
    harness::{Cluster, wait_until},
    team::Team,
};

/// The longest string that a known runner matches.
const RETRYABLE: &str = "is forbidden: exceeded quota: ";

#[track_caller]
fn assert_pod_is_retryable(team: &Team<'_>, cause: &str) {
    let message = wait_until("the gate refuses the pod", || {
        team.user
            .create(team.pod("a", "job", "1"))
            .try_refused(403, cause)
    });
    assert!(message.contains(RETRYABLE), "{message}");
}

#[test]
fn a_pod_is_retryable_while_its_environment_waits_and_then_starts() {
    let spec = |cpu_count: u32| {
        format!(
            "{{parentName: retry-parent, shortagePolicy: Wait, \
             budget: {{limits.cpu: {cpu_count}, limits.memory: 4Gi}}}}"
        )
    };
    let parent_spec = "{shortagePolicy: Wait, budget: {limits.cpu: 4, limits.memory: 4Gi}}";
    Team::shared("retry-parent", parent_spec);
    let team = Team::named(Cluster::shared(), "retry");
    team.ask("a", "limits.cpu=2,limits.memory=2Gi").ok();
    assert_pod_is_retryable(&team, "does not exist");
    team.apply(&spec(100)).ok();
    assert_pod_is_retryable(&team, "cannot fund its budget");
    team.apply(&spec(1)).ok();
    assert_pod_is_retryable(&team, "too little left of limits.cpu");
    team.apply(&spec(2)).ok();
    team.run_pod("a", "job", "1");
}

#[test]
fn a_job_is_retryable_only_if_a_shortage_is_its_only_fault() {
    let environment = Environment::refusing("retry-job", "limits.cpu=1");
    let create_job = |resources| {
        let job = environment.workload("Job", &resources, json!({"parallelism": 2}));
        environment.admin.create(job)
    };
    create_job(cpus("1")).refused(403, &format!("{RETRYABLE}Job \"web\" does not fit"));
    let message = create_job(json!({"requests": {"cpu": "3"}})).refused(422, "Job \"web\"");
    assert!(!message.contains("exceeded quota"), "{message}");
}
