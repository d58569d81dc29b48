//! Ways past a budget that are closed, and holds that end.

use std::{
    env,
    sync::atomic::{AtomicUsize, Ordering},
    thread,
    time::Duration,
};

use serde_json::{Value, json};

use crate::{
    harness::{Cluster, wait_until, wait_until_eq},
    team::{Team, claim_of, pod_with, race},
};

/// Trials in a plain run. `ALLOT_TRIALS=1000` runs more.
const TRIALS: usize = 16;

/// Tenants in which trials run side by side.
const LANES: usize = 4;

/// While no trial has raced, each lane adds up to this many, whose pods start with no delay.
const MAX_EXTRA_TRIALS: usize = 50;

#[test]
fn pods_that_start_while_their_quota_shrinks_are_not_given_to_a_sibling_too() {
    let trials = env::var("ALLOT_TRIALS").map_or(TRIALS, |trials| trials.parse().unwrap());
    let race_count = &AtomicUsize::new(0);
    thread::scope(|scope| {
        for lane in 0..LANES {
            scope.spawn(move || shrink_under_pods(lane, trials / LANES, race_count));
        }
    });
    let race_count = race_count.load(Ordering::Relaxed);
    println!("in {race_count} trials, pods started after the shrink was admitted");
    assert!(
        race_count > 0,
        "no pod started between the admission of a shrink and its enforcement"
    );
}

/// Adds to `race_count` the trials in which a pod starts before the lower quota is enforced.
fn shrink_under_pods(lane: usize, trials: usize, race_count: &AtomicUsize) {
    let team = Team::shared(
        &format!("recount-{lane}"),
        "{budget: {limits.cpu: 4, limits.memory: 8Gi}}",
    );
    let resize =
        |name, cpus: usize| team.ask(name, &format!("limits.cpu={cpus},limits.memory=1Gi"));
    let fill = |name, delay| {
        let start = |index| {
            thread::sleep(delay);
            team.user
                .create(team.pod(name, &format!("pod-{index}"), "1"))
        };
        race(4, start).iter().filter(|reply| reply.is_ok()).count()
    };
    let empty = |name| {
        team.user.delete(&team.at(name, "/pods")).ok();
        wait_until("no pod is charged", || {
            team.user.get(&team.at(name, "/pods")).ok()["items"] == json!([])
                && team.quota(name).object["status"]["used"]["pods"] == "0"
        });
    };
    let mut random = fastrand::Rng::with_seed(lane as u64);
    for trial in 0..trials + MAX_EXTRA_TRIALS {
        if trial >= trials && race_count.load(Ordering::Relaxed) > 0 {
            break;
        }
        let max_delay_ms = if trial < trials { 20 } else { 0 };
        resize("b", 0).ok();
        wait_until("a has the room", || resize("a", 4).try_ok());
        team.wait_for_quota("a", "4");

        resize("a", 0).ok();
        let in_a = fill("a", Duration::from_millis(random.u64(0..=max_delay_ms)));
        race_count.fetch_add(usize::from(in_a > 0), Ordering::Relaxed);
        // The sibling gets exactly what those pods leave, and that one line later.
        if in_a > 0 {
            resize("b", 4).refused(403, "too little left");
        }
        resize("b", 4 - in_a).ok();
        team.wait_for_quota("b", &(4 - in_a).to_string());
        let in_b = fill("b", Duration::ZERO);
        assert!(
            in_a + in_b <= 4,
            "trial {trial} runs {in_a} and {in_b} pods in a budget of 4"
        );
        empty("a");
        empty("b");
    }
}

#[test]
fn usage_above_a_claim_is_charged_and_is_no_room_to_grow_into() {
    let team = Team::named(Cluster::shared(), "leaked");
    // While its Tenant is missing, a new environment's volume claims are let through.
    team.ask("dev", "requests.storage=5Gi")
        .warns("does not exist");
    team.put("dev", "data", &claim_of("30Gi"));
    team.apply("{budget: {requests.storage: 10Gi}}").ok();

    let condition = team.wait_for_condition("Overdrawn", "True");
    assert!(
        condition["message"]
            .as_str()
            .unwrap()
            .ends_with("requests.storage=20Gi"),
        "{condition}"
    );
    wait_until("growth is refused", || {
        team.ask("dev", "requests.storage=30Gi")
            .try_refused(403, "too little left")
    });
}

