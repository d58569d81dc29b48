//! A budget that comes from several pools.

use serde_json::{Value, json};

use super::absent;
use crate::{
    harness::{Cluster, wait_until_eq},
    team::{Team, create_pool},
};

fn allocated(pool: &str, key: &str) -> Value {
    let pool = Cluster::shared()
        .admin()
        .get(&format!("capacitypools/{pool}"));
    pool.ok()["status"]["allocated"][key].take()
}

#[test]
fn each_key_comes_from_its_pool_and_a_request_takes_from_both_or_neither() {
    create_pool("two-cpu", 8);
    let capacity = json!({"limits.nvidia.com/gpu": 2, "requests.nvidia.com/gpu": 2});
    let spec = json!({"capacity": capacity, "nodeSelector": {"matchLabels": {"pool": "two-gpu"}}});
    let pool = json!({"apiVersion": "allot.dev/v1", "kind": "CapacityPool", "metadata": {"name": "two-gpu"}, "spec": spec});
    Cluster::shared().admin().create(pool).ok();
    let spec = |cpus: u32, gpus: u32| {
        format!(
            "{{poolName: two-cpu, pools: [{{name: two-gpu, keys: [nvidia.com/gpu]}}], \
             budget: {{limits.cpu: {cpus}, nvidia.com/gpu: {gpus}}}}}"
        )
    };
    absent("two")
        .apply(&spec(8, 3))
        .refused(403, "pool \"two-gpu\" has too little left");
    absent("two")
        .apply(&spec(9, 2))
        .refused(403, "pool \"two-cpu\" has too little left");
    assert_eq!(allocated("two-cpu", "limits.cpu"), "0");
    assert_eq!(allocated("two-gpu", "requests.nvidia.com/gpu"), "0");

    let team = Team::shared("two", &spec(8, 2));
    team.ask("a", "limits.cpu=8,nvidia.com/gpu=2").ok();
    team.wait_for_quota("a", "8");
    assert_eq!(allocated("two-cpu", "limits.cpu"), "8");
    assert_eq!(allocated("two-cpu", "requests.nvidia.com/gpu"), Value::Null);
    assert_eq!(allocated("two-gpu", "requests.nvidia.com/gpu"), "2");
    assert_eq!(allocated("two-gpu", "limits.cpu"), "0");
    team.user
        .delete("capacitypools/two-gpu")
        .refused(403, "still has tenants (two)");

    // A key moves to another pool while it is allocated.
    create_pool("two-more", 8);
    let pools = "[{name: two-gpu, keys: [nvidia.com/gpu]}, {name: two-more, keys: [limits.cpu]}]";
    team.user
        .patch(&team.path(), format!("{{spec: {{pools: {pools}}}}}"))
        .ok();
    wait_until_eq("0", || allocated("two-cpu", "limits.cpu"));
    assert_eq!(allocated("two-more", "requests.cpu"), "8");
}
