//! CapacityPools: capacity that follows the nodes, and tenants that draw on it.

use serde_json::{Value, json};

use crate::{
    harness::{Cluster, Reply, User, wait_until, wait_until_eq},
    team::{Team, decided, file, race, wait_for_condition},
};

fn pool(name: &str, spec: &str) -> String {
    format!(
        "{{apiVersion: allot.dev/v1, kind: CapacityPool, metadata: {{name: {name}}}, spec: {spec}}}"
    )
}

/// A pool with no nodes and this many CPUs.
fn fixed(name: &str, cpus: u32, more: &str) -> String {
    let spec = format!(
        "{{nodeSelector: {{matchLabels: {{pool: {name}}}}}, shortagePolicy: Refuse, capacity: \
         {{limits.cpu: {cpus}, requests.cpu: 99}}, {more}}}"
    );
    pool(name, &spec)
}

fn budget(pool: &str, cpus: u32) -> String {
    format!("{{poolName: {pool}, budget: {{limits.cpu: {cpus}}}}}")
}

fn status(admin: &User, pool: &str) -> Value {
    admin
        .get(&format!("capacitypools/{pool}"))
        .try_ok()
        .unwrap_or_default()["status"]
        .take()
}

fn node(name: &str, labels: &Value, spec: &Value, allocatable: &Value) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels},
        "spec": spec,
        "status": {
            "allocatable": allocatable, "conditions": [{"type": "Ready", "status": "False"}]
        },
    })
}