#[test]
fn a_budget_for_ephemeral_storage_binds_every_pod() {
    let team = Team::shared(
        "scratch",
        "{budget: {limits.cpu: 20, limits.memory: 40Gi, limits.ephemeral-storage: 10Gi}}",
    );
    let ask = "limits.cpu=4,limits.memory=8Gi,limits.ephemeral-storage=1Gi";
    team.ask("dev", ask).ok();
    let pod = team.put("dev", "defaulted", &pod_with("{}"));
    assert_eq!(
        pod["spec"]["containers"][0]["resources"]["limits"]["ephemeral-storage"],
        "1Gi"
    );
    team.try_put("dev", "second", &pod_with("{}"))
        .refused(403, "exceeded quota");
    team.try_put("dev", "zero", &pod_with("{limits: {ephemeral-storage: 0}}"))
        .refused(403, "limit of 0 means no limit");

    let with_limits = |name: &str, limit_range: &str| {
        let mut namespace = team.environment(name, ask);
        namespace["metadata"]["annotations"]["allot.dev/limit-range"] = limit_range.into();
        team.user.apply(namespace).ok();
        team.wait_for_quota(name, "4");
    };
    with_limits(
        "small",
        "[{type: Container, max: {ephemeral-storage: 100Mi}}]",
    );
    let pod = team.put("small", "defaulted", &pod_with("{}"));
    assert_eq!(
        pod["spec"]["containers"][0]["resources"]["limits"]["ephemeral-storage"],
        "100Mi"
    );

    with_limits("bare", "none");
    team.put(
        "bare",
        "stated",
        &pod_with("{limits: {cpu: 1, memory: 1Gi, ephemeral-storage: 1Mi}}"),
    );
    team.try_put(
        "bare",
        "unstated",
        &pod_with("{limits: {cpu: 1, memory: 1Gi}}"),
    )
    .refused(403, "limits.ephemeral-storage");
}

#[test]
fn a_tenant_that_budgets_only_limits_claims_as_many_requests_in_its_pool() {
    let cluster = Cluster::shared();
    let capacity = "{limits.cpu: 100, requests.cpu: 10}";
    let spec =
        format!("{{nodeSelector: {{matchLabels: {{pool: requested}}}}, capacity: {capacity}}}");
    cluster
        .admin()
        .create(format!(
            "{{apiVersion: allot.dev/v1, kind: CapacityPool, metadata: {{name: requested}}, \
             spec: {spec}}}"
        ))
        .ok();

    let both = Team::create(
        cluster,
        "requested-a",
        "{poolName: requested, budget: {limits.cpu: 40, requests.cpu: 4}}",
    );
    both.ask("dev", "limits.cpu=40,requests.cpu=0").ok();
    both.wait_for_quota("dev", "40");
    let limits = Team::named(cluster, "requested-b");
    limits
        .apply("{poolName: requested, budget: {limits.cpu: 7}}")
        .refused(403, "requests.cpu needs 7 more, 6 left of 10");
    limits
        .apply("{poolName: requested, budget: {limits.cpu: 6}}")
        .ok();
}

/// An environment that is being deleted, has lost its quota, and has a bound claim of 10Gi that a
/// finalizer keeps.
fn terminating(name: &str) -> Team<'static> {
    let team = Team::shared(name, "{budget: {limits.cpu: 10, requests.storage: 20Gi}}");
    let class =
        format!("{{name: {name}}}, provisioner: example.com/none, allowVolumeExpansion: true");
    team.user
        .create(format!(
            "{{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {class}}}"
        ))
        .ok();
    team.ask("dev", "limits.cpu=2,requests.storage=10Gi").ok();
    team.wait_for_quota("dev", "2");
    let claim = claim_of("10Gi").replace(
        "accessModes",
        &format!("storageClassName: {name}, accessModes"),
    );
    team.put(
        "dev",
        "data",
        &format!("{claim}, metadata: {{finalizers: [example.com/keep]}}"),
    );
    team.user.delete(&team.at("dev", "")).ok();
    wait_until_eq(404, || team.quota("dev").code);
    team
}

