//! A rolling upgrade from the previous release, and the fixture of what that stores.
//! `tests/upgrade` runs both.

use std::{env, fs, path::PathBuf, thread};

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::{
    harness::{Cluster, User, repository, wait_until},
    team::Team,
};

const BUDGET: u32 = 12;

fn get_previous_release() -> PathBuf {
    env::var_os("ALLOT_PREVIOUS_RELEASE")
        .expect("tests/upgrade builds the previous release")
        .into()
}

/// The sum of the CPUs that a tenant's quotas allow, at one moment.
fn enforced(admin: &User, tenant: &str) -> u32 {
    let quotas = admin
        .get(&format!(
            "resourcequotas?labelSelector=allot.dev/tenant%3D{tenant}"
        ))
        .ok();
    let cpus = |part: &Value| {
        part["hard"]["limits.cpu"]
            .as_str()
            .map_or(0, |cpus| cpus.parse().unwrap())
    };
    quotas["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|quota| u32::max(cpus(&quota["spec"]), cpus(&quota["status"])))
        .sum()
}

#[test]
#[ignore = "it needs a build of the previous release: run tests/upgrade"]
fn an_upgrade_under_load_overdraws_nothing_and_changes_no_quota() {
    let cluster = Cluster::builder().release(get_previous_release()).start(2);
    let admin = cluster.admin();
    let still = Team::create(
        &cluster,
        "still",
        "{budget: {limits.cpu: 9, limits.memory: 9Gi}}",
    );
    let busy = Team::create(
        &cluster,
        "busy",
        &format!("{{budget: {{limits.cpu: {BUDGET}}}}}"),
    );
    for name in ["a", "b", "c", "d"] {
        still.settle_at(name, "2");
        busy.settle_at(name, "3");
    }
    let specs = || {
        admin
            .kubectl(
                "get quota,limitrange -A -l allot.dev/tenant=still -o jsonpath={.items[*].spec}",
            )
            .ok()
    };
    let before = specs();
    let (answers, done) = (
        parking_lot::Mutex::new(Vec::new()),
        CancellationToken::new(),
    );
    let some_more_are_admitted = || {
        let admitted = || answers.lock().iter().filter(|code| **code == 200).count();
        let target = admitted() + 12;
        wait_until("more asks are admitted", || admitted() >= target);
    };

    thread::scope(|scope| {
        let _stop_even_on_panic = done.drop_guard_ref();
        for (seed, name) in (0..).zip(["a", "b", "c", "d"]) {
            let (busy, answers, done) = (&busy, &answers, &done);
            scope.spawn(move || {
                let mut random = fastrand::Rng::with_seed(seed);
                while !done.is_cancelled() {
                    let ask = format!("limits.cpu={},limits.memory=0", random.u32(1..6));
                    let code = admin.apply(busy.environment(name, &ask)).code;
                    answers.lock().push(code);
                    assert!(enforced(admin, "busy") <= BUDGET, "the tenant is overdrawn");
                }
            });
        }
        some_more_are_admitted();
        cluster.install_current_release();
        for _ in 0..2 {
            some_more_are_admitted();
            cluster.start_replicas(1);
            some_more_are_admitted();
            assert_eq!(specs(), before);
            cluster.stop_replica();
        }
        some_more_are_admitted();
    });
    assert_eq!(specs(), before);
    still.wait_for_allocated("8");
    wait_until("the claims are the quotas", || {
        let quotas = enforced(admin, "busy").to_string();
        busy.status()["allocated"]["limits.cpu"] == quotas
    });
    let answers = answers.into_inner();
    let count = |code| answers.iter().filter(|answer| **answer == code).count();
    println!(
        "{} asks: {} admitted, {} refused, {} told to try again",
        answers.len(),
        count(200),
        count(403),
        count(429)
    );
    assert_eq!(count(500), 0, "reviews failed during the upgrade");
}

/// Creates two pools, a tree, borrowed extra, loans, a suspension, a waiting grant and a hold.
fn populate_cluster(cluster: &Cluster) {
    let admin = cluster.admin();
    for (name, capacity) in [
        (
            "fixed",
            json!({"limits.cpu": 40, "requests.cpu": 40, "limits.memory": "99Gi", "requests.memory": "99Gi"}),
        ),
        (
            "gpu",
            json!({"limits.nvidia.com/gpu": 4, "requests.nvidia.com/gpu": 4}),
        ),
    ] {
        let spec = json!({"capacity": capacity, "nodeSelector": {"matchLabels": {"pool": name}}});
        let pool = json!({"apiVersion": "allot.dev/v1", "kind": "CapacityPool", "metadata": {"name": name}, "spec": spec});
        admin.create(pool).ok();
    }
    let [retail, shop, ci, paused] = [
        ("retail", "poolName: fixed, pools: [{name: gpu, keys: [nvidia.com/gpu]}], \
                    budget: {limits.cpu: 20, limits.memory: 40Gi, nvidia.com/gpu: 2}"),
        ("shop", "parentName: retail, shortagePolicy: Wait, budget: {limits.cpu: 10, limits.memory: 20Gi}"),
        ("ci", "poolName: fixed, budget: {limits.cpu: 2, limits.memory: 8Gi}, max: {limits.cpu: 3}, \
                defaults: {elastic: true}"),
        ("paused", "poolName: fixed, budget: {limits.cpu: 4, limits.memory: 4Gi}"),
    ]
    .map(|(name, spec)| {
        let team = Team::create(cluster, name, &format!("{{{spec}}}"));
        team.wait_for_condition("Ready", "True");
        team
    });
    shop.grant("web", "4");
    shop.grant("db", "3");
    shop.ask("late", "limits.cpu=8").ok();
    shop.wait_for_unready("late", "BudgetShort");

    ci.open(&["build"]);
    ci.run_pod("build", "compile", "3");
    ci.wait_for_figure("borrowed", &json!("1"));

    paused.grant("app", "2");
    paused.run_pod("app", "server", "1");
    admin.allot("suspend paused").ok();

    let end = "2099-01-01T00:00:00Z";
    shop.loan("sale", "web", 2)
        .from(&retail)
        .with("end", end)
        .start();
    let pool = json!({"kind": "CapacityPool", "name": "fixed"});
    shop.loan("reindex", "db", 1)
        .with("lender", pool)
        .with("end", end)
        .start();
    shop.run_pod("web", "server", "5");
    shop.wait_for_figure("used", &json!("5"));
    shop.wait_for_figure("received", &json!("3"));

    // A create whose name is taken is admitted and never stored, and so leaves a hold.
    shop.plain_namespace("taken");
    admin
        .create(shop.environment("taken", "limits.cpu=500m"))
        .refused(409, "already exists");
}

#[test]
#[ignore = "it writes tests/format-2.json from a build of the previous release: run tests/upgrade \
         fixture"]
fn fixture() {
    let cluster = Cluster::builder().release(get_previous_release()).start(1);
    populate_cluster(&cluster);
    cluster.kill_replica();

    // In an order in which they can be created again: a pod precedes the quota that would refuse it.
    let mut lines = Vec::new();
    for query in [
        "namespaces -l allot.dev/tenant",
        "capacitypools,tenants,loans",
        "pods,quota,limitrange -A",
    ] {
        let list = cluster
            .admin()
            .kubectl(&format!("get {query} -o json"))
            .ok();
        let mut list: Value = serde_json::from_str(&list).unwrap();
        for object in list["items"].as_array_mut().unwrap() {
            object["metadata"]
                .as_object_mut()
                .unwrap()
                .remove("resourceVersion");
            lines.push(object.to_string());
        }
    }
    fs::write(
        repository("tests/format-2.json"),
        format!("[\n{}\n]\n", lines.join(",\n")),
    )
    .unwrap();
}