#[test]
fn capacity_follows_the_nodes_and_a_pool_that_shrinks_takes_nothing_away() {
    let cluster = Cluster::private(1);
    let admin = cluster.admin();
    let (plain, gpu) = (
        json!({"cpu": "8", "memory": "32Gi"}),
        json!({"cpu": "16", "memory": "64Gi", "nvidia.com/gpu": "4"}),
    );
    let master = json!({
        "taints": [{"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}]
    });
    let spec = "{nodeSelector: {matchExpressions: [{key: gpu, operator: Exists}]}, overcommit: \
             {limits.cpu: 1.5}, reserved: {limits.cpu: 8}, shortagePolicy: Refuse}";
    let ml = Team::named(&cluster, "ml");
    let wish = |cpus, gpus| {
        format!(
            "{{poolName: gpu, budget: {{limits.cpu: {cpus}, requests.cpu: 32, \
             requests.nvidia.com/gpu: {gpus}}}}}"
        )
    };
    let lines = file(&[
        &node(
            "master",
            &json!({"node-role.kubernetes.io/control-plane": ""}),
            &master,
            &plain,
        ),
        &node("plain", &json!({}), &json!({}), &plain),
        &pool("gpu", spec),
        &node("gpu-1", &json!({"gpu": "a"}), &json!({}), &gpu),
        &node(
            "gpu-2",
            &json!({"gpu": "b"}),
            &json!({"unschedulable": true}),
            &gpu,
        ),
        &ml.manifest(&wish(40, 8)),
    ]);
    admin.kubectl_with("create -f -", &lines).ok();
    ml.settle_at("a", "10");

    let figures = |pool| {
        let status = status(admin, pool);
        json!([
            status["capacity"]["limits.cpu"],
            status["capacity"]["requests.cpu"],
            status["left"]["limits.cpu"],
            status["nodes"]
        ])
    };
    wait_until_eq(
        json!(["40", "32", "0", {"counted": 2, "cordoned": 1, "notReady": 2}]),
        || figures("gpu"),
    );
    wait_until_eq(
        json!(["8", "8", "8", {"counted": 1, "cordoned": 0, "notReady": 1}]),
        || figures("default"),
    );
    assert!(
        admin
            .kubectl("get capacitypool gpu --no-headers")
            .ok()
            .split_whitespace()
            .take(4)
            .eq(["gpu", "40", "40", "0"])
    );
    ml.apply(&wish(40, 9)).refused(
        403,
        "pool \"gpu\" has too little left: requests.nvidia.com/gpu needs 1 more, 0 left of 8",
    );
    ml.apply("{poolName: gpu, budget: {limits.cpu: 40, requests.example.com/fpga: 1}}")
        .refused(403, "requests.example.com/fpga");

    admin.delete("nodes/gpu-2").ok();
    wait_for_condition(admin, "capacitypools/gpu", "Overdrawn", "True");
    ml.apply(&wish(41, 8)).refused(
        403,
        "limits.cpu needs 1 more, 0 left of 16, overdrawn by 24",
    );
    ml.ask("b", "limits.cpu=30,requests.cpu=22").ok();
    ml.wait_for_quota("b", "30");
    ml.apply(&wish(40, 4)).ok();
    ml.wait_for_condition("Ready", "True");
}

#[test]
fn racing_tenants_get_exactly_what_the_pool_has() {
    let cluster = Cluster::private(3);
    cluster.admin().create(fixed("shared", 24, "")).ok();
    let teams: Vec<_> = (0..12)
        .map(|index| Team::named(&cluster, &format!("t{index}")))
        .collect();
    let replies = race(12, |index| teams[index].apply(&budget("shared", 4)));
    assert_eq!(replies.iter().filter(|reply| reply.is_ok()).count(), 6);
    for (team, reply) in teams.iter().zip(replies) {
        if reply.is_ok() {
            team.wait_for_condition("Ready", "True");
        } else {
            reply.refused(
                403,
                "pool \"shared\" has too little left: limits.cpu needs 4 more, 0 left of 24 \
                 (largest holders: ",
            );
        }
    }
    assert_eq!(
        status(cluster.admin(), "shared")["allocated"]["limits.cpu"],
        "24"
    );
}

#[test]
fn a_tenant_grows_shrinks_moves_and_goes_within_its_pools() {
    let admin = Cluster::shared().admin();
    admin.create(fixed("east", 10, "")).ok();
    admin.create(fixed("west", 6, "")).ok();
    let (team, other) = (
        Team::shared("roaming", &budget("east", 8)),
        Team::named(Cluster::shared(), "settler"),
    );
    other.apply(&budget("east", 3)).refused(
        403,
        "needs 3 more, 2 left of 10 (largest holders: roaming 8). At most limits.cpu=2 would fit.",
    );
    team.apply(&budget("west", 8))
        .refused(403, "pool \"west\" has too little left");
    admin
        .delete("capacitypools/east")
        .refused(403, "pool \"east\" still has tenants (roaming)");

    admin
        .kubectl_with(
            "apply --server-side --force-conflicts -f -",
            &file(&[
                &team.manifest(&budget("west", 6)),
                &other.manifest(&budget("east", 10)),
            ]),
        )
        .ok();
    wait_until_eq("0", || status(admin, "west")["left"]["limits.cpu"].take());
    admin.delete(&other.path()).ok();
    wait_until_eq("10", || status(admin, "east")["left"]["limits.cpu"].take());
    admin.delete("capacitypools/east").ok();
}

#[test]
fn a_pool_that_appears_counts_its_tenants_and_an_allocation_past_the_budget() {
    let team = Team::named(Cluster::shared(), "pioneer");
    team.apply("{poolName: later, budget: {limits.cpu: 8}, shortagePolicy: Warn}")
        .warns("pool \"later\" does not exist");
    team.settle_at("a", "9");
    team.user.create(fixed("later", 6, "")).ok();
    wait_until_eq("-3", || {
        status(team.user, "later")["left"]["limits.cpu"].take()
    });
    team.wait_for_condition("Ready", "True");
}

#[test]
fn a_restored_tenant_that_its_pool_cannot_fund_is_not_ready_and_can_be_cut() {
    let cluster = Cluster::private(1);
    let admin = cluster.admin();
    admin
        .create(fixed("small", 10, "restricted: [services.loadbalancers]"))
        .ok();
    let team = Team::create(&cluster, "returned", &budget("small", 8));

    // A backup has no statuses.
    cluster.kill_replica();
    admin
        .apply(fixed("small", 5, "restricted: [services.loadbalancers]"))
        .ok();
    for path in ["tenants/returned/status", "capacitypools/small/status"] {
        admin.patch(path, json!({"status": null})).ok();
    }
    cluster.start_replicas(1);
    wait_until("the pool is found short", || {
        team.wait_for_condition("Ready", "False")["reason"] == "PoolShort"
    });
    assert!(
        team.wait_for_condition("Ready", "False")["message"]
            .as_str()
            .unwrap()
            .contains("needs 8 more, 5 left of 5")
    );
    team.ask("a", "limits.cpu=1").refused(
        403,
        "the pool of tenant \"returned\" cannot fund its budget",
    );
    wait_until_eq("0", || {
        team.status()["budget"]["services.loadbalancers"].take()
    });

    team.apply(&budget("small", 5)).ok();
    team.settle_at("a", "5");
}

#[test]
fn a_restricted_key_is_zero_for_a_tenant_that_does_not_budget_it() {
    let admin = Cluster::shared().admin();
    admin
        .create(fixed("strict", 10, "restricted: [services.loadbalancers]"))
        .ok();
    let team = Team::shared("restricted", &budget("strict", 5));
    team.ask("a", "services.loadbalancers=1")
        .refused(403, "services.loadbalancers needs 1 more, 0 left of 0");
    team.settle_at("a", "1");
    assert_eq!(
        team.quota("a").ok()["spec"]["hard"]["services.loadbalancers"],
        "0"
    );

    admin.apply(fixed("strict", 10, "restricted: []")).ok();
    team.ask("b", "services.loadbalancers=1").ok();
    admin
        .apply(fixed("strict", 10, "restricted: [services.nodeports]"))
        .warns(
            "services.nodeports becomes 0 for tenants that have environments and do not \
                 budget it (restricted)",
        );
}

#[test]
fn tenants_that_budget_different_sides_of_a_device_draw_on_the_same_devices() {
    let admin = Cluster::shared().admin();
    admin
        .create(pool(
            "sides",
            "{nodeSelector: {matchLabels: {pool: sides}}, capacity: {nvidia.com/gpu: 7}}",
        ))
        .ok();
    let gpus =
        |side, count| format!("{{poolName: sides, budget: {{{side}.nvidia.com/gpu: {count}}}}}");
    let by_limits = Team::shared("by-limits", &gpus("limits", 6));
    let by_requests = Team::named(Cluster::shared(), "by-requests");
    by_requests
        .apply(&gpus("requests", 7))
        .refused(403, "requests.nvidia.com/gpu needs 7 more, 1 left of 7");
    by_requests.apply(&gpus("requests", 1)).ok();
    by_limits
        .apply(&gpus("limits", 7))
        .refused(403, "requests.nvidia.com/gpu needs 1 more, 0 left of 7");
}

#[test]
fn a_pool_that_takes_all_the_nodes_of_another_gets_a_warning() {
    let cluster = Cluster::private(1);
    let admin = cluster.admin();
    for name in ["a", "b"] {
        admin
            .create(node(
                name,
                &json!({"name": name}),
                &json!({}),
                &json!({"cpu": "8"}),
            ))
            .ok();
    }
    wait_until_eq(2, || status(admin, "default")["nodes"]["counted"].take());
    // Being short of storage has nothing to do with nodes.
    admin
        .patch(
            "capacitypools/default",
            json!({"spec": {"capacity": {"requests.storage": "1Gi"}}}),
        )
        .ok();
    Team::create(
        &cluster,
        "settled",
        "{budget: {limits.cpu: 6, requests.storage: 2Gi}}",
    );
    wait_until_eq("6", || {
        status(admin, "default")["allocated"]["limits.cpu"].take()
    });

    admin
        .dry_run()
        .create(pool("all", "{}"))
        .warns("takes 2 of the 2 nodes of pool \"default\", which has tenants");
    let some = admin.create(pool("some", "{nodeSelector: {matchLabels: {name: a}}}"));
    assert!(
        some.is_ok() && some.warnings.is_empty(),
        "{}: {:?}",
        some.message,
        some.warnings
    );
}

#[test]
fn a_bad_pool_is_refused_with_the_fields_name() {
    let create =
        |spec: &str| -> Reply { decided(|| Cluster::shared().admin().create(pool("bad", spec))) };
    for factor in ["0", "-2", "twice"] {
        create(&format!("{{overcommit: {{limits.cpu: {factor}}}}}"))
            .refused(422, "spec.overcommit");
    }
    create("{nodeSelector: {matchExpressions: [{key: a, operator: Near}]}}")
        .refused(422, "spec.nodeSelector");
    create("{reserved: {limits.cpus: 1}}").refused(422, "spec.reserved");
}

#[test]
fn the_default_pool_only_warns_keeps_an_edit_and_a_bad_pool_stops_nothing() {
    let cluster = Cluster::private(1);
    let admin = cluster.admin();
    wait_for_condition(admin, "capacitypools/default", "Ready", "True");
    Team::named(&cluster, "big")
        .apply("{budget: {limits.cpu: 4}}")
        .warns("pool \"default\" has too little left");
    admin
        .patch(
            "capacitypools/default",
            json!({"spec": {"capacity": {"limits.cpu": 100}}}),
        )
        .ok();

    cluster.kill_replica();
    admin
        .create(pool(
            "bad",
            "{overcommit: {limits.cpu: -1}, shortagePolicy: Refuse}",
        ))
        .ok();
    cluster.start_replicas(1);
    let ready = wait_for_condition(admin, "capacitypools/bad", "Ready", "False");
    assert!(
        ready["message"]
            .as_str()
            .unwrap()
            .contains("spec.overcommit"),
        "{ready}"
    );
    let team = Team::named(&cluster, "unstopped");
    team.apply(&budget("bad", 4))
        .warns("pool \"bad\" limits nothing until its spec is mended");
    team.settle_at("a", "4");
    wait_until_eq("96", || {
        status(admin, "default")["left"]["limits.cpu"].take()
    });
}
