//! Accelerators and DeviceClasses: 0 unless budgeted, and counted in pools, at the gate and in
//! workloads.
//!
//! A device becomes part of every tenant's budget, so each test that adds one has a cluster of its own.

mod classes;
mod overdue;
mod pairs;

use serde_json::{Value, json};

use crate::{
    harness::{Cluster, wait_until, wait_until_eq},
    team::{Team, pod_with},
};

const COMPUTE: &str = "limits.cpu: 50, limits.memory: 99Gi";
const ROOMY: &str = "limits.cpu=10,limits.memory=20Gi";

fn node(name: &str, allocatable: &Value) -> Value {
    let metadata = json!({"name": name, "labels": {"rack": name}});
    json!({
        "apiVersion": "v1", "kind": "Node", "metadata": metadata,
        "status": {"allocatable": allocatable}
    })
}

fn wait_for_enforced(team: &Team<'_>, key: &str, amount: &str) {
    wait_until_eq(amount, || {
        team.quota("a").object["status"]["hard"][key].clone()
    });
}

#[test]
fn an_accelerator_that_appears_is_zero_unless_budgeted_and_stays_so_when_its_node_goes() {
    let cluster = Cluster::private(2);
    let admin = cluster.admin();
    let plain = Team::create(
        &cluster,
        "plain",
        &format!("{{poolName: missing, budget: {{{COMPUTE}}}}}"),
    );
    let ml = Team::create(
        &cluster,
        "ml",
        &format!("{{budget: {{{COMPUTE}, amd.com/gpu: 2}}}}"),
    );
    plain.ask("a", ROOMY).ok();
    ml.ask("a", &format!("{ROOMY},amd.com/gpu=2")).ok();
    plain.wait_for_quota("a", "10");

    let accelerators = [
        "nvidia.com/mig-3g.40gb",
        "nvidia.com/gpu.shared",
        "amd.com/gpu",
        "gpu.intel.com/i915",
    ];
    let adapters = [
        "nvidia.com/rdma_shared_device_a",
        "intel.com/sriov_netdevice",
        "example.com/dongle",
    ];
    let allocatable: Value = accelerators
        .iter()
        .chain(&adapters)
        .map(|name| (*name, "8"))
        .collect();
    admin.create(node("big", &allocatable)).ok();

    let pod = |team: &Team<'_>, resource: &str| {
        let mut pod = team.pod("a", "p", "1");
        pod["spec"]["containers"][0]["resources"]["limits"][resource] = json!(2);
        admin.dry_run().create(pod)
    };
    for resource in accelerators {
        let limited = format!("limited: requests.{resource}=0");
        wait_until("the accelerator is refused", || {
            pod(&plain, resource).try_refused(403, &limited)
        });
    }
    for resource in adapters {
        wait_until("the adapter is admitted", || pod(&plain, resource).try_ok());
    }
    wait_for_enforced(&ml, "requests.gpu.intel.com/i915", "0");
    wait_until("the budgeted one is admitted", || {
        pod(&ml, "amd.com/gpu").try_ok()
    });
    plain
        .ask("b", "amd.com/gpu=1")
        .refused(403, "requests.amd.com/gpu needs 1 more, 0 left of 0");

    // Replicas that never saw the node take nothing out, even when they back the tenant anew.
    admin.delete("nodes/big").ok();
    cluster.kill_replica();
    cluster.kill_replica();
    cluster.start_replicas(1);
    plain
        .apply("{poolName: missing, budget: {limits.cpu: 60, limits.memory: 99Gi}}")
        .ok();
    plain.wait_for_condition("Ready", "True");
    assert_eq!(plain.status()["budget"]["requests.amd.com/gpu"], "0");
}

#[test]
fn an_environment_that_uses_an_accelerator_when_it_appears_keeps_that_much_and_is_reported() {
    let cluster = Cluster::private(1);
    let team = Team::create(&cluster, "early", &format!("{{budget: {{{COMPUTE}}}}}"));
    team.ask("a", ROOMY).ok();
    let pod = pod_with("{limits: {amd.com/gpu: 2}}");
    team.put("a", "train", &pod);

    cluster
        .admin()
        .create(node("gpu", &json!({"amd.com/gpu": "8"})))
        .ok();
    let message = team.wait_for_unready("a", "WouldBreak")["message"].to_string();
    assert!(
        message.contains("requests.amd.com/gpu would be 0, and what runs needs 2"),
        "{message}"
    );
    wait_for_enforced(&team, "requests.amd.com/gpu", "2");
    wait_until("no more is admitted", || {
        team.as_user(&team.user.dry_run())
            .try_put("a", "more", &pod)
            .try_refused(403, "limited: requests.amd.com/gpu=2")
    });
}

#[test]
fn a_device_in_use_stays_claimed_in_a_tenant_that_budgets_only_its_limits() {
    let team = Team::shared(
        "limits-only",
        &format!("{{poolName: missing, budget: {{{COMPUTE}, limits.example.com/card: 4}}}}"),
    );
    let cards = |count| format!("{ROOMY},limits.example.com/card={count}");
    team.ask("a", &cards(4)).ok();
    team.wait_for_quota("a", "10");
    team.put("a", "train", &pod_with("{limits: {example.com/card: 3}}"));

    team.ask("a", &cards(0)).ok();
    wait_until_eq("3", || {
        team.status()["allocated"]["limits.example.com/card"].take()
    });
    team.ask("b", &cards(2))
        .refused(403, "limits.example.com/card needs 2 more, 1 left of 4");
}
