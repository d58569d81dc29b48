//! A DeviceClass and its `extendedResourceName`.
//!
//! Kubernetes 1.34 stores that field behind a feature gate, and charges no claim to the resource. So
//! this checks the quotas that a later release needs, and not that release's charges.

use serde_json::{Value, json};

use super::{
    classes::{API, GPUS, claim, create_slice, gpus, has_device_api, object},
    node, wait_for_enforced,
};
use crate::{
    harness::{Cluster, ControlPlane, wait_until, wait_until_eq},
    team::Team,
};

const RESOURCE: &str = "requests.nvidia.com/gpu";

fn select_pair(amounts: &Value) -> [Value; 2] {
    [GPUS, RESOURCE].map(|key| amounts[key].clone())
}

fn wait_for_pair(team: &Team<'_>, expected: &str) {
    wait_until_eq([expected; 2], || {
        select_pair(&team.quota("a").object["status"]["hard"])
    });
}

#[test]
fn a_class_and_its_extended_resource_follow_each_other_in_budgets_asks_pools_and_loans() {
    let has_api = has_device_api(ControlPlane::shared());
    let mut builder = Cluster::builder();
    if has_api {
        builder = builder.api_server_flag("--feature-gates=DRAExtendedResource=true");
    }
    let cluster = builder.start(2);
    let admin = cluster.admin();

    // Without a class, the keys are independent.
    let by_class = Team::create(&cluster, "by-class", &format!("{{budget: {{{GPUS}: 5}}}}"));
    by_class.ask("a", &format!("{GPUS}=2")).ok();
    wait_for_enforced(&by_class, GPUS, "2");
    wait_for_enforced(&by_class, RESOURCE, "0");
    if !has_api {
        return;
    }

    admin.create(node("one", &json!({"cpu": "8"}))).ok();
    create_slice(admin, "one", &["gpu"; 8]);
    let spec = json!({"extendedResourceName": "nvidia.com/gpu"});
    let class = object("DeviceClass", &json!({"name": "gpu.example.com"}), &spec);
    admin.post(&format!("{API}/deviceclasses"), class).ok();
    wait_for_pair(&by_class, "2");
    assert_eq!(select_pair(&by_class.status()["budget"]), ["5"; 2]);
    let status = admin.allot("status by-class").ok();
    assert!(!status.contains("Waiting"), "{status}");

    // Two tenants that name different sides are not promised the same devices.
    let refuse = json!({"spec": {"shortagePolicy": "Refuse"}});
    admin.patch("capacitypools/default", refuse).ok();
    let by_resource = Team::named(&cluster, "by-resource");
    by_resource
        .apply("{budget: {nvidia.com/gpu: 4}}")
        .refused(403, &format!("{RESOURCE} needs 4 more, 3 left of 8"));
    by_resource.apply("{budget: {nvidia.com/gpu: 3}}").ok();
    let child =
        format!("{{parentName: by-resource, budget: {{{GPUS}: 3}}, defaults: {{elastic: true}}}}");
    let child = Team::create(&cluster, "by-resource-team", &child);
    child.ask("a", "nvidia.com/gpu=1").ok();
    wait_for_pair(&child, "1");
    wait_until("the quota grows for the claim", || {
        admin
            .create(claim("by-resource-team-a", "c", &gpus(3)))
            .try_ok()
    });

    // An edit that names one side lowers both, and is no cut of the other to 0.
    by_class.apply(&format!("{{budget: {{{GPUS}: 4}}}}")).ok();
    wait_until_eq(["4"; 2], || select_pair(&by_class.status()["budget"]));

    let pool = json!({"kind": "CapacityPool", "name": "default"});
    let from_tenant = by_class
        .loan("own", "a", 0)
        .with("amounts", json!({GPUS: 2}));
    let from_pool = by_class.loan("pool", "a", 0).with("lender", pool);
    let from_pool = from_pool.with("amounts", json!({"nvidia.com/gpu": 1}));
    let loans = [from_tenant.start(), from_pool.start()];
    wait_for_pair(&by_class, "5");
    for loan in loans {
        loan.end();
        loan.wait_for("Ended", "Ended");
    }
    wait_for_pair(&by_class, "2");
    wait_until_eq(["2"; 2], || select_pair(&by_class.status()["allocated"]));
}