#[test]
fn nothing_grows_in_a_namespace_that_is_being_deleted_and_its_claim_outlives_the_tenant() {
    let team = terminating("leaving");
    let path = team.at("dev", "/persistentvolumeclaims/data");
    wait_until("growth is refused", || {
        team.user
            .patch(&format!("{path}/status"), "{status: {phase: Bound}}")
            .ok();
        team.user
            .patch(&path, "{spec: {resources: {requests: {storage: 500Gi}}}}")
            .try_refused(403, "nothing in it may grow")
    });

    team.user.delete(&team.path()).ok();
    team.apply("{budget: {limits.cpu: 10, requests.storage: 20Gi}}")
        .ok();
    team.ask("other", "requests.storage=11Gi")
        .refused(403, "10Gi left of 20Gi");
    team.user
        .patch(&path, "{metadata: {finalizers: null}}")
        .ok();
    team.wait_for_allocated("0");
}

#[test]
fn a_namespace_that_is_being_deleted_cannot_move_to_shed_its_claim() {
    let team = terminating("shedding");
    let next = Team::shared("shedding-next", "{budget: {limits.cpu: 10}}");
    let moved = json!({"labels": {"allot.dev/tenant": next.name}, "annotations": {"allot.dev/quota": "limits.cpu=0"}});
    team.edit("dev", &moved).refused(
        403,
        "is being deleted, and stays with its tenant until it is gone",
    );
    assert_eq!(team.status()["allocated"]["requests.storage"], "10Gi");
}

#[test]
fn a_create_of_a_name_that_is_still_terminating_holds_nothing() {
    let team = terminating("taken");
    team.user
        .create(team.environment("dev", "limits.cpu=9,requests.storage=10Gi"))
        .refused(409, "being deleted");
    team.user
        .create(team.environment("other", "limits.cpu=8"))
        .ok();
}

#[test]
fn a_request_that_fails_again_and_again_does_not_starve_a_sibling() {
    let team = Team::shared("retried", "{budget: {limits.cpu: 4}}");
    // Admission passes it, and then the API server finds the name taken.
    team.plain_namespace("taken");
    let fail = || team.user.create(team.environment("taken", "limits.cpu=4"));
    fail().refused(409, "already exists");
    let holds = team.status()["holds"].take();
    assert_eq!(
        (&holds[0]["name"], &holds[0]["amounts"]["limits.cpu"]),
        (&json!("retried-taken"), &json!("4"))
    );

    let sibling = || team.user.create(team.environment("dev", "limits.cpu=4"));
    sibling().refused(429, "held for retried-taken");
    wait_until("the sibling has the room", || {
        fail().refused(409, "already exists");
        sibling().try_ok()
    });
    team.wait_for_quota("dev", "4");
}

#[test]
fn a_namespace_that_was_labelled_while_allotment_was_away_is_held_to_what_it_runs() {
    let cluster = Cluster::private(1);
    let team = Team::create(
        &cluster,
        "away",
        "{budget: {limits.cpu: 4, limits.memory: 8Gi}}",
    );
    cluster.kill_replica();
    cluster
        .admin()
        .helm("uninstall allot --namespace allot-system")
        .ok();
    for name in ["busy", "empty"] {
        wait_until("the webhooks are gone", || {
            team.user
                .create(team.environment(name, "limits.cpu=50,limits.memory=1Gi"))
                .try_ok()
        });
    }
    for name in ["one", "two"] {
        team.run_pod("busy", name, "3");
    }
    cluster.install("");
    cluster.start_replicas(1);

    let entry = team.wait_for_unready("busy", "BudgetShort");
    assert!(
        entry["message"]
            .as_str()
            .unwrap()
            .contains("held to what it used"),
        "{entry}"
    );
    let enforced = |name| team.quota(name).object["status"]["hard"]["limits.cpu"].clone();
    wait_until_eq(json!(["9", "0"]), || {
        Value::from_iter(["busy", "empty"].map(enforced))
    });
    team.run_pod("busy", "three", "3");
    team.user
        .create(team.pod("busy", "four", "3"))
        .refused(403, "exceeded quota");

    team.apply("{budget: {limits.cpu: 100, limits.memory: 8Gi}}")
        .ok();
    team.wait_for_quota("busy", "50");
}
