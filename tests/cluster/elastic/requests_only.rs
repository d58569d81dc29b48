//! A tenant that budgets only the requests of a resource puts no limit of it on containers.

use serde_json::{Value, json};

use crate::{
    harness::wait_until_eq,
    team::{Team, pod_with},
};

const LARGE: &str = "{requests: {cpu: 1, memory: 2Gi}}";
const SMALL: &str = "{requests: {cpu: 100m, memory: 100Mi}}";

fn build_spec(budget: &str) -> String {
    format!("{{budget: {{{budget}}}, defaults: {{elastic: true}}, poolName: none}}")
}

/// Creates a pod with `resources`, and returns the limits that it was stored with.
fn create_and_get_limits(team: &Team<'_>, environment: &str, name: &str, resources: &str) -> Value {
    let mut pod = team.put(environment, name, &pod_with(resources));
    pod["spec"]["containers"][0]["resources"]["limits"].take()
}

#[test]
fn pods_start_with_no_limits_with_or_without_an_ask() {
    let team = Team::shared(
        "requests",
        &build_spec("requests.cpu: 20, requests.memory: 40Gi"),
    );
    for (environment, ask) in [("a", ""), ("b", "requests.cpu=0,requests.memory=0")] {
        team.ask(environment, ask).ok();
        for (name, resources) in [("small", SMALL), ("large", LARGE)] {
            assert_eq!(
                create_and_get_limits(&team, environment, name, resources),
                Value::Null
            );
        }
        wait_until_eq("1100m", || {
            team.quota(environment).ok()["status"]["used"]["requests.cpu"].take()
        });
    }
    team.try_put("a", "huge", &pod_with("{requests: {cpu: 18}}"))
        .refused(403, "exceeded quota");
}

#[test]
fn each_pair_is_decided_by_its_own_side_of_the_budget() {
    let team = Team::shared(
        "one-sided",
        &build_spec("requests.cpu: 20, limits.memory: 40Gi"),
    );
    team.ask("a", "").ok();
    assert_eq!(
        create_and_get_limits(&team, "a", "p", SMALL),
        json!({"memory": "1Gi"})
    );
}

#[test]
fn adopt_elastic_adds_no_limits_and_takes_none_from_a_quota() {
    let team = Team::shared(
        "requested",
        &build_spec("requests.cpu: 20, requests.memory: 40Gi"),
    );
    team.plain_namespace("bare");
    team.put("bare", "db", &pod_with(LARGE));
    team.plain_namespace("limited");
    team.put(
        "limited",
        "db",
        &pod_with("{limits: {cpu: 1, memory: 1Gi}}"),
    );
    team.put(
        "limited",
        "own",
        "apiVersion: v1, kind: ResourceQuota, spec: {hard: {limits.cpu: 8}}",
    );

    let namespaces = "requested-bare requested-limited";
    team.user
        .allot(&format!("adopt {namespaces} --tenant requested --elastic"))
        .ok();
    team.user
        .allot(&format!("wait namespace {namespaces} --timeout 2m"))
        .ok();
    for environment in ["bare", "limited"] {
        let annotations = team.metadata(environment)["annotations"].take();
        let asks = ["allot.dev/quota", "allot.dev/limit-range"].map(|key| annotations.get(key));
        assert_eq!(asks, [None, None]);
    }
    assert_eq!(
        create_and_get_limits(&team, "bare", "again", SMALL),
        Value::Null
    );
}
